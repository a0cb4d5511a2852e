"""Reading the events of a source and of those joined to it, under settled options."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from goalrec.data.log import Log
from goalrec.data.ordering import renumber, run_starts
from goalrec.data.reading import assembly, doubts
from goalrec.data.reading.delimited import needs_care
from goalrec.data.reading.layouts import LOG_LAYOUTS
from goalrec.data.reading.objectives import Objective, check_count, event_key, parse_objectives
from goalrec.data.reading.options import EventOptions, JoinOptions, Known, ReadOptions
from goalrec.data.reading.plan import Source
from goalrec.data.reading.query import Shape
from goalrec.data.reading.report import ReadReport
from goalrec.data.reading.roles import NUMERIC_ROLES, USUAL_NAMES
from goalrec.data.reading.scan import Rows, Scanner
from goalrec.data.reading.sources import open_tables
from goalrec.errors import GoalrecError, parse_options

MEANING = {"objectives", "known", "keep_events", "duplicates", "max_unreadable", "attribution_window", "timezone"}
"""Remembered options that hold however an export is laid out."""
_LAYOUT = EventOptions.model_fields.keys() - {"query"}
REMEMBERED = {*_LAYOUT, *MEANING, "session_gap"}


def read_events(source: Any, options: ReadOptions, preferred: Mapping[str, str], usual_gap: str | None = None) -> Log:
    """`preferred` names columns to take where they exist, and `usual_gap` cuts a log that has no session column."""
    try:
        return _Reading(options).read(source, preferred, usual_gap)
    except GoalrecError as error:
        if not needs_care(error):
            raise
    return _Reading(options, careful=True).read(source, preferred, usual_gap)


class _Reading:
    def __init__(self, options: ReadOptions, careful: bool = False) -> None:
        self.options, self.careful = options, careful
        self.report = ReadReport()

    def read(self, source: Any, preferred: Mapping[str, str], usual_gap: str | None) -> Log:
        with ExitStack() as opened:
            self.main = self._open(opened, source, self.options, preferred)
            self.joins = [self._open(opened, join.source, join, {}) for join in self._join_options()]
            self._choose_sessions(usual_gap)
            objectives = self._named_objectives()
            numbers = self._numbers(objectives)
            scanner = Scanner(Shape.of([self.main, *self.joins], numbers), self.report, self.options.max_unreadable)
            scanner.scan(self.main, self.owner)
            joined = [self._scan_join(scanner, join) for join in self.joins]
        rows = scanner.finish()
        assembly.merge_spellings(rows)
        assembly.place_in_sessions(rows, self.owner, self.gap, joined, self.report)
        assembly.sort_rows(rows, self.main.has_clock)
        # Without a time of day, a second view cannot be told from a duplicate. A second rating can.
        distinguishable = self.main.has_clock and (not self.main.whole_days or "rating" in numbers)
        if self.options.duplicates == "drop" or (self.options.duplicates is None and distinguishable):
            assembly.drop_duplicates(rows, self.report)
        for name in ("rest", "event_id"):
            rows.columns.pop(name, None)
        log = self._log(rows, objectives, {name: rows[f"number{place}"] for place, name in enumerate(numbers)})
        self.report.warnings += doubts.about_reading(log, self.report, self.main, self.joins)
        return log

    def _open(self, opened: ExitStack, source: Any, options: EventOptions, preferred: Mapping[str, str]) -> Source:
        headers = [name for role, usual in USUAL_NAMES.items() for name in (*usual, getattr(options, role) or role)]
        headers += [*preferred.values(), *(options.columns or ())]
        tables = open_tables(source, options, LOG_LAYOUTS, headers, timezone=options.timezone, careful=self.careful)
        return Source(opened.enter_context(tables), options, preferred, self.options.known)

    def _join_options(self) -> list[JoinOptions]:
        """Each join's own options, over those that its place had in an earlier reading, over the log's spellings."""
        shared = self.options.model_dump(include={"encoding", "timezone", "date_order", "decimal"}, exclude_none=True)
        earlier = self.options.known.joins if len(self.options.known.joins) == len(self.options.join) else []
        merged = []
        for place, join in enumerate(self.options.join):
            before = {k: v for k, v in earlier[place].items() if k in REMEMBERED} if earlier else {}
            own = {name: getattr(join, name) for name in join.model_fields_set}
            merged.append(parse_options(JoinOptions, shared | before | own))
        return merged

    def _choose_sessions(self, usual_gap: str | None) -> None:
        options, main = self.options, self.main
        if options.user and options.session_gap and not options.session:
            main.forget("session")
        if options.session and not options.user and not self.joins:
            main.forget("user")
        self.owner = "session" if main.has("session") else "user"
        self.gap = options.session_gap or (None if options.session else main.first.layout.session_gap)
        if self.owner == "user" and main.has_clock:
            self.gap = self.gap or usual_gap
        if (self.gap or self.joins) and not main.has_clock:
            raise GoalrecError(
                f"{'Cutting sessions' if self.gap else 'Joining'} needs real times, and {main.name} has none. "
                "Name their column with --time, or the unit of its numbers with --time-unit."
            )
        column = main.first.roles[self.owner].name
        self.report.sessions = f"one for each {column}" + (f", cut at pauses of over {self.gap}" if self.gap else "")

    def _named_objectives(self) -> dict[str, Objective] | None:
        def is_column(name: str) -> bool:
            return any(part.number(name) for source in (self.main, *self.joins) for part in source.parts)

        flags = {name: name for name in self.main.first.layout.flags}
        given = self.options.objectives or flags
        return parse_objectives(given, is_column) if given else None

    def _numbers(self, objectives: Mapping[str, Objective] | None) -> list[str]:
        """The names of the numeric columns to read."""
        parts = [part for source in (self.main, *self.joins) for part in source.parts]
        names = [role for role in NUMERIC_ROLES if any(role in part.roles for part in parts)]
        for objective in (objectives or {}).values():
            names += [name for name in objective.columns or () if name not in names]
        for name in names:
            if not any(part.number(name) for part in parts) and len(self.joins) >= len(self.options.known.joins):
                self.main.first.table.require(name)
        for source in (self.main, *self.joins):
            source.settle_decimals(names)
        return names

    def _scan_join(self, scanner: Scanner, join: Source) -> assembly.Joined:
        owner = next((role for role in ("user", "session") if join.has(role) and self.main.has(role)), None)
        if owner is None:
            raise GoalrecError(
                f"{join.name} and {self.main.name} share neither a user nor a session column. Name the user's in each."
            )
        if not join.has_clock:
            raise GoalrecError(f"Joining needs real times, and {join.name} has none. Name their column with time=.")
        if not join.has_types:
            join.name_events_after_file()
        start = scanner.kept
        scanner.scan(join, owner)
        window = getattr(join.options, "attribution_window", None) or self.options.attribution_window
        return assembly.Joined(join.name, slice(start, scanner.kept), owner, window, join.whole_days)

    def _log(self, rows: Rows, objectives: dict[str, Objective] | None, numbers: dict[str, np.ndarray]) -> Log:
        known, has_types = self.options.known, self.main.has_types or bool(self.joins)
        starts = np.flatnonzero(run_starts(rows["session"]))
        session_ids = rows.texts["session"].take(rows.columns.pop("session")[starts])
        items, old = renumber(rows.columns.pop("item"), len(rows.texts["item"]))
        item_ids = rows.texts["item"].take(old)
        self.report.warnings += [*doubts.about_ids("item", item_ids), *doubts.about_ids(self.owner, session_ids)]

        events, names = assembly.by_frequency(
            rows.columns.pop("event"), rows.texts["event"].to_pylist(), known.event_names if has_types else ()
        )
        for name in self.options.keep_events or ():
            if event_key(name) not in map(event_key, names):
                raise GoalrecError(
                    f"No event has the type {name!r}. Run goalrec inspect without --keep-events to see the types."
                )
        if objectives is None:
            check_count(len(names))
            objectives = {name: Objective(events=[name] if has_types else None) for name in names}
        elif not self.options.objectives:  # A layout's flag need not fire in a part of its data.
            objectives = {n: each for n, each in objectives.items() if (numbers[n] > 0).any()} or objectives
        rewards, events, names, commonest = assembly.reward_events(events, names, objectives, numbers, known, has_types)
        self.report.has_types = has_types
        self.report.objectives = {name: str(objective) for name, objective in objectives.items()}
        return Log(
            offsets=np.append(starts, len(items)),
            items=items,
            events=events,
            times=rows["time"],
            rewards=rewards,
            item_ids=item_ids.to_pylist(),
            event_names=names,
            objectives=list(objectives),
            session_ids=session_ids.cast(pa.string()) if session_ids.nbytes < 2**31 else session_ids,
            has_clock=self.main.has_clock,
            values={name: numbers[name] for name in NUMERIC_ROLES if name in numbers},
            reading=self._remember(objectives, names, commonest),
            report=self.report,
        )

    def _remember(self, objectives: Mapping[str, Objective], names: list[str], commonest: list[str]) -> dict[str, Any]:
        known = Known(
            event_names=names,
            objectives=commonest,
            date_order=self.main.date_order or self.options.known.date_order,
            decimal=next(filter(None, self.main.decimals.values()), self.options.known.decimal),
            joins=[_resolved(join) for join in self.joins] or self.options.known.joins,
        )
        return {
            **_resolved(self.main),
            **({"session_gap": self.gap} if self.gap else {}),
            "objectives": {name: objective.as_option() for name, objective in objectives.items()},
            "known": known.model_dump(exclude_defaults=True),
        }


def _resolved(source: Source) -> dict[str, Any]:
    """The options that read another export like this source."""
    options = source.options.model_dump(include=REMEMBERED, exclude_defaults=True)
    # A rating or a propensity is recognised anew, so that an export may gain or lose one.
    roles = [role for role in USUAL_NAMES if role not in NUMERIC_ROLES]
    first, *others = (
        {"format": part.layout.name}
        if part.table.layout
        else {role: part.roles[role].name if role in part.roles else "" for role in roles}
        for part in source.parts
    )
    if not source.first.table.layout and source.first.event_name:
        options["event_name"] = source.first.event_name
    return options | {name: value for name, value in first.items() if all(o.get(name) == value for o in others)}
