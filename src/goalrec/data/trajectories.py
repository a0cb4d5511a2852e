"""Episodes of continuous states and actions, as flat arrays and offsets, and their Parquet file."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from goalrec.data.goals import goals
from goalrec.data.windows import spans
from goalrec.errors import GoalrecError
from goalrec.files import replacing

VECTORS = ("observation", "action", "reward")
BOUNDS_KEY = b"goalrec.action_bounds"


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Whole episodes, each first step first. The reward of a step answers the action of that step."""

    offsets: np.ndarray
    """[episodes + 1] Episode e holds the steps `offsets[e]:offsets[e + 1]`."""
    observations: np.ndarray
    """[steps, observation size] float32, like the next two."""
    actions: np.ndarray
    """[steps, action size]"""
    rewards: np.ndarray
    """[steps, objectives]"""
    action_bounds: np.ndarray
    """[2, action size] The lowest and the highest action."""

    @classmethod
    def from_steps(
        cls,
        episodes: np.ndarray,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        action_bounds: np.ndarray | None = None,
    ) -> Trajectories:
        """Group steps by their `episodes` [steps], keeping their order. Bounds default to the actions' range."""
        if not len(episodes):
            raise GoalrecError("There are no steps. Collect at least one episode.")
        order = np.argsort(episodes, kind="stable")
        columns = []
        for name, values in zip(VECTORS, (observations, actions, rewards), strict=True):
            if len(values) != len(order):
                raise GoalrecError(f"There are {len(order)} steps but {len(values)} {name}s. Give one for each step.")
            column = np.asarray(values, np.float32).reshape(len(order), -1)
            if len(bad := np.flatnonzero(~np.isfinite(column).all(axis=1))):
                raise GoalrecError(f"The {name} in row {bad[0] + 1} is missing or not finite. Drop that episode.")
            columns.append(column[order])
        bounds = [columns[1].min(axis=0), columns[1].max(axis=0)] if action_bounds is None else action_bounds
        if np.shape(bounds) != (2, columns[1].shape[1]):
            raise GoalrecError("The action bounds do not fit the actions. Give a lowest and a highest action.")
        lengths = np.unique(episodes, return_counts=True)[1]
        return cls(
            np.concatenate([[0], np.cumsum(lengths)]),
            columns[0],
            columns[1],
            columns[2],
            np.asarray(bounds, np.float32),
        )

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"Trajectories({self.n_episodes:,} episodes, {len(self):,} steps)"

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """[episodes]"""
        return np.diff(self.offsets)

    @cached_property
    def episodes(self) -> np.ndarray:
        """[steps] The episode of each step."""
        return np.repeat(np.arange(self.n_episodes), self.lengths)

    @cached_property
    def steps(self) -> np.ndarray:
        """[steps] How many steps of its episode come before each step."""
        return np.arange(len(self)) - self.offsets[self.episodes]

    @property
    def returns(self) -> np.ndarray:
        """[episodes, objectives] The plain sum of each episode's rewards."""
        return np.add.reduceat(self.rewards, self.offsets[:-1], dtype=np.float64)

    def returns_to_go(self, discount: float) -> np.ndarray:
        """[steps, objectives] Each step's reward plus the discounted rewards after it (CDT4Rec Eq. 3)."""
        return goals(self, discount)  # type: ignore[arg-type]

    def take(self, episodes: np.ndarray) -> Trajectories:
        """The episodes with these numbers, in this order."""
        lengths = self.lengths[episodes]
        rows = spans(self.offsets[episodes], lengths)[1]
        return replace(
            self,
            offsets=np.concatenate([[0], np.cumsum(lengths)]),
            observations=self.observations[rows],
            actions=self.actions[rows],
            rewards=self.rewards[rows],
        )

    def followed_by(self, later: Trajectories) -> Trajectories:
        return replace(
            self,
            offsets=np.concatenate([self.offsets, later.offsets[1:] + len(self)]),
            observations=np.concatenate([self.observations, later.observations]),
            actions=np.concatenate([self.actions, later.actions]),
            rewards=np.concatenate([self.rewards, later.rewards]),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Parquet with one row a step: `episode`, and `observation`, `action` and `reward` as lists."""
        columns = {"episode": pa.array(self.episodes)}
        for name, values in zip(VECTORS, (self.observations, self.actions, self.rewards), strict=True):
            columns[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        table = pa.table(columns, metadata={BOUNDS_KEY: json.dumps(self.action_bounds.tolist())})
        with replacing(path) as scratch:
            pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trajectories:
        """Read what `save` wrote, or any Parquet file with its columns. One number may stand for a list of one."""
        if not Path(path).is_file():
            raise GoalrecError(f"{path} is not a file. `goalrec policy collect` writes trajectories.")
        try:
            table = pq.ParquetFile(path, page_checksum_verification=True).read()
        except pa.ArrowException, OSError:
            raise GoalrecError(f"{path} is damaged, or is not Parquet. Collect the trajectories again.") from None
        if missing := [name for name in ("episode", *VECTORS) if name not in table.column_names]:
            raise GoalrecError(f"{path} has no column {missing[0]!r}. It needs episode, {', '.join(VECTORS)}.")
        if table["episode"].null_count:
            raise GoalrecError(f"Some rows of {path} have no episode. Fill them in, or drop them.")
        if "step" in table.column_names:
            table = table.sort_by("step")
        bounds = (table.schema.metadata or {}).get(BOUNDS_KEY)
        observations, actions, rewards = (_matrix(table, name) for name in VECTORS)
        return cls.from_steps(
            table["episode"].to_numpy(), observations, actions, rewards, bounds and json.loads(bounds)
        )


def _matrix(table: pa.Table, name: str) -> np.ndarray:
    column = table[name]
    try:
        if not pa.types.is_nested(column.type):
            return column.cast(pa.float32(), safe=False).to_numpy()
        sizes = pc.unique(pc.list_value_length(column)).to_pylist() or [1]
        if len(sizes) == 1 and sizes[0]:
            return pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, sizes[0])
    except pa.ArrowException:
        pass
    raise GoalrecError(f"Every row of the column {name!r} must hold the same count of numbers.")
