"""Topics and Kafka sinks, against a real broker."""

import json

import pytest
from pyspark.sql import functions as F

from tests import broker as kafka
from tests.sandbox import notes, statuses

EARLIEST = {"startingOffsets": "earliest"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with kafka.serve(tmp_path_factory.mktemp("kafka")) as running:
        yield running


def send(spark, broker, topic, *values):
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    rows = spark.range(1).select(F.explode(F.lit(texts)).alias("value"))
    rows.write.format("kafka").option("kafka.bootstrap.servers", broker.plain).option("topic", topic).save()


def received(spark, broker, topic):
    reader = spark.read.format("kafka").option("kafka.bootstrap.servers", broker.plain).option("subscribe", topic)
    return sorted(row[0] for row in reader.load().selectExpr("string(value)").collect())


def hub(name, key="key"):
    parts = {"namespace": "shop", "port": "9093", "name": name, "accessKeyName": "listen", "secretsScopeName": "hub"}
    return {f"eventhub.{part}": value for part, value in (parts | {"accessKeySecretName": key}).items()}


def hub_options(broker):
    """The derived address is Azure's, so it is overridden. The login is not."""
    return {
        "kafka.bootstrap.servers": broker.hub,
        "kafka.ssl.truststore.location": str(broker.store),
        "kafka.ssl.truststore.password": "{{secrets/tls/store}}",
    }


@pytest.fixture
def secrets(monkeypatch, broker):
    values = {
        "TLS__STORE": kafka.STORE_PASSWORD,
        "HUB__KEY": f"{kafka.ACCESS_KEY}\n",
        "KAFKA_PROD__SERVERS": broker.tls,
    }
    for name, value in values.items():
        monkeypatch.setenv(f"SDP_SECRET_{name}", value)


def test_offsets_resume_over_tls_and_sinks_forward_each_message(lake, broker, secrets):
    details = {
        "subscribe": "orders",
        "kafka_source_servers_secrets_scope_name": "kafka-prod",
        "kafka_source_servers_secrets_scope_key": "servers",
        "kafka.security.protocol": "SSL",
    }
    for store in ("kafka.ssl.truststore", "kafka.ssl.keystore"):
        details |= {
            f"{store}.location": "/Volumes/certs/store.p12",
            f"{store}.secrets.scope": "tls",
            f"{store}.secrets.key": "store",
        }
    sink = {
        "name": "Out",
        "format": "eventhub",
        "options": hub("big") | hub_options(broker),
        "select_exp": ["to_json(parsed_records) AS value"],
        "where_clause": "parsed_records.n > 1",
    }
    lake.topic("t", details, EARLIEST, "id INT, n INT", bronze_sinks=[sink])
    lake.write(
        "sdp.yml",
        {"targets": {"dev": {"external_writes": True, "paths": {"/Volumes/certs": str(broker.store.parent)}}}},
    )
    send(lake.spark, broker, "orders", {"id": 1, "n": 1}, {"id": 2, "n": 2}, "not JSON")
    lake.run()
    send(lake.spark, broker, "orders", {"id": 3, "n": 3})

    (table,) = lake.command("materialize")["tables"]

    assert table["rows_written"] == 1
    assert table["sinks"] == [{"name": "out", "status": "updated", "rows_written": 1, "error": None}]
    assert lake.rows("b.t", "parsed_records.id") == [None, 1, 2, 3]
    assert received(lake.spark, broker, "big") == ['{"id":2,"n":2}', '{"id":3,"n":3}']
    known = [(column.name, column.type.replace(" ", "")) for column in lake.registry().columns["b.t"].values()]
    assert lake.types("b.t") == known
    assert [name for name, _ in known[6:]] == ["timestampType", "date", "hour", "minute", "parsed_records"]
    assert set(
        lake.rows("b.t", "date = date(timestamp) AND hour = hour(timestamp) AND minute = minute(timestamp)")
    ) == {True}


def test_event_hubs_options_log_in_and_a_failing_sink_misses_nothing_since_the_start(
    lake, broker, secrets, monkeypatch
):
    send(lake.spark, broker, "clicks", "before")
    sink = {
        "name": "out",
        "format": "kafka",
        "options": {"topic": "copy", "kafka.bootstrap.servers": "{{secrets/a/b}}"},
    }
    lake.topic(
        "t", hub("clicks"), hub_options(broker), source_format="eventhub", bronze_sinks=[sink | {"select_exp": "value"}]
    )
    lake.write("sdp.yml", {"targets": {"dev": {"external_writes": True}}})

    first = lake.attempt()["b.t"]
    monkeypatch.setenv("SDP_SECRET_A__B", broker.plain)
    send(lake.spark, broker, "clicks", "after")
    lake.run()

    assert "`startingOffsets` to earliest" in notes(first)
    assert lake.rows("b.t", "string(value)") == received(lake.spark, broker, "copy") == ["after"]
    assert first.sinks[0].status == "failed"


def test_failures_name_their_cause_and_no_secret_gets_out(lake, broker, secrets, monkeypatch, instance):
    (closed,) = kafka.free_ports(1)
    hidden = {"WRONG": "wr0ng-hub-key", "GONE": f"127.0.0.1:{closed}", "JAAS": "some.Module required hunter2 hunter3;"}
    for name, value in hidden.items():
        monkeypatch.setenv(f"SDP_SECRET_HUB__{name}", value)
    impatient = {"kafka.default.api.timeout.ms": 500}
    lake.topic("down", {"subscribe": "x", "kafka.bootstrap.servers": "{{secrets/hub/gone}}"}, impatient)
    lake.topic("typo", {"subscribe": "odrers", "kafka.bootstrap.servers": broker.plain})
    lake.topic("denied", hub("x", "wrong"), hub_options(broker), source_format="eventhub")
    lake.topic("unset", hub("x", "un-set"), hub_options(broker), source_format="eventhub")
    garbled = hub_options(broker) | {"kafka.sasl.jaas.config": "{{secrets/hub/jaas}}"}
    lake.topic("garbled", hub("x"), garbled, source_format="eventhub")
    options = {"topic": "x", "kafka.bootstrap.servers": f"127.0.0.1:{closed}", **impatient}
    lake.bronze("fine", "value STRING", bronze_sinks=[{"name": "out", "format": "kafka", "options": options}])
    lake.land("fine", [{"value": "a"}])
    lake.write("sdp.yml", {"targets": {"dev": {"external_writes": True}}})

    answer = lake.command("materialize", "--junit", lake.folder / "junit.xml", status=1)

    tables = {table["name"]: table for table in answer["tables"]}
    assert "The brokers {{secrets/hub/gone}} (for x) do not answer" in tables["b.down"]["error"]
    assert f"{broker.plain.rpartition(':')[2]} (for odrers) do not have the topic" in tables["b.typo"]["error"]
    assert "refuse the login" in tables["b.denied"]["error"]
    assert "SDP_SECRET_HUB__UN_SET" in tables["b.unset"]["error"]
    assert "***" in tables["b.garbled"]["error"]
    assert (tables["b.fine"]["status"], tables["b.fine"]["sinks"][0]["status"]) == ("updated", "failed")
    assert "(for x) do not answer" in tables["b.fine"]["sinks"][0]["error"]
    (run,) = instance.get_runs()
    told = [json.dumps(answer), lake.invoke("plan"), *map(repr, instance.all_logs(run.run_id))]
    stored = [file.read_bytes().decode("latin-1") for file in lake.folder.rglob("*") if file.is_file()]
    for secret in ("wr0ng-hub-key", "hunter2", "hunter3", kafka.STORE_PASSWORD, "hUb+k3y"):
        assert not any(secret in text for text in (*told, *stored)), secret
    assert not any(f":{closed}" in text for text in told)


def test_a_kafka_sink_is_left_out_without_external_writes(lake):
    options = {"topic": "x", "kafka.bootstrap.servers": "127.0.0.1:1"}
    lake.bronze("t", "value STRING", bronze_sinks=[{"name": "out", "format": "kafka", "options": options}])

    results = lake.run()

    assert statuses(results) == {"b.t": "updated"}
    assert [sink.status for sink in results["b.t"].sinks] == ["skipped"]
    assert "The sink out is left out" in notes(results["b.t"])


def test_sql_reads_a_topic_and_merges_it(lake, broker):
    send(lake.spark, broker, "people", {"id": 1, "at": 2, "name": "b"}, {"id": 1, "at": 1, "name": "a"})
    lake.sql(
        f"""CREATE TEMPORARY VIEW changes AS SELECT r.* FROM (
          SELECT from_json(string(value), 'id INT, at INT, name STRING') AS r
          FROM STREAM read_kafka(bootstrapServers => '{broker.plain}', subscribe => 'people',
            startingOffsets => 'earliest'));
        CREATE STREAMING TABLE people;
        CREATE FLOW merge AS AUTO CDC INTO people FROM STREAM(changes)
        KEYS (id) SEQUENCE BY at COLUMNS * EXCEPT (at) STORED AS SCD TYPE 2"""
    )

    lake.run()

    assert lake.rows("x.people") == [(1, "a", 1, 2), (1, "b", 2, None)]
