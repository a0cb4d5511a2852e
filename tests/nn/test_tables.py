import pytest
import torch

from goalrec.nn.attention import Dropout
from goalrec.nn.tables import IMAGINED_STEPS, Table


def test_a_sparse_step_is_adagrad_on_the_touched_rows_alone():
    table = Table(5, 2, sparse=True)
    before = table.weight.detach().clone()
    for _ in range(2):
        (table.rows(torch.tensor([3])) * torch.tensor([3.0, -4.0])).sum().backward()
        table.adagrad_step(0.1)
        table.zero_grad()
    moved = table.weight.detach() - before
    assert moved[3].tolist() == pytest.approx(
        [-0.1 * g * sum((12.5 * (IMAGINED_STEPS + n)) ** -0.5 for n in (1, 2)) for g in (3, -4)], abs=1e-6
    )
    assert not moved[[0, 1, 2, 4]].any()


def test_codes_outside_a_table_give_zeros():
    assert Table(3, 2)(torch.tensor([-1, 0, 3])).any(1).tolist() == [False, True, False]


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(301, 333))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
