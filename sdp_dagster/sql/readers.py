"""`read_files`, `read_kafka` and a table's options to a Source, through the checks that rows get."""

from collections.abc import Mapping
from dataclasses import replace

from sdp_dagster.onboarding.sources import kafka
from sdp_dagster.onboarding.sources.option_names import AUTO_LOADER_OPTIONS, FILE_FORMATS
from sdp_dagster.onboarding.sources.options import delta_options, file_options
from sdp_dagster.onboarding.sources.reading import file_source
from sdp_dagster.project.diagnostics import Refusal
from sdp_dagster.project.documents.document import Node
from sdp_dagster.project.documents.placeholders import PLACEHOLDER
from sdp_dagster.project.expressions.ddl import DdlError, parse_schema
from sdp_dagster.project.reading.block import Block
from sdp_dagster.project.reading.scope import Scope
from sdp_dagster.sql.cursor import Cursor
from sdp_runtime.spec import Location, Source
from sdp_runtime.spec.formats.files import FIXED_COLUMNS
from sdp_runtime.spec.formats.kafka import SERVERS
from sdp_runtime.spec.secrets import reference

RESCUED = "_rescued_data"


def block(scope: Scope, members: Mapping[str, Node], at: Location) -> Block:
    return Block(Node(dict(members), at), scope, from_sql=True)


def pairs(listed: Cursor, *signs: str, flags: bool = False) -> dict[str, Node]:
    """`name = value, ...`, as in properties and options. With `flags`, a name alone is true."""
    found: dict[str, Node] = {}
    for item in listed.items():
        at, name = item.at, item.string("a name") if item.sees_string() else ".".join(item.path("a name"))
        item.expect(*signs) if signs else item.take("=")
        if name in found:
            raise Refusal("duplicate-key", at, f'"{name}" is given twice.', "Remove one.")
        found[name] = Node("true" if flags and not item else _constant(item, name), at)
    return found


def _constant(item: Cursor, name: str) -> str:
    text = ""
    while True:
        if item.take("SECRET"):
            scope, key = (call := item.brackets()).string("a scope"), call.expect(",") and call.string("a key")
            call.finish()
            text += reference(scope, key)
        else:
            text += item.value(f"the value of {name}")
        if not item.take("||"):
            return text


def table_source(scope: Scope, name: str, options: Cursor | None, at: Location) -> Source:
    given = block(scope, pairs(options, flags=True), at) if options else None
    return Source("delta", table=name, options=delta_options(given), origin=at)


def files(scope: Scope, arguments: Cursor) -> tuple[Source, list[str]]:
    """With the columns that the source has and `read_files` has not."""
    at, path = arguments.at, arguments.string("a path")
    for match in (match for match in PLACEHOLDER.finditer(path) if match[1] in scope.project.variables):
        raise Refusal("placeholder", at, f"{match[0]} is not filled in, in a SQL file.", f"Write ${{{match[1]}}}.")
    if arguments:
        arguments.expect(",")
    given = {AUTO_LOADER_OPTIONS.get(key.lower(), key): node for key, node in pairs(arguments, "=>").items()}
    written = {key.lower(): key for key in given}
    source = Source("cloudFiles", origin=at)
    if ddl := given.pop(written.get("schema", ""), None):
        try:
            source = replace(source, schema=parse_schema(str(ddl.value)))
        except DdlError as error:
            raise Refusal("bad-ddl", ddl.at, error.message, error.fix) from None
    suffix = path.removesuffix(".gz").rpartition(".")[2].lower()
    if "cloudFiles.format" not in given and suffix not in FILE_FORMATS:
        fix = f"Add format => '...', with one of: {', '.join(FILE_FORMATS)}."
        raise Refusal("missing-field", at, "read_files needs a format, which its path does not show.", fix)
    data_format = str(given.setdefault("cloudFiles.format", Node(suffix, at)).value).lower()
    mode = given.get("cloudFiles.schemaEvolutionMode", Node("", at)).value
    hidden = []
    if data_format == "csv" and "header" not in written:
        given["header"] = Node(str(not ddl), at)
    if data_format not in map(str.lower, FIXED_COLUMNS) and "singlevariantcolumn" not in written:
        # Where its defaults differ from Auto Loader's.
        given = given if ddl else {"cloudFiles.inferColumnTypes": Node("true", at)} | given
        if not any(key.endswith("rescueddatacolumn") for key in written):
            is_off = str(mode).lower() == "none"
            given |= {"rescuedDataColumn": Node(RESCUED, at)} if ddl and not is_off else {}
            hidden = [RESCUED] if is_off and not ddl else []
    owner = block(scope, {"read_files": Node(given, at)}, at)
    source = replace(source, options=file_options(owner.block("read_files")))
    details = block(scope, {f"source_path_{scope.project.env}": Node(path, at)}, at)
    return file_source(source, details, owner, "read_files"), hidden


def topic(scope: Scope, arguments: Cursor) -> tuple[Source, list[str]]:
    """With the columns that the source has and `read_kafka` has not."""
    at = arguments.at
    given = {SERVERS if key.lower() == "bootstrapservers" else key: n for key, n in pairs(arguments, "=>").items()}
    if SERVERS not in given:
        raise Refusal("missing-field", at, "read_kafka needs its brokers.", "Add bootstrapServers => 'host:port'.")
    return kafka.connected(Source("kafka", origin=at), block(scope, given, at)), ["date", "hour", "minute"]
