"""TPGR: tree-structured policy gradient recommendation (Chen et al., 2019)."""

import math
from typing import Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.envs.ratings import Episodes
from goalrec.inference.scoring import MASKED, Query, Scores
from goalrec.models.offline.agents import Agent, AgentConfig, Observation, Starts
from goalrec.models.offline.tree import hang_items
from goalrec.nn.stage import Stage

FEATURE_SIZE = 0.3
"""Small features keep one step from moving a policy far."""
CLOSED = -50.0
"""Added to the logit of a place in the tree that is free, or whose item is in the history."""


class TpgrConfig(AgentConfig):
    depth: int = Field(2, ge=2, le=20)
    """How many choices lead to an item."""
    tree_items: int = Field(1, ge=1)
    """The catalogue size that the tree was shaped for. Later items lengthen its lowest nodes."""
    entropy_weight: float = Field(0.1, ge=0)
    learning_rate: float = Field(0.03, gt=0)
    discount: float = Field(0.3, gt=0, le=1)

    @property
    def branching(self) -> int:
        return max(2, math.ceil(self.tree_items ** (1 / self.depth)))


class Memory(NamedTuple):
    """[rows, ...] What the recurrent unit keeps of the items so far."""

    cell: Tensor
    output: Tensor
    counts: Tensor
    """Of liked items, of disliked ones, and of each since the latest of the other kind."""


class Sru(nn.Module):
    """A simple recurrent unit. Its gates read only the input, so a whole history takes one pass and no loop."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * width + 2, 4 * hidden)
        # Memories of many lengths from the start.
        self.register_buffer("holding", torch.linspace(0, 4, hidden))

    def forward(self, vectors: Tensor, feedback: Tensor, memory: Memory | None = None) -> Memory:
        """The memory after the items `vectors` [rows, columns, width], with their `feedback` [rows, columns]."""
        kinds = torch.stack([feedback > 0, feedback < 0], 2).float()
        present = kinds.sum(2, keepdim=True)
        inputs = torch.cat([vectors * kinds[..., :1], vectors * kinds[..., 1:], kinds], 2)
        forget, reset, update, skip = self.gates(inputs).chunk(4, 2)
        log_kept = -F.softplus(-forget - self.holding) * present
        cell = ((1 - log_kept.exp()) * update * _later(log_kept).exp()).sum(1)
        latest = present * (_later(present) == 0)
        runs = (kinds * (_later(kinds.flip(2)) == 0)).sum(1)
        counts = torch.cat([kinds.sum(1), runs], 1)
        if memory is not None:
            cell = cell + memory.cell * log_kept.sum(1).exp()
            unbroken = (counts[:, :2].flip(1) == 0).float()
            counts = counts + memory.counts * torch.cat([torch.ones_like(unbroken), unbroken], 1)
        gate = (reset * latest).sum(1).sigmoid()
        output = gate * cell.tanh() + (1 - gate) * (skip * latest).sum(1)
        return Memory(cell, output if memory is None else torch.where(latest.sum(1) > 0, output, memory.output), counts)


def _later(values: Tensor) -> Tensor:
    """For each column, the sum over the columns after it."""
    return values.sum(1, keepdim=True) - values.cumsum(1)


def _own_products(state: Tensor, policy: Tensor, nodes: Tensor) -> Tensor:
    """Each row of `state` times the matrix `policy[node]`, without copying those matrices."""
    rows = nodes[:, None] * state.shape[1] + torch.arange(state.shape[1], device=nodes.device)
    return F.embedding_bag(rows, policy.flatten(0, 1), mode="sum", per_sample_weights=state)


class Tpgr(Agent[TpgrConfig]):
    """Chooses an item by walking down a balanced tree, with a softmax policy at each node; trained by REINFORCE.

    Departures: the nodes share one hidden layer; the recurrent unit learns with the policy, with no pretraining; a
    learned baseline and an entropy bonus steady the gradient.
    """

    config_type = TpgrConfig
    items_shown = 1.5e6
    leaves: Tensor
    places: Tensor

    def __init__(self, config: TpgrConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        nodes = [config.branching**level for level in range(config.depth)]
        children = [config.branching] * (config.depth - 1) + [math.ceil(schema.n_items / nodes[-1])]
        self.sru = Sru(config.width, config.hidden)
        self.trunk = nn.Sequential(nn.Linear(2 * config.hidden + 4, config.hidden), nn.LayerNorm(config.hidden))
        self.baseline = nn.Linear(config.hidden + 1, 1)
        # For each level, [nodes, hidden + 1, children]: the last feature of a state is 1, for a bias.
        self.policies = nn.ParameterList(
            torch.zeros(count, config.hidden + 1, width) for count, width in zip(nodes, children, strict=True)
        )
        self.register_buffer("leaves", torch.full((nodes[-1], children[-1]), -1))
        self.register_buffer("places", torch.zeros(schema.n_items, dtype=torch.int64))

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        return super().suggest(data) | {"tree_items": data.schema.n_items}

    def remember(self, seen: Observation, memory: Memory | None = None) -> Memory:
        return self.sru(self.vectors[seen.items] * self.config.width**0.5, seen.feedback, memory)

    def state(self, memory: Memory) -> Tensor:
        """[rows, hidden + 1]"""
        features = self.trunk(torch.cat([memory.output, memory.cell, memory.counts.log1p()], 1))
        return torch.cat([features * FEATURE_SIZE, torch.ones_like(features[:, :1])], 1)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        """An item's score is the log of the product of the chances along its path. As in training, none repeats."""
        seen = self.observe_request(query.window)
        state = self.state(self.remember(seen))
        paths = torch.zeros_like(state[:, :1])
        for level, policy in enumerate(self.policies, 1):
            logits = state @ policy.transpose(0, 1).flatten(1)
            if level == self.config.depth:
                # Skipped columns close a spare place at the end.
                closed = F.pad((self.leaves.flatten() < 0) + torch.zeros_like(logits), (0, 1))
                cells = torch.where(seen.feedback != 0, self.places[seen.items], self.leaves.numel())
                logits = logits + CLOSED * closed.scatter(1, cells, torch.ones_like(cells).float())[:, :-1]
            paths = (paths[:, :, None] + logits.reshape(-1, policy.shape[0], policy.shape[2]).log_softmax(2)).flatten(1)
        return Scores(paths.index_select(1, self.places))

    def choose(self, state: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[rows] each: a sampled item, its log chance, and the entropy on its path. Only that path is computed."""
        nodes = torch.zeros(len(state), dtype=torch.int64, device=state.device)
        log_chance = entropy = state.new_zeros(len(state))
        for level, policy in enumerate(self.policies, 1):
            logits = state @ policy[0] if level == 1 else _own_products(state, policy, nodes)
            if level == self.config.depth:
                items = self.leaves[nodes]
                logits = logits.masked_fill((items < 0) | ~allowed.gather(1, items.clamp(min=0)), MASKED)
            logs = logits.log_softmax(1)
            child = torch.multinomial(logs.detach().exp(), 1)
            log_chance, entropy = log_chance + logs.gather(1, child)[:, 0], entropy - (logs.exp() * logs).sum(1)
            nodes = nodes * policy.shape[2] + child[:, 0]
        return self.leaves.flatten()[nodes], log_chance, entropy

    def stages(self, data: TrainingSet) -> list[Stage]:
        config = self.config
        self.study(data)
        leaves = hang_items(self.leaves.cpu().numpy(), self.vectors.cpu().numpy(), config.branching, config.depth - 1)
        self.leaves.copy_(torch.from_numpy(leaves))
        self.places.copy_(self.leaves.flatten().argsort()[-self.schema.n_items :])

        def loss(starts: tuple[Tensor, Tensor]) -> Tensor:
            users, cuts = (part.cpu().numpy() for part in starts)
            return self.reinforce(Episodes(data.log, users, cuts, config.context))

        source = Starts(data, config)
        return [Stage("policy", self.parameters(), source, loss, config, stops_early=False, mixed_precision=False)]

    def reinforce(self, episodes: Episodes) -> Tensor:
        """Play the episodes with the current policy, and return the loss whose gradient is REINFORCE's."""
        config, turns = self.config, []
        memory = self.remember(self.observe(episodes, config.context))
        for _ in range(config.steps):
            state = self.state(memory)
            items, log_chance, entropy = self.choose(state, torch.from_numpy(episodes.allowed).to(state.device))
            reward = torch.from_numpy(episodes.step(items.cpu().numpy())).to(state.device)
            turns.append((reward, log_chance, entropy, self.baseline(state)[:, 0]))
            memory = self.remember(self.observe(episodes, 1), memory)
        rewards, log_chances, entropies, baselines = (torch.stack(part) for part in zip(*turns, strict=True))
        ahead = torch.arange(config.steps, device=rewards.device)
        advantages = (config.discount ** (ahead - ahead[:, None]).clamp(min=0)).triu() @ rewards - baselines
        # Scaled by the mean reward, the entropy bonus weighs the same in sparse logs as in dense ones.
        bonus = config.entropy_weight * rewards.mean() * entropies
        return (advantages.square() / 2 - advantages.detach() * log_chances - bonus).mean()
