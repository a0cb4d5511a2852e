"""The transformer over item ids that SASRec, BERT4Rec and S3Rec share, and its loss over the catalogue."""

import math
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from goalrec.data.batches import Batch, Batches, TrainingSet
from goalrec.data.log import Log
from goalrec.models.base import NetworkConfig
from goalrec.nn.attention import Block, Dropout, as_bias, distances, feed_forward, visible
from goalrec.nn.softmax import Rivals, contrast_loss
from goalrec.nn.tables import Table

MASK = -2
"""The code of a hidden item. It and `START` come before the items in the table."""
LARGEST_FULL_SOFTMAX, LARGEST_DENSE_TABLE = 2048, 8192
FEW_EVENTS = 300_000
WAVE_HEIGHT, COPY_GAIN = 0.3, 0.5


class TransformerConfig(NetworkConfig):
    width: int = Field(64, ge=2, multiple_of=2)
    blocks: int = Field(2, ge=1)
    heads: int = Field(1, ge=1)
    expansion: int = Field(1, ge=1)
    """The feed-forward layer's width, in multiples of `width`."""
    nearness: float = Field(0.0, ge=0)
    """Attention is weighted by (1 + distance) to the power of minus this, and less so in later heads."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """Of the embeddings."""
    block_dropout: float = Field(0.1, ge=0, lt=1)
    negatives: int = Field(0, ge=0)
    """Sampled for each batch; 0 is the full softmax."""
    sparse: bool = False
    """Update only the item rows that a batch touches."""
    targets: Literal["all", "rewarded"] = "all"
    """Which events are predicted. All are read."""
    learning_rate: float = Field(0.005, gt=0)
    matrix_rate: float | None = Field(0.02, gt=0)
    weight_decay: float = Field(0.1, ge=0)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> TransformerConfig:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    def batches(self, data: TrainingSet) -> Batches:
        wanted = rewarded(data.log) | (self.targets == "all")
        return Batches(data, self.context, self.batch_size, {"wanted": wanted})


def suggest_sizes(data: TrainingSet, events_read: float) -> dict[str, Any]:
    """Settings for a log of this size, under which a stage reads at most about `events_read` events."""
    n_items, n_events = data.schema.n_items, len(data.log)
    return {
        "context": int(np.clip(np.quantile(data.log.lengths, 0.95), 16, 50)),
        "negatives": 0 if n_items <= LARGEST_FULL_SOFTMAX else 1024,
        "block_dropout": 0.1 if n_events < FEW_EVENTS else 0.0,
        "sparse": n_items > LARGEST_DENSE_TABLE,
        "batch_size": int(np.clip(2 ** round(math.log2(n_events / 100)), 256, 2048)),
        "epochs": float(np.clip(round(events_read / n_events), 3, 200)),
    }


def rewarded(log: Log) -> np.ndarray:
    """[events] Which events earn any reward."""
    return log.rewards.sum(1) > 0


def wanted_weights(batch: Batch[Tensor]) -> Tensor:
    """[rows, columns] 1 where a target counts and is of the kind that the config asks for."""
    return batch.weights * batch.labels["wanted"]


def window_lengths(positions: Tensor) -> Tensor:
    """[rows, columns] The length of the window that each column belongs to."""
    return visible(positions, causal=False).sum(2)


class ItemTransformer(nn.Module):
    """Item and learned position embeddings, then pre-norm blocks. The item table also serves as the output layer."""

    slopes: Tensor

    def __init__(self, config: TransformerConfig, n_items: int, activation: type[nn.Module]) -> None:
        super().__init__()
        width = config.width
        self.items = Table(n_items - MASK, width, config.sparse)
        self.places = Table(config.context, width)
        self.dropout = Dropout(config.dropout)
        blocks = [
            Block(width, config.heads, feed_forward(width, config.expansion * width, activation), config.block_dropout)
            for _ in range(config.blocks)
        ]
        self.blocks, self.norm, self.scale = nn.ModuleList(blocks), nn.LayerNorm(width), width**0.5
        self.register_buffer("slopes", config.nearness * torch.logspace(0, -0.5, config.heads)[:, None, None])
        # From random weights, attention needs many epochs to find which columns are near and to pass their items on.
        if config.nearness:
            self._start_copying(blocks)
        else:
            self._start_local(blocks)

    @torch.no_grad()
    def _start_copying(self, blocks: list[Block]) -> None:
        """Output weights that undo the values', so that attention starts by adding up what it reads."""
        for block in blocks:
            (output,) = block.attention.output.parameters()
            output.copy_(nn.init.orthogonal_(block.attention.value.weight, COPY_GAIN).T)

    @torch.no_grad()
    def _start_local(self, blocks: list[Block]) -> None:
        """Waves for positions, and keys that equal queries, so that attention starts by favouring near columns."""
        context, width = self.places.weight.shape
        angles = torch.arange(context)[:, None] * torch.logspace(0, -2, width // 2)
        self.places.weight.copy_(WAVE_HEIGHT * torch.cat([angles.sin(), angles.cos()], 1))
        for block in blocks:
            block.attention.key.weight.copy_(nn.init.orthogonal_(block.attention.query.weight))

    def forward(
        self, items: Tensor, positions: Tensor, causal: bool, last_only: bool = False, places: Tensor | None = None
    ) -> Tensor:
        """[rows, columns or 1, width] `positions` delimit the windows, and are embedded unless `places` are given."""
        x = self.items(items - MASK) * self.scale + self.places.rows(positions if places is None else places)
        x, bias = self.dropout(x), as_bias(visible(positions, causal))
        if self.slopes.any():
            bias = bias - self.slopes * (distances(positions).abs().float() + 1).log()
        for block in self.blocks:
            x = block(x, bias, last_only and block is self.blocks[-1])
        return self.norm(x)

    def vectors(self, items: Tensor) -> Tensor:
        return self.items.rows(items - MASK)

    def scores(self, queries: Tensor) -> Tensor:
        """[rows, n_items]"""
        return queries @ self.items.weight[-MASK:].T

    def loss(
        self, queries: Tensor, targets: Tensor, weights: Tensor, rivals: Rivals, bias: Tensor | None = None
    ) -> Tensor:
        """The weighted mean cross-entropy of `targets` [n] under the `scores` of `queries` [n, width], plus `bias`."""
        own, offsets = (queries * self.vectors(targets)).sum(1), rivals.offsets
        if bias is not None:
            own, offsets = own + bias.index_select(0, targets), offsets + bias.index_select(0, rivals.codes)
        shares = weights / weights.sum().clamp(min=1)
        return contrast_loss(
            queries, own, self.vectors(rivals.codes), offsets, rivals.columns(targets)[:, None], shares
        )
