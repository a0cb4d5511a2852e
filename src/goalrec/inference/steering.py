"""Turning `prefer` or `goal` into what a network reads."""

import warnings
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from goalrec.data.goals import STEPS, GoalStatistics
from goalrec.data.vocabulary import event_codes, fold
from goalrec.errors import GoalrecError, unknown_name
from goalrec.inference.scoring import Steer

Steering = Literal["none", "goal", "weights", "reward"]
"""How a network is steered.

`goal`: it reads a goal vector. `guidance` is 1 for a goal that the user gave and 0 for one chosen from statistics,
so that a network may choose its own from `weights`.
`weights`: it reads weights that sum to 1, and no goal.
`reward`: it follows the goal by `guidance`, and adds the log of each reward estimate times its weight.
"""


class UnsupportedGoalWarning(UserWarning):
    """A goal lies outside what the training log holds, so the model is extrapolating."""


class Dial(BaseModel):
    """A model's steering settings, chosen on validation data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Steering = "none"
    goal_scale: float = 1.0
    """MOGCSL's λ: the default goal is this times the mean goal at the history's step."""
    guidance: float = 0.0
    strengths: list[float] = []
    """For `reward`: each objective's weight when the dial is turned fully to it."""
    default_weights: list[float] = []
    """The weights of a request that does not steer."""


class Aim(NamedTuple):
    """A request's steering, ready for a history at any step."""

    goals: np.ndarray
    """[STEPS, objectives]"""
    guidance: float
    weights: np.ndarray
    caveats: tuple[str, ...] = ()
    """How the goal lies outside what the log supports."""

    @property
    def steers(self) -> bool:
        return bool(self.guidance or any(self.weights.tolist()))

    def at(self, steps: np.ndarray) -> Steer[np.ndarray]:
        rows = len(steps)
        goal = self.goals[np.minimum(steps, STEPS - 1)]
        return Steer(goal, np.full((rows, 1), self.guidance, np.float32), self.weights[None].repeat(rows, 0))


def choose_aim(
    dial: Dial,
    statistics: GoalStatistics,
    objectives: list[str],
    prefer: Mapping[str, float] | None = None,
    goal: Mapping[str, float] | None = None,
) -> Aim:
    usual = np.float32(dial.goal_scale) * statistics.mean
    if prefer is None and goal is None:
        return Aim(usual, 0.0, np.array(dial.default_weights or [0] * len(objectives), np.float32))
    if prefer is not None and goal is not None:
        raise GoalrecError("Give either `prefer` or `goal`, not both.")
    if dial.kind == "none":
        raise GoalrecError("This model cannot be steered. Leave out `prefer` and `goal`, or fit the model `goalrec`.")
    if goal is not None:
        return _aim_at_goal(dial, statistics, usual, _by_objective("goal", goal, objectives), objectives)
    given = _by_objective("prefer", prefer, objectives)
    weights = np.array([given.get(code, 0.0) for code in range(len(objectives))])
    weights /= np.abs(weights).max()  # First, so that huge weights cannot overflow their sum.
    weights = (weights / np.abs(weights).sum()).astype(np.float32)
    if dial.kind == "weights" and (weights < 0).any():
        raise GoalrecError("This model takes no negative weights in `prefer`. The model `goalrec` does.")
    goals = usual + weights * np.where(weights > 0, np.maximum(statistics.high - usual, 0), usual)
    if dial.kind == "reward":
        return Aim(goals, dial.guidance, weights * np.array(dial.strengths, np.float32))
    return Aim(goals, 0.0, weights)


def _aim_at_goal(
    dial: Dial, statistics: GoalStatistics, usual: np.ndarray, given: dict[int, float], objectives: list[str]
) -> Aim:
    if dial.kind == "weights":
        raise GoalrecError("This model takes no `goal`. Steer it with `prefer`.")
    caveats = []
    for code, value in given.items():
        if not 0 <= value <= 1e30:
            raise GoalrecError(f"A goal is a reward to come, so {objectives[code]!r} cannot be {value:g}.")
        if value > statistics.largest[code]:
            caveats.append(
                f"The goal {objectives[code]}={value:g} lies outside what the log supports: "
                f"no training session earned more than {statistics.largest[code]:g}."
            )
            warnings.warn(caveats[-1], UnsupportedGoalWarning, stacklevel=2)
        usual[:, code] = value
    return Aim(usual, 1.0, np.zeros(len(objectives), np.float32), tuple(caveats))


def objective_code(name: object, objectives: list[str]) -> int:
    if name in objectives:
        return objectives.index(str(name))
    if (code := event_codes(objectives).get(fold(str(name)))) is None:
        raise unknown_name("objective", name, objectives)
    return code


def _by_objective(option: str, values: object, objectives: list[str]) -> dict[int, float]:
    if not isinstance(values, Mapping):
        raise GoalrecError(f"`{option}` maps objectives to numbers, such as {{{objectives[-1]!r}: 1}}.")
    given = {}
    for name, value in values.items():
        code = objective_code(name, objectives)
        if not isinstance(value, int | float | np.number) or not -1e308 < value < 1e308:
            raise GoalrecError(f"`{option}` needs a finite number for {name!r}, not {value!r}.")
        given[code] = float(value)
    if not any(given.values()):
        raise GoalrecError(f"`{option}` is all zeros. Give an objective a value, or leave `{option}` out.")
    return given
