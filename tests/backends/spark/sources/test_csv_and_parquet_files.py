import datetime
import json
from decimal import Decimal

from tests.sandbox import notes

HEADER = {"header": "true"}
RESCUE = {"rescuedDataColumn": "rest"}


def rest(text):
    return text and {key: value for key, value in json.loads(text).items() if key != "_file_path"}


def test_csv_columns_are_matched_by_header_and_the_rest_is_rescued(lake):
    lake.bronze("t", "id INT, name STRING, n INT", "csv", HEADER | RESCUE)
    lake.land("t", "id,name,n\n1,a,10\n2,b,ten\n")
    lake.land("t", "n, name ,id\r\n30,c,3\r\n".encode("utf-8-sig"))
    lake.land("t", 'name,colour,id\n"d, é",red,4\n'.encode("utf-16"), "wide.csv")
    lake.land("t", "id,name,n\n5,short\n6,long,60,surplus\n")

    result = lake.run()["b.t"]

    assert [(*row[:3], rest(row[3])) for row in lake.rows("b.t")] == [
        (1, "a", 10, None),
        (2, "b", None, {"n": "ten"}),
        (3, "c", 30, None),
        (4, "d, é", None, {"colour": "red"}),
        (5, "short", None, None),
        (6, "long", 60, None),
    ]
    assert result.counts["rows_malformed"] == 2
    assert "The header of wide.csv lacks n" in notes(result)


def test_csv_inference_finds_types_across_files_and_takes_any_column_name(lake):
    lake.bronze("t", data_format="csv", options={"cloudFiles.inferColumnTypes": True, "sep": ";"})
    lake.bronze("text", data_format="csv")
    lake.silver("t", "b.t", ["`Order ID` AS id", "`a.b` AS price", "day"])
    lake.silver("text", "b.text")
    lake.land("t", "Order ID;a.b;day\n1;2;2026-01-31\n")
    lake.land("t", "a.b;Order ID\n2.5;2\n")
    lake.land("text", "id,,id\n007,x,y\n")
    lake.run()
    lake.land("text", "id0,new (€)\n8,z\n")

    assert "column mapping" in notes(lake.run()["b.text"])

    assert lake.rows("s.t") == [(1, 2.0, datetime.date(2026, 1, 31)), (2, 2.5, None)]
    assert lake.table("b.text").columns == ["id0", "_c1", "id2", "_rescued_data", "new (€)"]
    assert lake.rows("s.text") == [("007", "x", "y", None, None), ("8", None, None, None, "z")]


def test_csv_reader_options_apply(lake):
    options = {"skipRows": 1, "sep": "\t", "encoding": "windows-1252", "dateFormat": "dd.MM.yyyy", "locale": "de-DE"}
    lake.bronze("excel", "name STRING, day DATE, price DECIMAL(6,2)", "csv", HEADER | options)
    lake.bronze("bare", "id INT, text STRING", "csv", {"multiLine": True, "escape": '"', "nullValue": "-"})
    lake.bronze("renamed", "id INT, full_name STRING", "csv", HEADER)
    lake.land("excel", "Price list\nprice\tname\tday\n1,50\tZoë €\t31.01.2026\n".encode("cp1252"))
    lake.land("bare", '1,"two\nlines ""quoted"""\n-,-\n')
    lake.bronze("case", "id INT", "csv", HEADER | RESCUE)
    lake.land("case", "ID\n1\n")
    lake.land("renamed", "Full Name,ID\na,1\n")
    lake.land("renamed", "Nummer,Vorname\n2,b\n")
    lake.land("renamed", "id,nickname\n3,c\n")

    results = lake.run()

    assert lake.rows("b.excel") == [("Zoë €", datetime.date(2026, 1, 31), Decimal("1.50"))]
    assert lake.rows("b.bare") == [(None, None), (1, 'two\nlines "quoted"')]
    assert lake.rows("b.renamed") == [(1, "a"), (2, "b"), (3, "c")]
    assert "nickname as full_name" in notes(results["b.renamed"])
    assert lake.rows("b.case") == [(1, None)]
    assert "`readerCaseSensitive: false`" in notes(results["b.case"])


def test_parquet_files_with_different_schemas(lake):
    def land(table, select):
        lake.spark.sql(f"SELECT {select}").write.mode("append").parquet(str(lake.folder / "landing" / table))

    lake.bronze("t", data_format="parquet")
    lake.bronze("given", "id INT", "parquet")
    land("t", "1L id, 10L n, array(named_struct('a', 1, 'b', 'x')) items")
    land("given", "'one' id")
    assert "stores id as string, not as int" in lake.attempt()["b.given"].error
    land("t", "2 id, 'ten' n, 'red' colour, array(named_struct('b', 'y', 'a', 2)) items")

    lake.run("b.t")

    rows = lake.rows("b.t", "id", "n", "colour", "items[0].a", "items[0].b", "_rescued_data")
    assert [(*row[:-1], rest(row[-1])) for row in rows] == [
        (1, 10, None, 1, "x", None),
        (2, None, "red", 2, "y", {"n": "ten"}),
    ]


def test_a_corrupt_file_is_named_and_can_be_removed_or_passed_over(lake):
    for table, options in {"t": {}, "lenient": {"ignoreCorruptFiles": True}}.items():
        lake.bronze(table, "id BIGINT", "parquet", options)
        lake.spark.range(1).coalesce(1).write.mode("append").parquet(str(lake.folder / "landing" / table))
        lake.land(table, b"not parquet at all", "broken.parquet")

    results = lake.attempt()
    assert "broken.parquet cannot be read" in results["b.t"].error
    assert "broken.parquet was left out" in notes(results["b.lenient"])
    (lake.folder / "landing/t/broken.parquet").unlink()
    lake.run()

    assert lake.rows("b.t") == lake.rows("b.lenient") == [(0,)]
