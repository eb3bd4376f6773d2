import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

from sdp_dagster.cli import output
from sdp_dagster.onboarding.project import Overrides
from sdp_dagster.onboarding.registry import read_project


def run(path: Path, overrides: Overrides, host: str, port: int) -> int:
    registry = read_project(path, overrides)
    output.print_diagnostics(output.console(stderr=True), registry.diagnostics)
    if not registry.valid:
        return 1
    environment = {**os.environ, "SDP_PROJECT": str(path.absolute()), "SDP_DEV_FLAGS": json.dumps(asdict(overrides))}
    if not environment.get("DAGSTER_HOME"):
        home = registry.project.folder / ".sdp" / "dagster"
        home.mkdir(parents=True, exist_ok=True)
        if not (home / "dagster.yaml").exists():
            shutil.copyfile(Path(__file__).with_name("dagster.yaml"), home / "dagster.yaml")
        environment["DAGSTER_HOME"] = str(home)
    command = [sys.executable, "-m", "dagster", "dev", "-m", "sdp_dagster.definitions", "-h", host, "-p", str(port)]
    # Replacing this process lets Ctrl-C and SIGTERM reach Dagster directly.
    os.execve(sys.executable, command, environment)
    return None
