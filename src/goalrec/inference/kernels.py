"""The loops of a search, which Numba compiles. As array operations they cost five times the scan that they follow."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numba
import numpy as np

from goalrec.inference.ranking import NEVER

BLANK = -(2**30)
"""The rough score of an item that is out of the running. `BLANK - 1 - column` marks one of the window."""
LOG2_E = math.log2(math.e)
BITS_OF_ONE = (127 - 0.0575) * 2**23
"""Those of the float 1, less what makes `_exp_sum` right on average."""
LARGE_SHARE = 0.04
Rough = tuple[np.ndarray, np.ndarray]
"""Rough scores [rows, columns] in int32, and their unit [rows, 1]."""
Tables = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The items' vectors, prior and traits."""


class Rows(NamedTuple):
    """The histories of a search: their `Factors`, windows and filters."""

    state: np.ndarray
    voted: np.ndarray
    votes: np.ndarray
    offset: np.ndarray
    taste: np.ndarray
    own: np.ndarray
    window: np.ndarray
    """[rows, columns] Item codes. Those with an `own` of `NEVER` are no candidates."""
    removed: np.ndarray
    """Item codes; a row's are `removed[bounds[row] : bounds[row + 1]]`."""
    bounds: np.ndarray
    banned: np.ndarray
    """[n_items + unknown items] bool, or empty."""


class Contenders(NamedTuple):
    """The items with exact scores: a place for each column of the window, and then a shortlist of the others."""

    codes: np.ndarray
    scores: np.ndarray
    """[rows, places] each; `NEVER` where a place is unused or its item is filtered out."""
    normalisers: np.ndarray
    """[rows, 1] The log of the softmax's denominator."""
    wanted: np.ndarray
    wanted_scores: np.ndarray
    """[rows, any] each: further items to score, which get `NEVER` if they are in the window or filtered out."""


def compiled(checked: bool) -> Callable[[Callable[..., Any]], Any]:
    """Checking indices keeps a loop from being vectorised. Sums may be reordered, but infinities must hold."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(function, nogil=True, boundscheck=checked, fastmath={"reassoc", "contract"})
        with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
            kernel.enable_caching()
        return kernel

    return decorate


@compiled(checked=True)
def contend(
    first: int, logits: Rough, ranked: Rough, steered: bool, depth: int, rows: Rows, tables: Tables, found: Contenders
) -> None:
    """Fill `found` from row `first` on. Unless the rows are `steered`, the two scans are the same arrays.

    Afterwards `ranked` includes the votes, and is blank for the windows' items and those filtered out.
    """
    n_items, columns = len(tables[1]), rows.window.shape[1]
    maxima = np.empty(logits[0].shape[1] // depth, np.int32)
    scratch = np.empty((2, depth * found.codes.shape[1]), np.int32)
    for scanned in range(len(logits[0])):
        row, marks, rough, unit = first + scanned, logits[0][scanned], ranked[0][scanned], logits[1][scanned, 0]
        codes, scores = found.codes[row], found.scores[row]
        marks[n_items:] = rough[n_items:] = BLANK
        _place_window(rows.window[row], rows.own[row], n_items, marks, codes[:columns], scores)
        found.normalisers[row, 0] = normaliser = _normaliser(marks, unit, maxima, rows.state[row], tables)
        for vote in range(rows.voted.shape[1]):
            item = rows.voted[row, vote]
            if marks[item] > BLANK:
                lift = _lift(marks[item] * unit - normaliser, rows.votes[row, vote])
                marks[item] = min(marks[item] + lift / unit, -BLANK)
                maxima[item % len(maxima)] = max(maxima[item % len(maxima)], marks[item])
                if steered:
                    rough[item] = min(rough[item] + lift / ranked[1][scanned, 0], -BLANK)
        removed = rows.removed[rows.bounds[row] : rows.bounds[row + 1]]
        if _filter(removed, rows.banned, n_items, marks, rough, codes[:columns], scores) or steered:
            _group_maxima(rough, maxima)
        _shortlist(rough, maxima, codes[columns:], scratch)
        _score(row, normaliser, steered, rows, tables, rough, codes[columns:], scores[columns:])
        _score(row, normaliser, steered, rows, tables, rough, found.wanted[row], found.wanted_scores[row])


@compiled(checked=False)
def add_scans(total: Rough, added: Rough) -> None:
    """Each row takes the coarser of its two units, in which the sum cannot overflow."""
    for row in range(len(total[0])):
        unit, sums, terms = max(total[1][row, 0], added[1][row, 0]), total[0][row], added[0][row]
        kept, taken = total[1][row, 0] / unit, added[1][row, 0] / unit
        for item in range(min(len(sums), len(terms))):
            sums[item] = np.int32(np.float32(sums[item]) * kept + np.float32(terms[item]) * taken)
        total[1][row, 0] = unit


@compiled(checked=False)
def best(codes: np.ndarray, scores: np.ndarray, top_codes: np.ndarray, top_scores: np.ndarray) -> None:
    """Merge each row's `codes` and `scores` into its top lists."""
    for row in range(len(codes)):
        kept_codes, kept_scores = top_codes[row], top_scores[row]
        for place in range(codes.shape[1]):
            if scores[row, place] >= kept_scores[-1]:
                _insert(codes[row, place], scores[row, place], kept_codes, kept_scores)


@compiled(checked=True)
def _place_window(
    items: np.ndarray, own: np.ndarray, n_items: int, marks: np.ndarray, codes: np.ndarray, scores: np.ndarray
) -> None:
    """Each item takes the place of its latest column, and its rough logit gives way to a mark of that place."""
    for column in range(len(items) - 1, -1, -1):
        item = items[column]
        if item >= 0 and _place(item, codes, n_items, marks) < 0:
            codes[column], scores[column] = item, own[column]
            if item < n_items:
                marks[item] = BLANK - 1 - column


@compiled(checked=True)
def _place(item: int, held: np.ndarray, n_items: int, marks: np.ndarray) -> int:
    """Where an item stands among those of the window; negative if nowhere."""
    if item < n_items:
        return BLANK - 1 - marks[item]
    for place in range(len(held)):
        if held[place] == item:
            return place
    return -1


@compiled(checked=True)
def _normaliser(logits: np.ndarray, unit: float, maxima: np.ndarray, state: np.ndarray, tables: Tables) -> np.float32:
    """The rough terms' errors cancel, except those of the few large ones, which are therefore made exact."""
    peak = _group_maxima(logits, maxima)
    rough_sum = _exp_sum(logits, peak, unit)
    estimate = peak * unit + math.log(rough_sum)
    large, total = int(max((estimate + math.log(LARGE_SHARE)) / unit, BLANK + 1)), 1.0
    for group in range(len(maxima) if peak >= large else 0):
        if maxima[group] >= large:
            for item in range(group, len(logits), len(maxima)):
                if logits[item] >= large:
                    exact = _dot(tables[0][item], state) + tables[1][item]
                    total += math.exp(exact - estimate) - _exp_sum(logits[item : item + 1], peak, unit) / rough_sum
    return np.float32(estimate + math.log(total))


@compiled(checked=True)
def _filter(
    removed: np.ndarray,
    banned: np.ndarray,
    n_items: int,
    marks: np.ndarray,
    rough: np.ndarray,
    held: np.ndarray,
    scores: np.ndarray,
) -> bool:
    """Strike items from those of the window and from the scan. Says whether the scan lost any others."""
    lost = len(banned) > 0
    for item in removed:
        struck = _place(item, held, n_items, marks)
        if struck >= 0:
            scores[struck] = NEVER
        elif item < n_items:
            rough[item], lost = BLANK, True
    for place in range(len(held)):
        if 0 <= held[place] < n_items:
            rough[held[place]] = BLANK
        if len(banned) and banned[held[place]]:
            scores[place] = NEVER
    _blank(rough, banned[:n_items])
    return lost


@compiled(checked=True)
def _score(
    row: int,
    normaliser: float,
    steered: bool,
    rows: Rows,
    tables: Tables,
    rough: np.ndarray,
    codes: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The formula of `Factors`, for the items that the scan still holds."""
    vectors, prior, traits = tables
    for place in range(len(codes)):  # A loop of its own lets the processor fetch many items' rows at once.
        item = codes[place]
        is_held = 0 <= item < len(prior) and rough[item] > BLANK
        scores[place] = _dot(vectors[item], rows.state[row]) + prior[item] - normaliser if is_held else NEVER
    for place in range(len(codes)):
        if scores[place] > NEVER:
            scores[place] += _lift(scores[place], _votes_for(codes[place], rows.voted[row], rows.votes[row]))
            scores[place] += rows.offset[row, 0] + (_dot(traits[codes[place]], rows.taste[row]) if steered else 0)


@compiled(checked=False)
def _lift(log_chance: float, votes: float) -> float:
    """What votes add to the log of an item's chance."""
    return math.log(math.exp(np.float64(log_chance)) + votes) - log_chance if votes > 0 else 0.0


@compiled(checked=False)
def _votes_for(item: int, voted: np.ndarray, votes: np.ndarray) -> float:
    total = 0.0  # In float64, so that the order of the sum, which padding changes, does not show.
    for vote in range(min(len(voted), len(votes))):
        total += votes[vote] * np.float32(voted[vote] == item)
    return total


@compiled(checked=False)
def _blank(rough: np.ndarray, banned: np.ndarray) -> None:
    for item in range(min(len(rough), len(banned))):
        rough[item] = BLANK if banned[item] else rough[item]


@compiled(checked=False)
def _group_maxima(rough: np.ndarray, maxima: np.ndarray) -> np.int32:
    """Codes run from the commonest item down, so strided groups keep the likeliest items apart."""
    maxima[:] = peak = np.int32(BLANK)
    for start in range(0, len(rough), len(maxima)):
        layer = rough[start:]
        for group in range(len(maxima)):
            maxima[group] = max(maxima[group], layer[group])
    for group in range(len(maxima)):
        peak = max(peak, maxima[group])
    return peak


@compiled(checked=False)
def _exp_sum(rough: np.ndarray, peak: int, unit: float) -> np.float32:
    """Σ exp(unit · (rough − peak)), from the fact that a float's bits are nearly linear in its logarithm.

    Each term is within 4%, about as near as its rough score is, and their errors cancel.
    """
    total, scale, highest = np.float32(0), np.float32(unit * LOG2_E * 2**23), np.float32(peak)
    for item in range(len(rough)):
        bits = (np.float32(rough[item]) - highest) * scale + np.float32(BITS_OF_ONE)
        total += np.int32(max(bits, np.float32(BITS_OF_ONE / 2))).view(np.float32)
    return total


@compiled(checked=False)
def _shortlist(rough: np.ndarray, maxima: np.ndarray, codes: np.ndarray, scratch: np.ndarray) -> None:
    """The highest rough scores lie in the groups with the highest maxima. `scratch` is [2, depth · codes]."""
    cells, heights, count = scratch[0], scratch[1], 0
    floor = _choose_highest(maxima, codes)
    for group in codes:
        for item in range(group, len(rough) if group >= 0 else -1, len(maxima)):
            cells[count], heights[count] = item, rough[item]
            count += rough[item] >= floor
    _choose_highest(heights[:count], codes)
    for place in range(len(codes)):
        codes[place] = cells[codes[place]] if codes[place] >= 0 else -1


@compiled(checked=False)
def _choose_highest(values: np.ndarray, chosen: np.ndarray) -> int:
    """Fill `chosen` with the places of the highest values but blanks, then -1, and return a floor under those.

    The floor is found by bisection, since counting is vectorised and sorting is not.
    """
    floor, ceiling = BLANK + 1, 2**31
    while floor + 1 < ceiling:
        middle = (floor + ceiling) // 2
        reaching = count_reaching(values, np.int32(middle))
        floor, ceiling = (
            (middle if reaching >= len(chosen) else floor),
            (middle if reaching <= len(chosen) else ceiling),
        )
    count, ties = 0, len(chosen) - count_reaching(values, np.int32(floor + 1))
    for place in range(len(values)):
        if values[place] >= floor and (values[place] > floor or ties > 0):
            chosen[count], count, ties = place, count + 1, ties - (values[place] == floor)
    chosen[count:] = -1
    return floor


@compiled(checked=False)
def count_reaching(values: np.ndarray, floor: np.int32) -> np.int32:
    count = np.int32(0)
    for place in range(len(values)):
        count = np.int32(count + (values[place] >= floor))
    return count


@compiled(checked=False)
def _insert(code: int, score: float, codes: np.ndarray, scores: np.ndarray) -> None:
    """Into a list that is best first, and whose last entry may drop out. Equal scores stand in the order of codes."""
    place = len(codes)
    while place and (scores[place - 1] < score or (scores[place - 1] == score and codes[place - 1] > code)):
        place -= 1
        if place + 1 < len(codes):
            codes[place + 1], scores[place + 1] = codes[place], scores[place]
    if place < len(codes):
        codes[place], scores[place] = code, score


@compiled(checked=False)
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for place in range(min(len(left), len(right))):
        total += left[place] * right[place]
    return total
