"""KGRL: knowledge-guided deep reinforcement learning (Chen et al., 2020)."""

import copy
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.envs.ratings import Episodes
from goalrec.inference.scoring import MASKED, Query, Scores
from goalrec.models.offline.agents import PACE, Agent, AgentConfig, Observation, Starts
from goalrec.models.offline.graph import edges_of, facts_of
from goalrec.nn.attention import Attention
from goalrec.nn.stage import Stage
from goalrec.nn.tables import Table

INPUT_SIZE = 3.0
"""Item vectors have a length of about 1, which is small for a layer's input."""


class KgrlConfig(AgentConfig):
    context: int = Field(16, ge=1, le=1024)
    edges: int = Field(12, ge=1, le=64)
    """Kept for each node of the graph."""
    nearness: float = Field(0.1, ge=0, lt=1)
    """A miss earns this to the power of its distance in the graph from a liked item, up to two edges."""
    noise: float = Field(0.7, ge=0)
    """The length of the exploration noise; an action has length 1."""
    replay_size: int = Field(50_000, ge=1)
    updates: int = Field(2, ge=1)
    """For each batch of episodes. Together they draw as many transitions as it added."""
    target_rate: float = Field(0.05, gt=0, le=1)
    discount: float = Field(0.3, gt=0, le=1)


class Transitions(NamedTuple):
    before: Tensor
    """[transitions, context] The latest liked items, padded on the left with -1."""
    item: Tensor
    reward: Tensor
    after: Tensor


class Neighbourhoods:
    """The graph as the critic and the reward read it. It serves only in training, and is not saved."""

    def __init__(self, data: TrainingSet, vectors: Tensor, edges: int) -> None:
        facts = facts_of(data)
        self.first_item = len(facts.entities)
        tails = torch.from_numpy(edges_of(facts, data, edges).tails).to(vectors.device)
        selves = torch.arange(len(tails), device=vectors.device)[:, None]
        self.near = torch.cat([selves, torch.where(tails < 0, selves, tails)], 1)
        """[nodes, 1 + edges] Each node, then its neighbours. It stands in for those that it lacks."""
        features = F.pad(vectors, (0, 0, self.first_item, 0))
        features[: self.first_item] = F.embedding_bag(self.near, features)[: self.first_item]
        self.smoothed = F.embedding_bag(self.near, features)
        """[nodes, width] The first layer's propagation, which is constant because the features are."""

    def distances(self, items: Tensor, liked: Tensor) -> Tensor:
        """[rows] The edges from each item to the nearest of its row's `liked` [rows, n_items]: 0, 1, 2 or infinity."""
        one = self.near[items + self.first_item]
        distances = torch.full(items.shape, torch.inf, device=items.device)
        for distance, nodes in ((2, self.near[one].flatten(1)), (1, one), (0, one[:, :1])):
            codes = nodes - self.first_item
            distances[(liked.gather(1, codes.clamp(min=0)) & (codes >= 0)).any(1)] = distance
        return distances


def recency(present: Tensor) -> Tensor:
    """[rows, columns] How many present columns follow each."""
    return present.long().sum(1, keepdim=True) - present.long().cumsum(1)


class Actor(nn.Module):
    """Self-attention over the liked items, pooled into an action: a direction in the space of item vectors."""

    def __init__(self, config: KgrlConfig) -> None:
        super().__init__()
        self.places, self.pooling = Table(config.context, config.width), Table(config.context, 1)
        self.attention = Attention(config.width, project=False)
        self.head = nn.Sequential(
            nn.Linear(config.width, config.hidden), nn.ReLU(), nn.Linear(config.hidden, config.width)
        )
        self.shortcut = nn.Linear(config.width, config.width, bias=False)

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        places, absent = recency(present).clamp(max=len(self.places.weight) - 1), (~present).float() * MASKED
        x = vectors + self.places.rows(places)
        shares = (PACE * self.pooling.rows(places)[..., 0] + absent).softmax(1) * present
        state = ((x + self.attention(x, absent[:, None, None])) * shares[..., None]).sum(1)
        return F.normalize(self.head(state) + self.shortcut(state), dim=1)


class Critic(nn.Module):
    """Q(s, a) = value(s) + slope(s)·a, from the liked items and a two-layer graph convolution around them."""

    def __init__(self, config: KgrlConfig) -> None:
        super().__init__()
        width = config.width
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.pooling = Table(config.context, 1)
        self.head = nn.Sequential(nn.Linear(2 * width, config.hidden), nn.ReLU(), nn.Linear(config.hidden, width + 1))
        self.shortcut = nn.Linear(2 * width, width + 1, bias=False)

    def forward(self, liked: Tensor, vectors: Tensor, graph: Neighbourhoods) -> tuple[Tensor, Tensor]:
        """The value [rows] and the slope [rows, width]. Only the subgraph around the batch's items is convolved."""
        items, cells = liked.clamp(min=0).unique(return_inverse=True)
        nodes, around = graph.near[items + graph.first_item].unique(return_inverse=True)
        first = self.first(graph.smoothed[nodes] * INPUT_SIZE).relu()
        known = torch.cat([vectors[items] * INPUT_SIZE, self.second(F.embedding_bag(around, first)).relu()], 1)
        shares = (PACE * self.pooling.weight.T + (liked < 0) * MASKED).softmax(1) * (liked >= 0)
        state = F.embedding_bag(cells, known, mode="sum", per_sample_weights=shares)
        output = self.head(state) + self.shortcut(state)
        return output[:, 0], output[:, 1:]


class Kgrl(Agent[KgrlConfig]):
    """DDPG. The actor's vector scores the items; the knowledge graph informs the critic and shapes the reward.

    No code was released, so this approximates the paper. The critic is linear in the action, and learns from the
    vector of the item shown, so the best action also ranks items by their value.
    """

    config_type = KgrlConfig
    items_shown = 6e5

    def __init__(self, config: KgrlConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.learner = nn.ModuleDict({"actor": Actor(config), "critic": Critic(config)})
        self.target = copy.deepcopy(self.learner).requires_grad_(False)

    def act(self, networks: nn.ModuleDict, liked: Tensor) -> Tensor:
        return networks["actor"](self.vectors[liked.clamp(min=0)] * INPUT_SIZE, liked >= 0)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        seen = self.observe_request(query.window)
        return Scores(self.act(self.learner, torch.where(seen.feedback > 0, seen.items, -1)) @ self.vectors.T)

    def stages(self, data: TrainingSet) -> list[Stage]:
        config = self.config
        self.study(data)
        graph = Neighbourhoods(data, self.vectors, config.edges)

        def loss(batch: Transitions) -> Tensor:
            with torch.no_grad():
                value, slope = self.target["critic"](batch.after, self.vectors, graph)
                wanted = batch.reward + config.discount * (value + (slope * self.act(self.target, batch.after)).sum(1))
            value, slope = self.learner["critic"](batch.before, self.vectors, graph)
            error = value + (slope * self.vectors[batch.item]).sum(1) - wanted
            return (error.square() - (slope.detach() * self.act(self.learner, batch.before)).sum(1)).mean()

        @torch.no_grad()
        def follow(_: Transitions) -> None:
            torch._foreach_lerp_([*self.target.parameters()], [*self.learner.parameters()], config.target_rate)

        replay, parameters = Replay(self, Starts(data, config), graph), self.learner.parameters()
        return [
            Stage(
                "policy", parameters, replay, loss, config, stops_early=False, mixed_precision=False, after_step=follow
            )
        ]

    @torch.no_grad()
    def play(self, episodes: Episodes, graph: Neighbourhoods) -> Transitions:
        config, device, turns = self.config, self.vectors.device, []
        before = latest_liked(self.observe(episodes, config.context))
        for _ in range(config.steps):
            action = self.act(self.learner, before)
            scores = (action + torch.randn_like(action) * config.noise / config.width**0.5) @ self.vectors.T
            allowed, answers = (torch.from_numpy(part).to(device) for part in (episodes.allowed, episodes.answers))
            items = scores.masked_fill_(~allowed, MASKED).argmax(1)
            rewards = config.nearness ** graph.distances(items, allowed & (answers > 0))
            episodes.step(items.cpu().numpy())
            liked = self.observe(episodes, 1).feedback > 0
            after = torch.where(liked, torch.cat([before[:, 1:], items[:, None]], 1), before)
            turns.append(Transitions(before, items, rewards, after))
            before = after
        return Transitions(*map(torch.cat, zip(*turns, strict=True)))


def latest_liked(seen: Observation) -> Tensor:
    """[rows, columns] The liked items in order, moved to the right, after -1."""
    liked = seen.feedback > 0
    return torch.where(liked, seen.items, -1).gather(1, liked.long().argsort(dim=1, stable=True))


class Replay:
    """A source of batches that plays episodes with the current actor, and draws from the latest transitions.

    They are visitors' histories, so they stay out of the network's state. A resumed run gathers them anew.
    """

    def __init__(self, agent: Kgrl, starts: Starts, graph: Neighbourhoods) -> None:
        self.agent, self.starts, self.graph, config = agent, starts, graph, agent.config
        self.kept: deque[Transitions] = deque(maxlen=-(-config.replay_size // (config.batch_size * config.steps)))

    def __len__(self) -> int:
        return len(self.starts) * self.agent.config.updates

    def __call__(self, rng: np.random.Generator) -> Iterator[Transitions]:
        config = self.agent.config
        for users, cuts in self.starts(rng):
            self.kept.append(self.agent.play(Episodes(self.starts.data.log, users, cuts, config.context), self.graph))
            pool = Transitions(*map(torch.cat, zip(*self.kept, strict=True)))
            size = -(-len(self.kept[-1].item) // config.updates)
            for drawn in torch.from_numpy(rng.integers(len(pool.item), size=(config.updates, size))):
                yield Transitions(*(part[drawn] for part in pool))
