"""The example on a standalone cluster and on S3 gives the rows that it gives on one machine.

Every command is a process of its own, since a process has one JVM. The rows are read with delta-rs.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from deltalake import DeltaTable, QueryBuilder

from tests.object_store import KEY_ID, SECRET
from tests.sandbox import ROOT, Sandbox, copy_example
from tests.slow.cluster import standalone

_QUICK = "-XX:TieredStopAtLevel=1"
# The example is tiny, whatever it runs on.
SMALL = {
    "spark.driver.extraJavaOptions": _QUICK,
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
}
NO_JAVA = {"JAVA_HOME": os.devnull}


def command(*arguments, variables=None):
    words = [sys.executable, "-c", "from sdp_dagster.cli.main import main; main()", *map(str, arguments), "--json"]
    done = subprocess.run(words, cwd=ROOT, env=os.environ | (variables or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert SECRET not in done.stdout + done.stderr
    return json.loads(done.stdout)


def materialize(folder, *flags, variables=None):
    return {table["name"]: table for table in command("materialize", folder, *flags, variables=variables)["tables"]}


def example(folder, **target):
    target = {"paths": {"/Volumes/retail/landing": "data/landing"}, **target}
    settings = {"onboarding": ["flows/*"], "variables": {"uc_catalog_name": "retail"}, "targets": {"dev": target}}
    settings["sql"] = [{"files": "gold/*.sql", "group": "reporting", "catalog": "retail", "schema": "gold"}]
    (copy_example(folder) / "sdp.yml").write_text(json.dumps(settings))
    return folder


def land_day2(folder):
    shutil.copytree(folder / "data/day2", folder / "data/landing", dirs_exist_ok=True)


def rows(table):
    """Sorted, and with only the name of a source file."""
    found = QueryBuilder().register("t", DeltaTable(table)).execute("SELECT * FROM t").read_all()
    columns = [found[name].to_pylist() for name in found.column_names]
    texts = (repr(dict(zip(found.column_names, row, strict=True))) for row in zip(*columns, strict=True))
    return sorted(re.sub(r'(file|s3a?):/[^"]*/', "", text) for text in texts)


def outcome(warehouse, results):
    return {
        name: (rows(warehouse.joinpath(*name.split("."))), result["rows_written"], result["checks"])
        for name, result in results.items()
    }


def downloaded(bucket, prefix, folder):
    shutil.rmtree(folder, ignore_errors=True)
    for key, content in bucket.contents(f"{prefix}/").items():
        if not key.endswith("/"):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(content)
    return folder / prefix


@pytest.fixture(scope="module")
def locally(tmp_path_factory):
    """Each day's outcome on one machine, which tests/product/test_example.py holds to exact rows."""
    folder = example(tmp_path_factory.mktemp("local"))
    day1 = outcome(folder / ".sdp/warehouse", materialize(folder))
    land_day2(folder)
    day2 = outcome(folder / ".sdp/warehouse", materialize(folder))
    assert [len(day["retail.silver.customers"][0]) for day in (day1, day2)] == [4, 6]
    return day1, day2


def test_the_example_on_a_standalone_cluster(tmp_path, locally):
    loopback = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    conf = SMALL | loopback | {"spark.executor.extraJavaOptions": _QUICK}
    with standalone(tmp_path / "cluster") as master:
        folder = example(tmp_path / "project", master=master, spark_conf=conf)

        assert outcome(folder / ".sdp/warehouse", materialize(folder)) == locally[0]
        land_day2(folder)
        assert outcome(folder / ".sdp/warehouse", materialize(folder)) == locally[1]

    for worker in ("worker1", "worker2"):
        logs = [log.read_text() for log in (tmp_path / "cluster" / worker).glob("work/*/*/stderr")]
        assert any("Finished task" in log and "delta-spark" in log for log in logs)


def test_the_example_with_its_warehouse_and_sources_on_s3(tmp_path, bucket, locally):
    warehouse, paths = f"{bucket.url}/warehouse", {"/Volumes/retail/landing": f"{bucket.url}/landing"}
    folder = example(tmp_path / "project", warehouse=warehouse, paths=paths, spark_conf=SMALL)

    for day, expected in zip(("landing", "day2"), locally, strict=True):
        bucket.upload(folder / "data" / day, "landing")
        results = materialize(folder)
        assert outcome(downloaded(bucket, "warehouse", tmp_path / "copy"), results) == expected

    assert {table["status"] for table in materialize(folder, variables=NO_JAVA).values()} == {"unchanged"}
    assert command("plan", folder, variables=NO_JAVA)["tables"] == []

    before = bucket.contents("warehouse/_sdp/tables/retail/silver/returns/g-")
    results = materialize(folder, "--select", "retail.silver.returns", "--full-refresh")
    assert results["retail.silver.returns"]["rows_written"] == 2
    refresh = command("history", folder)["runs"][0]["id"]
    command("rewind", folder, "--select", "retail.silver.returns", "--before", refresh, "--yes", variables=NO_JAVA)
    assert {key: content for key, content in bucket.contents().items() if key in before} == before
    assert {table["status"] for table in materialize(folder, variables=NO_JAVA).values()} == {"unchanged"}
    materialize(folder, "--select", "retail.silver.returns", "--full-refresh")
    assert command("vacuum", folder, "--retain", "0")["bytes_freed"]
    stored = bucket.contents()
    assert before
    assert not before.keys() & stored.keys()
    sql = "SELECT order_id FROM retail.silver.returns ORDER BY 1"
    assert command("query", sql, "--warehouse", warehouse) == [{"order_id": "W-0990"}, {"order_id": "W-1002"}]
    assert not [key for key, content in stored.items() if SECRET.encode() in content or KEY_ID.encode() in content]


def test_table_paths_snapshots_sinks_and_dataflowspec_tables_on_s3(tmp_path, bucket, monkeypatch):
    """With s3:// paths, and with the store named only in `spark_conf`."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("SDP_SECRET_LAKE__KEY", SECRET)
    s3a = {"endpoint": bucket.endpoint, "access.key": KEY_ID, "secret.key": "{{secrets/lake/key}}"}
    conf = SMALL | {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
    root, project = f"s3://{bucket.name}", Sandbox(tmp_path / "project")
    target = {"warehouse": f"{root}/warehouse", "external_writes": True, "spark_conf": conf}
    project.write("sdp.yml", {"targets": {"dev": target}})
    sink = {"name": "copy", "format": "delta", "options": {"path": f"{root}/outside/copy"}}
    project.bronze("t", "id INT", bronze_table_path_dev=f"{root}/outside/t", bronze_sinks=[sink])
    project.land("t", [{"id": 1}, {"id": 2}])
    project.snapshots("stock", f"{root}/stock/LOAD_", {"keys": ["id"], "scd_type": "1"}, "id INT, n INT")
    bucket.put("stock/LOAD_1.csv", b"id,n\n1,5\n")

    materialize(project.save())
    assert {table["status"] for table in materialize(project.folder, variables=NO_JAVA).values()} == {"unchanged"}
    command("onboard", project.folder)

    outside = downloaded(bucket, "outside", tmp_path / "copy")
    assert len(rows(outside / "t")) == len(rows(outside / "copy")) == 2
    sql = (
        "SELECT (SELECT sum(id) FROM b.t) AS ids, (SELECT n FROM b.stock) AS n, count(*) AS flows "
        "FROM sdp_meta.bronze_dataflowspec"
    )
    assert command("query", sql, "--project", project.folder) == [{"ids": 3, "n": 5, "flows": 2}]
    assert not [key for key, content in bucket.contents().items() if SECRET.encode() in content]


def test_replay_erase_rename_and_drop_on_s3(tmp_path, bucket):
    project, warehouse = Sandbox(tmp_path / "project"), f"{bucket.url}/warehouse"
    project.settings["targets"] = {"dev": {"warehouse": warehouse, "spark_conf": SMALL}}
    rules = {"expect_or_quarantine": {"big": "n > 1"}}
    row = project.bronze("t", "id STRING, n INT", rules=rules, bronze_quality_engine="lakeflow")
    silver = project.silver("t", "b.t")
    project.land("t", [{"id": "secret", "n": 2}, {"id": "open", "n": 1}])
    materialize(project.save())
    project.write("t.bronze.rules.json", {"expect_or_quarantine": {"big": "n > 0"}})

    command("replay", project.folder, "--select", "b.t")
    command("erase", project.folder, "b.t", "--key", "id=secret", "--yes")
    row["bronze_table"] = silver["bronze_table"] = "u"
    command("rename", project.save(), "b.t", "b.u", variables=NO_JAVA)
    project.land("t", [{"id": "secret", "n": 3}, {"id": "new", "n": 3}])
    materialize(project.folder)

    assert command("query", "SELECT id FROM s.t ORDER BY 1", "--warehouse", warehouse) == [
        {"id": "new"},
        {"id": "open"},
    ]
    assert not [key for key, content in bucket.contents().items() if b"secret" in content]
    project.flows.pop()
    command("drop", project.save(), "s.t", "--yes", variables=NO_JAVA)
    assert bucket.contents("warehouse/s/") == bucket.contents("warehouse/b/t/") == {}
