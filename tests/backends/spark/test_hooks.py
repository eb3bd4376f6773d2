import os
import subprocess
import sys

from tests.sandbox import ROOT, files

HOOKS = """
from __future__ import annotations
from dataclasses import dataclass
from pyspark.sql import functions as F

@dataclass
class Stamp:
    text: str

def stamp(rows, spec):
    return rows.where("id > 0").withColumn("stamp", F.lit(Stamp(spec.targetDetails["table"]).text))

def distinct(rows, spec):
    if spec.targetDetails["table"] == "broken":
        raise KeyError("oops")
    return rows.dropDuplicates(["id"])

def lines(spark, spec):
    rows = spark.readStream.schema(spec.schema).option("sep", spec.readerConfigOptions["sep"])
    return rows.csv(spec.sourceDetails["path"]).withColumn("site", F.lit(spec.sourceDetails["site"]))
"""


def test_hooks_read_and_transform_and_their_mistakes_are_named(lake, monkeypatch):
    monkeypatch.setenv("SDP_SECRET_A__B", "north")
    lake.write("hooks.py", HOOKS)
    hooks = {"bronze_custom_transform_func": "hooks.py:stamp", "source_formats": {"lines": "hooks.py:lines"}}
    groups = {"bad": {"hooks": {"bronze_custom_transform_func": "hooks.py:distinct"}}}
    lake.write("sdp.yml", {"hooks": hooks, "groups": groups})
    folder = lake.folder.parent / "plain"
    details = {"source_path_dev": str(folder), "site": "{{secrets/a/b}}"}
    more = [{"name": "more", **files("more", **{"cloudFiles.schemaHints": "id INT"})}]
    lake.bronze(
        "t",
        "id INT, n INT",
        details=details,
        source_format="lines",
        bronze_reader_options={"sep": "|"},
        bronze_append_flows=more,
    )
    lake.bronze("broken", "id INT", data_flow_group="bad")
    lake.bronze("stateful", "id INT", data_flow_group="bad")
    lake.land("more", [{"id": -5}])
    lake.write(folder / "1.csv", "1|1\n0|0\n")

    results = lake.attempt()
    lake.write(folder / "2.csv", "2|2\n")
    lake.run("b.t")

    assert lake.rows("b.t", "id", "site", "stamp") == [(-5, None, None), (1, "north", "t"), (2, "north", "t")]
    assert results["b.t"].counts["rows_read"] == 3
    assert results["b.broken"].error == "The hook hooks.py:distinct failed at line 15: KeyError: 'oops'"
    assert "looks across rows (Deduplicate)" in results["b.stateful"].error


def test_sparks_own_log_hides_secrets(spark, tmp_path):
    """In a JVM of its own, since the log is set up at the start. That project needs no connector."""
    script = (
        "import sys, pathlib\n"
        "from sdp_dagster.backends.spark.session import sizing, start\n"
        "spark = start.spark_session(lambda: sizing.QUICK_START, pathlib.Path(sys.argv[1]))\n"
        "log = spark._jvm.org.apache.logging.log4j.LogManager.getLogger('test')\n"
        "log.error('login {a}$1\\\\n failed', spark._jvm.RuntimeException('for {a}$1\\\\n'))\n"
        "assert 'kafka' not in spark.conf.get('spark.driver.extraClassPath')\n"
    )
    environment = os.environ | {"SDP_SECRET_A__B": "{a}$1\\n"}

    subprocess.run([sys.executable, "-c", script, tmp_path / "spark.log"], env=environment, cwd=ROOT, check=True)

    assert "test: login *** failed\njava.lang.RuntimeException: for ***\n" in (tmp_path / "spark.log").read_text()
