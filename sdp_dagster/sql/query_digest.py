"""A digest of a query as it is written. Warehouses store it, so it must not depend on sqlglot's release."""

from collections.abc import Mapping, Sequence

from sqlglot.tokenizer_core import Token

from sdp_dagster.sql.cursor import Text
from sdp_runtime.spec.hashing import digest

# The letter case of any other word may be that of a column, or of a key in a VARIANT.
_KEYWORDS = (
    "ALL AND ANTI AS ASC BETWEEN BY CASE CROSS DESC DISTINCT ELSE END EXCEPT FALSE FROM FULL GROUP HAVING ILIKE IN "
    "INNER INTERSECT INTERVAL IS JOIN LATERAL LEFT LIKE LIMIT NOT NULL ON OR ORDER OUTER OVER PARTITION QUALIFY RIGHT "
    "RLIKE SELECT SEMI THEN TRUE UNION USING VIEW WHEN WHERE WITH"
)
_EVEN = frozenset(_KEYWORDS.split())


def version(source: Text, tokens: Sequence[Token], gaps: Mapping[int, tuple[int, str]]) -> str:
    """`gaps` has, by their first token, the last token of what is read and what to put there."""
    words, end = list[str](), -1
    for at, token in enumerate(tokens):
        if token.start <= end:
            continue
        last, word = gaps.get(at) or (at, source.of(token))
        words += word.split() if word[-1].isalpha() else [word]
        end = tokens[last].end
    text = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_even = before not in (".", ":") and word.isidentifier() and (after == "(" or word.upper() in _EVEN)
        # Only between words, however signs are cut into tokens.
        text += [" " if _is_wordy(before[-1:]) and _is_wordy(word[0]) else "", word.upper() if is_even else word]
    return digest("".join(text))


def _is_wordy(character: str) -> bool:
    return character.isalnum() or character in ("_", "'", '"', "`", "?")
