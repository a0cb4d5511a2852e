"""Rewards still to come: goals (MOGCSL Eq. 1), the credit that each item earned, and their statistics."""

from typing import NamedTuple

import numpy as np

from goalrec.data.log import Log

STEPS = 50
"""Goal statistics are kept for each step up to this one; later steps share the last row."""
PAUSE_QUANTILE = 0.95
REST_DISCOUNT = 0.5
EVENTS_AT_ONCE = 2**16
SAMPLE = 2_000_000
"""About the most events, in whole sessions, of which mean goals are taken."""


def goals(log: Log, discount: float = 1.0) -> np.ndarray:
    """[events, objectives] Each event's reward plus the discounted rewards of the rest of its session."""
    following = np.arange(1, len(log) + 1, dtype=np.int32)
    following[log.offsets[1:] - 1] = -1
    return _sum_along(log.rewards, following, discount)


def item_credit(log: Log) -> np.ndarray:
    """[events, objectives] The rewards of each event's item from that event on, so a view earns its purchase."""
    repeats = np.flatnonzero(log.previous_same >= 0)
    following = np.full(len(log), -1, np.int32)
    following[log.previous_same[repeats]] = repeats
    return _sum_along(log.rewards, following, 1.0)


def rest_credit(log: Log) -> np.ndarray:
    """[events, objectives] The rewards after each event, halved at every step so that its own effect shows."""
    return np.maximum(goals(log, REST_DISCOUNT) - log.rewards, 0)


def _sum_along(values: np.ndarray, following: np.ndarray, discount: float) -> np.ndarray:
    """Sum along chains of events by pointer doubling, in log(length) passes. A chain ends at -1."""
    sums = values.copy()
    rows = sums.view((np.void, sums.itemsize * sums.shape[1]))[:, 0]  # NumPy scatters whole rows faster this way.
    active = np.flatnonzero(following >= 0)
    while len(active) and discount > 1e-9:
        # Slices keep the copies small. Chains lead forward, so none reads what an earlier one has changed.
        for part in np.array_split(active, 1 + len(active) // EVENTS_AT_ONCE):
            ahead = following[part]
            rows[part] = (sums.take(part, 0) + np.float32(discount) * sums.take(ahead, 0)).view(rows.dtype)[:, 0]
            following[part] = following[ahead]
        active = active[following[active] >= 0]
        discount *= discount
    return sums


def goal_known(log: Log) -> np.ndarray:
    """[events] False in sessions that may still be open: the log ends within a usual pause of their last event."""
    pauses = np.diff(log.times)[log.steps[1:] > 0]
    if not log.has_clock or not len(pauses):
        return np.ones(len(log), bool)
    silence = log.times.max() - log.times[log.offsets[1:] - 1]
    return (silence >= np.quantile(pauses, PAUSE_QUANTILE))[log.sessions]


class GoalStatistics(NamedTuple):
    """What goals the training data supports."""

    mean: np.ndarray
    """[STEPS, objectives] The mean goal of the sessions that reach each step."""
    high: np.ndarray
    """[STEPS, objectives] The mean of the goals above that mean."""
    largest: np.ndarray
    """[objectives]"""


def goal_statistics(log: Log, discount: float = 1.0) -> GoalStatistics:
    known = goal_known(log) & ~log.outsized[log.sessions]
    if not known.any():
        known = np.ones(len(log), bool)
    values = goals(log, discount)
    largest = np.array([column.max(where=known, initial=0) for column in values.T])
    sessions = log.sessions[known]
    sample = np.flatnonzero(known)[(sessions - sessions[0]) % (1 + len(sessions) // SAMPLE) == 0]
    values, steps = values[sample], np.minimum(log.steps[sample], STEPS - 1)
    reached = np.minimum(np.arange(STEPS), steps.max())

    def mean_by_step(column: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        totals = np.bincount(steps[chosen], column[chosen], STEPS)
        return (totals / np.bincount(steps[chosen], minlength=STEPS).clip(1))[reached]

    mean = np.stack([mean_by_step(column, slice(None)) for column in values.T], 1)
    high = np.stack([mean_by_step(column, column > mean[steps, k]) for k, column in enumerate(values.T)], 1)
    return GoalStatistics(mean.astype(np.float32), np.maximum(high, mean).astype(np.float32), largest)
