"""`{name}` and `${name}`, and what a template leaves for its user to fill in."""

import re
from collections.abc import Mapping

# Not `\p{Alpha}`, which is a regular expression.
PLACEHOLDER = re.compile(r"\$?(?<!\\[pPxN])\{([A-Za-z_][A-Za-z0-9_.]{0,200})\}")
STUB = re.compile(r"<your[-_ ][^<>]{0,200}>|__SET_ME__", re.IGNORECASE)
# Old name to new.
RENAMED = {"dlt_meta_schema": "sdp_meta_schema"}


def with_derived(variables: Mapping[str, str]) -> dict[str, str]:
    """Adds the variables that SDP-META's command line works out from others."""
    known = dict(variables)
    folder = "sdp_meta_conf" if "sdp_meta_schema" in known else "dltmeta_conf"
    for old, new in RENAMED.items():
        if old in known or new in known:
            known[old] = known[new] = known.get(new, known.get(old, ""))
    if "uc_catalog_name" in known and "sdp_meta_schema" in known:
        schema = known["sdp_meta_schema"]
        known.setdefault("uc_volume_path", f"/Volumes/{known['uc_catalog_name']}/{schema}/{schema}/{folder}/")
    return known


def fill(text: str, variables: Mapping[str, str]) -> tuple[str, list[re.Match[str]]]:
    """The filled text, and the placeholders that stay. A value is never searched for more."""
    if "{" not in text:
        return text, []
    unfilled = [match for match in PLACEHOLDER.finditer(text) if match[1] not in variables]
    return PLACEHOLDER.sub(lambda match: variables.get(match[1], match[0]), text), unfilled
