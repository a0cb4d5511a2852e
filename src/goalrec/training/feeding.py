"""Bringing a stage's batches to the device that trains on them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from goalrec.data.batches import Batch, Batches, Padding
from goalrec.nn.stage import BatchSource, to_tensors

MEMORY_SHARE = 0.25
"""The most of a GPU's free memory that a log may take."""
Feed = Callable[[np.random.Generator], Iterable[Any]]


def feed(source: BatchSource, device: torch.device, padded: bool = False) -> Feed:
    """An epoch's batches as tensors. A log that fits on a GPU stays there, and only each batch's layout is sent."""
    if not isinstance(source, Batches):
        return lambda rng: (to_tensors(batch, device) for batch in source(rng))
    columns, padding, resident = source.columns, Padding(), fits(source, device)
    if resident:
        columns = to_tensors(columns, device, pinned=False)  # Pinned memory is scarce, and this is copied once.

    def epoch(rng: np.random.Generator) -> Iterator[Batch[torch.Tensor]]:
        for layout in map(padding, source.layouts(rng)) if padded else source.layouts(rng):
            yield columns.fill(to_tensors(layout, device)) if resident else to_tensors(columns.fill(layout), device)

    return epoch


def fits(batches: Batches, device: torch.device) -> bool:
    size = sum(column.nbytes for column in (*batches.data.events, *batches.labels.values()))
    return device.type == "cuda" and size <= MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
