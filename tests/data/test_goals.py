import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goalrec.data.goals import goal_known, goal_statistics, goals, item_credit
from tests.planted import aisle_log, log_of
from tests.strategies import logs

MINUTE = 60 * 10**6


@given(logs(), st.sampled_from([1.0, 0.9, 0.5]))
def test_a_goal_is_the_discounted_reward_to_come(log, discount):
    for event, goal in enumerate(goals(log, discount)):
        rest = log.rewards[event : log.offsets[log.sessions[event] + 1]]
        assert goal == pytest.approx(discount ** np.arange(len(rest)) @ rest, abs=1e-5)


@given(logs())
def test_an_item_is_credited_with_its_own_later_rewards(log):
    for event, credit in enumerate(item_credit(log)):
        rest = slice(event, log.offsets[log.sessions[event] + 1])
        assert credit.tolist() == log.rewards[rest][log.items[rest] == log.items[event]].sum(0).tolist()


def test_a_session_still_open_at_the_end_has_no_goal():
    bought = [(0, 0, 0), (0, 1, MINUTE)]
    still_looking = [(1, 0, 99 * MINUTE), (2, 0, 100 * MINUTE)]
    log = log_of([bought, still_looking])
    assert goal_known(log).tolist() == [True, True, False, False]
    assert goal_statistics(log).mean[0].tolist() == [1, 1]
    assert goal_known(log_of([bought, still_looking], has_clock=False)).all()


def test_a_bot_does_not_set_the_usual_goal():
    visitors = [[(0, 0, 0), (1, 0, 1)]] * 200
    bot = [(2, 0, time) for time in range(20_000)]
    statistics = goal_statistics(log_of([*visitors, bot], has_clock=False))
    assert statistics.mean[0, 0] == statistics.largest[0] == 2


def test_a_sample_of_sessions_gives_about_the_same_means_and_the_same_largest_goal(monkeypatch):
    log = aisle_log()
    whole = goal_statistics(log)
    monkeypatch.setattr("goalrec.data.goals.SAMPLE", len(log) // 2)
    sampled = goal_statistics(log)
    assert not np.array_equal(sampled.mean, whole.mean)
    np.testing.assert_allclose(sampled.mean[:3], whole.mean[:3], rtol=0.15)
    np.testing.assert_array_equal(sampled.largest, whole.largest)
