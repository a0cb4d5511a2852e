"""Holding events out of training, under a named protocol."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from goalrec.data.log import Log
from goalrec.errors import GoalrecError, unknown_name

Protocol = Literal["auto", "time", "random", "leave-last"]
DESCRIPTIONS = {
    "time": "a target's history holds strictly earlier events",
    "random": "whole sessions, every event a target, file order",
    "leave-last": "each session's last event is the target, file order",
}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Events to predict, inside the whole sessions that give them a history."""

    log: Log
    targets: np.ndarray
    """[targets] Ascending indices of events."""
    protocol: str
    in_source: np.ndarray
    """Which events of the log that was split are held out."""

    def history_stops(self) -> np.ndarray:
        """[targets] Where each history ends. Under `time`, one line of an order never predicts the next."""
        if self.protocol != "time":
            return self.targets
        opens_moment = (self.log.steps == 0) | (np.diff(self.log.times, prepend=0) != 0)
        return np.maximum.accumulate(np.where(opens_moment, np.arange(len(self.log)), 0))[self.targets]

    def sample(self, size: int) -> HeldOut:
        """At most `size` of the targets, the same ones each time."""
        if len(self.targets) <= size:
            return self
        return replace(self, targets=np.sort(np.random.default_rng(0).choice(self.targets, size, replace=False)))


class Split(NamedTuple):
    train: Log
    test: HeldOut


def split(log: Log, protocol: Protocol = "auto", share: float = 0.1, seed: int = 0) -> Split:
    """Hold out the newest `share` of events (`time`), that share of sessions (`random`), or each last event."""
    if not 0 < share < 1:
        raise GoalrecError(f"The share to hold out must lie between 0 and 1, not {share}.")
    name = resolve_protocol(log, protocol)
    if name == "time":
        cut = np.quantile(log.times, 1 - share, method="inverted_cdf", weights=log.influence)
        held = log.times > cut
        if protocol == "auto" and not held.any():  # Times too coarse to cut, such as a single date.
            return split(log, "random", share, seed)
    elif name == "random":
        order = np.random.default_rng(seed).permutation(log.n_sessions)
        held = (order < max(1, round(share * log.n_sessions)))[log.sessions]
    else:
        held = _last_events(log)
    if held.all() or not held.any():
        raise GoalrecError(f"This log is too small for a {name} split: {log}. Give more sessions, or another protocol.")
    return Split(log.select(~held), hold(log, held, name))


def hold_all(log: Log, protocol: Protocol = "auto", since: int | None = None) -> HeldOut:
    """The targets of a log that is wholly test data: all events or the last ones, from the time `since` on."""
    name = resolve_protocol(log, protocol)
    held = _last_events(log) if name == "leave-last" else np.ones(len(log), bool)
    if since is not None:
        if not log.has_clock:
            raise GoalrecError("`since` needs real times, and this log's times only give order.")
        held &= log.times >= since
    if not held.any():
        raise GoalrecError(f"This log has no event to predict under the {name} protocol and the times asked for.")
    return hold(log, held, name)


def resolve_protocol(log: Log, protocol: str) -> str:
    if protocol not in get_args(Protocol):
        raise unknown_name("protocol", protocol, get_args(Protocol))
    if protocol == "time" and not log.has_clock:
        raise GoalrecError("This log's times only give order, so it has no time split. Use random or leave-last.")
    return protocol if protocol != "auto" else "time" if log.has_clock else "random"


def _last_events(log: Log) -> np.ndarray:
    last = np.zeros(len(log), bool)
    last[log.offsets[1:][log.lengths > 1] - 1] = True
    return last


def hold(log: Log, held: np.ndarray, protocol: str) -> HeldOut:
    """The events where `held` [events] is true, as targets."""
    counts = np.bincount(log.sessions[held], minlength=log.n_sessions)
    keep = (counts > 0)[log.sessions]
    # A bot's targets are thinned evenly, or it would decide the score.
    stride = np.ceil(counts / log.session_cap).clip(1).astype(np.int32)
    thinned = held & (log.steps % stride[log.sessions] == 0)
    return HeldOut(log if keep.all() else log.select(keep), np.flatnonzero(thinned[keep]), protocol, held)
