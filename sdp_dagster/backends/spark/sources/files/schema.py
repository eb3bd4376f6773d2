"""The schema that a batch of files is read with: given, inferred or evolved."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import extended, field_paths, find, relaxed, widened
from sdp_dagster.backends.spark.sources.files import partitions
from sdp_dagster.backends.spark.sources.files.formats.base import FileFormat
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import some
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import WIDENING, evolution_mode, fixed_columns, partition_columns, rescue_column

Groups = Mapping[Any, Sequence[DataFile]]


def corrupt_column(source: Source) -> str:
    return source.option("columnNameOfCorruptRecord") or "_corrupt_record"


def first_schema(files: FileFormat[Any], groups: Groups) -> tuple[T.StructType, list[str]] | None:
    """Infers the schema and the partition columns. None if the files hold no record."""
    source = files.source
    schema = _inferred(files, groups, None)
    if not schema.names:
        return None
    found = _folder_types(files, groups)
    listed = partition_columns(source)
    keys = found.names if listed is None else listed
    for key in keys:
        schema = extended(
            schema, T.StructType([found[key] if key in found.names else T.StructField(key, T.StringType())])
        )
    return schema, keys


def evolved(files: FileFormat[Any], groups: Groups, schema: T.StructType) -> T.StructType:
    """Applies the evolution mode to the columns that these files bring."""
    mode = evolution_mode(files.source)
    if mode in ("none", "rescue"):
        return schema
    known = with_hints(files.source, schema)
    grown = extended(schema, _inferred(files, groups, known), widen=mode == WIDENING)
    if mode == WIDENING:
        # Together, files that disagree on a column may show nothing of the wider type that one has.
        for shape in groups if len(groups) > 1 else ():
            grown = widened(grown, _inferred(files, {shape: groups[shape]}, known))
        grown = widened(grown, _folder_types(files, groups))
    old = {".".join(path).lower() for path in field_paths(known)}
    paths = field_paths(with_hints(files.source, grown))
    new = [name for name in map(".".join, paths) if name.lower() not in old]
    if new and mode == "failOnNewColumns":
        raise EngineError(
            f"The new files have new columns ({some(new)}), and schemaEvolutionMode is failOnNewColumns.",
            "Add them to the schema or to `cloudFiles.schemaHints`, or remove the files.",
        )
    if new:
        files.report.note(f"New columns: {some(new, 20)}.")
    return grown


def fixed_schema(source: Source) -> T.StructType:
    return T.StructType([T.StructField(name, T.DataType.fromDDL(kind)) for name, kind in fixed_columns(source).items()])


def given_schema(source: Source) -> T.StructType:
    assert source.schema is not None
    schema = relaxed(T.DataType.fromDDL(source.schema.ddl))
    assert isinstance(schema, T.StructType)
    return schema


def with_hints(source: Source, schema: T.StructType) -> T.StructType:
    for hint in () if source.schema else source.hints:
        hinted = _hinted(schema, hint.path, relaxed(T.DataType.fromDDL(hint.type)))
        assert isinstance(hinted, T.StructType)
        schema = hinted
    return schema


def _hinted(kind: T.DataType, path: Sequence[str], hint: T.DataType) -> T.DataType:
    if not path:
        return hint
    step, rest = path[0], path[1:]
    if isinstance(kind, T.ArrayType) and step == "element":
        return T.ArrayType(_hinted(kind.elementType, rest, hint))
    if isinstance(kind, T.MapType) and step == "key":
        return T.MapType(_hinted(kind.keyType, rest, hint), kind.valueType)
    if isinstance(kind, T.MapType) and step == "value":
        return T.MapType(kind.keyType, _hinted(kind.valueType, rest, hint))
    if not isinstance(kind, T.StructType):
        # Untyped inference gives a string here, so the hint also says what the parent is.
        parent = T.ArrayType(T.StringType()) if step == "element" else T.StructType()
        return _hinted(parent, path, hint)
    old = find(kind, step)
    new = T.StructField(step, _hinted(old.dataType if old else T.StringType(), rest, hint))
    return T.StructType([new if f is old else f for f in kind] if old else [*kind, new])


def _folder_types(files: FileFormat[Any], groups: Groups) -> T.StructType:
    found = partitions.found_in(file for group in groups.values() for file in group)
    kinds = {key: partitions.inferred_type(values if files.infers_types else set()) for key, values in found.items()}
    return T.StructType([T.StructField(*pair) for pair in kinds.items()])


def _inferred(files: FileFormat[Any], groups: Groups, known: T.StructType | None) -> T.StructType:
    ours = (rescue_column(files.source) or "").lower()
    schema = T.StructType()
    if groups:
        schema = fixed_schema(files.source) if files.variant_column else files.infer(groups, known)
    return T.StructType([T.StructField(f.name, relaxed(f.dataType)) for f in schema if f.name.lower() != ours])
