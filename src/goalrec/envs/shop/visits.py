"""How visitors behave. Logs, the Gymnasium environment and rollouts all step this one simulator.

A visit starts on an item that the visitor found alone. At each step the shop shows one item. The visitor clicks it,
finds something else, or gives up; may put what they viewed in the cart; may check out; and may leave.
The numbers in the formulas are log-odds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from goalrec.envs.shop.chance import Dice
from goalrec.envs.shop.stock import Stock

EVENTS = ("view", "cart", "purchase", "return")
VIEW, CART, PURCHASE, RETURN = range(len(EVENTS))
OBJECTIVES = (*EVENTS, "revenue")
REVENUE = len(EVENTS)
MAX_STEPS = 40
SEARCH_RESULTS = 4

SECOND = 1000
"""The shop's clock counts milliseconds."""
HOUR = 3600 * SECOND
DAY = 24 * HOUR
OPENING = int(np.datetime64("2026-03-02", "ms").astype(np.int64))
DAYS_OPEN = 56


class Events(NamedTuple):
    """[events] arrays. One visitor's events stand oldest first."""

    visitor: np.ndarray
    item: np.ndarray
    kind: np.ndarray
    time: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Events]) -> Events:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Events:
        return Events(*(column[rows] for column in self))


class Visits:
    """Many visits, stepped together. A step costs the same whatever the size of the catalogue."""

    def __init__(self, stock: Stock, dice: Dice) -> None:
        count = len(dice.keys)
        self.stock, self.dice = stock, dice

        # Hidden traits.
        self.aisle = stock.aisle[stock.search.draw(dice.uniform("aisle"))]
        self.second_aisle = (self.aisle + np.where(dice.uniform("second aisle") < 0.5, 1, -1)) % stock.n_aisles
        self.style = (2 * np.pi * dice.uniform("style")).astype(np.float32)
        self.budget = (0.5 * dice.normal("budget")).astype(np.float32)
        self.thrift = (2 * np.exp(0.3 * dice.normal("thrift"))).astype(np.float32)
        self.intent = 0.8 * dice.normal("intent")
        self.patience = 0.7 * dice.normal("patience") + 0.3 * self.intent

        # [pages, visitors]. Page 0 is the landing page, and page t belongs to step t.
        pages = (MAX_STEPS + 1, count)
        self.shown = np.full(pages, -1, np.int32)
        self.viewed = np.full(pages, -1, np.int32)
        self.desire = np.zeros(pages, np.float32)
        self.carted = np.zeros(pages, bool)
        self.bought = np.zeros(pages, bool)

        self.page = 0
        self.active = np.arange(count)
        """The visitors who are still in the shop. `step` takes one item for each."""
        self.totals = np.zeros((count, len(OBJECTIVES)))
        """[visitors, objectives] Rewards so far."""
        self.clicks = np.zeros(count, np.int32)
        time_of_day = (16 + 4.5 * dice.normal("hour")) % 24
        self.clock = OPENING + (np.floor(DAYS_OPEN * dice.uniform("day")) * DAY + time_of_day * HOUR).astype(np.int64)
        self._recorded: list[Events] = []
        self._view(self.active, self._search(self.active))

    @property
    def current(self) -> np.ndarray:
        """[active] The item on whose page each visitor stands."""
        return self.viewed[self.page, self.active]

    def take_events(self) -> Events:
        """Everything that has happened since the last call."""
        recorded, self._recorded = self._recorded, []
        return Events.join(recorded)

    def step(self, shown: np.ndarray) -> None:
        """Show each active visitor one item of `shown` [active], or nothing where it is -1."""
        self.page += 1
        who, dice = self.active, self.dice[self.active]
        clicked = (shown >= 0) & (self._lure(who, shown) + dice.logistic("click", self.page) > 0)
        self.shown[self.page, who] = shown
        self.clicks[who] += clicked
        self.clock[who] += SECOND

        stays = clicked | (dice.logistic("give up", self.page) + self.patience[who] > -1.3)
        items = shown.astype(np.int32)
        items[stays & ~clicked] = self._browse(who[stays & ~clicked])
        self._view(who[stays], items[stays])

        # A page that pleases holds a visitor, and bait drives them off.
        pleasure = 0.15 * np.clip(self.desire[self.page, who] + 3, -3, 3) - 1.8 * self.stock.bait[items]
        has_bought = self.totals[who, PURCHASE] > 0
        holds = 2.9 + self.patience[who] + pleasure - 1.2 * has_bought + dice.logistic("leave", self.page) > 0
        stays &= holds & (self.page < MAX_STEPS)

        has_cart = self.totals[who, CART] > self.totals[who, PURCHASE]
        self._check_out(who[has_cart & (dice.uniform("check out", self.page) < np.where(stays, 0.12, 0.5))])
        self._send_back(who[~stays & (self.totals[who, PURCHASE] > 0)])
        self.active = who[stays]

    def _fit(self, who: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How well the items' style and price suit the visitors. A price far below the budget puts off a little."""
        over = self.stock.dearness[items] - self.budget[who]
        return 1.4 * np.cos(self.stock.style[items] - self.style[who]) - np.maximum(
            self.thrift[who] * over, -0.6 * over
        )

    def _interest(self, who: np.ndarray, items: np.ndarray) -> np.ndarray:
        aisle = self.stock.aisle[items]
        return np.maximum(aisle == self.aisle[who], 0.7 * (aisle == self.second_aisle[who]))

    def _lure(self, who: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The log-odds of a click. It wears off each time that the visitor meets the item."""
        met = ((self.shown[: self.page, who] == items) | (self.viewed[: self.page, who] == items)).sum(0)
        honest = -1.7 + 2.2 * self._interest(who, items) + 0.6 * self._fit(who, items) + 0.4 * self.stock.quality[items]
        return np.where(self.stock.bait[items], 0.6 + 0.3 * honest, honest) - 0.8 * met

    def _browse(self, who: np.ndarray) -> np.ndarray:
        """Where visitors go by themselves: back to the better of two earlier pages, or to a search."""
        dice = self.dice[who]
        one, other = (dice.uniform("which page", 2 * self.page + np.arange(2)[:, None]) * self.page).astype(np.int64)
        items = self.viewed[np.where(self.desire[one, who] > self.desire[other, who], one, other), who]
        searches = dice.uniform("go back", self.page) > 0.3 * self.page / (self.page + 1)
        items[searches] = self._search(who[searches])
        return items

    def _search(self, who: np.ndarray) -> np.ndarray:
        """The best suited of a few results, mostly in the visitor's aisles: a history betrays taste and budget."""
        dice = self.dice[who]
        aisle = np.where(dice.uniform("which aisle", self.page) < 0.8, self.aisle[who], self.second_aisle[who])
        strays = dice.uniform("stray", self.page) < 0.15
        aisle[strays] = self.stock.aisle[self.stock.search.draw(dice[strays].uniform("stray aisle", self.page))]
        draws = dice.uniform("results", self.page * SEARCH_RESULTS + np.arange(SEARCH_RESULTS)[:, None])
        results = self.stock.search.draw_from(aisle, draws)
        is_current = results == self.viewed[max(self.page - 1, 0), who]
        return results[(self._fit(who, results) - 10 * is_current).argmax(0), np.arange(len(who))]

    def _view(self, who: np.ndarray, items: np.ndarray) -> None:
        stock, dice = self.stock, self.dice[who]
        # The whim belongs to the visitor and the item, so showing an item again and again is no way to sell it.
        desire = -4.7 + 2.0 * self._interest(who, items) + self._fit(who, items) + stock.quality[items]
        desire += self.intent[who] - 3.0 * stock.bait[items] + dice.logistic("whim", items)
        earlier = self.viewed[: self.page, who] == items
        taken = (earlier & self.carted[: self.page, who]).any(0)
        # A second look wins over the hesitant, and each item taken leaves less to spend.
        carts = ~taken & (desire + 0.8 * earlier.any(0) - 0.4 * self.totals[who, CART] > 0)
        self.viewed[self.page, who], self.desire[self.page, who], self.carted[self.page, who] = items, desire, carts

        self._record(who, items, VIEW, self.clock[who])
        dwell = np.exp(3.8 + 0.12 * np.clip(desire, -8, 2) + 0.8 * dice.normal("dwell", self.page))
        self.clock[who] += SECOND + (dwell * SECOND).astype(np.int64)
        self._record(who[carts], items[carts], CART, self.clock[who[carts]])
        self.clock[who[carts]] += 3 * SECOND

    def _check_out(self, who: np.ndarray) -> None:
        """The whole cart is bought, and the lines of one order share a time."""
        self.clock[who] += (np.exp(4.5 + 0.5 * self.dice[who].normal("pay", self.page)) * SECOND).astype(np.int64)
        pages, column = np.nonzero(self.carted[: self.page + 1, who] & ~self.bought[: self.page + 1, who])
        buyers = who[column]
        items = self.viewed[pages, buyers]
        self.bought[pages, buyers] = True
        self._record(buyers, items, PURCHASE, self.clock[buyers])
        np.add.at(self.totals[:, REVENUE], buyers, self.stock.price[items])
        self.clock[who] += 5 * SECOND

    def _send_back(self, who: np.ndarray) -> None:
        """Days after the visit, fragile items and those of the wrong style may come back, in one parcel."""
        pages, column = np.nonzero(self.bought[: self.page + 1, who])
        buyers = who[column]
        items, dice = self.viewed[pages, buyers], self.dice[buyers]
        regret = -2.2 + 3.2 * self.stock.fragile[items] - 0.9 * np.cos(self.stock.style[items] - self.style[buyers])
        back = regret + dice.logistic("return", items) > 0
        time = self.clock[buyers] + ((1 + 3 * dice.uniform("post")) * DAY).astype(np.int64)
        self._record(buyers[back], items[back], RETURN, time[back])

    def _record(self, who: np.ndarray, items: np.ndarray, kind: int, time: np.ndarray) -> None:
        np.add.at(self.totals[:, kind], who, 1.0)
        self._recorded.append(Events(who.astype(np.int32), items, np.full(len(who), kind, np.int8), time))
