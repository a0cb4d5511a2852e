"""The two lists that every site already has. They need only item counts, so they stand beside any model."""

import copy
from typing import Self

import numpy as np

from goalrec.inference.scoring import Query, Scores


class Popular:
    """The items with the most events in training."""

    context = 1

    def __init__(self, counts: np.ndarray) -> None:
        # A place in the order rather than a count, so that equal counts are not ties.
        self._order, places = np.argsort(-counts, kind="stable"), np.empty(len(counts), np.float32)
        places[self._order] = np.arange(len(counts))
        self._scores = -places

    def __call__(self, query: Query[np.ndarray]) -> Scores[np.ndarray]:
        return Scores(np.tile(self._scores, (len(query.asked), 1)))

    def __len__(self) -> int:
        return len(self._scores)

    def leading(self, count: int, banned: np.ndarray | None) -> Self:
        """This rule without the codes behind its `count` best allowed items. Low codes are the common items."""
        best = self._order if banned is None else self._order[~banned[self._order]]
        shortened = copy.copy(self)
        shortened._scores = self._scores[: best[:count].max(initial=0) + 1]
        return shortened


class Recent(Popular):
    """The session's own items, newest first, and then the popular ones."""

    context = 200

    def __call__(self, query: Query[np.ndarray]) -> Scores[np.ndarray]:
        return Scores(super().__call__(query).catalogue, (query.window.positions + 1).astype(np.float32))


RULES: dict[str, type[Popular]] = {"recent": Recent, "popular": Popular}
