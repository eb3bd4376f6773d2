"""Reads each row of an onboarding file into its bronze, silver and quarantine tables."""

from collections.abc import Sequence
from dataclasses import replace

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.blocks import check_keys, read_fields
from sdp_dagster.onboarding.field_types import Field
from sdp_dagster.onboarding.flows import read_flows
from sdp_dagster.onboarding.rules import read_rules, rule_sources
from sdp_dagster.onboarding.sinks import read_sinks
from sdp_dagster.onboarding.sources.options import delta_options, snapshot_options
from sdp_dagster.onboarding.sources.reading import read_source, source_table
from sdp_dagster.onboarding.transformations import Transformations
from sdp_dagster.project.reading.block import Block
from sdp_dagster.project.reading.declared import Declared
from sdp_runtime.spec import Flow, Hook, Layer, Session, Source, Table

# A silver-only row repeats these to say what it reads.
_BRONZE_NAME = ("bronze_catalog_{env}", "bronze_database_{env}", "bronze_table")
_MAX_GROUP = 255
ZORDER = "pipelines.autoOptimize.zOrderCols"


def read_rows(rows: Sequence[Block]) -> list[Declared]:
    """Takes all the rows of a project, because they share their transformation files."""
    transformations = Transformations(rows)
    return [declared for row in rows for declared in _read_row(row, transformations)]


def _read_row(row: Block, transformations: Transformations) -> list[Declared]:
    check_keys(row, fields.ROW)
    if len(row.text("data_flow_group") or "") > _MAX_GROUP:
        row.error("bad-name", "data_flow_group", f"The group's name has over {_MAX_GROUP} characters.", "Shorten it.")
    silver = row.key("silver_database_{env}")
    has_silver = row.has(silver)
    chained = has_silver and _silver_reads_source_details(row)
    declared = []
    if row.has("source_details") and not chained:
        declared += _read_bronze(row)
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
        if silver in row.members:
            message = f'"{silver}" is empty, so the row has no silver table.'
            row.warning("missing-environment", silver, message, "Fill it in, or remove the silver fields.")
        else:
            message = f'There is no "{silver}", so the row has no silver table.'
            row.warning("missing-environment", unused, message, "Add it, or remove the silver fields.")
    return declared


def _silver_reads_source_details(row: Block) -> bool:
    """Whether `source_details` names the table that silver reads, as in SDP-META's guide to chaining."""
    details = row.block("source_details")
    if (
        details is None
        or row.has("bronze_cdc_apply_changes_flows")
        or (row.text("source_format") or "delta").lower() != "delta"
    ):
        return False
    return not row.has("bronze_table") or source_table(details) == row.table_name(*_BRONZE_NAME)


def _warn_about_unused_bronze(row: Block) -> None:
    for name in (name for name in fields.ROW.names if name.startswith("bronze_")):
        if name not in (*_BRONZE_NAME, "bronze_table_path_{env}") and row.has(name):
            message = f'"{row.key(name)}" has no effect: without a source of its own, the row has no bronze table.'
            # Ignoring a merge or an access rule would give wrong or unprotected rows, so those are errors.
            serious = any(word in name for word in ("cdc_apply_changes_flows", "snapshot", "row_filter", "masks"))
            fix = 'Add "source_format" and "source_details", or move it to the row that defines the table.'
            row.report("error" if serious else "warning", "no-effect", row.at(name), message, fix)


def _read_bronze(row: Block) -> list[Declared]:
    if row.has("bronze_cdc_apply_changes_flows"):
        _note_unused(row, "bronze", "source_details")
        return _read_layer(row, "bronze", None)
    source = read_source(row, "bronze_reader_options", snapshots=_snapshot_hook(row, "bronze"))
    return _read_layer(row, "bronze", Flow(None, source, origin=row.origin) if source else None)


def _note_unused(row: Block, layer: str, name: str) -> None:
    for unused in filter(row.has, (name, f"{layer}_reader_options")):
        message = f'Beside "{layer}_cdc_apply_changes_flows", only its flows are read: "{row.key(unused)}" is not used.'
        row.scope.diagnostics.note("no-effect", row.at(unused), message)


def _snapshot_hook(row: Block, layer: str) -> Hook | None:
    return row.scope.hooks.find(row.text("data_flow_group") or "", f"{layer}_next_snapshot_and_version")


def _read_silver(row: Block, transformations: Transformations, chained: bool) -> list[Declared]:
    if row.has("silver_cdc_apply_changes_flows"):
        _note_unused(row, "silver", "silver_transformation_json_{env}")
        return _read_layer(row, "silver", None)
    is_snapshot, options = row.has("silver_apply_changes_from_snapshot"), row.block("silver_reader_options")
    hook = _snapshot_hook(row, "silver") if is_snapshot else None
    if chained:
        source = read_source(row, "silver_reader_options", default_format="delta")
    else:
        source = Source(
            "delta",
            table=row.table_name(*_BRONZE_NAME),
            path=None if row.has("source_details") else row.path("bronze_table_path_{env}"),
            options={} if is_snapshot else delta_options(options),
            origin=row.at("bronze_table"),
        )
    if source and hook:
        source = replace(source, reader=hook, options=row.options("silver_reader_options"))
        return _read_layer(row, "silver", Flow(None, source, origin=row.origin))
    if source and is_snapshot:
        source = replace(source, options=snapshot_options(options, "delta"))
    found = transformations.find(row)
    select, where = tuple(found.select), tuple(found.where)
    flow = Flow(None, source, select=select, where=where, origin=row.origin) if source else None
    file = next((at.file for at in (found.select | found.where).values()), None)
    return [
        replace(
            d,
            table=replace(d.table, transformation_file=file),
            places=d.places | found.select | found.where,
            whole=d.whole and found.whole,
        )
        for d in _read_layer(row, "silver", flow)
    ]


def _read_layer(row: Block, layer: Layer, own: Flow | None) -> list[Declared]:
    """The layer's table, and its quarantine table if it has one. `own` is the flow from the row's source."""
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
        origin=row.at(f"{layer}_table"),
        **read_fields(row, fields.ROW_FIELDS),
    )
    quarantine = _read_quarantine(row, table)
    table = replace(table, quarantine=quarantine.table.name if quarantine else None, sinks=read_sinks(row, layer))
    main = _with_settings(row, table, fields.TABLE_FIELDS, f"{layer}_table")
    for kind in ("cdc_apply_changes", "cdc_apply_changes_flows", "apply_changes_from_snapshot"):
        if cdc := row.block(f"{layer}_{kind}"):
            main.places.update({key: node.at for key, node in cdc.members.items()})
    if quarantine and main.table.row_filter and main.table.row_filter.policy and not quarantine.table.row_filter:
        message = f"The quarantine table does not inherit the row filter of {name}, so all its rows are readable."
        row.warning("security-field", f"{layer}_row_filter", message, f'Set "{layer}_quarantine_row_filter" too.')
    main = replace(main, rule_sources=rule_sources(row, layer))
    return [main, *([quarantine] if quarantine else [])] if name else []


def _read_quarantine(row: Block, owner: Table) -> Declared | None:
    layer = owner.layer
    database, table = f"{layer}_database_quarantine_{{env}}", f"{layer}_quarantine_table"
    rules = tuple(rule for rule in owner.expectations if rule.action.startswith("quarantine"))
    if not rules:
        names = (field.key(layer) for field in fields.QUARANTINE_FIELDS)
        if unused := next(filter(row.has, (table, *names)), None):
            message = f'"{row.key(unused)}" has no effect: without a quarantine rule, that table is not built.'
            row.warning("quarantine-target", unused, message, "Add an expect_or_quarantine rule, or remove the field.")
        return None
    if not (row.has(database) and row.has(table)):
        # The lakeflow engine takes bad rows out of the main table, so they would be lost. The other form copies them.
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
    flows = tuple(flow for flow in owner.flows if flow.is_input or rules[0].action == "quarantine")
    spec = replace(owner, name=name, flows=flows, expectations=rules, quarantine_of=owner.name, origin=row.at(table))
    return _with_settings(row, spec, fields.QUARANTINE_FIELDS, table)


def _with_settings(row: Block, table: Table, settings: Sequence[Field], name_key: str) -> Declared:
    """Gives a main table or a quarantine table the values of its fields."""
    table = replace(table, **read_fields(row, settings, table.layer))
    keys = {field.spec: field.key(table.layer) for field in settings if field.spec}
    check_layout(row, table, keys["partition_columns"], keys["cluster_by"], keys["cluster_by_auto"])
    places = {attribute: row.at(key) for attribute, key in keys.items() if row.has(key)}
    return Declared(table, places, written=row.text(name_key) or "")


def check_layout(row: Block, table: Table, partitions: str, cluster_by: str, auto: str) -> None:
    """Checks partitioning and clustering. The last three arguments are the keys of those settings in `row`."""
    clustering = cluster_by if table.cluster_by else auto if table.cluster_by_auto else None
    if clustering and table.partition_columns:
        row.exclusive(partitions, clustering)
    if table.cluster_by and ZORDER in table.properties:
        message = f'"{cluster_by}" and the property {ZORDER} exclude each other.'
        row.error("conflicting-settings", cluster_by, message, "Remove the property.")
    if len(table.cluster_by) > 4:
        row.error("bad-value", cluster_by, "Delta clusters by at most four columns.", "Name fewer.")
    if table.cluster_by_auto:
        message = "Only Databricks chooses clustering columns by itself (`cluster_by_auto`)."
        row.scope.diagnostics.note("databricks-only", row.at(auto), message)
