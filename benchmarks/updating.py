"""An update against training from scratch, and how well items with no events are ranked from their attributes.

python benchmarks/updating.py update LOG          the oldest 80% train, the next 10% update, the newest 10% test
python benchmarks/updating.py cold LOG ITEMS      a tenth of the items lose all their training events
"""

import json
import sys
import time

import numpy as np

import goalrec
from goalrec.data.splits import hold
from goalrec.evaluation.metrics import ndcg
from goalrec.evaluation.targets import Targets

LEAST_QUALITY, MOST_TIME = 0.98, 0.2


def update(path: str) -> None:
    known, test = goalrec.split(goalrec.read_log(path), "time", 0.1)
    older, added = goalrec.split(known, "time", 1 / 9)
    models, seconds = {"old": goalrec.fit(older)}, {}
    for name, job in {
        "updated": lambda: goalrec.update(models["old"], added.log).model,
        "retrained": lambda: goalrec.fit(known),
    }.items():
        started = time.perf_counter()
        models[name] = job()
        seconds[name] = time.perf_counter() - started
    scores = {name: goalrec.evaluate(model, test).row().ndcg.value for name, model in models.items()}
    newcomers = set(models["updated"].items) - set(models["old"].items)
    targets = Targets(models["updated"], test)
    on_newcomers = np.isin(np.array(targets.log.item_ids)[targets.items], list(newcomers)) & targets.new
    found = targets.place(models["updated"]).unseen.ranks[on_newcomers]
    quality, cost = scores["updated"] / scores["retrained"], seconds["updated"] / seconds["retrained"]
    result = {"NDCG@10": scores, "seconds": seconds, "quality": quality, "time": cost, "new items": len(newcomers)}
    for name, events in {"update's": added, "test": test}.items():
        histories = Targets(models["updated"], events).histories
        codes = models["updated"].rank(histories, 10, exclude="seen").codes
        result[f"of those, in a top 10 of unseen items after the {name} histories"] = len(
            np.unique(codes[codes >= len(models["old"].items)])
        )
    result |= {"first visits to them in the test": len(found), "their median rank": float(np.median(found))}
    print(json.dumps(result, indent=2))
    if quality < LEAST_QUALITY or cost > MOST_TIME:
        raise SystemExit("A target was missed.")


def cold(path: str, items: str) -> None:
    log, rng = goalrec.read_log(path, items=items), np.random.default_rng(0)
    is_cold, tested = rng.random(len(log.item_ids)) < 0.1, (rng.random(log.n_sessions) < 0.2)[log.sessions]
    model = goalrec.fit(log.select(~is_cold[log.items] & ~tested))
    allow = [item for item, chosen in zip(log.item_ids, is_cold, strict=True) if chosen]
    targets = Targets(model, hold(log, tested & is_cold[log.items] & (log.steps > 0), "random"))
    ranks = targets.place(model, allow=allow, exclude="none").asked.ranks
    by_chance = np.arange(1, len(allow) + 1)
    figures = {"NDCG@10": ndcg(ranks, 10).mean(), "NDCG@10 by chance": ndcg(by_chance, 10).mean()}
    print(json.dumps({"items without events": len(allow), "targets": len(ranks)} | figures, indent=2))


if __name__ == "__main__":
    {"update": update, "cold": cold}[sys.argv[1]](*sys.argv[2:])
