"""Recommendations for every session of a log, a block of sessions at a time."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from goalrec.data.log import Log
from goalrec.errors import GoalrecError
from goalrec.files import check_writable, replacing
from goalrec.inference.histories import Histories
from goalrec.inference.recommender import Options, Recommender, lasting

ROWS_PER_BLOCK = 2**18
WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
FORMULA = r"^'*([\t\r\n]|\s*[=+\-@])"
"""What a spreadsheet would run. Leading apostrophes are included, so that the escape can be undone."""
PLAIN_NUMBER = r"^-\d+(\.\d+)?$"


def recommend_log(
    model: Recommender, log: Log, k: int = 10, *, explain: bool = False, **options: Unpack[Options]
) -> pa.RecordBatchReader:
    """A stream with a row for each session and rank: what `recommend` gives with the whole session as the history.

    The columns are `session`, `after` (the time of its last event, if the log has real times), `rank`, `item`,
    `title` (if the model has titles), `score`, `seen`, and with `explain` an `estimate_OBJECTIVE` for each objective.
    """
    if not isinstance(log, Log):
        raise GoalrecError(f"Expected a log, not a {type(log).__name__}. Read it with goalrec.read_log first.")
    blocks = _blocks(model, model.encode(log), k, explain, lasting(options))
    first = next(blocks)
    return pa.RecordBatchReader.from_batches(first.schema, itertools.chain([first], blocks))


def write_recommendations(
    model: Recommender,
    log: Log,
    path: str | os.PathLike[str],
    k: int = 10,
    *,
    explain: bool = False,
    **options: Unpack[Options],
) -> int:
    """Stream `recommend_log` to a Parquet or CSV file, and return the number of rows.

    In a CSV file, text that a spreadsheet would run as a formula gains a leading apostrophe.
    """
    suffix, rows = output_format(path), 0
    blocks = recommend_log(model, log, k, explain=explain, **options)
    with replacing(path) as scratch, WRITERS[suffix](str(scratch), blocks.schema) as writer:
        for block in blocks:
            writer.write_batch(_inert(block) if suffix == ".csv" else block)
            rows += len(block)
    return rows


def output_format(path: str | os.PathLike[str]) -> str:
    if (suffix := check_writable(path).suffix.lower()) not in WRITERS:
        raise GoalrecError(f"Cannot tell which format {path} should have. End its name in .parquet or .csv.")
    return suffix


def _blocks(model: Recommender, log: Log, k: int, explain: bool, options: Options) -> Iterator[pa.RecordBatch]:
    everyone = Histories.of_log(log, model.manifest.data, log.offsets[:-1], log.offsets[1:])
    ids = pa.array(log.item_ids, pa.string())
    titles = pa.array(map(model.titles.get, log.item_ids), pa.string()) if model.titles else None
    length = model.rank(_part(everyone, slice(0)), k).codes.shape[1]
    size = max(1, ROWS_PER_BLOCK // length)
    for first in range(0, len(everyone), size):
        histories = _part(everyone, slice(first, first + size))
        ranked = model.rank(histories, k, **options)
        offered = rows, places = np.nonzero(ranked.codes >= 0)
        codes = ranked.codes[offered]
        columns = {"session": log.session_ids.take(first + rows).cast(pa.string())}
        if log.has_clock:
            columns["after"] = pa.array(log.times[histories.stops[rows] - 1], pa.timestamp("us", "UTC"))
        columns |= {"rank": (places + 1).astype(np.int32), "item": ids.take(codes)}
        if titles is not None:
            columns["title"] = titles.take(codes)
        columns |= {"score": ranked.scores[offered], "seen": ranked.seen[offered]}
        if explain and (estimates := model.estimate(histories, ranked.codes)) is not None:
            columns |= dict(zip((f"estimate_{name}" for name in model.objectives), estimates[offered].T, strict=True))
        yield pa.record_batch(columns)


def _part(histories: Histories, rows: slice) -> Histories:
    return replace(histories, starts=histories.starts[rows], stops=histories.stops[rows])


def _inert(block: pa.RecordBatch) -> pa.RecordBatch:
    def escaped(texts: pa.Array) -> pa.Array:
        runs = pc.and_not(pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, PLAIN_NUMBER))
        return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)

    columns = [escaped(column) if pa.types.is_string(column.type) else column for column in block.columns]
    return pa.record_batch(columns, schema=block.schema)
