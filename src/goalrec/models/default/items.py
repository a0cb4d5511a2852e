"""Item vectors, shared by the encoder's input and the catalogue's scores."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.data.batches import TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.models.default.config import BackboneConfig
from goalrec.nn.tables import Table, look_up

ID_DROPOUT = 0.3


class Items(nn.Module):
    """An item's own vector plus the mean of its attributes'. An item with no events yet has only the latter."""

    counts: Tensor
    attributes: Tensor

    def __init__(self, config: BackboneConfig, schema: Schema) -> None:
        super().__init__()
        self.own = Table(schema.n_items, config.width, config.sparse)
        self.register_buffer("counts", torch.zeros(schema.n_items))
        self.described = Table(1 + schema.n_attributes, config.width, config.sparse) if schema.n_attributes else None
        if self.described:
            self.register_buffer(
                "attributes", torch.zeros(schema.n_items, schema.attributes_per_item, dtype=torch.int32)
            )

    def observe(self, data: TrainingSet) -> None:
        if data.head_start is None:
            self.counts.copy_(torch.from_numpy(data.counts))
        else:
            added = np.bincount(data.log.items, data.log.influence * data.fresh, len(self.counts))
            self.counts += torch.from_numpy(added * data.head_start).to(self.counts)
        if data.attributes is not None:
            self.attributes.copy_(torch.from_numpy(data.attributes + 1))

    def known(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Which codes are items of the catalogue, and the codes with item 0 in place of the others."""
        known = (codes >= 0) & (codes < len(self.counts))
        return known, torch.where(known, codes, 0)

    def forward(self, codes: Tensor) -> Tensor:
        """[..., width] The vectors of items of the catalogue."""
        vectors = self.own.rows(codes)
        if self.described is None:
            return vectors
        trusted = look_up(self.counts, codes) > 0
        if self.training:  # Or the attributes would never have to stand for an item on their own.
            trusted &= torch.rand(codes.shape, device=codes.device) >= ID_DROPOUT
        attributes = look_up(self.attributes, codes)
        present = attributes > 0
        shares = present / present.sum(-1, keepdim=True).clamp(min=1)
        if self.training:
            flat, weight = attributes.flatten(0, -2), self.described.weight
            mean = F.embedding_bag(
                flat, weight, mode="sum", sparse=self.described.sparse, per_sample_weights=shares.flatten(0, -2)
            ).view_as(vectors)
        else:
            mean = (self.described.rows(attributes) * shares[..., None]).sum(-2)
        return vectors * trusted[..., None] + mean

    def several(self, *codes: Tensor) -> list[Tensor]:
        """The vectors of each array of codes. One look-up has one gradient, where several would have to be joined."""
        parts = self(torch.cat([part.flatten() for part in codes])).split([part.numel() for part in codes])
        return [vectors.view(*part.shape, -1) for vectors, part in zip(parts, codes, strict=True)]

    def exposure(self) -> Tensor:
        """[n_items] Log popularity against that of a typical event's item. Below the median item it is nearly flat,
        so that discounting it does not lift rare items."""
        logs = (self.counts + self.counts[self.counts > 0].median()).log()
        return logs - (logs * self.counts).sum() / self.counts.sum()

    def prior(self, codes: Tensor) -> Tensor:
        """Each item's logit before anything is known of the visitor."""
        return look_up(self.counts, codes).add(0.5).log()
