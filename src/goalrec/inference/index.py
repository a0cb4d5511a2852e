"""The scorer of a large catalogue."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from goalrec.data.windows import START, Window
from goalrec.inference.ranking import Rankable
from goalrec.inference.runtime import ExportedNetwork, Graph, GraphFiles, OnnxScorer, usable_cores
from goalrec.inference.scoring import Factors, ItemTables, Query, Scores, window_of

if TYPE_CHECKING:
    from goalrec.inference.search import Search

DEPTH = 32
"""Items in a group. Taking each group's maximum is far faster than sorting, and tells which groups to look into."""
SPARE = 14
"""How many more than k items are scored exactly, besides a tenth of k."""
EXACT_RANKS = 100
ROWS_PER_SCAN = 24
"""Enough to be worth reading the items for, and few enough for their rough scores to stay in the processor's cache."""
ROWS_PER_TASK = 384
ITEMS_PER_THREAD, MOST_SHARING = 2**15, 8
LINGER_US = 2000
"""Waking a thread takes nearly as long as its half of a scan, so it waits awake for a request that follows closely."""


class IndexFiles(NamedTuple):
    """What a model keeps for searching, besides the graph of its `Factors`."""

    tables: ItemTables[np.ndarray]
    scans: Mapping[str, bytes]
    """Graphs of quantised products with every item: of its `logits` and of its `traits`.

    Formats 2 and 3 have `steered`, the sum of both, in place of the latter.
    """


class Scan:
    """Gives rough scores [rows, columns] in int32, and their unit [rows, 1]."""

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        """The `threads` share a lone row's scan. In a batch, each is busy with rows of its own."""
        self._file, self._threads, self._graph = graph, threads, Graph(graph, 1)

    def __call__(self, query: np.ndarray, lone: bool = False) -> tuple[np.ndarray, ...]:
        return tuple((self._shared if lone and self._threads > 1 else self._graph)({"query": query}).values())

    @cached_property
    def _shared(self) -> Graph:
        return Graph(self._file, self._threads, LINGER_US)


class Index:
    """A `Scorer` that can also find the best items without scoring them all exactly."""

    takes_windows = False
    rows_at_once = ROWS_PER_TASK
    fewest_rows = ROWS_PER_SCAN
    """Searches of fewer are worth joining."""

    def __init__(self, n_items: int, threads: int) -> None:
        """The `threads` take whole chunks of a batch."""
        self.n_items, self.threads = n_items, threads

    def open(self, files: IndexFiles, sharing: int = 1) -> None:
        """That many threads share the logits of a single request."""
        from goalrec.inference.search import Search  # Deferred: Numba is slow to load, and most models never search.

        self._search_type, self.tables = Search, files.tables
        self.scans = {name: Scan(scan, sharing if name == "logits" else 1) for name, scan in files.scans.items()}

    def factors(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Factors[np.ndarray]:
        raise NotImplementedError

    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Scores[np.ndarray]:
        return self._search(query).in_full()

    def search(self, *queries: Query[np.ndarray] | Window[np.ndarray]) -> Rankable:
        """One search with the rows of all. Their windows may differ in length."""
        return self._search(*queries)

    def _search(self, *queries: Query[np.ndarray] | Window[np.ndarray]) -> Search:
        factors = _joined([self.factors(query) for query in queries])
        windows = _stacked([window_of(query).items for query in queries], START)
        return self._search_type(factors, windows, self.tables, self.scans)

    def serves(self, k: int) -> bool:
        """Whether a shortlist for k items is a small part of the catalogue."""
        return 4 * DEPTH * shortlist_size(k) <= self.n_items


class OnnxIndex(Index):
    def __init__(self, graphs: GraphFiles, files: IndexFiles, threads: int | None = None) -> None:
        super().__init__(len(files.tables.prior), threads or usable_cores())
        self.open(files, min(self.threads, self.n_items // ITEMS_PER_THREAD, MOST_SHARING))
        self.network, self.takes_windows = ExportedNetwork(graphs, 1, files.tables.named()), graphs.plain is not None

    def factors(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Factors[np.ndarray]:
        return Factors(**self.network(query))


def _joined(parts: Sequence[Factors[np.ndarray]]) -> Factors[np.ndarray]:
    if len(parts) == 1:
        return parts[0]
    fields = zip(*(part._replace(estimates=None) for part in parts), strict=True)
    return Factors._make(None if arrays[0] is None else _stacked(arrays, 0) for arrays in fields)


def _stacked(arrays: Sequence[np.ndarray], padding: int) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    stack = np.full((sum(map(len, arrays)), max(array.shape[1] for array in arrays)), padding, arrays[0].dtype)
    first = 0
    for array in arrays:
        stack[first : (first := first + len(array)), : array.shape[1]] = array
    return stack


def scan_width(n_items: int) -> int:
    """How many columns a scan has: whole groups, and enough of them to fill the processor's vectors."""
    return (n_items // DEPTH**2 + 1) * DEPTH**2


def shortlist_size(k: int) -> int:
    return k + k // 10 + SPARE


def exported_scorer(
    graphs: GraphFiles, files: IndexFiles | None, n_items: int, threads: int | None = None
) -> OnnxScorer | OnnxIndex:
    return OnnxScorer(graphs, n_items, threads) if files is None else OnnxIndex(graphs, files, threads)
