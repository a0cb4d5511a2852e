"""How far each part of the network is trusted. These few numbers are fitted on held-out sessions.

On a sparse log the network memorises its training sessions, so whatever is weighed on those comes out too sure.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from goalrec.data.vocabulary import Schema
from goalrec.data.windows import Window
from goalrec.inference.scoring import MASKED
from goalrec.models.default.copying import Choice
from goalrec.models.default.items import Items
from goalrec.nn.neighbours import Neighbours

PRIOR_PRECISION = 4.0
VOTERS = 6
"""How many of the latest events vote for their neighbours."""


class Votes(NamedTuple):
    """[targets, votes] each. They add to the catalogue's distribution, whose own mass is 1."""

    codes: Tensor
    masses: Tensor


class Blend(nn.Module):
    emphasis: Tensor
    """How far to favour the slots that lead to rarer event types: at 1, each type counts equally."""
    event_shares: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        outputs = 2 * len(schema.objectives)
        self.sharpness, self.popularity = (nn.Parameter(torch.ones(())) for _ in range(2))
        self.gate = nn.Parameter(torch.tensor([1.0, 0.0, 1.0]))
        # The log mass of a vote is linear in 1 and the logs of its pair's count, its voter's count and its age.
        self.vote = nn.Parameter(torch.tensor([-1.5, 1.5, -1.35, -1.4]))
        self.base_offset = nn.Parameter(torch.zeros(outputs))
        self.base_slope, self.revisit_slope, self.learned_slope = (nn.Parameter(torch.ones(outputs)) for _ in range(3))
        self.counted_slopes = nn.Parameter(torch.zeros(outputs, len(schema.objectives) + 1))
        self.register_buffer("emphasis", torch.zeros(()))
        self.register_buffer("event_shares", torch.ones(len(schema.event_names)))

    def choice(self, raw: Choice, latest: Tensor) -> Choice:
        """The same slots, with the odds of a new item and the spread among the own ones rescaled."""
        slope, offset, spread = self.gate
        odds = raw.catalogue - raw.own.logsumexp(2, keepdim=True)
        odds = torch.where(latest.any(2, keepdim=True), slope * odds.clamp(max=30) + offset, -MASKED)
        return Choice(torch.where(latest, spread * raw.own, MASKED).log_softmax(2), odds)

    def emphasised(self, type_logits: Tensor) -> Tensor:
        """[...] The log of a slot's expected weight, from the logits [..., types] of the event that it leads to."""
        weights = self.event_shares**-self.emphasis
        return (type_logits.softmax(-1) @ (weights / (weights @ self.event_shares))).log()

    def base(self, logs: Tensor) -> Tensor:
        """The state's term of the log rewards."""
        return self.base_offset + self.base_slope * logs

    def slopes(self, tastes: Tensor, mix: Tensor) -> Tensor:
        """[..., outputs, rank + objectives + 1] What multiplies each of a new item's full traits in its log rewards."""
        learned = tastes[..., None, :] * (mix * self.learned_slope.clamp(min=0)[:, None])
        return torch.cat([learned, torch.zeros_like(learned[..., :1]) + self.counted_slopes], -1)

    def doubt(self) -> Tensor:
        """A Gaussian prior on the slopes of items' effects, for objectives with few held-out rewards."""
        return (self.counted_slopes.square().sum() + (self.learned_slope - 0.5).square().sum()) * PRIOR_PRECISION / 2

    def ballots(self, counts: Tensor, together: Tensor) -> Tensor:
        """[..., neighbours] The masses of the votes of items with those `counts` [...], as the latest event."""
        constant, by_pair, by_count, _ = self.vote
        logs = constant + by_count * (counts[..., None] + 1).log() + by_pair * together.clamp(min=1e-6).log()
        return logs.exp() * (together > 0)

    def fading(self) -> Tensor:
        """[VOTERS] What is left of a vote's mass at each age."""
        return torch.arange(1.0, VOTERS + 1, device=self.vote.device) ** self.vote[-1]

    def votes(self, window: Window[Tensor], cells: Tensor, items: Items, neighbours: Neighbours) -> Votes:
        """At some `cells` of the flattened rows."""
        ages = torch.arange(VOTERS, device=cells.device)
        known, voters = items.known(window.items.flatten()[(cells[:, None] - ages).clamp(min=0)])
        shares = self.fading() * (known & (window.positions.flatten()[cells, None] >= ages))
        masses = self.ballots(items.counts[voters], neighbours.together[voters]) * shares[..., None]
        return Votes(neighbours.codes[voters].flatten(1), masses.flatten(1))
