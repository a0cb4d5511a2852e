"""How popular an item without events is likely to be, judging by the others that share its attributes."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import lsqr
from torch import Tensor

from goalrec.models.default.items import Items

IMAGINED_ITEMS = 5.0
"""The ridge: every attribute also has this many items of ordinary popularity."""
MOST_EXAMPLES, MOST_ITERATIONS = 2**17, 40


def expected_prior(items: Items) -> Tensor:
    """[n_items] `Items.prior`, plus what its attributes predict of it where an item has no events.

    The attributes' vectors never learn that, since in training every item's own count explains its popularity.
    """
    prior = items.prior(torch.arange(len(items.counts), device=items.counts.device))
    if items.described is None:
        return prior
    cold, warm = (items.counts == 0).nonzero()[:, 0], items.counts.nonzero()[:, 0]
    if len(cold) and len(warm):
        warm = warm[:: 1 + len(warm) // MOST_EXAMPLES]
        known, asked = (_one_hot(items.attributes[codes], len(items.described.weight)) for codes in (warm, cold))
        observed = (prior[warm] - prior[warm].mean()).cpu().numpy()
        effects = lsqr(known, observed, IMAGINED_ITEMS**0.5, iter_lim=MOST_ITERATIONS)[0]
        prior[cold] += torch.from_numpy((asked @ effects).clip(observed.min(), observed.max())).to(prior)
    return prior


def _one_hot(attributes: Tensor, n_columns: int) -> sparse.csr_array:
    """From [items, any] attribute codes, in which 0 is none."""
    codes = attributes.cpu().numpy()
    cells = rows, _ = codes.nonzero()
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, codes[cells])), (len(codes), n_columns))
