import os

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from goalrec import GoalrecError
from goalrec.envs.arena import Arena
from goalrec.envs.taobao import BEST_CONSTANT, BITS, CLICKS, PAGE, TRAITS, _Network
from goalrec.envs.weights import read_weights
from goalrec.evaluation.play import evaluate_policy
from goalrec.inference.policy import Constant, Uniform
from tests.toys import CLICK_CHANCES, plain_visitors

NAME = "goalrec/VirtualTaobao-v0"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return plain_visitors(tmp_path_factory.mktemp("networks"))


def test_passes_the_gymnasium_checker(weights):
    check_env(gymnasium.make(NAME, weights=weights).unwrapped, skip_render_check=True)


def test_visitors_click_and_leave_as_the_networks_say(weights):
    envs = gymnasium.make_vec(NAME, 4000, weights=weights)
    first, _ = envs.reset(seed=0)
    assert (np.add.reduceat(first[:, :BITS], np.cumsum((0, *TRAITS[:-1])), axis=1) == 1).all()
    for page in (1, 2, 3):
        observations, clicks, left, _, info = envs.step(np.zeros((4000, 27)))
        assert np.bincount(clicks.astype(int)) / 4000 == pytest.approx(CLICK_CHANCES, abs=0.02)
        assert (left == (page == 3)).all()
        last = info.get("final_obs", observations)
        assert (last[:, :BITS] == first[:, :BITS]).all()
        assert (last[:, CLICKS] == clicks).all() and (last[:, PAGE] == page).all()
        assert last in envs.observation_space
    assert not observations[:, BITS:].any() and (observations != first).any()


def test_the_seed_alone_decides(weights):
    def visit(seed, global_seed):
        torch.manual_seed(global_seed)
        env = gymnasium.make(NAME, weights=weights)
        return np.array([env.reset(seed=seed)[0], *(env.step(np.zeros(27))[0] for _ in range(3))])

    assert (visit(1, 0) == visit(1, 9)).all()
    assert (visit(1, 0) != visit(2, 0)).any()


@pytest.mark.parametrize("rows", [1, 300, 1500])
def test_small_and_large_crowds_run_the_same_network(rows, tmp_path):
    torch.manual_seed(0)
    reference = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.LeakyReLU(), torch.nn.Linear(7, 3))
    torch.save(reference.state_dict(), tmp_path / "network.pt")
    inputs = torch.randn(rows, 9)[:, :5]
    torch.testing.assert_close(_Network(tmp_path / "network.pt", rows, 5, 7, 3)(inputs.numpy()), reference(inputs).T)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_weights_are_read_from_new_files_and_old(zipped, tmp_path):
    state = torch.nn.Linear(3, 2).state_dict() | {"view": torch.arange(12.0).view(3, 4).T[1:]}
    torch.save(state, tmp_path / "weights.pt", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_weights(tmp_path / "weights.pt"), state, rtol=0, atol=0)


@pytest.mark.parametrize("zipped", [True, False])
def test_bad_weights_are_refused_and_never_run(zipped, weights, tmp_path):
    with pytest.raises(GoalrecError, match="weights=FOLDER"):
        gymnasium.make(NAME)
    with pytest.raises(GoalrecError, match="does not exist"):
        gymnasium.make(NAME, weights=tmp_path)
    target, whole = tmp_path / "generator_model.pt", (weights / "generator_model.pt").read_bytes()
    torch.save(MakesFolder(tmp_path / "ran"), target, _use_new_zipfile_serialization=zipped)
    for content in (target.read_bytes(), b"", b"<html>", whole[:500], (weights / "leave_model.pt").read_bytes()):
        target.write_bytes(content)
        with pytest.raises(GoalrecError, match="damaged"):
            gymnasium.make(NAME, weights=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("action", [np.zeros(26), np.full(27, np.nan)])
def test_bad_actions_are_refused(weights, action):
    env = gymnasium.make(NAME, weights=weights).unwrapped
    env.reset(seed=0)
    with pytest.raises(GoalrecError, match="27 finite numbers"):
        env.step(action)


def test_the_published_networks_give_the_known_click_rates(real_data):
    arena = Arena(NAME, weights=real_data / "virtualtaobao")
    at_random = evaluate_policy(Uniform(arena.action_bounds), arena, 5000)
    assert at_random["ctr"] == pytest.approx(0.019, abs=0.002)
    assert at_random["steps"] / at_random["episodes"] == pytest.approx(7.8, abs=0.5)
    assert evaluate_policy(Constant(BEST_CONSTANT), arena, 2000)["ctr"] == pytest.approx(1, abs=0.001)
