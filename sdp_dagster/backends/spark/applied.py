"""The specs that the warehouse's tables last ran with. Needs no PySpark."""

from sdp_dagster.backends.spark.warehouse.state import stored_outputs
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.changes.plan import Version
from sdp_dagster.project.registry import Registry


def applied_version(registry: Registry) -> Version:
    warehouse = Stores(registry.project.warehouse, registry.project.spark_conf).warehouse
    warehouse.check_format()
    return Version({name: o.applied for name, o in stored_outputs(warehouse).items() if o.applied and o.delta_id})
