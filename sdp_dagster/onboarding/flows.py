"""The CDC blocks and append flows of one layer of a row."""

from dataclasses import replace

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.sources.reading import read_source
from sdp_dagster.project.diagnostics import quoted, shown
from sdp_dagster.project.documents.block import Block
from sdp_runtime.spec import Cdc, Flow
from sdp_runtime.spec.formats import format_of


def read_flows(row: Block, layer: str, own: Flow | None) -> tuple[Flow, ...]:
    """`own` is the flow from the row's source."""
    single, several, snapshot, appends = (
        f"{layer}_{name}"
        for name in ("cdc_apply_changes", "cdc_apply_changes_flows", "apply_changes_from_snapshot", "append_flows")
    )
    row.exclusive(single, several, snapshot)
    if row.has(appends) and (merging := next(filter(row.has, (single, several, snapshot)), None)):
        message = f'"{appends}" and "{merging}" cannot feed one table.'
        row.error("conflicting-settings", appends, message, "Append into a bronze table, and merge that into silver.")
    if own and layer == "bronze" and format_of(own.source).gives_snapshots != row.has(snapshot):
        message = f'"{snapshot}" and the source format snapshot work only together.'
        row.error("conflicting-settings", snapshot, message, "Set both, or neither.")

    flows = [own] if own else []
    if block := row.block(single):
        fields.check_keys(block, fields.CDC)
        cdc, name, once = read_cdc(block), block.text("flow_name"), block.flag("once")
        flows = [replace(flow, kind="cdc", cdc=cdc, name=name, once=once) for flow in flows]
    elif block := row.block(snapshot):
        fields.check_keys(block, fields.SNAPSHOT)
        cdc = read_cdc(block, sequenced=False)
        flows = [replace(flow, kind="snapshot", cdc=cdc, origin=block.origin) for flow in flows]
    elif block := row.block(several):
        fields.check_keys(block, fields.CDC_FLOWS)
        block.require("flows")
        cdc = read_cdc(block)
        named = (_named_flow(item, fields.CDC_FLOW) for item in block.blocks("flows"))
        flows = [replace(flow, kind="cdc", cdc=cdc) for flow in named if flow]
    transform = row.scope.hooks.find(row.text("data_flow_group") or "", f"{layer}_custom_transform_func")
    # A snapshot hook takes the place of the whole input view.
    flows = [
        flow if flow.kind == "snapshot" and flow.source.reader else replace(flow, transform=transform) for flow in flows
    ]
    flows += filter(None, (_append_flow(block) for block in row.blocks(appends)))

    by_name: dict[str, Flow] = {}
    for flow in flows:
        if (other := by_name.setdefault((flow.name or "").lower(), flow)) is not flow:
            message = f"The flow name {quoted(flow.name or '')} is also at {shown(other.origin)}."
            row.report("error", "duplicate-name", flow.origin, message, "Rename one: checkpoints follow the name.")
    return tuple(flows)


def _append_flow(block: Block) -> Flow | None:
    flow = _named_flow(block, fields.APPEND_FLOW)
    if block.flag("create_streaming_table"):
        message = "An append flow feeds its row's table. `create_streaming_table: true` makes no second one."
        block.scope.diagnostics.note("no-effect", block.at("create_streaming_table"), message)
    if flow and flow.once:
        flow = replace(flow, source=format_of(flow.source).read_once(flow.source))
    return flow and replace(flow, comment=block.text("comment", prose=True), spark_conf=block.options("spark_conf"))


def _named_flow(block: Block, known: fields.Fields) -> Flow | None:
    fields.check_keys(block, known)
    named, source = block.require("name"), read_source(block, "reader_options")
    if not named or source is None:
        return None
    if format_of(source).gives_snapshots:
        message = "A snapshot cannot be one of several flows."
        block.error("conflicting-settings", "source_format", message, "Give it a row of its own.")
    return Flow(
        block.text("name"),
        source,
        primary=False,
        select=tuple(block.expressions("select_exp", select=True)),
        where=tuple(block.expressions("where_clause")),
        once=block.flag("once"),
        origin=block.origin,
    )


def read_cdc(block: Block, sequenced: bool = True) -> Cdc:
    block.require("scd_type")
    for name in ("keys", "sequence_by") if sequenced else ("keys",):
        if block.require(name) and not block.columns(name):
            block.error("missing-field", name, f'"{name}" names no column.', "Add one.")
    for pair in fields.CDC_COLUMN_LISTS:
        block.exclusive(*pair)
    lists = {name: block.columns(name) for pair in fields.CDC_COLUMN_LISTS for name in pair}
    narrowed = next((name for name in fields.CDC_COLUMN_LISTS[2] if lists[name]), None)
    ignore_nulls = block.flag("ignore_null_updates")
    if narrowed and block.has("ignore_null_updates") and not ignore_nulls:
        message = f'"{narrowed}" asks to ignore NULLs, and "ignore_null_updates" is false.'
        block.error("conflicting-settings", narrowed, message, "Remove one.")
    cdc = Cdc(
        keys=block.columns("keys"),
        scd_type=2 if block.choice("scd_type", ("1", "2")) == "2" else 1,
        sequence_by=block.columns("sequence_by"),
        apply_as_deletes=block.predicate("apply_as_deletes"),
        apply_as_truncates=block.predicate("apply_as_truncates"),
        where=block.predicate("where"),
        ignore_null_updates=ignore_nulls or narrowed is not None,
        origin=block.origin,
        **lists,
    )
    if cdc.scd_type == 2 and cdc.apply_as_truncates:
        message = '"apply_as_truncates" works only with SCD type 1.'
        block.error("conflicting-settings", "apply_as_truncates", message, "Remove it, or set scd_type to 1.")
    for name in fields.CDC_COLUMN_LISTS[1]:
        if lists[name] and block.text("scd_type") == "1":
            block.warning(
                "no-effect", name, f'"{name}" has no effect with SCD type 1.', "Remove it, or set scd_type to 2."
            )
    if any("(" in part for part in cdc.sequence_by):
        block.error("bad-value", "sequence_by", '"sequence_by" takes columns, not an expression.', 'Write "a,b".')
        cdc = replace(cdc, sequence_by=())
    kept, left_out = {c.lower() for c in cdc.column_list}, {c.lower() for c in cdc.except_column_list}
    for key in cdc.keys:
        if key.lower() in left_out or (kept and key.lower() not in kept):
            name = "column_list" if kept else "except_column_list"
            block.error("conflicting-settings", name, f'"{name}" leaves out the key {quoted(key)}.', "Keep the key.")
    return cdc
