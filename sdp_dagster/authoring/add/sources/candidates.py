"""Sources that may become rows, whichever way they were found."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sdp_dagster.authoring.add.request import Skipped
from sdp_runtime.spec import Location


@dataclass(frozen=True)
class Candidate:
    """A source that may become a row."""

    source_format: str
    # Of files.
    data_format: str | None
    # As the user is told it.
    source: str
    # What a table's name is made from, unless it is given.
    stem: str
    # By environment.
    paths: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)
    ddl: str | None = None
    # Whether a column has a name that Delta takes only with column mapping.
    odd_names: bool = False
    # Whether its files were listed, and no table reads any of them.
    is_unread: bool = False
    snapshot: Mapping[str, object] | None = None
    bronze_table: str | None = None
    silver_table: str | None = None
    id: str | None = None
    group: str | None = None
    system: str | None = None
    comment: str | None = None
    # Where the user wrote it, to report its problems there.
    origin: Location | None = None


@dataclass
class Findings:
    """The sources that a search found, those that it skipped, and its notes for the user."""

    candidates: list[Candidate] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def skip(self, source: str, reason: str) -> None:
        self.skipped.append(Skipped(source, "unusable", reason))

    def skip_known(self, source: str, reader: str) -> None:
        self.skipped.append(Skipped(source, "known", f"It is already read by {reader}."))

    def skip_partly_read(self, source: str, reason: str) -> None:
        self.skipped.append(Skipped(source, "partly_read", reason))
