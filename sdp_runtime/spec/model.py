"""The spec dataclasses. Warehouses store them, so a new field needs a default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sdp_runtime.spec.quoting import path_parts

Layer = Literal["bronze", "silver", "gold"]
Mode = Literal["split", "combined"]
# "quarantine" moves rows that fail the condition. "quarantine_copy" is SDP-META's original
# form: its conditions describe bad rows, and a row that meets all of them is copied.
Action = Literal["warn", "drop", "fail", "quarantine", "quarantine_copy"]

# The columns of the conventions, in their order.
AUDIT_FLAG, AUDIT_TIME, AUDIT_SYSTEM = AUDIT_NAMES = ("data_quality_flag", "audit_timestamp", "source_system")
# Marks a field that has no say in a table's rows, and so none in its code version.
DESCRIPTIVE = {"descriptive": True}
# Marks a field that only a reading of the project fills. No file or hash has it.
UNSTORED = {"unstored": True}


@dataclass(frozen=True, slots=True, order=True)
class Location:
    """A line in a file."""

    file: str = ""
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


NOWHERE = Location()


@dataclass(frozen=True, slots=True)
class StoragePath:
    """A path as the files have it, and where it leads."""

    written: str
    # After rewrites, and absolute. It depends on the checkout, so nothing compares or hashes it.
    resolved: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Hook:
    """A Python function of the user's. It travels with its spec, so an applied spec keeps its code."""

    function: str
    # A digest of the file, without its comments.
    version: str
    file: str = field(metadata=DESCRIPTIVE)
    code: str = field(metadata=DESCRIPTIVE, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.function}"


@dataclass(frozen=True, slots=True)
class Field:
    """A column's name and type."""

    name: str
    type: str


@dataclass(frozen=True, slots=True)
class Schema:
    """The columns that a DDL file gives."""

    fields: tuple[Field, ...]
    # As written, with comments. Spark parses this text.
    ddl: str = field(metadata=DESCRIPTIVE)


@dataclass(frozen=True, slots=True)
class SchemaHint:
    """The type that `cloudFiles.schemaHints` gives to one column or nested field."""

    path: tuple[str, ...]
    type: str


@dataclass(frozen=True, slots=True)
class FileMetadata:
    """The facts about each row's file that become columns."""

    # The name under which the whole `_metadata` struct is kept, if it is.
    struct_name: str | None = None
    # New column name to column reference.
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """What a source and a sink have in common."""

    # `format_of` gives its descriptor.
    format: str
    path: StoragePath | None = None
    table: str | None = None
    # A value may hold secret references.
    options: Mapping[str, str] = field(default_factory=dict)
    # The options whose value is a path.
    option_paths: Mapping[str, StoragePath] = field(default_factory=dict)
    origin: Location = field(default=NOWHERE, compare=False)

    def option(self, name: str) -> str | None:
        """Spark reads option names in any letter case."""
        return next((v for k, v in self.options.items() if k.lower() == name.lower()), None)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.option(name)
        return default if value is None else value.lower() == "true"


@dataclass(frozen=True, slots=True)
class Source(Endpoint):
    """What a flow reads: files, a table, a topic or snapshots."""

    # The format of the files or snapshots.
    data_format: str | None = None
    schema: Schema | None = None
    hints: tuple[SchemaHint, ...] = ()
    metadata: FileMetadata | None = None
    # Reads a format of the user's, or gives the snapshots.
    reader: Hook | None = None
    # The other `source_details`, which only a reader knows what to do with.
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Cdc:
    """How changes are merged into a table by key."""

    keys: tuple[str, ...]
    scd_type: Literal[1, 2]
    # Empty for snapshots, whose version is the sequence.
    sequence_by: tuple[str, ...] = ()
    apply_as_deletes: str | None = None
    apply_as_truncates: str | None = None
    where: str | None = None
    column_list: tuple[str, ...] = ()
    except_column_list: tuple[str, ...] = ()
    track_history_column_list: tuple[str, ...] = ()
    track_history_except_column_list: tuple[str, ...] = ()
    ignore_null_updates: bool = False
    ignore_null_updates_column_list: tuple[str, ...] = ()
    ignore_null_updates_except_column_list: tuple[str, ...] = ()
    origin: Location = field(default=NOWHERE, compare=False)

    def stores(self, column: str) -> bool:
        only, without = ({name.lower() for name in names} for names in (self.column_list, self.except_column_list))
        return column.lower() not in without and (not only or column.lower() in only)

    @property
    def identifying(self) -> list[str]:
        """The columns that hold its keys and its sequence."""
        return list(dict.fromkeys(path_parts(name.lower())[0] for name in (*self.keys, *self.sequence_by)))

    @property
    def removals(self) -> list[str]:
        return [condition for condition in (self.apply_as_deletes, self.apply_as_truncates) if condition]


@dataclass(frozen=True, slots=True)
class Query:
    """A SELECT, cut where it names what it reads, so that an engine can put its own names there.

    That of a Python function has no parts.
    """

    # A digest of the text, without its comments and layout.
    version: str
    parts: tuple[str, ...] = field(metadata=DESCRIPTIVE)
    # What stands after each part but the last. None is the flow's source, as a stream.
    reads: tuple[Source | None, ...] = ()
    # The places among `reads` of more streams. All others are read whole.
    more_streams: tuple[int, ...] = ()
    # Its steps that remember rows from batch to batch, as far as they decide the shape of that memory.
    state: tuple[str, ...] = field(default=(), metadata=DESCRIPTIVE)

    def is_stream(self, at: int) -> bool:
        return self.reads[at] is None or at in self.more_streams

    def text(self, name: Callable[[int, Source | None], str]) -> str:
        names = [*(name(at, source) for at, source in enumerate(self.reads)), ""]
        return "".join(part + named for part, named in zip(self.parts, names, strict=True))


@dataclass(frozen=True, slots=True)
class Function:
    """The function of a Python pipeline that gives a flow its rows."""

    # A table may have its function's name, and can be renamed.
    name: str = field(compare=False)
    # A digest of its code and of all that it uses.
    version: str
    # It reads something whose changes cannot be seen.
    is_volatile: bool = False
    # By a key or sequence column: equal where it is computed alike. One that cannot be told is left out.
    formulas: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What the Spark backend needs to call it.
    call: Any = field(default=None, compare=False, repr=False, metadata=UNSTORED)


# The source of a flow whose query streams nothing.
NO_STREAM = Source("(no stream)")


@dataclass(frozen=True, slots=True)
class Flow:
    """One source's way into a table."""

    # Checkpoints follow this name. None is the table's own flow.
    name: str | None
    source: Source
    # A "materialized" flow replaces all rows: its table is a materialized view.
    kind: Literal["append", "cdc", "snapshot", "materialized"] = "append"
    # The row's own source, as opposed to an append flow or one of several CDC flows.
    primary: bool = True
    select: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    query: Query | None = None
    function: Function | None = None
    transform: Hook | None = None
    cdc: Cdc | None = None
    once: bool = False
    spark_conf: Mapping[str, str] = field(default_factory=dict)
    comment: str | None = field(default=None, metadata=DESCRIPTIVE)
    origin: Location = field(default=NOWHERE, compare=False)

    @property
    def is_input(self) -> bool:
        """Whether sinks, the transform hook and copying quarantine rules see it. A row's append flows pass them by."""
        return self.primary or self.cdc is not None or self.function is not None

    @property
    def is_batch(self) -> bool:
        """Whether Lakeflow reads its source whole. It wants that of an append flow that runs once, but not of CDC."""
        return self.kind in ("materialized", "snapshot") or (self.once and not self.cdc)

    @property
    def is_batch_query(self) -> bool:
        return self.query is not None and None not in self.query.reads

    @property
    def sources(self) -> tuple[Source, ...]:
        """All that it reads."""
        return tuple(source or self.source for source in self.query.reads) if self.query else (self.source,)

    @property
    def has_state(self) -> bool:
        return bool(self.query and self.query.state)

    @property
    def inlets(self) -> "tuple[Flow, ...]":
        """One flow for each source in which it keeps a position. With state, each has a checkpoint of its own."""
        if self.query is None or not self.has_state:
            return (self,)
        streams = (source for at, source in enumerate(self.sources) if self.query.is_stream(at))
        return tuple(
            Flow(f"{self.name or ''}/{number}", source, primary=False, origin=self.origin)
            for number, source in enumerate(streams)
        )


@dataclass(frozen=True, slots=True)
class Expectation:
    """A rule about a table's rows, and what happens to those that break it."""

    name: str
    condition: str
    action: Action
    # The name of its Dagster check, unique in the table.
    check: str = field(metadata=DESCRIPTIVE)
    origin: Location = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Sink(Endpoint):
    """A Delta table or a topic that also gets a table's input rows."""

    name: str = ""
    select: tuple[str, ...] = ()
    where: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RowFilter:
    """A predicate for the rows to write, or an access policy."""

    text: str
    # A Unity Catalog `ROW FILTER` clause, as opposed to a predicate.
    policy: bool


@dataclass(frozen=True, slots=True)
class AuditColumn:
    """A column that the conventions add. Rows that have it already keep their value, unless it is `renewed`."""

    name: str
    expression: str
    renewed: bool = False


@dataclass(frozen=True, slots=True)
class Session:
    """The Spark settings that change what an expression gives."""

    ansi: bool = False
    timezone: str = "UTC"


@dataclass(frozen=True, slots=True)
class Table:
    """The spec of one bronze, silver, gold or quarantine table."""

    # catalog.schema.table or schema.table, in lower case.
    name: str
    layer: Layer = field(metadata=DESCRIPTIVE)
    group: str = field(metadata=DESCRIPTIVE)
    flow_id: str = field(metadata=DESCRIPTIVE)
    # A quarantine table repeats the flows and quarantine rules that fill it.
    flows: tuple[Flow, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    quarantine: str | None = field(default=None, metadata=DESCRIPTIVE)
    quarantine_of: str | None = None
    sinks: tuple[Sink, ...] = field(default=(), metadata=DESCRIPTIVE)
    row_filter: RowFilter | None = None
    session: Session = Session()
    # The typed columns that a CREATE statement lists.
    columns: tuple[Field, ...] = ()
    # By column: the expression for rows that lack it, and of an identity column its start and step.
    generated: Mapping[str, str] = field(default_factory=dict)
    identities: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    audit: tuple[AuditColumn, ...] = ()
    # Lakeflow keeps it out of the catalog, and knows it by the last part of its name.
    private: bool = field(default=False, metadata=DESCRIPTIVE)
    path: StoragePath | None = field(default=None, metadata=DESCRIPTIVE)
    comment: str | None = field(default=None, metadata=DESCRIPTIVE)
    column_comments: Mapping[str, str] = field(default_factory=dict, metadata=DESCRIPTIVE)
    properties: Mapping[str, str] = field(default_factory=dict, metadata=DESCRIPTIVE)
    partition_columns: tuple[str, ...] = field(default=(), metadata=DESCRIPTIVE)
    cluster_by: tuple[str, ...] = field(default=(), metadata=DESCRIPTIVE)
    cluster_by_auto: bool = field(default=False, metadata=DESCRIPTIVE)
    source_system: str | None = field(default=None, metadata=DESCRIPTIVE)
    transformation_file: str | None = field(default=None, compare=False)
    # Stands for each key without effect in its row and rule files, so that a new one can be told from the old ones.
    ignored_keys: tuple[str, ...] = field(default=(), compare=False)
    origin: Location = field(default=NOWHERE, compare=False)

    @property
    def owner(self) -> str:
        """The table whose run writes this one."""
        return self.quarantine_of or self.name

    @property
    def upstream(self) -> tuple[str, ...]:
        """The tables that it reads, inside the project or not."""
        return tuple(dict.fromkeys(source.table for source in self.sources if source.table))

    @property
    def sources(self) -> list[Source]:
        return [source for flow in self.flows for source in flow.sources]

    @property
    def is_view(self) -> bool:
        return any(flow.kind == "materialized" for flow in self.flows)

    @property
    def is_snapshot(self) -> bool:
        return any(flow.kind == "snapshot" for flow in self.flows)

    @property
    def moving_rules(self) -> tuple[Expectation, ...]:
        """The rules whose failing rows move to the quarantine table."""
        return tuple(rule for rule in self.expectations if rule.action == "quarantine")

    @property
    def is_python(self) -> bool:
        return any(flow.function for flow in self.flows)

    @property
    def is_code(self) -> bool:
        """Whether SQL or Python defines it, and not a row."""
        return any(flow.query or flow.function for flow in self.flows)

    @property
    def inlets(self) -> list[Flow]:
        return [inlet for flow in self.flows for inlet in flow.inlets]

    @property
    def streamed(self) -> tuple[str, ...]:
        """Those of them in which it keeps a position, and whose full refresh therefore breaks it."""
        return tuple(f.source.table for f in self.inlets if f.source.table and f.kind != "snapshot")

    @property
    def checks(self) -> tuple[Expectation, ...]:
        return () if self.quarantine_of else self.expectations

    @property
    def cdc(self) -> Cdc | None:
        return None if self.quarantine_of else next((f.cdc for f in self.flows if f.cdc), None)

    @property
    def audit_names(self) -> tuple[str, ...]:
        """The columns that go last if its rows have them, supplied or not, and of which a join keeps one."""
        return AUDIT_NAMES if self.audit else ()

    def merging(self, cdc: Cdc) -> Cdc:
        """A flow's CDC settings with the audit columns, which are stored and start no version."""

        def with_audit(listed: tuple[str, ...]) -> tuple[str, ...]:
            return (*listed, *(c.name for c in self.audit if c.name not in map(str.lower, listed)))

        if cdc.column_list:
            cdc = replace(cdc, column_list=with_audit(cdc.column_list))
        if cdc.scd_type == 2 and not cdc.track_history_column_list:
            cdc = replace(cdc, track_history_except_column_list=with_audit(cdc.track_history_except_column_list))
        return cdc

    @property
    def predicate(self) -> str | None:
        """The row filter that decides which rows are written."""
        return self.row_filter.text if self.row_filter and not self.row_filter.policy else None

    @property
    def resettable(self) -> bool:
        return self.properties.get("pipelines.reset.allowed", "true").lower() != "false"


@dataclass(frozen=True, slots=True)
class Pipeline:
    """The tables of one `data_flow_group`, parents first."""

    group: str
    mode: Mode
    tables: tuple[Table, ...]
