"""The component, through the real `dg`."""

import json
import os
import subprocess

import pytest
import yaml

from tests.sandbox import Sandbox, copy_example
from tests.tools import BIN

pytestmark = pytest.mark.heavy

COMPONENT = "sdp_dagster.SdpComponent"
PYPROJECT = """\
[project]
name = "platform"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "our_platform"
"""
DEFINITIONS = """\
from pathlib import Path

import dagster as dg


@dg.definitions
def defs():
    return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


@pytest.fixture
def platform(tmp_path):
    """A Dagster project, and a way to run `dg` in it with telemetry and update checks off."""
    project = Sandbox(tmp_path / "platform")
    project.write("pyproject.toml", PYPROJECT)
    project.write("src/our_platform/definitions.py", DEFINITIONS)
    for name in ("src/our_platform/__init__.py", "src/our_platform/defs/__init__.py"):
        project.write(name, "")
    project.write("../home/dagster.yaml", "telemetry: {enabled: false}")
    settings = '[cli]\nsuppress_warnings = ["project_and_activated_venv_mismatch"]\ntelemetry = {enabled = false}'
    paths = [str(project.folder / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {
        "DAGSTER_HOME": str(tmp_path / "home"),
        "DG_CLI_CONFIG": str(project.write("../dg.toml", settings)),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "PYTHONPATH": os.pathsep.join(paths),
    }

    def dg(*arguments, status=0):
        keywords = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run([BIN / "dg", *arguments], cwd=project.folder, env=os.environ | variables, **keywords)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    project.dg, project.defs = dg, project.folder / "src/our_platform/defs"
    return project


def test_new_and_existing_projects_load_side_by_side(platform):
    copy_example(platform.folder / "retail")

    refused = platform.dg("scaffold", "defs", COMPONENT, "old", "--project", "retial", status=1)
    platform.dg("scaffold", "defs", COMPONENT, "old", "--project", "retail", "--target", "dev")
    platform.dg("scaffold", "defs", COMPONENT, "shop")
    platform.dg("scaffold", "defs", COMPONENT, "coded", "--format", "python")

    assert ("There is no project at retial" in refused.stderr, "Traceback" in refused.stderr) == (True, False)
    assert yaml.safe_load((platform.defs / "old/defs.yaml").read_text()) == {
        "type": COMPONENT,
        "attributes": {"project": "../../../../retail", "target": "dev", "prefix": "old_"},
    }
    assert Sandbox(platform.defs / "shop/onboarding").problems() == []
    assert not (platform.defs / "shop/onboarding/workspace.yaml").exists()
    listed = json.loads(platform.dg("list", "defs", "--json").stdout)
    keys = {asset["asset_key"] for asset in listed["assets"]}
    assert {"retail/silver/customers", "main/shop/silver_orders", "main/coded/silver_orders"} <= keys
    assert {"old_group_orders", "shop_group_orders", "coded_group_orders"} <= {job["name"] for job in listed["jobs"]}


def test_dg_offers_the_public_name(platform):
    offered = [entry["key"] for entry in json.loads(platform.dg("list", "components", "--json").stdout)["items"]]

    assert [name for name in offered if name.startswith("sdp_dagster")] == [COMPONENT]
