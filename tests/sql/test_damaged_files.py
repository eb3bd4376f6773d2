"""Any text gives tables or diagnostics. What is valid can be exported, and the export is valid too."""

import os
import random
import re

import pytest

from sdp_dagster.changes.plan import ProjectVersion, plan
from sdp_dagster.export.sql.files import export_sql
from tests.sandbox import Sandbox

SOUND = """SET n = 2; USE CATALOG c; USE SCHEMA s;
CREATE TEMPORARY VIEW landed AS SELECT *, _metadata.file_name AS f
FROM STREAM read_files('/Volumes/a/b', format => 'csv', schema => 'id INT, at DATE, m MAP<STRING, INT>');
CREATE OR REFRESH STREAMING TABLE raw (CONSTRAINT ok EXPECT (id > ${n}) ON VIOLATION DROP ROW)
CLUSTER BY AUTO COMMENT 'Raw' TBLPROPERTIES ('a' = 'b') AS SELECT * EXCEPT (f) FROM STREAM(landed) l;
CREATE FLOW more AS INSERT INTO raw BY NAME SELECT 1 AS id
FROM STREAM read_kafka(bootstrapServers => secret('a', 'b') || ':1', subscribe => 't');
CREATE STREAMING TABLE latest;
CREATE FLOW latest AS AUTO CDC INTO latest FROM STREAM raw WITH (skipChangeCommits) KEYS (id)
APPLY AS DELETE WHEN m IS NULL SEQUENCE BY STRUCT(at, id) COLUMNS * EXCEPT (m) STORED AS SCD TYPE 2;
CREATE MATERIALIZED VIEW v (id BIGINT NOT NULL COMMENT 'x', n INT) PARTITIONED BY (id) AS
WITH a AS (SELECT c.s.raw.id FROM c.s.raw) SELECT a.id, count(*) AS n
FROM a LEFT JOIN (SELECT * FROM latest) b USING (id) WHERE EXISTS (SELECT 1 FROM raw) GROUP BY ALL"""
WORDS = re.findall(r"\$\{\w+\}|'[^']*'|\w+|=>|\|\||\S", SOUND)
ODD = ["`", "'", "--", "/*", "${", "${n}", "``", "''", "1e", "é", "\0", "r'\\'", "::", "|>", "LATERAL", "VALUES", "1L"]


def damaged(dice):
    words = list(WORDS)
    for _ in range(dice.choice([1, 1, 2, 3])):
        at = dice.randrange(len(words))
        words[at : at + dice.choice([0, 1, 1, 2, 5])] = dice.choices(WORDS + ODD * 2, k=dice.choice([0, 1, 1, 2]))
    return " ".join(words)


def test_damaged_sql(project, tmp_path):
    dice, twin, valid = random.Random(os.environ.get("SDP_FUZZ_SEED", 0)), Sandbox(tmp_path / "twin"), 0
    project.settings["conventions"] = "medallion"
    project.sql(SOUND)
    sound = project.registry()
    assert sound.valid
    for _ in range(300 * int(os.environ.get("SDP_FUZZ", 1))):
        project.sql(text := damaged(dice))
        try:
            registry = project.registry()
            assert all(d.message and d.fix and d.at.line > 0 for d in registry.diagnostics)
            if registry.valid and registry.tables:
                valid += 1
                plan(ProjectVersion.of(sound), ProjectVersion.of(registry))
                twin.sql(export_sql(registry).files["g.sql"])
                assert [str(d) for d in twin.registry().diagnostics if d.severity == "error"] == []
        except Exception as error:
            error.add_note(repr(text))
            raise
    assert valid > 5


@pytest.mark.parametrize(
    "text",
    [
        "CREATE MATERIALIZED VIEW v AS " + "SELECT * FROM (" * 3000 + "SELECT 1" + ")" * 3000,
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM t40; CREATE TEMPORARY VIEW t0 AS SELECT 1;"
        + "".join(f"CREATE TEMPORARY VIEW t{n + 1} AS SELECT * FROM t{n} a, t{n} b;" for n in range(40)),
        "SET a = xx;" + "SET a = ${a}${a};" * 40,
        "-- " + "x" * (1 << 20),
    ],
    ids=["nesting", "views", "parameters", "size"],
)
def test_sql_that_multiplies_meets_a_limit(project, text):
    project.sql(text)

    (found,) = project.registry().diagnostics
    assert found.code == "limit" or "nested too deeply" in found.message
