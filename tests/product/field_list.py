"""Writes docs/reference/fields.md from the table of fields. `make docs` runs it."""

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.field_types import LAYERS, Choice, Fields, Several
from tests.sandbox import ROOT

PAGE = ROOT / "docs/reference/fields.md"
INTRODUCTION = """\
# Fields

<!-- Written by `make docs` from sdp_dagster/onboarding/fields.py. -->

Every key of an [onboarding file](onboarding.md). `L` stands for `bronze` or `silver`, and `{env}` for the environment.
"Edit" is what [`plan`](changes.md#plan) usually calls a change to the key.
"""
# The blocks that no field holds directly.
OTHERS = {
    "`source_details` of files and tables": fields.FILE_SOURCE,
    "`source_details` of snapshots": fields.SNAPSHOT_SOURCE,
    "An entry of a transformation file": fields.TRANSFORMATION,
}


def text():
    blocks = [("A row", fields.ROW), *OTHERS.items()]
    page = INTRODUCTION
    for title, block in blocks:
        page += f"\n## {title}\n\n| Key | Type | Edit | Meaning |\n|---|---|---|---|\n"
        for field in block.members:
            inner = field.type.fields if isinstance(field.type, Several) else field.type
            if isinstance(inner, Fields) and all(inner is not known for _, known in blocks):
                blocks.append((f"`{inner.name}`", inner))
            key = field.key("L" if field.layers == LAYERS else "".join(field.layers))
            meaning = "Required. " * field.required + field.description.replace("_", "\\_").replace("*", "\\*")
            page += f"| `{key}` | {type_of(field.type)} | {field.edit} | {meaning} |\n"
    return page


def type_of(kind):
    if isinstance(kind, Choice):
        return ", ".join(f"`{word}`" for word in kind.words)
    if isinstance(kind, Several):
        return f"list of {type_of(kind.fields)}"
    return f"[block](#{kind.name})" if isinstance(kind, Fields) else kind.replace("prose", "text")


if __name__ == "__main__":
    PAGE.write_text(text())
