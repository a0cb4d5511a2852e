"""Muon (Jordan et al., 2024) with matrices of one shape orthogonalised together."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
POLYNOMIAL, ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon:
    """torch's own takes fifteen small products for each matrix, which on a CPU is a tenth of a training step. It also
    insists on bfloat16, which is many times slower where the processor lacks it."""

    def __init__(self, matrices: Sequence[Tensor], decay: float, dtype: torch.dtype) -> None:
        self._decay, self._dtype = decay, dtype
        self.state = {matrix: {"momentum_buffer": torch.zeros_like(matrix)} for matrix in matrices}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if not (gradients := {matrix: matrix.grad for matrix in self.state if matrix.grad is not None}):
            return
        matrices, latest, stacks = list(gradients), list(gradients.values()), defaultdict(list)
        means = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
        torch._foreach_lerp_(means, latest, 1 - MOMENTUM)
        torch._foreach_mul_(matrices, 1 - rate * self._decay)
        for matrix, direction in zip(matrices, torch._foreach_lerp(latest, means, MOMENTUM), strict=True):
            stacks[tuple(sorted(matrix.shape))].append((matrix, _wide(direction)))
        for stack in stacks.values():
            alike, directions = zip(*stack, strict=True)
            for matrix, move in zip(alike, self._orthogonal(torch.stack(directions)), strict=True):
                tallness = max(1, matrix.shape[0] / matrix.shape[1])
                _wide(matrix).sub_(move, alpha=rate * tallness**0.5)

    def _orthogonal(self, matrices: Tensor) -> Tensor:
        """Newton-Schulz steps, which bring every singular value near 1."""
        linear, cubic, quintic = POLYNOMIAL
        x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(self._dtype)
        for _ in range(ITERATIONS):
            gram = torch.bmm(x, x.mT)
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        return x


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
