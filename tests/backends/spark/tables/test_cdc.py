import pytest

from sdp_dagster.backends.spark.tables.text_order import check_text_order
from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Cdc
from tests.sandbox import failed_rows, notes

USERS = "userId INT, name STRING, city STRING, operation STRING, sequenceNum INT"
DOCUMENTED = """\
124,Raul,Oaxaca,INSERT,1
123,Isabel,Monterrey,INSERT,1
125,Mercedes,Tijuana,INSERT,2
126,Lily,Cancun,INSERT,2
123,,,DELETE,6
125,Mercedes,Guadalajara,UPDATE,6
125,Mercedes,Mexicali,UPDATE,5
123,Isabel,Chihuahua,UPDATE,5
,,,TRUNCATE,3
"""
EVENTS = "k INT, v STRING, seq INT"
SIMPLE = {"keys": ["k"], "sequence_by": "seq", "apply_as_deletes": "v = '-'", "except_column_list": ["seq"]}


def events(text):
    """`1a10` is the value a for key 1 at sequence 10, and `-` deletes."""
    return [{"k": int(word[0]), "v": word[1], "seq": int(word[2:])} for word in text.split()]


def test_the_example_in_databricks_documentation(lake):
    block = {
        "keys": ["userId"],
        "sequence_by": "sequenceNum",
        "apply_as_deletes": "operation = 'DELETE'",
        "except_column_list": ["operation", "sequenceNum"],
    }
    lake.bronze("users", USERS, "csv")
    for name, extra in {
        "one": {"scd_type": "1"},
        "truncated": {"scd_type": 1, "apply_as_truncates": "operation = 'TRUNCATE'"},
        "two": {"scd_type": 2},
        "untracked": {"scd_type": 2, "track_history_except_column_list": ["city"]},
    }.items():
        where = [] if name == "truncated" else ["operation <> 'TRUNCATE'"]
        lake.silver(name, "b.users", where=where, silver_cdc_apply_changes=block | extra)
    lake.land("users", DOCUMENTED)

    results = lake.run()

    assert lake.rows("s.one") == [(124, "Raul", "Oaxaca"), (125, "Mercedes", "Guadalajara"), (126, "Lily", "Cancun")]
    assert lake.rows("s.truncated") == [(125, "Mercedes", "Guadalajara")]
    assert results["s.truncated"].counts["null_keys"] == 0
    assert lake.table("s.two").columns == ["userId", "name", "city", "__START_AT", "__END_AT"]
    assert lake.rows("s.two") == [
        (123, "Isabel", "Chihuahua", 5, 6),
        (123, "Isabel", "Monterrey", 1, 5),
        (124, "Raul", "Oaxaca", 1, None),
        (125, "Mercedes", "Guadalajara", 6, None),
        (125, "Mercedes", "Mexicali", 5, 6),
        (125, "Mercedes", "Tijuana", 2, 5),
        (126, "Lily", "Cancun", 2, None),
    ]
    assert lake.rows("s.untracked") == [
        (123, "Isabel", "Chihuahua", 1, 6),
        (124, "Raul", "Oaxaca", 1, None),
        (125, "Mercedes", "Guadalajara", 2, None),
        (126, "Lily", "Cancun", 2, None),
    ]


@pytest.mark.slow
def test_late_events_across_runs(lake):
    source = {"source_path_dev": "landing/two"}
    lake.bronze("two", EVENTS, bronze_cdc_apply_changes=SIMPLE | {"scd_type": 2})
    lake.bronze("one", EVENTS, details=source, bronze_cdc_apply_changes=SIMPLE | {"scd_type": 1})
    for batch in ("1b12 2a17 2-20 3-20 4a10 4b30 5a5 5a10 5a15", "1a10 2b18 3a10 4-20 5c20", "5b12 1b12"):
        lake.land("two", events(batch))
        lake.run()

    assert lake.rows("b.two", "k", "__START_AT", "__END_AT", "v") == [
        (1, 10, 12, "a"),
        (1, 12, None, "b"),
        (2, 17, 18, "a"),
        (2, 18, 20, "b"),
        (3, 10, 20, "a"),
        (4, 10, 20, "a"),
        (4, 30, None, "b"),
        (5, 5, 12, "a"),
        (5, 12, 15, "b"),
        (5, 15, 20, "a"),
        (5, 20, None, "c"),
    ]
    assert lake.rows("b.one") == [(1, "b"), (4, "b"), (5, "c")]


@pytest.mark.slow
def test_a_merge_touches_only_the_keys_in_its_batch(lake):
    row = lake.bronze("t", EVENTS, bronze_cdc_apply_changes=SIMPLE | {"scd_type": 1})
    lake.land("t", events("1a1 2a1 3a1"))
    lake.run()
    # A merge that rebuilt every key would undo this.
    lake.spark.sql(f"UPDATE delta.`{lake.path('b.t')}` SET v = 'by hand' WHERE k = 2")
    lake.land("t", events("1b2 3-2"))

    result = lake.run()["b.t"]

    assert lake.rows("b.t") == [(1, "b"), (2, "by hand")]
    assert (result.counts["rows_written"], result.counts["rows_deleted"]) == (1, 1)

    row["bronze_cdc_apply_changes"]["scd_type"] = 2
    assert "SCD type changed from 1 to 2" in lake.attempt()["b.t"].error
    lake.run(full_refresh=True)
    assert lake.rows("b.t") == [(1, "a", 1, 2), (1, "b", 2, None), (2, "a", 1, None), (3, "a", 1, 2)]


def test_ties_and_nulls_have_one_outcome_and_are_counted(lake):
    batches = [[*events("1a1 2-1"), {"v": "p", "seq": None}], [*events("1z1 2b1"), {"v": "q", "seq": 1}]]
    for table in ("forward", "backward"):
        lake.bronze(table, EVENTS, bronze_cdc_apply_changes=SIMPLE | {"scd_type": 1})
    for i in (0, 1):
        lake.land("forward", batches[i])
        lake.land("backward", batches[1 - i])
        result = lake.run()["b.backward"]

    assert lake.rows("b.forward") == lake.rows("b.backward") == [(None, "q"), (1, "z"), (2, "b")]
    assert [result.counts[name] for name in ("null_keys", "null_sequences", "sequence_conflicts")] == [1, 1, 2]
    assert "NULL key" in notes(result)


def test_compound_keys_struct_sequences_and_new_columns(lake):
    block = {"keys": "shop, `item no`", "sequence_by": "meta.day,n", "scd_type": 2, "except_column_list": "meta,n"}
    options = {"cloudFiles.inferColumnTypes": True, "cloudFiles.schemaHints": "tags MAP<STRING,INT>"}
    lake.bronze("t", options=options, bronze_cdc_apply_changes=block)
    key = {"shop": "a", "item no": 1}
    lake.land("t", [key | {"meta": {"day": 1}, "n": 9, "tags": {"x": 1}}])
    lake.run()
    later = key | {"tags": {"x": 1}, "meta": {"day": 2}}
    lake.land("t", [later | {"n": 1}, later | {"n": 2, "colour": "red"}])

    lake.run()

    assert lake.rows("b.t", "__START_AT.day", "__START_AT.n", "__END_AT.n", "tags.x", "colour") == [
        (1, 9, 2, 1, None),
        (2, 2, None, 1, "red"),
    ]


def test_rules_see_changes_before_the_merge_and_spare_deletes(lake):
    block = {"keys": ["k"], "sequence_by": "seq", "scd_type": 1, "apply_as_deletes": "v = '-'", "column_list": "k,v"}
    rules = {"expect_or_quarantine": {"letter": "v RLIKE '[a-z]'"}, "expect_or_drop": {"early": "seq < 9"}}
    lake.bronze("t", EVENTS, rules=rules, bronze_quality_engine="lakeflow", bronze_cdc_apply_changes=block)
    lake.bronze("hinted", EVENTS, bronze_cdc_apply_changes=block | {"where": "k < 5"})
    lake.bronze("once", EVENTS, bronze_cdc_apply_changes=block | {"once": True, "flow_name": "load"})
    lake.land("t", events("1a1 1?2 1b9 2a1 2-9"))
    lake.land("hinted", events("1a1 7a1"))
    lake.land("once", events("1a1"))

    results = lake.attempt()
    lake.land("once", events("2a1"))
    lake.run("b.once")

    assert lake.rows("b.t") == lake.rows("b.once") == [(1, "a")]
    assert lake.rows("b.t_q", "k", "v", "seq") == [(1, "?", 2)]
    assert failed_rows(results["b.t"]) == {"early": 1, "letter": 1}
    assert "`where` (k < 5) is not true for 1 of the changes" in results["b.hinted"].error


@pytest.mark.slow
def test_the_change_feed_carries_a_cdc_table_onward(lake):
    properties = {"delta.enableChangeDataFeed": "true"}
    lake.bronze("t", EVENTS, bronze_cdc_apply_changes=SIMPLE | {"scd_type": 1}, bronze_table_properties=properties)
    block = {"keys": "k", "sequence_by": "_commit_version", "scd_type": 1, "column_list": "k,v"}
    lake.silver(
        "t",
        "b.t",
        where=["_change_type <> 'update_preimage'"],
        silver_reader_options={"readChangeFeed": True},
        silver_cdc_apply_changes=block | {"apply_as_deletes": "_change_type = 'delete'"},
    )
    for batch in ("1a1 2a1", "1b2 2-2"):
        lake.land("t", events(batch))
        lake.run()

    assert lake.rows("s.t") == [(1, "b")]


def test_a_text_sequence_that_sorts_wrongly_stops_before_the_merge(lake):
    block = {"keys": ["k"], "sequence_by": "seq", "scd_type": 1}
    lake.bronze("t", bronze_cdc_apply_changes=block)
    lake.land("t", [{"k": 1, "seq": "99999999"}, {"k": 2, "seq": "5"}])
    lake.bronze("typed", "k INT, seq DATE", bronze_cdc_apply_changes=block)
    lake.land("typed", [{"k": 1, "seq": "2025-12-31"}, {"k": 1, "seq": "31.01.2026"}])
    assert "`dateFormat: dd.MM.yyyy`" in lake.attempt()["b.typed"].error
    lake.flows.pop()
    late = lake.land("t", [{"k": 1, "seq": "100000000"}])
    assert '`cloudFiles.schemaHints: "seq BIGINT"`' in lake.attempt()["b.t"].error
    late.unlink()
    lake.land("t", [{"k": 1, "seq": "99999999"}, {"k": 2, "seq": "6"}])

    lake.run()

    assert lake.rows("b.t", "k", "seq") == [("1", "99999999"), ("2", "6")]


def test_which_text_sequences_sort_wrongly(spark):
    def is_refused(*values, kind="string"):
        changes = spark.createDataFrame(
            [(1, value, False) for value in values], f"k int, sequence {kind}, is_truncate boolean"
        )
        try:
            check_text_order(changes, Cdc(("k",), 1, ("seq",)), has_rows=False)
        except EngineError:
            return True
        return False

    wrong = [
        ("9.5", "10.5"),
        ("12/31/2025 10:00", "01/02/2026 10:00"),
        ("01/02/2026", "02/01/2026"),
        ("31.12.2025", "01.01.2026"),
        ("2026-03-01T12:00:00+02:00", "2026-03-01T11:00:00Z"),
        ("Jan 31 2026 10:00AM", "Feb  1 2026  9:00AM"),
        ("31-DEC-25 10.00.00.000000 AM", "01-JAN-26 10.00.00.000000 AM"),
        ("Wed, 31 Dec 2025 10:00:00 GMT", "Thu, 01 Jan 2026 10:00:00 GMT"),
        ("12/2025", "01/2026"),
        ("999", "1,000"),
        ("9,5", "10,5"),
        ("v9", "v10"),
        ("1 Apr 2026", "1 Feb 2026"),
        ("3/1/2026 11:00 AM", "3/1/2026 01:00 PM"),
    ]
    right = ["009", "010", "0001e5", "000200x"], ["03/12/2026", "03/25/2026", "04/01/2026"]
    assert [values for values in wrong if not is_refused(*values)] == []
    assert [values for values in right if is_refused(*values)] == []
    assert is_refused((1, "9"), (1, "10"), kind="struct<day: int, n: string>")


def test_any_column_name_works_and_nulls_are_ignored_inside_structs(lake):
    ddl = "`a.k` INT, `chg.seq` INT, `p,q` STRING, `x``y` INT, addr STRUCT<city: STRING, geo: STRUCT<a: INT, b: INT>>"
    block = {"keys": ["`a.k`"], "sequence_by": "`chg.seq`", "scd_type": 2, "ignore_null_updates": True}
    block |= {"except_column_list": "`x``y`", "track_history_except_column_list": ["`chg.seq`", "`p,q`"]}
    lake.bronze("t", ddl, bronze_cdc_apply_changes=block, bronze_cluster_by=["`a.k`", "addr.city"])
    first = {"a.k": 1, "chg.seq": 1, "p,q": "n", "x`y": 0, "addr": {"city": "Oslo", "geo": {"a": 1, "b": 1}}}
    lake.land("t", [first, {"a.k": 2, "chg.seq": 1}])
    lake.run()
    lake.land("t", [{"a.k": 1, "chg.seq": 2, "addr": {"geo": {"b": 2}}}])

    lake.run()

    assert lake.rows("b.t") == [
        (1, 1, "n", ("Oslo", (1, 1)), 1, 2),
        (1, 2, "n", ("Oslo", (1, 2)), 2, None),
        (2, 1, None, None, 1, None),
    ]
