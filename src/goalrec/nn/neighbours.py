"""The items that most often occur near each item, counted rather than learned."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from torch import Tensor, nn

from goalrec.data.log import Log
from goalrec.data.ordering import run_starts, stable_order
from goalrec.inference.runtime import in_threads, usable_cores

BACKWARD_WEIGHT = 0.5
EVENTS_AT_ONCE = 2**15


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
        codes, together = self.codes.cpu().numpy(), self.together.cpu().numpy()
        weights = log.influence * (log.steps > 0) * (True if chosen is None else chosen)
        # [events, 2 span + 1] each: what lies around every event.
        items_near, sessions_near, weights_near = (
            sliding_window_view(np.pad(column, span, constant_values=beyond), 2 * span + 1)
            for column, beyond in ((log.items, 0), (log.sessions, -1), (weights, 0))
        )
        fading = 1 / np.arange(1, span + 1, dtype=np.float32)
        nearness = np.concatenate([BACKWARD_WEIGHT * fading[::-1], [np.float32(0)], fading])

        def count_around(events: np.ndarray) -> None:
            own, others, pairs = log.items[events], items_near[events], weights_near[events]
            pairs[:, :span] = weights[events, None]  # A pair has the weight of its later event.
            pairs *= nearness
            pairs *= sessions_near[events] == log.sessions[events, None]
            if boosts is not None:
                pairs *= np.maximum(boosts[own, None], boosts[others])
            starts = np.flatnonzero(run_starts(own))
            rows = own[starts]
            earlier = _summed(together[rows], codes[rows], np.arange(len(rows)), len(codes))
            added = _summed(pairs, others, starts, len(codes))
            codes[rows], together[rows] = _strongest(earlier + added, codes.shape[1])

        in_threads(count_around, _by_item(log.items, np.flatnonzero(weights_near[:, span:].any(1))), usable_cores())
        self.codes.copy_(torch.from_numpy(codes))
        self.together.copy_(torch.from_numpy(together))


def _by_item(items: np.ndarray, events: np.ndarray) -> list[np.ndarray]:
    """`events` in the order of their items, in parts that stay in the processor's cache and divide no item."""
    events = events[stable_order(items[events])]
    items = items[events]
    return np.split(events, np.unique(items.searchsorted(items[::EVENTS_AT_ONCE])))[1:]


def _summed(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each run of the lines of `values` and `columns` [lines, any]. It overwrites both."""
    bounds = np.append(starts, len(values)) * values.shape[1]
    rows = sparse.csr_array((values.ravel(), columns.ravel(), bounds), (len(starts), width))
    rows.eliminate_zeros()
    rows.sum_duplicates()
    return rows


def _strongest(pairs: sparse.csr_array, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """[rows, kept] each: the columns and values of each row's largest entries, filled up with zeros.

    Among equals, the lower code wins, which is the commoner item.
    """
    n_rows, lengths = pairs.shape[0], np.diff(pairs.indptr)
    rows = np.repeat(np.arange(n_rows), lengths)
    # Positive floats order as their bits do, so one integer sort serves for row and value.
    order = stable_order((rows << 32) - pairs.data.astype(np.float32).view(np.int32))
    places = np.arange(len(rows)) - np.repeat(pairs.indptr[:-1], lengths)
    keep = places < kept
    cells, order = (rows[keep], places[keep]), order[keep]
    columns, values = np.zeros((n_rows, kept), np.int32), np.zeros((n_rows, kept), np.float32)
    columns[cells], values[cells] = pairs.indices[order], pairs.data[order]
    return columns, values
