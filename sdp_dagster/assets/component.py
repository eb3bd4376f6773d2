"""A project as a Dagster component, for `defs.yaml`."""

from typing import Literal

import dagster as dg

from sdp_dagster.assets.factory import build_definitions
from sdp_dagster.assets.scaffolder import SdpScaffolder
from sdp_dagster.assets.translator import SdpTranslator
from sdp_dagster.project.registry import load_registry
from sdp_dagster.project.settings.paths import anchored


@dg.scaffold_with(SdpScaffolder)
class SdpComponent(dg.Component, dg.Resolvable, dg.Model, SdpTranslator):
    """SDP-META onboarding files as assets. Relative paths start at the folder of `defs.yaml`.

    A subclass can override `get_asset_spec`.
    """

    project: str
    target: str | None = None
    env: str | None = None
    variables: dict[str, str] | None = None
    paths: dict[str, str] | None = None
    backend: Literal["spark", "databricks"] | None = None
    mode: Literal["split", "combined"] | None = None
    warehouse: str | None = None
    prefix: str = ""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        # A component that is written in Python is loaded from its file.
        here = context.path.parent if context.path.is_file() else context.path
        registry = load_registry(
            here / self.project,
            target=self.target,
            env=self.env,
            variables=self.variables,
            paths={prefix: anchored(path, here) for prefix, path in (self.paths or {}).items()},
            backend=self.backend,
            mode=self.mode,
            warehouse=anchored(self.warehouse, here) if self.warehouse else None,
        )
        # The code location has other assets too, so its executor is not ours to choose.
        return build_definitions(registry, translator=self, prefix=self.prefix, executor=None)
