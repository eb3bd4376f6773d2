"""DataFrames and columns that need no Spark. They remember what they read, and enough to be written as SQL."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any, NoReturn

from sdp_dagster.python.declarations import Layers, Read, Step
from sdp_dagster.python.importing.failures import NeedsSpark
from sdp_runtime.spec.quoting import literal, plain_name

_OPERATORS = {"eq": "=", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "AND", "or": "OR"}
_OPERATORS |= {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "mod": "%"}
# A column's methods in SQL. The fields are the column and its arguments.
_METHODS = {
    "isNull": "({0} IS NULL)",
    "isNotNull": "({0} IS NOT NULL)",
    "isin": "({0} IN ({1}))",
    "eqNullSafe": "({0} <=> {1})",
    "like": "({0} LIKE {1})",
    "rlike": "({0} RLIKE {1})",
    **{name: f"{name}({{0}}, {{1}})" for name in ("startswith", "endswith", "contains")},
}
_LOOKS = (
    "collect count first head take tail toPandas toArrow toJSON toLocalIterator isEmpty rdd schema inputFiles foreach "
    "foreachPartition approxQuantile corr cov pandas_api"
)
_GROUPINGS = ("groupBy", "groupby", "rollup", "cube")
# The methods of a stream that keep state. A join does only if both its sides are streams.
STATEFUL = (
    *_GROUPINGS,
    "agg",
    "distinct",
    "dropDuplicates",
    "drop_duplicates",
    "dropDuplicatesWithinWatermark",
    "limit",
)


class Column:
    """Also a window, a UDF, or a method of one of them."""

    def __init__(self, text: str, held: Iterable[Any] = (), is_sql: bool = True, name: str = "") -> None:
        self._text, self._held, self._name = text, tuple(held), name
        self._is_sql: bool = is_sql and all(part._is_sql for part in self._held if isinstance(part, Column))

    def __getattr__(self, name: str) -> "Column":
        if name.startswith("__"):
            raise AttributeError(name)
        return Column(f"{self._text}.{name}", [self])

    def __getitem__(self, key: Any) -> "Column":
        return Column(f"{self._text}[{text_of(key)}]", [self, key])

    def __call__(self, *arguments: Any, **keywords: Any) -> "Column":
        owner, _, method = self._text.rpartition(".")
        held, listed = [self, *arguments, *keywords.values()], text_of([*arguments, *keywords.values()])
        if method in ("cast", "astype") and arguments:
            kind = arguments[0] if isinstance(arguments[0], str) else arguments[0].simpleString()
            return Column(f"CAST({owner} AS {kind})", held, name=self._held[0]._name or owner.strip("`"))
        if method in ("alias", "name") and arguments:
            return Column(owner, held, name=str(arguments[0]))
        if method in _METHODS:
            return Column(_METHODS[method].format(owner, listed), held)
        return Column(f"{self._text}({listed})", held, is_sql=False)

    def __invert__(self) -> "Column":
        return Column(f"(NOT {self._text})", [self])

    def __neg__(self) -> "Column":
        return Column(f"(-{self._text})", [self])

    def __pow__(self, other: Any) -> "Column":
        return Column(f"POWER({text_of([self, other])})", [self, other])

    def __iter__(self) -> NoReturn:
        raise TypeError("A Column is neither a list nor true or false")

    __bool__, __rpow__ = __iter__, __pow__
    __hash__ = object.__hash__


def _operator(sign: str, is_reversed: bool) -> Callable[[Column, Any], Column]:
    def apply(self: Column, other: Any) -> Column:
        sides = [other, self] if is_reversed else [self, other]
        return Column(f"({f' {sign} '.join(map(text_of, sides))})", sides)

    return apply


for _name, _sign in _OPERATORS.items():
    setattr(Column, f"__{_name}__", _operator(_sign, False))
    setattr(Column, f"__r{_name}__", _operator(_sign, True))


def text_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(text_of, value))
    if isinstance(value, str):
        return literal(value)
    if isinstance(value, Column | Frame) or callable(value):
        return value._text if isinstance(value, Column) else "?"
    return "NULL" if value is None else str(value)


class _Attribute(Column):
    """`df.name`, which is a column unless it is called."""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise AttributeError(f"A DataFrame has no method {self._text}", name=self._text, obj=Frame)


class Trace:
    """What the code has done with its DataFrames."""

    def __init__(self) -> None:
        self.reads: list[Read] = []
        self.steps: list[Step] = []
        self.named: dict[str, Frame] = {}
        # What `spark.udf.register` was given.
        self.registered: list[Any] = []
        # Inside a function, it goes on as if a DataFrame had no columns. At the top of a file, that could hide tables.
        self.may_guess = False
        self.has_guessed = False


class Frame:
    """A DataFrame. With `grouping`, what `groupBy` or `na` gives."""

    def __init__(self, trace: Trace, reads: Iterable[Read] = (), held: Iterable[Any] = (), grouping: str = "") -> None:
        self._trace, self._reads, self._held, self._grouping = trace, tuple(dict.fromkeys(reads)), tuple(held), grouping
        self._layers: dict[Read, Layers] = dict.fromkeys(self._reads, ())
        self._aliases: set[str] = set()
        for frame in reversed([value for value in self._held if isinstance(value, Frame)]):
            self._layers |= frame._layers
            self._aliases |= frame._aliases

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("columns", "dtypes") and self._trace.may_guess:
            self._trace.has_guessed = True
            return []
        if self._grouping:
            return partial(Frame._step, self, name)
        if name in ("columns", "dtypes", *_LOOKS.split()):
            raise NeedsSpark(f"It asks a DataFrame for `{name}`, which only a run can answer.")
        if name in ("na", "stat"):
            return Frame(self._trace, self._reads, [self], name)
        return any(read.is_stream for read in self._reads) if name == "isStreaming" else _Attribute(name)

    def __getitem__(self, key: Any) -> Any:
        return Column(plain_name(key)) if isinstance(key, str) else self._step("filter", key)

    def transform(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return function(self, *arguments, **keywords)

    def createOrReplaceTempView(self, name: str) -> None:
        self._trace.named[name.lower()] = self

    createTempView = createOrReplaceTempView

    def _step(self, name: str, /, *arguments: Any, **keywords: Any) -> "Frame":
        given = [*arguments, *keywords.values()]
        others = [value._reads for value in given if isinstance(value, Frame)]
        text = f"{name}({text_of([value for value in given if not isinstance(value, Frame)])})"
        if name in STATEFUL or name in ("join", "crossJoin") or self._grouping in _GROUPINGS:
            self._trace.steps.append(Step(text, (self._reads, *others)))
        grouping = name if name in _GROUPINGS else self._grouping if name == "pivot" else ""
        reads = [*self._reads, *(read for each in others for read in each)]
        frame = Frame(self._trace, reads, [self, name, *given], grouping)
        frame._aliases |= {given[0]} if name == "alias" and isinstance(given[0], str) else set()
        if layer := _made(name, given):
            for alias in frame._aliases:
                layer = tuple((new, re.sub(rf"(?<![\w.]){re.escape(alias)}\.", "", text)) for new, text in layer)
            frame._layers = {read: (*layers, layer) for read, layers in frame._layers.items()}
        return frame


def _made(method: str, given: list[Any]) -> tuple[tuple[str, str], ...]:
    """The columns that a call makes. An argument may be a value that only a run has."""
    if method in ("select", "selectExpr"):
        items = (item for each in given for item in (each if isinstance(each, list) else [each]))
        known = (item for item in items if isinstance(item, str | Column))
        return tuple(("", item) if isinstance(item, str) else (item._name, item._text) for item in known)
    if not method.startswith("withColumn"):
        return ()
    pairs = list(given[0].items() if isinstance(given[0], dict) else pairwise(given))
    if method.endswith("Renamed"):
        pairs = [(new, Column(plain_name(old))) for old, new in pairs if isinstance(old, str)]
    return tuple((name, text_of(value)) for name, value in pairs if isinstance(name, str))


def _method(name: str) -> Callable[..., Frame]:
    return lambda self, *arguments, **keywords: Frame._step(self, name, *arguments, **keywords)


# On the class, for `reduce(DataFrame.union, ...)`.
for _name, _member in [*vars(import_module("pyspark.sql").DataFrame).items(), ("display", lambda: None)]:
    if inspect.isfunction(_member) and _name not in (*vars(Frame), *_LOOKS.split()) and not _name.startswith("_"):
        setattr(Frame, _name, _method(_name))


class NoSpark:
    """What a session does, short of reading."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.udf = trace, self

    def createDataFrame(self, *arguments: Any, **keywords: Any) -> Frame:
        return Frame(self._trace, held=[*arguments, *keywords.values()])

    range = createDataFrame

    def register(self, *arguments: Any, **keywords: Any) -> Column:
        self._trace.registered += [*arguments, *keywords.values()]
        return Column("udf", arguments, is_sql=False)

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsSpark(f"It asks the session for `{name}`, which only a run can answer.")


def symbolic_modules() -> dict[str, dict[str, Any]]:
    """By module, what takes the place of the names that would need a JVM."""
    classes = {"Column": Column, "DataFrame": Frame, "Window": Column("Window", is_sql=False)}
    modules: dict[str, dict[str, Any]] = {f"pyspark.sql.{name.lower()}": {name: classes[name]} for name in classes}
    for home in ("pyspark.sql.functions", "pyspark.sql.avro.functions", "pyspark.sql.protobuf.functions"):
        members = inspect.getmembers(import_module(home), inspect.isfunction)
        modules[home] = {name: _function(name, real) for name, real in members if not name.startswith("_")}
    return modules | {"pyspark.sql": classes, "pyspark.sql.avro": {}, "pyspark.sql.protobuf": {}}


def _function(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        signature, parts = inspect.signature(real), list[Any]()
        for key, value in signature.bind(*arguments, **keywords).arguments.items():
            # Its annotation tells whether text is a column's name.
            takes_names = "ColumnOrName" in str(signature.parameters[key].annotation)
            values = (
                [v for each in value for v in (each if isinstance(each, list) else [each])]
                if isinstance(value, tuple)
                else [value]
            )
            parts += [Column(plain_name(v)) if takes_names and isinstance(v, str) else v for v in values]
        if name == "broadcast":
            return parts[0]
        if name in ("col", "column", "expr", "lit"):
            return Column({"expr": "({})".format, "lit": text_of}.get(name, plain_name)(parts[0]), parts)
        return Column(f"{name}({text_of(parts)})", parts, is_sql=name not in ("when", "udf", "pandas_udf"))

    return call
