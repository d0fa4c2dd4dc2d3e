"""The local spacing of a column's values: a scale for its clusters, before any is known.

It is local, so distant clusters and outliers do not raise it. It is measured over distinct
values, so a repeated value does not lower it.
"""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.parallel import BLOCK_CELLS, map_parallel

MAX_SAMPLED_VALUES = 4_000_000
"""The maximum number of distinct values that are measured, over all columns."""

_RELATIVE_TOLERANCE = 1e-12  # values closer than this fraction of a column's range are equal
_FALSE_POSITIVE_RATE = 1e-9  # the probability that uniform values are taken for a dense interval
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


class ClusterScale(NamedTuple):
    """Widths of intervals of each column's values. All arrays have shape (columns,).

    Attributes
    ----------
    median_widths : array
        The median width of consecutive intervals that each hold 1% of the values, or two adjacent
        values if that is more. 0 for a constant column.
    interval_counts : array
        The number of those intervals.
    dense_widths : array
        The width of the narrowest interval that is far denser than its neighbours, or infinity.
    """

    median_widths: FloatArray
    interval_counts: IntArray
    dense_widths: FloatArray

    @classmethod
    def from_values(cls, numbers: FloatArray) -> ClusterScale:
        """Measure (rows, columns) numbers, in which NaN is a missing value."""
        width = numbers.shape[1]
        scale = cls(np.zeros(width), np.zeros(width, np.int64), np.zeros(width))

        def measure_columns(part: slice) -> None:
            columns = numbers.T[part].copy()
            columns.sort()
            counts = np.zeros(len(columns), np.int64)
            _deduplicate_values(columns, counts)
            _measure_medians(
                columns, counts, scale.median_widths[part], scale.interval_counts[part]
            )
            _find_dense_intervals(columns, counts, scale.dense_widths[part])

        step = 1 + BLOCK_CELLS // len(numbers)
        parts = [slice(start, start + step) for start in range(0, width, step)]
        list(map_parallel(measure_columns, parts, cell_count=numbers.size))
        return scale

    @property
    def variance_floors(self) -> FloatArray:
        """The variance of a uniform over a median interval, or over 1/20 of a dense one if less."""
        return np.minimum(self.median_widths, self.dense_widths / 20) ** 2 / 12

    @property
    def max_variances(self) -> FloatArray:
        """An upper estimate of the variance without the gaps between clusters; NaN if constant.

        The standard deviation is twice that of a uniform over all intervals, each of the median
        width, and at most twice the width of a dense interval. For a normal column that is 1.8σ.
        """
        total_widths = self.interval_counts * self.median_widths
        variances = 4 * np.minimum(total_widths**2 / 12, self.dense_widths**2)
        return np.where(variances > np.finfo(float).tiny, variances, np.nan)


def sample_column_values(*parts: FloatArray) -> FloatArray:
    """Return a bounded sample of (rows, columns) arrays, padded with NaN, for `ClusterScale`.

    A column with too many values keeps those with the smallest hashes, so the result does not
    depend on their order, duplicates or chunks.
    """
    width = parts[0].shape[1]
    capacity = max(MAX_SAMPLED_VALUES // max(width, 1), MAX_SAMPLED_VALUES // 2_000)
    if sum(map(len, parts)) <= capacity:
        return np.concatenate(parts) if len(parts) > 1 else parts[0]
    sample = np.full((width, capacity), np.nan)
    for j in range(width):
        values = np.unique(np.concatenate([part[:, j] for part in parts]))
        values = values[~np.isnan(values)] + 0.0  # which turns −0 into 0
        if len(values) > capacity:
            hashes = values.view(np.uint64) * _HASH_MULTIPLIER
            hashes = (hashes ^ (hashes >> np.uint64(32))) * _HASH_MULTIPLIER
            values = values[hashes < np.partition(hashes, capacity)[capacity]]
        sample[j, : len(values)] = values
    return sample.T


@kernel()
def _deduplicate_values(columns: FloatArray, counts: IntArray) -> None:
    """Move each sorted column's distinct values to its front, and count them."""
    for j in range(len(columns)):
        values, stop, tolerance = columns[j], columns.shape[1], 0.0
        for _ in range(2):  # the first pass finds the range of the middle 90%, for the second
            count = 1
            for i in range(1, stop):
                if values[i] - values[count - 1] > tolerance:
                    values[count] = values[i]
                    count += 1
            tail = min(1 + count // 20, (count - 1) // 2)
            stop, tolerance = count, _RELATIVE_TOLERANCE * (values[count - 1 - tail] - values[tail])
        counts[j] = stop


@kernel()
def _measure_medians(
    columns: FloatArray, counts: IntArray, median_widths: FloatArray, interval_counts: IntArray
) -> None:
    """Find the median width of up to 100 consecutive intervals of each column's values."""
    for j in range(len(columns)):
        edges = columns[j, : counts[j] : 1 + counts[j] // 101]
        widths = np.empty(len(edges) - 1)
        for i in range(len(widths)):  # insertion sort, which compiles far faster than np.sort
            width, index = edges[i + 1] - edges[i], i
            while index and widths[index - 1] > width:
                widths[index] = widths[index - 1]
                index -= 1
            widths[index] = width
        median_widths[j] = widths[(len(widths) - 1) // 2] if len(widths) else 0.0
        interval_counts[j] = len(widths)


@kernel()
def _find_dense_intervals(columns: FloatArray, counts: IntArray, dense_widths: FloatArray) -> None:
    """Find the narrowest interval of 4, 8, 16, … gaps that is far denser than its neighbours.

    Among uniform values, both neighbours of an interval of m gaps are r times as wide with a
    probability below (4/r)^m.
    """
    for j in range(len(columns)):
        values, count, size, min_width = columns[j], counts[j], 4, np.inf
        while 2 * size < count:
            ratio = 4 / _FALSE_POSITIVE_RATE ** (1 / size)
            for first in range(0, count - size, size // 4):
                last = first + size
                left_width = values[first] - values[first - size] if first >= size else np.inf
                right_width = values[last + size] - values[last] if last + size < count else np.inf
                width = values[last] - values[first]
                if ratio * width < min(left_width, right_width) < np.inf:
                    min_width = min(min_width, width)
            size *= 2
        dense_widths[j] = min_width
