"""IPS, self-normalised IPS and doubly robust estimates, and the checks that say whether to believe them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from goalrec.errors import GoalrecError
from goalrec.evaluation.intervals import LEVEL, resampled_means
from goalrec.evaluation.off_policy.decisions import Credit, Decisions
from goalrec.evaluation.off_policy.reward_model import predict_rewards

FEWEST_SESSIONS = 10
ENOUGH_SAMPLES = 100
ENOUGH_REWARDED = 30
ESTIMATORS = {"logged": "logged", "ips": "IPS", "snips": "self-normalised IPS", "dr": "doubly robust"}
REWARDS = {"session": "in the rest of the session", "item": "on the item shown"}


class Interval(BaseModel):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, sign: str) -> str:
        return f"{self.value:{sign}.4g} ({self.low:{sign}.4g} to {self.high:{sign}.4g})"


class Mean(NamedTuple):
    value: float
    resamples: np.ndarray
    pulls: np.ndarray
    """[sessions] How far each session moves the mean."""

    @classmethod
    def of(cls, values: np.ndarray, sessions: np.ndarray, weights: np.ndarray | None = None) -> Mean:
        shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
        value = float(shares @ values)
        return cls(value, resampled_means(values, sessions, weights), np.bincount(sessions, shares * (values - value)))

    def minus(self, other: Mean) -> Mean:
        return Mean(self.value - other.value, self.resamples - other.resamples, self.pulls - other.pulls)

    def interval(self) -> Interval:
        """The percentile interval, widened at both ends by the strongest pull of one session.

        Importance weights have a heavy tail, and resampling cannot see the rare session that a log happens to lack.
        """
        low, high = np.quantile(self.resamples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        pull = np.abs(self.pulls).max()
        return Interval(value=self.value, low=low - pull, high=high + pull)


class Row(BaseModel):
    objective: str
    estimator: str
    reward: Interval
    uplift: Interval | None
    """The reward less the logged one, resampled together."""


class OffPolicyReport(BaseModel):
    model: str
    credit: Credit
    decisions: int
    sessions: int
    matches: int
    """Decisions at which the item shown is one that the model would show."""
    effective_sample_size: float
    mean_weight: Interval
    """Its expectation is 1 if the propensities are right and the logger could show whatever the model picks."""
    rows: list[Row]
    warnings: list[str]

    def row(self, objective: str, estimator: str = "dr") -> Row:
        for row in self.rows:
            if (row.objective, row.estimator) == (objective, estimator):
                return row
        objectives = ", ".join(dict.fromkeys(row.objective for row in self.rows))
        raise GoalrecError(f"Choose an objective from {objectives} and an estimator from {', '.join(ESTIMATORS)}.")

    @property
    def title(self) -> str:
        return (
            f"Mean reward {REWARDS[self.credit]}, had {self.model} made one decision and the logger the rest, "
            "with 95% intervals.\n"
            f"{self.decisions:,} decisions in {self.sessions:,} sessions, {self.matches:,} matches, "
            f"effective sample size {self.effective_sample_size:,.0f}, mean weight {self.mean_weight}."
        )

    def table(self) -> tuple[list[str], list[list[str]]]:
        cells = [
            [row.objective, ESTIMATORS[row.estimator], f"{row.reward}", f"{row.uplift:+}" if row.uplift else ""]
            for row in self.rows
        ]
        return ["Objective", "Estimator", "Reward", "Uplift"], cells

    def __str__(self) -> str:
        header, cells = self.table()
        lines = (f"{a:12}  {b:19}  {c:30}  {d}".rstrip() for a, b, c, d in [header, *cells])
        return "\n".join([self.title, *lines, *(f"Warning: {warning}" for warning in self.warnings)])


def estimate(decisions: Decisions, picks: np.ndarray, name: str) -> OffPolicyReport:
    """Score the policy that shows one of `picks` [decisions, k]: distinct codes of the log, padded with -1.

    With the weight w = P(policy shows the item) / propensity, the reward r and the reward model q:
    IPS is mean(w r), its self-normalised form sum(w r) / sum(w), and doubly robust mean(q(picks) + w (r - q(item))).
    Weights are never clipped, since that would bias the estimates unseen.
    """
    sessions = decisions.sessions
    if (n_sessions := len(np.unique(sessions))) < FEWEST_SESSIONS:
        raise GoalrecError(
            f"Only {n_sessions} sessions hold a decision to score, and intervals need at least {FEWEST_SESSIONS}. "
            "Give a longer log."
        )
    matched = (picks == decisions.items[:, None]).any(1)
    if not matched.any():
        raise GoalrecError(
            f"At none of the {len(decisions):,} decisions did the log show the model's choice, so it says nothing of "
            "the model. Check that the item ids are the model's, give a longer log, or raise k."
        )
    lengths = (picks >= 0).sum(1)
    weights = matched / (np.maximum(lengths, 1) * decisions.propensities)
    of_shown, of_picks = predict_rewards(decisions, picks)

    rows = []
    for at, objective in enumerate(decisions.objectives):
        rewards = decisions.rewards[:, at]
        logged = Mean.of(rewards, sessions)
        estimates = {
            "ips": Mean.of(weights * rewards, sessions),
            "snips": Mean.of(rewards, sessions, weights),
            "dr": Mean.of(of_picks[:, at] + weights * (rewards - of_shown[:, at]), sessions),
        }
        rows.append(Row(objective=objective, estimator="logged", reward=logged.interval(), uplift=None))
        for estimator, mean in estimates.items():
            uplift = mean.minus(logged).interval()
            rows.append(Row(objective=objective, estimator=estimator, reward=mean.interval(), uplift=uplift))

    mean_weight = Mean.of(weights, sessions)
    return OffPolicyReport(
        model=name,
        credit=decisions.credit,
        decisions=len(decisions),
        sessions=n_sessions,
        matches=int(matched.sum()),
        effective_sample_size=effective_size(weights),
        mean_weight=mean_weight.interval(),
        rows=rows,
        warnings=[
            *_overlap_warnings(decisions, weights, mean_weight.resamples.std()),
            *_log_warnings(decisions, picks),
        ],
    )


def effective_size(weights: np.ndarray) -> float:
    """Kish's: how many equally weighted samples would be as precise."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def _overlap_warnings(decisions: Decisions, weights: np.ndarray, standard_error: float) -> Iterator[str]:
    if abs(weights.mean() - 1) > max(3 * standard_error, 0.01):
        cause = (
            "the logging policy seldom or never shows some of the model's choices, or the propensities are too large"
            if weights.mean() < 1
            else "the propensities are too small, or some of the items shown have no row"
        )
        yield f"The mean weight is {weights.mean():.3g} and should be 1: {cause}. The estimates may be biased."
    if (size := effective_size(weights)) < ENOUGH_SAMPLES:
        yield (
            f"The effective sample size is only {size:.0f}, so the intervals may be too narrow. "
            "Give a longer log, log with more exploration, or raise k."
        )
        return
    rewarded = (effective_size(np.bincount(decisions.sessions, weights * rewards)) for rewards in decisions.rewards.T)
    if rare := [name for name, size in zip(decisions.objectives, rewarded, strict=True) if size < ENOUGH_REWARDED]:
        yield (
            f"In effect, fewer than {ENOUGH_REWARDED} sessions decide the estimates for {', '.join(map(repr, rare))}, "
            "so those intervals may be too narrow."
        )


def _log_warnings(decisions: Decisions, picks: np.ndarray) -> Iterator[str]:
    never_shown = (picks >= 0) & ~np.isin(picks, decisions.items)
    if (share := never_shown.sum() / (picks >= 0).sum()) > 0.01:
        yield f"{share:.0%} of the model's choices are items that the log never shows, so it says nothing of them."
    if empty := int((picks[:, 0] < 0).sum()):
        yield f"At {empty:,} decisions the filters leave the model nothing to show, and IPS counts no reward for them."
    events_before = np.concatenate([[0], np.cumsum(~decisions.mask)])
    if tied := int((events_before[decisions.rows] > events_before[decisions.ends]).sum()):
        yield (
            f"{tied:,} decisions share their time with an event that stands before them. It counts as neither their "
            "history nor their reward. Log finer times, or give positions as times."
        )
