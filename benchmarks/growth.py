"""What grows with use: the cost of the hundredth run, and the heap for ten times the rows."""

import json
from statistics import mean, median

from deltalake import DeltaTable

from benchmarks.harness import BIN, Row, command, timed
from benchmarks.large import ROWS, ingestion_project, orders
from benchmarks.projects import bronze, refresh, require, stored, write
from sdp_dagster.backends.spark.session.start import spark_session
from sdp_dagster.backends.spark.tables.compaction import NEW_FILES

RUNS = 100
HEAP = "1g"


def run(folder, repeats):
    spark = spark_session(dict, folder / "spark.log")
    yield from _runs(folder, repeats)
    yield from _heap(spark, folder)


def _runs(folder, repeats):
    """A young project takes turns with an old one, so that both meet the JVM equally warm."""

    def step(project, number):
        silver = {"silver_database_dev": "s", "silver_table": "t"}
        block = {"keys": ["id"], "sequence_by": "seq", "scd_type": 2}
        write(project / "onboarding.json", [bronze("t", **silver, silver_cdc_apply_changes=block)])
        write(project / "table.ddl", "id BIGINT, seq BIGINT")
        records = ({"id": number * 50 + i, "seq": number} for i in range(100))
        write(project / f"landing/t/{number}.json", "".join(json.dumps(record) + "\n" for record in records))
        results = {}
        seconds = timed(lambda: results.update(refresh(project)))
        require({result.facts.total_rows for result in results.values()} == {number * 100}, f"run {number}")
        return seconds

    late, early = [], []
    for number in range(1, RUNS + 1):
        seconds = step(folder / "old", number)
        # A whole cycle, so that a compaction is among them.
        if number > RUNS - NEW_FILES:
            late.append(seconds)
            if number % (NEW_FILES // repeats) == 0:
                early.append([step(folder / f"young-{number}", n) for n in (1, 2)][1])
    keys = DeltaTable(stored(folder / "old", "s.t")).to_pyarrow_table().select(["id", "seq"]).to_pylist()
    wanted = [(number * 50 + i, number) for number in range(1, RUNS + 1) for i in range(100)]
    require(sorted(tuple(row.values()) for row in keys) == sorted(wanted), "the history")
    work = f"Runs {RUNS - NEW_FILES + 1} to {RUNS} of a bronze and an SCD2 table, on average"
    yield Row(work, mean(late), "Their second run", median(early), 1.25)


def _heap(spark, folder):
    seconds = []
    for count in (ROWS // 5, ROWS * 2):
        project = folder / f"heap-{count}"
        ingestion_project(project)
        write(project / "sdp.yml", {"targets": {"dev": {"spark_conf": {"spark.driver.memory": HEAP}}}})
        orders(spark, count).write.json(str(project / "landing/t"))
        answers = []
        seconds.append(
            timed(lambda p=project, a=answers: a.append(command(BIN / "sdp-dagster", "materialize", p, "--json")))
        )
        require(sum(table["rows_written"] for table in json.loads(answers[0])["tables"]) == count, f"{count} rows")
    yield Row(
        f"{ROWS * 2 / 1e6:g} million JSON rows in a heap of {HEAP}",
        seconds[1],
        "A tenth, in that heap",
        seconds[0],
        None,
    )
