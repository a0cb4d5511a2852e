"""What an item will earn if it comes next: CDT4Rec's reward estimate, for a whole catalogue at once."""

import numpy as np
import torch
from torch import Tensor, nn

from goalrec.data.goals import item_credit, rest_credit
from goalrec.data.log import Log
from goalrec.data.vocabulary import Schema
from goalrec.models.default.config import GoalrecConfig
from goalrec.models.default.encoder import Encoded
from goalrec.nn.tables import Table

HALF_TRUSTED = 10.0
IMAGINED_REWARDS = 4.0
LARGEST_LOG = 8.0
OUTLIERS = 0.999
SAMPLE = 500_000


class Rewards(nn.Module):
    """Two outputs for each objective: the item's own rewards from here on, and those of the rest of the session.

    log E[reward] = log mean + base(state) + the item's effect, which is mix(taste ⊙ traits) on a first visit.
    A log link with a Poisson loss estimates the mean of flags, counts and amounts alike, and makes the steering term
    linear in the traits, so that one thin product scores the catalogue.
    """

    tallies: Tensor
    """[n_items, 1 + objectives] Each item's first visits after some other event, and what they went on to earn."""
    means: Tensor
    sizes: Tensor
    """The size of a typical reward. Dividing by it puts every output's loss on the scale of a count's."""

    def __init__(self, config: GoalrecConfig, schema: Schema) -> None:
        super().__init__()
        self.outputs, self.rank = 2 * len(schema.objectives), config.reward_rank
        self.traits = Table(schema.n_items, self.rank, config.sparse, scale=0.1)
        self.hints = Table(schema.n_items, self.rank, config.sparse, scale=0.1)
        self.taste, self.likeness = nn.Linear(config.width, self.rank), nn.Linear(config.width, self.rank, bias=False)
        self.mix = nn.Linear(self.rank, self.outputs, bias=False)
        self.register_buffer("tallies", torch.zeros(schema.n_items, 1 + len(schema.objectives)))
        self.register_buffer("means", torch.zeros(self.outputs))
        self.register_buffer("sizes", torch.zeros(self.outputs))

    def labels(self, log: Log) -> np.ndarray:
        """[events, outputs] What each event earned. The first log seen also sets each output's scale."""
        earned = np.concatenate([item_credit(log), rest_credit(log)], 1)
        ceilings, means, squares = np.array([_scale(column, log.influence) for column in earned.T]).T
        np.minimum(earned, ceilings.astype(np.float32), out=earned)
        if not self.means.any():
            self.means.copy_(torch.from_numpy(means.clip(1e-6)))
            self.sizes.copy_(torch.from_numpy(squares.clip(1e-6) / means.clip(1e-6)))
        return earned

    def tally(self, items: np.ndarray, earned: np.ndarray, weights: np.ndarray) -> None:
        """Count further first visits: to `items`, with the `labels` `earned`."""
        columns = [weights, *(weights * earned[:, place] for place in range(self.outputs // 2))]
        totals = np.stack([np.bincount(items, column, len(self.tallies)) for column in columns], 1)
        self.tallies += torch.from_numpy(totals).to(self.tallies)

    def lifts(self, codes: Tensor) -> Tensor:
        """[..., objectives] The log of each item's counted reward against the catalogue's mean, shrunk toward 0."""
        totals, rows = self.tallies.sum(0), self.tallies[codes]
        imagined = IMAGINED_REWARDS * self.sizes[: self.outputs // 2]
        return ((rows[..., 1:] + imagined) / (rows[..., :1] * totals[1:] / totals[0].clamp(min=1) + imagined)).log()

    def tastes(self, encoded: Encoded, hints: Tensor) -> Tensor:
        """[rows, queries, rank] From the state, and from the `hints` [rows, columns, rank] of the window's items.

        What a visitor would buy often has no bearing on what they view next, so the state alone is slow to learn it.
        """
        viewed = encoded.latest.float()
        return self.taste(encoded.states) + (viewed @ hints) * (viewed.sum(2, keepdim=True) + 1).rsqrt()

    def effects(self, tastes: Tensor, traits: Tensor) -> Tensor:
        """[..., outputs] The part of the log rewards that depends on which item it is."""
        return self.mix(tastes * traits).float()

    def expected(self, logs: Tensor) -> Tensor:
        return self.means * logs.clamp(max=LARGEST_LOG).exp()

    def loss(self, logs: Tensor, earned: Tensor) -> Tensor:
        """[...] The Poisson deviance of `logs` [..., outputs], up to a constant."""
        return (self.expected(logs) - earned * logs.clamp(max=LARGEST_LOG)).div(self.sizes).sum(-1)


def _scale(earned: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """A ceiling for outliers among `earned` [events], and the mean and mean square under it.

    The sample is of the events that earned something, since a sample of all could miss an objective altogether.
    """
    earners = np.flatnonzero(earned > 0)
    if not len(earners):
        return np.inf, 0.0, 0.0
    sample = earners[:: 1 + len(earners) // SAMPLE]
    amounts = earned[sample]
    ceiling = np.quantile(amounts, OUTLIERS)
    values = np.minimum(amounts, ceiling, dtype=float)
    terms = values * weights[sample] * (len(earners) / len(sample) / weights.sum(dtype=float))
    return ceiling, terms.sum(), (terms * values).sum()


def shrunk(vectors: Tensor, evidence: Tensor) -> Tensor:
    """`vectors` [..., width], drawn to zero as far as few events stand behind them."""
    return vectors * (evidence / (evidence + HALF_TRUSTED))[..., None]
