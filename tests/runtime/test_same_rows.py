"""Multi-source CDC, sinks, row filters, comments, hooks and snapshots: on Spark, and through the uploaded code."""

import json

import pytest

from tests.sandbox import failed_rows, files, in_order, notes
from tests.standin.evaluator import Evaluator

DDL = "id LONG, at LONG, region STRING, op STRING"


def land(cloud, lake, data):
    for name, content in data.items():
        text = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
        lake.write(f"landing/{name}", text)
        cloud.workspace.put_file(f"/Volumes/main/landing/{name}", text)


def assert_same_rows(evaluator, lake, *names):
    for name in names:
        rows = evaluator.tables[f"main.{name}"].select(lake.table(name).columns).collect()
        assert in_order(map(tuple, rows)) == lake.rows(name) != [], name


@pytest.mark.slow
def test_several_cdc_flows_with_rules_a_row_filter_and_a_sink(cloud, lake):
    def flow(name, **more):
        described = files(name)
        described["source_details"]["source_schema_path"] = "t.ddl"
        return {"name": name, **described, **more}

    renamed = flow("us", select_exp=["id + 100 AS id", "at", "region", "op"], where_clause=["at > 0"])
    cdc = {
        "keys": ["id"],
        "sequence_by": "at",
        "scd_type": 2,
        "apply_as_deletes": "op = 'D'",
        "except_column_list": ["op"],
    }
    sink = {"name": "audit", "format": "delta", "options": {"tableName": "x.audit"}, "select_exp": ["id", "op"]}
    for project in (cloud, lake):
        project.bronze(
            "t",
            DDL,
            rules={"expect_or_quarantine": {"odd": "at = 7"}, "expect_or_fail": {"not_asia": "NOT region <=> 'asia'"}},
            bronze_cdc_apply_changes_flows=cdc | {"flows": [flow("eu"), renamed]},
            bronze_row_filter="region != 'asia'",
            bronze_quarantine_row_filter="id > 100",
            bronze_sinks=[sink],
        )
    changes = [{"id": 1, "at": 1, "region": "a"}, {"id": 1, "at": 2, "op": "D"}, {"id": 2, "at": 7, "region": "asia"}]
    land(cloud, lake, {"eu/1.json": changes, "us/1.json": [{"id": 1, "at": 7, "region": "b"}, {"id": 9, "at": 0}]})
    evaluator = Evaluator(cloud.workspace, lake.spark)

    local, remote = lake.run(), cloud.run()

    assert lake.rows("b.t") == [(1, 1, "a", 1, 2), (101, 7, "b", 7, None)]
    assert lake.rows("b.t_q", "id") == [101]
    assert lake.rows("x.audit") == [(1, None), (1, "D"), (2, None), (101, None)]
    assert_same_rows(evaluator, lake, "b.t", "b.t_q", "x.audit")
    for results in (local, remote):
        assert failed_rows(results["b.t"]) == {"odd": 2, "not_asia": 0}
        assert results["b.t"].counts["rows_filtered"] == 1
        assert [(s.name, s.status, s.counts) for s in results["b.t"].sinks] == [
            ("audit", "updated", {"rows_written": 4})
        ]


def test_a_hook_a_row_filter_comments_and_snapshots(cloud, lake):
    hooks = {"silver_custom_transform_func": "hooks.py:shout"}
    cloud.settings["hooks"] = hooks
    lake.write("sdp.yml", {"hooks": hooks})
    for project in (cloud, lake):
        project.write(
            "hooks.py", "def shout(rows, spec):\n    return rows.selectExpr('id', 'upper(region) AS region')\n"
        )
        project.bronze(
            "t",
            DDL,
            rules={"expect_or_fail": {"has_id": "id > 0"}},
            bronze_row_filter="region = 'us' -- only",
            bronze_column_comments={"ID": "It's the key"},
        )
        project.silver("t", "b.t", silver_apply_changes_from_snapshot={"keys": ["id"], "scd_type": 1})
        project.snapshots(
            "f",
            "landing/f/v",
            {"keys": ["id"], "scd_type": 2},
            "id INT, n INT",
            rules={"expect_or_drop": {"r": "n > 0"}},
        )
    records = [{"id": 1, "region": "us"}, {"region": "eu"}, {"id": 3}]
    land(cloud, lake, {"t/1.json": records, "f/v2.csv": "id,n\n1,1\n2,2\n", "f/v10 [b].csv": "id,n\n1,5\n2,0\n"})
    evaluator = Evaluator(cloud.workspace, lake.spark)

    local, remote = lake.run(), cloud.run()

    assert lake.rows("s.t") == [(1, "US")]
    assert lake.rows("b.f") == [(1, 1, 2, 10), (1, 5, 10, None), (2, 2, 2, 10)]
    assert_same_rows(evaluator, lake, "b.t", "s.t", "b.f")
    assert "row filter left out: 2" in notes(local["b.t"])
    for results, table in ((local, lake.table("b.t")), (remote, evaluator.tables["main.b.t"])):
        assert {name: results["b.t"].counts[f"rows_{name}"] for name in ("read", "filtered", "dropped")} == {
            "read": 3,
            "filtered": 2,
            "dropped": 0,
        }
        assert table.schema["id"].metadata["comment"] == "It's the key"
