"""Types that hold every value as it is written. Spark's own inference would make 7 of `007`."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from sdp_runtime.spec.quoting import identifier

_NUMBER = re.compile(r"(?!-0\Z)-?(0|[1-9][0-9]{0,37})(?:\.([0-9]{1,38}))?")
# Before 1600, Spark's writers refuse dates whose calendar is in doubt.
_DATE = r"(?:1[6-9]|[2-9][0-9])[0-9]{2}-[0-9]{2}-[0-9]{2}"
_MOMENT = re.compile(_DATE + r"([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?(Z|[+-](0[0-9]|1[0-4]):[0-9]{2})?)?")
_MAX_DIGITS = 38
_MAX_DEPTH = 20
# An object with more keys is a dictionary, whose next record has others.
_MAX_FIELDS = 200


class Number(str):
    """A JSON number, with all its digits."""


@dataclass(slots=True)
class ColumnValues:
    """What the values of one column have been so far."""

    kinds: set[str] = field(default_factory=set)
    digits: int = 0
    scales: set[int] = field(default_factory=set)
    fits_long: bool = True
    fits_double: bool = True
    members: dict[str, "ColumnValues"] = field(default_factory=dict)
    items: "ColumnValues | None" = None

    def see_text(self, text: str) -> None:
        """A value of a CSV file or a partition folder."""
        if not text or "STRING" in self.kinds:
            return
        if text.lower() in ("true", "false"):
            self.kinds.add("BOOLEAN")
        elif not self._see_number(text):
            self.kinds.add(_moment(text))

    def see_json(self, value: object, depth: int = 0) -> None:
        if value is None or "STRING" in self.kinds:
            return
        if isinstance(value, bool):
            self.kinds.add("BOOLEAN")
        elif isinstance(value, Number):
            self._see_json_number(value)
        elif isinstance(value, str):
            self.kinds.add(_moment(value))
        elif isinstance(value, dict) and depth < _MAX_DEPTH:
            self.kinds.add("STRUCT")
            for key, member in value.items():
                self.member(key).see_json(member, depth + 1)
        elif isinstance(value, list) and depth < _MAX_DEPTH:
            self.kinds.add("ARRAY")
            self.items = self.items or ColumnValues()
            for item in value:
                self.items.see_json(item, depth + 1)
        else:
            self.kinds.add("STRING")

    def member(self, name: str) -> "ColumnValues":
        return self.members.get(name) or self.members.setdefault(name, ColumnValues())

    @property
    def type(self) -> str:
        """A string holds whatever no one type does: for a nested value, its JSON text."""
        kind = next(iter(self.kinds)) if len(self.kinds) == 1 else "STRING"
        if kind == "NUMBER":
            return self._number_type
        if kind == "ARRAY" and self.items:
            return f"ARRAY<{self.items.type}>"
        if kind == "STRUCT":
            names = {name.lower() for name in self.members}
            if not 0 < len(names) == len(self.members) <= _MAX_FIELDS or "" in names:
                return "STRING"
            return f"STRUCT<{', '.join(f'{identifier(n)}: {c.type}' for n, c in self.members.items())}>"
        return kind

    @property
    def _number_type(self) -> str:
        scale = max(self.scales)
        if not scale and self.fits_long:
            return "BIGINT"
        # A decimal would round a later value with more places, and say nothing.
        if scale and self.fits_double:
            return "DOUBLE"
        return f"DECIMAL({_MAX_DIGITS},{scale})" if self.digits + scale <= _MAX_DIGITS else "STRING"

    def _see_json_number(self, text: str) -> None:
        if self._see_number(text):
            return
        if len(text) < 30 and _is_double(text):
            # With an exponent, it rules out a decimal.
            self.kinds.add("NUMBER")
            self.scales.add(_MAX_DIGITS + 1)
        else:
            self.kinds.add("STRING")

    def _see_number(self, text: str) -> bool:
        if not (match := _NUMBER.fullmatch(text)):
            return False
        self.kinds.add("NUMBER")
        self.digits = max(self.digits, len(match[1]))
        self.scales.add(len(match[2] or ""))
        if len(text) > 15:
            self.fits_long &= bool(match[2]) or -(2**63) <= int(text) < 2**63
            self.fits_double &= _is_double(text)
        return True


def ddl(types: dict[str, str]) -> str:
    return ",\n".join(f"{identifier(name)} {kind}" for name, kind in types.items()) + "\n"


def _is_double(text: str) -> bool:
    try:
        return Decimal(repr(float(text))) == Decimal(text)
    except ArithmeticError:
        return False


def _moment(text: str) -> str:
    if not (match := _MOMENT.fullmatch(text)):
        return "STRING"
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return "STRING"
    return "TIMESTAMP" if match[1] else "DATE"
