"""The contract between a `Recommender` and whatever scores items for it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from goalrec.data.windows import Window

MASKED = -1e4
"""Low enough to vanish in a softmax, and finite in every precision."""


class Steer[Array](NamedTuple):
    """float32. What a request aims for; see `Dial` for how each kind of model reads it."""

    goal: Array
    """[rows, objectives] The reward to come."""
    guidance: Array
    """[rows, 1] How far to follow that goal: 0 where the model should ignore it or choose its own."""
    weights: Array
    """[rows, objectives] The weight of each objective."""


class Query[Array](NamedTuple):
    """Histories of equal length, one to a row and without padding. The last column is the one to predict from."""

    window: Window[Array]
    steer: Steer[Array]
    asked: Array
    """[rows, items] Codes of the items whose rewards are to be estimated."""


class Scores[Array](NamedTuple):
    catalogue: Array
    """[rows, n_items] float32; higher is better. The caller may overwrite it."""
    own: Array | None = None
    """[rows, columns] Scores of the window's own items, known or not, each read at its latest column.

    They replace the catalogue's.
    """
    estimates: Array | None = None
    """[rows, asked items, objectives] The reward that each item is expected to earn if it comes next."""


class ItemTables[Array](NamedTuple):
    """Every item, as `Factors` read it."""

    vectors: Array
    """[n_items, width]"""
    prior: Array
    """[n_items]"""
    traits: Array
    """[n_items, traits]"""
    neighbours: Array | None = None
    ballots: Array | None = None
    """[n_items, any] each: the items for which each one votes, and with what mass. Only a network reads them."""

    def named(self) -> dict[str, Array]:
        return {name: table for name, table in self._asdict().items() if table is not None}


class Factors[Array](NamedTuple):
    """`Scores` that are not yet multiplied out over the catalogue. An item outside the window scores

    log(softmax(state · vectors + prior) + its votes) + offset + taste · traits,

    where the softmax leaves out the window's items. Those score `own`, or without it `MASKED`.
    """

    state: Array
    """[rows, width]"""
    voted: Array
    """[rows, votes] Item codes, which may repeat."""
    votes: Array
    offset: Array
    """[rows, 1]"""
    taste: Array | None = None
    """[rows, traits] All zero, or absent, where a request does not steer."""
    own: Array | None = None
    estimates: Array | None = None


Scorer = Callable[[Query[np.ndarray]], Scores[np.ndarray]]
"""One whose `takes_windows` is true may be given a bare window, for a request without steering or estimates."""


def window_of[Array](query: Query[Array] | Window[Array]) -> Window[Array]:
    return query.window if isinstance(query, Query) else query


def named[Array](query: Query[Array] | Window[Array]) -> dict[str, Array]:
    """The inputs of a graph."""
    if isinstance(query, Query):
        return query.window._asdict() | query.steer._asdict() | {"asked": query.asked}
    return query._asdict()


def from_named[Array](arrays: Mapping[str, Array]) -> Query[Array] | Window[Array]:
    window = Window(*(arrays[name] for name in Window._fields))
    if "asked" not in arrays:
        return window
    return Query(window, Steer(*(arrays[name] for name in Steer._fields)), arrays["asked"])
