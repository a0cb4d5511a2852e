"""Random draws that cost the same at any size, and that do not depend on what was drawn before."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def scramble(bits: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True)
class Dice:
    """Each visitor's luck, as a hash of the visitor, the purpose of the draw and an index (a step or an item).

    A visitor therefore has the same luck under every policy and in every batch: common random numbers.
    """

    keys: np.ndarray
    """[visitors] uint64."""

    @classmethod
    def of(cls, seeds: list[int], visitors: np.ndarray) -> Dice:
        root = np.random.SeedSequence(seeds).generate_state(1, np.uint64)
        return cls(scramble(root + visitors.astype(np.uint64) * GOLDEN))

    def __getitem__(self, rows: np.ndarray) -> Dice:
        return Dice(self.keys[rows])

    def uniform(self, purpose: str, index: np.ndarray | int = 0) -> np.ndarray:
        """Draws in (0, 1). `index` broadcasts against [visitors]."""
        counter = np.atleast_1d(index).astype(np.uint64) + np.uint64(zlib.crc32(purpose.encode()) << 32)
        return ((scramble(self.keys + counter * GOLDEN) >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52

    def normal(self, purpose: str, index: np.ndarray | int = 0) -> np.ndarray:
        return ndtri(self.uniform(purpose, index))

    def logistic(self, purpose: str, index: np.ndarray | int = 0) -> np.ndarray:
        """`logit + draw > 0` holds with probability sigmoid(logit)."""
        draw = self.uniform(purpose, index)
        return np.log(draw / (1 - draw))


class Lottery:
    """Draws items by weight, from one aisle or from all. Whole tickets make a draw O(1) and its chance exact."""

    MEAN_TICKETS = 8

    def __init__(self, weights: np.ndarray, aisles: np.ndarray) -> None:
        self.tickets = np.ceil(weights * (self.MEAN_TICKETS / weights.mean())).astype(np.int64)
        by_aisle = np.argsort(aisles, kind="stable").astype(np.int32)
        self.holders = np.repeat(by_aisle, self.tickets[by_aisle])
        self.aisle_tickets = np.bincount(aisles, self.tickets).astype(np.int64)
        self.aisle_starts = np.cumsum(self.aisle_tickets) - self.aisle_tickets
        self.aisles = aisles

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.holders[(uniform * len(self.holders)).astype(np.int64)]

    def draw_from(self, aisle: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return self.holders[self.aisle_starts[aisle] + (uniform * self.aisle_tickets[aisle]).astype(np.int64)]

    def chance(self, items: np.ndarray) -> np.ndarray:
        return self.tickets[items] / len(self.holders)

    def chance_from(self, aisle: np.ndarray, items: np.ndarray) -> np.ndarray:
        return (self.aisles[items] == aisle) * self.tickets[items] / self.aisle_tickets[aisle]
