"""The asset specs of a project: its tables, its outside sources, and the edges between them."""

from collections import Counter

import dagster as dg

from sdp_dagster.assets.translator import SdpTranslator, table_key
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
        parents = dict.fromkeys(self._source_key(flow.source) for flow in self._registry.tables[table.owner].flows)
        owners = [owner for owner in group.owners if owner not in spec.owners] if group else []
        spec = spec.merge_attributes(deps=[key for key in parents if key not in given], owners=owners)
        return spec.replace_attributes(skippable=True)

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
            metadata={"path": dg.MetadataValue.path(path)},
        )
        for path, source in folders.items()
    }
