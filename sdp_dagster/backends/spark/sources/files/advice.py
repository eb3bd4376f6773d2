"""Names the reader option that would read values which did not fit their column's type."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

from pyspark.sql import types as T

_OPTIONS: dict[type, str] = {
    T.DateType: "dateFormat",
    T.TimestampType: "timestampFormat",
    T.TimestampNTZType: "timestampNTZFormat",
}
_DAYS = [
    *(f"{first}{mark}{second}{mark}yyyy" for mark in "/-" for first, second in (("dd", "MM"), ("MM", "dd"))),
    *("dd.MM.yyyy", "dd.MM.yy", "dd/MM/yy", "MM/dd/yy", "yyyy/MM/dd", "yyyy.MM.dd", "yyyyMMdd", "yyyy-MM", "MM/yyyy"),
    *(
        "dd MMM yyyy",
        "dd-MMM-yyyy",
        "dd-MMM-yy",
        "dd MMMM yyyy",
        "MMM dd, yyyy",
        "MMMM dd, yyyy",
        "MMM dd yyyy",
        "yyyy-MM-dd",
    ),
]
_TIMES = ["", " HH:mm:ss", " HH:mm", " hh:mm:ss a", " hh:mm a", " HH:mm:ss.SSS", "HHmmss", " HH:mm:ss XXX", " hh:mma"]
_STRPTIME = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "hh": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%f",
    "a": "%p",
    "XXX": "%z",
}


def advice(kind: T.DataType, values: Sequence[str]) -> str:
    """Takes a few of the values: their text, which for a nested one is JSON."""
    if isinstance(kind, T.StructType | T.ArrayType | T.MapType):
        with suppress(ValueError):
            found = (advice(leaf, [text]) for leaf, text in _leaves(kind, json.loads(values[0])))
            return next(filter(None, found), "")
        return ""
    values = [value.strip() for value in values]
    if type(kind) in _OPTIONS:
        return _for_moments(_OPTIONS[type(kind)], values)
    return _for_numbers(kind, values) if isinstance(kind, T.NumericType) else ""


def _for_moments(option: str, values: Sequence[str]) -> str:
    # A value that no format reads, such as n/a, says nothing about the others.
    readings = [found for value in values if (found := set(_formats(value)))]
    if formats := sorted(set.intersection(*readings)) if readings else []:
        # With two letters, Spark wants two digits.
        if any(re.search(r"(?<![\d:])\d(?!\d)", value) for value in values):
            formats = [re.sub(r"\b([dMHh])\1\b", r"\1", each) for each in formats]
        return f"Set the reader option {' or '.join(f'`{option}: {each}`' for each in formats)}."
    for pattern, what, expression in (
        (r"\d{5}(\.\d+)?", "a spreadsheet's day number", "timestamp_seconds((x - 25569) * 86400)"),
        (r"\d{9,10}(\.\d+)?", "seconds since 1970", "timestamp_seconds(x)"),
        (r"\d{12,13}", "milliseconds since 1970", "timestamp_millis(bigint(x))"),
        (r"\d{15,16}", "microseconds since 1970", "timestamp_micros(bigint(x))"),
    ):
        if re.fullmatch(pattern, values[0]):
            return f"No option reads {what}: make the column a DECIMAL(20,4), and convert it with `{expression}`."
    if re.fullmatch(r"\d\d?:[\d:.]+( ?[AaPp][Mm])?", values[0]):
        return "A time has no day: make the column a STRING."
    return f"If they have a format, name it in the reader option `{option}`."


def _formats(value: str) -> Iterator[str]:
    for written in map("".join, product(_DAYS, _TIMES)):
        with suppress(ValueError):
            datetime.strptime(value, re.sub(r"([A-Za-z])\1*", lambda part: _STRPTIME[part[0]], written))
            # strptime would also find a day in 46095.
            if not value.isdigit() or len(value) == len(written):
                yield written


def _for_numbers(kind: T.DataType, values: Sequence[str]) -> str:
    retype = "Set" if isinstance(kind, T.DecimalType) else "Make the column a DECIMAL, and set"
    if all(re.fullmatch(r"[-+]?\d{1,3},\d{3}", value) for value in values):
        return f"{retype} the reader option `locale: en-US` if the comma marks thousands, or else `locale: de-DE`."
    if isinstance(kind, T.DecimalType) and all(re.fullmatch(r"[-+]?\d{1,3}\.\d{3}", value) for value in values):
        return "Set the reader option `locale: de-DE` if the point marks thousands, or else `locale: en-US`."
    for pattern, locale in (
        (r"(\d+|\d{1,3}(\.\d{3})+),\d+|\d{1,3}(\.\d{3}){2,}", "de-DE"),
        (r"\d{1,3}(,\d{3})+(\.\d+)?", "en-US"),
        (r"\d{1,3}(\u202f\d{3})+(,\d+)?", "fr-FR"),
        (r"\d{1,3}(\xa0\d{3})+(,\d+)?", "pl-PL"),
    ):
        if any(re.fullmatch(f"[-+]?({pattern})", value) for value in values):
            return f"{retype} the reader option `locale`, such as `locale: {locale}`."
    if isinstance(kind, T.IntegerType | T.LongType) and all(re.fullmatch(r"-?\d{1,9}", value) for value in values):
        return "The file has them in quotes or with a decimal point. Make the column a STRING, and cast it."
    if all(re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", value) for value in values):
        return "Give the column a type that holds them, or make it a STRING and cast it."
    return "If that stands for no value, name it in CSV's reader option `nullValue`. Or make the column a STRING."


def _leaves(kind: T.DataType, value: Any) -> Iterator[tuple[T.DataType, str]]:
    """The dates, times and decimals in a JSON value."""
    if isinstance(kind, T.StructType) and isinstance(value, dict):
        for field in kind:
            yield from _leaves(field.dataType, value.get(field.name))
    elif isinstance(kind, T.MapType) and isinstance(value, dict):
        for item in value.values():
            yield from _leaves(kind.valueType, item)
    elif isinstance(kind, T.ArrayType) and isinstance(value, list):
        for item in value:
            yield from _leaves(kind.elementType, item)
    elif value is not None and (type(kind) in _OPTIONS or isinstance(kind, T.DecimalType)):
        yield kind, str(value)
