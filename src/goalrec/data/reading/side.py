"""Reading a catalogue of item attributes, and a knowledge graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goalrec.data.log import Log
from goalrec.data.ordering import first_rows
from goalrec.data.reading.delimited import rejected_lines
from goalrec.data.reading.layouts import CATALOGUE_LAYOUTS, Layout
from goalrec.data.reading.numbers import decimal_mark, holds_numbers, number_sql
from goalrec.data.reading.options import CatalogueOptions, SideOptions
from goalrec.data.reading.roles import USUAL_NAMES
from goalrec.data.reading.sources import open_tables
from goalrec.data.reading.tables import Column, Table, plain, reading
from goalrec.data.side import Catalogue, Graph
from goalrec.errors import GoalrecError

ITEM_NAMES = (*(name for name in USUAL_NAMES["item"] if not name.endswith("name")), "id", "item_name", "product_name")
TITLE_NAMES = ("title", "name", "item_name", "product_name", "movie_title", "book_title", "product_title", "item_title")
TRIPLE_NAMES = (
    ("head", "head_id", "subject", "source", "from"),
    ("relation", "relation_id", "predicate", "type", "label"),
    ("tail", "tail_id", "object", "target", "to"),
)
LINK_NAMES = (ITEM_NAMES, ("entity", "entity_id"))
FEW_VALUES = 20
"""A column with no more distinct values than this is taken as it is."""
BINS = 10


@contextmanager
def _opened(
    options: SideOptions, encoding: str | None, headers: Sequence[str], layouts: Sequence[Layout] = ()
) -> Iterator[list[Table]]:
    options = options.model_copy(update={"encoding": options.encoding or encoding})
    with open_tables(options.source, options, layouts, headers, careful=True) as tables, reading(tables[0].name):
        yield tables


def _fetch(table: Table, cells: Sequence[str]) -> list[pa.Array]:
    """Side data is small and each row of it counts, so one malformed line is an error."""
    found = table.db.sql(f"SELECT {', '.join(cells)} {table.sql}").to_arrow_table()
    for reason, _, example in rejected_lines(table):
        raise GoalrecError(f"Found {reason} ({example}). Mend that line.")
    return [column.combine_chunks() for column in found.columns]


def _coded(texts: pa.Array) -> tuple[np.ndarray, list[str]]:
    encoded = texts.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def read_catalogue(options: CatalogueOptions, encoding: str | None, log: Log) -> Catalogue:
    ids: list[pa.Array] = []
    titles: list[pa.Array] = []
    values: dict[str, list[tuple[np.ndarray, pa.Array]]] = {}
    headers = (
        *ITEM_NAMES,
        *TITLE_NAMES,
        options.item or "item",
        options.title or "title",
        "category",
        "brand",
        "price",
    )
    with _opened(options, encoding, headers, CATALOGUE_LAYOUTS) as tables:
        for table in tables:
            as_in_log = log.reading.get("item") or "item"
            item = table.require(options.item) if options.item else table.first((as_in_log, *ITEM_NAMES))
            if item is None or item.within:
                raise GoalrecError(
                    f"Found no item column in {table.name}, which has {table.headers}. "
                    "Call it item, or name it: items={'source': ..., 'item': ...}."
                )
            title = table.require(options.title) if options.title else table.first(TITLE_NAMES)
            others = [column for column in table.columns if column not in (item, title) and column.name]
            chosen = [*map(table.require, options.attributes)] if options.attributes else others
            cells = [
                item.id,
                f"trim({title.text})" if title else "NULL::VARCHAR",
                *(_values_sql(table, c) for c in chosen),
            ]
            own_ids, own_titles, *lists = _filled(_fetch(table, cells))
            before = sum(len(earlier) for earlier in ids)
            for column, listed in zip(chosen, lists, strict=True):
                rows = before + pc.list_parent_indices(listed).to_numpy()
                values.setdefault(column.name, []).append((rows, listed.flatten()))
            ids.append(own_ids)
            titles.append(own_titles)
    items, item_ids = _coded(pa.concat_arrays(ids))
    if set(item_ids).isdisjoint(log.item_ids):
        raise GoalrecError(
            f"{tables[0].name} lists none of the log's items: it has ids like {item_ids[:3]}, "
            f"and the log has {log.item_ids[:3]}."
        )

    attributes: list[tuple[str, str]] = []
    pairs = [np.empty(0, np.int64)]
    for name, parts in values.items():
        rows, texts = np.concatenate([rows for rows, _ in parts]), pa.concat_arrays([texts for _, texts in parts])
        rows, texts = _attribute_values(name, rows, texts)
        codes, distinct = _coded(texts)
        # Descriptions and addresses are each item's own, and say nothing of what items share.
        if options.attributes or len(distinct) <= max(FEW_VALUES, 0.8 * len(texts)):
            pairs.append((items[rows].astype(np.int64) << 32) + len(attributes) + codes)
            attributes += [(name.partition(":token")[0].partition(":float")[0], value) for value in distinct]
    owners, codes = np.divmod(np.unique(np.concatenate(pairs)), 2**32)
    return Catalogue(
        item_ids=item_ids,
        titles=pa.concat_arrays(titles).take(first_rows(items, len(item_ids))).to_pylist(),
        attributes=attributes,
        offsets=np.searchsorted(owners, np.arange(len(item_ids) + 1)),
        codes=codes.astype(np.int32),
    )


def _filled(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """The rows whose first column is filled."""
    return [column.filter(columns[0].is_valid()) for column in columns]


def _is_label(name: str) -> bool:
    return plain(name).endswith(("id", "ids", "code", "category"))


def _values_sql(table: Table, column: Column) -> str:
    """A list of text for each row, with numbers in one spelling."""
    if column.within:
        return f"list_transform({column.within}, lambda element: {column.text})"
    if column.name.endswith("_seq"):
        return f"string_split({column.text}, ' ')"
    if not column.is_numeric and not _is_label(column.name) and holds_numbers(table, column):
        number = number_sql(column, decimal_mark([(table, column)], "."))
        return f"list_transform([{number}], lambda n: if(n IS NULL, {column.text}, {Column('', 'n', 'double').text}))"
    return f"[{column.text}]"


def _attribute_values(name: str, rows: np.ndarray, texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """A column's values, split where a cell has several and binned where they are many numbers, with their rows."""
    for separator in "|;,":
        pieces = pc.split_pattern(texts, separator)
        split = pc.utf8_trim_whitespace(pieces.flatten())
        # Commas and semicolons also occur inside values. They separate where the pieces recur in other cells.
        if separator == "|" or len(split.unique()) <= len(texts.unique()):
            rows, texts = rows[pc.list_parent_indices(pieces).to_numpy()], split
    filled = pc.not_equal(texts, "").fill_null(False)
    rows, texts = rows[filled.to_numpy(zero_copy_only=False)], texts.filter(filled)

    numeric = pc.match_substring_regex(texts, r"^-?\d{1,18}(\.\d+)?(e-?\d\d?)?$").to_numpy(zero_copy_only=False)
    numbers = texts.filter(numeric).cast(pa.float64()).to_numpy()
    if _is_label(name) or len(np.unique(numbers)) <= FEW_VALUES or numeric.mean() < 0.9:
        return rows, texts
    edges = np.unique(np.quantile(numbers, np.arange(BINS) / BINS, method="lower"))
    bins = np.searchsorted(edges, numbers, side="right") - 1
    ends = [dict.fromkeys((low, numbers[bins == place].max())) for place, low in enumerate(edges)]
    labels = [" to ".join(f"{end:.10g}" for end in both) for both in ends]
    return rows, pc.replace_with_mask(texts, pa.array(numeric), pa.array(labels, texts.type).take(bins))


def read_graph(options: SideOptions, links: SideOptions | None, encoding: str | None, log: Log) -> Graph:
    """Without `links` or a RecBole .link file beside the triples, an entity stands for the item of the same id."""
    (heads, relations, tails), first = _named_columns(options, encoding, TRIPLE_NAMES)
    ends, entities = _coded(pa.concat_arrays([heads, tails]))
    kinds, relation_names = _coded(relations)
    if links is None and first.path and first.path.suffix == ".kg" and first.path.with_suffix(".link").exists():
        links = SideOptions(source=first.path.with_suffix(".link"))
    linked = {item: item for item in log.item_ids}
    if links:
        (items, targets), _ = _named_columns(links, encoding, LINK_NAMES)
        linked = dict(zip(items.to_pylist(), targets.to_pylist(), strict=True))
    codes = {entity: code for code, entity in enumerate(entities)}
    item_entities = {item: codes[entity] for item, entity in linked.items() if entity in codes}
    if item_entities.keys().isdisjoint(log.item_ids):
        raise GoalrecError(
            f"No item of the log, such as {log.item_ids[0]!r}, is an entity of {first.name}, which has {entities[:3]}. "
            "Give a table of item and entity with --links."
        )
    triples = np.column_stack([ends[: len(heads)], kinds, ends[len(heads) :]])
    _, once = np.unique(triples, axis=0, return_index=True)
    return Graph(entities, relation_names, triples[np.sort(once)], item_entities)


def _named_columns(
    options: SideOptions, encoding: str | None, names: Sequence[Sequence[str]]
) -> tuple[list[pa.Array], Table]:
    """The complete rows of the columns that go by `names`, and the first table. A file needs no header."""
    usual = [each[0] for each in names]
    options = options.model_copy(update={"columns": options.columns or usual})
    parts = []
    with _opened(options, encoding, [name for each in names for name in each]) as tables:
        for table in tables:
            columns = [table.first(each) or table.require(each[0]) for each in names]
            parts.append(pa.table(_fetch(table, [column.id for column in columns]), names=usual).drop_null())
    return [column.combine_chunks() for column in pa.concat_tables(parts).columns], tables[0]
