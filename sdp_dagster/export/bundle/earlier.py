"""What a new export keeps from the `databricks.yml` that it replaces, because a change would cost data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from sdp_dagster.export.folder import ExportError, Folder

FILE_NAME = "databricks.yml"
MARK = "# Written by `sdp-dagster export bundle`."
_IDENTITY = ("name", "catalog", "schema")


@dataclass(frozen=True)
class Earlier:
    """What the last export of a bundle has settled."""

    # The workspace keeps a bundle's state under its name.
    name: str | None = None
    # By target and resource key: the pipeline's name, and its default catalog and schema.
    pipelines: Mapping[str, Mapping[str, Mapping[str, str]]] = field(default_factory=dict)


def read_earlier(folder: Folder) -> Earlier:
    content = folder.earlier(FILE_NAME, MARK.encode())
    if content is None:
        return Earlier()
    try:
        document = yaml.load(content, yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader)
        pipelines = {
            name: {
                key: {setting: _unescaped(pipeline[setting]) for setting in _IDENTITY if setting in pipeline}
                for key, pipeline in (target or {}).get("resources", {}).get("pipelines", {}).items()
            }
            for name, target in document["targets"].items()
        }
        return Earlier(_unescaped(document["bundle"]["name"]), pipelines)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, RecursionError):
        raise ExportError(
            f"{folder.path / FILE_NAME} cannot be read as a bundle, so its name and default schemas cannot be kept.",
            "Restore it, or delete it if it has never been deployed.",
        ) from None


def _unescaped(text: str) -> str:
    return text.replace("$${", "${")
