"""Edits that apply to new rows only, and those that change no row."""

from collections.abc import Iterator
from dataclasses import replace

from sdp_dagster.changes.matching import (
    edits,
    expressions,
    is_same_source,
    label,
    matched,
    paired,
    pattern,
    shares_rows,
    shown_source,
)
from sdp_dagster.changes.settings import flow_edits, table_edits
from sdp_dagster.project.diagnostics import quoted
from sdp_dagster.project.expressions.ddl import canonical_type, comments
from sdp_dagster.project.expressions.sql import canonical, columns_used
from sdp_dagster.project.lineage import tables as lineage
from sdp_runtime.spec import Flow, Hook, Sink, Source, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.quoting import identifier

_ACTIONS = {"quarantine_copy": "quarantine"}


def forward_changes(old: Table, new: Table) -> list[str]:
    reasons = list(dict.fromkeys([*_rules(old, new), *_flows(old, new), *_rows(old, new), *_sinks(old, new)]))
    if new.is_view:
        # A view needs no full refresh, because each run replaces its rows.
        reasons += table_edits(old, new, "full_refresh")
        reasons += ["It became private." if new.private else "It became public."] if old.private != new.private else []
        reasons += ["Its next run computes all its rows again."] if reasons else []
    if reasons and new.is_snapshot:
        reasons.append("Its next snapshot is read the new way, and so changes or deletes stored rows that now differ.")
    return reasons


def metadata_changes(old: Table, new: Table) -> Iterator[str]:
    yield from table_edits(old, new, "metadata")
    yield from ["Its data_flow_id changed."] if old.flow_id != new.flow_id else []
    yield from ["Its layer changed."] if old.layer != new.layer else []
    if old.row_filter != new.row_filter and any(t.row_filter and t.row_filter.policy for t in (old, new)):
        yield (
            "Its access policy changed."
            if new.row_filter and new.row_filter.policy
            else "Its access policy was removed."
        )
    for before, after in matched(old, new):
        yield from flow_edits(before, after, "metadata")
        schemas = before.source.schema, after.source.schema
        if schemas[0] and schemas[1] and schemas[0].ddl != schemas[1].ddl:
            was, now = comments(schemas[0].ddl), comments(schemas[1].ddl)
            yield from (f"The comment of {name} changed." for name in was if was[name] != now.get(name, was[name]))


def _rules(old: Table, new: Table) -> Iterator[str]:
    def described(table: Table) -> dict[str, object]:
        return {
            f"{_ACTIONS.get(rule.action, rule.action)} rule {quoted(rule.name)}": (
                rule.action,
                canonical(rule.condition),
            )
            for rule in table.expectations
        }

    yield from edits(described(old), described(new), lambda name: f"The {name}")
    was, now = ({(r.action, canonical(r.condition)) for r in t.checks if "quarantine" in r.action} for t in (old, new))
    if old.quarantine and was - now:
        yield f"If that is looser, `sdp-dagster replay` moves the rows of {old.quarantine} that pass now into it."
    if old.quarantine != new.quarantine:
        yield f"Its quarantine table is now {new.quarantine}." if new.quarantine else "It has no quarantine table now."


def _flows(old: Table, new: Table) -> Iterator[str]:
    for before, after in paired(old, new):
        if before is None or after is None:
            yield from _added(after, old) if after else ()
            yield from [f"{label(before)} was removed. Its rows stay."] if before else []
            continue
        yield from _reading(before.source, after.source)
        yield from _query(before, after) if before.query or after.query else _columns(before, after)
        if not (before.query or after.query) and set(map(canonical, before.where)) != set(map(canonical, after.where)):
            yield f"Its filter changed from {_shown(before.where)} to {_shown(after.where)}."
        yield from _hook(before.transform, after.transform)
        yield from _hook(before.source.reader, after.source.reader)
        yield from flow_edits(before, after, "forward")


def _query(old: Flow, new: Flow) -> Iterator[str]:
    if not (old.query and new.query):
        yield f"{label(new)} is now defined {'by a query' if new.query else 'by a row of an onboarding file'}."
    elif old.query.version != new.query.version:
        what = "function" if new.function else "query"
        yield f"The {what} of the flow {new.name} changed." if new.name else f"Its {what} changed."
        # Only the plainer edits to them can be seen in Python.
        if new.function and new.cdc:
            yield f"If that computes {' or '.join(new.cdc.identifying)} in another way, it needs a full refresh."
    elif len(old.query.reads) == len(new.query.reads):
        for before, after in zip(old.query.reads, new.query.reads, strict=True):
            if before and after and not (after.table or is_same_source(before, after)):
                yield f"It now reads {shown_source(after)}."
            yield from _reading(before, after) if before and after else ()


def _hook(old: Hook | None, new: Hook | None) -> Iterator[str]:
    if old and new and (old.function, old.version) != (new.function, new.version):
        yield f"The hook {new} changed."
    elif bool(old) != bool(new):
        yield f"The hook {old or new} was {'added' if new else 'removed'}."


def _columns(old: Flow, new: Flow) -> Iterator[str]:
    was, now = expressions(old), expressions(new)
    new_texts = {column.name.lower(): step.text for step in lineage.select_steps(new, {}) for column in step.gives}
    star_was, star_now = (next((name for name in found if name.startswith("*")), None) for found in (was, now))
    if star_was != star_now:
        before, after = (star or "a list of columns" for star in (star_was, star_now))
        yield f"It now selects {after}, and no longer {before}. A column that it leaves out has NULL in new rows."
        # What the one side names and only copies, the other side's star covers.
        was, now = (
            {
                n: text
                for n, text in own.items()
                if n != star and not (covers and text == canonical(identifier(n), True))
            }
            for own, star, covers in ((was, star_was, star_now), (now, star_now, star_was))
        )
    for step in lineage.select_steps(new, {}):
        name = ", ".join(column.name.lower() for column in step.gives)
        if name and name in was and was.pop(name) != now.pop(name, None):
            unsure = "" if step.gives[0].type else " If that changes its type, the table stops for a full refresh."
            yield f"The column {name} is now {quoted(step.text)}.{unsure}"
    yield from edits(was, now, lambda name: f"The column {name}")
    for added in (name for name in now if name not in was):
        used = [path[0].lower() for path in columns_used(new_texts.get(added, "1"), select=True)]
        if len(used) == 1 and used[0] in was.keys() - now.keys():
            yield f"To keep the old values in it: `sdp-dagster rename PATH TABLE.{used[0]} TABLE.{added}`."


def _shown(conditions: tuple[str, ...]) -> str:
    return " AND ".join(map(quoted, conditions)) or "none"


def _added(flow: Flow, old: Table) -> Iterator[str]:
    yield f"{label(flow)} was added. It reads its source from the start."
    if twin := next((other for other in old.flows if shares_rows(other, flow)), None):
        yield f"{label(twin)} has read that source too, so rows may be written twice."


def _reading(old: Source, new: Source) -> Iterator[str]:
    def options(source: Source) -> dict[str, object]:
        found: dict[str, object] = {k.lower(): v for k, v in {**source.options, **source.option_paths}.items()}
        return {key: value for key, value in found.items() if key != "cloudfiles.schemahints"}

    spelled = {key.lower(): key for source in (old, new) for key in (*source.options, *source.option_paths)}
    # Never their values, which may be credentials.
    yield from edits(options(old), options(new), lambda key: f"The reader option {spelled[key]}")
    hints = [{".".join(hint.path).lower(): canonical_type(hint.type) for hint in s.hints} for s in (old, new)]
    for text in edits(hints[0], hints[1], lambda name: f"The schema hint for {name}"):
        yield f"{text} If the column has had another type, the table stops for a full refresh."
    if old.schema and new.schema:
        fields = [{field.name.lower(): field.type for field in schema.fields} for schema in (old.schema, new.schema)]
        yield from edits(fields[0], fields[1], lambda name: f"The source column {name}")
        if fields[0].keys() == fields[1].keys() and list(fields[0]) != list(fields[1]):
            yield "The DDL file has its columns in another order. The table keeps its own order."
            if new.data_format == "csv":
                yield "CSV files without a header are read in the new order."
    elif old.schema or new.schema:
        how = "given by a DDL file" if new.schema else "inferred"
        yield f"Its schema is now {how}. If a column has had another type, the table stops for a full refresh."
    yield from format_of(new).edit_notes(old, new)
    if any(
        old.option(name) != new.option(name) for name in ("startingOffsets", "startingVersion", "startingTimestamp")
    ):
        yield "Where it starts matters only to a first run or a full refresh."
    if old.table != new.table and new.table:
        yield f"It now reads {new.table}."
    if old.metadata != new.metadata:
        yield "Its `source_metadata` changed."
    if old.path and new.path and not new.table and pattern(old.path.written) != pattern(new.path.written):
        yield f"It now reads the files that match {new.path.written}."


def _rows(old: Table, new: Table) -> Iterator[str]:
    if old.session.ansi != new.session.ansi:
        yield f"ANSI mode was turned {'on' if new.session.ansi else 'off'}."
    if old.session.timezone != new.session.timezone:
        yield f"The time zone changed from {old.session.timezone} to {new.session.timezone}."
    if (old.columns, old.generated, old.identities) != (new.columns, new.generated, new.identities):
        yield "Its column list changed."
    was, now = ({column.name: column for column in table.audit} for table in (old, new))
    yield from edits(was, now, lambda name: f"The audit column {name}")
    yield from table_edits(old, new, "forward")


def _sinks(old: Table, new: Table) -> Iterator[str]:
    def settled(sink: Sink) -> Sink:
        select = tuple(canonical(text, True) for text in sink.select)
        return replace(sink, select=select, where=tuple(map(canonical, sink.where)))

    was, now = ({sink.name: settled(sink) for sink in table.sinks} for table in (old, new))
    yield from edits(was, now, lambda name: f"The sink {name}")
    for name in (name for name in now if name in was and _destination(was[name]) != _destination(now[name])):
        yield f"The new destination of the sink {name} gets only new rows. For all that the source holds, rename it."
    for name in (name for name in now if name not in was):
        yield f"The sink {name} gets all that the source still holds, also rows that it got under another name."


def _destination(sink: Sink) -> object:
    return sink.format, sink.table, sink.path, format_of(sink).subject(sink)
