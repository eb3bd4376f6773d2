"""Arguments that the commands share. `--help` imports this, so it stays light."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sdp_dagster.project.project import Overrides


class Backend(Enum):
    spark = "spark"
    databricks = "databricks"


class Mode(Enum):
    split = "split"
    combined = "combined"


class Layer(Enum):
    bronze = "bronze"
    silver = "silver"
    gold = "gold"


class SpecLayer(Enum):
    bronze = "bronze"
    silver = "silver"


def project_option(flag: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=help, metavar=metavar, show_default=False, rich_help_panel="Project")


ProjectPath = Annotated[
    Path, typer.Argument(metavar="PATH", help="A project folder, an sdp.yml or one onboarding file.")
]
Target = Annotated[str | None, project_option("--target", "A target of sdp.yml.", "NAME")]
Env = Annotated[str | None, project_option("--env", "The _{env} suffix. Default: the target's name, or dev.", "NAME")]
Variables = Annotated[list[str] | None, project_option("--var", "Fills {NAME} and ${NAME}. Repeatable.", "NAME=VALUE")]
Maps = Annotated[list[str] | None, project_option("--map", "Rewrites a path prefix. Repeatable.", "FROM=TO")]
BackendOption = Annotated[Backend | None, project_option("--backend", "Where tables are computed.")]
ModeOption = Annotated[Mode | None, project_option("--mode", "One layer at a time, or all together.")]
Warehouse = Annotated[
    str | None, project_option("--warehouse", "The folder of the Delta tables, or its s3a:// URL.", "DIR")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
LayerOnly = Annotated[SpecLayer | None, typer.Option("--layer", help="Only this layer's table.")]
Database = Annotated[str | None, typer.Option(help="[catalog.]schema of the DataflowSpec tables.", metavar="NAME")]
SqlWarehouse = Annotated[str | None, typer.Option(help="The SQL warehouse of a Databricks target.", metavar="ID")]


def pairs_of(values: list[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for value in values or ():
        left, equals, right = value.partition("=")
        if not equals or not left:
            raise typer.BadParameter(f"{value!r} needs a name, then = and a value.", param_hint=flag)
        pairs[left] = right
    return pairs


def overrides_of(
    target: Target, env: Env, var: Variables, maps: Maps, backend: BackendOption, mode: ModeOption, warehouse: Warehouse
) -> "Overrides":
    from sdp_dagster.project.project import Overrides

    variables, paths = pairs_of(var, "--var"), pairs_of(maps, "--map")
    return Overrides(
        target, env, variables, paths, backend.value if backend else None, mode.value if mode else None, warehouse
    )
