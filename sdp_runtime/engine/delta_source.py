"""Streams from a Delta table."""

from pathlib import Path

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession

from sdp_runtime.engine.context import Context, Report, local_path
from sdp_runtime.engine.delta import DeltaTable, empty_frame
from sdp_runtime.engine.errors import FULL_REFRESH, EngineError
from sdp_runtime.engine.reader import Checkpoint, Writer
from sdp_runtime.engine.state import StateStore
from sdp_runtime.engine.warehouse import last_commit
from sdp_runtime.spec import Source


class DeltaReader:
    def __init__(self, context: Context, source: Source, report: Report) -> None:
        assert source.table is not None
        self._context = context
        self._source = source
        self._name = source.table
        self._report = report
        self._path: Path | None = None

    def survey(self) -> str:
        self._path = self._project_table() if self._name in self._context.tables else self._outside_table()
        return f"{self._name}:{last_commit(self._path) if self._path else None}"

    def drain(self, spark: SparkSession, checkpoint: Checkpoint, writer: Writer) -> int:
        if self._path is None:
            return 0
        source_id = DeltaTable(spark, self._path).detail().id
        if checkpoint.state.source_id not in (None, source_id):
            raise EngineError(
                f"Its source {self._name} is not the table that it has read so far.",
                f"Put that table back, or run {FULL_REFRESH}.",
            )
        checkpoint.state.source_id = source_id
        batches: list[int] = []
        failures: list[Exception] = []

        def on_batch(rows: DataFrame, batch: int) -> None:
            try:
                writer.write(rows, checkpoint.txn(batch))
            except Exception as error:
                # Spark would hand it back as 18 KB of text.
                failures.append(error)
                raise
            batches.append(batch)

        stream = self._stream(spark).writeStream.foreachBatch(on_batch).trigger(availableNow=True)
        try:
            stream.option("checkpointLocation", str(checkpoint.folder / "stream")).start().awaitTermination()
        except StreamingQueryException:
            if failures:
                raise failures[0] from None
            raise
        return len(batches)

    def no_rows(self, spark: SparkSession, checkpoint: Checkpoint) -> DataFrame | None:
        return self.preview(spark, checkpoint.folder)

    def preview(self, spark: SparkSession, checkpoint_folder: Path) -> DataFrame | None:
        return empty_frame(spark, self._stream(spark).schema) if self._path else None

    def _stream(self, spark: SparkSession) -> DataFrame:
        return spark.readStream.format("delta").options(**self._source.options).load(str(self._path))

    def _project_table(self) -> Path | None:
        table = self._context.tables[self._name]
        store = StateStore(self._context.warehouse, table.owner)
        state = store.load()
        output = state.outputs.get(table.name) if state else None
        if store.refresh_request(state) is None:
            if output and output.delta_id and last_commit(self._context.location(table)):
                return self._context.location(table)
            if state and state.waiting:
                self._report.note(f"Waiting for {self._name}, which has had no files yet.")
                return None
        raise EngineError(
            f"Its source {self._name} has not been built, or is halfway through a full refresh.",
            "Materialize that table first, or select both.",
        )

    def _outside_table(self) -> Path:
        path = self._context.warehouse.table_path(self._name)
        if last_commit(path) is None and self._source.path:
            path = local_path(self._source.path.resolved)
        if last_commit(path) is None:
            raise EngineError(
                f"No row defines its source {self._name}, and there is no Delta table at {path}.",
                "Put or link the table there, or give its folder as the source's path.",
            )
        return path
