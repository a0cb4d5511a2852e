"""Training speed and memory of the default model, against the MOGCSL paper's recipe in the same run.

python benchmarks/training.py [--events 1100000 --items 70000 --seconds 60 --device cuda]
"""

import argparse
import itertools
import json
import resource
import time

import numpy as np
import torch
from torch.nn import functional as F

import goalrec
from goalrec.envs.shop import Shop
from goalrec.evaluation.evaluate import Report
from goalrec.models.multitask.encoder import States
from goalrec.models.multitask.mogcsl import Mogcsl
from goalrec.nn.stage import to_tensors
from goalrec.training.knowledge import study

LEAST_SPEED_UP, MOST_GB = 100, 2
WARM_UP, STEPS = 3, 30


def paper_rate(log: goalrec.Log, device: torch.device) -> float:
    """Events a second with one window per event, a full softmax, dense Adam and batches of 256, in plain PyTorch."""
    data = study(log, "mogcsl")[1]
    network = Mogcsl(Mogcsl.config_type(cutting="per-event", batch_size=256), data.schema).to(device)
    optimiser, events = torch.optim.Adam(network.parameters(), 0.005), 0
    batches = network.stages(data)[0].batches(np.random.default_rng(0))
    for step, arrays in enumerate(itertools.islice(batches, WARM_UP + STEPS)):
        if step == WARM_UP:
            torch.get_device_module(device).synchronize()
            started, events = time.perf_counter(), 0
        batch = to_tensors(arrays, device)
        parts = (batch.window.steps, batch.labels["goal"], batch.targets)
        steps, goal, targets = (part.flatten(0, 1)[batch.counted] for part in parts)
        logits = network.output(network.mix(network.encoder(States.before(batch)), steps, goal))
        F.cross_entropy(logits, targets).backward()
        optimiser.step()
        optimiser.zero_grad()
        events += len(targets)
    torch.get_device_module(device).synchronize()
    return events / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_100_000)
    parser.add_argument("--items", type=int, default=70_000)
    parser.add_argument("--seconds", type=float, help="a time budget; by default the fit runs until it stops")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, help="by default, the model's own choice")
    parser.add_argument("--alone", action="store_true", help="leave out the paper's recipe and the targets")
    parser.add_argument("--save", help="keep the model in this file")
    arguments = parser.parse_args()
    log = goalrec.read_log(Shop(arguments.items).log(arguments.events))
    started = time.perf_counter()
    overrides = {"batch_size": arguments.batch_size} if arguments.batch_size else {}
    model = goalrec.fit(log, config=overrides, max_time=arguments.seconds, device=arguments.device)
    seconds, stage, config = time.perf_counter() - started, model.manifest.training[0], model.manifest.config
    rate = stage["steps"] * config["batch_size"] / stage["step_seconds"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    result = {
        "items": len(model.items),
        "settings": {name: config[name] for name in ("width", "blocks", "context", "negatives", "batch_size")},
        "events a second": round(rate),
        "seconds to fit": round(seconds, 1),
        "seconds by stage": {record["name"]: round(record["seconds"], 1) for record in model.manifest.training},
        "validation's share of the first stage": round(1 - stage["step_seconds"] / stage["seconds"], 2),
        "validation NDCG@10": round(100 * Report(**model.manifest.validation).row().ndcg.value, 2),
        "peak GB": round(peak, 2),
    }
    if arguments.device == "cuda":
        result["peak GB on the GPU"] = round(torch.cuda.max_memory_reserved() / 1e9, 2)
    if arguments.save:
        model.save(arguments.save)
    if not arguments.alone:
        paper = paper_rate(log, torch.device(arguments.device))
        result |= {"events a second, the paper's recipe": round(paper), "speed-up": round(rate / paper, 1)}
    print(json.dumps(result, indent=2))
    if not arguments.alone and arguments.device == "cpu" and (result["speed-up"] < LEAST_SPEED_UP or peak > MOST_GB):
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
