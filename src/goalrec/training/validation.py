"""The one number by which training stops and settings are chosen."""

import math
from typing import Unpack

import numpy as np

from goalrec.data.splits import HeldOut
from goalrec.evaluation.metrics import ndcg
from goalrec.evaluation.targets import ALL, NEW, Outcome, Targets
from goalrec.inference.recommender import Options, Recommender

FEWEST_TARGETS, MOST_TARGETS = 2000, 10_000
EVENTS_READ, ITEMS_SCORED = 250_000, 150_000_000
"""What one validation may cost, within those bounds."""
FEWEST_IN_GROUP = 50


def affordable(model: Recommender, fewest: int, most: int, cost: float = 1.0) -> int:
    """How many targets to rank, so that a large catalogue costs about `cost` validations of a small one."""
    return int(np.clip(cost * ITEMS_SCORED / len(model.items), fewest, most))


def sample(model: Recommender, held_out: HeldOut, most: int, cost: float) -> HeldOut:
    """As many targets as `cost` validations pay for, given their histories' lengths and the catalogue's size."""
    columns = np.minimum(held_out.log.steps[held_out.targets] + 1, model.manifest.context).mean()
    most = int(np.clip(cost * EVENTS_READ / columns, FEWEST_TARGETS, most))
    return held_out.sample(affordable(model, FEWEST_TARGETS, most, cost))


def reported_sample(model: Recommender, held_out: HeldOut, effort: float = 1.0) -> HeldOut:
    """The targets of the report that a model keeps."""
    return sample(model, held_out, 2 * MOST_TARGETS, 3 * effort**2)


class Validation:
    """A fixed sample of held-out targets, small enough to be ranked after every round."""

    def __init__(self, model: Recommender, held_out: HeldOut, effort: float = 1.0) -> None:
        self.held_out, self.effort = held_out, effort
        self.targets = Targets(model, sample(model, held_out, MOST_TARGETS, effort))
        groups = self.targets.groups.items()
        self.solid_groups = {name: g for name, g in groups if name == ALL or g.members.sum() >= FEWEST_IN_GROUP}

    def __call__(self, model: Recommender, **options: Unpack[Options]) -> float:
        return self.score(self.targets.place(model, **options))

    def score(self, outcome: Outcome) -> float:
        """Half the mean NDCG of the objectives, and half that of new items. Without a cutoff it is less noisy."""
        groups = self.solid_groups
        means = {name: float(ndcg(group.placed(outcome).ranks, math.inf).mean()) for name, group in groups.items()}
        objectives = [means[name] for name in groups if name not in (ALL, NEW)] or [means[ALL]]
        return (float(np.mean(objectives)) + means.get(NEW, means[ALL])) / 2
