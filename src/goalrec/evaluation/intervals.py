"""Uncertainty from resampling sessions, since the targets of one session are not independent."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
CLUSTERS = 2000
"""More sessions than this are pooled into clusters, which leaves the variance of a mean unchanged."""
LEVEL = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def resampled_means(values: np.ndarray, sessions: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """[RESAMPLES] The weighted mean of `values` in each resample of `sessions`. Equal sessions give equal draws."""
    clusters = np.unique(sessions, return_inverse=True)[1] % CLUSTERS
    weights = np.ones(len(values)) if weights is None else weights
    sums, sizes = np.bincount(clusters, values * weights), np.bincount(clusters, weights)
    drawn = _times_drawn(len(sums))
    return drawn @ sums / np.maximum(drawn @ sizes, 1e-300)


@lru_cache(maxsize=1)  # A report asks for one metric after another on the same sessions.
def _times_drawn(n_clusters: int) -> np.ndarray:
    """[RESAMPLES, n_clusters] How often each resample holds each cluster."""
    draws = np.random.default_rng(0).integers(n_clusters, size=(RESAMPLES, n_clusters), dtype=np.int32)
    return np.array([np.bincount(row, minlength=n_clusters) for row in draws], float)


def mean_interval(values: np.ndarray, sessions: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    """The weighted mean with its 95% percentile interval."""
    low, high = np.quantile(resampled_means(values, sessions, weights), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(float(np.average(values, weights=weights)), float(low), float(high))


def paired_p_value(differences: np.ndarray, sessions: np.ndarray) -> float:
    """Two-sided: how often a mean this far from zero arises if each session's sign is a toss of a coin."""
    sums = np.bincount(np.unique(sessions, return_inverse=True)[1] % CLUSTERS, differences)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size=(RESAMPLES, len(sums)))
    return float((1 + (np.abs(signs @ sums) >= abs(sums.sum()) - 1e-12).sum()) / (1 + RESAMPLES))
