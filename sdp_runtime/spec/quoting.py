"""Keeps names and values as text inside SQL and column references."""

from collections.abc import Iterable


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def plain_identifier(name: str) -> str:
    """In backticks only if it needs them."""
    return name if name.isidentifier() else identifier(name)


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(identifier(name) for name in names)


def literal(value: str) -> str:
    """Spark fills in `${name}` before it parses a statement, also inside quotes."""
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\{") + "'"


def delta_path(location: str) -> str:
    return "delta." + identifier(location)


def nested(path: str) -> str:
    """A dotted path into a struct, such as `meta.version`."""
    return ".".join(identifier(part) for part in path.split("."))
