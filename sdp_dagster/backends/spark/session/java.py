"""Finds a Java that Spark can run on, or fetches one from conda-forge into the user's cache."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from sdp_dagster.errors import EngineError

_OLDEST = 17
_INSTALL_JAVA = (
    f"Install Java {_OLDEST} or later (`apt install openjdk-17-jre-headless`, `brew install openjdk@17`), "
    "and put it on PATH or set JAVA_HOME."
)


def find_java() -> str:
    """The `java` program to use: the one in JAVA_HOME, the one on PATH, or else a fetched one."""
    home = os.environ.get("JAVA_HOME")
    named = home and shutil.which("java", path=os.path.join(home, "bin"))
    if home and not named:
        raise EngineError(
            f"Spark needs Java, and JAVA_HOME is {home}, which has no bin/java.",
            "Correct JAVA_HOME, or unset it to have a Java found or fetched.",
        )
    for java in filter(None, (named, shutil.which("java"))):
        if usable := _home_if_usable(java):
            return str(usable / "bin" / "java")
    try:
        return str(conda_prefix(f"openjdk={_OLDEST}") / "lib" / "jvm" / "bin" / "java")
    except EngineError as error:
        raise EngineError(
            f"Spark needs Java {_OLDEST} or later, and none was found. {error}", f"The other way: {_INSTALL_JAVA}"
        ) from None


def _home_if_usable(java: str) -> Path | None:
    """Asks Java itself where it is installed, because the program on PATH is often a link or a script."""
    command = [java, "-XshowSettings:properties", "-version"]
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    version, home = re.search(r'version "(\d+)', answer), re.search(r"java\.home = (.+)", answer)
    return Path(home[1]) if version and home and int(version[1]) >= _OLDEST else None


def conda_prefix(spec: str) -> Path:
    """The folder that holds a conda-forge package, such as `openjdk=17`. Only the first call needs the network."""
    prefix = user_cache_path("sdp-dagster") / "conda" / re.sub(r"[^\w.]+", "-", spec)
    # Written last. A folder without it is what an interrupted fetch left, and is thrown away.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    # Imported late, since most runs fetch nothing.
    from sdp_dagster.backends.spark.session.conda import install

    try:
        with FileLock(f"{prefix}.lock"):
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(install(spec, prefix))
                complete.touch()
    except Exception as error:  # Rattler's errors have no other base class.
        cause = re.sub(r"//\S*@", "//", " ".join(str(error).split()))  # A mirror's URL may hold a login.
        raise EngineError(
            f"{spec} could not be fetched from conda-forge into {prefix}: {cause.rstrip('.')}.",
            "Check the network and that folder, or set SDP_CONDA_MIRROR to the URL of a mirror of conda-forge.",
        ) from None
    return prefix
