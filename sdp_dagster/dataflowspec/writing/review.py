"""What must not go into the tables, and where SDP-META would make other rows from them than we do."""

from collections.abc import Collection, Iterator

from sdp_dagster.dataflowspec.writing.endpoints import has_both_stores, named_secrets
from sdp_dagster.dataflowspec.writing.spec_rows import settings_used
from sdp_dagster.onboarding.fields import STORE_SECRET_KEYS
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, quoted
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Endpoint, Flow, Sink, Table
from sdp_runtime.spec.formats import SOURCE_FORMATS, format_of
from sdp_runtime.spec.formats.kafka import SERVERS
from sdp_runtime.spec.secrets import REFERENCE, credentials_in

_SETTINGS = {
    "ansi": "`ansi` is not in the tables, so its pipeline must set spark.sql.ansi.enabled",
    "timezone": "`timezone` is not in the tables, so its pipeline must set spark.sql.session.timeZone",
    "hooks": "hooks are not in the tables, so its pipeline must pass those functions",
}


def review(registry: Registry, layers: Collection[str]) -> tuple[Diagnostic, ...]:
    found = Diagnostics()
    for table in (table for table in registry.tables.values() if table.is_sql):
        message = f"The DataflowSpec tables have no place for {table.name}, which SQL defines."
        found.warning("sdp-meta-differs", table.origin, message, "Run its file in a pipeline of its own.")
    for table in (table for table in registry.tables.values() if table.layer in layers and not table.is_sql):
        _refuse_credentials(table, found)
        for difference in _differences(table):
            message = f"SDP-META would not build {table.name} as sdp-dagster does: {difference}."
            found.warning("sdp-meta-differs", table.origin, message, "It matters only if SDP-META runs this flow.")
    return found.in_order()


def _refuse_credentials(table: Table, found: Diagnostics) -> None:
    for at, key, _ in credentials_in(table):
        message = f"{quoted(key)} holds a credential, which all readers of the DataflowSpec table would see."
        found.error("security-field", at, message, "Refer to a secret, or move it to the cluster's settings.")


def _differences(table: Table) -> Iterator[str]:
    if table.audit:
        yield "it adds no audit columns"
    if table.predicate:
        yield "it hands a row filter to Lakeflow as an access policy, and filters no input with it"
    if table.quarantine_of:
        if len(table.partition_columns) > 1:
            yield "it takes the partition columns of a quarantine table for one name"
        return
    yield from (_SETTINGS[name] for name in settings_used(table))
    actions = {rule.action for rule in table.expectations}
    if "quarantine" in actions:
        missed = ", and lacks the rows of append flows" if not all(flow.is_input for flow in table.flows) else ""
        deletes = ", and deletes are not exempt" if table.cdc else ""
        yield f"the lakeflow engine's rules become drop rules, its quarantine table has no _errors{missed}{deletes}"
    if actions == {"quarantine_copy"} and not table.cdc:
        yield "with only quarantine rules, it declares no main table"
    if table.cdc and not table.flows[0].primary and (table.expectations or table.sinks):
        yield "it fails on several CDC flows beside rules or sinks"
    for flow in table.flows:
        yield from _flow_differences(table, flow)
    for endpoint in (*(flow.source for flow in table.flows), *table.sinks):
        if keys := _unresolved(endpoint):
            yield f"it does not look up the secret in {', '.join(keys)}"


def _flow_differences(table: Table, flow: Flow) -> Iterator[str]:
    source = flow.source
    if source.format not in SOURCE_FORMATS:
        yield f"it has no source format {source.format}"
    elif format_of(source).gives_snapshots and not source.reader:
        yield "it needs a bronze_next_snapshot_and_version function for a snapshot source"
    elif source.format == "kafka" and "subscribe" not in source.options:
        yield 'it needs "subscribe" for a Kafka source'
    elif table.layer == "silver" and flow.cdc and source.format != "delta":
        yield "its silver CDC flows read only Delta tables"


def _unresolved(endpoint: Endpoint) -> list[str]:
    is_sink = isinstance(endpoint, Sink)
    known = set(named_secrets(endpoint, "sink" if is_sink else "source") if format_of(endpoint).is_topic else ())
    if not has_both_stores(endpoint) or (is_sink and not REFERENCE.fullmatch(endpoint.options.get(SERVERS, ""))):
        known -= STORE_SECRET_KEYS.keys()
    references = {key: value for key, value in endpoint.options.items() if REFERENCE.search(value)}
    return [key for key, value in references.items() if key not in known or not REFERENCE.fullmatch(value)]
