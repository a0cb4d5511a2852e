"""Training on a GPU. Without one, these are skipped."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import goalrec
from goalrec.models.default.network import Goalrec
from goalrec.training import feeding, trainer
from goalrec.training.knowledge import study
from tests.planted import aisle_events, aisle_log

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CUDA = torch.device("cuda")
KINDS = [{"sparse": False, "copying": True}, {"sparse": True, "copying": False, "negatives": 16}]


def first_stage(**settings):
    catalogue = [{"item": f"{aisle}-{place}", "aisle": str(aisle)} for aisle in range(6) for place in range(8)]
    data = study(aisle_log(items=pa.Table.from_pylist(catalogue)), "goalrec")[1]
    network = Goalrec(Goalrec.config_type(context=4, batch_size=200, **settings), data.schema).to(CUDA)
    return network, network.stages(data)[0]


def ndcg(model):
    return goalrec.evaluate(model, aisle_log(seed=1, start=1_800_000_000)).row().ndcg.value


@pytest.mark.parametrize("settings", KINDS)
def test_no_step_waits_for_the_gpu(settings, monkeypatch):
    network, stage = first_stage(**settings)
    monkeypatch.setattr(trainer, "LOSS_CHECK_STEPS", 1000)
    steps = iter(range(1, 100))
    # The first steps set libraries up, and the round's end reads the loss.
    stage.after_step = lambda _: torch.cuda.set_sync_debug_mode("error" if 30 <= next(steps) < 40 else "default")
    try:
        assert trainer.Trainer().run(network, stage, steps=40).steps == 40
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("memory_share", [feeding.MEMORY_SHARE, 0])
def test_a_fit_matches_one_on_the_cpu_and_leaves_the_callers_stream_alone(memory_share, monkeypatch):
    monkeypatch.setattr(feeding, "MEMORY_SHARE", memory_share)
    stream = torch.cuda.get_rng_state()
    on_gpu = goalrec.fit(aisle_log(), device="cuda")
    assert torch.cuda.get_rng_state().equal(stream)
    assert ndcg(on_gpu) == pytest.approx(ndcg(goalrec.fit(aisle_log(), device="cpu")), rel=0.02)


def test_torchrun_trains_on_the_gpu_and_the_model_opens_without_one(tmp_path, monkeypatch):
    pq.write_table(aisle_events(), log := tmp_path / "log.parquet")
    launch = [
        "-m",
        "torch.distributed.run",
        "--local-addr=127.0.0.1",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    output = tmp_path / "shop.goalrec"
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, *launch, "-m", "goalrec", "fit", log, "-o", output, "--device=cuda"], check=True)
    pq.write_table(aisle_events(seed=1, start=1_800_000_000), log)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    subprocess.run([sys.executable, "-m", "goalrec", "update", output, log, "-o", tmp_path / "new.goalrec"], check=True)
    assert len(goalrec.load(tmp_path / "new.goalrec").recommend([])) == 10
