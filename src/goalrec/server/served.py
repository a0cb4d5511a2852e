"""A model that has been checked and warmed for serving, with its stock list."""

import csv
import math
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from goalrec.errors import GoalrecError
from goalrec.inference.recommender import Recommender

VALUES_LISTED = 100


class Served:
    """It never changes, so a request that holds one is answered by one model throughout."""

    def __init__(self, model: Recommender, stock: set[str] | None) -> None:
        self.version = model.bundle.version
        self.titles = model.titles
        self.model, self.in_stock = model, None
        if stock is not None:
            self.model = model.with_stock(stock)
            self.in_stock = len(stock & model.bundle.vocabulary.codes.keys())
            if not self.in_stock:
                raise GoalrecError(
                    f"The stock list names none of the model's items. Write one id a line, such as {model.items[0]!r}."
                )
        self._rehearse()

    def _rehearse(self) -> None:
        """Trial requests: they build every lazy table, and show up a broken model before a visitor meets it."""
        model = self.model
        histories = [[], model.items[:1], model.items[: model.manifest.context + 1]]
        lists = model.recommend_many(histories, exclude="none", explain=True, where={})
        if model.manifest.dial.kind != "none":
            lists += model.recommend_many(histories, exclude="none", prefer={model.objectives[-1]: 1})
        if not any(lists) or not all(math.isfinite(found.score) for one in lists for found in one):
            raise GoalrecError("The model gives no items, or scores that are not finite. Fit it again.")

    def search(self, text: str, limit: int) -> list[str]:
        """The item with the id `text`, and then the most popular whose id or title holds every word of it."""
        words = text.casefold().split()
        exact = [text] if text in self.model.bundle.vocabulary.codes else []
        others = (item for item, label in self._labels if item != text and all(word in label for word in words))
        return [*exact, *islice(others, limit - len(exact))]

    @cached_property
    def _labels(self) -> list[tuple[str, str]]:
        items = (self.model.items[code] for code in np.argsort(-self.model.bundle.counts, kind="stable").tolist())
        return [(item, f"{item} {self.titles.get(item, '')}".casefold()) for item in items]

    @cached_property
    def attributes(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        if (catalogue := self.model.bundle.catalogue) is not None:
            for code in np.argsort(-np.bincount(catalogue.codes), kind="stable").tolist():
                column, value = catalogue.attributes[code]
                values.setdefault(column, []).append(value)
        return {column: sorted(commonest[:VALUES_LISTED]) for column, commonest in values.items()}


def read_stock(path: Path) -> set[str]:
    """One item id a line. In a .csv file it may be quoted."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
        if path.suffix.lower() == ".csv":
            rows = [list(filter(None, row)) for row in csv.reader(lines)]
            if wide := next((row for row in rows if len(row) > 1), None):
                raise GoalrecError(f"The stock list {path} has several columns ({wide[:3]}). Keep only the item ids.")
            lines = [row[0] for row in rows if row]
    except UnicodeDecodeError, csv.Error:
        raise GoalrecError(f"The stock list {path} is not text in UTF-8. Write one item id a line.") from None
    except OSError as error:
        raise GoalrecError(f"Cannot read the stock list {path}: {error.strerror}.") from None
    return {*lines, *map(str.strip, lines)} - {""}
