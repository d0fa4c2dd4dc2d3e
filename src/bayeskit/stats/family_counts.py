"""Sparse counts of rows by class and by the states of a family: a column and its parents.

Only non-empty cells are stored, so a table is never larger than the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.jit import kernel
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.stats.statistic import SchemaMigration, Statistic

KEY_BITS = 62
"""The maximum width of a cell's key."""

_MAX_BUFFER_ROWS, _MAX_BUFFER_CELLS = 1 << 15, 1 << 23


def count_required_bits(max_value: IntArray | int) -> IntArray:
    """Return the number of bits that hold any integer from 0 to `max_value`."""
    return np.frexp(max_value)[1].astype(np.int64)


def extract_state_matrix(schema: Schema, batch: EncodedBatch) -> Array:
    """Return uint32 states as (discrete columns, rows). A missing value is the column's size."""
    return np.ascontiguousarray((batch.state_indices - schema.offsets[:-1].astype(np.uint32)).T)


class FamilyKeyLayout:
    """A list of families, and the packing of each one's cells into integer keys.

    From the most significant bit, a key holds each parent's state in order, the child's state and
    the class. So sorted keys that agree on the first few parents are contiguous.

    Attributes
    ----------
    columns : array of shape (families, 1 + maximum parents)
        The child and then its parents, padded with -1.
    sizes : array of shape (columns,)
        Each column's number of states, which is also the code of its missing value.
    class_count, class_bits : int
        The number of classes, and the bits that a class takes.
    depths, bits : arrays of shape (families,)
        The number of parents, and the width of a key.
    widths, shifts : arrays with the shape of `columns`
        The width and the lowest bit of each column's field in a key.
    """

    def __init__(self, columns: IntArray, sizes: IntArray, class_count: int) -> None:
        self.columns, self.sizes = columns.astype(np.int64, order="C"), sizes.astype(np.int64)
        self.class_count = class_count
        self.class_bits = int(count_required_bits(class_count - 1))
        is_used = self.columns >= 0
        self.depths: IntArray = np.count_nonzero(is_used, axis=1) - 1
        self.widths: IntArray = np.where(is_used, count_required_bits(sizes)[self.columns], 0)
        self.bits: IntArray = self.class_bits + self.widths.sum(axis=1)
        self.shifts: IntArray = self.bits[:, None] - self.widths.cumsum(axis=1) + self.widths[:, :1]
        self.shifts[:, 0] = self.class_bits
        if self.bits.max(initial=0) > KEY_BITS:
            raise TooLarge(
                t"a column and its parents have over 2^{KEY_BITS} states. Give it fewer parents"
            )

    @classmethod
    def from_scopes(
        cls, scopes: Sequence[Sequence[int]], sizes: IntArray, class_count: int
    ) -> Self:
        """Build a layout from lists that each hold a child and then its parents."""
        columns = np.full((len(scopes), max(map(len, scopes), default=1)), -1)
        for row, scope in zip(columns, scopes, strict=True):
            row[: len(scope)] = scope
        return cls(columns, sizes, class_count)

    def __len__(self) -> int:
        return len(self.columns)

    def get_scope(self, family: int) -> list[int]:
        """Return a family's child and then its parents."""
        return [*self.columns[family, : 1 + self.depths[family]].tolist()]

    def unpack_keys(self, family: int, keys: IntArray) -> tuple[IntArray, IntArray]:
        """Return the states in a family's keys, as (scope, keys), and their classes."""
        scope = np.s_[family, : 1 + self.depths[family], None]
        states = (keys >> self.shifts[scope]) & ((1 << self.widths[scope]) - 1)
        return states, self.extract_classes(keys)

    def extract_classes(self, keys: IntArray) -> IntArray:
        """Return the class in each key, of any family."""
        return keys & ((1 << self.class_bits) - 1)

    def count_max_cells(self, row_count: float) -> int:
        """Return an upper bound on the non-empty cells of all families, given `row_count` rows."""
        state_counts = np.where(self.columns >= 0, self.sizes[self.columns] + 1.0, 1)
        return int(np.minimum(self.class_count * state_counts.prod(axis=1), row_count).sum())


class SparseCells(NamedTuple):
    """The non-empty cells of several families, concatenated.

    Attributes
    ----------
    offsets : array of shape (families + 1,)
        Each family's first cell.
    keys : array of shape (cells,)
        As `FamilyKeyLayout` packs them, ascending within a family.
    weights : array of shape (cells,)
        The total weight of each cell's rows.
    """

    offsets: IntArray
    keys: IntArray
    weights: FloatArray

    @classmethod
    def allocate_cells(cls, family_count: int, capacity: int = 0) -> Self:
        """Return empty families, with uninitialised storage for `capacity` cells."""
        offsets = np.zeros(family_count + 1, np.int64)
        return cls(offsets, np.empty(capacity, np.int64), np.empty(capacity))

    @classmethod
    def from_families(cls, families: Sequence[tuple[IntArray, FloatArray]]) -> Self:
        """Concatenate the keys and weights of single families."""
        return cls(
            compute_offsets([len(keys) for keys, _ in families]),
            np.concatenate([np.empty(0, np.int64), *(keys for keys, _ in families)]),
            np.concatenate([np.empty(0), *(weights for _, weights in families)]),
        )

    def get_family(self, family: int) -> tuple[IntArray, FloatArray]:
        """Return views of a family's keys and weights."""
        start, stop = self.offsets[family : family + 2]
        return self.keys[start:stop], self.weights[start:stop]

    def merge_statistics(self, other: SparseCells) -> SparseCells:
        """Return the sum of two sets of cells that have the same layout."""
        if not (len(self.keys) and len(other.keys)):
            return self if len(self.keys) else other
        merged = self.allocate_cells(len(self.offsets) - 1, len(self.keys) + len(other.keys))
        _merge_cells(*self, *other, *merged)
        return _trim_capacity(merged)


def count_family_cells(
    families: FamilyKeyLayout, states: Array, classes: IntArray, weights: FloatArray
) -> SparseCells:
    """Count `states`, of shape (columns, rows). A family skips the rows that lack its child."""
    cells = SparseCells.allocate_cells(len(families), families.count_max_cells(len(classes)))
    layout = families.columns, families.depths, families.shifts, families.bits, families.sizes
    max_digit_bits = min(max(len(classes).bit_length(), 4), 12)
    _count_cells(states, classes, weights, *layout, max_digit_bits, *cells)
    return _trim_capacity(cells)


def _trim_capacity(cells: SparseCells) -> SparseCells:
    cell_count = cells.offsets[-1]
    keys, weights = cells.keys[:cell_count].copy(), cells.weights[:cell_count].copy()
    return SparseCells(cells.offsets, keys, weights)


class FamilyCounts(Statistic):
    """`SparseCells` that accumulate over batches of rows. They are never saved.

    Parameters
    ----------
    families : FamilyKeyLayout
        The families to count.
    read_states : callable
        Returns a batch's states, as `count_family_cells` takes them.
    row_count : float
        The expected number of rows. It only affects how work is divided among threads.
    """

    key = "family_counts"

    def __init__(
        self,
        families: FamilyKeyLayout,
        read_states: Callable[[EncodedBatch], Array],
        row_count: float,
    ) -> None:
        self.families, self._read_states = families, read_states
        self._max_cell_count = families.count_max_cells(row_count)
        self._buffer_capacity = min(_MAX_BUFFER_ROWS, _MAX_BUFFER_CELLS // max(len(families), 1))
        self._cells = SparseCells.allocate_cells(len(families))
        self._buffer: list[tuple[Array, IntArray, FloatArray]] = []

    @property
    def cells(self) -> SparseCells:
        """The counts of all rows so far."""
        self._flush_buffer()
        return self._cells

    @property
    @override
    def size(self) -> int:
        return self._max_cell_count // 32  # relative to a merge, a row costs more than elsewhere

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        # A merge rewrites every cell, so rows are buffered.
        self._buffer.append((self._read_states(batch), classes, weights))
        if len(self._buffer) * len(classes) >= self._buffer_capacity:
            self._flush_buffer()

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        """Add counts that have the same schema and classes."""
        self._cells = self._cells.merge_statistics(other.cells)

    def _flush_buffer(self) -> None:
        if self._buffer:
            rows = (np.concatenate(parts, axis=-1) for parts in zip(*self._buffer, strict=True))
            self._cells = self._cells.merge_statistics(count_family_cells(self.families, *rows))
            self._buffer = []


@kernel(lambda _, classes, __, columns, *___: 4 * len(classes) * columns.size)
def _count_cells(
    states: Array,
    classes: IntArray,
    row_weights: FloatArray,
    columns: IntArray,
    depths: IntArray,
    shifts: IntArray,
    bits: IntArray,
    sizes: IntArray,
    max_digit_bits: int,
    offsets: IntArray,
    cell_keys: IntArray,
    cell_weights: FloatArray,
) -> None:
    """For each family: pack the rows' keys, radix sort them, and sum the weights of equal keys."""
    row_count = len(classes)
    keys, next_keys = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    weights, next_weights = np.empty(row_count), np.empty(row_count)
    positions = np.empty(1 << max_digit_bits, np.uint32)
    for f in range(len(columns)):
        for i in range(row_count):
            keys[i], weights[i] = classes[i], row_weights[i]
        for depth in range(depths[f] + 1):
            column, shift = states[columns[f, depth]], shifts[f, depth]
            for i in range(row_count):
                keys[i] |= np.int64(column[i]) << shift

        pass_count = max(1, -(-bits[f] // max_digit_bits))
        digit_bits = max(1, -(-bits[f] // pass_count))
        mask = (1 << digit_bits) - 1
        for shift in range(0, bits[f], digit_bits):
            positions[: mask + 1] = 0
            for i in range(row_count):
                positions[np.uint64(keys[i] >> shift & mask)] += 1
            start = 0
            for digit in range(mask + 1):
                positions[digit], start = start, start + positions[digit]
            for i in range(row_count):
                bucket = np.uint64(keys[i] >> shift & mask)
                next_keys[positions[bucket]], next_weights[positions[bucket]] = keys[i], weights[i]
                positions[bucket] += 1
            keys, next_keys = next_keys, keys
            weights, next_weights = next_weights, weights

        missing_state, cell, previous_key = sizes[columns[f, 0]], offsets[f] - 1, -1
        child_mask = (1 << (shifts[f, depths[f]] if depths[f] else bits[f])) - 1
        for i in range(row_count):
            if keys[i] == previous_key:
                cell_weights[cell] += weights[i]
            elif (keys[i] & child_mask) >> shifts[f, 0] != missing_state:
                cell, previous_key = cell + 1, keys[i]
                cell_keys[cell], cell_weights[cell] = keys[i], weights[i]
        offsets[f + 1] = cell + 1


@kernel(lambda *arrays: len(arrays[-1]))
def _merge_cells(
    left_offsets: IntArray,
    left_keys: IntArray,
    left_weights: FloatArray,
    right_offsets: IntArray,
    right_keys: IntArray,
    right_weights: FloatArray,
    offsets: IntArray,
    keys: IntArray,
    weights: FloatArray,
) -> None:
    left = right = cell = 0
    for f in range(1, len(offsets)):
        while left < left_offsets[f] or right < right_offsets[f]:
            left_key = left_keys[left] if left < left_offsets[f] else 1 << KEY_BITS
            right_key = right_keys[right] if right < right_offsets[f] else 1 << KEY_BITS
            keys[cell], weights[cell] = min(left_key, right_key), 0.0
            if left_key <= right_key:
                weights[cell] = left_weights[left]
                left += 1
            if right_key <= left_key:
                weights[cell] += right_weights[right]
                right += 1
            cell += 1
        offsets[f] = cell
