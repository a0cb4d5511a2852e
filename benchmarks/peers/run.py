"""goalrec beside RePlay, RecTools and RecBole, each in its own environment, on the same data and threads.

python benchmarks/peers/run.py [--movielens FILE] [--logs FILE ...]

Finished runs are kept in the folder, so it resumes; delete a run's file to repeat it.
docs/performance.md gives the method.
"""

import argparse
import hashlib
import itertools
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import summary

import goalrec
from goalrec.envs.shop import Shop
from goalrec.inference.runtime import usable_cores
from goalrec.training.settings import RunSettings

HERE = Path(__file__).parent
PEERS = tomllib.loads((HERE / "settings.toml").read_text())
PEER_PYTHON = "3.11"
"""RecTools and RecBole do not install on ours. uv fetches this one if the machine lacks it."""
QUALITY_SECONDS, SPEED_ROUNDS = 60, 3
PATIENCE, LONGEST_RACE = 16, 1600
"""A peer's race ends after so many times goalrec's, or so many seconds."""
BUDGETS, PLOTTED_BEYOND = (6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96), 2
"""goalrec's `max_time` in the race, up to so many times what it needed."""


def shop_events() -> pd.DataFrame:
    return Shop(70_000).log(1_100_000).to_pandas().assign(trained=True, target=False)


def rating_events(path: Path) -> pd.DataFrame:
    """Each user's last item is the target."""
    log = goalrec.read_log(path)
    events = pd.DataFrame({"session": log.sessions, "item": log.items, "time": log.steps, "event": ""})
    last = ~events.duplicated("session", keep="last")
    return pd.concat([events[~last].assign(trained=True, target=False), events.assign(trained=False, target=last)])


def session_events(path: Path) -> pd.DataFrame:
    """Every event of the sessions whose `split` is `test` is a target."""
    events = pd.read_parquet(path)
    return events.assign(trained=events["split"] != "test", target=events["split"] == "test")


class Bench:
    def __init__(self, folder: Path, libraries: list[str]) -> None:
        self.folder, self.peers = folder, [name for name in PEERS if name in libraries]
        folder.mkdir(parents=True, exist_ok=True)
        self.pythons = {"goalrec": Path(sys.executable)} | {name: self.installed(name) for name in self.peers}

    def installed(self, library: str) -> Path:
        """The Python of the peer's own environment."""
        home = self.folder / "environments" / library
        if not (home / "installed").exists():
            torch = next(line for line in (HERE.parents[1] / "requirements.lock").open() if line.startswith("torch=="))
            uv, wanted = [sys.executable, "-m", "uv", "--quiet"], [torch.strip(), *PEERS[library]["install"]]
            subprocess.run([*uv, "venv", "--no-project", "--clear", "--python", PEER_PYTHON, home], check=True)
            subprocess.run([*uv, "pip", "install", "--python", home, *wanted], check=True)
            (home / "installed").touch()
        return home / "bin/python"

    def data(self, name: str, make: Callable[[], pd.DataFrame]) -> str:
        """A file of plain arrays, with items numbered by their first appearance in training."""
        path = self.folder / f"{name}.npz"
        if not path.exists():
            events = make().assign(session=lambda events: pd.factorize(events["session"])[0])
            events = events.sort_values("session", kind="stable")
            events = events.sort_values("trained", ascending=False, kind="stable")
            if events["time"].dtype.kind == "M":
                events["time"] = events["time"].dt.as_unit("ms").astype("int64")
            columns = {name: events[name].to_numpy() for name in ("session", "time", "trained", "target")}
            np.savez(path, item=pd.factorize(events["item"])[0], event=events["event"].to_numpy(str), **columns)
        return str(path)

    def run(
        self, library: str, contest: str, data: str, settings: dict, threads: int, again: int = 0, **limits: float
    ) -> dict:
        digest = hashlib.sha256(json.dumps([settings, threads]).encode()).hexdigest()[:8]
        path = self.folder / f"{contest}-{Path(data).stem}-{library}-{digest}{'+' * again}.json"
        if not path.exists() or "result" not in json.loads(path.read_text()):
            title = PEERS.get(library, {}).get("title", library)
            job = {"library": library, "title": title, "contest": contest, "data": data, "settings": settings}
            path.write_text(json.dumps(job | {"threads": threads} | limits))
            print(path.name, settings, file=sys.stderr)
            command = [self.pythons[library], "-W", "ignore", HERE / "contests.py", path]
            subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": str(threads)}, stdout=sys.stderr)
        return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--movielens", type=Path, help="MovieLens-1M, for the race to NDCG@10 0.17")
    parser.add_argument("--logs", type=Path, nargs="*", default=[], help="as for benchmarks/quality.py")
    parser.add_argument("--no-speed", action="store_true", help="leave out the speeds of training and serving")
    parser.add_argument("--libraries", default=",".join(["goalrec", *PEERS]))
    parser.add_argument("--folder", type=Path, default=Path("results/peers"))
    parser.add_argument("--publish", action="store_true", help="rewrite the tables and the plot in docs/")
    arguments = parser.parse_args()
    libraries, threads = arguments.libraries.split(","), usable_cores()
    bench, ours = Bench(arguments.folder, libraries), ["goalrec"] * ("goalrec" in libraries)
    jobs: list[dict] = []

    def entries(contest: str, own: list[dict]) -> list[tuple[str, dict]]:
        peers = [(name, settings) for name in bench.peers for settings in PEERS[name][contest]]
        if not RunSettings(device="cpu").uses_bfloat16():  # Emulating it would hold a peer back.
            peers = [(name, settings | {"bfloat16": False}) for name, settings in peers]
        return [(name, settings) for name in ours for settings in own] + peers

    if not arguments.no_speed:
        data = bench.data("shop", shop_events)
        for again, (library, settings) in itertools.product(range(SPEED_ROUNDS), entries("speed", [{}])):
            jobs.append(bench.run(library, "speed", data, settings, threads, again))
    if arguments.movielens:
        data, longest = bench.data("movielens", lambda: rating_events(arguments.movielens)), LONGEST_RACE
        for library, settings in entries("race", [{"max_time": budget} for budget in BUDGETS]):
            if settings.get("max_time", 0) > PLOTTED_BEYOND * longest / PATIENCE:
                continue
            limits = {"seconds": longest, "goal": summary.GOAL, "first_check": 20, "check_every": 1.25}
            jobs.append(bench.run(library, "race", data, settings, threads, **limits))
            # A run that is slower than another peer's cannot be the fastest.
            longest = min(longest, summary.time_to_goal(jobs[-1:]) * (PATIENCE if library == "goalrec" else 1))
    limits = {"seconds": QUALITY_SECONDS, "first_check": 7.5, "check_every": 2}
    with ThreadPoolExecutor(threads) as pool:  # Each run has one thread, and a peer's clock counts only its own time.
        runs = [
            pool.submit(bench.run, library, "quality", data, settings, 1, **limits)
            for data in [bench.data(path.stem, partial(session_events, path)) for path in arguments.logs]
            for library, settings in entries("quality", [{}])
        ]
    jobs += [run.result() for run in runs]
    summary.write(jobs, HERE.parents[1] / "docs" if arguments.publish else None, arguments.folder)


if __name__ == "__main__":
    main()
