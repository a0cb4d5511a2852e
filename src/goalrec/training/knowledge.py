"""All that a model keeps of its log besides the network: vocabulary, counts and goal statistics."""

from dataclasses import replace

import numpy as np

from goalrec.data.batches import TrainingSet
from goalrec.data.fingerprint import event_hashes, sketch
from goalrec.data.goals import GoalStatistics, goal_statistics
from goalrec.data.log import Log
from goalrec.data.side import attribute_sizes, merged_catalogue
from goalrec.data.vocabulary import Schema, Vocabulary, recode
from goalrec.data.windows import NO_TIME
from goalrec.inference.model_file import Bundle, Manifest
from goalrec.inference.steering import Dial

LARGEST_HEAD_START, HALF_TRUSTED = 10.0, 5.0


def study(log: Log, name: str, discount: float = 1.0, earlier: Vocabulary | None = None) -> tuple[Bundle, TrainingSet]:
    """An untrained model of `log`, and the log in its codes. The items of `earlier` keep theirs."""
    vocabulary = (earlier or Vocabulary()).with_items_of(log)
    log = recode(log, vocabulary, log.event_names)
    n_items, influence = len(vocabulary), log.influence
    schema = Schema(
        n_items=n_items,
        event_names=log.event_names,
        objectives=log.objectives,
        has_clock=log.has_clock,
        **attribute_sizes(log.catalogue),
    )
    manifest = Manifest(
        model=name,
        config={},
        data=schema,
        context=1,
        exclude="none" if log.has_repeats else "seen",
        dial=Dial(),
        reading=log.reading,
        n_events=len(log),
        trained_until=int(log.times.max()) if log.has_clock else None,
    )
    last_seen = np.full(n_items, NO_TIME)
    if log.has_clock:
        np.maximum.at(last_seen, log.items, log.times)
    earned = [np.bincount(log.items, influence * rewards, n_items) for rewards in log.rewards.T]
    bundle = Bundle(
        manifest=manifest,
        vocabulary=vocabulary,
        counts=np.bincount(log.items, influence, n_items).astype(np.float32),
        earned=np.stack(earned, 1).astype(np.float32),
        last_seen=last_seen,
        retired=np.zeros(n_items, bool),
        goals=goal_statistics(log, discount),
        sketch=sketch(event_hashes(log)),
        catalogue=log.catalogue,
    )
    return bundle, TrainingSet(log, schema, bundle.counts)


def study_more(old: Bundle, log: Log, fresh: np.ndarray) -> tuple[Bundle, TrainingSet]:
    """`old` with the `fresh` events of `log` added. `log` has the model's event types and objectives."""
    log = replace(log, catalogue=merged_catalogue(old.catalogue, log.catalogue))
    discount, vocabulary = old.manifest.config.get("discount", 1.0), old.vocabulary.with_items_of(log)
    log = recode(log, vocabulary, log.event_names)
    added, data = study(log.select(fresh), old.manifest.model, discount, vocabulary)
    known = slice(len(old.vocabulary))
    head_start = _head_start(old, added)
    added.retired[known] = old.retired & (added.counts[known] == 0)
    added.counts[known] += old.counts
    added.earned[known] += old.earned
    added.last_seen[known] = np.maximum(added.last_seen[known], old.last_seen)
    n_events = old.manifest.n_events + added.manifest.n_events
    share = np.float32(added.manifest.n_events / n_events)
    # Goals are taken from whole sessions, or a session that straddles two exports would seem to start anew.
    goals = goal_statistics(log.select((np.bincount(log.sessions, fresh) > 0)[log.sessions]), discount)
    mean, high = (before + share * (now - before) for before, now in zip(old.goals[:2], goals[:2], strict=True))
    untils = [until for until in (old.manifest.trained_until, added.manifest.trained_until) if until is not None]
    facts = {"data": data.schema, "n_events": n_events, "trained_until": max(untils, default=None)}
    bundle = replace(
        added,
        manifest=old.manifest.model_copy(update=facts),
        goals=GoalStatistics(mean, high, np.maximum(old.goals.largest, goals.largest)),
        sketch=sketch(np.concatenate([old.sketch, added.sketch])),
    )
    return bundle, TrainingSet(
        replace(log, item_ids=bundle.vocabulary.ids), data.schema, bundle.counts, fresh, head_start=head_start
    )


def _head_start(old: Bundle, added: Bundle) -> np.ndarray:
    """[n_items] A new item has had less time to gather events, so its own count for more, as far as they are many."""
    is_new = np.ones(len(added.counts), bool)
    is_new[: len(old.counts)] = old.counts == 0
    missed = min(old.manifest.n_events / added.manifest.n_events, LARGEST_HEAD_START - 1)
    return (1 + is_new * missed * added.counts / (added.counts + HALF_TRUSTED)).astype(np.float32)
