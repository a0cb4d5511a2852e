"""MOGCSL: multi-objective goal-conditioned supervised learning (Eq. 2-5, Algorithm 1)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from goalrec.data.batches import Batch, TrainingSet
from goalrec.data.goals import STEPS, goal_known, goals
from goalrec.data.vocabulary import Schema
from goalrec.inference.scoring import Query, Scores
from goalrec.models.multitask.encoder import (
    EncoderConfig,
    EncoderNetwork,
    ItemHead,
    OneHead,
    StateEncoder,
    States,
    at_targets,
)
from goalrec.nn.attention import Dropout
from goalrec.nn.stage import Stage
from goalrec.nn.tables import Table


class MogcslConfig(EncoderConfig):
    click_weight: float = Field(1.0, gt=0)
    """The loss weight of targets that earn no objective but `click`. The paper has 1, its earliest code 0.2."""


class Mogcsl[Config: MogcslConfig](EncoderNetwork[Config]):
    """Predicts the next item from the state, the step and the goal that the session went on to reach.

    Eq. 2's "Concat" is a stack of three tokens and Eq. 4's "MLP" one linear layer, as in the released code.
    Departure: sessions that are still open where the log ends have no goal, and are not learned from.
    """

    config_type = MogcslConfig
    steering = "goal"

    def __init__(self, config: Config, schema: Schema) -> None:
        super().__init__(config, schema)
        self.encoder = StateEncoder(config, schema.n_items)
        self.steps = Table(STEPS, config.width, scale=0.01)
        self.goal = self.goal_embedding()
        self.dropout = Dropout(config.dropout)
        self.attention = OneHead(config.width)
        self.collapse = nn.Parameter(torch.full((3,), 1 / 3))
        self.collapse_bias = nn.Parameter(torch.zeros(1))
        self.output = ItemHead(config.width, schema.n_items)

    def goal_embedding(self, size: int | None = None) -> nn.Module:
        layer = nn.Linear(size or len(self.schema.objectives), self.config.width, bias=False)
        nn.init.normal_(layer.weight, std=0.01)
        return layer

    def step_vectors(self, steps: Tensor) -> Tensor:
        return self.steps.rows(steps.clamp(max=STEPS - 1))

    def mix(self, states: Tensor, steps: Tensor, goal: Tensor) -> Tensor:
        """[..., width] Eq. 2 and 3: residual attention among the three tokens, and then their weighted sum.

        The tokens stay apart and broadcast, so that many goals share the work on one state.
        """
        tokens = [self.dropout(token) for token in (states, self.step_vectors(steps), self.goal(goal))]
        logits = [(probe * token).sum(-1) for probe in map(self.attention.probe, tokens) for token in tokens]
        # Leading axes, since a softmax over a last axis of three is slow.
        stacked = torch.stack(torch.broadcast_tensors(*logits))
        attention = stacked.view(3, 3, -1).softmax(1)
        # The weighted sum is linear, so it is taken before the value projection.
        shares = (self.collapse[:, None, None] * attention).sum(0).view_as(stacked[:3])[..., None]
        read = shares[0] * tokens[0] + shares[1] * tokens[1] + shares[2] * tokens[2]
        kept = self.collapse_bias + self.collapse[0] * tokens[0] + self.collapse[1] * tokens[1]
        return (kept + self.collapse[2] * tokens[2] + self.attention.value(read)).relu()

    def choose_goal(self, states: Tensor, query: Query[Tensor]) -> Tensor:
        """The request's: its own, or λ times the mean goal at this step."""
        return query.steer.goal

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        states = self.encoder.latest(query.window)
        return Scores(self.output(self.mix(states, query.window.steps[:, -1], self.choose_goal(states, query))))

    def stages(self, data: TrainingSet) -> list[Stage]:
        config, log, rivals = self.config, data.log, self.sampler(data)
        deep = np.delete(log.rewards, config.click_code(log.objectives), 1).any(1)
        weight = (goal_known(log) * np.where(deep, 1, config.click_weight)).astype(np.float32)

        def loss(batch: Batch[Tensor]) -> Tensor:
            grids = batch.window.steps, batch.labels["goal"], batch.labels["weight"], batch.targets
            steps, goal, weights, targets = (at_targets(batch, grid) for grid in grids)
            mixed = self.mix(self.encoder(States.before(batch)), steps, goal)
            return self.output.loss(mixed, targets, weights, rivals())

        batches = config.batches(data, goal=goals(log, config.discount), weight=weight)
        return [self.main_stage("policy", batches, loss)]
