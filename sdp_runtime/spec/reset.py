"""When a table has to start over, and which tables must start over with it."""

from collections.abc import Collection, Mapping

from sdp_runtime.spec.model import Table

_CDC_LAYOUT = ("keys", "sequence_by", "scd_type", "track_history_column_list", "track_history_except_column_list")


def reset_reasons(applied: Table, wanted: Table) -> list[str]:
    """Edits after which new rows cannot join the stored ones."""
    before, after = _layout(applied), _layout(wanted)
    if bool(applied.cdc) != bool(wanted.cdc):
        return [f"CDC was turned {'on' if wanted.cdc else 'off'}"]
    return [f"{k} changed from [{before[k]}] to [{v}]" for k, v in after.items() if before[k] != v]


def _layout(table: Table) -> dict[str, str]:
    layout = {"partition columns": ", ".join(table.partition_columns).lower()}
    for name in _CDC_LAYOUT if table.cdc else ():
        value = getattr(table.cdc, name)
        items = [str(value)] if name == "scd_type" else [item.lower() for item in value]
        layout[name] = ", ".join(items if name == "sequence_by" else sorted(items))
    return layout


def reset_together(tables: Mapping[str, Table], names: Collection[str]) -> list[Table]:
    """The named tables, their quarantine tables and all that stream from them. Takes parents first."""
    owners = {tables[name].owner for name in names}
    for table in tables.values():
        if any(parent in tables and tables[parent].owner in owners for parent in table.upstream):
            owners.add(table.owner)
    return [table for table in tables.values() if table.owner in owners]
