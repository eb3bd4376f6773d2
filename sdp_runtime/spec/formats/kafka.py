"""What a Kafka or Event Hubs source or sink hands to Spark's Kafka connector."""

import re

from sdp_runtime.spec.model import Endpoint, Sink
from sdp_runtime.spec.secrets import SecretReader, is_jaas, revealed

FORMATS = ("kafka", "eventhub")
SERVERS = "kafka.bootstrap.servers"
TOPIC_OPTIONS = ("subscribe", "subscribePattern", "assign")
# The columns of a source, in order. `headers` follows `timestampType` if it is asked for.
COLUMNS = {
    "key": "binary",
    "value": "binary",
    "topic": "string",
    "partition": "int",
    "offset": "bigint",
    "timestamp": "timestamp",
    "timestampType": "int",
}
_CLIENT_CLASS = re.compile(r"^(\s*)(?:kafkashaded\.)?(?=org\.apache\.kafka\.)")


def topics(endpoint: Endpoint) -> str:
    """As written: names, a pattern or an assignment."""
    names = (*TOPIC_OPTIONS, "topic", "eventhub.name")
    return next(filter(None, map(endpoint.option, names)), "")


def servers(endpoint: Endpoint) -> str:
    """It may be a secret reference."""
    hub = f"{endpoint.option('eventhub.namespace')}.servicebus.windows.net:{endpoint.option('eventhub.port')}"
    return endpoint.option(SERVERS) or hub


def connector_options(endpoint: Endpoint, secret: SecretReader, shaded: bool) -> dict[str, str]:
    """Databricks has Kafka's classes under another package name. A file may use either."""
    given = {key: value for key, value in endpoint.options.items() if not key.startswith("eventhub.")}
    given |= {key: path.resolved for key, path in endpoint.option_paths.items()}
    taken = {key.lower() for key in given}
    if taken.intersection(map(str.lower, TOPIC_OPTIONS)):
        taken.add("subscribe")
    derived = {key: value for key, value in _derived(endpoint).items() if key not in taken}
    return {
        key: _CLIENT_CLASS.sub(r"\1kafkashaded." if shaded else r"\1", value)
        if is_jaas(key) or key.endswith(".class")
        else value
        for key, value in revealed(derived | given, secret).items()
    }


def _derived(endpoint: Endpoint) -> dict[str, str]:
    if endpoint.format != "eventhub":
        return {}
    namespace, name, key_name, key = (
        endpoint.option(f"eventhub.{part}") or "" for part in ("namespace", "name", "accessKeyName", "accessKey")
    )
    address = f"Endpoint=sb://{namespace}.servicebus.windows.net/;SharedAccessKeyName={key_name};SharedAccessKey={key}"
    password = address.replace("\\", "\\\\").replace('"', '\\"')
    return {
        SERVERS: servers(endpoint),
        "topic" if isinstance(endpoint, Sink) else "subscribe": name,
        "kafka.security.protocol": "SASL_SSL",
        "kafka.sasl.mechanism": "PLAIN",
        "kafka.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="$ConnectionString" password="{password}";',
    }


def starts_at_latest(source: Endpoint) -> bool:
    """Spark's default, with which a first run or a full refresh passes over all that the topic holds."""
    timed = source.option("startingTimestamp") or source.option("startingOffsetsByTimestamp")
    return not timed and (source.option("startingOffsets") or "latest").lower() == "latest"
