"""The flags of every command that reads a log."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from goalrec.data.log import Log


@Parameter(name="*", group="Reading the log", negative="")
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    session: str | None = None
    """The column of session ids. Columns with usual names need no flag."""
    user: str | None = None
    """The column of user ids."""
    item: str | None = None
    """The column of item ids. A nested field is spelt items.item_id."""
    time: str | None = None
    """The column of times or positions, or DATE+TIME for two."""
    event: str | None = None
    """The column of event types."""
    rating: str | None = None
    """The column of ratings."""
    propensity: str | None = None
    """The column of the probabilities with which items were shown."""
    session_gap: str | None = None
    """Start a new session after a pause longer than this, such as 30m."""
    objectives: Annotated[list[str] | None, Parameter(name="--objective", json_list=False)] = None
    """Once for each, as in view, deep=cart,purchase, revenue=price@purchase or 'liked=rating>=4' (each event type)."""
    event_name: str | None = None
    """The type of every event, for a log without an event column."""
    keep_events: str | None = None
    """Keep only these event types, separated by commas."""
    duplicates: Literal["drop", "keep"] | None = None
    """What to do with identical rows. They are dropped where the log has times of day."""
    max_unreadable: float | None = None
    """The share of rows that may be unreadable (0.01)."""
    format: str | None = None
    """A known layout, such as ga4 or book-crossing, or csv, json, parquet or excel for none."""
    encoding: str | None = None
    """The encoding of text that is not UTF-8, such as cp1252."""
    delimiter: str | None = None
    """The separator of cells, if it is not a comma, semicolon, tab or bar."""
    columns: str | None = None
    """The columns of a file without a header, such as session,item,time."""
    decimal: str | None = None
    """The decimal mark, a point or a comma."""
    sheet: str | None = None
    """The sheet of a workbook."""
    query: str | None = None
    """A SELECT on a SQLite or DuckDB file, or on any other source as the table 'log'."""
    time_unit: Literal["s", "ms", "us", "ns", "excel", "position"] | None = None
    """What a number in the time column counts."""
    time_format: str | None = None
    """A strptime pattern for the times."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read dates like 01/02/2026."""
    timezone: str | None = None
    """The zone of times that name none, such as Europe/Berlin (UTC)."""
    join: Annotated[list[str] | None, Parameter(json_list=False)] = None
    """A further source to join by user: FILE, or TYPE=FILE to name its events, as in purchase=orders.csv."""
    attribution_window: str | None = None
    """How long after a visit a joined event still belongs to it (7d)."""
    items: str | None = None
    """A catalogue of item titles and attributes."""
    graph: str | None = None
    """Knowledge-graph triples: head, relation, tail."""
    links: str | None = None
    """The graph's entity for each item, where their ids differ."""
    config: Annotated[str | None, Parameter(name="--log-config")] = None
    """A TOML file of these options. Flags override it."""

    def read(self, source: str, remembered: dict[str, Any] | None = None) -> Log:
        """Read `source` with these flags, over as much as fits of the options that a model `remembered`."""
        from goalrec.data.reading import read_log

        options = asdict(self)
        options["join"] = [_joined(entry) for entry in self.join] if self.join else None
        return read_log(source, remembered=remembered, **options)


def _joined(entry: str) -> dict[str, str]:
    named = None if Path(entry).exists() else re.fullmatch(r"([\w -]+)=(.+)", entry)
    return {"source": named[2], "event_name": named[1]} if named else {"source": entry}
