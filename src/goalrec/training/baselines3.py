"""The bridge to Stable-Baselines3, which is an optional dependency."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from goalrec.envs.arena import Arena
from goalrec.errors import GoalrecError

try:
    import stable_baselines3
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import VecEnv
except ModuleNotFoundError:
    raise GoalrecError("DDPG, SAC and TD3 need Stable-Baselines3. Install the extra: pip install '.[rl]'") from None

if TYPE_CHECKING:
    from goalrec.training.experts import ExpertConfig

LARGEST_REPLAY = 1_000_000


class ScaledArena(VecEnv):
    """An arena in Stable-Baselines3's terms, with observations and rewards of about unit size."""

    def __init__(self, arena: Arena, units: np.ndarray, reward_unit: float, seed: int) -> None:
        self.arena, self.units, self.reward_unit = arena, units, reward_unit
        self.random = np.random.default_rng(seed)
        low, high = arena.action_bounds
        super().__init__(arena.copies, Box(-np.inf, np.inf, units.shape), Box(low, high))

    def reset(self) -> np.ndarray:
        return self.arena.reset(int(self.random.integers(2**31))) / self.units

    def step_async(self, actions: np.ndarray) -> None:
        self.outcome = self.arena.step(actions)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, ended, cut_short = self.outcome
        infos: list[dict[str, Any]] = [{} for _ in ended]
        for slot, last in cut_short.items():
            infos[slot] = {"TimeLimit.truncated": True, "terminal_observation": last / self.units}
        return observations / self.units, rewards.sum(1) / self.reward_unit, ended, infos

    def close(self) -> None:
        """The arena is its caller's to close."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[None]:
        """Only ever asked for the render mode."""
        return [None] * self.num_envs

    def _unavailable(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError("An arena's copies cannot be reached one by one.")

    set_attr = env_method = env_is_wrapped = _unavailable


def make_agent(algorithm: str, env: ScaledArena, plan: ExpertConfig, seed: int) -> Any:
    zeros = np.zeros(env.arena.action_bounds.shape[1])
    noise = {"action_noise": NormalActionNoise(zeros, zeros + plan.noise)}
    agent = getattr(stable_baselines3, algorithm.upper())(
        "MlpPolicy",
        env,
        learning_rate=plan.learning_rate,
        buffer_size=min(plan.steps + env.num_envs, LARGEST_REPLAY),
        learning_starts=min(plan.random_steps, plan.steps // 4),
        batch_size=plan.batch_size,
        gamma=plan.discount,
        gradient_steps=max(1, round(plan.updates * env.num_envs / plan.steps)),
        policy_kwargs={"net_arch": plan.hidden},
        seed=seed,
        device="cpu",
        **({"ent_coef": f"auto_{plan.entropy}"} if algorithm == "sac" else noise),
    )
    agent.set_logger(Logger(None, []))  # Its own would leave a temporary folder behind at every call of `learn`.
    return agent
