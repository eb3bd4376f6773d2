"""Columns that come from `key=value` folders."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile

_NULL = "__HIVE_DEFAULT_PARTITION__"
_TYPES: tuple[tuple[str, T.DataType], ...] = (
    (r"-?\d{1,9}", T.IntegerType()),
    (r"-?\d{1,18}", T.LongType()),
    (r"\d{4}-\d\d-\d\d", T.DateType()),
)


def found_in(files: Iterable[DataFile]) -> dict[str, set[str]]:
    """Each key, outermost first, with its values."""
    found: dict[str, set[str]] = {}
    for folder in dict.fromkeys(part for file in files for part in file.name.split("/")[:-1]):
        key, is_pair, value = folder.partition("=")
        if key and is_pair:
            found.setdefault(key, set()).add(unquote(value))
    return found


def inferred_type(values: set[str]) -> T.DataType:
    real = values - {_NULL, ""}
    fitting = (kind for pattern, kind in _TYPES if real and all(re.fullmatch(pattern, v) for v in real))
    return next(fitting, T.StringType())


def text_of(key: str, file_path: Column) -> Column:
    """The innermost value of a key in a file's URI, or NULL."""
    value = F.regexp_extract(_decoded(file_path), f"(?i).*/{re.escape(key)}=([^/]*)/", 1)
    # Writers escape a value once, and the URI escapes that again.
    return F.when(~value.isin("", _NULL), _decoded(value))


def _decoded(text: Column) -> Column:
    return F.coalesce(F.try_url_decode(F.replace(text, F.lit("+"), F.lit("%2B"))), text)
