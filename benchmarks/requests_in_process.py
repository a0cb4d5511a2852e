"""The time of plain, steered and filtered requests, against a bare NumPy product plus top-k in the same run.

python benchmarks/training.py --save large.goalrec && python benchmarks/requests_in_process.py large.goalrec
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import goalrec

MOST_STEERING_COST = MOST_OVER_NUMPY = 2
REQUESTS, RECALLED, EVENTS = 2000, 500, 6


def milliseconds(call: Callable[[int], object], repeats: int = REQUESTS) -> float:
    times = []
    for number in range(repeats):
        started = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - started)
    return round(1000 * statistics.median(times), 3)


def main() -> None:
    model, rng = goalrec.load(sys.argv[1]), np.random.default_rng(0)
    histories = [
        [{"item": model.items[code], "event": "view", "time": 1.8e9 + 30 * step} for step, code in enumerate(codes)]
        for codes in rng.integers(len(model.items), size=(REQUESTS, EVENTS))
    ]
    requests = {
        "plain": {},
        "steered": {"prefer": {"view": 0.2, "purchase": 0.8}},
        "filtered": {"exclude": "seen", "deny": model.items[:100]},
    }
    result = {
        f"{name} ms": milliseconds(lambda n, options=options: model.recommend(histories[n], **options))
        for name, options in requests.items()
    }
    result["histories a second in a batch"] = round(
        1000 * REQUESTS / milliseconds(lambda _: model.recommend_many(histories), 5)
    )
    table = rng.random((len(model.items), model.manifest.config["width"]), np.float32)
    result["NumPy product and top-k ms"] = milliseconds(
        lambda n: np.argpartition(table @ table[n % len(table)], -10)[-10:]
    )
    # Behind a plain function the index is unseen, so every item gets its exact score.
    exact, sample = goalrec.Recommender(model.bundle, lambda query: model.scorer(query)), histories[:RECALLED]
    for name, options in requests.items():
        pairs = zip(*(one.recommend_many(sample, **options) for one in (model, exact)), strict=True)
        shares = [len({one.item for one in found} & {one.item for one in best}) / len(best) for found, best in pairs]
        result[f"{name}: recall of the exact top 10"] = round(statistics.mean(shares), 4)
    print(json.dumps(result, indent=2))
    if result["steered ms"] > MOST_STEERING_COST * result["plain ms"]:
        raise SystemExit("A steered request costs more than twice a plain one.")
    if result["plain ms"] > MOST_OVER_NUMPY * result["NumPy product and top-k ms"]:
        raise SystemExit("A request costs more than twice the bare product.")


if __name__ == "__main__":
    main()
