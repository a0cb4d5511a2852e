from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from goalrec.models.default import rewards
from goalrec.models.default.config import EVENTS_A_CORE_SECOND
from goalrec.models.default.network import Goalrec
from goalrec.training.feeding import resident
from goalrec.training.knowledge import study
from tests.planted import aisle_log, log_of


@pytest.mark.parametrize("copying", [True, False])
def test_the_loss_never_reads_a_value_back_from_its_device(copying, monkeypatch):
    """A GPU would have to wait for that. The meta device holds no values, so there it is an error."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # Autocast does not know that device.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    data, meta = study(aisle_log(), "goalrec")[1], torch.device("meta")
    network = Goalrec(Goalrec.config_type(copying=copying, negatives=16), data.schema)
    stage = network.stages(data)[0]
    network.to(meta)
    sampler = stage.loss.args[1]
    vars(sampler).update({name: value.to(meta) for name, value in vars(sampler).items() if torch.is_tensor(value)})
    stage.loss(next(resident(stage.batches, meta)(np.random.default_rng(0)))).backward()
    assert network.items.own.weight.grad.is_meta


def test_a_short_time_budget_gets_a_smaller_network_with_less_dropout():
    data = study(aisle_log(), "goalrec")[1]
    data = replace(data, counts=1000 * data.counts)
    usual, ample, hurried = (Goalrec.suggest(replace(data, core_seconds=seconds)) for seconds in (None, 3600, 20))
    assert ample == usual
    narrow = Goalrec.suggest(replace(data, core_seconds=4 * data.counts.sum() / EVENTS_A_CORE_SECOND))
    assert (narrow["width"], narrow["blocks"]) == (hurried["width"], usual["blocks"])
    assert all(hurried[name] < usual[name] for name in ("width", "blocks", "dropout"))


def test_a_sample_of_a_large_log_misses_no_objective(monkeypatch):
    """Every second event is a purchase, so a sample of every fourth would hold none."""
    data = study(log_of([[(0, 0, 0), (1, 1, 1)]] * 600, has_clock=False), "goalrec")[1]
    whole, sampled = (rewards.Rewards(Goalrec.config_type(), data.schema) for _ in range(2))
    labels = whole.labels(data.log)
    monkeypatch.setattr(rewards, "SAMPLE", 350)
    np.testing.assert_array_equal(sampled.labels(data.log), labels)
    torch.testing.assert_close((sampled.means, sampled.sizes), (whole.means, whole.sizes))
    assert whole.means[:2].tolist() == [0.5, 0.5]
