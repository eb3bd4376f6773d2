"""The metadata that a run records in Dagster's instance, and ways to read it back."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import dagster as dg

from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.assets.lineage import table_columns
from sdp_dagster.assets.runs.memory import Memory
from sdp_dagster.result import RuleCount, TableResult
from sdp_runtime.spec import Table, code_version, spec_hash

if TYPE_CHECKING:
    from sdp_dagster.backends.databricks.updates.outside import Claim

DATA_VERSION = "dagster/data_version"
_RECORDED = "recorded"


def metadata(table: Table, result: TableResult) -> dict[str, Any]:
    facts, update = result.facts, result.update
    columns = facts.columns if facts else update.columns if update else ()
    shown = table_columns(((c.name, c.type) for c in columns), table.column_comments)
    found: dict[str, Any] = {
        "status": result.status,
        **result.counts,
        "spec_hash": update.spec_hash if update else spec_hash(table),
        "dagster/column_schema": dg.TableSchema(shown) if shown else None,
        "first_rows": preview(result.first_rows) if result.first_rows else None,
        "notes": "\n".join(result.notes) or None,
    }
    if facts:
        found |= {"dagster/row_count": facts.total_rows, "dagster/uri": facts.location, "delta_version": facts.version}
    if update:
        found |= {"update_id": update.id, "update": dg.MetadataValue.url(update.url)}
    return {name: value for name, value in found.items() if value is not None}


def preview(rows: Sequence[str]) -> dg.TableMetadataValue:
    """Takes JSON objects. Every value is shown as text, with the digits that it has."""

    def cells(row: str) -> dg.TableRecord:
        exact, values = json.loads(row, parse_float=str), json.loads(row)
        texts = {n: v if v is None or isinstance(v, str) else json.dumps(values[n]) for n, v in exact.items()}
        return dg.TableRecord({name: texts.get(name) for name in names})

    names = list(dict.fromkeys(name for row in rows for name in json.loads(row)))
    return dg.MetadataValue.table(list(map(cells, rows)), dg.TableSchema([dg.TableColumn(name) for name in names]))


class Records:
    """Looks up what earlier runs told the instance: data versions, check counts and Lakeflow updates."""

    def __init__(self, instance: dg.DagsterInstance, graph: AssetGraph) -> None:
        self._instance, self._graph = instance, graph

    def data_version(self, key: dg.AssetKey, result: TableResult) -> str:
        if result.update is None:
            facts = result.facts
            return f"{facts.delta_id}:{facts.version - facts.idle_commits}" if facts else "waiting"
        last = self._latest(key) if result.status == "unchanged" else None
        return ((last and last.tags) or {}).get(DATA_VERSION, result.update.id)

    def provenance(self, table: Table) -> dict[str, str]:
        """The tags that Dagster gives to what an asset's own step builds. Without them it shows as unsynced."""
        parents = [dep.asset_key for dep in self._graph.specs[table.name].deps]
        entries = {
            record.asset_entry.asset_key: record.asset_entry for record in self._instance.get_asset_records(parents)
        }
        tags = {"dagster/code_version": code_version(table), "dagster/data_version_is_user_provided": "true"}
        for key in parents:
            last = entries[key].last_materialization_record if key in entries else None
            version = ((last and last.asset_materialization and last.asset_materialization.tags) or {}).get(
                DATA_VERSION
            )
            tags[f"dagster/input_data_version/{key.to_user_string()}"] = version or "INITIAL"
            tags[f"dagster/input_event_pointer/{key.to_user_string()}"] = str(last.storage_id) if last else "NULL"
        return tags

    def sink_events(self, result: TableResult) -> Iterator[dg.AssetMaterialization | dg.AssetObservation]:
        for sink in result.sinks:
            key = self._graph.sinks[result.name, sink.name].key
            if sink.ok:
                last = self._latest(key) if sink.status == "unchanged" else None
                tags = {DATA_VERSION: ((last and last.tags) or {}).get(DATA_VERSION, uuid.uuid4().hex)}
                yield dg.AssetMaterialization(key, metadata={"status": sink.status, **sink.counts}, tags=tags)
            elif sink.error:
                yield dg.AssetObservation(key, metadata={"status": sink.status, "error": sink.error})

    def has_recorded(self, key: dg.AssetKey, result: TableResult) -> bool:
        last = self._latest(key)
        return bool(
            last and result.update and last.metadata.get("update_id") == dg.MetadataValue.text(result.update.id)
        )

    def _latest(self, key: dg.AssetKey) -> dg.AssetMaterialization | None:
        event = self._instance.get_latest_materialization_event(key)
        return event.asset_materialization if event else None

    def last_counts(self, table: Table, has_run: bool) -> dict[str, RuleCount]:
        """The last counts of unchanged rules. If the table `has_run`, an old failure of a fail rule no longer holds."""
        kept = json.loads(self._counts(table).read() or "{}")
        counts = ((rule, kept.get(rule.check, {}).get(rule.condition)) for rule in table.checks)
        return {
            rule.check: RuleCount(**count)
            for rule, count in counts
            if count and not (has_run and count["failed"] and rule.action == "fail")
        }

    def keep_counts(self, table: Table, counts: Mapping[str, RuleCount]) -> None:
        """Dagster has no public way to read a check's last result."""
        memory = self._counts(table)
        kept = json.loads(memory.read() or "{}") if counts else {}
        new = {r.check: {r.condition: asdict(counts[r.check])} for r in table.checks if r.check in counts}
        if kept | new != kept:
            memory.write(json.dumps(kept | new))

    def _counts(self, table: Table) -> Memory:
        return Memory(self._instance, f"counts/{self._graph.keys[table.name].to_user_string()}")

    def claim(self, update_id: str, run_id: str | None) -> None:
        """Notes which run reports an update, so that the sensor leaves it alone. None means that it is reported."""
        Memory(self._instance, f"update/{update_id}").write(run_id or _RECORDED)

    def claim_on(self, update_id: str) -> "Claim":
        holder = Memory(self._instance, f"update/{update_id}").read()
        if holder == _RECORDED:
            return "recorded"
        # A run that was cut short leaves its update to the sensor.
        run = self._instance.get_run_by_id(holder) if holder else None
        return "following" if run and not run.is_finished else None
