import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import goalrec
from goalrec.data.splits import hold_all
from goalrec.evaluation.reranking import reranked
from goalrec.evaluation.targets import Targets
from goalrec.inference.index import Index, OnnxIndex, Scan
from goalrec.inference.quantising import scan_graph
from goalrec.models.default.network import Goalrec
from goalrec.training.calibration import first_dial
from goalrec.training.continuing import finish
from goalrec.training.export import LARGEST_UNINDEXED, TorchScorer, live_scorer, restore_network
from goalrec.training.knowledge import study
from goalrec.training.trainer import Trainer
from tests.planted import log_of

N_ITEMS = LARGEST_UNINDEXED + 100
REQUESTS = [
    {},
    {"prefer": {"purchase": 1}},
    {"goal": {"view": 1}, "exclude": "seen"},
    {"exclude": "last", "deny": [f"i{code}" for code in range(0, N_ITEMS, 2)]},
    {"prefer": {"view": 1, "purchase": -1}, "exclude_events": ["purchase"]},
    {"allow": ["i1", "i2", "i9000", "stranger"]},
]


@pytest.fixture(scope="module", params=[True, False], ids=["copying", "not copying"])
def model(request):
    """Random weights make scores that are spread out and unrelated to popularity: harder than a trained model's."""
    rng = np.random.default_rng(0)
    codes = np.concatenate([rng.permutation(N_ITEMS), rng.zipf(1.3, 5 * 4000 - N_ITEMS) % 50])
    sessions = [[(code, rng.integers(2), step) for step, code in enumerate(row)] for row in codes.reshape(-1, 5)]
    bundle, data = study(log_of(sessions, has_clock=False), "goalrec")
    torch.manual_seed(0)
    network = Goalrec(Goalrec.config_type(width=16, context=8, copying=request.param), data.schema)
    network.stages(data)
    torch.nn.init.normal_(network.items.own.weight, std=0.4)
    return finish(bundle, network, Trainer()).with_manifest(context=8, dial=first_dial("reward", 2))


def in_full(model):
    return goalrec.Recommender(model.bundle, lambda query: model.scorer(query))


def some_histories(count):
    rng, pool = np.random.default_rng(1), ["stranger", *(f"i{code}" for code in range(12))]
    return [
        [{"item": str(rng.choice(pool)), "event": str(rng.choice(["view", "purchase"]))} for _ in range(number % 12)]
        for number in range(count)
    ]


events = st.builds(
    dict,
    item=st.sampled_from(["stranger", "other", "i0", "i1", "i2", "i9000"]),
    event=st.sampled_from(["view", "purchase"]),
)


@given(st.lists(events, max_size=12), st.sampled_from(REQUESTS), st.integers(1, 30))
def test_a_search_finds_what_scoring_every_item_finds(model, history, options, k):
    assert isinstance(model.scorer, Index) and model.scorer.serves(k)
    found, expected = (one.recommend(history, k, **options) for one in (model, in_full(model)))
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=1e-4)
    assert {(one.item, one.seen) for one in found} == {(one.item, one.seen) for one in expected}


@pytest.mark.parametrize("options", REQUESTS)
def test_the_scores_are_close_to_those_of_the_network(model, options):
    histories = some_histories(24)
    network = goalrec.Recommender(model.bundle, TorchScorer(restore_network(model.bundle)))
    for found, expected in zip(*(one.recommend_many(histories, 2, **options) for one in (model, network)), strict=True):
        assert [max(one.score, -99) for one in found] == pytest.approx(
            [max(one.score, -99) for one in expected], abs=0.2
        )


@pytest.mark.parametrize("options", REQUESTS)
def test_a_batch_on_several_threads_equals_single_requests(model, options):
    histories = some_histories(400)
    threaded = goalrec.Recommender(model.bundle, OnnxIndex(model.bundle.graph, model.bundle.index, threads=2))
    assert threaded.recommend_many(histories, **options)[::7] == [model.recommend(h, **options) for h in histories[::7]]


def test_threads_that_share_a_request_find_the_same(model):
    sharing = OnnxIndex(model.bundle.graph, model.bundle.index)
    sharing.open(model.bundle.index, sharing=2)
    for history in some_histories(12):
        assert goalrec.Recommender(model.bundle, sharing).recommend(history) == model.recommend(history)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The system cannot fork.")
def test_a_process_forked_after_a_shared_request_answers_and_ends(model, tmp_path):
    model.save(path := tmp_path / "large.goalrec")
    script = """import goalrec, os, signal, sys
model = goalrec.load(sys.argv[1])
model.scorer.open(model.bundle.index, sharing=2)
before, child = model.recommend(["i1"]), os.fork()
signal.alarm(30)
sys.exit(model.recommend(["i1"]) != before or bool(child and os.waitpid(child, 0)[1]))"""
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_the_combined_scan_of_earlier_formats_steers_alike(model):
    earlier, (vectors, prior, traits, *_) = OnnxIndex(model.bundle.graph, model.bundle.index), model.scorer.tables
    earlier.scans = {
        "logits": earlier.scans["logits"],
        "steered": Scan(scan_graph(np.hstack([vectors, traits]), prior)),
    }
    histories, prefer = some_histories(12), {"purchase": 1}
    found = goalrec.Recommender(model.bundle, earlier).recommend_many(histories, prefer=prefer)
    assert found == model.recommend_many(histories, prefer=prefer) != model.recommend_many(histories)


def test_reranking_through_the_index_equals_reranking_every_item(model):
    histories, searching = some_histories(24), reranked(model, "purchase", 2)
    assert isinstance(searching.scorer, Index)
    found, expected = (one.recommend_many(histories) for one in (searching, reranked(in_full(model), "purchase", 2)))
    assert found != model.recommend_many(histories)
    for lists in zip(found, expected, strict=True):
        scores, exact = ({one.item: one.score for one in top} for top in lists)
        assert scores == pytest.approx(exact, abs=1e-3)


def test_a_list_of_the_whole_catalogue_holds_each_item_once(model):
    assert sorted(one.item for one in model.recommend(["i3"], N_ITEMS, exclude="none")) == sorted(model.items)


def test_the_index_is_saved_and_opens_without_torch(model, tmp_path):
    model.save(path := tmp_path / "large.goalrec")
    assert goalrec.load(path).recommend(["i1"], explain=True) == model.recommend(["i1"], explain=True)
    script = "import goalrec, sys; goalrec.load(sys.argv[1]).recommend(['i1']); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, path], check=True)


@pytest.mark.parametrize("options", REQUESTS)
def test_ranks_are_exact_at_the_head_and_close_beyond(model, options):
    """The targets are best items, items of the history, arbitrary ones and an unknown one."""
    rng, sessions = np.random.default_rng(2), []
    for number in range(40):
        codes = rng.integers(30, size=1 + number % 10).tolist()
        best = model.recommend([f"i{code}" for code in codes], 60, exclude="none")[number].item
        codes.append([int(best[1:]), codes[0], rng.integers(N_ITEMS), N_ITEMS][number % 4])
        sessions.append([(code, 0, step) for step, code in enumerate(codes)])
    targets = Targets(model, hold_all(log_of(sessions, has_clock=False), "random"))
    in_training = goalrec.Recommender(model.bundle, live_scorer(restore_network(model.bundle)))
    for searching in (model, in_training):
        for found, exact in zip(*(targets.place(one, **options) for one in (searching, in_full(model))), strict=True):
            head, middle = exact.ranks <= 100, (exact.ranks > 100) & (exact.ranks < np.inf)
            assert np.isinf(found.ranks).tolist() == np.isinf(exact.ranks).tolist()
            assert found.ranks[head].tolist() == exact.ranks[head].tolist()
            assert found.ranks[middle] == pytest.approx(exact.ranks[middle], rel=0.1)


@pytest.mark.parametrize("rule", ["recent", "popular"])
@pytest.mark.parametrize("options", [{}, {"exclude": "seen"}, *REQUESTS[3::2]])
def test_a_rule_ranks_its_head_as_if_it_had_scored_every_item(model, rule, options):
    rng, ruled = np.random.default_rng(3), model.rule(rule)
    sessions = [[(code, 0, step) for step, code in enumerate(rng.zipf(1.2, 30) % N_ITEMS)] for _ in range(10)]
    targets = Targets(model, hold_all(log_of(sessions, has_clock=False), "random"))
    once = {name: iter(value) if isinstance(value, list) else value for name, value in options.items()}
    for found, exact in zip(
        targets.place(ruled, 10, **once), targets.place(in_full(ruled), 10, **options), strict=True
    ):
        assert found.lists.tolist() == exact.lists.tolist()
        assert found.ranks.clip(max=101).tolist() == exact.ranks.clip(max=101).tolist()
