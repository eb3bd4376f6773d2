"""Oversized projects are read or refused within 1 GB. With SDP_FUZZ set, the slower cases run too."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.project.oversized import QUICK, SLOW, write
from tests.sandbox import ROOT

CASES = QUICK | (SLOW if os.environ.get("SDP_FUZZ") else {})


@pytest.mark.parametrize("case", CASES)
@pytest.mark.heavy
def test_an_oversized_project_ends_within_the_memory_cap(tmp_path, case):
    write(case, tmp_path)

    command = [sys.executable, "-m", "tests.project.oversized", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    shutil.rmtree(tmp_path)

    print(case, done.stdout)
    assert done.returncode == 0, done.stderr[-2000:]
    errors, expected = json.loads(done.stdout)["errors"], CASES[case][1]
    assert expected in errors if expected else errors == []


@pytest.mark.parametrize("depth", [50, 99])
def test_a_type_that_nests_too_deeply_says_so(project, depth):
    project.bronze("t", f"c {'STRUCT<a: ' * depth}INT{'>' * depth}")

    assert ["nests too deeply" in d.message for d in project.registry().diagnostics] == [True] * (depth > 50)
