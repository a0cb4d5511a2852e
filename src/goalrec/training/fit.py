"""Fitting a model: train and validate on a split, set the dial, and then learn the held-out events too."""

import hashlib
import json
import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from goalrec.data.batches import TrainingSet
from goalrec.data.log import IMPRESSIONS, Log, check_log
from goalrec.data.splits import HeldOut, Protocol, split
from goalrec.data.vocabulary import fold
from goalrec.errors import GoalrecError, parse_options, unknown_name
from goalrec.evaluation.evaluate import report_on
from goalrec.evaluation.targets import Targets
from goalrec.inference.model_file import Bundle
from goalrec.inference.recommender import Recommender
from goalrec.inference.rules import RULES
from goalrec.inference.runtime import usable_cores
from goalrec.models import network_type
from goalrec.models.base import Network
from goalrec.nn.stage import Stage
from goalrec.training.calibration import calibrate, first_dial, has_range, reward_calibration, turn_knobs
from goalrec.training.continuing import Pace, finish, train_on
from goalrec.training.export import TorchScorer, live_scorer, traced_scorer
from goalrec.training.knowledge import study
from goalrec.training.settings import RunSettings
from goalrec.training.team import launched
from goalrec.training.trainer import Trainer, Validate
from goalrec.training.validation import Validation, reported_sample

FEWEST_SESSIONS, FEWEST_TRANSITIONS = 10, 100
HELD_OUT_EVENTS, HELD_OUT_SHARES = 40_000, (0.01, 0.08)
FIRST_PHASE_TIME = 0.65
"""The share of a time budget for all that comes before the last phase."""
UNHURRIED = 120.0
"""Seconds of two cores with bfloat16. Under a shorter time budget, fewer targets are ranked."""
FLOAT32_SPEED = 0.5
"""Of a core that trains in bfloat16."""
SMALL_LOG = 400_000
THOROUGH, BRIEF = (1.0, 1.0, 0.0), (0.4, 0.5, 0.5)
"""The last phase of a small log and of a large one: its length as a share of the steps to the best validation score,
the share of the events learned before that each of its epochs revisits, and the validated weights' share in the end."""


def fit(
    log: Log,
    model: str = "goalrec",
    *,
    seed: int = 0,
    config: Mapping[str, Any] | None = None,
    max_time: float | None = None,
    validation: Protocol = "auto",
    refit: bool = True,
    device: str = "auto",
    precision: str = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **unknown: Any,
) -> Recommender:
    """Train the named model on `log`. docs/training.md explains each option.

    `config` overrides the model's settings. Without `refit`, the model never learns from its validation events.
    """
    for name in unknown:
        raise unknown_name("option of fit", name, ["model", *(fit.__kwdefaults__ or ())])
    run = {"seed": seed, "max_time": max_time, "device": device, "precision": precision, "checkpoint": checkpoint}
    settings = parse_options(RunSettings, run | {"progress": progress})
    check_size(log)
    _refuse_impressions(log)
    pa.default_memory_pool().release_unused()  # Arrow keeps the memory of a table that was read and then dropped.
    if model in RULES:
        parts = divide(log, validation, seed)
        if config:
            raise GoalrecError(f"The model {model!r} has no settings, so leave out {next(iter(config))!r}.")
        return _fit_rule(model, log if refit else parts.train, parts.train, parts.reported)
    with settings.own_randomness():
        return _Fitting(model, dict(config or {}), settings).run(log, validation, refit)


class Parts(NamedTuple):
    train: Log
    tuning: HeldOut
    """Decides when to stop, and sets the dial."""
    reported: HeldOut
    held: np.ndarray
    """[events] Which events of the whole log are in either."""


def divide(log: Log, protocol: Protocol, seed: int) -> Parts:
    """Under a time split, settings are chosen on random sessions of the older part.

    Where items are short-lived, the newest events are mostly on items that training never saw. They give an honest
    report, but no sign of whether training still helps.
    """
    share = float(np.clip(HELD_OUT_EVENTS / len(log), *HELD_OUT_SHARES))
    train, reported = split(log, protocol, share, seed)
    if reported.protocol != "time":
        return Parts(train, reported, reported, reported.in_source)
    train, tuning = split(train, "random", share, seed)
    held = reported.in_source.copy()
    held[~held] = tuning.in_source
    return Parts(train, tuning, reported, held)


def check_size(log: Log) -> None:
    check_log(log)
    sessions, transitions = int((log.lengths > 1).sum()), len(log) - log.n_sessions
    if sessions < FEWEST_SESSIONS or transitions < FEWEST_TRANSITIONS or log.items.min() == log.items.max():
        raise GoalrecError(
            f"This log is too small to learn from: it has {sessions:,} sessions of two or more events, "
            f"{transitions:,} events that follow another, and {len(np.unique(log.items)):,} items. At least "
            f"{FEWEST_SESSIONS}, {FEWEST_TRANSITIONS} and 2 are needed. Give more events, or check the session column."
        )


def _refuse_impressions(log: Log) -> None:
    """Reading keeps them beside propensities, but a model that learned them would imitate the old recommender."""
    acts = [name for name in log.event_names if fold(name) not in IMPRESSIONS]
    if "propensity" in log.values and 0 < len(acts) < len(log.event_names) and "keep_events" not in log.reading:
        raise GoalrecError(
            "This log has impressions, which record what was shown and not what visitors did. "
            f"Name the event types to learn from, as in --keep-events {','.join(acts)}."
        )


def _fit_rule(name: str, log: Log, train: Log, held_out: HeldOut) -> Recommender:
    def rule_of(events: Log) -> Recommender:
        bundle = study(events, name)[0]
        return Recommender(bundle, RULES[name](bundle.counts)).rule(name)

    return rule_of(log).with_manifest(validation=_report(rule_of(train), held_out))


def _report(model: Recommender, held_out: HeldOut, effort: float = 1.0) -> dict[str, Any]:
    return report_on(model, Targets(model, reported_sample(model, held_out, effort))).model_dump()


class _Fitting:
    def __init__(self, name: str, overrides: dict[str, Any], settings: RunSettings) -> None:
        self.name, self.overrides, self.settings = name, overrides, settings
        self.kind = network_type(name)
        self.discount = parse_options(self.kind.config_type, overrides, f"setting of {name}").discount
        self.started = time.perf_counter()
        self.saturated: set[str] = set()
        """The averaging stages that had all the training they wanted. With a falling rate they would only memorise."""

    def run(self, log: Log, protocol: Protocol, refit: bool) -> Recommender:
        bundle, network, steps, held = self.validated(divide(log, protocol, self.settings.seed), refit)
        with self.trainer.interruptible():
            if refit and not self.trainer.interrupted:
                bundle, network = self.learn_the_rest(bundle, network, log, held, steps)
        return finish(bundle, network, self.trainer)

    def validated(self, parts: Parts, refit: bool) -> tuple[Bundle, Network[Any], dict[str, int], np.ndarray]:
        """Train on the training part, set the dial and write the report. Only `parts.held` outlives this call."""
        bundle, data = study(parts.train, self.name, self.discount)
        data = replace(data, core_seconds=self.core_seconds())
        values = self.kind.suggest(data) | self.overrides | self.kind.measure(data)
        config = parse_options(self.kind.config_type, values, f"setting of {self.name}")
        identity = json.dumps([self.name, self.settings.seed, not refit, config.model_dump(), data.schema.model_dump()])
        digest = hashlib.sha256(identity.encode() + bundle.sketch.tobytes()).hexdigest()
        self.trainer = trainer = Trainer(self.settings, digest, self.started)
        torch.manual_seed(self.settings.seed)
        network = self.kind(config, data.schema).to(trainer.device)
        dial = first_dial(self.kind.steering, len(data.schema.objectives))
        model = Recommender(bundle, TorchScorer(network)).with_manifest(context=config.context, dial=dial)
        effort = min(UNHURRIED, self.settings.max_time or math.inf, (data.core_seconds or math.inf) / 2) / UNHURRIED
        validation = Validation(model, parts.tuning, effort)
        until = FIRST_PHASE_TIME if refit else 0.85

        def current() -> Recommender:
            return Recommender(model.bundle, live_scorer(network))

        steps = self.train(network, with_held_out(data, model, parts.tuning), lambda: validation(current()), until)
        with trainer.interruptible():
            traced = has_range(model) and not trainer.interrupted
            model = Recommender(model.bundle, traced_scorer(network)) if traced else current()
            if not trainer.interrupted:
                turn_knobs(network, model, validation)
                model = calibrate(model, validation)
                model = model.with_manifest(calibration=reward_calibration(model, validation.targets))
        bundle = model.with_manifest(validation=_report(model, parts.reported, effort)).bundle
        return bundle, network, steps, parts.held

    def core_seconds(self) -> float | None:
        """The time budget, where it may shape the network: runs that resume or join each other must agree on that."""
        settings = self.settings
        if settings.max_time is None or settings.checkpoint or launched() or settings.torch_device().type != "cpu":
            return None
        return settings.max_time * usable_cores() * (1.0 if settings.uses_bfloat16() else FLOAT32_SPEED)

    def train(self, network: Network[Any], data: TrainingSet, validate: Validate, until: float) -> dict[str, int]:
        """Run every stage, and return the steps that each took to its best weights."""
        stages, steps = network.stages(data), {}
        lengths = [stage.schedule.epochs * len(stage.batches) for stage in stages]
        for place, stage in enumerate(stages):
            seconds = self.trainer.seconds_for(lengths[place:], until)
            record = self.trainer.run(network, stage, validate, seconds=seconds)
            steps[stage.name] = record.best_step
            if stage.averages and record.stopped != "time":
                self.saturated.add(stage.name)
            if self.trainer.interrupted:
                break
        network.eval()
        return steps

    def learn_the_rest(
        self, bundle: Bundle, network: Network[Any], log: Log, held: np.ndarray, steps: dict[str, int]
    ) -> tuple[Bundle, Network[Any]]:
        """Go on with the whole log. An interruption keeps the validated model."""
        length, replay, share = THOROUGH if len(log) < SMALL_LOG else BRIEF

        def pace(stage: Stage) -> Pace:
            best = steps.get(stage.name, 0)
            further = max(math.ceil(length * best), min(len(stage.batches), best), 1)
            return Pace(further, averages=stage.name in self.saturated)

        whole, data = study(log, self.name, self.discount, bundle.vocabulary)
        data = replace(data, fresh=held, replay=replay)
        grown = train_on(self.trainer, network, data, "all events", pace, 0.95, share if self.saturated else 0.0)
        if self.trainer.interrupted:
            return bundle, network
        kept = {name: getattr(bundle.manifest, name) for name in ("context", "dial", "validation", "calibration")}
        return replace(whole, manifest=whole.manifest.model_copy(update=kept)), grown


def with_held_out(data: TrainingSet, model: Recommender, held_out: HeldOut) -> TrainingSet:
    targets = np.zeros(len(held_out.log), bool)
    targets[held_out.targets] = True
    return replace(data, held_out=TrainingSet(model.encode(held_out.log), data.schema, data.counts, targets))
