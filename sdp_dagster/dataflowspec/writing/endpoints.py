"""Sources and sinks, in the forms that SDP-META's reader takes."""

from typing import Any

from sdp_dagster.dataflowspec.extras import Extras
from sdp_dagster.dataflowspec.layout import EXTRAS, as_json, conjunction, present
from sdp_dagster.onboarding.fields import EVENTHUB_KEYS, SERVER_SECRET_KEYS, STORE_SECRET_KEYS
from sdp_dagster.project.settings.paths import is_remote
from sdp_runtime.spec import Endpoint, FileMetadata, Sink, Source, StoragePath
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.formats.kafka import SERVERS
from sdp_runtime.spec.secrets import REFERENCE

STORES = ("kafka.ssl.truststore.location", "kafka.ssl.keystore.location")
# A hook may be given details under names that mean something else in `sourceDetails`.
_RESERVED = ("path", "catalog", "source_metadata")
OWN_DETAIL = f"{EXTRAS}."


class Endpoints:
    def __init__(self, extras: Extras, on_databricks: bool) -> None:
        self._extras = extras
        self._on_databricks = on_databricks

    def path(self, path: StoragePath | None) -> str | None:
        """A table has no folder for a relative path to start at, and SDP-META knows no rewrites."""
        if path is None:
            return None
        absolute = is_remote(path.written) or path.written.startswith("/")
        if (absolute and not self._on_databricks) or path.resolved == path.written.rstrip("/"):
            return path.written
        self._extras.paths[path.resolved] = path.written
        return path.resolved

    def source(self, source: Source) -> tuple[dict[str, str], dict[str, str]]:
        """Its details and its reader options."""
        if format_of(source).is_topic:
            details, options = self._connection(source, "source")
            # SDP-META reads no other client option from the details.
            moved = [*(("subscribe", SERVERS) if source.format == "kafka" else ())]
            moved += STORES if has_both_stores(source) else ()
            return details | {key: options.pop(key) for key in moved if key in options}, options
        database, _, table = (source.table or "").rpartition(".")
        found = {
            "path": self.path(source.path),
            "source_database": database,
            "source_table": table,
            "source_metadata": source.metadata and as_json(_metadata(source.metadata)),
            "snapshot_format": source.data_format if format_of(source).gives_snapshots else None,
        }
        own = {OWN_DETAIL + key if key in _RESERVED else key: value for key, value in source.details.items()}
        return present(found) | own, dict(source.options)

    def sink(self, sink: Sink) -> dict[str, Any]:
        if format_of(sink).is_topic:
            names, options = self._connection(sink, "sink")
        else:
            names, options = present({"path": self.path(sink.path), "tablename": sink.table}), dict(sink.options)
        where = "".join(sink.where)
        if len(sink.where) > 1:
            where = conjunction(sink.where)
            self._extras.filters[where] = list(sink.where)
        stored = {"name": sink.name, "format": sink.format, "options": as_json(names | options)}
        return stored | present({"select_exp": sink.select, "where_clause": where})

    def _connection(self, endpoint: Endpoint, role: str) -> tuple[dict[str, str], dict[str, str]]:
        """The keys that name a hub or a secret, and the other options."""
        options = {**endpoint.options, **{key: self.path(path) or "" for key, path in endpoint.option_paths.items()}}
        names = {key: options.pop(key) for key in EVENTHUB_KEYS if key in options}
        for option, keys in named_secrets(endpoint, role).items():
            if match := REFERENCE.fullmatch(options.get(option, "")):
                names |= dict(zip(keys, match.groups(), strict=True))
                del options[option]
        return names, options


def named_secrets(endpoint: Endpoint, role: str) -> dict[str, tuple[str, ...]]:
    """The options whose secret the format can name, and the keys for its scope and key."""
    if endpoint.format == "eventhub":
        return {"eventhub.accessKey": EVENTHUB_KEYS[4:]}
    return {SERVERS: SERVER_SECRET_KEYS[role], **STORE_SECRET_KEYS}


def has_both_stores(endpoint: Endpoint) -> bool:
    """Only then does SDP-META look up their passwords, and then it insists on both."""
    passwords = (REFERENCE.fullmatch(endpoint.options.get(option, "")) for option in STORE_SECRET_KEYS)
    return endpoint.format == "kafka" and set(STORES) <= endpoint.option_paths.keys() and all(passwords)


def _metadata(metadata: FileMetadata) -> dict[str, Any]:
    found: dict[str, Any] = {"select_metadata_cols": dict(metadata.columns)}
    if metadata.struct_name == "_metadata":
        found["include_autoloader_metadata_column"] = "false"
    elif metadata.struct_name:
        found |= {"include_autoloader_metadata_column": "true", "autoloader_metadata_col_name": metadata.struct_name}
    return present(found)
