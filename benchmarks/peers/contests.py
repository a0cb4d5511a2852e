"""One library in one contest. It runs in that library's environment: python contests.py JOB.json"""

import importlib
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from contestant import K

WARM_UP_STEPS, TIMED_SECONDS = 3, 8
HISTORIES, HISTORY_LENGTH, REQUEST_SECONDS = 4000, 6, 2
Lists = Callable[[list[list[dict]], bool], list[list[int]]]


class Data:
    """Training events, and the groups of test targets with their histories."""

    def __init__(self, path: str) -> None:
        events = pd.DataFrame(dict(np.load(path)))
        self.train = events[events["trained"]].reset_index(drop=True)
        self.n_items = int(self.train["item"].max()) + 1
        self.popular = self.train["item"].value_counts().index[:K].tolist()
        self.groups: dict[str, list[tuple[list[dict], int]]] = {}
        tested = events[~events["trained"]]
        records, targets = tested[["item", "event", "time"]].to_dict("records"), tested["target"].to_numpy()
        for rows in tested.groupby("session", sort=False).indices.values():
            session = [records[row] for row in rows]
            for step in np.flatnonzero(targets[rows]):
                history, (item, event, _) = session[:step], session[step].values()
                names = ["views" if event == "view" else "deeper events"] if event else []
                names += ["new items"] if history and all(item != seen["item"] for seen in history) else []
                for name in names:
                    self.groups.setdefault(name, []).append((history, item))

    def ndcg(self, lists_for: Lists) -> dict[str, float]:
        found = {}
        for name, cases in self.groups.items():
            pairs = zip(lists_for([history for history, _ in cases], name == "new items"), cases, strict=True)
            found[name] = sum(1 / math.log2(top.index(item) + 2) for top, (_, item) in pairs if item in top) / len(
                cases
            )
        return found

    def requests(self) -> list[list[int]]:
        """The first events of some training sessions."""
        sessions = self.train.groupby("session", sort=False).head(HISTORY_LENGTH).groupby("session")["item"].agg(list)
        return [items for items in sessions if len(items) == HISTORY_LENGTH][:HISTORIES]


def median_seconds(call: Callable[[int], object]) -> float:
    times, until = [], time.perf_counter() + REQUEST_SECONDS
    while len(times) < 3 or time.perf_counter() < until:
        started = time.perf_counter()
        call(len(times))
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def serving(recommend: Callable[[list], object], histories: list) -> dict[str, float]:
    return {
        "request ms": 1000 * median_seconds(lambda number: recommend([histories[number % len(histories)]])),
        "histories a second": len(histories) / median_seconds(lambda _: recommend(histories)),
    }


def peer_speed(peer, data: Data) -> dict:
    steps = []

    def go_on(targets: int) -> bool:
        steps.append((time.perf_counter(), targets))
        return len(steps) <= WARM_UP_STEPS or steps[-1][0] - steps[WARM_UP_STEPS - 1][0] < TIMED_SECONDS

    peer.train(go_on)
    rate = sum(targets for _, targets in steps[WARM_UP_STEPS:]) / (steps[-1][0] - steps[WARM_UP_STEPS - 1][0])
    return {"events a second": rate} | serving(lambda histories: peer.recommend(histories, False), data.requests())


def peer_curve(peer, data: Data, job: dict) -> dict:
    """NDCG as it trains. The clock starts at its first step, and stands still while it is scored."""
    clock, curve, started = time.process_time if job["threads"] == 1 else time.perf_counter, [], None

    def lists_for(histories: list[list[dict]], exclude_seen: bool) -> list[list[int]]:
        known = [[event["item"] for event in history if event["item"] < data.n_items] for history in histories]
        lists = iter(peer.recommend([items for items in known if items], exclude_seen))
        return [(next(lists) if items else None) or data.popular for items in known]

    def go_on(_: int) -> bool:
        nonlocal started
        started = started or clock()
        spent = clock() - started
        if spent < min(job["seconds"], job["check_every"] * curve[-1]["seconds"] if curve else job["first_check"]):
            return True
        curve.append({"seconds": spent, "ndcg": data.ndcg(lists_for)})
        started = clock() - spent
        return spent < job["seconds"] and curve[-1]["ndcg"]["new items"] < job.get("goal", math.inf)

    peer.train(go_on)
    return {"curve": curve}


def goalrec_result(data: Data, job: dict) -> dict:
    """One whole `fit` with default settings, reading and export included."""
    import goalrec
    from goalrec.inference.batch import recommend_log

    for module in ("goalrec.training.fit", "goalrec.data.reading"):  # Imports are timed for nobody.
        importlib.import_module(module)

    columns = ["session", "item", "time"] + ["event"] * bool(data.train["event"][0])
    started = time.perf_counter()
    model = goalrec.fit(goalrec.read_log(data.train[columns]), device="cpu", **job["settings"])
    seconds = time.perf_counter() - started
    if job["contest"] == "speed":
        stage, config = model.manifest.training[0], model.manifest.config
        table = np.random.default_rng(0).random((data.n_items, config["width"]), np.float32)
        histories = [[{"item": str(item), "event": "view"} for item in items] for items in data.requests()]
        result = {"events a second": stage["steps"] * config["batch_size"] / stage["step_seconds"]}
        result |= serving(model.recommend_many, histories)
        rows = [(number, item, "view") for number, items in enumerate(data.requests()) for item in items]
        log = goalrec.read_log(pd.DataFrame(rows, columns=["session", "item", "event"]), duplicates="keep")
        result["histories a second"] = len(histories) / median_seconds(lambda _: recommend_log(model, log).read_all())
        bare = median_seconds(lambda number: np.argpartition(table @ table[number % len(table)], -K)[-K:])
        return result | {"NumPy ms": 1000 * bare}

    def lists_for(histories: list[list[dict]], exclude_seen: bool) -> list[list[int]]:
        lists = model.recommend_many(histories, K, exclude="seen" if exclude_seen else "none")
        return [[int(found.item) for found in top] for top in lists]

    return {"curve": [{"seconds": seconds, "ndcg": data.ndcg(lists_for)}]}


def main() -> None:
    path = Path(sys.argv.pop())  # RecBole reads the command line too.
    job = json.loads(path.read_text())
    data = Data(job["data"])
    torch.manual_seed(0)
    if job["library"] == "goalrec":
        result = goalrec_result(data, job)
    else:
        peer = importlib.import_module(f"with_{job['library']}").Contestant(data.train, data.n_items, job["settings"])
        result = peer_speed(peer, data) if job["contest"] == "speed" else peer_curve(peer, data, job)
    path.write_text(json.dumps(job | {"result": result}, indent=1))


if __name__ == "__main__":
    main()
