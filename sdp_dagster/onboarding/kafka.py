"""Kafka and Event Hubs settings to client options and secret references."""

from typing import Literal

from sdp_dagster.onboarding.block import Block
from sdp_dagster.onboarding.fields import EVENTHUB_KEYS, FILE_SOURCE
from sdp_runtime.spec import Secret

_SERVERS = "kafka.bootstrap.servers"
_SERVER_SECRET = {"source": "kafka_source_servers_secrets_scope", "sink": "kafka_sink_servers_secret_scope"}


def connection(block: Block, kind: str, role: Literal["source", "sink"]) -> tuple[dict[str, str], dict[str, Secret]]:
    """Every key that is not the format's own is a client option, where SDP-META would drop it."""
    options = {
        key: value
        for key, value in block.as_options().items()
        if key not in FILE_SOURCE.plain and not FILE_SOURCE.split(key)
    }
    secrets = {}

    def take_secret(option: str, scope: str, key: str) -> None:
        if block.require(scope, key):
            secrets[option] = Secret(options.pop(scope, ""), options.pop(key, ""))

    if kind == "eventhub":
        block.require(*EVENTHUB_KEYS[:4])
        key = EVENTHUB_KEYS[5] if block.has(EVENTHUB_KEYS[5]) else EVENTHUB_KEYS[3]
        if block.require(EVENTHUB_KEYS[4]):
            secrets["eventhub.accessKey"] = Secret(options.pop(EVENTHUB_KEYS[4], ""), options.get(key, ""))
        return options, secrets
    if block.has(f"{_SERVER_SECRET[role]}_name") and not block.has(_SERVERS):
        take_secret(_SERVERS, f"{_SERVER_SECRET[role]}_name", f"{_SERVER_SECRET[role]}_key")
    for store in ("kafka.ssl.truststore", "kafka.ssl.keystore"):
        if block.has(f"{store}.secrets.scope") or block.has(f"{store}.secrets.key"):
            take_secret(f"{store}.password", f"{store}.secrets.scope", f"{store}.secrets.key")
    return options, secrets
