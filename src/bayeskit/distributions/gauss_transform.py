"""Sums of Gaussian kernels, by the fast Gauss transform of Greengard and Strain (1991).

Where a sketch has many points, the line is split into boxes one bandwidth wide, and in each the sum
is a Taylor polynomial. Wherever its relative error could exceed 10⁻⁹, the sum is taken directly,
outwards from the nearest point.
"""

import math
import threading
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit.stats.sketch_points import SketchPoints

_TERM_COUNT = 16  # of each box's polynomial
_CUTOFF = 9.0  # in bandwidths: points further from a box's centre are left out of its polynomial
_CUTOFF_ERROR = math.exp(_CUTOFF * (1 - _CUTOFF) / 2)  # a bound on the sum of their terms
_TOLERANCE = 1e-9
_MAX_DISTANCE = 1e140  # in bandwidths: larger distances grow as logs, so that squares stay finite
_expansion_lock = threading.Lock()


class GaussTransform:
    """The kernel densities of some sketches. Each array has one entry per sketch."""

    def __init__(
        self, points: SketchPoints, totals: FloatArray, bandwidths: FloatArray, medians: FloatArray
    ) -> None:
        self.points, self.totals, self.bandwidths = points, totals, bandwidths

        # Boxes cover the points, except for outliers so distant that boxes would outnumber them.
        offsets, values, _, _ = points
        sizes = np.diff(offsets)
        boxed = np.flatnonzero((sizes >= _TERM_COUNT) & (bandwidths > 0))
        width, median, max_count = bandwidths[boxed], medians[boxed], sizes[boxed] / 4
        below = np.minimum((median - values[offsets[boxed]]) / width + 3, max_count)
        above = np.minimum((values[offsets[boxed + 1] - 1] - median) / width + 3, max_count)
        self.origins, box_counts = np.zeros(len(sizes)), np.zeros_like(sizes)
        self.origins[boxed], box_counts[boxed] = median - below * width, np.ceil(below + above)
        self.box_offsets = compute_offsets(box_counts)

    @property
    def byte_count(self) -> int:
        """The memory that the points and the polynomials take."""
        return 8 * (2 * len(self.points.values) + _TERM_COUNT * int(self.box_offsets[-1]))

    def add_log_densities(self, values: FloatArray, logs: FloatArray, first_column: int) -> None:
        """Add log-densities to `logs`, of shape (classes, rows).

        `values` has shape (columns, rows), for consecutive columns from `first_column`.
        """
        with _expansion_lock:  # or every thread would compute the polynomials
            polynomials = self._polynomials
        tables = self._slice_tables(first_column * len(logs))
        _add_densities(to_readonly(values), logs, *tables, polynomials)

    @cached_property
    def _polynomials(self) -> FloatArray:
        """Computed at the first prediction, so that a sequence of `partial_fit` calls is cheap."""
        polynomials = np.zeros((self.box_offsets[-1], _TERM_COUNT))
        _expand_polynomials(*self._slice_tables(0), polynomials)
        return polynomials

    def _slice_tables(
        self, start: int
    ) -> tuple[IntArray, FloatArray, FloatArray, FloatArray, FloatArray, FloatArray, IntArray]:
        """Return the kernels' arguments, for the sketches from index `start` on."""
        offsets, values, weights, _ = self.points
        return (
            offsets[start:],
            values,
            weights,
            self.totals[start:],
            self.bandwidths[start:],
            self.origins[start:],
            self.box_offsets[start:],
        )


@kernel(lambda _, values, *rest: 100 * len(values) if len(rest[-1]) else 0)
def _expand_polynomials(
    offsets: IntArray,
    values: FloatArray,
    weights: FloatArray,
    totals: FloatArray,
    bandwidths: FloatArray,
    origins: FloatArray,
    box_offsets: IntArray,
    polynomials: FloatArray,
) -> None:
    """Σ_i w_i·exp(−(t − d_i)²/2) = exp(−t²/2) · Σ_k t^k/k! · Σ_i w_i·exp(−d_i²/2)·d_i^k.

    t and d_i are in bandwidths from a box's centre. A box that is not accurate enough gets zeros.
    """
    for s in range(len(totals)):
        first, stop, scale = offsets[s], offsets[s + 1], 1 / bandwidths[s]
        for box in range(box_offsets[s], box_offsets[s + 1]):
            terms, centre, error = polynomials[box], box - box_offsets[s] + 0.5, 0.0
            for i in range(first, stop):
                d = (values[i] - origins[s]) * scale - centre
                if d > _CUTOFF:
                    break
                if d < -_CUTOFF:
                    first = i + 1
                    continue
                term = weights[i] / totals[s] * math.exp(-d * d / 2)
                for k in range(_TERM_COUNT):
                    terms[k] += term
                    term *= d
                error += term
            factorial = 1.0
            for k in range(_TERM_COUNT):
                terms[k] /= factorial
                factorial *= k + 1
            error = 1.5 * error / (factorial * 2.0**_TERM_COUNT) + _CUTOFF_ERROR
            lower_bound = terms[0] * math.exp(-abs(terms[1] / terms[0]) / 2)  # Jensen's inequality
            if not error < _TOLERANCE * lower_bound:
                for k in range(_TERM_COUNT):
                    terms[k] = 0.0


@kernel(lambda columns, logs, *_: 16 * len(columns) * logs.size)
def _add_densities(
    columns: FloatArray,
    logs: FloatArray,
    offsets: IntArray,
    values: FloatArray,
    weights: FloatArray,
    totals: FloatArray,
    bandwidths: FloatArray,
    origins: FloatArray,
    box_offsets: IntArray,
    polynomials: FloatArray,
) -> None:
    """Add log densities of (columns, rows) to `logs`, which is (classes, rows)."""

    def sum_directly(x: float, s: int, scale: float) -> float:
        first, last = offsets[s], offsets[s + 1] - 1
        low, high = first, last
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if values[middle] <= x else (low, middle)
        nearest = high if x >= values[high] or values[high] - x < x - values[low] else low
        z, total = (x - values[nearest]) * scale, weights[nearest]
        for step in (-1, 1):
            i, relative_density = nearest + step, 1.0
            while first <= i <= last and relative_density * totals[s] > _TOLERANCE * total / 2:
                gap = (values[nearest] - values[i]) * scale
                relative_density = math.exp(min(-gap * (z + gap / 2), 0.0))
                i, total = i + step, total + weights[i] * relative_density
        if abs(z) > _MAX_DISTANCE:
            z = _MAX_DISTANCE * (1 + math.log(abs(z) / _MAX_DISTANCE))
        return math.log(total) - math.log(totals[s]) - z * z / 2

    class_count, row_count = logs.shape
    mixture = np.empty(row_count)
    for j in range(len(columns)):
        column, start = columns[j], j * class_count
        column_weight, has_empty_class = 0.0, False
        for s in range(start, start + class_count):
            column_weight += totals[s]
            has_empty_class |= totals[s] == 0
        for i in range(row_count):
            mixture[i] = -np.inf
            if abs(column[i]) == np.inf:
                logs[0, i] = np.nan
        if bandwidths[start] == 0:
            continue
        for s in range(start, start + class_count):
            if totals[s] == 0:
                continue
            class_logs, origin = logs[s - start], origins[s]
            table = polynomials[box_offsets[s] : box_offsets[s + 1]]
            scale, log_weight = 1 / bandwidths[s], math.log(totals[s]) - math.log(column_weight)
            constant = math.log(scale / math.sqrt(2 * np.pi))
            for i in range(row_count):
                x = column[i]
                if x != x:
                    continue
                u = (x - origin) * scale
                if 0 <= u < len(table) and table[int(u), 0] > 0:
                    box, even, odd = int(u), 0.0, 0.0
                    t = u - box - 0.5
                    for k in range(_TERM_COUNT // 2):  # two independent Horner chains
                        even = even * (t * t) + table[box, _TERM_COUNT - 2 - 2 * k]
                        odd = odd * (t * t) + table[box, _TERM_COUNT - 1 - 2 * k]
                    log = constant + math.log(even + t * odd) - t * t / 2
                else:
                    log = constant + sum_directly(x, s, scale)
                class_logs[i] += log
                if has_empty_class:
                    mixture[i] = np.logaddexp(mixture[i], log_weight + log)
        for c in range(class_count):
            for i in range(row_count if totals[start + c] == 0 else 0):
                logs[c, i] += mixture[i] if column[i] == column[i] else 0.0
