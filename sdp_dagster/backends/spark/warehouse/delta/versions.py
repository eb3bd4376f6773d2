"""Takes versions off either end of a Delta table's log. Hold the table's lock."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.warehouse.delta.log import actions_of, identified, version_of
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.backends.spark.warehouse.folders import Warehouse, read_json
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, all_files, names_in, remove_tree

# A commit, its summary, a checkpoint, or Hadoop's checksum of one of them.
_LOG_FILE = re.compile(r"\.?(\d{20})\.(.*)")


# By warehouse, the last edit of a log that this process knows of.
_seen: dict[str, object] = {}


def forget_edited_logs(spark: SparkSession, warehouse: Warehouse) -> None:
    """Delta remembers each log, and would not notice that a version of it has become another."""
    edit = read_json(warehouse.log_edits)
    if _seen.get(str(warehouse.root)) != edit:
        getattr(spark._jvm, "org.apache.spark.sql.delta.DeltaLog").clearCache()
        _seen[str(warehouse.root)] = edit


def number(commit: str | None) -> int:
    """Of what `last_commit` gave. -1 for no table."""
    return int(commit[:20]) if commit else -1


def obstacle(table: AnyPath, commit: str | None) -> str | None:
    """Why the table cannot go back to that commit."""
    if commit is None:
        return None
    version, files = number(commit), list(_log_files(table))
    starts = [n for n, kind, _ in files if kind.startswith("checkpoint") or (n, kind) == (0, "json")]
    if (version, "json") not in (file[:2] for file in files) or identified(table, commit[:25]) != commit:
        return f"its version {version} is no longer in its log"
    if min(starts, default=version + 1) > version:
        return f"the log before its version {version} has been cleaned up"
    added, removed = _touched(table, version + 1)
    if (removed - added) - all_files(table).keys():
        return f"files of its version {version} have been vacuumed"
    return None


def cut_after(table: AnyPath, commit: str | None) -> None:
    """Newest first, so that a kill leaves an earlier version and not a ruin. The data files stay for `vacuum`."""
    log, version = table / "_delta_log", number(commit)
    if (read_json(log / "_last_checkpoint") or {}).get("version", -1) > version:
        for name in ("_last_checkpoint", "._last_checkpoint.crc"):
            (log / name).unlink(missing_ok=True)
    for _, _, name in sorted((file for file in _log_files(table) if file[0] > version), key=lambda f: (-f[0], f[1])):
        (log / name).unlink(missing_ok=True)
    if commit is None:
        remove_tree(table, ignore_errors=True)


def free_before(spark: SparkSession, table: AnyPath, data_from: int, log_from: int, older_than: float) -> None:
    """Keeps the data files from one version on, and the log from another. Of the rest it spares the young.

    Delta's VACUUM goes by whole hours, and knows nothing of the streams that have not caught up.
    """
    needed = {unquote(uri).rpartition("/")[2] for uri in DeltaTable(spark, table).read().inputFiles()}
    first = min(n for n, kind, _ in _log_files(table) if kind == "json")
    added, _ = _touched(table, max(data_from, first))
    _, removed = _touched(table, max(data_from + 1, first))
    needed |= {name.rpartition("/")[2] for name in added | removed}
    for name, (_, modified) in all_files(table).items():
        last = name.rpartition("/")[2].removeprefix(".").removesuffix(".crc")
        is_data = last.endswith(".parquet") and not name.startswith("_delta_log/")
        if is_data and last not in needed and modified <= older_than:
            (table / name).unlink(missing_ok=True)
    files = sorted(_log_files(table))
    start = max((n for n, kind, _ in files if kind == "checkpoint.parquet" and n <= log_from), default=0)
    for _, _, name in (file for file in files if file[0] < start):
        (table / "_delta_log" / name).unlink(missing_ok=True)


def version_at(table: AnyPath, time: float) -> int:
    """The version that it had then, or its oldest."""
    times = {
        int(n[:20]): at for n, (_, at) in all_files(table / "_delta_log").items() if re.fullmatch(r"\d{20}\.json", n)
    }
    return max((version for version, at in times.items() if at <= time), default=min(times))


def _log_files(table: AnyPath) -> Iterator[tuple[int, str, str]]:
    """Version, kind and name."""
    found = map(_LOG_FILE.fullmatch, names_in(table / "_delta_log"))
    return ((int(match[1]), match[2], match[0]) for match in found if match)


def _touched(table: AnyPath, first: int) -> tuple[set[str], set[str]]:
    """The files that the commits from that version on have added, and removed."""
    actions = [action for n in range(first, version_of(table) + 1) for action in actions_of(table, n)]
    added = {unquote(action[kind]["path"]) for action in actions for kind in ("add", "cdc") if kind in action}
    return added, {unquote(action["remove"]["path"]) for action in actions if "remove" in action}
