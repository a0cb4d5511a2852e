import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from goalrec.training.averaging import ROWS_A_STEP, Average, usual_width, wide_width


@given(st.integers(1, 60), st.sampled_from([1, 8 * ROWS_A_STEP]))
def test_an_average_over_all_steps_is_their_mean_however_seldom_it_is_taken(steps, rows):
    dense, table, seen = torch.zeros(1), torch.zeros(rows, 1), {4: [], max(4, rows // ROWS_A_STEP): []}
    average = Average([dense], [table], 0, float)
    for step in range(1, steps + 1):
        dense.fill_(step), table.fill_(step)
        average.update(step, now=step == steps)
        for period, values in seen.items():  # A step that is passed over counts as the next one that is taken in.
            values.append(min(-(-step // period) * period, steps))
    with average.applied():
        assert dense.item() == pytest.approx(sum(seen[min(seen)]) / steps)
        assert table[-1].item() == pytest.approx(sum(seen[max(seen)]) / steps)
    assert dense.item() == table[-1].item() == steps


@given(st.integers(1, 1000), st.integers(1, 20_000))
def test_the_average_widens_only_once_events_are_seen_again(epoch_steps, step):
    width = wide_width(epoch_steps, step)
    assert usual_width(step) <= width < step
    assert width == usual_width(step) or step > epoch_steps
    assert width >= epoch_steps or step < 3 * epoch_steps
