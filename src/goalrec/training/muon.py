"""Muon (Jordan et al., 2024) with matrices of one shape orthogonalised together."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Muon):
    """torch's own takes fifteen small products for each matrix, which on a CPU is a tenth of a training step."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum, stacks = group["lr"], group["momentum"], defaultdict(list)
            for matrix in group["params"]:
                if (gradient := matrix.grad) is None:
                    continue
                if not (state := self.state[matrix]):
                    state["momentum_buffer"] = torch.zeros_like(gradient)
                direction = gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - momentum), momentum)
                stacks[tuple(sorted(matrix.shape))].append((matrix, _wide(direction)))
            for stack in stacks.values():
                matrices, directions = zip(*stack, strict=True)
                for matrix, move in zip(matrices, _orthogonal(torch.stack(directions), group), strict=True):
                    tallness = max(1, matrix.shape[0] / matrix.shape[1])
                    _wide(matrix).mul_(1 - rate * group["weight_decay"]).sub_(move, alpha=rate * tallness**0.5)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonal(matrices: Tensor, settings: dict[str, Any]) -> Tensor:
    """Newton-Schulz steps, which bring every singular value near 1."""
    linear, cubic, quintic = settings["ns_coefficients"]
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=settings["eps"])).bfloat16()
    for _ in range(settings["ns_steps"]):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
