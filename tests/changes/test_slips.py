"""A slip in an edit does not pass, and gets one message that helps."""

import pytest

from sdp_dagster.changes.forward import forward_changes
from sdp_dagster.changes.guard import Guard

RULES = {"expect_or_fail": {"has_id": "id IS NOT NULL"}, "comment": {}}


def rename(row, old, new):
    row[new] = row.pop(old)


@pytest.mark.parametrize(
    ("edited", "cause"),
    [
        ('{"expect_or_fial": {"has_id": "id IS NOT NULL"}}', 'Rename it to "expect_or_fail"'),
        ('{"expect_or_fail": {"has_id": "id IS NOT NULL"}, "expect_or_fail": {"b": "true"}}', "is also on line 1"),
        ('{"expect": {"b": "true"},\n "comment": {}}', None),
        ('{"expect_or_fail": {"renamed": "id IS NOT NULL"}, "note": {}}', None),
    ],
)
def test_a_rule_may_not_vanish_beside_a_new_ignored_key(project, edited, cause):
    project.bronze("t", rules=RULES)
    applied = project.registry().tables["b.t"]
    project.write("t.bronze.rules.json", edited)
    registry = project.registry()

    refusals = [Guard(registry)(applied, registry.tables["b.t"], resetting) for resetting in (False, True)]

    assert all('lost the rule "has_id"' in text and cause in text for text in refusals) if cause else not any(refusals)


def test_a_slip_in_the_row_stops_its_table_on_databricks_too(cloud):
    row = cloud.bronze("t", rules={"expect_or_drop": {"has_id": "id IS NOT NULL"}})
    cloud.bronze("other")
    cloud.run()
    rename(row, "bronze_data_quality_expectations_json_dev", "bronze_data_quality_expectation_json_dev")

    results = cloud.attempt()

    assert 'lost the rule "has_id"' in results["b.t"].error
    assert results["b.other"].ok


def test_slips_stop_their_tables_on_spark(lake):
    lake.bronze("ruled", "id INT", rules=RULES)
    row = lake.bronze("orders", "id INT")
    lake.sql("CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM b.orders;")
    lake.land("orders", [{"id": 1}])
    lake.run()
    lake.write("ruled.bronze.rules.json", {"expect_or_fial": RULES["expect_or_fail"]})
    lake.land("ruled", [{"id": None}])
    row["bronze_table"] = "purchases"

    results = lake.attempt("b.ruled,x.total")

    assert ("lost the rule" in results["b.ruled"].error, lake.rows("b.ruled")) == (True, [])
    assert "no longer defines" in results["x.total"].error
    assert "Did you mean b.purchases?" in results["x.total"].error
    assert "warning:outside-source" in lake.problems()
    lake.settings["outside_tables"] = ["b.orders"]
    assert "warning:outside-source" not in lake.problems()
    assert lake.run("x.total")["x.total"].status == "unchanged"


@pytest.mark.parametrize(
    ("inside", "right", "wrong"),
    [
        (None, "bronze_table", "bronze_tabel"),
        (None, "data_flow_group", "dataflow_group"),
        (None, "source_details", "source_detail"),
        (None, "bronze_database_dev", "bronze_database"),
        ("source_details", "source_path_dev", "sorce_path_dev"),
        ("bronze_reader_options", "cloudFiles.format", "cloudFiles.fromat"),
        ("bronze_cdc_apply_changes", "sequence_by", "sequenceby"),
    ],
)
def test_a_misspelt_required_key_is_one_error_at_the_misspelling(project, inside, right, wrong):
    row = project.bronze("t", bronze_cdc_apply_changes={"keys": ["k"], "sequence_by": "n", "scd_type": 1})
    rename(row[inside] if inside else row, right, wrong)

    found = project.only("missing-field")

    assert (found.severity, found.fix) == ("error", f'Rename it to "{right}".')
    assert f'"{wrong}"' in project.line_of(found)


def test_a_misspelt_setting_is_not_also_missing(project):
    project.bronze("t")
    project.settings["groups"] = {"g": {"freshness": {"fail_afer": "2h"}}}

    assert project.only("unknown-field").fix == 'Rename it to "fail_after".'


def test_hints_say_what_is_wrong(project):
    row = project.bronze("t", "id INT, amount INT", silver_database_dev="", silver_table="t")
    assert '"silver_database_dev" is empty' in project.only("missing-environment").message

    row |= {"silver_database_dev": None, "silver_table": None, "source_table": "t"}
    assert project.only("unknown-field").fix == 'Move it into "source_details".'

    del row["source_table"]
    project.silver("t", "b.t", ["id", "amout"], rules={"expect": {"positive": "amount > 0"}})
    assert project.only("unknown-column").fix == 'Did you mean "amount"?'


def test_plan_says_what_a_list_in_the_place_of_a_star_does(project):
    project.bronze("t")
    project.silver("t", "b.t")
    old = project.registry().tables["s.t"]
    project.write("t.select.json", [{"target_table": "t", "select_exp": ["id", "n + 1 AS m"]}])

    assert forward_changes(old, project.registry().tables["s.t"]) == [
        "It now selects a list of columns, and no longer *. A column that it leaves out has NULL in new rows.",
        "The column m was added.",
    ]


def test_of_a_repeated_key_the_last_counts(project):
    project.bronze("t", rules=RULES)
    project.write("t.bronze.rules.json", '{"expect": {"r": "id > 1", "r": "id > 2"}}')

    assert project.problems() == ["warning:duplicate-key"]
    assert [rule.condition for rule in project.registry().tables["b.t"].checks] == ["id > 2"]
