import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from goalrec.data.batches import Batches
from goalrec.training.feeding import feed, resident
from goalrec.training.knowledge import study
from tests.strategies import logs


@given(logs(), st.integers(1, 6), st.sampled_from(["tiled", "sliding", "per-event"]), st.sampled_from([0, 4]))
def test_a_log_kept_on_the_device_gives_the_same_batches(log, context, cutting, look_back):
    data, device = study(log, "goalrec")[1], torch.device("cpu")
    labels = {"event": data.log.events, "earned": data.log.rewards, "first": data.log.steps == 0}
    batches = Batches(data, context, 8, labels, cutting, look_back)
    kept, sent = (list(way(batches, device)(np.random.default_rng(0))) for way in (resident, feed))
    torch.testing.assert_close(kept, sent, rtol=0, atol=0)
