"""The one evaluator: a model beside `recent` and `popular`, for each objective and for new items."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
from pydantic import BaseModel

from goalrec.data.clock import to_microseconds
from goalrec.data.fingerprint import TOLERATED_OVERLAP, event_hashes, share_in_sketch
from goalrec.data.log import Log, check_log
from goalrec.data.splits import DESCRIPTIONS, HeldOut, Protocol, hold_all
from goalrec.errors import GoalrecError
from goalrec.evaluation.intervals import Estimate, mean_interval
from goalrec.evaluation.metrics import RANK_METRICS
from goalrec.evaluation.targets import ALL, Outcome, Targets
from goalrec.inference.recommender import Options, Recommender, lasting
from goalrec.inference.rules import RULES

MAX_K = 1000


class Metric(BaseModel):
    """A mean over targets, from 0 to 1, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate) -> Metric:
        return cls(**estimate._asdict())

    def __str__(self) -> str:
        return f"{100 * self.value:.2f} ±{50 * (self.high - self.low):.2f}"


class Row(BaseModel):
    model: str
    group: str
    targets: int
    hr: Metric
    ndcg: Metric
    mrr: Metric
    precision: Metric
    recall: Metric
    coverage: float
    """The share of the catalogue that appears in any list."""


class Report(BaseModel):
    protocol: str
    k: int
    exclude: str
    rows: list[Row]

    def row(self, group: str = ALL, model: str | None = None) -> Row:
        """One group's figures, for the evaluated model unless a baseline is named."""
        for row in self.rows:
            if row.group == group and model in (None, row.model):
                return row
        groups = ", ".join(dict.fromkeys(row.group for row in self.rows))
        raise GoalrecError(f"The report has no row for {group!r} and {model or 'the model'}. Its groups are: {groups}.")

    @property
    def title(self) -> str:
        protocol = f"Protocol {self.protocol} ({DESCRIPTIONS[self.protocol]}), exclude {self.exclude}"
        return f"{protocol}. Percent at {self.k}, with 95% intervals."

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header and rows of text, with each group's models together."""
        groups = list(dict.fromkeys(row.group for row in self.rows))
        cells = [
            [row.group, f"{row.targets:,}", row.model, str(row.hr), str(row.ndcg)]
            + [f"{100 * value:.2f}" for value in (row.mrr.value, row.precision.value, row.recall.value, row.coverage)]
            for row in sorted(self.rows, key=lambda row: groups.index(row.group))
        ]
        return ["Targets", "Count", "Model", "HR", "NDCG", "MRR", "Prec.", "Recall", "Cover."], cells

    def __str__(self) -> str:
        header, cells = self.table()
        widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
        lines = ("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in [header, *cells])
        return "\n".join([self.title, *lines])


def evaluate(
    model: Recommender,
    log: Log | HeldOut,
    k: int = 10,
    *,
    protocol: Protocol = "auto",
    since: Any = None,
    **options: Unpack[Options],
) -> Report:
    """Score `model` on a log that it has not seen, or on the test part of a `split`.

    With `since`, earlier events serve only as history. `options` are those of a request.
    """
    check_k(k)
    return report_on(model, Targets(model, unseen_targets(model, log, protocol, since)), k, **options)


def check_k(k: int) -> None:
    if not isinstance(k, int) or not 1 <= k <= MAX_K:
        raise GoalrecError(f"`k` is a whole number from 1 to {MAX_K}, not {k!r}.")


def unseen_targets(model: Recommender, log: Log | HeldOut, protocol: Protocol = "auto", since: Any = None) -> HeldOut:
    """The targets of `log`, unless the model was trained on them."""
    check_log(log.log if isinstance(log, HeldOut) else log)
    if isinstance(log, HeldOut) and (protocol not in ("auto", log.protocol) or since is not None):
        raise GoalrecError("A split has already chosen its targets, so it takes no other `protocol` and no `since`.")
    start = None if since is None else to_microseconds(since)
    held_out = log if isinstance(log, HeldOut) else hold_all(log, protocol, start)
    overlap = share_in_sketch(event_hashes(held_out.log)[held_out.targets], model.bundle.sketch)
    if overlap > TOLERATED_OVERLAP:
        mend = "Give a log that it has not seen"
        if (until := model.manifest.trained_until) is not None:
            mend += f", or score only later events with --since {np.datetime64(until // 10**6 + 1, 's')}Z"
        raise GoalrecError(
            f"The model was trained on about {overlap:.0%} of these events, so a score would flatter it. {mend}. "
            "`goalrec evaluate MODEL` shows the held-out report that fit kept."
        )
    return held_out


def report_on(model: Recommender, targets: Targets, k: int = 10, **options: Unpack[Options]) -> Report:
    options = lasting(options)
    filters = options | Options(prefer=None, goal=None)
    rows = list(summarise(model, targets, targets.place(model, k, **options)))
    for rule in (model.rule(name) for name in RULES if name != model.name):
        rows += summarise(rule, targets, targets.place(rule, k, **filters))
    return Report(protocol=targets.protocol, k=k, exclude=options.get("exclude") or model.manifest.exclude, rows=rows)


def summarise(model: Recommender, targets: Targets, outcome: Outcome) -> Iterator[Row]:
    for name, group in targets.groups.items():
        ranks, lists = group.placed(outcome)
        k, n_items = lists.shape[1], len(model.items)
        hits, relevant = targets.hits_in_rest(group, lists)
        values = {metric: measure(ranks, k) for metric, measure in RANK_METRICS.items()}
        values |= {"precision": hits / k, "recall": hits / relevant}
        sessions = targets.sessions[group.members]
        offered = np.count_nonzero(np.bincount(lists[(lists >= 0) & (lists < n_items)]))
        metrics = {metric: Metric.of(mean_interval(value, sessions)) for metric, value in values.items()}
        yield Row(model=model.name, group=name, targets=len(ranks), coverage=offered / n_items, **metrics)
