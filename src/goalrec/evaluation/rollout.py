"""The closed loop: what a policy earns when the built-in shop's visitors react to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from goalrec.envs.shop.policies import random_policy
from goalrec.envs.shop.visits import Visits
from goalrec.envs.shop.world import Shop, check_range
from goalrec.errors import GoalrecError, unknown_name
from goalrec.evaluation.intervals import Estimate, mean_interval

MAX_SESSIONS = 10_000_000
BATCH = 8192
"""Visitors in the shop at once. It bounds memory and changes no result."""


class Recommends(Protocol):
    """A `Recommender`, or anything else that gives each history a list of objects with an `item`."""

    def recommend_many(self, histories: Any, k: int) -> Sequence[Sequence[Any]]: ...


@dataclass(frozen=True, eq=False)
class Rollout:
    rewards: dict[str, np.ndarray]
    """[sessions] The total of each of the shop's objectives, and `click`: the items shown that were opened."""
    crowd: str
    """Which visitors these were."""

    @property
    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.rewards.items()}

    @cached_property
    def intervals(self) -> dict[str, Estimate]:
        """Each mean with its 95% interval."""
        return {name: mean_interval(values, np.arange(len(values))) for name, values in self.rewards.items()}

    def __sub__(self, other: Rollout) -> Rollout:
        """The difference for each visitor, whose intervals are paired."""
        if self.crowd != other.crowd:
            raise GoalrecError(f"Only rollouts of the same visitors can be paired, not {self.crowd} and {other.crowd}.")
        return Rollout({name: values - other.rewards[name] for name, values in self.rewards.items()}, self.crowd)

    def __str__(self) -> str:
        lines = (f"{name:9} {mean:.3f} ({low:.3f} to {high:.3f})" for name, (mean, low, high) in self.intervals.items())
        return "\n".join([f"Means over {self.crowd}, with 95% intervals", *lines])


def rollout(
    recommender: Recommends | Literal["logging", "random"],
    shop: Shop,
    *,
    sessions: int = 2000,
    seed: int = 0,
    **options: Any,
) -> Rollout:
    """Show fresh visitors the recommender's first item at every step. `options` go to `recommend_many`.

    Under one seed, every policy meets the same visitors with the same luck.
    """
    if "k" in options:
        raise GoalrecError("The shop shows one item at a time, so a rollout takes no `k`.")
    own: dict[str, Callable[[Visits], np.ndarray]] = {"logging": shop.logging_policy, "random": random_policy}
    if isinstance(recommender, str):
        if recommender not in own:
            raise unknown_name("policy of the shop", recommender, own)
        if options:
            raise GoalrecError(f"The {recommender} policy takes no options, but got {', '.join(options)}.")

    totals = []
    for visits in crowds(shop, sessions, seed):
        choose = own[recommender] if isinstance(recommender, str) else Widget(recommender, shop, options)
        while len(visits.active):
            visits.step(choose(visits))
        totals.append(np.column_stack([visits.totals, visits.clicks]))
    rewards = dict(zip((*shop.objectives, "click"), np.concatenate(totals).T, strict=True))
    return Rollout(rewards, f"{sessions:,} sessions of seed {seed} in {shop!r}")


def crowds(shop: Shop, sessions: int, seed: int) -> Iterator[Visits]:
    """The visitors of a rollout, a batch at a time."""
    check_range("sessions", sessions, 1, MAX_SESSIONS)
    for first in range(0, sessions, BATCH):
        yield shop.visits(np.arange(first, min(first + BATCH, sessions)), seed)


class Widget:
    """A recommender as a policy for one batch of visits. It sees their events and nothing hidden."""

    def __init__(self, recommender: Recommends, shop: Shop, options: dict[str, Any]) -> None:
        self._recommender, self._shop, self._options = recommender, shop, options
        self._histories: dict[int, list[dict[str, Any]]] = {}

    def __call__(self, visits: Visits) -> np.ndarray:
        events = visits.take_events()
        for visitor, event in zip(events.visitor.tolist(), self._shop.as_history(events), strict=True):
            self._histories.setdefault(visitor, []).append(event)
        histories = [self._histories[visitor].copy() for visitor in visits.active.tolist()]
        lists = self._recommender.recommend_many(histories, k=1, **self._options)
        try:
            return np.array([self._shop.item_codes[found[0].item] if found else -1 for found in lists])
        except KeyError as error:
            raise GoalrecError(f"{self._shop!r} does not sell {error}. Train the model on this shop's log.") from None
