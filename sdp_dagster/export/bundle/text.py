"""Keys and text as the Databricks CLI reads them."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline
from sdp_dagster.project.names import dagster_name
from sdp_runtime.spec.hashing import digest

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*")
_LONGEST_KEY = 60
_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)


class Substituted(str):
    """Text of ours, whose `${...}` the CLI is meant to fill in."""


def key_of(name: str) -> str:
    """Fit for a reference, a task and a folder. A resource whose key changes is deleted, so this must never change."""
    if len(name) <= _LONGEST_KEY and _KEY.fullmatch(name):
        return name
    words = re.findall(r"[A-Za-z0-9]+", dagster_name(name)[:40])
    return "_".join(["x", *words, digest(name)[:6]])


def pipeline_key(pipeline: LakeflowPipeline) -> str:
    return f"{key_of(pipeline.group)}_{pipeline.layer or 'combined'}"


def escaped(text: str) -> str:
    return text.replace("${", "$${")


def dumps(document: Mapping[str, Any]) -> str:
    return yaml.dump(_literal(document), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000_000)


def _literal(value: Any) -> Any:
    """A copy, so that no YAML alias appears. The CLI fills in values, and leaves keys alone."""
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    if isinstance(value, str):
        return str(value) if isinstance(value, Substituted) else escaped(value)
    return value


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave 1e3 and 0o7 bare, which other parsers read as numbers.
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if _PLAIN.fullmatch(text) else '"')


_Dumper.add_representer(str, _represent_text)
