"""The external assets at a project's edges: folders, topics and other sources, and sinks."""

from collections import Counter
from collections.abc import Collection

import dagster as dg

from sdp_dagster.assets.lineage import column_metadata
from sdp_dagster.assets.translator import described, table_key
from sdp_dagster.project.lineage.columns import Column
from sdp_dagster.project.lineage.tables import source_name
from sdp_dagster.project.names import dagster_name
from sdp_runtime.spec import Sink, Source, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.hashing import digest


def source_specs(tables: Collection[Table], prefix: str) -> dict[str, dg.AssetSpec]:
    """The external asset of each source that is not a table, by `source_name`."""
    sources = {source_name(source): source for table in tables for source in table.sources if not source.table}
    keys = {name: _key(source, prefix) for name, source in sources.items()}
    uses = Counter("__".join(parts) for parts in keys.values())
    # A table such as topics.clicks could have the same key as a source.
    uses.update(name.replace(".", "__") for table in tables for name in (table.name, *table.upstream))
    return {
        name: _source_spec(source, [*keys[name], *([digest(name)[:6]] if uses["__".join(keys[name])] > 1 else [])])
        for name, source in sources.items()
    }


def _key(source: Source, prefix: str) -> list[str]:
    kind, *parts = format_of(source).asset_key(source)
    return [prefix + kind, *map(dagster_name, parts)]


def _source_spec(source: Source, key: list[str]) -> dg.AssetSpec:
    kind = format_of(source)
    fields = source.schema.fields if source.schema and not kind.is_topic else ()
    place = {"path": dg.MetadataValue.path(source.path.written)} if source.path else {}
    text = described(source)
    return dg.AssetSpec(
        key,
        description=f"{text[0].upper()}{text[1:]}.",
        group_name="sources",
        kinds={dagster_name(kind.connector or source.data_format or kind.name)[:40]},
        metadata={**place, **column_metadata([Column(field.name, field.type) for field in fields], table_key)},
    )


def sink_spec(table: Table, sink: Sink, parent: dg.AssetSpec, prefix: str) -> dg.AssetSpec:
    kind = format_of(sink)
    destination, delivery = kind.subject(sink) or "the topic of each row", kind.delivery
    return dg.AssetSpec(
        [f"{prefix}sinks", *table.name.split("."), dagster_name(sink.name)],
        deps=[parent.key],
        description=f"Sends the rows of `{table.name}`, as they are before its rules and CDC, to `{destination}`: "
        f"{delivery}, and all again after a full refresh. It runs with that table.",
        group_name=parent.group_name,
        kinds={kind.connector or "deltalake", "sink"},
        metadata={"destination": destination, "delivery": delivery},
    )
