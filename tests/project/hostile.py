"""Hypothesis strategies for text that no one should write, and for edits that keep a file's structure."""

import copy

from hypothesis import strategies as st

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.sources import options
from sdp_dagster.project.expressions.dialect import DIALECT
from sdp_dagster.project.settings.models import Freshness, Group, ProjectHooks, Settings, Target, Tolerance
from sdp_dagster.project.settings.pipelines import Cluster, PipelineSettings

_MARKS = [*"'\"`\\/.,;:*?[]{}()<>$%#&!|~@=- \t\n\0", "..", "../", "--", "/*", "*/", "${", "\ud800", "\ue000", "\u2028"]
_ODD = [
    *("", "/", "~", "~nobody", "~\0", "file:", "file:///%00", "file://x", "s3://b/../x", "dbfs:/Volumes/../x", "/dev"),
    *("/Volumes/a/b", "_sdp", "_delta_log", ".sdp/warehouse/_sdp", "__", "_", "class", "input", "None", "a__b", "a.b"),
    *("é", "İ", "ß", "²", "٣", "日本", "😀", "\u0301", "x" * 300, "a/" * 3000, "9" * 5000, "[" * 2000, "['a', 1]"),
    *("0", "-1", "1", "2", "1e999", "nan", "inf", "true", "null", "{awkward}", "{x}", "${env:HOME}", "{env}"),
    *("{{secrets/a/b}}", "<your x>", "* * * * *", "0 0 31 2 *", "*/0 * * * *", "0 0 L * 5#6", "@daily", "99999d", "1m"),
    *("team:_", "a@b.cc", "Etc/GMT+1", "Europe", "posix/UTC", "0001-01-01T00:00:00+23:59", "utf-16", "hex", "idna"),
    *("files.ddl", "sdp.yml", "onboarding.json", "code/hooks.py:same", "code", "**", "b", "s", "g", "hooked", "files"),
    *("id", "v", "s.b", "*", "cloudFiles", "delta", "kafka", "eventhub", "snapshot", "ledger", "xml", "text", "csv"),
    *(
        "binaryFile",
        "lakeflow",
        "rescue",
        "databricks",
        "combined",
        "ROW FILTER",
        "ROW FILTER ON",
        "ROW FILTER f ON ()",
    ),
]
_WORDS = (
    "id v at s s.b s.* * `a``b` `` 1 1.5e3 0x1F 1L 'x' '' r'\\' \"y\" X'AB' NULL true ( ) ( ) , , . ; [ ] { "
    "} < > >> <> = + - / % || :: : -> => ? @ $1 ${x} AS AND OR NOT IS IN BETWEEN LIKE ESCAPE CASE WHEN "
    "THEN ELSE END SELECT FROM WHERE UNION WITH VALUES OVER PARTITION BY EXCEPT DISTINCT INTERVAL DAY TO "
    "DATE EXISTS ANY COLLATE --\n /**/ /*+"
)
_TYPE_WORDS = (
    "a `b.c` `` é INT STRING DECIMAL VARCHAR CHAR ARRAY MAP STRUCT INTERVAL TIMESTAMP TIME GEOMETRY VOID "
    "DAY TO YEAR < > < > >> <> ( ) ( ) [ ] , , : . ; 1 39 -1 1.5 ² NOT NULL COMMENT 'x' COLLATE DEFAULT "
    "WITH ZONE --\n"
)


def _functions():
    parser = DIALECT.parser_class
    return sorted({*parser.FUNCTIONS, *parser.FUNCTION_PARSERS, *parser.NO_PAREN_FUNCTION_PARSERS})


def _soup(words):
    return st.lists(st.sampled_from(words.split(" ")), min_size=1, max_size=9).map(" ".join)


types = st.recursive(
    st.sampled_from(["INT", "STRING", "DECIMAL(9)", "VARCHAR(3)", "INTERVAL DAY"]) | _soup(_TYPE_WORDS),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["ARRAY<{}>", "MAP<{}, {}>", "STRUCT<a: {}, `b``` {}>", "DECIMAL({})"]),
        inner,
        inner,
    ),
    max_leaves=4,
)
ddl = st.lists(st.builds("{} {}".format, st.sampled_from(["id", "v", "`a,b`", "s.b", "`*`"]), types), max_size=3).map(
    ", ".join
)
_FORMS = [
    "{} AS x",
    "({})",
    "{} AND {}",
    "{} IS NOT NULL",
    "{}[{}]",
    "{}.{}",
    "x -> {}",
    "{} AS (a, b)",
    "* EXCEPT ({})",
]
sql = st.recursive(
    st.sampled_from(["id", "v", "1", "'x'", "*", "s.b", "NULL"]) | _soup(_WORDS),
    lambda inner: (
        st.builds(str.format, st.sampled_from(_FORMS), inner, inner)
        | st.builds("CAST({} AS {})".format, inner, types)
        | st.builds("{}({})".format, st.sampled_from(_functions()), st.lists(inner, max_size=4).map(", ".join))
    ),
    max_leaves=5,
)
names = st.lists(st.sampled_from([*_MARKS, "a", "b", "x y"]), min_size=1, max_size=5).map("".join)
texts = st.sampled_from(_ODD) | names | st.sampled_from(_ODD) | sql | ddl | st.text(max_size=6)


def _keys():
    found = {
        name.replace("{env}", "dev") for f in vars(fields).values() if isinstance(f, fields.Fields) for name in f.names
    }
    for model in (Settings, Target, Group, ProjectHooks, PipelineSettings, Cluster, Freshness, Tolerance):
        found |= model.model_fields.keys()
    return sorted({*found, *options._VALUES, *options.CHOICES, "cloudFiles.schemaHints", "expect", "<<"})


keys = st.sampled_from(_keys()) | texts
values = st.recursive(
    texts | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)


def _slots(value):
    """Each container in it, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def mutate(draw, document):
    """One edit in place."""
    slots = list(_slots(document))
    if not slots:
        return
    # Sampling a list favours its start.
    chance = draw(st.randoms(use_true_random=True))
    holder, key = chance.choice(slots)
    edit = chance.choice(["text", "text", "splice", "splice", "value", "graft", "remove", "rename", "add"])
    if edit == "splice" and isinstance(holder[key], str):
        at = chance.randint(0, len(holder[key]))
        holder[key] = holder[key][:at] + draw(names) + holder[key][at:]
    elif edit in ("text", "splice", "value"):
        holder[key] = draw(values if edit == "value" else texts)
    elif edit == "graft":
        other, its_key = chance.choice(slots)
        holder[key] = copy.deepcopy(other[its_key])
    elif edit == "remove":
        del holder[key]
    elif isinstance(holder, list):
        holder.append(copy.deepcopy(holder[key]))
    else:
        holder[draw(keys)] = holder.pop(key) if edit == "rename" else draw(values)


def damage(draw, content):
    """Bytes with a piece replaced."""
    pieces = [
        b"&a ",
        b"*a",
        b"<<: ",
        b"? ",
        b"- ",
        b"!!map ",
        b"---\n",
        b"%YAML 9.9\n",
        b"|\n",
        b'"\\U0011FFFF"',
        b"\xff",
    ]
    pieces += [b"\xfe\xff", b"\xc2\x85", b"\xef\xbb\xbf", b"NaN", b"!%FF ", b'"\\ud800"']
    marks = names.map(lambda text: text.encode(errors="replace"))
    at = draw(st.integers(0, len(content)))
    piece = draw(st.sampled_from(pieces) | marks | st.binary(max_size=3))
    return content[:at] + piece + content[at + draw(st.sampled_from([0, 0, 1, 7, len(content)])) :]
