"""The one training loop. It runs any `Stage` of any module, and never asks what it is training."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from goalrec.errors import GoalrecError
from goalrec.inference.runtime import usable_cores
from goalrec.nn.stage import Stage
from goalrec.training.averaging import Average, final_width, usual_width, wide_width
from goalrec.training.checkpoints import Checkpoints, State
from goalrec.training.feeding import feed
from goalrec.training.optimiser import Optimiser
from goalrec.training.progress import ProgressBar
from goalrec.training.settings import RunSettings
from goalrec.training.team import Team

WARM_UP_STEPS, WARM_UP_TIME = 30, 0.05
"""The learning rate rises for so many steps, or that share of a stage's time if it is less."""
SHORTEST_ROUND, LONGEST_ROUND = 40, 1000
"""A round, the steps between two validations, is an epoch within these bounds."""
LOSS_CHECK_STEPS = 25
"""Reading the loss makes a GPU wait, so it is not read at every step."""
STAGE_RESERVE = 0.08
"""The least share of the time left that is kept for each later stage."""
PREPARATION = 0.3
"""The most of a time budget that preparing the log can use up. Overrunning is better than an untrained model."""
LEAST_TIME = 0.02
"""The share of a time budget that a stage gets however late it starts."""
Validate = Callable[[], float]


class Point(BaseModel):
    step: int
    epoch: float
    seconds: float
    loss: float
    score: float | None = None


class StageRecord(BaseModel):
    name: str
    steps: int = 0
    seconds: float = 0.0
    """Validation included."""
    step_seconds: float = 0.0
    epoch: int = 0
    steps_in_epoch: int = 0
    best_step: int = 0
    curve: list[Point] = []
    stopped: Literal["finished", "converged", "time", "interrupted"] | None = None


class Trainer:
    def __init__(self, settings: RunSettings | None = None, run: str = "", started: float | None = None) -> None:
        """The time budget counts from `started`.

        `run` identifies the data and model settings, to checkpoints and to the other processes of torchrun. Without
        it, this process trains alone.
        """
        self.started = started or time.perf_counter()
        self.settings = settings = settings or RunSettings()
        self.device = settings.torch_device()
        self.interrupted = False
        self.records: list[StageRecord] = []
        self.team = Team(self.device if run else None)
        self.team.check_same(run)
        folder = settings.checkpoint if self.team.rank == 0 else None
        self.checkpoints = None if folder is None else Checkpoints(folder, run)
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends this block and sets `interrupted`, as it does in a stage."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True

    def seconds_for(self, lengths: Sequence[float], until: float) -> float | None:
        """The time for the first of some stages, which must end when the share `until` of the budget is spent."""
        if self.settings.max_time is None:
            return None
        if not self.records:
            self.started = max(self.started, time.perf_counter() - PREPARATION * self.settings.max_time)
        share = min(lengths[0] / sum(lengths), 1 - STAGE_RESERVE * (len(lengths) - 1))
        left = until * self.settings.max_time - (time.perf_counter() - self.started)
        return max(share * left, LEAST_TIME * self.settings.max_time)

    def run(
        self,
        network: nn.Module,
        stage: Stage,
        validate: Validate | None = None,
        *,
        steps: int | None = None,
        seconds: float | None = None,
    ) -> StageRecord:
        """Train `network`, which is on `self.device`, for `steps` (by default the stage's epochs) or `seconds`.

        If the stage stops early, `validate` scores the network after each round (higher is better), and the best
        weights are kept. Ctrl-C keeps them too, and sets `interrupted`. The network is left in evaluation mode.
        """
        limit = steps or math.ceil(stage.schedule.epochs * len(stage.batches))
        run = _StageRun(
            self, network, stage, (stage.score or validate) if stage.stops_early else None, limit, seconds or math.inf
        )
        self.records.append(run.record)
        run.train()
        self.interrupted |= run.record.stopped == "interrupted"
        return run.record


class _StageRun:
    def __init__(
        self, trainer: Trainer, network: nn.Module, stage: Stage, validate: Validate | None, limit: int, budget: float
    ) -> None:
        self.network, self.stage, self.validate, self.limit, self.budget = network, stage, validate, limit, budget
        self.settings, self.device, self.checkpoints = trainer.settings, trainer.device, trainer.checkpoints
        began = time.perf_counter()
        self.number, self.team = len(trainer.records), trainer.team
        self.bfloat16 = stage.mixed_precision and self.settings.uses_bfloat16()
        self.optimiser = Optimiser(network, stage, self.bfloat16)
        self.record = StageRecord(name=stage.name)
        self.best: State = {}
        self.epoch_steps = len(stage.batches)
        self.round_steps = min(max(self.epoch_steps, SHORTEST_ROUND), LONGEST_ROUND)
        if saved := self.team.agree(self.checkpoints and self.checkpoints.load(self.number)):
            self.record = StageRecord(**saved[0])
            network.load_state_dict(saved[1]["network"])
            self.best = saved[1]["best"]
        self.team.align(network)
        self.average: Average | None = None
        if validate or stage.averages:
            wide = partial(wide_width, self.epoch_steps) if validate else final_width
            width = wide if stage.averages else usual_width
            self.average = Average(self.optimiser.dense, self.optimiser.sparse, self.record.steps, width)
        if saved:
            for name, value in self.progress().items():
                value.copy_(saved[1]["optimiser"].get(name, value))
        self.started = began - self.record.seconds

    def progress(self) -> State:
        """What the next steps depend on besides the weights."""
        return self.optimiser.state() | (self.average.state() if self.average else {})

    def train(self) -> None:
        record, batches = self.record, self.batches()
        try:
            with ProgressBar(record.name, self.settings.progress if self.team.rank == 0 else False) as bar:
                while record.stopped is None:
                    self.conclude_round(self.run_round(batches, bar), bar)
        except KeyboardInterrupt:
            record.stopped = "interrupted"
        if self.best:
            self.network.load_state_dict(self.best)
        elif self.average and self.record.stopped != "interrupted":
            self.average.swap()
        self.network.zero_grad()
        self.network.eval()

    def batches(self) -> Iterator[Any]:
        """Every epoch has its own seed, so that a resumed run sees the batches that it would have seen."""
        record, source = self.record, feed(self.team.share(self.stage.batches), self.device)
        while True:
            rng = np.random.default_rng([self.settings.seed, self.number, record.epoch])
            for batch in itertools.islice(source(rng), record.steps_in_epoch, None):
                record.steps_in_epoch += 1
                yield batch
            if not record.steps_in_epoch:
                raise GoalrecError(f"The stage {record.name!r} has nothing to learn from. Give more data.")
            record.epoch, record.steps_in_epoch = record.epoch + 1, 0
            if self.stage.after_epoch:
                self.stage.after_epoch()

    def pool(self, loss: Tensor) -> tuple[Tensor, float]:
        """Average the team's gradients. Its mean loss and share of the time spent let all decide alike."""
        spent = (time.perf_counter() - self.started) / self.budget
        if self.team.size == 1:
            return loss, spent
        figures = torch.stack([loss.float(), torch.full_like(loss, spent, dtype=torch.float32)])
        loss, mean_spent = self.team.average(self.optimiser.dense, self.optimiser.sparse, figures)
        return loss, float(mean_spent) if self.budget < math.inf else 0.0

    def run_round(self, batches: Iterator[Any], bar: ProgressBar) -> float:
        """Take a round's steps, and return their mean loss."""
        record, stage, began = self.record, self.stage, time.perf_counter()
        seeds = np.random.default_rng([self.settings.seed, self.number, record.steps])
        torch.manual_seed(int(seeds.integers(2**62)) + self.team.rank)
        self.network.train()
        total, taken = torch.zeros((), device=self.device), 0
        warm_up = min(WARM_UP_STEPS, 1 + self.limit // 10)
        for taken, batch in enumerate(itertools.islice(batches, self.round_steps), 1):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                loss = stage.loss(batch)
            loss.backward()
            loss, spent = self.pool(loss.detach())
            falling = 1.0 if self.average else max(0.0, 1 - max(record.steps / self.limit, spent))
            record.steps += 1
            done = max(record.steps / self.limit, spent)
            self.optimiser.step(min(max(record.steps / warm_up, spent / WARM_UP_TIME), 1.0) * falling)
            if self.average:
                self.average.update(record.steps, now=done >= 1 or taken == self.round_steps)
            if stage.after_step:
                stage.after_step(batch)
            total += loss
            if taken % LOSS_CHECK_STEPS == 0:
                self.check_finite(total)
                bar.advance(done)
            if done >= 1:
                record.stopped = "finished" if record.steps >= self.limit else "time"
                break
        self.check_finite(total)
        record.step_seconds += time.perf_counter() - began
        return float(total) / taken

    def check_finite(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise GoalrecError(
                f"The loss of the stage {self.record.name!r} stopped being finite by step {self.record.steps}. "
                f"Lower learning_rate (now {self.stage.schedule.learning_rate:g}), or look for extreme values."
            )

    def conclude_round(self, loss: float, bar: ProgressBar) -> None:
        record, score = self.record, None
        self.team.align(self.network)
        if self.validate and self.average:
            with self.average.applied():
                self.network.eval()
                score = self.team.agree(self.validate())
                self.network.train()  # It drops what it prepared for scoring, which makes room for the copy below.
                if all(score > point.score for point in record.curve if point.score is not None):
                    self.best = {name: value.detach().clone() for name, value in self.network.state_dict().items()}
                    record.best_step = record.steps
        else:
            record.best_step = record.steps
        record.seconds = time.perf_counter() - self.started
        epoch = record.steps / self.epoch_steps
        record.curve.append(Point(step=record.steps, epoch=epoch, seconds=record.seconds, loss=loss, score=score))
        if record.stopped is None and self.converged():
            record.stopped = "converged"
        bar.describe(f"epoch {epoch:.1f}, loss {loss:.3f}" + ("" if score is None else f", validation {score:.4f}"))
        if self.checkpoints:
            states = {"network": self.network.state_dict(), "optimiser": self.progress(), "best": self.best}
            self.checkpoints.save(self.number, record.model_dump(), states)

    def converged(self) -> bool:
        """Whether the latest `patience` validations gained too little over all those before."""
        schedule = self.stage.schedule
        scores = [point.score for point in self.record.curve if point.score is not None]
        if len(scores) <= schedule.patience:
            return False
        earlier = max(scores[: -schedule.patience])
        return max(scores[-schedule.patience :]) <= earlier + schedule.min_gain * abs(earlier)
