"""One stored row as the fields of an onboarding row, with its side files.

Keys that we do not know are passed on, so that checking the project reports them at their line.
"""

import json
from typing import Any, TypeVar

from sdp_dagster.dataflowspec import schemas
from sdp_dagster.dataflowspec.extras import Extras
from sdp_dagster.dataflowspec.layout import EXTRAS, DataflowSpecError, Row, present
from sdp_dagster.dataflowspec.reading.files import Files
from sdp_dagster.dataflowspec.rules import with_moving_rules
from sdp_dagster.dataflowspec.writing.endpoints import OWN_DETAIL, STORES
from sdp_dagster.project.expressions.ddl import DdlError, parse_schema
from sdp_runtime.spec.codec import decode
from sdp_runtime.spec.secrets import written_credentials

T = TypeVar("T", dict[str, Any], list[Any])
Fields = dict[str, Any]
# Checking a project refuses it, so it cannot be overlooked.
_STUB = "<your-secret>"
# SDP-META requires this key of an append flow, even if it is false.
_CREATES = "create_streaming_table"
_NAME = ("catalog", "database", "table")


class Entry:
    def __init__(
        self, layer: str, row: Row, env: str, files: Files, rewrites: dict[str, str], notes: list[str]
    ) -> None:
        """`rewrites` gathers the `paths` that the project needs."""
        self._layer, self._row, self._env = layer, row, env
        self._files, self._rewrites, self._notes = files, rewrites, notes
        self.id: str = row["dataFlowId"]
        self.group: str = row["dataFlowGroup"]
        self._subject = f"The {layer} flow {self.id}"
        try:
            target = self._column("targetDetails", dict)
            self.name = _full_name(target)
            # The table that a silver row streams from, unless it has several flows.
            several = self._column("cdcApplyChangesFlows", dict)
            self.reads = None if several else _full_name(self._column("sourceDetails", dict))
            self.extras = self._extras(target.pop(EXTRAS, None))
            self.source = self._bronze_source() if layer == "bronze" else self._silver_source()
            own = self._target(target) | self._rules() | self._quarantine() | self._flows()
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError, DdlError) as error:
            message = f"{self._subject} is not in SDP-META's form ({type(error).__name__}: {error})."
            raise DataflowSpecError(message, "Correct that row in the table.") from None
        self.fields = {f"{layer}_{name}".replace("{env}", env): value for name, value in present(own).items()}

    def _column(self, name: str, kind: type[T]) -> T:
        return self._parsed(self._row.get(name), name, kind)

    def _parsed(self, value: Any, name: str, kind: type[T]) -> T:
        """JSON text, or the value that it stands for. Nulls mean absent."""
        try:
            value = json.loads(value) if isinstance(value, str) and value.strip() else value
        except ValueError as error:
            raise DataflowSpecError(f"{self._subject} has invalid JSON in {name}: {error}.", "Correct it.") from None
        if kind is list and isinstance(value, dict) and value:
            value = [value]
        if value and not isinstance(value, kind):
            wanted = "list" if kind is list else "map"
            raise DataflowSpecError(f"{self._subject} has no {wanted} in {name}.", "Correct it.")
        found: T = _without_nulls(value) if value else kind()
        return found

    def _extras(self, text: str | None) -> Extras:
        given = self._parsed(text, f"targetDetails.{EXTRAS}", dict)
        if unknown := given.keys() - vars(Extras()).keys():
            message = f"{self._subject} has {min(unknown)}, which a newer sdp-dagster wrote."
            raise DataflowSpecError(message, "Upgrade sdp-dagster.")
        return decode(Extras, given)

    def _bronze_source(self) -> Fields:
        source = {"source_format": self._row.get("sourceFormat"), "source_details": self._row.get("sourceDetails")}
        flows = self._column("cdcApplyChangesFlows", dict).get("flows")
        if flows and not source["source_details"]:
            source = {key: flows[0].get(key) for key in source}
        return source | {"source_details": self._details(source["source_details"], "", self._row.get("schema"))}

    def _silver_source(self) -> Fields:
        """The fields by which a row without a bronze table of its own says what it reads."""
        details = self._column("sourceDetails", dict) if self.reads else {}
        found = {f"bronze_{key}{'' if key == 'table' else f'_{self._env}'}": details.pop(key, None) for key in _NAME}
        found[f"bronze_table_path_{self._env}"] = self._path(details.pop("path", None))
        self._report(details, "sourceDetails")
        return present(found)

    def _target(self, details: Fields) -> Fields:
        row = self._row
        found = {
            "catalog_{env}": details.pop("catalog", None),
            "database_{env}": details.pop("database", None),
            "table": details.pop("table", None),
            "table_path_{env}": self._path(details.pop("path", None)),
            "table_comment": details.pop("comment", None),
            "column_comments": self.extras.column_comments,
            "reader_options": self._options(self._column("readerConfigOptions", dict)),
            "table_properties": self._options(self._column("tableProperties", dict)),
            "partition_columns": ",".join(filter(None, self._column("partitionColumns", list))),
            "cluster_by": self._column("clusterBy", list),
            "cluster_by_auto": row.get("clusterByAuto"),
            "row_filter": row.get("rowFilter"),
        }
        self._report(details, "targetDetails")
        if (row.get("targetFormat") or "delta").lower() != "delta":
            self._notes.append(
                f"{self._subject} has the targetFormat {row['targetFormat']}, and becomes a Delta table."
            )
        select, where = self._column("selectExp", list), self._column("whereClause", list)
        if self._layer == "silver" and (self.reads is not None or select or where):
            select = [] if self.extras.no_select and select == ["*"] else select
            entry = present({"target_table": found["table"], "select_exp": select, "where_clause": where})
            found["transformation_json_{env}"] = "../" + self._files.add_yaml("transformations", self.name, [entry])
        return found

    def _rules(self) -> Fields:
        blocks, moving = present(self._column("dataQualityExpectations", dict)), self.extras.moving_rules
        if moving and (rules := with_moving_rules(blocks, moving)):
            path = self._files.add_yaml("rules", self.name, rules)
            return {"quality_engine": "lakeflow", "quality_rules_path_{env}": f"../{path}"}
        if moving:
            self._notes.append(
                f"{self._subject} had the lakeflow quality engine. Its rules were edited in the table, "
                "and are imported as SDP-META reads them."
            )
        path = self._files.add_yaml("rules", self.name, blocks) if blocks else ""
        return {"data_quality_expectations_json_{env}": path and f"../{path}"}

    def _quarantine(self) -> Fields:
        details = self._column("quarantineTargetDetails", dict)
        automatic = details.pop("cluster_by_auto", "")
        found = {
            "catalog_quarantine_{env}": details.pop("catalog", None),
            "database_quarantine_{env}": details.pop("database", None),
            "quarantine_table": details.pop("table", None),
            "quarantine_table_path_{env}": self._path(details.pop("path", None)),
            "quarantine_table_comment": details.pop("comment", None),
            "quarantine_table_properties": self._options(self._column("quarantineTableProperties", dict)),
            "quarantine_table_partitions": details.pop("partition_columns", None),
            "quarantine_table_cluster_by": details.pop("cluster_by", "").replace("[]", ""),
            "quarantine_table_cluster_by_auto": str(automatic).lower() != "false" and automatic,
            "quarantine_row_filter": self._row.get("quarantineRowFilter"),
        }
        self._report(details, "quarantineTargetDetails")
        return found

    def _flows(self) -> Fields:
        several = present(self._column("cdcApplyChangesFlows", dict))
        if "flows" in several:
            several["flows"] = self._named_flows(several["flows"], "cdcApplyChangesFlowsSchemas")
        appends = self._named_flows(self._column("appendFlows", list), "appendFlowsSchemas")
        return {
            "cdc_apply_changes": present(self._column("cdcApplyChanges", dict)),
            "cdc_apply_changes_flows": several,
            "apply_changes_from_snapshot": present(self._column("applyChangesFromSnapshot", dict)),
            "append_flows": [flow | {_CREATES: flow.get(_CREATES, False)} for flow in appends],
            "sinks": [self._sink(sink) for sink in self._column("sinks", list)],
        }

    def _named_flows(self, flows: list[Fields], schema_column: str) -> list[Fields]:
        stored = self._column(schema_column, dict)
        return [
            present(
                flow
                | {"source_details": self._details(flow.get("source_details"), name, stored.get(name))}
                | {
                    key: self._options(self._parsed(flow.get(key), key, dict))
                    for key in ("reader_options", "spark_conf")
                }
            )
            for flow in flows
            for name in [flow.get("name", "")]
        ]

    def _sink(self, sink: Fields) -> Fields:
        options = self._options(self._parsed(sink.get("options"), "a sink's options", dict))
        options |= {key: self._path(options[key]) for key in options if key == "path"}
        where = sink.get("where_clause")
        return present(sink | {"options": options, "where_clause": self.extras.filters.get(str(where), where)})

    def _details(self, stored: Any, flow: str, schema: str | None) -> Fields:
        details = self._options(self._parsed(stored, "source details", dict))
        found = {
            f"source_path_{self._env}": self._path(details.pop("path", None)),
            "source_catalog": details.pop("catalog", None),
            "source_schema_path": self._schema_file(flow, schema),
            "source_metadata": self._parsed(details.pop("source_metadata", None), "source_metadata", dict),
        }
        return {key.removeprefix(OWN_DETAIL): value for key, value in details.items()} | present(found)

    def _schema_file(self, flow: str, stored: str | None) -> str | None:
        ddl = self.extras.ddl.get(flow)
        if stored and not (ddl and schemas.to_json(parse_schema(ddl).ddl) == stored):
            ddl = schemas.to_ddl(stored)
        return ddl and "../" + self._files.add("schemas", f"{self.name}_{flow}".rstrip("_"), ".ddl", f"{ddl}\n")

    def _options(self, options: Fields) -> Fields:
        found = options | {key: self._path(options[key]) for key in STORES if key in options}
        for key, value in options.items():
            if isinstance(value, str) and written_credentials(key, value):
                found[key] = _STUB
                self._notes.append(f"{self._subject} has a credential in {key}. The file has {_STUB} in its place.")
        return found

    def _path(self, stored: str | None) -> str | None:
        """As it was written, unless that spelling already leads somewhere else."""
        written = self.extras.paths.get(stored or "")
        return written if stored and written and self._rewrites.setdefault(written, stored) == stored else stored

    def _report(self, left: Fields, column: str) -> None:
        self._notes += [f"{self._subject} has {key} in {column}, which is not imported." for key in present(left)]


def _full_name(details: Fields) -> str:
    return ".".join(filter(None, map(details.get, _NAME))).lower()


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
