"""Programs that tests run. One that the machine lacks is fetched once, into the user's cache."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from sdp_dagster.backends.spark.session.java import conda_prefix

BIN = Path(sys.executable).parent
_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def actionlint(workflow):
    """Checks the text of a GitHub workflow. Returns actionlint's exit status and output."""
    program = shutil.which("actionlint") or conda_prefix("actionlint") / "bin" / "actionlint"
    linted = subprocess.run([program, "-"], input=workflow, capture_output=True, text=True)
    return linted.returncode, linted.stdout


def chromium(playwright):
    """The path of the machine's Chromium, or else of the one that Playwright fetches."""
    installed = next(filter(None, map(shutil.which, (*_BROWSERS, playwright.chromium.executable_path))), None)
    if installed is None:
        fetch = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        assert subprocess.run(fetch).returncode == 0, "Playwright could not fetch Chromium. Install one, on PATH."
    return installed or playwright.chromium.executable_path


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
