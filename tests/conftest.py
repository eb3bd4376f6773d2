import os
import signal

import dagster as dg
import pytest

from tests import object_store
from tests.sandbox import Sandbox
from tests.standin.cloud import Cloud
from tests.standin.server import TOKEN, serve


def pytest_configure():
    for name in ("DAGSTER_HOME", "SDP_PROJECT", "SDP_TARGET", "SDP_KEEP_LAST_GOOD", "GITHUB_WORKSPACE"):
        os.environ.pop(name, None)
    os.environ.update(DAGSTER_DISABLE_TELEMETRY="1", SDP_ENGINE="off")
    # No test may find real credentials, or a store other than its own.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL="http://127.0.0.1:1", BOTO_CONFIG=os.devnull)
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    # A job in the background ignores SIGINT, and so would the servers that the tests have to stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Slow files go first, so that the two workers end together."""
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.jvm)
    slow_files = {item.path for item in items if item.get_closest_marker("jvm") or item.get_closest_marker("heavy")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one JVM of this worker. The product finds it and uses it too."""
    from sdp_dagster.backends.spark.session.sizing import QUICK_START
    from sdp_dagster.backends.spark.session.start import spark_session

    settings = QUICK_START | {"spark.driver.memory": "3g", "spark.sql.session.timeZone": "UTC"}
    # Generating code takes longer than interpreting a few rows. Commands that start their own JVM still generate it.
    settings["spark.sql.codegen.factoryMode"] = "NO_CODEGEN"
    # Two JVMs share two cores, and the default collector works beside the program.
    settings["spark.driver.extraJavaOptions"] += " -XX:+UseSerialGC -Xms1500m"
    return spark_session(lambda: settings, tmp_path_factory.mktemp("spark") / "spark.log", ["avro", "kafka"])


@pytest.fixture
def project(tmp_path):
    """An empty project, for tests that need no JVM."""
    return Sandbox(tmp_path)


@pytest.fixture
def lake(tmp_path, spark):
    """An empty project that can run. Its path has the characters that break naive code."""
    return Sandbox(tmp_path / "my café [1] 100%", spark)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A stand-in Databricks workspace on loopback, and the only one that the test can reach."""
    for name in [name for name in os.environ if name.startswith(("DATABRICKS_", "ARM_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    with serve(tmp_path / "workspace") as standin:
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "databrickscfg"))
        monkeypatch.setenv("DATABRICKS_HOST", standin.host)
        monkeypatch.setenv("DATABRICKS_TOKEN", TOKEN)
        yield standin
    assert standin.misuse == []


@pytest.fixture
def cloud(tmp_path, workspace):
    """An empty project whose target is that workspace."""
    return Cloud(tmp_path / "project", workspace)


@pytest.fixture(scope="session")
def s3_server():
    with object_store.serve() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """An empty bucket on loopback, which the standard variables lead to."""
    for name, value in {**object_store.VARIABLES, "AWS_ENDPOINT_URL": s3_server}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return object_store.Bucket(s3_server)


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance
