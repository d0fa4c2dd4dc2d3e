"""Mergeable summaries of numeric columns by class, as a bounded number of weighted points."""

from collections.abc import Mapping
from typing import NamedTuple, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.stats.sketch_points import (
    MAX_POINTS,
    SketchPoints,
    drop_rare_values,
    merge_sketches,
    sort_values,
)
from bayeskit.stats.state_row_counts import are_valid_row_counts, convert_to_row_counts
from bayeskit.stats.statistic import SchemaMigration, Statistic

MIN_FREQUENT_FRACTION = 2 / MAX_POINTS
"""A value with more than this fraction of a sketch's weight stays exact, even on a grid."""

_MIN_BUFFER_CELLS = 1 << 20
_SAVED_DTYPES: dict[str, np.dtype] = {
    "offsets": np.dtype(np.int64),
    "values": np.dtype(np.float64),
    "weights": np.dtype(np.float64),
    "widths": np.dtype(np.float64),
}


class _RowCounts(NamedTuple):
    """The row counts of the frequent values of several sketches, and each one's total row count."""

    frequent: SketchPoints
    totals: FloatArray

    @classmethod
    def from_points(cls, points: SketchPoints, frequent: SketchPoints) -> Self:
        """Read weights as row counts. `points` may include missing values."""
        return cls(frequent, points.select_points(~np.isnan(points.values)).sum_weights())


class ValueSketches(Statistic):
    """The distinct values and their weights, for each class and selected numeric column.

    Past MAX_POINTS values, those in one cell [k·2^e, (k + 1)·2^e) become their centroid, for the
    smallest e that leaves no more cells occupied. Such grids nest, and more rows never empty a
    cell, so the result does not depend on the order of the rows or on how they were chunked.

    A second table keeps frequent values exactly, since a centroid would hide a point mass. When it
    overflows it keeps the heaviest values, and those that are frequent in another class. So a
    weight there lacks only the occurrences from a time when the value was rare in every class. From
    the first fractional weight or decay onwards, a third table does the same with row counts.

    Attributes
    ----------
    columns, positions : arrays of shape (selected columns,)
        Each selected column's index in the schema, and among the numeric columns.
    shape : tuple of int
        (selected columns, classes), in which order the sketches are stored.
    """

    key = "sketches"

    def __init__(self, schema: Schema, class_count: int, is_selected: BoolArray) -> None:
        self.positions = np.flatnonzero(is_selected[schema.numeric])
        self.columns = schema.numeric[self.positions]
        self.shape = (len(self.columns), class_count)
        sketch_count = len(self.columns) * class_count
        self.check_memory_limit(16 * sketch_count)
        sizes = np.zeros(sketch_count, np.int64)
        self._points = SketchPoints.from_exact_values(sizes, np.zeros(0), np.zeros(0))
        self._frequent = self._points  # shared until they differ
        self._rows: _RowCounts | None = None  # None while the row counts equal the weights
        self._buffer: list[tuple[FloatArray, IntArray, FloatArray]] = []
        self._buffered_cell_count = 0

    def check_memory_limit(self, size: int) -> None:
        """Raise TooLarge if `size` bytes, derived from these sketches, exceed the memory limit."""
        if size > get_memory_limit():
            job = t"kernel densities for {self.shape[1]:,} classes by {self.shape[0]:,} columns"
            raise build_memory_error(job, size, 'Use numeric="gaussian" for some columns')

    @property
    def points(self) -> SketchPoints:
        """The sketches of all rows so far."""
        self._flush_buffer()
        return self._points

    @property
    def frequent_points(self) -> SketchPoints:
        """The exact values above MIN_FREQUENT_FRACTION of each sketch that is on a grid."""
        points, frequent = self.points, self._frequent
        minimums = np.where(points.widths > 0, MIN_FREQUENT_FRACTION * points.sum_weights(), np.inf)
        return frequent.select_points(frequent.weights > minimums[frequent.get_sketch_indices()])

    def get_exact_values(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return the values of one sketch that are known exactly, and their weights."""
        self._flush_buffer()
        return self._frequent.get_sketch(index)

    def get_row_counts(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return one sketch's exact values and their row counts, by `convert_to_row_counts`.

        On a grid, only the values above MIN_FREQUENT_FRACTION of the rows are included, since the
        presence of a rarer one depends on the chunking.
        """
        points, rows = self.points, self._rows
        values, counts = (rows.frequent if rows else self._frequent).get_sketch(index)
        total = rows.totals[index] if rows else points.get_sketch(index)[1].sum()
        is_kept = counts > (MIN_FREQUENT_FRACTION * total if points.widths[index] else 0)
        return values[is_kept], counts[is_kept]

    @property
    @override
    def size(self) -> int:
        """The maximum number of points, which bounds the cost of a merge."""
        return len(self._points.widths) * MAX_POINTS

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        # A merge rewrites every point, so values are buffered until they outnumber the points.
        if len(self.columns):
            self._buffer.append((batch.numbers.take(self.positions, axis=1), classes, weights))
            self._buffered_cell_count += len(classes) * len(self.columns)
            if self._buffered_cell_count > max(_MIN_BUFFER_CELLS, 2 * len(self._points.values)):
                self._flush_buffer()

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        classes = np.arange(self.shape[1])[migration.classes]
        targets = self._find_sketches(other.columns, classes)
        self._merge_tables(targets, other.points, other._frequent, other._rows)
        retyped = np.intersect1d(migration.find_retyped_columns(ColumnType.NUMERIC), self.columns)
        if len(retyped):
            points, rows = _convert_value_counts(migration, retyped, migration.counts), None
            if migration.row_counts is not None:
                row_counts = _convert_value_counts(migration, retyped, migration.row_counts)
                rows = _RowCounts.from_points(row_counts, row_counts)
            self._merge_tables(self._find_sketches(retyped, classes), points, points, rows)

    @override
    def scale_weights(self, factor: float) -> None:
        """Scale the weights. The row counts stay, since a fractional weight counts as one row."""
        tables = self.points, self._frequent
        self._rows = self._rows or _RowCounts.from_points(*tables)
        scaled = [table._replace(weights=table.weights * factor) for table in tables]
        self._points, self._frequent = (table.select_points(table.weights > 0) for table in scaled)

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        targets = self._find_sketches(columns[other.columns], np.arange(self.shape[1]))
        self._merge_tables(targets, other.points, other._frequent, other._rows)

    @override
    def to_arrays(self) -> dict[str, Array]:
        arrays = _pack_table("", self.points) | {"widths": self.points.widths}
        if self.points.widths.any():  # with the rare values, which later rows may make frequent
            is_on_grid = self.points.widths[self._frequent.get_sketch_indices()] > 0
            arrays |= _pack_table("frequent_", self._frequent.select_points(is_on_grid))
        if self._rows:
            arrays |= _pack_table("rows_", self._rows.frequent) | {"rows_totals": self._rows.totals}
        return arrays

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        sketch_count = len(self._points.widths)
        points = self._points = _unpack_points(arrays, sketch_count)
        exact = points.select_points(points.widths[points.get_sketch_indices()] == 0)
        self._frequent = exact._replace(widths=np.zeros(sketch_count))
        if frequent := _unpack_optional_table("frequent_", arrays, sketch_count):
            self._merge_frequent(np.arange(sketch_count), frequent)
        if row_counts := _unpack_optional_table("rows_", arrays, sketch_count):
            totals = arrays.get("rows_totals", np.zeros(sketch_count)).astype(float)
            is_valid = are_valid_row_counts(totals) and are_valid_row_counts(row_counts.weights)
            if totals.shape != (sketch_count,) or not is_valid:
                raise InputError(t"no rows could give its {self.key}")
            self._rows = _RowCounts(row_counts, totals)

    def _find_sketches(self, columns: IntArray, classes: IntArray) -> IntArray:
        """Return the sketch of each schema column and class; negative if it is not selected."""
        is_selected = np.isin(columns, self.columns)
        indices = np.where(is_selected, np.searchsorted(self.columns, columns), -1)
        return (indices[:, None] * self.shape[1] + classes).ravel()

    def _flush_buffer(self) -> None:
        if not self._buffer:
            return
        numbers, classes, weights = map(np.concatenate, zip(*self._buffer, strict=True))
        self._buffer, self._buffered_cell_count = [], 0
        points, rows = sort_values(numbers, classes, weights, self.shape[1]), None
        if convert_to_row_counts(weights) is not weights:
            row_counts = points._replace(weights=convert_to_row_counts(points.weights))
            rows = _RowCounts.from_points(row_counts, row_counts)
        self._merge_tables(np.arange(len(points.widths)), points, points, rows)

    def _merge_tables(
        self,
        targets: IntArray,
        points: SketchPoints,
        frequent: SketchPoints,
        rows: _RowCounts | None,
    ) -> None:
        """Merge each given sketch s into sketch `targets[s]`, unless that is negative."""
        if self._rows or rows:
            left = self._rows or _RowCounts.from_points(self._points, self._frequent)
            right = rows or _RowCounts.from_points(points, frequent)
            totals = left.totals.copy()
            totals[targets[targets >= 0]] += right.totals[targets >= 0]
            merged = self._merge_points(left.frequent, targets, right.frequent, is_exact=True)
            self._rows = _RowCounts(drop_rare_values(merged, totals, self.shape[1]), totals)
        self._points = self._merge_points(self._points, targets, points, is_exact=False)
        if self._points.widths.any():
            self._merge_frequent(targets, frequent)
        else:
            self._frequent = self._points

    def _merge_frequent(self, targets: IntArray, frequent: SketchPoints) -> None:
        merged = self._merge_points(self._frequent, targets, frequent, is_exact=True)
        self._frequent = drop_rare_values(merged, self._points.sum_weights(), self.shape[1])

    def _merge_points(
        self, left: SketchPoints, targets: IntArray, right: SketchPoints, *, is_exact: bool
    ) -> SketchPoints:
        """With `is_exact`, a sketch never uses a grid, and so may exceed MAX_POINTS."""
        sources = np.flatnonzero(targets >= 0)
        targets = targets[sources]
        spans, widths = np.zeros((len(left.widths), 2), np.int64), left.widths.copy()
        spans[targets] = right.offsets[np.c_[sources, sources + 1]]
        widths[targets] = np.maximum(widths[targets], right.widths[sources])
        sizes = np.diff(left.offsets) + spans[:, 1] - spans[:, 0]
        capacity = int((sizes if is_exact else np.minimum(sizes, MAX_POINTS)).sum())
        self.check_memory_limit(16 * (capacity + len(sizes)))
        offsets = np.zeros_like(left.offsets)
        values, weights = np.empty(capacity), np.empty(capacity)
        inputs = left.offsets, left.values, left.weights, spans, right.values, right.weights
        scratch = np.empty((2, sizes.max(initial=0)))
        merge_sketches(*inputs, is_exact, scratch, offsets, values, weights, widths)
        return SketchPoints(offsets, values[: offsets[-1]], weights[: offsets[-1]], widths)


def _convert_value_counts(
    migration: SchemaMigration, columns: IntArray, state_counts: FloatArray
) -> SketchPoints:
    """Return the former states of now numeric columns as values, weighted by `state_counts`."""
    sizes, values, weights = [], [], []
    for column in columns.tolist():
        column_values = migration.get_value_counts(column).values
        counts = state_counts[:, migration.get_old_state_range(column)]
        order = column_values.argsort()
        sizes += [len(order)] * len(counts)
        values.append(np.tile(column_values[order], len(counts)))
        weights.append(counts[:, order].ravel())
    return SketchPoints.from_exact_values(
        np.array(sizes), np.concatenate(values), np.concatenate(weights)
    )


def _pack_table(prefix: str, points: SketchPoints) -> dict[str, Array]:
    return {
        f"{prefix}offsets": points.offsets,
        f"{prefix}values": points.values,
        f"{prefix}weights": points.weights,
    }


def _unpack_optional_table(
    prefix: str, arrays: Mapping[str, Array], sketch_count: int
) -> SketchPoints | None:
    """Load the exact table whose keys start with `prefix`, if there is one."""
    table = {key: arrays[prefix + key] for key in _SAVED_DTYPES if prefix + key in arrays}
    if not table:
        return None
    return _unpack_points(table | {"widths": np.zeros(sketch_count)}, sketch_count)


def _unpack_points(arrays: Mapping[str, Array], sketch_count: int) -> SketchPoints:
    for key, dtype in _SAVED_DTYPES.items():
        if key not in arrays or arrays[key].dtype.kind != dtype.kind:
            raise InputError(t"{key} must be an array of {dtype}")
    offsets, values, weights, widths = (
        np.array(arrays[key], dtype) for key, dtype in _SAVED_DTYPES.items()
    )
    if offsets.shape != (sketch_count + 1,) or widths.shape != (sketch_count,):
        raise InputError(t"offsets and widths do not describe {sketch_count:,} sketches")
    sizes = np.diff(offsets)
    if offsets[0] or ((sizes < 0) | (sizes > MAX_POINTS)).any():
        raise InputError(t"offsets must rise from 0, in steps of at most {MAX_POINTS:,}")
    if not values.shape == weights.shape == (offsets[-1],):
        raise InputError(t"values and weights must have shape ({offsets[-1]},)")
    descents = np.flatnonzero(values[1:] <= values[:-1]) + 1
    if not ((abs(values) <= MAX_MAGNITUDE).all() and np.isin(descents, offsets).all()):
        raise InputError(t"the values of a sketch must ascend, within ±{MAX_MAGNITUDE:g}")
    if not ((weights > 0) & (weights < np.inf)).all():
        raise InputError("the weights of a sketch must be finite and above 0")
    if not np.isin(np.frexp(widths)[0], (0, 0.5)).all():
        raise InputError("the width of a sketch's grid must be 0 or a power of 2")
    return SketchPoints(offsets, values, weights, widths)
