"""Turns sources and sinks into the forms that SDP-META reads from its tables."""

from typing import Any

from sdp_dagster.dataflowspec.extras import Extras
from sdp_dagster.dataflowspec.layout import EXTRAS, as_json, conjunction, present
from sdp_dagster.onboarding.fields import EVENTHUB_KEYS, SERVER_SECRET_KEYS, STORE_SECRET_KEYS
from sdp_dagster.onboarding.sources.kafka import STORES, is_hub, role_of
from sdp_dagster.project.settings.paths import is_remote
from sdp_runtime.spec import Endpoint, FileMetadata, Sink, Source, StoragePath
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.formats.kafka import SERVERS, Kafka
from sdp_runtime.spec.secrets import REFERENCE

# These keys mean something to SDP-META in `sourceDetails`. A source's own keys of these names get a prefix.
_RESERVED = ("path", "catalog", "source_metadata")
OWN_DETAIL = f"{EXTRAS}."


class Endpoints:
    """Writes the paths, sources and sinks of one row, and notes their original spellings in its extras."""

    def __init__(self, extras: Extras, on_databricks: bool) -> None:
        self._extras = extras
        self._on_databricks = on_databricks

    def path(self, path: StoragePath | None) -> str | None:
        """The path to store. It must be absolute, and on Databricks also rewritten, since SDP-META does neither."""
        if path is None:
            return None
        absolute = is_remote(path.written) or path.written.startswith("/")
        if (absolute and not self._on_databricks) or path.resolved == path.written.rstrip("/"):
            return path.written
        self._extras.paths[path.resolved] = path.written
        return path.resolved

    def source(self, source: Source) -> tuple[dict[str, str], dict[str, str]]:
        """Its details and its reader options."""
        kind = format_of(source)
        if isinstance(kind, Kafka):
            details, options = self._connection(source)
            # SDP-META reads no other client option from the details.
            moved = [] if is_hub(source) else ["subscribe", SERVERS]
            moved += STORES if has_both_stores(source) else ()
            return details | {key: options.pop(key) for key in moved if key in options}, options
        database, _, table = (source.table or "").rpartition(".")
        found = {
            "path": self.path(source.path),
            "source_database": database,
            "source_table": table,
            "source_metadata": source.metadata and as_json(_metadata(source.metadata)),
            "snapshot_format": source.data_format if kind.gives_snapshots else None,
        }
        # A connector's options say where the source is, and a row without details would have no bronze table.
        details, options = (
            (dict(source.options), {}) if kind.connector else (dict(source.details), dict(source.options))
        )
        own = {OWN_DETAIL + key if key in _RESERVED else key: value for key, value in details.items()}
        return present(found) | own, options

    def sink(self, sink: Sink) -> dict[str, Any]:
        if isinstance(format_of(sink), Kafka):
            names, options = self._connection(sink)
        else:
            names, options = present({"path": self.path(sink.path), "tablename": sink.table}), dict(sink.options)
        where = "".join(sink.where)
        if len(sink.where) > 1:
            where = conjunction(sink.where)
            self._extras.filters[where] = list(sink.where)
        stored = {"name": sink.name, "format": sink.format, "options": as_json(names | options)}
        return stored | present({"select_exp": sink.select, "where_clause": where})

    def _connection(self, endpoint: Endpoint) -> tuple[dict[str, str], dict[str, str]]:
        """The keys that name a hub or a secret, and the other options."""
        options = {**endpoint.options, **{key: self.path(path) or "" for key, path in endpoint.option_paths.items()}}
        names = {key: options.pop(key) for key in EVENTHUB_KEYS if key in options}
        for option, keys in named_secrets(endpoint).items():
            if match := REFERENCE.fullmatch(options.get(option, "")):
                names |= dict(zip(keys, match.groups(), strict=True))
                del options[option]
        return names, options


def named_secrets(endpoint: Endpoint) -> dict[str, tuple[str, ...]]:
    """The options whose secret SDP-META can look up, each with the two keys that name its scope and its key."""
    if is_hub(endpoint):
        return {"eventhub.accessKey": EVENTHUB_KEYS[4:]}
    return {SERVERS: SERVER_SECRET_KEYS[role_of(endpoint)], **STORE_SECRET_KEYS}


def has_both_stores(endpoint: Endpoint) -> bool:
    """Whether it has a truststore and a keystore with passwords. SDP-META looks up both passwords or neither."""
    passwords = (REFERENCE.fullmatch(endpoint.options.get(option, "")) for option in STORE_SECRET_KEYS)
    return not is_hub(endpoint) and set(STORES) <= endpoint.option_paths.keys() and all(passwords)


def _metadata(metadata: FileMetadata) -> dict[str, Any]:
    found: dict[str, Any] = {"select_metadata_cols": dict(metadata.columns)}
    if metadata.struct_name == "_metadata":
        found["include_autoloader_metadata_column"] = "false"
    elif metadata.struct_name:
        found |= {"include_autoloader_metadata_column": "true", "autoloader_metadata_col_name": metadata.struct_name}
    return present(found)
