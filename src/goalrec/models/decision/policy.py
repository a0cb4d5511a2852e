"""A trained network as a `Policy`, and its file."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from goalrec.data.trajectories import Trajectories
from goalrec.errors import GoalrecError, parse_options, unknown_name
from goalrec.inference.archive import read_archive, write_archive
from goalrec.inference.policy import History, Policy
from goalrec.models.decision.backbone import Reading
from goalrec.models.decision.continuous import Cdt4RecPolicy, DtPolicy, Perceptron, PolicyNetwork, Sizes, Steps
from goalrec.nn.stage import to_tensors

OFFLINE: dict[str, type[PolicyNetwork[Any]]] = {"cdt4rec": Cdt4RecPolicy, "dt": DtPolicy, "bc": Perceptron}
EXPERTS = ("ddpg", "sac", "td3")
NETWORKS: dict[str, type[PolicyNetwork[Any]]] = OFFLINE | dict.fromkeys(EXPERTS, Perceptron)
FORMAT_VERSION = 2
WEIGHTS = "weights.safetensors"
ROWS_PER_CHUNK = 4096


class PolicyManifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    config: dict[str, Any]
    sizes: Sizes
    target: list[float] | None
    capped: bool = False


@dataclass(frozen=True, eq=False)
class LearnedPolicy(Policy):
    name: str
    network: PolicyNetwork[Any]
    target: np.ndarray | None = None
    """[objectives] The return that it asks for, discounted as its config says. None if it reads no returns."""
    interrupted: bool = False
    """Whether Ctrl-C ended its training early."""
    capped: bool = False
    """Whether it asks for less than `target` in states from which its data never earned that much."""

    def __repr__(self) -> str:
        return f"LearnedPolicy({self.name!r}, target={self.target})"

    @property
    def context(self) -> int:
        return self.network.config.context

    def aiming_at(self, target: ArrayLike) -> LearnedPolicy:
        """The same network, asking for exactly this return."""
        if self.target is None:
            raise GoalrecError(f"The policy {self.name!r} reads no returns, so it takes no target. cdt4rec and dt do.")
        wanted = np.ravel(np.asarray(target, float))
        if wanted.shape != self.target.shape or not (np.abs(wanted) < 1e30).all():
            raise GoalrecError(f"The target needs one finite number for each of {len(self.target)} objectives.")
        return replace(self, target=wanted.astype(np.float32), capped=False)

    def start(self) -> Episode:
        """Begin one episode in a loop of your own."""
        return Episode(self)

    def act(self, history: History, random: np.random.Generator) -> np.ndarray:
        steps, observations, actions, earned = history.window(self.context)
        self.check_fits(Sizes(observation=observations.shape[2], action=actions.shape[2], objectives=earned.shape[2]))
        returns = np.zeros_like(earned) + (0 if self.target is None else self.target)
        # A plain return is used up as rewards arrive. A discounted one is a rate, and stays: inverting Eq. 3 would
        # multiply any gap between the target and the rewards by 1/γ at every step.
        if self.network.config.discount == 1:
            returns -= earned
        decisions = self._read(Steps(steps, returns, observations, actions), self.capped).decision
        now = torch.arange(len(steps)), torch.from_numpy(history.steps - steps[:, 0])
        return self.network.action_scale.restore(decisions[now]).cpu().numpy()

    def estimate_rewards(self, data: Trajectories) -> np.ndarray:
        """[steps, objectives] N_e's estimate for each logged action. It is given no reward and no return."""
        self.check_fits(Sizes.of(data))
        estimates = []
        for last in np.array_split(np.arange(len(data)), -(-len(data) * self.context // ROWS_PER_CHUNK)):
            column = np.minimum(data.steps[last], self.context - 1)
            rows = np.minimum((last - column)[:, None] + np.arange(self.context), last[:, None])
            seen = Steps(
                data.steps[rows], np.zeros_like(data.rewards[rows]), data.observations[rows], data.actions[rows]
            )
            if (reward := self._read(seen).reward) is None:
                raise GoalrecError("Only cdt4rec, with its causal layer, estimates rewards.")
            estimates.append(self.network.reward_scale.restore(reward).cpu().numpy()[np.arange(len(last)), column])
        return np.concatenate(estimates)

    def check_fits(self, sizes: Sizes) -> None:
        if sizes != self.network.sizes:
            raise GoalrecError(
                f"The policy was trained on the sizes {self.network.sizes}, but is given {sizes}. "
                "Use the environment that it learned from."
            )

    @torch.no_grad()
    def _read(self, seen: Steps[np.ndarray], capped: bool = False) -> Reading:
        tensors = to_tensors(seen, self.network.action_scale.centre.device)
        return self.network(self.network.within_reach(tensors) if capped else tensors)

    def save(self, path: str | os.PathLike[str]) -> None:
        network, target = self.network, None if self.target is None else self.target.tolist()
        manifest = PolicyManifest(
            model=self.name, config=network.config.model_dump(), sizes=network.sizes, target=target, capped=self.capped
        )
        weights = safetensors.torch.save(network.state_dict())
        write_archive(path, "policy", FORMAT_VERSION, manifest.model_dump(mode="json"), {WEIGHTS: weights})


def load_policy(path: str | os.PathLike[str]) -> LearnedPolicy:
    fields, members = read_archive(path, "policy", FORMAT_VERSION)
    manifest = parse_options(PolicyManifest, fields, f"entry in the manifest of {path}")
    if manifest.model not in NETWORKS:
        raise unknown_name("policy", manifest.model, NETWORKS)
    kind = NETWORKS[manifest.model]
    config = ({"expectile": None} if kind.reads_returns else {}) | manifest.config  # Format 1 has no ceiling.
    with torch.random.fork_rng(devices=[]):
        network = kind(parse_options(kind.config_type, config, f"setting in {path}"), manifest.sizes)
    try:
        network.load_state_dict(safetensors.torch.load(members[WEIGHTS]))
    except KeyError, RuntimeError:
        raise GoalrecError(f"{path} is damaged: its weights do not fit its settings. Copy it again.") from None
    target = None if manifest.target is None else np.array(manifest.target, np.float32)
    return LearnedPolicy(manifest.model, network.eval(), target, capped=manifest.capped)


class Episode:
    """Keeps one episode's history for a policy."""

    def __init__(self, policy: LearnedPolicy) -> None:
        self._policy, self._random = policy, np.random.default_rng(0)
        self._history: History | None = None

    def act(self, observation: np.ndarray, reward: float | np.ndarray | None = None) -> np.ndarray:
        """The action for `observation`. From the second call on, `reward` is what the last action earned."""
        sizes = self._policy.network.sizes
        seen = _finite_row("observation", observation, sizes.observation)
        if self._history is None:
            self._history = History.start(seen, self._policy.context, sizes.action, sizes.objectives)
        else:
            earned = _finite_row("last action's reward", reward, sizes.objectives)
            self._history.advance(self._action, earned, seen, np.zeros(1, bool))
        self._action: np.ndarray = self._policy.act(self._history, self._random)
        return self._action[0].copy()


def _finite_row(name: str, values: object, size: int) -> np.ndarray:
    row = np.asarray(values, np.float32).reshape(1, -1)
    if row.size != size or not np.isfinite(row).all():
        raise GoalrecError(f"Give the {name} as finite numbers, {size} of them.")
    return row
