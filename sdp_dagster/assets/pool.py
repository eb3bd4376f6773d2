"""The Dagster pool in which the steps that write to one bucket's warehouse queue."""

import re

from sdp_dagster.project.project import Project


def warehouse_pool(project: Project) -> str | None:
    if not project.capabilities.uses_warehouse or not isinstance(project.warehouse, str):
        return None
    return "sdp_" + re.sub(r"\W", "_", project.warehouse.partition("://")[2])
