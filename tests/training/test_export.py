import numpy as np
import pytest
import torch

import goalrec
from goalrec.inference.scoring import Scores
from goalrec.models.base import Network, NetworkConfig
from goalrec.models.multitask.mogcsl_c import MogcslC
from goalrec.training.export import TorchScorer, export, random_query, restore_network, traced_scorer
from goalrec.training.knowledge import study
from tests.models.test_contract import QUICK
from tests.planted import aisle_log


def test_a_graph_that_only_fits_the_traced_length_is_refused():
    class Baked(Network):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.register_buffer("prior", torch.ones(self.schema.n_items))

        def forward(self, query):
            return Scores(query.window.steps[:, -1:] + self.prior * int(query.window.items.shape[1]))

    with pytest.raises(RuntimeError, match="export of Baked differs"):
        export(Baked(NetworkConfig(), study(aisle_log(), "goalrec")[1].schema))


def test_goals_that_tie_but_for_rounding_do_not_fail_an_export():
    torch.manual_seed(0)
    network = MogcslC(MogcslC.config_type(), study(aisle_log(), "mogcsl-c")[1].schema).eval()
    network.goal_steps += 1
    network.centre[:], network.largest[:] = 0.1, 5
    for weight in (network.goal.weight, network.output.weight):
        torch.nn.init.normal_(weight)
    network.values.cautious = lambda condition, items: 0.3 + 0 * torch.stack([items, items], 2)
    assert export(network)[0].full


def test_an_exported_model_picks_the_goals_that_its_network_picks():
    model = goalrec.fit(aisle_log(), "mogcsl-c", config=QUICK["mogcsl-c"])
    network = restore_network(model.bundle)
    query = random_query(network, 100, 4)
    query.steer.guidance[:] = 0
    alike = np.isclose(model.scorer(query).catalogue, TorchScorer(network)(query).catalogue, atol=1e-3).all(1)
    assert alike.mean() > 0.9


@pytest.mark.parametrize("largest_unindexed", [10, 1000])
def test_a_traced_scorer_follows_its_networks_knobs(aisle_model, largest_unindexed, monkeypatch):
    monkeypatch.setattr("goalrec.training.export.LARGEST_UNINDEXED", largest_unindexed)
    network = restore_network(aisle_model.bundle)
    scorer, query, found = traced_scorer(network), random_query(network, 5, 6), []
    for emphasis in (0.0, 1.5):
        network.blend.emphasis.fill_(emphasis)
        found.append(scorer(query).own)
        np.testing.assert_allclose(found[-1], TorchScorer(network)(query).own, rtol=1e-4, atol=1e-3)
    assert not np.allclose(*found, rtol=1e-4, atol=1e-2)
