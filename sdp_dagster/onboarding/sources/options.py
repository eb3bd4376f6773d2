"""Checks the names and values of reader options and table properties, and notes what only Databricks uses."""

import codecs
import json
from collections.abc import Callable, Collection, Mapping
from functools import partial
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
from sdp_dagster.project.diagnostics import closest, quoted
from sdp_dagster.project.reading.block import FLAG_WORDS, Block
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


def _at_least(minimum: int, text: str) -> None:
    if int(text) < minimum:
        raise ValueError(text)


def _element_name(text: str) -> None:
    if set(text) & set("<>/ "):
        raise ValueError(text)


_LOWER_FLAGS = {name.lower() for name in FLAG_OPTIONS}
# For each option, a function that raises on a bad value, and what to write instead.
_VALUES: dict[str, tuple[Callable[[str], object], str]] = {
    **dict.fromkeys(_LOWER_FLAGS, (lambda text: FLAG_WORDS[text.lower()], "true or false")),
    "cloudfiles.maxfilespertrigger": (partial(_at_least, 1), "a whole number above 0"),
    "cloudfiles.maxbytespertrigger": (byte_count, "a size such as 10g"),
    # Spark also takes offsets and short names, which only it can judge.
    "timezone": (lambda name: "/" in name and ZoneInfo(name), "a time zone such as Europe/Berlin"),
    "rowtag": (_element_name, "an element's name without brackets or a path, such as order"),
    "avroschema": (json.loads, "an Avro schema as JSON text"),
    "skiprows": (partial(_at_least, 0), "a whole number"),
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
_LOWER_DATABRICKS = {f"cloudfiles.{name.lower()}" for name in DATABRICKS_OPTIONS} | {"databricks.servicecredential"}


def delta_options(block: Block | None) -> dict[str, str]:
    return _known_options(block, DELTA_OPTIONS, "delta") if block else {}


def snapshot_options(block: Block | None, data_format: str) -> dict[str, str]:
    """Spark's batch reader reads snapshots, and it has neither Auto Loader's options nor those of a stream."""
    known = ["allowEmptySnapshots", "pathGlobFilter", "inferSchema", "enforceSchema", "mergeSchema", "timeZone"]
    known = [] if data_format == "delta" else known + [o for o in BY_FORMAT.get(data_format, []) if o != "skipRows"]
    return _known_options(block, known, f"{data_format} snapshot") if block else {}


def file_options(block: Block | None) -> dict[str, str]:
    if block is None:
        return {}
    written = {key.lower(): key for key in block.members}
    data_format = (block.text(written.get("cloudfiles.format", "")) or "").lower()
    known = ANY_FILE + ([] if data_format in FIXED_FORMATS else ANY_RECORDS) + BY_FORMAT.get(data_format, [])
    # Without a valid format, which is an error of its own, the other options cannot be judged.
    options = _known_options(block, known, data_format, _LOWER_DATABRICKS if data_format in BY_FORMAT else written)
    for key in (key for key in options if key.lower() in _LOWER_DATABRICKS):
        note_databricks_only(block, key)
    if data_format == "xml" and not block.has(written.get("rowtag", "")):
        message = 'XML files need the reader option "rowTag".'
        block.error("missing-field", "rowTag", message, "Set it to the name of the element that is one row.")
    key = written.get("cloudfiles.schemaevolutionmode", "")
    is_variant = written.get("singlevariantcolumn") in options
    if (data_format in FIXED_FORMATS or is_variant) and options.get(key, "none") != "none":
        what = "`singleVariantColumn` gives" if is_variant else "Text and binary files have"
        message = f"{what} fixed columns, so the mode {options[key]} does not apply."
        block.error("conflicting-settings", key, message, "Remove the option.")
    for key in (key for key in options if is_variant and key.lower().endswith("rescueddatacolumn")):
        message = "`singleVariantColumn` keeps each record whole, so nothing is rescued."
        block.warning("no-effect", key, message, "Remove the option.")
    return options


def _known_options(block: Block, known: list[str], kind: str, unchecked: Collection[str] = ()) -> dict[str, str]:
    """The options that have an effect, with flags and choices in one spelling. The others get a warning."""
    written, options, names = block.as_options(), {}, {name.lower() for name in known}
    refuse_references(block, written)
    for key, value in written.items():
        if key.lower() in names:
            if (valid := _checked_value(block, key, value)) is not None:
                options[key] = valid
        # The settings of a file system go to Hadoop as they are.
        elif key.lower() in unchecked or key.startswith(("fs.", "dfs.")):
            options[key] = value
        else:
            _unknown_option(block, key, known, kind)
    return options


def note_databricks_only(block: Block, key: str, what: str = "option") -> None:
    message = f'The {what} "{key}" has an effect only on Databricks.'
    block.scope.diagnostics.note("databricks-only", block.at(key), message)


def refuse_references(block: Block, options: Mapping[str, str]) -> None:
    """Nothing looks up a secret for files or Delta tables, except for Auto Loader's file notifications."""
    for key, value in options.items():
        if REFERENCE.search(value) and key.lower() not in _LOWER_DATABRICKS:
            message = f'"{key}" cannot be a secret reference. Options of Kafka and of file notifications can.'
            block.error("bad-value", key, message, "Set it in `spark_conf`, or in a pipeline's `configuration`.")


def _checked_value(block: Block, key: str, value: str) -> str | None:
    name = key.lower()
    if not value and name not in ("cloudfiles.partitioncolumns", "quote", "nullvalue", "emptyvalue"):
        return None
    if name in CHOICES:
        return block.choice(key, CHOICES[name])
    if name in _VALUES:
        check, wanted = _VALUES[name]
        try:
            check(value)
        except (ValueError, LookupError, OSError, OverflowError, RecursionError):
            block.error("bad-value", key, f'"{key}" cannot be {quoted(value)}.', f"Write {wanted}.")
            return None
    return str(FLAG_WORDS[value.lower()]).lower() if name in _LOWER_FLAGS else value


def _unknown_option(block: Block, key: str, known: list[str], kind: str) -> None:
    bare = key.lower().removeprefix("cloudfiles.")
    twins = [name for name in known if name.lower().removeprefix("cloudfiles.") == bare]
    near = "cloudFiles.inferColumnTypes" if bare == "inferschema" else next(iter(twins), closest(key, known, 0.8))
    near = near.removeprefix("cloudFiles.") if near and block.from_sql else near
    fix = f'Rename it to "{near}".' if near else "Remove it."
    block.warning("unknown-field", key, f"{quoted(key)} is not an option of a {kind} source, and has no effect.", fix)
    block.misspelt(key, near or "")


def table_properties(block: Block | None) -> dict[str, str]:
    if block is None:
        return {}
    properties = block.as_options()
    for key, value in properties.items():
        if key == "pipelines.reset.allowed":
            properties[key] = str(block.flag(key)).lower() if value else "true"
        elif key.lower() in _RESERVED_PROPERTIES:
            block.error("bad-value", key, f'Spark reserves the table property "{key}".', "Give it another name.")
        elif closest(key, ["pipelines.reset.allowed"], 0.9):
            fix = 'Rename it to "pipelines.reset.allowed".'
            block.warning("unknown-field", key, f"{quoted(key)} would not protect the table from a full refresh.", fix)
        elif key.startswith("pipelines.") or key.lower() in map(str.lower, _DATABRICKS_PROPERTIES):
            note_databricks_only(block, key, "table property")
        elif not applies_locally(key):
            near = closest(key, [*DELTA_PROPERTIES, *_DATABRICKS_PROPERTIES], 0.85)
            fix = f'Rename it to "{near}".' if near else "Remove it, unless Databricks knows it."
            block.warning("unknown-field", key, f"Delta does not know {quoted(key)}, so it is left out on Spark.", fix)
    return properties
