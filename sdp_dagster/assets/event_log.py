"""Keeps working a dagster.yaml whose `event_log_storage` names this module."""

import os
from typing import Any

import dagster as dg

# Dagster's documentation gives this path for dagster.yaml.
from dagster._core.storage.event_log import SqliteEventLogStorage


class EventLog(SqliteEventLogStorage):
    """Dagster's own SQLite storage, in its usual place in the instance's folder, `home`."""

    @classmethod
    def config_type(cls) -> Any:
        return {"home": dg.StringSource}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        folder = os.path.join(config_value["home"], "history", "runs")
        return SqliteEventLogStorage.from_config_value(inst_data, {"base_dir": folder})
