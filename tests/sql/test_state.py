"""Streams with state, and topics that a folder stands in for."""

from tests.chaos.commits import failing
from tests.sandbox import statuses

CLICKS = "STREAM read_files('landing/clicks', schema => 'id INT, at TIMESTAMP', schemaEvolutionMode => 'none')"
STATEFUL = f"""
CREATE STREAMING TABLE totals AS -- An aggregate of text sorts its rows.
SELECT id, bigint(max(string(id)) = id) * count(*) AS n FROM {CLICKS} GROUP BY id;
CREATE STREAMING TABLE hours AS SELECT hour(window.start) AS hour, count(*) AS n
FROM {CLICKS} WATERMARK at DELAY OF INTERVAL 10 MINUTES GROUP BY window(at, '1 hour');
CREATE STREAMING TABLE named AS SELECT DISTINCT c.id, name FROM {CLICKS} c JOIN STREAM(b.names) USING (id);
"""


def clicks(*pairs):
    return [{"id": id, "at": f"2026-01-01 {time}:00"} for id, time in pairs]


def test_state_lasts_across_runs_kills_and_a_rewind(lake):
    lake.bronze("names", "id INT, name STRING")
    lake.sql(STATEFUL)
    lake.land("names", [{"id": 1, "name": "Ada"}])
    lake.land("clicks", clicks((1, "08:00"), (1, "08:30"), (2, "09:20")), "1.json")
    lake.run()
    first = [[(1, 2), (2, 1)], [(8, 2)], [(1, "Ada")]]

    def rows():
        return [lake.rows(f"x.{name}") for name in ("totals", "hours", "named")]

    assert rows() == first

    lake.land("names", [{"id": 2, "name": "Bo"}])
    wrong = lake.land("clicks", clicks((1, "09:40"), (1, "11:00")), "2.json")
    with failing("append x/named", OSError("Cut short.")):
        assert statuses(lake.attempt())["x.named"] == "failed"
    lake.run()
    assert rows() == [[(1, 4), (2, 1)], [(8, 2), (9, 2)], [(1, "Ada"), (2, "Bo")]]

    wrong.unlink()
    runs = lake.command("history", "--select", "x.totals")["runs"]
    lake.command("rewind", "--select", "x.totals", "--before", runs[0]["id"], "--yes")
    lake.land("clicks", clicks((2, "12:00")), "3.json")
    lake.run("x.totals")
    assert lake.rows("x.totals") == [(1, 2), (2, 2)]
    assert any(
        "needs a full refresh" in text
        for text in lake.command("erase", "x.totals", "--key", "id=1", "--yes")["unreached"]
    )
    lake.command("vacuum", "--retain", "0")
    lake.land("clicks", clicks((2, "13:00")), "4.json")
    lake.run("x.totals")
    assert lake.rows("x.totals") == [(2, 3)]


def test_a_folder_of_messages_gives_each_topic_its_own_columns(lake):
    lake.topic("t", {"streamName": "orders", "region": "eu-west-1"}, ddl="id INT", source_format="kinesis")
    lake.sql("""CREATE STREAMING TABLE every AS
        SELECT string(value) AS text, topic
        FROM STREAM read_kafka(bootstrapServers => secret('a', 'b'), subscribe => 'orders')
        UNION ALL SELECT string(payload), attributes
        FROM STREAM read_pubsub(subscriptionId => 's', projectId => 'p', topicId => 'orders')
        UNION ALL SELECT string(value), __topic
        FROM STREAM read_pulsar(serviceUrl => 'pulsar://a', topic => 'orders')""")
    lake.settings["targets"] = {"dev": {"topics": {"orders": "landing/orders"}}}
    lake.land("orders", [{"id": 7}])

    lake.run()

    assert lake.rows("b.t", "string(data)", "stream", "sequenceNumber", "parsed_records.id") == [
        ('{"id":7}', "orders", "0", 7)
    ]
    assert lake.rows("x.every") == [('{"id":7}', "orders"), ('{"id":7}', "orders"), ('{"id":7}', "{}")]
