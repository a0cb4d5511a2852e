"""What in a log would spoil a model."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from goalrec.data.log import SECOND, Log
from goalrec.data.ordering import run_starts
from goalrec.data.reading.times import DAY

LONG_ABSENCE = 14 * DAY
MANY_ITEMS = 10


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str


def find_problems(log: Log) -> list[Finding]:
    checks = {
        "bots": _bots,
        "unseen items": _unseen_items,
        "many items at once": _many_items_at_once,
        "absent events": _absent_events,
        "future times": _future_times,
        "short sessions": _short_sessions,
        "dominant item": _dominant_item,
        "side data": _missing_side_data,
    }
    return [Finding(kind, message) for kind, check in checks.items() for message in check(log)]


def _date(microseconds: int) -> str:
    return str(np.datetime64(int(microseconds), "us").astype("datetime64[D]"))


def _bots(log: Log) -> Iterator[str]:
    suspects = log.lengths >= max(200, 50 * np.median(log.lengths))
    if log.has_clock:
        moments = np.add.reduceat(run_starts(log.sessions, log.times), log.offsets[:-1], dtype=np.int64)
        durations = log.times[log.offsets[1:] - 1] - log.times[log.offsets[:-1]]
        suspects |= (moments >= 50) & (durations < 2 * SECOND * moments)
    if suspects.any():
        longest = int(np.where(suspects, log.lengths, 0).argmax())
        yield (
            f"Sessions far longer or faster than a person's ({suspects.sum():,} of them) hold "
            f"{log.lengths[suspects].sum() / len(log):.1%} of the events. The longest is "
            f"{log.session_ids[longest].as_py()!r}, with {log.lengths[longest]:,}. If they are bots, leave them out "
            "with --query; if an id spans many visits, cut it with --session-gap."
        )


def _unseen_items(log: Log) -> Iterator[str]:
    if log.report and not log.report.has_types:
        return
    counts = np.bincount(log.events)
    commonest = int(counts.argmax())
    seen = np.zeros(len(log.item_ids), bool)
    seen[log.items[log.events == commonest]] = True
    strays = np.flatnonzero(~seen[log.items])
    for event, first, count in zip(*np.unique(log.events[strays], return_index=True, return_counts=True), strict=True):
        if count >= 0.01 * counts[event]:
            yield (
                f"{count:,} of {counts[event]:,} {log.event_names[event]!r} events are on items that never appear in "
                f"a {log.event_names[commonest]!r} event, such as {log.item_ids[log.items[strays[first]]]!r}. If "
                "the two use different ids, as for a product and its sizes, name a column that they share with --item."
            )


def _many_items_at_once(log: Log) -> Iterator[str]:
    if not log.has_clock or "rating" in log.values or not (log.times % DAY).any():
        return
    starts = np.flatnonzero(run_starts(log.sessions, log.times, log.events))
    sizes = np.diff(starts, append=len(log))
    kinds, sizes = log.events[starts[sizes >= MANY_ITEMS]], sizes[sizes >= MANY_ITEMS]
    if len(sizes):
        shares = np.bincount(kinds, sizes, len(log.event_names)) / np.maximum(
            np.bincount(log.events, minlength=len(log.event_names)), 1
        )
        listed = ", ".join(f"{shares[event]:.0%} of {log.event_names[event]!r}" for event in np.unique(kinds))
        yield (
            f"Events that carry {MANY_ITEMS} or more items at one instant ({len(sizes):,} of them, with up to "
            f"{sizes.max():,}) make {listed}. Unless they are large orders, they list what a page showed, and a model "
            "would learn the page and not the visitor."
        )


def _absent_events(log: Log) -> Iterator[str]:
    if not log.has_clock or np.ptp(log.times) < LONG_ABSENCE:
        return
    days = log.times // DAY
    first_day = int(days.min())
    days -= first_day
    daily = np.bincount(days)
    before = np.concatenate([[0], np.cumsum(daily)])
    for event in np.flatnonzero(np.bincount(log.events)):
        own = days[log.events == event]
        present = np.concatenate([[-1], np.flatnonzero(np.bincount(own)), [len(daily)]])
        starts, stops = present[:-1] + 1, present[1:]
        # A rare type is absent for weeks by chance. Count how many events its usual share would have given.
        others = before[stops] - before[starts]
        expected = np.where((stops - starts) * DAY >= LONG_ABSENCE, others * len(own) / (len(log) - others), 0)
        if expected[worst := int(expected.argmax())] >= 10:
            yield (
                f"There is no {log.event_names[event]!r} event from {_date((first_day + starts[worst]) * DAY)} to "
                f"{_date((first_day + stops[worst] - 1) * DAY)}, where about {expected[worst]:,.0f} would be usual. If "
                "tracking was broken, leave that period out: its sessions look as if nobody did this."
            )
    active = np.flatnonzero(daily)
    pause = int(np.diff(active).argmax())
    if active[pause + 1] - active[pause] > LONG_ABSENCE // DAY and np.median(daily[active]) >= 20:
        yield (
            f"There are no events between {_date((first_day + active[pause]) * DAY)} and "
            f"{_date((first_day + active[pause + 1]) * DAY)}. A file may be missing, or some times may be wrong."
        )


def _future_times(log: Log) -> Iterator[str]:
    if log.has_clock and (ahead := np.count_nonzero(log.times > time.time() * SECOND + DAY)):
        yield (
            f"{ahead:,} events lie in the future, up to {_date(log.times.max())}. A device's clock or the time unit "
            "is wrong, and a split by time would test on these."
        )


def _short_sessions(log: Log) -> Iterator[str]:
    if (alone := np.count_nonzero(log.lengths == 1)) > len(log) / 2:
        yield (
            f"{alone / len(log):.0%} of the events are alone in their session, and teach nothing about what comes "
            "next. Check the session column, or use a longer --session-gap."
        )


def _dominant_item(log: Log) -> Iterator[str]:
    counts = np.bincount(log.items)
    if len(counts) >= 50 and counts.max() > len(log) / 4:
        yield (
            f"The item {log.item_ids[counts.argmax()]!r} has {counts.max() / len(log):.0%} of the events. If it is a "
            "placeholder or a home page, leave it out with --query."
        )


def _missing_side_data(log: Log) -> Iterator[str]:
    described = {"catalogue": log.catalogue and log.catalogue.item_ids, "graph": log.graph and log.graph.item_entities}
    for name, ids in described.items():
        if ids and len(lacking := set(log.item_ids).difference(ids)) > len(log.item_ids) / 10:
            yield f"The {name} lacks {len(lacking):,} of the {len(log.item_ids):,} items, such as {min(lacking)!r}."
