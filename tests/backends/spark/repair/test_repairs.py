"""The commands for when something has gone wrong, each as a short story."""

import json

import pyarrow.parquet as pq

from tests.sandbox import notes
from tests.standin.sql_warehouse import WAREHOUSE_ID, SqlWarehouse

MOVES = {"bronze_quality_engine": "lakeflow"}
SCD = {"keys": ["id"], "sequence_by": "n", "scd_type": 1}


def last_run(lake):
    return lake.command("history")["runs"][0]


def sizes(answer, *keys):
    return {table["name"]: tuple(table[key] for key in keys) for table in answer["tables"]}


def test_rewind_undoes_a_bad_file_and_a_full_refresh(lake):
    lake.bronze(
        "t", "id INT, n INT", bronze_sinks=[{"name": "out", "format": "delta", "options": {"tableName": "x.out"}}]
    )
    lake.silver("t", "b.t", silver_cdc_apply_changes=SCD)
    lake.silver("stopped", "b.t", rules={"expect_or_fail": {"small": "n < 100"}})
    archived = lake.land("t", [{"id": 1, "n": 1}], "1.json")
    lake.run()
    lake.land("t", [{"id": 1, "n": 900}, {"id": 2, "n": 2}], "2.json")
    assert not lake.attempt()["s.stopped"].ok
    bad = last_run(lake)
    assert {"name": "b.t", "rows_written": 2, "files": ["2.json"]} in bad["tables"]
    lake.land("t", [{"id": 1, "n": 2}], "2.json")
    flags = ("--select", "b.t", "--before", bad["id"][:8])

    assert "--yes" in lake.command("rewind", *flags, status=1)["error"]
    shown = lake.command("rewind", *flags, "--dry-run")
    assert sizes(shown, "rows_before", "rows_after") == {"b.t": (3, 1), "s.t": (2, 1), "s.stopped": (1, 1)}
    assert "The sink out keeps" in shown["notes"][0]
    assert lake.command("rewind", *flags, "--yes") == shown
    assert lake.rows("s.t") == [(1, 1)]
    lake.run()
    assert (lake.rows("b.t"), lake.rows("s.t")) == ([(1, 1), (1, 2)], [(1, 2)])
    assert (lake.rows("x.out", "n"), lake.rows("s.stopped", "n")) == ([1, 2, 2, 900], [1, 2])

    archived.unlink()
    assert "gone: 1.json" in lake.command("materialize", "--full-refresh", "--strict", status=1)["tables"][0]["error"]
    warning = notes(lake.run(full_refresh=True)["b.t"])
    assert lake.rows("b.t") == [(1, 2)]
    lake.command("rewind", "--select", "b.t", "--before", warning.partition("--before ")[2].split()[0], "--yes")
    lake.land("t", [{"id": 3, "n": 3}])
    lake.run()
    assert (lake.rows("b.t"), lake.rows("s.t")) == ([(1, 1), (1, 2), (3, 3)], [(1, 2), (3, 3)])


def test_failures_are_shown_and_replayed_once(lake):
    rules = {"expect": {"small": "n < 50"}, "expect_or_drop": {"has_id": "id IS NOT NULL"}}
    lake.bronze("t", "id INT, n INT", rules=rules | {"expect_or_quarantine": {"big": "n > 10"}}, **MOVES)
    lake.silver("t", "b.t")
    lake.silver("watch", "b.t_q", ["id"])
    lake.land("t", '{"id": 1, "n": 99}\n{"id": 2, "n": 5}\n{"id": 3, "n": 1}\n{"n": 20}\n{"id": "x", "n": 20}\n')
    lake.run()

    found = [
        (row["check"], row["row"].get("n", row["row"].get("record"))) for row in lake.command("failures", "b.t")["rows"]
    ]
    assert sorted(found, key=str) == sorted(
        [("small", 99), ("has_id", 20), ("has_id", 20), ("big", 5), ("big", 1), ("malformed", '{"id": "x", "n": 20}')],
        key=str,
    )
    lake.write("t.bronze.rules.json", rules | {"expect_or_quarantine": {"big": "n > 2"}})
    assert "sdp-dagster replay" in lake.invoke("plan")
    answers = [sizes(lake.command("replay", "--select", "b.t"), "replayed", "remaining") for _ in range(2)]
    lake.land("t", [{"id": 4, "n": 0}])
    lake.run()

    assert answers == [{"b.t": (1, 1)}, {"b.t": (0, 1)}]
    assert lake.rows("b.t") == lake.rows("s.t") == [(1, 99), (2, 5)]
    assert lake.rows("b.t_q", "id", "_errors[0].expression") == [(3, "n > 2"), (4, "n > 2")]
    assert lake.rows("s.watch", "id") == [2, 3, 4]

    lake.write(
        "t.bronze.rules.json", rules | {"expect_or_quarantine": {"big": "n > 2"}, "expect_or_fail": {"f": "n < 70"}}
    )
    lake.land("t", [{"id": 5, "n": 70}])
    lake.attempt("b.t")
    (note,) = lake.command("failures", "b.t")["notes"]
    assert note.startswith("small: 1 of 1 rows failed")


def files_with(folder, *words):
    """Also inside compressed Parquet."""

    def text(file):
        rows = str(pq.ParquetFile(file).read().to_pylist()) if file.suffix == ".parquet" else ""
        return rows + file.read_bytes().decode("latin-1")

    return [file for file in folder.rglob("*") if file.is_file() and any(word in text(file) for word in words)]


def test_erase_leaves_no_byte_and_nothing_brings_the_rows_back(lake):
    def person(n, id="K-4711", street="Secret Lane"):
        return {"id": id, "n": n, "street": street}

    rules = {"expect_or_quarantine": {"known": "n > 0"}, "expect_or_drop": {"small": "n < 99"}}
    lake.bronze("t", "id STRING, n INT, street STRING", rules=rules, **MOVES)
    block = SCD | {"keys": ["who"], "scd_type": 2}
    lake.silver("t", "b.t", ["lower(id) AS who", "n", "street"], silver_cdc_apply_changes=block)
    lake.silver("keyless", "b.t", ["n"])
    lake.sql("CREATE MATERIALIZED VIEW v AS SELECT max(street) AS street FROM s.t;")
    lake.land("t", [person(1), person(2), person(0), person(100), person(1, "K-47110", "Open Road")])
    lake.land("t", json.dumps(person(3))[:-1] + "\n")
    lake.run()
    lake.land("t", [person(4)])
    lake.run("b.t")

    answer = lake.command("erase", "b.t", "--key", "id=K-4711", "--yes")

    assert {name: rows for name, (rows,) in sizes(answer, "rows").items() if rows} == {"b.t": 3, "b.t_q": 1, "s.t": 3}
    assert "s.keyless has lost the key, so its rows stay." in answer["unreached"]
    assert files_with(lake.warehouse, "Secret", "4711'", '4711"', '4711\\"') == []
    assert lake.rows("x.v") == [("Open Road",)]
    lake.land("t", [person(5), person(6, "K-2", "Other Way")])
    for full_refresh in (False, True):
        lake.run(full_refresh=full_refresh)
        assert lake.rows("s.t", "who") == ["k-2", "k-47110"]
    assert files_with(lake.warehouse, "Secret") == []


def test_erase_follows_a_key_through_python_and_sql_and_takes_no_namesake(lake):
    lake.bronze("people", "id INT, mail STRING")
    lake.bronze("orders", "id INT, who BIGINT")
    lake.python("""
        import dlt
        from pyspark.sql import functions as F

        @dlt.view
        def changes():
            return dlt.read_stream("b.people").select(F.col("id").cast("string").alias("person"), "mail")

        dlt.create_streaming_table("latest")
        dlt.apply_changes("latest", "changes", ["person"], "mail", stored_as_scd_type=2)

        @dlt.table
        def joined():
            people = dlt.read("b.people").withColumnRenamed("id", "who")
            return dlt.read_stream("b.orders").join(people, "who").select("id", "who", "mail")

        @dlt.table
        def computed():
            return dlt.read_stream("b.people").select((F.col("id") % 2).alias("id"))

        @dlt.table
        def peeking():
            return dlt.read_stream("b.people").select("id", F.lit(dlt.read("b.orders").first().id > 0).alias("any"))
    """)
    lake.sql("""
        CREATE STREAMING TABLE common (n BIGINT, id INT) AS WITH p AS (SELECT id AS n FROM STREAM(b.people))
        SELECT n, 1 AS id FROM p;
        CREATE STREAMING TABLE pairs AS SELECT a.id, b.id * 10 AS other FROM STREAM(b.people) a, b.people b;
        CREATE MATERIALIZED VIEW mixed AS
        SELECT id AS n FROM (SELECT id FROM b.people UNION ALL SELECT id FROM b.orders);""")
    lake.land("people", [{"id": 1, "mail": "Secret"}, {"id": 2, "mail": "Open"}])
    lake.land("orders", [{"id": 2, "who": 1}, {"id": 1, "who": 2}])
    lake.run()

    answer = lake.command("erase", "b.people", "--key", "id=1", "--yes")

    assert lake.rows("x.joined") == [(1, 2, "Open")]
    assert (lake.rows("x.latest", "person"), lake.rows("x.common")) == (["2"], [(2, 1)])
    assert (lake.rows("x.mixed", "n"), lake.rows("x.computed", "id")) == ([1, 2, 2], [0, 1])
    unknown, lost, partly = sorted(text for text in answer["unreached"] if " x." in f" {text}")
    assert partly == "x.pairs has lost the key of some of what it reads, so those rows stay."
    assert lost == "x.computed has lost the key, so its rows stay."
    assert unknown.startswith("The key cannot be followed into x.peeking: ")
    assert "tables.py:22" in unknown
    assert files_with(lake.warehouse, "Secret") == []


def test_vacuum_frees_what_no_stream_needs_and_names_are_carried_over(lake):
    row = lake.bronze(
        "t", "id INT, n INT", bronze_cdc_apply_changes=SCD, bronze_table_properties={"delta.enableChangeDataFeed": True}
    )
    feed = lake.silver(
        "feed",
        "b.t",
        ["id", "n"],
        ["_change_type <> 'update_preimage'"],
        silver_reader_options={"readChangeFeed": True},
    )
    for n in (1, 2, 3):
        lake.land("t", [{"id": 1, "n": n}])
        lake.run(None if n == 1 else "b.t")
    first = lake.command("history")["runs"][-1]["id"]

    assert lake.command("vacuum")["bytes_freed"] == 0
    assert lake.command("vacuum", "--retain", 0)["bytes_freed"] > 0
    assert "no run" in lake.command("rewind", "--select", "b.t", "--before", first, "--yes", status=1)["error"]
    (log,) = lake.warehouse.glob("_sdp/tables/b/t/g-*/cdc")
    assert len(list(log.glob("*.parquet"))) == 1

    row["bronze_table"] = feed["bronze_table"] = "u"
    assert "sdp-dagster rename PATH b.t b.u" in " ".join(lake.invoke("plan").split())
    lake.command("rename", "b.t", "b.u")
    lake.land("t", [{"id": 1, "n": 2}, {"id": 2, "n": 4}])
    lake.run()
    assert (lake.rows("b.u"), lake.rows("s.feed", "n")) == ([(1, 3), (2, 4)], [1, 2, 3, 4])

    lake.write("feed.select.json", [{"target_table": "feed", "select_exp": ["id", "n AS m"]}])
    lake.command("rename", "s.feed.n", "s.feed.m")
    assert (lake.table("s.feed").columns, lake.rows("s.feed", "m")) == (["id", "m"], [1, 2, 3, 4])

    assert "still in the files" in lake.command("drop", "s.feed", "--yes", status=1)["error"]
    lake.flows.remove(feed)
    lake.command("drop", "s.feed", "--yes")
    assert (lake.path("s.feed").exists(), lake.path("b.t").exists(), "s.feed" in lake.invoke("plan")) == (False,) * 3


def test_on_databricks_they_say_what_to_run(cloud):
    cloud.bronze("t", "id STRING", rules={"expect_or_quarantine": {"known": "id > 0"}}, **MOVES)

    erase = cloud.command("erase", "b.t", "--key", "id=O'Neil")["notes"]
    replay = cloud.command("replay", "--select", "b.t")["notes"]

    assert "DELETE FROM `main`.`b`.`t_q` WHERE `id` = 'O\\'Neil';" in erase
    assert replay[1].startswith("INSERT INTO `main`.`b`.`t` BY NAME SELECT * EXCEPT (_errors) FROM `main`.`b`.`t_q`")
    assert cloud.workspace.requests == []


def test_on_databricks_failures_come_through_the_sql_warehouse(cloud, spark):
    SqlWarehouse(cloud.workspace, spark)
    cloud.target |= {"sql_warehouse_id": WAREHOUSE_ID, "catalog": "spark_catalog"}
    cloud.bronze(
        "failing", rules={"expect": {"big": "id > 1"}, "expect_or_drop": {"any": "true"}}, bronze_database_dev="default"
    )
    spark.sql("CREATE TABLE default.failing USING parquet AS SELECT * FROM range(1, 3)")

    answer = cloud.command("failures", "failing")

    assert answer["rows"] == [{"check": "big", "row": {"id": 1}}]
    assert "keeps no row that broke any" in answer["notes"][0]
