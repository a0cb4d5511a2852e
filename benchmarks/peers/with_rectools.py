"""RecTools' SASRec, with or without the LiGR blocks of eSASRec, through its own `fit` and `recommend`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from contestant import K, Peer
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.ligr import LiGRLayers

RUNNING = {}
"""The callback of the run. RecTools copies its trainer and names its maker, so neither can hold it."""


def after_step(trainer: Trainer, module: object, outputs: object, batch: dict, number: int) -> None:
    trainer.should_stop = not RUNNING["go_on"](int((batch["y"] != 0).sum()))
    module.train()


def make_trainer(bfloat16: bool) -> Trainer:
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"), False)
    precision = "bf16-mixed" if bfloat16 else "32-true"
    return Trainer(
        max_epochs=-1, precision=precision, callbacks=[LambdaCallback(on_train_batch_end=after_step)], **quiet
    )


def dataset(sessions: np.ndarray, items: np.ndarray) -> Dataset:
    order = pd.to_datetime(np.arange(len(items)), unit="s")
    columns = {Columns.User: sessions, Columns.Item: items, Columns.Weight: 1.0, Columns.Datetime: order}
    return Dataset.construct(pd.DataFrame(columns))


class Contestant(Peer):
    def train(self, go_on: Callable[[int], bool]) -> None:
        settings, RUNNING["go_on"] = self.settings, go_on
        self.model = SASRecModel(
            n_blocks=settings["blocks"],
            n_heads=2,
            n_factors=settings["width"],
            dropout_rate=settings["dropout"],
            session_max_len=settings["length"],
            loss="sampled_softmax" if settings["sampled"] else "softmax",
            n_negatives=settings["sampled"] or 1,
            lr=settings["rate"],
            batch_size=settings["batch"],
            get_trainer_func=make_trainer,
            get_trainer_func_kwargs={"bfloat16": settings["bfloat16"]},
            **({"transformer_layers_type": LiGRLayers} if settings.get("ligr") else {}),
        )
        self.model.is_fitted = True  # Lists are asked for while it trains.
        self.model.fit(dataset(self.events["session"].values, self.events["item"].values))

    def recommend(self, histories: list[list[int]], exclude_seen: bool) -> list[list[int]]:
        users = np.arange(len(histories))
        asked = dataset(np.repeat(users, list(map(len, histories))), np.concatenate(histories))
        found = self.model.recommend(users, asked, K, filter_viewed=exclude_seen, on_unsupported_targets="ignore")
        lists = [[] for _ in histories]
        for user, item in zip(found[Columns.User].tolist(), found[Columns.Item].tolist(), strict=True):
            lists[user].append(item)
        return lists
