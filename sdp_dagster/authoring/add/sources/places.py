"""How a source's path is written in a row, so that it holds in every environment."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.project.settings.paths import anchored, is_on_databricks, is_remote


class Places:
    """Turns a path on this machine into the path that a row should have, and back."""

    def __init__(self, existing: Existing) -> None:
        self._existing = existing
        self._project = existing.project

    def resolved(self, written: str) -> str:
        """Where a row's path leads. Rewrites to this machine count on a Databricks target too."""
        return self._project.side_paths.resolve(self._existing.filled(written), self._existing.file.parent).resolved

    def given(self, text: str) -> str:
        """Where a flag's path leads."""
        path = self._project.side_paths.resolve(self._existing.filled(text), self._existing.file_system.start).resolved
        return self.local(path)

    def local(self, path: str) -> str:
        """Where another target finds a path on this machine, if the chosen one does not."""
        for prefix, folder in () if os.path.exists(path) else self._rewrites:
            if (rest := _below(path, self._existing.filled(prefix))) is not None and os.path.exists(folder):
                return folder + rest
        return path

    def written(self, path: str, pattern: str = "", escape: Callable[[str], str] = str) -> dict[str, str]:
        """By environment. `pattern` goes below the path, and `escape` keeps the path's own names from being one."""
        starts, rest = self._split(path)
        ending = "/".join([*map(escape, rest.split("/")), *filter(None, [pattern])])
        return {env: start + ending for env, start in starts.items()}

    def _split(self, path: str) -> tuple[dict[str, str], str]:
        """The start that the project writes in each environment, and the rest."""
        environments = self._existing.environments
        rewritten = ((p, rest) for p, folder in self._rewrites if (rest := _below(path, folder)) is not None)
        prefix, rest = next(rewritten, ("", path))
        for filled, by_env in self._row_prefixes:
            if (below := _below(self._existing.filled(prefix) + rest, filled)) is not None:
                return {env: by_env.get(env, by_env[environments[0]]) for env in environments}, below
        return dict.fromkeys(environments, prefix), rest if prefix else self._plain(path)

    def _plain(self, path: str) -> str:
        """Relative, if it is near enough to move with the project."""
        folder = self._project.folder
        if is_remote(path) or not Path(path).is_relative_to(folder.parent if len(folder.parts) > 2 else folder):
            return path
        relative = os.path.relpath(path, self._existing.file.parent)
        return relative if self.resolved(relative) == path else f"./{relative}"

    @cached_property
    def _rewrites(self) -> list[tuple[str, str]]:
        """Prefixes as written, and where they lead. Those of the flags and the chosen target come first."""
        project, filled = self._project, self._existing.filled
        levels = [(project.overrides.paths, Path.cwd()), (project.target.paths, project.folder)]
        levels += [(target.paths, project.folder) for target in project.settings.targets.values()]
        found = []
        for rank, (paths, base) in enumerate(levels):
            pairs = [(prefix.rstrip("/"), anchored(filled(to), base).rstrip("/")) for prefix, to in paths.items()]
            usable = (pair for pair in pairs if rank < 2 or not is_on_databricks(pair[1]))
            found += sorted(usable, key=lambda pair: -len(pair[1]))
        return found

    @cached_property
    def _row_prefixes(self) -> list[tuple[str, dict[str, str]]]:
        """The starts of existing paths that have a placeholder or differ by environment, longest first."""
        found: dict[str, dict[str, str]] = {}
        for row in self._existing.models(None):
            details = row.texts("source_details")
            keys = {env: f"source_path_{env}" for env in self._existing.environments}
            paths = {env: details[key].rstrip("/") for env, key in keys.items() if key in details}
            for by_env in _starts(paths) if self._project.env in paths else ():
                own = by_env[self._project.env]
                filled = self._existing.filled(own).rstrip("/")
                if filled and (filled != own or len(set(by_env.values())) > 1):
                    is_local = not is_on_databricks(filled) and not os.path.isabs(filled)
                    found.setdefault(anchored(filled, row.file.parent) if is_local else filled, by_env)
        return sorted(found.items(), key=lambda pair: -len(pair[0]))


def path_stem(path: str) -> str:
    """Its last name that is no pattern, variable or partition."""
    starts = (re.match(r"[^*?\[{$=.]*+(?!=)", name) for name in reversed(path.split("/")))
    return next((start[0] for start in starts if start and start[0].strip("_- ")), "files")


def _starts(paths: dict[str, str]) -> Iterator[dict[str, str]]:
    """The paths, without more and more of the ending that they share."""
    while len({path.rpartition("/")[2] for path in paths.values()}) == 1 and all("/" in p for p in paths.values()):
        paths = {env: path.rpartition("/")[0] for env, path in paths.items()}
        yield paths


def _below(path: str, folder: str) -> str | None:
    """The rest of the path, with its leading slash."""
    return path[len(folder) :] if f"{path}/".startswith(f"{folder}/") else None
