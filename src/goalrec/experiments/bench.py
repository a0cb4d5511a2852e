"""One split of one log, on which models are tuned, fitted and scored run by run."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from goalrec.data.splits import DESCRIPTIONS, Split
from goalrec.errors import GoalrecError, parse_options
from goalrec.evaluation.targets import Targets
from goalrec.experiments.runs import Record, Runs, log_key
from goalrec.experiments.tuning import tune
from goalrec.inference.recommender import Recommender
from goalrec.inference.rules import RULES
from goalrec.loading import load
from goalrec.models import network_type
from goalrec.training.export import restore_network
from goalrec.training.fit import fit
from goalrec.training.knowledge import study

NOTHING: Mapping[str, Any] = MappingProxyType({})


class Entry(NamedTuple):
    """A model with its settings."""

    model: str
    config: Mapping[str, Any] = NOTHING
    trials: int = 0
    """The budget for tuning its other settings, once for all seeds."""

    def check(self) -> Entry:
        """Refuse an unknown name or setting now, rather than after the other models have trained."""
        if self.model not in RULES:
            parse_options(network_type(self.model).config_type, dict(self.config), f"setting of {self.model}")
        elif self.config:
            raise GoalrecError(f"The model {self.model!r} has no settings, so leave out {next(iter(self.config))!r}.")
        return self


class Variant(NamedTuple):
    """A way to use a trained model. Its `name` goes into the run's key, so it must tell it from every other."""

    name: str
    change: Callable[[Recommender], Recommender] = lambda model: model
    request: Mapping[str, Any] = NOTHING


AS_TRAINED = Variant("")


class Bench:
    def __init__(
        self,
        split: Split,
        runs: Runs | None = None,
        exclude: str | None = None,
        protocol: tuple[str, str] | None = None,
        **fitting: Any,
    ) -> None:
        """`exclude` is a request's, `protocol` a name and description in place of the split's, the rest are `fit`'s."""
        self.train, self.test = split
        self.runs, self.exclude = runs or Runs(), exclude
        self.protocol = protocol or (self.test.protocol, DESCRIPTIONS[self.test.protocol])
        self.fitting: dict[str, Any] = {"validation": self.test.protocol, "device": "auto", "precision": "auto"}
        self.fitting |= fitting
        options = {name: value for name, value in self.fitting.items() if name != "progress" and value is not None}
        self._key = {"train": log_key(self.train), "fit": options}
        self._test_key = [log_key(self.test.log), self.test.protocol, len(self.test.targets), exclude]
        self._latest: tuple[Any, Recommender] | None = None

    @cached_property
    def targets(self) -> Targets:
        """Their sessions and groups are the same for every model."""
        bundle = study(self.train, "popular")[0]
        return Targets(Recommender(bundle, RULES["popular"](bundle.counts)), self.test)

    def settings(self, entry: Entry) -> dict[str, Any]:
        """The entry's own, and those that tuning on the training part adds."""
        if not entry.trials or entry.model in RULES:
            return dict(entry.config)
        key = self._key | {"model": entry.model, "fixed": dict(entry.config), "trials": entry.trials}

        def search() -> Record:
            options = {name: self.fitting[name] for name in ("validation", "device", "precision")}
            options |= {"trial_time": self.fitting.get("max_time"), "study": self.runs.path(key, ".json")}
            tuning = tune(self.train, entry.model, trials=entry.trials, config=entry.config, **options)
            if tuning.interrupted:
                raise KeyboardInterrupt
            return tuning.settings

        return self.runs.once(f"Tuning {entry.model}, {entry.trials} trials", key, search)

    def fitted(self, entry: Entry, seed: int) -> Record:
        """Fit a model unless that has been done, and give its size and cost."""
        key = self.fit_key(entry, seed)
        return self.runs.once(f"Fitting {entry.model}, seed {seed}", key, lambda: self._fit(key))

    def model(self, entry: Entry, seed: int) -> Recommender:
        self.fitted(entry, seed)
        key = self.fit_key(entry, seed)
        if self._latest is None or self._latest[0] != key:
            if (path := self.runs.path(key, ".goalrec")) and path.exists():
                return load(path)
            self._fit(key)  # Its file was never kept, or has been deleted to save space.
        assert self._latest
        return self._latest[1]

    def ranks(self, entry: Entry, seed: int, variant: Variant = AS_TRAINED) -> dict[str, np.ndarray]:
        """For each group of test targets, the rank of each member."""

        def place() -> Record:
            model = variant.change(self.model(entry, seed))
            request: dict[str, Any] = {"exclude": self.exclude, **variant.request}
            outcome = Targets(model, self.test).place(model, **request)
            return {"asked": outcome.asked.ranks, "unseen": outcome.unseen.ranks}

        self.fitted(entry, seed)
        key = self.fit_key(entry, seed) | {"test": self._test_key, "variant": variant.name}
        record = self.runs.once(f"Scoring {entry.model} {variant.name}".rstrip(), key, place)
        groups = self.targets.groups.items()
        return {name: record["unseen" if group.unseen else "asked"][group.members] for name, group in groups}

    def fit_key(self, entry: Entry, seed: int) -> dict[str, Any]:
        return self._key | {"model": entry.model, "config": self.settings(entry), "seed": seed}

    def _fit(self, key: dict[str, Any]) -> Record:
        started = time.process_time()
        model = fit(self.train, key["model"], seed=key["seed"], config=key["config"], **self.fitting)
        seconds = time.process_time() - started
        if model.manifest.interrupted:
            raise KeyboardInterrupt
        if path := self.runs.path(key, ".goalrec"):
            model.save(path)
        self._latest = key, model
        weights = restore_network(model.bundle).parameters() if model.bundle.weights else []
        curve = model.manifest.training[0]["curve"] if model.manifest.training else []
        return {
            "cpu_seconds": seconds,
            "parameters": sum(tensor.numel() for tensor in weights),
            "epochs": curve[-1]["epoch"] if curve else 0,
            "validation_curve": [point["score"] for point in curve],
            "dial": model.manifest.dial.model_dump(),
        }
