"""Specs to rows to files, without a JVM."""

import json

import pytest

from sdp_dagster.changes.plan import ProjectVersion, plan
from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.dataflowspec.writing.review import review
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from sdp_runtime.spec import code_version
from tests.dataflowspec.projects import AWKWARD, HUB, TLS, every_feature, imported, stored
from tests.sandbox import ROOT, Sandbox


def changes(old, new):
    assert new.valid, "\n".join(map(str, new.diagnostics))
    return [(change.name, change.reasons) for change in plan(ProjectVersion.of(old), ProjectVersion.of(new))]


def foreign(id, table, group="g", **columns):
    """A bronze row with only the oldest columns."""
    return {
        "dataFlowId": id,
        "dataFlowGroup": group,
        "sourceFormat": "cloudFiles",
        "sourceDetails": {"path": f"/in/{table}", "source_database": None},
        "readerConfigOptions": {"cloudFiles.format": "json"},
        "targetFormat": "delta",
        "targetDetails": {"database": "b", "table": table},
        "partitionColumns": [""],
        "version": "v1",
    } | columns


def foreign_silver(id, table, reads, group="g"):
    source = {"sourceFormat": "delta", "sourceDetails": {"database": "b", "table": reads}, "readerConfigOptions": {}}
    return foreign(id, table, group, **source, targetDetails={"database": "s", "table": table}, selectExp=["*"])


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return every_feature(Sandbox(tmp_path_factory.mktemp("full"))).registry()


def test_every_feature_comes_back(full, tmp_path):
    back, notes = imported(stored(full), tmp_path / "new", full.project)

    assert (changes(full, back), notes) == ([], [])
    assert {n: code_version(t) for n, t in back.tables.items()} == {n: code_version(t) for n, t in full.tables.items()}
    assert back.tables["b.files"].comment == AWKWARD
    assert back.tables["b.files"].flows[0].source.path.resolved == str(full.project.folder / "landing/files")
    assert stored(back) == {layer: sorted_like(rows, stored(back)[layer]) for layer, rows in stored(full).items()}


def sorted_like(rows, others):
    by_id = {row["dataFlowId"]: row for row in rows}
    assert len(by_id) == len(others)
    return [by_id[row["dataFlowId"]] for row in others]


@pytest.mark.parametrize("target", ["dev", "databricks"])
def test_the_example_comes_back_without_its_settings(tmp_path, target):
    example = read_project(ROOT / "onboarding", Overrides(target))
    back, notes = imported(stored(example), tmp_path / "new")

    # The tables have no place for SQL, which `onboard` says.
    assert ([change.name for change in plan(ProjectVersion.of(example), ProjectVersion.of(back))], notes) == (
        ["retail.gold.daily_sales"],
        [],
    )
    assert any("no place for retail.gold.daily_sales" in d.message for d in review(example, ["bronze", "silver"]))
    assert sorted(path.name for path in (tmp_path / "new/flows").iterdir()) == ["master_data.yml", "orders.yml"]


def test_rows_are_in_the_forms_that_sdp_meta_reads(full):
    rows = {row["targetDetails"]["table"]: row for row in stored(full)["bronze"]}
    silver = {row["targetDetails"]["table"]: row for row in stored(full)["silver"]}
    secret = {"kafka_source_servers_secrets_scope_name": "k", "kafka_source_servers_secrets_scope_key": "s"}

    assert rows["topic"]["sourceDetails"] == {"subscribe": "t", **secret, **TLS}
    assert rows["topic"]["readerConfigOptions"] == {"startingOffsets": "earliest"}
    assert rows["topic"]["partitionColumns"] == [""]
    assert rows["hub"]["sourceDetails"] == HUB | {"eventhub.accessKeySecretName": "reader"}
    assert rows["merged"]["sourceDetails"] == {"source_database": "c.d", "source_table": "t"}
    assert json.loads(rows["topic"]["sinks"])[2] == {
        "name": "table",
        "format": "delta",
        "options": '{"tablename": "c.o.t"}',
        "where_clause": "offset > 1",
    }
    assert rows["files"]["quarantineTargetDetails"]["cluster_by"] == "['id', 'v']"
    assert silver["copy"]["sourceDetails"]["path"] == rows["files"]["targetDetails"]["path"]
    assert (silver["copy"]["selectExp"], silver["whole"]["sourceFormat"]) == (["*"], "snapshot")
    assert json.loads(silver["moving"]["dataQualityExpectations"]) == {
        "expect_or_drop": {"id": "id < 99", "id_quarantine": "id > 5", "v": "v <> 'x'"},
        "expect_or_quarantine": {"fails_a_quarantine_rule": "NOT coalesce((id > 5) AND (v <> 'x'), false)"},
    }


def test_differences_from_sdp_meta_are_named(full):
    text = "\n".join(diagnostic.message for diagnostic in review(full, ["bronze", "silver"]))

    for table, words in {
        "s.moving": "the lakeflow engine's rules become drop rules",
        "s.moving_q": "it takes the partition columns",
        "b.files_q": "it hands a row filter to Lakeflow",
        "b.own": "it has no source format ledger",
        "b.pattern": "it does not look up the secret in kafka.ssl.truststore.password, kafka.sasl.jaas.config",
        "s.several": "its silver CDC flows read only Delta tables",
    }.items():
        assert f"{table} as sdp-dagster does: {words}" in text
    assert "b.topic as sdp-dagster does: it" not in text


def test_an_edit_in_the_table_outranks_the_extra_key(full, tmp_path):
    rows = stored(full)
    moving = next(row for row in rows["silver"] if row["targetDetails"]["table"] == "moving")
    moving["dataQualityExpectations"] = moving["dataQualityExpectations"].replace('"id > 5"', '"id > 6"')
    rows["bronze"][0]["schema"] = rows["bronze"][0]["schema"].replace('"long"', '"integer"')
    rows["bronze"][0]["sourceDetails"]["path"] = "/moved"
    back, notes = imported(rows, tmp_path / "new", full.project)

    source = back.tables["b.files"].flows[0].source
    assert (source.schema.fields[0].type, source.path.resolved) == ("int", "/moved")
    assert ("id > 6", "drop") in [(rule.condition, rule.action) for rule in back.tables["s.moving"].expectations]
    assert ["edited in the table" in note for note in notes] == [True]


def test_settings_that_no_table_holds_are_asked_for(project, tmp_path):
    project.bronze("t")
    project.write("sdp.yml", {"timezone": "Asia/Tokyo"})

    assert imported(stored(project.registry()), tmp_path / "new")[1] == [
        "The project of b.t set `timezone`, which no table holds. Add it to sdp.yml, or pass --from."
    ]


def test_old_rows_take_the_version_that_sdp_meta_would(tmp_path):
    cdc = json.dumps({"keys": ["id"], "sequence_by": "at", "scd_type": "1", "where": None})
    rows = [
        foreign("1", "ten", version="v10"),
        foreign("1", "nine", version="v9", cdcApplyChanges=cdc, dqeContract="x"),
    ]
    back, notes = imported({"bronze": rows}, tmp_path / "new")

    assert (list(back.tables), back.tables["b.nine"].cdc.keys, back.diagnostics) == (["b.nine"], ("id",), ())
    assert notes == [
        "The bronze flow 1 is taken at v9 and not v10, because SDP-META compares versions as text.",
        "The bronze column dqeContract is newer than SDP-META 0.1.0, and is not imported (flows: 1).",
    ]


def test_rows_join_only_where_id_group_and_source_agree(tmp_path):
    bronze = [foreign("1", "a"), foreign("2", "b"), foreign("3", "c")]
    silver = [foreign_silver("1", "a", "a"), foreign_silver("2", "b", "b", "h"), foreign_silver("3", "c", "a")]
    back, notes = imported({"bronze": bronze, "silver": [*silver, foreign_silver("4", "d", "a")]}, tmp_path / "new")

    assert {t.name: (t.flow_id, t.group, t.upstream) for t in back.tables.values() if t.layer == "silver"} == {
        "s.a": ("1", "g", ("b.a",)),
        "s.b": ("2_2", "h", ("b.b",)),
        "s.c": ("3_2", "g", ("b.a",)),
        "s.d": ("4", "g", ("b.a",)),
    }
    assert (len(notes), back.diagnostics) == (2, ())


def test_names_stay_in_the_folder_and_credentials_out_of_it(tmp_path):
    options = {"cloudFiles.format": "json", "cloudFiles.awsSecretKey": "hunter2"}
    rules = '{"expect": {"has_password": "password IS NOT NULL"}}'
    row = foreign("1", "../../t", "../../up", readerConfigOptions=options, dataQualityExpectations=rules)
    back, notes = imported({"bronze": [row]}, tmp_path / "a" / "new")

    written = {str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.rglob("*") if p.is_file()}
    assert sorted(written) == ["a/new/flows/______up.yml", "a/new/rules/b_______t.yml", "a/new/sdp.yml"]
    assert "hunter2" not in str([written, notes])
    assert "password IS NOT NULL" in written["a/new/rules/b_______t.yml"]
    assert {d.code for d in back.diagnostics if d.severity == "error"} == {"bad-name", "placeholder"}


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"cdcApplyChanges": "{keys"}, "bronze flow 1 has invalid JSON in cdcApplyChanges"),
        ({"appendFlows": "[1]"}, "bronze flow 1 is not in SDP-META's form"),
        ({"schema": "[]"}, "bronze flow 1 is not in SDP-META's form"),
        ({"dataFlowGroup": None}, "no dataFlowGroup"),
        ({"columnMasks": '{"a": "c.s.f"}'}, "masked columns would be open"),
    ],
)
def test_a_row_that_cannot_be_imported_writes_nothing(tmp_path, columns, words):
    with pytest.raises(DataflowSpecError, match=words):
        imported({"bronze": [foreign("1", "t", **columns)]}, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_existing_files_and_links_are_left_alone(tmp_path):
    rows = {"bronze": [foreign("1", "t")]}
    mine = Sandbox(tmp_path / "new").write("sdp.yml", "ansi: true")
    with pytest.raises(DataflowSpecError, match="would be overwritten"):
        imported(rows, mine.parent)
    assert (list(mine.parent.iterdir()), mine.read_text()) == ([mine], "ansi: true")

    (mine.parent / "flows").symlink_to(tmp_path)
    with pytest.raises(DataflowSpecError, match="through a link"):
        imported(rows, mine.parent)


def test_the_example_comes_back_whole_with_its_settings_and_sql(tmp_path):
    example = read_project(ROOT / "onboarding", Overrides())

    back, _ = imported(stored(example), tmp_path / "new", example.project)

    assert changes(example, back) == []
