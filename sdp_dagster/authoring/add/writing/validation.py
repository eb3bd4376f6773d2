"""Validates the project as it would be, in every target and environment."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sdp_dagster.authoring.add.existing import Existing, unlisted
from sdp_dagster.authoring.add.file_systems import Overlay
from sdp_dagster.authoring.add.writing.new_rows import NewRow
from sdp_dagster.project.diagnostics import Diagnostic
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import Registry, read_project


def check(
    existing: Existing, files: Mapping[Path, bytes], rows: Sequence[NewRow], lines: Sequence[int]
) -> tuple[Registry, list[Diagnostic]]:
    """The chosen target's registry, its errors, and what the new rows bring. `lines` are where they start."""
    file_system = Overlay(existing.file_system, files)
    registry = read_project(existing.path, existing.overrides, file_system)
    if existing.file not in registry.project.files:
        raise unlisted(existing.file)

    def is_new(d: Diagnostic) -> bool:
        return d.at.line >= lines[0] if d.at.file == str(existing.file) else Path(d.at.file) in files

    found = [d for d in registry.diagnostics if d.severity == "error" or (d.severity == "warning" and is_new(d))]
    seen = {(d.severity, d.code, d.at) for d in found}
    for label, overrides in _others(existing) if registry.valid else ():
        after = read_project(existing.path, overrides, file_system).diagnostics
        # A new row may cause an error elsewhere, such as in the target's settings.
        elsewhere = {d for d in after if d.severity == "error" and not is_new(d)}
        before = read_project(existing.path, overrides, existing.file_system).diagnostics if elsewhere else ()
        old = {(d.code, d.at.file, d.message) for d in before}
        for d in after:
            is_caused = is_new(d) or (d in elsewhere and (d.code, d.at.file, d.message) not in old)
            # Another target may get its variables from flags, and its side files from `fetch`.
            key = (d.severity, d.code, d.at)
            if is_caused and d.severity != "info" and d.code != "placeholder" and key not in seen:
                seen.add(key)
                severity = "warning" if d.code == "missing-file" else d.severity
                found.append(replace(d, severity=severity, message=f"With {label}: {d.message}"))

    def at_origin(d: Diagnostic) -> Diagnostic:
        in_row = is_new(d) and d.at.file == str(existing.file)
        origin = rows[bisect_right(lines, d.at.line) - 1].candidate.origin if in_row else None
        return replace(d, at=origin) if origin else d

    return registry, list(dict.fromkeys(map(at_origin, found)))


def _others(existing: Existing) -> Iterator[tuple[str, Overrides]]:
    project, given = existing.project, existing.overrides
    covered = {project.env}
    for name, target in project.settings.targets.items():
        if name != project.target_name:
            covered.add(target.env or name)
            yield f"--target {name}", Overrides(name, variables=given.variables, paths=given.paths)
    for env in existing.environments:
        if env not in covered:
            yield f"--env {env}", replace(given, env=env)
