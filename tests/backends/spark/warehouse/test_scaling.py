"""Clusters and object storage, as far as they need no JVM. tests/slow has the rest."""

import json
import os
import re
import socket
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from pyspark.errors import PySparkException

from sdp_dagster import build_definitions
from sdp_dagster.backends.spark import backend
from sdp_dagster.backends.spark.session.cluster import check_master, shipped
from sdp_dagster.backends.spark.session.sizing import settings_for
from sdp_dagster.backends.spark.session.start import spark_config
from sdp_dagster.backends.spark.sources.files.log import Batch, FileLog
from sdp_dagster.backends.spark.warehouse.folders import read_json
from sdp_dagster.backends.spark.warehouse.storage import names_in, remove_tree
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.errors import EngineError
from tests.object_store import SECRET
from tests.sandbox import cli


def test_a_cluster_gets_the_jars_and_no_settings_for_one_machine(project):
    project.bronze("t")
    project.write("sdp.yml", "targets: {dev: {master: 'spark://127.0.0.1:7077'}}")

    config = spark_config(settings_for(project.registry()), [Path("/jars/delta.jar")], Path("/logs"), False)

    assert config["spark.jars"] == "file:///jars/delta.jar"
    assert not config.keys() & {"spark.driver.host", "spark.sql.shuffle.partitions", "spark.sql.adaptive.enabled"}
    assert "every executor" in project.only("local-path").fix


def test_plan_reads_a_bucket_and_steps_share_a_pool(project, bucket):
    project.bronze("t")
    url = f"{bucket.url}/w"

    assert [t["change"] for t in project.command("plan", "--warehouse", url)["tables"]] == ["added"]
    step = next(iter(build_definitions(project.registry(warehouse=url)).assets))
    assert step.op.pool == f"sdp_{bucket.name.replace('-', '_')}_w"


def test_a_store_that_cannot_be_used_says_why(project, bucket, monkeypatch):
    project.bronze("t")

    def error(url=bucket.url):
        return project.command("plan", "--warehouse", f"{url}/w", status=1)["error"]

    assert "has no bucket absent" in error("s3a://absent")
    with bucket.refusing():
        assert "InvalidAccessKeyId" in error()
        assert SECRET not in error()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert "127.0.0.1:1 cannot be reached" in error()
    monkeypatch.setitem(sys.modules, "sdp_dagster.backends.spark.warehouse.s3.bucket", None)
    assert "`s3` extra" in error()


def test_a_file_log_is_compacted_in_a_bucket(bucket):
    folder = Stores(f"{bucket.url}/w", {}).warehouse.internal
    log = FileLog(folder)
    for number in range(22):
        log.commit(Batch(number, {f"{number}.json": [1, 1]}))

    assert FileLog(folder).read_files.keys() == {f"{number}.json" for number in range(22)}
    assert len(bucket.contents()) == 2


def test_a_listing_has_every_page_and_odd_keys_as_they_are(bucket, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    names = ["100%25.json", "a b+c.json", "café [1]*.json", "d=1/10:00.json", "d=2/x&y?.json", "d=3/#.json"]
    for key in [*(f"in/{name}" for name in names), "in2/neighbour.json"]:
        bucket.put(key, b"{}")
    bucket.put("in/")
    folder = Stores(f"{bucket.url}/w", {}).path(f"{bucket.url}/in")

    assert [file[:3] for file in folder.walk()] == [(name, f"{bucket.url}/in/{name}", 2) for name in names]
    assert sorted(names_in(folder)) == [*names[:3], "d=1", "d=2", "d=3"]
    assert [file.key for file in folder.glob("d=*/*")] == [f"in/{name}" for name in names[3:]]
    remove_tree(folder)
    assert bucket.contents().keys() == {"in2/neighbour.json"}


def test_a_path_means_what_it_means_to_spark(bucket):
    stores = Stores(f"{bucket.url}/w", {})
    bucket.put("in/t/1.json", b"1")

    for path in ("in//t/", "/in/t", "in/./t", "in/other/../t"):
        assert [name for name, *_ in stores.path(f"{bucket.url}/{path}").walk()] == ["1.json"]
    bucket.put("in/t//1.json", b"2")
    with pytest.raises(EngineError, match=r"in/t/1\.json twice, and never .*in/t//1\.json"):
        list(stores.path(f"{bucket.url}/in/t").walk())


@pytest.mark.parametrize("secret", [SECRET, f"{SECRET}/more"])
def test_a_login_in_a_url_is_not_repeated(bucket, secret):
    with pytest.raises(EngineError, match="has a login") as refused:
        Stores(f"{bucket.url}/w", {}).path(f"s3a://id:{secret}@{bucket.name}/in").exists()

    assert SECRET not in str(refused.value)


def test_only_a_jar_of_the_same_name_is_not_shipped():
    jars = [Path("/jars", name) for name in ("a.jar", "b.jar", "c.jar")]
    settings = {"spark.jars": "local:///opt/a.jar, /opt/data.jar", "spark.executor.extraClassPath": "/x/lib.jar:c.jar"}

    assert shipped(jars, settings) == "file:///jars/b.jar"


def test_an_unreachable_master_fails_the_run_before_java_starts(project):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as standby:
        closed.bind(("127.0.0.1", 0))
        master = f"spark://127.0.0.1:{closed.getsockname()[1]}"
        project.bronze("t")
        project.write("sdp.yml", {"targets": {"dev": {"master": master}}})

        done = cli("materialize", project.save(), "--json", env=os.environ | {"JAVA_HOME": os.devnull})
        check_master(f"{master},127.0.0.1:{standby.getsockname()[1]}")

    (table,) = json.loads(done.stdout)["tables"]
    assert (done.returncode, table["status"]) == (1, "failed")
    assert table["error"] == f"The Spark master {master} cannot be reached. Start it, or correct `master` in sdp.yml."


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("[FAILED_READ_FILE.FILE_NOT_EXIST] Encountered error", "executors cannot read the warehouse .* Mount it"),
        ("Master removed our application: FAILED", "cannot run a job: .*Master removed our application"),
    ],
)
def test_executors_that_fail_to_read_the_warehouse_stop_the_run(project, monkeypatch, failure, message):
    session = Mock()
    read = session.read.option.return_value.text
    read.return_value.collect.side_effect = PySparkException(failure)
    monkeypatch.setattr(backend, "spark_session", lambda *_: session)
    project.bronze("a")
    project.write("sdp.yml", "targets: {dev: {master: 'spark://127.0.0.1:1'}}")

    assert re.search(message, project.attempt()["b.a"].error)
    read.assert_called_once_with(str(project.warehouse / "_sdp/format.json"))
    assert not project.path("b.a").exists()


def test_a_cluster_with_its_warehouse_in_a_bucket_is_warned_of_local_paths(project):
    project.bronze("t", bronze_table_path_dev="/tables/t", details={"source_path_dev": "s3a://lake/in"})
    target = {"master": "spark://127.0.0.1:7077", "warehouse": "s3a://lake/w"}
    project.write("sdp.yml", {"targets": {"dev": target}})
    assert project.problems() == []

    project.write("sdp.yml", {"targets": {"dev": target | {"external_writes": True}}})
    assert "/tables/t" in project.only("local-path").message


def test_an_object_that_spark_cannot_name_stops_its_table(project, bucket):
    project.bronze("t", options={"ignoreMissingFiles": "true"}, details={"source_path_dev": f"{bucket.url}/in"})
    bucket.put("in/day//1.json", b"{}")

    assert "without a doubled slash" in project.attempt()["b.t"].error


def test_a_file_log_is_read_while_a_run_sums_it_up(tmp_path, monkeypatch):
    writer = FileLog(tmp_path)
    for number in range(20):
        writer.commit(Batch(number, {f"{number}.json": [1, 1]}))

    def read_late(*arguments):
        monkeypatch.undo()
        writer.commit(Batch(20, {"20.json": [1, 1]}))
        return read_json(*arguments)

    monkeypatch.setattr("sdp_dagster.backends.spark.sources.files.log.read_json", read_late)

    assert len(FileLog(tmp_path).read_files) == 21


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("fs.s3a.endpoint", "spark.hadoop.fs.s3a.endpoint"),
        ("spark.hadoop.fs.s3a.endpont", "spark.hadoop.fs.s3a.endpoint"),
        ("spark.hadoop.fs.s3a.bucket.lake.path.style.acess", "spark.hadoop.fs.s3a.bucket.lake.path.style.access"),
    ],
)
def test_a_slip_in_a_setting_for_s3_is_named(project, key, meant):
    project.bronze("t")
    conf = {key: "x", "spark.hadoop.fs.s3a.endpoint.fips": "false", "spark.hadoop.fs.s3a.endpoint.region": "x"}
    project.write("sdp.yml", {"targets": {"dev": {"spark_conf": conf}}})

    assert project.only("unknown-field").fix == f'Did you mean "{meant}"?'


@pytest.mark.parametrize(
    ("target", "message"), [({"master": "local[0]"}, "not a Spark master"), ({"warehouse": "s3a:/lake/x"}, "not valid")]
)
def test_a_place_that_spark_would_refuse_is_an_error(project, target, message):
    project.bronze("t")
    project.write("sdp.yml", {"targets": {"dev": target}})

    assert message in project.only("bad-value").message
