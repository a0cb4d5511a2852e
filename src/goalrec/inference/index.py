"""The scorer of a large catalogue."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from goalrec.inference.runtime import Graph, OnnxScorer, usable_cores
from goalrec.inference.scoring import Factors, ItemTables, Query, Scores, named
from goalrec.inference.search import DEPTH, Search, shortlist_size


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
        self.tables, self.scans = files.tables, {name: Graph(scan, 1) for name, scan in files.scans.items()}

    def factors(self, query: Query[np.ndarray]) -> Factors[np.ndarray]:
        raise NotImplementedError

    def __call__(self, query: Query[np.ndarray]) -> Scores[np.ndarray]:
        return self.search(query).in_full()

    def search(self, query: Query[np.ndarray]) -> Search:
        return Search(self.factors(query), query.window.items, self.tables, self.scans)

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


def exported_scorer(graph: bytes, files: IndexFiles | None, threads: int | None = None) -> OnnxScorer | OnnxIndex:
    return OnnxScorer(graph, threads) if files is None else OnnxIndex(graph, files, threads)
