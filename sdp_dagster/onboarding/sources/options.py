"""Reader options and table properties: known names, valid values, and what only Databricks does."""

import codecs
import json
from collections.abc import Callable, Mapping
from zoneinfo import ZoneInfo

from sdp_dagster.onboarding.sources.option_names import (
    ANY_FILE,
    ANY_RECORDS,
    BY_FORMAT,
    DATABRICKS_OPTIONS,
    DELTA_OPTIONS,
    FILE_FORMATS,
    FIXED_FORMATS,
    FLAG_OPTIONS,
)
from sdp_dagster.project.diagnostics import closest, misspelling_of, quoted
from sdp_dagster.project.documents.block import Block, as_flag
from sdp_runtime.spec.formats.files import EVOLUTION_MODES, byte_count, moment
from sdp_runtime.spec.properties import DELTA_PROPERTIES, applies_locally
from sdp_runtime.spec.secrets import REFERENCE

_DATABRICKS_PROPERTIES = [
    "delta.tuneFileSizesForRewrites",
    "delta.targetFileSize",
    "delta.isolationLevel",
    "delta.parquet.compression.codec",
    "delta.universalFormat.enabledFormats",
    "delta.enableIcebergCompatV2",
    "delta.enableIcebergCompatV3",
]
_RESERVED_PROPERTIES = ("owner", "location", "provider", "comment", "external", "path")


def _at_least(minimum: int) -> Callable[[str], str]:
    def check(text: str) -> str:
        if int(text) < minimum:
            raise ValueError(text)
        return text

    return check


def _element_name(text: str) -> None:
    if set(text) & set("<>/ "):
        raise ValueError(text)


_VALUES: dict[str, tuple[Callable[[str], object], str]] = {
    "cloudfiles.maxfilespertrigger": (_at_least(1), "a whole number above 0"),
    "cloudfiles.maxbytespertrigger": (byte_count, "a size such as 10g"),
    # Spark also takes offsets and short names, which only it can judge.
    "timezone": (lambda name: "/" in name and ZoneInfo(name), "a time zone such as Europe/Berlin"),
    "rowtag": (_element_name, "an element's name without brackets or a path, such as order"),
    "avroschema": (json.loads, "an Avro schema as JSON text"),
    "skiprows": (_at_least(0), "a whole number"),
    "modifiedafter": (moment, "a time such as 2026-01-31T08:00:00"),
    "modifiedbefore": (moment, "a time such as 2026-01-31T08:00:00"),
    "encoding": (lambda name: b"a".decode(codecs.lookup(name).name, "ignore"), "an encoding such as UTF-8"),
    "charset": (lambda name: b"a".decode(codecs.lookup(name).name, "ignore"), "an encoding such as UTF-8"),
}
CHOICES = {
    "cloudfiles.format": FILE_FORMATS,
    "cloudfiles.schemaevolutionmode": EVOLUTION_MODES,
    "mode": ("PERMISSIVE", "DROPMALFORMED", "FAILFAST"),
}
_LOWER_FLAGS = {name.lower() for name in FLAG_OPTIONS}
_LOWER_DATABRICKS = {f"cloudfiles.{name.lower()}" for name in DATABRICKS_OPTIONS} | {"databricks.servicecredential"}


def reader_options(block: Block | None, source_format: str) -> dict[str, str]:
    """The options that have an effect, with flags and choices in one spelling."""
    if block is None:
        return {}
    options = block.as_options()
    refuse_references(block, options)
    data_format = next((v.lower() for k, v in options.items() if k.lower() == "cloudfiles.format"), "")
    for_files = ANY_FILE + ([] if data_format in FIXED_FORMATS else ANY_RECORDS) + BY_FORMAT.get(data_format, [])
    known = DELTA_OPTIONS if source_format == "delta" else for_files
    names = {name.lower() for name in known}
    checked = {}
    for key, value in options.items():
        if key.lower() in names:
            if (valid := _checked_value(block, key, value)) is not None:
                checked[key] = valid
        elif source_format == "cloudFiles" and key.lower() in _LOWER_DATABRICKS:
            checked[key] = value
            block.scope.diagnostics.note(
                "databricks-only", block.at(key), f'The option "{key}" has an effect only on Databricks.'
            )
        elif source_format == "delta" or data_format in BY_FORMAT:
            if key.startswith(("fs.", "dfs.")):
                checked[key] = value  # A file system's settings pass through to Hadoop.
            else:
                _unknown_option(block, key, known, "delta" if source_format == "delta" else data_format)
        else:
            checked[key] = value
    _check_format(block, data_format, checked)
    return checked


def _check_format(block: Block, data_format: str, checked: Mapping[str, str]) -> None:
    written = {key.lower(): key for key in block.members}
    if data_format == "xml" and not block.has(written.get("rowtag", "")):
        message = 'XML files need the reader option "rowTag".'
        block.error("missing-field", "rowTag", message, "Set it to the name of the element that is one row.")
    key = written.get("cloudfiles.schemaevolutionmode", "")
    if data_format in FIXED_FORMATS and checked.get(key, "none") != "none":
        message = f"Text and binary files have fixed columns, so the mode {checked[key]} does not apply."
        block.error("conflicting-settings", key, message, "Remove the option.")


def refuse_references(block: Block | None, options: Mapping[str, str]) -> None:
    """For a source or sink whose options take no secret, but for Auto Loader's file notifications."""
    for key, value in options.items():
        if block and REFERENCE.search(value) and key.lower() not in _LOWER_DATABRICKS:
            message = f'"{key}" cannot be a secret reference. Options of Kafka and of file notifications can.'
            block.error("bad-value", key, message, "Set it in `spark_conf`, or in a pipeline's `configuration`.")


def snapshot_options(block: Block | None, data_format: str) -> dict[str, str]:
    """Spark's batch reader takes them, which has neither Auto Loader's options nor a stream's."""
    options = block.as_options() if block else {}
    refuse_references(block, options)
    known = ["allowEmptySnapshots", "pathGlobFilter", "inferSchema", "enforceSchema", "mergeSchema", "timeZone"]
    known = [] if data_format == "delta" else known + [o for o in BY_FORMAT.get(data_format, []) if o != "skipRows"]
    checked = {}
    for key, value in options.items() if block else ():
        assert block is not None
        if key.lower() in map(str.lower, known) or key.startswith(("fs.", "dfs.")):
            if (valid := _checked_value(block, key, value)) is not None:
                checked[key] = valid
        else:
            _unknown_option(block, key, known, f"{data_format} snapshot")
    return checked


def _checked_value(block: Block, key: str, value: str) -> str | None:
    name = key.lower()
    if not value and name not in ("cloudfiles.partitioncolumns", "quote", "nullvalue", "emptyvalue"):
        return None
    if name in _LOWER_FLAGS:
        return str(block.flag(key)).lower() if as_flag(value) is not None else _invalid(block, key, "true or false")
    if name in CHOICES:
        return block.choice(key, CHOICES[name])
    if name in _VALUES:
        check, wanted = _VALUES[name]
        try:
            check(value)
        except (ValueError, LookupError, OSError, OverflowError, RecursionError):
            return _invalid(block, key, wanted)
    return value


def _invalid(block: Block, key: str, wanted: str) -> str | None:
    block.error("bad-value", key, f'"{key}" cannot be {quoted(block.text(key) or "")}.', f"Write {wanted}.")
    return None


def _unknown_option(block: Block, key: str, known: list[str], kind: str) -> None:
    bare = key.lower().removeprefix("cloudfiles.")
    twins = [name for name in known if name.lower().removeprefix("cloudfiles.") == bare]
    near = "cloudFiles.inferColumnTypes" if bare == "inferschema" else next(iter(twins), closest(key, known, 0.8))
    near = near.removeprefix("cloudFiles.") if near and block.from_sql else near
    fix = f'Rename it to "{near}".' if near else "Remove it."
    block.warning("unknown-field", key, f"{quoted(key)} is not an option of a {kind} source, and has no effect.", fix)


def table_properties(block: Block | None) -> dict[str, str]:
    if block is None:
        return {}
    properties = block.as_options()
    for key, value in properties.items():
        if key == "pipelines.reset.allowed":
            properties[key] = str(block.flag(key)).lower() if value else "true"
        elif key.lower() in _RESERVED_PROPERTIES:
            block.error("bad-value", key, f'Spark reserves the table property "{key}".', "Give it another name.")
        elif misspelling_of(key, ["pipelines.reset.allowed"], 0.9):
            fix = 'Rename it to "pipelines.reset.allowed".'
            block.warning("unknown-field", key, f"{quoted(key)} would not protect the table from a full refresh.", fix)
        elif key.startswith("pipelines.") or key.lower() in map(str.lower, _DATABRICKS_PROPERTIES):
            block.scope.diagnostics.note(
                "databricks-only", block.at(key), f'The table property "{key}" has an effect only on Databricks.'
            )
        elif not applies_locally(key):
            near = closest(key, [*DELTA_PROPERTIES, *_DATABRICKS_PROPERTIES], 0.85)
            fix = f'Rename it to "{near}".' if near else "Remove it, unless Databricks knows it."
            block.warning("unknown-field", key, f"Delta does not know {quoted(key)}, so it is left out on Spark.", fix)
    return properties
