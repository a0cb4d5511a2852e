"""Searching a large catalogue: an int8 scan of every item, then exact scores for a shortlist."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from goalrec.inference.ranking import NEVER, Top, best_of, pair_keys
from goalrec.inference.runtime import Graph
from goalrec.inference.scoring import MASKED, Factors, ItemTables, Scores

DEPTH = 32
"""Items in a group. Taking each group's maximum is far faster than sorting, and tells which groups to look into."""
BLANK = -(2**30)
ROWS_PER_SCAN = 24
"""Few enough for their rough scores to stay in the processor's cache."""
SPARE = 14
"""How many more than k items are scored exactly, besides a tenth of k."""
EXACT_RANKS = 100
LARGEST_SAMPLED_SHARE = 0.05


class Search:
    """The `Candidates` of some histories in an `Index`.

    The items that a history names, by holding them or voting for them, are always scored exactly. Arrays over them
    are [rows, named], in the order of codes; of a repeated code, only the last place counts.
    """

    def __init__(
        self,
        factors: Factors[np.ndarray],
        window_items: np.ndarray,
        tables: ItemTables[np.ndarray],
        scans: Mapping[str, Graph],
    ) -> None:
        self._factors, self._tables, self._scans, self._n_items = factors, tables, scans, len(tables.prior)
        self._listed: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._counted: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._rows = rows = np.arange(len(window_items))[:, None]
        self._steered = factors.taste.any()
        self._removed: list[tuple[np.ndarray, np.ndarray]] = []
        self._ceiling: np.ndarray | None = None
        codes = np.concatenate([factors.voted, window_items], 1)
        keys = np.sort(codes << 32 | np.arange(codes.shape[1]))
        self._codes, places = keys >> 32, keys & 0xFFFFFFFF
        self._columns = places - factors.voted.shape[1]
        self._seen = self._columns >= 0
        self._last = last = np.ones(keys.shape, bool)
        np.not_equal(self._codes[:, 1:], self._codes[:, :-1], out=last[:, :-1])
        self._known = self._codes.view(np.uint64) < self._n_items
        self._new = last & ~self._seen
        self._offered = last & (self._known if factors.own is None else self._codes >= 0)
        self._logits, self._added = self._exact(self._codes)
        masses = factors.votes.take(np.minimum(places, factors.votes.shape[1] - 1) + factors.votes.shape[1] * rows)
        ends = np.flatnonzero(last)
        self._votes = np.zeros(keys.shape, np.float32)
        self._votes.reshape(-1)[ends] = np.add.reduceat(masses.reshape(-1), np.concatenate([[0], ends[:-1] + 1]))

    def remove(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Take one item from one row, for each pair."""
        keys, removed = pair_keys(self._rows, self._codes).reshape(-1), pair_keys(rows, codes)
        places = np.searchsorted(keys, removed, side="right") - 1
        is_named = keys[places] == removed
        self._offered.reshape(-1)[places[is_named]] = False
        if (scanned := ~is_named & (codes < self._n_items)).any():
            self._removed.append((rows[scanned], codes[scanned]))
            self._listed = self._counted = None

    def remove_everywhere(self, banned: np.ndarray) -> None:
        """Take from every row the items where `banned` [n_items + unknown items] is true."""
        self._offered &= ~banned[self._codes]
        self._ceiling = np.subtract(~banned[: self._n_items], banned[: self._n_items], dtype=np.int32)
        self._ceiling *= -BLANK
        self._listed = self._counted = None

    def top(self, k: int) -> Top:
        normaliser, codes, scores = self._shortlist(k)
        scores = np.concatenate([scores, np.where(self._offered, self._named_scores(normaliser), NEVER)], 1)
        floor = np.partition(scores, -k)[:, -k, None]
        rows, places = np.nonzero(scores >= floor)
        return best_of(rows, np.concatenate([codes, self._codes], 1)[rows, places], scores[rows, places], len(codes), k)

    def ranks(self, targets: np.ndarray) -> np.ndarray:
        """As `Candidates.ranks`, but beyond `EXACT_RANKS` they are counted among the rough scores."""
        normaliser, _, shortlisted = self._shortlist(EXACT_RANKS)
        of_named, is_target = self._named_scores(normaliser), self._last & (self._codes == targets[:, None])
        logits, added = self._exact(targets[:, None])
        is_named = is_target.any(1, keepdims=True)
        reached = np.where(
            is_named, np.where(is_target, of_named, NEVER).max(1, keepdims=True), logits - normaliser + added
        )
        if self._counted is None or not np.array_equal(self._counted[0], targets):
            self._counted = targets, *self._count(targets, reached + normaliser - self._factors.offset)
        _, roughly_ahead, is_scanned = self._counted
        ahead = (shortlisted >= reached).sum(1)
        ahead = np.where(ahead > EXACT_RANKS, np.maximum(ahead, roughly_ahead), ahead)
        ahead += (self._offered & (of_named >= reached)).sum(1)
        return np.where(is_scanned | (is_target & self._offered).any(1), np.maximum(ahead, 1), np.inf)

    def _shortlist(self, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's normaliser, and the codes and exact scores of somewhat more than its k best scanned items."""
        size, normalisers, shortlists = shortlist_size(k), [], []
        if self._listed is None or self._listed[1].shape[1] < size:
            for part, rough, maxima, normaliser in self._scan_logits():
                if self._steered or self._removed or self._ceiling is not None:
                    rough = self._filtered(part, self._scan_scores(part)[0] if self._steered else rough)
                    maxima = _grouped(rough).max(1)
                normalisers.append(normaliser)
                shortlists.append(_highest(rough, maxima, size))
            normaliser, codes = np.concatenate(normalisers), np.concatenate(shortlists)
            logits, added = self._exact(codes)
            self._listed = normaliser, codes, np.where(codes < 0, NEVER, logits - normaliser + added)
        return self._listed

    def _count(self, targets: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows] each: how many scanned candidates reach `floors` [rows, 1], and whether the target is one at all."""
        counts, present = [], []
        for part in self._parts():
            rough, unit = self._scan_scores(part)
            rough, lowest = self._filtered(part, rough), (floors[part] / unit).clip(BLANK / 2, -BLANK).astype(np.int32)
            counts += [np.count_nonzero(row >= floor) for row, floor in zip(rough, lowest, strict=True)]
            present.append(rough[np.arange(len(rough)), targets[part].clip(max=self._n_items)] > BLANK)
        return np.array(counts), np.concatenate(present)

    def in_full(self) -> Scores[np.ndarray]:
        """Every item's exact score, before any filter."""
        factors, (vectors, prior, traits) = self._factors, self._tables
        normaliser = np.concatenate([normaliser for *_, normaliser in self._scan_logits()])
        catalogue = factors.state @ vectors.T
        catalogue += prior
        catalogue += factors.offset - normaliser
        if self._steered:
            catalogue += factors.taste @ traits.T
        cells = rows, _ = np.nonzero(self._offered & self._known)
        catalogue[rows, self._codes[cells]] = self._named_scores(normaliser)[cells]
        return Scores(catalogue, factors.own, factors.estimates)

    def _exact(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits of some items, and what is added to the logs of their chances."""
        factors, (vectors, prior, traits) = self._factors, self._tables
        matches, added = np.vecdot(vectors.take(codes, 0, mode="clip"), factors.state[:, None]), factors.offset
        if self._steered:
            added = added + np.vecdot(traits.take(codes, 0, mode="clip"), factors.taste[:, None])
        return matches + prior.take(codes, mode="clip"), added

    def _named_scores(self, normaliser: np.ndarray) -> np.ndarray:
        logs, own = np.minimum(self._logits - normaliser, 0), self._factors.own
        new = np.where(self._votes > 0, np.log(np.exp(logs) + self._votes + 1e-37), logs) + self._added
        seen = np.float32(MASKED) if own is None else own.take(self._columns + own.shape[1] * self._rows, mode="clip")
        return np.where(self._seen, seen, new)

    @cached_property
    def _blanked(self) -> np.ndarray:
        """The columns of a scan that stand for the named items. Unknown ones get a column of its padding."""
        return np.where(self._known, self._codes, self._n_items)

    def _scan(self, name: str, part: slice, query: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rough scores of the items that are not named, and their `unit` [rows, 1]."""
        rough, unit = self._scans[name]({"query": query}).values()
        rough.reshape(-1)[self._blanked[part] + rough.shape[1] * self._rows[: len(rough)]] = BLANK
        rough[:, self._n_items :] = BLANK
        return rough, unit

    def _scan_logits(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows, their rough logits, each group's largest, and the log of their softmax's denominator [rows, 1]."""
        exact = np.where(self._new, self._logits, np.float32(MASKED))
        peak = exact.max(1, keepdims=True)
        of_named = peak + np.log(np.exp(exact - peak).sum(1, keepdims=True))
        for part in self._parts():
            rough, unit = self._scan("logits", part, self._factors.state[part])
            maxima = _grouped(rough).max(1)
            yield part, rough, maxima, np.logaddexp(of_named[part], _log_total(rough, maxima, unit))

    def _scan_scores(self, part: slice) -> tuple[np.ndarray, ...]:
        state, taste = self._factors.state[part], self._factors.taste[part]
        return (
            self._scan("steered", part, np.hstack([state, taste]))
            if self._steered
            else self._scan("logits", part, state)
        )

    def _parts(self) -> list[slice]:
        return [slice(start, start + ROWS_PER_SCAN) for start in range(0, len(self._rows), ROWS_PER_SCAN)]

    def _filtered(self, part: slice, rough: np.ndarray) -> np.ndarray:
        for rows, codes in self._removed:
            here = (rows >= part.start) & (rows < part.stop)
            rough[rows[here] - part.start, codes[here]] = BLANK
        if self._ceiling is not None:
            items = rough[:, : len(self._ceiling)]
            np.minimum(items, self._ceiling, out=items)
        return rough


def scan_width(n_items: int) -> int:
    """How many columns a scan has: whole blocks of `DEPTH` groups, and at least one column of padding."""
    return (n_items // DEPTH**2 + 1) * DEPTH**2


def shortlist_size(k: int) -> int:
    return k + k // 10 + SPARE


def _grouped(rough: np.ndarray) -> np.ndarray:
    """[rows, DEPTH, groups] Codes run from the commonest item down, so the likeliest items fall in different groups."""
    return rough.reshape(len(rough), DEPTH, -1)


def _log_total(rough: np.ndarray, maxima: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[rows, 1] About log Σ exp(unit · rough): each group's largest term, and one of its others standing for them all.

    A cap on that one keeps a rare pair of large terms in one group from counting `DEPTH` times.
    """
    largest, others = terms = np.empty((2, *maxima.shape), np.float32)
    largest[:] = maxima
    others.reshape(len(rough), -1, DEPTH)[:] = rough.reshape(len(rough), DEPTH, -1, DEPTH).diagonal(0, 1, 3)
    lesser, peak = others < largest, largest.max(1, keepdims=True)
    terms -= peak
    terms *= unit
    np.exp(terms, out=terms)
    total = largest.sum(1, keepdims=True)
    np.minimum(others, total * (LARGEST_SAMPLED_SHARE / DEPTH), out=others)
    return peak * unit + np.log(total + DEPTH * np.vecdot(others, lesser.astype(np.float32))[:, None])


def _highest(rough: np.ndarray, maxima: np.ndarray, size: int) -> np.ndarray:
    """[rows, size] The columns of each row's highest rough scores; -1 where they are blank."""
    (n_rows, n_groups), width = maxima.shape, rough.shape[1]
    rows = np.arange(n_rows)[:, None]
    groups = np.argpartition(maxima, -size)[:, -size:] + width * rows
    cells = (groups[:, None] + np.arange(0, width, n_groups)[:, None]).reshape(n_rows, -1)
    chosen = cells[rows, np.argpartition(rough.take(cells), -size)[:, -size:]]
    return np.where(rough.take(chosen) > BLANK, chosen - width * rows, -1)
