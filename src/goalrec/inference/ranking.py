"""From scores to ranks and top-k lists."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from goalrec.inference.scoring import Scores

NEVER = np.float32(-np.inf)
COLUMNS_PER_GROUP = 32


class Top(NamedTuple):
    """[rows, k] each, best first. Where too few items remain, the code is -1 and the score `NEVER`."""

    codes: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, rows: int, k: int) -> Top:
        top = cls(np.empty((rows, k), np.int64), np.empty((rows, k), np.float32))
        top.codes.fill(-1)  # `np.full` takes three times as long, which a single request feels.
        top.scores.fill(NEVER)
        return top


class Rankable(Protocol):
    """What `Candidates` can do without holding every item's score."""

    def remove(self, rows: np.ndarray, codes: np.ndarray) -> None: ...
    def remove_everywhere(self, banned: np.ndarray) -> None: ...
    def ranks(self, targets: np.ndarray) -> np.ndarray: ...
    def top(self, k: int) -> Top: ...


class Candidates:
    """The items that some histories can be offered: the catalogue, and each history's own unknown items."""

    def __init__(self, scores: Scores[np.ndarray], window_items: np.ndarray) -> None:
        self.catalogue = scores.catalogue
        n_items = self.catalogue.shape[1]
        self._rows = self._codes = np.empty(0, np.int64)
        self._scores = np.empty(0, np.float32)
        if scores.own is not None:
            rows, backwards = np.nonzero(window_items[:, ::-1] >= 0)
            columns = window_items.shape[1] - 1 - backwards
            codes = window_items[rows, columns]
            latest = np.unique(pair_keys(rows, codes), return_index=True)[1]
            rows, codes, own = rows[latest], codes[latest], scores.own[rows, columns][latest]
            known = codes < n_items
            self._put(rows[known], codes[known], own[known])
            self._rows, self._codes, self._scores = rows[~known], codes[~known], own[~known]

    def remove(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Take one item from one row, for each pair."""
        known = codes < self.catalogue.shape[1]
        self._put(rows[known], codes[known], np.array(NEVER))
        if len(self._rows):
            self._scores[np.isin(pair_keys(self._rows, self._codes), pair_keys(rows, codes))] = NEVER

    def remove_everywhere(self, banned: np.ndarray) -> None:
        """Take from every row the items where `banned` [n_items + unknown items] is true."""
        self._blank(banned[: self.catalogue.shape[1]])
        self._scores[banned[self._codes]] = NEVER

    def ranks(self, targets: np.ndarray) -> np.ndarray:
        """[rows] The rank of each row's target from 1, behind all its ties; infinite if it is no candidate."""
        known = np.flatnonzero(targets < self.catalogue.shape[1])
        reached = np.full(len(targets), NEVER)
        reached[known] = self._get(known, targets[known])
        copied = self._codes == targets[self._rows]
        reached[self._rows[copied]] = self._scores[copied]
        ahead = self._count_reaching(reached)
        ahead += np.bincount(self._rows[self._scores >= reached[self._rows]], minlength=len(targets))
        return np.where(reached > NEVER, ahead, np.inf)

    def top(self, k: int) -> Top:
        """The k best of each row. Equal scores stand in the order of their codes."""
        rows, codes = self._contenders(k)
        scores = self._get(rows, codes)
        if len(self._rows):
            rows, codes = np.concatenate([rows, self._rows]), np.concatenate([codes, self._codes])
            scores = np.concatenate([scores, self._scores])
        return _best_of(rows, codes, scores, len(self.catalogue), k)

    # Only these touch the catalogue's scores, which a subclass keeps on a GPU.

    def _get(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return self.catalogue[rows, codes]

    def _put(self, rows: np.ndarray, codes: np.ndarray, scores: np.ndarray) -> None:
        self.catalogue[rows, codes] = scores

    def _blank(self, banned: np.ndarray) -> None:
        np.copyto(self.catalogue, NEVER, where=banned)

    def _count_reaching(self, floors: np.ndarray) -> np.ndarray:
        return np.bitwise_count(np.packbits(self.catalogue >= floors[:, None], axis=1)).sum(1, dtype=np.int64)

    def _contenders(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return _contenders(self.catalogue, k)


def _best_of(rows: np.ndarray, codes: np.ndarray, scores: np.ndarray, n_rows: int, k: int) -> Top:
    """The k best of each row, from [contenders] arrays."""
    order = np.lexsort((codes, -scores, rows))
    rows, codes, scores = rows[order], codes[order], scores[order]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    keep = (places < k) & (scores > NEVER)
    top = Top.empty(n_rows, k)
    cells = rows[keep], places[keep]
    top.codes[cells], top.scores[cells] = codes[keep], scores[keep]
    return top


def pair_keys(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One number for each pair of a row and an item code."""
    return (rows.astype(np.int64) << 32) + codes


def _contenders(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns that include each row's k best.

    Taking maxima is far faster than partitioning, and the k-th largest of the maxima of groups of columns is a floor
    under the k best. Only the groups that reach it are looked into.
    """
    n_rows, n_items = scores.shape
    # Up to the square root, each column that is left over has a group to join.
    depth = max(1, min(COLUMNS_PER_GROUP, n_items // (16 * k), math.isqrt(n_items)))
    n_groups = n_items // depth
    maxima = scores[:, : depth * n_groups].reshape(n_rows, depth, n_groups).max(1)
    left_over = scores[:, depth * n_groups :]
    np.maximum(maxima[:, : left_over.shape[1]], left_over, out=maxima[:, : left_over.shape[1]])
    kth = max(n_groups - k, 0)
    floor = np.maximum(np.partition(maxima, kth, axis=1)[:, kth], np.finfo(np.float32).min)
    rows, groups = np.divmod(np.flatnonzero(maxima >= floor[:, None]), n_groups)
    columns = groups[:, None] + np.arange(0, n_items, n_groups)
    inside = columns < n_items
    reaching = inside & (scores[rows[:, None], columns * inside] >= floor[rows, None])
    return rows[reaching.nonzero()[0]], columns[reaching]
