"""The streams that both engines read alike: topics, and source formats of the user's."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sdp_runtime.flows.errors import FlowError
from sdp_runtime.flows.hooks import LoadedHook, hook_spec
from sdp_runtime.spec import Flow, Source, Table
from sdp_runtime.spec.formats.kafka import connector_options
from sdp_runtime.spec.secrets import SecretReader


def read_topic(
    spark: SparkSession, source: Source, secret: SecretReader, shaded: bool, batch: bool = False
) -> DataFrame:
    """With SDP-META's columns."""
    reader, options = spark.read if batch else spark.readStream, connector_options(source, secret, shaded)
    rows = reader.format("kafka").options(**options).load()
    derived = {"date": F.to_date("timestamp"), "hour": F.hour("timestamp"), "minute": F.minute("timestamp")}
    if source.schema:
        derived["parsed_records"] = F.from_json(F.col("value").cast("string"), source.schema.ddl)
    return rows.withColumns(derived)


def read_own_format(spark: SparkSession, table: Table, flow: Flow, secret: SecretReader) -> DataFrame:
    assert flow.source.reader is not None
    hook = LoadedHook(flow.source.reader, spark)
    rows = hook.frame(hook(spark, hook_spec(table, flow, secret)))
    if not rows.isStreaming:
        raise FlowError(f"The hook {flow.source.reader} returned a batch.", "Build it from `spark.readStream`.")
    return rows
