"""The commands' output and exit status."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sdp_dagster.cli.main import app
from tests.sandbox import ROOT, cli


def invoke(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert "Traceback" not in result.output
    return result


def test_validate_lists_tables_as_json():
    result = invoke("validate", ROOT / "onboarding", "--strict", "--json")

    report = json.loads(result.stdout)
    assert (result.exit_code, report["diagnostics"], len(report["tables"])) == (0, [], 10)
    assert {
        "name": "retail.silver.orders",
        "layer": "silver",
        "group": "orders",
        "upstream": ["retail.bronze.orders"],
        "checks": ["quantity_is_positive", "has_sku"],
        "quarantine_of": None,
    } in report["tables"]


def test_warnings_fail_only_under_strict(project, monkeypatch):
    project.bronze("t", **{"[bold]typo": 1})
    monkeypatch.chdir(project.save())

    plain, strict = invoke("validate", "."), invoke("validate", "onboarding.json", "--strict", "--json")

    assert (plain.exit_code, strict.exit_code) == (0, 1)
    assert "warning[unknown-field]" in plain.stdout
    assert '"[bold]typo"' in plain.stdout
    (found,) = json.loads(strict.stdout)["diagnostics"]
    assert list(found) == ["severity", "code", "file", "line", "message"]
    assert found["file"] == "onboarding.json"
    assert "Remove it" in found["message"]


@pytest.mark.parametrize("command", ["validate", "materialize", "dev"])
def test_an_invalid_project_exits_1(project, command, monkeypatch):
    # `dev` sets it, for the process that it becomes.
    monkeypatch.setenv("SDP_KEEP_LAST_GOOD", "0")
    result = invoke(command, project.folder / "nothing.yml")

    assert result.exit_code == 1
    assert "error[missing-file]" in result.output


@pytest.mark.parametrize(
    "flags",
    [
        ["--var", "x"],
        ["--map", "=x"],
        ["--mode", "both"],
        ["--layer", "tin"],
        ["--select", "group:nope"],
        ["--select", "(("],
        ["--select", "odrers"],
    ],
)
def test_wrong_usage_exits_2(flags):
    assert invoke("materialize", ROOT / "onboarding", *flags).exit_code == 2


def test_materialize_and_query(lake):
    lake.bronze("t", "id INT, at TIMESTAMP, price DECIMAL(20,2)", rules={"expect": {"small": "id < 2"}})
    lake.bronze("bad", "id INT", rules={"expect_or_fail": {"has_id": "id IS NOT NULL"}}, data_flow_group="h")
    lake.silver("t", "b.t", ["id", "'é' AS text"])
    lake.land("t", '{"id": 1, "at": "2026-01-31 10:00:00", "price": 123456789012345678.90}\n{"id": 2}')
    lake.land("bad", [{"id": None}])

    result = invoke("materialize", lake.save(), "--select", "group:g", "--layer", "bronze", "--json")
    assert (result.exit_code, json.loads(result.stdout)["success"]) == (0, True)
    assert json.loads(result.stdout)["tables"] == [
        {
            "name": "b.t",
            "status": "updated",
            "rows_written": 2,
            "error": None,
            "checks": [{"name": "small", "passed": False, "failed_rows": 1, "severity": "warning"}],
            "sinks": [],
            "notes": [],
        }
    ]

    result = invoke("materialize", lake.folder)
    assert result.exit_code == 1
    assert "s.t updated, 2 rows" in result.stdout
    assert "b.bad failed:\n  expect_or_fail: the rule has_id" in result.stdout
    assert "\x1b" not in result.stdout

    def query(sql, *flags):
        return invoke("query", sql, "--warehouse", lake.warehouse, *flags)

    joined = "WITH x AS (SELECT * FROM S.`T`) SELECT t.*, x.text, 'b.t' AS s FROM b.t JOIN x USING (id) ORDER BY id"
    rows = json.loads(query(joined, "--json").stdout, parse_float=str)
    assert rows == [
        {"id": 1, "at": "2026-01-31T10:00:00.000000Z", "price": "123456789012345678.90", "text": "é", "s": "b.t"},
        {"id": 2, "at": None, "price": None, "text": "é", "s": "b.t"},
    ]
    assert query("SELECT count(*) AS n FROM b.t VERSION AS OF 0", "--json").stdout == '[{"n":2}]\n'
    assert "decimal(20,2)" in query("DESCRIBE b.t").stdout
    assert "CREATE TABLE" in query("DESCRIBE HISTORY b.t").stdout
    for sql, words in {
        "SELECT * FROM b.tt": "Did you mean b.t?",
        "SELECT nope FROM b.t": "`nope` cannot be resolved",
        "DELETE FROM b.t": "one SELECT",
        "SELECT * FROM `..`.x": "not a table name",
        "SELEC 1 1": "does not parse",
    }.items():
        assert (query(sql).exit_code, words in query(sql).stderr) == (1, True), sql


def test_a_terminal_gets_live_progress(project):
    project.bronze("t", details={"source_path_dev": "missing"})
    terminal, other_end = pty.openpty()
    command = [Path(sys.executable).with_name("sdp-dagster"), "materialize", project.save()]

    with subprocess.Popen(command, stdout=other_end, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(other_end)
        process.wait(timeout=120)
        screen = os.read(terminal, 1 << 16).decode()

    os.close(terminal)
    # The spinner's line, and the code that hides the cursor while it turns.
    assert "\x1b[?25l" in screen
    assert "0:00:00" in screen
    assert "does not exist" in screen


NO_DOWNLOAD = {"SDP_CONDA_MIRROR": "http://127.0.0.1:1", "XDG_CACHE_HOME": "{folder}/cache", "HOME": "{folder}"}


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"PATH": "/nonexistent", "JAVA_HOME": "", **NO_DOWNLOAD}, "Install Java 17"),
        ({"JAVA_HOME": "/nonexistent"}, "JAVA_HOME is /nonexistent"),
        ({"SDP_JARS_DIR": "{folder}/jars", "SDP_MAVEN_MIRROR": "file://{folder}/empty"}, "delta-storage:4.4.1"),
    ],
)
@pytest.mark.jvm
def test_missing_java_or_jars_get_the_fix(project, environment, words):
    project.bronze("t", "id INT")
    environment = {name: value.format(folder=project.folder) for name, value in environment.items()}

    done = cli("materialize", project.save(), env=os.environ | environment)

    assert done.returncode == 1
    assert words in done.stdout
    assert "Traceback" not in done.stdout + done.stderr


def test_jars_come_from_a_mirror_and_must_match_their_checksum(spark, tmp_path, monkeypatch):
    from sdp_dagster.backends.spark.session.jars import JARS, jar_paths
    from sdp_dagster.errors import EngineError

    cached = jar_paths()
    for jar, path in zip(JARS["delta"], cached, strict=True):
        copy = tmp_path.joinpath("mirror", *jar.group.split("."), jar.artifact, jar.version, jar.file_name)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(path.read_bytes())
    monkeypatch.setenv("SDP_MAVEN_MIRROR", (tmp_path / "mirror").as_uri())
    monkeypatch.setenv("SDP_JARS_DIR", str(tmp_path / "jars"))

    fetched = jar_paths()
    assert [path.read_bytes() for path in fetched] == [path.read_bytes() for path in cached]
    (tmp_path / "mirror").rename(tmp_path / "offline")
    assert jar_paths() == fetched
    (tmp_path / "offline").rename(tmp_path / "mirror")

    fetched[-1].unlink()
    copy.write_bytes(b"something else")
    with pytest.raises(EngineError, match="wrong checksum"):
        jar_paths()
