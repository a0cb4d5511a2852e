"""The scorer of a large catalogue."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from goalrec.inference.runtime import Graph, OnnxScorer, usable_cores
from goalrec.inference.scoring import Factors, ItemTables, Query, Scores, named

if TYPE_CHECKING:
    from goalrec.inference.search import Search

DEPTH = 32
"""Items in a group. Taking each group's maximum is far faster than sorting, and tells which groups to look into."""
SPARE = 14
"""How many more than k items are scored exactly, besides a tenth of k."""
EXACT_RANKS = 100


class IndexFiles(NamedTuple):
    """What a model keeps for searching, besides the graph of its `Factors`."""

    tables: ItemTables[np.ndarray]
    scans: Mapping[str, bytes]
    """Graphs of quantised products with every item: of its `logits`, and of those and its traits when `steered`."""


class Index:
    """A `Scorer` that can also find the best items without scoring them all exactly."""

    def __init__(self, n_items: int, threads: int) -> None:
        """The `threads` take whole chunks of a batch, since a single call is too short to be worth sharing out."""
        self.n_items, self.threads = n_items, threads

    def open(self, files: IndexFiles) -> None:
        from goalrec.inference.search import Search  # Deferred: Numba is slow to load, and most models never search.

        self._search_type = Search
        self.tables, self.scans = files.tables, {name: Graph(scan, 1) for name, scan in files.scans.items()}

    def factors(self, query: Query[np.ndarray]) -> Factors[np.ndarray]:
        raise NotImplementedError

    def __call__(self, query: Query[np.ndarray]) -> Scores[np.ndarray]:
        return self.search(query).in_full()

    def search(self, query: Query[np.ndarray]) -> "Search":
        factors = self.factors(query)  # First, since it may open new tables.
        return self._search_type(factors, query.window.items, self.tables, self.scans)

    def serves(self, k: int) -> bool:
        """Whether a shortlist for k items is a small part of the catalogue."""
        return 4 * DEPTH * shortlist_size(k) <= self.n_items


class OnnxIndex(Index):
    def __init__(self, graph: bytes, files: IndexFiles, threads: int | None = None) -> None:
        super().__init__(len(files.tables.prior), threads or usable_cores())
        self.open(files)
        self.graph, self._inputs = Graph(graph, 1), files.tables._asdict()

    def factors(self, query: Query[np.ndarray]) -> Factors[np.ndarray]:
        return Factors(**self.graph(named(query) | self._inputs))


def scan_width(n_items: int) -> int:
    """How many columns a scan has: whole groups, and enough of them to fill the processor's vectors."""
    return (n_items // DEPTH**2 + 1) * DEPTH**2


def shortlist_size(k: int) -> int:
    return k + k // 10 + SPARE


def exported_scorer(
    graph: bytes, files: IndexFiles | None, n_items: int, threads: int | None = None
) -> OnnxScorer | OnnxIndex:
    return OnnxScorer(graph, n_items, threads) if files is None else OnnxIndex(graph, files, threads)
