from pathlib import Path

import numpy as np
import pytest
import torch

import goalrec
from goalrec import GoalrecError
from goalrec.models.decision.continuous import Steps
from goalrec.policies import (
    Arena,
    Constant,
    Mixture,
    Noisy,
    collect,
    evaluate_policy,
    fine_tune,
    fit_policy,
    load_policy,
    train_expert,
)
from goalrec.training import baselines3
from tests.toys import Darts, Thrower

SMALL = {"updates": 150, "batch_size": 64, "width": 16, "dropout": 0, "learning_rate": 0.01}


def score(policy, **options):
    """Out of 4 for each objective."""
    return np.array(evaluate_policy(policy, Arena(Darts, **options), 48, seed=9)["return"])


@pytest.fixture(scope="module")
def mixed():
    return collect(Mixture([Thrower(), Thrower(miss=3), Thrower(miss=5)]), Arena(Darts), 240)


@pytest.fixture(scope="module")
def policy(mixed):
    return fit_policy(mixed, config=SMALL)


def test_asking_for_a_high_return_beats_the_data_and_cloning(mixed, policy):
    cloned = score(fit_policy(mixed, "bc", config={"updates": 100}))
    assert max(cloned, mixed.returns.mean()) < 2.5
    assert score(policy) > 3.4
    assert score(fit_policy(mixed, "dt", config=SMALL)) > 3.4
    assert score(policy.aiming_at(0.5)) < 2.5


def test_the_reward_estimate_beats_the_mean(policy):
    unseen = collect(Mixture([Thrower(), Thrower(miss=3)]), Arena(Darts), 40, seed=1)
    assert np.square(policy.estimate_rewards(unseen) - unseen.rewards).mean() < 0.3 * unseen.rewards.var()


def test_a_vector_return_steers_between_objectives():
    data = collect(Mixture([Thrower(), Constant([0])]), Arena(Darts, thrift=True), 100)
    policy = fit_policy(data, "dt", config=SMALL)
    accurate, thrifty = (score(policy.aiming_at(target), thrift=True) for target in ([4, 2], [0.3, 4]))
    assert accurate[0] > thrifty[0] + 2 and thrifty[1] > accurate[1] + 1


def test_a_saved_policy_acts_alike_in_a_loop_of_the_users_own(policy, tmp_path):
    policy.save(tmp_path / "p.policy")
    played, episode = collect(policy, Arena(Darts), 1), load_policy(tmp_path / "p.policy").start()
    actions = [episode.act(*given) for given in zip(played.observations, [None, *played.rewards], strict=False)]
    assert np.array(actions) == pytest.approx(played.actions, abs=1e-5)
    with pytest.raises(GoalrecError, match="last action's reward"):
        episode.act([0.0])
    with pytest.raises(GoalrecError, match="policy file"):
        goalrec.load(tmp_path / "p.policy")


def test_the_seed_alone_decides(mixed):
    first, again, other = (fit_policy(mixed, config=SMALL | {"updates": 3, "dropout": 0.1}, seed=s) for s in (1, 1, 2))
    assert score(first) == score(again) != score(other)


def test_fine_tuning_improves_on_poor_data_and_leaves_the_original_alone():
    arena = Arena(Darts)
    poor = collect(Noisy(Thrower(miss=2.5), 0.1, arena.action_bounds), arena, 64)
    start, curve = fit_policy(poor, "dt", config=SMALL | {"updates": 60}), []
    before = score(start)
    plan = {"rounds": 5, "episodes": 64, "updates": 30, "buffer": 96, "learning_rate": 0.01}
    tuned = fine_tune(start, arena, poor, config=plan, watch=lambda steps, _: curve.append(steps))
    assert score(start) == before < score(tuned) - 0.7
    assert curve == [256 * round for round in range(6)]


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "td3"])
def test_an_expert_learns_and_acts_as_its_agent_does(algorithm, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    agents, make = [], baselines3.make_agent
    monkeypatch.setattr(baselines3, "make_agent", lambda *arguments: agents.append(make(*arguments)) or agents[0])
    config = {"steps": 1600, "updates": 200, "snapshots": 1, "episodes": 16, "batch_size": 64, "hidden": [32, 16]}
    expert = train_expert(Arena(Darts), algorithm, config=config | {"learning_rate": 0.01, "discount": 0})
    played = collect(expert, Arena(Darts), 16)
    assert played.returns.mean() > 3.2
    assert played.actions == pytest.approx(agents[0].predict(played.observations, deterministic=True)[0], abs=1e-4)
    assert not list(tmp_path.glob("SB3-*"))


def test_mistakes_are_named(mixed, policy):
    cloned = fit_policy(mixed, "bc", config={"updates": 1})
    mistakes = {
        "Did you mean 'cdt4rec'": lambda: fit_policy(mixed, "cdt4rc"),
        "multiple of heads": lambda: fit_policy(mixed, config={"heads": 3}),
        "lasts for `updates`": lambda: fit_policy(mixed, config={"epochs": 3}),
        "takes no target": lambda: cloned.aiming_at(3),
        "one finite number": lambda: policy.aiming_at([1, 2]),
        "cannot be fine-tuned": lambda: fine_tune(cloned, Arena(Darts)),
        "Only cdt4rec": lambda: cloned.estimate_rewards(mixed),
        "environment that it learned from": lambda: collect(policy, Arena("Pendulum-v1", 1), 1),
        "Unknown algorithm": lambda: train_expert(Arena(Darts), "ppo"),
    }
    for message, attempt in mistakes.items():
        with pytest.raises(GoalrecError, match=message):
            attempt()


def test_the_return_asked_for_stays_within_what_the_data_shows(policy):
    """With one throw left, no episode earns more than 1."""
    seen = Steps(torch.tensor([[0, 3]]), torch.full((1, 2, 1), 9.0), torch.zeros(1, 2, 1), torch.zeros(1, 2, 1))
    first, last = policy.network.within_reach(seen).returns.flatten().tolist()
    assert policy.capped and not policy.aiming_at(9).capped
    assert first == pytest.approx(policy.target[0], abs=0.6) and 1 <= last < first - 1


def test_a_policy_of_format_1_still_plays():
    assert score(load_policy(Path(__file__).parent / "stored" / "format-1.policy")) == pytest.approx(3.846, abs=1e-3)
