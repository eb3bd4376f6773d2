"""Checks where a Spark target runs and where it keeps its tables."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sdp_dagster.project.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.project.settings.paths import is_remote
from sdp_runtime.spec import Location, Table
from sdp_runtime.spec.places import is_local_master
from sdp_runtime.spec.secrets import written_credentials

_CLUSTER = re.compile(r"yarn|k8s://\S+|spark://[^\s,/@]+:\d+(,[^\s,/@]+:\d+)*|local-cluster\[[\d, ]+\]")
_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?")
_MEMORY = re.compile(r"\s*\d+([kmgtp]?b?)\s*|.*\{.*", re.IGNORECASE | re.ASCII)
_S3A = "spark.hadoop.fs.s3a."
_ACCESS = (
    "endpoint",
    "endpoint.region",
    "path.style.access",
    "connection.ssl.enabled",
    "access.key",
    "secret.key",
    "session.token",
)
# Hadoop and Delta would each take some other characters for a pattern or an escape.
_BUCKET_PATH = re.compile(r"s3a?://[A-Za-z0-9][\w.-]*(/[\w=-][\w.=-]*)*", re.ASCII)


def warehouse_at(place: str, at: Location, diagnostics: Diagnostics) -> Path | str:
    """A folder, or the URL of one in a bucket."""
    if not is_remote(place):
        return Path(place)
    # The URL is not repeated, since it may hold a login.
    if not place.startswith(("s3:", "s3a:")):
        message = f"A warehouse cannot be on {place.partition(':')[0]}: storage."
        diagnostics.error("not-supported", at, message, "Use s3a://BUCKET/FOLDER, or a local or mounted folder.")
    elif not _BUCKET_PATH.fullmatch(place.rstrip("/")):
        fix = "Write s3a://BUCKET/FOLDER in letters, digits and . _ - =, without credentials."
        diagnostics.error("bad-value", at, "The warehouse's URL is not valid.", fix)
    return place.rstrip("/")


def check_spark(
    conf: Mapping[str, str], warehouse: Path | str, at: Callable[[str], Location], diagnostics: Diagnostics
) -> None:
    """`at` finds a Spark setting."""
    master = conf.get("spark.master", "local")
    if _CLUSTER.fullmatch(master) and not any(int(port[:9]) > 65535 for port in re.findall(r":(\d+)\b", master)):
        if isinstance(warehouse, Path):
            message = f"The warehouse {warehouse} is a local folder, and the master is a cluster."
            fix = "It and local sources must be on a file system that every executor has at the same path."
            diagnostics.add("info", "local-path", at("spark.master"), message, fix)
    elif not _LOCAL.fullmatch(master):
        fix = "Write local[*], spark://HOST:PORT, k8s://URL or yarn."
        diagnostics.error("bad-value", at("spark.master"), f"{quoted(master)} is not a Spark master.", fix)
    for key, value in conf.items():
        if key == "spark.remote" or (key, value) == ("spark.submit.deployMode", "cluster"):
            message = f"{quoted(key)} would take Spark's driver out of the process that runs the tables."
            diagnostics.error("not-supported", at(key), message, "Remove it, and name the cluster in `master`.")
        elif key in ("spark.driver.memory", "spark.executor.memory") and not _MEMORY.fullmatch(value):
            diagnostics.error("bad-value", at(key), f"{quoted(value)} is not an amount of memory.", "Write it like 8g.")
        elif meant := _meant_for_s3(key):
            message = f"{quoted(key)} does not tell the run how to reach its bucket."
            diagnostics.warning("unknown-field", at(key), message, f"Did you mean {quoted(meant)}?")
        if key.startswith(_S3A) and written_credentials(key, value):
            fix = "Write {{secrets/SCOPE/KEY}} in its place, or use AWS_SECRET_ACCESS_KEY."
            diagnostics.warning("security-field", at(key), f"{quoted(key)} holds a credential.", fix)


def _meant_for_s3(key: str) -> str | None:
    """With a slip in one of these, a run would go to Amazon's endpoint or use the machine's credentials."""
    found = re.fullmatch(r"(spark\.|hadoop\.|spark\.hadoop\.|)fs\.s3a\.(bucket\.[^.]+\.|)(.{1,100})", key)
    if found is None:
        return None
    name = found[3] if found[3] in _ACCESS else closest(found[3], _ACCESS, 0.85)
    meant = f"{_S3A}{found[2]}{name}"
    return meant if name and meant != key else None


def check_reach(
    tables: Iterable[Table], conf: Mapping[str, str], external_writes: bool, diagnostics: Diagnostics
) -> None:
    """For a warehouse in a bucket, which says that there may be no shared file system."""
    if is_local_master(conf.get("spark.master", "local")):
        return
    for table in tables:
        paths = [(source.path, source.origin) for source in table.sources]
        if external_writes:
            paths += [(table.path, table.origin), *((sink.path, sink.origin) for sink in table.sinks)]
        for path, at in paths:
            if path and not is_remote(path.resolved):
                message = f"{quoted(path.written)} is a local path, and the master is a cluster."
                fix = "Move it to the bucket, or mount it at the same path on every executor."
                diagnostics.warning("local-path", at, message, fix)
