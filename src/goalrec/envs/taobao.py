"""Virtual-Taobao (Shi et al., AAAI 2019): shop visitors simulated by three published networks.

An observation is 88 bits that describe the visitor, the clicks and the auxiliary draw of the last page, and the
number of pages shown. An action is 27 ranking weights. The reward is the clicks on a page of ten items.
"""

import os
import pickle
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import nn
from torch.nn import functional as F

from goalrec.envs.weights import read_weights
from goalrec.errors import GoalrecError

TRAITS = (8, 8, 11, 11, 11, 11, 2, 2, 3, 18, 3)
"""The sizes of the one-hot groups that describe a visitor."""
BITS, TRAIT_STARTS = sum(TRAITS), np.cumsum((0, *TRAITS[:-1]))[:, None]
NOISE, ACTIONS, PAGE_SIZE, AUXILIARY, MOST_PAGES = 128, 27, 10, 10, 100
CLICKS, PAGE = BITS, BITS + 2
"""Columns of an observation."""
LEAK = 0.01
FEWEST_FOR_ONEDNN, ROWS_IN_CACHE = 256, 1024
FETCH = "`goalrec datasets virtualtaobao` downloads the networks"

BEST_CONSTANT = np.array(
    [1, -1, 6, 0, 5, -3, 0, -2, -5, 5, 7, 5, -5, 6, -2, 2, -1, 3, 0, 5, 2, -3, 6, 3, 2, 2, -1], np.float32
) / np.float32(10)
"""One action that earns every click from every visitor. Gradient ascent through the click network finds it."""


class _Network:
    """One of the published perceptrons."""

    def __init__(self, path: Path, rows: int, *widths: int) -> None:
        if not path.is_file():
            raise GoalrecError(f"{path} does not exist. {FETCH}.")
        layers = nn.ModuleDict({str(2 * n): nn.Linear(*pair, device="meta") for n, pair in enumerate(pairwise(widths))})
        try:
            layers.load_state_dict(read_weights(path), assign=True)
        except pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError, MemoryError:
            raise GoalrecError(f"{path} is damaged, or is not that Virtual-Taobao network. {FETCH}.") from None
        self.layers = [[part.detach() for part in layer.parameters()] for layer in layers.values()]
        self.one_dnn = rows >= FEWEST_FOR_ONEDNN and hasattr(torch.ops.mkldnn, "_linear_pointwise")

    def __call__(self, inputs: np.ndarray) -> torch.Tensor:
        """[outputs, n] Visitors go on the last axis, since a softmax across a dozen adjacent numbers is slow."""
        if len(inputs) <= ROWS_IN_CACHE:
            return self._outputs(torch.from_numpy(inputs)).T.contiguous()
        return torch.cat([self._outputs(rows).T for rows in torch.from_numpy(inputs).split(ROWS_IN_CACHE)], 1)

    def _outputs(self, values: torch.Tensor) -> torch.Tensor:
        for number, (weight, bias) in enumerate(self.layers, 1):
            leak = LEAK if number < len(self.layers) else 1.0
            if self.one_dnn:
                # Twice as fast as F.linear on AMD processors. bfloat16 would not do, since logits reach 50,000.
                values = torch.ops.mkldnn._linear_pointwise(values, weight, bias, "leaky_relu", [leak], "")
            else:
                values = F.leaky_relu_(F.linear(values, weight, bias), leak)
        return values


@cache
def _running_sums(size: int) -> torch.Tensor:
    """A product with this gives all partial sums but the last, several times faster than `cumsum`."""
    return torch.ones(size - 1, size).tril()


def _draw(logits: torch.Tensor, sizes: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """[groups, n] One class from the softmax of each group of rows in `logits` [sum(sizes), n]."""
    chance = torch.from_numpy(random.random((len(sizes), logits.shape[1]), np.float32))
    groups = logits.split(sizes)
    below = (
        (_running_sums(len(group)) @ group.softmax(0)).le_(point) for group, point in zip(groups, chance, strict=True)
    )
    return torch.stack([passed.sum(0) for passed in below]).numpy().astype(np.int64)


class _Visitors:
    """The simulation behind both forms of the environment."""

    def __init__(self, weights: str | os.PathLike[str] | None, count: int) -> None:
        if weights is None:
            raise GoalrecError(f"Virtual-Taobao needs weights=FOLDER. {FETCH}.")
        folder, answers = Path(weights).expanduser(), PAGE_SIZE + 1 + AUXILIARY
        self.generator = _Network(folder / "generator_model.pt", count, NOISE, 128, BITS)
        self.patience = _Network(folder / "leave_model.pt", count, BITS, 128, 256, MOST_PAGES + 1)
        self.response = _Network(folder / "action_model.pt", count, BITS + 1 + ACTIONS, 128, 256, answers)
        self.count = count
        highest = np.array([1] * BITS + [PAGE_SIZE, AUXILIARY - 1, MOST_PAGES], np.float32)
        self.observation_space = Box(np.zeros_like(highest), highest)
        self.action_space = Box(-1, 1, (ACTIONS,), np.float32)

    def reset(self, random: np.random.Generator) -> None:
        self.observations, self.last_page = self._crowd(random)
        self.waiting = self.observations[:0], self.last_page[:0]

    def replace(self, slots: np.ndarray, random: np.random.Generator) -> None:
        """Newcomers are generated a whole crowd at a time and wait their turn, so every product has one shape."""
        observations, last_page = self.waiting
        if len(last_page) < len(slots):
            observations, last_page = map(np.concatenate, zip(self.waiting, self._crowd(random), strict=True))
        self.observations[slots], self.last_page[slots] = observations[: len(slots)], last_page[: len(slots)]
        self.waiting = observations[len(slots) :], last_page[len(slots) :]

    def _crowd(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """New visitors' first observations, and the pages that they will stay for."""
        traits = _draw(self.generator(random.random((self.count, NOISE), np.float32)), TRAITS, random)
        observations = np.zeros((self.count, BITS + 3), np.float32)
        observations[np.arange(self.count), traits + TRAIT_STARTS] = 1
        return observations, _draw(self.patience(observations[:, :BITS]), (MOST_PAGES + 1,), random)[0]

    def show_page(self, actions: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """[n] The clicks of each visitor, and whether they leave."""
        seen = self.observations
        actions = np.asarray(actions, np.float32)
        if actions.shape != (len(seen), ACTIONS) or not np.isfinite(actions).all():
            raise GoalrecError(f"An action is {ACTIONS} finite numbers, and each of {len(seen)} visitors needs one.")
        inputs = np.concatenate([seen[:, :BITS], seen[:, PAGE:], actions], axis=1)
        drawn = _draw(self.response(inputs), (PAGE_SIZE + 1, AUXILIARY), random)
        seen[:, CLICKS:PAGE] = drawn.T
        seen[:, PAGE] += 1
        return drawn[0].astype(np.float64), seen[:, PAGE] >= self.last_page


class VirtualTaobao(gymnasium.Env[np.ndarray, np.ndarray]):
    """One visitor an episode. `weights` is the folder that holds the three networks."""

    metadata = {"render_modes": [], "page_size": PAGE_SIZE}  # noqa: RUF012

    def __init__(self, weights: str | os.PathLike[str] | None = None) -> None:
        self._visitors = _Visitors(weights, 1)
        self.observation_space = self._visitors.observation_space
        self.action_space = self._visitors.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._visitors.reset(self.np_random)
        return self._visitors.observations[0].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        clicks, left = self._visitors.show_page(np.asarray(action)[None], self.np_random)
        return self._visitors.observations[0].copy(), float(clicks[0]), bool(left[0]), False, {}


class VirtualTaobaoVector(VectorEnv):
    """Many visitors at once. One who leaves is replaced in the same step, and last seen in `info["final_obs"]`."""

    metadata = {**VirtualTaobao.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, weights: str | os.PathLike[str] | None = None) -> None:
        self._visitors = _Visitors(weights, num_envs)
        self.num_envs = num_envs
        self.single_observation_space = self._visitors.observation_space
        self.single_action_space = self._visitors.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._visitors.reset(self.np_random)
        return self._visitors.observations.copy(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        clicks, left = self._visitors.show_page(actions, self.np_random)
        info = {}
        if left.any():
            info = {"final_obs": self._visitors.observations.copy(), "_final_obs": left}
            self._visitors.replace(np.flatnonzero(left), self.np_random)
        return self._visitors.observations.copy(), clicks, left, np.zeros_like(left), info
