"""From scanned rows to a log: sessions, order, duplicates, event types and rewards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from goalrec.data.clock import parse_duration
from goalrec.data.ordering import first_equal, run_starts, stable_order
from goalrec.data.reading import sessions as sessioning
from goalrec.data.reading.objectives import Objective, compute_rewards, event_key, types_from_rewards
from goalrec.data.reading.options import Known
from goalrec.data.reading.query import DEFAULT_EVENT
from goalrec.data.reading.report import ReadReport
from goalrec.data.reading.scan import Rows
from goalrec.data.reading.times import DAY


@dataclass(frozen=True)
class Joined:
    """The rows that one joined source added."""

    name: str
    rows: slice
    owner: str
    window: str
    whole_days: bool


def describe(rows: Rows, row: int, roles: Sequence[str]) -> str:
    return ", ".join(f"{role}={rows.texts[role][rows[role][row]].as_py()[:60]}" for role in roles)


def place_in_sessions(rows: Rows, owner: str, gap: str | None, joins: Sequence[Joined], report: ReadReport) -> None:
    """Leave the rows with their final `session` and without `user`. Joined rows that fit no session go."""
    own = slice(joins[0].rows.start if joins else None)
    sessions, ids = rows[owner][own], rows.texts[owner]
    if owner == "session" and "user" in rows.columns:
        rows["user"][own] = sessioning.fill_users(sessions, rows["user"][own], rows.texts["user"])
        sessions, ids, shared = sessioning.separate_users(sessions, ids, rows["user"][own], rows.texts["user"])
        report.sessions += f"; {shared:,} ids that several users share are split by user" if shared else ""
    if gap:
        sessions, owners = sessioning.cut_by_inactivity(sessions, rows["time"][own], parse_duration(gap))
        ids = ids.take(owners)
    for join in joins:
        sessions = np.concatenate([sessions, _attributed(rows, sessions, join, report)])
    rows.columns.pop("user", None)
    rows.columns["session"], rows.texts["session"] = sessions, ids
    if joins:
        rows.take(sessions >= 0)


def _attributed(rows: Rows, sessions: np.ndarray, join: Joined, report: ReadReport) -> np.ndarray:
    if join.whole_days:  # An order that has only a date follows that day's visits.
        rows["time"][join.rows] += DAY - 1
    owners, items, times = (rows[name][: join.rows.stop] for name in (join.owner, "item", "time"))
    earlier = sessioning.attribute(owners, items, times, sessions >= 0, parse_duration(join.window))
    if len(lost := np.flatnonzero(earlier < 0)):
        example = describe(rows, join.rows.start + int(lost[0]), (join.owner, "item"))
        report.drop(f"no visit in the {join.window} before", len(lost), f"{join.name}: {example}")
        if 2 * len(lost) > len(earlier):
            report.warnings.append(
                f"{len(lost):,} of the {len(earlier):,} events of {join.name} follow no visit within {join.window}. "
                f"Check that both sources have the same {join.owner} ids and time zone."
            )
    if len(
        both := np.intersect1d(rows["event"][join.rows], np.flatnonzero(np.bincount(rows["event"][: len(sessions)])))
    ):
        report.warnings.append(
            f"Events of the type {rows.texts['event'][both[0]].as_py()!r} come from {join.name} and from another "
            "source. If they are the same events, leave one set out with --keep-events."
        )
    return np.where(earlier >= 0, sessions[earlier], np.int32(-1))


def sort_rows(rows: Rows, has_clock: bool) -> None:
    """Sessions in the order of their start, and events in the order of time. Ties keep the order of the file."""
    if "time" not in rows.columns:
        rows.take(stable_order(rows["session"]))
        starts = np.flatnonzero(run_starts(rows["session"]))
        rows.columns["time"] = np.arange(len(rows["item"])) - np.repeat(
            starts, np.diff(starts, append=len(rows["item"]))
        )
        return
    if not has_clock:
        whole = (rows["time"] % 1 == 0).all() and np.abs(rows["time"]).max() < 2**62
        rows.columns["time"] = (rows["time"] if whole else np.unique(rows["time"], return_inverse=True)[1]).astype(
            np.int64
        )
    begins = np.full(len(rows.texts["session"]), np.iinfo(np.int64).max)
    np.minimum.at(begins, rows["session"], rows["time"])
    by_begin = stable_order(begins)
    rank = np.empty_like(by_begin)
    rank[by_begin] = np.arange(len(rank))
    rows.columns["session"], rows.texts["session"] = rank[rows["session"]], rows.texts["session"].take(by_begin)
    ties = [rows.columns.pop(name) for name in list(rows.columns) if name.startswith("tie")]
    rows.take(stable_order(rows["session"], rows["time"], *ties))


def merge_spellings(rows: Rows) -> list[str]:
    """Give event types that differ only in case and spaces one code. Returns each code's commonest spelling."""
    spellings = rows.texts["event"].to_pylist()
    counts = np.bincount(rows["event"], minlength=len(spellings))
    names: dict[str, str] = {}
    for code in sorted(range(len(spellings)), key=lambda code: (-counts[code], spellings[code].swapcase())):
        names.setdefault(event_key(spellings[code]), " ".join(spellings[code].split()))
    codes = {key: code for code, key in enumerate(names)}
    rows.columns["event"] = np.array([codes[event_key(each)] for each in spellings], np.int16)[rows["event"]]
    rows.texts["event"] = pa.array(names.values())
    return list(names.values())


def drop_duplicates(rows: Rows, report: ReadReport) -> None:
    """Of sorted rows: those that repeat another in every column, and those whose event id came at an earlier time."""
    starts = run_starts(rows["session"], rows["time"])
    tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
    again = np.zeros(len(starts), bool)
    keys = (np.cumsum(starts[tied], dtype=np.int32), *(rows[name][tied] for name in ("item", "event", "rest")))
    again[tied] = first_equal(*keys) != np.arange(len(tied))
    if "event_id" in rows.columns:
        marked = np.flatnonzero(rows["event_id"])
        first = first_equal(*(rows[name][marked] for name in ("session", "event_id", "item", "event")))
        again[marked] |= rows["time"][marked] != rows["time"][marked[first]]
    if again.any():
        report.drop("a duplicate", int(again.sum()), describe(rows, int(again.argmax()), ("session", "item", "event")))
        rows.take(~again)


def by_frequency(events: np.ndarray, names: Sequence[str], known: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Event codes and names: the `known` types in their order and spelling, then the others, commonest first."""
    counts = np.bincount(events, minlength=len(names))
    ordered = {event_key(name): name for name in known}
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)] if len(names) else ():
        ordered.setdefault(event_key(names[code]), names[code])
    codes = {key: code for code, key in enumerate(ordered)}
    return np.array([codes.get(event_key(name), 0) for name in names], np.int16)[events], list(ordered.values())


def reward_events(
    events: np.ndarray,
    names: Sequence[str],
    objectives: Mapping[str, Objective],
    numbers: Mapping[str, np.ndarray],
    known: Known,
    has_types: bool,
) -> tuple[np.ndarray, np.ndarray, list[str], list[str]]:
    """Rewards, event codes, event names, and the objectives from the commonest to the rarest.

    Where the log has no event types of its own, an event's type is the rarest objective that fires on it.
    """
    rewards = compute_rewards(objectives, events, names, numbers, known.objectives)
    fired = dict(zip(objectives, (np.count_nonzero(column) for column in rewards.T), strict=True))
    earlier = [name for name in known.objectives if name in fired]
    commonest = list(dict.fromkeys([*earlier, *sorted(fired, key=lambda name: -fired[name])]))
    if has_types or not any(objective.columns for objective in objectives.values()):
        return rewards, events, list(names), commonest
    taken = {event_key(name) for name in objectives}
    neutral = next(name for name in (DEFAULT_EVENT, "other", "other " * len(taken) + "event") if name not in taken)
    types = types_from_rewards(rewards, [list(objectives).index(name) for name in commonest])
    return rewards, *by_frequency(types, [neutral, *objectives], known.event_names), commonest
