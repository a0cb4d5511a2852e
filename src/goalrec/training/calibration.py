"""Setting a model's dial on validation data."""

import math
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from torch import Tensor

from goalrec.data.goals import goal_known, item_credit
from goalrec.evaluation.metrics import ndcg
from goalrec.evaluation.targets import ALL, NEW, Targets
from goalrec.inference.recommender import Recommender
from goalrec.inference.steering import Dial, Steering
from goalrec.models.base import Network
from goalrec.training.validation import FEWEST_IN_GROUP, Validation, affordable

GOAL_SCALES = (1.0, 0.5, 1.5, 2.0, 3.0)
STRENGTHS = (0.25, 0.5, 0.75, 1.0, 1.25)
"""At 1, an item is ranked by its chance times its reward. Far beyond, rewards outweigh whether it will be clicked."""
GUIDANCES = (0.5, 1.0, 2.0)
EARNERS = (200, 1000)
"""How many targets that earned an objective are ranked to set its strength: fewest and most."""
TOLERATED_LOSS = 0.15
HEAD, TOLERATED_HEAD_LOSS = 100, 0.25
"""In a large catalogue, NDCG without a cutoff hardly notices that the head of the list has been ruined."""
CAUTION = 2.0
"""Standard errors by which an objective should lead `recent`."""
SHORTFALL_WEIGHT = 3.0
KNOB_CUTOFF = 10
KNOB_COST = 0.005
"""Of NDCG for each unit, so that noise alone does not turn a knob from zero."""
CALIBRATION_BINS = 5


def first_dial(kind: Steering, n_objectives: int) -> Dial:
    """The setting under which training is validated."""
    weights = [1 / n_objectives if kind in ("weights", "goal") else 0.0] * n_objectives
    if kind == "reward":
        return Dial(kind=kind, default_weights=weights, strengths=[1.0] * n_objectives, guidance=GUIDANCES[0])
    return Dial(kind=kind, default_weights=weights)


def has_range(model: Recommender) -> bool:
    """Whether its dial has ends to set, which takes dozens of rankings."""
    return model.manifest.dial.kind == "reward" and len(model.objectives) > 1


def calibrate(model: Recommender, validation: Validation) -> Recommender:
    dial = model.manifest.dial
    if dial.kind == "goal":
        return best_of(model, validation, "goal_scale", list(GOAL_SCALES))
    if dial.kind == "weights" and len(model.objectives) > 1:
        corners = np.eye(len(model.objectives))
        settings = [dial.default_weights, *corners.tolist(), *((corners + dial.default_weights) / 2).tolist()]
        return best_of(model, validation, "default_weights", settings)
    return set_range(model, validation) if has_range(model) else model


def best_of(model: Recommender, validation: Validation, setting: str, values: list[Any]) -> Recommender:
    """The model with the value of one setting of its dial that validates best; the first among equals."""
    return max((_turned(model, **{setting: value}) for value in values), key=validation)


def set_range(model: Recommender, validation: Validation) -> Recommender:
    """Let each end of the dial go as far as it can while it still finds the items that went on to earn its objective.

    A log only shows what visitors were already led to, so it understates what stronger steering would earn. The end
    is therefore the strongest setting within `TOLERATED_LOSS` of the best one, rather than the best itself. The
    commonest objective is the exception: the log already ranks by it, so its end is the best setting.
    """
    held_out = validation.held_out
    log, objectives = held_out.log, model.objectives
    credit, earners = item_credit(log), {}
    opening = ((log.previous_same < 0) & (log.steps > 0))[held_out.targets]
    most = max(EARNERS[0], round(validation.effort * affordable(model, *EARNERS, cost=0.2)))
    for place, name in enumerate(objectives):
        chosen = held_out.targets[opening & (credit[held_out.targets, place] > 0)]
        if len(chosen) >= FEWEST_IN_GROUP:
            earners[name] = Targets(model, replace(held_out, targets=chosen).sample(most))

    def found(name: str, **settings: Any) -> np.ndarray:
        """NDCG without a cutoff, and at `HEAD`."""
        ranks = earners[name].place(_turned(model, **settings), prefer={name: 1}).unseen.ranks
        earned = credit[earners[name].events, objectives.index(name)]
        return np.average([ndcg(ranks, math.inf), ndcg(ranks, HEAD)], axis=1, weights=earned)

    strengths, commonest = [1.0] * len(objectives), objectives[np.count_nonzero(log.rewards, axis=0).argmax()]
    for name in earners:
        scores = np.array([found(name, strengths=[strength] * len(objectives)) for strength in STRENGTHS])
        best = scores[scores[:, 0].argmax()]
        losses = np.array([TOLERATED_LOSS, TOLERATED_HEAD_LOSS]) * (name != commonest)
        strengths[objectives.index(name)] = max(compress(STRENGTHS, (scores >= (1 - losses) * best).all(1)))
    guidance = max(GUIDANCES, key=lambda value: sum(found(n, strengths=strengths, guidance=value)[0] for n in earners))
    return _turned(model, strengths=strengths, guidance=guidance)


def turn_knobs(network: Network[Any], model: Recommender, validation: Validation) -> None:
    """Set each knob to rank best over all targets, while as far as possible no objective loses to `recent`."""
    if not network.knobs or len(model.manifest.data.event_names) == 1:
        return
    targets = validation.targets
    recent = ndcg(targets.place(model.rule("recent")).asked.ranks, KNOB_CUTOFF)
    # No knob can lift a new item above others that are new, so most targets need ranking only once.
    in_reach = ~targets.new | (targets.place(model).unseen.ranks <= KNOB_CUTOFF)
    movable = Targets(model, replace(validation.held_out, targets=targets.events[in_reach]))
    objectives = [group.members for name, group in validation.solid_groups.items() if name not in (ALL, NEW)]

    def merit(knob: Tensor, value: float) -> float:
        knob.fill_(value)
        gains = -recent
        gains[in_reach] += ndcg(movable.place(model).asked.ranks, KNOB_CUTOFF)
        leads = [
            gains[members].mean() - CAUTION * gains[members].std() / members.sum() ** 0.5 for members in objectives
        ]
        return float(gains.mean() + SHORTFALL_WEIGHT * np.minimum(leads, 0).sum() - KNOB_COST * abs(value))

    for name, values in network.knobs.items():
        knob = network.get_buffer(name)
        knob.fill_(max(values, key=partial(merit, knob)))


def reward_calibration(model: Recommender, targets: Targets) -> dict[str, list[dict[str, float]]]:
    """For each objective, the mean estimated and observed reward of the targets in each fifth of the estimates."""
    closed = goal_known(targets.log)[targets.events]
    estimates = model.estimate(targets.histories, targets.items[:, None]) if closed.sum() >= FEWEST_IN_GROUP else None
    if estimates is None:
        return {}
    columns = zip(
        model.objectives, estimates[closed, 0].T, item_credit(targets.log)[targets.events[closed]].T, strict=True
    )
    return {
        name: [
            {"estimated": float(estimated[part].mean()), "observed": float(observed[part].mean()), "targets": len(part)}
            for part in np.array_split(np.argsort(estimated), CALIBRATION_BINS)
        ]
        for name, estimated, observed in columns
    }


def _turned(model: Recommender, **settings: Any) -> Recommender:
    return model.with_manifest(dial=model.manifest.dial.model_copy(update=settings))
