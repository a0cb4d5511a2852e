"""RecBole's SASRec or RepeatNet, in bare steps on the batches of its own loader."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from contestant import Peer
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataloader import TrainDataLoader
from recbole.utils import get_model


class Contestant(Peer):
    def train(self, go_on: Callable[[int], bool]) -> None:
        settings, name = self.settings, self.settings.get("model", "SASRec")
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "log").mkdir()
            header = ["user_id:token", "item_id:token", "timestamp:float"]
            events = self.events[["session", "item"]].assign(order=self.events.groupby("session").cumcount())
            events.to_csv(Path(folder) / "log" / "log.inter", sep="\t", index=False, header=header)
            options = {
                "data_path": folder,
                "load_col": {"inter": [column.split(":")[0] for column in header]},
                "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "none", "mode": "full"},
                "train_neg_sample_args": None,
                "MAX_ITEM_LIST_LENGTH": settings["length"],
                "train_batch_size": settings["batch"],
                "n_layers": settings["blocks"],
                "inner_size": 2 * settings["width"],
                **dict.fromkeys(("hidden_size", "embedding_size"), settings["width"]),
                **dict.fromkeys(("hidden_dropout_prob", "attn_dropout_prob", "dropout_prob"), settings["dropout"]),
            }
            config = Config(name, "log", config_dict=options)
            log = create_dataset(config).build()[0]
        # Its codes, like ours, follow first appearance, but start at 1.
        assert (log.token2id("item_id", np.arange(self.n_items).astype(str)) == np.arange(self.n_items) + 1).all()
        self.model = model = get_model(name)(config, log)
        optimiser = torch.optim.Adam(model.parameters(), settings["rate"])
        loader = TrainDataLoader(config, log, None, shuffle=True)
        while True:
            for batch in loader:
                model.train()
                with self.precision():
                    loss = model.calculate_loss(batch)
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                if not go_on(len(batch)):
                    return

    def scores(self, histories: list[list[int]]) -> torch.Tensor:
        model = self.model
        if model.training:
            model.eval()
        # RepeatNet takes only rows of the full length.
        width = self.settings["length"] if "model" in self.settings else max(map(len, histories))
        rows = torch.tensor([[item + 1 for item in items] + [0] * (width - len(items)) for items in histories])
        return model.full_sort_predict({model.ITEM_SEQ: rows, model.ITEM_SEQ_LEN: (rows > 0).sum(1)})[:, 1:]
