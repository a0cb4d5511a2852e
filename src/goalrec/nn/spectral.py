"""A first guess at item vectors, from which items occur near each other. It saves about an epoch of training."""

import numpy as np
import torch
from torch import Tensor

from goalrec.data.log import Log

SPAN, LANDMARKS, MOST_EVENTS = 5, 2048, 2_000_000
SPARE_RANK, ITERATIONS = 8, 2


def spectral_vectors(log: Log, counts: np.ndarray, width: int, chosen: np.ndarray) -> Tensor:
    """[n_items, up to width] The leading singular vectors of the items' lifts with the commonest ones, of deviation 1.

    Only `chosen` [events] count, each with the `SPAN` events before it.
    """
    n_items, n_landmarks = len(counts), min(len(counts), LANDMARKS)
    columns = np.argsort(np.argsort(-counts, kind="stable")).clip(max=n_landmarks)
    events = np.flatnonzero(chosen & (log.steps > 0))
    events = events[:: 1 + len(events) // MOST_EVENTS]
    together = torch.zeros(n_items, n_landmarks + 1)
    for distance in range(1, SPAN + 1):
        events = events[log.steps[events] >= distance]
        pair, weights = (log.items[events], log.items[events - distance]), log.influence[events] / distance**0.5
        for item, other in (pair, pair[::-1]):
            cells = item.astype(np.int64) * (n_landmarks + 1) + columns[other]
            together.view(-1).index_add_(0, torch.from_numpy(cells), torch.from_numpy(weights))
    # One imagined pair in each margin keeps a rare item's lifts small.
    by_item, by_landmark = together.sum(1, keepdim=True) + 1, together.sum(0) + 1
    lifts = together.mul_(by_item.sum() / by_item).div_(by_landmark).log1p_()[:, :-1]
    vectors, sizes, _ = torch.svd_lowrank(lifts, min(width + 1 + SPARE_RANK, n_landmarks), ITERATIONS)
    vectors = (vectors * sizes.sqrt())[:, 1 : width + 1]  # The first is popularity, which the prior holds.
    return vectors / vectors.square().mean().sqrt().clamp(min=1e-9)
