"""The keys of the format, and the check that no other key passes unseen."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sdp_dagster.project.diagnostics import Severity, misspelling_of, quoted
from sdp_dagster.project.documents.block import Block
from sdp_runtime.spec.formats import SINK_FORMATS, SOURCE_FORMATS

LAYERS = ("bronze", "silver")
_ENV = "_{env}"


@dataclass(frozen=True)
class Fields:
    names: tuple[str, ...]
    # Spellings from documentation and examples that have no effect, with the fix.
    dead: Mapping[str, str] = field(default_factory=dict)
    # SDP-META stops on an unknown key in some blocks, and passes over it in others.
    severity: Severity = "warning"

    @cached_property
    def plain(self) -> set[str]:
        return {name for name in self.names if not name.endswith(_ENV)}

    @cached_property
    def _stem(self) -> re.Pattern[str]:
        """Longest first, since `bronze_database` starts `bronze_database_quarantine`."""
        stems = sorted((n.removesuffix(_ENV) for n in self.names if n.endswith(_ENV)), key=len, reverse=True)
        return re.compile(rf"({'|'.join(stems) or '(?!)'})(?:_|\Z)")

    def split(self, key: str) -> tuple[str, str] | None:
        """The stem and the suffix of a key that has an environment."""
        match = self._stem.match(key)
        return (match[1], key[match.end() :]) if match else None


def _rename(name: str) -> str:
    return f'Rename it to "{name}".'


LAYER_FIELDS = (
    "catalog_{env}",
    "database_{env}",
    "table",
    "table_path_{env}",
    "table_comment",
    "table_properties",
    "reader_options",
    "partition_columns",
    "cluster_by",
    "cluster_by_auto",
    "row_filter",
    "column_comments",
    "column_masks",
    "data_quality_expectations_json_{env}",
    "quality_engine",
    "quality_rules_path_{env}",
    "quality_engine_migration",
    "catalog_quarantine_{env}",
    "database_quarantine_{env}",
    "quarantine_table",
    "quarantine_table_path_{env}",
    "quarantine_table_comment",
    "quarantine_table_properties",
    "quarantine_table_partitions",
    "quarantine_table_cluster_by",
    "quarantine_table_cluster_by_auto",
    "quarantine_row_filter",
    "cdc_apply_changes",
    "cdc_apply_changes_flows",
    "apply_changes_from_snapshot",
    "append_flows",
    "sinks",
)
_DEAD_IN_LAYER = {
    "sink": "sinks",
    "parition_columns": "partition_columns",
    "table_partitions": "partition_columns",
    "table_cluster_by": "cluster_by",
    "quarantine_cluster_by": "quarantine_table_cluster_by",
    "quarantine_table_name": "quarantine_table",
}
_JOB_SETTING = "It is a setting of SDP-META's onboarding job. Put `sdp_meta_schema` in sdp.yml."
ROW = Fields(
    (
        "data_flow_id",
        "data_flow_group",
        "source_format",
        "source_details",
        "source_system",
        "silver_transformation_json_{env}",
        *(f"{layer}_{name}" for layer in LAYERS for name in LAYER_FIELDS),
    ),
    {
        **{f"{x}_{old}": _rename(f"{x}_{new}") for x in LAYERS for old, new in _DEAD_IN_LAYER.items()},
        **{name: f'Rename it to "bronze_{name}" or "silver_{name}".' for name in LAYER_FIELDS},
        "target_partition_cols": _rename("silver_partition_columns"),
        "dlt_meta_schema": _JOB_SETTING,
        "sdp_meta_schema": _JOB_SETTING,
    },
)

# `source_database` and `source_table` describe any source, and select only a Delta one.
_ANY_SOURCE = ("source_catalog", "source_catalog_{env}", "source_database", "source_table", "source_schema_path")
FILE_SOURCE = Fields((*_ANY_SOURCE, "source_path_{env}", "source_metadata"))
SNAPSHOT_SOURCE = Fields((*FILE_SOURCE.names, "snapshot_format"))
EVENTHUB_KEYS = tuple(
    f"eventhub.{name}"
    for name in ("namespace", "port", "name", "accessKeyName", "secretsScopeName", "accessKeySecretName")
)
# The keys that name a secret's scope and key: for the brokers by role, and for each store's password.
SERVER_SECRET_KEYS = {
    "source": ("kafka_source_servers_secrets_scope_name", "kafka_source_servers_secrets_scope_key"),
    "sink": ("kafka_sink_servers_secret_scope_name", "kafka_sink_servers_secret_scope_key"),
}
STORE_SECRET_KEYS = {
    f"{store}.password": (f"{store}.secrets.scope", f"{store}.secrets.key")
    for store in ("kafka.ssl.truststore", "kafka.ssl.keystore")
}
METADATA = Fields(("include_autoloader_metadata_column", "autoloader_metadata_col_name", "select_metadata_cols"))
CDC_COLUMN_LISTS = (
    ("column_list", "except_column_list"),
    ("track_history_column_list", "track_history_except_column_list"),
    ("ignore_null_updates_column_list", "ignore_null_updates_except_column_list"),
)
_CDC = (
    "keys",
    "sequence_by",
    "scd_type",
    "apply_as_deletes",
    "apply_as_truncates",
    "where",
    "ignore_null_updates",
    *(name for pair in CDC_COLUMN_LISTS for name in pair),
)
CDC = Fields((*_CDC, "once", "flow_name"), {"stored_as_scd_type": _rename("scd_type")}, "error")
CDC_FLOWS = Fields((*_CDC, "flows"))
CDC_FLOW = Fields(("name", "source_format", "source_details", "reader_options", "select_exp", "where_clause", "once"))
SNAPSHOT = Fields(("keys", "scd_type", *CDC_COLUMN_LISTS[1]), severity="error")
APPEND_FLOW = Fields(
    (
        "name",
        "source_format",
        "source_details",
        "create_streaming_table",
        "reader_options",
        "comment",
        "spark_conf",
        "once",
    ),
    severity="error",
)
SINK = Fields(("name", "format", "options", "select_exp", "where_clause"))
TRANSFORMATION = Fields(
    ("target_table", "select_exp", "where_clause"),
    {"target_partition_cols": 'Set "silver_partition_columns" in the row instead.'},
)


@dataclass(frozen=True)
class Choice:
    """One of these words, in any letter case."""

    words: tuple[str, ...]


@dataclass(frozen=True)
class Several:
    """A list of maps. One map is a list of one."""

    fields: Fields


# `list` holds columns or expressions, and `map` any keys. `Fields` is a map with those keys.
Shape = Literal["text", "flag", "list", "map"] | Choice | Several | Fields
# What a field holds, by its name without a layer. Any other holds text.
_SHAPES: dict[str, Shape] = {
    "source_format": Choice(tuple(SOURCE_FORMATS)),
    "snapshot_format": Choice(("delta", "csv", "json", "parquet", "avro", "orc", "xml")),
    "format": Choice(SINK_FORMATS),
    "scd_type": Choice(("1", "2")),
    "quality_engine": Choice(("lakeflow",)),
    "quality_engine_migration": Choice(("full_refresh",)),
    "source_metadata": METADATA,
    "cdc_apply_changes": CDC,
    "cdc_apply_changes_flows": CDC_FLOWS,
    "apply_changes_from_snapshot": SNAPSHOT,
    "flows": Several(CDC_FLOW),
    "append_flows": Several(APPEND_FLOW),
    "sinks": Several(SINK),
    **dict.fromkeys(("cluster_by_auto", "quarantine_table_cluster_by_auto", "once", "ignore_null_updates"), "flag"),
    **dict.fromkeys(("create_streaming_table", "include_autoloader_metadata_column"), "flag"),
    **dict.fromkeys(("partition_columns", "cluster_by", "quarantine_table_partitions"), "list"),
    **dict.fromkeys(("quarantine_table_cluster_by", "keys", "sequence_by", "select_exp", "where_clause"), "list"),
    **{name: "list" for pair in CDC_COLUMN_LISTS for name in pair},
    **dict.fromkeys(("source_details", "reader_options", "options", "spark_conf", "select_metadata_cols"), "map"),
    **dict.fromkeys(("table_properties", "quarantine_table_properties", "column_comments", "column_masks"), "map"),
}


def without_layer(name: str) -> str:
    layer, _, rest = name.partition("_")
    return rest if layer in LAYERS else name


def shape_of(name: str) -> Shape:
    return _SHAPES.get(without_layer(name), "text")


def check_keys(block: Block, fields: Fields) -> None:
    env = block.scope.project.env
    for key in block.members:
        if key in fields.plain:
            continue
        stem, suffix = fields.split(key) or (None, "")
        if key in fields.dead:
            if block.has(key):
                _unknown(block, key, fields, fields.dead[key])
        elif stem and not suffix:
            block.warning(
                "missing-environment",
                key,
                f'"{key}" names no environment, so it has no effect.',
                _rename(f"{key}_{env}"),
            )
        elif stem and suffix in block.scope.environments:
            continue
        elif stem and not suffix.endswith(f"_{env}") and not misspelling_of(key, fields.plain, 0.85):
            if not block.has(f"{stem}_{env}"):
                message = f'"{key}" has no effect: no source or target uses the environment {quoted(suffix)}.'
                block.warning("missing-environment", key, message, _rename(f"{stem}_{env}"))
        else:
            near = misspelling_of(key, map(block.key, fields.names))
            _unknown(block, key, fields, _rename(near) if near else "Remove it. docs/onboarding.md lists the fields.")


def _unknown(block: Block, key: str, fields: Fields, fix: str) -> None:
    if any(word in f"{key} {fix}".lower() for word in ("row_filter", "column_mask")):
        message = f"{quoted(key)} is not a field, so the data that it should protect would be open."
        block.error("security-field", key, message, fix)
    else:
        block.report(
            fields.severity,
            "unknown-field",
            block.at(key),
            f"{quoted(key)} is not a field here, and has no effect.",
            fix,
        )
