"""A cron expression in Quartz's syntax, which Databricks jobs take."""

from collections.abc import Collection
from datetime import datetime

from cronsim import CronSim

_WORDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
# By name, because cron counts them from 0 and Quartz from 1.
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_LAST_DAYS = {CronSim.LAST: "L", CronSim.LAST_WEEKDAY: "LW"}


class NoQuartzForm(Exception):
    """A cron expression that Quartz cannot express. The message says why."""


def quartz(expression: str) -> str:
    """Written from the values that the fields stand for, since steps do not mean the same in both."""
    cron = CronSim(_WORDS.get(expression, expression), datetime(2000, 1, 1))
    day, weekday = _days(cron.days), _weekdays(cron.weekdays)
    if not cron.day_and and "*" in (day, weekday):
        # Either may match, and one always does.
        day = weekday = "*"
    if "*" not in (day, weekday):
        raise NoQuartzForm("Quartz takes days of the month or days of the week, and not both")
    day, weekday = (day, "?") if weekday == "*" else ("?", weekday)
    return f"0 {_field(cron.minutes, 60)} {_field(cron.hours, 24)} {day} {_field(cron.months, 12)} {weekday}"


def _days(days: Collection[int]) -> str:
    last = [word for day, word in _LAST_DAYS.items() if day in days]
    if last and len(days) > 1:
        raise NoQuartzForm("Quartz takes L only by itself")
    return last[0] if last else _field(days, 31)


def _weekdays(weekdays: Collection[int | tuple[int, int]]) -> str:
    counted = [item for item in weekdays if isinstance(item, tuple)]
    if counted and len(weekdays) > 1:
        raise NoQuartzForm("Quartz takes a weekday with L or # only by itself")
    if counted:
        day, nth = counted[0]
        return f"{day % 7 + 1}{'L' if nth == CronSim.LAST else f'#{nth}'}"
    days = sorted({day % 7 for day in weekdays if isinstance(day, int)})
    return "*" if len(days) == 7 else ",".join(_WEEKDAYS[day] for day in days)


def _field(values: Collection[int], size: int) -> str:
    if len(values) == size:
        return "*"
    starts = sorted(value for value in values if value - 1 not in values)
    ends = sorted(value for value in values if value + 1 not in values)
    return ",".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))
