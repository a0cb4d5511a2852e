from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from goalrec.data.batches import Batches, pack
from goalrec.data.windows import START
from goalrec.training.knowledge import study
from tests.planted import log_of
from tests.strategies import logs


def epoch(log, context, cutting="tiled", size=8):
    data = study(log, "goalrec")[1]
    return data.log, list(
        Batches(data, context, size, {"event": np.arange(len(log))}, cutting)(np.random.default_rng(0))
    )


@given(st.lists(st.integers(1, 16), min_size=1, max_size=200))
def test_packed_windows_never_overlap_and_leave_little_room(lengths):
    rows, columns = pack(np.array(lengths), 16, np.random.default_rng(0))
    used = np.zeros((rows.max() + 1, 32), int)
    for row, column, length in zip(rows, columns, lengths, strict=True):
        used[row, column : column + length] += 1
    assert used.max() == 1
    assert not used[:, 16:].any()
    assert (used.sum(1) <= 8).sum() <= 1


@given(logs(), st.integers(1, 6), st.sampled_from(["tiled", "sliding", "per-event"]))
def test_each_event_is_a_target_once_and_its_column_holds_the_event_before(log, context, cutting):
    log, batches = epoch(log, context, cutting)
    seen = []
    for batch in batches:
        events, items, positions, targets = (
            part.ravel()[batch.counted]
            for part in (batch.labels["event"], batch.window.items, batch.window.positions, batch.targets)
        )
        seen += events.tolist()
        assert batch.counted.tolist() == np.flatnonzero(batch.weights).tolist()
        assert targets.tolist() == log.items[events].tolist()
        assert items.tolist() == np.where(log.steps[events] == 0, START, log.items[events - 1]).tolist()
        assert (positions <= log.steps[events]).all()
        if cutting != "tiled":
            assert positions.tolist() == np.minimum(log.steps[events], context - 1).tolist()
    assert sorted(seen) == list(range(len(log)))


def test_a_bot_cannot_dominate_an_epoch():
    visitors = [[(step, 0, step) for step in range(5)]] * 400
    log, batches = epoch(log_of([*visitors, [(9, 0, time) for time in range(50_000)]]), 16, size=512)
    targets = np.concatenate([batch.targets.ravel()[batch.counted] for batch in batches])
    assert 0 < (targets == log.item_ids.index("i9")).mean() < 0.25


@given(logs(), st.integers(1, 6), st.integers(2, 3))
def test_shards_share_out_the_rows_of_each_batch(log, context, parts):
    batches = Batches(study(log, "goalrec")[1], context, 16, {"event": np.arange(len(log))})
    epochs = [replace(batches, shard=(part, parts))(np.random.default_rng(0)) for part in range(parts)]
    for whole, *shards in zip(batches(np.random.default_rng(0)), *epochs, strict=True):
        expected, *found = (batch.labels["event"].ravel()[batch.counted].tolist() for batch in (whole, *shards))
        assert all(found) and set().union(*found) == set(expected)
        assert len(whole.targets) < parts or sum(map(len, found)) == len(expected)


@given(logs(), st.integers(1, 4), st.integers(1, 5))
def test_the_items_before_each_window_are_listed(log, context, look_back):
    data = study(log, "goalrec")[1]
    for batch in Batches(data, context, 8, {"event": np.arange(len(log))}, look_back=look_back)(
        np.random.default_rng(0)
    ):
        windows, items = batch.labels["earlier"]
        for cell in batch.counted:
            first = batch.labels["event"].flat[cell] - batch.window.positions.flat[cell]
            expected = data.log.items[first - min(look_back, data.log.steps[first]) : first]
            assert items[windows == batch.labels["window"].flat[cell]].tolist() == expected.tolist()
