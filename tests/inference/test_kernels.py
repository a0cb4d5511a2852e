import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goalrec.inference import kernels
from goalrec.inference.ranking import NEVER, Top

unhurried = settings(deadline=None)  # The first call compiles.


@unhurried
@given(st.lists(st.sampled_from([NEVER, -1.5, 0.0, 2.0]), max_size=30), st.integers(1, 40), st.randoms())
def test_the_best_stand_in_order_of_score_and_then_of_code(scores, k, random):
    codes, top = random.sample(range(len(scores)), len(scores)), Top.empty(1, k)
    kernels.best(np.array([codes], np.int64), np.array([scores], np.float32), *top)
    expected = [
        code for _, code in sorted((-score, code) for score, code in zip(scores, codes, strict=True) if score > NEVER)
    ]
    assert top.codes[0].tolist() == (expected + [-1] * k)[:k]


@unhurried
@given(st.lists(st.sampled_from([kernels.BLANK, -kernels.BLANK]) | st.integers(-3, 3), max_size=30), st.integers(1, 9))
def test_the_highest_are_chosen_among_ties_and_blanks(values, size):
    floor = kernels._choose_highest(np.array(values, np.int32), chosen := np.empty(size, np.int64))
    found = sorted((values[place] for place in set(chosen) - {-1}), reverse=True)
    assert found == sorted((value for value in values if value > kernels.BLANK), reverse=True)[:size]
    assert all(value >= floor for value in found)


@unhurried
@given(st.lists(st.integers(-500_000, 500_000), min_size=1, max_size=100), st.floats(1e-6, 0.1), st.integers(0, 3))
def test_the_quick_sum_of_exponentials_is_close_and_passes_blanks_by(rough, unit, blanks):
    found = kernels._exp_sum(np.array(rough + [kernels.BLANK] * blanks, np.int32), max(rough), np.float32(unit))
    assert found == pytest.approx(np.exp(unit * (np.array(rough) - max(rough))).sum(), rel=0.04)


@unhurried
@given(st.lists(st.tuples(*[st.integers(-(10**6), 10**6)] * 2), min_size=1), st.tuples(*[st.floats(1e-13, 1)] * 2))
def test_scans_of_any_two_units_add_up(pairs, units):
    total, added = (
        (np.array([rough], np.int32), np.array([[unit]], np.float32))
        for rough, unit in zip(zip(*pairs, strict=True), units, strict=True)
    )
    kernels.add_scans(total, added)
    assert (total[0] * total[1])[0] == pytest.approx(np.array(pairs) @ units, abs=2 * max(units))


def test_the_errors_of_many_quick_exponentials_cancel():
    rough = np.random.default_rng(0).integers(-3000, 0, 20_000, np.int32)
    assert kernels._exp_sum(rough, 0, np.float32(0.002)) == pytest.approx(np.exp(0.002 * rough).sum(), rel=0.002)
