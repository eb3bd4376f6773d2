"""Rules as SQL for Lakeflow, which may not treat NULL as we do."""


def strict(condition: str) -> str:
    """Whether Lakeflow fails a NULL is not documented. The line break ends a trailing comment."""
    end = "\n" if "--" in condition else ""
    return f"coalesce(({condition}{end}), false)"
