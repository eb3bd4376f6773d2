"""What `plan` makes of each kind of edit."""

import shutil
import subprocess

import pytest
import yaml

from sdp_dagster.changes.plan import ProjectVersion, plan
from sdp_dagster.project.expressions.sql import canonical
from tests.sandbox import files

DDL = "id INT COMMENT 'Key', at LONG, v DECIMAL(8), s STRUCT<a: INT>"
SELECT = ["id", "at", "CAST(v AS INT) AS n"]
CDC = {"keys": ["id"], "sequence_by": "at", "scd_type": 2}
MORE = {"name": "more", **files("more")}


@pytest.fixture
def shop(project):
    project.bronze("t", DDL, rules={"expect": {"a": "id > 0", "b": "v > 0 AND at > 0"}}, bronze_append_flows=[MORE])
    project.silver("t", "b.t", SELECT, ["id > 1", "at > 1"], silver_cdc_apply_changes=CDC)
    return project


def changes(project, edit):
    old = project.registry()
    edit()
    new = project.registry()
    assert [d for d in (*old.diagnostics, *new.diagnostics) if d.severity == "error"] == []
    return {change.name: change for change in plan(ProjectVersion.of(old), ProjectVersion.of(new))}


def apply(shop, edit):
    for name, value in edit.items():
        if name == "select":
            shop.write(
                "t.select.json", [{"target_table": "t", "select_exp": value, "where_clause": ["id > 1", "at > 1"]}]
            )
        elif "." in name:
            shop.write(name, value)
        else:
            shop.flows[name.startswith("silver")][name] = value


def cdc(**settings):
    return {"silver_cdc_apply_changes": CDC | settings}


def source(path):
    return {"source_details": {"source_path_dev": path, "source_schema_path": "t.ddl"}}


REORDERED = "The DDL file has its columns in another order. The table keeps its own order."


@pytest.mark.parametrize(
    ("edit", "table", "change", "reason"),
    [
        ({"bronze_table_comment": "New."}, "b.t", "metadata", "Its comment changed."),
        ({"bronze_table_properties": {"a": "1"}}, "b.t", "metadata", "The property a was added."),
        ({"silver_cluster_by": "id"}, "s.t", "metadata", "Its clustering changed from [] to [id]."),
        ({"t.ddl": "at LONG, " + DDL.replace(" at LONG,", "")}, "b.t", "forward", REORDERED),
        ({"t.ddl": DDL.replace("Key", "The key")}, "b.t", "metadata", "The comment of id changed."),
        (
            {"t.bronze.rules.json": {"expect_or_drop": {"a": "id > 0"}}},
            "b.t",
            "forward",
            'The drop rule "a" was added.',
        ),
        ({"t.bronze.rules.json": {"expect": {"a": "id >= 0"}}}, "b.t", "forward", 'The warn rule "a" changed.'),
        ({"t.ddl": f"{DDL}, more STRING"}, "b.t", "forward", "The source column more was added."),
        ({"t.ddl": DDL.replace("a: INT", "a: INT, b: INT")}, "b.t", "forward", "The source column s changed."),
        ({"select": [*SELECT, "s.a AS a"]}, "s.t", "forward", "The column a was added."),
        (
            {"select": ["id", "at", "CAST(v + 1 AS INT) AS n"]},
            "s.t",
            "forward",
            'The column n is now "CAST(v + 1 AS INT) AS n".',
        ),
        (
            {"t.select.json": [{"target_table": "t", "select_exp": SELECT}]},
            "s.t",
            "forward",
            'Its filter changed from "id > 1" AND "at > 1" to none.',
        ),
        (
            {"bronze_append_flows": [MORE, {"name": "x", **files("x")}]},
            "b.t",
            "forward",
            "The flow x was added. It reads its source from the start.",
        ),
        ({"bronze_append_flows": []}, "b.t", "forward", "The flow more was removed. Its rows stay."),
        (source("landing/t/*.json"), "b.t", "forward", "It now reads the files that match landing/t/*.json."),
        (cdc(apply_as_deletes="n = 0"), "s.t", "forward", "The CDC setting apply_as_deletes was added."),
        (
            {"bronze_append_flows": [MORE, MORE | {"name": "x"}]},
            "b.t",
            "forward",
            "The flow more has read that source too, so rows may be written twice.",
        ),
        (
            {"select": [*SELECT, "1 AS z"], **cdc(track_history_except_column_list=["z"])},
            "s.t",
            "forward",
            "The column z was added.",
        ),
        (
            {"select": ["id + 1 AS id", *SELECT[1:]]},
            "s.t",
            "full_refresh",
            "Its key column id is computed in another way.",
        ),
        (
            {"bronze_append_flows": [{"name": "x", **files("more/2026")}]},
            "b.t",
            "full_refresh",
            "The flow more was renamed to x, so it would read its source again.",
        ),
        (cdc(keys=["id", "n"]), "s.t", "full_refresh", "Its keys changed from [id] to [id, n]."),
        (cdc(sequence_by="n"), "s.t", "full_refresh", "Its sequence changed from [at] to [n]."),
        (cdc(scd_type=1), "s.t", "full_refresh", "Its SCD type changed from 2 to 1."),
        (cdc(track_history_column_list=["n"]), "s.t", "full_refresh", "Its tracked columns changed from [] to [n]."),
        (cdc(flow_name="x"), "s.t", "full_refresh", "Its flow was renamed to x, so it would read its source again."),
        ({"silver_cdc_apply_changes": None}, "s.t", "full_refresh", "CDC was turned off."),
        ({"bronze_partition_columns": "id"}, "b.t", "full_refresh", "Its partition columns changed from [] to [id]."),
        (
            {"t.ddl": DDL.replace("a: INT", "a: DATE")},
            "b.t",
            "full_refresh",
            "The type of s.a changed from INT to DATE.",
        ),
        ({"select": ["id", "at", "v AS n"]}, "s.t", "full_refresh", "The type of n changed from INT to DECIMAL(8, 0)."),
        (
            source("x"),
            "b.t",
            "full_refresh",
            "Its flow reads another source: json files in x instead of json files in landing/t.",
        ),
        (
            {"bronze_append_flows": [MORE | {"name": "x"}]},
            "b.t",
            "full_refresh",
            "The flow more was renamed to x, so it would read its source again.",
        ),
        (
            {"data_flow_group": "h"},
            "b.t",
            "moved",
            "Its group changed from g to h. On Databricks another pipeline must take it over.",
        ),
    ],
)
def test_each_edit_has_its_kind_and_reason(shop, edit, table, change, reason):
    found = changes(shop, lambda: apply(shop, edit))

    assert {name: item.change for name, item in found.items()} == {table: change}
    assert reason in found[table].reasons


def test_reordering_reformatting_and_yaml_are_no_change(shop):
    def tidy():
        shop.write("t.ddl", "ID integer\n  comment 'Key',\n`at` BIGINT, v decimal(8,0), s struct<a:int> -- done")
        shop.write("t.bronze.rules.json", {"expect": {"b": "(V>0) and (`at` > 0) -- why", "a": "id\n> 0"}})
        entry = {"target_table": "t", "select_exp": ["v::int n", "at AS at", "ID"], "where_clause": ["at>1", "id>1"]}
        shop.write("t.select.json", [entry])
        apply(shop, source("./landing/t/"))
        shop.write("flows.yml", yaml.safe_dump(shop.flows[::-1]))
        shop.flows.clear()
        (shop.folder / "onboarding.json").unlink()

    assert changes(shop, tidy) == {}


@pytest.mark.parametrize(
    "pair",
    [
        ("(a OR b) AND c", "a OR b AND c"),
        ("a - (b - c) > 0", "a - b - c > 0"),
        ("a = 'x'", "a = 'X'"),
        ("date_format(t, 'yyyy') = a", "date_format(t, 'YYYY') = a"),
        ("datediff(a, b) = 1", "datediff(day, b, a) = 1"),
        (" OR ".join(f"a = {n}" for n in range(400)), " OR ".join(f"a = {n}" for n in range(401))),
        ("NOT (a AND b)", "NOT a AND b"),
        ("(a + b) * c IN (1)", "a + b * c IN (1)"),
        ("CAST(a AS INT) > 0", "TRY_CAST(a AS INT) > 0"),
        ("j:Name = 1", "j:['name'] = 1"),
    ],
)
def test_sql_that_means_something_else_is_a_change(pair):
    assert canonical(pair[0]) != canonical(pair[1])


def test_a_full_refresh_names_its_dependants_and_what_it_would_cost(shop):
    kafka = {"source_format": "kafka", "source_details": {"subscribe": "x", "kafka.bootstrap.servers": "127.0.0.1:1"}}
    shop.flows[0] |= {
        "bronze_data_quality_expectations_json_dev": None,
        "bronze_append_flows": [{"name": "topic", **kafka, "reader_options": {"startingOffsets": "earliest"}}],
        "bronze_sinks": [{"name": "out", "format": "delta", "options": {"path": "x"}}],
    }
    shop.silver(
        "kept",
        "b.t",
        rules={"expect_or_quarantine": {"r": "id < 0"}},
        silver_table_properties={"pipelines.reset.allowed": False},
    )

    (change,) = changes(shop, lambda: apply(shop, {"bronze_partition_columns": "id"})).values()

    assert set(change.dependants) == {"s.t", "s.kept", "s.kept_q"}
    assert set(change.warnings) == {
        "A full refresh of b.t rereads its topic, and loses the rows that are past the topic's retention.",
        "A full refresh of b.t writes all its rows to the sink out again.",
        "A full refresh loses the SCD2 history of s.t, except what its source can replay.",
        "The full refresh is refused while s.kept has `pipelines.reset.allowed: false`.",
    }


TOPIC = {"subscribe": "t", "kafka.bootstrap.servers": "a:1"}
SINK = {"name": "out", "format": "delta", "options": {"path": "x"}}


@pytest.mark.parametrize(
    ("edit", "change", "reason"),
    [
        ({"source_details": TOPIC | {"subscribe": "u"}}, "full_refresh", "loses all rows of its topic so far"),
        ({"source_details": TOPIC | {"kafka.bootstrap.servers": "hunter2:1"}}, "forward", "another cluster"),
        ({"bronze_reader_options": {"kafka.ssl.key.password": "hunter2"}}, "forward", "key.password was added"),
        ({"bronze_sinks": [SINK | {"name": "new"}]}, "forward", "rows that it got under another name"),
        ({"bronze_sinks": [SINK | {"options": {"path": "y"}}]}, "forward", "gets only new rows"),
        ({"bronze_reader_options": {"startingOffsets": "earliest"}}, "forward", "only to a first run"),
        ({"silver_row_filter": "true"}, "forward", "changes or deletes stored rows"),
        ({"bronze_row_filter": "hour > 1"}, "forward", "Its row filter changed."),
        ({"bronze_row_filter": "ROW FILTER f ON (hour)"}, "metadata", "Its access policy changed."),
        ({"hooks.py": "def f(rows, spec): return rows.drop('key')"}, "forward", "The hook hooks.py:f changed."),
    ],
)
def test_edits_to_topics_sinks_filters_and_hooks(project, edit, change, reason):
    hooks = {"bronze_custom_transform_func": "hooks.py:f"}
    project.write("sdp.yml", {"hooks": hooks, "targets": {"dev": {"ignore_access_policies": True}}})
    project.write("hooks.py", "def f(rows, spec): return rows")
    project.topic("t", TOPIC, bronze_sinks=[SINK])
    project.silver("t", "b.t", silver_apply_changes_from_snapshot={"keys": ["key"], "scd_type": 2})

    (found,) = changes(project, lambda: apply(project, edit)).values()

    assert found.change == change
    assert reason in " ".join(found.reasons)
    assert "hunter2" not in " ".join(found.reasons)
    # The snapshots of b.t keep their history through its full refresh.
    assert found.dependants == (("s.t",) if (found.name, change) == ("b.t", "forward") else ())


def test_a_table_and_its_quarantine_table_are_not_each_others_dependants(project):
    project.bronze("t", "id INT", rules={"expect_or_quarantine": {"r": "id < 0"}})
    project.silver("t", "b.t")

    found = changes(project, lambda: project.write("t.ddl", "id INT, v INT"))

    assert {name: change.dependants for name, change in found.items()} == {"b.t": ("s.t",), "b.t_q": ()}


def test_a_type_change_reaches_the_tables_that_copy_the_column(project):
    project.bronze("t", "id INT, v INT")
    project.silver("copy", "b.t")
    project.silver("other", "b.t", ["id"])

    found = changes(project, lambda: project.write("t.ddl", "id INT, v STRING"))

    assert {name: change.change for name, change in found.items()} == {"b.t": "full_refresh", "s.copy": "full_refresh"}


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [(("a", "*/orders"), ("a", "*/customers"), "full_refresh"), (("eu", "m/eu_*"), ("us", "m/us_*"), "forward")],
)
def test_patterns_tell_sources_apart(project, old, new, change):
    row = project.bronze("t", bronze_append_flows=[{"name": old[0], **files(old[1])}])

    assert (
        changes(project, lambda: row.update(bronze_append_flows=[{"name": new[0], **files(new[1])}]))["b.t"].change
        == change
    )


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder):
    for arguments in (["init"], ["add", "--all"], ["commit", "--allow-empty", "--message", "Files"]):
        git(folder, *arguments)


def kinds(report):
    return {table["name"]: table["change"] for table in report["tables"]}


def test_a_git_ref_has_its_own_side_files_variables_and_rows(project, tmp_path, monkeypatch):
    project.folder = tmp_path / "repo/prö ject"
    project.write("../shared/real/t.ddl", "id INT")
    (tmp_path / "repo/shared/link").symlink_to("real")
    project.write("../.gitignore", "local.ddl")
    project.write("../local.ddl", "id INT")
    settings = {"onboarding": ["**/rows*.json", "onboarding.json"], "variables": {"limit": 1}}
    project.write("sdp.yml", settings)
    project.write("a/b/rows.json", [project.bronze("gone")])
    project.write("a/rows.json", [project.bronze("stays")])
    project.flows.clear()
    project.bronze("t", details={"source_schema_path": "/Volumes/conf/t.ddl"})
    project.bronze("ruled", rules={"expect": {"r": "id > ${limit}"}}, details={"source_schema_path": "../local.ddl"})
    commit(project.save().parent)
    monkeypatch.chdir(tmp_path)
    flags = ["--against", "HEAD", "--map", "/Volumes/conf=repo/shared/link"]
    assert project.command("plan", *flags)["tables"] == []

    (project.folder / "a/b/rows.json").unlink()
    project.write("../shared/real/t.ddl", "id STRING")
    project.write("sdp.yml", settings | {"variables": {"limit": 2}})
    project.bronze("new")

    assert kinds(project.command("plan", *flags)) == {
        "b.t": "full_refresh",
        "b.ruled": "forward",
        "b.new": "added",
        "b.gone": "removed",
    }
    project.command("plan", *flags, "--fail-on", "full_refresh", status=1)
    project.command("plan", *flags, "--fail-on", "moved,metadata")

    project.folder = project.folder.rename(project.folder.with_name("moved"))
    git(project.folder.parent, "add", "--all")
    assert kinds(project.command("plan", *flags))["b.t"] == "full_refresh"


def test_an_old_version_that_is_absent_broken_or_unknown(project):
    commit(project.folder)
    project.bronze("t", "id INTT")
    commit(project.save())
    project.write("t.ddl", "id INT")

    assert kinds(project.command("plan", "--against", "HEAD~1")) == {"b.t": "added"}
    assert "error[bad-ddl]" in project.command("plan", "--against", "HEAD", status=1)["error"]
    for flags in (
        ["--against", "no-such-ref"],
        ["--against=--output=x"],
        ["--fail-on", "all"],
        ["--json", "--markdown"],
    ):
        project.invoke("plan", *flags, status=2)

    project.write("sdp.yml", {"targets": {"dev": {}}})
    for ddl in ("id STRING", "id,"):
        project.write("t.ddl", ddl)
        commit(project.folder)
    project.write("t.ddl", "id INT")
    project.write("sdp.yml", {"targets": {"dev": {}, "new": {"env": "dev"}}})
    mended = project.command("plan", "--against", "HEAD")
    assert (kinds(mended), "against HEAD~1" in mended["notes"][0]) == ({"b.t": "full_refresh"}, True)
    assert kinds(project.command("plan", "--against", "HEAD", "--target", "new")) == {"b.t": "added"}


def test_a_plan_against_a_path_as_text_and_markdown(shop, tmp_path_factory):
    old = shutil.copytree(shop.save(), tmp_path_factory.mktemp("old") / "copy")
    apply(shop, cdc(keys=["n"]) | {"bronze_table_properties": {"a|<b>@you": "1"}})

    text, markdown = (shop.invoke("plan", "--against", old, "--var", "a=b c", *flags) for flags in ([], ["--markdown"]))

    command = f"sdp-dagster materialize {shop.folder} --var 'a=b c' --select s.t --full-refresh"
    assert text.startswith("s.t full_refresh\n  Its keys changed from [id] to [n].\n")
    assert text.endswith(f"1 full_refresh, 1 metadata\nTo do the full refresh: {command}\n")
    assert "| `b.t` | metadata | The property a\\|\\<b\\>@&#8203;you was added. |  |\n" in markdown
    assert markdown.endswith(f"\n    {command}\n")


def test_on_databricks_the_plan_and_the_guard_use_the_deployed_specs(cloud):
    row = cloud.bronze("t", bronze_append_flows=[MORE])
    other = cloud.bronze("other")
    cloud.bronze("same")
    cloud.silver("other", "b.other")
    assert set(kinds(cloud.command("plan")).values()) == {"added"}
    cloud.deploy()
    assert len(cloud.command("materialize", "--changed")["tables"]) == 4
    assert cloud.command("plan")["tables"] == cloud.command("materialize", "--changed")["tables"] == []
    assert set(kinds(cloud.command("plan", "--mode", "combined")).values()) == {"moved"}
    row["bronze_append_flows"], other["bronze_table_comment"] = [MORE | {"name": "renamed"}], "New."

    tables = cloud.command("materialize", "--changed", status=1)["tables"]

    assert {t["name"]: t["status"] for t in tables} == {"b.t": "failed", "b.other": "unchanged", "s.other": "unchanged"}
    assert "more" in cloud.declared()["flows"]
    cloud.target["paths"]["landing/same"] = "/Volumes/main/elsewhere"
    assert kinds(cloud.command("plan")) == {"b.t": "full_refresh", "b.same": "full_refresh"}
    cloud.command("materialize", "--changed", "--full-refresh")
    assert cloud.workspace.updates[-1].request == {"full_refresh_selection": ["main.b.t", "main.b.same"]}


def test_spelling_out_the_targets_catalog_stops_no_table(cloud):
    rows = [cloud.bronze("t"), cloud.silver("t", "b.t")]
    cloud.run()
    for row in rows:
        row["bronze_catalog_dev"] = "main"

    assert cloud.command("plan")["tables"] == []
    assert list(cloud.run()) == ["main.b.t", "s.t"]
