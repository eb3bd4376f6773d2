import gzip
import json
from decimal import Decimal

from tests.sandbox import notes

RESCUE = {"cloudFiles.rescuedDataColumn": "_rescued_data"}
TYPED = {"cloudFiles.inferColumnTypes": "true"}


def rescued(lake, table):
    """The rescued values by id, without the file's path."""
    found = {}
    for key, text in lake.rows(table, "id", "_rescued_data"):
        found[key] = text and json.loads(text)
        assert text is None or found[key].pop("_file_path").startswith("file:")
    return found


def test_inference_gives_strings_with_the_digits_as_written(lake):
    lake.bronze("t")
    lake.land("t", '{"id": 1, "price": 12.50, "big": 12345678901234567.89, "o": {"x": 1.10, "s": "a 2.50"}}\n')
    lake.land("t", '[{"id": 2, "price": 1.5e3}, {"id": 3, "price": "0.10"}]\n')

    lake.run()

    assert lake.types("b.t") == [(name, "string") for name in ("big", "id", "o", "price", "_rescued_data")]
    assert lake.rows("b.t", "id", "price", "big", "o", "_rescued_data") == [
        ("1", "12.50", "12345678901234567.89", '{"x": 1.10, "s": "a 2.50"}', None),
        ("2", "1.5e3", None, None, None),
        ("3", "0.10", None, None, None),
    ]


def test_the_inferred_schema_is_kept_and_grows_by_new_columns(lake):
    hints = "price DECIMAL(6,2), address.zip STRING, tags.element INT, later DATE"
    lake.bronze("t", options=TYPED | {"cloudFiles.schemaHints": hints})
    lake.silver("t", "b.t")
    lake.land("t", [{"id": 1, "n": 5, "price": 1.5, "address": {"zip": 1010}, "tags": [1]}])
    lake.run()
    lake.land("t", [{"id": 2, "n": "five", "N": 1, "colour": "red", "address": {"zip": "A1", "city": "Graz"}}])

    result = lake.run()["b.t"]

    assert dict(lake.types("b.t")) == {
        "address": "struct<zip:string,city:string>",
        "id": "bigint",
        "n": "bigint",
        "price": "decimal(6,2)",
        "tags": "array<int>",
        "later": "date",
        "_rescued_data": "string",
        "colour": "string",
    }
    assert lake.rows("s.t", "id", "n", "price", "address.zip", "address.city", "colour") == [
        (1, 5, Decimal("1.50"), "1010", None, None),
        (2, None, None, "A1", "Graz", "red"),
    ]
    assert rescued(lake, "b.t") == {1: None, 2: {"n": "five", "N": 1}}
    assert "New columns: address.city, colour." in result.notes


def test_whatever_does_not_fit_a_given_schema_is_rescued(lake):
    ddl = "id INT NOT NULL, at TIMESTAMP, o STRUCT<x: INT>, items ARRAY<STRUCT<n: INT>>, m MAP<STRING, INT>"
    lake.bronze("t", ddl, options=RESCUE | {"mode": "FAILFAST"})
    lake.land(
        "t",
        [
            {"id": 1, "at": None, "o": {"x": 1}, "items": [{"n": 1}, None], "m": {"a": 1}},
            {"id": 2, "at": ""},
            {"id": 3, "o": {"x": "one", "y": [2]}},
            {"id": 4, "items": [{"n": 1, "extra": True}]},
            {"m": {"a": "x", "id": 9}, "id": 5},
            {"id": 6, "o": 7, "ID": 1, "new": {"deep": 1}},
        ],
    )

    result = lake.run()["b.t"]

    assert rescued(lake, "b.t") == {
        1: None,
        2: {"at": ""},
        3: {"o": {"x": "one", "y": [2]}},
        4: {"items": [{"n": 1, "extra": True}]},
        5: {"m": {"a": "x", "id": 9}},
        6: {"o": 7, "ID": 1, "new": {"deep": 1}},
    }
    assert result.counts["rows_rescued"] == 5


def test_a_malformed_line_is_counted_and_its_text_kept(lake):
    bad = ['{"id": 2', "not json", '{"id": 3} and more', "5", '{"id": "six"}']
    modes = {"kept": {}, "dropped": {"mode": "dropmalformed"}, "strict": {"mode": "FAILFAST"}}
    for table, options in modes.items():
        lake.bronze(table, "id INT, _corrupt_record STRING", options=options)
        lake.land(table, "\n".join(['{"id": 1, "x": 0}', "", *bad]), "day 1.json")

    results = lake.attempt()

    assert lake.rows("b.kept") == [*((None, text) for text in sorted(bad)), (1, None)]
    assert lake.rows("b.dropped") == [(1, None)]
    assert results["b.dropped"].counts["rows_malformed"] == 5
    assert "Malformed records: 5, first in day 1.json" in notes(results["b.dropped"])
    assert "fields that the schema lacks: 1 (such as x)" in notes(results["b.dropped"])
    side_table = notes(results["b.dropped"]).split("malformed records is in ")[1].removesuffix(".")
    assert sorted(row.record for row in lake.spark.sql(f"SELECT record FROM {side_table}").collect()) == sorted(bad)
    assert "FAILFAST, and day 1.json has a malformed record" in results["b.strict"].error
    assert not lake.path("b.strict").exists()


def test_files_give_the_same_rows_however_they_were_saved(lake):
    text = '{"id": 1, "name": "Zoë"}\n{"id": 2, "name": "李"}\n'
    saved = {
        "bom.json": text.encode("utf-8-sig"),
        "crlf.json": text.replace("\n", "\r\n").encode(),
        "utf16.json": text.replace("\n", "\r\n").encode("utf-16"),
        "packed.json.gz": gzip.compress(text.encode()),
        "2026-01-01T10:00:00 [a]{b}%20.json": text.encode(),
    }
    lake.bronze("t", "id INT, name STRING", options=RESCUE)
    lake.bronze("pretty", "id INT, name STRING", options={"multiLine": True, "readerCaseSensitive": False})
    for name, content in saved.items():
        lake.land("t", content, name)
    lake.land("pretty", json.dumps([{"id": 1, "Name": "Zoë"}, {"ID": 2}], indent=2).encode("utf-8-sig"))
    lake.land("pretty", json.dumps({"id": 3, "name": "李"}, indent=2).encode("utf-16"))

    results = lake.run()

    assert lake.rows("b.t") == [(1, "Zoë", None)] * 5 + [(2, "李", None)] * 5
    assert lake.rows("b.pretty") == [(1, "Zoë"), (2, None), (3, "李")]
    assert [result.notes for result in results.values()] == [(), ()]


def test_evolution_modes_that_keep_the_schema(lake):
    for mode in ("rescue", "none", "failOnNewColumns"):
        lake.bronze(mode.lower(), options={"cloudFiles.schemaEvolutionMode": mode})
        lake.land(mode.lower(), [{"id": "1"}])
    lake.run()
    for mode in ("rescue", "none", "failonnewcolumns"):
        lake.land(mode, [{"id": "2", "new": 1}])

    results = lake.attempt()

    assert rescued(lake, "b.rescue") == rescued(lake, "b.none") == {"1": None, "2": {"new": 1}}
    assert "new columns (new)" in results["b.failonnewcolumns"].error
    assert lake.rows("b.failonnewcolumns", "id") == ["1"]
