"""What `add` does to the onboarding file, whatever it adds."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sdp_dagster.authoring.add.command import AddRequest, add_flows
from sdp_dagster.authoring.add.writing import files as writing
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project

ROW = {
    "data_flow_id": "007",
    "data_flow_group": "g",
    "source_format": "delta",
    "source_details": {"source_database": "x", "source_table": "old"},
    "bronze_database_dev": "b",
    "bronze_table": "old",
    "bronze_table_comment": "Café \U0001f600",
}
MAP = yaml.safe_dump(ROW, sort_keys=False, allow_unicode=True)
LIST = "# Kept.\n" + yaml.safe_dump([ROW], sort_keys=False, allow_unicode=True)
FLOW = yaml.safe_dump(ROW, default_flow_style=True, width=1000, allow_unicode=True).strip()
FILES = {
    "plain.yml": LIST + "# Last.\n",
    "crlf_bom.yml": "\ufeff" + LIST.replace("\n", "\r\n"),
    "utf16.yml": ("\ufeff" + LIST).encode("utf-16-be"),
    "indented.yml": "".join(f"    {line}\n" for line in LIST.splitlines()),
    "unended.yml": LIST + "  source_system: |\n    till",
    "comment_unended.yml": LIST + "# Last.",
    "markers.yml": f"---\n{LIST}...\n",
    "closing_marker.yml": f"{LIST}---\n",
    "placeholder.yml": LIST.replace("bronze_database_dev: b", "bronze_database_dev: {schema}"),
    "lone.yml": f"# Kept.\n{MAP}",
    "lone_flow.yml": f"{FLOW}  # Kept.\n",
    "flow.yml": f"[{FLOW}]",
    "flow_comma.yml": f"[\n  {FLOW},  # Kept.\n]\n",
    "flow_comment.yml": f"[\n  {FLOW}  # Kept ].\n]\n",
    "plain.json": json.dumps([ROW], indent=4) + "\n",
    "crlf_bom.json": "\ufeff" + json.dumps([ROW], indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    "minified.json": json.dumps([ROW]),
    "lone.json": json.dumps(ROW, indent=2),
    "json.template": json.dumps([ROW], indent=2),
}
SCHEMA = Overrides(variables={"schema": "b"})


def add_table(path, name="new", **fields):
    return add_flows(AddRequest(path, **{"overrides": SCHEMA, "source": f"x.{name}", "format": "delta", **fields}))


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", FILES)
def test_every_byte_of_the_file_stays(project, name):
    path = project.write(name, FILES[name])
    old, before = path.read_bytes(), read_project(path, SCHEMA).tables["b.old"]

    outcome = add_table(path)

    assert [(flow.id, flow.tables) for flow in outcome.flows] == [("008", ("b.new", "silver.new"))], outcome
    new, after = path.read_bytes(), read_project(path, SCHEMA)
    remaining = iter(new)
    assert all(byte in remaining for byte in old)
    assert (after.tables["b.old"], after.diagnostics) == (before, ())
    if b"\r\n" in old:
        assert new.count(b"\n") == new.count(b"\r\n")
    if name.startswith(("plain.yml", "crlf_bom.yml", "utf16", "indented", "unended")):
        assert new.startswith(old)


@pytest.mark.parametrize("suffix", [".yml", ".json"])
@pytest.mark.parametrize("content", [None, "", "[]\n", "[\n]"])
def test_a_missing_or_empty_file_gets_its_first_row(project, suffix, content):
    path = project.folder / f"flows{suffix}" if content is None else project.write(f"flows{suffix}", content)

    outcome = add_table(path)

    assert outcome.files[0].created == (content is None)
    (row,) = (json.loads if suffix == ".json" else yaml.safe_load)(path.read_text())
    assert (row["data_flow_id"], row["data_flow_group"]) == ("100", "main")
    assert project.problems() == []


def test_a_project_without_rows_gets_a_file_that_its_pattern_matches(project):
    project.write("sdp.yml", "onboarding: [flows/*.yml]")

    assert add_table(project.folder).files[0].path == project.folder / "flows/onboarding.yml"
    assert list(project.registry().tables) == ["bronze.new", "silver.new"]


def test_ids_are_free_in_the_whole_project_and_a_group_leads_to_its_file(project):
    project.write("sdp.yml", "onboarding: [flows/*.yml]")
    first = project.write("flows/a.yml", LIST)
    other = ROW | {"data_flow_id": 250, "data_flow_group": "h", "bronze_table": "other"}
    project.write("flows/b.yml", yaml.safe_dump([other]))

    by_path = add_table(first, "one")
    by_group = add_table(project.folder, "two", group="g")
    in_new_file = add_table(project.folder / "flows/c.yml", "three", group="k")
    unasked = add_table(project.folder, "four")

    assert [(o.flows[0].id, o.flows[0].group, o.files[0].path.name) for o in (by_path, by_group, in_new_file)] == [
        ("251", "g", "a.yml"),
        ("252", "g", "a.yml"),
        ("253", "k", "c.yml"),
    ]
    assert "c.yml was chosen" in unasked.notes[0]
    assert project.problems() == []


def test_the_mode_a_link_and_a_side_file_are_kept(project):
    real = project.write("elsewhere/flows.yml", LIST)
    real.chmod(0o640)
    (link := project.folder / "flows.yml").symlink_to(real)
    mine = project.write("transformations/new.yml", "# Mine.")

    assert add_table(link).written

    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), mine.read_text()) == (True, 0o640, "# Mine.")
    assert yaml.safe_load(real.read_text())[1]["silver_transformation_json_dev"] == "transformations/new_2.yml"


@pytest.mark.parametrize(
    ("content", "fields", "code"),
    [
        (LIST, {"table": "old"}, "duplicate-target"),
        (LIST, {"table": "x'; DROP TABLE y: [z"}, "bad-name"),
        (LIST, {"group": "{unset}"}, "placeholder"),
        (LIST + "- [", {}, "syntax"),
        (LIST, {"overrides": Overrides(env="prod")}, "missing-environment"),
    ],
)
def test_an_invalid_result_writes_nothing(project, content, fields, code):
    path = project.write("flows.yml", content)
    before = snapshot(project.folder)

    outcome = add_table(path, **fields)

    assert (outcome.success, outcome.files, {d.code for d in outcome.diagnostics}) == (False, (), {code})
    assert snapshot(project.folder) == before


def test_an_edit_made_meanwhile_is_kept_and_the_side_files_are_taken_back(project, monkeypatch):
    path, fsync = project.write("flows.yml", LIST), os.fsync
    monkeypatch.setattr(writing.os, "fsync", lambda file: (path.write_text(LIST + "# Edited.\n"), fsync(file)))

    assert "changed while" in add_table(path).error
    assert snapshot(project.folder) == {path: (LIST + "# Edited.\n").encode()}


def test_a_side_file_that_cannot_be_written_leaves_all_as_it_was(project):
    path = project.write("flows.yml", LIST)
    project.write("transformations", "A file, not a folder.")
    before = snapshot(project.folder)

    assert "Cannot write" in add_table(path).error
    assert snapshot(project.folder) == before


def test_commands_at_the_same_time_lose_no_row(project):
    path = project.write("flows.yml", LIST)
    code = (
        "import sys; from pathlib import Path; from sdp_dagster.authoring.add.command import *\n"
        "for i in range(8): add_flows(AddRequest(Path(sys.argv[1]), source=f'x.{sys.argv[2]}{i}', format='delta'))"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "pq"]

    assert [process.wait(120) for process in processes] == [0, 0]
    assert [row["data_flow_id"] for row in yaml.safe_load(path.read_text())] == [f"{n:03}" for n in range(7, 24)]


def test_a_root_confines_reading_and_writing(project):
    root, outside = project.folder / "root", project.write("outside/data/a.csv", "secret\n1\n").parent
    project.write("root/flows.yml", LIST)
    project.write("root/landing/orders/a.csv", "id\n1\n")
    (root / "landing/linked").symlink_to(outside)
    before = snapshot(outside.parent)

    for request in (
        AddRequest(Path("../outside/flows.yml"), source="x.t", format="delta", root=root),
        AddRequest(from_folder="../outside", root=root),
        AddRequest(source="landing/linked", root=root),
        AddRequest(from_inventory=outside / "a.csv", root=root),
    ):
        assert "leads out of" in add_flows(request).error
    (root / "schemas").symlink_to(outside)
    assert "leads out of" in add_flows(AddRequest(from_folder="landing", root=root)).error
    (root / "schemas").unlink()
    outcome = add_flows(AddRequest(from_folder="landing", root=root))

    assert [flow.source for flow in outcome.flows] == ["landing/orders"]
    assert [Path(skipped.source).name for skipped in outcome.skipped] == ["linked"]
    assert snapshot(outside.parent) == before


def test_a_dry_run_shows_the_text_that_a_real_one_writes(project):
    path = project.write("flows.yml", LIST)
    flags = ("--source", "x.new", "--format", "delta")

    printed, planned = project.invoke("add", *flags, "--dry-run"), project.command("add", *flags, "--dry-run")
    assert snapshot(project.folder) == {path: LIST.encode()}
    done = project.command("add", *flags)

    assert done == planned | {"written": True}
    assert list(done) == ["success", "written", "flows", "skipped", "files", "changes", "notes", "error", "diagnostics"]
    assert path.read_text() == f"{LIST}\n{done['changes'][0]['text']}"
    assert all(file["text"] in printed for file in done["changes"])
    assert done["files"] == [change["path"] for change in done["changes"]]
    assert [(flow["source_format"], flow["data_format"]) for flow in done["flows"]] == [("delta", None)]
    assert "already read by b.new" in project.invoke("add", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--source a --from-folder b",
        "--from-folder a --table t",
        "--source a --format xlsx",
        "--source a --brokers b",
        "--source a --option sep",
    ],
)
def test_wrong_usage_has_status_2(project, flags):
    project.invoke("add", *flags.split(), status=2)

    assert snapshot(project.folder) == {}
