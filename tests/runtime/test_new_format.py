"""A source format that is only a descriptor, as docs/architecture.md says to add one."""

import pytest

from sdp_dagster.export.sql.files import export_sql
from sdp_runtime.spec.formats import SOURCE_FORMATS, SourceFormat


class Rate(SourceFormat):
    connector = "rate-micro-batch"


@pytest.fixture(autouse=True)
def rate(monkeypatch):
    monkeypatch.setitem(SOURCE_FORMATS, "rate", Rate("rate"))


def test_export_leaves_it_out_if_sql_cannot_read_it(project):
    project.bronze("t", source_format="rate", source_details={"rowsPerBatch": "3"}, bronze_reader_options=None)

    export = export_sql(project.registry())

    assert export.left_out == [("b.t", "the whole table, because SQL has no function that reads rate")]
    assert b"CREATE" not in export.files["g.sql"]
