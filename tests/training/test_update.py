import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

import goalrec
from goalrec import GoalrecError
from goalrec.training.continuing import Pace, train_on
from goalrec.training.export import restore_network
from goalrec.training.knowledge import study_more
from goalrec.training.trainer import Trainer
from tests.planted import aisle_events, aisle_log

LATER = 1_710_000_000


def later_events(sessions=300):
    """The same shop months later, with aisle 5 replaced by aisle 9."""
    table = aisle_events(sessions, seed=1, start=LATER)
    return table.set_column(1, "item", pc.replace_substring_regex(table["item"], "^5", "9"))


def test_new_items_are_learned_and_old_ones_keep_their_codes(aisle_model):
    before = aisle_model.recommend(["2-2", "2-3"])
    result = goalrec.update(aisle_model, goalrec.read_log(later_events()))
    assert result.model.items[:48] == aisle_model.items
    assert (result.new_items, result.improved) == (8, True)
    assert [result.model.recommend([f"{a}-2", f"{a}-3"], k=1)[0].item for a in (9, 2)] == ["9-4", "2-4"]
    assert aisle_model.recommend(["2-2", "2-3"]) == before
    with pytest.raises(GoalrecError, match="trained on"):
        goalrec.evaluate(result.model, goalrec.read_log(later_events()))


def test_an_overlapping_export_is_not_counted_twice():
    old, new = aisle_events(), later_events()
    result = goalrec.update(goalrec.fit(aisle_log(), "popular"), goalrec.read_log(pa.concat_tables([old[-900:], new])))
    whole = goalrec.fit(goalrec.read_log(pa.concat_tables([old, new])), "popular")
    assert (result.new_events, result.skipped_events) == (len(new), 900)
    counts = [dict(zip(model.items, model.bundle.counts, strict=True)) for model in (result.model, whole)]
    assert counts[0] == counts[1]
    np.testing.assert_allclose(result.model.bundle.goals.mean[0], whole.bundle.goals.mean[0], rtol=0.02)
    with pytest.raises(GoalrecError, match="0 events that are new"):
        goalrec.update(result.model, goalrec.read_log(new))


def test_other_visitors_of_the_same_weeks_are_new():
    other = aisle_log(seed=1)
    assert goalrec.update(goalrec.fit(aisle_log(), "popular"), other).new_events == len(other)


def test_dead_items_retire_and_come_back_with_their_next_event():
    retired = goalrec.update(goalrec.fit(aisle_log(), "popular"), goalrec.read_log(later_events()), retire_after="30d")
    assert retired.retired_items == 8
    assert not [found for found in retired.model.recommend([], k=100) if found.item.startswith("5-")]
    revived = goalrec.update(retired.model, aisle_log(seed=2, start=LATER + 10**7))
    assert len(revived.model.recommend([], k=100)) == 56


def test_a_new_catalogue_adds_to_the_old_one():
    def catalogue(*aisles):
        ids = [f"{aisle}-{place}" for aisle in aisles for place in range(8)]
        return pa.table({"item": ids, "aisle": [f"a{item[0]}" for item in ids]})

    model = goalrec.fit(aisle_log(items=catalogue(0, 1, 2)), config={"epochs": 3})
    updated = goalrec.update(model, goalrec.read_log(later_events(60), items=catalogue(9, 2))).model
    for aisle in (0, 2, 9):
        assert {found.item[0] for found in updated.recommend([], where={"aisle": f"a{aisle}"})} == {str(aisle)}


def test_a_new_item_with_few_events_is_offered_where_it_appeared(aisle_model):
    """In one aisle, it takes the place of an item that has many older events."""
    table = aisle_events(60, seed=2, start=LATER)
    table = table.set_column(1, "item", pc.replace_substring(table["item"], "2-5", "newcomer"))
    model = goalrec.update(aisle_model, goalrec.read_log(table)).model
    count = model.bundle.counts[model.items.index("newcomer")]
    assert 0 < count < 12 and restore_network(model.bundle).items.counts[-1] > 2 * count
    assert "newcomer" in [found.item for found in model.recommend(["2-3", "2-4"], k=3, exclude="seen")]


def test_old_weights_keep_their_share_and_new_items_keep_all_that_they_learned(aisle_model):
    log, old = goalrec.read_log(later_events(60)), restore_network(aisle_model.bundle)
    data = study_more(aisle_model.bundle, log, np.ones(len(log), bool))[1]
    free, held = (
        train_on(Trainer(), old, data, "new", lambda _: Pace(3), 1.0, kept).items.own.weight for kept in (0.0, 0.25)
    )
    assert not torch.allclose(free[:48], old.items.own.weight, atol=1e-3)
    torch.testing.assert_close(held[:48], 0.75 * free[:48] + 0.25 * old.items.own.weight)
    torch.testing.assert_close(held[48:], free[48:])
