"""Cutting sessions into windows, and packing those into rows of equal width with almost no padding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from goalrec.data.log import Log
from goalrec.data.side import attribute_grid
from goalrec.data.vocabulary import Schema, Vocabulary
from goalrec.data.windows import Events, Window, spans

Cutting = Literal["tiled", "sliding", "per-event"]
"""How a session becomes windows.

`tiled`: end to end from a random offset, every column a target; the fastest.
`sliding`: each target sees exactly the `context` columns before it, and the first window serves all of its own.
`per-event`: the same targets as `sliding`, with a row for each; the papers' recipe.
"""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A log in a model's codes, and which of its events to learn from."""

    log: Log
    schema: Schema
    counts: np.ndarray
    """[n_items] Events on each item in all that the model has learned from, this log included."""
    fresh: np.ndarray | None = None
    """[events] Where the model continues from earlier training: the events that it has not learned from."""
    replay: float = 0.0
    """With `fresh`, the share of the other events that each epoch revisits."""
    held_out: TrainingSet | None = None
    """Validation events (its `fresh` ones), for fitting a few calibration parameters. It may hold unknown items."""
    head_start: np.ndarray | None = None
    """[n_items] In an update: how many events each fresh one on an item counts as."""
    core_seconds: float | None = None
    """The time budget on a CPU, times its cores and their speed, if that may shape the network."""

    @cached_property
    def events(self) -> Events:
        return Events.of(self.log, self.schema.has_clock)

    @cached_property
    def attributes(self) -> np.ndarray | None:
        """[n_items, attributes_per_item] Each item's attribute codes, then -1; None without a catalogue."""
        catalogue, schema = self.log.catalogue, self.schema
        if catalogue is None or not schema.n_attributes:
            return None
        codes = Vocabulary(self.log.item_ids).lookup(catalogue.item_ids)
        return attribute_grid(catalogue, codes, schema.n_items, schema.attributes_per_item)


class Batch[Array](NamedTuple):
    window: Window[Array]
    targets: Array
    """[rows, columns] The item that each column predicts."""
    weights: Array
    """[rows, columns] 1 where the target counts, 0 in padding and mere context."""
    counted: Array
    """[targets] The indices of those ones in the flattened rows."""
    labels: dict[str, Array]
    """[rows, columns, ...] Each per-event array that was asked for, at the target's event."""


class Layout(NamedTuple):
    """A batch before anything is read from the log. All but `counted` and `labels` are [rows, columns]."""

    predicted: Any
    """The index of the event that each column predicts."""
    real: Any
    """0 in padding, and otherwise 1."""
    steps: Any
    positions: Any
    weights: Any
    counted: Any
    labels: dict[str, Any]


class Columns(NamedTuple):
    """What batches are filled from. As tensors on a GPU, they fill layouts of tensors there."""

    events: Events
    labels: dict[str, Any]

    def fill(self, layout: Layout) -> Batch[Any]:
        predicted = layout.predicted
        window = self.events.window(predicted, layout.steps, layout.positions)
        labels = {name: column[predicted] for name, column in self.labels.items()} | layout.labels
        return Batch(window, self.events.items[predicted] * layout.real, layout.weights, layout.counted, labels)


class Cuts(NamedTuple):
    starts: np.ndarray
    """[windows] The event that a window's first column predicts."""
    lengths: np.ndarray
    last_only: np.ndarray
    """[windows] Whether only the last column's target counts."""


@dataclass(frozen=True, eq=False)
class Batches:
    """Call it with a generator for one epoch of batches of about `size` targets; `len` estimates their number."""

    data: TrainingSet
    context: int
    size: int
    labels: Mapping[str, np.ndarray]
    cutting: Cutting = "tiled"
    look_back: int = 0
    """How many events before each window to list. The labels then hold each column's `window`, numbered in its batch,
    and `earlier` [2, any]: pairs of such a number and an item, with `reach` [windows]: how many each has."""
    shard: tuple[int, int] = (0, 1)
    """Which of how many equal parts of each batch's rows to give."""

    def __len__(self) -> int:
        return self._steps

    @cached_property
    def _steps(self) -> int:
        cuts = self._cut(np.random.default_rng(0))
        return max(1, round(int(np.where(cuts.last_only, 1, cuts.lengths).sum()) / self.size))

    @property
    def columns(self) -> Columns:
        return Columns(self.data.events, dict(self.labels))

    def __call__(self, rng: np.random.Generator) -> Iterator[Batch[np.ndarray]]:
        return map(self.columns.fill, self.layouts(rng))

    def layouts(self, rng: np.random.Generator) -> Iterator[Layout]:
        cuts = self._cut(rng)
        if self.cutting == "per-event":
            rows, columns = rng.permutation(len(cuts.starts)), np.zeros(len(cuts.starts), np.int64)
        else:
            rows, columns = pack(cuts.lengths, self.context, rng)
        order = np.argsort(rows, kind="stable")
        n_rows = int(rows.max()) + 1
        per_batch = -(-n_rows // len(self))
        bounds = np.searchsorted(rows[order], np.arange(0, n_rows + per_batch, per_batch))
        for first, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
            chosen = order[first:stop]
            places = rows[chosen] % per_batch
            shards = min(self.shard[1], int(places[-1]) + 1)  # No part may be empty.
            ours = places % shards == self.shard[0] % shards
            chosen, places = chosen[ours], places[ours] // shards
            yield self._lay_out(Cuts(*(part[chosen] for part in cuts)), places, columns[chosen])

    def _cut(self, rng: np.random.Generator) -> Cuts:
        log, fresh = self.data.log, self.data.fresh
        if self.cutting == "tiled":
            shift = np.where(log.lengths > self.context, rng.integers(self.context, size=log.n_sessions), 0)
            sessions, tiles = spans(np.zeros_like(shift), -(-(log.lengths + shift) // self.context))
            first = tiles * self.context - shift[sessions]
            stop = np.minimum(first + self.context, log.lengths[sessions])
            last_only = np.zeros(len(first), bool)
        else:
            shared = np.minimum(log.lengths, self.context if self.cutting == "sliding" else 1)
            sessions, stop = spans(shared, log.lengths - shared + 1)
            first, last_only = stop - self.context, stop > shared[sessions]
        starts, stops = log.offsets[sessions] + first.clip(0), log.offsets[sessions] + stop
        chance = np.minimum(1, log.session_cap / log.lengths[sessions])
        if fresh is not None:
            seen = np.concatenate([[0], np.cumsum(fresh, dtype=np.int32)])
            chance = chance * np.where(seen[stops] > seen[np.where(last_only, stops - 1, starts)], 1, self.data.replay)
        keep = rng.random(len(chance)) < chance
        keep[chance.argmax()] |= not keep.any()
        return Cuts(starts[keep], (stops - starts)[keep], last_only[keep])

    def _lay_out(self, cuts: Cuts, rows: np.ndarray, columns: np.ndarray) -> Layout:
        data, shape = self.data, (int(rows.max()) + 1, self.context)
        owners, cells = spans(rows * self.context + columns, cuts.lengths)
        places = cells % self.context - columns[owners]
        events = cuts.starts[owners] + places
        counts = ~cuts.last_only[owners] | (places == cuts.lengths[owners] - 1)
        if data.fresh is not None and not data.replay:
            counts &= data.fresh[events]

        def spread(values: np.ndarray | int, dtype: type = np.int64) -> np.ndarray:
            grid: np.ndarray = np.zeros(shape, dtype)
            grid.reshape(-1)[cells] = values
            return grid

        labels = {}
        if self.look_back:
            reach = np.minimum(data.log.steps[cuts.starts], self.look_back)
            windows, earlier = spans(cuts.starts - reach, reach)
            labels = {
                "window": spread(owners),
                "reach": reach,
                "earlier": np.stack([windows, data.log.items[earlier]]),
            }
        steps, weights = spread(data.log.steps[events]), spread(counts, np.float32)
        return Layout(spread(events), spread(1), steps, spread(places), weights, np.sort(cells[counts]), labels)


def pack(lengths: np.ndarray, width: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The row and first column of each window, with windows and rows in random order.

    First-fit-decreasing on the histogram of lengths: one pattern of lengths fills many rows at once, so the loop
    runs once per pattern rather than once per window.
    """
    shuffled = rng.permutation(len(lengths))
    by_length = shuffled[np.argsort(lengths[shuffled].astype(np.int16), kind="stable")]
    histogram = np.bincount(lengths, minlength=width + 1)
    left, ends = histogram.tolist(), np.cumsum(histogram).tolist()
    rows, columns = np.empty(len(lengths), np.int64), np.empty(len(lengths), np.int64)
    n_rows = 0
    while any(left):
        pattern, room = {}, width
        for length in range(width, 0, -1):
            if fit := min(left[length], room // length):
                pattern[length], room = fit, room - fit * length
        repeats, column = min(left[length] // fit for length, fit in pattern.items()), 0
        for length, fit in pattern.items():
            taken = by_length[ends[length] - left[length] :][: fit * repeats].reshape(repeats, fit)
            rows[taken] = n_rows + np.arange(repeats)[:, None]
            columns[taken] = column + length * np.arange(fit)
            left[length] -= fit * repeats
            column += fit * length
        n_rows += repeats
    return rng.permutation(n_rows)[rows], columns
