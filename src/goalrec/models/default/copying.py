"""The choice between going back to one of the session's own items and going on to a new one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from goalrec.inference.scoring import MASKED
from goalrec.models.default.encoder import Encoded
from goalrec.nn.tables import look_up

KEY_WIDTH = 32
NEAREST = 4
"""Distances below this each have a feature of their own."""


class Choice(NamedTuple):
    """Logits over slots: the latest column of each of the window's items, and one more for the catalogue."""

    own: Tensor
    """[rows, queries, columns]"""
    catalogue: Tensor
    """[rows, queries, 1]"""

    def log_chances(self) -> Tensor:
        """[rows, queries, columns + 1]"""
        return torch.cat(self, 2).log_softmax(2)


class Copying(nn.Module):
    features: Tensor
    """[context + 1, NEAREST + 1] Of each distance."""

    def __init__(self, width: int, outputs: int, context: int) -> None:
        super().__init__()
        apart = torch.arange(context + 1.0)[:, None]
        self.register_buffer("features", torch.cat([apart == torch.arange(NEAREST), (apart + 1).log()], 1), False)
        self.query = nn.Linear(width, KEY_WIDTH + NEAREST + 2)
        self.key = nn.Linear(width, KEY_WIDTH)
        self.situation = nn.Linear(width, KEY_WIDTH)
        self.distance = nn.Linear(NEAREST + 1, KEY_WIDTH, bias=False)
        self.outcome = nn.Linear(KEY_WIDTH, outputs)
        for parameter in (self.query.weight, *self.outcome.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, states: Tensor, keys: Tensor, encoded: Encoded) -> Choice:
        """`keys` are `self.key(encoded.memory)`."""
        query, by_distance, catalogue = self.query(states).split([KEY_WIDTH, NEAREST + 1, 1], 2)
        features = look_up(self.features, encoded.apart.clamp(min=0))
        if len(features) == 1:  # A product for each row, so that a request's last bits do not depend on its batch.
            recency = (features @ by_distance.transpose(1, 2)).transpose(1, 2)
        else:
            recency = (by_distance.transpose(0, 1) @ features.transpose(1, 2)).transpose(0, 1)
        logits = ((query * KEY_WIDTH**-0.5) @ keys.transpose(1, 2) + recency).float()
        return Choice(logits + torch.where(encoded.latest, -features[:, :, -1], MASKED), catalogue.float())

    def outcomes(self, states: Tensor, keys: Tensor, apart: Tensor) -> Tensor:
        """[..., outputs] What going back to an item changes: `keys` are its column's, `apart` columns back."""
        distance = self.distance(look_up(self.features, apart))
        return self.outcome((self.situation(states) + keys + distance).relu()).float()
