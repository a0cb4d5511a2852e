"""Searching a large catalogue: an int8 scan of every item, then exact scores for a shortlist."""

from collections.abc import Callable, Mapping

import numpy as np

from goalrec.inference.index import DEPTH, EXACT_RANKS, ROWS_PER_SCAN, Scan, shortlist_size
from goalrec.inference.kernels import BLANK, Contenders, Rows, add_scans, best, contend, count_reaching
from goalrec.inference.ranking import NEVER, Top
from goalrec.inference.scoring import MASKED, Factors, ItemTables, Scores

NO_CODES, NO_BANS = np.empty(0, np.int64), np.empty(0, bool)


class Search:
    """The `Candidates` of some histories in an `Index`."""

    def __init__(
        self,
        factors: Factors[np.ndarray],
        window_items: np.ndarray,
        tables: ItemTables[np.ndarray],
        scans: Mapping[str, Scan],
    ) -> None:
        self._factors, self._tables, self._scans = factors, tables, scans
        self._steered = factors.taste is not None and bool(factors.taste.any())
        taste, own = factors.state if factors.taste is None else factors.taste, factors.own  # Read only if steered.
        if own is None:
            own = np.where(window_items < len(tables.prior), np.float32(MASKED), NEVER)
        bounds = np.zeros(len(window_items) + 1, np.int64)
        self._rows = Rows(*factors[:4], taste, own, window_items, NO_CODES, bounds, NO_BANS)
        self._shortlisted = 0

    def remove(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Take one item from one row, for each pair."""
        numbers, shortlisted = np.arange(len(self._rows.bounds)), self._shortlisted
        if len(self._rows.removed):
            rows = np.concatenate([rows, numbers[:-1].repeat(np.diff(self._rows.bounds))])
            codes = np.concatenate([codes, self._rows.removed])
        order = rows.argsort(kind="stable")
        self._change(removed=codes[order].astype(np.int64), bounds=rows[order].searchsorted(numbers))
        if shortlisted:
            pairs, columns = np.nonzero(self._rows.window[rows] == codes[:, None])
            if len(np.unique(pairs)) == len(rows):  # A window's items have no bearing on the shortlist.
                self._found.scores[rows[pairs], columns], self._shortlisted = NEVER, shortlisted

    def remove_everywhere(self, banned: np.ndarray) -> None:
        """Take from every row the items where `banned` [n_items + unknown items] is true."""
        self._change(banned=banned)

    def top(self, k: int) -> Top:
        if self._shortlisted < shortlist_size(k):
            self._find(shortlist_size(k))
        top = Top.empty(len(self._rows.window), k)
        best(self._found.codes, self._found.scores, *top)
        return top

    def ranks(self, targets: np.ndarray) -> np.ndarray:
        """As `Candidates.ranks`, but beyond `EXACT_RANKS` they are counted among the rough scores."""
        size, target = shortlist_size(EXACT_RANKS), targets.astype(np.int64).reshape(-1, 1)
        if self._shortlisted != size or not np.array_equal(self._found.wanted, target):
            self._scanned_ahead = np.empty(len(target), np.int64)
            self._find(size, target, self._count_ahead)
        reached, codes, scores = self._reached(slice(None)), self._found.codes[:, :-size], self._found.scores[:, :-size]
        own_ahead = ((scores >= reached) & (codes != target)).sum(1)
        return np.where(reached[:, 0] > NEVER, 1 + own_ahead + self._scanned_ahead, np.inf)

    def in_full(self) -> Scores[np.ndarray]:
        """Every item's exact score, before any filter."""
        factors, (vectors, prior, traits) = self._factors, self._tables[:3]
        self._find(1, factors.voted.astype(np.int64))
        catalogue = factors.state @ vectors.T
        catalogue += prior
        catalogue += factors.offset - self._found.normalisers
        if self._steered:
            catalogue += self._rows.taste @ traits.T
        for codes, scores in (self._found[:2], self._found[-2:]):
            cells = rows, _ = np.nonzero((scores > NEVER) & (codes < len(prior)))
            catalogue[rows, codes[cells]] = scores[cells]
        return Scores(catalogue, factors.own, factors.estimates)

    def _reached(self, part: slice) -> np.ndarray:
        """[rows, 1] The scores of the targets."""
        codes, scores, _, target, outside_window = (array[part] for array in self._found)
        return np.maximum(outside_window, np.where(codes == target, scores, NEVER).max(1, keepdims=True))

    def _count_ahead(self, part: slice, rough: np.ndarray, unit: np.ndarray) -> None:
        found, reached, shortlist = self._found, self._reached(part), np.s_[part, self._rows.window.shape[1] :]
        ahead = ((found.scores[shortlist] >= reached) & (found.codes[shortlist] != found.wanted[part])).sum(1)
        floors = (reached + found.normalisers[part] - self._rows.offset[part]) / unit
        floors = floors[:, 0].clip(BLANK / 2, -BLANK).astype(np.int32)
        for row in np.flatnonzero(ahead >= EXACT_RANKS):
            ahead[row] = max(ahead[row], count_reaching(rough[row], floors[row]))
        self._scanned_ahead[part] = ahead

    def _change(self, **filters: np.ndarray) -> None:
        self._rows, self._shortlisted = self._rows._replace(**filters), 0

    def _find(self, size: int, wanted: np.ndarray | None = None, read: Callable[..., None] | None = None) -> None:
        """Fill `_found` a few rows at a time. `read` is given those rows and their scan."""
        rows, (n_rows, columns) = self._rows, self._rows.window.shape
        wanted = NO_CODES.reshape(n_rows, 0) if wanted is None else wanted
        normalisers, wanted_scores = np.empty((n_rows, 1), np.float32), np.empty(wanted.shape, np.float32)
        self._found = Contenders(*Top.empty(n_rows, columns + size), normalisers, wanted, wanted_scores)
        each = -(-n_rows // max(1, round(n_rows / ROWS_PER_SCAN)))
        for first in range(0, n_rows, each):
            part = slice(first, first + each)
            logits = self._scans["logits"](rows.state[part], lone=n_rows == 1)
            ranked = self._with_traits(part, logits) if self._steered else logits
            contend(first, logits, ranked, self._steered, DEPTH, rows, self._tables[:3], self._found)
            if read:
                read(part, *ranked)
        self._shortlisted = size

    def _with_traits(self, part: slice, logits: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        if "steered" in self._scans:
            return self._scans["steered"](np.hstack([self._rows.state[part], self._rows.taste[part]]))
        add_scans(ranked := self._scans["traits"](self._rows.taste[part]), logits)
        return ranked
