"""Validating where the network trains. Sending every item's score back from a GPU would take longer than training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from goalrec.data.windows import Window
from goalrec.inference.index import Index
from goalrec.inference.ranking import NEVER, Candidates
from goalrec.inference.scoring import Factors, Query, Scores, window_of
from goalrec.models.factored import FactoredNetwork
from goalrec.nn.stage import to_arrays, to_tensors

SCORES_AT_ONCE, MOST_ROWS = 2**26, 2048


class GpuIndex(Index):
    """It scores every item exactly, and ranks them on the network's device."""

    takes_windows, fewest_rows = True, 1

    def __init__(self, network: FactoredNetwork[Any]) -> None:
        super().__init__(network.schema.n_items, threads=1)
        self.network, self._device = network, network.device
        self.rows_at_once = min(MOST_ROWS, 1 + SCORES_AT_ONCE // self.n_items)

    def serves(self, k: int) -> bool:
        return True

    @torch.no_grad()
    def factors(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Factors[np.ndarray]:
        return to_arrays(self.network.factors(to_tensors(query, self._device), self.network.tables()))

    @torch.no_grad()
    def search(self, *queries: Query[np.ndarray] | Window[np.ndarray]) -> GpuCandidates:
        [query] = queries  # With its `fewest_rows`, none are ever joined.
        return GpuCandidates(self.network(to_tensors(query, self._device)), window_of(query).items)

    @torch.no_grad()
    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Scores[np.ndarray]:
        return to_arrays(self.network(to_tensors(query, self._device)))


class GpuCandidates(Candidates):
    catalogue: Any

    def __init__(self, scores: Scores[Tensor], window_items: np.ndarray) -> None:
        kept: Any = scores.catalogue
        super().__init__(Scores(kept, to_arrays(scores.own)), window_items)

    def _sent(self, arrays: Any) -> Any:
        return to_tensors(arrays, self.catalogue.device, pinned=False)

    def _get(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return to_arrays(self.catalogue[self._sent((rows, codes))])

    def _put(self, rows: np.ndarray, codes: np.ndarray, scores: np.ndarray) -> None:
        self.catalogue[self._sent((rows, codes))] = self._sent(scores)

    def _blank(self, banned: np.ndarray) -> None:
        self.catalogue.masked_fill_(self._sent(banned), float(NEVER))

    def _count_reaching(self, floors: np.ndarray) -> np.ndarray:
        return to_arrays((self.catalogue >= self._sent(floors)[:, None]).sum(1))

    def _contenders(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        floors = self.catalogue.topk(min(k, self.catalogue.shape[1])).values[:, -1:]
        return to_arrays((self.catalogue >= floors.clamp(min=np.finfo(np.float32).min)).nonzero(as_tuple=True))
