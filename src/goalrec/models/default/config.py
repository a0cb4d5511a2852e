"""The default model's settings, and how they follow from the data."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from goalrec.data.batches import TrainingSet
from goalrec.models.base import NetworkConfig

LARGEST_FULL_SOFTMAX, LARGEST_DENSE_TABLE = 1024, 8192
LARGE_LOG = 400_000
DEEP_FROM, WIDE_FROM = 50, 100
"""Events for each item. With fewer, a larger network only memorises."""
EVENTS_A_CORE_SECOND = 40_000
"""Of the smallest network. The wide one is three times slower."""
SHALLOW_BELOW, LESS_DROPOUT_BELOW, NARROW_BELOW = 3, 6, 24
"""Passes at that rate which a time budget allows. With fewer: one block, less dropout, and no wide network."""
EVENTS_TO_READ = 10_000_000
"""About how many the first stage goes through at most, unless that is less than three epochs."""


class BackboneConfig(NetworkConfig):
    """The item vectors and the encoder."""

    width: int = Field(64, ge=8)
    blocks: int = Field(1, ge=1)
    heads: int = Field(2, ge=1)
    dropout: float = Field(0.3, ge=0, lt=0.99)
    """Of the item vectors that the encoder reads."""
    block_dropout: float = Field(0.0, ge=0, lt=0.99)
    negatives: int = Field(1024, ge=0)
    """Sampled for each batch; 0 is the full softmax."""
    sparse: bool = False
    """Update only the item rows that a batch touches."""
    learning_rate: float = Field(0.01, gt=0)
    matrix_rate: float | None = Field(0.02, gt=0)
    weight_decay: float = Field(0.1, ge=0)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class GoalrecConfig(BackboneConfig):
    copying: bool = True
    """Whether the session's own items can be offered again."""
    neighbours: int = Field(24, ge=1)
    """How many of the items that most often occur near it each item keeps."""
    spectral_start: float = Field(0.08, ge=0)
    """The size of the first guess at dense item vectors; 0 leaves them random."""
    reward_rank: int = Field(16, ge=1)


def suggest_backbone(data: TrainingSet) -> dict[str, Any]:
    log, n_items = data.log, data.schema.n_items
    events = float(data.counts.sum())
    large, density, sparse = events >= LARGE_LOG, events / np.count_nonzero(data.counts), n_items > LARGEST_DENSE_TABLE
    # The length of session that nine in ten events do not exceed.
    length = np.quantile(log.lengths, 0.9, method="inverted_cdf", weights=np.minimum(log.lengths, log.session_cap))
    passes = np.inf if data.core_seconds is None else data.core_seconds * EVENTS_A_CORE_SECOND / events
    wide, epochs = large and density >= WIDE_FROM, float(np.clip(round(EVENTS_TO_READ / events), 3, 50))
    settings: dict[str, Any] = {
        "context": int(np.clip(16 * np.ceil(length / 16), 32, 64)),
        "width": 128 if wide else 64,
        "blocks": 2 if density >= DEEP_FROM else 1,
        "dropout": 0.25 if large else 0.4,
        "block_dropout": 0.0 if large else 0.3,
        "negatives": 0 if n_items <= LARGEST_FULL_SOFTMAX else 1024,
        "sparse": sparse,
        "batch_size": int(np.clip(2 ** np.round(np.log2(events / 100)), 256, 4096 if sparse else 2048)),
        "matrix_rate": 0.02 if large else 0.01,
        "epochs": epochs,
        "patience": 2 if large else 4,
    }
    # A network that will see each event only a few times cannot overfit, and a small one gets further in the time.
    if passes < LESS_DROPOUT_BELOW:
        settings |= {"dropout": round(passes / 25, 2), "block_dropout": 0.0}
    if passes < (min(NARROW_BELOW, 2 * epochs) if wide else SHALLOW_BELOW):
        settings |= {"context": 32, "width": 64, "dropout": passes // SHALLOW_BELOW / 50, "learning_rate": 0.006}
        settings["batch_size"] = min(2 * settings["batch_size"], 4096)
    if passes < SHALLOW_BELOW:
        settings["blocks"] = 1
    return settings
