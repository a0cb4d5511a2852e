"""An event log in memory: flat arrays of events, and the offsets at which sessions start."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from goalrec.data.side import Catalogue, Graph
from goalrec.errors import GoalrecError

if TYPE_CHECKING:
    import pyarrow as pa

    from goalrec.data.reading.report import ReadReport

SECOND = 1_000_000
"""Times are microseconds."""
FEWEST_REPEATS = 0.005
IMPRESSIONS = ("impression", "impressions")
"""The event types that, in any log, record what the site showed and not what the visitor did."""


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Sessions of events, each oldest first. No session is empty."""

    offsets: np.ndarray
    """[sessions + 1] int64. Session s holds the events `offsets[s]:offsets[s + 1]`."""
    items: np.ndarray
    """[events] int32 codes into `item_ids`."""
    events: np.ndarray
    """[events] int16 codes into `event_names`."""
    times: np.ndarray
    """[events] int64: microseconds since 1970 in UTC if `has_clock`, otherwise a position that only gives order."""
    rewards: np.ndarray
    """[events, objectives] float32, finite and never negative."""
    item_ids: list[str]
    event_names: list[str]
    objectives: list[str]
    session_ids: pa.Array
    """[sessions] text. Sessions that were cut from one user's events all carry that user's id."""
    has_clock: bool
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """Further [events] float32 columns: `rating` and `propensity`, where the log has them."""
    catalogue: Catalogue | None = None
    graph: Graph | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    """The `read_log` options, as JSON, that read another export like this one. A model remembers them."""
    report: ReadReport | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        counts = f"{len(self):,} events, {self.n_sessions:,} sessions, {len(self.item_ids):,} items"
        return f"Log({counts}, objectives {self.objectives})"

    @property
    def n_sessions(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """[sessions] Events in each session."""
        return np.diff(self.offsets)

    @cached_property
    def sessions(self) -> np.ndarray:
        """[events] The session of each event."""
        return np.repeat(np.arange(self.n_sessions, dtype=np.int32), self.lengths)

    @cached_property
    def steps(self) -> np.ndarray:
        """[events] How many events of its session come before each event."""
        return (np.arange(len(self)) - self.offsets[self.sessions]).astype(np.int32)

    @cached_property
    def previous_same(self) -> np.ndarray:
        """[events] The index of the session's latest earlier event on the same item, or -1."""
        pairs = self.sessions.astype(np.int64) * len(self.item_ids) + self.items
        order = np.argsort(pairs, kind="stable").astype(np.int32)
        pairs = pairs[order]
        again = pairs[1:] == pairs[:-1]
        previous = np.full(len(self), -1, np.int32)
        previous[order[1:][again]] = order[:-1][again]
        return previous

    @cached_property
    def session_cap(self) -> int:
        """How many events' worth of influence one session may have, so that a bot cannot dominate."""
        return max(256, 4 * int(np.quantile(self.lengths, 0.99, method="lower")))

    @property
    def outsized(self) -> np.ndarray:
        """[sessions] Which sessions are longer than `session_cap`."""
        return self.lengths > self.session_cap

    @cached_property
    def influence(self) -> np.ndarray:
        """[events] Each event's weight in statistics: 1, or less in an outsized session."""
        return np.minimum(1, self.session_cap / self.lengths).astype(np.float32)[self.sessions]

    @property
    def repeat_share(self) -> float:
        """The share of events whose item has already appeared in their session."""
        return float(np.average(self.previous_same >= 0, weights=self.influence))

    @property
    def has_repeats(self) -> bool:
        """Whether going back to an item is part of this log's behaviour, rather than a stray duplicate."""
        return self.repeat_share >= FEWEST_REPEATS

    def select(self, keep: np.ndarray) -> Log:
        """The events where `keep` [events] is true. Codes keep their meaning, and emptied sessions go."""
        lengths = np.bincount(self.sessions[keep], minlength=self.n_sessions)
        return replace(
            self,
            offsets=np.concatenate([[0], np.cumsum(lengths[lengths > 0])]),
            items=self.items[keep],
            events=self.events[keep],
            times=self.times[keep],
            rewards=self.rewards[keep],
            session_ids=self.session_ids.filter(lengths > 0),
            values={name: column[keep] for name, column in self.values.items()},
            report=None,
        )


def check_log(log: object) -> None:
    if not isinstance(log, Log):
        raise GoalrecError(f"Expected a log, not a {type(log).__name__}. Read it with goalrec.read_log first.")
