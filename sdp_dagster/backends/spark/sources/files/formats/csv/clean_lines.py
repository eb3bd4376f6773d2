"""A regular expression for the CSV lines that Spark's own parser reads right, with nothing to look into."""

import re
from collections.abc import Mapping

from pyspark.sql import types as T

from sdp_dagster.backends.csv_layout.layout import Layout

TOTALS = r"(?i:(?:grand |sub ?)?totals?|sum|summe|gesamt):?"
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENTS: dict[type, tuple[str, str]] = {
    T.DateType: ("dateformat", _DAY),
    T.TimestampType: ("timestampformat", rf"{_DAY}[-+:.\dTZ ]*+"),
    T.TimestampNTZType: ("timestampntzformat", rf"{_DAY}[:.\dT ]*+"),
}


def plain_line(layout: Layout, kinds: Mapping[int, T.DataType], options: Mapping[str, str]) -> str:
    """Takes the type at each position that has a column. The separator is one character, and the quote the usual."""
    sep, escape = re.escape(layout.sep), options.get("escape")
    inside = r'(?:[^"]++|"")*+' if escape == '"' else r'[^"\\]*+'
    null = f"|{re.escape(options['nullvalue'])}" if options.get("nullvalue") else ""

    def value(kind: T.DataType | None) -> str:
        pattern = _typed(kind, layout.sep, options) if kind else ""
        if pattern is None:
            return f'(?:"{inside}"|[^"{sep}]*+)'
        # A decimal comma has to be in quotes where commas separate.
        bare = "" if layout.sep == "," and "," in pattern else f"{pattern}|"
        return f'(?:{bare}"(?:{pattern})?"{null}|)'

    no_record = "|".join([TOTALS, *map(re.escape, layout.names)])
    start = rf'(?![\s"{sep}]*+\z)(?![\s"\uFEFF]*+(?:{no_record})[\s"]*+{sep})'
    return rf"\A{start}{sep.join(value(kinds.get(i)) for i in range(len(layout.names)))}\z"


def _typed(kind: T.DataType, sep: str, options: Mapping[str, str]) -> str | None:
    """None for any text."""
    if isinstance(kind, T.IntegralType):
        return r"-?\d++"
    if isinstance(kind, T.FloatType | T.DoubleType):
        return r"[-+.\deE]++"
    if isinstance(kind, T.DecimalType):
        point = "," if options.get("locale", "").lower().startswith(("de-de", "fr", "es-es", "it-it")) else r"\."
        places = r"\d\d?+" if sep == ";" and kind.scale < 3 else r"\d++"
        return rf"-?\d++(?:{point}{places})?+" if point == "," or "locale" not in options else r"-?\d++"
    if isinstance(kind, T.BooleanType):
        return "(?i:true|false)"
    if type(kind) in _MOMENTS:
        option, pattern = _MOMENTS[type(kind)]
        return None if option in options else pattern
    return None if isinstance(kind, T.StringType) else "(?!)"
