"""Whether the files of a data set have the same columns."""

from collections.abc import Iterable, Mapping

from sdp_dagster.authoring.add.layouts.samples import FileLayout
from sdp_dagster.project.diagnostics import some


def compare_columns(by_file: Mapping[str, Iterable[str]], layout: FileLayout) -> None:
    """A file that only lacks columns is an older delivery. Two that each have their own may be two tables."""
    columns = {file: lowered for file, names in by_file.items() if (lowered := {name.lower() for name in names})}
    widest = max(columns, key=lambda file: len(columns[file]), default="")
    narrower = [file for file, own in columns.items() if own != columns[widest]]
    if odd := next((file for file in narrower if columns[file] - columns[widest]), None):
        one, other = (some(sorted(columns[a] - columns[b])) for a, b in ((widest, odd), (odd, widest)))
        layout.mismatch = f"The columns differ: only {widest} has {one}, and only {odd} has {other}."
    elif narrower:
        lacking = some(sorted(columns[widest] - columns[narrower[0]]))
        layout.notes.append(
            f"{narrower[0]} lacks {lacking}, which {widest} has. They become one table. "
            "To part them, add each with --source and --option pathGlobFilter=NAME."
        )
