"""The plain way to favour an objective: rerank by each item's conversion rate, the same for every visitor."""

import numpy as np

from goalrec.data.windows import Window
from goalrec.inference.index import Index, IndexFiles, OnnxIndex
from goalrec.inference.quantising import scan_graph
from goalrec.inference.recommender import Recommender
from goalrec.inference.scoring import Factors, Query, Scores, window_of
from goalrec.inference.steering import objective_code

PRIOR_REWARDS = 2.0
"""Each item starts with this many rewards at the catalogue's mean rate, so that one lucky sale lifts it little."""


def reranked(model: Recommender, objective: str, strength: float) -> Recommender:
    """`model` with `strength` times the log of each item's relative conversion rate added to its scores."""
    bundle = model.bundle
    earned = bundle.earned[:, objective_code(objective, model.objectives)]
    mean_rate = max(earned.sum(), 1e-9) / bundle.counts.sum()
    # Rewards that are amounts are counted in typical rewards, which the smallest totals approximate.
    unit = np.quantile(earned[earned > 0], 0.1) if earned.any() else 1.0
    lifts = (earned / unit + PRIOR_REWARDS) / (bundle.counts * mean_rate / unit + PRIOR_REWARDS)
    boosts = (strength * np.log(lifts)).astype(np.float32)
    if isinstance(model.scorer, OnnxIndex):
        return Recommender(bundle, _BoostedIndex(model.scorer, boosts))

    def scorer(query: Query[np.ndarray]) -> Scores[np.ndarray]:
        catalogue, own, estimates = model.scorer(query)
        return Scores(catalogue + boosts, _boosted(own, query, boosts), estimates)

    return Recommender(bundle, scorer)


def _boosted(
    own: np.ndarray | None, query: Query[np.ndarray] | Window[np.ndarray], boosts: np.ndarray
) -> np.ndarray | None:
    items = window_of(query).items
    return None if own is None else own + boosts.take(items, mode="clip") * (items < len(boosts))


class _BoostedIndex(Index):
    """The boost is one more trait of each item, for which everybody has a taste of 1."""

    def __init__(self, index: Index, boosts: np.ndarray) -> None:
        super().__init__(index.n_items, index.threads)
        self._index, self._boosts = index, boosts
        self.takes_windows = index.takes_windows
        traits = np.column_stack([index.tables.traits, boosts])
        self.open(IndexFiles(index.tables._replace(traits=traits), {"traits": scan_graph(traits)}))
        self.scans["logits"] = index.scans["logits"]

    def factors(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Factors[np.ndarray]:
        plain = self._index.factors(query)
        taste = np.ones((len(plain.state), self.tables.traits.shape[1]), np.float32)
        taste[:, :-1] = 0 if plain.taste is None else plain.taste
        return plain._replace(taste=taste, own=_boosted(plain.own, query, self._boosts))
