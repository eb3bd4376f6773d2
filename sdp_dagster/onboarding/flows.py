"""Reads the flows of one layer of a row: its CDC or snapshot block, and its append flows."""

from dataclasses import replace

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.blocks import check_keys, read_fields
from sdp_dagster.onboarding.field_types import Fields
from sdp_dagster.onboarding.sources.reading import read_source
from sdp_dagster.project.diagnostics import quoted, shown
from sdp_dagster.project.reading.block import Block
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
        cdc, name, once = read_cdc(block), block.text("flow_name"), block.flag("once")
        flows = [replace(flow, kind="cdc", cdc=cdc, name=name, once=once) for flow in flows]
    elif block := row.block(snapshot):
        cdc = read_cdc(block, fields.SNAPSHOT)
        flows = [replace(flow, kind="snapshot", cdc=cdc, origin=block.origin) for flow in flows]
    elif block := row.block(several):
        cdc = read_cdc(block, fields.CDC_FLOWS)
        named = (_named_flow(item, fields.CDC_FLOW) for item in block.blocks("flows"))
        flows = [replace(flow, kind="cdc", cdc=cdc) for flow in named if flow]
    transform = row.scope.hooks.find(row.text("data_flow_group") or "", f"{layer}_custom_transform_func")
    # As in SDP-META, the snapshots that a hook gives do not pass through the transform hook.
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
    return flow


def _named_flow(block: Block, known: Fields) -> Flow | None:
    check_keys(block, known)
    source = read_source(block, "reader_options")
    if source is None or not block.has("name"):
        return None
    if format_of(source).gives_snapshots:
        message = "A snapshot cannot be one of several flows."
        block.error("conflicting-settings", "source_format", message, "Give it a row of its own.")
    return Flow(block.text("name"), source, primary=False, origin=block.origin, **read_fields(block, known.members))


def read_cdc(block: Block, known: Fields = fields.CDC) -> Cdc:
    """Reads a block of CDC settings, whose keys `known` lists."""
    check_keys(block, known)
    given = read_fields(block, fields.CDC_FIELDS)
    for name in ("keys", "sequence_by"):
        if given.get(name) == ():
            block.error("missing-field", name, f'"{name}" names no column.', "Add one.")
    for pair in fields.CDC_COLUMN_LISTS:
        block.exclusive(*pair)
    # A list of the columns in which to ignore NULLs also turns that on.
    if narrowed := next(filter(given.get, fields.CDC_COLUMN_LISTS[2]), None):
        if not given.get("ignore_null_updates", True):
            message = f'"{narrowed}" asks to ignore NULLs, and "ignore_null_updates" is false.'
            block.error("conflicting-settings", narrowed, message, "Remove one.")
        given["ignore_null_updates"] = True
    scd_type = given.pop("scd_type", None)
    cdc = Cdc(given.pop("keys", ()), 2 if scd_type == "2" else 1, origin=block.origin, **given)
    if cdc.scd_type == 2 and cdc.apply_as_truncates:
        message = '"apply_as_truncates" works only with SCD type 1.'
        block.error("conflicting-settings", "apply_as_truncates", message, "Remove it, or set scd_type to 1.")
    for name in filter(given.get, fields.CDC_COLUMN_LISTS[1] if scd_type == "1" else ()):
        block.warning("no-effect", name, f'"{name}" has no effect with SCD type 1.', "Remove it, or set scd_type to 2.")
    if any("(" in part and "`" not in part for part in cdc.sequence_by):
        block.error("bad-value", "sequence_by", '"sequence_by" takes columns, not an expression.', 'Write "a,b".')
        cdc = replace(cdc, sequence_by=())
    kept, left_out = {c.lower() for c in cdc.column_list}, {c.lower() for c in cdc.except_column_list}
    for key in cdc.keys:
        if key.lower() in left_out or (kept and key.lower() not in kept):
            name = "column_list" if kept else "except_column_list"
            block.error("conflicting-settings", name, f'"{name}" leaves out the key {quoted(key)}.', "Keep the key.")
    return cdc
