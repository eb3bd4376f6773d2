"""Parts of the format that the specs can hold and no engine runs yet. They are refused, not ignored."""

from collections.abc import Iterator

from sdp_dagster.onboarding.diagnostics import Diagnostics
from sdp_dagster.onboarding.rows import Declared
from sdp_runtime.spec import Location
from sdp_runtime.spec.files import evolution_mode


def refuse_unsupported(declared: Declared, diagnostics: Diagnostics) -> None:
    for feature, at in _unsupported(declared):
        diagnostics.error(
            "not-supported",
            at,
            f"{declared.table.owner} uses {feature}, which this release does not support yet.",
            "Remove it, or keep the row in a file that is not part of this project.",
        )


def _unsupported(declared: Declared) -> Iterator[tuple[str, Location]]:
    table, layer = declared.table, declared.table.layer
    for flow in table.flows:
        source = flow.source
        if source.format not in ("cloudFiles", "delta"):
            yield f"the source format {source.format}", source.origin
        elif source.data_format not in (None, "json", "csv", "parquet"):
            yield f"the file format {source.data_format}", source.origin
        elif evolution_mode(source) == "addNewColumnsWithTypeWidening":
            yield "the schema evolution mode addNewColumnsWithTypeWidening", source.origin
        if flow.kind == "snapshot":
            yield f"{layer}_apply_changes_from_snapshot", flow.origin
        if flow.cdc and not flow.primary:
            yield f"{layer}_cdc_apply_changes_flows", flow.cdc.origin
    for sink in table.sinks:
        yield f"{layer}_sinks", sink.origin
    if table.row_filter:
        yield f"{layer}_{'quarantine_' if table.quarantine_of else ''}row_filter", declared.at("row_filter")
    if table.column_comments:
        yield f"{layer}_column_comments", declared.at("column_comments")
