"""The Delta operations that the engine uses, on a table addressed by path."""

import dataclasses
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import NullType, StructField, StructType, TimestampNTZType

from sdp_dagster.backends.spark.schemas import field_paths, find, fitted, leaf_types, relaxed, widened, widens
from sdp_dagster.backends.spark.warehouse.delta.log import row_count, version_of
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_runtime.flows.transform import column
from sdp_runtime.spec.formats.files import WIDENING_PROPERTY
from sdp_runtime.spec.properties import MAPPING, NEEDS_MAPPING
from sdp_runtime.spec.quoting import delta_path, identifier, identifiers, literal, reference

_FEED = "delta.enablechangedatafeed"


@dataclass(frozen=True)
class Txn:
    """Makes a write idempotent. Delta skips a write whose app id has reached its version."""

    app_id: str
    version: int

    def step(self, name: str) -> "Txn":
        return Txn(f"{self.app_id}/{name}", self.version)


@dataclass(frozen=True)
class TableSettings:
    """The comment, properties and layout that a Delta table is created with."""

    comment: str | None = None
    properties: Mapping[str, str] = dataclasses.field(default_factory=dict)
    partition_by: Sequence[str] = ()
    cluster_by: Sequence[str] = ()


PLAIN = TableSettings()


@contextmanager
def temp_view(rows: DataFrame) -> Iterator[str]:
    name = f"sdp_{uuid.uuid4().hex}"
    rows.createTempView(name)
    try:
        yield name
    finally:
        rows.sparkSession.catalog.dropTempView(name)


class DeltaTable:
    """The Delta table at one path."""

    def __init__(self, spark: SparkSession, path: AnyPath) -> None:
        self._spark = spark
        self.path = path
        self._path = str(path)
        self.sql_name = delta_path(self._path)

    def read(self) -> DataFrame:
        return self._spark.read.format("delta").load(self._path)

    @property
    def id(self) -> str:
        return str(self._snapshot().metadata().id())

    def count(self, known_version: int | None = None, known_rows: int = 0) -> int:
        total = row_count(self.path, version_of(self.path), known_version, known_rows)
        return self.read().count() if total is None else total

    def detail(self) -> Row:
        """Slow: Delta rebuilds the table's state for it."""
        columns = ("id", "description", "properties", "clusteringColumns", "tableFeatures")
        return self._spark.sql(f"DESCRIBE DETAIL {self.sql_name}").select(*columns).collect()[0]

    def replace(self, like: DataFrame, layout: TableSettings = PLAIN, filled: bool = False) -> None:
        """Creates a table, empty or with these rows. One that is already there stays readable by time travel."""
        properties = _properties(like.schema, layout)
        later = {name: properties.pop(name) for name in held_back(like.schema, layout)}
        clauses = [
            layout.partition_by and f"PARTITIONED BY ({identifiers(layout.partition_by)})",
            layout.cluster_by and f"CLUSTER BY ({_references(layout.cluster_by, like.columns)})",
            layout.comment and f"COMMENT {literal(layout.comment)}",
            properties and f"TBLPROPERTIES ({_pairs(properties)})",
        ]
        with temp_view(_nullable(like) if filled else self._empty(like.schema)) as view:
            self._spark.sql(
                f"CREATE OR REPLACE TABLE {self.sql_name} USING delta "
                f"{' '.join(str(c) for c in clauses if c)} AS SELECT * FROM {view}"
            )
        if later:
            self.set_properties(later)

    def create(self, rows: DataFrame, layout: TableSettings, txn: Txn) -> None:
        """With its first rows in one commit. Only SQL can cluster a table, and SQL takes no transaction id."""
        assert not layout.cluster_by
        writer = _nullable(rows).writeTo(self.sql_name).using("delta")
        for pair in (
            _properties(rows.schema, layout) | ({"comment": layout.comment} if layout.comment else {})
        ).items():
            writer.tableProperty(*pair)
        if layout.partition_by:
            writer.partitionedBy(*map(column, layout.partition_by))
        writer.options(txnAppId=txn.app_id, txnVersion=txn.version).create()

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self._alter(f"SET TBLPROPERTIES ({_pairs(properties)})")

    def unset_properties(self, names: Sequence[str]) -> None:
        self._alter(f"UNSET TBLPROPERTIES IF EXISTS ({', '.join(map(literal, names))})")

    def set_comment(self, comment: str | None) -> None:
        self._spark.sql(f"COMMENT ON TABLE {self.sql_name} IS {literal(comment or '')}")

    def set_column_comment(self, name: str, comment: str) -> None:
        self._alter(f"ALTER COLUMN {identifiers([name])} COMMENT {literal(comment)}")

    def set_clustering(self, columns: Sequence[str]) -> None:
        self._alter(f"CLUSTER BY ({_references(columns, self.read().columns)})" if columns else "CLUSTER BY NONE")

    def widen(self, like: StructType) -> list[str]:
        """Widens the columns that are too narrow for such rows, and says which. No file is rewritten."""
        schema = self.read().schema
        old, wide = leaf_types(schema), leaf_types(widened(schema, like))
        changes = {path: wide[path] for path, kind in old.items() if kind != NullType() and kind != wide[path]}
        if not changes:
            return []
        needed = {WIDENING_PROPERTY: "true"}
        needed |= {"delta.feature.timestampNtz": "supported"} if TimestampNTZType() in changes.values() else {}
        self.set_properties(needed)
        columns = (f"{'.'.join(map(identifier, path))} TYPE {kind.simpleString()}" for path, kind in changes.items())
        self._alter(f"ALTER COLUMN {', '.join(columns)}")
        return [f"{'.'.join(at)} from {old[at].simpleString()} to {new.simpleString()}" for at, new in changes.items()]

    def admit(self, rows: DataFrame) -> DataFrame:
        """Adds the rows' new columns to the table, and returns the rows in the table's types."""
        schema = self.read().schema
        casts, clashes, evolves = {}, [], False
        for field, fit in zip(rows.schema, fitted(rows.schema, schema), strict=True):
            stored = find(schema, field.name)
            if stored is None or not widens(fit.dataType, stored.dataType):
                evolves = True
                clashes += [(field, stored)] if stored else []
            if field.dataType.simpleString() != fit.dataType.simpleString():
                casts[field.name] = column(field.name).cast(relaxed(fit.dataType))
        rows = rows.withColumns(casts) if casts else rows
        if evolves:
            if needs_mapping(rows.schema) and self.detail().properties.get(MAPPING, "none") == "none":
                self.set_properties({MAPPING: "name"})
            writer = self._empty(rows.schema).write.format("delta").mode("append")
            try:
                writer.option("mergeSchema", "true").save(self._path)
            except AnalysisException as error:
                if error.getCondition() != "DELTA_FAILED_TO_MERGE_FIELDS":
                    raise
                raise type_clash(clashes) from error
        return rows

    def append(self, rows: DataFrame, txn: Txn | None) -> None:
        # As options of this write. As session settings they would make Delta skip the next one too.
        writer = rows.write.format("delta").mode("append").option("mergeSchema", "true")
        (writer.options(txnAppId=txn.app_id, txnVersion=txn.version) if txn else writer).save(self._path)

    def overwrite(self, rows: DataFrame, txn: Txn | None = None) -> None:
        writer = rows.write.format("delta").mode("overwrite").option("partitionOverwriteMode", "static")
        (writer.options(txnAppId=txn.app_id, txnVersion=txn.version) if txn else writer).save(self._path)

    def reshape(self, rows: DataFrame) -> None:
        """Takes these rows and their columns. Unlike `replace`, it keeps the table's id and properties."""
        partitions = self._spark.sql(f"DESCRIBE DETAIL {self.sql_name}").collect()[0].partitionColumns
        if needs_mapping(rows.schema):
            self.set_properties({MAPPING: "name"})
        rows.write.format("delta").mode("overwrite").partitionBy(partitions).save(self._path, overwriteSchema="true")

    def delete(self, condition: Column) -> None:
        """From the files too, which a deletion vector would leave as they are."""
        self._spark.conf.set("spark.databricks.delta.delete.deletionVectors.persistent", "false")
        jvm: Any = self._spark._jvm
        jvm.io.delta.tables.DeltaTable.forPath(self._spark._jsparkSession, self._path).delete(condition._jc)
        if "deletionVectors" in self.detail().tableFeatures:
            self._spark.sql(f"REORG TABLE {self.sql_name} APPLY (PURGE)")

    def mark(self) -> None:
        """A commit without rows, at which a stream can start."""
        self.set_properties({"sdp.repair": uuid.uuid4().hex})

    def optimize(self) -> None:
        self._spark.sql(f"OPTIMIZE {self.sql_name}")

    def checkpoint(self) -> None:
        """After it, the earlier commits are not needed. SQL has no way to ask for one."""
        self._snapshot().deltaLog().checkpoint()

    def holds(self, txn: Txn) -> bool:
        """Whether Delta would skip this write. SQL has no way to ask."""
        version = self._snapshot().transactions().get(txn.app_id)
        return bool(version.isDefined() and version.get() >= txn.version)

    def load_state(self) -> None:
        """Has Delta work out, and keep, what the next write will ask for."""
        self._snapshot().transactions()

    def _snapshot(self) -> Any:
        jvm: Any = self._spark._jvm
        log = getattr(jvm, "org.apache.spark.sql.delta.DeltaLog").forTable(self._spark._jsparkSession, self._path)
        none = getattr(jvm, "scala.Option").empty()
        return log.update(False, none, none)

    def _alter(self, action: str) -> None:
        self._spark.sql(f"ALTER TABLE {self.sql_name} {action}")

    def _empty(self, schema: StructType) -> DataFrame:
        return empty_frame(self._spark, schema)


def type_clash(pairs: Sequence[tuple[StructField, StructField]]) -> EngineError:
    """Takes new fields, each with the stored one."""
    clashes = (
        f"{new.name} is {old.dataType.simpleString()} in the table and {new.dataType.simpleString()} in the new rows"
        for new, old in pairs
    )
    old = StructType([stored for _, stored in pairs])
    could_widen = leaf_types(widened(old, StructType([new for new, _ in pairs]))) != leaf_types(old)
    return EngineError(
        f"The column {'; '.join(clashes)}.",
        "Give it the table's type with a DDL file, `cloudFiles.schemaHints` or a cast. "
        f"To change the table's type, change it in every flow and run {FULL_REFRESH}."
        + (f" To widen it in place, set the table property `{WIDENING_PROPERTY}` to true." if could_widen else ""),
    )


def empty_frame(spark: SparkSession, schema: StructType) -> DataFrame:
    # createDataFrame([]) would start Python workers.
    nulls = (F.lit(None).cast(relaxed(f.dataType)).alias(f.name, metadata=f.metadata) for f in schema)
    return spark.range(0).select(*nulls).limit(0)


def _nullable(rows: DataFrame) -> DataFrame:
    return rows.select(
        *(column(f.name).cast(relaxed(f.dataType)).alias(f.name, metadata=f.metadata) for f in rows.schema)
    )


def needs_mapping(schema: StructType) -> bool:
    return any(NEEDS_MAPPING.search(path[-1]) for path in field_paths(schema))


def _properties(schema: StructType, layout: TableSettings) -> dict[str, str]:
    return {**({MAPPING: "name"} if needs_mapping(schema) else {}), **layout.properties}


def held_back(schema: StructType, layout: TableSettings) -> list[str]:
    """The properties that a new table cannot have yet: Delta starts no change feed in the commit that maps columns."""
    names = {name.lower(): name for name in _properties(schema, layout)}
    return [names[_FEED]] if _FEED in names and MAPPING.lower() in names else []


def _pairs(properties: Mapping[str, str]) -> str:
    return ", ".join(f"{literal(key)} = {literal(value)}" for key, value in properties.items())


def _references(paths: Sequence[str], columns: Sequence[str]) -> str:
    return ", ".join(reference(path, columns) for path in paths)
