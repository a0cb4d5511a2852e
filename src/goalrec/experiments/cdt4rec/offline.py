"""Table 2: recommenders in the environment made from a rating log."""

from typing import Any

import numpy as np
from pydantic import Field

from goalrec.data.splits import split
from goalrec.envs.ratings import LIKED, Candidates, feedback_log, playable_users
from goalrec.evaluation.metrics import ndcg
from goalrec.evaluation.ratings import evaluate_rollouts
from goalrec.evaluation.targets import ALL
from goalrec.experiments.bench import Bench, Entry
from goalrec.experiments.results import Curve, Panel, Results, Table, spread
from goalrec.experiments.runs import Record, log_key
from goalrec.experiments.study import Study, Work

METRICS = {"recall": "Recall", "precision": "Precision", "ndcg": "nDCG"}
TASKS: dict[Candidates, str] = {
    "catalogue": "Choosing from the whole catalogue",
    "logged": "Reranking the items that the user went on to rate",
}
NEXT_ITEM_TARGETS = 5000


class OfflineComparison(Study):
    models: list[str] = Field(min_length=1)
    config: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Settings, by model."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """Of users. They are the same for every seed."""
    warm_up: int = Field(10, ge=0)
    steps: int = Field(10, ge=1)
    top_rating: float | None = Field(None, gt=0)

    def run(self, work: Work) -> Results:
        entries = {name: Entry(name, self.config.get(name, {})) for name in self.models}
        for entry in [*entries.values(), *(Entry(*pair) for pair in self.config.items())]:
            entry.check()
        parts = split(feedback_log(work.log(), self.top_rating), "random", self.test_share)
        users = len(playable_users(parts.test.log, self.warm_up, self.steps))
        bench = Bench(parts._replace(test=parts.test.sample(NEXT_ITEM_TARGETS)), work.runs, **work.training)
        # Seed by seed, so that an interrupted study has whole tables to show.
        runs = [{name: self.score(bench, entry, seed) for name, entry in entries.items()} for seed in range(self.seeds)]
        figures = {name: {key: [run[name][key] for run in runs] for key in runs[0][name]} for name in entries}
        protocol = (
            f"{users:,} users whom no model has seen. Their first {self.warm_up} ratings are the history, and then "
            f"{self.steps} items are shown, none twice. Percent; mean ±deviation over training seeds ({self.seeds})."
        )
        return Results(
            tables=[*(self.table(task, figures) for task in TASKS), self.costs(figures)],
            plots={"": [self.panel(task, figures) for task in TASKS]},
            notes=[protocol],
            figures=figures,
        )

    def score(self, bench: Bench, entry: Entry, seed: int) -> Record:
        def play() -> Record:
            model = bench.model(entry, seed)
            aim: dict[str, Any] = {} if model.manifest.dial.kind == "none" else {"prefer": {LIKED: 1.0}}
            scores = {task: evaluate_rollouts(model, bench.test.log, task, *episode, **aim) for task in TASKS}
            return {f"{task} {metric}": scores[task][metric] for task in TASKS for metric in METRICS}

        episode, seconds = (self.warm_up, self.steps), bench.fitted(entry, seed)["cpu_seconds"]
        key = bench.fit_key(entry, seed) | {"episode": episode, "users": log_key(bench.test.log)}
        next_item = float(ndcg(bench.ranks(entry, seed)[ALL], 10).mean())
        return bench.runs.once(f"Playing {entry.model}", key, play) | {"next item": next_item, "cpu_seconds": seconds}

    def table(self, task: Candidates, figures: Record) -> Table:
        rows = [[name, *(spread(own[f"{task} {metric}"]) for metric in METRICS)] for name, own in figures.items()]
        return Table(title=TASKS[task], header=["Model", *METRICS.values()], rows=rows)

    def costs(self, figures: Record) -> Table:
        rows = [[name, spread(own["next item"]), spread(own["cpu_seconds"], 1, 0)] for name, own in figures.items()]
        title = "The same models predicting the next rated item, and their cost"
        return Table(title=title, header=["Model", "NDCG@10", "CPU seconds to fit"], rows=rows)

    def panel(self, task: Candidates, figures: Record) -> Panel:
        percent = 100 * np.transpose([own[f"{task} ndcg"] for own in figures.values()])
        return Panel(title=TASKS[task], y_label="nDCG (%)", curves=[Curve.over_seeds("nDCG", list(figures), percent)])
