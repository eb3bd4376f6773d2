"""Finding Java, and fetching one from a conda channel that the test builds."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sdp_dagster.backends.spark.session.jars import JARS
from sdp_dagster.backends.spark.session.java import conda_prefix, find_java
from sdp_dagster.errors import EngineError
from tests.sandbox import cli

PACKAGE = "openjdk-17.0.1-0.tar.bz2"


def installed_java(home, version):
    java = home / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"#!/bin/sh\necho '    java.home = {home}\nopenjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)
    return java


def build_channel(folder):
    index = {"name": "openjdk", "version": "17.0.1", "build": "0", "build_number": 0, "subdir": "noarch"}
    files = {"info/index.json": json.dumps(index), "info/files": "lib/jvm/bin/java\n", "lib/jvm/bin/java": "fetched"}
    (folder / "noarch").mkdir(parents=True)
    with tarfile.open(folder / "noarch" / PACKAGE, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    content = (folder / "noarch" / PACKAGE).read_bytes()
    record = index | {"depends": [], "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    (folder / "noarch" / "repodata.json").write_text(json.dumps({"packages": {PACKAGE: record}}))


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A machine without Java, and a mirror on loopback. Gives the paths that were downloaded from it."""
    paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            paths.append(self.path)
            super().do_GET()

    build_channel(tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SDP_CONDA_MIRROR", f"http://me:hunter2@127.0.0.1:{server.server_port}/mirror")
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("PATH", str(tmp_path / "path" / "bin"))
        monkeypatch.delenv("JAVA_HOME", raising=False)
        yield paths
        server.shutdown()


@pytest.mark.parametrize(
    ("in_home", "on_path", "chosen"),
    [("17.0.2", "21", "named"), ("1.8.0_292", "21", "path"), ("11.0.2", "16", "openjdk-17/lib/jvm")],
)
def test_the_first_java_that_is_new_enough_is_taken(downloads, tmp_path, monkeypatch, in_home, on_path, chosen):
    installed_java(tmp_path / "named", in_home)
    installed_java(tmp_path / "path", on_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "named"))

    java = find_java()

    assert java.endswith(f"/{chosen}/bin/java")
    assert os.path.isfile(java)
    assert bool(downloads) == chosen.startswith("openjdk")


def test_two_commands_at_once_fetch_java_once_and_keep_their_json_clean(downloads, project):
    project.bronze("t", "id INT")
    folder = project.save()

    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: cli("fetch", folder, "--json"), range(2)))

    assert [(done.returncode, json.loads(done.stdout)["error"]) for done in both] == [(0, None)] * 2
    assert sorted(f"[{'#' * 30}]" in done.stderr for done in both) == [False, True]
    assert downloads.count(f"/mirror/noarch/{PACKAGE}") == 1
    downloads.clear()
    assert all(find_java() in done.stderr for done in both)
    assert downloads == []


def test_a_fetch_that_breaks_off_says_why_and_the_next_starts_over(downloads, tmp_path):
    package = tmp_path / "mirror" / "noarch" / PACKAGE
    whole = package.read_bytes()
    package.write_bytes(whole[:50])

    with pytest.raises(EngineError, match=r"could not be fetched.*openjdk-17.*SDP_CONDA_MIRROR.*Install Java 17"):
        find_java()

    package.write_bytes(whole)
    prefix = conda_prefix("openjdk=17")
    # As a kill leaves it: files that are not whole, and no mark.
    (prefix / "lib/jvm/bin/java").write_text("fet")
    (prefix / ".complete").unlink()
    assert (conda_prefix("openjdk=17") / "lib/jvm/bin/java").read_text() == "fetched"


def test_a_mirror_without_the_channel_fails_the_command_without_showing_its_login(downloads, tmp_path, project):
    shutil.rmtree(tmp_path / "mirror")
    project.bronze("t", "id INT")

    error = project.command("fetch", status=1)["error"]

    assert "/mirror" in error
    assert "hunter2" not in error


def test_the_errors_of_java_are_shown_without_its_warning_about_incubator_modules(tmp_path, project):
    java = installed_java(tmp_path / "jdk", "17")
    with java.open("a") as script:
        script.write("echo 'WARNING: Using incubator modules: jdk.incubator.vector\nError: no heap' >&2; exit 1\n")
    for jar in JARS["delta"]:
        project.write(f"jars/{jar.file_name}", "")
    project.bronze("t", "id INT")
    variables = {"JAVA_HOME": str(tmp_path / "jdk"), "SDP_JARS_DIR": str(tmp_path / "jars")}

    done = cli("materialize", project.save(), "--json", env=os.environ | variables)

    assert "Spark did not start" in json.loads(done.stdout)["tables"][0]["error"]
    assert "Error: no heap" in done.stderr
    assert "incubator" not in done.stderr
