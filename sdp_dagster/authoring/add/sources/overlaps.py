"""Whether two sources read the same rows, told from their text alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sdp_runtime.spec import Source, StoragePath
from sdp_runtime.spec.formats import kafka
from sdp_runtime.spec.places import split_pattern

NAME_FILTERS = ("pathglobfilter", "filenamepattern")
_WILDCARD = re.compile(r"\[[^\]]*\]|\{.*\}|[*?{}]")


@dataclass(frozen=True)
class NamedReach:
    """A table, or topics under the name of each of their brokers."""

    names: frozenset[str]

    def meets(self, other: "Reach") -> bool:
        return isinstance(other, NamedReach) and not self.names.isdisjoint(other.names)

    def covers(self, other: "Reach") -> bool:
        return self.meets(other)


@dataclass(frozen=True)
class FileReach:
    """The files that a source may read, as far as its path and options tell."""

    # The names down to the first wildcard, and those from there on.
    root: tuple[str, ...]
    pattern: tuple[str, ...]
    name_filter: str
    period: tuple[str, str]

    def meets(self, other: "Reach") -> bool:
        """Whether a file could be in both."""
        if not isinstance(other, FileReach) or self.root[: len(other.root)] != other.root[: len(self.root)]:
            return False
        pairs = zip((*self.root, *self.pattern), (*other.root, *other.pattern), strict=False)
        return all(_may_agree(*pair) for pair in pairs) and _may_agree(self.name_filter, other.name_filter)

    def covers(self, other: "Reach") -> bool:
        """Whether every file of the other is surely in this one."""
        return (
            isinstance(other, FileReach)
            and other.root[: len(self.root)] == self.root
            and (not self.pattern or (self.root, self.pattern) == (other.root, other.pattern))
            and self.name_filter in ("*", other.name_filter)
            and self.period in (("", ""), other.period)
        )


Reach = NamedReach | FileReach


def reach_of(source: Source) -> Reach:
    if source.table:
        return NamedReach(frozenset([source.table]))
    return files_of(source.path, source.options) if source.path else topics_of(source.options)


def files_of(path: StoragePath, options: Mapping[str, str]) -> FileReach:
    given = {name.lower(): value for name, value in options.items()}
    root, pattern = split_pattern(path.written, path.resolved)
    return FileReach(
        tuple(root.rstrip("/").split("/")),
        tuple(filter(None, pattern.split("/"))),
        next((given[name] for name in NAME_FILTERS if given.get(name)), "*"),
        (given.get("modifiedafter", ""), given.get("modifiedbefore", "")),
    )


def topics_of(options: Mapping[str, str]) -> NamedReach:
    given = {name.lower(): value for name, value in options.items()}
    address = given.get("eventhub.namespace") or given.get(kafka.SERVERS) or ""
    # Candidates that copy a secret's name have no address either.
    brokers = brokers_of("" if address.startswith("{{secrets/") else address)
    topics = (given.get("subscribe") or given.get("eventhub.name") or "").split(",")
    # One broker in common is one cluster.
    return NamedReach(frozenset(f"{broker} {topic.strip()}" for broker in brokers for topic in topics))


def brokers_of(address: str) -> set[str]:
    return {broker.strip().lower() for broker in address.strip(", ").split(",")}


def _may_agree(one: str, other: str) -> bool:
    """Whether a name could match both patterns. In doubt, it could."""
    if one == other:
        return True
    first, second = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(first) == 1 or len(second) == 1:
        name, pattern = (one, other) if len(first) == 1 else (other, one)
        return fnmatchcase(name, re.sub(r"\{.*\}", "*", pattern))
    starts = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))
