"""A source's rows as a DuckDB query, with nested fields as columns under dotted names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from goalrec.data.reading.layouts import Layout
from goalrec.data.reading.limits import MAX_COLUMNS
from goalrec.errors import GoalrecError, unknown_name

Database = duckdb.DuckDBPyConnection
SAMPLE_ROWS = 2_000


class Misfit(GoalrecError):
    """The source is not laid out as the options say."""


def literal(text: str) -> str:
    """`text` as an SQL string. Users' text enters a query in no other way."""
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


@lru_cache(maxsize=4_096)
def plain(name: str) -> str:
    """A column's name without its case, spaces, punctuation and RecBole type."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold()) or name


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Word a library's complaint about the source `name` as one message."""
    try:
        yield
    except UnicodeError:
        raise wrong_encoding(name) from None
    except (duckdb.Error, pa.ArrowException, OSError, EOFError) as error:
        cause = re.sub(r"^(\w+ ){1,2}Error: ", "", str(error).strip().partition("\n")[0])[:300].rstrip(".")
        raise GoalrecError(f"Cannot read {name}: {cause}.") from error


def wrong_encoding(name: str) -> Misfit:
    return Misfit(
        f"{name} is not text in the expected encoding, which is UTF-8 by default. "
        "Name its encoding, as in --encoding cp1252 (Excel's CSV) or --encoding utf-16."
    )


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    kind: str = "varchar"
    """The id of its DuckDB type."""
    within: str | None = None
    """The SQL of the list that holds it. Reading such a column makes a row of each element."""
    padded: bool = False
    """Spaces surround its header, so those around its cells are layout as well."""

    @property
    def text(self) -> str:
        """SQL for its cells as text, NULL where they are blank."""
        if self.kind == "varchar":
            if self.padded:
                return f"nullif(trim({self.sql}), '')"
            return f"CASE WHEN {self.sql} >= '!' THEN {self.sql} WHEN trim({self.sql}) <> '' THEN {self.sql} END"
        if self.kind in ("float", "double"):  # As pandas holds whole numbers once one is missing.
            whole = f"{self.sql} = floor({self.sql}) AND abs({self.sql}) < 9e18"
            return (
                f"CASE WHEN {whole} THEN {self.sql}::BIGINT::VARCHAR "
                f"WHEN NOT isnan({self.sql}) THEN {self.sql}::VARCHAR END"
            )
        return f"({self.sql})::VARCHAR"

    @property
    def id(self) -> str:
        """Like `text`, but a float that is too large to have kept its digits stops the query."""
        if self.kind not in ("float", "double"):
            return self.text
        complaint = literal(f"the ids in {self.name!r} are floats too large to be exact. Load them as text")
        lost = f"isfinite({self.sql}) AND abs({self.sql}) >= {2**24 if self.kind == 'float' else 2**53}"
        return f"CASE WHEN {lost} THEN error({complaint}) ELSE {self.text} END"

    @property
    def is_numeric(self) -> bool:
        return self.kind.endswith(("int", "integer")) or self.kind in ("float", "double", "decimal", "boolean")


def leaves(name: str, sql: str, kind: DuckDBPyType, within: str | None = None) -> Iterator[Column]:
    """A column as it is, or the fields of a struct, or those of a list's elements."""
    children: list[tuple[str, Any]] = kind.children if kind.id in ("struct", "list") else []
    if kind.id == "struct":
        for child, child_kind in children:
            yield from leaves(f"{name}.{child}", f"{sql}[{literal(child)}]", child_kind, within)
    elif kind.id == "list" and within is None:
        yield from leaves(name, "element", children[0][1], sql)
    else:
        yield Column(name, sql, kind.id, within)


@dataclass(frozen=True)
class Table:
    name: str
    db: Database
    sql: str
    """A query whose columns are named c0, c1, ..., so that no name of the user's is ever an SQL name."""
    headers: list[str]
    """The names of those columns."""
    columns: list[Column]
    layout: Layout | None = None
    path: Path | None = None
    delimiter: str | None = None
    """Of delimited text, whose malformed lines DuckDB lists in its table of rejects."""
    blank_is_malformed: bool = False
    """A line that the parser cannot read comes as a row of nulls."""
    _samples: dict[str, list[str]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, name: str, db: Database, query: str, headers: Sequence[str] | None = None, **details: Any) -> Table:
        relation = db.sql(query)
        headers = list(headers or relation.columns)
        check_width(name, len(headers))
        columns = [
            replace(leaf, name=leaf.name.strip(), padded=header != header.strip())
            for place, (header, kind) in enumerate(zip(headers, relation.types, strict=True))
            for leaf in leaves(header, f"c{place}", kind)
        ]
        places = ", ".join(f"c{place}" for place in range(len(headers)))
        return cls(name, db, f"FROM ({query}) AS source({places})", [h.strip() for h in headers], columns, **details)

    def find(self, name: str) -> Column | None:
        """The column of this name, whatever its case, spaces and punctuation."""
        found = [c for c in self.columns if c.name == name] or [c for c in self.columns if plain(c.name) == plain(name)]
        if len(found) > 1:
            raise GoalrecError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def first(self, names: Iterable[str]) -> Column | None:
        return next((column for name in names if (column := self.find(name))), None)

    def require(self, name: str) -> Column:
        if column := self.find(name):
            return column
        raise Misfit(f"{self.name}: {unknown_name('column', name, (c.name for c in self.columns))}")

    def rows(self, used: Iterable[Column]) -> str:
        """A subquery in which the `used` columns can be selected."""
        lists = {column.within: column.name for column in used if column.within}
        if len(lists) > 1:
            raise GoalrecError(f"{self.name}: {' and '.join(lists.values())} are in different lists. Use one list.")
        if not lists:
            return f"({self.sql})"
        (listed,) = lists
        return f"(SELECT *, unnest(CASE WHEN len({listed}) > 0 THEN {listed} ELSE [NULL] END) AS element {self.sql})"

    def cells(self, column: Column) -> str:
        """A query for the filled cells of a column, as `cell`."""
        return f"FROM (SELECT {column.text} AS cell FROM {self.rows([column])}) WHERE cell IS NOT NULL"

    def sample(self, column: Column) -> list[str]:
        """The first filled cells of a column."""
        if column.sql not in self._samples:
            found = self.db.sql(f"{self.cells(column)} LIMIT {SAMPLE_ROWS}").fetchall()
            self._samples[column.sql] = [cell.strip() for (cell,) in found]
        return self._samples[column.sql]

    def examples(self, column: Column, conditions: dict[str, str], *, everywhere: bool) -> dict[str, str]:
        """A `cell` that meets each SQL condition, where there is one among the first cells or `everywhere`."""
        cells = self.cells(column) + ("" if everywhere else f" LIMIT {SAMPLE_ROWS}")
        wanted = ", ".join(f"min(cell) FILTER ({condition})" for condition in conditions.values())
        with reading(self.name):
            (found,) = self.db.sql(f"SELECT {wanted} FROM ({cells})").fetchall()
        return {name: cell for name, cell in zip(conditions, found, strict=True) if cell is not None}


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise GoalrecError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")


def evidence(columns: Sequence[tuple[Table, Column]], conditions: dict[str, str], decisive: set[str]) -> dict[str, str]:
    """Example cells for the conditions that are met. All rows are searched unless the first meet a `decisive` one."""
    found: dict[str, str] = {}
    for everywhere in (False, True):
        for table, column in columns:
            found = table.examples(column, conditions, everywhere=everywhere) | found
        if decisive & found.keys():
            break
    return found
