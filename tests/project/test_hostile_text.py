"""Any text gives a registry or diagnostics, and a valid registry gives definitions and a plan.

SDP_FUZZ=20 tries twenty times as many inputs, and SDP_FUZZ_SEED tries others.
"""

import copy
import json
import os
from pathlib import Path

import pytest
import yaml
from dagster._core.remote_representation.external_data import RepositorySnap
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from sqlglot.tokenizer_core import TokenType

from sdp_dagster import build_definitions
from sdp_dagster.changes.plan import ProjectVersion, plan
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.expressions import sql
from sdp_dagster.project.expressions.ddl import (
    DdlError,
    canonical_type,
    comments,
    parse_hints,
    parse_schema,
    struct_fields,
)
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from sdp_dagster.sql.cursor import Cursor, Text
from sdp_runtime.spec import Location, Table
from sdp_runtime.spec.codec import decode, encode
from sdp_runtime.spec.quoting import identifier, literal
from tests.dataflowspec.projects import every_feature
from tests.project import hostile
from tests.sandbox import Sandbox

CLUSTER = {"autoscale": {"min_workers": 1, "max_workers": 2}, "aws_attributes": {"first_on_demand": 1}}
PIPELINE = {"run_as": "a@b.cc", "tags": {"a": "b"}, "bronze": {"clusters": [CLUSTER], "configuration": {"a": "b"}}}
CLOUD = {"env": "dev", "backend": "databricks", "catalog": "main", "pipeline": PIPELINE, "pipeline_ids": {"g": "1"}}
SETTINGS = {
    "onboarding": ["onboarding.json"],
    "targets": {"dev": {"ignore_access_policies": True, "paths": {"landing": "in"}}, "cloud": CLOUD},
    "layers": {"bronze": {"schedule": "0 * * * *"}},
    "tolerances": {"b.files": {"a": {"warn_above": "2%", "error_above": "9"}}},
    "sensors": {"files_seconds": 5},
    "dataflowspec": {"asset": True, "database": "main.meta"},
}
GROUP = {"schedule": "@daily", "owners": ["team:a"], "freshness": {"fail_after": "2d", "warn_after": "1h"}}


def fuzzed(examples):
    chosen = settings(
        max_examples=examples * int(os.environ.get("SDP_FUZZ", "1")),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(int(os.environ.get("SDP_FUZZ_SEED", "0")))(chosen(test))


def as_json(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


class Edited(FileSystem):
    """The project on disk, with other content in some files."""

    def __init__(self, contents):
        self._contents = contents

    def read(self, path):
        return self._contents[path.name] if path.name in self._contents else super().read(path)


class Original:
    def __init__(self, folder):
        project = every_feature(Sandbox(folder), **SETTINGS)
        # Two tables have flows of one name, which one Lakeflow pipeline would refuse.
        next(row for row in project.flows if row.get("silver_table") == "several")["data_flow_group"] = "other"
        self.folder = project.save()
        self.documents = {
            path.name: json.loads(path.read_text()) for path in [*folder.glob("*.json"), folder / "sdp.yml"]
        }
        self.documents["sdp.yml"]["groups"]["g"] |= GROUP
        self.rows = self.documents.pop("onboarding.json")
        self.versions = {target: ProjectVersion.of(self.read({}, target)) for target in SETTINGS["targets"]}

    def read(self, documents, target):
        as_bytes = {n: d if isinstance(d, bytes) else as_json(d) for n, d in documents.items()}
        return read_project(self.folder, Overrides(target=target), Edited(as_bytes))

    def part(self, draw):
        """One row and those that sdp.yml needs, with the side files. Fewer rows leave time for more inputs."""
        needed = [row for row in self.rows if row.get("bronze_table") == "of_hook" or row is self.rows[0]]
        row = draw(st.sampled_from(self.rows))
        return copy.deepcopy(self.documents | {"onboarding.json": [row, *(r for r in needed if r is not row)]})

    def check(self, documents, target):
        registry = self.read(documents, target)
        for diagnostic in registry.diagnostics:
            assert diagnostic.message
            assert diagnostic.fix
            assert len(str(diagnostic)) < 10_000
        if not registry.valid:
            return
        for table in registry.tables.values():
            assert Path(os.path.normpath("/w/" + table.name.replace(".", "/"))).parts[2:] == tuple(
                table.name.split(".")
            )
            assert decode(Table, json.loads(json.dumps(encode(table), ensure_ascii=False).encode())) == table
        plan(self.versions[target], ProjectVersion.of(registry))
        plan(ProjectVersion.of(registry), self.versions[target])
        RepositorySnap.from_def(build_definitions(registry).get_repository_def(), defer_snapshots=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(tmp_path_factory.mktemp("original"))


targets = st.sampled_from(list(SETTINGS["targets"]))


@pytest.mark.parametrize("target", SETTINGS["targets"])
def test_the_inputs_start_from_a_valid_project(original, target):
    registry = original.read(original.documents, target)

    assert [str(d) for d in registry.diagnostics if d.severity == "error"] == []


@fuzzed(100)
@given(st.data(), targets)
def test_edited_rows(original, data, target):
    documents = original.part(data.draw)
    for _ in range(data.draw(st.integers(1, 2))):
        hostile.mutate(data.draw, documents["onboarding.json"][0])
    original.check(documents, target)


@fuzzed(60)
@given(st.data(), targets)
def test_edited_settings(original, data, target):
    documents = original.part(data.draw)
    hostile.mutate(data.draw, documents["sdp.yml"])
    original.check(documents, target)


@fuzzed(40)
@given(st.data(), targets)
def test_edited_side_files(original, data, target):
    documents = original.part(data.draw)
    named = json.dumps(documents["onboarding.json"])
    hostile.mutate(data.draw, documents[data.draw(st.sampled_from(sorted(n for n in documents if n in named)))])
    original.check(documents, target)


@fuzzed(80)
@given(st.data(), st.sampled_from(["onboarding.json", "sdp.yml", "files.bronze.rules.json", "files.ddl", "hooks.py"]))
def test_damaged_bytes(original, data, name):
    documents = original.part(data.draw)
    content = next(original.folder.rglob(name)).read_bytes()
    content = yaml.safe_dump(documents[name]).encode() if name == "sdp.yml" else content
    original.check(documents | {name: hostile.damage(data.draw, content)}, "dev")


@fuzzed(400)
@given(hostile.sql, st.booleans())
def test_sql_is_refused_or_stays_inside_brackets(text, select):
    sql.policy_columns(f"ROW FILTER f ON ({text})")
    try:
        sql.check(text, select)
    except sql.SqlError:
        return
    sql.canonical(text, select)
    depth = 0
    for token in sql.DIALECT.tokenize(f"({text}\n)")[1:-1]:
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        assert depth >= 0
        assert token.token_type != TokenType.SEMICOLON
    assert depth == 0


@fuzzed(300)
@given(hostile.ddl)
def test_ddl_is_refused_or_can_be_compared(text):
    try:
        hints = parse_hints(text)
    except DdlError:
        hints = ()
    for hint in hints:
        assert canonical_type(canonical_type(hint.type)) == canonical_type(hint.type)
    try:
        schema = parse_schema(text)
    except DdlError:
        return
    # What is stored parses again to the same columns, and a type has one spelling.
    assert parse_schema(schema.ddl).fields == schema.fields
    assert list(comments(schema.ddl)) == [field.name.lower() for field in schema.fields]
    for field in schema.fields:
        assert canonical_type(field.type) == field.type
        assert not struct_fields(field.type) or field.type.startswith("struct<")


@fuzzed(300)
@given(hostile.names)
def test_a_quoted_name_or_value_is_one_token(text):
    (name,) = sql.DIALECT.tokenize(identifier(text))
    (value,) = sql.DIALECT.tokenize(literal(text))

    assert (name.token_type, value.token_type) == (TokenType.IDENTIFIER, TokenType.STRING)
    assert name.text == text
    assert Cursor(Text(literal(text), Location()), [value]).string("it") == text.replace("\ud800", "\ufffd")
    assert "${" not in literal(text)


def test_a_bare_column_means_what_the_parser_says():
    words = {
        word for keyword in sql.DIALECT.tokenizer_class.KEYWORDS for word in keyword.split() if word.isidentifier()
    }
    for word in {*words, *sql.DIALECT.parser_class.NO_PAREN_FUNCTION_PARSERS, "user", "day", "x", "r", "_1", "Id"}:
        bare, parsed = sql._facts(word, True), sql._facts(f"{word} ", True)
        assert (bare.error, bare.columns, bare.selected) == (parsed.error, parsed.columns, parsed.selected), word


@pytest.mark.parametrize("rule", ["abs(1, 2, 3)) OR (true", "abs(1, 2, 3); DROP TABLE t", "a; -- b", "a, abs(1, 2)"])
def test_a_rule_cannot_end_the_sql_around_it(project, rule):
    project.bronze("t", rules={"expect": {"a": rule}})

    project.only("bad-sql")


def test_a_table_may_be_named_like_its_source(project):
    project.topic("clicks", {"subscribe": "clicks", "kafka.bootstrap.servers": "k:1"}, bronze_database_dev="topics")

    assert len(build_definitions(project.save()).resolve_asset_graph().get_all_asset_keys()) == 2


def test_outside_tables_that_dagster_would_confuse_are_refused(project):
    project.silver("one", "a__b.c")
    project.silver("two", "a.b__c")

    project.only("name-collision")


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"database": "a b"}, "bad-name"),
        ({"author": "{nobody}"}, "placeholder"),
        ({"database": "b", "bronze_table": "t"}, "duplicate-target"),
        ({"bronze_table": "t", "silver_table": "T"}, "duplicate-target"),
    ],
)
def test_dataflowspec_assets_that_cannot_be_defined_are_refused(project, given, code):
    project.bronze("t")
    project.write("sdp.yml", {"dataflowspec": {"asset": True, **given}})

    project.only(code)


@pytest.mark.parametrize("name", ["..", "a/b", "a\\b", "`a`", "a'", "/a", "a\nb", "a\0", "_delta_log"])
@pytest.mark.parametrize("field", ["bronze_catalog_dev", "bronze_database_dev", "bronze_table"])
def test_a_name_cannot_be_a_path(project, field, name):
    project.bronze("t", **{field: name})

    project.only("bad-name")


@pytest.mark.parametrize(
    "options",
    [{"tableName": name} for name in ("../a.b", "a./b", "_sdp.tables", "a._delta_log")]
    + [{"path": f".sdp/warehouse/{path}"} for path in ("", "x/../_sdp/tables", "x/_delta_log")],
)
def test_a_sink_cannot_reach_the_files_of_the_warehouse(project, options):
    project.bronze("t", bronze_sinks=[{"name": "out", "format": "delta", "options": options}])

    project.only("bad-name")
