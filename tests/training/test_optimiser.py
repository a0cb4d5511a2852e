import subprocess
import sys

import pytest
import torch

from goalrec.training.muon import Muon
from goalrec.training.optimiser import AdamW


def moved(shapes, stepper):
    """Parameters after four steps. The last never has a gradient."""
    torch.manual_seed(0)
    parameters = [torch.nn.Parameter(torch.randn(shape) / 10) for shape in shapes]
    step = stepper(parameters)
    for _ in range(4):
        for parameter in parameters[:-1]:
            parameter.grad = torch.randn_like(parameter)
        step()
    return parameters


def at_rate(optimiser, rate):
    return lambda: optimiser.step(rate)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_muon_moves_matrices_as_that_of_torch_does(dtype):
    shapes = [(8, 16), (16, 8), (8, 24), (8, 16), (4, 4)]
    ours = moved(shapes, lambda matrices: at_rate(Muon(matrices, 0.5, dtype), 0.1))
    theirs = moved(shapes, lambda matrices: torch.optim.Muon(matrices, 0.1, 0.5, momentum=0.9).step)
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)


def test_adamw_moves_parameters_as_that_of_torch_does_and_decays_no_vector():
    def of_torch(parameters):
        groups = [{"params": parameters[:1], "weight_decay": 0.0}, {"params": parameters[1:], "weight_decay": 0.5}]
        return torch.optim.AdamW(groups, 0.1, betas=(0.9, 0.98)).step

    shapes = [(5,), (8, 16), (4, 4)]
    torch.testing.assert_close(moved(shapes, lambda ours: at_rate(AdamW(ours, 0.5), 0.1)), moved(shapes, of_torch))


def test_a_fit_does_not_import_the_compiler():
    program = """
import sys, goalrec
from goalrec.envs.shop import Shop
goalrec.fit(goalrec.read_log(Shop(30).log(1000)), config={"epochs": 1}, refit=False, device="cpu")
sys.exit("torch._dynamo" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
