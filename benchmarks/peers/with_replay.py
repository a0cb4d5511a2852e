"""RePlay's SASRec, in bare steps on ready-made batches of sessions of like length: faster than its own pipeline."""

from collections.abc import Callable

import numpy as np
import torch
from contestant import Peer
from replay.data import FeatureHint, FeatureType
from replay.data.nn import TensorFeatureInfo, TensorSchema
from replay.nn.lightning.optimizer import OptimizerFactory
from replay.nn.loss import CESampled
from replay.nn.sequential import SasRec
from replay.nn.transform import UniformNegativeSamplingTransform


class Contestant(Peer):
    def train(self, go_on: Callable[[int], bool]) -> None:
        settings, padding = self.settings, self.n_items
        feature = TensorFeatureInfo(
            "item",
            is_seq=True,
            feature_type=FeatureType.CATEGORICAL,
            feature_hint=FeatureHint.ITEM_ID,
            embedding_dim=settings["width"],
            padding_value=padding,
            cardinality=self.n_items,
        )
        shape = settings["width"], 2, settings["blocks"], settings["length"], settings["dropout"]
        built = SasRec.from_params(TensorSchema([feature]), *shape)
        self.model = model = SasRec(built.body, CESampled(ignore_index=padding)) if settings["sampled"] else built
        optimiser = OptimizerFactory(learning_rate=settings["rate"]).create(model.parameters())
        draw = UniformNegativeSamplingTransform(self.n_items, settings["sampled"] or 1)
        starts = np.flatnonzero(np.diff(self.events["session"]))
        sessions = [
            items[-settings["length"] - 1 :].tolist() for items in np.split(self.events["item"].values, starts + 1)
        ]
        table, rng = self.padded([items for items in sessions if len(items) > 1]), np.random.default_rng(0)
        lengths = (table != padding).sum(1).numpy()
        while True:
            order = np.argsort(lengths + rng.random(len(lengths)))
            for start in rng.permutation(np.arange(0, len(order), settings["batch"])):
                rows = order[start : start + settings["batch"]]
                items = table[rows, -lengths[rows].max() :]
                read, targets = items[:, :-1], items[:, 1:, None]
                real = read != padding
                model.train()
                with self.precision():
                    negatives = draw({})["negative_labels"]
                    loss = model.forward_train({"item": read}, real, targets, negatives, real[..., None])["loss"]
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                if not go_on(int(real.sum())):
                    return

    def padded(self, sessions: list[list[int]]) -> torch.Tensor:
        width = max(map(len, sessions))
        return torch.tensor([[self.n_items] * (width - len(items)) + items for items in sessions])

    def scores(self, histories: list[list[int]]) -> torch.Tensor:
        if self.model.training:
            self.model.eval()
        items = self.padded(histories)
        return self.model({"item": items}, items != self.n_items)["logits"]
