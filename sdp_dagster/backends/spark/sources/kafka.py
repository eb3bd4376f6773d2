"""Reads topics, after a look at the brokers: Spark alone would wait minutes for one that is down."""

import json
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.errors import causes
from sdp_dagster.backends.spark.secrets import read_secret
from sdp_dagster.backends.spark.sources.base import Checkpoint, Writer
from sdp_dagster.backends.spark.sources.stream import ConnectorReader
from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Endpoint
from sdp_runtime.spec.formats import format_of, kafka

FROM_NOW_ON = (
    "is read from now on. For the messages that it already holds, "
    "set the reader option `startingOffsets` to earliest, and run a full refresh."
)
_PATIENCE = "default.api.timeout.ms"
_PATIENCE_MS = 10_000
# By the start of the name of an exception's class.
_FAILURES = {
    "Timeout": ("do not answer", "Check that they are up, their address, and `kafka.security.protocol`."),
    "Sasl": ("refuse the login", "Check the credentials, and `kafka.sasl.mechanism`."),
    "Ssl": ("could not be reached over TLS", "Check the truststore, the keystore and the host's name."),
    "TopicAuthorization": ("do not let this login use the topic", "Grant it the topic."),
    "UnknownTopic": ("do not have the topic", "Correct its name, or create it."),
}


class KafkaReader(ConnectorReader):
    """Streams a topic, and says so if it starts at the newest message."""

    def drain(self, spark: SparkSession, checkpoint: Checkpoint, writer: Writer) -> int:
        check_brokers(spark, self._source)
        if kafka.starts_at_latest(self._source) and not (checkpoint.folder / "stream" / "sources").exists():
            self._report.note(f"{kafka.topics(self._source)} {FROM_NOW_ON}")
        return super().drain(spark, checkpoint, writer)


def check_brokers(spark: SparkSession, endpoint: Endpoint) -> None:
    options = format_of(endpoint).connector_options(endpoint, read_secret, on_databricks=False)
    given = {
        key.lower().removeprefix("kafka."): text for key, text in options.items() if key.lower().startswith("kafka.")
    }
    patience = given.get(_PATIENCE, str(_PATIENCE_MS))
    jvm: Any = spark._jvm
    settings, names = jvm.java.util.Properties(), jvm.java.util.ArrayList()
    for key, value in (given | {_PATIENCE: patience, "request.timeout.ms": patience}).items():
        settings.put(key, value)
    for name in _topic_names({key.lower(): value for key, value in options.items()}):
        names.add(name)
    try:
        admin = jvm.org.apache.kafka.clients.admin.AdminClient.create(settings)
        try:
            # A sink's topic may be created by its first message.
            (admin.describeTopics(names).allTopicNames() if names else admin.listTopics().names()).get()
        finally:
            admin.close(jvm.java.time.Duration.ZERO)
    except Py4JJavaError as error:
        raise _failure(endpoint, error) from None


def _topic_names(options: dict[str, str]) -> list[str]:
    names = [*options.get("subscribe", "").split(","), *json.loads(options.get("assign", "{}"))]
    return [name.strip() for name in names if name.strip()]


def _failure(endpoint: Endpoint, error: Py4JJavaError) -> EngineError:
    chain = list(causes(error))
    kinds = [cause.getClass().getSimpleName() for cause in chain]
    what, fix = next(
        (texts for start, texts in _FAILURES.items() if any(kind.startswith(start) for kind in kinds)),
        ("could not be reached", "Check the address and the `kafka.` options."),
    )
    detail = " ".join(dict.fromkeys(str(cause.getMessage() or "").rstrip(".") + "." for cause in chain[1:] or chain))
    return EngineError(f"The brokers {kafka.servers(endpoint)} (for {kafka.topics(endpoint)}) {what}: {detail}", fix)
