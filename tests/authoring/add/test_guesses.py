"""What `add` does where the data can be read in more than one way."""

import pytest

from sdp_dagster.authoring.add.command import AddRequest
from tests.authoring.add.test_folder import add, rows, skipped

STRAY = 'id\ttitle\tn\n1\t"Weird Al\t3\n2\tb\t4\n3\tsize 5"\t5\n4\td\t6\n'


def columns(project, table="t"):
    return " ".join((project.folder / f"schemas/{table}.ddl").read_text().replace("`", "").split())


def options(project, table="t"):
    return {key: value for key, value in rows(project)[table]["bronze_reader_options"].items() if "." not in key}


@pytest.mark.parametrize(
    ("content", "option", "ddl"),
    [
        (STRAY, "quote=", "id BIGINT, title STRING, n BIGINT"),
        ('id,a\n1,"x,y"\n2,"open\n3,z\n', "quote=", "id BIGINT, a STRING"),
        ('id,a\n1,"x\ny,z"\n', "multiLine=true", "id BIGINT, a STRING"),
        ("tags\nred|blue\ngreen|red\n", "sep=,", "tags STRING"),
        ("People\nname,city\nbob,paris\n", "skipRows=1", "name STRING, city STRING"),
        ("Report,,\nid,a,b\n1,x,y\n", "skipRows=1", "id BIGINT, a STRING, b STRING"),
        ("al,,\nbob,b,c\ncy,d,e\n", "header=false", "_c0 STRING, _c1 STRING, _c2 STRING"),
    ],
)
def test_a_file_in_doubt_is_skipped_with_the_option_that_settles_it(project, content, option, ddl):
    project.write("data/t/a.csv", content)

    (item,) = add(project, "--from-folder", project.folder / "data", status=1)["skipped"]
    add(project, "--from-folder", project.folder / "data", "--option", option)

    assert (item["code"], "a.csv" in item["reason"], option in item["reason"]) == ("unusable", True, True)
    assert columns(project) == ddl
    assert ("multiLine" in options(project)) == option.startswith("multiLine")


@pytest.mark.parametrize(
    ("content", "ddl", "changed", "note"),
    [
        ("alice,london\nbob,paris\n", "alice STRING, london STRING", {}, "guess: 'alice,london'"),
        ("1,,\n2,b,c\n3,d,e\n", "_c0 BIGINT, _c1 STRING, _c2 STRING", {"header": "false"}, "record: '1,,'"),
        ("region,2024,2025\nnorth,1,2\n", "region STRING, 2024 BIGINT, 2025 BIGINT", {}, "guess: 'region,2024,2025'"),
        ("al,1990\nbob,1985\n", "_c0 STRING, _c1 BIGINT", {"header": "false"}, "record: 'al,1990'"),
        ('id,a,n\n1,"pipe 5\\", steel",3\n', "id BIGINT, a STRING, n BIGINT", {"escape": None}, None),
        ('id,a,n\n1,"C:\\",3\n2,"D:\\",4\n', "id BIGINT, a STRING, n BIGINT", {}, None),
        ('id,a,n\n1,"x\ny",3\n', "id BIGINT, a STRING, n BIGINT", {"multiLine": "true"}, "`multiLine` is set"),
        ("Sales\nid,a\n1,x\n", "id BIGINT, a STRING", {"skipRows": "1"}, "'Sales' is taken for a title"),
    ],
)
def test_a_guess_is_shown(project, content, ddl, changed, note):
    project.write("data/t/a.csv", content)

    notes = add(project)["notes"]

    assert columns(project) == ddl
    assert options(project) == {k: v for k, v in ({"header": "true", "escape": '"'} | changed).items() if v}
    assert [note in text for text in notes] == ([True] if note else [])


def test_a_pattern_takes_in_no_later_table(project):
    for name in ("order.csv", "sales_1.csv", "stock.csv", "stock2.csv"):
        project.write(f"data/{name}", "id\n1\n")
    first = add(project)
    for name in ("order_items.csv", "sales_2.csv", "sales_tax.csv", "stock3.csv", "stockists.csv"):
        project.write(f"data/{name}", "id\n1\n")

    second = add(project)

    assert [f["source"] for f in first["flows"]] == [
        "data/order.cs[v]",
        "data/sales_[0-9]*.csv",
        "data/stock{.csv,[0-9]*.csv}",
    ]
    assert [f["tables"][0] for f in second["flows"]] == ["bronze.order_items", "bronze.sales_tax", "bronze.stockists"]
    assert [item["code"] for item in second["skipped"]] == ["known"] * 3


def test_a_loose_file_does_not_make_one_table_of_the_folders_beside_it(project):
    project.write("data/crm/leads/a.csv", "id,a\n1,x\n")
    project.write("data/crm/accounts/a.csv", "id,b\n1,x\n")
    project.write("data/crm/manifest.json", {"files": 2})

    assert "files beside folders" in add(project)["notes"][0]
    assert sorted(rows(project)) == ["crm_accounts", "crm_leads", "crm_manifest"]
    assert columns(project, "crm_leads") == "id BIGINT, a STRING"


def test_files_with_other_columns_are_one_table_only_on_request(project):
    project.write("data/table1.csv", "sku,name\n1,x\n")
    data = project.write("data/table2.csv", "sku,price\n1,2\n").parent
    cause = "only table1.csv has name, and only table2.csv has price"

    assert cause in skipped(add(project, "--from-folder", data, status=1))["table[0-9]*.csv"]
    assert cause in add(project, "--source", data, "--table", "t")["notes"][0]
    assert columns(project) == "sku BIGINT, name STRING, price BIGINT"


@pytest.mark.parametrize(
    ("suffix", "old", "new", "note"),
    [
        ("csv", "id\n1\n", "id,b\n1,x\n", "2025/a.csv lacks b, which 2026/a.csv has"),
        ("json", {"id": 1, "a": 1}, {"id": 1, "b": 1}, "only 2025/a.json has a, and only 2026/a.json has b"),
    ],
)
def test_columns_that_come_and_go_are_noted(project, suffix, old, new, note):
    project.write(f"data/t/2025/a.{suffix}", old)
    project.write(f"data/t/2026/a.{suffix}", new)

    assert note in add(project)["notes"][0]


def test_only_the_files_that_a_filter_takes_give_columns(project):
    project.write("data/t/b_1.csv", "id,b\n1,x\n")
    project.write("data/t/c_1.json", {"id": 1})
    folder = project.write("data/t/a_1.csv", "id,a\n1,x\n").parent

    for name in "ab":
        add(project, "--source", folder, "--option", f"pathGlobFilter={name}_*.csv")
    again = add(project, "--source", folder, "--option", "pathGlobFilter=a_*.csv")
    mixed = add(project, "--source", folder, "--option", "pathGlobFilter=*_1.*", status=1)

    assert (columns(project), columns(project, "t_2")) == ("id BIGINT, a STRING", "id BIGINT, b STRING")
    assert [item["reason"] for item in again["skipped"] if item["code"] == "known"] == [
        "It is already read by bronze.t."
    ]
    assert all("several formats" in item["reason"] for item in mixed["skipped"])


@pytest.mark.parametrize("option", ["encoding=hex", "charset=nope", "skipRows=-1", "skipRows=x", "quote=ab"])
def test_an_option_that_no_file_can_be_read_with_is_wrong_usage(project, option):
    project.write("data/t/a.csv", "id\n1\n")

    name, value = option.split("=")

    project.invoke("add", "--from-folder", project.folder / "data", "--option", option, status=2)

    assert AddRequest(from_folder="data", options={name: value}).misuse().startswith(f"--option {name} takes ")


def test_each_skipped_file_has_its_own_entry(project):
    for name in "ab":
        project.write(f"data/{name}.xlsx", "x")

    assert list(skipped(add(project, "--from-folder", project.folder / "data", status=1))) == ["a.xlsx", "b.xlsx"]
