"""Reads a row filter, which is a predicate or Unity Catalog's `ROW FILTER function ON (columns)`."""

from sdp_dagster.project.diagnostics import quoted
from sdp_dagster.project.expressions import sql
from sdp_dagster.project.reading.block import Block
from sdp_runtime.spec import RowFilter

_MAX_LENGTH = 2000


def read_row_filter(row: Block, field: str) -> RowFilter | None:
    text = row.text(field)
    if text is None:
        return None
    if len(text) > _MAX_LENGTH:
        row.error("limit", field, f'"{field}" is longer than {_MAX_LENGTH} characters.', "Shorten it.")
        return None
    words = text.upper().split()
    if words[:2] != ["ROW", "FILTER"] and words[:3] != ["WITH", "ROW", "FILTER"]:
        if (predicate := row.predicate(field)) and sql.has_subquery(predicate):
            row.error("bad-sql", field, f'"{field}" has a subquery.', "Use only the row's own columns.")
        return RowFilter(predicate, policy=False) if predicate else None
    text = text[4:].lstrip() if words[0] == "WITH" else text
    if sql.policy_columns(text) is None:
        fix = "Write ROW FILTER catalog.schema.function ON (columns), without backticks, comments or `;`."
        row.error("bad-sql", field, f'{quoted(text)} in "{field}" is not a row filter clause.', fix)
        return None
    project = row.scope.project
    if not project.capabilities.has_catalog and not project.target.ignore_access_policies:
        message = f'Only Unity Catalog enforces the policy in "{field}". On Spark, every row would be readable.'
        row.error("security-field", field, message, "To accept that, set `ignore_access_policies: true` in the target.")
    return RowFilter(text, policy=True)
