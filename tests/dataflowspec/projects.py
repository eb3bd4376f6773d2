"""A project with every feature, and the round trip without storage."""

import json

from sdp_dagster.dataflowspec.destination import Choices, destination
from sdp_dagster.dataflowspec.reading.importer import project_files
from sdp_dagster.dataflowspec.writing.spec_rows import spec_rows
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from tests.sandbox import Sandbox, files

DDL = (
    "id BIGINT NOT NULL COMMENT 'It''s the key', at TIMESTAMP, `unit price` DECIMAL(9), v VARCHAR(20), n NUMERIC, "
    "s STRUCT<`select`: ARRAY<MAP<STRING, SHORT>> COMMENT 'a \\\\ b', b: REAL NOT NULL>, l TIMESTAMP_LTZ, "
    "i INTERVAL DAY TO SECOND, z TIMESTAMP_NTZ"
)
AWKWARD = "O'Neil's \\ \"x\" ${literal} {name} :p ? `t` --\nü 😀"
CDC = {"keys": ["id"], "sequence_by": "at,v", "scd_type": 2}
HUB = {
    "eventhub.namespace": "ns",
    "eventhub.port": "9093",
    "eventhub.name": "hub",
    "eventhub.accessKeyName": "reader",
    "eventhub.secretsScopeName": "vault",
}
TLS = {
    f"kafka.ssl.{store}.{key}": value
    for store in ("truststore", "keystore")
    for key, value in {"location": f"/Volumes/c/{store}.jks", "secrets.scope": "tls", "secrets.key": store}.items()
}


def every_feature(project, **more_settings):
    project.write("code/hooks.py", "def same(a, b):\n    return a\n")
    hook = "code/hooks.py:same"
    settings = {
        "ansi": True,
        "timezone": "Europe/Berlin",
        "variables": {"awkward": AWKWARD},
        "targets": {"dev": {"ignore_access_policies": True}},
        "hooks": {"source_formats": {"ledger": hook}},
        "groups": {
            "hooked": {"hooks": {"bronze_next_snapshot_and_version": hook, "silver_custom_transform_func": hook}},
            "g": {"pipeline_mode": "combined"},
        },
    }
    project.write("sdp.yml", json.dumps(settings | more_settings, ensure_ascii=False))

    def source(table, kind, details, options=None, **fields):
        return project.bronze(
            table, source_format=kind, source_details=details, bronze_reader_options=options, **fields
        )

    metadata = {"include_autoloader_metadata_column": "True", "select_metadata_cols": {"f": "_metadata.file_name"}}
    more = {
        "name": "more",
        **files("more", "csv", sep="\t"),
        "once": True,
        "comment": "Late.",
        "spark_conf": {"a": "1"},
    }
    more["source_details"] |= {"source_schema_path": "files.ddl", "source_metadata": metadata}
    project.bronze(
        "files",
        DDL,
        details={"source_metadata": {"include_autoloader_metadata_column": "false"}},
        rules={
            "expect": {"a": "v <> '{awk}'"},
            "expect_or_fail": {"b": "id > 0"},
            "expect_or_quarantine": {"c": "id < 3"},
        },
        data_flow_id="007",
        source_system="erp",
        bronze_table_comment="{awkward}",
        bronze_column_comments={"id": "{awkward}"},
        bronze_table_path_dev="lake/files",
        bronze_table_properties={"delta.enableChangeDataFeed": True, "empty": ""},
        bronze_partition_columns=["v", "id"],
        bronze_row_filter="ROW FILTER ops.sec.by_id ON (id)",
        bronze_quarantine_row_filter="id > 1",
        bronze_quarantine_table_cluster_by=["id", "v"],
        bronze_quarantine_table_cluster_by_auto=True,
        bronze_quarantine_table_comment="null",
        bronze_quarantine_table_properties={"a": "b"},
        bronze_quarantine_table_path_dev="s3://lake/q",
        bronze_append_flows=[more],
        silver_database_dev="s",
        silver_table="copy",
    )
    kafka = {
        "subscribe": "t",
        "kafka_source_servers_secrets_scope_name": "k",
        "kafka_source_servers_secrets_scope_key": "s",
    }
    to_topic = {"topic": "out", "kafka_sink_servers_secret_scope_name": "k", "kafka_sink_servers_secret_scope_key": "s"}
    sinks = [
        {"name": "Topic", "format": "kafka", "options": to_topic | TLS, "select_exp": ["value"]},
        {"name": "hub", "format": "eventhub", "options": HUB, "where_clause": ["offset > 1 -- one", "offset < 9"]},
        {"name": "table", "format": "delta", "options": {"tableName": "c.o.t"}, "where_clause": "offset > 1"},
        {"name": "folder", "format": "delta", "options": {"path": "out/folder", "mergeSchema": "true"}},
    ]
    source("topic", "kafka", kafka | TLS | {"startingOffsets": "earliest"}, bronze_sinks=sinks)
    jaas = {"kafka.sasl.jaas.config": 'a.B required username="u" password="{{secrets/k/p}}";'}
    trust = {key: value for key, value in TLS.items() if "truststore" in key}
    source("pattern", "kafka", {"subscribePattern": "t.*", "kafka.bootstrap.servers": "b:1"} | trust, jaas)
    source("hub", "eventhub", HUB | TLS | {"source_schema_path": "files.ddl"}, {"maxOffsetsPerTrigger": 5})
    outside = {"source_catalog": "c", "source_database": "d", "source_table": "t"}
    merging = CDC | {"flow_name": "m", "once": True, "where": "id > 0", "ignore_null_updates_column_list": ["v"]}
    source("merged", "delta", outside, {"readChangeFeed": True}, bronze_cdc_apply_changes=merging)
    snapshot = {
        "bronze_apply_changes_from_snapshot": {"keys": ["id"], "scd_type": 2, "track_history_column_list": ["v"]}
    }
    source("of_table", "snapshot", outside | {"snapshot_format": "delta"}, **snapshot)
    source("of_files", "snapshot", {"snapshot_format": "csv", "source_path_dev": "in/L_"}, {"header": True}, **snapshot)
    source("of_hook", "snapshot", {"snapshot_format": "x", "url": "u"}, data_flow_group="hooked", **snapshot)
    source("own", "ledger", {"path": "a", "catalog": "b", "source_path_dev": "/c", "source_table": "t"}, {"x": "y"})
    east = {"name": "east", **files("east"), "select_exp": ["id", "at", "v"], "where_clause": ["id > 1"], "once": True}
    east["source_details"]["source_schema_path"] = "files.ddl"
    several = CDC | {"flows": [east, {"name": "west", "source_format": "delta", "source_details": outside}]}
    project.bronze("several", bronze_cdc_apply_changes_flows=several, bronze_reader_options=None)
    project.silver("several", "b.files", silver_cdc_apply_changes_flows=several)
    project.silver(
        "moving",
        "b.files",
        ["id", "v", "at"],
        ["id > 0", "v IS NOT NULL"],
        {"expect_or_drop": {"id": "id < 99"}, "expect_or_quarantine": {"id": "id > 5", "v": "v <> 'x'"}},
        silver_quality_engine="lakeflow",
        silver_quarantine_table_partitions="v,id",
        silver_cluster_by=["id"],
        silver_cluster_by_auto=True,
        silver_cdc_apply_changes=CDC | {"apply_as_deletes": "v = 'D'", "track_history_except_column_list": ["at"]},
        data_flow_group="hooked",
    )
    project.silver("whole", "s.moving", silver_apply_changes_from_snapshot={"keys": ["id"], "scd_type": 1})
    project.silver("far", "x.y", bronze_table_path_dev="/lake/y", silver_reader_options={"skipChangeCommits": True})
    project.silver("chained", "d.t", bronze_catalog_dev="c", source_format="delta", source_details=outside)
    return project


def stored(registry):
    """As storage hands the rows back."""
    assert registry.valid, "\n".join(map(str, registry.diagnostics))
    rows = {layer: json.loads(json.dumps(spec_rows(registry, layer))) for layer in ("bronze", "silver")}
    return {layer: [{k: v for k, v in row.items() if v is not None} for row in rows[layer]] for layer in rows}


def imported(rows, folder, origin=None):
    """The new project's registry, and the notes."""
    origin, notes = origin or Sandbox(folder.with_name("elsewhere")).registry().project, []
    project_files(rows, origin, destination(origin, Choices()), notes).write(folder, force=False)
    return read_project(folder, Overrides()), notes
