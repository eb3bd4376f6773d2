"""Lines up the flows, sources and lists of two specs."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from sdp_dagster.project.expressions.sql import canonical
from sdp_dagster.project.lineage import tables as lineage
from sdp_dagster.project.lineage.columns import MORE
from sdp_dagster.project.settings.paths import is_remote
from sdp_runtime.spec import Flow, Source, Table
from sdp_runtime.spec.formats import format_of


def paired(old: Table, new: Table) -> list[tuple[Flow | None, Flow | None]]:
    """Flows are matched by name, as their checkpoints are. What is left over is matched by source."""
    before = {None if flow.primary else flow.name: flow for flow in old.flows}
    after = {None if flow.primary else flow.name: flow for flow in new.flows}
    gone = [flow for key, flow in before.items() if key not in after]
    pairs: list[tuple[Flow | None, Flow | None]] = []
    for key, flow in after.items():
        twin = before.get(key) or next((other for other in gone if shares_rows(other, flow)), None)
        gone = [other for other in gone if other is not twin]
        pairs.append((twin, flow))
    return [*pairs, *((flow, None) for flow in gone)]


def matched(old: Table, new: Table) -> list[tuple[Flow, Flow]]:
    return [(before, after) for before, after in paired(old, new) if before and after]


def is_same_source(old: Source, new: Source) -> bool:
    def identity(source: Source) -> object:
        topic = [{part.strip() for part in value.split(",")} for value in format_of(source).identity(source)]
        own = (source.reader is not None, source.details, format_of(source).is_topic and bool(source.path))
        return source.format, source.table, source.data_format, source.flag("readChangeFeed"), topic, own

    if identity(old) != identity(new) or old.table or not (old.path and new.path):
        return identity(old) == identity(new)
    if (folders := _named_folders(old.path.written)) and _named_folders(new.path.written) not in ([], folders):
        return False
    # A relative path changes with its file's place, and still means the same folder.
    relative = not all(is_remote(p.written) or p.written.startswith("/") for p in (old.path, new.path))
    return _root(old.path.written) == _root(new.path.written) or (
        relative and old.path.resolved.rstrip("/") == new.path.resolved.rstrip("/")
    )


def shares_rows(old: Flow, new: Flow) -> bool:
    """A stream's rows are those of its source, whatever it joins."""
    before, after = (flow.sources if flow.is_batch_query else [f.source for f in flow.inlets] for flow in (old, new))
    return any(_may_overlap(a, b) for a in before for b in after)


def _may_overlap(old: Source, new: Source) -> bool:
    """Whether one source may have rows that the other has too."""
    if old.table or new.table or not (old.path and new.path):
        return is_same_source(old, new)
    for a, b in ((old.path.written, new.path.written), (old.path.resolved, new.path.resolved)):
        starts = sorted(re.split(r"[*?\[{]", posixpath.normpath(path) + "/")[0] for path in (a, b))
        if starts[1].startswith(starts[0]):
            return old.data_format == new.data_format
    return False


def _named_folders(path: str) -> list[str]:
    """Those below a wildcard, as in `landing/*/orders`."""
    return [part for part in pattern(path).split("/") if part and not pattern(part)]


def expressions(flow: Flow) -> dict[str, str]:
    """A select by column name, since a table's columns keep their order."""
    found = {}
    for step in lineage.select_steps(flow, {}):
        name = ", ".join(column.name.lower() for column in step.gives if column != MORE)
        found[name or canonical(step.text, True).partition("\n")[0]] = canonical(step.text, True)
    return found


def _root(path: str) -> str:
    """The folder above any wildcard, to which a checkpoint belongs."""
    return posixpath.normpath(re.sub(r"[^/]*[*?\[{].*", "", path.removeprefix("dbfs:"), flags=re.DOTALL))


def pattern(path: str) -> str:
    return found[0].rstrip("/") if (found := re.search(r"[^/]*[*?\[{].*", path, re.DOTALL)) else ""


def shown_source(source: Source) -> str:
    if source.reader:
        return f"what {source.reader} reads{f' from {source.path.written}' if source.path else ''}"
    if source.table:
        return f"the change feed of {source.table}" if source.flag("readChangeFeed") else source.table
    if source.path:
        return f"{source.data_format or source.format} files in {source.path.written}"
    return " ".join([source.format, *filter(None, format_of(source).identity(source))])


def label(flow: Flow) -> str:
    return f"The flow {flow.name}" if flow.name else "Its flow"


def list_change(what: str, old: Iterable[str], new: Iterable[str], ordered: bool = False) -> Iterator[str]:
    before, after = ([name.lower().replace("`", "") for name in names] for names in (old, new))
    if before != after if ordered else set(before) != set(after):
        yield f"Its {what} changed from [{', '.join(before)}] to [{', '.join(after)}]."


def edits(old: Mapping[str, object], new: Mapping[str, object], subject: Callable[[str], str]) -> Iterator[str]:
    for name in {**new, **old}:
        if name not in old or name not in new:
            yield f"{subject(name)} was {'added' if name in new else 'removed'}."
        elif old[name] != new[name]:
            yield f"{subject(name)} changed."
