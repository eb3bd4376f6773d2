"""Lakeflow's errors, down to their root cause and without the rows that they quote."""

import re
from collections.abc import Sequence

_MAX_LENGTH = 1500
_HIDDEN = "[row data removed]"
# A row has no end that can be trusted, so all that follows goes.
_ROW_STARTS = re.compile(
    r"(Input data:|Output record:|Malformed records? (?:are detected in record parsing|found)?:|"
    r"Malformed CSV record|violated by row with values:|Duplicate map key|Unparseable date:|"
    r"unknown fields during parsing:|rows for key|Parsed content:|The value (?=['\d-])|"
    r"Cannot parse the (?:field name|value)|Text (?=')|For input string:|\[Source: )(?s:.*)"
)
_VIOLATED = re.compile(r"Violated expectations: '(.*?)'(?:\.|$)", re.DOTALL)


def redacted(text: str) -> str:
    head = re.split(r"\n\s*at |;\n|\n=== |\nJVM stacktrace", text, maxsplit=1)[0]
    return " ".join(_ROW_STARTS.sub(rf"\1 {_HIDDEN}", head).split())[:_MAX_LENGTH]


def root_cause(messages: Sequence[str]) -> str:
    """Takes a chain of exceptions, outermost first."""
    texts = [_last_line_of_traceback(message) for message in messages if message.strip()]
    classes = [i for i, text in enumerate(texts) if re.search(r"\[(?!STREAM_FAILED)[A-Z][A-Z_.]{5,}\]", text)]
    # The innermost error with a class says the most. A parser's exception below it would only quote the row.
    file = [redacted(texts[i]) for i in classes if "[FAILED_READ_FILE" in texts[i]]
    root = [redacted(texts[classes[-1] if classes else -1])] if texts else []
    return " ".join(dict.fromkeys([*file[:1], *root]))


def violated(cause: str) -> str | None:
    """The names of the fail rules that stopped a flow, joined by `, `."""
    match = _VIOLATED.search(cause)
    return match[1] if match else None


def _last_line_of_traceback(message: str) -> str:
    if not message.lstrip().startswith("Traceback"):
        return message
    lines = message.strip().splitlines()[1:]
    first = next((i for i, line in enumerate(lines) if line.strip() and not line[0].isspace()), 0)
    return "\n".join(lines[first:])
