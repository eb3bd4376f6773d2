"""Comparing and combining Spark schemas."""

from collections.abc import Iterable, Iterator
from functools import reduce

from pyspark.sql import types as T

_INTEGERS: list[T.DataType] = [T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()]


def widens(narrow: T.DataType, wide: T.DataType) -> bool:
    """Whether every value of one type is a value of the other."""
    if narrow.simpleString() == wide.simpleString() or isinstance(narrow, T.NullType):
        return True
    if narrow in _INTEGERS and wide in _INTEGERS:
        return _INTEGERS.index(narrow) < _INTEGERS.index(wide)
    if isinstance(narrow, T.DecimalType) and isinstance(wide, T.DecimalType):
        return narrow.scale <= wide.scale and narrow.precision - narrow.scale <= wide.precision - wide.scale
    return isinstance(wide, T.DoubleType) and narrow in [T.FloatType(), *_INTEGERS[:3]]


def merges(new: T.DataType, stored: T.DataType) -> bool:
    """Whether a Delta table takes the new type, if need be by growing."""
    if isinstance(new, T.StructType) and isinstance(stored, T.StructType):
        return all(merges(f.dataType, old.dataType) for f in new if (old := find(stored, f.name)))
    if isinstance(new, T.ArrayType) and isinstance(stored, T.ArrayType):
        return merges(new.elementType, stored.elementType)
    if isinstance(new, T.MapType) and isinstance(stored, T.MapType):
        return merges(new.keyType, stored.keyType) and merges(new.valueType, stored.valueType)
    return widens(new, stored) or isinstance(stored, T.NullType) or (new in _INTEGERS[:3] and stored in _INTEGERS)


def find(schema: T.StructType, name: str) -> T.StructField | None:
    """Spark and Delta match column names in any letter case."""
    return next((f for f in schema if f.name.lower() == name.lower()), None)


def extended(schema: T.StructType, other: T.StructType, widen: bool = False) -> T.StructType:
    """Adds the other's new fields, at any depth. Known fields keep their type unless `widen` is set."""
    fields = {f.name.lower(): f for f in schema}
    for new in other:
        old = fields.get(new.name.lower()) or T.StructField(new.name, new.dataType)
        kind = _extended_type(old.dataType, new.dataType, widen)
        fields[new.name.lower()] = T.StructField(old.name, kind, True, old.metadata)
    return T.StructType(list(fields.values()))


def merged(schemas: Iterable[T.StructType]) -> T.StructType:
    return reduce(lambda left, right: extended(left, right, widen=True), schemas, T.StructType())


def _extended_type(old: T.DataType, new: T.DataType, widen: bool) -> T.DataType:
    if isinstance(old, T.StructType) and isinstance(new, T.StructType):
        # A new struct starts from nothing, which folds its fields that differ only in case.
        return extended(T.StructType() if old is new else old, new, widen)
    if isinstance(old, T.ArrayType) and isinstance(new, T.ArrayType):
        return T.ArrayType(_extended_type(old.elementType, new.elementType, widen))
    return new if widen and widens(old, new) else old


def field_paths(kind: T.DataType, prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(kind, T.StructType):
        for field in kind:
            yield (*prefix, field.name)
            yield from field_paths(field.dataType, (*prefix, field.name))
    elif isinstance(kind, T.ArrayType):
        yield from field_paths(kind.elementType, prefix)
    elif isinstance(kind, T.MapType):
        yield from field_paths(kind.valueType, prefix)


def relaxed(kind: T.DataType) -> T.DataType:
    """As a file reader sees a type: everything nullable, and no length on strings."""
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(f.name, relaxed(f.dataType), True, f.metadata) for f in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(relaxed(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(relaxed(kind.keyType), relaxed(kind.valueType))
    return T.StringType() if isinstance(kind, T.CharType | T.VarcharType) else kind
