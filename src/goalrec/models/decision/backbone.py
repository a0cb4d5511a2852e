"""What both transformers are to the networks around them, whether an action is an item or a vector."""

from typing import NamedTuple

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from goalrec.nn.attention import Dropout
from goalrec.nn.stage import Schedule
from goalrec.nn.tables import Table


class BackboneConfig(Schedule):
    width: int = Field(64, ge=1, le=4096)
    blocks: int = Field(1, ge=1, le=64)
    heads: int = Field(2, ge=1)
    dropout: float = Field(0.1, ge=0, le=0.9)
    horizon: int = Field(200, ge=1, le=100_000)
    """Time steps with an embedding of their own. Later ones share the last."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> BackboneConfig:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Tokens(NamedTuple):
    """[rows, columns, width] each. Column t holds G_t, s_t, and the action a_t that followed them."""

    returns: Tensor
    states: Tensor
    actions: Tensor


class Reading(NamedTuple):
    decision: Tensor
    """[rows, columns, width] What a_t is predicted from. It depends on neither a_t nor any later column."""
    reward: Tensor | None = None
    """[rows, columns, objectives] The estimated reward of a_t. It depends on no return."""
    foreseen: Tensor | None = None
    """[rows, columns, objectives] The reward that is estimated before a_t is known."""

    def reward_loss(self, rewards: Tensor) -> Tensor | float:
        """[rows, columns] Eq. 14, for both estimates."""
        return sum((guess - rewards).square().mean(-1) for guess in (self.reward, self.foreseen) if guess is not None)


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig, objectives: int) -> None:
        super().__init__()
        self.times = Table(config.horizon, config.width)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in Tokens._fields)
        self.dropout = Dropout(config.dropout)

    def forward(self, tokens: Tokens, steps: Tensor, reach: Tensor) -> Reading:
        """`steps` [rows, columns] count from the start of the episode, and `reach` is the mask of `visible`."""
        time = self.times.rows(torch.clamp(steps, max=len(self.times.weight) - 1))
        timed = (self.dropout(norm(token + time)) for norm, token in zip(self.norms, tokens, strict=True))  # Eq. 4
        return self.read(Tokens(*timed), reach)

    def read(self, tokens: Tokens, reach: Tensor) -> Reading:
        raise NotImplementedError
