"""The reference pages list what the code has."""

import re
from typing import get_args

from sdp_dagster.project.diagnostics import Code
from sdp_dagster.project.settings import models as settings
from sdp_dagster.project.settings import pipelines as pipeline_settings
from tests.product import field_list
from tests.sandbox import ROOT


def code_words(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference" / page).read_text()))


def test_every_diagnostic_code_is_documented():
    assert set(get_args(Code)) <= code_words("diagnostics.md")


def test_the_list_of_fields_is_up_to_date():
    assert field_list.PAGE.read_text() == field_list.text(), "Run `make docs`."


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []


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
