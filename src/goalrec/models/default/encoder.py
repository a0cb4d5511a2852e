"""The causal transformer over a session's items, event types, time gaps and repeats."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.vocabulary import Schema
from goalrec.data.windows import GAP_BUCKETS, START, Window
from goalrec.inference.scoring import MASKED
from goalrec.models.default.config import BackboneConfig
from goalrec.nn.attention import Block, Dropout, SwiGLU, as_bias, distances, visible
from goalrec.nn.tables import look_up

ITEM_SCALE = 4.0
"""Item vectors are small, as the output layer needs them; as input they must weigh as much as the rest."""
UNTIMED_SHARE = 0.1
"""Of rows in training, so that the network also serves requests that give no times."""


class Encoded(NamedTuple):
    states: Tensor
    """[rows, queries, width] At every column in training, and at the last one for a request."""
    memory: Tensor
    """[rows, columns, width] What the last block read."""
    latest: Tensor
    """[rows, queries, columns] Which columns hold the latest event on an item, as seen from each query."""
    apart: Tensor
    """[queries, columns] How far each column lies before each query."""


class Encoder(nn.Module):
    def __init__(self, config: BackboneConfig, schema: Schema) -> None:
        super().__init__()
        width, n_events = config.width, len(schema.event_names)
        self.timed, self.n_events = schema.has_clock, n_events
        self.description = nn.Linear(GAP_BUCKETS + 2 * n_events + 3, width, bias=False)
        nn.init.normal_(self.description.weight, std=0.05)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(_averaging_block(config) for _ in range(config.blocks))
        # A learned bias by distance stands in for positions. Each head starts with its own liking for the recent.
        # It is kept flat so that weight decay passes it by.
        recency = -torch.arange(config.context).log1p()[:, None, None] * torch.linspace(1.0, 0.25, config.heads)
        self.by_distance = nn.Parameter(recency.repeat(1, config.blocks, 1).flatten())
        self.bias_shape = (config.context, config.blocks, config.heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, window: Window[Tensor], vectors: Tensor, known: Tensor, last_only: bool = False) -> Encoded:
        """`vectors` [rows, columns, width] are those of the window's items, where they are `known`.

        `last_only` is for requests, whose rows hold one window each.
        """
        apart, items = distances(window.positions), window.items[:, None]
        allowed = (apart >= 0)[None] if last_only else visible(window.positions)
        same = ((window.items[:, :, None] == items) & allowed).float()
        described = self._describe(window, same, allowed)
        # The residual stream stays in the precision of the products, which saves converting it at every layer.
        x = self.dropout(vectors.to(described.dtype) * (ITEM_SCALE * known[..., None]).to(described.dtype)) + described
        mask, context = None if last_only else as_bias(allowed).to(x.dtype), self.bias_shape[0]
        biases = F.pad(self.by_distance.view(self.bias_shape), (0, 0, 0, 0, context, 0), value=MASKED)
        for place, block in enumerate(self.blocks):
            bias = look_up(biases[:, place], apart[None] + context).permute(0, 3, 1, 2).to(x.dtype)
            bias = bias if mask is None else mask + bias.contiguous()
            memory, x = x, block(x, bias, last_only and place == len(self.blocks) - 1)
        # A column is the latest until its item comes up a second time.
        latest = same.sum(1, keepdim=True) == 1 if last_only else (same.cumsum(1) == 1) & allowed
        return Encoded(self.norm(x), memory, latest & (items > START), apart[-1:] if last_only else apart)

    def _describe(self, window: Window[Tensor], same: Tensor, allowed: Tensor) -> Tensor:
        """[rows, columns, width] All that is known of each event besides its item."""
        kinds, gaps = torch.where(window.items == START, 0, window.events + 1), window.gaps
        if self.training and self.timed:
            gaps = gaps * (torch.rand(len(gaps), 1, device=gaps.device) >= UNTIMED_SHARE)
        kind = look_up(torch.eye(self.n_events + 1, device=kinds.device), kinds)
        gap = look_up(torch.eye(GAP_BUCKETS, device=gaps.device), gaps)
        on_this_item, positions = (same @ kind[:, :, 1:]).float(), window.positions[:, :, None].float()
        repeated = (on_this_item.sum(2, keepdim=True) > 1).float()
        repeat_rate = (allowed.float() @ repeated) / (positions + 2)
        counts = torch.cat([on_this_item, positions], 2)
        return self.description(torch.cat([gap, kind, (counts + 1).log(), 3 * repeat_rate], 2))


def _averaging_block(config: BackboneConfig) -> Block:
    """At first it only adds a mean of the recent events. From random weights, learning that takes many steps."""
    feed = SwiGLU(config.width, 2 * config.width)
    block = Block(config.width, config.heads, feed, config.block_dropout)
    attention: Any = block.attention
    for layer in (attention.query, feed.down):
        nn.init.zeros_(layer.weight)
    for layer in (attention.value, attention.output):
        nn.init.eye_(layer.weight)
    attention.output.weight.data /= config.blocks
    return block
