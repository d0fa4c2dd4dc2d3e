"""Counts of sparse occurrences: the tokens of a text, or columns of counts."""

from collections.abc import Mapping
from typing import Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.simd import prefetch_cells
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.sparse_counts import SparseCounts
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.stats.state_counts import estimate_table_bytes
from bayeskit.stats.statistic import SchemaMigration, Statistic

_ONE = np.uint64(1)  # unsigned, because Numba tests a signed index for wraparound


class OccurrenceCounts(Statistic):
    """The sums of columns of counts, by class.

    Attributes
    ----------
    totals : array of shape (classes, columns)
        Σw·x.
    """

    key = "occurrences"

    def __init__(self, class_count: int, width: int) -> None:
        check_column_memory(class_count, width)
        self.totals = np.zeros((class_count, width))

    def extract_counts(self, batch: EncodedBatch) -> SparseCounts:
        """Return a batch's entries, indexed like the columns of `totals`."""
        assert batch.sparse_counts is not None
        return batch.sparse_counts

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        add_occurrences(*self.extract_counts(batch), classes, weights, self.totals)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        self.totals[migration.classes] += other.totals

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        self.totals[:, columns] = other.totals

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {"totals": self.totals}

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        super().load_arrays(arrays)
        validate_saved_counts(self.totals)


class PresenceCounts(OccurrenceCounts):
    """Counts of the rows in which each of `width` columns exceeds `threshold`, or is missing.

    Attributes
    ----------
    totals : array of shape (classes, 2 × width)
        The counts above the threshold, followed by the counts of missing values.
    """

    def __init__(self, class_count: int, width: int, threshold: float) -> None:
        super().__init__(class_count, 2 * width)
        self.width, self.threshold = width, threshold

    @override
    def extract_counts(self, batch: EncodedBatch) -> SparseCounts:
        offsets, columns, values = super().extract_counts(batch)
        new_columns, indicators = np.empty_like(columns), values.copy()
        row_buffer = np.zeros(self.width)
        _convert_to_indicators(
            offsets, columns, self.threshold, row_buffer, new_columns, indicators
        )
        return SparseCounts.from_arrays(offsets, new_columns, indicators)

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        super().copy_reordered(other, np.append(columns, self.width + columns))


def check_count_memory(class_count: int, width: int, item_name: Message, advice: Message) -> None:
    """Raise TooLarge if (classes, `width`) counts and their logarithms exceed the memory limit."""
    size = estimate_table_bytes(class_count, width)
    if size > get_memory_limit():
        classes = t"{class_count:,} classes by " if class_count > 1 else ""
        raise build_memory_error(
            t"tables for {classes}{width:,} {localize_text(item_name)}", size, advice
        )


def check_column_memory(class_count: int, width: int) -> None:
    """Apply `check_count_memory` to `width` columns of counts."""
    check_count_memory(class_count, width, "columns of counts", "Leave out the rarest columns")


def validate_saved_counts(totals: FloatArray) -> None:
    """Raise InputError if a loaded total is negative, or larger than any rows could give."""
    if not ((totals >= 0) & (totals < MAX_MAGNITUDE**2)).all():
        raise InputError("a count is negative or too large")


@kernel(lambda offsets, columns, *_: len(offsets) + len(columns))
def add_occurrences(
    offsets: IntArray,
    columns: Array,
    values: FloatArray,
    classes: IntArray,
    weights: FloatArray,
    totals: FloatArray,
) -> None:
    """Add each CSR row's positive entries, times its weight, to the totals of its class."""
    for i in range(len(classes)):
        if i + 1 < len(classes):
            next_start = np.int64(classes[i + 1]) * totals.shape[1]
            for k in range(offsets[i + 1], offsets[i + 2]):
                prefetch_cells(totals, next_start + columns[k], 1)
        class_totals, weight = totals[classes[i]], weights[i]
        for k in range(offsets[i], offsets[i + 1]):
            if values[k] > 0:
                class_totals[columns[k]] += weight * values[k]


@kernel(lambda offsets, columns, *_: len(offsets) + 2 * len(columns))
def _convert_to_indicators(
    offsets: IntArray,
    columns: Array,
    threshold: float,
    row_buffer: FloatArray,
    new_columns: Array,
    values: FloatArray,
) -> None:
    """Set `values` to 1 if present or missing, and move the missing ones past the last column."""
    for i in range(len(offsets) - 1):
        is_ascending = True
        for k in range(offsets[i] + _ONE, offsets[i + 1]):
            is_ascending &= columns[k - _ONE] < columns[k]
        if not is_ascending:  # a column may be listed twice: its first entry takes the sum
            for k in range(offsets[i], offsets[i + 1]):
                row_buffer[columns[k]] += values[k]
            for k in range(offsets[i], offsets[i + 1]):
                values[k], row_buffer[columns[k]] = row_buffer[columns[k]], 0.0
    for entry in range(len(values)):
        is_observed = values[entry] == values[entry]
        new_columns[entry] = columns[entry] + (0 if is_observed else len(row_buffer))
        values[entry] = 0.0 if values[entry] <= threshold else 1.0
