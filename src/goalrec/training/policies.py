"""Learning a policy from trajectories, and going on with it in an environment (CDT4Rec, sections 3.5 and 4.3)."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field

from goalrec.data.trajectories import Trajectories
from goalrec.envs.arena import Arena
from goalrec.errors import GoalrecError, parse_options, unknown_name
from goalrec.evaluation.play import collect
from goalrec.inference.policy import Noisy
from goalrec.models.decision.continuous import DtPolicy, Lesson, Sizes, SubTrajectories
from goalrec.models.decision.policy import OFFLINE, LearnedPolicy
from goalrec.nn.stage import BatchSource, Schedule, Stage
from goalrec.training.settings import RunSettings
from goalrec.training.trainer import Trainer

ITEM_SETTINGS = frozenset(("epochs", "patience", "min_gain", "table_rate"))
"""Parts of every `Schedule` that a policy would ignore."""
Watch = Callable[[int, LearnedPolicy], None]
"""Called with the environment steps taken so far, and the policy as it then is."""


def fit_policy(
    data: Trajectories, model: str = "cdt4rec", *, config: Mapping[str, Any] | None = None, **run: Any
) -> LearnedPolicy:
    """Train `cdt4rec`, `dt` or `bc` offline. The policy asks for the best return in `data` that is within reach.

    `run` takes `seed`, `max_time`, `device`, `precision` and `progress`, as `fit` does.
    """
    if model not in OFFLINE:
        raise unknown_name("policy model", model, OFFLINE)
    for name in ITEM_SETTINGS.intersection(config or {}):
        raise GoalrecError(f"A policy has no setting {name!r}. Its training lasts for `updates` gradient steps.")
    kind, settings = OFFLINE[model], _run_settings(run)
    chosen = parse_options(kind.config_type, config or {}, f"setting of {model}")
    with settings.own_randomness():
        torch.manual_seed(settings.seed)
        network = kind(chosen, Sizes.of(data))
    network.measure(data)
    policy = LearnedPolicy(model, network)
    interrupted = _train(policy, "offline", SubTrajectories(data, chosen, chosen.updates), chosen, 1, settings)
    if isinstance(network, DtPolicy):
        network.check_ceiling(data)
    target = _best_return(policy, data) if kind.reads_returns else None
    return replace(policy, target=target, interrupted=interrupted, capped=kind.reads_returns)


def _run_settings(run: Mapping[str, Any]) -> RunSettings:
    if "checkpoint" in run:
        raise GoalrecError("Policies are trained without checkpoints. Ctrl-C keeps what has been learned.")
    return parse_options(RunSettings, run)


def _train(
    policy: LearnedPolicy, name: str, batches: BatchSource, schedule: Schedule, epochs: int, settings: RunSettings
) -> bool:
    """Whether Ctrl-C ended it."""
    trainer = Trainer(settings)
    network = policy.network.to(trainer.device)
    # By default float32: the products are too small for bfloat16 to repay its conversions.
    mixed = settings.precision == "bfloat16"
    stage = Stage(name, network.parameters(), batches, network.loss, schedule, stops_early=False, mixed_precision=mixed)
    with settings.own_randomness():
        trainer.run(network, stage, steps=epochs * len(batches), seconds=settings.max_time)
    network.cpu()
    return trainer.interrupted


def _best_return(policy: LearnedPolicy, data: Trajectories) -> np.ndarray:
    """[objectives] The return of the episode whose standardised returns have the largest sum."""
    returns = data.returns_to_go(policy.network.config.discount)[data.offsets[:-1]]
    return returns[(returns / policy.network.return_scale.spread.cpu().numpy()).sum(1).argmax()]


class FineTuning(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rounds: int = Field(10, ge=1)
    episodes: int = Field(200, ge=1)
    """Played in each round."""
    updates: int = Field(100, ge=1)
    """Gradient steps in each round."""
    noise: float = Field(0.2, ge=0)
    """The deviation of the exploration noise, as a share of half the action range."""
    buffer: int = Field(1000, ge=1)
    """Episodes to learn from. When there are more, the oldest go, and among offline ones the worst."""
    learning_rate: float = Field(0.001, gt=0)


def fine_tune(
    policy: LearnedPolicy,
    arena: Arena,
    data: Trajectories | None = None,
    *,
    config: Mapping[str, Any] | None = None,
    watch: Watch | None = None,
    **run: Any,
) -> LearnedPolicy:
    """A copy of `policy` that has gone on learning in `arena`, starting from the offline `data` if given.

    The paper gives no rule; this one is the Online Decision Transformer's (Zheng, Zhang and Grover, 2022), with
    Gaussian noise for exploration. Each round plays for the best return so far, and learns from the returns achieved.
    """
    if policy.target is None:
        raise GoalrecError(
            f"The policy {policy.name!r} reads no returns, so it cannot be fine-tuned. Use cdt4rec or dt."
        )
    plan, settings = parse_options(FineTuning, config or {}, "setting of fine-tuning"), _run_settings(run)
    if data is not None:
        policy.check_fits(Sizes.of(data))
    rounds = _Rounds(copy.deepcopy(policy), arena, data, plan, watch)
    schedule = policy.network.config.model_copy(update={"learning_rate": plan.learning_rate})
    interrupted = _train(rounds.policy, "online", rounds, schedule, plan.rounds, settings)
    if watch:
        watch(rounds.steps, rounds.policy)
    return replace(rounds.policy, interrupted=interrupted)


class _Rounds:
    """A source of batches whose every epoch begins by playing."""

    def __init__(
        self, policy: LearnedPolicy, arena: Arena, data: Trajectories | None, plan: FineTuning, watch: Watch | None
    ) -> None:
        self.policy, self.arena, self.plan, self.watch = policy, arena, plan, watch
        self.buffer, self.steps = data, 0
        if data is not None:
            merit = (data.returns / policy.network.return_scale.spread.numpy()).sum(1)
            self.buffer = data.take(np.argsort(merit, kind="stable")[-plan.buffer :])

    def __len__(self) -> int:
        return self.plan.updates

    def __call__(self, rng: np.random.Generator) -> Iterator[Lesson[np.ndarray]]:
        network, plan = self.policy.network, self.plan
        network.eval()
        if self.watch:
            self.watch(self.steps, self.policy)
        explorer = Noisy(self.policy, plan.noise, self.arena.action_bounds)
        played = collect(explorer, self.arena, plan.episodes, int(rng.integers(2**31)))
        network.train()
        self.steps += len(played)
        known = played if self.buffer is None else self.buffer.followed_by(played)
        self.buffer = known.take(np.arange(known.n_episodes)[-plan.buffer :])
        best, spread = _best_return(self.policy, played), network.return_scale.spread.cpu().numpy()
        if ((best - self.policy.target) / spread).sum() > 0:
            self.policy = replace(self.policy, target=best)
        return SubTrajectories(self.buffer, network.config, plan.updates)(rng)
