"""The table of onboarding fields.

Reading, the JSON Schemas, docs/reference/fields.md, `plan` and DataflowSpec rows all derive from it. A new setting
of a table is one entry in TABLE_FIELDS, whose `spec` names a new attribute of `sdp_runtime.spec.Table`.
"""

from dataclasses import replace

from sdp_dagster.onboarding.field_types import LAYERS, Choice, Field, Fields, Several
from sdp_runtime.spec.formats import SINK_FORMATS, SOURCE_FORMATS

SNAPSHOT_FORMATS = ("delta", "csv", "json", "parquet", "avro", "orc", "xml")
EVENTHUB_KEYS = tuple(
    f"eventhub.{name}"
    for name in ("namespace", "port", "name", "accessKeyName", "secretsScopeName", "accessKeySecretName")
)
# The keys that name a secret's scope and key: for the brokers of a source or a sink, and for each store's password.
SERVER_SECRET_KEYS = {
    "source": ("kafka_source_servers_secrets_scope_name", "kafka_source_servers_secrets_scope_key"),
    "sink": ("kafka_sink_servers_secret_scope_name", "kafka_sink_servers_secret_scope_key"),
}
STORE_SECRET_KEYS = {
    f"{store}.password": (f"{store}.secrets.scope", f"{store}.secrets.key")
    for store in ("kafka.ssl.truststore", "kafka.ssl.keystore")
}
# The two lists of a pair exclude each other.
CDC_COLUMN_LISTS = (
    ("column_list", "except_column_list"),
    ("track_history_column_list", "track_history_except_column_list"),
    ("ignore_null_updates_column_list", "ignore_null_updates_except_column_list"),
)


def _in_layers(*fields: Field) -> tuple[Field, ...]:
    """Gives both layers to each field that names none."""
    return tuple(replace(field, layers=field.layers or LAYERS) for field in fields)


def _of_cdc(*fields: Field) -> tuple[Field, ...]:
    """The attributes of `Cdc` have the names of their fields."""
    return tuple(replace(field, spec=field.name) for field in fields)


# Each entry gives the name, the type, what an edit means and the description. The formatter would scatter them.
# fmt: off
METADATA = Fields("source_metadata", (
    Field("include_autoloader_metadata_column", "flag", "forward",
          "Keeps the struct of file facts. With false it is kept too, as _metadata."),
    Field("autoloader_metadata_col_name", "text", "forward", "The name of that struct. Default: source_metadata."),
    Field("select_metadata_cols", "map", "forward",
          "New columns and their facts, such as source_file: _metadata.file_name."),
))
FILE_SOURCE = Fields("table_or_files", (
    Field("source_catalog", "text", "full_refresh", "The source table's catalog."),
    Field("source_catalog_{env}", "text", "full_refresh", "The source table's catalog in this environment."),
    Field("source_database", "text", "full_refresh", "The source table's schema, or catalog.schema."),
    Field("source_table", "text", "full_refresh", "The source table's name."),
    Field("source_schema_path", "path", "forward", "The path of a DDL file with the source's columns."),
    Field("source_path_{env}", "path", "full_refresh",
          "The source's folder. For snapshots it may end in the start of the files' names."),
    Field("source_metadata", METADATA, "forward", "Adds facts about each row's file as columns."),
))
SNAPSHOT_SOURCE = Fields("snapshots", (
    *FILE_SOURCE.members,
    Field("snapshot_format", Choice(SNAPSHOT_FORMATS), "full_refresh", "The format of the snapshots."),
))

_SOURCE = (
    Field("source_format", Choice(tuple(SOURCE_FORMATS)), "full_refresh",
          "The kind of source. cloudFiles reads the files of a folder as they arrive."),
    Field("source_details", "map", "full_refresh",
          "Where the source is. Its keys depend on source_format. A row without it has no bronze table."),
)
_READER_OPTIONS = Field("reader_options", "map", "forward",
                        "Options for reading the source. Files need cloudFiles.format.")
_NAME = Field("name", "text", "full_refresh", "Its name. The checkpoint follows it, so a new name starts again.",
              required=True)
_ONCE = Field("once", "flag", "forward", "Runs until it has had input once, and again after a full refresh.",
              spec="once")
_SELECTION = (
    Field("select_exp", "expressions", "forward", "Spark SQL expressions, one for each column. * keeps all.",
          spec="select"),
    Field("where_clause", "predicates", "forward", "Spark SQL predicates that rows must all meet, after the select.",
          spec="where"),
)

_HISTORY = _of_cdc(
    Field("keys", "columns", "full_refresh", "The columns that identify a row.", required=True),
    Field("scd_type", Choice(("1", "2")), "full_refresh",
          "1 keeps each key's latest row. 2 keeps every version, from __START_AT to __END_AT.",
          required=True, old=("stored_as_scd_type",)),
    Field("track_history_column_list", "columns", "full_refresh",
          "The columns whose change starts a version. Default: all."),
    Field("track_history_except_column_list", "columns", "full_refresh",
          "The columns whose change starts no version."),
)
CDC_FIELDS = _of_cdc(
    *_HISTORY,
    Field("sequence_by", "ordered columns", "full_refresh", "The column or columns that order a key's changes.",
          required=True),
    Field("apply_as_deletes", "predicate", "forward", "A predicate for the changes that delete their key."),
    Field("apply_as_truncates", "predicate", "forward",
          "A predicate for the changes that clear the table. SCD type 1 only."),
    Field("where", "predicate", "forward", "A predicate that every change meets. One that breaks it stops the table."),
    Field("column_list", "columns", "forward", "The columns that the table gets."),
    Field("except_column_list", "columns", "forward", "The columns that the table does not get."),
    Field("ignore_null_updates", "flag", "forward", "Whether a NULL keeps the value before it."),
    Field("ignore_null_updates_column_list", "columns", "forward",
          "The columns in which a NULL keeps the value before it."),
    Field("ignore_null_updates_except_column_list", "columns", "forward",
          "The only columns in which a NULL replaces the value before it."),
)
SNAPSHOT = Fields("apply_changes_from_snapshot", _HISTORY, severity="error")
CDC = Fields("cdc_apply_changes", (
    *CDC_FIELDS, _ONCE,
    Field("flow_name", "text", "full_refresh", "The flow's name. Its checkpoint follows it."),
), severity="error")
CDC_FLOW = Fields("flows", (_NAME, *_SOURCE, _READER_OPTIONS, *_SELECTION, _ONCE))
CDC_FLOWS = Fields("cdc_apply_changes_flows", (
    *CDC_FIELDS,
    Field("flows", Several(CDC_FLOW), "forward", "The sources whose changes are merged.", required=True),
))
APPEND_FLOW = Fields("append_flows", (
    _NAME, *_SOURCE, _READER_OPTIONS, _ONCE,
    Field("comment", "prose", "metadata", "A comment on the flow.", spec="comment", label="comment"),
    Field("spark_conf", "map", "forward", "Spark SQL settings for this flow.", spec="spark_conf"),
    Field("create_streaming_table", "flag", "none", "Has no effect: an append flow feeds its row's table."),
), severity="error")
SINK = Fields("sinks", (
    replace(_NAME, edit="forward"),
    Field("format", Choice(SINK_FORMATS), "forward", "The kind of sink.", required=True),
    Field("options", "map", "forward",
          "For delta, path or tableName. For kafka and eventhub, the topic and the connection.", required=True),
    *_SELECTION,
))
TRANSFORMATION = Fields("transformation", (
    Field("target_table", "text", "forward", "The silver_table that this entry is for, in exact letter case.",
          required=True),
    *_SELECTION,
), misplaced={"target_partition_cols": 'Set "silver_partition_columns" in the row instead.'})

# These hold for all the tables of a row.
ROW_FIELDS = (
    Field("data_flow_id", "text", "metadata", "The row's id, unique in the project.", required=True),
    Field("data_flow_group", "text", "moved",
          "The Dagster group, and on Databricks the pipeline, of the row's tables.", required=True),
    *_SOURCE,
    Field("source_system", "prose", "metadata", "The system that the data comes from. It is shown on the assets.",
          spec="source_system", label="source system"),
)
TABLE_FIELDS = _in_layers(
    Field("catalog_{env}", "text", "added", "The table's catalog.", column="targetDetails.catalog"),
    Field("database_{env}", "text", "added", "The table's schema, or catalog.schema.", column="targetDetails.database"),
    Field("table", "text", "added", "The table's name, in letters, digits and underscores.",
          column="targetDetails.table"),
    Field("table_comment", "prose", "metadata", "The table's comment, and the description of its asset.",
          spec="comment", column="targetDetails.comment", label="comment"),
    Field("table_path_{env}", "path", "metadata",
          "The table's folder. Spark uses it only where the target sets external_writes.",
          spec="path", column="targetDetails.path", label="table path",
          advice="With `external_writes`, move the table there first."),
    Field("table_properties", "properties", "metadata",
          "Delta table properties. pipelines.reset.allowed: false forbids a full refresh.",
          spec="properties", column="tableProperties"),
    _READER_OPTIONS,
    Field("partition_columns", "ordered columns", "full_refresh",
          "The columns to partition by. Changing them needs a full refresh.",
          old=("parition_columns", "table_partitions"),
          spec="partition_columns", column="partitionColumns", label="partition columns"),
    Field("cluster_by", "ordered columns", "metadata", "Up to four columns for liquid clustering.",
          old=("table_cluster_by",), spec="cluster_by", column="clusterBy", label="clustering"),
    Field("cluster_by_auto", "flag", "metadata", "Lets Databricks choose the clustering columns.",
          spec="cluster_by_auto", column="clusterByAuto", label="automatic clustering"),
    Field("row_filter", "row filter", "forward",
          "A predicate for the rows to write, or the access policy ROW FILTER function ON (columns).",
          spec="row_filter", column="rowFilter", label="row filter"),
    Field("column_comments", "comments", "metadata", "Comments by column name.",
          spec="column_comments", label="column comments"),
    Field("column_masks", "map", "none", "Refused, because the columns would be open. Set masks in Unity Catalog."),
    Field("transformation_json_{env}", "path", "forward",
          "The path of a transformation file. Its entry is found by silver_table.", layers=("silver",)),
    Field("data_quality_expectations_json_{env}", "path", "forward",
          "The path of a rule file, whose quarantine rules describe bad rows."),
    Field("quality_engine", Choice(("lakeflow",)), "forward",
          "With lakeflow, quarantine rules describe good rows, and a row that fails one moves out."),
    Field("quality_rules_path_{env}", "path", "forward", "The path of the rule file for the lakeflow engine."),
    Field("quality_engine_migration", Choice(("full_refresh",)), "none",
          "Has no effect: a full refresh happens only when it is asked for."),
    Field("cdc_apply_changes", CDC, "full_refresh", "Merges the source's changes by key, as SCD type 1 or 2."),
    Field("cdc_apply_changes_flows", CDC_FLOWS, "full_refresh",
          "Merges the changes of several sources, in place of the row's own."),
    Field("apply_changes_from_snapshot", SNAPSHOT, "full_refresh", "Works out the changes between full exports."),
    Field("append_flows", Several(APPEND_FLOW), "forward",
          "More sources for the table. They bypass its transformation, and meet its rules."),
    Field("sinks", Several(SINK), "forward", "Delta tables and topics that also get the rows, before rules and CDC.",
          old=("sink",)),
)
QUARANTINE_FIELDS = _in_layers(
    Field("catalog_quarantine_{env}", "text", "added", "The quarantine table's catalog. It is not inherited.",
          column="quarantineTargetDetails.catalog"),
    Field("database_quarantine_{env}", "text", "added", "The quarantine table's schema. It is not inherited.",
          column="quarantineTargetDetails.database"),
    Field("quarantine_table", "text", "added", "The quarantine table's name.",
          old=("quarantine_table_name",), column="quarantineTargetDetails.table"),
    Field("quarantine_table_comment", "prose", "metadata", "The quarantine table's comment.",
          spec="comment", column="quarantineTargetDetails.comment"),
    Field("quarantine_table_path_{env}", "path", "metadata",
          "The quarantine table's folder, used only with external_writes.",
          spec="path", column="quarantineTargetDetails.path"),
    Field("quarantine_table_properties", "properties", "metadata", "The quarantine table's Delta properties.",
          spec="properties", column="quarantineTableProperties"),
    Field("quarantine_table_partitions", "ordered columns", "full_refresh",
          "The columns to partition the quarantine table by.",
          spec="partition_columns", column="quarantineTargetDetails.partition_columns"),
    Field("quarantine_table_cluster_by", "ordered columns", "metadata",
          "Up to four columns to cluster the quarantine table by.",
          old=("quarantine_cluster_by",), spec="cluster_by", column="quarantineTargetDetails.cluster_by"),
    Field("quarantine_table_cluster_by_auto", "flag", "metadata",
          "Lets Databricks choose the quarantine table's clustering columns.",
          spec="cluster_by_auto", column="quarantineTargetDetails.cluster_by_auto"),
    Field("quarantine_row_filter", "row filter", "forward", "The quarantine table's row filter. It is not inherited.",
          spec="row_filter", column="quarantineRowFilter"),
)
# fmt: on

_JOB_SETTING = "It is a setting of SDP-META's onboarding job. Put `sdp_meta_schema` in sdp.yml."
ROW = Fields(
    "row",
    (*ROW_FIELDS, *TABLE_FIELDS, *QUARANTINE_FIELDS),
    misplaced={
        "target_partition_cols": 'Rename it to "silver_partition_columns".',
        "dlt_meta_schema": _JOB_SETTING,
        "sdp_meta_schema": _JOB_SETTING,
    },
    inner={"source_details": SNAPSHOT_SOURCE},
)
