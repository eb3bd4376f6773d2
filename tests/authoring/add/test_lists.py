"""`add` from an inventory, from topics and from Unity Catalog."""

import io
import zipfile

import pytest

from tests.standin.catalog import Catalog

INVENTORY = "source_path,format,bronze_table,id,source_system\n/in/a,csv,a,,Café\n/in/b,json,b,300,\n"


def from_inventory(project, content, status=0):
    return project.command("add", "--from-inventory", project.write("inventory.csv", content), status=status)


def sources(project):
    return {name: table.flows[0].source for name, table in project.registry().tables.items()}


@pytest.mark.parametrize(
    "content",
    [
        INVENTORY,
        INVENTORY.replace(",", ";").replace("\n", ";;\r\n").encode("cp1252"),
        INVENTORY.replace(",", "\t").encode("utf-16"),
        '\ufeffsep=,\n# A "comment\n,,\n' + INVENTORY.replace("300", "300.0").replace(",", " , ") + ",,,\n\n",
        "Sources, 2026\n" + INVENTORY.replace("source_path", '"Source Path"').replace("csv", "CSV"),
    ],
)
def test_an_inventory_reads_the_same_however_it_was_saved(project, content):
    answer = from_inventory(project, content)

    assert [(f["id"], f["data_format"], f["source"]) for f in answer["flows"]] == [
        ("301", "csv", "/in/a"),
        ("300", "json", "/in/b"),
    ]
    assert project.registry().tables["bronze.a"].source_system == "Café"
    again = from_inventory(project, content)
    assert (again["flows"], len(again["skipped"])) == ([], 2)


def test_an_inventory_takes_every_kind_of_source_and_names_what_it_does_not_use(project):
    project.write("a.ddl", "id INT")
    content = (
        "source_format,source_path_dev,cloudFiles.format,source_schema_path,src_db,src_table,bootstrap_servers,topic,"
        "startingOffsets,keys,silver_table,group,eventhub.accessKeyName,eventhub.secretsScopeName,owner\n"
        "cloudFiles,in/a,csv,a.ddl,,,,stray,,,clean_a,g\n"
        "delta,,,,erp.sales,orders\n"
        "kafka,,,,,,k:9092,web.clicks,latest\n"
        "eventhub,,,,,,shop,tills,,,,,listen,vault\n"
        'snapshot,,,,erp.sales,stock,,,,"site, item"\n'
    )

    answer = from_inventory(project, content)

    found, tables = sources(project), project.registry().tables
    assert [(flow["source_format"], flow["data_format"]) for flow in answer["flows"]] == [
        ("cloudFiles", "csv"),
        *((name, None) for name in ("delta", "kafka", "eventhub", "snapshot")),
    ]
    assert (found["bronze.a"].option("header"), found["silver.clean_a"].table) == ("true", "bronze.a")
    assert (found["bronze.orders"].table, tables["bronze.a"].group) == ("erp.sales.orders", "g")
    assert found["bronze.web_clicks"].option("startingOffsets") == "latest"
    assert found["bronze.tills"].option("eventhub.accessKey") == "{{secrets/vault/listen}}"
    assert tables["silver.stock"].flows[0].cdc.keys == ("site", "item")
    assert [note.partition(": ")[2] for note in answer["notes"]] == [
        'The column "owner" is not known, and is not used.',
        "kafka_topic has no effect on its cloudFiles lines.",
    ]
    assert project.problems() == []
    assert len(from_inventory(project, content)["skipped"]) == 5


@pytest.mark.parametrize(
    ("lines", "problems"),
    [
        ("ftp,a\n\ndelta,b\n,c,d,e,f\n", [(2, "bad-value"), (4, "bad-value"), (5, "bad-value")]),
        (",a,ok\n,b,not ok\n", [(3, "bad-name")]),
        (",a,a,1\n,b,b,1\n", [(3, "duplicate-id")]),
        (",a,a,1.2E+11\n", [(2, "bad-value")]),
    ],
)
def test_bad_lines_are_reported_where_they_stand(project, lines, problems):
    answer = from_inventory(project, "source_format,source_path,bronze_table,id\n" + lines, status=1)

    assert (
        sorted({(d["line"], d["code"]) for d in answer["diagnostics"] if d["file"].endswith("inventory.csv")})
        == problems
    )
    assert [path.name for path in project.folder.iterdir()] == ["inventory.csv"]


def workbook():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("xl/workbook.xml"), "<workbook/>", zipfile.ZIP_DEFLATED)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("a,b\n1,2\n", "no header"),
        (workbook(), "workbook"),
        ('source_path\n"a\nb\n', ":2: "),
        ("id,data_flow_id", "Two"),
    ],
)
def test_a_file_that_is_no_inventory_is_refused(project, content, error):
    assert error in from_inventory(project, content, status=1)["error"]


def test_topics_connect_as_the_existing_one_does_but_never_lend_its_login(project):
    login = {"kafka.security.protocol": "SASL_SSL", "kafka.sasl.jaas.config": "{{secrets/kafka/jaas}}"}
    project.topic("old", {"subscribe": "old", "kafka.bootstrap.servers": "k:9092"}, login)
    project.save()
    project.flows.clear()

    answer = project.command("add", "--from-topics", "old, web.clicks", "--from-topics", "web.clicks")
    project.command("add", "--source", "old", "--format", "kafka", "--brokers", "other:9092")

    found, start = sources(project), {"startingOffsets": "earliest"}
    assert [item["source"] for item in answer["skipped"]] == ["old", "web.clicks"]
    assert found["b.web_clicks"].options == found["b.old"].options | start | {"subscribe": "web.clicks"}
    assert found["b.old_2"].options == {"subscribe": "old", "kafka.bootstrap.servers": "other:9092", **start}


@pytest.mark.parametrize(("name", "error"), [("a", "--brokers"), ("web.*", "patterns")])
def test_a_topic_needs_a_name_and_brokers(project, name, error):
    assert error in project.command("add", "--from-topics", name, status=1)["error"]


def test_a_row_that_another_target_refuses_is_not_added(project):
    project.write("sdp.yml", "default_target: dev\ntargets: {dev: {}, prod: {backend: databricks, catalog: main}}")

    answer = project.command(
        "add", "--from-topics", "a", "--brokers", "k:1", "--option", "kafka.ssl.key.password=abc123", status=1
    )

    assert [d["message"][:19] for d in answer["diagnostics"] if d["severity"] == "error"] == ["With --target prod:"]


def test_the_medallion_convention_gives_prefixes_and_comments(project):
    project.write("sdp.yml", "conventions: medallion")

    from_inventory(project, "source_path,bronze_table\n/in/a\n/in/b,bronze_b\n")

    tables = project.registry().tables
    assert sorted(tables) == ["bronze.bronze_a", "bronze.bronze_b", "silver.silver_a", "silver.silver_b"]
    assert project.problems() == []


def test_a_written_credential_is_not_copied(project):
    project.topic("t", {"subscribe": "t", "kafka.bootstrap.servers": "k:1", "kafka.ssl.key.password": "hunter2"})

    answer = project.invoke("add", "--from-topics", "u", "--json", status=1)

    assert "would copy the credential" in answer
    assert "hunter2" not in answer


@pytest.fixture
def erp(cloud):
    cloud.target["host"] = cloud.workspace.host
    catalog = Catalog(cloud.workspace)
    catalog.create("erp.sales.orders", comment="One per ${order}: 'paid'\n# or not")
    catalog.create("erp.sales.order_lines", "EXTERNAL")
    catalog.create("erp.sales.stock")
    catalog.create("erp.sales.totals", "VIEW")
    catalog.create("erp.sales.dump", "EXTERNAL", "CSV")
    catalog.create("erp.sales.odd-name")
    return cloud


def test_a_schema_gives_a_flow_for_each_table_that_a_stream_can_read(erp):
    some = erp.command("add", "--from-catalog", "erp.sales.order*")
    rest = erp.command("add", "--from-catalog", "ERP.Sales")

    assert [flow["source"] for flow in some["flows"]] == ["erp.sales.order_lines", "erp.sales.orders"]
    assert [flow["tables"] for flow in rest["flows"]] == [["bronze.stock", "silver.stock"]]
    assert [item["source"].split(".")[2] for item in rest["skipped"]] == [
        "dump",
        "odd-name",
        "totals",
        "order_lines",
        "orders",
    ]
    assert erp.registry().tables["bronze.orders"].comment == "One per (order): 'paid'\n# or not"
    assert (erp.problems(), erp.workspace.writes) == ([], [])


@pytest.mark.parametrize(
    ("name", "readable", "error"),
    [
        ("erp", True, "catalog.schema"),
        ("erp.hr", True, "does not exist"),
        ("erp.sales.x*", True, "matches no"),
        ("erp.sales", False, "USE SCHEMA"),
    ],
)
def test_a_schema_that_cannot_be_listed_is_an_error(erp, name, readable, error):
    erp.workspace.catalog_is_readable = readable

    assert error in erp.command("add", "--from-catalog", name, status=1)["error"]
    assert [path.name for path in erp.folder.iterdir()] == ["sdp.yml"]
