"""One descriptor for each source format."""

from sdp_runtime.spec.formats.base import SourceFormat
from sdp_runtime.spec.formats.delta import Delta
from sdp_runtime.spec.formats.files import CloudFiles
from sdp_runtime.spec.formats.kafka import EventHubs, Kafka
from sdp_runtime.spec.formats.snapshots import Snapshots
from sdp_runtime.spec.model import Endpoint

SOURCE_FORMATS: dict[str, SourceFormat] = {
    each.name: each
    for each in (CloudFiles("cloudFiles"), Delta("delta"), Kafka("kafka"), EventHubs("eventhub"), Snapshots("snapshot"))
}
SINK_FORMATS = tuple(name for name, each in SOURCE_FORMATS.items() if each.delivery)


def format_of(endpoint: Endpoint) -> SourceFormat:
    """A name that is not listed belongs to a hook of the user's."""
    return SOURCE_FORMATS.get(endpoint.format) or SourceFormat(endpoint.format)
