"""Data frames, workbooks and database queries as Arrow tables."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fastexcel
import pyarrow as pa

from goalrec.data.reading.delimited import find_header, first_full_row
from goalrec.data.reading.limits import MAX_ROWS_ABOVE_HEADER
from goalrec.data.reading.paths import check_zip
from goalrec.data.reading.tables import Misfit
from goalrec.errors import GoalrecError, unknown_name

FETCHED_ROWS = 100_000


def frame_table(frame: Any) -> pa.Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        return _of_columns(list(frame.columns), [frame.iloc[:, place] for place in range(frame.shape[1])])
    if isinstance(frame, Mapping):
        return _of_columns(list(frame), list(frame.values()))
    if isinstance(frame, list | tuple) and all(isinstance(record, Mapping) for record in frame):
        names = list({name: None for record in frame for name in record})
        return _of_columns(names, [[record.get(name) for record in frame] for name in names])
    if hasattr(frame, "collect_schema"):  # Polars, lazy or not
        frame = frame.lazy().collect()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise GoalrecError(
            f"Cannot read a value of type {type(frame).__name__}. Give a path, a pattern, a folder, "
            "a pandas, Polars or Arrow table, or a database connection with query=."
        )
    return pa.table(frame)


def _of_columns(names: Sequence[object], columns: Sequence[Any]) -> pa.Table:
    return pa.table([_array(column) for column in columns], names=[str(name) for name in names])


def _array(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Mixed types, such as the ids 7 and "A7".
        cells = cells.where(cells.notna(), None) if hasattr(cells, "notna") else cells
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def needs_query() -> GoalrecError:
    return GoalrecError('A database needs a query, as in --query "SELECT * FROM events".')


def query_table(connection: Any, query: str | None) -> pa.Table:
    """The result of a query on any DB-API connection."""
    if not query:
        raise needs_query()
    cursor = connection.cursor()
    try:
        cursor.execute(query)
        names = [column[0] for column in cursor.description or ()]
        parts = []
        while rows := cursor.fetchmany(FETCHED_ROWS):
            parts.append([_array(cells) for cells in zip(*rows, strict=True)])
    except Exception as error:  # Each driver has its own family of errors.
        raise GoalrecError(f"The query failed: {str(error).strip().rstrip('.')}.") from error
    finally:
        cursor.close()
    if not parts:
        raise GoalrecError("The query gives no rows.")
    return pa.table([_joined(chunks) for chunks in zip(*parts, strict=True)], names=names)


def _joined(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks])


def workbook_table(name: str, path: Path, sheet: str | None, expected: set[str], columns: Sequence[str]) -> pa.Table:
    """The named sheet, or else the only one that has the `expected` headers, with every cell as text."""
    if zipfile.is_zipfile(path):
        check_zip(name, path)
    try:
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise Misfit(f"{name}: {unknown_name('sheet', sheet, book.sheet_names)}")
        sheets = {
            each: pa.table(book.load_sheet(each, header_row=None, dtypes="string"))
            for each in (book.sheet_names if sheet is None else [sheet])
        }
    except fastexcel.FastExcelError as error:
        raise GoalrecError(f"Cannot read the workbook {name}: {str(error).splitlines()[0]}.") from None
    tops = {
        each: [[cell or "" for cell in row.values()] for row in cells[: MAX_ROWS_ABOVE_HEADER + 1].to_pylist()]
        for each, cells in sheets.items()
        if len(cells)
    }
    likely = [each for each, top in tops.items() if find_header(top, expected) is not None] or list(tops)
    if not likely:
        raise GoalrecError(f"{name} is empty.")
    if len(likely) > 1:
        raise Misfit(f"{name} has several sheets that could be meant: {', '.join(likely)}. Choose one with --sheet.")
    cells, top = sheets[likely[0]], tops[likely[0]]
    header = find_header(top, expected)
    if header is None and len(columns) == cells.num_columns:
        return cells.rename_columns(list(columns))
    header = first_full_row(top) if header is None else header
    return cells[header + 1 :].rename_columns(top[header])
