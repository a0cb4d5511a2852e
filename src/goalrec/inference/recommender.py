"""The one path from a history to a list of items, for Python, the command line, HTTP and evaluation alike."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from goalrec.data.log import Log
from goalrec.data.vocabulary import recode
from goalrec.data.windows import Window
from goalrec.errors import GoalrecError, unknown_name
from goalrec.inference.filters import AttributeIndex, Exclude, ItemIds, Where, excluded_events, id_set, listed
from goalrec.inference.histories import Histories, History, HistoryParser
from goalrec.inference.index import ROWS_PER_TASK, Index
from goalrec.inference.model_file import Bundle
from goalrec.inference.ranking import Candidates, Rankable, Top, pair_keys
from goalrec.inference.rules import RULES, Popular
from goalrec.inference.runtime import in_threads
from goalrec.inference.scoring import Query, Scorer
from goalrec.inference.steering import Aim, choose_aim

# A chunk's scores should stay in the processor's cache, and its attention in modest memory.
SCORES_PER_CHUNK = 2**22
EVENTS_PER_CHUNK = 2**13
FEWEST_ROWS = 16
SCORES_PER_TASK = 2**24
Part = tuple[np.ndarray, Window[np.ndarray]]
"""The numbers of some histories of one length, and their window."""
Seen = tuple[np.ndarray, np.ndarray]
Filter = Callable[[np.ndarray, Rankable], Seen]
"""Applies a request's filters to the candidates of some histories, and returns what those have `seen`."""


@dataclass(slots=True)
class Recommendation:
    item: str
    score: float
    """Higher is better. Scores compare within one list only."""
    seen: bool
    """Whether the item is in the history."""
    estimates: dict[str, float] | None = None
    """With `explain`: the reward that the item is expected to earn if the visitor goes to it next."""
    reason: list[str] | None = None
    """With `explain`, from a model that reasons along paths: the path from the history to the item."""


class Options(TypedDict, total=False):
    """The options of a request; docs/recommending.md explains each."""

    prefer: Mapping[str, float] | None
    goal: Mapping[str, float] | None
    exclude: Exclude | None
    exclude_events: Iterable[str] | None
    allow: ItemIds | None
    deny: ItemIds | None
    where: Where | None


def lasting(options: Options) -> Any:
    """`options` for a caller who reads them more than once, which an iterator would not survive."""
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}


class Ranked(NamedTuple):
    """[histories, k] each, best first, with the code -1 where too few items remain."""

    codes: np.ndarray
    scores: np.ndarray
    seen: np.ndarray


class Chunk[Found: Rankable](NamedTuple):
    """The filtered candidates of some histories."""

    rows: np.ndarray
    """The numbers of those histories."""
    candidates: Found
    seen: Seen
    """For every event of those histories, its place in `rows` and its item."""

    def ranked(self, k: int) -> Ranked:
        top, seen = self.candidates.top(k), self.seen[1]
        if not len(seen):
            return Ranked(*top, np.zeros(top.codes.shape, bool))
        offered = top.codes
        if len(self.rows) > 1:
            seen, offered = pair_keys(*self.seen), pair_keys(np.arange(len(self.rows))[:, None], offered)
        seen = np.sort(seen)
        return Ranked(*top, seen.take(seen.searchsorted(offered), mode="clip") == offered)


class Recommender:
    """A trained model. It holds no state between requests, so threads may share it."""

    def __init__(self, bundle: Bundle, scorer: Scorer) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.scorer = scorer
        self._parser = HistoryParser(bundle.vocabulary, bundle.manifest.data)
        self._default_aim = choose_aim(self.manifest.dial, bundle.goals, self.objectives)
        self._unavailable = bundle.retired if bundle.retired.any() else None
        self.stock: set[str] | None = None

    def __repr__(self) -> str:
        return f"Recommender({self.name!r}, {len(self.items):,} items, objectives {self.objectives})"

    @property
    def name(self) -> str:
        return self.manifest.model

    @property
    def objectives(self) -> list[str]:
        return self.manifest.data.objectives

    @property
    def items(self) -> list[str]:
        """The ids of the items that the model knows."""
        return self.bundle.vocabulary.ids

    @cached_property
    def titles(self) -> dict[str, str]:
        """The catalogue's titles, by item id."""
        catalogue = self.bundle.catalogue
        pairs = zip(catalogue.item_ids, catalogue.titles, strict=True) if catalogue else ()
        return {item: title for item, title in pairs if title is not None}

    def save(self, path: str | os.PathLike[str]) -> None:
        self.bundle.save(path)

    def recommend(
        self, history: History = (), k: int = 10, *, explain: bool = False, **options: Unpack[Options]
    ) -> list[Recommendation]:
        """The k best items to follow `history`, which is given oldest first."""
        return self.recommend_many([history], k, explain=explain, **options)[0]

    def recommend_many(
        self, histories: Iterable[History], k: int = 10, *, explain: bool = False, **options: Unpack[Options]
    ) -> list[list[Recommendation]]:
        """One list for each history, the same as `recommend` gives for it alone."""
        parsed = self._parser(histories)
        ranked = self.rank(parsed, k, **options)
        known, unknown, lists = self.items, parsed.unknown_ids, []
        n_items = len(known)
        for codes, scores, seen in zip(
            ranked.codes.tolist(), ranked.scores.tolist(), ranked.seen.tolist(), strict=True
        ):
            ids = [known[code] if code < n_items else unknown[code - n_items] for code in codes if code >= 0]
            lists.append(list(map(Recommendation, ids, scores, seen, strict=False)))
        if explain:
            self._explain(parsed, ranked.codes, lists)
        return lists

    def rank(self, histories: Histories, k: int, **options: Unpack[Options]) -> Ranked:
        """`recommend_many` in arrays and codes, for work in bulk."""
        if isinstance(k, bool) or not isinstance(k, (int, Integral)) or k < 1:
            raise GoalrecError(f"`k` is a whole number from 1 up, not {k!r}.")
        k, parts = min(int(k), len(self.items) + self.manifest.context), []
        self.for_each_chunk(histories, lambda chunk: parts.append((chunk.rows, chunk.ranked(k))), k, options)
        if len(parts) == len(histories) == 1:
            return parts[0][1]
        ranked = Ranked(*Top.empty(len(histories), k), np.empty((len(histories), k), bool))
        for rows, part in parts:
            ranked.codes[rows], ranked.scores[rows], ranked.seen[rows] = part
        return ranked

    def candidates(self, histories: Histories, **options: Unpack[Options]) -> Iterator[Chunk[Candidates]]:
        """Score every item and filter, a chunk of histories at a time."""
        aim, filtered, _ = self._request(histories, options)
        for rows, window in self._windows(histories):
            candidates = Candidates(self.scorer(_query(window, aim)), window.items)
            yield Chunk(rows, candidates, filtered(rows, candidates))

    def for_each_chunk(
        self, histories: Histories, work: Callable[[Chunk[Rankable]], None], depth: int, options: Options
    ) -> None:
        """Give `work` the chunks of `candidates`, right down to `depth` only, in any order and on several threads."""
        aim, filtered, banned = self._request(histories, options)
        scorer, threads, n_scored = self.scorer, getattr(self.scorer, "threads", 1), len(self.items)
        if isinstance(scorer, Popular):
            scorer = scorer.leading(depth + int((histories.stops - histories.starts).max(initial=0)), banned)
            n_scored = len(scorer)
        index = scorer if isinstance(scorer, Index) and scorer.serves(depth) else None
        bare = getattr(scorer, "takes_windows", False) and not aim.steers

        def score(parts: list[Part]) -> None:
            rows = parts[0][0] if len(parts) == 1 else np.concatenate([rows for rows, _ in parts])
            queries: list[Any] = [window if bare else _query(window, aim) for _, window in parts]
            candidates = index.search(*queries) if index else Candidates(scorer(*queries), parts[0][1].items)
            work(Chunk(rows, candidates, filtered(rows, candidates)))

        fewest, most = (index.fewest_rows, index.rows_at_once) if index else (1, _rows_in_cache(n_scored))
        if threads > 1 and len(histories) > _rows_worth_a_thread(n_scored):
            each = max(FEWEST_ROWS, -(-len(histories) // threads))
            fewest, most = min(fewest, each), min(most, ROWS_PER_TASK, each)
            in_threads(score, _gathered(self._windows(histories, most), fewest), threads)
        else:
            for parts in _gathered(self._windows(histories, most), fewest):
                score(parts)

    def _request(self, histories: Histories, options: Options) -> tuple[Aim, Filter, np.ndarray | None]:
        for name in options.keys() - Options.__optional_keys__:
            raise unknown_name("option", name, ["k", "explain", *Options.__annotations__])
        aim = self.aim(options.get("prefer"), options.get("goal"))
        banned = self._banned(options, histories.unknown_ids)
        exclude = options.get("exclude") or self.manifest.exclude
        hiding_types = options.get("exclude_events")
        types = (
            [] if hiding_types is None else list(map(self._parser.event_code, id_set("exclude_events", hiding_types)))
        )

        def filtered(rows: np.ndarray, candidates: Rankable) -> Seen:
            owners, events = histories.contents(rows)
            items = histories.events.items[events]
            if exclude != "none" or types:
                hiding = excluded_events(histories, rows, owners, events, exclude, types)
                candidates.remove(owners[hiding], items[hiding])
            if banned is not None:
                candidates.remove_everywhere(banned)
            return owners, items

        return aim, filtered, banned

    def aim(self, prefer: Mapping[str, float] | None = None, goal: Mapping[str, float] | None = None) -> Aim:
        if prefer is None and goal is None:
            return self._default_aim
        return choose_aim(self.manifest.dial, self.bundle.goals, self.objectives, prefer, goal)

    def estimate(self, histories: Histories, codes: np.ndarray) -> np.ndarray | None:
        """[histories, items, objectives] The expected rewards of the items `codes`, if the model estimates any."""
        estimates = np.empty((*codes.shape, len(self.objectives)), np.float32)
        score, most_rows = (
            (self.scorer.factors, self.scorer.rows_at_once) if isinstance(self.scorer, Index) else (self.scorer, None)
        )
        for rows, window in self._windows(histories, most_rows):
            if (found := score(_query(window, self._default_aim, codes[rows])).estimates) is None:
                return None
            estimates[rows] = found
        return estimates

    def encode(self, log: Log) -> Log:
        """`log` in this model's codes, ready for `Histories.of_log`."""
        return recode(log, self.bundle.vocabulary, self.manifest.data.event_names)

    def with_stock(self, items: ItemIds) -> Recommender:
        """This model, offering only `items`. The same as `allow` in every request, but prepared once."""
        stocked = copy.copy(self)
        stocked.stock = id_set("stock", items)
        stocked._unavailable = self.bundle.retired | ~listed("stock", stocked.stock, self.bundle.vocabulary, [])
        return stocked

    def with_manifest(self, **changes: Any) -> Recommender:
        return Recommender(replace(self.bundle, manifest=self.manifest.model_copy(update=changes)), self.scorer)

    def rule(self, name: str) -> Recommender:
        """`recent` or `popular` on this model's training data."""
        scorer = RULES[name](self.bundle.counts)
        changes = {"model": name, "config": {}, "context": scorer.context, "dial": type(self.manifest.dial)()}
        manifest = self.manifest.model_copy(update=changes | {"training": [], "validation": None, "calibration": {}})
        return Recommender(replace(self.bundle, manifest=manifest, weights=None, graph=None, index=None), scorer)

    def _windows(self, histories: Histories, most_rows: int | None = None) -> Iterator[Part]:
        return histories.windows(self.manifest.context, most_rows or _rows_in_cache(len(self.items)), EVENTS_PER_CHUNK)

    @cached_property
    def _attributes(self) -> AttributeIndex:
        return AttributeIndex(self.bundle.catalogue, self.bundle.vocabulary)

    def _banned(self, options: Options, unknown_ids: list[str]) -> np.ndarray | None:
        masks = []
        if self._unavailable is not None:
            out_of_stock = [self.stock is not None and item not in self.stock for item in unknown_ids]
            masks.append(np.concatenate([self._unavailable, np.array(out_of_stock, bool)]))
        if (allow := options.get("allow")) is not None:
            masks.append(~listed("allow", allow, self.bundle.vocabulary, unknown_ids))
        if (deny := options.get("deny")) is not None:
            masks.append(listed("deny", deny, self.bundle.vocabulary, unknown_ids))
        if (where := options.get("where")) is not None:
            masks.append(~self._attributes.matching(where, len(unknown_ids)))
        return np.logical_or.reduce(masks) if masks else None

    def _explain(self, histories: Histories, codes: np.ndarray, lists: list[list[Recommendation]]) -> None:
        if (estimates := self.estimate(histories, codes)) is not None:
            for found, values in zip(lists, estimates.tolist(), strict=True):
                for recommendation, value in zip(found, values, strict=False):
                    recommendation.estimates = dict(zip(self.objectives, value, strict=True))
        if reasons := getattr(self.scorer, "reasons", None):
            for rows, window in self._windows(histories):
                query = _query(window, self._default_aim, codes[rows])
                for row, paths in zip(rows.tolist(), reasons(query), strict=False):
                    for recommendation, path in zip(lists[row], paths, strict=False):
                        recommendation.reason = path


def _gathered(parts: Iterable[Part], fewest_rows: int) -> Iterator[list[Part]]:
    gathered, count = [], 0
    for part in parts:
        gathered.append(part)
        if (count := count + len(part[0])) >= fewest_rows:
            yield gathered
            gathered, count = [], 0
    if gathered:
        yield gathered


def _rows_in_cache(n_items: int) -> int:
    return max(FEWEST_ROWS, SCORES_PER_CHUNK // n_items)


def _rows_worth_a_thread(n_items: int) -> int:
    return min(ROWS_PER_TASK, max(FEWEST_ROWS, SCORES_PER_TASK // max(n_items, 1)))


def _query(window: Window[np.ndarray], aim: Aim, asked: np.ndarray | None = None) -> Query[np.ndarray]:
    items = np.zeros((len(window.items), 1), np.int64) if asked is None else asked.clip(0).astype(np.int64)
    return Query(window, aim.at(window.steps[:, -1]), items)
