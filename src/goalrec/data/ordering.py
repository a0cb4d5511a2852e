"""Sorting and grouping integer arrays quickly."""

import numpy as np


def stable_order(*keys: np.ndarray) -> np.ndarray:
    """[n] int32. The order that sorts by the first key, then by the next, and keeps ties as they stand.

    It equals `np.lexsort(keys[::-1])` and is several times quicker: each key is packed with its row number into one
    word, since NumPy sorts values with vector instructions, but not indices stably.
    """
    order = np.arange(len(keys[0]), dtype=np.int32)
    row_bits = len(order).bit_length()
    for key in reversed(keys):
        if len(order) < 2:
            break
        low = int(key.min())
        for shift in range(0, (int(key.max()) - low).bit_length(), 64 - row_bits):
            packed = key[order].astype(np.int64, copy=False).view(np.uint64)
            packed -= np.uint64(low % 2**64)
            packed >>= np.uint64(shift)
            packed <<= np.uint64(row_bits)
            if (packed[1:] >= packed[:-1]).all():
                continue
            packed |= np.arange(len(order), dtype=np.uint32)
            packed.sort()
            packed &= np.uint64(2**row_bits - 1)
            order = order[packed.view(np.int64)]
    return order


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """[n] Whether each row differs from the one before in some key."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def first_rows(codes: np.ndarray, count: int) -> np.ndarray:
    """[count] The first row with each code, or `len(codes)` for a code that no row has."""
    first = np.full(count, len(codes), np.int32)
    np.minimum.at(first, codes, np.arange(len(codes), dtype=np.int32))
    return first


def first_equal(*keys: np.ndarray) -> np.ndarray:
    """[n] For each row, the first row that equals it in every key."""
    order = stable_order(*keys)
    starts = run_starts(*(key[order] for key in keys))
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts, dtype=np.int32) - 1]
    return first


def renumber(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """[n] int32 codes in order of first appearance, and the old code of each new one."""
    first = first_rows(codes, count)
    old = stable_order(first)[: np.count_nonzero(first < len(codes))]
    new = np.zeros(count, np.int32)
    new[old] = np.arange(len(old))
    return new[codes], old
