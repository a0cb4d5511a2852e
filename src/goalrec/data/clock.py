"""What a time or a duration means. The reader and requests share these rules."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np

from goalrec.errors import GoalrecError

EPOCH_UNITS = {"s": 1_000_000.0, "ms": 1_000.0, "us": 1.0, "ns": 0.001}
"""Microseconds in each unit."""
EARLIEST, LATEST = 1e8, 1e10
"""Epoch seconds from 1973 to 2286. No number lies in this range under two units."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[+-]?\d{1,30}(\.\d*)?([eE][+-]?\d{1,2})?")
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_DURATION_PART = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_SECONDS_IN)})(?![a-z]) ?")


def epoch_unit(value: float) -> str | None:
    """The unit under which `value` is a plausible date, or None if it can only be a position."""
    return next((unit for unit, scale in EPOCH_UNITS.items() if EARLIEST <= value * scale / 1e6 < LATEST), None)


def to_microseconds(value: object) -> int:
    """One time as microseconds since 1970. A time without a zone is in UTC."""
    given = value
    try:
        if isinstance(value, str):
            value = _parse_time(value.strip())
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, np.number):
            value = value.item()
        if isinstance(value, datetime):
            return int(((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND)
        if isinstance(value, date):
            return (value - _EPOCH.date()) // _MICROSECOND
        if isinstance(value, int | float) and not isinstance(given, np.datetime64) and (unit := epoch_unit(value)):
            return int(value // 1000) if unit == "ns" else round(value * int(EPOCH_UNITS[unit]))
    except ValueError, TypeError, OverflowError:
        pass
    raise GoalrecError(
        f"Cannot read the time {str(given)[:60]!r}. Give ISO text such as 2026-05-01T10:00:00Z, "
        "or the seconds, milliseconds, microseconds or nanoseconds since 1970."
    )


def _parse_time(text: str) -> datetime | int | float:
    if number := _NUMBER.fullmatch(text):
        return float(text) if any(number.groups()) else int(text)
    return datetime.fromisoformat(text.removesuffix(" UTC"))


def parse_duration(duration: str | timedelta) -> int:
    """A duration such as "30m", "1h30m" or "7 days", in microseconds."""
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    else:
        text = str(duration).strip().lower()
        parts = [] if _DURATION_PART.sub("", text) else _DURATION_PART.findall(text)
        seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in parts)
    if not 0 < seconds < LATEST:
        raise GoalrecError(
            f"Cannot read the duration {str(duration)[:60]!r}. Give a number and a unit, such as 90s, 30m, 12h or 7d."
        )
    return round(seconds * 1_000_000)
