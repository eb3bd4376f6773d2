"""The reference pages list what the code has."""

import re
from typing import get_args

from sdp_dagster.onboarding import fields
from sdp_dagster.project.diagnostics import Code
from sdp_dagster.project.settings import models as settings
from sdp_dagster.project.settings import pipelines as pipeline_settings
from tests.sandbox import ROOT


def code_words(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference" / page).read_text()))


def test_every_diagnostic_code_is_documented():
    assert set(get_args(Code)) <= code_words("diagnostics.md")


def test_every_field_is_documented():
    names = {*(f"L_{name}" for name in fields.LAYER_FIELDS), *fields.CDC.names, *fields.APPEND_FLOW.names}

    assert names <= code_words("onboarding.md")


def test_every_setting_is_documented_and_the_sample_is_valid(project):
    models = (
        settings.Settings,
        settings.Target,
        settings.Group,
        settings.Tolerance,
        pipeline_settings.PipelineSettings,
    )
    assert {name for model in models for name in model.model_fields} <= code_words("settings.md")

    project.write("sdp.yml", (ROOT / "docs/reference/settings.md").read_text().split("```")[1].removeprefix("yaml"))
    project.write("flows/a.yml", [project.bronze("t", data_flow_group="orders")])
    assert project.problems() == []
