"""Lets one driver at a time write to a warehouse in a bucket, which has no file locks.

The holder rewrites one object every few seconds, on condition that nobody else has. A waiting driver takes over
once it has watched that object stay the same for `EXPIRY_SECONDS`, so no two clocks are compared.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sdp_dagster.errors import EngineError

if TYPE_CHECKING:
    from sdp_dagster.backends.spark.warehouse.s3.bucket import S3Bucket

EXPIRY_SECONDS = 60.0
_REFUSALS = 5
_NO_SUCH_TAG = f'"{"0" * 32}"'


class Lease:
    """The right to write to a warehouse in a bucket, which one process has at a time."""

    def __init__(self, bucket: "S3Bucket", key: str, warehouse: str, on_loss: Callable[[], None]) -> None:
        self._bucket = bucket
        self._key = key
        self._warehouse = warehouse
        self._on_loss = on_loss
        self._id = uuid.uuid4().hex
        self._tag: str | None = None
        self._renewed = _clocks()
        self._lost = False
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="sdp-lease", daemon=True)

    def acquire(self, log: Callable[[str], None]) -> None:
        seen, since = None, time.monotonic()
        refusals: Counter[str | None] = Counter()
        while True:
            content, self._tag = self._bucket.get_tagged(self._key) or (b"", None)
            holder = _field(content, "holder")
            if holder and seen is None:
                log(
                    f"Waiting for {holder}, which is writing to {self._warehouse}. "
                    f"If it was killed, this run goes on in {EXPIRY_SECONDS:g} seconds."
                )
            if holder and self._tag != seen:
                seen, since = self._tag, time.monotonic()
            if not holder or time.monotonic() - since > EXPIRY_SECONDS:
                if self._write():
                    break
                # A lost race changes the tag.
                refusals[self._tag] += 1
                if refusals[self._tag] == _REFUSALS:
                    raise EngineError(
                        f"The store of {self._warehouse} refuses conditional writes whose condition holds.",
                        "Use a store that supports If-Match and If-None-Match on PutObject.",
                    )
            time.sleep(EXPIRY_SECONDS / 30)
        # Some stores know only one of the two conditions.
        for unmet in (None, _NO_SUCH_TAG):
            if tag := self._bucket.swap(self._key, self._content(), unmet):
                self._tag = tag
                log(f"The store of {self._warehouse} ignores conditional writes. Start no two runs at the same moment.")
                break
        self._renewer.start()
        threading.Thread(target=self._watch, name="sdp-lease-watch", daemon=True).start()

    def check(self) -> None:
        if not self._is_held():
            raise EngineError(
                f"This run could not renew its lock on {self._warehouse}, and stopped because another may have it.",
                "Check the connection to the store, and run again.",
            )

    def release(self) -> None:
        self._ended.set()
        self._renewer.join()
        was_held, self._lost = self._is_held(), True
        # A store that ignores the condition would free the next holder's lease.
        if was_held:
            # If this fails, it expires.
            with suppress(EngineError):
                self._bucket.swap(self._key, json.dumps({"released": self._id}).encode(), self._tag)

    def abandon(self) -> None:
        """Lets it expire, and meanwhile goes on stopping the holder's work."""
        self._lost = True
        end = threading.Timer(EXPIRY_SECONDS, self._ended.set)
        end.daemon = True
        end.start()

    def _is_held(self) -> bool:
        # Half the time that others wait, which leaves the other half for Spark's jobs to stop.
        if any(now - then > EXPIRY_SECONDS / 2 for now, then in zip(_clocks(), self._renewed, strict=True)):
            self._lost = True
        return not self._lost

    def _renew(self) -> None:
        while not self._ended.wait(EXPIRY_SECONDS / 12) and self._is_held():
            with suppress(EngineError):
                if not self._write() and not self._is_named():
                    self._lost = True

    def _watch(self) -> None:
        """Apart from the renewals, since a request can hang for longer than the lease lasts."""
        while not self._ended.wait(EXPIRY_SECONDS / 60):
            # Again and again: Spark cancels the jobs that are running, and not a write's next one.
            if not self._is_held():
                self._on_loss()

    def _write(self) -> bool:
        began = _clocks()
        tag = self._bucket.swap(self._key, self._content(), self._tag)
        # A request whose answer was lost may have gone through.
        if tag is None and self._is_named():
            tag = self._bucket.swap(self._key, self._content(), self._tag)
        if tag:
            self._tag, self._renewed = tag, began
        return tag is not None

    def _is_named(self) -> bool:
        """Whether the object names this holder. If so, takes over its tag."""
        found = self._bucket.get_tagged(self._key)
        if found is None or _field(found[0], "id") != self._id:
            return False
        self._tag = found[1]
        return True

    def _content(self) -> bytes:
        holder = f"process {os.getpid()} on {socket.gethostname()}"
        # An ETag is a digest, so each renewal has to differ.
        return json.dumps({"holder": holder, "id": self._id, "renewal": uuid.uuid4().hex}).encode()


def _clocks() -> tuple[float, float]:
    """The wall clock can be set back, and the monotonic one stands still while a laptop sleeps."""
    return time.time(), time.monotonic()


def _field(content: bytes, name: str) -> str | None:
    try:
        return str(json.loads(content)[name])
    except (ValueError, KeyError, TypeError):
        return None
