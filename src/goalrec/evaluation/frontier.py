"""What turning the dial gains on one objective, and what it costs on another."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from goalrec.data.goals import item_credit
from goalrec.data.log import Log
from goalrec.data.splits import DESCRIPTIONS, HeldOut, Protocol
from goalrec.errors import GoalrecError
from goalrec.evaluation.evaluate import Metric, check_k, unseen_targets
from goalrec.evaluation.intervals import LEVEL, mean_interval, paired_p_value
from goalrec.evaluation.metrics import ndcg
from goalrec.evaluation.reranking import reranked
from goalrec.evaluation.targets import Targets
from goalrec.inference.recommender import Recommender
from goalrec.inference.steering import objective_code

DIAL = (0.0, 0.25, 0.5, 0.75, 1.0)
RERANKING = (0.25, 0.5, 1.0, 2.0)
MOST_TARGETS = 50_000
FEWEST_EARNERS = 30
SALES = ("purchase", "transaction", "order", "buy")


class Setting(BaseModel):
    """NDCG under one setting."""

    method: Literal["default", "dial", "rerank"]
    value: float | None
    """The dial's share of weight on `toward`, or the reranker's strength."""
    prefer: dict[str, float] | None
    base: Metric
    """On the targets that earn the base objective."""
    toward: Metric
    later: Metric
    """On new items that went on to earn `toward` in their session, weighted by what they earned."""
    base_change: Metric
    later_change: Metric
    """Both against the default setting, target by target."""
    later_p_value: float

    @property
    def label(self) -> str:
        return self.method if self.value is None else f"{self.method} {self.value:g}"


class Frontier(BaseModel):
    protocol: str
    k: int
    base: str
    toward: str
    targets: dict[str, int]
    """How many targets stand behind `base`, `toward` and `later`."""
    settings: list[Setting]

    def pick(self, max_loss: float) -> Setting:
        """The dial's best setting for `later` among those that lose at most this share of the default's base NDCG."""
        if not 0 <= max_loss <= 1:
            raise GoalrecError(f"The tolerated loss is a share from 0 to 1, such as 0.02, not {max_loss}.")
        floor = (1 - max_loss) * self.settings[0].base.value
        allowed = [s for s in self.settings if s.method != "rerank" and s.base.value >= floor]
        return max(allowed, key=lambda setting: setting.later.value)

    @property
    def verdict(self) -> str:
        gains = self._gains("dial") or self._gains("rerank")
        if not gains:
            return (
                f"This log shows no real trade-off: no setting ranks the new items that went on to earn {self.toward} "
                f"better than the default by more than chance ({self.targets['later']:,} such targets)."
            )
        best = max(gains, key=lambda setting: setting.later.value)
        finding = (
            f"At {best.label}, NDCG on new items that went on to earn {self.toward} changes by "
            f"{100 * best.later_change.value:+.2f} points, and on {self.base} by {100 * best.base_change.value:+.2f}."
        )
        return finding if best.method == "dial" else f"Only reranking gains by more than chance. {finding}"

    def _gains(self, method: str) -> list[Setting]:
        """The method's settings that beat the default. Several are tried, so each is held to a stricter level."""
        tried = [setting for setting in self.settings if setting.method == method]
        return [s for s in tried if s.later_change.value > 0 and s.later_p_value < (1 - LEVEL) / len(tried)]

    @property
    def title(self) -> str:
        protocol = f"Protocol {self.protocol} ({DESCRIPTIONS[self.protocol]})"
        return f"From {self.base} toward {self.toward}. {protocol}. NDCG@{self.k} in percent, with 95% intervals."

    def table(self) -> tuple[list[str], list[list[str]]]:
        header = ["Setting", self.base, "Change", self.toward, f"New, later {self.toward}", "Change"]
        cells = [(s.label, s.base, s.base_change, s.toward, s.later, s.later_change) for s in self.settings]
        return header, [list(map(str, row)) for row in cells]


def frontier(
    model: Recommender,
    log: Log | HeldOut,
    k: int = 10,
    *,
    toward: str | None = None,
    base: str | None = None,
    protocol: Protocol = "auto",
    since: Any = None,
) -> Frontier:
    """Turn the dial from `base` (the first objective) to `toward` (purchases, or the second) on an unseen log."""
    check_k(k)
    base, toward = _ends(model, base, toward)
    targets = Targets(model, unseen_targets(model, log, protocol, since).sample(MOST_TARGETS))
    rewards = {name: _rewards_of(targets, name) for name in (base, toward)}
    earned = item_credit(targets.log)[targets.events, targets.log.objectives.index(toward)] * targets.new
    weights = {"base": rewards[base] > 0, "toward": rewards[toward] > 0, "later": earned}
    counts = {name: int(np.count_nonzero(values)) for name, values in weights.items()}
    if min(counts.values()) < FEWEST_EARNERS:
        raise GoalrecError(
            f"Too few targets for a frontier: {counts['base']} earn {base}, {counts['toward']} earn {toward}, and "
            f"{counts['later']} new items go on to earn it. Each needs {FEWEST_EARNERS}. Give a longer log."
        )

    def gains(ranker: Recommender, prefer: dict[str, float] | None) -> dict[str, np.ndarray]:
        asked, unseen = (ndcg(placed.ranks, k) for placed in targets.place(ranker, prefer=prefer))
        return {"base": asked, "toward": asked, "later": unseen}

    def metric(name: str, values: np.ndarray) -> Metric:
        chosen = weights[name] > 0
        return Metric.of(mean_interval(values[chosen], targets.sessions[chosen], weights[name][chosen].astype(float)))

    default = gains(model, None)

    def setting(method: Any, value: float | None, ranker: Recommender, prefer: dict[str, float] | None) -> Setting:
        found = default if value is None else gains(ranker, prefer)
        changes = {name: found[name] - default[name] for name in ("base", "later")}
        return Setting(
            method=method,
            value=value,
            prefer=prefer,
            later_p_value=paired_p_value((changes["later"] * earned)[earned > 0], targets.sessions[earned > 0]),
            **{name: metric(name, values) for name, values in found.items()},
            **{f"{name}_change": metric(name, values) for name, values in changes.items()},
        )

    settings = [setting("default", None, model, None)]
    settings += [setting("dial", share, model, {base: 1 - share, toward: share}) for share in DIAL]
    settings += [setting("rerank", strength, reranked(model, toward, strength), None) for strength in RERANKING]
    return Frontier(protocol=targets.protocol, k=k, base=base, toward=toward, targets=counts, settings=settings)


def _ends(model: Recommender, base: str | None, toward: str | None) -> tuple[str, str]:
    names = model.objectives
    if len(names) < 2:
        raise GoalrecError(f"A frontier needs two objectives, and this model has only {names[0]!r}. See --objective.")
    model.aim(prefer={names[0]: 1})  # Refuses a model that cannot be steered.
    base, toward = (name if name is None else names[objective_code(name, names)] for name in (base, toward))
    base = base or next(name for name in names if name != toward)
    others = [name for name in names if name != base]
    toward = toward or next((name for name in others if any(word in name.lower() for word in SALES)), others[0])
    if base == toward:
        raise GoalrecError(f"The two ends of a frontier must differ, and both are {base!r}.")
    return base, toward


def _rewards_of(targets: Targets, name: str) -> np.ndarray:
    if name not in targets.log.objectives:
        found = ", ".join(targets.log.objectives)
        raise GoalrecError(f"This log has no objective {name!r}, only {found}. Read it as the training log was read.")
    return targets.log.rewards[targets.events, targets.log.objectives.index(name)]
