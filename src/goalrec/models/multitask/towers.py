"""Shared-Bottom and MMOE (Ma et al. 2018): a softmax head for each objective, under any loss weighter."""

from typing import Any

import torch
from pydantic import Field, create_model, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import Batch, TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.inference.scoring import Query, Scores
from goalrec.models.multitask.encoder import (
    EncoderConfig,
    EncoderNetwork,
    ItemHead,
    Scalarised,
    StateEncoder,
    States,
    at_targets,
)
from goalrec.nn.attention import Dropout
from goalrec.nn.softmax import Rivals
from goalrec.nn.stage import Stage
from goalrec.nn.tables import look_up
from goalrec.nn.weighters import Dwa, Famo, Losses, ParetoEfficient, Weighter


class TowersConfig(EncoderConfig):
    experts: int = Field(1, ge=1)
    """With one, this is Shared-Bottom."""
    expert_dropout: float = Field(0.2, ge=0, lt=1)
    learning_rate: float = Field(0.001, gt=0)
    weight_decay: float = Field(1e-6, ge=0)
    epochs: float = Field(70, gt=0)

    def weighter(self, objectives: list[str]) -> Weighter:
        raise NotImplementedError


class FixConfig(TowersConfig, Scalarised):
    def weighter(self, objectives: list[str]) -> Weighter:
        return Weighter(self.shares(objectives))


class DwaConfig(TowersConfig):
    temperature: float = Field(2.0, gt=0)

    def weighter(self, objectives: list[str]) -> Weighter:
        return Dwa(len(objectives), self.temperature)


class PeConfig(TowersConfig):
    click_floor: float = Field(0.4, ge=0)
    other_floor: float = Field(0.2, ge=0)
    """Shared by the other objectives."""

    @model_validator(mode="after")
    def floors_fit(self) -> PeConfig:
        if self.click_floor + self.other_floor > 1:
            raise ValueError("click_floor and other_floor add up to more than 1")
        return self

    def weighter(self, objectives: list[str]) -> Weighter:
        return ParetoEfficient(self.divided(objectives, self.click_floor, self.other_floor))


class FamoConfig(TowersConfig):
    clip: float | None = Field(1.0, gt=0)
    famo_rate: float = Field(0.025, gt=0)
    famo_decay: float = Field(0.01, ge=0)

    def weighter(self, objectives: list[str]) -> Weighter:
        return Famo(len(objectives), self.famo_rate, self.famo_decay)


class Towers(EncoderNetwork[TowersConfig]):
    """The head of `click` learns from every event, and each other head from the events that earn its objective.

    A request ranks by the weighted sum of the heads' logits, so preferring one objective gives that head's ranking.
    """

    steering = "weights"

    def __init__(self, config: TowersConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        width, units = config.width, config.experts * config.width
        self.encoder = StateEncoder(config, schema.n_items)
        self.experts, self.norm = nn.Linear(width, units, bias=False), nn.BatchNorm1d(units)
        self.dropout = Dropout(config.expert_dropout)
        gated = schema.objectives if config.experts > 1 else []
        self.gates = nn.ModuleList(nn.Linear(width, config.experts, bias=False) for _ in gated)
        self.heads: Any = nn.ModuleList(ItemHead(width, schema.n_items) for _ in schema.objectives)
        self.weighter = config.weighter(schema.objectives)

    def opinions(self, states: Tensor) -> Tensor:
        """[targets, experts × width]"""
        self.norm.train(self.training and len(states) > 1)  # One target has no batch statistics.
        return self.dropout(self.norm(self.experts(states)).relu())

    def tower_input(self, objective: int, states: Tensor, opinions: Tensor) -> Tensor:
        if not self.gates:
            return opinions
        shares = self.gates[objective](states).softmax(1).to(opinions.dtype)
        return (shares[:, :, None] * opinions.view(-1, self.config.experts, self.config.width)).sum(1)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        states, weights = self.encoder.latest(query.window), query.steer.weights
        opinions = self.opinions(states)
        inputs = [weights[:, [code]] * self.tower_input(code, states, opinions) for code in range(len(self.heads))]
        vectors = torch.cat([*(head.weight for head in self.heads), *(head.bias[:, None] for head in self.heads)], 1)
        return Scores(F.linear(torch.cat([*inputs, weights], 1), vectors))

    def losses(self, batch: Batch[Tensor], rivals: Rivals) -> Losses:
        states, targets = self.encoder(States.before(batch)), at_targets(batch, batch.targets)
        opinions, learns = self.opinions(states), at_targets(batch, batch.labels["learns"])
        present, values = learns.any(0).nonzero()[:, 0], []
        for code in present.tolist():
            rows = learns[:, code].nonzero()[:, 0]
            own = (part if len(rows) == len(part) else look_up(part, rows) for part in (states, opinions))
            hidden = self.tower_input(code, *own)
            values.append(self.heads[code].loss(hidden, targets[rows], states.new_ones(len(rows)), rivals))
        return Losses(values, present)

    def stages(self, data: TrainingSet) -> list[Stage]:
        learns, sampler = data.log.rewards > 0, self.sampler(data)
        learns[:, self.config.click_code(data.log.objectives)] = True
        shared = list(nn.ModuleList([self.encoder, self.experts, self.norm]).parameters())
        device, rivals, autocast = self.device.type, sampler(), False

        def loss(batch: Batch[Tensor]) -> Tensor:
            nonlocal rivals, autocast
            rivals, autocast = sampler(), torch.is_autocast_enabled(device)
            return self.weighter(self.losses(batch, rivals), shared)

        def after_step(batch: Batch[Tensor]) -> None:
            # The same rivals and precision, or their change would pass for progress.
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                self.weighter.after_step(lambda: self.losses(batch, rivals))

        batches = self.config.batches(data, learns=learns)
        return [self.main_stage("towers", batches, loss, after_step=after_step, after_epoch=self.weighter.after_epoch)]


def preset(config: type[TowersConfig], experts: int) -> type[Towers]:
    """`Towers` with these settings as its defaults."""
    defaults = create_model(config.__name__, __base__=config, experts=(int, Field(experts, ge=1)))
    return type(Towers.__name__, (Towers,), {"config_type": defaults})


WEIGHTERS = FixConfig, DwaConfig, PeConfig, FamoConfig
share_fix, share_dwa, share_pe, share_famo = (preset(config, experts=1) for config in WEIGHTERS)
mmoe_fix, mmoe_dwa, mmoe_pe, mmoe_famo = (preset(config, experts=8) for config in WEIGHTERS)
