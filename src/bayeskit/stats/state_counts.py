"""Counts of rows by class and state."""

from collections.abc import Mapping
from typing import Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    count_vectors,
    load_vector,
    store_vector,
)
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.stats.statistic import SchemaMigration, Statistic

UNDERFLOW_TOLERANCE = 1e-300
"""The absolute error allowed in a sum of counts, which repeated decay can make subnormal."""


class StateCounts(Statistic):
    """The total weight of the rows in each class, and in each class and state.

    Attributes
    ----------
    columns : array of shape (discrete columns,)
        Each discrete column's index in the schema.
    offsets : array of shape (discrete columns + 1,)
        Each discrete column's first state index. Its last one stands for a missing value.
    class_counts : array of shape (classes,)
        N_c.
    state_counts : array of shape (classes, state indices)
        N_{c,x}.
    row_counts : array of shape (classes, state indices), or None
        The number of rows behind each N_{c,x}, if `StateRowCounts` keeps it and it differs.
    """

    key = "counts"
    row_counts: FloatArray | None = None
    keeps_row_counts = False

    def __init__(self, schema: Schema, class_count: int) -> None:
        _check_memory_limit(schema, class_count, self.keeps_row_counts)
        self.columns, self.offsets = schema.discrete, schema.offsets
        self.class_counts = allocate_aligned_zeros(class_count)
        self.state_counts = allocate_aligned_zeros(class_count, schema.encoded_state_count)

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        _count_labeled(batch.state_indices, classes, weights, self.class_counts, self.state_counts)

    @override
    def update_expected(self, batch: EncodedBatch, responsibilities: FloatArray) -> None:
        class_count, state_count = self.state_counts.shape
        totals = allocate_aligned_zeros(count_vectors(class_count), state_count + 1, SIMD_WIDTH)
        _count_expected(batch.state_indices, responsibilities, totals)
        totals = totals.transpose(0, 2, 1).reshape(-1, state_count + 1)[:class_count]
        self.state_counts += totals[:, :-1]
        self.class_counts += totals[:, -1]

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        self.class_counts[migration.classes] += other.class_counts
        self.state_counts[migration.classes] += migration.remap_counts(other.state_counts)

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        state_indices = reorder_state_indices(columns[other.columns], other.offsets)
        self.class_counts[:] = other.class_counts
        self.state_counts[:, state_indices] = other.state_counts

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {"by_class": self.class_counts, "by_slot": self.state_counts}

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        super().load_arrays(arrays)
        if not self._is_consistent():
            raise InputError(t"no rows could give its {self.key}")

    @np.errstate(all="ignore")
    def _is_consistent(self) -> bool:
        """Return whether no count is negative, and each column's counts sum to those by class."""
        column_totals = np.add.reduceat(self.state_counts, self.offsets[:-1], axis=1)
        return bool(
            min(self.class_counts.min(), self.state_counts.min(initial=0)) >= 0
            and 0 < self.class_counts.sum() < MAX_MAGNITUDE
            and np.allclose(
                column_totals, self.class_counts[:, None], rtol=1e-6, atol=UNDERFLOW_TOLERANCE
            )
        )


def count_states(
    state_indices: Array, classes: IntArray, class_count: int, state_count: int
) -> FloatArray:
    """Count unweighted rows of (rows, columns) state indices, as (classes, state indices)."""
    counts = np.zeros((class_count, state_count))
    add_state_counts(state_indices, classes, np.ones(len(classes)), counts)
    return counts


def add_state_counts(
    state_indices: Array, classes: IntArray, weights: FloatArray, counts: FloatArray
) -> None:
    """Add the weight of each row to `counts`, of shape (classes, state indices)."""
    _count_labeled(state_indices, classes, weights, np.zeros(len(counts)), counts)


def reorder_state_indices(new_columns: IntArray, offsets: IntArray) -> IntArray:
    """Return the new value of each state index, once discrete column j is `new_columns[j]`."""
    return np.repeat(new_columns, np.diff(offsets)).argsort(kind="stable").argsort()


def estimate_table_bytes(class_count: int, width: int) -> int:
    """Return the size of (classes, `width`) counts and of their padded table of logarithms."""
    return 8 * (class_count + SIMD_WIDTH * count_vectors(class_count)) * width


def _check_memory_limit(schema: Schema, class_count: int, keeps_row_counts: bool) -> None:
    size = estimate_table_bytes(class_count, schema.encoded_state_count)
    if keeps_row_counts:
        size += 8 * class_count * schema.encoded_state_count
    if size > get_memory_limit():
        widest = format_value(schema.names[schema.discrete[schema.sizes.argmax()]])
        raise build_memory_error(
            t"tables for {class_count:,} classes by {schema.encoded_state_count:,} states",
            size,
            t"Leave out columns with many states ({widest} has {schema.sizes.max():,})",
        )


@kernel(lambda state_indices, *_: state_indices.size + len(state_indices))
def _count_labeled(
    state_indices: Array,
    classes: IntArray,
    weights: FloatArray,
    class_counts: FloatArray,
    state_counts: FloatArray,
) -> None:
    for i in range(state_indices.shape[0]):
        c, weight = classes[i], weights[i]
        class_counts[c] += weight
        for j in range(state_indices.shape[1]):
            state_counts[c, state_indices[i, j]] += weight


@kernel(lambda indices, responsibilities, _: (1 + indices.shape[1]) * responsibilities.size)
def _count_expected(state_indices: Array, responsibilities: FloatArray, totals: FloatArray) -> None:
    """Sum responsibilities by state index. One further index receives the sum over all rows."""
    vector_count, total_index = len(totals), totals.shape[1] - 1
    for vector in range(vector_count):
        table = totals[vector]
        for i in range(len(state_indices)):
            weights = load_vector(responsibilities, i * vector_count + vector)
            store_vector(table, total_index, load_vector(table, total_index) + weights)
            for j in range(state_indices.shape[1]):
                index = state_indices[i, j]
                store_vector(table, index, load_vector(table, index) + weights)
