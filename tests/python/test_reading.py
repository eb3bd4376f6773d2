"""Python files to specs, diagnostics and plans. No JVM."""

import json

import dagster as dg
import pytest

from sdp_dagster import build_definitions
from sdp_dagster.changes.plan import ProjectVersion, plan
from sdp_runtime.spec import code_version

HEAD = "import dlt\nfrom pyspark.sql import functions as F\n"
SHOP = """
    # Databricks notebook source
    # MAGIC %md Notes

    # COMMAND ----------
    import json
    import dlt
    from pyspark import pipelines as dp
    from pyspark.sql.functions import *
    from pyspark.sql.types import LongType, StructField
    from helpers.rules import RULES

    SCHEMA = StructType([StructField("id", LongType()), StructField("a b", ArrayType(StringType()))])

    def make(name):
        @dlt.expect_all_or_drop(RULES)
        @dlt.table(name=f"bronze_{name}", comment="Raw", table_properties={"quality": "bronze"})
        def raw():
            reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json").schema(SCHEMA)
            return reader.load(f"{spark.conf.get('root')}/{name}").withColumn("file", input_file_name())

    for name in json.load(open("names.json")):
        make(name)

    @dp.temporary_view
    def changes():
        return spark.readStream.table("LIVE.bronze_a").where(col("id") > 0)

    dp.create_streaming_table("latest", expect_all={"known": "id IS NOT NULL"})
    dp.create_auto_cdc_flow("latest", "changes", [col("id")], struct("id", "file"),
        apply_as_deletes=(col("op") == "D") | col("op").isin("X", "Y"), stored_as_scd_type="2")

    @dp.materialized_view(name="other.totals", partition_cols=["n"])
    def totals():
        return spark.sql("SELECT count(*) AS n FROM LIVE.latest JOIN b.orders USING (id)")
"""


@pytest.fixture
def shop(project):
    project.bronze("orders", "id INT")
    project.write("names.json", ["a", "b"])
    project.write("helpers/rules.py", "RULES = {'has id': 'id IS NOT NULL'}")
    project.python(SHOP, configuration={"root": "landing"})
    return project


def test_declarations_become_tables_with_their_lines(shop):
    shop.sql("CREATE MATERIALIZED VIEW report AS SELECT * FROM other.totals")
    registry = shop.registry()

    assert shop.problems() == []
    tables = registry.tables
    assert {name: (t.layer, t.is_view, t.upstream, t.origin.line) for name, t in tables.items() if t.is_code} == {
        "x.bronze_a": ("bronze", False, (), 16),
        "x.bronze_b": ("bronze", False, (), 16),
        "x.latest": ("silver", False, ("x.bronze_a",), 28),
        "other.totals": ("gold", True, ("x.latest", "b.orders"), 32),
        "x.report": ("gold", True, ("other.totals",), 1),
    }
    source, cdc = tables["x.bronze_b"].flows[0].source, tables["x.latest"].cdc
    assert (source.path.resolved, source.data_format) == (str(shop.folder / "landing/b"), "json")
    assert [(f.name, f.type) for f in source.schema.fields] == [("id", "bigint"), ("a b", "array<string>")]
    assert (cdc.keys, cdc.sequence_by, cdc.scd_type) == (("id",), ("id", "file"), 2)
    assert cdc.apply_as_deletes == "((op = 'D') OR (op IN ('X', 'Y')))"
    assert [(r.check, r.action, r.origin.line) for r in tables["x.bronze_a"].checks] == [("has_id", "drop", 15)]
    dg.Definitions.validate_loadable(build_definitions(registry))


def test_the_answer_is_cached_until_something_that_the_code_has_read_changes(shop, monkeypatch):
    shop.write(
        "helpers/rules.py", "import os\nopen('imports', 'a').write('x')\nRULES = {os.getenv('RULE', 'r'): 'true'}"
    )

    def imports_and_rule():
        rule = shop.registry().tables["x.bronze_a"].checks[0].name
        return len((shop.folder / "imports").read_text()), rule

    assert [imports_and_rule(), imports_and_rule()] == [(1, "r"), (1, "r")]
    monkeypatch.setenv("RULE", "s")
    assert imports_and_rule() == (2, "s")
    shop.write("names.json", ["a"])
    assert (imports_and_rule(), "x.bronze_b" in shop.registry().tables) == ((3, "s"), False)
    shop.write("names.json", ["c"])
    assert [t["name"] for t in shop.command("validate", "--no-python")["tables"]] == ["b.orders"]
    assert len((shop.folder / "imports").read_text()) == 3


def test_only_an_edit_to_code_that_a_table_uses_changes_its_version(project):
    code = (
        HEAD + "from own import scale\nclass C:\n    LEAST = 1\n@dlt.table\ndef a():\n    return spark.range(C.LEAST)\n"
    )
    code += "@dlt.table\ndef b():\n    return spark.range(3).select(F.udf(scale)('id'))\n"

    def versions(code, module="def scale(n):\n    return n * 2"):
        project.write("own.py", module)
        project.python(code)
        return {name: code_version(table) for name, table in project.registry().tables.items()}

    first = versions(code)

    def changed(*arguments):
        return [name for name, version in versions(*arguments).items() if version != first[name]]

    assert changed("# A remark\n" + code.replace("def a():", "def a():\n    'What it is.'")) == []
    assert changed(code.replace("LEAST = 1", "LEAST = 2")) == ["x.a"]
    assert changed(code, "def scale(n):\n    return n * 3") == ["x.b"]


@pytest.mark.parametrize(
    ("code", "problem", "line", "words"),
    [
        ("def f(:", "error:syntax", 3, "not valid Python"),
        ("@dlt.table\ndef t():\n    return sprak.range(1)", "error:syntax", 5, "sprak"),
        ("@dlt.table\ndef t():\n    return spark.range(1).withColum('a', 1)", "error:syntax", 5, "mean withColumn?"),
        ("@dlt.table\ndef t():\n    return spark.range(1).where(F.colum('a'))", "error:syntax", 5, "mean column?"),
        ("@dlt.table\ndef t():\n    spark.range(1)", "error:syntax", 3, "no DataFrame"),
        ("@dlt.table\ndef t():\n    return spark.range(1).databricksOwn()", "warning:not-supported", 5, "no method"),
        ("@dlt.table\ndef t():\n    return spark.catalog.tableExists('a')", "warning:not-supported", 5, "tableExists"),
        ("pip install absent", "warning:no-effect", 3, "%pip"),
        ("root = spark.conf.get('root')", "error:placeholder", 3, "`configuration`"),
        (
            "for row in spark.table('a.b').collect():\n    dlt.table(row.f)",
            "error:not-supported",
            3,
            "not all the tables of its file are known. Take what decides",
        ),
        ("@dlt.table(coment='a')\ndef t():\n    return spark.range(1)", "warning:unknown-field", 3, '"comment"'),
        ("@dlt.table\n@dlt.expect('a', 'id >')\ndef t():\n    return spark.range(1)", "error:bad-sql", 4, "parse"),
        ("@dlt.table\ndef t():\n    return spark.read.csv('a', headr=True)", "warning:unknown-field", 5, '"header"'),
        ("@dlt.table\ndef t():\n    spark.range(1).write.save('a')", "warning:not-supported", 5, "writes"),
        ("@dlt.table\ndef t():\n    return dlt.read('t')", "error:cycle", 3, "circle"),
        (
            "import absent\n@dlt.table\ndef t():\n    return absent.f()",
            "warning:not-supported",
            3,
            "'absent'. It stops t,",
        ),
        ("dlt.apply_changes('t', 'a.b', ['id'], 'at')", "error:unknown-table", 3, "x.t"),
        ("# MAGIC %run ./other", "warning:no-effect", 3, "%run"),
        ("import os\nos._exit(1)", "error:not-supported", 1, "Python ended"),
    ],
)
def test_a_mistake_gets_its_line_and_fix(project, code, problem, line, words):
    project.python(HEAD + code)

    (found,) = project.registry().diagnostics

    assert (f"{found.severity}:{found.code}", found.at.line) == (problem, line)
    assert words in f"{found.message} {found.fix}"


def test_use_changes_the_later_names_and_an_idle_import_needs_no_package(project):
    table = "dlt.table(name='{}')(lambda: dlt.read('orders'))\n"
    project.python(f"import dlt, json\nimport absent\n{table.format('a')}spark.sql('USE c.d')\n{table.format('b')}")

    tables = project.registry().tables

    assert {name: table.upstream for name, table in tables.items()} == {"x.a": ("x.orders",), "c.d.b": ("c.d.orders",)}
    assert project.problems() == ["warning:outside-source"] * 2


def test_the_top_of_a_file_has_a_notebooks_names_the_catalog_and_rewritten_folders(project, tmp_path_factory):
    volume = tmp_path_factory.mktemp("volume")
    project.settings["targets"] = {"dev": {"paths": {"/Volumes/in": str(volume)}}}
    project.python("""
        import dlt, os
        spark.sql("USE SCHEMA y")
        schema, double, context = sql("SELECT current_schema() AS s").first().s, udf(lambda n: n * 2), sc
        assert schema == spark.catalog.currentDatabase() and os.path.isdir("/Volumes/in")
        for name in os.listdir("/Volumes/in"):
            dlt.table(name=f"{schema}_{name}")(lambda: table("a.b").select(double("id")))""")

    for name, tables in (("a", ["y.y_a"]), ("b", ["y.y_a", "y.y_b"])):
        (volume / name).mkdir()
        assert (sorted(project.registry().tables), project.problems()) == (tables, [])


def test_a_schema_that_only_spark_can_parse_is_no_problem(project):
    project.python("""
        import dlt
        from pyspark.sql import functions as F, types as T
        BODY = T.StructType.fromDDL("id INT")
        dlt.table(name="a")(lambda: spark.createDataFrame([("{}",)], "v STRING").select(F.from_json("v", BODY)))""")

    assert (len(project.registry().tables), project.problems()) == (1, [])


def test_a_stored_view_gives_way_to_the_table_of_its_name(project):
    project.python("""
        import dlt
        dlt.view(name="people")(lambda: spark.table("x.people"))
        dlt.create_streaming_table("history")
        dlt.apply_changes_from_snapshot("history", "people", ["id"], stored_as_scd_type=1)""")

    upstream = {name: table.upstream for name, table in project.registry().tables.items()}

    assert upstream == {"x.people_view": ("x.people",), "x.history": ("x.people_view",)}


def test_an_import_that_never_ends_is_stopped(project):
    project.python("while True: pass")
    project.settings["python_seconds"] = 0.5

    assert "`python_seconds`" in project.only("limit").fix


def test_a_function_that_needs_spark_keeps_its_table_and_its_inputs(project):
    project.python(
        HEAD
        + "newest = spark.table('a.days').agg(F.max('day')).first()[0]\n"
        + "@dlt.table\ndef t():\n    rows = dlt.read_stream('a.first')\n"
        + "    n = len(rows.schema)\n    name = 'a.' + 'later'\n"
        + "    return rows.join(spark.read.table(name), 'id').where(F.col('day') == newest).dropDuplicates(['id'])"
    )

    table = project.registry().tables["x.t"]

    assert (sorted(table.upstream), table.streamed) == (["a.days", "a.first", "a.later"], ("a.first",))
    assert (project.problems(), table.flows[0].has_state) == ([], True)


def test_what_the_top_of_a_file_has_read_counts_for_the_tables_that_pass_it_on(project):
    project.python("""
        import dlt, pandas
        labels = dict(spark.table("a.labels").collect())
        wide = pandas.read_csv("wide.csv")
        dlt.table(name="t")(lambda: dlt.read("a.rows").replace(labels))
        dlt.table(name="u")(lambda: dlt.read("a.rows").join(spark.createDataFrame(wide)))""")

    def tables(middle):
        project.write("wide.csv", "n\n" + "1\n" * 50 + f"{middle}\n" + "1\n" * 50)
        return project.registry().tables

    old, new = tables(2), tables(3)

    assert (sorted(new["x.t"].upstream), new["x.u"].upstream) == (["a.labels", "a.rows"], ("a.rows",))
    assert [code_version(old[name]) == code_version(new[name]) for name in ("x.t", "x.u")] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("dropDuplicates(['id'])", "where('id > 1').dropDuplicates(['id'])", "forward"),
        ("dropDuplicates(['id'])", "dropDuplicates(['id', 'at'])", "full_refresh"),
        ("groupBy('id').agg(F.sum('n'))", "groupBy('id').agg(F.max('n'))", "full_refresh"),
        ("select('id')", "select('id').union(dlt.read_stream('a.c'))", "full_refresh"),
        ("select('id')", "join(dlt.read('a.c').distinct(), 'id')", "forward"),
    ],
)
def test_plan_knows_what_the_state_survives(project, old, new, change):
    versions = []
    for steps in (old, new):
        project.python(f"{HEAD}@dlt.table\ndef t():\n    return dlt.read_stream('a.b').{steps}")
        versions.append(ProjectVersion.of(project.registry()))

    assert [found.change for found in plan(*versions)] == [change]


KEYED = """
@dlt.view
def first():
    return dlt.read_stream("a.b").withColumn("raw", F.trim("id")).withColumn("other", F.lit(1))
@dlt.view
def second():
    return dlt.read_stream("first").select(F.col("raw").alias("key"), "at", "other")
dlt.create_streaming_table("t")
dlt.apply_changes("t", "second", ["key"], "at")
"""


@pytest.mark.parametrize(
    ("old", "new", "column"),
    [
        ("F.lit(1)", "F.lit(2)", None),
        ('F.trim("id")', 'F.expr("TRIM(`id`)")', None),
        ('withColumn("raw", F.trim("id"))', 'alias("b").withColumn("raw", F.trim("b.id"))', None),
        ('select(F.col("raw").alias("key"),', 'selectExpr("raw AS key",', None),
        ('F.col("raw").alias("key")', 'F.expr("raw as key")', None),
        ('select(F.col("raw").alias("key"),', 'withColumnRenamed("raw", "key").select("key",', None),
        ('"other")\n', '"other").join(dlt.read("a.c").withColumn("key", F.lit(1)), "key")\n', None),
        ('F.trim("id")', 'F.udf(str)("id")', None),
        ('dlt.read_stream("a.b")', 'spark.sql("SELECT * FROM STREAM(a.b)")', None),
        ('F.col("raw").alias', '(F.col("raw") + 1).alias', "key column key"),
        ('F.trim("id")', 'F.when(F.col("id") > 0, F.col("id"))', "key column key"),
        ('"at", "other"', 'F.col("at").cast("date")', "sequence column at"),
        ('"other", F.lit(1)', '"at", F.to_date("at")', "sequence column at"),
    ],
)
def test_plan_sees_how_a_cdc_key_is_computed_or_says_that_it_matters(project, old, new, column):
    versions = []
    for text in (KEYED, KEYED.replace(old, new)):
        project.python(HEAD + text)
        versions.append(ProjectVersion.of(project.registry()))

    (found,) = plan(*versions)

    assert found.change == ("full_refresh" if column else "forward")
    assert (
        f"Its {column} is computed in another way."
        if column
        else "If that computes key or at in another way, it needs a full refresh."
    ) in found.reasons


def test_plan_suggests_rename_for_a_function_with_another_name(project):
    versions = []
    for name in ("t", "u"):
        project.python(f"{HEAD}@dlt.table\ndef {name}():\n    return dlt.read_stream('a.b')")
        versions.append(ProjectVersion.of(project.registry()))

    assert "rename PATH x.t x.u" in str([found.reasons for found in plan(*versions)])


def test_a_jupyter_notebook_keeps_its_lines(project):
    cells = [["%pip install a"], ["import dlt\n", "@dlt.table\n", "def t():\n", "    return spark.range(1)"]]
    text = json.dumps({"cells": [{"cell_type": "code", "source": source} for source in cells]}, indent=1)
    project.python(text, "book.ipynb")

    assert "@dlt.table" in text.splitlines()[project.registry().tables["x.t"].origin.line - 1]


def test_init_lists_the_pipelines_of_a_bundle(project):
    pipeline = {
        "catalog": "${var.catalog}",
        "target": "sales_${bundle.target}",
        "configuration": {"least": "${var.least}"},
        "libraries": [{"glob": {"include": "../src/**"}}, {"notebook": {"path": "../more/report"}}],
    }
    targets = {
        "dev": {"default": True},
        "prod": {"workspace": {"host": "https://a"}, "variables": {"catalog": "live_1"}},
    }
    variables = {"catalog": {"default": "main"}, "least": {"default": "02"}}
    project.write("databricks.yml", {"include": ["resources/*.yml"], "variables": variables, "targets": targets})
    project.write("resources/p.yml", {"resources": {"pipelines": {"sales": pipeline}}})
    project.write(
        "src/deep/t.py", HEAD + "@dlt.table(comment=spark.conf.get('least'))\ndef t():\n    return spark.range(3)"
    )
    project.write("more/report.sql", "CREATE MATERIALIZED VIEW r AS SELECT * FROM t WHERE id > ${least}")

    assert project.command("init", "--from", project.folder)["files"] == ["sdp.yml"]

    assert [(t.name, t.comment) for t in project.registry().tables.values()] == [
        ("main.sales_dev.t", "02"),
        ("main.sales_dev.r", None),
    ]
    remote = project.registry(target="prod")
    assert (list(remote.tables), remote.project.host) == (["live_1.sales_prod.t", "live_1.sales_prod.r"], "https://a")
    assert "exists" in project.command("init", "--from", project.folder, status=1)["error"]


def test_a_bundles_configuration_may_be_a_complex_variable_and_hold_braces(project):
    pipeline = {"schema": "${var.conf.a}", "configuration": "${var.conf}", "libraries": [{"file": {"path": "t.py"}}]}
    variables = {"conf": {"type": "complex", "default": {"a": "no", "b": "no"}}}
    targets = {"dev": {"variables": {"conf": {"a": "s", "form": "/x/{name}"}}}}
    bundle = {"variables": variables, "targets": targets, "resources": {"pipelines": {"p": pipeline}}}
    project.write("databricks.yml", bundle)
    comment = "spark.conf.get('form') + spark.conf.get('b', '!')"
    project.write("t.py", HEAD + f"dlt.table(name='t', comment={comment})(lambda: spark.range(3))")

    project.command("init", "--from", project.folder)

    assert project.registry().tables["s.t"].comment == "/x/{name}!"
