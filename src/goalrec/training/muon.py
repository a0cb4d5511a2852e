"""Muon (Jordan et al., 2024) with matrices of one shape orthogonalised together."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Muon):
    """torch's own takes fifteen small products for each matrix, which on a CPU is a tenth of a training step. It also
    insists on bfloat16, which is many times slower where the processor lacks it."""

    def __init__(self, *arguments: Any, dtype: torch.dtype, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum, stacks = group["lr"], group["momentum"], defaultdict(list)
            if not (matrices := [matrix for matrix in group["params"] if matrix.grad is not None]):
                continue
            for matrix in matrices:
                if not (state := self.state[matrix]):
                    state["momentum_buffer"] = torch.zeros_like(matrix)
            gradients, means = [m.grad for m in matrices], [self.state[m]["momentum_buffer"] for m in matrices]
            torch._foreach_lerp_(means, gradients, 1 - momentum)
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            for matrix, direction in zip(matrices, torch._foreach_lerp(gradients, means, momentum), strict=True):
                stacks[tuple(sorted(matrix.shape))].append((matrix, _wide(direction)))
            for stack in stacks.values():
                alike, directions = zip(*stack, strict=True)
                for matrix, move in zip(alike, self._orthogonal(torch.stack(directions), group), strict=True):
                    tallness = max(1, matrix.shape[0] / matrix.shape[1])
                    _wide(matrix).sub_(move, alpha=rate * tallness**0.5)

    def _orthogonal(self, matrices: Tensor, settings: dict[str, Any]) -> Tensor:
        """Newton-Schulz steps, which bring every singular value near 1."""
        linear, cubic, quintic = settings["ns_coefficients"]
        x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=settings["eps"])).to(self._dtype)
        for _ in range(settings["ns_steps"]):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        return x


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
