"""Bringing a stage's batches to the device that trains on them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from goalrec.data.batches import Batches
from goalrec.nn.stage import BatchSource, to_tensors

MEMORY_SHARE = 0.25
"""The most of a GPU's free memory that a log may take."""
Feed = Callable[[np.random.Generator], Iterable[Any]]


def feed(source: BatchSource, device: torch.device) -> Feed:
    """An epoch's batches as tensors. A log that fits on a GPU stays there, and only each batch's layout is sent."""
    if isinstance(source, Batches) and device.type == "cuda":
        size = sum(column.nbytes for column in (*source.data.events, *source.labels.values()))
        if size <= MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]:
            return resident(source, device)
    return lambda rng: (to_tensors(batch, device) for batch in source(rng))


def resident(batches: Batches, device: torch.device) -> Feed:
    columns = to_tensors(batches.columns, device, pinned=False)  # Pinned memory is scarce, and this is copied once.
    return lambda rng: (columns.fill(to_tensors(layout, device)) for layout in batches.layouts(rng))
