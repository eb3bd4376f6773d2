"""Comparing and combining Spark schemas."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from pyspark.sql import types as T

_INTEGERS: list[T.DataType] = [T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()]
_MAX_PRECISION = 38
_Choice = Callable[[T.DataType, T.DataType], T.DataType]


def widens(narrow: T.DataType, wide: T.DataType) -> bool:
    """Whether every value of one type is a value of the other."""
    if narrow.simpleString() == wide.simpleString() or isinstance(narrow, T.NullType):
        return True
    if narrow in _INTEGERS and wide in _INTEGERS:
        return _INTEGERS.index(narrow) < _INTEGERS.index(wide)
    if isinstance(wide, T.DecimalType):
        digits = _as_decimal(narrow)
        return digits is not None and digits.scale <= wide.scale and _whole_digits(digits) <= _whole_digits(wide)
    if isinstance(narrow, T.DateType):
        return isinstance(wide, T.TimestampNTZType)
    return isinstance(wide, T.DoubleType) and narrow in [T.FloatType(), *_INTEGERS[:3]]


def _wider(old: T.DataType, new: T.DataType) -> T.DataType:
    """A type that holds both, by the steps that Auto Loader and Delta allow. Failing that, the old one."""
    if widens(old, new):
        return new
    left, right = _as_decimal(old), _as_decimal(new)
    if left is None or right is None or widens(new, old):
        return old
    scale = max(left.scale, right.scale)
    precision = max(_whole_digits(left), _whole_digits(right)) + scale
    return T.DecimalType(precision, scale) if precision <= _MAX_PRECISION else old


def _as_decimal(kind: T.DataType) -> T.DecimalType | None:
    if kind in _INTEGERS:
        return T.DecimalType(20 if isinstance(kind, T.LongType) else 10, 0)
    return kind if isinstance(kind, T.DecimalType) else None


def _whole_digits(kind: T.DecimalType) -> int:
    return kind.precision - kind.scale


def widened(schema: T.StructType, other: T.StructType) -> T.StructType:
    """The same fields, at any depth, each wide enough for the other's too if it can be."""
    return _struct_leaves(schema, other, _wider)


def fitted(schema: T.StructType, stored: T.StructType) -> T.StructType:
    """The same fields, at any depth, each in the stored type if that holds it."""
    return _struct_leaves(schema, stored, lambda own, wide: wide if widens(own, wide) else own)


def retyped(schema: T.StructType, choose: Callable[[T.DataType], T.DataType]) -> T.StructType:
    """The same fields, at any depth, each in the type that is chosen for it."""
    return _struct_leaves(schema, schema, lambda own, _: choose(own))


def _struct_leaves(schema: T.StructType, other: T.StructType, choose: _Choice) -> T.StructType:
    def chosen(field: T.StructField) -> T.StructField:
        twin = find(other, field.name)
        kind = _leaves(field.dataType, twin.dataType, choose) if twin else field.dataType
        return T.StructField(field.name, kind, field.nullable, field.metadata)

    return T.StructType([chosen(field) for field in schema])


def _leaves(kind: T.DataType, other: T.DataType, choose: _Choice) -> T.DataType:
    if isinstance(kind, T.StructType) and isinstance(other, T.StructType):
        return _struct_leaves(kind, other, choose)
    if isinstance(kind, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(_leaves(kind.elementType, other.elementType, choose))
    if isinstance(kind, T.MapType) and isinstance(other, T.MapType):
        return T.MapType(_leaves(kind.keyType, other.keyType, choose), _leaves(kind.valueType, other.valueType, choose))
    return choose(kind, other)


def leaf_types(kind: T.DataType, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], T.DataType]:
    """Every type that holds no other, by its path as ALTER COLUMN spells it."""
    if isinstance(kind, T.StructType):
        parts = {field.name: field.dataType for field in kind}
    elif isinstance(kind, T.ArrayType):
        parts = {"element": kind.elementType}
    elif isinstance(kind, T.MapType):
        parts = {"key": kind.keyType, "value": kind.valueType}
    else:
        return {path: kind}
    return {at: leaf for name, part in parts.items() for at, leaf in leaf_types(part, (*path, name)).items()}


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
    return _leaves(old, new, _wider) if widen else old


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
