import os

import pytest

from tests.sandbox import Sandbox


def pytest_configure():
    for name in ("DAGSTER_HOME", "SDP_PROJECT", "SDP_TARGET"):
        os.environ.pop(name, None)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one JVM of the test run. The product finds it and uses it too."""
    from sdp_dagster.backends.spark.session import spark_session
    from sdp_dagster.backends.spark.sizing import QUICK_START

    settings = QUICK_START | {"spark.sql.session.timeZone": "UTC"}
    return spark_session(lambda: settings, tmp_path_factory.mktemp("spark") / "spark.log")


@pytest.fixture
def project(tmp_path):
    """An empty project, for tests that need no JVM."""
    return Sandbox(tmp_path)


@pytest.fixture
def lake(tmp_path, spark):
    """An empty project that can run. Its path has the characters that break naive code."""
    return Sandbox(tmp_path / "my café [1] 100%", spark)
