"""One driver at a time on a warehouse in a bucket."""

import json
import threading
import time
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from sdp_dagster.backends.spark.warehouse.folders import write_json
from sdp_dagster.backends.spark.warehouse.s3 import lease
from sdp_dagster.backends.spark.warehouse.s3.bucket import S3Bucket
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.errors import EngineError

KEY = "w/_sdp/driver.json"


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 3)


@pytest.fixture
def stores(bucket):
    return Stores(f"{bucket.url}/w", {})


def stored(bucket):
    return json.loads(bucket.contents()[KEY])


def hold(stores, work, stop=lambda: None):
    """Returns what was logged."""
    lines = []
    with stores.one_driver(lines.append, stop):
        work()
    return lines


def before_each_put(stores, change):
    def handler(params, **_):
        change(params)

    stores.warehouse.root.bucket._client.meta.events.register("provide-client-params.s3.PutObject", handler)


def test_a_second_driver_waits_for_the_first(bucket, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 4)
    events = []

    def second():
        with Stores(f"{bucket.url}/w", {}).one_driver(events.append, lambda: None):
            events.append("second")

    waiter = threading.Thread(target=second)
    with Stores(f"{bucket.url}/w", {}).one_driver(events.append, lambda: None):
        waiter.start()
        time.sleep(5)
        events.append("first")
    waiter.join()

    assert [event.split()[0] for event in events] == ["Waiting", "first", "second"]


def test_a_dead_holder_is_replaced_and_a_replaced_one_writes_nothing(bucket, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 2)
    stores, stopped = Stores(f"{bucket.url}/w", {}), threading.Event()
    bucket.put("w/_sdp/driver.json", b'{"holder": "a killed process"}')

    def run():
        with stores.one_driver(print, stopped.set):
            write_json(stores.warehouse.root / "early.json", 1)
            bucket.put("w/_sdp/driver.json", b'{"holder": "another process"}')
            assert stopped.wait(10)
            write_json(stores.warehouse.root / "late.json", 1)

    with pytest.raises(EngineError, match="could not renew its lock"):
        run()
    assert bucket.contents().keys() == {"w/_sdp/driver.json", "w/early.json"}


def test_work_is_stopped_again_and_again_while_a_renewal_hangs(stores, short_lease):
    stops, answer = threading.Semaphore(0), threading.Event()

    def work():
        before_each_put(stores, lambda _: answer.wait(20))
        try:
            assert [stops.acquire(timeout=5) for _ in range(3)] == [True] * 3
        finally:
            answer.set()

    # The renewal goes through in the end, which does not bring back the work that was stopped.
    with pytest.raises(EngineError, match="could not renew its lock"):
        hold(stores, work, stops.release)


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, GeneratorExit])
def test_an_interrupted_driver_keeps_others_out_while_its_jobs_stop(stores, bucket, short_lease, interruption):
    stopped = threading.Event()

    with pytest.raises(interruption), stores.one_driver(print, stopped.set):
        raise interruption

    assert stored(bucket)["holder"].startswith("process ")
    assert stopped.wait(5)
    with pytest.raises(EngineError, match="could not renew its lock"):
        write_json(stores.warehouse.root / "late.json", 1)


def test_a_driver_that_fails_in_good_order_lets_the_next_one_in(stores, bucket):
    with pytest.raises(EngineError, match="A bad statement"), stores.one_driver(print, lambda: None):
        raise EngineError("A bad statement.")

    assert stored(bucket).keys() == {"released"}


@pytest.mark.parametrize(("wall", "monotonic"), [(3600, 0), (-3600, 3600)], ids=["slept", "set back"])
def test_a_driver_that_wakes_up_late_leaves_the_next_holder_alone(stores, bucket, monkeypatch, wall, monotonic):
    before_each_put(stores, lambda params: params.pop("IfMatch", None))

    def work():
        clocks = SimpleNamespace(time=lambda: time.time() + wall, monotonic=lambda: time.monotonic() + monotonic)
        monkeypatch.setattr(lease, "time", clocks)
        bucket.put(KEY, b'{"holder": "the next"}')

    with pytest.raises(EngineError, match="could not renew its lock"):
        hold(stores, work)
    assert stored(bucket) == {"holder": "the next"}


def test_a_write_whose_answer_is_lost_still_takes_the_lease(stores, bucket, monkeypatch):
    swap, lost = S3Bucket.swap, [None]

    def forgetful(*arguments):
        tag = swap(*arguments)
        return lost.pop() if lost else tag

    monkeypatch.setattr(S3Bucket, "swap", forgetful)

    assert hold(stores, lambda: write_json(stores.warehouse.root / "a.json", 1)) == []
    assert stored(bucket).keys() == {"released"}


@pytest.mark.parametrize("condition", ["IfMatch", "IfNoneMatch"])
def test_a_store_that_ignores_either_condition_is_named(stores, bucket, condition):
    before_each_put(stores, lambda params: params.pop(condition, None))

    (line,) = hold(stores, lambda: None)

    assert "ignores conditional writes" in line
    assert stored(bucket).keys() == {"released"}


@pytest.mark.parametrize(
    ("code", "message"),
    [("PreconditionFailed", "refuses conditional writes"), ("NotImplemented", "has no conditional writes")],
)
def test_a_store_that_refuses_every_condition_stops_the_run(stores, short_lease, code, message):
    def refuse(_):
        raise ClientError({"Error": {"Code": code}}, "PutObject")

    before_each_put(stores, refuse)

    with pytest.raises(EngineError, match=message):
        hold(stores, pytest.fail)
