"""What the start of a CSV file settles, and what it leaves open. No JVM."""

import pytest

from sdp_dagster.backends.csv_layout.layout import Unclear, layout_of

COLUMNS = ("id", "name", "amt")
BODY = "id,name,amt\n1,Zoe,1.5\n2,Bob,2\n"


def read(text, columns=(), ddl=False, **options):
    return layout_of(text, False, {key.lower(): value for key, value in options.items()}, columns, ddl)


def told(layout):
    return " ".join(" ".join(warning) for warning in layout.warnings)


@pytest.mark.parametrize("columns", [(), COLUMNS])
@pytest.mark.parametrize(
    ("text", "sep", "above", "option"),
    [
        (BODY, ",", 1, None),
        ("\n\n" + BODY.replace("\n", "\r"), ",", 1, None),
        (BODY.replace(",", " , "), ",", 1, None),
        (BODY.replace("Zoe", "a;b|c").replace("Bob", "d;e|f"), ",", 1, None),
        (BODY.replace(",", ";").replace(".", ","), ";", 1, 'sep: ";"'),
        (BODY.replace(",", "\t") + "3\tshort\n", "\t", 1, r'sep: "\t"'),
        (BODY.replace(",", "|"), "|", 1, 'sep: "|"'),
        ("sep=;\r\n" + BODY.replace(",", ";"), ";", 2, "skipRows: 1"),
        ("Sales report\n\n" + BODY, ",", 2, "skipRows: 2"),
        ("Sales report,,\n,,\n" + BODY, ",", 3, "skipRows: 2"),
        ("Sales, March\n\n" + BODY.replace(",", ";"), ";", 2, "skipRows: 2"),
        ("# Exported: today\n# By: me\n" + BODY, ",", 3, "skipRows: 2"),
        (BODY.replace("\n", ",\n"), ",", 1, "with a separator"),
        ("id,name,amt\n1,Zoe,1.5,\n2,Bob,2,\n", ",", 1, "with a separator"),
        ("id,name,amt,\n1,Zoe,1.5\n2,Bob,2\n", ",", 1, "with a separator"),
        ("id,name,amt\n,,EUR\n1,Zoe,1.5\n2,Bob,2\n", ",", 1, "units"),
    ],
)
def test_a_file_settles_its_layout(text, sep, above, option, columns):
    layout = read(text, columns, ddl=bool(columns), header="true")

    assert (layout.sep, layout.above, layout.names[: layout.width]) == (sep, above, COLUMNS)
    assert option in told(layout) if option else not layout.warnings


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",amt\n0,1.5\n1,2\n", ("_c0", "amt")),
        ("0,1\n7,1.5\n8,2\n", ("0", "1")),
        ("region,2025,2026\nnorth,1,2\n", ("region", "2025", "2026")),
        ("tags\na;b\nc;d\n", ("tags",)),
        ("id,,id\n007,x,y\n", ("id0", "_c1", "id2")),
        ("name,city\nZoe,\nBob,Oslo\n", ("name", "city")),
        ('"a;b",c\n"1;2",3\n', ("a;b", "c")),
    ],
)
def test_an_unusual_header_is_left_alone(text, names):
    layout = read(text)

    assert (layout.sep, layout.above, layout.names, layout.warnings) == (",", 1, names, ())


@pytest.mark.parametrize(
    ("text", "options", "fix"),
    [
        (BODY, {"sep": ";"}, 'sep: ","'),
        ("sep=;\n" + BODY.replace(",", ";"), {"sep": "|"}, 'sep: ";"'),
        ("id;name;amount, EUR\n1;Zoe;1,50\n2;Bob;2,25\n", {}, "`sep`"),
        ("Sales report,2026-03-01,\n" + BODY, {}, "`skipRows` to 1"),
        ("Report\n\nMarch\n" + BODY, {"skipRows": "2"}, "skipRows: 3"),
        ("name\nSmith, John\nDoe, Jane\n", {}, "`skipRows` to 1"),
        ("1,Zoe,1.5\n2,Bob,2\n", {}, "`header`"),
        ("id,name\n7,a\n" + BODY, {}, "Split it"),
        ("Report date,2026-01-01\n\nid,name\n1,a\n2,b\n", {}, "`skipRows` to 2"),
        ('id, name\n1, "Smith, J"\n', {}, "ignoreLeadingWhiteSpace"),
        ('"id", "name"\n1, "Zoe"\n', {}, "ignoreLeadingWhiteSpace"),
        (BODY, {"columns": COLUMNS, "ddl": True, "header": "false"}, "Set it to true"),
        ("1,Zoe,1.5\n2,Bob,2\n", {"columns": COLUMNS, "ddl": True, "header": "true"}, "header: false"),
    ],
)
def test_a_contradiction_or_a_doubt_stops_with_the_fix(text, options, fix):
    with pytest.raises(Unclear) as raised:
        read(text, **options)

    assert fix in raised.value.args[1]


def test_the_columns_of_the_table_settle_what_the_file_alone_does_not():
    semicolons = read("id;name;amt, EUR\n1;Zoe;1,50\n", COLUMNS)
    two_rows = read("Who,,How much\n" + BODY, COLUMNS)
    unannounced = read("ID,Name,Amt\n1,Zoe,2\n", COLUMNS, ddl=True)
    bare = read("1,a;b\n2,c;d\n", ("id", "tags"), ddl=True)

    assert (semicolons.sep, two_rows.above) == (";", 2)
    assert (unannounced.has_header, "`header: true`" in told(unannounced)) == (True, True)
    assert (bare.sep, bare.above, bare.warnings) == (",", 0, ())


def test_skip_rows_counts_empty_and_commented_lines():
    layout = read("Report\n\n# note\n" + BODY, skipRows="3", comment="#")

    assert (layout.above, layout.names, layout.warnings) == (2, COLUMNS, ())
