from tests.sandbox import failed_rows, files, statuses

DDL = "id INT, n INT"
MUST_HAVE_ID = {"expect_or_fail": {"has_id": "id IS NOT NULL"}}


def test_warn_keeps_drop_removes_and_null_fails(lake):
    rules = {"expect": {"small n": "n < 10"}, "expect_all_or_drop": {"positive": "n > 0", "has_id": "id IS NOT NULL"}}
    lake.bronze("t", DDL, rules=rules)
    lake.land("t", [{"id": 1, "n": 1}, {"id": 2, "n": 50}, {"id": 3, "n": None}, {"id": None, "n": -1}])

    result = lake.run()["b.t"]

    assert lake.rows("b.t") == [(1, 1), (2, 50)]
    assert {name: (c.passed, c.failed) for name, c in result.checks.items()} == {
        "small_n": (2, 2),
        "positive": (2, 2),
        "has_id": (3, 1),
    }
    assert [result.counts[f"rows_{n}"] for n in ("read", "written", "dropped")] == [4, 2, 2]


def test_the_original_quarantine_copies_rows_that_meet_all_its_rules(lake):
    rules = {"expect_or_quarantine": {"negative": "n < 0", "odd": "id % 2 = 1"}}
    lake.bronze("t", DDL, rules=rules, bronze_append_flows=[{"name": "more", **files("more")}])
    lake.flows[0]["bronze_append_flows"][0]["source_details"]["source_schema_path"] = "t.ddl"
    lake.silver("t", "b.t", ["id", "n * 10 AS n"], rules=rules | {"expect_or_drop": {"negative": "n >= 0"}})
    lake.land("t", [{"id": 1, "n": -1}, {"id": 2, "n": -2}, {"id": 3, "n": None}, {"id": 5, "n": 5}])
    lake.land("more", [{"id": 7, "n": -7}])

    results = lake.run()

    assert lake.rows("b.t", "id") == [1, 2, 3, 5, 7]
    assert lake.rows("b.t_q") == [(1, -1)]
    assert lake.rows("s.t") == [(5, 50)]
    assert lake.rows("s.t_q") == [(1, -10), (7, -70)]
    assert failed_rows(results["s.t"]) == {"negative": 4, "negative_quarantine": 3, "odd": 4}
    assert results["s.t_q"].counts["rows_written"] == 2


def test_the_lakeflow_quarantine_moves_rows_with_their_errors(lake):
    rules = {"expect_or_quarantine": {"it's positive": "n > 0", "has_id": "id IS NOT NULL -- why"}}
    more = {"name": "more", **files("more", **{"cloudFiles.schemaHints": DDL})}
    lake.bronze("t", DDL, rules=rules, bronze_quality_engine="lakeflow", bronze_append_flows=[more])
    lake.land("t", [{"id": 1, "n": 1}, {"id": None, "n": None}])
    lake.land("more", [{"id": 2, "n": -2}, {"id": 3, "n": 3}])

    lake.run("b.t_q")
    lake.run()

    assert lake.rows("b.t", "id") == [1, 3]
    assert lake.rows("b.t_q", "id", "_errors.name", "_errors[0].expression") == [
        (None, ["it's positive", "has_id"], "n > 0"),
        (2, ["it's positive"], "n > 0"),
    ]


def test_a_fail_rule_rolls_back_its_batch_and_holds_up_only_its_dependants(lake):
    lake.bronze("bad", DDL, rules=MUST_HAVE_ID | {"expect_or_quarantine": {"big": "n > 9"}})
    lake.bronze("good", DDL)
    lake.silver("bad", "b.bad")
    lake.silver("good", "b.good")
    lake.silver("far", "s.bad", data_flow_group="other")
    lake.land("bad", [{"id": 2, "n": 10}, {"id": None}], "culprit.json")
    lake.land("good", [{"id": 1}])

    results = lake.attempt()

    assert statuses(results) == {
        "b.bad": "failed",
        "b.bad_q": "failed",
        "s.bad": "skipped",
        "s.far": "skipped",
        "b.good": "updated",
        "s.good": "updated",
    }
    error = results["b.bad"].error
    assert "the rule has_id (id IS NOT NULL) failed on 1 of 2 rows" in error
    assert "culprit.json" in error
    assert failed_rows(results["b.bad"])["has_id"] == 1
    assert not lake.path("b.bad").exists()

    lake.land("bad", [{"id": 2, "n": 10}, {"id": 3}], "culprit.json")
    assert failed_rows(lake.run()["b.bad"]) == {"has_id": 0, "big": 1}
    assert lake.rows("s.far", "id") == [2, 3]
    assert lake.rows("b.bad_q", "id") == [2]


def test_removing_the_file_or_correcting_the_rule_lets_the_table_go_on(lake):
    lake.bronze("t", DDL, rules=MUST_HAVE_ID)
    lake.silver("t", "b.t", rules={"expect_or_fail": {"small": "id < 3"}})
    lake.land("t", [{"id": 1}])
    lake.run()
    culprit = lake.land("t", [{"id": 2}, {"id": None}])
    assert lake.attempt()["b.t"].status == "failed"
    assert lake.rows("b.t", "id") == [1]

    culprit.unlink()
    assert failed_rows(lake.run()["b.t"]) == {"has_id": 0}
    lake.land("t", [{"id": 2}, {"id": 3}], culprit.name)
    error = lake.attempt()["s.t"].error
    assert "the rule small (id < 3) failed on 1 of 2 rows" in error
    assert len(error) < 400
    assert lake.rows("s.t", "id") == [1]

    lake.write("t.silver.rules.json", {"expect_or_fail": {"small": "id < 30"}})
    lake.run()
    assert lake.rows("s.t", "id") == [1, 2, 3]


def test_errors_that_only_spark_can_see_name_their_cause(lake):
    lake.bronze("rule", rules={"expect": {"typo": "idd > 0"}})
    lake.bronze("t")
    lake.silver("select", "b.t", ["nope"])
    lake.silver("raises", "b.t", ["CAST(raise_error('no ' || id) AS INT) AS x"])
    lake.land("rule", [{"id": 1}])
    lake.land("t", [{"id": 1}])

    errors = {name: result.error for name, result in lake.attempt().items()}

    assert "The rule typo" in errors["b.rule"]
    assert "`idd` cannot be resolved" in errors["b.rule"]
    assert "`nope` cannot be resolved" in errors["s.select"]
    assert errors["s.raises"] == "[USER_RAISED_EXCEPTION] no 1"
    assert not lake.path("s.raises").exists()
