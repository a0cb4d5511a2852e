"""What the contests need of a peer. Items are the numbers from 0 to `n_items`, and a history holds at least one."""

from collections.abc import Callable

import pandas as pd
import torch

K = 10
SCORES_AT_ONCE = 2**22


class Peer:
    def __init__(self, events: pd.DataFrame, n_items: int, settings: dict) -> None:
        self.events, self.n_items, self.settings = events, n_items, settings

    def train(self, go_on: Callable[[int], bool]) -> None:
        """Call `go_on` with the number of targets after each step, until it says no. It may ask for lists."""
        raise NotImplementedError

    def scores(self, histories: list[list[int]]) -> torch.Tensor:
        """[histories, n_items] From the bare network."""
        raise NotImplementedError

    @torch.no_grad()
    def recommend(self, histories: list[list[int]], exclude_seen: bool) -> list[list[int]]:
        order = sorted(range(len(histories)), key=lambda row: len(histories[row]))
        lists, size = {}, min(256, SCORES_AT_ONCE // self.n_items)
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            scores = self.scores([histories[row][-self.settings["length"] :] for row in rows])
            for place, row in enumerate(rows if exclude_seen else ()):
                scores[place, histories[row]] = -torch.inf
            lists.update(zip(rows, scores.topk(K).indices.tolist(), strict=True))
        return [lists[row] for row in range(len(histories))]

    def precision(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.settings["bfloat16"])
