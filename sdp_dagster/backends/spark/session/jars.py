"""Fetches the jars of Delta and of connectors once into the user's cache, with the Ivy that ships in PySpark."""

import hashlib
import os
import shutil
import subprocess
import tempfile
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


# Delta's other dependencies stay out: they hold older Hadoop, Parquet and Jackson than Spark's.
DELTA_JARS = (
    Jar("io.delta", "delta-kernel-api", "4.4.1", "19c93b5e6740bb3001d3deca0b8c3fa5470197c520ffa36ffa58df98e91ae459"),
    Jar(
        "io.delta", "delta-kernel-defaults", "4.4.1", "329995bbc9b2e5d74a9a7c9e968574c1e438bbb183aaf1b2c629a87ce8558fe2"
    ),
    Jar(
        "io.delta",
        "delta-kernel-unitycatalog",
        "4.4.1",
        "4d92b9248f8a5f9b3043fea2bb7666f0db26f5491e279c30868280be35450368",
    ),
    Jar(
        "io.delta", "delta-spark_4.2_2.13", "4.4.1", "2b1d2cd411bf0bbced64b96fe621f8ffce7bb6e394c8064ab783fc6edce449be"
    ),
    Jar("io.delta", "delta-storage", "4.4.1", "f585818d646cb3625b305270ec24f3e6f0b6ea63ed9bac1ae8f340f8faaeae8f"),
    Jar(
        "io.unitycatalog",
        "unitycatalog-client",
        "0.6.0",
        "48257499a86b801a3e2372cec55ac226ca1c1c7eabe5c118e7302f29a1fdbc19",
    ),
    Jar(
        "io.unitycatalog",
        "unitycatalog-hadoop",
        "0.6.0",
        "c47b63c961c87102b9e1d63809a0915ba4c86b7652f57c8d39ca3a05b441a150",
    ),
)
CONNECTORS = {
    "avro": (
        Jar(
            "org.apache.spark",
            "spark-avro_2.13",
            "4.2.0",
            "4c186cedc03cbe4ee356a94b32232b347ef48611c3209400b3a77e4fe4abff4f",
        ),
    ),
    "kafka": (
        Jar(
            "org.apache.spark",
            "spark-sql-kafka-0-10_2.13",
            "4.2.0",
            "64539c45e5d39f7ddb747312c239f38f5208d08c1a0ddf7d70beb2fbd9373705",
        ),
        Jar(
            "org.apache.spark",
            "spark-token-provider-kafka-0-10_2.13",
            "4.2.0",
            "641c7947afc8aa1189e433b7c2d305293993c8691bc1c2062d6d4f513b12518c",
        ),
        Jar(
            "org.apache.kafka",
            "kafka-clients",
            "3.9.2",
            "014b4ef36884478a932641818b080c36a8f8e2e92dc771e800c9d2694f4f83d8",
        ),
        Jar(
            "org.apache.commons",
            "commons-pool2",
            "2.13.1",
            "f77a5060d6936a9144023584232f9de3f2248f1abfe156e9d31795f18770674f",
        ),
    ),
}
# Apart from those, since AWS's SDK alone is 670 MB.
S3_JARS = (
    Jar("org.apache.hadoop", "hadoop-aws", "3.5.0", "66bd9eefb938b1a1657487324b63c13df2d8b17164a1dd24e0ef37b905bc5baa"),
    Jar(
        "software.amazon.awssdk", "bundle", "2.35.4", "db4b55f24ad1b4e70f17eb1717a4de76a8dadc5a27d764be7c44ff67b2c1c677"
    ),
    Jar(
        "software.amazon.s3.analyticsaccelerator",
        "analyticsaccelerator-s3",
        "1.3.1",
        "4959a9747cbb479c73c3ffbcd479bee5b014f8b2880994585a8693fb9d24675e",
    ),
)


def connector_jars(name: str) -> Sequence[Jar]:
    return S3_JARS if name == "s3" else CONNECTORS[name]


def connectors_for(tables: Iterable[Table], external_writes: bool, *places: Path | str) -> set[str]:
    """`places` are the warehouse and what else Spark opens."""
    formats: set[str | None] = set()
    paths: list[StoragePath | None] = []
    for table in tables:
        formats |= {name for source in table.sources for name in (format_of(source).connector, source.data_format)}
        formats |= {format_of(sink).connector for sink in table.sinks if external_writes}
        paths += [source.path for source in table.sources]
        paths += [table.path, *(sink.path for sink in table.sinks)] if external_writes else []
    names = {name for name in CONNECTORS if name in formats}
    opened = [*map(str, places), *(path.resolved for path in paths if path)]
    return names | ({"s3"} if any(map(is_on_s3, opened)) else set())


def jar_paths(java: str, connectors: Iterable[str] = ()) -> list[Path]:
    jars = [*DELTA_JARS, *(jar for name in sorted(connectors) for jar in connector_jars(name))]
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
