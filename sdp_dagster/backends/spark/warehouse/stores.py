"""Opens a target's warehouse and its other paths, local or on S3. Needs no PySpark."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from platformdirs import user_log_path

from sdp_dagster.backends.spark.secrets import read_secret
from sdp_dagster.backends.spark.warehouse.folders import Warehouse
from sdp_dagster.backends.spark.warehouse.s3.lease import Lease
from sdp_dagster.backends.spark.warehouse.s3.settings import Access
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, ObjectPath, as_spark_reads, local_path
from sdp_dagster.errors import EngineError
from sdp_runtime.spec.hashing import digest
from sdp_runtime.spec.places import is_on_s3
from sdp_runtime.spec.secrets import revealed

if TYPE_CHECKING:
    from sdp_dagster.backends.spark.warehouse.s3.bucket import S3Bucket


class Stores:
    """Opens the warehouse and other paths, and gives out their locks."""

    def __init__(self, warehouse: Path | str, spark_conf: Mapping[str, str]) -> None:
        self._conf = {key: value for key, value in spark_conf.items() if key.startswith("spark.hadoop.fs.s3a.")}
        self._buckets: dict[str, S3Bucket] = {}
        self._opening = threading.Lock()
        self._lease: Lease | None = None
        self.warehouse = Warehouse(self.path(warehouse) if isinstance(warehouse, str) else warehouse, self.path)

    def path(self, resolved: str) -> AnyPath:
        if not is_on_s3(resolved):
            return local_path(resolved)
        scheme, _, rest = resolved.partition("://")
        name, _, key = rest.partition("/")
        if ":" in name or "@" in name:
            # The URL is not repeated, since it may hold a login.
            raise EngineError(
                "An S3 URL has a login or a port before its path.",
                "Write s3a://BUCKET/PATH, and give the credentials and the endpoint in `spark_conf`.",
            )
        return ObjectPath(f"{scheme}://{name}", as_spark_reads(key), self._bucket(name))

    @property
    def log_folder(self) -> Path:
        """For Spark's log, which has to be a local file."""
        internal = self.warehouse.internal
        return internal if isinstance(internal, Path) else user_log_path("sdp-dagster") / digest(str(internal))

    def table_lock(self, name: str) -> AbstractContextManager[object]:
        """The system lets go of it when its holder dies. In a bucket, `one_driver` covers every table."""
        folder = self.warehouse.state_folder(name)
        if not isinstance(folder, Path):
            return nullcontext()
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / "run.lock")

    def repair_lock(self) -> AbstractContextManager[object]:
        internal = self.warehouse.internal
        return FileLock(internal / "repair.lock") if isinstance(internal, Path) else nullcontext()

    @contextmanager
    def one_driver(self, log: Callable[[str], None], stop: Callable[[], None]) -> Iterator[None]:
        """Waits until no other process writes to a warehouse in a bucket. Calls `stop` if that ceases to be sure."""
        file = self.warehouse.internal / "driver.json"
        if isinstance(file, Path):
            yield
            return
        lease = Lease(self._bucket(file.anchor.partition("://")[2]), file.key, str(self.warehouse.root), stop)
        lease.acquire(log)
        self._lease = lease
        try:
            yield
            lease.check()
        except EngineError:
            lease.release()
            raise
        except BaseException:
            # Its threads may be in the middle of a Delta commit, which would overwrite the next driver's.
            lease.abandon()
            raise
        # After a failure it stays, so that threads which are still stopping write nothing more.
        self._lease = None
        lease.release()

    def _before_write(self) -> None:
        if lease := self._lease:
            lease.check()

    def _bucket(self, name: str) -> "S3Bucket":
        try:
            from sdp_dagster.backends.spark.warehouse.s3.bucket import S3Bucket
        except ImportError:
            raise EngineError(
                f"The bucket {name} is read with boto3, which is not installed.",
                "Install sdp-dagster with its `s3` extra, or run `pip install boto3`. To use a local folder instead, "
                "pass --warehouse or rewrite the path with --map FROM=TO.",
            ) from None
        with self._opening:
            if name not in self._buckets:
                access = Access.of(name, revealed(self._conf, read_secret))
                self._buckets[name] = S3Bucket(name, access, self._before_write)
            return self._buckets[name]
