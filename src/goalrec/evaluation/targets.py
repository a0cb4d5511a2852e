"""Ranking held-out events. A model sees each target's history and nothing else of the log."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Unpack

import numpy as np

from goalrec.data.splits import HeldOut
from goalrec.inference.histories import Histories
from goalrec.inference.index import EXACT_RANKS
from goalrec.inference.ranking import Rankable, pair_keys
from goalrec.inference.recommender import Chunk, Options, Recommender

ALL, NEW = "all", "new items"


class Placed(NamedTuple):
    ranks: np.ndarray
    """[targets] From 1, behind all ties; infinite where the model cannot offer the target."""
    lists: np.ndarray
    """[targets, k] The codes offered, without those that tie with an item left out; -1 fills the rest."""


class Outcome(NamedTuple):
    asked: Placed
    """Under the request's own filters."""
    unseen: Placed
    """With the history's items excluded as well."""


@dataclass(frozen=True, eq=False)
class Group:
    """Targets that are reported together."""

    members: np.ndarray
    """[targets] bool"""
    relevant: np.ndarray
    """[events] Which events make their item relevant to the histories before them, for precision and recall."""
    unseen: bool = False

    def placed(self, outcome: Outcome) -> Placed:
        ranks, lists = outcome.unseen if self.unseen else outcome.asked
        return Placed(ranks[self.members], lists[self.members])


class Targets:
    """Held-out events in the codes of one model, and so of every model that shares its vocabulary."""

    def __init__(self, model: Recommender, held_out: HeldOut) -> None:
        self.protocol = held_out.protocol
        self.log = log = model.encode(held_out.log)
        self.events = held_out.targets
        self.items = log.items[self.events]
        self.sessions = log.sessions[self.events]
        self.histories = Histories.of_log(
            log, model.manifest.data, log.offsets[self.sessions], held_out.history_stops()
        )

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def new(self) -> np.ndarray:
        """[targets] Which targets follow a history that is not empty and lacks their item."""
        earlier, stops = self.log.previous_same[self.events], self.histories.stops
        while (simultaneous := earlier >= stops).any():
            earlier[simultaneous] = self.log.previous_same[earlier[simultaneous]]
        return (earlier < 0) & (stops > self.histories.starts)

    @cached_property
    def groups(self) -> dict[str, Group]:
        """All targets, those that earn each objective, and the new items; without the empty ones."""
        log = self.log
        groups = {ALL: Group(np.ones(len(self), bool), np.ones(len(log), bool))}
        for name, rewards in zip(log.objectives, log.rewards.T, strict=True):
            if len(log.objectives) > 1 or not rewards.all():
                groups[name] = Group(rewards[self.events] > 0, rewards > 0)
        groups[NEW] = Group(self.new, log.previous_same < 0, unseen=True)
        return {name: group for name, group in groups.items() if group.members.any()}

    def place(self, model: Recommender, k: int = 0, **options: Unpack[Options]) -> Outcome:
        """Rank every target in the full catalogue, and keep the top `k` lists."""
        outcome = Outcome(*(Placed(np.empty(len(self)), np.full((len(self), k), -1, np.int32)) for _ in range(2)))

        def record(chunk: Chunk[Rankable]) -> None:
            self._record(chunk.candidates, chunk.rows, outcome.asked)
            chunk.candidates.remove(*chunk.seen)
            self._record(chunk.candidates, chunk.rows, outcome.unseen)

        # A search ranks exactly only so far, so a longer list has every item scored.
        model.for_each_chunk(self.histories, record, EXACT_RANKS + 1 if k <= EXACT_RANKS else len(model.items), options)
        return outcome

    def _record(self, candidates: Rankable, rows: np.ndarray, placed: Placed) -> None:
        placed.ranks[rows] = candidates.ranks(self.items[rows])
        if k := placed.lists.shape[1]:
            top = candidates.top(k + 1)
            placed.lists[rows] = np.where(top.scores[:, :k] > top.scores[:, k:], top.codes[:, :k], -1)

    def hits_in_rest(self, group: Group, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[members] each: how many relevant items of the rest of the session a list holds, and how many there are."""
        log, sessions, stops = self.log, self.sessions[group.members], self.histories.stops[group.members]
        newest_first = np.flatnonzero(group.relevant)[::-1]
        keys, first = np.unique(pair_keys(log.sessions[newest_first], log.items[newest_first]), return_index=True)
        last_events = newest_first[first]
        offered = pair_keys(sessions[:, None], lists)
        found = np.searchsorted(keys, offered).clip(max=len(keys) - 1)
        hits = (keys[found] == offered) & (last_events[found] >= stops[:, None])
        ends = np.searchsorted(np.sort(last_events), [stops, log.offsets[sessions + 1]])
        return hits.sum(1), np.maximum(ends[1] - ends[0], 1)
