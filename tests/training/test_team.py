"""Two real processes under torchrun."""

import subprocess
import sys
import time

import psutil
import pyarrow.parquet as pq
import pytest

import goalrec
from tests.planted import aisle_events, aisle_log

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
SETTINGS = {"sparse": True, "negatives": 32, "epochs": 16, "patience": 25}
AVERAGING = """
import torch
from goalrec.nn.tables import Table
from goalrec.training.team import Team

team, table, idle = Team(torch.device("cpu")), Table(1000, 2, sparse=True), Table(5, 2, sparse=True)
weight = torch.nn.Parameter(torch.ones(()))
(table.rows(torch.tensor([[3, 999], [3, 7, 7]][team.rank])).sum() + weight * (1 + 2 * team.rank)).backward()
figures = team.average([weight], [table.weight, idle.weight], torch.tensor([10.0 * team.rank]))
assert figures.tolist() == [5] and weight.grad == 2 and idle.weight.grad is None
pooled = table.weight.grad.coalesce()
assert pooled.indices().tolist() == [[3, 7, 999]] and pooled.values()[:, 1].tolist() == [1, 1, 0.5]
"""


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


def test_gradients_are_averaged_and_sparse_ones_stay_sparse():
    subprocess.run([*TORCHRUN, "--no-python", sys.executable, "-c", AVERAGING], check=True, timeout=120)


def test_a_fit_resumes_after_a_worker_is_killed_and_matches_one_process(tmp_path):
    pq.write_table(aisle_events(), log := tmp_path / "log.parquet")
    output, folder = tmp_path / "team.goalrec", tmp_path / "checkpoints"
    settings = [f"--set={name}={str(value).lower()}" for name, value in SETTINGS.items()]
    command = [*TORCHRUN, "--max-restarts=1", "-m", "goalrec", "fit", log, "-o", output, "--checkpoint", folder]
    with subprocess.Popen([*command, *settings], stderr=subprocess.PIPE, text=True) as run:
        try:
            while not (folder / "stage-0.checkpoint").exists() and run.poll() is None:
                time.sleep(0.01)
            psutil.Process(run.pid).children()[-1].kill()
            progress = run.communicate(timeout=200)[1]
        finally:
            run.terminate()
    assert run.returncode == 0, progress
    rounds = [line.split(",")[0] for line in progress.splitlines() if line.startswith("network: epoch")]
    assert progress.count("Log(") == 2 and rounds.count(rounds[0]) == 1 and progress.count("Saved") == 1
    test, alone = aisle_log(seed=1, start=1_800_000_000), goalrec.fit(aisle_log(), config=SETTINGS)
    scores = [goalrec.evaluate(model, test).row().ndcg.value for model in (goalrec.load(output), alone)]
    assert scores[0] == pytest.approx(scores[1], rel=0.02)
