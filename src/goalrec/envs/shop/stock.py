"""What the shop sells. Only an item's id, aisle and price are public; a model has to learn the rest."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goalrec.envs.shop.chance import Lottery

# Neighbours in this list are related aisles: a visitor's second interest lies next to the first.
GOODS = (
    *("boots", "sneakers", "socks", "jeans", "shirt", "jacket", "scarf", "watch", "headphones", "speaker", "camera"),
    *("lamp", "chair", "rug", "vase", "mug", "kettle", "pan", "knife", "grill", "tent", "backpack"),
)
BAIT_SHARE = 0.08
FRAGILE_SHARE = 0.15


def numbered(prefix: pa.Array | str, numbers: np.ndarray, largest: int) -> pa.Array:
    """Ids such as `mug-007`, padded so that they sort in order."""
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), len(str(largest)), "0")
    return pc.binary_join_element_wise(prefix, digits, "-")


class Stock:
    """[items] arrays of traits. There are about sqrt(items) aisles of equal size."""

    def __init__(self, items: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.n_items = items
        self.n_aisles = round(items**0.5)
        self.aisle = (np.arange(items) * self.n_aisles // items).astype(np.int32)
        self.style = rng.uniform(0, 2 * np.pi, items).astype(np.float32)
        """An angle: items and visitors with near angles suit each other."""
        self.quality = rng.normal(0, 0.5, items).astype(np.float32)
        self.dearness = rng.normal(0, 0.6, items).astype(np.float32)
        """The logarithm of the price over the usual price in its aisle."""
        self.price = np.round(
            np.ceil(np.exp(rng.normal(3.5, 0.5, self.n_aisles)[self.aisle] + self.dearness)) - 0.01, 2
        )
        self.bait = rng.permutation(items) < BAIT_SHARE * items
        """Click bait: it draws clicks from anyone, is seldom bought, and drives visitors away."""
        self.fragile = rng.permutation(items) < FRAGILE_SHARE * items
        """Prone to be returned."""
        # Good items tend to be better known, but fame is mostly luck.
        fame = rng.normal(0, 0.5, self.n_aisles)[self.aisle] + 0.6 * self.quality + rng.normal(0, 1.5, items)
        self.popularity = np.exp(fame)
        self.search = Lottery(self.popularity, self.aisle)
        """What visitors come across when they look for themselves."""

    @cached_property
    def ids(self) -> pa.Array:
        return numbered(pa.array(GOODS).take(self.aisle % len(GOODS)), np.arange(self.n_items), self.n_items - 1)
