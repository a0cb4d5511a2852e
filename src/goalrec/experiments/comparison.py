"""Several models on one split: means and deviations over seeds, and paired tests of their differences."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy import stats

from goalrec.data.log import Log
from goalrec.data.splits import Protocol, split
from goalrec.errors import GoalrecError, parse_options, unknown_name
from goalrec.evaluation.evaluate import MAX_K, Metric
from goalrec.evaluation.intervals import mean_interval, paired_p_value
from goalrec.evaluation.metrics import RANK_METRICS, ndcg
from goalrec.evaluation.targets import Targets
from goalrec.experiments.bench import Bench, Entry
from goalrec.experiments.mogcsl.protocol import paper_bench
from goalrec.experiments.results import Table, deviation, spread
from goalrec.experiments.runs import Runs
from goalrec.inference.filters import Exclude
from goalrec.inference.rules import RULES
from goalrec.training.fit import check_size

SIGNIFICANCE = 0.05
Ranks = Mapping[str, Sequence[Mapping[str, np.ndarray]]]
"""For each model, for each seed, for each group: the ranks of its targets."""


class Standing(BaseModel):
    """One model on one group of targets."""

    model: str
    group: str
    targets: int
    metrics: dict[str, list[float]]
    """For `hr@10`, `ndcg@10`, `mrr@10` and so on, the figure of each seed, from 0 to 1."""


class Difference(BaseModel):
    """A model's NDCG minus that of the reference. Both p-values have Holm's correction over the group's models."""

    model: str
    group: str
    ndcg: Metric
    p_sessions: float
    """Could other test sessions have turned it round? Each target's NDCG is first averaged over the seeds."""
    p_seeds: float | None
    """Could other seeds? A paired t-test, so it takes two seeds."""

    @property
    def significant(self) -> bool:
        return max(self.p_sessions, self.p_seeds or 0) < SIGNIFICANCE


class Comparison(BaseModel):
    protocol: str
    description: str
    seeds: int
    cutoffs: list[int]
    reference: str
    standings: list[Standing]
    differences: list[Difference]
    settings: dict[str, dict[str, Any]] = {}
    """What each model was given, or what tuning chose for it."""

    @classmethod
    def of(cls, bench: Bench, ranks: Ranks, cutoffs: Sequence[int]) -> Comparison:
        """The first model is the reference, and its differences from the others are tested at the first cutoff."""
        targets = bench.targets
        standings = [
            Standing(model=model, group=name, targets=len(seeds[0][name]), metrics=_metrics(seeds, name, cutoffs))
            for name in targets.groups
            for model, seeds in ranks.items()
        ]
        reference = next(iter(ranks))
        return cls(
            protocol=bench.protocol[0],
            description=bench.protocol[1],
            seeds=len(ranks[reference]),
            cutoffs=list(cutoffs),
            reference=reference,
            standings=standings,
            differences=[found for name in targets.groups for found in _differences(targets, ranks, name, cutoffs[0])],
        )

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(standing.model for standing in self.standings))

    @property
    def groups(self) -> dict[str, int]:
        """The number of targets in each."""
        return {standing.group: standing.targets for standing in self.standings}

    def standing(self, model: str, group: str) -> Standing:
        if model not in self.models:
            raise unknown_name("model", model, self.models)
        if group not in self.groups:
            raise unknown_name("group of targets", group, self.groups)
        return next(found for found in self.standings if (found.model, found.group) == (model, group))

    def scores(self, k: int, groups: Iterable[str] | None = None) -> Table:
        """HR and NDCG at one of the cutoffs, a model to a row."""
        groups = list(groups or self.groups)
        columns = [(group, metric) for group in groups for metric in ("hr", "ndcg")]
        counts = ", ".join(f"{group} {self.groups[group]:,}" for group in groups)
        over = f"mean ±deviation over {self.seeds} seeds" if self.seeds > 1 else "one seed"
        return Table(
            title=f"Protocol {self.protocol} ({self.description}). Percent at {k}, {over}. Targets: {counts}.",
            header=["Model", *(f"{group} {metric.upper()}" for group, metric in columns)],
            rows=[
                [model, *(spread(self.standing(model, group).metrics[f"{metric}@{k}"]) for group, metric in columns)]
                for model in self.models
            ],
        )

    def tests(self, groups: Iterable[str] | None = None) -> Table:
        groups = list(groups or self.groups)
        cells = {
            (found.model, found.group): f"{100 * found.ndcg.value:+.2f}{'†' * found.significant}"
            f" (p {max(found.p_sessions, found.p_seeds or 0):.3f})"
            for found in self.differences
        }
        over = "the larger of two paired tests, over sessions and over seeds" if self.seeds > 1 else "paired by session"
        return Table(
            title=f"NDCG@{self.cutoffs[0]} minus that of {self.reference}, in points. "
            f"p is {over}, with Holm's correction; † is below {SIGNIFICANCE}.",
            header=["Model", *groups],
            rows=[[model, *(cells[model, group] for group in groups)] for model in self.models[1:]],
        )

    def tables(self) -> list[Table]:
        return [*map(self.scores, self.cutoffs), self.tests()]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))


def _metrics(seeds: Sequence[Mapping[str, np.ndarray]], group: str, cutoffs: Sequence[int]) -> dict[str, list[float]]:
    return {
        f"{name}@{k}": [float(measure(ranks[group], k).mean()) for ranks in seeds]
        for k in cutoffs
        for name, measure in RANK_METRICS.items()
    }


def _differences(targets: Targets, ranks: Ranks, group: str, k: int) -> list[Difference]:
    sessions = targets.sessions[targets.groups[group].members]
    reference, *others = (ndcg(np.stack([seed[group] for seed in seeds]), k) for seeds in ranks.values())
    gaps = [other - reference for other in others]  # [seeds, targets] each
    by_session = holm([paired_p_value(gap.mean(0), sessions) for gap in gaps])
    by_seed = holm([_t_test(gap.mean(1)) for gap in gaps]) if len(reference) > 1 else [None] * len(gaps)
    return [
        Difference(
            model=model, group=group, ndcg=Metric.of(mean_interval(gap.mean(0), sessions)), p_sessions=p, p_seeds=q
        )
        for model, gap, p, q in zip(list(ranks)[1:], gaps, by_session, by_seed, strict=True)
    ]


def _t_test(gaps: np.ndarray) -> float:
    """Two-sided, and defined also where every seed gives the same gap."""
    error = max(float(deviation(gaps)) / np.sqrt(len(gaps)), 1e-15)
    return float(2 * stats.t.sf(abs(gaps.mean()) / error, len(gaps) - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them stays below the level that they are held to."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)[np.argsort(order)].tolist()


def rank_entries(bench: Bench, entries: Mapping[str, Entry], seeds: int) -> Ranks:
    """Seed by seed, so that an interrupted run has a complete table for fewer seeds."""
    for entry in entries.values():
        entry.check()
    by_seed = [{label: bench.ranks(entry, seed) for label, entry in entries.items()} for seed in range(seeds)]
    return {label: [ranks[label] for ranks in by_seed] for label in entries}


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    seeds: int = Field(ge=1, le=1000)
    k: int = Field(ge=1, le=MAX_K)
    trials: int = Field(ge=0)
    config: dict[str, dict[str, Any]]
    exclude: Exclude | None
    protocol: Protocol | Literal["mogcsl"]
    seed: int = Field(ge=0)


def compare(
    log: Log,
    models: Iterable[str] | str = "goalrec",
    *,
    seeds: int = 3,
    k: int = 10,
    config: Mapping[str, Mapping[str, Any]] | None = None,
    trials: int = 0,
    protocol: Protocol | Literal["mogcsl"] = "auto",
    share: float = 0.1,
    seed: int = 0,
    exclude: Exclude | None = None,
    runs: str | os.PathLike[str] | None = None,
    **fitting: Any,
) -> Comparison:
    """Fit each model with `seeds` seeds on one split, and score it beside `recent` and `popular`.

    `config` maps models to their settings. `trials` first tunes each for that many trials, on the training part.
    `seed` draws a random split. `runs` is a folder to resume from. `fitting` holds options of `fit`.
    """
    options = {"seeds": seeds, "k": k, "trials": trials, "config": config or {}, "exclude": exclude, "seed": seed}
    given = parse_options(_Options, options | {"protocol": protocol})
    names = [name.strip() for name in (models.split(",") if isinstance(models, str) else models) if name.strip()]
    if not names:
        raise GoalrecError("Name at least one model to compare, such as goalrec,mogcsl.")
    for name in given.config.keys() - names:
        raise GoalrecError(f"There are settings for {name!r}, which is not among the models: {', '.join(names)}.")
    entries = {name: Entry(name, given.config.get(name, {}), given.trials) for name in [*names, *RULES]}
    check_size(log)
    kept = Runs(runs, bool(fitting.get("progress")))
    if protocol == "mogcsl":
        bench = paper_bench(log, kept, share, seed, exclude, **fitting)
    else:
        bench = Bench(split(log, protocol, share, seed), kept, exclude, **fitting)
    comparison = Comparison.of(bench, rank_entries(bench, entries, given.seeds), [given.k])
    return comparison.model_copy(update={"settings": {name: bench.settings(entry) for name, entry in entries.items()}})
