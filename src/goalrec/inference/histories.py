"""Histories as spans of flat arrays, from a request's events or from a log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from goalrec.data.clock import to_microseconds
from goalrec.data.log import Log
from goalrec.data.vocabulary import Schema, Vocabulary, event_codes, fold
from goalrec.data.windows import NO_TIME, Events, Window, gap_buckets, spans
from goalrec.errors import GoalrecError, unknown_name

History = Iterable[Mapping[str, Any] | str | int]
"""Events, oldest first: mappings with `item` and optionally `event` and `time`, or bare item ids."""
MAX_HISTORY = 100_000
"""A longer request is refused; of a longer logged session, the latest events are used."""
FIRST_ROW = np.zeros(1, np.int64)
EVENT_KEYS = frozenset(("item", "event", "time"))


@dataclass(frozen=True, eq=False)
class Histories:
    """History h is the events `starts[h]:stops[h]`. Prefixes of one session share their storage."""

    events: Events
    starts: np.ndarray
    stops: np.ndarray
    unknown_ids: list[str]
    """The ids of the item codes from `n_items` up."""

    def __len__(self) -> int:
        return len(self.starts)

    @classmethod
    def of_log(cls, log: Log, schema: Schema, starts: np.ndarray, stops: np.ndarray) -> Histories:
        """Spans of a log that is already in the model's codes."""
        starts = np.maximum(starts, stops - MAX_HISTORY)
        return cls(Events.of(log, schema.has_clock), starts, stops, log.item_ids[schema.n_items :])

    def windows(self, context: int, most_rows: int, most_cells: int) -> Iterator[tuple[np.ndarray, Window[np.ndarray]]]:
        """Numbers of histories and their window, grouped by length: without padding, no row depends on another."""
        if len(self) == 1:  # In plain integers, which spares a single request a dozen array operations.
            stop, length = self.stops.item(), self.stops.item() - self.starts.item()
            width = min(length + 1, context)
            positions = np.arange(width)[None]
            yield (
                FIRST_ROW,
                self.events.window(positions + (stop - width + 1), positions + (length - width + 1), positions),
            )
            return
        lengths = self.stops - self.starts
        widths = np.minimum(lengths + 1, context)
        order = np.argsort(widths, kind="stable")
        first = 0
        for width, count in enumerate(np.bincount(widths).tolist()):
            size = max(1, min(most_rows, most_cells // max(width, 1)))
            for start in range(first, first + count, size):
                rows = order[start : min(start + size, first + count)]
                positions = np.arange(width)[None].repeat(len(rows), 0)
                back = positions - (width - 1)
                yield rows, self.events.window(self.stops[rows, None] + back, lengths[rows, None] + back, positions)
            first += count

    def contents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every event of these histories: its history's place in `rows`, and its index in `events`."""
        if len(self) == len(rows) == 1:
            events = np.arange(self.starts.item(), self.stops.item())
            return np.zeros(len(events), np.int64), events
        starts = self.starts[rows]
        return spans(starts, self.stops[rows] - starts)


class HistoryParser:
    """Maps a request's ids, event names and times to a model's codes."""

    def __init__(self, vocabulary: Vocabulary, schema: Schema) -> None:
        self._codes = vocabulary.codes
        self._schema = schema
        self._events: dict[Any, int] = {None: 0, **event_codes(schema.event_names)}
        self._spelled = {name: self.event_code(name) for name in schema.event_names}

    def __call__(self, histories: Iterable[History]) -> Histories:
        codes, spelled, timed = self._codes, self._spelled, self._schema.has_clock
        unknown: dict[str, int] = {}
        items, events, times, offsets = [0], [0], [NO_TIME], [1]  # A spare event, so that no array is empty.
        for history in histories:
            for event in _listed(history):
                if not isinstance(event, dict | Mapping):
                    event = {"item": event}
                elif "item" not in event or not EVENT_KEYS.issuperset(event):
                    raise _bad_keys(event)
                item, name, time = event["item"], event.get("event"), event.get("time")
                if type(item) is not str:
                    item = item_id(item)
                code = codes.get(item)
                items.append(unknown.setdefault(item, len(codes) + len(unknown)) if code is None else code)
                events.append(spelled[name] if type(name) is str and name in spelled else self.event_code(name))
                times.append(to_microseconds(time) if timed and time is not None else NO_TIME)
            offsets.append(len(items))
        bounds = np.array(offsets)
        starts = bounds[:-1]
        gaps = np.zeros(len(times), np.int64)
        if max(times) > NO_TIME:
            gaps = gap_buckets(np.array(times, np.int64), starts[starts < len(items)])
        return Histories(Events(np.array(items), np.array(events), gaps), starts, bounds[1:], list(unknown))

    def event_code(self, name: object) -> int:
        code = self._events.get(name if name is None else fold(str(name)))
        if code is not None:
            return code
        if len(self._schema.event_names) == 1:  # The model has learned no difference between event types.
            return 0
        raise unknown_name("event type", name, self._schema.event_names)


def item_id(value: object) -> str:
    """Ids are text; an integer means its decimal text."""
    if isinstance(value, str) or (isinstance(value, Integral) and not isinstance(value, bool)):
        return str(value)
    raise GoalrecError(f"An item id is text or an integer, not {str(value)[:80]!r} ({type(value).__name__}).")


def _listed(history: History) -> list[Any]:
    if type(history) is not list:
        if (
            isinstance(history, str | bytes | Mapping)
            or hasattr(history, "columns")
            or not isinstance(history, Iterable)
        ):
            example = '[{"item": "A17", "event": "view"}]'
            raise GoalrecError(f"A history is a list of events, such as {example}, not a {type(history).__name__}.")
        history = list(history)
    if len(history) > MAX_HISTORY:
        raise GoalrecError(f"A history holds at most {MAX_HISTORY:,} events, not {len(history):,}. Send the latest.")
    return history


def _bad_keys(event: Mapping[str, Any]) -> GoalrecError:
    if strangers := [key for key in event if key not in EVENT_KEYS]:
        return unknown_name("key of a history event", strangers[0], sorted(EVENT_KEYS))
    return GoalrecError(f"Each event of a history needs an `item`, and {str(dict(event))[:80]} has none.")
