"""`export bundle`, held against Databricks' models and against what `deploy` does."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from databricks.bundles.core import Variable
from databricks.bundles.jobs import Job
from databricks.bundles.pipelines import Pipeline
from typer.testing import CliRunner

from sdp_dagster.cli.main import app
from sdp_dagster.export.bundle import jobs as bundle_jobs
from sdp_dagster.export.bundle.schedule import NoQuartzForm, quartz
from sdp_dagster.export.folder import ExportError, Folder
from tests.sandbox import copy_example, files
from tests.standin.cloud import Cloud
from tests.standin.update import graph

MODELS = {"pipelines": Pipeline, "jobs": Job}
MANIFEST = ".sdp-export-bundle.json"


@pytest.fixture
def site(tmp_path):
    """A project with a Databricks target, and no workspace."""
    return Cloud(tmp_path / "project", type("NoWorkspace", (), {"script": None}))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def export(path, out, *flags, status=0):
    path = path if isinstance(path, Path) else path.save()
    arguments = ["export", "bundle", str(path), "--out", str(out), "--json", *flags]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if status < 2 else None


def document(out):
    """Also holds every resource to its model, and every path and reference to what the bundle has."""
    found = yaml.safe_load((out / "databricks.yml").read_text())
    for target in found["targets"].values():
        pipelines, jobs = target["resources"]["pipelines"], target["resources"]["jobs"]
        assert pipelines.keys().isdisjoint(jobs)
        for pipeline in map(Pipeline.from_dict, pipelines.values()):
            assert (out / pipeline.libraries[0].file.path).is_file()
            assert (out / pipeline.root_path / "specs.json").is_file()
        for job in map(Job.from_dict, jobs.values()):
            before = set()
            for task in job.tasks:
                assert re.fullmatch(r"[\w-]{1,100}", task.task_key, re.ASCII)
                assert task.task_key in pipelines
                assert task.pipeline_task.pipeline_id.path == f"resources.pipelines.{task.task_key}.id"
                assert {parent.task_key for parent in task.depends_on} <= before
                before.add(task.task_key)
    return found


def resources(out, kind, target="dev"):
    return document(out)["targets"][target]["resources"][kind]


def waits(job):
    return {task["task_key"]: [parent["task_key"] for parent in task.get("depends_on", ())] for task in job["tasks"]}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def said(result, text):
    return any(text in note for note in result["notes"])


def test_the_example_exports_the_same_bytes_from_any_checkout(tmp_path):
    results = [export(copy_example(tmp_path / name), tmp_path / f"{name}.out") for name in ("one", "two")]

    written = contents(tmp_path / "one.out")
    assert written == contents(tmp_path / "two.out")
    assert not any(str(tmp_path).encode() in content for content in written.values())
    assert list(results[0]) == ["success", "targets", "files", "notes", "error", "diagnostics"]
    assert (results[0]["targets"], results[0]["files"]) == (["databricks"], sorted(written.keys() - {MANIFEST}))
    assert waits(resources(tmp_path / "one.out", "jobs", "databricks")["refresh"])["master_data_silver"] == [
        "master_data_bronze"
    ]


@pytest.mark.parametrize("kind", MODELS)
def test_the_models_refuse_an_unknown_key(site, out, kind):
    site.bronze("t")
    export(site, out)
    (resource,) = resources(out, kind).values()
    nested = {"pipelines": {"lifecycle": {"surprise": 1}}, "jobs": {"tasks": [{"task_key": "t", "surprise": 1}]}}

    for wrong in ({"surprise": 1}, nested[kind]):
        with pytest.raises(ValueError, match="surprise"):
            MODELS[kind].from_dict(resource | wrong)


@pytest.mark.parametrize("mode", ["split", "combined"])
def test_a_bundle_has_the_files_settings_and_datasets_of_a_deployment(cloud, out, mode):
    more = [{"name": "stores", **files("stores")}]
    cloud.bronze("t", rules={"expect_or_quarantine": {"bad": "id IS NULL"}}, bronze_append_flows=more)
    cloud.silver("t", "b.t", silver_cdc_apply_changes={"keys": ["id"], "sequence_by": "at", "scd_type": 2})
    cloud.target["pipeline_mode"] = mode
    cloud.target["pipeline"] = {
        "clusters": [{"autoscale": {"min_workers": 1, "max_workers": 2}, "aws_attributes": {"first_on_demand": 1}}],
        "photon": True,
        "channel": "preview",
        "run_as": "ops@example.com",
        "notifications": {"email_recipients": "data@example.com"},
        "budget_policy_id": "007",
        "environment": {"dependencies": ["faker==1"]},
        "configuration": {"db.password": "{{secrets/db/password}}"},
        "tags": {"cost": "1e3"},
    }
    deployed, workspace = cloud.deploy(), cloud.workspace
    workspace.requests.clear()

    export(cloud, out)

    assert workspace.requests == []
    shutil.copytree(out, workspace.file("/Workspace/bundle"))
    pipelines = resources(out, "pipelines")
    assert sorted(pipeline["name"] for pipeline in pipelines.values()) == sorted(deployed)
    for pipeline in pipelines.values():
        remote = workspace.named(pipeline["name"])
        assert contents(out / pipeline["root_path"]) == contents(workspace.file(remote.spec["root_path"]))
        assert (pipeline.pop("lifecycle"), pipeline.pop("cascade_on_destroy")) == ({"prevent_destroy": True}, False)
        # As the CLI does, which turns relative paths into those of its upload.
        synced = json.loads(json.dumps(pipeline).replace('"src/', '"/Workspace/bundle/src/'))
        declared, was = graph(workspace, synced), dict(remote.spec, run_as=remote.run_as)
        assert declared["datasets"]
        assert declared == graph(workspace, remote.spec)
        workspace.replace(remote, synced)
        places = {key: was[key] for key in ("root_path", "libraries")}
        assert dict(remote.spec, run_as=remote.run_as) | places == was
    assert 'cost: "1e3"' in (out / "databricks.yml").read_text()


def test_each_databricks_target_has_its_own_workspace_and_specs(site, out):
    site.bronze("t")
    own = {"host": "https://prod.example.com", "workspace_folder": "/Workspace/sdp/", "pipeline_prefix": "shop"}
    site.settings["targets"] |= {"laptop": {}, "prod": site.target | own | {"env": "dev", "catalog": "live"}}
    site.settings["default_target"] = "prod"

    assert export(site, out)["targets"] == ["dev", "prod"]
    dev, prod = document(out)["targets"].values()
    assert ("default" in dev, prod["default"]) == (False, True)
    assert prod["workspace"] == {
        "host": "https://prod.example.com",
        "root_path": "/Workspace/sdp/.bundle/${bundle.name}/${bundle.target}-shop",
    }
    assert prod["sync"] == {"include": ["src/prod/**"], "exclude": ["src/dev/**"]}
    assert prod["resources"]["pipelines"]["g_bronze"].items() >= {"name": "shop-g-bronze", "catalog": "live"}.items()
    assert '"live"' in (out / "src/prod/g_bronze/specs.json").read_text()

    del site.settings["targets"]["dev"]
    narrowed = export(site, out, "--target", "prod", "--force")
    assert (narrowed["targets"], (out / "src/dev").exists()) == (["prod"], False)
    assert said(narrowed, "The target dev is no longer in the bundle")
    assert "runs on Spark" in export(site, out, "--target", "laptop", status=1)["error"]


def test_a_spark_project_is_exported_only_on_request_and_a_bare_file_at_once(site, out):
    site.bronze("t", bronze_catalog_dev="main")
    site.target["backend"] = "spark"
    assert "--backend databricks" in export(site, out, status=1)["error"]
    export(site, out, "--backend", "spark", status=2)
    assert export(site, out, "--backend", "databricks")["targets"] == ["dev"]

    site.target["backend"] = "databriks"
    assert [d["code"] for d in export(site, out, status=1)["diagnostics"]] == ["bad-value"]

    (site.folder / "sdp.yml").unlink()
    assert export(site.folder / "onboarding.json", out, "--force", "--map", "landing=/Volumes/a/b")["success"]


def test_one_invalid_target_stops_the_export(site, out):
    site.bronze("t")
    site.settings["targets"]["prod"] = site.target

    result = export(site, out, status=1)

    assert ([d["code"] for d in result["diagnostics"]], result["files"]) == (["missing-environment"], [])
    assert "target prod" in result["error"]
    assert not out.exists()


def test_tasks_wait_for_the_layer_before_and_for_the_groups_that_they_read(site, out):
    site.bronze("t", data_flow_group="z")
    site.silver("t", "b.t", data_flow_group="z")
    site.bronze("u", data_flow_group="a")
    site.silver("u", "s.t", data_flow_group="a")
    site.bronze("v", data_flow_group="both")
    site.silver("v", "s.u", data_flow_group="both")
    site.settings["groups"] = {"both": {"pipeline_mode": "combined"}}

    export(site, out)

    assert waits(resources(out, "jobs")["refresh"]) == {
        "z_bronze": [],
        "z_silver": ["z_bronze"],
        "a_bronze": [],
        "a_silver": ["a_bronze", "z_silver"],
        "both_combined": ["a_silver"],
    }


def test_pipelines_that_read_each_other_give_a_job_without_a_circle_and_a_note(site, out):
    site.bronze("t", data_flow_group="a")
    site.silver("one", "b.t", data_flow_group="a")
    site.silver("two", "s.one", data_flow_group="b")
    site.silver("three", "s.two", data_flow_group="a")

    assert said(export(site, out), "does not wait for")
    assert waits(resources(out, "jobs")["refresh"])["a_silver"] == ["a_bronze", "b_silver"]


def test_too_many_pipelines_for_one_job_give_a_job_per_group(site, out, monkeypatch):
    monkeypatch.setattr(bundle_jobs, "MAX_TASKS", 1)
    site.bronze("t", data_flow_group="a")
    site.bronze("u", data_flow_group="b")

    assert said(export(site, out), "There is no job refresh")
    assert list(resources(out, "jobs")) == ["a_group", "b_group"]


def test_schedules_become_paused_jobs_and_the_rest_is_named(site, out):
    for group in ("a", "b", "c"):
        site.bronze(group, data_flow_group=group, rules={"expect": {"ok": "true"}})
        site.silver(group, f"b.{group}", data_flow_group=group)
    site.settings |= {
        "timezone": "Europe/Berlin",
        "groups": {"a": {"schedule": "30 6 * * 1"}, "b": {"schedule": "0 0 1 * 1"}, "c": {"pipeline_mode": "combined"}},
        "layers": {"bronze": {"schedule": "@hourly"}},
        "tolerances": {"b.a": {"ok": {"warn_above": 1}}},
    }

    result = export(site, out)

    jobs = resources(out, "jobs")
    assert [key for key, job in jobs.items() if "schedule" in job] == ["a_group", "bronze_layer"]
    assert jobs["a_group"]["schedule"] == {
        "quartz_cron_expression": "0 30 6 ? * MON",
        "timezone_id": "Europe/Berlin",
        "pause_status": "PAUSED",
    }
    assert waits(jobs["a_group"]) == {"a_bronze": [], "a_silver": ["a_bronze"]}
    assert waits(jobs["bronze_layer"]) == {"a_bronze": [], "b_bronze": []}
    for text in ("b_group has no schedule", "combined pipelines c_combined", "tolerances", "sensors", "guard"):
        assert said(result, text)


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@weekly", "0 0 0 ? * SUN"),
        ("@monthly", "0 0 0 1 * ?"),
        ("*/20 8-17 * * 1-5", "0 0,20,40 8-17 ? * MON,TUE,WED,THU,FRI"),
        ("0 0 * jan,jul 6-7", "0 0 0 ? 1,7 SUN,SAT"),
        ("0 0 * * */3", "0 0 0 ? * SUN,WED,SAT"),
        ("0 0 */10 * *", "0 0 0 1,11,21,31 * ?"),
        ("0 0 1-31 * 1", "0 0 0 * * ?"),
        ("0 0 L * *", "0 0 0 L * ?"),
        ("0 0 * * 5L", "0 0 0 ? * 6L"),
        ("0 0 * * 7#2", "0 0 0 ? * 1#2"),
    ],
)
def test_cron_becomes_quartz(cron, expected):
    assert quartz(cron) == expected


@pytest.mark.parametrize("cron", ["0 0 1 * 1", "0 0 */2 * 1", "0 0 1,L * *", "0 0 * * 1#1,2"])
def test_what_quartz_cannot_say_is_not_approximated(cron):
    with pytest.raises(NoQuartzForm):
        quartz(cron)


def test_watched_groups_are_left_out_and_adopted_ones_name_their_binding(site, out):
    site.bronze("t", data_flow_group="theirs")
    site.silver("t", "b.t")
    site.target |= {"observe_only": ["theirs"], "pipeline_ids": {"g": {"silver": "0a1b"}}}

    result = export(site, out)

    assert waits(resources(out, "jobs")["refresh"]) == {"g_silver": []}
    assert list(resources(out, "pipelines")) == ["g_silver"]
    assert said(result, "neither deploys nor runs them: theirs")
    assert said(result, "databricks bundle deployment bind g_silver 0a1b --target dev")

    config = out / "databricks.yml"
    config.write_text(config.read_text().replace("sdp-dev-g-silver", "Old").replace("catalog: main", "catalog: old"))
    export(site, out, "--force")
    assert resources(out, "pipelines")["g_silver"].items() >= {"name": "Old", "catalog": "old"}.items()

    site.target["observe_only"] = True
    assert "observe_only" in export(site, out, "--force", status=1)["error"]


def test_text_that_looks_like_a_reference_stays_text(site, out):
    site.bronze("t", bronze_table_comment="{text}")
    site.target["pipeline"] = {"configuration": {"template": "{text}"}}

    export(site, out, "--var", "text=${workspace.host}")

    configuration = Pipeline.from_dict(resources(out, "pipelines")["g_bronze"]).configuration
    assert configuration["template"] == "$${workspace.host}"
    assert isinstance(Pipeline.from_dict({"name": "${workspace.host}"}).name, Variable)
    # The CLI uploads it as it is.
    assert '"comment": "${workspace.host}"' in (out / "src/dev/g_bronze/specs.json").read_text()


def test_any_group_name_gives_a_key_that_can_be_referred_to(site, out):
    groups = ["A1", "100", "../sales eu", "config", "trailing_", "注文", "g" * 150]
    for number, group in enumerate(groups):
        site.bronze(f"t{number}", data_flow_group=group)

    export(site, out)

    assert len(resources(out, "pipelines")) == len(list((out / "src/dev").iterdir())) == len(groups)


@pytest.mark.parametrize(
    "settings",
    [
        {"clusters": [{"spark_env_vars": {"DB_PASSWORD": "{value}"}}]},
        {"environment": {"dependencies": ["--index-url https://ci:{value}@pypi.example.com"]}},
    ],
)
def test_a_credential_is_refused(site, out, settings):
    site.bronze("t")
    site.target["pipeline"] = settings

    result = export(site, out, "--var", "value=hunter2", status=1)

    assert [d["code"] for d in result["diagnostics"]] == ["security-field"]
    assert "hunter2" not in json.dumps(result)
    assert not out.exists()


def test_no_path_of_this_machine_is_written(site, out):
    site.bronze("t", bronze_table_path_dev="tables/t")
    export(site, out)
    assert str(site.folder) not in (out / "src/dev/g_bronze/specs.json").read_text()

    del site.target["paths"]
    found = export(site, out, "--force", status=1)["diagnostics"]
    assert [d["severity"] for d in found if d["code"] == "local-path"] == ["error"]


def test_a_new_export_needs_force_and_replaces_only_the_earlier_one(site, out):
    site.bronze("t")
    site.silver("t", "b.t")
    export(site, out)
    for name in ("README.md", "src/dev/g_bronze/notes.txt"):
        (out / name).write_text("mine")
    before = contents(out)
    site.target["pipeline_mode"] = "combined"

    assert "--force" in export(site, out, status=1)["error"]
    assert contents(out) == before

    result = export(site, out, "--force")
    assert contents(out).keys() == {*result["files"], MANIFEST, "README.md", "src/dev/g_bronze/notes.txt"}
    assert not (out / "src/dev/g_silver").exists()
    assert list(resources(out, "pipelines")) == ["g_combined"]
    assert said(result, "deletes the pipelines g_bronze, g_silver")


def test_a_new_export_keeps_the_bundles_name_and_the_default_schemas(site, out):
    site.bronze("t")
    export(site, out)
    site.bronze("first", bronze_database_dev="a")
    site.bronze("u", data_flow_group="a")
    site.flows.reverse()

    export(site, out, "--force")
    assert (document(out)["bundle"]["name"], resources(out, "pipelines")["g_bronze"]["schema"]) == ("sdp-g", "b")

    (out / MANIFEST).unlink()
    export(site, out, "--force")
    assert document(out)["bundle"]["name"] == "sdp-g"

    site.target["catalog"] = "other"
    assert said(export(site, out, "--force"), "default schema is now other.a")

    (out / "databricks.yml").write_text("bundle: [")
    assert "cannot be read" in export(site, out, "--force", status=1)["error"]


def test_another_bundle_is_replaced_only_with_force_and_its_name_is_not_taken(site, out):
    site.bronze("t")
    out.mkdir()
    (out / "databricks.yml").write_text("bundle: {name: theirs}\ntargets: {}")
    assert "already has databricks.yml" in export(site, out, status=1)["error"]

    assert said(export(site, out, "--force"), "written by hand: databricks.yml")
    assert document(out)["bundle"]["name"] == "sdp-g"


def test_an_export_needs_neither_dagster_nor_spark(site, out):
    site.bronze("t")
    blocked = "import sys; sys.modules |= dict.fromkeys(['dagster', 'pyspark', 'databricks'])"
    code = f"{blocked}; from sdp_dagster.cli.main import main; main()"

    done = subprocess.run(
        [sys.executable, "-c", code, "export", "bundle", site.save(), "--out", out], capture_output=True
    )

    assert done.returncode == 0, done.stderr
    assert b"Targets: dev." in done.stdout


def test_edits_are_named_and_an_edited_file_is_never_removed(out):
    folder = Folder(out, "sql")
    folder.write({"a": b"1", "b": b"1", "c/d": b"1\n"}, force=False)
    Folder(out, "bundle").write({"other": b"1"}, force=False)
    for name, content in {"a": b"edited", "b": b"edited", "c/d": b"1\r\n"}.items():
        (out / name).write_bytes(content)
    with pytest.raises(ExportError, match="earlier export"):
        folder.write({"new": b"2"}, force=False)

    overwritten, kept = folder.write({"a": b"2"}, force=True)

    assert (overwritten[-4:], kept[-4:]) == (": a.", ": b.")
    assert {name: text for name, text in contents(out).items() if name[0] != "."} == {
        "a": b"2",
        "b": b"edited",
        "other": b"1",
    }


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda out: (out / "a").mkdir(), "is a folder"),
        (lambda out: (out / "b").touch(), "is not a folder"),
        (lambda out: (out / "b").symlink_to(out.parent), "leads out of"),
        (lambda out: (out / MANIFEST).write_text("<<<<<<< HEAD"), "damaged"),
        (lambda out: (out / MANIFEST).write_text('{"format": 1, "files": {"../x": ""}}'), "outside its folder"),
    ],
)
def test_an_obstacle_is_found_before_anything_is_written(out, prepare, message):
    out.mkdir()
    prepare(out)
    before = sorted(out.iterdir())

    with pytest.raises(ExportError, match=message):
        Folder(out, "bundle").write({"a": b"", "b/c": b""}, force=True)

    assert sorted(out.iterdir()) == before


def test_names_that_differ_only_in_case_and_a_file_as_folder_are_refused(site, out):
    site.bronze("t")
    assert "not a folder" in export(site, site.folder / "sdp.yml", "--force", status=1)["error"]
    assert "Not a directory" in export(site, site.folder / "sdp.yml/below", status=1)["error"]

    site.bronze("u", data_flow_group="G")
    assert "letter case" in export(site, out, status=1)["error"]


def test_a_full_disk_leaves_the_earlier_export_whole(out, monkeypatch):
    folder, write = Folder(out, "bundle"), Path.write_bytes
    folder.write({"a": b"1", "b": b"1"}, force=False)
    before = contents(out)

    def until_full(path, content):
        if content == b"last":
            raise OSError(28, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(ExportError, match="No space left"):
        folder.write({"a": b"2", "c": b"last"}, force=True)

    assert contents(out) == before


@pytest.mark.parametrize(
    "url",
    ["git+https://hunter2@example.com/a.git", "jdbc:sqlserver://h;password=hunter2", "wasbs://c@a/x?sv=1&sig=hunter2"],
)
def test_a_token_in_a_url_is_refused(site, out, url):
    site.bronze("t", details={"source_path_dev": "abfss://container@account/t"})
    assert export(site, out)["success"]
    site.target["pipeline"] = {"configuration": {"my.url": url}}

    assert [d["code"] for d in export(site, out, "--force", status=1)["diagnostics"]] == ["security-field"]


def test_exporting_one_target_does_not_erase_another(site, out):
    site.bronze("t")
    site.settings["targets"]["prod"] = site.target | {"env": "dev", "catalog": "live"}
    export(site, out)

    assert "also has the target dev" in export(site, out, "--target", "prod", "--force", status=1)["error"]
    assert list(document(out)["targets"]) == ["dev", "prod"]
