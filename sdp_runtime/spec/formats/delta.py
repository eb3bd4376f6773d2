"""Delta tables as a source or a sink."""

from sdp_runtime.spec.formats.base import SourceFormat


class Delta(SourceFormat):
    """A Delta table, by its name or its path."""

    delivery = "exactly once"
