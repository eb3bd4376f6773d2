"""Files as people save them, and the limits on them."""

import json

import pytest
import yaml

from sdp_runtime.spec import spec_hash

ROW = {
    "data_flow_id": "0070",
    "data_flow_group": "g",
    "source_format": "cloudFiles",
    "source_details": {"source_path_dev": "landing/café 😀"},
    "bronze_database_dev": "b",
    "bronze_table": "t",
    "bronze_reader_options": {"cloudFiles.format": "csv", "header": "true", "cloudFiles.maxFilesPerTrigger": "5"},
    "bronze_cluster_by": ["a", "b"],
    "bronze_cluster_by_auto": True,
}
JSON = json.dumps([ROW], indent=2, ensure_ascii=False)
YAML = yaml.safe_dump([ROW], allow_unicode=True)

SAME = {
    "bom.json": JSON.encode("utf-8-sig"),
    "crlf.json": JSON.replace("\n", "\r\n"),
    "utf16.json": JSON.encode("utf-16"),
    "utf16be-no-mark.json": JSON.encode("utf-16-be"),
    "tabs.json": json.dumps([ROW], indent="\t"),
    "lone.json": json.dumps(ROW),
    "file.template": JSON,
    "file.yml.template": YAML,
    "UPPER.JSON": JSON,
    "typed.json": JSON.replace('"true"', "true").replace('"5"', "5"),
    "words.json": JSON.replace('"true"', '"True"').replace(": true", ': "TRUE"'),
    "case.json": JSON.replace('"cloudFiles",', '"CLOUDFILES",').replace('"csv"', '"CSV"').replace('"t"', '"T"'),
    "spaces.json": JSON.replace('"t"', '"t "').replace('"g"', '" g"').replace('"bronze_table"', '"bronze_table "'),
    "comma-list.json": json.dumps([ROW | {"bronze_cluster_by": "a, b"}]),
    "text-list.json": json.dumps([ROW | {"bronze_cluster_by": "['a','b']"}]),
    "blanks.json": json.dumps([ROW | {"bronze_catalog_dev": "", "bronze_sinks": [], "silver_table": None}]),
    "plain.yaml": YAML,
    "unquoted.yml": YAML.replace("'0070'", "0070").replace("'true'", "yes"),
    "markers.yml": f"# comment\n---\n{YAML}---\n".encode("utf-16"),
    "merge.yml": YAML.replace("  data_flow_group: g\n", "  <<: &shared {data_flow_group: g, bronze_table: other}\n"),
}


def load(project, name, content):
    from sdp_dagster.project.project import Overrides
    from sdp_dagster.project.registry import read_project

    return read_project(project.write(name, content), Overrides())


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_table(project, name):
    expected = load(project, "reference.json", JSON).tables["b.t"]

    registry = load(project, name, SAME[name])

    assert [d.code for d in registry.diagnostics] == ["databricks-only"]
    assert registry.tables["b.t"] == expected
    assert spec_hash(registry.tables["b.t"]) == spec_hash(expected)
    assert expected.flow_id == "0070"


BOMB = "a0: &a0 [aaaaaaaaaa]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 120))
REFUSED = {
    "comma.json": ('[\n{"a": 1},\n]', "syntax", 3, "Remove the comma"),
    "comment.json": ("[\n// why\n]", "syntax", 2, "no comments"),
    "quotes.json": ("[{'a': 1}]", "syntax", 1, "double quotes"),
    "zeros.json": ('[{"data_flow_id": 0070}]', "syntax", 1, "leading zeros"),
    "cut.json": ('[{"a": 1}', "syntax", 1, "ends early"),
    "tab.yml": ("- a: 1\n\tb: 2", "syntax", 2, "not tabs"),
    "fence.json": ("```json\n[]\n```", "syntax", 1, "code fence"),
    "fence.yml": ("```yaml\n- a: 1\n```", "syntax", 1, "code fence"),
    "nbsp.yml": ("- a:\u00a01\n  b: 2", "syntax", 2, "non-breaking"),
    "two.yml": ("- a: 1\n---\n- a: 2", "syntax", 3, "several YAML documents"),
    "tag.yml": ("- !include other.yml", "syntax", 1, "!include"),
    "control.yml": ("- a: 1\n- \x01", "syntax", 2, "control character"),
    "alias.yml": ("- *nothing", "syntax", 1, "no earlier anchor"),
    "latin.yml": ("- a: 1\n- b: é".encode("latin-1"), "encoding", 2, "Save it as UTF-8"),
    "empty.json": ("", "empty-file", 1, "no rows"),
    "list.yml": ("- just text", "bad-value", 1, "must be a map"),
    "job.json": ('{"onboarding_file_path": "x", "dlt_meta_schema": "m"}', "bad-value", 1, "onboarding job"),
    "deep.json": ("[" * 101 + "]" * 101, "limit", 1, "100 levels"),
    "deeper.json": ("[" * 100_000, "limit", 1, "100 levels"),
    "deep.yml": ("[" * 100_000, "limit", 1, "100 levels"),
    "chain.yml": (CHAIN, "limit", 100, "100 levels"),
    "bomb.yml": (BOMB.replace("a" * 10, "a" * 1000), "limit", 7, "64 MiB"),
    "small-bomb.yml": (BOMB, "limit", 8, "2,000,000 keys and values"),
    "many.json": ("[" + "{}," * 20_000 + "{}]", "limit", 1, "20000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_line_and_cause(project, name):
    content, code, line, words = REFUSED[name]

    (found,) = load(project, name, content).diagnostics

    assert (found.severity, found.code, found.at.line) == ("error", code, line)
    assert words in str(found)


def test_a_file_over_the_size_limit_is_refused_unread(project):
    with project.write("onboarding.json", "").open("wb") as file:
        file.truncate((64 << 20) + 1)

    assert "64 MiB" in project.only("limit").message


@pytest.mark.parametrize("text", ['[{"a": 1,\n"b": 2,\n"a": 3}]', "- a: 1\n  b: 2\n  a: 3"])
def test_a_duplicate_key_names_both_lines(project, text):
    found = next(d for d in load(project, "f.template", text).diagnostics if d.code == "duplicate-key")

    assert found.at.line == 3
    assert "also on line 1" in found.message


def test_a_pipeline_takes_at_most_1000_tables(project):
    project.flows = [ROW | {"data_flow_id": f"n{i}", "bronze_table": f"t{i}"} for i in range(1000)]
    project.silver("t", "b.t0")

    assert project.problems(mode="split") == []
    assert project.problems(mode="combined") == ["error:limit"]
