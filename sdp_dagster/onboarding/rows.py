"""One row of an onboarding file to its tables."""

from dataclasses import dataclass, field, replace

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.block import Block
from sdp_dagster.onboarding.flows import read_flows, read_sinks
from sdp_dagster.onboarding.options import reader_options, table_properties
from sdp_dagster.onboarding.rules import read_rules
from sdp_dagster.onboarding.sources import read_source, source_table
from sdp_dagster.onboarding.transformations import Transformations
from sdp_runtime.spec import Flow, Layer, Location, RowFilter, Session, Source, Table

# A silver-only row repeats these to say what it reads.
_BRONZE_NAME = ("bronze_catalog_{env}", "bronze_database_{env}", "bronze_table")
_ZORDER = "pipelines.autoOptimize.zOrderCols"


@dataclass(frozen=True)
class Declared:
    """A table, with the lines that later checks point at."""

    table: Table
    # By field name, or by the text of an expression.
    places: dict[str, Location] = field(default_factory=dict)
    # False if an error hides some of its columns.
    whole: bool = True

    def at(self, label: str) -> Location:
        return self.places.get(label, self.table.origin)


def read_row(row: Block, transformations: Transformations) -> list[Declared]:
    fields.check_keys(row, fields.ROW)
    row.require("data_flow_id", "data_flow_group")
    silver = row.key("silver_database_{env}")
    has_silver = row.has(silver)
    chained = has_silver and _silver_reads_source_details(row)
    declared = []
    if row.has("source_details") and not chained:
        source = read_source(row, "bronze_reader_options")
        declared += _read_layer(row, "bronze", Flow(None, source, origin=row.origin) if source else None)
    elif has_silver:
        _warn_about_unused_bronze(row)
    if has_silver:
        declared += _read_silver(row, transformations, chained)
    elif not row.has("source_details"):
        others = row.other_environments("silver_database_{env}")
        row.error(
            "missing-field",
            "source_details",
            f'The row defines no table: it has neither "source_details" nor "{silver}".',
            f"Add one, or pass --env {others[0]}." if others else "Add one.",
        )
    elif unused := next((key for key in row.members if key.startswith("silver_") and row.has(key)), None):
        message = f'There is no "{silver}", so the row has no silver table.'
        row.warning("missing-environment", unused, message, "Add it, or remove the silver fields.")
    return declared


def _silver_reads_source_details(row: Block) -> bool:
    """The documented form of chaining: a delta source, and no bronze table of the row's own."""
    details = row.block("source_details")
    if details is None or (row.text("source_format") or "delta").lower() != "delta":
        return False
    return not row.has("bronze_table") or source_table(details) == row.table_name(*_BRONZE_NAME)


def _warn_about_unused_bronze(row: Block) -> None:
    for name in (f"bronze_{name}" for name in fields.LAYER_FIELDS):
        if name not in (*_BRONZE_NAME, "bronze_table_path_{env}") and row.has(name):
            message = f'"{row.key(name)}" has no effect: without a source of its own, the row has no bronze table.'
            # Leaving out a merge or a protection would be worse than leaving out a setting.
            serious = any(word in name for word in ("cdc_apply_changes_flows", "snapshot", "row_filter", "masks"))
            fix = 'Add "source_format" and "source_details", or move it to the row that defines the table.'
            row.report("error" if serious else "warning", "no-effect", row.at(name), message, fix)


def _read_silver(row: Block, transformations: Transformations, chained: bool) -> list[Declared]:
    if row.has("silver_cdc_apply_changes_flows"):
        return _read_layer(row, "silver", None)
    if chained:
        source = read_source(row, "silver_reader_options", default_format="delta")
    else:
        source = Source(
            "delta",
            table=row.table_name(*_BRONZE_NAME),
            path=None if row.has("source_details") else row.path("bronze_table_path_{env}"),
            options=reader_options(row.block("silver_reader_options"), "delta"),
            origin=row.at("bronze_table"),
        )
    found = transformations.find(row)
    select, where = tuple(found.select), tuple(found.where)
    flow = Flow(None, source, select=select, where=where, origin=row.origin) if source else None
    return [
        replace(d, places=d.places | found.select | found.where, whole=d.whole and found.whole)
        for d in _read_layer(row, "silver", flow)
    ]


def _read_layer(row: Block, layer: Layer, own: Flow | None) -> list[Declared]:
    if row.has(f"{layer}_column_masks"):
        message = "Column masks are not applied, so the columns would be open."
        row.error(
            "security-field", f"{layer}_column_masks", message, "Remove the field, and set masks in Unity Catalog."
        )
    settings = row.scope.project.settings
    name = row.table_name(f"{layer}_catalog_{{env}}", f"{layer}_database_{{env}}", f"{layer}_table")
    table = Table(
        name=name or "",
        layer=layer,
        group=row.text("data_flow_group") or "",
        flow_id=row.text("data_flow_id") or "",
        flows=read_flows(row, layer, own),
        expectations=read_rules(row, layer),
        session=Session(settings.ansi, settings.timezone),
        source_system=row.text("source_system", prose=True),
        origin=row.at(f"{layer}_table"),
    )
    quarantine = _read_quarantine(row, table)
    table = replace(
        table,
        quarantine=quarantine.table.name if quarantine else None,
        sinks=read_sinks(row, layer),
        column_comments=row.options(f"{layer}_column_comments"),
    )
    main = _with_storage(
        row, table, f"{layer}_table", f"{layer}_partition_columns", f"{layer}_cluster_by", f"{layer}_row_filter"
    )
    main.places["column_comments"] = row.at(f"{layer}_column_comments")
    if cdc := row.block(f"{layer}_cdc_apply_changes"):
        main.places.update({key: node.at for key, node in cdc.members.items()})
    return [main, *([quarantine] if quarantine else [])] if name else []


def _read_quarantine(row: Block, owner: Table) -> Declared | None:
    layer = owner.layer
    database, table = f"{layer}_database_quarantine_{{env}}", f"{layer}_quarantine_table"
    rules = tuple(rule for rule in owner.expectations if rule.action.startswith("quarantine"))
    if not rules:
        if row.has(table):
            message = f'No quarantine rule fills "{table}", so that table is not built.'
            row.warning("quarantine-target", table, message, "Add an expect_or_quarantine rule, or remove the field.")
        return None
    if not (row.has(database) and row.has(table)):
        # Rows that move to quarantine would be lost. Copies only go missing.
        row.report(
            "error" if rules[0].action == "quarantine" else "warning",
            "quarantine-target",
            row.at(table if row.has(table) else f"{layer}_table"),
            f"The {layer} table has quarantine rules and no quarantine table, so no row would be quarantined.",
            f'Set both "{row.key(database)}" and "{table}".',
        )
        return None
    if row.has(f"{layer}_apply_changes_from_snapshot"):
        message = "A snapshot table cannot have quarantine rules."
        row.error("conflicting-settings", table, message, "Apply them in a table that reads it.")
    catalog = f"{layer}_catalog_quarantine_{{env}}"
    name = row.table_name(catalog, database, table)
    if name is None:
        return None
    if name.count(".") < owner.name.count(".") and row.has(f"{layer}_catalog_{{env}}"):
        message = f"The quarantine table {name} does not inherit the catalog of {owner.name}."
        row.warning("quarantine-target", database, message, f'Set "{row.key(catalog)}".')
    flows = tuple(flow for flow in owner.flows if flow.primary or rules[0].action == "quarantine")
    spec = replace(owner, name=name, flows=flows, expectations=rules, quarantine_of=owner.name, origin=row.at(table))
    return _with_storage(
        row, spec, table, f"{table}_partitions", f"{table}_cluster_by", f"{layer}_quarantine_row_filter"
    )


def _with_storage(row: Block, table: Table, prefix: str, partitions: str, cluster_by: str, row_filter: str) -> Declared:
    """The settings that a main table and a quarantine table have alike, under different names."""
    auto, clause = f"{cluster_by}_auto", row.text(row_filter)
    table = replace(
        table,
        path=row.path(f"{prefix}_path_{{env}}"),
        comment=row.text(f"{prefix}_comment", prose=True),
        properties=table_properties(row.block(f"{prefix}_properties")),
        partition_columns=row.columns(partitions),
        cluster_by=row.columns(cluster_by),
        cluster_by_auto=row.flag(auto),
        row_filter=RowFilter(clause, clause.upper().split()[:2] == ["ROW", "FILTER"]) if clause else None,
    )
    clustering = cluster_by if table.cluster_by else auto if table.cluster_by_auto else None
    if clustering and table.partition_columns:
        row.exclusive(partitions, clustering)
    if table.cluster_by and _ZORDER in table.properties:
        message = f'"{cluster_by}" and the property {_ZORDER} exclude each other.'
        row.error("conflicting-settings", cluster_by, message, "Remove the property.")
    if len(table.cluster_by) > 4:
        row.error("bad-value", cluster_by, "Delta clusters by at most four columns.", "Name fewer.")
    if table.cluster_by_auto:
        message = "Only Databricks chooses clustering columns by itself (`cluster_by_auto`)."
        row.scope.diagnostics.note("databricks-only", row.at(auto), message)
    places = {"partition_columns": partitions, "cluster_by": cluster_by, "row_filter": row_filter}
    return Declared(table, {label: row.at(name) for label, name in places.items()})
