"""The numbers that a model gives to items and event types."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np
from pydantic import BaseModel, ConfigDict

from goalrec.data.log import Log


class Schema(BaseModel):
    """What a network needs to know of its data before it is built."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    n_items: int
    event_names: list[str]
    objectives: list[str]
    has_clock: bool
    n_attributes: int = 0
    """Distinct attribute values in the catalogue."""
    attributes_per_item: int = 0


class Vocabulary:
    """Item ids in the order of their codes. It only ever grows at its end, so trained rows keep their meaning."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def codes(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def extended(self, ids: Iterable[str]) -> Vocabulary:
        return Vocabulary([*self.ids, *(item for item in dict.fromkeys(ids) if item not in self.codes)])

    def with_items_of(self, log: Log) -> Vocabulary:
        """Add the items that occur in `log`, commonest first, then those that only its catalogue describes."""
        counts = np.bincount(log.items, minlength=len(log.item_ids))
        occurring = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        described = log.catalogue.item_ids if log.catalogue and log.catalogue.attributes else []
        return self.extended([*(log.item_ids[code] for code in occurring.tolist()), *described])

    def lookup(self, ids: Iterable[str]) -> np.ndarray:
        """The code of each id, or -1."""
        return np.fromiter(map(self.codes.get, ids, repeat(-1)), np.int32)


def recode(log: Log, vocabulary: Vocabulary, event_names: list[str]) -> Log:
    """`log` in a model's codes.

    Items that the model does not know get codes from `len(vocabulary)` up, and event types the commonest one's.
    """
    if log.item_ids is vocabulary.ids and log.event_names == event_names:
        return log
    occurring, items = np.flatnonzero(np.bincount(log.items)), np.zeros(len(log.item_ids), np.int32)
    items[occurring] = vocabulary.lookup(map(log.item_ids.__getitem__, occurring.tolist()))
    unknown = np.flatnonzero(items < 0)
    items[unknown] = len(vocabulary) + np.arange(len(unknown))
    unknown_ids = [log.item_ids[code] for code in unknown.tolist()]
    known_events = event_codes(event_names)
    events = np.array([known_events.get(fold(name), 0) for name in log.event_names], np.int16)
    return replace(
        log,
        items=items[log.items],
        events=events[log.events],
        item_ids=vocabulary.ids + unknown_ids if unknown_ids else vocabulary.ids,
        event_names=event_names,
    )


def fold(name: str) -> str:
    """The form in which names of events and objectives are compared."""
    return name.strip().casefold()


def event_codes(names: list[str]) -> dict[str, int]:
    return {fold(name): code for code, name in enumerate(names)}
