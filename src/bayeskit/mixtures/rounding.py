"""Columns whose values are rounded to a step, and the likelihood of such values.

A normal density grows without bound as it narrows onto one repeated value, although that value
stands for an interval whose probability is at most 1. EM therefore bounds each variance from below,
and model selection normalises each density over the column's grid.
"""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray

_MAX_DISTINCT_COUNT = 2_048  # with more, the floor of `ClusterScale` already exceeds the step
_PROBE_ROW_COUNT = 512  # so many rows without a repeat imply far more distinct values than that
_GRID_TOLERANCE = 0.06  # in steps, since converted units are often rounded a second time
_MIN_ON_GRID_FRACTION = 0.75
_MAX_NARROW_DEVIATION = 1.1  # in steps; a wider density sums to 1 within 1e-10
_GRID_RADIUS = 8
_MIN_LEVEL_FRACTION = 0.2  # a rounded normal with this much on both sides has further values


class Histogram(NamedTuple):
    """The distinct values of a column in ascending order, and the row count of each."""

    values: FloatArray
    counts: FloatArray


type Histograms = dict[int, Histogram]
"""By column index. A column with too many distinct values is absent."""


def count_values(numbers: FloatArray, weights: FloatArray) -> Histograms:
    """Count the values of (rows, columns). A row of weight 2 counts twice, and a light row once."""
    row_counts, histograms = np.maximum(weights, 1), {}
    is_unweighted = (row_counts == 1).all()
    probe = np.sort(numbers[:_PROBE_ROW_COUNT].T.copy())
    may_repeat = (probe[:, 1:] > probe[:, :-1]).sum(axis=1) + 1 < _PROBE_ROW_COUNT
    for index in np.flatnonzero(may_repeat | (row_counts[:_PROBE_ROW_COUNT] >= 2).any()).tolist():
        column = numbers[:, index]
        if len(np.unique(column[: 2 * _MAX_DISTINCT_COUNT])) > _MAX_DISTINCT_COUNT + 1:
            continue
        if is_unweighted:
            values, counts = np.unique(column, return_counts=True)
            histogram = Histogram(values, counts.astype(float))
        else:
            histogram = _build_histogram(column, row_counts)
        is_observed = ~np.isnan(histogram.values)
        if is_observed.sum() <= _MAX_DISTINCT_COUNT:
            histograms[index] = Histogram(*(part[is_observed] for part in histogram))
    return histograms


def merge_histograms(first: Histograms, second: Histograms) -> Histograms:
    """Return the histograms of two chunks together."""
    merged = {
        index: _build_histogram(*np.hstack([first[index], second[index]]))
        for index in first.keys() & second.keys()
    }
    return {index: h for index, h in merged.items() if len(h.values) <= _MAX_DISTINCT_COUNT}


def estimate_steps(histograms: Histograms, column_count: int) -> FloatArray:
    """Return each column's rounding step, or 0 unless its values repeat on an even grid."""
    steps = np.zeros(column_count)
    for index, histogram in histograms.items():
        if len(histogram.values) > 2 and histogram.counts.max() >= 2:
            steps[index] = _estimate_step(_merge_near_duplicates(histogram))
    return steps


def compute_variance_floors(steps: FloatArray) -> FloatArray:
    """Return h²/2π, the variance at which the peak density times the step h is 1."""
    return steps**2 / (2 * np.pi)


def compute_log_normalizers(
    numbers: FloatArray, steps: FloatArray, means: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return log Π_j Σ_k h_j·N(x_j + k·h_j; μ_j, σ²_j) over the rounded, observed columns j.

    Dividing a density by this product makes the probabilities of the grid's values sum to 1.

    Parameters
    ----------
    numbers : array of shape (rows, columns)
        The values x, with NaN where one is missing.
    steps : array of shape (columns,)
        The steps h, with 0 for a column that is not rounded.
    means, variances : arrays of shape (components, columns)

    Returns
    -------
    array of shape (rows, components)
    """
    totals, is_narrow = np.zeros((len(numbers), len(means))), find_narrow(steps, variances)
    for index in np.flatnonzero(is_narrow.any(axis=0)):
        values, inverse = np.unique(numbers[:, index], return_inverse=True)
        for component in np.flatnonzero(is_narrow[:, index]):
            offsets = (values - means[component, index]) / steps[index]
            logs = compute_log_grid_sums(offsets, variances[component, index] / steps[index] ** 2)
            totals[:, component] += np.nan_to_num(logs)[inverse]
    return totals


def find_narrow(steps: FloatArray, variances: FloatArray) -> BoolArray:
    """Return which variances are so small that their densities need normalising."""
    return (variances > 0) & (variances < (_MAX_NARROW_DEVIATION * steps) ** 2)


@np.errstate(invalid="ignore")
def compute_log_grid_sums(offsets: FloatArray, variances: FloatArray) -> FloatArray:
    """Return log Σ_k N(offset + k; 0, variance) over the integers k, for narrow densities."""
    grid = np.arange(-_GRID_RADIUS, _GRID_RADIUS + 1)
    distances = (offsets - np.round(offsets))[..., None] + grid
    exponents = -(distances**2) / (2 * variances[..., None])
    return np.logaddexp.reduce(exponents, axis=-1) - np.log(2 * np.pi * variances) / 2


def _build_histogram(values: FloatArray, counts: FloatArray) -> Histogram:
    distinct_values, inverse = np.unique(values, return_inverse=True)
    return Histogram(distinct_values, np.asarray(np.bincount(inverse, counts), float))


def _merge_near_duplicates(histogram: Histogram) -> Histogram:
    """Merge values that differ only by floating-point error, such as 0.1 + 0.2 and 0.3."""
    values, counts = histogram
    tolerance = max(1e-11 * np.ptp(values), 8 * np.spacing(abs(values).max()))
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > tolerance)
    return Histogram(values[starts], np.add.reduceat(counts, starts))


def _estimate_step(histogram: Histogram) -> float:
    """Fit a grid to the repeated values, which ignores unrounded ones, or else to all values."""
    if _has_three_levels(histogram):
        return 0
    is_repeated = histogram.counts >= 2
    step = _fit_grid(Histogram(*(part[is_repeated] for part in histogram)), histogram)
    if not step and 2 * histogram.counts[is_repeated].sum() >= histogram.counts.sum():
        return _fit_grid(histogram, histogram)
    return step


def _has_three_levels(histogram: Histogram) -> bool:
    """Return whether there are just three values, without the tails that rounding would leave."""
    counts = histogram.counts
    return len(counts) == 3 and min(counts[0], counts[-1]) >= _MIN_LEVEL_FRACTION * counts.sum()


def _fit_grid(anchors: Histogram, histogram: Histogram) -> float:
    """Return the median gap between `anchors`, or 0 unless `histogram` lies on that grid."""
    if len(anchors.values) < 3:
        return 0
    gaps = np.diff(anchors.values)
    gap_weights = np.minimum(anchors.counts[:-1], anchors.counts[1:])
    median_gap = np.quantile(gaps, 0.5, weights=gap_weights, method="inverted_cdf")
    is_single_step = abs(gaps / median_gap - 1) <= _GRID_TOLERANCE
    if is_single_step.sum() < 2:
        return 0
    step = float(np.average(gaps[is_single_step], weights=gap_weights[is_single_step]))
    # Each value is compared with the anchors on both sides, so the error of `step` cannot add up.
    below = anchors.values.searchsorted(histogram.values, "left") - 1
    above = anchors.values.searchsorted(histogram.values, "right")
    neighbours = np.r_[anchors.values, np.nan][[below, above]]
    multiples = (histogram.values - neighbours) / step
    is_on_grid = (abs(multiples - multiples.round()) <= _GRID_TOLERANCE) & (abs(multiples) > 0.5)
    on_grid_fraction = np.average(is_on_grid.any(axis=0), weights=histogram.counts)
    return step if on_grid_fraction >= _MIN_ON_GRID_FRACTION else 0
