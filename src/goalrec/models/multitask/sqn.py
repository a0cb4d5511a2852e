"""SQN: self-supervised Q-learning (Xin et al. 2020) on the weighted sum of the objectives' rewards."""

from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import Batch, TrainingSet
from goalrec.data.goals import goal_known
from goalrec.data.vocabulary import Schema
from goalrec.inference.scoring import Query, Scores
from goalrec.models.multitask.encoder import EncoderNetwork, ItemHead, Scalarised, StateEncoder, States, at_targets
from goalrec.nn.softmax import LOGITS_PER_CHUNK, Rivals
from goalrec.nn.stage import Stage


class SqnConfig(Scalarised):
    dropout: float = Field(0.1, ge=0, lt=1)
    gamma: float = Field(0.5, ge=0, le=1)
    """The discount of Q-learning."""


class Twin(nn.Module):
    def __init__(self, config: SqnConfig, n_items: int) -> None:
        super().__init__()
        self.encoder = StateEncoder(config, n_items)
        self.policy, self.q = ItemHead(config.width, n_items), ItemHead(config.width, n_items)


class Turn(NamedTuple):
    """One step of double Q-learning: `own` learns, and `other` values its choices."""

    own: Twin
    other: Twin
    targets: Tensor
    rivals: Rivals

    @torch.no_grad()
    def best_value(self, states: States, encoded: Tensor | None = None) -> Tensor:
        """[targets] Q_other(s, argmax Q_own(s, ·)). `encoded` is `own`'s encoding of the states, if at hand."""
        encoded = self.own.encoder(states) if encoded is None else encoded
        vectors, bias = self.own.q.among(self.rivals)
        chunks = encoded.split(max(1, LOGITS_PER_CHUNK // len(vectors)))
        best = torch.cat([F.linear(chunk, vectors, bias).max(1)[1] for chunk in chunks])
        return self.other.q.at(self.other.encoder(states), self.rivals.codes[best, None])[:, 0]


class Sqn[Config: SqnConfig](EncoderNetwork[Config]):
    """Two copies of an encoder with a softmax head and a Q head. A coin picks which learns; the first one ranks.

    The Q head only regularises the encoder. The largest weight is scaled to a reward of 1.
    """

    config_type = SqnConfig

    def __init__(self, config: Config, schema: Schema) -> None:
        super().__init__(config, schema)
        self.first, self.second = Twin(config, schema.n_items), Twin(config, schema.n_items)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        return Scores(self.first.policy(self.first.encoder.latest(query.window)))

    def critique(self, turn: Turn, states: States, encoded: Tensor, values: Tensor) -> tuple[Tensor | float, Tensor]:
        """A further loss of the Q head, and [targets] the weights of the cross-entropy."""
        return 0.0, torch.ones_like(values)

    def loss(self, batch: Batch[Tensor], turn: Turn) -> Tensor:
        states, targets = States.before(batch), turn.targets
        reward, goes_on, known = (at_targets(batch, batch.labels[name]) for name in ("reward", "goes_on", "known"))
        encoded = turn.own.encoder(states)
        values = turn.own.q.at(encoded, targets[:, None])[:, 0]
        wanted = reward + self.config.gamma * goes_on * turn.best_value(States.after(batch))
        further, weights = self.critique(turn, states, encoded, values)
        error = ((wanted - values).square() * known).mean() / 2
        return turn.own.policy.loss(encoded, targets, weights, turn.rivals) + error + further

    def stages(self, data: TrainingSet) -> list[Stage]:
        log, rivals = data.log, self.sampler(data)
        shares = np.array(self.config.shares(log.objectives), np.float32)
        goes_on = log.steps + 1 < log.lengths[log.sessions]
        # The last event of a session that is still open is neither its end nor followed by anything known.
        labels = {
            "reward": log.rewards @ (shares / shares.max()),
            "goes_on": goes_on,
            "known": goes_on | goal_known(log),
        }

        def loss(batch: Batch[Tensor]) -> Tensor:
            twins = (self.first, self.second) if torch.rand(()) < 0.5 else (self.second, self.first)
            return self.loss(batch, Turn(*twins, at_targets(batch, batch.targets), rivals()))

        return [self.main_stage("policy", self.config.batches(data, **labels), loss)]
