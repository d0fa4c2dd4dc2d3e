"""Weighted numeric rows, prepared for the repeated passes of EM."""

import copy
from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit.data.adapters import SparseSource
from bayeskit.data.streams.batch_cache import BatchCache
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import MAX_MAGNITUDE, Table
from bayeskit.data.training_data import TrainingData, to_unlabelled_data
from bayeskit.mixtures.gaussian.whitening import can_whiten, sample_complete_rows, whiten_clusters
from bayeskit.mixtures.rounding import (
    Histograms,
    compute_variance_floors,
    count_values,
    estimate_steps,
    merge_histograms,
)
from bayeskit.mixtures.scoring import map_blocks
from bayeskit.stats.cluster_scale import ClusterScale, sample_column_values

_MAX_RELATIVE_FLOOR = 1e-3  # as a fraction of the column's variance
_CONSTANT_COLUMN_FLOOR = 1e-6
_LOCAL_SCALE_FACTOR = 200  # a normal column's deviation is about 100 times that of its floor
_MIN_OCCUPIED_BIN_COUNT = 48  # of 64, in a column without wide gaps


def create_row_reader(table: Table) -> Callable[[slice], FloatArray]:
    """Return a function that reads rows as read-only floats, with NaN for missing values."""
    if isinstance(table.source, SparseSource):
        raise InputError("a Gaussian mixture takes no sparse matrix: pass X.toarray()")
    columns = np.arange(len(table.names))
    read_unchecked = table.create_number_reader(columns)

    def read_rows(rows: slice) -> FloatArray:
        numbers = read_unchecked(rows).astype(float, copy=False)
        minimum = np.fmin.reduce(numbers, None, initial=0)
        maximum = np.fmax.reduce(numbers, None, initial=0)
        if max(-minimum, maximum) > MAX_MAGNITUDE:
            table.validate_finite(columns)
        return to_readonly(numbers)

    return read_rows


def read_numbers(table: Table) -> FloatArray:
    """Return all rows as read-only floats, with NaN for missing values."""
    return create_row_reader(table)(slice(None))


class ColumnMoments(NamedTuple):
    """The count and weight of some rows, and the moments of each column's observed values."""

    row_count: int
    total_weight: float
    weights: FloatArray
    means: FloatArray
    scatters: FloatArray

    @classmethod
    def from_rows(cls, numbers: FloatArray, weights: FloatArray) -> ColumnMoments:
        """Compute the moments of weighted rows."""
        moments = np.zeros((3, numbers.shape[1]))
        _accumulate_moments(to_readonly(numbers), weights, *moments)
        return cls(len(numbers), float(weights.sum()), *moments)

    def merge(self, other: ColumnMoments) -> ColumnMoments:
        """Return the moments of both sets of rows."""
        weights, differences = self.weights + other.weights, other.means - self.means
        fractions = other.weights / np.where(weights > 0, weights, 1)
        return ColumnMoments(
            self.row_count + other.row_count,
            self.total_weight + other.total_weight,
            weights,
            self.means + fractions * differences,
            self.scatters + other.scatters + self.weights * fractions * differences**2,
        )

    @property
    def variances(self) -> FloatArray:
        """Each column's variance, or 0 if it has no value."""
        return self.scatters / np.where(self.weights > 0, self.weights, 1)


class NumericChunk:
    """A chunk's numbers and weights.

    Rows are sorted by their pattern of missing values, so that neighbours reuse a matrix inverse.
    """

    def __init__(self, rows: TrainingData) -> None:
        self.numbers = read_numbers(rows.table)
        self.weights = rows.get_weights(slice(0, len(self.numbers)))
        self.cell_count = self.numbers.size + self.weights.size
        is_missing = np.isnan(self.numbers)
        self.has_missing_values = bool(is_missing.any())
        if self.has_missing_values:
            order = np.lexsort(np.packbits(is_missing, axis=1).T)
            self.numbers, self.weights = to_readonly(self.numbers[order]), self.weights[order]


class _ChunkSummary(NamedTuple):
    """The result of the first pass."""

    moments: ColumnMoments
    has_missing_values: bool
    histograms: Histograms

    def merge(self, other: _ChunkSummary) -> _ChunkSummary:
        return _ChunkSummary(
            self.moments.merge(other.moments),
            self.has_missing_values or other.has_missing_values,
            merge_histograms(self.histograms, other.histograms),
        )


def _summarize_chunk(chunk: NumericChunk, *, with_histograms: bool) -> _ChunkSummary:
    histograms = count_values(chunk.numbers, chunk.weights) if with_histograms else {}

    def summarize_block(rows: slice) -> ColumnMoments:
        return ColumnMoments.from_rows(chunk.numbers[rows], chunk.weights[rows])

    row_count, width = chunk.numbers.shape
    blocks = map_blocks(summarize_block, row_count, width, "Computing statistics")
    moments = reduce(ColumnMoments.merge, blocks)
    return _ChunkSummary(moments, chunk.has_missing_values, histograms)


class WeightedDataset:
    """All rows of a table, in memory or in chunks, and the statistics of its columns.

    `rounding_steps` are estimated from the rows unless they are given.
    """

    def __init__(self, rows: TrainingSource, rounding_steps: FloatArray | None = None) -> None:
        (rows if isinstance(rows, TrainingData) else rows.first_chunk).require_columns()
        self.chunks = BatchCache(rows, NumericChunk)
        summarize = partial(_summarize_chunk, with_histograms=rounding_steps is None)
        moments, self.has_missing_values, histograms = self.chunks.map_reduce(
            summarize, _ChunkSummary.merge, "Computing statistics"
        )
        empty_columns = np.flatnonzero(moments.weights == 0)
        if len(empty_columns):
            name = format_value(rows.names[empty_columns[0]])
            raise InputError(t"column {name} is entirely missing: leave it out")
        self.row_count, self.total_weight = moments.row_count, moments.total_weight
        self.means, self.variances = moments.means, moments.variances
        self.column_count = len(self.means)
        if rounding_steps is None:
            rounding_steps = estimate_steps(histograms, self.column_count)
        self.rounding_steps = rounding_steps
        self._parent: WeightedDataset | None = None

    def draw_sample(self) -> WeightedDataset:
        """Return a sample in memory, or this data set if it is in memory already."""
        rows = self.chunks.rows
        if isinstance(rows, TrainingData):
            return self
        return self._replace_rows(rows.sample_rows(n_rows=self.row_count))

    @cached_property
    def variance_floors(self) -> FloatArray:
        """The minimum variance of a component in each column."""
        return np.maximum(self._spacing_floors, compute_variance_floors(self.rounding_steps))

    @cached_property
    def max_variance_floors(self) -> FloatArray:
        """An upper bound on `variance_floors`, which is computed without sorting the columns."""
        return np.maximum(self._max_spacing_floors, compute_variance_floors(self.rounding_steps))

    @cached_property
    def whitening_sample(self) -> WeightedDataset | None:
        """A sample of complete rows in memory; None if they are too few to whiten."""
        chunk = self.chunks.single_chunk
        rows, weights = sample_complete_rows(chunk.numbers, chunk.weights)
        if not can_whiten(*rows.shape):
            return None
        return self._replace_rows(to_unlabelled_data(rows, weights))

    @cached_property
    def whitened_rows(self) -> FloatArray:
        """Of a `whitening_sample`: its rows, mapped so that their clusters are spherical."""
        return whiten_clusters(self.chunks.single_chunk.numbers, self.scales)

    @cached_property
    def scales(self) -> FloatArray:
        """Each column's standard deviation, or 1 if it is constant."""
        return np.sqrt(np.where(self.variances > 0, self.variances, 1))

    @cached_property
    def local_scales(self) -> FloatArray:
        """As `scales`, but a few deviations of one cluster in a column with distant clusters."""
        find_bins = partial(_find_occupied_bins, self.means, 16 / self.scales)
        occupied = self.chunks.map_reduce(find_bins, or_, "Computing statistics")
        if (np.bitwise_count(occupied[self.variances > 0]) >= _MIN_OCCUPIED_BIN_COUNT).all():
            return self.scales  # no column has wide gaps, so none needs sorting
        local_scales = _LOCAL_SCALE_FACTOR * np.sqrt(self._spacing_floors)
        return np.where(3 * local_scales < self.scales, local_scales, self.scales)

    def _replace_rows(self, rows: TrainingData) -> WeightedDataset:
        """Return a data set of `rows`, which keeps the column statistics and floors of this one."""
        sample = copy.copy(self)
        sample.chunks, sample._parent = BatchCache(rows, NumericChunk), self
        chunk = sample.chunks.single_chunk
        sample.row_count, sample.total_weight = len(chunk.weights), float(chunk.weights.sum())
        sample.has_missing_values = chunk.has_missing_values
        return sample

    @cached_property
    def _spacing_floors(self) -> FloatArray:
        if self._parent:
            return self._parent._spacing_floors
        values = self.chunks.map_reduce(
            lambda chunk: sample_column_values(chunk.numbers),
            sample_column_values,
            "Computing statistics",
        )
        upper_bounds = self._max_spacing_floors
        floors = np.minimum(ClusterScale.from_values(values).variance_floors, upper_bounds)
        return np.where(floors > np.finfo(float).tiny, floors, upper_bounds)

    @cached_property
    def _max_spacing_floors(self) -> FloatArray:
        upper_bounds = _MAX_RELATIVE_FLOOR * self.variances
        return np.where(upper_bounds > np.finfo(float).tiny, upper_bounds, _CONSTANT_COLUMN_FLOOR)


def _find_occupied_bins(means: FloatArray, bins_per_unit: FloatArray, chunk: NumericChunk) -> Array:
    occupied = np.zeros(len(means), np.uint64)
    _mark_bins(chunk.numbers, means, bins_per_unit, occupied)
    return occupied


@kernel()
def _accumulate_moments(
    numbers: FloatArray,
    weights: FloatArray,
    totals: FloatArray,
    means: FloatArray,
    scatters: FloatArray,
) -> None:
    """Use West's update (1979), which gives a constant column a variance of exactly zero."""
    for i in range(len(numbers)):
        for j in range(len(means)):
            x = numbers[i, j]
            if x == x:
                totals[j] += weights[i]
                distance = x - means[j]
                means[j] += distance * (weights[i] / totals[j])
                scatters[j] += weights[i] * distance * (x - means[j])


@kernel()
def _mark_bins(
    numbers: FloatArray, means: FloatArray, bins_per_unit: FloatArray, occupied: Array
) -> None:
    """Set a bit for each of 64 bins around a column's mean that holds a value."""
    for i in range(len(numbers)):
        for j in range(len(means)):
            position = 32.5 + (numbers[i, j] - means[j]) * bins_per_unit[j]
            position = position if 0 <= position < 64 else 0.0
            occupied[j] |= np.uint64(1) << np.uint64(np.int32(position))
