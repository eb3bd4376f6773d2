"""The models of `sdp.yml`."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from sdp_dagster.project.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.limits import MAX_SETTINGS
from sdp_dagster.project.settings.backends import BackendName
from sdp_dagster.project.settings.base import Listed, Lower, Model
from sdp_dagster.project.settings.pipelines import PipelineSettings, without_session_settings
from sdp_runtime.spec import Layer, Location, Mode

_CRON_WORDS = ("@hourly", "@daily", "@weekly", "@monthly")


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError):
        raise ValueError("it should be a time zone such as UTC or Europe/Berlin") from None
    return name


def _cron(text: str) -> str:
    try:
        if text not in _CRON_WORDS and (len(text.split()) != 5 or not next(CronSim(text, datetime.now()), None)):
            raise CronSimError
    except CronSimError:
        raise ValueError("it should be a cron expression of five fields") from None
    return text


def _owner(text: str) -> str:
    if not re.fullmatch(r"team:\w+|[\w.%+-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}", text, re.ASCII):
        raise ValueError("it should be an email address, or team:name in letters, digits and underscores")
    return text


def _all_or_some(value: Any) -> Any:
    return {"true": ["*"], "false": []}.get(value.strip().lower(), [value]) if isinstance(value, str) else value


_PipelineIds = Annotated[
    dict[Literal["bronze", "silver", "gold", "combined"], str],
    BeforeValidator(lambda value: {"combined": value} if isinstance(value, str) else value),
]


class Target(Model):
    env: str | None = None
    backend: Annotated[BackendName, Lower] = "spark"
    warehouse: str = ".sdp/warehouse"
    paths: dict[str, str] = {}
    variables: dict[str, str] = {}
    pipeline_mode: Annotated[Mode, Lower] = "split"
    external_writes: bool = False
    ignore_access_policies: bool = False
    master: str | None = None
    spark_conf: Annotated[dict[str, str], AfterValidator(without_session_settings)] = {}
    catalog: str | None = None
    host: str | None = None
    profile: str | None = None
    workspace_folder: str | None = None
    pipeline_prefix: str | None = None
    pipeline: PipelineSettings = PipelineSettings()
    pipeline_ids: dict[str, _PipelineIds] = {}
    # Group names, or `*`.
    observe_only: Annotated[list[str], BeforeValidator(_all_or_some)] = []
    timeout_minutes: float = Field(default=360, gt=0)
    poll_seconds: float = Field(default=5, gt=0, le=600)
    sql_warehouse_id: str | None = None


def _duration(value: Any) -> timedelta:
    match = re.fullmatch(r"(\d{1,5})\s*([mhd])", value.strip()) if isinstance(value, str) else None
    if not match or not int(match[1]):
        raise ValueError("it should be a time such as 90m, 6h or 2d")
    return timedelta(minutes=int(match[1]) * {"m": 1, "h": 60, "d": 1440}[match[2]])


def _limit(text: str) -> str:
    if not re.fullmatch(r"\d{1,18}|(100|\d{1,2}(\.\d{1,9})?) ?%", text, re.ASCII):
        raise ValueError("it should be a share such as 2% or a number of rows")
    return text.replace(" ", "")


class Freshness(Model):
    fail_after: Annotated[timedelta, BeforeValidator(_duration)]
    warn_after: Annotated[timedelta, BeforeValidator(_duration)] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "Freshness":
        if self.warn_after and self.warn_after >= self.fail_after:
            raise ValueError("warn_after should be shorter than fail_after")
        return self


class Tolerance(Model):
    warn_above: Annotated[str, AfterValidator(_limit)] = "0"
    error_above: Annotated[str, AfterValidator(_limit)] | None = None


class Sensors(Model):
    onboarding_seconds: int = Field(default=10, ge=1)
    files_seconds: int = Field(default=60, ge=1)


class Scheduled(Model):
    schedule: Annotated[str, AfterValidator(_cron)] | None = None


class Layers(Model):
    bronze: Scheduled = Scheduled()
    silver: Scheduled = Scheduled()
    gold: Scheduled = Scheduled()


class GroupHooks(Model):
    bronze_custom_transform_func: str | None = None
    silver_custom_transform_func: str | None = None
    bronze_next_snapshot_and_version: str | None = None
    silver_next_snapshot_and_version: str | None = None


class ProjectHooks(GroupHooks):
    source_formats: dict[str, str] = {}


class Group(Scheduled):
    hooks: GroupHooks = GroupHooks()
    domain: str | None = None
    freshness: Freshness | None = None
    pipeline_mode: Annotated[Mode | None, Lower] = None
    owners: Annotated[list[Annotated[str, AfterValidator(_owner)]], Listed] = []
    pipeline: PipelineSettings = PipelineSettings()


class DataflowSpec(Model):
    asset: bool = False
    database: str | None = None
    bronze_table: str = "bronze_dataflowspec"
    silver_table: str = "silver_dataflowspec"
    bronze_path: str | None = None
    silver_path: str | None = None
    overwrite: bool = False
    version: str = "v1"
    author: str = "sdp-dagster"


class SqlFiles(Model):
    files: Annotated[list[str], Listed, Field(min_length=1)]
    group: str = Field(min_length=1, max_length=255)
    # For names that lack them.
    catalog: str | None = None
    schema_: str | None = Field(default=None, alias="schema")
    layer: Annotated[Layer | None, Lower] = None


class Settings(Model):
    onboarding: Annotated[list[str], Listed] = []
    sql: Annotated[list[SqlFiles], Listed] = []
    conventions: Annotated[Literal["medallion"] | None, Lower] = None
    default_target: str | None = None
    variables: dict[str, str] = {}
    sdp_meta_schema: str | None = None
    dlt_meta_schema: str | None = None
    ansi: bool = False
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    targets: dict[str, Target] = {}
    groups: dict[str, Group] = {}
    layers: Layers = Layers()
    hooks: ProjectHooks = ProjectHooks()
    # By table and rule.
    tolerances: dict[str, dict[str, Tolerance]] = {}
    sensors: Sensors = Sensors()
    keep_last_good: bool = False
    dataflowspec: DataflowSpec = DataflowSpec()


class SettingsFile:
    def __init__(self, view: FileSystem, path: Path | None, diagnostics: Diagnostics) -> None:
        self.path = path
        self._diagnostics = diagnostics
        root = read_document(view, path, diagnostics, most=MAX_SETTINGS) if path else Node(None, Location())
        self.readable = root is not None
        self._root = root or Node(None, Location(str(path)))
        self.settings = self._validated()

    def at(self, *keys: str | int) -> Location:
        """The line of a setting, or of the nearest one above it."""
        node = self._root
        for key in keys:
            if isinstance(node.value, dict) and key in node.value:
                node = node.value[str(key)]
            elif isinstance(node.value, list) and isinstance(key, int):
                node = node.value[key]
        return node.at

    def has(self, key: str) -> bool:
        """Also if its value is not valid."""
        return isinstance(self._root.value, dict) and bool(key in self._root.value and self._root.value[key].value)

    def _validated(self) -> Settings:
        data = _without_nulls(self._root.plain() or {})
        if not isinstance(data, dict):
            self._diagnostics.error("bad-value", self.at(), "sdp.yml is not a map.", "Start with `onboarding:`.")
            return Settings()
        removed: set[tuple[str | int, ...]] = set()
        while True:
            try:
                return Settings.model_validate(data)
            except ValidationError as invalid:
                # Go on without the bad settings, so that the other files are checked too.
                errors = invalid.errors()
                for error in (error for error in errors if error["loc"] not in removed):
                    self._report(error["loc"], error["type"], error["msg"])
                removed.update(error["loc"] for error in errors)
                for holder, name in [_holder(data, error["loc"]) for error in errors]:
                    holder.pop(name, None)

    def _report(self, keys: tuple[str | int, ...], kind: str, message: str) -> None:
        name = quoted(".".join(str(key) for key in keys if key != "[key]"))
        if kind == "extra_forbidden":
            known = [field.alias or name for name, field in _model_at(keys[:-1]).model_fields.items()]
            near = closest(str(keys[-1]), known)
            fix = f'Rename it to "{near}".' if near else f"The settings here are: {', '.join(known)}."
            self._diagnostics.error("unknown-field", self.at(*keys), f"{name} is not a setting.", fix)
        else:
            cause = "it should be a map" if kind == "model_type" else message.removeprefix("Value error, ")
            cause = "it is missing" if kind == "missing" else cause.replace("Input should", "it should")
            fix = "Write `files` and `group` for each entry." if keys[0] == "sql" and len(keys) == 2 else "Correct it."
            self._diagnostics.error("bad-value", self.at(*keys), f"{name} is not valid: {cause}.", fix)


def _model_at(keys: tuple[str | int, ...]) -> type[BaseModel]:
    model: type[BaseModel] = Settings
    rest = [key for key in keys if isinstance(key, str)]
    while rest:
        kind: Any = model.model_fields[rest.pop(0)].annotation
        while get_origin(kind) is dict:
            kind = get_args(kind)[1]
            rest.pop(0)
        while get_args(kind):
            kind = next(argument for argument in reversed(get_args(kind)) if argument is not type(None))
        model = kind
    return model


def _without_nulls(value: Any, named: bool = False) -> Any:
    """A setting with no value is absent. A target or group with none has its defaults."""
    if not isinstance(value, dict):
        return value
    return {
        key: {} if item is None else _without_nulls(item, key in ("targets", "groups") and not named)
        for key, item in value.items()
        if item is not None or named
    }


def _holder(data: dict[str, Any], keys: tuple[str | int, ...]) -> tuple[dict[str, Any], str]:
    """The innermost map on the way to a setting, and its key."""
    name, *rest = (str(key) for key in keys)
    while rest and isinstance(data.get(name), dict) and rest[0] in data[name]:
        data, name = data[name], rest.pop(0)
    return data, name
