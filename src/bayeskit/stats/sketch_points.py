"""Sorted runs of weighted points, one for each sketch, and how they merge within a size limit."""

from itertools import groupby, pairwise
from typing import NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel

MAX_POINTS = 1024
"""The maximum number of points in the sketch of one class and column."""

_MIN_SHARED_FRACTION = 0.01  # of one class, from which all classes keep a value exact


class SketchPoints(NamedTuple):
    """The points of several sketches, concatenated by column and then by class.

    Attributes
    ----------
    offsets : array of shape (sketches + 1,)
        Each sketch's first point.
    values, weights : arrays of shape (points,)
        The values ascend within a sketch.
    widths : array of shape (sketches,)
        The cell width of each sketch's grid; 0 where its values are exact.
    """

    offsets: IntArray
    values: FloatArray
    weights: FloatArray
    widths: FloatArray

    @classmethod
    def from_exact_values(cls, sizes: IntArray, values: FloatArray, weights: FloatArray) -> Self:
        """Build sketches with no grid, from consecutive sorted runs of `sizes` values."""
        return cls(compute_offsets(sizes), values, weights, np.zeros(len(sizes)))

    def get_sketch(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return views of one sketch's values and weights."""
        start, stop = self.offsets[index : index + 2]
        return self.values[start:stop], self.weights[start:stop]

    def get_sketch_indices(self) -> IntArray:
        """Return the index of each point's sketch."""
        return np.arange(len(self.widths)).repeat(np.diff(self.offsets))

    def sum_weights(self) -> FloatArray:
        """Return the total weight of each sketch."""
        return np.bincount(self.get_sketch_indices(), self.weights, len(self.widths)).astype(float)

    def select_points(self, mask: BoolArray) -> SketchPoints:
        """Return the same sketches with only the points where `mask` is True."""
        indices = np.flatnonzero(mask)
        offsets = indices.searchsorted(self.offsets)
        return SketchPoints(offsets, self.values[indices], self.weights[indices], self.widths)


def drop_rare_values(table: SketchPoints, totals: FloatArray, class_count: int) -> SketchPoints:
    """Reduce each exact sketch to MAX_POINTS values. `totals` has each one's weight of all rows.

    A point mass of a small class needs its weight in a large class, however rare it is there.
    """
    sizes = np.diff(table.offsets)
    is_kept = (sizes <= MAX_POINTS).repeat(sizes)
    is_shared = table.weights >= _MIN_SHARED_FRACTION * totals.repeat(sizes)
    overflowing = np.flatnonzero(sizes > MAX_POINTS).tolist()
    for column, indices in groupby(overflowing, lambda index: index // class_count):
        span = slice(*table.offsets[[column * class_count, (column + 1) * class_count]])
        shared_values = table.values[span][is_shared[span]]
        for index in indices:
            values, weights = table.get_sketch(index)
            shared = np.flatnonzero(np.isin(values, shared_values))
            kept = np.append(_find_heaviest(weights), shared[_find_heaviest(weights[shared])])
            is_kept[table.offsets[index] + kept] = True
    return table.select_points(is_kept)


def _find_heaviest(weights: FloatArray) -> IntArray:
    """Return the indices of the MAX_POINTS / 2 largest weights. The last ones win a tie."""
    return weights.argsort(kind="stable")[-MAX_POINTS // 2 :]


def sort_values(
    numbers: FloatArray, classes: IntArray, weights: FloatArray, class_count: int
) -> SketchPoints:
    """Sort (rows, columns) numbers within each column and class. Duplicates and NaN remain."""
    order, class_sizes = classes.argsort(kind="stable"), np.bincount(classes, minlength=class_count)
    values = np.ascontiguousarray(numbers.take(order, axis=0).T)
    has_unequal_weights = np.ptp(weights) > 0
    weights = np.tile(weights[order], (len(values), 1))
    for start, stop in pairwise(np.unique(compute_offsets(class_sizes)).tolist()):
        class_values = values[:, start:stop]
        if has_unequal_weights:
            weights[:, start:stop] = weights[0, start:stop][class_values.argsort()]
        class_values.sort()
    sizes = np.tile(class_sizes, len(values))
    return SketchPoints.from_exact_values(sizes, values.ravel(), weights.ravel())


@kernel(lambda _, left, __, spans, right, *___: 2 * (len(left) + len(spans) + len(right)))
def merge_sketches(
    left_offsets: IntArray,
    left_values: FloatArray,
    left_weights: FloatArray,
    right_spans: IntArray,
    right_values: FloatArray,
    right_weights: FloatArray,
    is_exact: bool,
    scratch: FloatArray,
    offsets: IntArray,
    values: FloatArray,
    weights: FloatArray,
    widths: FloatArray,
) -> None:
    """For each sketch: merge two sorted runs, widen the grid unless `is_exact`, and write it."""
    merged_values, merged_weights = scratch[0], scratch[1]

    def is_cell_start(i: int, width: float) -> bool:
        low, high = merged_values[i - 1], merged_values[i]
        # The first test decides where the quotients overflow.
        return (high - low >= width) | (np.floor(low / width) != np.floor(high / width))

    def is_coarse_enough(count: int, width: float) -> bool:
        cell_count = 1
        for i in range(1, count):
            cell_count += is_cell_start(i, width)
        return cell_count <= MAX_POINTS

    for s in range(len(right_spans)):
        left, left_stop = left_offsets[s], left_offsets[s + 1]
        right, right_stop = right_spans[s, 0], right_spans[s, 1]
        count = 0
        while left < left_stop or right < right_stop:
            if right == right_stop or (
                left < left_stop and left_values[left] <= right_values[right]
            ):
                value, weight = left_values[left], left_weights[left]
                left += 1
            else:
                value, weight = right_values[right], right_weights[right]
                right += 1
            if count and value == merged_values[count - 1]:
                merged_weights[count - 1] += weight
            elif weight > 0 and abs(value) < np.inf:
                merged_values[count], merged_weights[count] = value, weight
                count += 1

        if count > MAX_POINTS and not is_exact and not is_coarse_enough(count, widths[s]):
            fine, coarse = -1075, 1023  # bisect the exponents of float64
            while coarse - fine > 1:
                middle = (fine + coarse) // 2
                width = 2.0 ** float(middle)
                if width > widths[s] and is_coarse_enough(count, width):
                    coarse = middle
                else:
                    fine = middle
            widths[s] = 2.0 ** float(coarse)

        point = offsets[s] - 1
        for i in range(count):
            value, weight = merged_values[i], merged_weights[i]
            if i == 0 or is_exact or is_cell_start(i, widths[s]):
                point += 1
                values[point], weights[point] = value, weight
            else:
                weights[point] += weight
                centroid = values[point] + (value - values[point]) * (weight / weights[point])
                values[point] = min(centroid, value)  # rounding must not move it out of its cell
        offsets[s + 1] = point + 1
