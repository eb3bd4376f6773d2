"""Python pipelines and older SQL on Spark."""

import shutil

from tests.sandbox import failed_rows, statuses

DDL = "id INT, at INT, city STRING, op STRING"
CDC = {"keys": ["id"], "sequence_by": "at", "scd_type": 2, "apply_as_deletes": "op = 'D'", "except_column_list": ["op"]}
OLDER_SQL = f"""-- Databricks notebook source
CREATE OR REFRESH STREAMING LIVE TABLE raw (CONSTRAINT has_id EXPECT (r.id IS NOT NULL) ON VIOLATION DROP ROW)
SELECT * FROM cloud_files("landing/people", "json", map("schema", "{DDL}")) r
-- COMMAND ----------
-- MAGIC %python
-- MAGIC print(1)
-- COMMAND ----------
CREATE TEMPORARY STREAMING LIVE VIEW tidy AS SELECT id, at, upper(city) AS city, op FROM STREAM(LIVE.raw);
CREATE STREAMING LIVE TABLE people ();
APPLY CHANGES INTO LIVE.people FROM STREAM(LIVE.tidy) KEYS (id) APPLY AS DELETE WHEN op = "D"
SEQUENCE BY CAST(at AS INT) COLUMNS * EXCEPT (op) STORED AS SCD TYPE 2;
"""
PYTHON = f"""
    import dlt
    from pyspark.sql.functions import col, expr, udf
    from own.text import shout

    @dlt.table
    @dlt.expect_or_drop("has_id", "id IS NOT NULL")
    def raw():
        reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json")
        return reader.schema("{DDL}").load("/mnt/people")

    @dlt.view
    def tidy():
        rows = dlt.read_stream("raw")
        return rows.select(*[udf(shout)(c).alias(c) if c == "city" else c for c in rows.columns])

    dlt.create_streaming_table("people")
    dlt.apply_changes(target="people", source="tidy", keys=["id"], sequence_by=col("at"),
        apply_as_deletes=expr("op = 'D'"), except_column_list=["op"], stored_as_scd_type=2)
"""


def test_one_pipeline_written_three_times_gives_the_same_rows_over_two_days(lake):
    lake.bronze("people", DDL, rules={"expect_or_drop": {"has_id": "id IS NOT NULL"}})
    lake.silver("people", "b.people", ["id", "at", "upper(city) AS city", "op"], silver_cdc_apply_changes=CDC)
    lake.sql(OLDER_SQL, group="older", schema="01_old")
    lake.python(PYTHON, group="python")
    lake.write("own/text.py", "def shout(text):\n    return text and text.upper()")
    lake.settings["targets"] = {"dev": {"paths": {"/mnt": "landing"}}}
    assert lake.problems() == ["warning:live-syntax", "warning:no-effect"]
    days = [
        [{"id": 1, "at": 1, "city": "Oslo"}, {"id": 2, "at": 1, "city": "Cork"}, {"at": 1}],
        [
            {"id": 1, "at": 3, "city": "Rome"},
            {"id": 1, "at": 2, "city": "Bonn"},
            {"id": 2, "at": 2, "op": "D"},
            {"at": 2},
        ],
    ]

    for day in days:
        lake.land("people", day)
        results = lake.run()
        assert [failed_rows(results[name]) for name in ("b.people", "01_old.raw", "x.raw")] == [{"has_id": 1}] * 3
        assert lake.rows("s.people") == lake.rows("01_old.people") == lake.rows("x.people")

    assert lake.rows("x.people") == [
        (1, 1, "OSLO", 1, 2),
        (1, 2, "BONN", 2, 3),
        (1, 3, "ROME", 3, None),
        (2, 1, "CORK", 1, 2),
    ]
    assert set(statuses(lake.run()).values()) == {"unchanged"}


def test_what_python_files_read_and_what_cannot_run_here(lake):
    lake.python("""
        import mlflow_that_is_absent as mlflow
        from pyspark import pipelines as dp
        from pyspark.sql import SparkSession, functions as F

        session = SparkSession.builder.getOrCreate()
        model = mlflow.load("models:/m")
        names = session.read.option("header", True).csv("landing/names")
        last = names.agg(F.max("id")).first()[0]

        @dp.temporary_view
        @dp.expect_or_drop("small", "id < 9")
        def checked():
            rows = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json").load("landing/ids")
            return rows.drop("_rescued_data").withColumn("file", F.col("_metadata.file_name"))

        dp.create_sink("out", "delta", {"tableName": "x.sent"})

        @dp.append_flow(target="out")
        def sending():
            return spark.readStream.table("checked").select("id")

        @dp.table(schema="n BIGINT GENERATED ALWAYS AS IDENTITY, id INT, name STRING, "
            "twice INT GENERATED ALWAYS AS (id * 2)")
        def joined():
            names.where(F.col("id") < last).createOrReplaceTempView("early")
            return spark.sql("SELECT c.id, name FROM STREAM(checked) c LEFT JOIN early USING (id)")

        @dp.table
        def scored():
            return spark.read.table("joined").withColumn("score", model("id"))

        @dp.table
        def misspelt():
            return spark.read.table("joined").select("nmae")

        labels = {row.id: row.name for row in spark.read.json("landing/labels").collect()}

        @dp.table
        def labelled():
            rows = spark.read.table("joined").selectExpr("string(id)", "to_json(struct(twice)) AS j")
            rows = rows.where("j:twice IS NOT NULL")
            return rows.selectExpr("id", "j", "j:twice").replace(labels, subset="id").withColumn("j", F.expr("j:twice"))

        @dp.table
        def divided():
            return spark.read.table("joined").select(F.udf(lambda n: 1 // (n - 2), "int")("id").alias("n"))

        def following(version):
            return None if version else (spark.read.json("landing/ids").select("id"), 1)

        dp.create_streaming_table("seen")
        dp.create_auto_cdc_from_snapshot_flow(target="seen", source=following, keys=["id"], stored_as_scd_type=1)
    """)
    lake.land("names", "id,name\n1,Ada\n2,Bo\n", "1.csv")
    lake.land("ids", [{"id": 1}, {"id": 2}, {"id": 10}], "1.json")
    lake.land("labels", [{"id": "1", "name": "one"}])

    results = lake.attempt()

    errors = {name: result.error for name, result in results.items() if not result.ok}
    assert sorted(errors) == ["x.divided", "x.misspelt", "x.scored"]
    assert "tables.py:1: ModuleNotFoundError" in errors["x.scored"]
    assert "ZeroDivisionError" in errors["x.divided"], errors["x.divided"]
    assert lake.rows("x.labelled") == [("2", "4", "4"), ("one", "2", "2")]
    assert "tables.py:34: [UNRESOLVED_COLUMN" in errors["x.misspelt"]
    assert (lake.rows("x.checked"), failed_rows(results["x.checked"])) == (
        [("1", "1.json"), ("2", "1.json")],
        {"small": 1},
    )
    assert lake.rows("x.joined", "id", "name", "twice") == [(1, "Ada", 2), (2, None, 4)]
    assert (lake.rows("x.sent", "id"), lake.rows("x.seen", "id")) == (["1", "2"], [1, 2, 10])
    lake.land("ids", [{"id": 3}], "2.json")
    lake.run("x.checked,x.joined")
    assert lake.rows("x.joined", "n") == [1, 2, 3]


def test_unit_tests_and_diff_run_each_version_with_its_own_modules(lake):
    lake.python("""
        import dlt
        from own import STEP

        @dlt.table
        def seen():
            rows = spark.readStream.format("kafka").options(subscribe="ids").option("kafka.bootstrap.servers", "a:1")
            return rows.load().selectExpr(f"from_json(string(value), 'id INT').id + {STEP} AS id").distinct()
    """)
    lake.write("own.py", "STEP = 1")
    lake.settings["targets"] = {"dev": {"topics": {"ids": "landing/ids"}}}
    days = [{"given": {"x.seen": [{"id": 1}]}}, {"given": {"x.seen": [{"id": 1}, {"id": 2}]}}]
    days[1]["expect"] = {"x.seen": [{"id": 2}, {"id": 3}]}
    lake.write("tests/seen.yml", [{"name": "each id once", "days": days}])
    (lake.folder / "landing/ids").mkdir(parents=True)

    assert lake.command("test")["success"]
    lake.run()
    assert lake.rows("x.seen") == []

    old = shutil.copytree(lake.folder, lake.folder.with_name("old"))
    lake.land("ids", [{"id": 1}, {"id": 2}])
    lake.write("own.py", "STEP = 2")
    assert [(t["name"], t["added"], t["removed"]) for t in lake.command("diff", "--against", old)["tables"]] == [
        ("x.seen", 1, 1)
    ]
