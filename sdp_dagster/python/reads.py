"""What a function reads, as the sources that SQL and rows have too."""

from dataclasses import dataclass, field, replace

from sdp_dagster.onboarding.sources.option_names import FILE_FORMATS
from sdp_dagster.project.diagnostics import Refusal, shown
from sdp_dagster.project.documents.document import Node
from sdp_dagster.project.reading.scope import Scope
from sdp_dagster.python.declarations import SQL, TABLE, Body, Key, Layers, Program, Read
from sdp_dagster.sql import readers, script
from sdp_dagster.sql.compiled import Compiled, Names, Stream
from sdp_dagster.sql.names import Defaults, without_live
from sdp_dagster.sql.queries import compile_query
from sdp_runtime.spec import FileMetadata, Function, Location, Source
from sdp_runtime.spec.formats import SOURCE_FORMATS, format_of
from sdp_runtime.spec.hashing import digest
from sdp_runtime.spec.quoting import identifier, path_parts

# In a compiled query, the formats that stand for a Python view and for a DataFrame with a name.
_VIEW, _NAMED = "(view)", "(named)"


@dataclass(frozen=True)
class Input:
    """One of the frames that a call is given, or a view that takes several from there on."""

    at: int
    hidden: tuple[str, ...] = ()
    hides_metadata: bool = False
    view: "Call | None" = None


@dataclass
class Call:
    """How to get a flow's rows from a frame for each of its sources."""

    program: Program
    file: str
    # None for AUTO CDC, which has one read and no function.
    key: Key | None
    # One input, or a query cut around its inputs.
    answers: dict[Read, list[str | Input]] = field(default_factory=dict)
    select: tuple[str, ...] = ()
    # Why it must not run.
    obstacle: str | None = None


class FunctionCompiler:
    """Compiles one function. Its pieces are only what it reads."""

    def __init__(self, scope: Scope, defaults: Defaults, body: Body, call: Call, names: Names) -> None:
        self._scope, self._body, self._call, self._names = scope, body, replace(call, answers={}), names
        self._defaults = replace(defaults, private=names.private)
        self._result, self._versions = Compiled(), [body.version, *call.select]
        self._streams: set[Read] = set()
        # What the rows of the present read have gone through in a view.
        self._earlier: list[Layers | None] = []
        self._is_volatile = body.looks_outside and not body.reads

    def compiled(self) -> Compiled:
        # A query over a named DataFrame is a stream if that is one.
        for read in sorted(self._body.reads, key=lambda read: read.format == SQL):
            before, self._earlier = len(self._result.streams), [()]
            try:
                if answer := self._answer(read):
                    self._call.answers[read] = answer
            except Refusal as refusal:
                code, at, cause, fix = refusal.args
                if code != "not-supported":
                    raise
                self._scope.cannot_run(at, cause, fix)
                self._call.obstacle = f"{shown(at)}: {cause} {fix}"
            if len(self._result.streams) > before:
                self._streams.add(read)
                own = None if read.format == SQL else self._body.layers.get(read)
                self._result.layers += [None if way is None or own is None else way + own for way in self._earlier]
        steps = (step for step in self._body.steps if all(map(self._streams.intersection, step.sides)))
        self._result.state += dict.fromkeys(step.text for step in steps)
        version = self._result.version = digest(self._versions)
        self._result.function = Function(self._body.name, version, self._is_volatile, call=self._call)
        return self._result

    def _answer(self, read: Read) -> list[str | Input]:
        if read.format == SQL:
            return self._query(read)
        scope, at, hidden = self._scope, read.at, list[str]()
        options = {key: Node(value, at) for key, value in read.options}
        # A stream that does not reach the result would only be waited for.
        is_stream = read.is_stream and read in self._body.results
        if read.format == TABLE:
            parts = path_parts(read.subject)
            if len(bare := without_live(parts)) == 1 and (view := self._names.view(bare[0].lower(), at)):
                return [self._view(view)]
            if options and not read.is_stream:
                raise Refusal("not-supported", at, "A table with options can only be read as a stream.", "Remove them.")
            if len(parts) == 2 and "/" in parts[1]:
                source, hidden = readers.by_path(scope, parts[0].lower(), parts[1], options, at)
            else:
                source = readers.table_source(scope, self._defaults.full_name(parts, at, is_read=True), options, at)
        elif read.format == "cloudfiles":
            source = readers.auto_loader(scope, read.subject, options, at)
        elif read.format in ("delta", *map(str.lower, FILE_FORMATS)):
            source, hidden = readers.by_path(scope, read.format, read.subject, options, at)
        elif not is_stream:
            # Spark reads it as it stands, and nothing tells when it changes.
            self._is_volatile = True
            return []
        elif read.format in SOURCE_FORMATS:
            source, hidden = readers.topic(scope, read.format, options, at)
        else:
            source = Source(read.format, options=dict(read.options) | ({"path": read.subject} if read.subject else {}))
            source = replace(source, origin=at)
        if has_metadata := self._body.uses_metadata and format_of(source).lists_files:
            source = replace(source, metadata=FileMetadata("_metadata"))
        self._result.pieces.append(Stream(source) if is_stream else source)
        return [Input(len(self._result.pieces) - 1, tuple(hidden), has_metadata)]

    def _view(self, view: Compiled) -> Input:
        assert view.function is not None
        found = Input(len(self._result.pieces), view=view.function.call)
        self._result.pieces += view.pieces
        self._result.state += view.state
        self._versions.append(view.version)
        self._earlier = view.layers
        self._is_volatile |= view.function.is_volatile
        return found

    def _query(self, read: Read) -> list[str | Input]:
        def marker(name: str, at: Location) -> Compiled | None:
            if name in self._body.named:
                source, streams = Source(_NAMED, table=name), bool(self._streams.intersection(self._body.named[name]))
            elif view := self._names.view(name, at):
                source, streams = Source(_VIEW, table=name), bool(view.streams)
            else:
                return None
            return Compiled([Stream(source) if streams else source])

        statement = next(script.statements(read.subject, read.at))
        cursor = script.filled(statement, {}, self._call.program.configuration, set())
        # Its spellings are not the file's own syntax.
        query = compile_query(
            cursor, replace(self._scope, old_spellings={}), self._defaults, replace(self._names, view=marker)
        )
        answer: list[str | Input] = []
        for piece in query.pieces:
            source = piece.source if isinstance(piece, Stream) else piece
            if isinstance(source, str):
                answer.append(source)
            elif source.format == _NAMED:
                answer.append(f"SELECT * FROM {identifier(source.table or '')}")
            elif source.format == _VIEW and (view := self._names.view(source.table or "", read.at)):
                answer += ["SELECT * FROM ", self._view(view)]
            else:
                answer.append(Input(len(self._result.pieces)))
                self._result.pieces.append(piece)
        self._result.state += query.state
        return answer
