"""Find the state indices of integer columns by subtraction, without a search."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import PREFETCH_DISTANCE, prefetch_cells

EXACT_INTEGER_LIMIT = 2**53
"""Integers of smaller magnitude are exact as floats."""

_NO_STATE = np.uint32(2**32 - 1)
_TILE_CELLS = 64


def are_dense_integers(states: Sequence[Any]) -> bool:
    """Return whether states are integers in a range narrow enough for `IntegerLookup`."""
    if not states or not set(map(type, states)) <= {int, bool}:
        return False
    ordered = sorted(states)  # usually sorted already, and then faster than min and max
    return bool(_is_dense_range(ordered[0], ordered[-1], len(states)))


def _is_dense_range(low: Any, high: Any, count: Any) -> Any:
    return (
        (low > -EXACT_INTEGER_LIMIT)
        & (high < EXACT_INTEGER_LIMIT)
        & (high < low + 64 * count + 1024)
    )


class IntegerLookup:
    """Maps integers to state indices through each column's range, from its minimum to its maximum.

    Parameters
    ----------
    values : array of int
        The concatenated states of all columns.
    sizes : array of int
        The number of states of each column.
    offsets : array of int
        The first state index of each column.
    """

    def __init__(self, values: IntArray, sizes: IntArray, offsets: IntArray) -> None:
        value_starts, has_states = compute_offsets(sizes)[:-1], sizes > 0
        lows, spans = np.zeros(len(sizes)), np.zeros(len(sizes))
        lows[has_states] = np.minimum.reduceat(values, value_starts[has_states])
        highs = np.maximum.reduceat(values, value_starts[has_states])
        spans[has_states] = highs + 1 - lows[has_states]
        self.covers_all_columns = bool(has_states.all())
        self.missing_indices = (offsets + sizes).astype(np.uint32)

        # If the states are consecutive and ascending, the subtraction gives the index directly.
        self._index_table: Array | None = None
        distances = values - np.repeat(lows.astype(np.int64), sizes)
        ranks = np.arange(len(values)) - np.repeat(value_starts, sizes)
        if not np.array_equal(distances, ranks):
            range_offsets = compute_offsets(spans + 1)
            entries = np.repeat(range_offsets[:-1], sizes) + distances
            self._index_table = np.full(range_offsets[-1], _NO_STATE)
            self._index_table[entries] = np.repeat(offsets, sizes) + ranks
            self._index_table[range_offsets[1:] - 1] = self.missing_indices
            offsets = range_offsets[:-1]

        # A tile of cells may start in any column and span several rows.
        tiled = np.arange(len(sizes) + _TILE_CELLS) % len(sizes)
        self._float_ranges = lows[tiled], spans[tiled]
        # Without AVX-512, no vector instruction converts 64-bit integers to floats.
        self._integer_ranges = lows.astype(np.int64)[tiled], spans.astype(np.uint32)[tiled]
        self._offsets = offsets.astype(np.uint32)[tiled]

    @classmethod
    def from_states(cls, states: Sequence[Sequence[Any]], offsets: IntArray) -> IntegerLookup:
        """Create the lookup of columns whose states satisfy `are_dense_integers`."""
        sizes = np.array([*map(len, states)], np.int64)
        return cls(np.fromiter(chain.from_iterable(states), np.int64, sizes.sum()), sizes, offsets)

    @classmethod
    def from_sorted_numbers(cls, columns: Sequence[Array]) -> IntegerLookup:
        """Create a lookup in which a column has no states unless its numbers are dense integers."""
        sizes, values = np.array([*map(len, columns)]), np.concatenate([*columns, [0]])
        bounds = compute_offsets(sizes)
        fraction_counts = np.diff(compute_offsets(values != np.floor(values))[bounds])
        is_dense = _is_dense_range(values[bounds[:-1]], values[bounds[1:] - 1], sizes)
        is_dense &= fraction_counts == 0
        values, sizes = values[:-1][is_dense.repeat(sizes)].astype(np.int64), sizes * is_dense
        return cls(values, sizes, compute_offsets(sizes + 1)[:-1])

    def find_state_indices(self, batch: Array) -> tuple[Array, BoolArray | None]:
        """Return a batch's state indices, and which of its numbers are unseen, or None if none is.

        An unseen number gets its column's missing index.
        """
        indices = np.empty(batch.shape, np.uint32)
        lows, spans = self._integer_ranges if batch.dtype.kind == "i" else self._float_ranges
        has_unseen = _subtract_lows(batch.ravel(), lows, spans, self._offsets, indices.ravel())
        if self._index_table is not None:
            has_unseen |= _apply_index_table(indices, self._index_table, self.missing_indices)
        return indices, (indices == self.missing_indices) & (batch == batch) if has_unseen else None

    def find_unseen_numbers(self, batch: Array) -> tuple[IntArray, Array]:
        """Return the columns with an unseen number, and their cells.

        A cell that is a state is replaced by its column's minimum, which makes sorting faster.
        """
        indices, is_unseen = self.find_state_indices(batch)
        columns = np.flatnonzero(() if is_unseen is None else is_unseen.any(axis=0))
        is_not_state = indices[:, columns] == self.missing_indices[columns]
        min_states = self._float_ranges[0][columns].astype(batch.dtype)
        return columns, np.where(is_not_state, batch[:, columns], min_states)


@kernel()
def _subtract_lows(cells: Array, lows: Array, spans: Array, offsets: Array, indices: Array) -> bool:
    """Write the index of each of the row-major `cells`, and return whether any is out of range."""
    width, valid_count = len(lows) - _TILE_CELLS, 0
    for start in range(0, len(cells), _TILE_CELLS):
        prefetch_cells(cells, start + PREFETCH_DISTANCE, _TILE_CELLS)
        first_cell, first_column = np.uint64(start), np.uint64(start) % np.uint64(width)
        length = _TILE_CELLS if start + _TILE_CELLS < len(cells) else len(cells) - start
        for k in range(np.uint64(length)):
            i, j = first_cell + np.uint64(k), first_column + np.uint64(k)
            distance, span = cells[i] - lows[j], spans[j]
            is_in_range = (distance >= 0) & (distance < span) & (distance == np.floor(distance))
            indices[i] = offsets[j] + np.int32(distance if is_in_range else span)
            valid_count += is_in_range | (distance != distance)
    return valid_count < len(cells)


@kernel()
def _apply_index_table(indices: Array, index_table: Array, missing_indices: Array) -> bool:
    """Replace each index by its entry in `index_table`, and return whether any is not a state."""
    has_unseen = False
    for i in range(indices.shape[0]):
        for j in range(indices.shape[1]):
            index = index_table[indices[i, j]]
            if index == _NO_STATE:
                index, has_unseen = missing_indices[j], True
            indices[i, j] = index
    return has_unseen
