"""What a network declares so that the one trainer can train it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


class BatchSource(Protocol):
    def __len__(self) -> int:
        """About how many batches an epoch has."""

    def __call__(self, rng: np.random.Generator) -> Iterable[Any]:
        """One epoch. The trainer turns the arrays in a batch (tuples and dicts of them) into tensors on its device.

        Batches are drawn one at a time between steps, so a source may act in an environment with the current network.
        """


class Schedule(BaseModel):
    """How a stage is optimised. A model's config inherits these settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    learning_rate: float = Field(0.003, gt=0)
    table_rate: float = Field(0.2, gt=0)
    """The learning rate of sparse tables."""
    matrix_rate: float | None = Field(None, gt=0)
    """If set, the matrices of transformer blocks are trained by Muon at this rate, which takes far fewer steps."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's, on parameters of two or more dimensions."""
    clip: float | None = Field(None, gt=0)
    """The largest gradient norm."""
    epochs: float = Field(100, gt=0)
    """The length of a stage that does not stop early, and the limit of one that does."""
    patience: int = Field(3, ge=1)
    """Validations without a gain before a stage stops."""
    min_gain: float = Field(0.002, ge=0)
    """The relative rise of the validation score that counts as a gain."""


@dataclass
class Stage:
    """One objective, optimised over some parameters. State that must survive a resume belongs in module buffers."""

    name: str
    parameters: Iterable[nn.Parameter]
    batches: BatchSource
    loss: Callable[[Any], Tensor]
    """Runs under autocast, with the network in training mode."""
    schedule: Schedule
    stops_early: bool = True
    """Validate as it goes and keep the best weights. Otherwise run all epochs, the learning rate falling to zero."""
    score: Callable[[], float] | None = None
    """What it stops early by, higher being better, if that is not how the network ranks validation events."""
    averages: bool = False
    """Whether to average its weights widely, and to end on that average rather than let the learning rate fall."""
    continues: bool = True
    """Whether it runs again when a trained model learns further events. Pretraining does not."""
    mixed_precision: bool = True
    after_step: Callable[[Any], None] | None = None
    """Called with the batch once the parameters have moved."""
    after_epoch: Callable[[], None] | None = None


def to_tensors(value: Any, device: torch.device, pinned: bool = True) -> Any:
    """`value` with its arrays, at any depth of tuples, lists and dicts, as tensors on `device`."""
    # Only a copy from pinned memory lets the CPU run ahead of a GPU.
    pinned = pinned and torch.device(device).type == "cuda"

    def sent(array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)

    return tree_map_only(np.ndarray, sent, value)


def to_arrays(value: Any) -> Any:
    """The reverse of `to_tensors`."""
    return tree_map_only(Tensor, lambda tensor: tensor.contiguous().cpu().numpy(), value)
