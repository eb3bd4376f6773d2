import bz2
import datetime
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from decimal import Decimal

import pytest

from tests.sandbox import files, notes

TYPED = {"cloudFiles.inferColumnTypes": True}
WIDENING = {"cloudFiles.schemaEvolutionMode": "addNewColumnsWithTypeWidening"}
XML = {"rowTag": "r"}
FILE_NAME = {"source_metadata": {"select_metadata_cols": {"file": "_metadata.file_name"}}}


def rescued(rows):
    """The last column, parsed and without the file's path."""
    return [
        (*row[:-1], row[-1] and {k: v for k, v in json.loads(row[-1]).items() if k != "_file_path"}) for row in rows
    ]


def stored(lake, folder, data_format, select):
    path = lake.folder / "landing" / folder
    before = set(path.glob("part-*"))
    lake.spark.sql(f"SELECT {select}").write.mode("append").format(data_format).save(str(path))
    return (set(path.glob("part-*")) - before).pop()


def flow(name, data_format, **options):
    return {"name": name, **files(name, data_format, **options)}


def hadoop_packed(spark, codec, content):
    packer = getattr(spark._jvm.org.apache.hadoop.io.compress, f"{codec}Codec")()
    packer.setConf(spark._jsc.hadoopConfiguration())
    sink = spark._jvm.java.io.ByteArrayOutputStream()
    stream = packer.createOutputStream(sink)
    stream.write(content)
    stream.close()
    return bytes(sink.toByteArray())


def packed(spark, content):
    return {
        "gz": gzip.compress(content),
        "bz2": bz2.compress(content),
        "zst": bytes(spark._jvm.com.github.luben.zstd.Zstd.compress(content)),
        "deflate": zlib.compress(content),
        "snappy": hadoop_packed(spark, "Snappy", content),
        "lz4": hadoop_packed(spark, "Lz4", content),
    }


def test_avro_and_orc_files_with_different_schemas(lake):
    hints = {"cloudFiles.schemaHints": "n BIGINT"}
    lake.bronze("t", None, "avro", hints, details=FILE_NAME, bronze_append_flows=[flow("orc", "orc", **hints)])
    for folder, data_format, first in (("t", "avro", 1), ("orc", "orc", 3)):
        stored(lake, f"{folder}/day=1", data_format, f"{first} id, 10 n, named_struct('a', 1) s")
        stored(lake, f"{folder}/day=2", data_format, f"{first + 1}L id, 'ten' n, 'red' colour")

    lake.run()

    assert rescued(lake.rows("b.t", "id", "n", "s.a", "colour", "day", "right(file, 4)", "_rescued_data")) == [
        (1, 10, 1, None, "1", "avro", None),
        (2, None, None, "red", "2", "avro", {"n": "ten"}),
        (3, 10, 1, None, "1", None, None),
        (4, None, None, "red", "2", None, {"n": "ten"}),
    ]


def test_xml_is_text_unless_told_otherwise_and_nothing_is_lost(lake):
    lake.bronze("t", None, "xml", XML | {"cloudFiles.schemaHints": "n INT"}, details=FILE_NAME)
    records = (
        '<r id="1"><n>1</n><code>007</code><note>Say <b>hi</b> to <a>all</a></note></r>'
        '<r id="2"><n>two</n><code>a</code><code>b &amp; c</code><note lang="é"></note></r>'
    )
    lake.land("t", f'<?xml version="1.0"?><!-- <r/> --><all>{records}</all>'.encode("utf-8-sig"), "day=1/a:b.xml")
    lake.land("t", '<all><r id="3"><code>é</code></r></all>'.encode("utf-16"), "day=2/wide.xml")
    lake.land("t", '<all><r id="4"/><r id="5"><n></r><r id="6"/></all>', "day=2/broken.xml")
    lake.land("t", "<all/>", "day=2/none.xml")

    result = lake.run()["b.t"]

    assert rescued(lake.rows("b.t", "_id", "n", "code", "note", "day", "file", "_rescued_data")) == [
        (None, None, None, None, "2", "broken.xml", None),
        ("1", 1, "007", "Say <b>hi</b> to <a>all</a>", "1", "a:b.xml", None),
        ("2", None, "b & c", "", "1", "a:b.xml", {"n": "two", "code": ["a", "b & c"], "note": {"_lang": "é"}}),
        ("3", None, "é", None, "2", "wide.xml", None),
        ("4", None, None, None, "2", "broken.xml", None),
    ]
    assert result.counts["rows_malformed"] == 1
    assert "after which their XML file is not read" in notes(result)
    assert "none.xml has no element <r>" in notes(result)


def test_xml_types_are_inferred_and_evolve_or_come_from_a_ddl_file(lake):
    lake.bronze("t", None, "xml", XML | TYPED | {"cloudFiles.schemaHints": "at.zip STRING"})
    lake.land("t", '<all><r id="1"><at><zip>01</zip></at><item><n>1</n></item><item><n>2</n></item></r></all>')
    ddl = "_id INT, day DATE, price STRUCT<_VALUE: DECIMAL(5,2), _in: STRING>, _corrupt_record STRING"
    lake.bronze("given", ddl, "xml", XML | {"dateFormat": "dd.MM.yyyy"})
    good = '<r id="1"><DAY>31.01.2026</DAY><price in="EUR">1.50</price><more>1</more></r>'
    lake.land("given", f'<all>{good}<r id="two"><price>2</price></r></all>')
    results = lake.run()
    lake.land("t", '<all><r id="2"><at>nowhere</at><item><n>3</n><new>x</new></item><p:ok>true</p:ok></r></all>')

    lake.run("b.t")

    assert rescued(lake.rows("b.t", "_id", "at.zip", "item.n", "item.new", "`p:ok`", "_rescued_data")) == [
        (1, "01", [1, 2], [None, None], None, None),
        (2, None, [3], ["x"], True, {"at": {"_VALUE": "nowhere"}}),
    ]
    assert lake.rows("b.given") == [
        (None, None, (Decimal(2), None), '<r id="two"><price>2</price></r>'),
        (1, datetime.date(2026, 1, 31), (Decimal("1.50"), "EUR"), None),
    ]
    assert "such as more" in notes(results["b.given"])


def test_text_with_every_codec_and_binary_files_with_none(lake):
    flows = [flow("csv", "csv"), flow("xml", "xml", **XML)]
    lake.bronze("t", "line STRING", "text", {"ignoreCorruptFiles": True}, bronze_append_flows=flows)
    for folder, content in {"t": b"text\n", "csv": b"line\ncsv", "xml": b"<r><line>xml</line></r>"}.items():
        for suffix, data in packed(lake.spark, content).items():
            lake.land(folder, data, f"a.{suffix}")
    lake.land("t", gzip.compress(b"long\n" * 100_000)[:-10], "cut.gz")
    lake.land("t", "é\r\n\nc\n".encode("utf-16"))
    lake.bronze("binary", None, "binaryFile", details=FILE_NAME)
    lake.land("binary", content := gzip.compress(b"as it is"), "kind=scan/a.gz")

    result = lake.run()["b.t"]

    assert lake.rows("b.t", "line") == sorted(["text", "csv", "xml"] * 6 + ["é", "", "c"])
    assert "cut.gz was left out" in notes(result)
    assert lake.table("b.binary").columns == ["path", "modificationTime", "length", "content", "kind", "file"]
    assert lake.rows("b.binary", "length", "content", "kind", "file") == [(len(content), content, "scan", "a.gz")]


def test_a_file_that_cannot_be_read_whole_stops_its_table_by_name(lake):
    text, archive, tape = b"some line\n" * 100, io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped, tarfile.open(fileobj=tape, mode="w:gz") as tar:
        zipped.writestr("a", text)
        tar.addfile(tarfile.TarInfo("a"))
    avro = stored(lake, "scratch", "avro", "id FROM range(0, 100, 1, 1)").read_bytes()
    cases = {
        "a.zip": ("csv", archive.getvalue(), "is not UTF-8 text"),
        "a.xz": ("json", lzma.compress(text), "is not UTF-8 text"),
        "a.tar.gz": ("text", tape.getvalue(), "is not UTF-8 text"),
        "bare": ("text", gzip.compress(text), "is compressed with gzip, and its name does not say so. End it in .gz"),
        "plain.gz": ("text", text, "is not compressed with gzip"),
        "twice.gz": ("text", gzip.compress(gzip.compress(text)), "is compressed twice"),
        "frames.lz4": ("text", b"\x04\x22\x4d\x18" + text, "is cut off, or is not in Hadoop's lz4 format"),
        "cut.avro": ("avro", avro[:-20], "is cut off"),
        "not.orc": ("orc", text, "cannot be read"),
        "cut.xml": ("xml", b"<all><r><a>1</a></r>", "is cut off: it ends before </all>"),
        "roots.xml": ("xml", b"<r><a>1</a></r><r><a>2</a></r>", "has more than one root element"),
        "tag.xml": ("xml", b"<all><R><a>1</a></R></all>", "has no element <r>. It has: all, R, a"),
    }
    for suffix, data in packed(lake.spark, text).items():
        cases[f"cut.{suffix}"] = ("text", data[: -20 if suffix == "bz2" else -5], "holds")
    for i, (name, (data_format, content, _)) in enumerate(cases.items()):
        lake.bronze(f"t{i}", None, data_format, XML if data_format == "xml" else {})
        lake.land(f"t{i}", content, name)

    results = lake.attempt()

    for i, (name, (*_, cause)) in enumerate(cases.items()):
        assert f"/{name} {cause}" in results[f"b.t{i}"].error
        assert not lake.path(f"b.t{i}").exists()


def test_types_widen_through_quarantine_and_cdc_with_no_full_refresh(lake):
    lake.bronze("t", None, "parquet", WIDENING, rules={"expect_or_quarantine": {"odd": "id % 2 = 1"}})
    cdc = {"keys": ["id"], "sequence_by": "seq", "scd_type": 2}
    lake.silver("t", "b.t", ["id", "seq", "price"], silver_cdc_apply_changes=cdc)
    stored(lake, "t", "parquet", "1 id, 1 seq, 5 price, array(named_struct('f', 0.5F)) items, 7L n")
    lake.run()
    stored(lake, "t", "parquet", "1L id, 5000000000 seq, 2.50 price, array(named_struct('f', 0.1D)) items, 1.5D n")
    stored(lake, "t", "parquet", "2 id, 2 seq, 'free' price, array(named_struct('f', 1F)) items, 8 n")
    assert lake.command("materialize", "--dry-run")["success"]

    results = lake.run()

    first = (1, 1, Decimal(5), 0.5, 7, None)
    second = (1, 5000000000, Decimal("2.5"), 0.1, None, {"n": 1.5})
    columns = ("id", "seq", "price", "items[0].f", "n", "_rescued_data")
    assert rescued(lake.rows("b.t", *columns)) == [first, second, (2, 2, None, 1.0, 8, {"price": "free"})]
    assert rescued(lake.rows("b.t_q", *columns)) == [first, second]
    assert lake.rows("s.t", "id", "price", "__START_AT", "__END_AT") == [
        (1, Decimal("2.5"), 5000000000, None),
        (1, Decimal(5), 1, 5000000000),
        (2, None, 2, None),
    ]
    assert "price from int to decimal(12,2), items.element.f from float to double" in notes(results["b.t"])
    assert "type widening feature, which some readers lack" in notes(results["s.t"])


@pytest.mark.parametrize(
    ("data_format", "ddl", "options", "problem", "text"),
    [
        ("xml", None, {}, "error:missing-field", "rowTag"),
        ("xml", None, {"rowTag": "<r>"}, "error:bad-value", "without brackets"),
        ("xml", None, XML | {"valuTag": "v"}, "warning:unknown-field", '"valueTag"'),
        ("avro", None, {"avroSchema": "a.avsc"}, "error:bad-value", "JSON text"),
        ("orc", None, {"header": True}, "warning:unknown-field", "header"),
        ("text", None, {"rescuedDataColumn": "rest"}, "warning:unknown-field", "no effect"),
        ("text", None, WIDENING, "error:conflicting-settings", "fixed columns"),
        ("text", "a STRING, b STRING", {}, "error:conflicting-settings", "value STRING"),
        ("binaryFile", "content STRING", {}, "error:conflicting-settings", "content BINARY"),
    ],
)
def test_a_formats_options_and_schema_are_checked_offline(project, data_format, ddl, options, problem, text):
    project.bronze("t", ddl, data_format, options)

    assert project.problems() == [problem]
    assert text in str(project.registry().diagnostics[0])


def test_fixed_columns_are_known_offline(project):
    project.bronze("t", None, "text", {"cloudFiles.partitionColumns": "day"}, details=FILE_NAME)
    project.bronze("open", None, "binaryFile")

    columns = project.registry().columns

    assert [(c.name, c.type, c.inputs) for c in columns["b.t"].values()] == [
        ("value", "string", (("landing/t", "value"),)),
        ("day", "string", ()),
        ("file", "string", ()),
    ]
    assert list(columns["b.open"]) == ["path", "modificationtime", "length", "content", "*"]


def test_orc_needs_a_ddl_file_only_on_databricks(project):
    project.bronze("t", None, "orc", bronze_catalog_dev="c", details={"source_path_dev": "/Volumes/c/s/v"})

    assert project.problems() == []
    assert project.problems(backend="databricks") == ["warning:missing-field"]
