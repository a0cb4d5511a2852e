from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goalrec.nn import neighbours
from goalrec.nn.neighbours import BACKWARD_WEIGHT, Neighbours
from tests.planted import log_of
from tests.strategies import logs


@given(logs(), st.integers(1, 4), st.integers(0, 9), st.sampled_from([2, 1000]))
def test_counting_in_two_turns_gives_every_pair_its_weight(log, span, seed, at_once):
    n_items, rng = len(log.item_ids), np.random.default_rng(seed)
    chosen, boosts = rng.random(len(log)) < 0.5, 1 + rng.random(n_items, np.float32)
    expected = np.zeros((n_items, n_items))
    for start, stop in pairwise(log.offsets):
        for later in range(start, stop):
            for earlier in range(max(start, later - span), later):
                pair = log.items[[earlier, later]]
                expected[*pair] += (boosts[pair].max() if chosen[later] else 1) / (later - earlier)
    near, counted = Neighbours(n_items, n_items), np.zeros((n_items, n_items))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "EVENTS_AT_ONCE", at_once)
        near.count(log, span, ~chosen)
        near.count(log, span, chosen, boosts)
    np.add.at(counted, (np.arange(n_items)[:, None], near.codes.numpy()), near.together.numpy())
    assert counted == pytest.approx(expected + BACKWARD_WEIGHT * expected.T, rel=1e-5)


def test_the_strongest_are_kept_and_among_equals_the_lower_code():
    log = log_of([[(0, 0, 0), (other, 0, 1)] for other in (2, 3, 1, 3)])
    near = Neighbours(len(log.item_ids), 2)
    near.count(log, 1)
    assert (near.codes[0].tolist(), near.together[0].tolist()) == ([3, 1], [2, 1])
