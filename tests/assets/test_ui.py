"""The Dagster UI in a real browser."""

import json
import re
import shutil
import time
from contextlib import contextmanager

import dagster as dg
import pytest
from playwright.sync_api import expect, sync_playwright

from sdp_dagster import build_definitions
from tests.assets.test_runs import last_check
from tests.dev_server import ask, assets_of, serving
from tests.sandbox import ROOT, Sandbox, copy_example
from tests.tools import BIN, chromium

pytestmark = pytest.mark.heavy


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=chromium(playwright), args=flags)
        page = browser.new_page(viewport={"width": 1700, "height": 1100})
        # The UI also asks other hosts for its latest version.
        page.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def test_materializing_a_group_in_the_ui_shows_its_checks(page, spark, tmp_path):
    project = Sandbox(copy_example(tmp_path / "retail"), spark)
    settings = (project.folder / "sdp.yml").read_text()
    project.write("sdp.yml", settings.replace("backend: spark\n", "backend: spark\n    preview_rows: 3\n"))

    with serving([BIN / "sdp-dagster", "dev", "retail"], tmp_path) as url:
        page.goto(f"{url}/locations/sdp_dagster.definitions/asset-groups/orders")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text(re.compile("Launched run")).wait_for()
        page.goto(f"{url}/runs")
        outcome = page.get_by_text(re.compile("^(Success|Failure)$"))
        expect(outcome).to_be_visible(timeout=300_000)
        assert outcome.inner_text() == "Success"

        # A run that is cancelled before it starts.
        with dg.DagsterInstance.from_config(str(project.folder / ".sdp/dagster")) as instance:
            job = build_definitions(project.folder).resolve_job_def("group_orders")
            instance.report_run_canceled(instance.create_run_for_job(job))
            until(lambda: last_check(instance, "retail.silver.orders", "quantity_is_positive").evaluation, tmp_path)

        page.goto(f"{url}/assets/retail/silver/orders?view=checks")
        page.get_by_text("quantity_is_positive", exact=True).first.click()
        expect(page.get_by_text(re.compile("2 of 5 rows failed")).first).to_be_visible(timeout=60_000)
        expect(page.get_by_text("has_sku", exact=True).first).to_be_visible()
        expect(
            page.get_by_text(re.compile("sdp-dagster failures .* --check quantity_is_positive")).first
        ).to_be_visible()
        # A row that broke it.
        expect(page.get_by_text("failing_rows").first).to_be_visible()

        page.goto(f"{url}/assets/retail/silver/orders")
        for text in ("defined_at", "expressions", "rule_files", "first_rows"):
            expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)
        assert project.rows("retail.silver.orders", "order_id") == ["S-501", "W-1001", "W-1002"]

        for job, field in (("full_refresh", "allow_loss"), ("replay", "select"), ("vacuum", "retain_days")):
            page.goto(f"{url}/locations/sdp_dagster.definitions/jobs/sdp_{job}/playground")
            page.get_by_role("button", name="Launch Run").wait_for()
            expect(page.get_by_text(re.compile(field)).first).to_be_visible(timeout=60_000)
        (run,) = project.command("history")["runs"]
        config = {"select": "group:orders", "before": run["id"], "dry_run": False}
        page.goto(f"{url}/locations/sdp_dagster.definitions/jobs/sdp_rewind/playground")
        page.locator(".CodeMirror-code").click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(json.dumps({"ops": {"sdp_rewind_tables": {"config": config}}}))
        expect(page.get_by_text("No errors")).to_be_visible(timeout=60_000)
        page.get_by_role("button", name="Launch Run").click()
        until(lambda: runs(url) == ["SUCCESS", "CANCELED", "SUCCESS"], tmp_path)
        page.goto(f"{url}/runs?q[]=tag:sdp/action=rewind")
        expect(page.get_by_text("sdp_rewind").first).to_be_visible(timeout=60_000)

    assert not project.path("retail.silver.orders").joinpath("_delta_log").exists()
    assert not project.path("retail.silver.customers").exists()


def test_plain_dagster_dev_loads_the_workspace(tmp_path):
    copy_example(tmp_path / "onboarding")
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, tmp_path)

    with serving([BIN / "dagster", "dev"], tmp_path) as url:
        assert '["retail","silver","customers"]' in assets_of(url)


def until(condition, folder):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, (folder / "server.log").read_text()
        time.sleep(0.5)


def last_ticks(url):
    sensors = "sensors { sensorState { ticks(limit: 1) { skipReason } } }"
    return ask(url, f"{{ repositoriesOrError {{ ... on RepositoryConnection {{ nodes {{ {sensors} }} }} }} }}")


def runs(url):
    return re.findall(r'"status":"(\w+)"', ask(url, "{ runsOrError { ... on Runs { results { status } } } }"))


@contextmanager
def watching(project, folder):
    project.write("sdp.yml", {"sensors": {"onboarding_seconds": 1}})
    project.bronze("first", "id INT")
    # As a script's background job starts, which must still stop when it is asked to.
    deaf = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    with serving([*deaf, BIN / "sdp-dagster", "dev", project.save()], folder, "first") as url:
        until(lambda: "No table has changed" in last_ticks(url), folder)
        yield url


@pytest.mark.slow
def test_an_added_flow_appears_and_fills_with_no_click(lake, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    lake.land("second", [{"id": 1}])

    with watching(lake, tmp_path) as url:
        lake.bronze("second", "id INT")
        lake.save()
        until(lambda: runs(url) == ["SUCCESS"], tmp_path)
        assert "second" in assets_of(url)

    assert (lake.rows("b.second"), lake.path("b.first").exists()) == ([(1,)], False)
    assert "Telemetry" not in (tmp_path / "server.log").read_text()


def test_a_broken_file_takes_nothing_down_and_its_diagnostics_go_once_it_is_mended(page, project, tmp_path):
    def descriptions():
        return ask(url, "{ assetNodes { description } }")

    with watching(project, tmp_path) as url:
        project.write("first.ddl", "id INTT")
        until(lambda: "bad-ddl" in descriptions(), tmp_path)
        page.goto(f"{url}/locations/sdp_dagster.definitions/sensors/onboarding_changes")
        expect(page.get_by_text(re.compile("first.ddl:1: error.bad-ddl")).first).to_be_visible(timeout=60_000)
        page.goto(f"{url}/assets/b/first?view=checks&checkDetail=runs_as_written")
        expect(page.get_by_text(re.compile("first.ddl:1: error.bad-ddl")).first).to_be_visible(timeout=60_000)
        project.command("materialize", status=1)

        project.write("first.ddl", "id INT")
        until(lambda: "No table has changed" in last_ticks(url) and "appended" in descriptions(), tmp_path)
        until(lambda: "bad-ddl" not in descriptions(), tmp_path)
        assert runs(url) == []
