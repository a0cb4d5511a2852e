import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from goalrec.data.batches import Batches
from goalrec.models.default.network import Goalrec
from goalrec.nn.stage import to_tensors
from goalrec.training.feeding import feed
from goalrec.training.knowledge import study
from tests.planted import aisle_log
from tests.strategies import logs

CPU = torch.device("cpu")


@given(logs(), st.integers(1, 6), st.sampled_from(["tiled", "sliding", "per-event"]), st.sampled_from([0, 4]))
def test_a_log_kept_on_the_device_gives_the_same_batches(log, context, cutting, look_back):
    data = study(log, "goalrec")[1]
    labels = {"event": data.log.events, "earned": data.log.rewards, "first": data.log.steps == 0}
    batches = Batches(data, context, 8, labels, cutting, look_back)
    columns = to_tensors(batches.columns, CPU)
    kept = [columns.fill(to_tensors(layout, CPU)) for layout in batches.layouts(np.random.default_rng(0))]
    torch.testing.assert_close(kept, list(feed(batches, CPU)(np.random.default_rng(0))), rtol=0, atol=0)


@pytest.mark.parametrize("copying", [True, False])
def test_padding_steadies_the_shapes_and_changes_no_loss(copying):
    data = study(aisle_log(), "goalrec")[1]
    network = Goalrec(Goalrec.config_type(copying=copying, negatives=0, context=4, batch_size=200), data.schema).eval()
    stage = network.stages(data)[0]
    plain, padded = (list(feed(stage.batches, CPU, padded)(np.random.default_rng(0))) for padded in (False, True))
    assert len({batch.counted.shape for batch in padded}) == 1 < len({batch.targets.shape for batch in plain})
    torch.testing.assert_close(list(map(stage.loss, padded)), list(map(stage.loss, plain)))
