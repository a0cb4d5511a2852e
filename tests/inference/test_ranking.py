import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from goalrec.inference.ranking import Candidates
from goalrec.inference.scoring import Scores


@given(st.integers(1, 3000), st.integers(1, 20), st.sampled_from([2, 50, 10**6]), st.floats(0, 1), st.integers(0, 99))
@example(529, 1, 50, 0.0, 0)
def test_top_and_ranks_equal_a_full_sort(n_items, k, distinct, banned_share, seed):
    rng = np.random.default_rng(seed)
    catalogue, own = (rng.integers(distinct, size=(3, size)).astype(np.float32) for size in (n_items, 6))
    window = rng.choice([-1, 0, n_items - 1, n_items, n_items + 1], (3, 6))
    expected = np.concatenate([catalogue, np.full((3, 3), -np.inf)], 1)
    for row, column in zip(*np.nonzero(window >= 0), strict=True):
        expected[row, window[row, column]] = own[row, column]
    banned = rng.random(n_items + 3) < banned_share
    expected[:, banned] = expected[1, n_items] = -np.inf

    candidates = Candidates(Scores(catalogue, own), window)
    candidates.remove_everywhere(banned)
    candidates.remove(np.array([1]), np.array([n_items]))
    targets = np.array([rng.integers(n_items), n_items + 1, n_items + 2])
    for scores, codes, target, rank in zip(
        expected, candidates.top(k).codes, targets, candidates.ranks(targets), strict=True
    ):
        order = np.argsort(-scores, kind="stable")[:k]
        assert codes[codes >= 0].tolist() == order[scores[order] > -np.inf].tolist()
        assert rank == ((scores >= scores[target]).sum() if scores[target] > -np.inf else np.inf)
