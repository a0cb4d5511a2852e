"""Policies, which turn what has happened in an episode into a continuous action, and those that need no network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from goalrec.errors import GoalrecError

GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass
class History:
    """All that a policy may know of n running episodes. Step t is kept in column t modulo the context."""

    episodes: np.ndarray
    """[n] The number of each episode."""
    steps: np.ndarray
    """[n] Actions taken so far."""
    observations: np.ndarray
    """[n, context, observation size]"""
    actions: np.ndarray
    """[n, context, action size]"""
    earned: np.ndarray
    """[n, context, objectives] The sum of the rewards before each step."""

    @classmethod
    def start(cls, observations: np.ndarray, context: int, action_size: int, objectives: int) -> History:
        n, size = observations.shape
        blank = (np.zeros((n, context, width), np.float32) for width in (size, action_size, objectives))
        history = cls(np.arange(n), np.zeros(n, np.int64), *blank)
        history.observations[:, 0] = observations
        return history

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def _now(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self)), self.steps % self.actions.shape[1]

    @property
    def latest(self) -> np.ndarray:
        """[n, observation size] The observation that awaits an action."""
        return self.observations[self._now]

    def advance(self, actions: np.ndarray, rewards: np.ndarray, observations: np.ndarray, ended: np.ndarray) -> None:
        """Record one step. Where an episode has `ended`, the observation opens the next one."""
        self.actions[self._now] = actions
        earned = np.where(ended[:, None], 0, self.earned[self._now] + rewards)
        self.steps = np.where(ended, 0, self.steps + 1)
        self.episodes[ended] = self.episodes.max() + 1 + np.arange(ended.sum())
        self.observations[self._now], self.earned[self._now] = observations, earned

    def select(self, keep: np.ndarray) -> History:
        return History(*(getattr(self, field.name)[keep] for field in fields(self)))

    def window(self, context: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Steps, observations, actions and earnings of the last `context` steps, oldest first, padded on the right."""
        steps = np.maximum(self.steps - context + 1, 0)[:, None] + np.arange(context)
        cells = np.arange(len(self))[:, None], steps % self.actions.shape[1]
        return steps, self.observations[cells], self.actions[cells], self.earned[cells]


class Policy(ABC):
    @property
    def context(self) -> int:
        """How many steps it looks at, the present one included."""
        return 1

    @abstractmethod
    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        """[n, action size] The next action of each episode."""


class Constant(Policy):
    def __init__(self, action: np.ndarray) -> None:
        self.action = np.ravel(action)

    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        return np.tile(self.action, (len(history), 1))


class Uniform(Policy):
    """Random actions within `bounds` [2, action size]."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds = bounds

    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        return random.uniform(self.bounds[0], self.bounds[1], (len(history), self.bounds.shape[1]))


class Noisy(Policy):
    """A weaker form of `policy`: Gaussian noise with the deviation `noise` times half the range of `bounds`."""

    def __init__(self, policy: Policy, noise: float, bounds: np.ndarray) -> None:
        if not 0 <= noise < np.inf:
            raise GoalrecError(f"noise must be 0 or more (got {noise}).")
        self.policy, self.deviation = policy, noise * (bounds[1] - bounds[0]) / 2

    @property
    def context(self) -> int:
        return self.policy.context

    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        return random.normal(self.policy.act(history, random), self.deviation)


class Mixture(Policy):
    """Each episode is played by one of `policies`, in proportion to `shares` (by default equal)."""

    def __init__(self, policies: Sequence[Policy], shares: Sequence[float] | None = None) -> None:
        weights = np.ones(len(policies)) if shares is None else np.array(shares, float)
        if not policies or len(weights) != len(policies) or not (np.isfinite(weights) & (weights > 0)).all():
            raise GoalrecError("A mixture needs at least one policy, and one positive share for each.")
        self.policies, self._edges = policies, np.cumsum(weights)[:-1] / weights.sum()

    @property
    def context(self) -> int:
        return max(policy.context for policy in self.policies)

    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        # Multiples of the golden ratio spread evenly, so that even a few episodes get the right shares.
        players = np.searchsorted(self._edges, history.episodes * GOLDEN_RATIO % 1)
        actions = np.zeros_like(history.actions[:, 0])
        for player in np.unique(players):
            actions[players == player] = self.policies[player].act(history.select(players == player), random)
        return actions
