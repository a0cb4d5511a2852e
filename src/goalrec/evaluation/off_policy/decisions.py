"""The decisions in a log: what was shown, with what probability, after which history, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from goalrec.data.log import Log
from goalrec.data.splits import HeldOut
from goalrec.errors import GoalrecError, unknown_name

Credit = Literal["session", "item"]
CREDITS = ("session", "item")
LEAST_PROPENSITY = 1e-12
FORMAT = (
    "Off-policy estimates need a row for every item shown, clicked or not, with the probability of showing it "
    "in a column named propensity (or name the column with --propensity)."
)


@dataclass(frozen=True, eq=False)
class Decisions:
    log: Log
    rows: np.ndarray
    """[decisions] The rows of `log` that record an item shown."""
    propensities: np.ndarray
    credit: Credit
    objectives: list[str]
    rewards: np.ndarray
    """[decisions, objectives] What is credited to each decision."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def mask(self) -> np.ndarray:
        """[events] Which rows are decisions."""
        return np.bincount(self.rows, minlength=len(self.log)) > 0

    @cached_property
    def items(self) -> np.ndarray:
        return self.log.items[self.rows]

    @cached_property
    def sessions(self) -> np.ndarray:
        """[decisions] Sessions, numbered from 0 among those that hold a decision."""
        return np.unique(self.log.sessions[self.rows], return_inverse=True)[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """[decisions] What was known at a decision is the rows `starts:ends`."""
        return self.log.offsets[self.log.sessions[self.rows]]

    @cached_property
    def ends(self) -> np.ndarray:
        """[decisions] A row with the decision's own time may be its result, so it is not yet known."""
        return HeldOut(self.log, self.rows, "time", self.mask).history_stops()

    def since(self, start: int) -> Decisions:
        kept = self.log.times[self.rows] >= start
        return replace(self, rows=self.rows[kept], propensities=self.propensities[kept], rewards=self.rewards[kept])

    def latest_on(self, items: np.ndarray) -> np.ndarray:
        """[decisions] The latest row known at each decision that concerns its item in `items`, or -1."""
        place = np.searchsorted(self._by_item, items.astype(np.int64) * len(self.log) + self.ends) - 1
        item, row = np.divmod(self._by_item[place], len(self.log))
        return np.where((place >= 0) & (item == items) & (row >= self.starts), row, -1)

    @cached_property
    def _by_item(self) -> np.ndarray:
        return np.sort(self.log.items.astype(np.int64) * len(self.log) + np.arange(len(self.log)))


def find_decisions(log: Log, credit: Credit, shown: Sequence[str] | None) -> Decisions:
    """`shown` names the event types that record an item shown; by default, the one type that has propensities."""
    if credit not in CREDITS:
        raise unknown_name("credit", credit, CREDITS)
    propensities = log.values.get("propensity")
    if propensities is None or np.isnan(propensities).all():
        raise GoalrecError(f"This log has no propensities, so it cannot show what another model would earn. {FORMAT}")
    is_decision = np.isin(log.events, _shown_events(log, propensities, shown))
    rows = np.flatnonzero(is_decision)
    _check_propensities(log, rows, propensities[rows])

    # An objective that only counts the items shown is no reward.
    own = log.rewards[rows]
    kept = np.flatnonzero(log.rewards[~is_decision].any(0) | (own != own[:1]).any(0))
    if not len(kept):
        raise GoalrecError("This log records what was shown, and no reward. Add the clicks or purchases that followed.")
    rewards = log.rewards[:, kept].astype(np.float64)
    credited = _rest_of_session(log, rows, rewards) if credit == "session" else _on_the_item(log, is_decision, rewards)
    objectives = [log.objectives[at] for at in kept]
    return Decisions(log, rows, propensities[rows].astype(np.float64), credit, objectives, credited)


def _shown_events(log: Log, propensities: np.ndarray, shown: Sequence[str] | None) -> list[int]:
    if shown:
        present = {log.event_names[code]: code for code in np.unique(log.events).tolist()}
        for name in shown:
            if name not in present:
                raise unknown_name("event type", name, present)
        return [present[name] for name in shown]
    codes = np.unique(log.events[~np.isnan(propensities)]).tolist()
    named_after_flags = log.reading.get("event") == ""
    if len(codes) > 1 and not named_after_flags:
        # An export that copies the propensity to the click would otherwise count that decision twice.
        names = ", ".join(repr(log.event_names[code]) for code in codes)
        raise GoalrecError(
            f"Several event types have propensities: {names}. Name with --shown those that record an item being shown, "
            "so that each decision has exactly one row."
        )
    return codes


def _check_propensities(log: Log, rows: np.ndarray, propensities: np.ndarray) -> None:
    bad = ~((propensities >= LEAST_PROPENSITY) & (propensities <= 1))
    if bad.any():
        row, value = rows[bad][0], propensities[bad][0]
        raise GoalrecError(
            f"{bad.sum():,} of {len(rows):,} rows of items shown lack a propensity from {LEAST_PROPENSITY:g} to 1: the "
            f"{log.event_names[log.events[row]]!r} row of item {log.item_ids[log.items[row]]!r} in session "
            f"{log.session_ids[int(log.sessions[row])].as_py()!r} has {'none' if np.isnan(value) else f'{value:g}'}. "
            + FORMAT
        )


def _rest_of_session(log: Log, rows: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    before = np.concatenate([np.zeros_like(rewards[:1]), np.cumsum(rewards, 0)])
    return before[log.offsets[log.sessions[rows] + 1]] - before[rows]


def _on_the_item(log: Log, is_decision: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Each row's reward goes to the latest decision in its session that showed its item, if there is one."""
    order = np.argsort(log.items, kind="stable")
    firsts = np.flatnonzero((is_decision | (log.previous_same < 0))[order])
    credited = np.zeros_like(rewards)
    credited[order[firsts]] = np.add.reduceat(rewards[order], firsts)
    return credited[is_decision]
