from functools import partial

import pytest
import torch

from goalrec.training.muon import Muon


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_it_moves_matrices_as_the_muon_of_torch_does(dtype):
    moved = []
    for kind in (partial(Muon, dtype=dtype), torch.optim.Muon):
        torch.manual_seed(0)
        matrices = [
            torch.nn.Parameter(torch.randn(shape) / 10) for shape in [(8, 16), (16, 8), (8, 24), (8, 16), (4, 4)]
        ]
        optimiser = kind(matrices, 0.1, 0.5, momentum=0.9)
        for _ in range(4):
            for matrix in matrices[:-1]:
                matrix.grad = torch.randn_like(matrix)
            optimiser.step()
        moved.append(matrices)
    torch.testing.assert_close(*moved, atol=0.01, rtol=0)
