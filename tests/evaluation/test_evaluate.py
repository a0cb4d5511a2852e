import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import goalrec
from goalrec import GoalrecError, Recommender
from goalrec.evaluation.intervals import mean_interval, paired_p_value
from goalrec.evaluation.targets import ALL, NEW
from goalrec.inference.scoring import Scores
from tests.planted import aisle_events, aisle_log

LATER = 1_800_000_000


def cases(table):
    """Each event with the history before it and the items from it on, as someone outside would work them out."""
    sessions = {}
    for row in table.to_pylist():
        sessions.setdefault(row.pop("session"), []).append(row)
    return [(s[:t], s[t], {event["item"] for event in s[t:]}) for s in sessions.values() for t in range(len(s))]


@pytest.mark.parametrize("group", [ALL, "purchase", NEW])
def test_metrics_agree_with_scikit_learn_on_the_public_lists(aisle_model, group):
    table, k, catalogue = aisle_events(60, seed=1), 3, aisle_model.items
    chosen = cases(table)
    if group == NEW:
        chosen = [
            (h, e, rest - seen) for h, e, rest in chosen if h and e["item"] not in (seen := {p["item"] for p in h})
        ]
    elif group != ALL:
        chosen = [case for case in chosen if case[1]["event"] == group]
    lists = aisle_model.recommend_many([case[0] for case in chosen], 100, exclude="seen" if group == NEW else "none")
    scores = np.full((len(chosen), len(catalogue)), -1e9)
    for row, found in zip(scores, lists, strict=True):
        row[[catalogue.index(one.item) for one in found]] = [one.score for one in found]
    truth = np.array([[item == event["item"] for item in catalogue] for _, event, _ in chosen])
    offered = scores >= np.sort(scores)[:, [-k]]
    hit = (offered & truth).any(1)

    row = goalrec.evaluate(aisle_model, goalrec.read_log(table), k, protocol="random").row(group)
    assert row.targets == len(chosen)
    assert row.ndcg.value == pytest.approx(metrics.ndcg_score(truth, scores, k=k))
    assert row.hr.value == pytest.approx(metrics.recall_score(truth, offered, average="samples"))
    assert row.mrr.value == pytest.approx(
        metrics.label_ranking_average_precision_score(truth[hit], scores[hit]) * hit.mean()
    )
    assert row.coverage == offered.any(0).mean()
    if group != "purchase":
        relevant = np.array([[item in rest for item in catalogue] for _, _, rest in chosen])
        assert row.precision.value == pytest.approx(metrics.precision_score(relevant, offered, average="samples"))
        assert row.recall.value == pytest.approx(metrics.recall_score(relevant, offered, average="samples"))


def test_ties_never_count_for_a_model(aisle_model):
    flat = Recommender(aisle_model.bundle, lambda query: Scores(np.zeros((len(query.asked), 48), np.float32)))
    row = goalrec.evaluate(flat, aisle_log(30, seed=1)).row()
    assert row.hr.value == row.precision.value == row.coverage == 0


def test_one_line_of_an_order_does_not_predict_the_next(aisle_model):
    rows = [
        {"session": session, "item": "unheard of", "time": LATER + 999 * session, "event": event}
        for session in range(9)
        for event in ("view", "purchase")
    ]
    log = goalrec.read_log(pa.Table.from_pylist(rows))
    assert goalrec.evaluate(aisle_model, log).row("purchase", "recent").hr.value == 0
    assert goalrec.evaluate(aisle_model, log, protocol="random").row("purchase", "recent").hr.value == 1


def test_a_log_that_the_model_was_trained_on_is_refused_but_its_later_events_are_not(aisle_model):
    later = aisle_events(30, seed=1, start=LATER)
    both = goalrec.read_log(pa.concat_tables([later, aisle_events().slice(500, 600)]))
    with pytest.raises(GoalrecError, match=r"trained on about \d+%.*--since 2023-"):
        goalrec.evaluate(aisle_model, both)
    assert goalrec.evaluate(aisle_model, both, since=LATER) == goalrec.evaluate(aisle_model, goalrec.read_log(later))


def test_intervals_resample_sessions_and_not_targets():
    values = np.random.default_rng(0).normal(size=400)
    alone = mean_interval(values, np.arange(400))
    assert alone.high - alone.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert mean_interval(values.repeat(9), np.arange(400).repeat(9)) == pytest.approx(alone)
    assert paired_p_value(values - values.mean(), np.arange(400)) > 0.9
    assert paired_p_value(values + 0.3, np.arange(400)) < 0.01


def test_a_filter_given_as_an_iterator_holds_for_the_rules_too(aisle_model):
    log, denied = goalrec.read_log(aisle_events(60, seed=1)), aisle_model.items[:20]
    assert goalrec.evaluate(aisle_model, log, deny=iter(denied)) == goalrec.evaluate(aisle_model, log, deny=denied)
