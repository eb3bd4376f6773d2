"""The keys that have been erased from a table. They are kept as salted digests, so that they cannot come back."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.warehouse.folders import read_json, write_json
from sdp_dagster.backends.spark.warehouse.state import StateStore
from sdp_runtime.flows.transform import column
from sdp_runtime.spec.codec import decode, encode


@dataclass(frozen=True)
class Erasure:
    """One value of one column."""

    column: str
    salt: str
    digest: str
    length: int

    @staticmethod
    def of(name: str, value: str, salt: str) -> "Erasure":
        return Erasure(name, salt, hashlib.sha256((salt + value).encode()).hexdigest(), len(value))

    def is_value(self, text: Column) -> Column:
        has_digest = F.sha2(F.concat(F.lit(self.salt), text), 256) == self.digest
        return ((F.length(text) == self.length) & has_digest).eqNullSafe(True)

    def is_in(self, text: Column) -> Column:
        """Whether a record that did not parse has the value, and not just as part of a longer one."""
        padded = F.concat(F.lit(" "), text, F.lit(" "))

        def starts_at(at: Column) -> Column:
            around = F.concat(F.substr(padded, at, F.lit(1)), F.substr(padded, at + self.length + 1, F.lit(1)))
            return ~around.rlike(r"[\p{L}\p{N}]") & self.is_value(F.substr(text, at, F.lit(self.length)))

        return F.exists(F.sequence(F.lit(1), F.greatest(F.length(text), F.lit(1))), starts_at).eqNullSafe(True)

    def is_in_text(self, text: str) -> bool:
        starts = (match.start() for match in re.finditer(r"(?<![^\W_])", text))
        parts = (text[at : at + self.length] for at in starts if not text[at + self.length :][:1].isalnum())
        return any(Erasure.of(self.column, part, self.salt) == self for part in parts)


def erasures_of(store: StateStore) -> list[Erasure]:
    """Beside the state, so that they outlast a full refresh and a rewind."""
    return read_json(store.folder / "erased.json", lambda stored: [decode(Erasure, each) for each in stored]) or []


def record(store: StateStore, erasures: Sequence[Erasure]) -> None:
    write_json(store.folder / "erased.json", encode(list(dict.fromkeys([*erasures_of(store), *erasures]))))


def is_erased(erasures: Sequence[Erasure], columns: Sequence[str]) -> Column:
    """A row whose key did not fit its type has it among its rescued values."""
    names, found = [name.lower() for name in columns], F.lit(False)
    for erasure in (each for each in erasures if each.column.lower() in names):
        key = column(erasure.column)
        found |= erasure.is_value(key.cast("string"))
        for name in {"_rescued_data", "_corrupt_record"}.intersection(names):
            found |= key.isNull() & column(name).isNotNull() & erasure.is_in(column(name))
    return found


def is_mentioned(erasures: Sequence[Erasure], text: Column) -> Column:
    found = F.lit(False)
    for erasure in erasures:
        found |= erasure.is_in(text)
    return found


def without_erased(rows: DataFrame, erasures: Sequence[Erasure]) -> DataFrame:
    return rows.where(~is_erased(erasures, rows.columns)) if erasures else rows
