"""Networks whose scores are `Factors`, so that a large catalogue can be searched rather than scored."""

import torch
from torch import Tensor
from torch.nn import functional as F

from goalrec.data.windows import Window
from goalrec.inference.scoring import MASKED, Factors, ItemTables, Query, Scores, window_of
from goalrec.models.base import Network, NetworkConfig


class FactoredNetwork[Config: NetworkConfig](Network[Config]):
    def tables(self) -> ItemTables[Tensor]:
        raise NotImplementedError

    def factors(self, query: Query[Tensor] | Window[Tensor], tables: ItemTables[Tensor]) -> Factors[Tensor]:
        """A bare window asks for no steering and no estimates, which saves a third of the work."""
        raise NotImplementedError

    def forward(self, query: Query[Tensor] | Window[Tensor]) -> Scores[Tensor]:
        """The factors multiplied out in full, for training on any device and for the graph of a small catalogue."""
        vectors, prior, traits, *_ = tables = self.tables()
        factors, items = self.factors(query, tables), window_of(query).items
        known = (items >= 0) & (items < len(prior))
        seen, codes = torch.where(known, items, 0), factors.voted.long()
        logs = F.linear(factors.state, vectors, prior).scatter_add_(1, seen, known * MASKED).log_softmax(1)
        voted = logs.gather(1, codes)
        # The voted cells are about to be overwritten, so they can add up their own votes.
        totals = logs.scatter_(1, codes, torch.zeros_like(voted)).scatter_add_(1, codes, factors.votes).gather(1, codes)
        counting = (totals > 0) & (voted > MASKED / 2)
        logs.scatter_(1, codes, torch.where(counting, (voted.exp() + totals + 1e-37).log(), voted))
        logs.add_(factors.offset)
        catalogue = logs if factors.taste is None else torch.addmm(logs, factors.taste, traits.T)
        return Scores(catalogue, factors.own, factors.estimates)
