"""Walks the format's fields: each must reach Lakeflow's declarations and the Spark engine, or say why not."""

import ast
import copy
from dataclasses import fields as members
from dataclasses import is_dataclass

import pytest

from sdp_dagster.backends.databricks.deploy import artifact
from sdp_dagster.backends.databricks.deploy.revision import first_deployment
from sdp_dagster.onboarding import fields
from tests.sandbox import ROOT, files
from tests.standin.update import graph

CDC = {"keys": ["id"], "sequence_by": "at", "scd_type": 2}
SINK = {"name": "out", "format": "delta", "options": {"tableName": "x.out"}}
HUB = dict.fromkeys(fields.EVENTHUB_KEYS, "x")
SECRETS = [*fields.SERVER_SECRET_KEYS["source"], *(key for pair in fields.STORE_SECRET_KEYS.values() for key in pair)]
FLOW = {"name": "more", **files("more")}
SIDE_FILES = {
    "a.ddl": "id INT, at INT",
    "copy.json": {"expect_or_quarantine": {"bad": "id < 0"}},
    "warn.json": {"expect": {"good": "id > 0"}},
    "select.json": [{"target_table": "t", "select_exp": ["id"]}],
}
LISTS = {name: ["id"] if name == "column_list" else ["n"] for pair in fields.CDC_COLUMN_LISTS for name in pair}
CDC_VALUES = LISTS | {
    "keys": ["n"],
    "sequence_by": "n",
    "scd_type": 1,
    "apply_as_deletes": "n = 1",
    "where": "n > 0",
    "ignore_null_updates": True,
}
FLOW_VALUES = {
    "name": "other",
    "source_details": {"source_path_dev": "landing/other"},
    "reader_options": {"cloudFiles.format": "csv"},
    "once": True,
}
DELTA = {"source_format": "delta", "source_details": {"source_database": "x", "source_table": "y"}}
# Fields that Lakeflow is not told, and the diagnostic or the part of the spec that shows them instead.
NOT_DECLARED = {
    "data_flow_id": "flow_id",
    "data_flow_group": "group",
    "source_system": "source_system",
    "table_path_dev": "no-effect",
    "where": "no-effect",
    "column_masks": "security-field",
    "quality_engine_migration": "no-effect",
    "create_streaming_table": "no-effect",
    "quality_engine": "not-supported",
}
# What the Spark engine has no use for: Dagster shows it, or a diagnostic says that only Databricks has it.
NOT_FOR_SPARK = {"source_system", "cluster_by_auto"}


def cases():
    """The field list, the fields of the row that the case needs, the path to the field, and a new value."""
    source = {
        "data_flow_id": "other",
        "data_flow_group": "other",
        "source_system": "crm",
        "source_details": FLOW_VALUES["source_details"],
    }
    yield from ((fields.ROW, {}, [name], value) for name, value in source.items())
    snapshot_details = {"snapshot_format": "csv", "source_path_dev": "landing/t"}
    topic = {
        "source_format": "kafka",
        "source_details": {"subscribe": "t", **dict.fromkeys(SECRETS, "x")},
        "bronze_reader_options": None,
    }
    hub = topic | {"source_format": "eventhub", "source_details": HUB}
    either = HUB | {"subscribe": "t", "kafka.bootstrap.servers": "k:1"}
    yield fields.ROW, topic | {"source_details": either}, ["source_format"], "eventhub"
    yield fields.ROW, {}, ["silver_transformation_json_dev"], "select.json"
    yield from (
        (None, topic, ["source_details", key], "y") for key in (*SECRETS, "subscribe", "kafka.bootstrap.servers")
    )
    yield from (
        (None, topic, ["source_details", f"kafka.ssl.{s}.location"], "/Volumes/a/b") for s in ("truststore", "keystore")
    )
    yield from ((None, hub, ["source_details", key], "y") for key in HUB)
    yield None, topic, ["source_details", "source_schema_path"], "a.ddl"
    table = DELTA | {"bronze_reader_options": None}
    for name in ("source_catalog", "source_catalog_dev", "source_database", "source_table"):
        yield fields.SNAPSHOT_SOURCE, table, ["source_details", name], "other"
    metadata = {"include_autoloader_metadata_column": True}
    for name, value in {
        "source_path_dev": "landing/x",
        "source_schema_path": "a.ddl",
        "source_metadata": metadata,
    }.items():
        yield fields.SNAPSHOT_SOURCE, {}, ["source_details", name], value
    with_metadata = {"source_details": {"source_path_dev": "landing/t", "source_metadata": metadata}}
    for name, value in zip(fields.METADATA.names, (False, "meta", {"f": "_metadata.file_name"}), strict=True):
        yield fields.METADATA, with_metadata, ["source_details", "source_metadata", name], value
    block = {"keys": ["id"], "scd_type": 2}
    snapshot = {"source_format": "snapshot", "bronze_reader_options": None, "bronze_apply_changes_from_snapshot": block}
    snapshot |= {"source_details": snapshot_details | DELTA["source_details"], "silver_database_dev": None}
    yield fields.SNAPSHOT_SOURCE, snapshot, ["source_details", "snapshot_format"], "delta"
    yield fields.ROW, snapshot, ["bronze_apply_changes_from_snapshot"], block | {"scd_type": 1}
    yield fields.ROW, {}, ["silver_apply_changes_from_snapshot"], block
    for name in fields.SNAPSHOT.names:
        yield fields.SNAPSHOT, snapshot, ["bronze_apply_changes_from_snapshot", name], CDC_VALUES[name]
    for layer in fields.LAYERS:
        yield from layer_cases(layer)
    yield from block_cases()


def layer_cases(layer):
    storage = {"path_dev": "/Volumes/a/b", "comment": "Text", "properties": {"a": "b"}}
    layout = {"cluster_by": "id", "cluster_by_auto": True}
    plain = {
        **{f"table_{name}": value for name, value in storage.items()},
        **layout,
        **dict.fromkeys(("catalog_dev", "database_dev", "table"), "other"),
        "reader_options": {"cloudFiles.format": "csv"} if layer == "bronze" else {"skipChangeCommits": True},
        "partition_columns": "id",
        "row_filter": "ROW FILTER a.b.c ON (id)",
        "column_comments": {"id": "The key"},
        "column_masks": {"id": "a.b.c"},
        "data_quality_expectations_json_dev": "warn.json",
        "quality_engine": "dqx",
        "quality_engine_migration": "full_refresh",
        "cdc_apply_changes": CDC,
        "cdc_apply_changes_flows": CDC | {"flows": [FLOW]},
        "append_flows": [FLOW],
        "sinks": [SINK],
    }
    alone = {"silver_database_dev": None} if layer == "bronze" else {}
    yield from ((fields.ROW, alone, [f"{layer}_{name}"], value) for name, value in plain.items())
    engine = {f"{layer}_quality_engine": "lakeflow", f"{layer}_quality_rules_path_dev": "warn.json"}
    target = {f"{layer}_database_quarantine_dev": "q", f"{layer}_quarantine_table": "q"}
    yield fields.ROW, engine | target, [f"{layer}_quality_rules_path_dev"], "copy.json"
    quarantine = {
        **{f"quarantine_table_{name}": value for name, value in (storage | layout | {"partitions": "id"}).items()},
        **dict.fromkeys(("catalog_quarantine_dev", "database_quarantine_dev", "quarantine_table"), "other"),
        "quarantine_row_filter": "id > 0",
    }
    needs = target | {f"{layer}_data_quality_expectations_json_dev": "copy.json"}
    yield from ((fields.ROW, needs, [f"{layer}_{name}"], value) for name, value in quarantine.items())


def block_cases():
    one, several = "silver_cdc_apply_changes", "silver_cdc_apply_changes_flows"
    for known, name, base in ((fields.CDC, one, CDC), (fields.CDC_FLOWS, several, CDC | {"flows": [FLOW]})):
        own = {"once": True, "flow_name": "x"} if name == one else {"flows": [FLOW | {"name": "other"}]}
        yield from ((known, {name: base}, [name, key], value) for key, value in (CDC_VALUES | own).items())
        yield known, {name: base | {"scd_type": 1}}, [name, "apply_as_truncates"], "n = 1"
    selection = {"select_exp": ["id", "at"], "where_clause": "id > 0"}
    either = FLOW | {"source_details": FLOW["source_details"] | DELTA["source_details"]}
    for key, value in (FLOW_VALUES | selection | {"source_format": "delta"}).items():
        yield fields.CDC_FLOW, {several: CDC | {"flows": [either]}}, [several, "flows", 0, key], value
    more = {"comment": "Text", "spark_conf": {"a": "b"}, "create_streaming_table": True, "source_format": "delta"}
    for key, value in (FLOW_VALUES | more).items():
        yield fields.APPEND_FLOW, {"bronze_append_flows": [either]}, ["bronze_append_flows", 0, key], value
    topic = {
        "name": "out",
        "format": "kafka",
        "options": HUB | {"topic": "t", **dict.fromkeys(fields.SERVER_SECRET_KEYS["sink"], "x")},
    }
    for key, value in (selection | {"name": "other", "options": {"path": "/Volumes/a/b"}}).items():
        yield fields.SINK, {"bronze_sinks": [SINK]}, ["bronze_sinks", 0, key], value
    yield fields.SINK, {"bronze_sinks": [topic]}, ["bronze_sinks", 0, "format"], "eventhub"
    for key in ("topic", *fields.SERVER_SECRET_KEYS["sink"]):
        yield None, {"bronze_sinks": [topic]}, ["bronze_sinks", 0, "options", key], "y"


CASES = list(cases())


def test_the_walk_has_every_field():
    for known in (value for value in vars(fields).values() if isinstance(value, fields.Fields)):
        walked = {
            path[-1]
            for of, _, path, _ in CASES
            if of is known or (known, of) == (fields.FILE_SOURCE, fields.SNAPSHOT_SOURCE)
        }
        # A transformation file's three keys are in every silver table of every test.
        assert walked >= {name.replace("{env}", "dev") for name in known.names} or known is fields.TRANSFORMATION


@pytest.fixture(scope="module")
def read_by_the_engine():
    """The names that the engine, and the builders that it shares, take from an object."""
    paths = [
        path for part in ("sdp_dagster/backends/spark", "sdp_runtime/flows") for path in (ROOT / part).rglob("*.py")
    ]
    nodes = [
        node
        for path in (*paths, ROOT / "sdp_runtime/spec/formats/kafka.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def differences(old, new):
    """The names of the innermost members in which two specs differ."""
    if is_dataclass(old) and is_dataclass(new):
        pairs = ((m.name, getattr(old, m.name), getattr(new, m.name)) for m in members(old) if m.compare)
        return {inner for name, a, b in pairs if a != b for inner in differences(a, b) or [name]}
    if isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new):
        return {name for pair in zip(old, new, strict=True) for name in differences(*pair)}
    return set()


def declarations(cloud, registry):
    (pipeline,) = registry.lakeflow
    content = artifact.files(first_deployment(pipeline, "sdp"))
    folder = f"/Workspace/{artifact.content_name(content)}"
    for name, data in content.items():
        cloud.workspace.put_file(f"{folder}/{name}", data)
    return graph(
        cloud.workspace, {"root_path": folder, "libraries": [{"file": {"path": f"{folder}/{artifact.ENTRY_NAME}"}}]}
    )


@pytest.mark.heavy
def test_every_field_has_its_effect(cloud, read_by_the_engine):
    for name, content in SIDE_FILES.items():
        cloud.write(name, content)
    cloud.target["pipeline_mode"] = "combined"
    base = cloud.bronze("t", silver_database_dev="s", silver_table="t")

    for _, needs, (*parents, field), value in CASES:
        row = holder = cloud.flows[0] = copy.deepcopy(base | needs)
        before = cloud.registry()
        for key in parents:
            holder = holder[key]
        holder[field] = value
        after = cloud.registry()

        assert before.valid, (field, row, before.diagnostics)
        changed = differences(tuple(before.tables.values()), tuple(after.tables.values()))
        instead = next(
            (sign for name, sign in NOT_DECLARED.items() if field == name or field.endswith(f"_{name}")), None
        )
        if instead:
            assert instead in changed | {d.code for d in set(after.diagnostics) - set(before.diagnostics)}, field
        else:
            assert after.valid, (field, after.diagnostics)
            assert after.tables != before.tables, field
            assert declarations(cloud, after) != declarations(cloud, before), field
        assert changed - NOT_FOR_SPARK <= read_by_the_engine, field
