"""Reports column names that cannot exist."""

from collections.abc import Iterable

from sdp_dagster.onboarding import lineage, sql
from sdp_dagster.onboarding.ddl import struct_fields
from sdp_dagster.onboarding.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.onboarding.fields import CDC_COLUMN_LISTS
from sdp_dagster.onboarding.lineage import MORE, Column, Columns
from sdp_dagster.onboarding.rows import Declared
from sdp_runtime.spec import Cdc, Flow, Location


class ColumnChecker:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self.tables: dict[str, Columns] = {}

    def check(self, declared: Declared) -> None:
        """Takes parents first."""
        table = declared.table
        # A quarantine table has its owner's flows.
        for flow in table.flows if declared.whole and not table.quarantine_of else ():
            view = self._view(declared, flow)
            for rule in table.checks:
                if flow.primary or rule.action != "quarantine_copy":
                    what = f"The rule {quoted(rule.name)} of {table.name}"
                    self._require(view, sql.columns_used(rule.condition), rule.origin, what)
            if flow.cdc:
                self._check_cdc(declared, flow.cdc, view)
        known = lineage.table_columns(table, self.tables) if declared.whole else lineage.keyed([MORE])
        self.tables[table.name] = known
        for label in ("partition_columns", "cluster_by"):
            names = getattr(table, label)
            self._require(known, names, declared.at(label), f"The {label.replace('_', ' ')} setting of {table.name}")
            for name in names:
                if name.lower() in known and known[name.lower()].type.startswith(("array", "map", "struct")):
                    message = f"{table.name} cannot be laid out by {quoted(name)}, which is not a simple value."
                    self._diagnostics.error("bad-value", declared.at(label), message, "Choose another column.")

    def _view(self, declared: Declared, flow: Flow) -> Columns:
        source = lineage.source_columns(flow.source, self.tables)
        what = f"The transformation of {declared.table.name}"
        view: Columns = {}
        for step in lineage.select_steps(flow, source):
            at = declared.at(step.text)
            self._require(step.visible, sql.columns_used(step.text, select=True), at, what)
            self._require(source, sql.selected(step.text).star_except or (), at, what)
            for column in step.gives:
                if column.name.lower() in view and column != MORE:
                    message = f"{what} gives the column {quoted(column.name)} twice."
                    self._diagnostics.error("duplicate-name", at, message, "Rename one, or write `* EXCEPT (column)`.")
                view[column.name.lower()] = column
        for text in flow.where:
            # A filter can still use a column that the select left out.
            self._require(source | view, sql.columns_used(text), declared.at(text), what)
        return view

    def _check_cdc(self, declared: Declared, cdc: Cdc, view: Columns) -> None:
        uses = {name: getattr(cdc, name) for pair in CDC_COLUMN_LISTS for name in pair}
        uses |= {"keys": cdc.keys, "sequence_by": cdc.sequence_by}
        for name in ("apply_as_deletes", "apply_as_truncates", "where"):
            uses[name] = sql.columns_used(getattr(cdc, name) or "true")
        for name, columns in uses.items():
            self._require(view, columns, declared.at(name), f'"{name}" of {declared.table.name}')

    def _require(self, known: Columns, names: Iterable[str | tuple[str, ...]], at: Location, what: str) -> None:
        for name in names:
            # A listed name with a dot is a column of that name, or a path into a struct.
            path = name if isinstance(name, tuple) else (name,) if name.lower() in known else name.split(".")
            level = known
            for part in path:
                if not level or part == "*" or (MORE.name in level and part.lower() not in level):
                    break
                if part.lower() not in level:
                    choices = [column.name for column in level.values()]
                    near = closest(part, choices)
                    fix = f'Did you mean "{near}"?' if near else f"The columns are: {', '.join(choices[:30])}."
                    message = f"{what} uses {quoted('.'.join(path))}, which is not a column there."
                    self._diagnostics.error("unknown-column", at, message, fix)
                    break
                level = lineage.keyed(Column(f.name, f.type) for f in struct_fields(level[part.lower()].type))
