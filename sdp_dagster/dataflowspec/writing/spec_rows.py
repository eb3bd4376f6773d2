"""The tables of a project as rows of a DataflowSpec table."""

from typing import Any

from sdp_dagster.dataflowspec import schemas
from sdp_dagster.dataflowspec.extras import Extras
from sdp_dagster.dataflowspec.layout import AUDIT, COLUMNS, EXTRAS, Row, as_json, name_parts, present
from sdp_dagster.dataflowspec.rules import stored_rules
from sdp_dagster.dataflowspec.writing.endpoints import Endpoints
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Cdc, Flow, Session, Table
from sdp_runtime.spec.codec import encode


def spec_rows(registry: Registry, layer: str) -> list[Row]:
    """Without the version, dates and authors, which the statement that stores them adds."""
    tables = (
        table
        for table in registry.tables.values()
        if table.layer == layer and not (table.quarantine_of or table.is_sql)
    )
    return [_RowBuilder(registry, table).row() for table in sorted(tables, key=lambda table: table.origin)]


def settings_used(table: Table) -> list[str]:
    used = {
        "ansi": table.session.ansi != Session().ansi,
        "timezone": table.session.timezone != Session().timezone,
        "hooks": any(flow.transform or flow.source.reader for flow in table.flows),
    }
    return list(present(used))


class _RowBuilder:
    def __init__(self, registry: Registry, table: Table) -> None:
        self._tables, self._table = registry.tables, table
        self._extras = Extras(
            source_system=table.source_system,
            column_comments=dict(table.column_comments),
            combined=registry.project.mode(table.group) == "combined",
            settings=settings_used(table),
        )
        self._endpoints = Endpoints(self._extras, registry.project.capabilities.deploys_pipelines)

    def row(self) -> Row:
        table = self._table
        rules, self._extras.moving_rules = stored_rules(table.expectations)
        appends = [flow for flow in table.flows if not flow.is_input]
        row = {
            "dataFlowId": table.flow_id,
            "dataFlowGroup": table.group,
            **(self._bronze_source() if table.layer == "bronze" else self._silver_source()),
            "targetFormat": "delta",
            "targetDetails": self._target(table),
            "tableProperties": dict(table.properties),
            "partitionColumns": list(table.partition_columns) or [""],
            **self._merging(),
            "dataQualityExpectations": as_json(rules),
            **self._quarantine(),
            "appendFlows": as_json([self._flow(flow) | {"create_streaming_table": False} for flow in appends]),
            "appendFlowsSchemas": self._schemas(appends),
            "clusterBy": list(table.cluster_by),
            "clusterByAuto": table.cluster_by_auto,
            "sinks": as_json([self._endpoints.sink(sink) for sink in table.sinks]),
            "rowFilter": table.row_filter and table.row_filter.text,
        }
        row["targetDetails"] |= present({EXTRAS: self._extras.text()})
        return {name: row.get(name) for name in COLUMNS[table.layer] if name not in AUDIT}

    def _bronze_source(self) -> Row:
        # Beside several CDC flows SDP-META still wants a source of the row's own, which it does not read.
        flow = self._table.flows[0]
        details, options = self._endpoints.source(flow.source)
        return {
            "sourceFormat": flow.source.format,
            "sourceDetails": details,
            "readerConfigOptions": options if flow.primary else {},
            "schema": self._schemas([flow]).get("") if flow.primary else None,
        }

    def _silver_source(self) -> Row:
        flow = self._table.flows[0]
        if not flow.primary:
            return {"sourceFormat": "delta", "sourceDetails": {}, "readerConfigOptions": {}}
        source, parent = flow.source, self._tables.get(flow.source.table or "")
        path = parent.path if parent and parent.flow_id == self._table.flow_id else source.path
        self._extras.no_select = not flow.select
        return {
            "sourceFormat": "snapshot" if flow.kind == "snapshot" else "delta",
            "sourceDetails": present({**name_parts(source.table or ""), "path": self._endpoints.path(path)}),
            "readerConfigOptions": dict(source.options),
            "selectExp": list(flow.select) or ["*"],
            "whereClause": list(flow.where) or None,
        }

    def _merging(self) -> Row:
        flows = [flow for flow in self._table.flows if flow.cdc]
        if not flows or not (cdc := flows[0].cdc):
            return {}
        if flows[0].kind == "snapshot":
            return {"applyChangesFromSnapshot": as_json(_cdc(cdc))}
        if flows[0].primary:
            own = present({"flow_name": flows[0].name, "once": flows[0].once})
            return {"cdcApplyChanges": as_json(_cdc(cdc) | own)}
        if self._table.layer == "silver":
            self._extras.ddl |= {flow.name or "": flow.source.schema.ddl for flow in flows if flow.source.schema}
        return {
            "cdcApplyChangesFlows": as_json(_cdc(cdc) | {"flows": [self._flow(flow) for flow in flows]}),
            "cdcApplyChangesFlowsSchemas": self._schemas(flows),
        }

    def _flow(self, flow: Flow) -> dict[str, Any]:
        details, options = self._endpoints.source(flow.source)
        optional = {
            "select_exp": flow.select,
            "where_clause": flow.where,
            "once": flow.once,
            "comment": flow.comment,
            "spark_conf": dict(flow.spark_conf),
        }
        source = {"source_format": flow.source.format, "source_details": details, "reader_options": options}
        return {"name": flow.name, **source, **present(optional)}

    def _schemas(self, flows: list[Flow]) -> dict[str, str]:
        found = {"" if flow.primary else flow.name or "": flow.source.schema for flow in flows if flow.source.schema}
        self._extras.ddl |= {name: schema.ddl for name, schema in found.items() if not schemas.survives(schema)}
        return {name: schemas.to_json(schema.ddl) for name, schema in found.items()}

    def _target(self, table: Table) -> dict[str, str]:
        return present({**name_parts(table.name), "comment": table.comment, "path": self._endpoints.path(table.path)})

    def _quarantine(self) -> Row:
        if not self._table.quarantine:
            return {"quarantineTargetDetails": {}, "quarantineTableProperties": {}}
        table = self._tables[self._table.quarantine]
        storage = {
            "partition_columns": ",".join(table.partition_columns),
            "cluster_by": table.cluster_by and str(list(table.cluster_by)),
            "cluster_by_auto": table.cluster_by_auto and "true",
        }
        return {
            "quarantineTargetDetails": self._target(table) | present(storage),
            "quarantineTableProperties": dict(table.properties),
            "quarantineRowFilter": table.row_filter and table.row_filter.text,
        }


def _cdc(cdc: Cdc) -> dict[str, Any]:
    members = encode(cdc, lambda field, _: field.compare)
    return present(members | {"scd_type": str(cdc.scd_type), "sequence_by": ",".join(cdc.sequence_by)})
