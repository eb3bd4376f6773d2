"""The syntax that all sampled CSV files of a data set are read with."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdp_dagster.authoring.add.layouts.samples import FileLayout, Head, Unusable
from sdp_dagster.backends.csv_layout.rows import usual_width
from sdp_dagster.backends.csv_layout.syntax import Syntax, excel_separator, given_separator, likely_separator


def syntax_of(head: Head, given: Mapping[str, str]) -> Syntax:
    named = given_separator(given) or excel_separator(head.text)
    spans = given.get("multiline", "").lower() != "false"
    # Spark's default escape is a backslash, and nearly every writer doubles its quotes instead.
    quote = given.get("quote", '"')
    sep = named or likely_separator(head.text)
    syntax = Syntax(sep, quote, given.get("escape", quote), given.get("comment", ""), spans)
    return syntax if named or usual_width(syntax.first_rows(head.text).values()) > 1 else replace(syntax, sep=",")


def with_escape(syntax: Syntax, samples: Sequence[Head], layout: FileLayout) -> Syntax:
    """A backslash before a quote either escapes it, or ends a value such as a Windows path."""
    doubtful = [head for head in samples if syntax.quote and f"\\{syntax.quote}" in head.text]
    if not doubtful:
        return syntax

    def faults(option: Syntax) -> tuple[int, int, int]:
        widths = [Counter(map(len, option.rows(head.text))) for head in doubtful]
        ragged = sum(own.total() - max(own.values(), default=0) for own in widths)
        unpaired = sum(not option.quotes_pair_up(head.text, head.is_cut) for head in doubtful)
        return ragged, unpaired, -sum(own.total() for own in widths)

    scores = {option: faults(option) for option in (syntax, replace(syntax, escape="\\"))}
    if len(set(scores.values())) == 1:
        layout.notes.append(
            f"{doubtful[0].name} has a backslash before a quote, which is kept as text. "
            "If it escapes the quote, pass --option 'escape=\\'."
        )
    return min(scores, key=lambda option: scores[option])


def refuse_stray_quote(head: Head, syntax: Syntax, skip: int) -> None:
    """A quote that is only text would join the lines up to the next one into a row."""
    rows = list(syntax.rows(head.text))
    # The sample may end inside a value.
    values = (value.rstrip("\n") if head.is_cut else value for row in rows for value in row)
    if (value := next((value for value in values if "\n" in value), None)) is None:
        return
    lines = replace(syntax, quote="").rows(head.text, skip)
    if len({len(line) for line in lines}) == 1 or not syntax.quotes_pair_up(head.text, head.is_cut):
        start = value.partition("\n")[0][:40]
        raise Unusable(
            f"In {head.name}, the quote before {start!r} would join lines that may be rows of their own. "
            "Pass --option quote= if quotes are text, or --option multiLine=true if values have line breaks."
        )
