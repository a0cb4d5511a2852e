"""The items that most often occur near each item, counted rather than learned."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from goalrec.data.log import Log

BACKWARD_WEIGHT = 0.5
PAIRS_AT_ONCE = 4_000_000


class Neighbours(nn.Module):
    codes: Tensor
    """[n_items, kept] int32"""
    together: Tensor
    """[n_items, kept] How often each occurs near the row's item: less when further off, or before it."""

    def __init__(self, n_items: int, kept: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(n_items, kept, dtype=torch.int32))
        self.register_buffer("together", torch.zeros(n_items, kept))

    def count(self, log: Log, span: int, chosen: np.ndarray | None = None, boosts: np.ndarray | None = None) -> None:
        """Add the pairs of each `chosen` event with the `span` events before it, times their larger item's `boosts`."""
        n_items, kept = self.codes.shape
        codes, together = self.codes.cpu().numpy(), self.together.cpu().numpy()
        events, influence = np.flatnonzero((log.steps > 0) & (True if chosen is None else chosen)), log.influence
        # Pruning between slices of a long log bounds the memory, and loses only pairs too rare to matter.
        for part in np.array_split(events, 1 + span * len(events) // max(PAIRS_AT_ONCE, n_items * kept)):
            reaching = [part[log.steps[part] >= distance] for distance in range(1, span + 1)]
            later, distances = np.concatenate(reaching), np.repeat(np.arange(1, span + 1), list(map(len, reaching)))
            weights = influence[later] / distances.astype(np.float32)
            cells = log.items[later - distances], log.items[later]
            if boosts is not None:
                weights *= np.maximum(boosts[cells[0]], boosts[cells[1]])
            pairs = sparse.csr_array((weights, cells), (n_items, n_items))
            earlier = sparse.csr_array((together.ravel(), codes.ravel(), np.arange(n_items + 1) * kept), pairs.shape)
            codes, together = _strongest(sparse.csr_array(earlier + pairs + BACKWARD_WEIGHT * pairs.T), kept)
        self.codes.copy_(torch.from_numpy(codes))
        self.together.copy_(torch.from_numpy(together))


def _strongest(pairs: sparse.csr_array, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """[rows, kept] each: the columns and values of each row's largest entries, filled up with zeros."""
    n_rows, lengths = pairs.shape[0], np.diff(pairs.indptr)
    rows = np.repeat(np.arange(n_rows), lengths)
    # Positive floats order as their bits do, so one integer sort serves for row and value.
    order = np.argsort((rows << 32) - pairs.data.astype(np.float32).view(np.int32))
    places = np.arange(len(rows)) - np.repeat(pairs.indptr[:-1], lengths)
    keep = places < kept
    cells, order = (rows[keep], places[keep]), order[keep]
    columns, values = np.zeros((n_rows, kept), np.int32), np.zeros((n_rows, kept), np.float32)
    columns[cells], values[cells] = pairs.indices[order], pairs.data[order]
    return columns, values
