"""The files of an imported project: their names, their text, and writing them."""

import re
from pathlib import Path
from typing import Any

import yaml

from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.project.documents.placeholders import PLACEHOLDER
from sdp_dagster.project.names import dagster_name


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


class Files:
    """The files of an imported project, until they are written."""

    def __init__(self) -> None:
        # By path from the project's folder.
        self.texts: dict[str, str] = {}
        # They give back text that looks like a placeholder, since a variable's value is never filled again.
        self.variables: dict[str, str] = {}
        self._by_content: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()

    def add(self, folder: str, name: str, suffix: str, text: str) -> str:
        """Returns the file's path. Equal files are one, and the name is cut down to safe characters."""
        if (folder, text) not in self._by_content:
            stem = f"{folder}/{dagster_name(name)[:100]}"
            path, number = stem + suffix, 1
            # Some file systems ignore letter case.
            while path.lower() in self._taken:
                number += 1
                path = f"{stem}_{number}{suffix}"
            self._taken.add(path.lower())
            self.texts[path], self._by_content[folder, text] = text, path
        return self._by_content[folder, text]

    def add_yaml(self, folder: str, name: str, value: Any) -> str:
        return self.add(folder, name, ".yml", as_yaml(self.literal(value)))

    def literal(self, value: Any) -> Any:
        """Keys are never filled, so they stay."""
        if isinstance(value, dict):
            return {key: self.literal(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.literal(item) for item in value]
        return PLACEHOLDER.sub(self._variable, value) if isinstance(value, str) else value

    def write(self, folder: Path, force: bool) -> None:
        """Looks at every file before it writes the first."""
        try:
            wanted = {folder / name: text.encode(errors="replace") for name, text in self.texts.items()}
            changed = [path for path, content in wanted.items() if not path.is_file() or path.read_bytes() != content]
            for path in changed:
                _check_place(path, folder)
            if (existing := [path for path in changed if path.exists()]) and not force:
                more = f" and {len(existing) - 1} more" if len(existing) > 1 else ""
                message = f"{existing[0]}{more} would be overwritten, so nothing was written."
                raise DataflowSpecError(message, "Choose an empty folder, or pass --force.")
            for path in changed:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(wanted[path])
        except OSError as error:
            raise DataflowSpecError(
                f"Cannot write {error.filename}: {error.strerror}.", "Choose another folder."
            ) from None

    def _variable(self, match: re.Match[str]) -> str:
        dollar = match[0].startswith("$")
        name = f"literal{'_dollar' if dollar else ''}.{match[1]}"
        self.variables[name] = match[0]
        return f"{'$' if dollar else ''}{{{name}}}"


def as_yaml(value: Any) -> str:
    items = [[item] for item in value] if isinstance(value, list) else [value]
    return "\n".join(
        yaml.dump(item, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30) for item in items
    )


def _check_place(path: Path, folder: Path) -> None:
    if not path.resolve().is_relative_to(folder.resolve()):
        raise DataflowSpecError(f"{path} leads out of {folder} through a link.", "Remove the link.")
    blocked = next((parent for parent in path.parents if parent.exists() and not parent.is_dir()), None)
    if blocked or path.is_dir():
        raise DataflowSpecError(f"{blocked or path} is in the way of {path}.", "Choose an empty folder.")
