"""PGPR's walk from a history through the graph: the policy at each hop, its training episodes and its beam search."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from goalrec.inference.scoring import MASKED
from goalrec.nn.tables import look_up

HOPS = 3
STAY = -1
"""The relation of a hop that stays where it is, and of the first one, from the user to an item of the history."""
FEWEST_TO_DROP = 5


@dataclass(frozen=True)
class Terrain:
    """The graph and its fixed embeddings, and the users who walk it."""

    tails: Tensor
    relations: Tensor
    """[nodes, edges] each; a tail of -1 is no edge."""
    node_vectors: Tensor
    relation_vectors: Tensor
    """[relations + 1, width] `STAY` is the last."""
    users: Tensor
    """[rows, width]"""
    starts: Tensor
    """[rows, columns] The nodes that a path may start from, oldest first, or -1."""
    visited: Tensor
    """[rows, nodes] The items of the history, to which no later hop leads."""


class Paths(NamedTuple):
    nodes: Tensor
    relations: Tensor
    """[rows, paths, hops so far] each: where each hop led, and by which relation."""
    log_chances: Tensor
    """[rows, paths] Below `MASKED / 2` for a path that took an edge that is not there."""

    @classmethod
    def at_users(cls, users: Tensor) -> Paths:
        nowhere = torch.zeros(len(users), 1, 0, dtype=torch.int64, device=users.device)
        return cls(nowhere, nowhere, users.new_zeros(len(users), 1))


class Options(NamedTuple):
    """[rows, paths, edges] each: the hops that each path may take next."""

    nodes: Tensor
    relations: Tensor
    logits: Tensor

    def extend(self, paths: Paths, chosen: Tensor) -> Paths:
        """Each path continued by each of its `chosen` [rows, paths, n] options."""

        def longer(earlier: Tensor, options: Tensor) -> Tensor:
            latest = options.gather(2, chosen).flatten(1)[..., None]
            return torch.cat([earlier.repeat_interleave(chosen.shape[2], 1), latest], 2)

        log_chances = paths.log_chances[..., None] + self.logits.log_softmax(2).gather(2, chosen)
        return Paths(longer(paths.nodes, self.nodes), longer(paths.relations, self.relations), log_chances.flatten(1))


class Walker(nn.Module):
    """An actor and a critic on the state (user, node, previous node, relation between them)."""

    def __init__(self, width: int, hidden: tuple[int, int], context: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4 * width + HOPS, hidden[0]), nn.ELU(), nn.Linear(*hidden), nn.ELU())
        self.actor, self.critic = nn.Linear(hidden[1], 2 * width + 1), nn.Linear(hidden[1], 1)
        self.ages = nn.Parameter(torch.zeros(context))

    def look(self, terrain: Terrain, paths: Paths) -> tuple[Options, Tensor]:
        """The next hops of each path, and its value [rows, paths]."""
        (_, n_paths, hop), vectors = paths.nodes.shape, terrain.node_vectors
        user = terrain.users[:, None].expand(-1, n_paths, -1)
        trail = [torch.zeros_like(user), user, *vectors[paths.nodes].unbind(2)]
        relation = terrain.relation_vectors[paths.relations[..., -1]] if hop else trail[0]
        clock = torch.eye(HOPS, device=user.device)[hop].expand(*user.shape[:2], -1)
        state = self.body(torch.cat([user, trail[-1], trail[-2], relation, clock], 2))
        to_node, to_relation, to_stay = self.actor(state).split(user.shape[2], 2)
        if hop:
            here = paths.nodes[..., -1]
            nodes = torch.cat([here[..., None], terrain.tails[here]], 2)
            relations = torch.cat([torch.full_like(nodes[..., :1], STAY), terrain.relations[here]], 2)
            closed = (nodes < 0) | terrain.visited.gather(1, nodes.clamp(min=0).flatten(1)).view_as(nodes)
            closed[..., 0] = False
            by_relation = torch.cat([to_relation @ terrain.relation_vectors[:-1].T, to_stay], 2)
            bias = by_relation.gather(2, relations % by_relation.shape[2])
        else:
            nodes = terrain.starts[:, None]
            relations, closed, bias = torch.full_like(nodes, STAY), nodes < 0, self.ages[-nodes.shape[2] :]
        nodes = nodes.clamp(min=0)
        logits = (look_up(vectors, nodes) * (to_node + user)[:, :, None]).sum(3) + bias
        return Options(nodes, relations, logits.masked_fill(closed, MASKED)), self.critic(state)[..., 0]

    def search(self, terrain: Terrain, beams: tuple[int, ...]) -> Paths:
        """Continue every path by its likeliest hops, as many as `beams` says for each hop."""
        paths = Paths.at_users(terrain.users)
        for width in beams:
            options = self.look(terrain, paths)[0]
            paths = options.extend(paths, options.logits.topk(min(width, options.logits.shape[2]), 2).indices)
        return paths

    def loss(self, terrain: Terrain, rewards: Tensor, discount: float, dropout: float, entropy_weight: float) -> Tensor:
        """REINFORCE with the critic as a baseline, on one sampled path a user. It earns its last node's `rewards`."""
        paths, turns = Paths.at_users(terrain.users), []
        for _ in range(HOPS):
            options, value = self.look(terrain, paths)
            # Action dropout, for variety. One random open hop is always kept.
            draws = torch.rand_like(options.logits) * (options.logits > MASKED / 2)
            many = (draws > 0).sum(2, keepdim=True) >= FEWEST_TO_DROP
            dropped = many & (draws < draws.amax(2, keepdim=True).clamp(max=dropout))
            options = options._replace(logits=options.logits.masked_fill(dropped, MASKED))
            logs = options.logits.log_softmax(2)
            chosen = torch.multinomial(logs[:, 0].detach().exp(), 1)[:, None]
            paths = options.extend(paths, chosen)
            turns.append((logs.gather(2, chosen)[..., 0], -(logs.exp() * logs).sum(2), value))
        log_chances, entropies, values = (torch.cat(part, 1) for part in zip(*turns, strict=True))
        waits = torch.arange(HOPS - 1, -1, -1, device=rewards.device)
        advantages = rewards.gather(1, paths.nodes[..., -1]) * discount**waits - values
        losses = advantages.square() - advantages.detach() * log_chances - entropy_weight * entropies
        return (losses * (terrain.starts >= 0).any(1, keepdim=True)).mean()
