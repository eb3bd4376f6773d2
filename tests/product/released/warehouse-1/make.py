"""Wrote `stored.tar.gz` and `answers/`. To be run at commit 63ff443 only: later code would pin itself.

From the root of that checkout: PYTHONPATH=. .venv/bin/python tests/product/released/warehouse-1/make.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

from typer.testing import CliRunner

from sdp_dagster import build_definitions
from sdp_dagster.cli.main import app
from tests.chaos.commits import watched

HERE = Path(__file__).parent
# The state holds absolute paths, so it is written where they tell nothing about the machine.
TOP = Path("/tmp/warehouse-1")
FIRST, MOVED = TOP / "first", TOP / "moved"
# Before the quarantine table's commit, and between the change log and the merge.
STOPS = ("append shop/bronze/orders", "append shop/silver/customers/cdc")
FINISHED = "moves,prices,stock,stock_value"
QUERY = "SELECT * FROM shop.gold.stock_value ORDER BY sku"


def save(name, value):
    (HERE / "answers" / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


def answer(name, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    save(name, json.loads(result.stdout))


def land(name, folder):
    shutil.copytree(HERE / "inputs" / name, folder / "landing", dirs_exist_ok=True)
    for file in folder.glob("landing/*/*"):
        # Whole seconds, which an archive gives back exactly.
        os.utime(file, (int(file.stat().st_mtime),) * 2)


def run_and_die():
    shutil.copytree(HERE / "project", FIRST)
    land("day-1", FIRST)
    answer("validate", "validate", FIRST)
    answer("plan-new", "plan", FIRST)
    answer("deploy", "deploy", FIRST, "--dry-run", "--target", "cloud")
    specs = build_definitions(FIRST).resolve_all_asset_specs()
    save("code-versions", {spec.key.to_user_string(): spec.code_version for spec in specs})
    answer("materialize-day-1", "materialize", FIRST)
    land("killed", FIRST)
    both = threading.Barrier(len(STOPS), lambda: os.killpg(0, signal.SIGKILL), timeout=90)
    with watched(lambda label: label in STOPS and both.wait()):
        CliRunner().invoke(app, ["materialize", str(FIRST)])


def ownerless(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    TOP.mkdir()
    try:
        assert subprocess.run([sys.executable, __file__, "die"], start_new_session=True).returncode == -signal.SIGKILL
        # Git would lose the modification times, by which a file that has been read is known.
        with tarfile.open(HERE / "stored.tar.gz", "w:gz") as archive:
            for name in ("landing", ".sdp/warehouse"):
                archive.add(FIRST / name, name, filter=ownerless)
        FIRST.rename(MOVED)
        answer("plan-applied", "plan", MOVED)
        answer("materialize-idle", "materialize", MOVED, "--select", FINISHED)
        (MOVED / "landing/orders/2.json").unlink()
        land("day-2", MOVED)
        answer("materialize-day-2", "materialize", MOVED)
        answer("query", "query", QUERY, "--project", MOVED)
    finally:
        shutil.rmtree(TOP)


if __name__ == "__main__":
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    run_and_die() if sys.argv[1:] else main()
