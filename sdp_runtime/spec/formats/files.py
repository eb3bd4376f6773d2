"""What the reader options of a `cloudFiles` source mean, with Auto Loader's defaults."""

import re
from collections.abc import Mapping
from datetime import datetime

from sdp_runtime.spec.formats.base import SourceFormat
from sdp_runtime.spec.model import Source, Table

# The fields of `_metadata` that every format has.
FILE_METADATA = {
    "file_path": "string",
    "file_name": "string",
    "file_size": "bigint",
    "file_block_start": "bigint",
    "file_block_length": "bigint",
    "file_modification_time": "timestamp",
}
# The formats whose columns do not depend on the files. They have nothing to evolve or to rescue.
FIXED_COLUMNS = {
    "text": {"value": "string"},
    "binaryFile": {"path": "string", "modificationTime": "timestamp", "length": "bigint", "content": "binary"},
}
WIDENING = "addNewColumnsWithTypeWidening"
WIDENING_PROPERTY = "delta.enableTypeWidening"
EVOLUTION_MODES = ("addNewColumns", WIDENING, "rescue", "failOnNewColumns", "none")


class CloudFiles(SourceFormat):
    """The files of a folder, read as Auto Loader reads them."""

    lists_files = True


def fixed_columns(source: Source) -> dict[str, str]:
    """Names and types. Empty for a format whose files say what their columns are."""
    if source.data_format == "text" and source.schema:
        # As in Spark, a schema may call the line what it likes.
        keys = {key.lower() for key in partition_columns(source) or ()}
        names = [field.name for field in source.schema.fields if field.name.lower() not in keys]
        return {next((name for name in names if name.lower() == "value"), names[0] if names else "value"): "string"}
    if name := variant_column(source):
        return {name: "variant"}
    return FIXED_COLUMNS.get(source.data_format or "", {})


def variant_column(source: Source) -> str | None:
    """The one column that holds each record whole, if the source asks for that."""
    return source.option("singleVariantColumn")


def evolution_mode(source: Source) -> str:
    default = "none" if source.schema or fixed_columns(source) else "addNewColumns"
    return source.option("cloudFiles.schemaEvolutionMode") or default


def widens_types(table: Table, tables: Mapping[str, Table]) -> bool:
    """Whether a table's columns may widen in place: it asks for that, or a table that feeds it does."""
    seen, pending = set(), [table]
    while pending:
        each = pending.pop()
        asked = next((v for k, v in each.properties.items() if k.lower() == WIDENING_PROPERTY.lower()), "").lower()
        if each.name in seen or asked == "false":
            continue
        if asked == "true" or any(evolution_mode(source) == WIDENING for source in each.sources):
            return True
        seen.add(each.name)
        pending += [tables[name] for name in (each.owner, *each.upstream) if name in tables]
    return False


def rescue_column(source: Source) -> str | None:
    if fixed_columns(source):
        return None
    named = source.option("cloudFiles.rescuedDataColumn") or source.option("rescuedDataColumn")
    implied = source.schema is None or evolution_mode(source) == "rescue"
    return named or ("_rescued_data" if implied else None)


def partition_columns(source: Source) -> list[str] | None:
    """None leaves them to be found; an empty list says that there are none."""
    listed = source.option("cloudFiles.partitionColumns")
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]


def byte_count(text: str) -> int:
    """Reads sizes such as `10g`. Raises ValueError."""
    match = re.fullmatch(r"(\d+)\s*([kmgt]?)b?", text.lower())
    if not match:
        raise ValueError(text)
    return int(match[1]) << (10 * " kmgt".index(match[2] or " "))


def moment(text: str) -> datetime:
    """Reads `modifiedAfter` and `modifiedBefore`. Raises ValueError."""
    return datetime.fromisoformat(re.sub(r"\s*UTC(\+0)?$", "+00:00", text))
