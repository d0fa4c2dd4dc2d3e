"""Row counts by class and state, which a column's sketches need if it becomes numeric."""

from collections.abc import Mapping
from typing import Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.stats.state_counts import StateCounts, add_state_counts, reorder_state_indices
from bayeskit.stats.statistic import SchemaMigration

_MAX_ROW_COUNT = MAX_MAGNITUDE**2  # above the bound on weights, since decay reduces only those


def convert_to_row_counts(weights: FloatArray) -> FloatArray:
    """Return how many rows each weight counts as: itself if it is an integer, and otherwise 1.

    The result is `weights` itself if all are integers.
    """
    is_integer = weights == np.floor(weights)
    return weights if is_integer.all() else np.where(is_integer, weights, 1.0)


def are_valid_row_counts(row_counts: FloatArray) -> bool:
    """Return whether no count is negative, or so large that a sum of counts could overflow."""
    return bool(((row_counts >= 0) & (row_counts < _MAX_ROW_COUNT)).all())


class StateRowCounts(StateCounts):
    """`StateCounts` that sets `row_counts` from the first fractional weight or decay onwards."""

    keeps_row_counts = True

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        row_counts = convert_to_row_counts(weights)
        if row_counts is not weights or self.row_counts is not None:
            add_state_counts(batch.state_indices, classes, row_counts, self._allocate_row_counts())
        super().update_statistics(batch, classes, weights)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        if self.row_counts is not None or other.row_counts is not None:
            row_counts = other.state_counts if other.row_counts is None else other.row_counts
            self._allocate_row_counts()[migration.classes] += migration.remap_counts(row_counts)
        super().merge_statistics(other, migration)

    @override
    def scale_weights(self, factor: float) -> None:
        self._allocate_row_counts()
        self.class_counts *= factor
        self.state_counts *= factor

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        super().copy_reordered(other, columns)
        if other.row_counts is not None:
            state_indices = reorder_state_indices(columns[other.columns], other.offsets)
            self._allocate_row_counts()[:, state_indices] = other.row_counts

    @override
    def to_arrays(self) -> dict[str, Array]:
        if self.row_counts is None:
            return super().to_arrays()
        return super().to_arrays() | {"rows_by_slot": self.row_counts}

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        if "rows_by_slot" in arrays:
            self._allocate_row_counts()
        super().load_arrays(arrays)

    @override
    def _is_consistent(self) -> bool:
        rows = self.row_counts
        return super()._is_consistent() and (
            rows is None or (are_valid_row_counts(rows) and bool(rows[self.state_counts > 0].all()))
        )

    def _allocate_row_counts(self) -> FloatArray:
        """Return `row_counts`, which starts as a copy of `state_counts`."""
        if self.row_counts is None:
            self.row_counts = self.state_counts.copy()
        return self.row_counts
