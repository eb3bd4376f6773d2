"""A line that the pattern takes is parsed once, so it must hold nothing that the parser would pass over."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import types as T

from sdp_dagster.backends.spark.sources.files.formats.json.clean_lines import plain_line

SCHEMA = T.StructType().add("id", T.LongType()).add("name", T.StringType()).add("in", T.StructType().add("a", "long"))
PLAIN = re.compile(plain_line(SCHEMA, lambda _: None).replace(r"\z", r"\Z"))
TEXTS = st.text('a",:{}\\ ', max_size=6)
VALUES = st.none() | st.integers(-9, 9) | TEXTS | st.dictionaries(st.sampled_from("ab"), st.integers(0, 9))


@pytest.mark.parametrize(
    "line",
    ['{"id":1,"name":"a"}', '{"id": -1.5e3, "name": null}', '{"name":"a\\"b","id":1}', ' { "in" : {"a":1} } ', "{}"],
)
def test_a_line_with_only_known_keys_is_plain(line):
    assert PLAIN.search(line)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["id", "name", "in", "ID", "other"]), VALUES),
    st.sampled_from([(",", ":"), (", ", ": ")]),
    st.sampled_from(["", "}", ' {"id":2}', ',"name":"a"}']),
)
def test_a_plain_line_has_no_unknown_key_and_nothing_after_its_object(record, separators, after):
    if PLAIN.search(json.dumps(record, separators=separators) + after):
        assert not after
        assert record.keys() <= set(SCHEMA.names)
        assert set(record.get("in") or ()) <= {"a"}
