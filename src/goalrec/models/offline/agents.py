"""What the reinforcement learners share: feedback read from event types, item vectors, and where episodes start."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from goalrec.data.batches import TrainingSet
from goalrec.data.log import Log
from goalrec.data.vocabulary import Schema
from goalrec.data.windows import Window
from goalrec.envs.ratings import Episodes
from goalrec.models.base import Network, NetworkConfig
from goalrec.models.offline.transformer import rewarded

POWER_ITERATIONS = 4
ITEMS_PER_BATCH = 1280
UNREWARDED_WEIGHT = 0.25
PACE = 5.0
"""A factor on the logits that pool a history, which have a long way to go in few steps."""


def event_signs(log: Log) -> Tensor:
    """[event types] -1 for a type that is never rewarded, otherwise 1. A request gives types, but no rewards."""
    earning = np.bincount(log.events, rewarded(log), len(log.event_names)) > 0
    occurring = np.bincount(log.events, minlength=len(log.event_names)) > 0
    return torch.from_numpy(np.where(occurring & ~earning, -1, 1))


def item_vectors(data: TrainingSet, width: int, earlier: np.ndarray) -> np.ndarray:
    """[n_items, width] A factorisation of who was rewarded by what: the truncated SVD of that matrix.

    The non-zero rows of `earlier` are kept. Other items are then folded in, from the sessions that they occur in.
    """
    log = data.log
    first = log.previous_same < 0
    values = np.where(rewarded(log), 1, UNREWARDED_WEIGHT) / np.sqrt(log.lengths)[log.sessions]
    shape = log.n_sessions, data.schema.n_items
    matrix = sparse.csr_array((values[first], (log.sessions[first], log.items[first])), shape)
    placed = np.abs(earlier).sum(1) > 0
    if placed.any():
        tastes = matrix @ earlier / (matrix @ placed).clip(1e-9)[:, None]
        folded = matrix.T @ tastes / matrix.sum(0).clip(1e-9)[:, None]
        return np.where(placed[:, None], earlier, folded).astype(np.float32)
    basis = np.random.default_rng(0).standard_normal((shape[1], 2 * width))
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    strengths, axes = np.linalg.eigh(basis.T @ (matrix.T @ (matrix @ basis)))
    vectors = (basis @ axes * strengths.clip(0) ** 0.25)[:, ::-1][:, :width]
    # Popular items have long vectors. Halving that in the exponent gives the others a chance to be shown.
    vectors = vectors / np.sqrt(np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6))
    vectors = vectors / np.sqrt(np.average((vectors**2).sum(1), weights=data.counts))
    return np.pad(vectors, ((0, 0), (0, width - vectors.shape[1]))).astype(np.float32)


class Observation(NamedTuple):
    """[rows, columns] each, oldest first."""

    items: Tensor
    feedback: Tensor
    """1 for liked and -1 for disliked. 0 marks a column to skip, whose item is any valid code."""


class AgentConfig(NetworkConfig):
    context: int = Field(20, ge=1, le=1024)
    width: int = Field(32, ge=1)
    """Of item vectors."""
    hidden: int = Field(64, ge=1)
    steps: int = Field(10, ge=1)
    """Of an episode."""
    batch_size: int = Field(128, ge=1)
    """Episodes played together. An epoch shows as many items as the log has events."""
    discount: float = Field(0.5, gt=0, le=1)
    """Of later rewards."""


class Agent[Config: AgentConfig](Network[Config]):
    """A network that learns by showing items to the log's own visitors, in the ratings environment.

    A request cannot say that an item was shown and ignored, so such an item leaves the state as it was in training too.
    """

    vectors: Tensor
    signs: Tensor
    items_shown: ClassVar[float]
    """About how many items training shows, unless `epochs` is set."""

    def __init__(self, config: Config, schema: Schema) -> None:
        super().__init__(config, schema)
        self.register_buffer("vectors", torch.zeros(schema.n_items, config.width))
        self.register_buffer("signs", torch.ones(len(schema.event_names), dtype=torch.int64))

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        log = data.log
        steps = int(np.clip((log.previous_same < 0).sum() / log.n_sessions // 2, 2, 10))
        return {
            "steps": steps,
            # Short episodes are played in greater numbers, or a batch would hold hardly any reward.
            "batch_size": max(128, min(ITEMS_PER_BATCH, len(log) // 100) // steps),
            "epochs": float(np.clip(round(cls.items_shown / len(log)), 3, 200)),
        }

    def study(self, data: TrainingSet) -> None:
        self.signs.copy_(event_signs(data.log))
        self.vectors.copy_(torch.from_numpy(item_vectors(data, self.config.width, self.vectors.cpu().numpy())))

    def observe_request(self, window: Window[Tensor]) -> Observation:
        known = (window.items >= 0) & (window.items < self.schema.n_items)
        return Observation(window.items * known, self.signs[window.events] * known)

    def observe(self, episodes: Episodes, columns: int) -> Observation:
        """The latest `columns` of each episode's items."""
        items, feedback = (
            torch.from_numpy(part[:, -columns:]).to(self.vectors.device, torch.int64)
            for part in (episodes.items, episodes.feedback)
        )
        # Where event types do not tell dislikes, a request shows none.
        return Observation(items.clamp(min=0), feedback if (self.signs < 0).any() else feedback.abs())


@dataclass(frozen=True, eq=False)
class Starts:
    """A source of batches: the sessions of some episodes, and how many of their events are past."""

    data: TrainingSet
    config: AgentConfig

    @cached_property
    def _weights(self) -> np.ndarray:
        """[events] Those that an episode may start before. A session counts by the root of its length."""
        log, fresh = self.data.log, self.data.fresh
        weights = log.influence / np.sqrt(log.lengths)[log.sessions]
        return weights if fresh is None else weights * np.where(fresh, 1, self.data.replay)

    def __len__(self) -> int:
        log, fresh = self.data.log, self.data.fresh
        events = len(log) if fresh is None else np.where(fresh, 1, self.data.replay).sum()
        return math.ceil(events / (self.config.batch_size * self.config.steps))

    def __call__(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        log = self.data.log
        for events in rng.choice(len(log), (len(self), self.config.batch_size), p=self._weights / self._weights.sum()):
            yield log.sessions[events], log.steps[events]
