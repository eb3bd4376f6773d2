"""A query or a Python function, and what it reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sdp_runtime.spec import Function, Location, Query, Source
from sdp_runtime.spec.hashing import digest
from sdp_runtime.spec.model import NO_STREAM
from sdp_runtime.spec.quoting import identifiers


@dataclass(frozen=True)
class Stream:
    """A source that is read as a stream."""

    source: Source


Piece = str | Source | Stream


@dataclass
class Compiled:
    """A query, cut into its own text and the sources that it reads."""

    pieces: list[Piece] = field(default_factory=list)
    # See `Query.state`.
    state: list[str] = field(default_factory=list)
    # By a column's name in backticks, the first line that has it.
    places: dict[str, Location] = field(default_factory=dict)
    # The joins that the conventions would have written otherwise, and why.
    loose_joins: list[tuple[Location, str]] = field(default_factory=list)
    # What it calls its tables, in lower case.
    aliases: set[str] = field(default_factory=set)
    version: str = ""
    function: Function | None = None
    # Of a function, the `Layers` that each of its streams goes through. None where they are unknown.
    layers: list[Any] = field(default_factory=list)

    def labelled(self, names: tuple[str, ...]) -> "Compiled":
        pieces = ["SELECT * FROM (", *self.pieces, f") AS labelled ({identifiers(names)})"]
        return replace(self, pieces=pieces, version=digest([self.version, names]))

    @property
    def streams(self) -> list[Source]:
        return [piece.source for piece in self.pieces if isinstance(piece, Stream)]

    @property
    def source(self) -> Source:
        return next(iter(self.streams), NO_STREAM)

    @property
    def query(self) -> Query:
        parts, reads, streamed = [""], list[Source | None](), list[int]()
        for piece in self.pieces:
            if isinstance(piece, str):
                parts[-1] += piece
                continue
            streamed += [len(reads)] if isinstance(piece, Stream) else []
            parts.append("")
            reads.append(piece if isinstance(piece, Source) else piece.source if streamed[1:] else None)
        state = [*self.state, *([f"{len(streamed)} streams"] if streamed[1:] else [])]
        return Query(
            self.version, () if self.function else tuple(parts), tuple(reads), tuple(streamed[1:]), tuple(state)
        )


@dataclass(frozen=True)
class Names:
    """The names that only a group's own pipeline knows."""

    # The private tables, whose bare names hide any others.
    private: Mapping[str, str]
    # Takes a name and where it is used, and gives the temporary view of that name.
    view: Callable[[str, Location], Compiled | None]
