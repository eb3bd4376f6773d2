"""Starts Dagster's web server on loopback, and asks it questions."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from urllib.request import Request, urlopen

from tests.tools import free_ports


def ask(url, query):
    """The answer to a GraphQL query, as text."""
    query = json.dumps({"query": query}).encode()
    with urlopen(Request(f"{url}/graphql", query, {"Content-Type": "application/json"}), timeout=60) as response:
        return response.read().decode()


def assets_of(url):
    return ask(url, "{ assetNodes { assetKey { path } } }")


@contextmanager
def serving(command, folder, key="retail"):
    """Runs the command, and yields its address once it lists an asset with `key` in its name."""
    (port,) = free_ports(1)
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # The suite itself may be a background job, whose children would ignore signals.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            try:
                if key in assets_of(url):
                    break
            except OSError:
                pass
            time.sleep(0.5)
        yield url
    finally:
        server.terminate()
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(server.pid, signal.SIGKILL)
            raise
