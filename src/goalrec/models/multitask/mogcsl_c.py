"""MOGCSL-C: each request's goal is chosen by Algorithm 2, with the CVAEs of Eq. 6 and 7."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from goalrec.data.batches import Batch, TrainingSet
from goalrec.data.goals import goal_known, goals
from goalrec.data.vocabulary import Schema
from goalrec.errors import GoalrecError
from goalrec.inference.scoring import Query
from goalrec.models.multitask.encoder import States, at_targets
from goalrec.models.multitask.mogcsl import Mogcsl, MogcslConfig
from goalrec.models.multitask.values import MEMBERS, ItemValues
from goalrec.nn.cvae import Cvae
from goalrec.nn.stage import Schedule, Stage
from goalrec.nn.tables import look_up

Achievable = Literal["printed", "sound"]
Utility = Callable[[Tensor, Tensor], Tensor]
"""From achievable goals [rows, samples, objectives] and the request's weights [rows, objectives] to [rows, samples]."""
HIDDEN, LATENT, DECODER_NOISE = 128, 8, 0.2
INNER_DRAWS = 4
"""Samples behind each expectation in line 5 of Algorithm 2."""
SHORTLIST = 32
KL_WARM_UP = 0.3
"""The share of the CVAEs' training over which the KL term comes in."""


class MogcslCConfig(MogcslConfig):
    samples: int = Field(20, ge=1, le=1000)
    """K in Algorithm 2."""
    achievable: Achievable = "sound"
    """What a goal would achieve: by the CVAE of Eq. 6, or by the values of the items that the policy then picks."""
    goal_epochs: float = Field(3, gt=0)
    own_utility: bool = False
    """Set by `with_goal_choice`. The function itself is only in the exported graph."""


def pareto(achievable: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of standardised coordinates. With positive weights, no goal dominates its maximum (Eq. 8)."""
    centred = achievable - achievable.mean(1, keepdim=True)
    return (centred / (centred.square().mean(1, keepdim=True).sqrt() + 1e-3) * weights[:, None]).sum(2)


class MogcslC(Mogcsl[MogcslCConfig]):
    """The policy trains exactly as `mogcsl` does. Then the goal models learn from its frozen states.

    They work on standardised log(1 + g). Their samples come from fixed draws, so a request always gets one answer.
    Eq. 6 has its target among its conditions, and so learns to copy it: as printed, every goal looks achievable.
    """

    config_type = MogcslCConfig
    picks_goals = True
    draws: Tensor
    centre: Tensor
    scale: Tensor
    largest: Tensor
    goal_steps: Tensor

    def __init__(self, config: MogcslCConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        size, width = len(schema.objectives), 2 * config.width
        self.prior = Cvae(size, width, HIDDEN, LATENT, DECODER_NOISE)
        self.reached = Cvae(size, width + size, HIDDEN, LATENT, DECODER_NOISE)
        self.values = ItemValues(width, HIDDEN, schema.n_items, size)
        self.utility: Utility | None = None
        self.register_buffer("draws", torch.randn(config.samples + INNER_DRAWS, LATENT))
        for name in ("centre", "scale", "largest"):
            self.register_buffer(name, torch.ones(size))
        self.register_buffer("goal_steps", torch.zeros(()))

    def standardised(self, goal: Tensor) -> Tensor:
        return (goal.log1p() - self.centre) / self.scale

    def as_goal(self, standardised: Tensor) -> Tensor:
        return (standardised * self.scale + self.centre).clamp(min=0).minimum(self.largest).exp() - 1

    def condition(self, states: Tensor, steps: Tensor) -> Tensor:
        return torch.cat([states, self.step_vectors(steps)], 1)

    def candidates(self, states: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """[rows, samples, objectives] each: goals from the prior, and what each would achieve (lines 3-7)."""
        condition, samples = self.condition(states, steps), self.config.samples
        asked = self.as_goal(self.prior(self.draws[:samples], condition))
        if self.config.achievable == "printed":
            conditions = torch.cat([condition[:, None].expand(-1, samples, -1), self.standardised(asked)], 2)
            return asked, self.as_goal(self.reached(self.draws[samples:], conditions)).mean(2)
        likely = self.output(self.mix(states, steps, asked.mean(1))).topk(min(SHORTLIST, self.schema.n_items))[1]
        mixed = self.mix(states[:, None], steps[:, None], asked)
        logits = (
            mixed @ look_up(self.output.weight, likely).transpose(1, 2) + look_up(self.output.bias, likely)[:, None]
        )
        return asked, self.as_goal(logits.softmax(2) @ self.values.cautious(condition, likely))

    def choose_goal(self, states: Tensor, query: Query[Tensor]) -> Tensor:
        """Algorithm 2, unless the request brings a goal of its own or the goal models have yet to learn."""
        if not self.goal_steps:
            return query.steer.goal
        if self.config.own_utility and self.utility is None:
            raise GoalrecError(
                "This model's utility is a Python function, which its file holds only for recommending. "
                "Start from the model before `with_goal_choice`, and apply that again afterwards."
            )
        asked, achievable = self.candidates(states, query.window.steps[:, -1])
        best = (self.utility or pareto)(achievable, query.steer.weights).argmax(1)
        chosen = asked.gather(1, best[:, None, None].expand(-1, 1, asked.shape[2]))[:, 0]
        return torch.where(query.steer.guidance > 0, query.steer.goal, chosen)

    def stages(self, data: TrainingSet) -> list[Stage]:
        config, log = self.config, data.log
        goal, known = goals(log, config.discount), goal_known(log)
        if not self.goal_steps:  # Trained goal models keep their units.
            logs = torch.from_numpy(goal).log1p()
            self.centre[:], self.scale[:], self.largest[:] = logs.mean(0), logs.std(0).clamp(min=0.1), logs.amax(0)
        resampled = np.random.default_rng(0).poisson(size=(log.n_sessions, MEMBERS)).astype(np.float32)[log.sessions]
        batches = config.batches(data, goal=goal, known=known, resampled=resampled)
        warm_up = KL_WARM_UP * config.goal_epochs * len(batches)

        def loss(batch: Batch[Tensor]) -> Tensor:
            labels = {name: at_targets(batch, grid) for name, grid in batch.labels.items()}
            with torch.no_grad():
                condition = self.condition(
                    self.encoder.eval()(States.before(batch)), at_targets(batch, batch.window.steps)
                )
            self.goal_steps += 1
            targets, kl_weight = self.standardised(labels["goal"]), min(1.0, float(self.goal_steps) / warm_up)
            losses = (
                self.reached.loss(targets, torch.cat([condition, targets], 1), kl_weight)  # Eq. 6
                + self.prior.loss(targets, condition, kl_weight)  # Eq. 7
                + self.values.loss(condition, at_targets(batch, batch.targets), targets, labels["resampled"])
            )
            return (losses * labels["known"]).mean()

        own = list(nn.ModuleList([self.prior, self.reached, self.values]).parameters())
        (policy,) = super().stages(data)
        schedule = Schedule.model_validate({"epochs": config.goal_epochs, "clip": 10})
        return [
            replace(policy, parameters=[parameter for parameter in policy.parameters if parameter not in set(own)]),
            Stage("goals", own, batches, loss, schedule, stops_early=False, mixed_precision=False),
        ]
