"""PGPR's translation embeddings: a triple scores (head + relation)·tail, and a history stands in for the user."""

import torch
from torch import Tensor, nn

from goalrec.data.windows import Window
from goalrec.inference.scoring import MASKED
from goalrec.models.offline.agents import PACE
from goalrec.nn.attention import Dropout, distances, visible
from goalrec.nn.softmax import Rivals, contrast_loss
from goalrec.nn.tables import Table, look_up

USER_SIZE = 2.0
"""A mean of vectors is shorter than they are."""


class Translation(nn.Module):
    def __init__(self, entities: int, n_items: int, relations: int, event_types: int, context: int, width: int) -> None:
        super().__init__()
        self.first_item, self.n_items = entities, n_items
        self.nodes, self.relations = Table(entities + n_items, width, scale=0.1), Table(relations, width)
        self.choosing = nn.Parameter(torch.zeros(width))
        """The relation from a user to the items that reward them."""
        self.bias = nn.Parameter(torch.zeros(entities + n_items))
        self.recency = nn.Parameter(-torch.arange(1, context + 1).log() / PACE)
        self.event_weights = nn.Parameter(torch.zeros(event_types))
        self.dropout = Dropout(0.25)

    def known(self, items: Tensor) -> Tensor:
        return (items >= 0) & (items < self.n_items)

    def users(self, window: Window[Tensor], last_only: bool = False) -> Tensor:
        """[rows, columns or 1, width] The user at each column plus `choosing`: a weighted mean of their items."""
        known, queries = self.known(window.items), slice(-1 if last_only else None, None)
        read = (visible(window.positions) & known[:, None])[:, queries]
        ages = distances(window.positions)[queries].clamp(min=0)
        logits = PACE * (look_up(self.recency, ages) + look_up(self.event_weights, window.events)[:, None])
        shares = (logits + ~read * MASKED).softmax(2) * read
        return (
            USER_SIZE * shares @ self.dropout(self.nodes.rows(window.items * known + self.first_item)) + self.choosing
        )

    def item_scores(self, users: Tensor) -> Tensor:
        """[rows, n_items]"""
        return users @ self.nodes.weight[self.first_item :].T + self.bias[self.first_item :]

    def choice_loss(self, users: Tensor, items: Tensor, weights: Tensor, rivals: Rivals) -> Tensor:
        """The mean cross-entropy of the `items` that `users` went on to."""
        nodes, others = items + self.first_item, rivals.codes + self.first_item
        own = (users * self.nodes.rows(nodes)).sum(1) + look_up(self.bias, nodes)
        offsets, hidden = rivals.offsets + look_up(self.bias, others), rivals.columns(items)[:, None]
        return contrast_loss(users, own, self.nodes.rows(others), offsets, hidden, weights / weights.sum().clamp(min=1))

    def triple_loss(self, triples: Tensor) -> Tensor:
        """The mean cross-entropy of each tail among the tails of all `triples` [n, 3]."""
        heads, relations, tails = triples.T
        logits = (self.nodes.rows(heads) + self.relations.rows(relations)) @ self.nodes.rows(tails).T
        return -logits.float().log_softmax(1).diagonal().mean()
