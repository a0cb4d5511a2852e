"""Batch recommendations over Ray Data, for logs that outgrow one machine."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Unpack

import duckdb
import pyarrow as pa

from goalrec.data.reading import read_log
from goalrec.errors import GoalrecError, unknown_name
from goalrec.inference.batch import recommend_log
from goalrec.inference.model_file import Bundle
from goalrec.inference.recommender import Options, Recommender, lasting
from goalrec.loading import from_bundle

try:
    import ray
    from ray.data.expressions import monotonically_increasing_id
except ModuleNotFoundError:
    raise GoalrecError('Recommending on a cluster needs Ray. Install the extra: pip install ".[cluster]".') from None

EVENTS_PER_PART = 1_000_000
PART, ROW = "goalrec_part", "goalrec_row"


def recommend_dataset(
    model: Recommender,
    events: ray.data.Dataset,
    k: int = 10,
    *,
    parts: int | None = None,
    reading: Mapping[str, Any] | None = None,
    explain: bool = False,
    **options: Unpack[Options],
) -> ray.data.Dataset:
    """The rows of `recommend_log` for a data set of events, in no particular order.

    The events are divided into `parts` by visitor, and each is read as the training log was, with the `read_log`
    options `reading` on top.
    """
    options, reading = lasting(options), dict(reading or {})
    model.recommend([], k, **options)  # A misspelt option should not have to wait for a shuffle.
    roles, columns = model.manifest.reading | reading, events.columns()
    if (visitor := roles.get("user") or roles.get("session")) not in columns:
        raise GoalrecError(f"{unknown_name('column', visitor, columns)} Name it, as in reading={{'session': 'visit'}}.")
    n_parts = parts or max(math.ceil(events.count() / EVENTS_PER_PART), int(ray.cluster_resources().get("CPU", 1)))
    shared = ray.put((model.bundle, model.stock))

    def assign(block: pa.Table) -> pa.Table:
        visitors = duckdb.connect().from_arrow(block.select([visitor]).rename_columns(["id"]))
        return block.append_column(PART, visitors.select(f"hash(id::text) % {int(n_parts)}").to_arrow_table()[0])

    def recommend(part: pa.Table) -> Iterator[pa.Table]:
        opened = _opened(shared)
        log = read_log(part.sort_by(ROW).drop_columns([PART, ROW]), remembered=opened.manifest.reading, **reading)
        for block in recommend_log(opened, log, k, explain=explain, **options):
            yield pa.table(block)

    # Events with equal times keep the order of the data set, which a shuffle would lose.
    ordered = ray.data.Dataset.copy(events, _deep_copy=True)
    ordered.context.execution_options.preserve_order = True
    numbered = ordered.with_column(ROW, monotonically_increasing_id())
    numbered = numbered.map_batches(assign, batch_format="pyarrow", batch_size=None)
    return numbered.groupby(PART, num_partitions=n_parts).map_groups(recommend, batch_format="pyarrow")


@lru_cache(maxsize=1)
def _opened(shared: ray.ObjectRef[tuple[Bundle, set[str] | None]]) -> Recommender:
    """Once for each worker process."""
    bundle, stock = ray.get(shared)
    model = from_bundle(bundle, threads=1)
    return model if stock is None else model.with_stock(stock)
