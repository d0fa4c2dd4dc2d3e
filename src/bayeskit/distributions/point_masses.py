"""Values that so many rows share that they have a probability, and not a density."""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.stats.sketch_points import SketchPoints
from bayeskit.stats.sketches import MIN_FREQUENT_FRACTION, ValueSketches
from bayeskit.stats.smoothing import compute_log

_MIN_CLASS_FRACTION = 0.02
_MIN_WEIGHT_RATIO = 8  # to the upper quartile of the neighbouring values' weights
_MIN_ROW_COUNT = 5  # so that one row with a large survey weight is not a point mass
_NEIGHBOUR_COUNT = 16
_MAX_LATTICE_SIZE = 8
_HEAVY_VALUE_COUNT = 64  # far fewer than a sketch keeps, so that chunking hardly affects them
_TOLERANCE = 1e-9  # relative, so that rounding in sums of weights decides nothing


class PointMasses(NamedTuple):
    """The point masses of one column, which all classes share."""

    values: FloatArray
    """Ascending."""
    log_probabilities: FloatArray
    """(classes, values + 2): of each value, then of any other number, then 0 for a missing one."""

    def find_indices(self, numbers: FloatArray) -> IntArray:
        """Return the index of each number along the last axis of `log_probabilities`."""
        indices = np.searchsorted(self.values[:-1], numbers)
        other = len(self.values) + np.isnan(numbers)
        return np.where(self.values[indices] == numbers, indices, other)


def split_point_masses(
    sketches: ValueSketches, alpha: float
) -> tuple[dict[int, PointMasses], SketchPoints]:
    """Return the point masses by index of sketched column, and the sketches without them.

    P(v | c) = (N_vc + α·P(v)) / (N_c + α), where P(v) is the fraction of v over all classes.
    """
    points, frequent, class_count = sketches.points, sketches.frequent_points, sketches.shape[1]
    totals, masses = points.sum_weights(), {}
    remaining = points._replace(values=points.values.copy(), weights=points.weights.copy())
    for column in _find_candidate_columns(points, frequent, totals, class_count).tolist():
        indices = range(column * class_count, (column + 1) * class_count)
        values = _detect_masses(sketches, totals, indices)
        if len(values):
            values = values[_count_rows(sketches, indices, values) >= _MIN_ROW_COUNT]
        if len(values):
            counts = [
                _subtract_masses(remaining, s, values, *sketches.get_exact_values(s))
                for s in indices
            ]
            others = [remaining.get_sketch(s)[1].sum() for s in indices]
            masses[column] = _estimate_masses(values, np.column_stack([counts, others]), alpha)
    return masses, remaining.select_points(remaining.weights > 0) if masses else points


def _find_candidate_columns(
    points: SketchPoints, frequent: SketchPoints, totals: FloatArray, class_count: int
) -> IntArray:
    """Return the columns in which some value is tied, and has _MIN_CLASS_FRACTION of a class."""
    indices = points.get_sketch_indices()
    min_weights = np.full(len(totals) // class_count, np.inf)
    np.minimum.at(min_weights, indices // class_count, points.weights)
    is_large = points.weights >= _MIN_CLASS_FRACTION * (1 - _TOLERANCE) * totals[indices]
    is_large &= points.weights > min_weights[indices // class_count]
    exact = indices[is_large & (points.widths[indices] == 0)]
    return np.unique(np.append(exact, frequent.get_sketch_indices()) // class_count)


def _detect_masses(sketches: ValueSketches, totals: FloatArray, indices: range) -> FloatArray:
    """Return the values that outweigh their neighbours in one column, with the classes pooled.

    In rounded data the neighbours are tied as often, so no value qualifies.
    """
    points, parts = sketches.points, []
    for s in indices:
        values, weights = points.get_sketch(s)
        if points.widths[s]:
            values, weights = _estimate_value_weights(sketches, s, totals[s])
        parts.append((values, weights, weights / totals[s]))
    values, weights, fractions = map(np.concatenate, zip(*parts, strict=True))
    distinct, codes = np.unique(values, return_inverse=True)
    pooled = np.bincount(codes, weights)
    if pooled.max() < _MIN_WEIGHT_RATIO * (1 - _TOLERANCE) * pooled.min() or _is_lattice(distinct):
        return distinct[:0]

    candidates = np.unique(codes[fractions >= _MIN_CLASS_FRACTION * (1 - _TOLERANCE)])
    count = min(_NEIGHBOUR_COUNT, len(distinct) - 1)
    starts = np.clip(candidates - _NEIGHBOUR_COUNT // 2, 0, len(distinct) - 1 - count)
    neighbours = starts[:, None] + np.arange(count)
    neighbours += neighbours >= candidates[:, None]
    baseline = np.quantile(pooled[neighbours], 0.75, axis=1, method="lower")
    is_mass = pooled[candidates] >= _MIN_WEIGHT_RATIO * (1 - _TOLERANCE) * baseline
    return distinct[candidates[is_mass]]


def _estimate_value_weights(
    sketches: ValueSketches, index: int, total: float
) -> tuple[FloatArray, FloatArray]:
    """Return the heaviest values of a sketch on a grid, and its centroids in place of the others.

    A centroid sums many values, so its weight is capped at a bound on the weight of each.
    """
    values, weights = sketches.points.get_sketch(index)
    exact_values, exact_weights = sketches.get_exact_values(index)
    bounds = np.sort(exact_weights)[:-_HEAVY_VALUE_COUNT]
    cap = min(bounds[-1] if len(bounds) else np.inf, MIN_FREQUENT_FRACTION * total)
    is_heavy = exact_weights > cap
    is_centroid = ~np.isin(values, exact_values[is_heavy])
    return (
        np.append(values[is_centroid], exact_values[is_heavy]),
        np.append(np.minimum(weights[is_centroid], cap), exact_weights[is_heavy]),
    )


def _count_rows(sketches: ValueSketches, indices: range, values: FloatArray) -> FloatArray:
    """Return the number of rows that hold each of `values`, over the sketches at `indices`."""
    tables = map(sketches.get_row_counts, indices)
    exact_values, row_counts = map(np.concatenate, zip(*tables, strict=True))
    return (values[:, None] == exact_values) @ row_counts


def _is_lattice(values: FloatArray) -> bool:
    """Return whether the values are few and evenly spaced, which the minimum bandwidth handles."""
    gaps = np.diff(values)
    return len(values) <= _MAX_LATTICE_SIZE and bool(gaps.max() < 1.01 * gaps.min())


def _subtract_masses(
    points: SketchPoints,
    index: int,
    masses: FloatArray,
    exact_values: FloatArray,
    exact_weights: FloatArray,
) -> FloatArray:
    """Remove some values from one sketch in place, and return the weight that each had."""
    (values, weights), width = points.get_sketch(index), points.widths[index]
    counts = np.zeros(len(masses))
    _, mass_indices, exact_indices = np.intersect1d(masses, exact_values, return_indices=True)
    counts[mass_indices] = exact_weights[exact_indices]
    for mass, count in zip(masses[mass_indices], counts[mass_indices], strict=True):
        lower = mass - mass % width if width else mass
        cell = min(np.searchsorted(values, lower), len(values) - 1)
        if (weight := weights[cell] - count) > _TOLERANCE * weights[cell]:
            centroid = values[cell] + (values[cell] - mass) * (count / weight)
            values[cell], weights[cell] = np.clip(centroid, lower, lower + width), weight
        else:
            weights[cell] = 0
    return counts


def _estimate_masses(values: FloatArray, counts: FloatArray, alpha: float) -> PointMasses:
    """Smooth `counts` as (classes, values + 1), whose last column counts all other numbers."""
    prior_weights = np.where(counts.any(axis=1), alpha, 1)[:, None]
    smoothed = counts + prior_weights * counts.sum(axis=0) / counts.sum()
    logs = compute_log(smoothed / smoothed.sum(axis=1, keepdims=True))
    return PointMasses(values, np.column_stack([logs, np.zeros(len(logs))]))
