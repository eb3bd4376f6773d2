"""sdp.yml, environments, placeholders and paths."""

import shutil

import pytest

from sdp_dagster import ProjectError, load_registry
from sdp_runtime.spec import Table, code_version, spec_hash
from sdp_runtime.spec.codec import decode, encode
from tests.sandbox import copy_example

ROW = """\
- data_flow_id: 1
  data_flow_group: g
  source_format: cloudFiles
  source_details:
    source_path_dev: {root}/dev
    source_path_prod: ${workspace.file_path}/prod
  bronze_catalog_prod: {catalog}
  bronze_database_dev: {schema}_dev
  bronze_database_prod: b
  bronze_table: t
  bronze_reader_options: {cloudFiles.format: json}
"""
SETTINGS = """\
onboarding: flows/*.yml
default_target: dev
variables: {root: /Volumes/a/b, schema: raw}
targets:
  dev:
    paths: {/Volumes/a: short, /Volumes/a/b: long, /Volumes/a/b/de: not_a_folder}
  live:
    env: prod
    backend: databricks
    pipeline_mode: combined
    variables: {catalog: main, workspace.file_path: "s3://bucket"}
groups:
  g:
"""


@pytest.fixture
def folder(project):
    project.write("flows/a.yml", ROW)
    project.write("sdp.yml", SETTINGS)
    return project.folder


def source_path(registry):
    (table,) = registry.tables.values()
    return table.flows[0].source.path


def test_a_target_chooses_environment_variables_and_paths(folder):
    dev, live = load_registry(folder), load_registry(folder / "sdp.yml", target="live")

    assert (list(dev.tables), dev.diagnostics, dev.pipelines[0].mode) == (["raw_dev.t"], (), "split")
    assert source_path(dev).written == "/Volumes/a/b/dev"
    assert source_path(dev).resolved == str(folder / "long/dev")
    assert (list(live.tables), live.diagnostics, live.pipelines[0].mode) == (["main.b.t"], (), "combined")
    assert source_path(live).resolved == "s3://bucket/prod"


def test_flags_outrank_settings_and_one_file_finds_the_settings_that_list_it(folder, monkeypatch):
    monkeypatch.chdir(folder / "flows")

    registry = load_registry("a.yml", variables={"schema": "x"}, paths={"/Volumes/a/b": "here"}, warehouse="w")

    assert list(registry.tables) == ["x_dev.t"]
    assert source_path(registry).resolved == str(folder / "flows/here/dev")
    assert registry.project.warehouse == folder / "flows/w"


def test_an_unfilled_placeholder_names_the_flag(project):
    project.write("a.yml", ROW)

    with pytest.raises(ProjectError) as raised:
        load_registry(project.folder)

    assert [(d.code, d.at.line) for d in raised.value.diagnostics] == [("placeholder", 5), ("placeholder", 8)]
    assert "--var root=VALUE" in str(raised.value)


@pytest.mark.parametrize("stub", ["<your-bucket>/x", "__SET_ME__"])
def test_template_leftovers_are_errors_also_inside_lists(project, stub):
    project.bronze("t", bronze_cluster_by=["a", stub])

    assert stub in project.line_of(project.only("placeholder"))


def test_a_variable_stays_text_and_braces_in_rules_stay_braces(project):
    rules = {"expect": {"code": r"code RLIKE '\\p{Alpha}{3}' AND n < ${limit}"}}
    project.bronze("t", rules=rules, bronze_table_comment="{c}")

    registry = project.registry(variables={"c": '", "bronze_table": "{x}', "limit": "5"})

    assert registry.diagnostics == ()
    assert registry.tables["b.t"].comment == '", "bronze_table": "{x}'
    assert registry.tables["b.t"].expectations[0].condition.endswith("{Alpha}{3}' AND n < 5")


@pytest.mark.parametrize(
    ("setting", "folder_name", "problems"),
    [("sdp_meta_schema: m", "sdp_meta_conf", []), ("dlt_meta_schema: m", "dltmeta_conf", ["warning:old-spelling"])],
)
def test_the_volume_path_follows_from_the_catalog_and_the_spec_schema(project, setting, folder_name, problems):
    project.write("sdp.yml", f"{setting}\nvariables: {{uc_catalog_name: c}}")
    project.bronze("t", details={"source_schema_path": "{uc_volume_path}/conf/t.ddl"})
    project.write("local/conf/t.ddl", "id INT")

    assert project.problems(paths={f"/Volumes/c/m/m/{folder_name}": str(project.folder / "local")}) == problems


@pytest.mark.parametrize(
    ("text", "code", "line", "words"),
    [
        ("ansi: false\ntimezon: UTC", "unknown-field", 2, '"timezone"'),
        ("targets:\n  dev:\n    warehose: x", "unknown-field", 3, '"warehouse"'),
        ("targets:\n  dev:\n    backend: duckdb", "bad-value", 3, "'spark' or 'databricks'"),
        ("targets:\n  dev: text", "bad-value", 2, "a map"),
        ("timezone: Mars/Olympus", "bad-value", 1, "time zone"),
        ("groups:\n  g:\n    schedule: often", "bad-value", 3, "cron"),
        ("groups:\n  g:\n    schedule: 61 * * * *", "bad-value", 3, "cron"),
        ("groups:\n  g:\n    owners:\n    - team:a\n    - sales", "bad-value", 5, "team:name"),
        ("groups:\n  g: {}\n  gg: {}", "unknown-group", 3, '"gg"'),
        ("default_target: prod\ntargets: {dev: {}, test: {}}", "unknown-target", 2, "dev, test"),
        ("onboarding:\n- onboarding.json\n- nothing/*.yml", "missing-file", 3, "nothing/*.yml"),
        ("targets:\n  dev: {warehouse: 'gs://b/w'}", "not-supported", 2, "s3a://BUCKET/FOLDER"),
        ("targets:\n  dev: {warehouse: 's3a://id:key@b/w'}", "bad-value", 2, "without credentials"),
        ("targets:\n  dev: {warehouse: 's3a://b/../w'}", "bad-value", 2, "not valid"),
        ("targets:\n  dev:\n    master: spark://no-port", "bad-value", 3, "spark://HOST:PORT"),
        ("targets:\n  dev: {warehouse: '{nope}'}", "placeholder", 2, "--var nope"),
        ("targets:\n  dev: {spark_conf: {spark.submit.deployMode: cluster}}", "not-supported", 2, "driver"),
    ],
)
def test_a_bad_setting_is_reported_at_its_line(project, text, code, line, words):
    project.bronze("t")
    project.write("sdp.yml", text)

    found = project.only(code, env="dev")

    assert (found.severity, found.at.line) == ("error", line)
    assert words in str(found)


def test_the_wrong_environment_points_at_the_right_one(project):
    project.bronze("t")

    assert project.only("missing-environment", env="prod").fix == "Pass --env dev."


def test_hashes_ignore_the_checkout_and_code_versions_ignore_descriptions(tmp_path):
    here = copy_example(tmp_path / "here")
    there = shutil.copytree(here, tmp_path / "there")

    def changed(file, old, new, version=code_version):
        (there / file).write_text((here / file).read_text().replace(old, new))
        before, after = load_registry(here).tables, load_registry(there).tables
        shutil.copyfile(here / file, there / file)
        return {name.removeprefix("retail.") for name in before if version(before[name]) != version(after[name])}

    assert changed("flows/orders.yml", '- data_flow_id: "200"', '\n\n- data_flow_id: "200"', spec_hash) == set()
    assert changed("flows/orders.yml", "Valid order lines", "Lines", spec_hash) == {"silver.orders"}
    assert changed("flows/orders.yml", "Valid order lines", "Lines") == set()
    assert changed("flows/orders.yml", "[order_date]", "[sku]") == set()
    assert changed("schemas/customers.ddl", "Assigned by", "From") == set()
    assert changed("rules/bronze_orders.yml", "_rescued_data IS NULL", "true") == set()
    assert changed("schemas/orders.ddl", "quantity INT", "quantity BIGINT") == {"bronze.orders"}
    assert changed("transformations/silver.yml", "'returned'", "'back'") == {"silver.returns"}
    assert changed("rules/silver_orders.yml", "> 0", "> 1") == {"silver.orders", "silver.orders_quarantine"}
    assert len(changed("sdp.yml", "default_target", "ansi: true\ndefault_target")) == 10


def test_specs_survive_being_stored(tmp_path):
    tables = list(load_registry(copy_example(tmp_path)).tables.values())

    assert [decode(Table, encode(table)) for table in tables] == tables


@pytest.mark.parametrize(
    "target", [{"master": "spark://host:99999"}, {"spark_conf": {"spark.driver.memory": "8 gigs"}}]
)
def test_a_spark_setting_that_cannot_work_is_an_error(project, target):
    project.bronze("t")
    project.settings["targets"] = {"dev": target}

    assert project.problems() == ["error:bad-value"]


def test_a_bucket_or_a_size_that_cannot_exist_is_an_error(project):
    project.bronze("t", "n DECIMAL(²,1)", details={"source_path_dev": "s3://[x/a"})

    assert project.problems() == ["error:bad-ddl", "error:bad-value"]
