"""Checks a source's schema against fixed columns: those of text and binary files, and `singleVariantColumn`."""

from dataclasses import replace

from sdp_dagster.project.reading.block import Block
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import fixed_columns, partition_columns


def check_schema(source: Source, details: Block) -> None:
    fixed = {name.lower(): kind for name, kind in fixed_columns(source).items()}
    if not fixed:
        return
    if source.schema:
        given = {field.name.lower(): field.type for field in source.schema.fields}
    else:
        given = {".".join(hint.path).lower(): hint.type for hint in source.hints}
    wrong = [name for name, kind in fixed.items() if given.get(name, kind).lower() != kind]
    others = given.keys() - {key.lower() for key in partition_columns(source) or ()}
    # Without the name `value`, nothing tells the line's column from a partition folder's.
    ambiguous = source.data_format == "text" and "value" not in given and len(others) > 1
    if wrong or (source.schema and (ambiguous or not fixed.keys() & given.keys())):
        columns = ", ".join(
            f"{name} {kind.upper()}" for name, kind in fixed_columns(replace(source, schema=None)).items()
        )
        details.error(
            "conflicting-settings",
            "source_schema_path",
            f"The schema does not fit the format {source.data_format}, whose columns are: {columns}.",
            "Use these names and types, beside those of partition folders. Convert them in a select.",
        )
