"""Turns one DataflowSpec row into the fields of an onboarding row, and writes its side files.

Keys that we do not know are passed on, so that checking the new project reports them at their line.
"""

import json
from typing import Any, TypeVar

from sdp_dagster.dataflowspec import schemas
from sdp_dagster.dataflowspec.extras import Extras
from sdp_dagster.dataflowspec.layout import EXTRAS, DataflowSpecError, Row, present
from sdp_dagster.dataflowspec.reading.files import Files
from sdp_dagster.dataflowspec.rules import with_moving_rules
from sdp_dagster.dataflowspec.writing.endpoints import OWN_DETAIL
from sdp_dagster.onboarding.field_types import Field
from sdp_dagster.onboarding.fields import QUARANTINE_FIELDS, ROW_FIELDS, TABLE_FIELDS
from sdp_dagster.onboarding.sources.kafka import STORES
from sdp_dagster.project.expressions.ddl import DdlError, parse_schema
from sdp_runtime.spec.codec import decode
from sdp_runtime.spec.secrets import written_credentials

T = TypeVar("T", dict[str, Any], list[Any])
# Values by the name of their onboarding field.
Values = dict[str, Any]
# Takes the place of a credential. `validate` refuses it, so it cannot be overlooked.
_STUB = "<your-secret>"
# SDP-META requires this key of an append flow, even if it is false.
_CREATES = "create_streaming_table"
_NAME = ("catalog", "database", "table")
_STORED_FIELDS = [field for field in (*ROW_FIELDS, *TABLE_FIELDS, *QUARANTINE_FIELDS) if field.column or field.spec]


class Entry:
    """One DataflowSpec row. `source` and `fields` are what it adds to an onboarding row."""

    def __init__(
        self, layer: str, row: Row, env: str, files: Files, rewrites: dict[str, str], notes: list[str]
    ) -> None:
        """Adds to `files`, to `notes`, and to `rewrites`, which become the `paths` of the new project."""
        self._layer, self._row, self._env = layer, row, env
        self._files, self._rewrites, self._notes = files, rewrites, notes
        self.id: str = row["dataFlowId"]
        self.group: str = row["dataFlowGroup"]
        self._subject = f"The {layer} flow {self.id}"
        try:
            # The columns that hold several fields. Each key is taken out as it is read.
            self._maps = {name: self._column(name, dict) for name in ("targetDetails", "quarantineTargetDetails")}
            self.name = _full_name(self._maps["targetDetails"])
            # The table that a silver row streams from, unless it has several flows.
            several = self._column("cdcApplyChangesFlows", dict)
            self.reads = None if several else _full_name(self._column("sourceDetails", dict))
            self.extras = self._extras()
            self.source = self._bronze_source() if layer == "bronze" else self._silver_source()
            settings = {field.key(layer): self._value(field) for field in _STORED_FIELDS if field.applies_to(layer)}
            own = self._transformation(settings[f"{layer}_table"]) | self._rules() | self._flows()
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError, DdlError) as error:
            message = f"{self._subject} is not in SDP-META's form ({type(error).__name__}: {error})."
            raise DataflowSpecError(message, "Correct that row in the table.") from None
        every = present(settings | {f"{layer}_{name}": value for name, value in own.items()})
        self.fields = {key.replace("{env}", env): value for key, value in every.items()}
        for column, left in self._maps.items():
            self._report(left, column)
        if (row.get("targetFormat") or "delta").lower() != "delta":
            notes.append(f"{self._subject} has the targetFormat {row['targetFormat']}, and becomes a Delta table.")

    def _column(self, name: str, kind: type[T]) -> T:
        return self._parsed(self._row.get(name), name, kind)

    def _parsed(self, value: Any, name: str, kind: type[T]) -> T:
        """Takes JSON text or a parsed value, and leaves out its nulls."""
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

    def _extras(self) -> Extras:
        given = self._parsed(self._maps["targetDetails"].pop(EXTRAS, None), f"targetDetails.{EXTRAS}", dict)
        values = {field.name: given.pop(field.name, None) for field in _STORED_FIELDS if not field.column}
        if unknown := given.keys() - vars(Extras()).keys():
            message = f"{self._subject} has {min(unknown)}, which a newer sdp-dagster wrote."
            raise DataflowSpecError(message, "Upgrade sdp-dagster.")
        return decode(Extras, given | {"fields": values})

    def _bronze_source(self) -> Values:
        source = {"source_format": self._row.get("sourceFormat"), "source_details": self._row.get("sourceDetails")}
        flows = self._column("cdcApplyChangesFlows", dict).get("flows")
        if flows and not source["source_details"]:
            source = {key: flows[0].get(key) for key in source}
        return source | {"source_details": self._details(source["source_details"], "", self._row.get("schema"))}

    def _silver_source(self) -> Values:
        """The bronze fields that name the table which a silver-only row reads."""
        details = self._column("sourceDetails", dict) if self.reads else {}
        found = {f"bronze_{key}{'' if key == 'table' else f'_{self._env}'}": details.pop(key, None) for key in _NAME}
        found[f"bronze_table_path_{self._env}"] = self._path(details.pop("path", None))
        self._report(details, "sourceDetails")
        return present(found)

    def _value(self, field: Field) -> Any:
        """Takes a field's value from where the table of fields says that it is stored."""
        column, _, key = field.column.partition(".")
        if key:
            value = self._maps[column].pop(key, None)
        else:
            value = self._row.get(column) if column else self.extras.fields[field.name]
        if field.type == "path":
            return self._path(value)
        if field.type == "properties":
            return self._options(self._parsed(value, column, dict))
        if field.type == "flag":
            return str(value).lower() != "false" and value
        if field.type == "ordered columns" and key:
            return (value or "").replace("[]", "")
        if field.type == "ordered columns":
            names = self._parsed(value, column, list)
            # SDP-META takes a list of partition columns for one name, and the new files should work there too.
            return ",".join(filter(None, names)) if field.spec == "partition_columns" else names
        return value

    def _transformation(self, table: str | None) -> Values:
        select, where = self._column("selectExp", list), self._column("whereClause", list)
        if self._layer != "silver" or (self.reads is None and not select and not where):
            return {}
        select = [] if self.extras.no_select and select == ["*"] else select
        entry = present({"target_table": table, "select_exp": select, "where_clause": where})
        return {"transformation_json_{env}": "../" + self._files.add_yaml("transformations", self.name, [entry])}

    def _rules(self) -> Values:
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

    def _flows(self) -> Values:
        several = present(self._column("cdcApplyChangesFlows", dict))
        if "flows" in several:
            several["flows"] = self._named_flows(several["flows"], "cdcApplyChangesFlowsSchemas")
        appends = self._named_flows(self._column("appendFlows", list), "appendFlowsSchemas")
        return {
            "reader_options": self._options(self._column("readerConfigOptions", dict)),
            "cdc_apply_changes": present(self._column("cdcApplyChanges", dict)),
            "cdc_apply_changes_flows": several,
            "apply_changes_from_snapshot": present(self._column("applyChangesFromSnapshot", dict)),
            "append_flows": [flow | {_CREATES: flow.get(_CREATES, False)} for flow in appends],
            "sinks": [self._sink(sink) for sink in self._column("sinks", list)],
        }

    def _named_flows(self, flows: list[Values], schema_column: str) -> list[Values]:
        stored = self._column(schema_column, dict)
        found = []
        for flow in flows:
            name = flow.get("name", "")
            flow = flow | {"source_details": self._details(flow.get("source_details"), name, stored.get(name))}
            for key in ("reader_options", "spark_conf"):
                flow[key] = self._options(self._parsed(flow.get(key), key, dict))
            found.append(present(flow))
        return found

    def _sink(self, sink: Values) -> Values:
        options = self._options(self._parsed(sink.get("options"), "a sink's options", dict))
        options |= {key: self._path(options[key]) for key in options if key == "path"}
        where = sink.get("where_clause")
        return present(sink | {"options": options, "where_clause": self.extras.filters.get(str(where), where)})

    def _details(self, stored: Any, flow: str, schema: str | None) -> Values:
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

    def _options(self, options: Values) -> Values:
        found = options | {key: self._path(options[key]) for key in STORES if key in options}
        for key, value in options.items():
            if isinstance(value, str) and written_credentials(key, value):
                found[key] = _STUB
                self._notes.append(f"{self._subject} has a credential in {key}. The file has {_STUB} in its place.")
        return found

    def _path(self, stored: str | None) -> str | None:
        """The path as it was first written, unless another row needs that spelling for another folder."""
        written = self.extras.paths.get(stored or "")
        return written if stored and written and self._rewrites.setdefault(written, stored) == stored else stored

    def _report(self, left: Values, column: str) -> None:
        self._notes += [f"{self._subject} has {key} in {column}, which is not imported." for key in present(left)]


def _full_name(details: Values) -> str:
    return ".".join(filter(None, map(details.get, _NAME))).lower()


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
