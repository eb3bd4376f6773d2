"""The specs that the warehouse's tables last ran with. Needs no PySpark."""

from sdp_dagster.backends.spark.warehouse.state import stored_outputs
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.changes.plan import ProjectVersion
from sdp_dagster.project.registry import Registry


def applied_version(registry: Registry) -> ProjectVersion:
    warehouse = Stores(registry.project.warehouse, registry.project.spark_conf).warehouse
    warehouse.check_format()
    return ProjectVersion(
        {name: o.applied for name, o in stored_outputs(warehouse).items() if o.applied and o.delta_id}
    )
