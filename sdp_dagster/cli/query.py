import json
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from sdp_dagster.backends.spark.query import run_query
from sdp_dagster.cli import output
from sdp_runtime.engine.errors import EngineError, describe


def run(sql: str, warehouse: Path, as_json: bool) -> int:
    try:
        with output.stdout_reserved(as_json):
            answer = run_query(sql, warehouse)
    except (EngineError, PySparkException, Py4JJavaError) as error:
        output.console(stderr=True).print(describe(error), soft_wrap=True)
        if as_json:
            output.print_json({"error": describe(error)})
        return 1
    out = output.console()
    if as_json:
        print("[" + ",\n ".join(map(_ascii, answer.rows)) + "]")
        return 0
    grid = output.table(*answer.columns)
    for row in answer.rows:
        # Top-level numbers keep the digits that Spark wrote.
        exact, values = json.loads(row, parse_float=str), json.loads(row)
        grid.add_row(*(_cell(exact[name], values[name]) for name in answer.columns))
    output.print_table(out, grid)
    out.print(output.counted(len(answer.rows), "row"))
    return 0


def _ascii(row: str) -> str:
    """The same JSON under any locale."""
    return "".join(c if c.isascii() else json.dumps(c)[1:-1] for c in row)


def _cell(exact: object, value: object) -> str:
    return exact if isinstance(exact, str) else "NULL" if value is None else json.dumps(value, ensure_ascii=False)
