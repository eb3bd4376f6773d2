"""Where tables are computed. Every backend has the one interface in `base`."""

from sdp_dagster.backends.base import Backend
from sdp_dagster.onboarding.registry import Registry
from sdp_runtime.engine.errors import EngineError


def backend_for(registry: Registry) -> Backend:
    if registry.project.backend != "spark":
        raise EngineError(
            f"The backend {registry.project.backend} is not supported yet.",
            "Use a target with `backend: spark`, or pass --backend spark.",
        )
    # Only a run pays for importing PySpark.
    from sdp_dagster.backends.spark.backend import SparkBackend

    return SparkBackend(registry)
