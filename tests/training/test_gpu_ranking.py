import numpy as np
import pytest
import torch

import goalrec
from goalrec.data.splits import hold_all
from goalrec.evaluation.targets import Targets
from goalrec.training.export import TorchScorer, restore_network
from goalrec.training.gpu_ranking import GpuIndex
from tests.planted import aisle_log


@pytest.mark.parametrize("k", [5, 100])
@pytest.mark.parametrize("options", [{}, {"prefer": {"purchase": 1}}, {"exclude": "seen", "deny": ["0-1", "2-2"]}])
def test_ranking_in_torch_agrees_with_ranking_in_numpy(aisle_model, k, options):
    network = restore_network(aisle_model.bundle).to("cuda" if torch.cuda.is_available() else "cpu")
    targets = Targets(aisle_model, hold_all(aisle_log(60, seed=3)))
    models = (goalrec.Recommender(aisle_model.bundle, kind(network)) for kind in (GpuIndex, TorchScorer))
    np.testing.assert_equal(*(targets.place(model, k, **options) for model in models))
