"""Cross-entropy over a catalogue, in full or against sampled negatives, without ever holding all its logits."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from goalrec.inference.scoring import MASKED

LOG2_E = math.log2(math.e)
LOGITS_PER_CHUNK = 2**20
"""On a CPU, few enough to stay in its cache between the products."""
FEWEST_ROWS = 256
MOST_BITS = 90
"""Odds stop here, so that their sum stays finite."""


class Rivals(NamedTuple):
    """The items that targets compete with."""

    codes: Tensor
    """[rivals] Ascending item codes."""
    offsets: Tensor
    """[rivals] What to add to their logits so that together they stand for the whole catalogue."""

    def columns(self, items: Tensor) -> Tensor:
        """The place of each item among the rivals, or -1."""
        places = torch.searchsorted(self.codes, items.contiguous()).clamp_(max=len(self.codes) - 1)
        return torch.where(self.codes[places] == items, places, -1)


class RivalSampler:
    """Draws negatives for a whole batch by popularity^0.5, with the logQ correction, or gives every item."""

    def __init__(self, counts: Tensor, negatives: int | None) -> None:
        self.negatives = negatives
        chances = counts.double().sqrt()
        self._cumulative = (chances / chances.sum()).cumsum(0)
        self._log_chances = (chances / chances.sum()).log().float()

    def __call__(self) -> Rivals:
        device = self._cumulative.device
        if not self.negatives:
            codes = torch.arange(len(self._cumulative), device=device)
            return Rivals(codes, torch.zeros_like(self._log_chances))
        # One draw from each equal slice of the distribution has less variance than free draws, and comes out sorted.
        slices = torch.arange(self.negatives, device=device, dtype=self._cumulative.dtype)
        draws = (slices + torch.rand_like(slices)) / self.negatives
        codes = torch.searchsorted(self._cumulative, draws).clamp_(max=len(self._cumulative) - 1)
        # An item drawn several times counts in its first column only, so that one column can hide it.
        first, stop = torch.searchsorted(codes, codes), torch.searchsorted(codes, codes, right=True)
        offsets = ((stop - first) / self.negatives).log() - self._log_chances[codes]
        return Rivals(codes, torch.where(first == slices, offsets, MASKED))


class Spent(NamedTuple):
    """Rivals that whole groups of targets leave out."""

    groups: Tensor
    """[targets]"""
    columns: Tensor
    """[groups, rivals] bool"""


def contrast_loss(
    queries: Tensor,
    own: Tensor,
    rivals: Tensor,
    bias: Tensor,
    hidden: Tensor,
    weights: Tensor,
    spent: Spent | None = None,
) -> Tensor:
    """The weighted sum of cross-entropies of each target against shared rivals.

    queries [targets, width]; own [targets]: each target's logit; rivals [rivals, width] and bias [rivals];
    hidden [targets, any]: rivals that do not count for a target, which must include the target itself; -1 is none.
    """
    return _Contrast.apply(queries, own, rivals, bias, hidden, weights, spent)


def softmax_loss(queries: Tensor, vectors: Tensor, bias: Tensor | None, targets: Tensor, weights: Tensor) -> Tensor:
    """`sum(weights * cross_entropy(queries @ vectors.T + bias, targets))`, in a fraction of the time and memory."""
    bias = vectors.new_zeros(len(vectors)) if bias is None else bias
    own = (queries * vectors.index_select(0, targets)).sum(1) + bias.index_select(0, targets)
    return contrast_loss(queries, own, vectors, bias, targets[:, None], weights)


class _Contrast(torch.autograd.Function):
    """Forms the gradients in the forward pass, a chunk of targets at a time, while the probabilities are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        own: Tensor,
        rivals: Tensor,
        bias: Tensor,
        hidden: Tensor,
        weights: Tensor,
        spent: Spent | None,
    ) -> Tensor:
        device = queries.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else queries.dtype
        with torch.autocast(device, enabled=False):
            # One product gives each rival's logit less the target's, in bits: its odds against the target are then one
            # exp2 away. Both offsets ride along as extra columns, and the columns of ones sum those odds for free.
            (n_rivals, width), padding = rivals.shape, 32 - len(rivals) % 32
            bias_bits = _in_two_parts(F.pad(bias * LOG2_E, (0, padding), value=MASKED), dtype)
            vectors = F.pad(rivals.to(dtype), (0, 0, 0, padding))
            right = torch.cat([vectors, torch.ones_like(bias_bits), bias_bits], 1)
            own_bits = _in_two_parts(-own * LOG2_E, dtype)
            left = torch.cat([(queries * LOG2_E).to(dtype), own_bits, torch.ones_like(own_bits)], 1)
            size = max(FEWEST_ROWS, LOGITS_PER_CHUNK * (1 if device == "cpu" else 256) // len(right) // 64 * 64)
            starts = torch.arange(len(left), device=left.device) % size * len(right)
            cells = starts[:, None] + torch.where(hidden < 0, len(right) - 1, hidden)
            sums, d_right = torch.empty_like(left), torch.zeros(right.shape[::-1], device=left.device)
            counting = None if spent is None else F.pad((~spent.columns).to(dtype), (0, padding))
            for start in range(0, len(left), size):
                rows = slice(start, start + size)
                odds = (left[rows] @ right.T).clamp_(max=MOST_BITS).exp2_()
                odds.view(-1).index_fill_(0, cells[rows].flatten(), 0)
                if spent is not None and counting is not None:
                    odds *= counting.index_select(0, spent.groups[rows])
                torch.mm(odds, right, out=sums[rows])
                shares = weights[rows] / (1 + sums[rows, width].float())
                d_right += (left[rows] * shares[:, None].to(dtype)).T @ odds
            against = sums[:, width].float()
            shares = weights / (1 + against)
            d_rivals, d_bias = d_right[:width, :n_rivals].T / LOG2_E, d_right[-1, :n_rivals]
            ctx.save_for_backward(sums[:, :width] * shares[:, None], -against * shares, d_rivals, d_bias)
            return (against.log1p() * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return (*(gradient * upstream for gradient in ctx.saved_tensors), None, None, None)


def _in_two_parts(values: Tensor, dtype: torch.dtype) -> Tensor:
    """[values, 2] Each value rounded to `dtype`, and what the rounding took from it."""
    rounded = values.to(dtype)
    return torch.stack([rounded, (values - rounded).to(dtype)], 1)
