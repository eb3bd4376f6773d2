"""What the reader options of a `cloudFiles` source mean, with Auto Loader's defaults."""

import re
from datetime import datetime

from sdp_runtime.spec.model import Source

# The fields of `_metadata` that every format has.
FILE_METADATA = {
    "file_path": "string",
    "file_name": "string",
    "file_size": "bigint",
    "file_block_start": "bigint",
    "file_block_length": "bigint",
    "file_modification_time": "timestamp",
}
EVOLUTION_MODES = ("addNewColumns", "addNewColumnsWithTypeWidening", "rescue", "failOnNewColumns", "none")


def evolution_mode(source: Source) -> str:
    default = "none" if source.schema else "addNewColumns"
    return source.option("cloudFiles.schemaEvolutionMode") or default


def rescue_column(source: Source) -> str | None:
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
