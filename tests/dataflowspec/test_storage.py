"""The tables on real Delta: in a local warehouse, and behind the stand-in's SQL warehouse."""

import json

import dagster as dg
from pyspark.sql.types import StructType

from sdp_dagster import build_definitions
from sdp_dagster.dataflowspec import schemas
from sdp_dagster.project.expressions.ddl import parse_schema
from tests.dataflowspec.projects import AWKWARD, DDL, every_feature
from tests.dataflowspec.test_commands import run
from tests.standin.sql_warehouse import WAREHOUSE_ID, SqlWarehouse

MAP, LIST = "map<string,string>", "array<string>"
BRONZE = (
    f"dataFlowId dataFlowGroup sourceFormat sourceDetails:{MAP} readerConfigOptions:{MAP} targetFormat "
    f"targetDetails:{MAP} tableProperties:{MAP} schema partitionColumns:{LIST} cdcApplyChanges "
    f"applyChangesFromSnapshot dataQualityExpectations quarantineTargetDetails:{MAP} quarantineTableProperties:{MAP} "
    f"appendFlows appendFlowsSchemas:{MAP} version createDate:timestamp createdBy updateDate:timestamp updatedBy "
    f"clusterBy:{LIST} clusterByAuto:boolean sinks cdcApplyChangesFlows cdcApplyChangesFlowsSchemas:{MAP} "
    "rowFilter quarantineRowFilter"
)
SILVER = BRONZE.replace(" schema ", f" selectExp:{LIST} whereClause:{LIST} ").replace(
    f" cdcApplyChangesFlowsSchemas:{MAP}", ""
)


def layout(table):
    return " ".join(f"{name}:{kind}".removesuffix(":string") for name, kind in table.dtypes)


def test_schema_json_is_sparks_own(spark):
    ours = schemas.to_json(parse_schema(DDL).ddl)

    assert json.loads(ours) == StructType.fromDDL(DDL).jsonValue()
    assert StructType.fromDDL(schemas.to_ddl(ours)) == StructType.fromDDL(DDL)


def test_the_asset_writes_the_layout_and_import_gives_an_empty_plan(lake, tmp_path):
    every_feature(lake, dataflowspec={"asset": True, "author": "{awkward}"})
    assets = build_definitions(lake.registry()).assets
    assert dg.materialize([a for a in assets if "dataflowspec" in a.group_names_by_key.values()]).success

    bronze, silver = (lake.table(f"sdp_meta.{layer}_dataflowspec") for layer in ("bronze", "silver"))
    assert (layout(bronze), layout(silver)) == (BRONZE, SILVER)
    assert silver.select("version", "createdBy").first() == ("v1", AWKWARD)
    answer = run("import", tmp_path / "new", "--from", lake.folder)
    assert (len(answer["tables"]), answer["notes"]) == (18, [])
    assert run("plan", tmp_path / "new", "--against", lake.folder)["tables"] == []


def test_a_sql_warehouse_upserts_into_an_old_layout_and_overwrites_it(cloud, spark, tmp_path):
    warehouse, table = SqlWarehouse(cloud.workspace, spark), "old_specs.bronze_dataflowspec"
    cloud.target["sql_warehouse_id"] = WAREHOUSE_ID
    cloud.settings["dataflowspec"] = {"database": "spark_catalog.old_specs"}
    row, _ = cloud.bronze("a", data_flow_id="1", bronze_cluster_by=["x"]), cloud.bronze("b", data_flow_id="2")
    old = [column.replace(":", " ") if ":" in column else f"{column} string" for column in BRONZE.split()[:22]]

    assert cloud.command("onboard", "--layer", "silver")["tables"][0]["status"] == "created"
    assert "CREATE SCHEMA IF NOT EXISTS `spark_catalog`.`old_specs`" in warehouse.statements
    given = {"dataFlowId": "id", "dataFlowGroup": "'g'", "createdBy": "'ann'", "createDate": "'2020-01-02'"}
    given |= {"sourceFormat": "'delta'", "sourceDetails": "map('source_database', 'd', 'source_table', 't')"}
    given |= {"targetDetails": "map('database', 'b', 'table', concat('old', id))"}
    columns = ", ".join(f"CAST({given.get(n, 'NULL')} AS {kind}) AS {n}" for n, kind in map(str.split, old))
    spark.sql(f"CREATE TABLE {table} USING delta AS SELECT {columns} FROM range(0, 2, 1, 1)")

    assert "without clusterBy (flow 1). Nothing was written" in cloud.command("onboard", status=1)["error"]
    del row["bronze_cluster_by"]
    (upserted,) = cloud.command("onboard", "--layer", "bronze", "--author", "bo", "--version", "v2")["tables"]
    assert upserted["notes"] == ["Flows that are not in these files stay: 0.", "It keeps its older layout."]
    rows = spark.table(table).selectExpr("dataFlowId", "createdBy", "year(createDate) = 2020", "updatedBy", "version")
    assert sorted(rows.collect()) == [
        ("0", "ann", True, None, None),
        ("1", "ann", True, "bo", "v2"),
        ("2", "bo", False, "bo", "v2"),
    ]

    run("import", tmp_path / "new", "--from", cloud.folder, "--layer", "bronze")
    plan = run("plan", tmp_path / "new", "--against", cloud.folder)
    assert [(change["name"], change["change"]) for change in plan["tables"]] == [("b.old0", "added")]
    assert any("/result/chunks/1" in line for line in cloud.workspace.requests)

    (replaced,) = cloud.command("onboard", "--layer", "bronze", "--overwrite")["tables"]
    assert replaced["notes"][0] == "Flows that are not in these files were removed: 0."
    assert (layout(spark.table(table)), spark.table(table).count()) == (BRONZE, 2)
