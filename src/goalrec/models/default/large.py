"""The default model at a size for those who would wait several times as long for a little more accuracy."""

from typing import Any

from goalrec.data.batches import TrainingSet
from goalrec.models.default.network import Goalrec


class LargeGoalrec(Goalrec):
    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        usual = super().suggest(data)
        return usual | {
            "width": usual["width"] * 3 // 2,
            "blocks": usual["blocks"] + 1,
            "heads": 3,
            "context": 2 * usual["context"],
            "negatives": 2 * usual["negatives"],
            "block_dropout": max(usual["block_dropout"], 0.15),
            "epochs": 2 * usual["epochs"],
            "patience": usual["patience"] + 1,
        }
