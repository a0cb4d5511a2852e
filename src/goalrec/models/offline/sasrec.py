"""SASRec: self-attentive sequential recommendation (Kang and McAuley, 2018)."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import Batch, TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.inference.scoring import Query, Scores
from goalrec.models.base import Network
from goalrec.models.offline.transformer import ItemTransformer, TransformerConfig, suggest_sizes, wanted_weights
from goalrec.nn.softmax import RivalSampler
from goalrec.nn.stage import Stage

EVENTS_READ = 10e6


class SasrecConfig(TransformerConfig):
    loss: Literal["softmax", "binary"] = "softmax"
    """`binary` is the paper's: cross-entropy of the target and of one random item."""


class Sasrec[Config: SasrecConfig](Network[Config]):
    """A causal transformer that predicts the next item at every position.

    Departure: the default loss is a softmax, with which published implementations score a third higher.
    """

    config_type: ClassVar[type[SasrecConfig]] = SasrecConfig
    activation: ClassVar[type[nn.Module]] = nn.ReLU

    def __init__(self, config: Config, schema: Schema) -> None:
        super().__init__(config, schema)
        self.encoder = ItemTransformer(config, schema.n_items, self.activation)

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        return suggest_sizes(data, EVENTS_READ)

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        states = self.encoder(query.window.items, query.window.positions, causal=True, last_only=True)
        return Scores(self.encoder.scores(states[:, -1]))

    def stages(self, data: TrainingSet) -> list[Stage]:
        rivals = RivalSampler(torch.from_numpy(data.counts + 1).to(self.device), self.config.negatives)

        def loss(batch: Batch[Tensor]) -> Tensor:
            states = self.encoder(batch.window.items, batch.window.positions, causal=True).flatten(0, 1)
            targets, weights = batch.targets.flatten(), wanted_weights(batch).flatten()
            if self.config.loss == "softmax":
                return self.encoder.loss(states, targets, weights, rivals())
            pair = torch.stack([targets, torch.randint_like(targets, self.schema.n_items)])
            own, other = (states * self.encoder.vectors(pair)).sum(2)
            return ((F.softplus(-own) + F.softplus(other)) * weights).sum() / weights.sum().clamp(min=1)

        return [Stage("next item", self.encoder.parameters(), self.config.batches(data), loss, self.config)]
