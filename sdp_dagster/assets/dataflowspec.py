"""The DataflowSpec tables as assets, for projects that ask for them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.translator import table_key
from sdp_dagster.backends.dataflowspec.tables import store_for, write_tables
from sdp_dagster.dataflowspec.destination import Choices, destination
from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.dataflowspec.writing.review import review
from sdp_dagster.errors import EngineError


def dataflowspec_assets(loaded: LoadedProject) -> list[dg.AssetsDefinition]:
    registry = loaded.registry
    if not registry.project.settings.dataflowspec.asset:
        return []
    try:
        place = destination(registry.project, Choices())
    except DataflowSpecError as error:
        raise dg.DagsterInvalidDefinitionError(str(error)) from None
    specs = [
        dg.AssetSpec(
            table_key(table.name),
            description=f"The project's {table.layer} flows, in SDP-META's layout.",
            group_name="dataflowspec",
            kinds={"deltalake"},
            skippable=True,
        )
        for table in place.tables
    ]

    @dg.multi_asset(name=f"{loaded.prefix}onboard", specs=specs, can_subset=True, pool=loaded.pool)
    def onboard(context: dg.AssetExecutionContext) -> Iterator[Any]:
        tables = tuple(table for table in place.tables if table_key(table.name) in context.selected_asset_keys)
        found = review(registry, [table.layer for table in tables])
        # While the files are broken, the last good ones would overwrite the tables with old specs.
        if errors := [*registry.broken, *(d for d in found if d.severity == "error")]:
            raise dg.Failure("\n".join(map(str, errors)), allow_retries=False)
        for note in (*place.notes, *found):
            context.log.warning(str(note))
        try:
            store = store_for(registry.project, place, loaded.databricks, registry)
            for written in write_tables(registry, replace(place, tables=tables), store):
                for note in written.notes:
                    context.log.warning(f"{written.name}: {note}")
                metadata: dict[str, Any] = {"flows": written.rows, "status": written.status, "version": place.version}
                yield dg.MaterializeResult(asset_key=table_key(written.name), metadata=metadata)
        except EngineError as error:
            raise dg.Failure(str(error)) from None

    return [onboard]
