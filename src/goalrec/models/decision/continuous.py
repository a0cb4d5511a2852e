"""Networks from observations to continuous actions: both transformers, and a plain perceptron."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from goalrec.data.trajectories import Trajectories
from goalrec.models.decision.backbone import Backbone, BackboneConfig, Reading, Tokens
from goalrec.models.decision.cdt4rec import CausalBackbone, CausalConfig
from goalrec.models.decision.dt import InterleavedBackbone
from goalrec.nn.attention import visible
from goalrec.nn.stage import Schedule, to_tensors

CHECKING_EVERY, MOST_CHECKED = 4, 100_000


class Sizes(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    observation: PositiveInt
    action: PositiveInt
    objectives: PositiveInt

    @classmethod
    def of(cls, data: Trajectories) -> Sizes:
        return cls(
            observation=data.observations.shape[1], action=data.actions.shape[1], objectives=data.rewards.shape[1]
        )


class PolicyConfig(Schedule):
    context: int = Field(2, ge=1, le=1024)
    """K: the steps that an action depends on, the present one included. The paper found 2 best."""
    discount: float = Field(1.0, gt=0, le=1)
    batch_size: int = Field(128, ge=1)
    """Sub-trajectories in a batch."""
    updates: int = Field(3000, ge=1)
    clip: float | None = Field(1.0, gt=0)


class Steps[Array](NamedTuple):
    """[rows, K, ...] Sub-trajectories, padded on the right."""

    steps: Array
    returns: Array
    observations: Array
    actions: Array


class Lesson[Array](NamedTuple):
    seen: Steps[Array]
    rewards: Array
    real: Array
    """[rows, K] False in padding."""
    checking: Array
    """[rows, K] True in the episodes that the ceiling does not learn from."""


def lessons(data: Trajectories, returns: np.ndarray, starts: np.ndarray, context: int) -> Lesson[np.ndarray]:
    """The sub-trajectories that begin at the steps `starts`."""
    wanted, stops = starts[:, None] + np.arange(context), data.offsets[data.episodes[starts] + 1, None]
    rows = np.minimum(wanted, stops - 1)
    seen = Steps(data.steps[rows], returns[rows], data.observations[rows], data.actions[rows])
    return Lesson(seen, data.rewards[rows], wanted < stops, data.episodes[rows] % CHECKING_EVERY == 0)


@dataclass(frozen=True, eq=False)
class SubTrajectories:
    """Algorithm 1. Starting at a uniformly drawn step picks each trajectory in proportion to its length."""

    data: Trajectories
    config: PolicyConfig
    updates: int

    def __len__(self) -> int:
        return self.updates

    def __call__(self, rng: np.random.Generator) -> Iterator[Lesson[np.ndarray]]:
        returns = self.data.returns_to_go(self.config.discount)
        for _ in range(self.updates):
            starts = rng.integers(len(self.data), size=self.config.batch_size)
            yield lessons(self.data, returns, starts, self.config.context)


class Scaler(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def set(self, centre: np.ndarray, spread: np.ndarray) -> None:
        self.centre.copy_(torch.from_numpy(centre))
        self.spread.copy_(torch.from_numpy(np.where(spread > 1e-6, spread, 1)))

    def span(self, low: np.ndarray, high: np.ndarray) -> None:
        """Map this range to [-1, 1]."""
        self.set((low + high) / 2, (high - low) / 2)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread

    def restore(self, scaled: Tensor) -> Tensor:
        return scaled * self.spread + self.centre


class PolicyNetwork[Config: PolicyConfig](nn.Module):
    config_type: ClassVar[type[PolicyConfig]]
    reads_returns: ClassVar[bool]

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        self.observation_scale, self.action_scale = Scaler(sizes.observation), Scaler(sizes.action)
        self.return_scale, self.reward_scale = Scaler(sizes.objectives), Scaler(sizes.objectives)

    def measure(self, data: Trajectories) -> None:
        """Take the units of every input from `data`."""
        # Standardising would turn a rare one-hot bit into a huge number, so such columns keep their unit.
        binary = ((data.observations == 0) | (data.observations == 1)).all(0)
        centre, spread = data.observations.mean(0, dtype=float), data.observations.std(0, dtype=float)
        self.observation_scale.set(centre, np.where(binary, 1, spread))
        self.action_scale.span(*data.action_bounds)
        returns = data.returns_to_go(self.config.discount)
        self.return_scale.set(returns.mean(0, dtype=float), returns.std(0, dtype=float))
        # An expert's rewards may hardly vary. In units of that, the reward loss would swamp all else in fine-tuning.
        centre, spread = data.rewards.mean(0, dtype=float), data.rewards.std(0, dtype=float)
        self.reward_scale.set(centre, np.maximum(spread, np.abs(centre) / 4))

    def forward(self, seen: Steps[Tensor]) -> Reading:
        """The reading's `decision` is the action at each step, scaled to [-1, 1]."""
        raise NotImplementedError

    def within_reach(self, seen: Steps[Tensor]) -> Steps[Tensor]:
        """`seen`, with no return above the best that the data shows from its state."""
        return seen

    def loss(self, lesson: Lesson[Tensor]) -> Tensor:
        """Eq. 16, with a squared error in the place of Eq. 15's cross-entropy."""
        reading = self(lesson.seen)
        errors = (reading.decision - self.action_scale(lesson.seen.actions)).square().mean(-1)
        errors = errors + reading.reward_loss(self.reward_scale(lesson.rewards))
        return (errors * lesson.real).sum() / lesson.real.sum()


class DtConfig(PolicyConfig, BackboneConfig):
    expectile: float | None = Field(None, ge=0.5, lt=1)
    """How high among the returns from a state its ceiling lies; 0.5 is their mean. None learns no ceiling."""


class Ceiling(nn.Module):
    """About the best return that the data shows from each observation and step, by expectile regression."""

    margin: Tensor
    """How far it fell short on episodes that it had not learned from. With few episodes, it only memorises."""

    def __init__(self, config: DtConfig, sizes: Sizes) -> None:
        super().__init__()
        self.layers = _perceptron(sizes.observation + 1, config.width, config.width, sizes.objectives)
        self.register_buffer("margin", torch.zeros(sizes.objectives))

    def forward(self, observations: Tensor, steps: Tensor) -> Tensor:
        return self.layers(torch.cat([observations, steps[..., None].float().log1p()], -1))


class Cdt4RecConfig(DtConfig, CausalConfig):
    discount: float = Field(0.9, gt=0, le=1)
    expectile: float | None = Field(0.99, ge=0.5, lt=1)


class DtPolicy(PolicyNetwork[DtConfig]):
    config_type = DtConfig
    backbone_type: ClassVar[type[Backbone]] = InterleavedBackbone
    reads_returns = True

    def __init__(self, config: DtConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.returns, self.states, self.actions = (
            nn.Linear(size, config.width) for size in (sizes.objectives, sizes.observation, sizes.action)
        )
        self.backbone = self.backbone_type(config, sizes.objectives)
        self.output = nn.Linear(config.width, sizes.action)
        self.ceiling = Ceiling(config, sizes) if config.expectile else None

    def within_reach(self, seen: Steps[Tensor]) -> Steps[Tensor]:
        if self.ceiling is None:
            return seen
        ceiling = self.ceiling(self.observation_scale(seen.observations), seen.steps) + self.ceiling.margin
        return seen._replace(returns=torch.minimum(seen.returns, self.return_scale.restore(ceiling)))

    @torch.no_grad()
    def check_ceiling(self, data: Trajectories) -> None:
        if self.ceiling is not None and self.config.expectile is not None:
            starts = np.flatnonzero(data.episodes % CHECKING_EVERY == 0)[:MOST_CHECKED]
            seen = to_tensors(
                lessons(data, data.returns_to_go(self.config.discount), starts, 1).seen, torch.device("cpu")
            )
            self.ceiling.margin = self._above(self.ceiling, seen)[:, 0].quantile(self.config.expectile, 0).clamp(min=0)

    def _above(self, ceiling: Ceiling, seen: Steps[Tensor]) -> Tensor:
        return self.return_scale(seen.returns) - ceiling(self.observation_scale(seen.observations), seen.steps)

    def loss(self, lesson: Lesson[Tensor]) -> Tensor:
        loss = super().loss(lesson)
        if self.ceiling is None or self.config.expectile is None:
            return loss
        gaps = self._above(self.ceiling, lesson.seen)
        errors = torch.where(gaps > 0, self.config.expectile, 1 - self.config.expectile) * gaps.square()
        return loss + (errors.mean(-1) * (lesson.real & ~lesson.checking)).sum() / lesson.real.sum()

    def forward(self, seen: Steps[Tensor]) -> Reading:
        tokens = Tokens(
            self.returns(self.return_scale(seen.returns)),
            self.states(self.observation_scale(seen.observations)),
            self.actions(self.action_scale(seen.actions)),
        )
        positions = torch.arange(seen.steps.shape[1], device=seen.steps.device)[None]
        reading = self.backbone(tokens, seen.steps, visible(positions))
        return reading._replace(decision=self.output(reading.decision).tanh())


class Cdt4RecPolicy(DtPolicy):
    config_type = Cdt4RecConfig
    backbone_type = CausalBackbone


class PerceptronConfig(PolicyConfig):
    context: int = Field(1, ge=1, le=1)
    hidden: list[PositiveInt] = Field([128, 128], max_length=16)


class Perceptron(PolicyNetwork[PerceptronConfig]):
    """Behaviour cloning, and the actor of DDPG, SAC and TD3. It reads the present observation alone."""

    config_type = PerceptronConfig
    reads_returns = False

    def __init__(self, config: PerceptronConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.layers = _perceptron(sizes.observation, *config.hidden, sizes.action).append(nn.Tanh())

    def forward(self, seen: Steps[Tensor]) -> Reading:
        return Reading(self.layers(self.observation_scale(seen.observations)))


def _perceptron(*widths: int) -> nn.Sequential:
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])
