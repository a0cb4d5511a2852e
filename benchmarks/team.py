"""`goalrec fit` in two processes under torchrun, against one process, with one thread each.

python benchmarks/team.py LOG [further options of fit]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import goalrec

LEAST_QUALITY = 0.99
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def fitted(launcher: list[str], path: Path) -> dict[str, float]:
    """The NDCG is that of the report which the model keeps, on the same held-out events for both."""
    started, command = time.perf_counter(), [sys.executable, *launcher, "-m", "goalrec", "fit", *sys.argv[1:]]
    subprocess.run(
        [*command, "--quiet", "-o", path], check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    seconds, manifest = time.perf_counter() - started, goalrec.load(path).manifest
    stage, row = manifest.training[0], manifest.validation["rows"][0]
    rate = stage["steps"] * manifest.config["batch_size"] / stage["step_seconds"]
    return {"NDCG@10": row["ndcg"]["value"], "events a second": round(rate), "seconds": round(seconds, 1)}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        one, two = (fitted(launcher, Path(folder) / "model.goalrec") for launcher in ([], TORCHRUN))
    print(json.dumps({"one process": one, "two processes": two}, indent=2))
    if two["NDCG@10"] < LEAST_QUALITY * one["NDCG@10"]:
        raise SystemExit("Two processes rank worse than one.")


if __name__ == "__main__":
    main()
