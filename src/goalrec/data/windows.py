"""What a network reads: rows of consecutive events. Training and requests build them with the same code."""

from typing import Any, NamedTuple

import numpy as np

from goalrec.data.log import SECOND, Log

START = -1
"""The item code of the column that opens a session, and of padding."""
NO_TIME = np.iinfo(np.int64).min
GAP_EDGES = SECOND * np.concatenate([[0], np.geomspace(1, 2**24, 29)])
GAP_BUCKETS = len(GAP_EDGES) + 2
"""0 is an unknown gap, 1 is none, and the rest grow by a factor of 1.8 up to half a year."""


class Window[Array](NamedTuple):
    """int64 [rows, columns] each. A column holds the latest event before the one to be predicted there."""

    items: Array
    """Item codes. `START` opens a session, and codes from `n_items` up are items unknown to the model."""
    events: Array
    gaps: Array
    """The bucket of the time since the event before."""
    steps: Array
    """How many events of the session precede the one to be predicted."""
    positions: Array
    """The column's place in its window. Training packs several windows in a row, each counting from 0."""


class Events(NamedTuple):
    """[events] each: the columns from which windows are gathered. They are arrays, or tensors on a GPU."""

    items: Any
    events: Any
    gaps: Any

    @classmethod
    def of(cls, log: Log, use_clock: bool = True) -> Events:
        timed = use_clock and log.has_clock
        gaps = gap_buckets(log.times, log.offsets[:-1]) if timed else np.zeros(len(log), np.int8)
        return cls(log.items, log.events, gaps)

    def window(self, predicted: Any, steps: Any, positions: Any) -> Window[Any]:
        """The window whose columns predict the events at the indices `predicted`."""
        before, begun = predicted - 1, (steps > 0) * 1  # A product with it is int64 in NumPy and torch alike.
        items = (self.items[before] - START) * begun + START
        return Window(items, self.events[before] * begun, self.gaps[before] * begun, steps, positions)


def gap_buckets(times: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[events] The bucket of each event's gap: unknown at `starts`, beside `NO_TIME`, and where time runs back."""
    buckets = np.zeros(len(times), np.int8)
    known = (times[:-1] != NO_TIME) & (times[1:] >= times[:-1])
    buckets[1:] = known * (1 + GAP_EDGES.searchsorted(times[1:] - times[:-1]))
    buckets[starts] = 0
    return buckets


def spans(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index of every span, laid end to end, after the number of the span that it belongs to."""
    owners = np.arange(len(lengths)).repeat(lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
