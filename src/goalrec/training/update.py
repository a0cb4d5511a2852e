"""Continuing a model on new events."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from goalrec.data.clock import parse_duration
from goalrec.data.fingerprint import TOLERATED_OVERLAP, event_hashes, share_in_sketch
from goalrec.data.log import Log, check_log
from goalrec.data.splits import HeldOut, hold, split
from goalrec.data.vocabulary import event_codes, fold, recode
from goalrec.data.windows import NO_TIME
from goalrec.errors import GoalrecError, parse_options
from goalrec.evaluation.evaluate import Report, report_on
from goalrec.evaluation.targets import Targets
from goalrec.inference.recommender import Recommender
from goalrec.inference.rules import RULES
from goalrec.models.base import Network
from goalrec.nn.stage import Stage
from goalrec.training.continuing import Pace, finish, train_on
from goalrec.training.export import TorchScorer, live_scorer, restore_network
from goalrec.training.knowledge import study_more
from goalrec.training.settings import RunSettings
from goalrec.training.trainer import Trainer
from goalrec.training.validation import reported_sample

FEWEST_EVENTS = 50
COMPARED_SHARE = 0.15
PASSES, LAST_PASSES = 2.0, 1.0
"""Over the new events before the comparison, and over the compared ones after it."""
STEPS_PER_PASS = 30
"""Fewer would hardly move the weights, so a pass of very few batches is repeated, up to four times."""
RATE = 0.5
"""Of the model's learning rates: it has only a little to add to what it knows."""
KEPT = 0.5
"""The old weights' share in the end, without which a small update does harm. A lower rate would starve new items."""


@dataclass(frozen=True)
class Update:
    model: Recommender
    before: Report
    after: Report
    """The old model and the new one on the newest events, before either had learned from them."""
    new_events: int
    skipped_events: int
    """Already learned from, or of a type that the model does not know."""
    new_items: int
    retired_items: int

    @property
    def improved(self) -> bool:
        """Whether the new model's NDCG over all targets is at least the old one's."""
        return self.after.row().ndcg.value >= self.before.row().ndcg.value


def update(model: Recommender, log: Log, *, retire_after: str | None = None, **run: Any) -> Update:
    """A model that has also learned the new events of `log`. `model` itself is left as it is.

    Items without an event for the duration `retire_after`, such as "90d", are no longer recommended. `run` takes
    `seed`, `max_time`, `device`, `precision` and `progress`, as `fit` does.
    """
    if run.get("checkpoint") is not None:
        raise GoalrecError("An update takes no `checkpoint`: the old model is its checkpoint.")
    trainer = Trainer(parse_options(RunSettings, run))
    check_log(log)
    longest_silence = None if retire_after is None else parse_duration(retire_after)
    if longest_silence is not None and not model.manifest.data.has_clock:
        raise GoalrecError("Retiring items needs real times, and this model's log had none.")
    network = None if model.name in RULES else restore_network(model.bundle)
    if network is not None and not network.updatable:
        raise GoalrecError(f"The model {model.name!r} cannot be updated. Fit it again on the whole log.")
    given, log = len(log), conformed(log, model)
    fresh = unlearned(log, model)
    if fresh.sum() < FEWEST_EVENTS:
        raise GoalrecError(
            f"The log has {fresh.sum()} events that are new to the model; an update needs {FEWEST_EVENTS}."
        )
    held = np.zeros(len(log), bool)
    newest = split(log.select(fresh), "auto", COMPARED_SHARE, trainer.settings.seed).test
    held[fresh] = newest.in_source
    compared = reported_sample(model, hold(log, held, newest.protocol))
    with trainer.settings.own_randomness():
        interim, network = _learn(trainer, model, network, log.select(~held), fresh[~held], PASSES, 0.7)
        after = _report(interim if network is None else Recommender(interim.bundle, live_scorer(network)), compared)
        updated = interim
        if not trainer.interrupted:
            updated, network = _learn(trainer, interim, network, log, held, LAST_PASSES, 0.95)
    bundle = updated.with_manifest(validation=after.model_dump()).bundle
    if longest_silence is not None:
        silent = (bundle.last_seen != NO_TIME) & (bundle.last_seen < bundle.last_seen.max() - longest_silence)
        bundle = replace(bundle, retired=bundle.retired | silent)
    return Update(
        model=Recommender(bundle, updated.scorer) if network is None else finish(bundle, network, trainer),
        before=_report(model, compared),
        after=after,
        new_events=int(fresh.sum()),
        skipped_events=given - int(fresh.sum()),
        new_items=len(bundle.vocabulary) - len(model.items),
        retired_items=int(bundle.retired.sum()),
    )


def conformed(log: Log, model: Recommender) -> Log:
    """`log` with the model's event types and objectives, in its order. Events of other types are left out."""
    schema = model.manifest.data
    if log.has_clock != schema.has_clock:
        had = "had real times, and this one has none" if schema.has_clock else "had no real times, and this one has"
        raise GoalrecError(f"The model's log {had}. Read both the same way, or fit a new model.")
    types, columns = event_codes(schema.event_names), event_codes(log.objectives)
    known = np.array([fold(name) in types for name in log.event_names])[log.events]
    if not known.any():
        raise GoalrecError(f"The log has none of the model's event types: {', '.join(schema.event_names)}.")
    log = log if known.all() else log.select(known)
    rewards = np.zeros((len(log), len(schema.objectives)), np.float32)
    for place, name in enumerate(map(fold, schema.objectives)):
        if name in columns:
            rewards[:, place] = log.rewards[:, columns[name]]
        elif name not in types:  # Otherwise it is an event type that this export happens to lack.
            mend = "Read it with read_log(..., remembered=model.manifest.reading)"
            raise GoalrecError(f"The log lacks the model's objective {schema.objectives[place]!r}. {mend}.")
    log = recode(log, model.bundle.vocabulary, schema.event_names)
    return replace(log, rewards=rewards, objectives=schema.objectives)


def unlearned(log: Log, model: Recommender) -> np.ndarray:
    """[events] Which events are new to the model. Where exports overlap, those are the ones after its newest."""
    hashes, until = event_hashes(log), model.manifest.trained_until
    fresh = np.ones(len(log), bool)
    # The last moment is judged on its own: with coarse times, such as dates, the next export may continue it.
    for doubtful in [fresh.copy()] if until is None else [log.times < until, log.times == until]:
        overlap = share_in_sketch(hashes[doubtful], model.bundle.sketch, unsure=1.0 if until is not None else 0.0)
        if overlap > TOLERATED_OVERLAP:
            if until is None:
                reason = f"The model has already learned about {overlap:.0%} of these events"
                raise GoalrecError(f"{reason}, and without real times it cannot tell which. Give only new sessions.")
            fresh[doubtful] = False
    return fresh


def _learn(
    trainer: Trainer,
    model: Recommender,
    network: Network[Any] | None,
    log: Log,
    fresh: np.ndarray,
    passes: float,
    until: float,
) -> tuple[Recommender, Network[Any] | None]:
    bundle, data = study_more(model.bundle, log, fresh)
    if network is None:
        return Recommender(bundle, RULES[model.name](bundle.counts)), None
    # Where the log reaches further back, about as many older events are revisited as there are new ones.
    replay = min(1.0, fresh.sum() / max(1, (~fresh).sum()))

    def pace(stage: Stage) -> Pace:
        steps = passes * len(stage.batches)
        return Pace(math.ceil(max(steps, min(4 * steps, passes * STEPS_PER_PASS))), RATE)

    grown = train_on(trainer, network, replace(data, replay=replay), "new events", pace, until, KEPT)
    return Recommender(bundle, TorchScorer(grown)), grown


def _report(model: Recommender, held_out: HeldOut) -> Report:
    return report_on(model, Targets(model, held_out))
