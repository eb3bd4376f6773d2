"""Real commands beside a real engine. Each engine costs a JVM's start, so one test follows one through its life."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from sdp_dagster.backends.spark.engine.address import Address
from tests.chaos.harness import tables_of
from tests.sandbox import cli
from tests.tools import BIN

pytestmark = pytest.mark.jvm
HOOK = """
import os, pathlib, time

def hook(rows, spec):
    if pathlib.Path(os.environ.get("PAUSE", "/none")).is_dir():
        pathlib.Path(os.environ["PAUSE"], "paused").touch()
        while pathlib.Path(os.environ["PAUSE"]).is_dir():
            time.sleep(0.1)
    return rows.selectExpr("id * FACTOR AS id")
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def warm(project, monkeypatch):
    monkeypatch.delenv("SDP_ENGINE")
    monkeypatch.chdir(project.folder)
    project.bronze("t", "id LONG")
    project.silver("t", "b.t")
    project.settings["hooks"] = {"silver_custom_transform_func": "hooks.py:hook"}
    project.write("hooks.py", HOOK.replace("FACTOR", "1"))
    project.save()
    yield project
    Address.of(project.warehouse).pid(then_stop=True)


def engine(action, **variables):
    return json.loads(cli("engine", action, "--json", env=os.environ | variables).stdout)["pid"]


def started(*words, **variables):
    command = [BIN / "sdp-dagster", *words]
    return subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def paused_run(project):
    (pause := project.folder / "pause").mkdir()
    run = started("materialize", PAUSE=str(pause))
    until((pause / "paused").exists)
    return run, lambda: shutil.rmtree(pause)


def ids(table="s.t"):
    answer = cli("query", f"SELECT id FROM {table} ORDER BY id", "--json")
    assert answer.returncode == 0, answer.stderr
    return [row["id"] for row in json.loads(answer.stdout)]


def is_gone(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return "Z" in subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return True


def test_an_engine_serves_commands_and_is_never_stale(warm):
    warm.land("t", [{"id": 1}])
    assert engine("status") is None
    pid = engine("start")
    assert Address.of(warm.warehouse).folder.stat().st_mode & 0o077 == 0

    # A cold JVM would have its log in the warehouse.
    assert cli("materialize").returncode == 0
    assert (ids(), (warm.warehouse / "_sdp/spark.log").exists()) == ([1], False)

    shutil.rmtree(warm.warehouse)
    warm.write("hooks.py", HOOK.replace("FACTOR", "10"))
    assert cli("materialize").returncode == 0
    assert ids() == [10]

    # Ctrl-C ends a query, while another command's run goes on.
    warm.land("t", [{"id": 2}])
    run, resume = paused_run(warm)
    endless = started("query", "SELECT max(xxhash64(id)) FROM range(1000000000000)")
    time.sleep(5)
    endless.send_signal(signal.SIGINT)
    assert endless.wait(60) != 0
    resume()
    assert run.wait(120) == 0, run.stdout.read()
    assert (ids(), engine("status")) == ([10, 20], pid)


@pytest.mark.slow
def test_a_run_goes_on_cold_when_the_engine_dies_under_it(warm):
    warm.land("t", [{"id": 1}])
    pid = engine("start")
    run, resume = paused_run(warm)
    os.killpg(pid, signal.SIGKILL)
    resume()
    text = run.communicate(timeout=300)[0]
    assert (run.returncode, "Going on without it" in text, "Traceback" in text) == (0, True, False), text
    assert (len(tables_of(warm)["s.t"]), engine("status")) == (1, None)


@pytest.mark.slow
def test_other_settings_replace_it_and_it_ends_when_idle(warm):
    brief = os.environ | {"SDP_ENGINE": "on", "SDP_ENGINE_IDLE_MINUTES": "0.05"}
    warm.warehouse.mkdir(parents=True)
    assert cli("query", "SELECT 1", env=os.environ | {"SDP_ENGINE": "on"}).returncode == 0
    first = engine("status")
    warm.settings["targets"] = {"dev": {"spark_conf": {"spark.sql.mapKeyDedupPolicy": "LAST_WIN"}}}

    answer = cli("query", "SELECT map(1, 1, 1, 2)[1] AS n", "--project", warm.save(), "--json", env=brief)

    assert json.loads(answer.stdout) == [{"n": 2}]
    assert Address.of(warm.warehouse).pid() not in (first, None)
    until(lambda: is_gone(first) and Address.of(warm.warehouse).pid() is None)
