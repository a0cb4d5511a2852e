"""One causal pass over a session, then: copy one of its items or pick a new one, and estimate what each would earn."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.data.windows import Window
from goalrec.inference.scoring import Factors, ItemTables, Query, window_of
from goalrec.models.default.blend import VOTERS, Blend, Votes
from goalrec.models.default.cold import expected_prior
from goalrec.models.default.config import GoalrecConfig, suggest_backbone
from goalrec.models.default.copying import Copying
from goalrec.models.default.encoder import Encoded, Encoder
from goalrec.models.default.items import Items
from goalrec.models.default.learning import declare_stages
from goalrec.models.default.rewards import Rewards, shrunk
from goalrec.models.factored import FactoredNetwork
from goalrec.nn.neighbours import Neighbours
from goalrec.nn.stage import Stage
from goalrec.nn.tables import look_up

REST_WEIGHT = 0.25
"""How much an item's effect on the rest of the session steers, against its own rewards. It is the less certain."""
RARER, LARGEST_DISCOUNT = 0.75, 1.3
ITEMS_AT_ONCE = 2**14


class Goalrec(FactoredNetwork[GoalrecConfig]):
    """docs/models.md describes the design. An item's score is

    log P(it comes next | history, goal) + sum over objectives of weight · log E[its reward | history].
    """

    config_type = GoalrecConfig
    steering = "reward"
    knobs: ClassVar = {"blend.emphasis": (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.75)}

    def __init__(self, config: GoalrecConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.items = Items(config, schema)
        self.encoder = Encoder(config, schema)
        self.neighbours = Neighbours(schema.n_items, config.neighbours)
        self.rewards = Rewards(config, schema)
        self.blend = Blend(schema)
        self._tables: ItemTables[Tensor] | None = None
        # An outcome is the logit of each reward output, then of each type of the next event.
        self.outcome_sizes = [self.rewards.outputs, len(schema.event_names)]
        self.outcome = nn.Linear(config.width, sum(self.outcome_sizes))
        self.copying = Copying(config.width, sum(self.outcome_sizes), config.context) if config.copying else None
        self.goal_gain, self.goal_shift = (nn.Linear(len(schema.objectives) + 1, config.width, False) for _ in range(2))
        for parameter in (*self.outcome.parameters(), self.goal_gain.weight, self.goal_shift.weight):
            nn.init.zeros_(parameter)

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        return suggest_backbone(data) | {"copying": data.log.has_repeats}

    def stages(self, data: TrainingSet) -> list[Stage]:
        return declare_stages(self, data)

    def encode(self, window: Window[Tensor]) -> Encoded:
        known, codes = self.items.known(window.items)
        return self.encoder(window, self.items(codes), known)

    def aimed(self, states: Tensor, goal: Tensor, guidance: Tensor) -> Tensor:
        """The states under MOGCSL's goal. They are linear in `guidance`, as classifier-free guidance is."""
        logs = (goal / self.rewards.sizes[: len(self.schema.objectives)] + 1).log()
        features = guidance * torch.cat([logs, torch.ones_like(logs[..., :1])], -1)
        gain, shift = self.goal_gain(features), self.goal_shift(features)
        return torch.addcmul(states + shift, gain, states)

    def traits(self, items: Tensor, vectors: Tensor | None = None) -> Tensor:
        """[..., rank] What the reward head knows of each item; zeros for an unknown one."""
        known, codes = self.items.known(items)
        vectors = self.items(codes) if vectors is None else vectors
        # Views are plentiful, so an item's vector knows what it is like long before its own rewards say so.
        traits = self.rewards.traits.rows(codes) + self.rewards.likeness(vectors)
        return shrunk(traits, look_up(self.rewards.tallies[:, 0], codes) * known)

    def full_traits(self, codes: Tensor, vectors: Tensor | None = None, lifts: Tensor | None = None) -> Tensor:
        """[..., rank + objectives + 1] Learned traits, counted lifts and a 1.

        The network never trains on the lifts, since each training event is counted in its own item's.
        """
        lifts = self.rewards.lifts(codes) if lifts is None else lifts
        return F.pad(torch.cat([self.traits(codes, vectors), lifts], -1), (0, 1), value=1)

    def tastes(self, window: Window[Tensor], encoded: Encoded) -> Tensor:
        known, codes = self.items.known(window.items)
        hints = shrunk(self.rewards.hints.rows(codes), look_up(self.items.counts, codes) * known)
        return self.rewards.tastes(encoded, hints)

    def factors(self, query: Query[Tensor] | Window[Tensor], tables: ItemTables[Tensor]) -> Factors[Tensor]:
        window, blend = window_of(query), self.blend
        known, codes = self.items.known(window.items)
        encoded = self.encoder(window, tables.vectors[codes], known, last_only=True)
        aimed = states = encoded.states
        if isinstance(query, Query):
            aimed = self.aimed(states, query.steer.goal[:, None], query.steer.guidance[:, None])
        base, types = self.outcome(states).split(self.outcome_sizes, 2)
        own = revisits = None
        if self.copying is None:
            opening = torch.zeros_like(states[:, 0, :1])
        else:
            keys = self.copying.key(encoded.memory)
            chances = blend.choice(self.copying(aimed, keys, encoded), encoded.latest).log_chances()[:, 0]
            revisits, own_types = self.copying.outcomes(states, keys, encoded.apart).split(self.outcome_sizes, 2)
            slots = chances + blend.emphasised(torch.cat([types + own_types, types], 1))
            own, opening = slots[:, :-1], slots[:, -1:]
        voted, votes = self._votes(encoded, known, codes, tables)
        offset = opening - (1 + votes.sum(1, keepdim=True)).log()
        plain = Factors(blend.sharpness * aimed[:, 0], voted, votes, offset, own=own)
        return self._steered(plain, query, encoded, base, revisits, tables) if isinstance(query, Query) else plain

    def _votes(self, encoded: Encoded, known: Tensor, codes: Tensor, tables: ItemTables[Tensor]) -> Votes:
        assert tables.neighbours is not None and tables.ballots is not None
        voters = codes[:, -VOTERS:]
        shares = self.blend.fading()[:, None][encoded.apart[:, -VOTERS:]] * known[..., None].float()[:, -VOTERS:]
        return Votes(tables.neighbours[voters].flatten(1), (tables.ballots[voters] * shares).flatten(1))

    def _steered(
        self,
        plain: Factors[Tensor],
        query: Query[Tensor],
        encoded: Encoded,
        base: Tensor,
        revisits: Tensor | None,
        tables: ItemTables[Tensor],
    ) -> Factors[Tensor]:
        """`plain` with the reward estimates and what they add to scores. `base` and `revisits` are the raw terms."""
        window, steer, blend, own = query.window, query.steer, self.blend, plain.own
        weights = torch.cat([steer.weights, REST_WEIGHT * steer.weights], 1)
        # [rows, outputs, traits] An item's calibrated effect on each log reward is linear in its row of `traits`.
        slopes = blend.slopes(self.tastes(window, encoded)[:, 0], self.rewards.mix.weight)
        is_known, asked = self.items.known(query.asked)
        effects = (tables.traits[asked][..., :-1] * is_known[..., None]) @ slopes.transpose(1, 2)
        if own is not None and revisits is not None:
            revisits = blend.revisit_slope * revisits
            # The state's own term of a log reward is the same for every item, so it is left out of the steering.
            own = own + (revisits @ weights[..., None])[..., 0]
            revisited = ((query.asked[:, :, None] == window.items[:, None]) & encoded.latest).float()
            effects = effects * (1 - revisited.sum(2, keepdim=True)) + revisited @ revisits
        estimates = self.rewards.expected(blend.base(base) + effects)[:, :, : len(self.schema.objectives)]
        taste = torch.cat([(weights[:, None] @ slopes)[:, 0], -self.exposure_discount(steer.weights)], 1)
        return plain._replace(taste=taste, own=own, estimates=estimates)

    def exposure_discount(self, weights: Tensor) -> Tensor:
        """[rows, 1] How much of an item's exposure to take off its score, growing with the weight on rarer objectives.

        A popular item is often next because it is often shown, which says little of what showing it would earn.
        """
        rates = (self.rewards.means / self.rewards.sizes)[: len(self.schema.objectives)]
        rarer = (rates < RARER * rates.max()).float()
        return (weights.clamp(min=0) * rarer).sum(1, keepdim=True).square().clamp(max=LARGEST_DISCOUNT)

    def train(self, mode: bool = True) -> Self:
        self._tables = None
        return super().train(mode)

    def tables(self) -> ItemTables[Tensor]:
        """Worked out once after each change of mode, which also makes them constants of a small catalogue's graph.

        An item's traits are its full ones, and last its exposure.
        """
        if self._tables is None:
            self._tables = self._item_tables()
        return self._tables

    @torch.no_grad()
    def _item_tables(self) -> ItemTables[Tensor]:
        """Filled a slice at a time, since the steps on the way would take as much memory again."""
        items, near, blend, exposure = self.items, self.neighbours, self.blend, self.items.exposure()
        codes = torch.arange(self.schema.n_items, device=exposure.device)
        lifts = self.rewards.lifts(codes)  # Once, since it sums over the catalogue.
        filled: list[Tensor] = []
        for part in codes.split(ITEMS_AT_ONCE):
            vectors = items(part)
            traits = torch.cat([self.full_traits(part, vectors, lifts[part]), exposure[part, None]], 1)
            slices = vectors, traits, blend.ballots(items.counts[part], near.together[part])
            filled = filled or [values.new_empty(len(codes), values.shape[1]) for values in slices]
            for table, values in zip(filled, slices, strict=True):
                table[part] = values
        return ItemTables(filled[0], blend.popularity * expected_prior(items), filled[1], near.codes, filled[2])
