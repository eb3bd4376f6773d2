"""Any order and batching of events gives the table that the model gives.

A merge takes seconds, so one example holds many independent keys, and feeds all the tables.
"""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.backends.spark.tables.cdc_model import Event, expected_rows
from tests.sandbox import Sandbox, in_order

KEYS = [None, *range(200)]
BASE = {"keys": ["key"], "sequence_by": "seq", "apply_as_deletes": "op = 'delete'", "except_column_list": ["op", "seq"]}
TRUNCATES = {"apply_as_truncates": "op = 'truncate'"}
# The CDC block, and the same in the model's terms.
TABLES = {
    "one": ({"scd_type": 1, **TRUNCATES}, {}),
    "one_sticky": ({"scd_type": 1, "ignore_null_updates": True, **TRUNCATES}, {"sticky": ("a", "b")}),
    "two": ({"scd_type": 2}, {}),
    "two_mixed": (
        {"scd_type": 2, "track_history_column_list": ["a"], "ignore_null_updates_except_column_list": ["b"]},
        {"tracked": ("a",), "sticky": ("a",)},
    ),
}


@st.composite
def deliveries(draw):
    """Three batches, in which events come late and more than once."""
    random = draw(st.randoms(use_true_random=True))
    events = [
        Event(key, seq, random.choice(["upsert"] * 3 + ["delete"]), *random.choices(["x", "y", None], k=2))
        for key in KEYS
        for seq in random.sample([None, *range(8)], random.randint(1, 7))
    ]
    events += [Event(None, seq, "truncate") for seq in random.sample(range(1, 5), 2)]
    events += random.sample(events, 40)
    random.shuffle(events)
    first, second = sorted(random.sample(range(1, len(events)), 2))
    return [events[:first], events[first:second], events[second:]]


@settings(
    max_examples=1,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(batches=deliveries())
def test_any_order_and_batching_gives_the_models_table(spark, tmp_path_factory, batches):
    lake = Sandbox(tmp_path_factory.mktemp("cdc"), spark)
    lake.write("sdp.yml", "ansi: true")
    lake.bronze("events", "key INT, a STRING, b STRING, op STRING, seq INT")
    for name, (block, _) in TABLES.items():
        where = ["op <> 'truncate'"] if block["scd_type"] == 2 else []
        lake.silver(name, "b.events", where=where, silver_cdc_apply_changes=BASE | block)

    so_far = []
    for batch in batches:
        lake.land("events", [event._asdict() for event in batch])
        lake.run()
        so_far += batch
        for name, (block, model) in TABLES.items():
            events = [e for e in so_far if block["scd_type"] == 1 or e.op != "truncate"]
            assert lake.rows(f"s.{name}") == in_order(expected_rows(events, block["scd_type"], **model)), name
