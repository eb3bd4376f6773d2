"""The asset specs of a project: its tables, its outside sources, and the edges between them."""

from collections import Counter
from textwrap import indent

import dagster as dg

from sdp_dagster.assets.lineage import column_metadata
from sdp_dagster.assets.translator import SdpTranslator, table_key
from sdp_dagster.onboarding.lineage import Column, source_name
from sdp_dagster.onboarding.names import dagster_name
from sdp_dagster.onboarding.registry import Registry
from sdp_runtime.spec import Source, Table
from sdp_runtime.spec.hashing import digest


class AssetGraph:
    def __init__(self, registry: Registry, translator: SdpTranslator, prefix: str) -> None:
        self._registry = registry
        bare = {name: translator.get_asset_spec(table) for name, table in registry.tables.items()}
        self.keys = {name: spec.key for name, spec in bare.items()}
        self.names: dict[dg.AssetKey, str] = {}
        for name, key in self.keys.items():
            if (other := self.names.setdefault(key, name)) != name:
                raise dg.DagsterInvalidDefinitionError(
                    f"The translator gives {name} and {other} one key, {key.to_user_string()}."
                )
        self._folders = _folder_specs(registry, prefix)
        self.specs = {name: self._complete(registry.tables[name], spec) for name, spec in bare.items()}

    @property
    def sources(self) -> list[dg.AssetSpec]:
        """Outside tables are left to Dagster, so that another definition of them can take their place."""
        return list(self._folders.values())

    def _complete(self, table: Table, spec: dg.AssetSpec) -> dg.AssetSpec:
        group = self._registry.project.settings.groups.get(table.group)
        given = {dep.asset_key for dep in spec.deps}
        # A quarantine table runs with its owner, so it waits for all that the owner reads.
        sources = (flow.source for flow in self._registry.tables[table.owner].flows)
        parents = {source_name(source): self._source_key(source) for source in sources}
        columns = column_metadata(self._registry.columns[table.name].values(), parents.__getitem__)
        owners = [owner for owner in group.owners if owner not in spec.owners] if group else []
        spec = spec.merge_attributes(deps=[key for key in parents.values() if key not in given], owners=owners)
        if self._registry.broken:
            first = indent(str(self._registry.broken[0]), "    ")
            notice = f"The files have errors, so this is the last good version.\n\n{first}"
            spec = spec.replace_attributes(description=f"{notice}\n\n{spec.description or ''}")
        policy = spec.freshness_policy
        if policy is None and group and group.freshness:
            policy = dg.FreshnessPolicy.time_window(group.freshness.fail_after, group.freshness.warn_after)
        return spec.replace_attributes(skippable=True, metadata={**columns, **spec.metadata}, freshness_policy=policy)

    def _source_key(self, source: Source) -> dg.AssetKey:
        if source.table:
            return self.keys.get(source.table) or table_key(source.table)
        assert source.path is not None
        return self._folders[source.path.written].key


def _folder_specs(registry: Registry, prefix: str) -> dict[str, dg.AssetSpec]:
    sources = (flow.source for table in registry.tables.values() for flow in table.flows)
    folders = {s.path.written: s for s in sources if s.path and not s.table}
    keys = {
        path: [f"{prefix}files", *(dagster_name(part) for part in path.split("/") if part.strip("."))]
        for path in folders
    }
    uses = Counter("__".join(parts) for parts in keys.values())
    return {
        path: dg.AssetSpec(
            [*keys[path], *([digest(path)[:6]] if uses["__".join(keys[path])] > 1 else [])],
            description=f"{(source.data_format or '').upper()} files.",
            group_name="sources",
            kinds={source.data_format or "file"},
            metadata={"path": dg.MetadataValue.path(path), **column_metadata(_given_columns(source), table_key)},
        )
        for path, source in folders.items()
    }


def _given_columns(source: Source) -> list[Column]:
    return [Column(field.name, field.type) for field in source.schema.fields] if source.schema else []
