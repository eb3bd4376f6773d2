"""What the table in `fields.py` can say about a field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from sdp_dagster.project.diagnostics import Severity

LAYERS = ("bronze", "silver")
ENV = "_{env}"
# What `plan` calls an edit. A table with another name is "added", and the old one is removed.
Edit = Literal["none", "metadata", "forward", "full_refresh", "moved", "added"]
# "prose" is text in which braces need not be a placeholder. "columns" is a set, and "ordered columns" a list.
Single = Literal["text", "prose", "path", "predicate", "row filter"]
Listed = Literal["columns", "ordered columns", "expressions", "predicates"]
Mapped = Literal["map", "properties", "comments"]


@dataclass(frozen=True)
class Choice:
    """The type of a field that holds one of these words, in any letter case."""

    words: tuple[str, ...]


@dataclass(frozen=True)
class Several:
    """The type of a field that holds a list of blocks. One block counts as a list of one."""

    fields: "Fields"


@dataclass(frozen=True)
class Field:
    """One key of an onboarding file, with all that the product needs to know about it."""

    # Without a layer. `{env}` stands for the environment.
    name: str
    type: "Single | Listed | Mapped | Literal['flag'] | Choice | Several | Fields"
    edit: Edit
    description: str
    # The layers whose name it starts with, as in `bronze_table`.
    layers: tuple[str, ...] = ()
    required: bool = False
    # Spellings from SDP-META's documentation and examples, which have no effect there or here.
    old: tuple[str, ...] = ()
    # The attribute of the spec that gets its value. With it, the field is read, compared by `plan` and stored in
    # DataflowSpec rows with no further code.
    spec: str = ""
    # Its DataflowSpec column, or `column.key` in a map. A row's field that has none is stored with the extras.
    column: str = ""
    # What `plan` calls it, if not by its name, and what it advises after an edit.
    label: str = ""
    advice: str = ""

    @property
    def shown(self) -> str:
        return self.label or f"`{self.name}`"

    def key(self, layer: str) -> str:
        return f"{layer}_{self.name}" if self.layers else self.name

    def applies_to(self, layer: str) -> bool:
        return not self.layers or layer in self.layers


@dataclass(frozen=True)
class Fields:
    """The keys that one kind of block may have. It is also the type of a field that holds such a block."""

    name: str
    members: tuple[Field, ...]
    # Keys that belong somewhere else, each with the fix.
    misplaced: Mapping[str, str] = field(default_factory=dict)
    # SDP-META stops on an unknown key in some blocks, and ignores it in others.
    severity: Severity = "warning"
    # The fix for a key that is like none of these.
    otherwise: str = "Remove it. docs/reference/fields.md lists the fields."
    # By the field that holds them, keys that people write one level too high.
    inner: Mapping[str, "Fields"] = field(default_factory=dict)

    @cached_property
    def names(self) -> dict[str, Field]:
        """The fields by their names with a layer."""
        return {each.key(layer): each for layer in LAYERS for each in self.members if each.applies_to(layer)}

    @cached_property
    def required(self) -> list[str]:
        return [name for name, each in self.names.items() if each.required]

    @cached_property
    def plain(self) -> set[str]:
        """The names that have no environment."""
        return {name for name in self.names if not name.endswith(ENV)}

    @cached_property
    def stems(self) -> list[str]:
        """The other names without `_{env}`. Longest first: `bronze_database` starts `bronze_database_quarantine`."""
        return sorted((name.removesuffix(ENV) for name in self.names if name.endswith(ENV)), key=len, reverse=True)

    @cached_property
    def fixes(self) -> dict[str, str]:
        """The keys that look right and have no effect, each with the fix."""
        fixes: dict[str, str] = {}
        for each in self.members:
            for layer in each.layers or ("",):
                prefix = f"{layer}_" if layer else ""
                fixes |= {prefix + old: f'Rename it to "{each.key(layer)}".' for old in each.old}
            if each.layers == LAYERS:
                fixes[each.name] = f'Rename it to "bronze_{each.name}" or "silver_{each.name}".'
        return fixes | dict(self.misplaced)

    def __contains__(self, key: str) -> bool:
        """Whether a key, as written, is one of these fields in any environment."""
        return key in self.plain or bool(self.split(key)[0])

    def split(self, key: str) -> tuple[str, str]:
        """The stem and the environment of a key such as `bronze_database_dev`. Both are empty for any other key."""
        stem = next((stem for stem in self.stems if f"{key}_".startswith(f"{stem}_")), "")
        return stem, key[len(stem) + 1 :] if stem else ""
