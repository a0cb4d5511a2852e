"""PGPR: policy-guided path reasoning (Xian et al., 2019)."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from goalrec.data.batches import Batch, Batches, TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.data.windows import Window
from goalrec.errors import GoalrecError
from goalrec.inference.scoring import MASKED, Query, Scores
from goalrec.models.base import Network, NetworkConfig
from goalrec.models.offline.agents import event_signs
from goalrec.models.offline.graph import Edges, edges_of, facts_of, in_terms_of, interleave
from goalrec.models.offline.paths import STAY, Paths, Terrain, Walker
from goalrec.models.offline.transformer import rewarded, suggest_sizes
from goalrec.models.offline.translation import Translation
from goalrec.nn.softmax import RivalSampler
from goalrec.nn.stage import Stage

EVENTS_READ, MOST_EPOCHS = 6e6, 20
TRIPLES_PER_BATCH, PATHS_PER_BATCH, ROWS_PER_SEARCH = 256, 256, 16
UNREACHED = -100.0
"""Added to the log chance of an item that no path reached, so that it follows all those reached."""


class PgprConfig(NetworkConfig):
    width: int = Field(48, ge=1)
    hidden: tuple[PositiveInt, PositiveInt] = (128, 64)
    edges: int = Field(48, ge=1, le=1000)
    """Kept for each node of the graph."""
    beams: tuple[PositiveInt, PositiveInt, PositiveInt] = (10, 4, 8)
    """The paper's (25, 5, 1) ends on few distinct items here, as most paths take their last hop to the same one."""
    negatives: int = Field(0, ge=0)
    triple_weight: float = Field(0.3, ge=0)
    """Of the graph's triples in the embeddings' loss, against 1 for users' choices."""
    learning_rate: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.1, ge=0)
    walking_steps: int = Field(300, ge=1)
    walking_rate: float = Field(0.003, gt=0)
    path_discount: float = Field(0.99, gt=0, le=1)
    action_dropout: float = Field(0.5, ge=0, lt=1)
    entropy_weight: float = Field(0.01, ge=0)
    graph_sizes: tuple[int, int, int] = (0, 1, 0)
    """Entities, relations and the bytes of their names. The first fit measures them."""
    id_bytes: int = 0


class Pgpr(Network[PgprConfig]):
    """Walks three hops from the user, and ranks the items that a beam search reaches by their embedding score.

    Departures: the user is their history; each node's edges are pruned once, for all users; the policy scores a hop
    by its embeddings; items that no path reaches follow the others, with no reason.
    """

    config_type = PgprConfig
    exportable = False
    tails: Tensor
    relations: Tensor
    signs: Tensor
    names: Tensor
    walks: Tensor

    def __init__(self, config: PgprConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        (entities, relations, name_bytes), kinds = config.graph_sizes, len(schema.event_names)
        self.embeddings = Translation(entities, schema.n_items, relations, kinds, config.context, config.width)
        self.walker = Walker(config.width, config.hidden, config.context)
        self.register_buffer("tails", torch.full((entities + schema.n_items, config.edges), -1, dtype=torch.int32))
        self.register_buffer("relations", torch.zeros_like(self.tails))
        self.register_buffer("signs", torch.ones(kinds, dtype=torch.int64))
        # JSON, padded with spaces.
        self.register_buffer("names", torch.full((name_bytes + config.id_bytes,), ord(" "), dtype=torch.uint8))
        # Until the walker has trained, the embeddings are validated alone.
        self.register_buffer("walks", torch.zeros(1, dtype=torch.bool))

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        entities, relations, _ = facts_of(data)
        sizes = suggest_sizes(data, EVENTS_READ)
        graph_sizes = len(entities), len(relations), len(json.dumps([entities, relations, []]))
        shared = {name: sizes[name] for name in ("context", "negatives", "batch_size")}
        return shared | {"epochs": min(sizes["epochs"], MOST_EPOCHS), "graph_sizes": graph_sizes}

    @classmethod
    def measure(cls, data: TrainingSet) -> dict[str, Any]:
        return {"id_bytes": len(json.dumps(data.log.item_ids[: data.schema.n_items]))}

    def take_graph(self, data: TrainingSet) -> None:
        """A trained model keeps its entities and relations, and takes old and new edges in turn."""
        facts, n_items = facts_of(data), self.schema.n_items
        if earlier := self.names.cpu().numpy().tobytes().strip():
            entities, relations, _ = json.loads(earlier)
            facts = in_terms_of(facts, entities, relations, n_items)
        text = json.dumps([facts.entities, facts.relations, data.log.item_ids[:n_items]]).encode()
        if (len(facts.entities), len(facts.relations)) != self.config.graph_sizes[:2] or len(text) > len(self.names):
            raise GoalrecError("The setting graph_sizes follows from the log's graph. Leave it out.")
        self.names[: len(text)] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
        kept = Edges(self.tails.cpu().numpy(), self.relations.cpu().numpy())
        edges = interleave(edges_of(facts, data, self.config.edges), kept)
        for buffer, values in zip((self.tails, self.relations), edges, strict=True):
            buffer.copy_(torch.from_numpy(values))

    def stages(self, data: TrainingSet) -> list[Stage]:
        config, embeddings = self.config, self.embeddings
        self.take_graph(data)
        self.signs.copy_(event_signs(data.log))
        linked = self.tails >= 0
        triples = torch.stack([linked.nonzero()[:, 0], self.relations[linked], self.tails[linked]], 1)
        rivals = RivalSampler(torch.from_numpy(data.counts + 1).to(self.device), config.negatives)

        def embedding_loss(batch: Batch[Tensor]) -> Tensor:
            users, weights = embeddings.users(batch.window).flatten(0, 1), batch.weights * batch.labels["rewarded"]
            loss = embeddings.choice_loss(users, batch.targets.flatten(), weights.flatten(), rivals())
            if not len(triples):
                return loss
            drawn = triples[torch.randint(len(triples), (TRIPLES_PER_BATCH,))]
            return loss + config.triple_weight * embeddings.triple_loss(drawn)

        choices = Batches(data, config.context, config.batch_size, {"rewarded": rewarded(data.log)})
        walking = config.model_copy(update={"epochs": 1, "learning_rate": config.walking_rate, "weight_decay": 0})
        return [
            Stage("embeddings", embeddings.parameters(), choices, embedding_loss, config),
            Stage(
                "walking",
                self.walker.parameters(),
                Visitors(data, config.context, config.walking_steps),
                self.walking_loss,
                walking,
                stops_early=False,
                mixed_precision=False,
                after_step=self.start_walking,
            ),
        ]

    def start_walking(self, _: object) -> None:
        self.walks.fill_(True)

    def walking_loss(self, window: Window[Tensor]) -> Tensor:
        """A path that ends on a new item earns that item's score as a share of the best, both taken above the mean."""
        config, first_item = self.config, self.embeddings.first_item
        with torch.no_grad():
            self.embeddings.eval()
            terrain = self.terrain(window)
            scores = self.embeddings.item_scores(terrain.users)
            gains = (scores - scores.mean(1, keepdim=True)).relu_() * ~terrain.visited[:, first_item:]
            rewards = F.pad(gains / gains.amax(1, keepdim=True).clamp(min=1e-6), (first_item, 0))
        return self.walker.loss(terrain, rewards, config.path_discount, config.action_dropout, config.entropy_weight)

    def terrain(self, window: Window[Tensor]) -> Terrain:
        """For the last column of each row."""
        embeddings, n_nodes = self.embeddings, len(self.tails)
        known = embeddings.known(window.items)
        nodes = torch.where(known, window.items + embeddings.first_item, n_nodes)
        visited = torch.zeros(len(nodes), n_nodes + 1, dtype=torch.bool, device=nodes.device).scatter_(1, nodes, True)
        repeated = (nodes[:, :, None] == nodes[:, None]).triu(1).any(2)
        starts = torch.where(known & ~repeated & (self.signs[window.events] > 0), nodes, -1)
        vectors = embeddings.nodes.weight.detach(), F.pad(embeddings.relations.weight.detach(), (0, 0, 0, 1))
        users = embeddings.users(window, last_only=True)[:, 0]
        return Terrain(self.tails, self.relations, *vectors, users, starts, visited[:, :-1])

    def search(self, window: Window[Tensor]) -> Iterator[tuple[Paths, Tensor]]:
        """A few rows at a time: their paths, and the new item [rows, paths] that each ends on, or else `n_items`."""
        for part in zip(*(field.split(ROWS_PER_SEARCH) for field in window), strict=True):
            terrain = self.terrain(Window(*part))
            paths = self.walker.search(terrain, self.config.beams)
            ends = paths.nodes[..., -1]
            items, started = ends - self.embeddings.first_item, (terrain.starts >= 0).any(1, keepdim=True)
            sound = started & (paths.log_chances > MASKED / 2) & (items >= 0) & ~terrain.visited.gather(1, ends)
            yield paths, torch.where(sound, items, self.schema.n_items)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        scores = self.embeddings.item_scores(self.embeddings.users(query.window, last_only=True)[:, 0]).log_softmax(1)
        if not self.walks:
            return Scores(scores)
        reached = torch.cat([items for _, items in self.search(query.window)])
        penalties = scores.new_full((len(scores), self.schema.n_items + 1), UNREACHED).scatter_(1, reached, 0.0)
        return Scores(scores + penalties[:, :-1])

    def reasons(self, query: Query[Tensor]) -> list[list[list[str] | None]]:
        """For each asked item, its likeliest path: an item of the history, then a relation and a node for each hop."""
        found = []
        for paths, items in self.search(query.window):
            for nodes, relations, log_chances, ends in zip(*paths, items, strict=True):
                order = log_chances.argsort(stable=True)
                hops = zip(nodes[order].tolist(), relations[order].tolist(), strict=True)
                found.append(dict(zip(ends[order].tolist(), hops, strict=True)))
        return [
            [self.spell(*best[item]) if item in best and item < self.schema.n_items else None for item in asked]
            for best, asked in zip(found, query.asked.tolist(), strict=True)
        ]

    def spell(self, nodes: list[int], relations: list[int]) -> list[str]:
        node_names, relation_names = self.spellings
        hops = [(relation, node) for relation, node in zip(relations, nodes, strict=True) if relation != STAY]
        return [node_names[nodes[0]], *(name for by, to in hops for name in (relation_names[by], node_names[to]))]

    @cached_property
    def spellings(self) -> tuple[list[str], list[str]]:
        entities, relations, items = json.loads(self.names.cpu().numpy().tobytes())
        return entities + items, relations


class Visitors:
    """A source of `steps` batches of histories, each ending at a random event."""

    def __init__(self, data: TrainingSet, context: int, steps: int) -> None:
        self.data, self.context, self.steps = data, context, steps

    def __len__(self) -> int:
        return self.steps

    def __call__(self, rng: np.random.Generator) -> Iterator[Window[np.ndarray]]:
        log, back = self.data.log, np.arange(1 - self.context, 1)
        chances = log.influence.astype(float) * (log.steps > 0)
        for events in rng.choice(len(log), (self.steps, PATHS_PER_BATCH, 1), p=chances / chances.sum()):
            steps = (log.steps[events] + back).clip(0)  # Start tokens fill a short history up on the left.
            yield self.data.events.window(events + back, steps, (back - back[0])[None].repeat(len(events), 0))
