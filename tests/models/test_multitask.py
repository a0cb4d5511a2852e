"""What the contract test cannot see: that the paper's models compute what they should."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn import functional as F

import goalrec
from goalrec.data.batches import Batches
from goalrec.data.windows import START, Window
from goalrec.models import multitask, network_type
from goalrec.models.multitask.encoder import States, at_targets
from goalrec.models.multitask.mogcsl_c import pareto
from goalrec.models.multitask.sqn import Turn
from goalrec.nn.stage import to_tensors
from goalrec.training.knowledge import study
from tests.planted import aisle_log, log_of

DATA = study(aisle_log(sessions=30), "mogcsl")[1]


def build(name, data=DATA, **settings):
    torch.manual_seed(0)
    kind = network_type(name)
    values = kind.suggest(data) | {"width": 8, "context": 4, "dropout": 0, "batch_size": 10_000} | settings
    return kind(kind.config_type(**values), data.schema)


def first_batch(batches):
    return to_tensors(next(iter(batches(np.random.default_rng(0)))), torch.device("cpu"))


def windows(states):
    """The items that each state is read from."""
    items, positions = states.items.flatten().tolist(), states.positions.flatten().tolist()
    return [items[cell - positions[cell] : cell + 1] for cell in states.cells.tolist()]


@pytest.mark.parametrize("cutting", ["sliding", "per-event"])
@pytest.mark.parametrize("context", [1, 4, 10])
def test_states_hold_the_latest_items_before_and_after_each_target(cutting, context):
    log = DATA.log
    batch = first_batch(Batches(DATA, context, 10_000, {"event": np.arange(len(log))}, cutting))
    events = at_targets(batch, batch.labels["event"]).tolist()
    assert sorted(events) == list(range(len(log)))
    for ahead, states in enumerate([States.before(batch), States.after(batch)]):
        expected = [[START, *log.items[event - log.steps[event] : event + ahead]][-context:] for event in events]
        assert windows(states) == expected


def attention(layer, queries, tokens):
    return F.scaled_dot_product_attention(layer.query(queries), layer.key(tokens), layer.value(tokens))


def test_encoder_is_the_plain_block_in_training_and_in_use():
    network = build("mogcsl")
    encoder, states = network.encoder, States.before(first_batch(network.config.batches(DATA)))
    torch.nn.init.normal_(encoder.items.weight)
    for packed, items in list(zip(encoder(states), windows(states), strict=True))[:30]:
        items, places = torch.tensor([items]), torch.arange(len(items))[None]
        x = encoder.items.weight[items + 1] + encoder.places.weight[places]
        query = encoder.query_norm(x[:, -1:])
        normed = encoder.feed_norm(query + attention(encoder.attention, query, x))[:, 0]
        plain = encoder.final_norm(normed + encoder.feed(normed))
        torch.testing.assert_close(packed[None], plain)
        torch.testing.assert_close(encoder.latest(Window(items, None, None, None, places)), plain)


def test_mix_is_self_attention_over_three_tokens():
    network = build("mogcsl")
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    states, steps, goals = torch.randn(5, 8), torch.arange(5), torch.rand(5, 3, 2)
    tokens = torch.stack([states, network.steps.weight[steps], network.goal(goals[:, 1])], 1)
    plain = (network.collapse @ (tokens + attention(network.attention, tokens, tokens)) + network.collapse_bias).relu()
    torch.testing.assert_close(network.mix(states, steps, goals[:, 1]), plain)
    torch.testing.assert_close(network.mix(states[:, None], steps[:, None], goals)[:, 1], plain)


def test_moprl_cannot_tell_goals_with_one_weighted_sum_apart():
    goals = torch.tensor([[4.0, 0], [0, 1], [1, 0]])
    tokens = build("moprl", balance=0.2).goal(goals)
    torch.testing.assert_close(tokens[0], tokens[1])
    torch.testing.assert_close(tokens[0], 4 * tokens[2])


@pytest.mark.parametrize("name", ["sqn", "sa2c"])
def test_q_learning_losses_follow_their_formulas(name):
    """With two items, the one that SA2C draws as unrewarded is always the other."""
    data = study(log_of([[(0, 0, 0), (1, 0, 1), (1, 1, 2)], [(1, 0, 0), (0, 0, 1)]], has_clock=False), name)[1]
    network = build(name, data, **({"advantage_after": 0, "unrewarded": 2} if name == "sa2c" else {}))
    (stage,), own, other = network.stages(data), network.first, network.second
    batch = first_batch(stage.batches)
    targets, now, later = at_targets(batch, batch.targets), States.before(batch), States.after(batch)
    rewards, goes_on = (at_targets(batch, batch.labels[label]) for label in ("reward", "goes_on"))
    assert sorted(rewards.tolist()) == pytest.approx([0.2, 0.2, 0.2, 0.2, 1])
    assert goes_on.sum() == 3

    def best(states):
        return other.q(other.encoder(states))[range(5), own.q(own.encoder(states)).argmax(1)]

    values = own.q(own.encoder(now))
    taken, left = values[range(5), targets], values[range(5), 1 - targets]
    entropy = F.cross_entropy(own.policy(own.encoder(now)), targets, reduction="none")
    expected = (rewards + 0.5 * goes_on * best(later) - taken) ** 2 / 2
    if name == "sa2c":
        expected += (0.5 * best(now) - left) ** 2
        entropy = entropy * (taken - (taken + 2 * left) / 3).clamp(0, 10)
    loss = network.loss(batch, Turn(own, other, targets, network.sampler(data)()))
    torch.testing.assert_close(loss, (expected + entropy).mean())
    loss.backward()
    assert all(parameter.grad is None for parameter in other.parameters())


@pytest.mark.parametrize("name", ["share-fix", "mmoe-fix"])
def test_the_click_head_learns_from_all_events_and_the_other_from_its_own(name):
    network = build(name).eval()
    batch = first_batch(network.stages(DATA)[0].batches)
    states, targets = network.encoder(States.before(batch)), at_targets(batch, batch.targets)
    bought = at_targets(batch, batch.labels["learns"])[:, 1]
    assert bought.sum() == DATA.log.rewards[:, 1].sum()
    logits = [head(network.tower_input(k, states, network.opinions(states))) for k, head in enumerate(network.heads)]
    expected = [F.cross_entropy(logits[0], targets), F.cross_entropy(logits[1][bought], targets[bought])]
    torch.testing.assert_close(network.losses(batch, network.sampler(DATA)()).stacked(), torch.stack(expected))


@pytest.mark.parametrize("n_objectives", [1, 4])
@pytest.mark.parametrize("name", multitask.MODELS)
def test_trains_on_any_number_of_objectives_with_sampled_negatives(name, n_objectives):
    rewards = np.random.default_rng(0).exponential(size=(len(DATA.log), n_objectives)).astype(np.float32)
    rewards[:, 2:] *= (np.arange(len(rewards)) == 5)[:, None]  # So rare that most batches lack them.
    data = study(replace(DATA.log, rewards=rewards, objectives=list("abcd")[:n_objectives]), name)[1]
    for stage in build(name, data, batch_size=32, negatives=8).stages(data):
        batch = first_batch(stage.batches)
        stage.loss(batch).backward()
        if stage.after_step:
            stage.after_step(batch)
        gradients = torch.cat([p.grad.flatten() for p in stage.parameters if p.grad is not None])
        assert gradients.isfinite().all()
        assert gradients.any()


@given(arrays(np.float32, (6, 3), elements=st.integers(0, 4)), arrays(np.float32, 3, elements=st.integers(1, 5)))
def test_nothing_dominates_the_chosen_goal(goals, weights):
    chosen = goals[pareto(torch.tensor(goals)[None], torch.tensor(weights)[None]).argmax()]
    assert not ((goals >= chosen).all(1) & (goals > chosen).any(1)).any()


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("share-fix", {"weights": {"buy": 1}}, "Unknown objective in `weights` 'buy'"),
        ("moprl", {"weights": {"view": 0}}, "all zeros"),
        ("sqn", {"click": "veiw"}, "Did you mean 'view'"),
        ("mmoe-pe", {"click_floor": 0.9}, "more than 1"),
        ("mmoe-dwa", {"balance": 0.5}, "Unknown setting of mmoe-dwa 'balance'"),
    ],
)
def test_bad_settings_are_explained(name, config, message):
    with pytest.raises(goalrec.GoalrecError, match=message):
        goalrec.fit(aisle_log(sessions=60), name, config=config)
