"""Fetches the jars of Delta and of connectors once into the user's cache, with the Ivy that ships in PySpark."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import pyspark
from filelock import FileLock
from platformdirs import user_cache_path

from sdp_dagster.errors import EngineError
from sdp_runtime.spec import StoragePath, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.places import is_on_s3

_TIMEOUT_SECONDS = 1800


class Jar(NamedTuple):
    """One Maven artifact, with its checksum."""

    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"


JARS = {
    name: [Jar._make([*coordinates.split(":"), sha256]) for coordinates, sha256 in jars.items()]
    for name, jars in tomllib.loads(Path(__file__).with_name("jars.toml").read_text()).items()
}


def connectors_for(tables: Iterable[Table], external_writes: bool, *places: Path | str) -> set[str]:
    """`places` are the warehouse and what else Spark opens."""
    formats: set[str | None] = set()
    paths: list[StoragePath | None] = []
    for table in tables:
        formats |= {name for source in table.sources for name in (format_of(source).connector, source.data_format)}
        formats |= {format_of(sink).connector for sink in table.sinks if external_writes}
        paths += [source.path for source in table.sources]
        paths += [table.path, *(sink.path for sink in table.sinks)] if external_writes else []
    names = {name for name in JARS if name in formats and name != "delta"}
    opened = [*map(str, places), *(path.resolved for path in paths if path)]
    return names | ({"s3"} if any(map(is_on_s3, opened)) else set())


def jar_paths(java: str, connectors: Iterable[str] = ()) -> list[Path]:
    jars = [jar for name in ("delta", *sorted(connectors)) for jar in JARS[name]]
    folder = Path(os.environ.get("SDP_JARS_DIR") or user_cache_path("sdp-dagster") / "jars").absolute()
    if _missing(jars, folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                if missing := _missing(jars, folder):
                    _fetch(java, missing, folder)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise _not_fetched(_missing(jars, folder), folder, str(error)) from error
    return [folder / jar.file_name for jar in jars]


def _missing(jars: Sequence[Jar], folder: Path) -> list[Jar]:
    return [jar for jar in jars if not (folder / jar.file_name).is_file()]


def _fetch(java: str, jars: list[Jar], folder: Path) -> None:
    mirror = os.environ.get("SDP_MAVEN_MIRROR")
    root = f"root={quoteattr(mirror)}" if mirror else ""
    dependencies = "".join(
        f'<dependency org="{j.group}" name="{j.artifact}" rev="{j.version}" transitive="false"/>' for j in jars
    )
    ivy = next((Path(pyspark.__file__).parent / "jars").glob("ivy-*.jar"))
    with tempfile.TemporaryDirectory(prefix="sdp-jars-") as scratch:
        work = Path(scratch)
        (work / "settings.xml").write_text(
            '<ivysettings><settings defaultResolver="central"/><resolvers>'
            f'<ibiblio name="central" m2compatible="true" usepoms="false" {root}/>'
            "</resolvers></ivysettings>"
        )
        (work / "ivy.xml").write_text(
            '<ivy-module version="2.0"><info organisation="sdp" module="jars"/>'
            f"<dependencies>{dependencies}</dependencies></ivy-module>"
        )
        arguments = ["-settings", "settings.xml", "-ivy", "ivy.xml", "-cache", "cache", "-warn"]
        done = subprocess.run(
            [java, "-jar", str(ivy), *arguments, "-retrieve", "[artifact]-[revision].[ext]"],
            cwd=work,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if done.returncode:
            # Ivy's own output can repeat a mirror's password, so it is not passed on.
            where = "The mirror in SDP_MAVEN_MIRROR" if mirror else "Maven Central"
            raise _not_fetched(jars, folder, f"{where} could not be reached or does not have them")
        for jar in jars:
            with (work / jar.file_name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != jar.sha256:
                    raise _not_fetched(jars, folder, f"{jar.file_name} came with a wrong checksum")
            partial = folder / f".{jar.file_name}.part"
            shutil.move(work / jar.file_name, partial)
            partial.replace(folder / jar.file_name)


def _not_fetched(jars: list[Jar], folder: Path, cause: str) -> EngineError:
    names = ", ".join(f"{jar.group}:{jar.artifact}:{jar.version}" for jar in jars)
    return EngineError(
        f"Spark's jars could not be fetched: {cause}.",
        "Set SDP_MAVEN_MIRROR to the URL of a Maven repository that you can reach, "
        f"or put these jars into {folder} (SDP_JARS_DIR names another folder): {names}.",
    )
