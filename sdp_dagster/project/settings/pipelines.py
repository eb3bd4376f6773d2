"""The settings of a Lakeflow pipeline in `sdp.yml`, under the names of Databricks' API."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, model_validator

from sdp_dagster.project.settings.base import Listed, Lower, Model, Upper
from sdp_runtime.spec.secrets import written_credentials

ANSI = "spark.sql.ansi.enabled"
TIMEZONE = "spark.sql.session.timeZone"
DROP_INACTIVE = "pipelines.dropInactiveTables"
Alert = Literal["on-update-success", "on-update-failure", "on-update-fatal-failure", "on-flow-failure"]


def without_session_settings(conf: dict[str, str]) -> dict[str, str]:
    if {ANSI, TIMEZONE} & conf.keys():
        raise ValueError("ANSI mode and the time zone are set with `ansi` and `timezone`")
    return conf


def _harmless(conf: dict[str, str]) -> dict[str, str]:
    if conf.get(DROP_INACTIVE, "").lower() == "true":
        raise ValueError(f"with {DROP_INACTIVE}, a table that leaves the files would be dropped")
    for key, value in conf.items():
        if written_credentials(key, value):
            raise ValueError(f"{key} would be uploaded, so it should be {{{{secrets/SCOPE/KEY}}}}")
    return conf


def _own_tags(tags: dict[str, str]) -> dict[str, str]:
    if ours := tags.keys() & {"sdp_dagster", "sdp_group", "sdp_layer"}:
        raise ValueError(f"the tag {min(ours)} is set by sdp-dagster")
    return tags


def _typed(value: Any) -> Any:
    """Files are read as text, and the API wants its numbers and flags as such."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, str) and value.isascii() and value.removeprefix("-").isdigit():
        return int(value)
    return {"true": True, "false": False}.get(value, value)


def _identity(value: Any) -> Any:
    return {"user_name" if "@" in value else "service_principal_name": value} if isinstance(value, str) else value


_Attributes = Annotated[dict[str, Any], AfterValidator(_typed)]
_Conf = Annotated[dict[str, str], AfterValidator(without_session_settings), AfterValidator(_harmless)]


class Autoscale(Model):
    min_workers: int
    max_workers: int
    mode: Annotated[Literal["ENHANCED", "LEGACY"] | None, Upper] = None


class Cluster(Model):
    label: str = "default"
    num_workers: int | None = None
    autoscale: Autoscale | None = None
    node_type_id: str | None = None
    driver_node_type_id: str | None = None
    instance_pool_id: str | None = None
    driver_instance_pool_id: str | None = None
    policy_id: str | None = None
    apply_policy_default_values: bool | None = None
    enable_local_disk_encryption: bool | None = None
    spark_conf: _Conf | None = None
    spark_env_vars: dict[str, str] | None = None
    custom_tags: dict[str, str] | None = None
    ssh_public_keys: list[str] | None = None
    init_scripts: list[_Attributes] | None = None
    cluster_log_conf: _Attributes | None = None
    aws_attributes: _Attributes | None = None
    azure_attributes: _Attributes | None = None
    gcp_attributes: _Attributes | None = None


class Notification(Model):
    email_recipients: Annotated[list[str], Listed]
    alerts: Annotated[list[Annotated[Alert, Lower]], Listed] = ["on-update-failure"]


class RunAs(Model):
    user_name: str | None = None
    service_principal_name: str | None = None

    @model_validator(mode="after")
    def _one(self) -> "RunAs":
        if bool(self.user_name) == bool(self.service_principal_name) or " " in (self.service_principal_name or ""):
            raise ValueError("it should be a user's email address or a service principal's application id")
        return self


class Environment(Model):
    dependencies: Annotated[list[str], Listed]


class LayerSettings(Model):
    serverless: bool | None = None
    clusters: Annotated[list[Cluster] | None, Listed] = None
    photon: bool | None = None
    channel: Annotated[Literal["CURRENT", "PREVIEW"] | None, Upper] = None
    development: bool | None = None
    run_as: Annotated[RunAs | None, BeforeValidator(_identity)] = None
    notifications: Annotated[list[Notification] | None, Listed] = None
    budget_policy_id: str | None = None
    environment: Environment | None = None
    configuration: _Conf | None = None
    tags: Annotated[dict[str, str], AfterValidator(_own_tags)] | None = None

    @model_validator(mode="after")
    def _one_kind_of_compute(self) -> "LayerSettings":
        if self.serverless and self.clusters:
            raise ValueError("a serverless pipeline has no clusters")
        return self


class PipelineSettings(LayerSettings):
    bronze: LayerSettings | None = None
    silver: LayerSettings | None = None
    gold: LayerSettings | None = None

    @property
    def layers(self) -> list[str]:
        """Those with settings of their own."""
        return [name for name in ("bronze", "silver", "gold") if getattr(self, name)]
