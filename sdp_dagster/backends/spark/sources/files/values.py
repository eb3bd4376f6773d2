"""From text to a typed value, where the text can mean only one.

Left to itself, Spark reads 12,50 as 1250, 46095 as a year, and 10:30 as a time of today.
"""

import re
from collections.abc import Mapping
from functools import cached_property, reduce
from operator import or_
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

_DAY = r"\d{4}-\d\d?-\d\d?"
_MOMENTS: dict[type[T.DataType], tuple[str, str]] = {
    T.DateType: ("dateformat", rf'{_DAY}(?:[T ]\d[^"]*+)?'),
    T.TimestampType: ("timestampformat", rf'{_DAY}(?:[T ]\d[^"]*+)?'),
    T.TimestampNTZType: ("timestampntzformat", rf"{_DAY}(?:[T ]\d[\d:.]*+)?"),
}
_EXPONENT = r"(?:[eE][-+]?\d++)?"
# A JSON number for a timestamp counts seconds. Not so milliseconds, a spreadsheet's day or 20260301.
_SECONDS = r"-?(?![2-6]\d{4}\b|(?:19|20)\d{6}\b)\d{1,10}+"
_SPECIAL_NUMBERS = {"nanvalue": "NaN", "positiveinf": "Infinity", "negativeinf": "-Infinity"}
# No text has this character, so it separates nothing.
NO_CHARACTER = "\ufdd0"


class TextValues:
    """Reads values by one source's options."""

    def __init__(self, spark: SparkSession, options: Mapping[str, str]) -> None:
        self._spark = spark
        self._options = options

    def typed(self, text: Column, kind: T.DataType) -> Column:
        """NULL if the text is no such value. Spaces around any value but a string do not count."""
        if isinstance(kind, T.StringType):
            return text
        if isinstance(kind, T.BinaryType):
            return text.cast(kind)
        text = F.trim(text)
        if isinstance(kind, T.VariantType):
            return self._variant(text)
        if isinstance(kind, T.BooleanType):
            return F.when(F.lower(text).isin("true", "false"), text.try_cast(kind))
        # Where a plain test will do, it takes a fraction of the time of a pattern.
        value = text.try_cast(kind)
        if isinstance(kind, T.FloatType | T.DoubleType):
            # Java takes the letter of 5d or 12F for the name of a type.
            has_letter = reduce(or_, map(text.endswith, "dDfF"))
            value = F.when(~has_letter | F.lower(text).endswith("inf"), value)
            for option in _SPECIAL_NUMBERS.keys() & self._options.keys():
                special = F.lit(_SPECIAL_NUMBERS[option]).cast(kind)
                value = F.when(text == self._options[option], special).otherwise(value)
            return value
        if (pattern := self._pattern(kind)) is None:
            return self._parsed(text, kind) if type(kind) in _MOMENTS else value
        checked = text.rlike(rf"\A(?:{pattern})\z")
        if isinstance(kind, T.DecimalType):
            grouping, point = self._marks
            is_plain = ~text.contains(",") & F.lit(point == ".")
            return F.when(is_plain, value).when(checked, F.translate(text, point + grouping, ".").try_cast(kind))
        has_day = (text.substr(5, 1) == "-") & (text.substr(2, 1) != ":") & (F.octet_length(text) > 7)
        # The cast passes over what follows a date, and over the zone of a time that is to have none.
        checked = has_day if isinstance(kind, T.TimestampType) else has_day & ((F.octet_length(text) < 11) | checked)
        return F.when(checked, self._parsed(text, kind) if "timezone" in self._options else value)

    def in_path(self, text: Column, kind: T.DataType) -> Column:
        """The value of a `key=value` folder, to which the reader options do not apply."""
        return TextValues(self._spark, {}).typed(text, kind)

    def json_pattern(self, kind: T.DataType) -> str | None:
        """The JSON values that Spark's parser may have for this type. None if it guesses at none."""
        text = self._pattern(kind)
        if isinstance(kind, T.DecimalType):
            return rf'-?\d++(?:\.\d++)?{_EXPONENT}|"(?:{text})?"|null'
        string = f'" *+(?:{text})? *+"' if text else r'"[^"]*+"'
        if isinstance(kind, T.TimestampType):
            return f"{string}|{_SECONDS}|null"
        return f"{string}|null" if text else None

    def _pattern(self, kind: T.DataType) -> str | None:
        if isinstance(kind, T.DecimalType):
            grouping, point = map(re.escape, self._marks)
            # Without a locale, 1,234 may be a little more than one.
            sure = "" if "locale" in self._options else r"(?!\d++,\d++(?![.,]))"
            grouped = rf"{sure}[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}}"
            return rf"[-+]?(?:\d*+|{grouped})(?:{point}\d*+)?{_EXPONENT}"
        option, pattern = _MOMENTS.get(type(kind), ("", None))
        return None if option in self._options else pattern

    @cached_property
    def _marks(self) -> tuple[str, str]:
        """What stands between thousands, and before a fraction."""
        if "locale" not in self._options:
            return ",", "."
        jvm: Any = self._spark._jvm
        symbols = jvm.java.text.DecimalFormatSymbols(jvm.java.util.Locale.forLanguageTag(self._options["locale"]))
        return symbols.getGroupingSeparator(), symbols.getDecimalSeparator()

    def _parsed(self, text: Column, kind: T.DataType) -> Column:
        """By Spark's CSV parser, which knows the options for formats, languages and time zones."""
        names = {"locale", "timezone", *(option for option, _ in _MOMENTS.values())}
        options = {name: self._options[name] for name in names & self._options.keys()}
        return F.from_csv(text, f"v {kind.simpleString()}", {**options, "sep": NO_CHARACTER, "quote": ""})["v"]

    def _variant(self, text: Column) -> Column:
        kinds = (T.BooleanType(), T.DateType(), T.TimestampType())
        flag, day, moment = (self.typed(text, kind) for kind in kinds)
        number = F.when(text.rlike(rf"\A-?\d++(?:\.\d++)?{_EXPONENT}\z"), F.try_parse_json(text))
        values = (flag, F.when(~text.contains(":"), day), moment, text)
        return F.coalesce(number, *(value.cast(T.VariantType()) for value in values))
