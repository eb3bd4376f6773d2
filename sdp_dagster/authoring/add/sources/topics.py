"""Kafka topics and Event Hubs, connected as the project's other rows are."""

import re

from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.authoring.add.request import AddError
from sdp_dagster.authoring.add.sources.candidates import Candidate
from sdp_dagster.authoring.add.sources.overlaps import brokers_of
from sdp_dagster.project.diagnostics import quoted, shown_file
from sdp_dagster.project.documents.placeholders import fill
from sdp_runtime.spec.formats.kafka import SERVERS
from sdp_runtime.spec.secrets import written_credentials

# Spark's default would pass over all that the topic holds.
_FROM_THE_START = {"startingOffsets": "earliest"}


def topic(name: str, brokers: str | None, existing: Existing) -> Candidate:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", existing.filled(name)):
        raise AddError(
            f"{quoted(name)} is not a topic's name, which has letters, digits and . _ - only. "
            "Name each topic: patterns are not looked up."
        )
    details, options = _connection(existing, "kafka", SERVERS, brokers)
    if not details and not options:
        raise AddError(f"No row has Kafka brokers to use for {name}. Pass --brokers HOST:PORT.")
    details = {"subscribe": name, **details}
    return Candidate("kafka", None, name, existing.filled(name), details=details, options=options | _FROM_THE_START)


def event_hub(name: str, namespace: str | None, existing: Existing) -> Candidate:
    details, options = _connection(existing, "eventhub", "eventhub.namespace", namespace)
    details = {"eventhub.port": "9093", **details, "eventhub.name": name}
    stem = existing.filled(name)
    return Candidate("eventhub", None, name, stem, details=details, options=options | _FROM_THE_START)


def _connection(existing: Existing, kind: str, key: str, address: str | None) -> tuple[dict[str, str], dict[str, str]]:
    """The client settings of the nearest row, as details and reader options. Never those of another address."""
    for row in existing.models(None):
        details, options = (
            {
                k: v
                for k, v in row.texts(field).items()
                if k.startswith(("kafka", "eventhub.")) and k != "kafka.group.id"
            }
            for field in ("source_details", "bronze_reader_options")
        )
        own = options.get(key) or details.get(key, "")
        if row.text("source_format").lower() == kind and (
            not address or brokers_of(existing.filled(own)) == brokers_of(existing.filled(address))
        ):
            if plain := next(
                (k for k, v in (details | options).items() if written_credentials(k, v) and not fill(v, {})[1]), None
            ):
                raise AddError(
                    f"A new row would copy the credential that {shown_file(row.file)} has in {quoted(plain)}. "
                    "Write {{secrets/SCOPE/KEY}} in its place there."
                )
            return details | ({key: own} if own else {}), {k: v for k, v in options.items() if k != key}
    return {key: address} if address else {}, {}
