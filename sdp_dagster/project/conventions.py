"""What `conventions: medallion` supplies. It goes into the specs, so both engines and the exports have it."""

from dataclasses import replace

from sdp_dagster.onboarding.rows import ZORDER
from sdp_dagster.project.expressions import sql
from sdp_dagster.project.lineage.queries import aliases
from sdp_dagster.project.reading.declared import Declared
from sdp_dagster.project.settings.models import Settings
from sdp_runtime.lakeflow.plan import strict
from sdp_runtime.spec import AuditColumn, Table
from sdp_runtime.spec.model import AUDIT_FLAG, AUDIT_NAMES, AUDIT_SYSTEM, AUDIT_TIME
from sdp_runtime.spec.quoting import literal

_FEED = {"delta.enableChangeDataFeed": "true"}
_PROPERTIES = {"bronze": {}, "silver": _FEED | {"delta.enableRowTracking": "true"}, "gold": _FEED}


def supplied(declared: list[Declared], settings: Settings) -> list[Declared]:
    """Takes parents first."""
    tables: dict[str, Table] = {}
    # By table, its audit columns: those that were supplied, and those that a DDL file or a select has.
    made: dict[str, set[str]] = {}
    owned: dict[str, set[str]] = {}
    systems: dict[str, set[str]] = {}
    for table in (item.table for item in declared):
        inherited = {system for name in table.upstream for system in systems.get(name, ())}
        systems[table.name] = {table.source_system} if table.source_system else inherited
        domain = settings.groups[table.group].domain if table.group in settings.groups else None
        defaults = {"quality": table.layer, **({"domain": domain} if domain else {}), **_PROPERTIES[table.layer]}
        given = {name.lower() for name in table.properties}
        is_laid_out = table.cluster_by or table.partition_columns or ZORDER in table.properties
        from_parents = {column for name in table.upstream for column in made.get(name, ())}
        tables[table.name] = replace(
            table,
            comment=table.comment or _comment(table),
            properties={k: v for k, v in defaults.items() if k.lower() not in given} | dict(table.properties),
            cluster_by_auto=table.cluster_by_auto or not (is_laid_out or table.is_view),
            audit=_audit(table, from_parents, ", ".join(sorted(systems[table.name])) or "unknown"),
        )
        own = {f.name.lower() for source in table.sources if source.schema for f in source.schema.fields}
        own |= computed_columns(table) | {column for name in table.upstream for column in owned.get(name, ())}
        owned[table.name] = own.intersection(AUDIT_NAMES)
        made[table.name] = (from_parents | {column.name for column in tables[table.name].audit}) - own
    return [replace(item, table=tables[item.table.name]) for item in declared]


def computed_columns(table: Table) -> set[str]:
    """Those that its selects or queries name themselves."""
    selected = (name for flow in table.flows for text in flow.select for name in sql.selected(text).names)
    queried = (name for flow in table.flows if flow.query for name in aliases(flow.query))
    return {name.lower() for name in (*selected, *queried)}


def _comment(table: Table) -> str:
    if table.quarantine_of:
        return f"The quarantined rows of {table.quarantine_of}."
    return f"{table.layer.capitalize()} {'view' if table.is_view else 'table'} of the group {table.group}."


def _audit(table: Table, inherited: set[str], system: str) -> tuple[AuditColumn, ...]:
    """A time or a flag that was supplied to another table, and only comes along, says nothing about this one."""
    stale = inherited - computed_columns(table)
    columns = [
        AuditColumn(AUDIT_TIME, "CURRENT_TIMESTAMP()", AUDIT_TIME in stale),
        AuditColumn(AUDIT_SYSTEM, literal(system)),
    ]
    if table.layer == "silver" and not table.quarantine_of:
        columns.insert(0, AuditColumn(AUDIT_FLAG, _flag(table), AUDIT_FLAG in stale))
    left_out = {name.lower() for name in table.cdc.except_column_list} if table.cdc else set()
    return tuple(column for column in columns if column.name not in left_out)


def _flag(table: Table) -> str:
    rules = sorted((rule for rule in table.expectations if rule.action == "warn"), key=lambda rule: rule.name)
    broken = ", ".join(f"IF({strict(rule.condition)}, NULL, {literal(rule.name)})" for rule in rules)
    return f"COALESCE(NULLIF(CONCAT_WS(',', {broken}), ''), 'CLEAN')" if rules else "'CLEAN'"
