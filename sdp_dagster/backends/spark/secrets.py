"""Secrets on Spark come from environment variables, and are taken out of all that a run reports."""

import os
import re
from collections.abc import Iterable

from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Table
from sdp_runtime.spec.secrets import credentials_in

_PREFIX = "SDP_SECRET_"
_AWS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# The credentials that this process has given to Spark.
_in_settings: set[str] = set()


def read_secret(scope: str, key: str) -> str:
    name = _PREFIX + re.sub(r"[^A-Z0-9]", "_", f"{scope}__{key}".upper())
    # A variable that is filled from a file tends to end with its line break.
    if value := os.environ.get(name, "").rstrip("\r\n"):
        return value
    raise EngineError(f"The secret {scope}/{key} is not set.", f"Put it into the environment variable {name}.")


def hide(values: Iterable[str]) -> None:
    _in_settings.update(values)


def secret_texts(tables: Iterable[Table] = ()) -> list[str]:
    """Longest first. With their parts, since an error may quote one host of a list or one word of a login."""
    values = [value for name, value in os.environ.items() if name.startswith(_PREFIX)]
    values += [text for table in tables for _, _, text in credentials_in(table)]
    parts = {part for value in values for part in re.split(r"""[\s,;:="'\\]+""", value) if len(part) > 3}
    # Only whole, and not the short ones of a test store, which are often its host's or bucket's name too.
    values += [key for key in (*_in_settings, *(os.environ.get(name, "") for name in _AWS)) if len(key) >= 8]
    return sorted({*filter(None, map(str.strip, values)), *parts}, key=len, reverse=True)


def scrubbed(text: str, table: Table) -> str:
    return without_secrets(text, [table])


def without_secrets(text: str, tables: Iterable[Table] = ()) -> str:
    texts = secret_texts(tables)
    return re.sub("|".join(map(re.escape, texts)), "***", text) if texts else text
