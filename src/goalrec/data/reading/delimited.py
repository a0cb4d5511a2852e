"""Text files as tables: delimited text, JSON, and the layouts that are matched line by line."""

import csv
import glob
import io
import itertools
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO
from uuid import uuid4

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from goalrec.data.reading.layouts import Layout
from goalrec.data.reading.limits import MAX_LINE_BYTES, MAX_ROWS_ABOVE_HEADER
from goalrec.data.reading.tables import Database, Misfit, Table, check_width, literal, plain, wrong_encoding
from goalrec.errors import GoalrecError

HEAD_LINES = 4 * MAX_ROWS_ABOVE_HEADER
JSON_SAMPLE = 100_000
_MALFORMED = {
    "TOO MANY COLUMNS": "more cells than the header has",
    "UNQUOTED VALUE": "a stray quote",
    "LINE SIZE OVER MAXIMUM": f"a line of over {MAX_LINE_BYTES:,} bytes",
}
_READ_BY_DUCKDB = (".gz", ".zst")
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}


def path_literal(path: Path) -> str:
    """A path for DuckDB, which would take [ and * in it for a pattern."""
    return literal(glob.escape(str(path.absolute())))


def without_compression(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


def _opened(path: Path, encoding: str | None) -> TextIO:
    stream = pa.input_stream(str(path), compression=_COMPRESSIONS.get(path.suffix.lower()))
    return io.TextIOWrapper(stream, encoding="utf-8-sig" if encoding in (None, "utf-8") else encoding)


@dataclass(frozen=True)
class TextFile:
    name: str
    path: Path
    """In UTF-8, and compressed only in a way that DuckDB reads."""
    head: list[str]
    """The first lines."""
    careful: bool

    @classmethod
    def open(cls, name: str, path: Path, encoding: str | None, scratch: Path, careful: bool) -> TextFile:
        with _opened(path, encoding) as text:
            head = []
            for line in itertools.islice(iter(lambda: text.readline(MAX_LINE_BYTES), ""), HEAD_LINES):
                head.append(line.removesuffix("\n"))
                if len(line) == MAX_LINE_BYTES:
                    break
        if careful or encoding or (path != without_compression(path) and path.suffix not in _READ_BY_DUCKDB):
            copy = scratch / uuid4().hex
            with _opened(path, encoding) as text, copy.open("w", encoding="utf-8", newline="\n") as target:
                shutil.copyfileobj(text, target)
            path = copy
        return cls(name, path, head, careful)

    @property
    def first_line(self) -> str:
        return next((line.strip() for line in self.head if line.strip()), "")


def needs_care(error: GoalrecError) -> bool:
    """Whether DuckDB met mixed line ends, or a line break in quotes, which it cannot pad rows around in parallel."""
    return any(sign in str(error.__cause__) for sign in ("reached an invalid state", "does not support null_padding"))


def find_header(rows: Sequence[Sequence[str]], expected: set[str]) -> int | None:
    """The row that has the most `expected` names, if any has two. Titles and notes may stand above it."""
    named = [len({plain(cell) for cell in row} & expected) for row in rows[: MAX_ROWS_ABOVE_HEADER + 1]]
    return named.index(max(named)) if max(named, default=0) >= 2 else None


def first_full_row(rows: Sequence[Sequence[str]]) -> int:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next((place for place, cells in enumerate(filled) if 2 * cells > max(filled)), 0)


def delimited_table(
    db: Database, file: TextFile, layout: Layout, delimiter: str | None, expected: set[str], scratch: Path
) -> Table:
    if len(file.head[-1]) >= MAX_LINE_BYTES - 1:
        raise GoalrecError(f"Line {len(file.head)} of {file.name} is over the limit of {MAX_LINE_BYTES:,} bytes.")
    if "\0" in file.first_line:
        raise Misfit(f"{file.name} is not text. If it is UTF-16, say so with --encoding utf-16.")
    check_width(file.name, max(map(file.first_line.count, ",;\t|")) + 1)
    sniffed, escape = _sniff(db, file, scratch)
    delimiter, escape = delimiter or layout.delimiter or sniffed, layout.escape or escape
    rows, ends = _split(file, delimiter, escape)
    header = find_header(rows, expected)
    if layout.columns and header != first_full_row(rows):
        headers, skip = list(layout.columns), 0
    else:
        header = first_full_row(rows) if header is None else header
        headers, skip = rows[header], ends[header]
    body = [row for row, end in zip(rows, ends, strict=True) if end > skip and row]
    if len(body) >= 20 and all(any(row[len(headers) :]) for row in body):  # Rejecting every line would take minutes.
        raise Misfit(
            f"The rows of {file.name} have more cells than its {len(headers)} columns {headers}, as in {body[0]}. "
            "Put cells that contain the separator in quotes, or mend the header."
        )
    places = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(headers)))
    # Short rows are padded, as spreadsheets leave out empty cells at the end.
    query = (
        f"FROM read_csv({path_literal(file.path)}, auto_detect=false, header=false, skip={skip}, columns={{{places}}}, "
        f"delim={literal(delimiter)}, quote='\"', escape={literal(escape)}, null_padding=true, "
        f"parallel={not file.careful}, max_line_size={MAX_LINE_BYTES}, store_rejects=true, hive_partitioning=false)"
    )
    return Table.of(file.name, db, query, headers, delimiter=delimiter)


def _sniff(db: Database, file: TextFile, scratch: Path) -> tuple[str, str]:
    """The delimiter and the escape character."""
    head = scratch / uuid4().hex
    head.write_text("\n".join(file.head) + "\n", encoding="utf-8")
    ((delimiter, escape),) = db.sql(
        f"SELECT Delimiter, Escape FROM sniff_csv({path_literal(head)}, all_varchar=true, header=false, "
        "quote='\"', comment='', ignore_errors=true, null_padding=true)"
    ).fetchall()
    return delimiter, "\\" if escape == "\\" else '"'


def _split(file: TextFile, delimiter: str, escape: str) -> tuple[list[list[str]], list[int]]:
    """The first rows' cells, and the line on which each row ends."""
    lines = (line[: csv.field_size_limit() // 2].replace(delimiter, "\x1f") for line in file.head)
    reader = csv.reader(lines, delimiter="\x1f", escapechar="\\" if escape == "\\" else None)
    rows, ends = [], []
    try:
        for row in itertools.islice(reader, MAX_ROWS_ABOVE_HEADER + 1):
            rows.append([cell.replace("\x1f", delimiter) for cell in row])
            ends.append(reader.line_num)
    except csv.Error:
        raise unclosed_quote(file.name, ends[-1] + 1 if ends else 1) from None
    return rows, ends


def unclosed_quote(name: str, line: int) -> GoalrecError:
    return GoalrecError(
        f"A quote on line {line} of {name} is not closed, and swallows the lines below. Mend that line."
    )


def forget_rejected_lines(table: Table) -> None:
    """Start the count afresh, unless a query has already read the files to their end."""
    if table.delimiter and table.path:
        table.db.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")


def rejected_lines(table: Table) -> list[tuple[str, int, str]]:
    """The lines of delimited text that never became rows: each reason, its count and an example."""
    if not table.delimiter:
        return []
    found = table.db.sql(
        "SELECT error_type::VARCHAR, count(DISTINCT (scan_id, line)), min(line), arg_min(text, line), "
        "min(line) FILTER (contains(text, e'\\n')) "
        "FROM (SELECT *, trim(csv_line, e'\\r\\n') AS text FROM reject_errors) GROUP BY 1 ORDER BY 3"
    ).fetchall()
    rejected = []
    for kind, rows, line, text, spanning in found:
        if kind == "INVALID ENCODING":
            raise wrong_encoding(table.name)
        if spanning is not None and kind != "TOO MANY COLUMNS":
            raise unclosed_quote(table.name, spanning)
        rejected.append((_MALFORMED.get(kind, "a malformed line"), rows, f"{table.name}, line {line}: {text[:120]}"))
    return rejected


def json_table(db: Database, file: TextFile) -> Table:
    """Every value is read as text, since DuckDB would respell an id that looks like a date or a UUID."""
    start = f"FROM read_json({path_literal(file.path)}, ignore_errors=true, hive_partitioning=false"
    found = db.sql(
        f"{start}, sample_size={JSON_SAMPLE}, maximum_depth=8, "
        "map_inference_threshold=-1, field_appearance_threshold=0)"
    )
    kinds = ", ".join(
        f"{literal(name)}: {literal(_as_text(kind))}" for name, kind in zip(found.columns, found.types, strict=True)
    )
    return Table.of(file.name, db, f"{start}, columns={{{kinds}}})", blank_is_malformed=True)


def _as_text(kind: DuckDBPyType) -> str:
    if kind.id not in ("list", "struct"):
        return "VARCHAR"
    fields = {name.replace('"', '""'): _as_text(c) for name, c in kind.children if isinstance(c, DuckDBPyType)}
    if kind.id == "list":
        return f"{fields['child']}[]"
    return "STRUCT(" + ", ".join(f'"{name}" {text}' for name, text in fields.items()) + ")"


def matched_table(db: Database, file: TextFile, layout: Layout) -> Table:
    lines = (
        f"read_csv({path_literal(file.path)}, auto_detect=false, header=false, columns={{line: 'VARCHAR'}}, "
        "delim=e'\\x01', quote='', escape='', strict_mode=false, parallel=false, hive_partitioning=false)"
    )
    cells = {name: f"nullif(regexp_extract(line, {literal(each)}, 1), '')" for name, each in layout.fields.items()}
    kept = ""
    if layout.heading:
        kept = f"QUALIFY {cells[layout.heading]} IS NULL"
        cells[layout.heading] = f"last_value({cells[layout.heading]} IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING)"
    query = f"SELECT {', '.join(cells.values())} FROM {lines} WHERE trim(line) NOT IN ('', 'reviews = {{}}') {kept}"
    return Table.of(file.name, db, query, list(cells), blank_is_malformed=True)


def looks_like_json(file: TextFile) -> bool:
    return re.match(r'\{\s*("|$)|\[\s*(\{|$)', file.first_line) is not None
