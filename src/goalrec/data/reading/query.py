"""The SQL that parses one table's rows, and marks each with the reason, if any, to drop it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from goalrec.data.log import IMPRESSIONS
from goalrec.data.reading.limits import MAX_ID_BYTES
from goalrec.data.reading.numbers import number_sql
from goalrec.data.reading.plan import Part, Source
from goalrec.data.reading.roles import first_filled
from goalrec.data.reading.tables import Column, literal, literals, plain
from goalrec.data.reading.times import FIRST_TIME, LAST_TIME

DEFAULT_EVENT = "event"
"""The event type, and the objective, of a log that has no others."""
BAD_PROPENSITY = "no number as propensity"


@dataclass(frozen=True)
class Fault:
    reason: str
    sql: str = field(default="", compare=False)
    unreadable: bool = True
    mend: str = "Mend those rows"


@dataclass(frozen=True)
class Shape:
    """The columns that every table's query gives, so that their rows can be stacked."""

    ids: list[str]
    numbers: Sequence[str]
    ties: int
    has_event_ids: bool

    @classmethod
    def of(cls, sources: Sequence[Source], numbers: Sequence[str]) -> Shape:
        parts = [part for source in sources for part in source.parts]
        return cls(
            ids=[role for role in ("session", "user", "item") if any(role in part.roles for part in parts)],
            numbers=numbers,
            ties=max(len(_ties(part)) for part in parts),
            has_event_ids=any(first_filled(part.table, part.layout.event_id) for part in parts),
        )


@dataclass(frozen=True)
class Query:
    sql: str
    """Besides its `Shape`, it gives each row's `fault`, and the `cells` of a faulty one as text."""
    faults: list[Fault]
    """The meaning of fault codes 1, 2, ..."""
    keeps_row_numbers: bool


def build_query(source: Source, part: Part, owner: str, shape: Shape) -> Query:
    """`owner` is the role, session or user, without which a row is of no use."""
    roles = part.roles
    numbers = {name: column for name in shape.numbers if (column := part.number(name))}
    ties, event_id = _ties(part), first_filled(part.table, part.layout.event_id)
    used = [*roles.values(), *numbers.values(), *ties]

    parsed = {role: roles[role].id if role in roles else "NULL::VARCHAR" for role in shape.ids}
    parsed["event"] = roles["event"].text if "event" in roles else literal(part.event_name or DEFAULT_EVENT)
    if part.time:
        parsed["time"] = part.time.sql
    for place, name in enumerate(shape.numbers):
        number = number_sql(numbers[name], source.decimals[name]) if name in numbers else "'nan'"
        parsed[f"number{place}"] = f"try_cast({number} AS FLOAT)"
    for place in range(shape.ties):
        parsed[f"tie{place}"] = f"coalesce(try_cast({ties[place].sql if place < len(ties) else 0} AS BIGINT), 0)"
    if shape.has_event_ids:
        text = event_id.text if event_id else "NULL"
        parsed["event_id"] = f"if({text} IS NULL, 0, hash({text}) >> 1)::BIGINT"
    parsed["rest"] = _hash_of_rest(part, used, event_id)

    faults = [*_idle_rows(source, part, owner), *_unreadable_rows(part, owner, numbers, shape)]
    codes = " ".join(f"WHEN {fault.sql} THEN {code}" for code, fault in enumerate(faults, 1))
    shown = dict.fromkeys(
        f"{literal(c.name + '=')} || left({c.text}, 60)" for c in (*roles.values(), *numbers.values())
    )
    rows = f"SELECT *, {', '.join(f'{sql} AS _{name}' for name, sql in parsed.items())} FROM {part.table.rows(used)}"
    sql = (
        f"SELECT {', '.join(f'_{name} AS {name}' for name in parsed)}, fault, "
        f"CASE WHEN fault > 0 THEN concat_ws(', ', {', '.join(shown)}) END AS cells "
        f"FROM (SELECT *, (CASE {codes} ELSE 0 END)::UTINYINT AS fault FROM ({rows}))"
    )
    return Query(sql, faults, not any(column.within for column in used) and not part.layout.heading)


def _ties(part: Part) -> list[Column]:
    return [column for name in part.layout.ties if (column := part.table.find(name))]


def _idle_rows(source: Source, part: Part, owner: str) -> list[Fault]:
    """Rows that hold no event of interest. The first reason that holds counts."""
    roles, table = part.roles, part.table
    if table.blank_is_malformed:
        empty = " AND ".join(f"c{place} IS NULL" for place in range(len(table.headers)))
        faults = [Fault("a line that cannot be parsed", f"CASE WHEN _item IS NULL THEN {empty} END")]
    else:
        empty = " AND ".join(f"{column.text} IS NULL" for column in roles.values())
        faults = [Fault("a blank row", f"CASE WHEN _item IS NULL THEN {empty} END", unreadable=False)]
    # The first header of a further file may follow its byte-order mark.
    header = " AND ".join(f"ltrim(_{role}, chr(65279)) = {literal(roles[role].name)}" for role in (owner, "item"))
    named = f"suffix(_item, {literal(roles['item'].name)})"
    faults.append(Fault("a repeated header", f"CASE WHEN {named} THEN {header} END", unreadable=False))
    if source.options.keep_events:
        kept = ", ".join(f"lower(trim({literal(name)}))" for name in source.options.keep_events)
        others = f"lower(trim(_event)) NOT IN ({kept})"
        faults.append(Fault("an event type that was not asked for", others, unreadable=False))
    elif "event" in roles and "propensity" not in roles:  # With propensities, they are for off-policy estimates.
        names = [*IMPRESSIONS, *map(str.lower, part.layout.impressions)]
        shown = (
            f"CASE WHEN strlen(_event) >= {min(map(len, names))} THEN lower(trim(_event)) IN ({literals(names)}) END"
        )
        faults.append(Fault("an impression, not a visitor's act", shown, unreadable=False))
    return [*faults, Fault("no item", "_item IS NULL", unreadable=False)]


def _unreadable_rows(part: Part, owner: str, numbers: Mapping[str, Column], shape: Shape) -> list[Fault]:
    too_long = " OR ".join(f"strlen(_{role}) > {MAX_ID_BYTES}" for role in (*shape.ids, "event"))
    other_column = "Name another column with --session, or cut users' events with --user and --session-gap"
    faults = [
        Fault(f"no {owner}", f"_{owner} IS NULL", unreadable=not part.layout.anonymous_rows, mend=other_column),
        Fault("no event type", "_event IS NULL"),
        Fault(f"an id of over {MAX_ID_BYTES:,} bytes", too_long),
    ]
    if part.time:
        sound = f"_time BETWEEN {FIRST_TIME} AND {LAST_TIME}" if part.time.has_clock else "isfinite(_time)"
        faults += [
            Fault("no time", f"CASE WHEN _time IS NULL THEN {part.roles['time'].text} IS NULL END"),
            Fault(
                "a time that cannot be read", f"NOT coalesce({sound}, false)", mend="Give --time-format or --time-unit"
            ),
        ]
    for name, column in numbers.items():
        cell = f"_number{shape.numbers.index(name)}"
        reason = BAD_PROPENSITY if name == "propensity" else f"no number in {column.name!r}"
        faults.append(Fault(reason, f"{cell} IS NULL OR isinf({cell})"))
    return faults


def _hash_of_rest(part: Part, used: Sequence[Column], event_id: Column | None) -> str:
    """32 bits of what else a row holds. Rows that differ there, as two sizes in one order do, are no duplicates."""
    compared = {part.roles[role].name for role in ("session", "item", "time", "event") if role in part.roles}
    lists = {None, *(column.within for column in used)}
    rest = sorted(
        (c for c in part.table.columns if c.within in lists and c.name and c.name not in compared),
        key=lambda column: plain(column.name),
    )
    whole = f"hash({', '.join(column.sql for column in rest)})" if rest else "0"
    if event_id:  # An event that was sent twice differs in when it arrived.
        own = ", ".join([event_id.text, *(column.sql for column in rest if column.within)])
        whole = f"CASE WHEN {event_id.text} IS NULL THEN {whole} ELSE hash({own}) END"
    return f"({whole} >> 32)::UINTEGER"
