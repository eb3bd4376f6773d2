"""How Python computes the columns that identify a row, so that `plan` sees an edit to them."""

import re
from functools import lru_cache

from sdp_dagster.project.expressions.sql import canonical, columns_used, selected
from sdp_dagster.python.declarations import Layers
from sdp_runtime.spec import Cdc
from sdp_runtime.spec.hashing import digest

_ALIAS = re.compile(r"\s+as\s+(\w+|`[^`]*`)\s*$", re.IGNORECASE)
# A UDF, whose code does not show, or the time of the import.
_UNSURE = re.compile(r"\?|\d{4}-?\d\d-?\d\d")


def formulas(cdc: Cdc, streams: list[Layers | None]) -> dict[str, str]:
    """By key and sequence column, as far as they are known."""
    found = {}
    for name in cdc.identifying:
        ways = [None if layers is None else _formula(layers, name) for layers in streams]
        if ways and None not in ways:
            found[name] = digest(sorted(set(map(str, ways))))
    return found


@lru_cache(maxsize=4096)
def _formula(layers: Layers, name: str) -> str | None:
    """A column that is only copied from the source has its name there."""
    for at in reversed(range(len(layers))):
        for given, text in layers[at]:
            # `expr` puts its text in brackets, with any alias.
            item = text[1:-1] if text.startswith("(") and _ALIAS.search(text[:-1]) and not given else text
            if name not in map(str.lower, [given] if given else selected(item).names):
                continue
            value, earlier = item if given else _ALIAS.sub("", item), layers[:at]
            if selected(f"{value} AS copy").copies and (used := columns_used(value)):
                return _formula(earlier, used[0][0].lower())
            words = {word.strip("`") for word in re.findall(r"`[^`]*`|\w+", value.lower())}
            made = sorted((word, way) for word in words if (way := _formula(earlier, word)) != word)
            return None if _UNSURE.search(value) or None in dict(made).values() else digest([canonical(value), made])
    return name
