import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch

import goalrec
from goalrec import GoalrecError
from goalrec.envs.shop import Shop
from goalrec.inference.archive import read_archive
from goalrec.training.optimiser import Optimiser
from goalrec.training.settings import RunSettings
from goalrec.training.trainer import Trainer
from tests.planted import AISLES, SHELF, aisle_events, aisle_log

QUICK = {"epochs": 14, "batch_size": 256}


def at_step(monkeypatch, number, action):
    """Act once, when training is about to take its `number`th step."""
    step, taken = Optimiser.step, []

    def counting(self, rate):
        taken.append(1)
        if len(taken) == number:
            action()
        step(self, rate)

    monkeypatch.setattr(Optimiser, "step", counting)
    return taken


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_keeps_the_best_model_and_a_resumed_run_ends_as_an_unbroken_one(monkeypatch, tmp_path):
    taken = at_step(monkeypatch, 0, ctrl_c)
    unbroken, all_steps = goalrec.fit(aisle_log(), config=QUICK), len(taken)
    at_step(monkeypatch, 60, ctrl_c)
    broken = goalrec.fit(aisle_log(), config=QUICK, checkpoint=tmp_path)
    assert broken.manifest.interrupted
    assert broken.manifest.training[0]["best_step"] == 40
    assert broken.recommend(["2-2", "2-3"], k=1)[0].item == "2-4"

    taken = at_step(monkeypatch, 0, ctrl_c)
    resumed = goalrec.fit(aisle_log(), config=QUICK, checkpoint=tmp_path)
    assert len(taken) == all_steps - 40
    assert resumed.recommend(["2-2"]) == unbroken.recommend(["2-2"])
    with pytest.raises(GoalrecError, match="another log, model, seed or settings"):
        goalrec.fit(aisle_log(), config=QUICK, checkpoint=tmp_path, seed=1)


def test_a_stored_checkpoint_resumes_with_all_its_moments(monkeypatch, tmp_path):
    shutil.copytree(Path(__file__).parent / "stored/checkpoint-1", tmp_path, dirs_exist_ok=True)
    members = read_archive(tmp_path / "stage-0.checkpoint", "checkpoint", 1)[1]
    stored, found = safetensors.torch.load(members["optimiser.safetensors"]), {}

    def stop(self, rate):
        found.update(self.state())
        raise KeyboardInterrupt

    monkeypatch.setattr(Optimiser, "step", stop)
    config = {"width": 8, "blocks": 1, "epochs": 40, "batch_size": 256}
    model = goalrec.fit(aisle_log(100), config=config, checkpoint=tmp_path, device="cpu")
    assert model.manifest.training[0]["best_step"] == 40
    torch.testing.assert_close(found, {name: value for name, value in stored.items() if "average" not in name})


def test_training_stops_early_and_keeps_its_best_round(aisle_model):
    record = aisle_model.manifest.training[0]
    assert record["stopped"] == "converged"
    assert record["best_step"] == max(record["curve"], key=lambda point: point["score"])["step"]


def test_a_spent_time_budget_still_gives_a_model():
    model = goalrec.fit(aisle_log(), max_time=0.001)
    assert [(record["stopped"], record["steps"]) for record in model.manifest.training[:2]] == [("time", 1)] * 2
    assert len(model.recommend([])) == 10


def test_slow_preparation_leaves_time_to_train():
    late = Trainer(RunSettings(max_time=1000), started=time.perf_counter() - 5000)
    assert late.seconds_for([1], until=0.65) == pytest.approx(350, rel=0.1)
    assert late.seconds_for([1], until=0.1) == 20


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(GoalrecError, match=r"stopped being finite.*Lower learning_rate"):
        goalrec.fit(aisle_log(), config={"learning_rate": 1e30})


def test_the_report_comes_from_unseen_events_and_the_model_then_learns_them():
    newest = [
        {"session": f"late-{n}", "item": item, "time": 1_800_000_000 + 99 * n + step, "event": "view"}
        for n in range(60)
        for step, item in enumerate(("new-a", "new-b"))
    ]
    log = goalrec.read_log(pa.concat_tables([aisle_events(), pa.Table.from_pylist(newest)]))
    model = goalrec.fit(log, config=QUICK)
    assert model.manifest.validation["rows"][0]["hr"]["value"] < 0.5
    assert model.recommend(["new-a"], k=1, exclude="seen")[0].item == "new-b"
    assert "new-b" not in goalrec.fit(log, "popular", refit=False).items


@pytest.mark.parametrize("sparse", [False, True])
def test_an_item_with_no_events_is_recommended_from_its_attributes(sparse):
    ids = [f"{aisle}-{place}" for aisle in range(AISLES) for place in [*range(SHELF), "cold"]]
    catalogue = pa.table({"item": ids, "aisle": [f"a{item[0]}" for item in ids]})
    model = goalrec.fit(aisle_log(items=catalogue), config=QUICK | {"sparse": sparse, "negatives": 32 * sparse})
    cold = [item for item in ids if "cold" in item]
    assert [model.recommend([f"{aisle}-1"], k=1, allow=cold)[0].item for aisle in range(AISLES)] == cold


def test_an_item_with_no_events_ranks_higher_where_its_attributes_go_with_popularity():
    rng, brands = np.random.default_rng(0), ["rare", "usual", "loved"]
    drawn = zip(rng.choice(brands, 3000, p=[0.06, 0.22, 0.72]), rng.integers(20, size=3000), strict=True)
    events = pa.table({"session": np.arange(3000) // 5, "item": [f"{brand}-{place}" for brand, place in drawn]})
    ids = [f"{brand}-{place}" for brand in brands for place in [*range(20), "cold"]]
    catalogue = pa.table({"item": ids, "brand": [item.split("-")[0] for item in ids]})
    model = goalrec.fit(goalrec.read_log(events, items=catalogue), config={"epochs": 3})
    found = model.recommend(["usual-1"], allow=[f"{brand}-cold" for brand in brands])
    assert [entry.item for entry in found] == ["loved-cold", "usual-cold", "rare-cold"]
    assert found[0].score - found[2].score > 1.2  # Half the log of their brands' odds.


def test_fitting_leaves_the_callers_random_stream_alone():
    torch.manual_seed(5)
    expected = torch.rand(3)
    torch.manual_seed(5)
    goalrec.fit(aisle_log(100), "cooccurrence")
    np.testing.assert_array_equal(torch.rand(3), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log": aisle_log(5)}, "too small to learn from"),
        ({"log": "events.csv"}, "read_log"),
        ({"model": "mogscl"}, "Did you mean 'mogcsl'"),
        ({"config": {"widht": 8}}, "Did you mean 'width'"),
        ({"config": {"width": 33}}, "multiple of heads"),
        ({"max_tme": 3}, "Did you mean 'max_time'"),
        ({"max_time": -1}, "greater than 0"),
        ({"device": "abacus"}, "not available"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(GoalrecError, match=message):
        goalrec.fit(**{"log": aisle_log(100)} | arguments)


def test_impressions_beside_propensities_are_learned_only_when_asked_for():
    table = Shop(40).log(2000, impressions=True)
    with pytest.raises(GoalrecError, match="--keep-events view,cart,purchase"):
        goalrec.fit(goalrec.read_log(table), "popular")
    assert "impression" in goalrec.fit(goalrec.read_log(table, keep_events="view,impression"), "popular").objectives
