"""The paper's three data sets, prepared from their publishers' files."""

import os
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import duckdb
import numpy as np

from goalrec.data.log import Log
from goalrec.data.reading import read_log
from goalrec.errors import GoalrecError, unknown_name

Dataset = Literal["retailrocket", "challenge15", "tenrec"]
DRAWN_SESSIONS = 200_000


class Counts(NamedTuple):
    sessions: int
    items: int
    clicks: int
    purchases: int

    @classmethod
    def of(cls, log: Log) -> Counts:
        events = dict(zip(log.event_names, np.bincount(log.events).tolist(), strict=True))
        return cls(log.n_sessions, len(log.item_ids), events.get("click", 0), events.get("purchase", 0))

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self._asdict().items())


PUBLISHED_COUNTS = {
    "retailrocket": (Counts(195_523, 70_852, 1_176_680, 57_269), 0.0),
    "challenge15": (Counts(DRAWN_SESSIONS, 26_702, 1_110_965, 43_946), 0.05),
}
"""With the relative difference allowed: the paper's Challenge15 is one unseeded draw. It has no counts of Tenrec."""

# Sorting by a hash draws the same sessions each time. `line` keeps file order among equal times.
_DRAW = f"ORDER BY md5(session) LIMIT {DRAWN_SESSIONS}"
_PREPARATIONS = {
    "retailrocket": (
        ["events.csv"],
        """
        WITH events AS (
            SELECT visitorid AS session, itemid AS item, "timestamp"::BIGINT AS time, row_number() OVER () AS line,
                   CASE event WHEN 'view' THEN 'click' WHEN 'addtocart' THEN 'purchase'
                   ELSE error(format('it has the event "{}"', event)) END AS event
            FROM read_csv($1, header = true, all_varchar = true) WHERE event != 'transaction'
        ), visitors AS (FROM events QUALIFY count(*) OVER (PARTITION BY session) >= 3)
        SELECT session, item, time, event FROM visitors
        QUALIFY count(*) OVER (PARTITION BY item) >= 3 ORDER BY line
        """,
    ),
    "challenge15": (
        ["yoochoose-clicks.dat", "yoochoose-buys.dat"],
        f"""
        WITH clicks AS (
            SELECT session, item, time, 'click' AS event, row_number() OVER () AS line
            FROM read_csv($1, header = false, all_varchar = true, names = ['session', 'time', 'item'])
        ), buys AS (
            SELECT session, item, time, 'purchase' AS event, row_number() OVER () AS line
            FROM read_csv($2, header = false, all_varchar = true, names = ['session', 'time', 'item'])
        ), drawn AS (SELECT session FROM clicks GROUP BY session HAVING count(*) >= 3 {_DRAW})
        SELECT session, item, time::TIMESTAMP AS time, event FROM (FROM clicks UNION ALL FROM buys)
        WHERE session IN (FROM drawn) ORDER BY event, line
        """,
    ),
    "tenrec": (
        ["QK-video.csv"],
        f"""
        WITH clicks AS (
            SELECT user_id AS session, item_id AS item, row_number() OVER () AS time, 1 AS click, "like"::INT AS "like"
            FROM read_csv($1, header = true, all_varchar = true) AS shown WHERE shown.click::INT = 1
        ), drawn AS (SELECT session FROM clicks GROUP BY session HAVING count(*) BETWEEN 3 AND 50 {_DRAW})
        FROM clicks WHERE session IN (FROM drawn) ORDER BY time
        """,
    ),
}


def prepare(dataset: str, source: str | os.PathLike[str]) -> Log:
    """`source` is the folder of the published files, or the first of them. docs/mogcsl.md lists the steps."""
    if dataset not in _PREPARATIONS:
        raise unknown_name("data set", dataset, get_args(Dataset))
    names, query = _PREPARATIONS[dataset]
    first = Path(source, names[0]) if Path(source).is_dir() else Path(source)
    paths = [first, *(first.with_name(name) for name in names[1:])]
    for path in paths:
        if not path.is_file():
            raise GoalrecError(f"There is no file {path}. Give the folder that holds {' and '.join(names)}.")
    try:
        with duckdb.connect() as database:
            table = database.sql(query, params=[str(path) for path in paths]).to_arrow_table()
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise GoalrecError(f"{first} is not {names[0]} as {dataset} publishes it: {cause}") from None
    if not len(table):
        raise GoalrecError(f"The paper's filters leave nothing of {first}. Give the whole file.")
    if dataset == "tenrec":
        return read_log(table, objectives=["click", "like"], time_unit="position")
    return read_log(table, duplicates="keep")


def check_counts(dataset: str, log: Log) -> tuple[bool, str]:
    """Whether a prepared log is the paper's data, and a sentence that says why."""
    if dataset not in PUBLISHED_COUNTS:
        return False, f"The paper does not say which part of {dataset} it used, so its figures are not shown."
    ours, (theirs, tolerance) = Counts.of(log), PUBLISHED_COUNTS[dataset]
    same = bool(np.allclose(ours, theirs, rtol=tolerance, atol=0))
    verdict = "This is the paper's data." if same else "This is other data, so the paper's figures are not shown."
    return same, f"Prepared: {ours}. The paper has {theirs}. {verdict}"
