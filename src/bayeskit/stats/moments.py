"""Means and variances of numeric columns, by class."""

import copy
from collections.abc import Mapping
from typing import Any, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import (
    PREFETCH_DISTANCE,
    SIMD_WIDTH,
    allocate_aligned_zeros,
    count_vectors,
    load_cells,
    load_vector,
    pack_vectors,
    prefetch_cells,
    select_observed,
    store_vector,
)
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import MAX_MAGNITUDE, NUMBER_RANGE_MESSAGE
from bayeskit.stats.statistic import SchemaMigration, Statistic

MAX_DEVIATION = 4 * MAX_MAGNITUDE
"""An upper bound on the distance between two accepted numbers, with a margin for rounding."""

_MAX_WEIGHT_RATIO = 1e6  # of other rows to an origin's row; rounding error grows with it


class Moments(Statistic):
    """Weighted sums of the deviations d = x − origin, over the rows in which x is observed.

    The origin is an observed value of the class. So the sums lose no precision to a column's
    offset, and a constant column has a variance of exactly zero. An origin of negligible weight
    may be an outlier, so it is replaced when far heavier rows are added.

    Attributes
    ----------
    columns : array of shape (numeric columns,)
        Each numeric column's index in the schema.
    origins, weight_sums, deviation_sums, squared_deviation_sums : arrays
        Writable views of shape (classes, numeric columns).
    """

    key = "moments"

    def __init__(self, schema: Schema, class_count: int) -> None:
        self.columns = schema.numeric
        _check_memory_limit(class_count, len(self.columns))
        self._padded_moments = _allocate_moments(class_count, len(self.columns))
        self._min_row_weight = np.inf

    @property
    def origins(self) -> FloatArray:
        """The origins, which are NaN until the class has a value in the column."""
        return self._padded_moments[0, :, : len(self.columns)]

    @property
    def weight_sums(self) -> FloatArray:
        """Σw."""
        return self._padded_moments[1, :, : len(self.columns)]

    @property
    def deviation_sums(self) -> FloatArray:
        """Σw·d."""
        return self._padded_moments[2, :, : len(self.columns)]

    @property
    def squared_deviation_sums(self) -> FloatArray:
        """Σw·d²."""
        return self._padded_moments[3, :, : len(self.columns)]

    @property
    def _moment_arrays(self) -> FloatArray:
        return self._padded_moments[:, :, : len(self.columns)]

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        if not batch.numbers.size:
            return
        numbers, classes = to_readonly(batch.numbers), classes.astype(np.uint32, copy=False)
        self._min_row_weight = min(self._min_row_weight, weights.min())
        min_weight = max(self._min_row_weight, self.weight_sums.min() / len(weights))
        if weights.max() > _MAX_WEIGHT_RATIO * min_weight:
            self._replace_origins(
                ..., *_find_heaviest_values(numbers, classes, weights, len(self.origins))
            )
        _accumulate_labeled(numbers, classes, weights, self._padded_moments)

    @override
    def update_expected(self, batch: EncodedBatch, responsibilities: FloatArray) -> None:
        """Add rows with (rows, padded classes) weights. Set the origins near the means first."""
        if not batch.numbers.size:
            return
        origins, (class_count, width) = pack_vectors(self.origins), self.origins.shape
        totals = allocate_aligned_zeros(len(origins), width, 3, SIMD_WIDTH)
        _accumulate_expected(batch.numbers, responsibilities, origins, totals)
        sums = totals.transpose(2, 0, 3, 1).reshape(3, -1, width)
        self._moment_arrays[1:] += sums[:, :class_count]

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        if not len(self.columns):
            return
        if migration.old_schema is migration.new_schema:
            self._add_moments(migration.classes, *other._moment_arrays)
            return
        classes = np.arange(len(self.origins))[migration.classes, None]
        _, old_indices, new_indices = np.intersect1d(
            migration.old_schema.numeric, migration.new_schema.numeric, return_indices=True
        )
        self._add_moments((classes, new_indices), *other._moment_arrays[:, :, old_indices])
        self._add_retyped_columns(classes, migration)

    @override
    def scale_weights(self, factor: float) -> None:
        self._moment_arrays[1:] *= factor

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        indices = np.searchsorted(self.columns, columns[other.columns])
        self._moment_arrays[:, :, indices] = other._moment_arrays

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {
            "origin": self.origins,
            "weight": self.weight_sums,
            "sums": self.deviation_sums,
            "squares": self.squared_deviation_sums,
        }

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        super().load_arrays(arrays)
        with np.errstate(all="ignore"):
            if not self._is_consistent():
                raise InputError(t"no rows could give its {self.key}")

    @override
    def is_within(self, max_magnitude: float) -> bool:
        has_large_origin = (abs(self.origins) > max_magnitude).any()
        return bool((self.squared_deviation_sums < max_magnitude).all() and not has_large_origin)

    def replace_rows(
        self, index: tuple[IntArray, IntArray], values: FloatArray, weights: FloatArray
    ) -> Self:
        """Return a copy with the moments of other values, whose class and column are in `index`."""
        moments, shape = copy.copy(self), (len(self.origins), len(self.columns))
        moments._padded_moments = _allocate_moments(*shape)
        moments._moment_arrays[...] = _compute_point_moments(shape, index, values, weights)
        return moments

    def compute_means(self) -> FloatArray:
        """Return the means as (classes, numeric columns), with NaN where a class has no value."""
        return self.origins + self._compute_mean_deviations()

    def compute_scatter(self) -> FloatArray:
        """Return Σw·(x − mean)², as (classes, numeric columns)."""
        return np.maximum(
            self.squared_deviation_sums - self.deviation_sums * self._compute_mean_deviations(), 0
        )

    @np.errstate(over="ignore", invalid="ignore")
    def compute_overall_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return each column's mean and variance over all classes; zeros if it has no value."""
        has_values, totals = self.weight_sums > 0, self.weight_sums.sum(axis=0)
        # Means are taken relative to the first class's origin, so that no digits cancel.
        first_origins = np.take_along_axis(self.origins, has_values.argmax(axis=0)[None], 0)[0]
        origins, totals = np.where(totals > 0, first_origins, 0), np.where(totals > 0, totals, 1)
        class_means = np.where(
            has_values, self.origins - origins + self._compute_mean_deviations(), 0
        )
        fractions = self.weight_sums / totals
        means = (fractions * class_means).sum(axis=0)
        deviations = class_means - means
        scatter = self.compute_scatter() + self.weight_sums * deviations * deviations
        return origins + means, scatter.sum(axis=0) / totals

    def _compute_mean_deviations(self) -> FloatArray:
        return self.deviation_sums / np.where(self.weight_sums > 0, self.weight_sums, 1)

    def _is_consistent(self) -> bool:
        """Return whether accepted numbers and weights could give these sums."""
        is_bounded = (
            (abs(self.compute_means()) < MAX_DEVIATION)
            & (abs(self.squared_deviation_sums) < self.weight_sums * MAX_DEVIATION**2)
            & (self.weight_sums < MAX_MAGNITUDE)
        )
        return bool(((self.weight_sums == 0) | is_bounded).all())

    def _add_retyped_columns(self, classes: IntArray, migration: SchemaMigration) -> None:
        """Add the values that now numeric columns held while they were categorical."""
        columns, column_values, column_counts = [], [], []
        for column in migration.find_retyped_columns(ColumnType.NUMERIC):
            values, counts = migration.get_value_counts(column)
            _validate_magnitudes(values, migration.new_schema.names[column])
            if len(values):
                columns.append(column)
                column_values.append(values)
                column_counts.append(counts)
        if not columns:
            return
        values, counts = np.concatenate(column_values), np.concatenate(column_counts, axis=1)
        value_columns = np.arange(len(columns)).repeat([*map(len, column_values)])
        old_classes, states = np.nonzero(counts)
        arrays = _compute_point_moments(
            (len(counts), len(columns)),
            (old_classes, value_columns[states]),
            values[states],
            counts[old_classes, states],
        )
        indices = np.searchsorted(migration.new_schema.numeric, columns)
        self._add_moments((classes, indices), *arrays)

    @np.errstate(all="ignore")  # the caller reports an infinite value, with its row and column
    def _add_moments(
        self,
        index: Any,
        origins: FloatArray,
        weights: FloatArray,
        sums: FloatArray,
        squares: FloatArray,
    ) -> None:
        """Add sums about other origins to the entries at `index`."""
        self._replace_origins(index, origins, weights)
        shifts = np.where(weights > 0, origins - self.origins[index], 0)
        self.weight_sums[index] += weights
        self.deviation_sums[index] += sums + weights * shifts
        self.squared_deviation_sums[index] += squares + shifts * (2 * sums + weights * shifts)

    @np.errstate(all="ignore")
    def _replace_origins(self, index: Any, origins: FloatArray, weights: FloatArray) -> None:
        """Use `origins` for the entries at `index` whose weight is negligible beside `weights`."""
        old_weights = self.weight_sums[index]
        is_replaced = weights >= _MAX_WEIGHT_RATIO * old_weights
        if (is_shifted := is_replaced & (old_weights > 0)).any():
            shifts = np.zeros(self.origins.shape)
            shifts[index] = np.where(is_shifted, self.origins[index] - origins, 0)
            self._shift_deviations(shifts)
        self.origins[index] = np.where(is_replaced, origins, self.origins[index])

    def _shift_deviations(self, shifts: FloatArray) -> None:
        """Add `shifts`, of shape (classes, numeric columns), to every deviation in the sums."""
        weighted_shifts = self.weight_sums * shifts
        self.squared_deviation_sums[...] += shifts * (2 * self.deviation_sums + weighted_shifts)
        self.deviation_sums[...] += weighted_shifts


def _compute_point_moments(
    shape: tuple[int, int],
    index: tuple[IntArray, IntArray],
    values: FloatArray,
    weights: FloatArray,
) -> list[FloatArray]:
    """Return the origins, Σw, Σw·d and Σw·d² of weighted values, as arrays of `shape`.

    `index` holds each value's class and column.
    """
    max_weights, origins = np.zeros(shape), np.full(shape, np.nan)
    cells = np.ravel_multi_index(index, shape)
    np.maximum.at(max_weights.reshape(-1), cells, weights)
    is_heaviest = weights == max_weights.take(cells)
    origins.put(cells[is_heaviest], values[is_heaviest])
    deviations = values - origins.take(cells)
    sums = (np.bincount(cells, weights * deviations**power, origins.size) for power in range(3))
    return [origins, *(array.reshape(shape).astype(float) for array in sums)]


def _find_heaviest_values(
    numbers: FloatArray, classes: IntArray, weights: FloatArray, class_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the value of greatest weight, and the total weight, as (classes, columns)."""
    order, width = np.argsort(-weights, kind="stable"), numbers.shape[1]
    moments = _allocate_moments(class_count, width)
    _accumulate_labeled(to_readonly(numbers[order]), classes[order], weights[order], moments)
    return moments[0, :, :width], moments[1, :, :width]


def _allocate_moments(class_count: int, width: int) -> FloatArray:
    """Return the origins and the three sums of no rows, with columns padded to whole vectors."""
    moments = allocate_aligned_zeros(4, class_count, SIMD_WIDTH * count_vectors(width))
    moments[0, :, :width] = np.nan
    return moments


def _check_memory_limit(class_count: int, column_count: int) -> None:
    density_floats = 3 * SIMD_WIDTH * count_vectors(class_count)
    padded_width = SIMD_WIDTH * count_vectors(column_count)
    size = 8 * (4 * class_count * padded_width + density_floats * column_count)
    if size > get_memory_limit():
        job = t"means and variances of {column_count:,} columns in {class_count:,} classes"
        raise build_memory_error(job, size, "Leave out columns")


def _validate_magnitudes(values: FloatArray, column_name: object) -> None:
    too_large = values[abs(values) > MAX_MAGNITUDE]
    if len(too_large):
        raise InputError(
            t"column {format_value(column_name)} holds {too_large[0]}: {NUMBER_RANGE_MESSAGE}"
        )


@kernel()
def _accumulate_labeled(
    numbers: FloatArray, classes: IntArray, weights: FloatArray, moments: FloatArray
) -> None:
    """Add rows to `moments`, from `_allocate_moments`. Its padding receives arbitrary values."""
    origins, weight_sums, sums, squares = moments[0], moments[1], moments[2], moments[3]
    width, vector_count = numbers.shape[1], moments.shape[2] // SIMD_WIDTH
    may_lack_origins = np.empty(len(origins), np.bool_)
    may_lack_origins[:] = True
    for i in scalar_range(len(numbers)):
        prefetch_cells(numbers, i * width + PREFETCH_DISTANCE, width)
        c, weight = classes[i], weights[i]
        if may_lack_origins[c]:  # storing origins in the main loop would nearly double its time
            lacks_origin = False
            for j in range(width):
                x, origin = numbers[i, j], origins[c, j]
                origins[c, j] = origin if origin == origin else x
                lacks_origin |= (origin != origin) & (x != x)
            may_lack_origins[c] = lacks_origin
        for vector in scalar_range(vector_count):
            k, values = c * vector_count + vector, load_cells(numbers, i, vector * SIMD_WIDTH)
            deviations = select_observed(values, values - load_vector(origins, k), 0.0)
            observed_weights, weighted = select_observed(values, weight, 0.0), weight * deviations
            store_vector(weight_sums, k, load_vector(weight_sums, k) + observed_weights)
            store_vector(sums, k, load_vector(sums, k) + weighted)
            store_vector(squares, k, load_vector(squares, k) + weighted * deviations)


@kernel(lambda numbers, responsibilities, *_: 3 * numbers.shape[1] * responsibilities.size)
def _accumulate_expected(
    numbers: FloatArray, responsibilities: FloatArray, origins: FloatArray, totals: FloatArray
) -> None:
    """Add Σw, Σw·d and Σw·d² to `totals`, of shape (vectors, columns, 3, SIMD_WIDTH)."""
    vector_count = len(totals)
    for vector in range(vector_count):
        origin, table = origins[vector], totals[vector]
        for i in range(len(numbers)):
            weights = load_vector(responsibilities, i * vector_count + vector)
            for j in range(numbers.shape[1]):
                x = numbers[i, j]
                if x == x:
                    deviations = x - load_vector(origin, j)
                    weighted = weights * deviations
                    squared = weighted * deviations
                    store_vector(table, 3 * j, load_vector(table, 3 * j) + weights)
                    store_vector(table, 3 * j + 1, load_vector(table, 3 * j + 1) + weighted)
                    store_vector(table, 3 * j + 2, load_vector(table, 3 * j + 2) + squared)
