"""Distinguishing a thin component, as where y = x + small noise, from a collapsing one.

A thin component has many rows, which are spread like noise in its thin direction. A collapsing one
has few rows, or most of its weight exactly at its mean. The floor is lowered only for the former.
It is common to all components and never rises, so the likelihood cannot fall.
"""

from functools import partial, reduce
from operator import add

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.mixtures.gaussian.components import GaussianComponents
from bayeskit.mixtures.gaussian.covariance_floor import (
    build_diagonal,
    lower_floor,
    solve_eigenproblem,
)
from bayeskit.mixtures.gaussian.dataset import NumericChunk, WeightedDataset
from bayeskit.mixtures.gaussian.expectation import ExpectedStatistics
from bayeskit.mixtures.rounding import compute_variance_floors
from bayeskit.mixtures.scoring import compute_bic, map_blocks

_MIN_NOISE_VARIANCE = 1e-5  # relative to the margin; less is the rounding of an exact relation
_MIN_DEVIATION_RATIO = 1 / 3  # E|z| / √E[z²]: 0.8 for normal noise, √p if a fraction p is nonzero
_MAX_PRECISION_GROWTH = 10
_MAX_PRECISION_GROWTH_IF_MISSING = 2
_MIN_ROWS_PER_PARAMETER = 5
_FLOOR_REDUCTION = 4  # the floor is lowered to a measured variance divided by this


def is_collapsing(
    before: GaussianComponents, after: GaussianComponents, gain: float, dataset: WeightedDataset
) -> bool:
    """Return whether further steps have sharply narrowed a component that has few rows.

    With missing values, the likelihood of such a component may have no maximum. Without them, it
    has spurious maxima, where a few rows happen to be close. Those are ruled out in a large table
    if `gain`, the steps' increase in log-likelihood, exceeds the model's BIC penalty.
    """
    row_count, max_growth = dataset.total_weight, _MAX_PRECISION_GROWTH
    is_large = row_count > 2 * _MIN_ROWS_PER_PARAMETER * after.parameter_count
    if dataset.has_missing_values:
        max_growth = _MAX_PRECISION_GROWTH_IF_MISSING
    elif is_large and compute_bic(after.parameter_count, gain, row_count) < 0:
        return False
    old, new = (components.compute_precisions()[0] for components in (before, after))
    if after.has_matrices:
        old, new = (precisions.diagonal(axis1=-2, axis2=-1) for precisions in (old, new))
    weights = np.ones(1) if after.covariance_type == "tied" else after.weights
    has_narrowed = (new > max_growth * old).reshape(len(weights), -1).any(axis=1)
    min_row_count = _MIN_ROWS_PER_PARAMETER * after.parameter_count / len(weights)
    return bool((has_narrowed & (weights * row_count < min_row_count)).any())


def relax_floor(
    floor: FloatArray,
    scatter: FloatArray,
    margins: FloatArray,
    dataset: WeightedDataset,
    statistics: ExpectedStatistics,
) -> FloatArray:
    """Return `floor`, lowered in the directions in which a component is thin and not collapsing.

    `scatter` holds the unconstrained covariances of `statistics`. A pass over the rows is made only
    if some direction is thin.
    """
    width, is_tied = len(floor), statistics.components.covariance_type == "tied"
    margins = margins.reshape(-1, width)
    variances, directions = solve_eigenproblem(
        scatter.reshape(-1, width, width), floor + build_diagonal(margins)
    )
    margin_variances = np.einsum("cj,cjk->ck", margins, directions**2)
    weights = statistics.weights.sum(keepdims=True) if is_tied else statistics.weights
    row_counts = weights * max(dataset.row_count / dataset.total_weight, 1)
    # A sample from the floor's own normal is this thin once in 90 (Davidson and Szarek, 2001).
    thresholds = np.maximum(1 - (width**0.5 + 3) / np.sqrt(np.maximum(row_counts, 1)), 0) ** 2
    is_thin = (variances < thresholds[:, None]) & (margin_variances < 0.5)
    is_thin &= variances > _MIN_NOISE_VARIANCE * margin_variances
    if dataset.rounding_steps.any():
        is_thin &= _is_resolved(scatter, variances, directions, dataset.rounding_steps)
    if not is_thin.any():
        return floor

    matrix_indices, direction_indices = np.nonzero(is_thin)
    directions = directions[matrix_indices, :, direction_indices]
    margin_variances = margin_variances[is_thin]
    has_direction = is_tied | (np.arange(len(statistics.weights))[:, None] == matrix_indices)
    sum_chunk = partial(
        _sum_projections, statistics.components, statistics.means, directions, has_direction
    )
    totals, absolute_sums, square_sums = dataset.chunks.map_reduce(
        sum_chunk, add, "Computing statistics"
    )
    is_noise = absolute_sums**2 > _MIN_DEVIATION_RATIO**2 * totals * square_sums
    is_noise &= square_sums > _MIN_NOISE_VARIANCE * margin_variances * totals
    for index in np.flatnonzero(is_noise):
        variance = max(square_sums[index] / totals[index], margin_variances[index])
        floor = lower_floor(floor, directions[index], variance / _FLOOR_REDUCTION)
    return floor


def _is_resolved(
    scatter: FloatArray, variances: FloatArray, directions: FloatArray, steps: FloatArray
) -> BoolArray:
    """Return which directions have a variance that is not an artefact of rounding.

    That holds if it exceeds the rounding floor, or if finer columns cancel the coarse ones.
    """
    rounding_variances = compute_variance_floors(steps)[:, None] * directions**2
    fine_parts = np.where(_FLOOR_REDUCTION * rounding_variances < variances[:, None], directions, 0)
    with limit_blas_threads():
        fine_variances = (fine_parts * (scatter @ fine_parts)).sum(axis=1)
    return (rounding_variances.sum(axis=1) < variances) | (
        fine_variances > _FLOOR_REDUCTION * variances
    )


def _sum_projections(
    components: GaussianComponents,
    means: FloatArray,
    directions: FloatArray,
    has_direction: BoolArray,
    chunk: NumericChunk,
) -> FloatArray:
    """Return Σw, Σw·|z| and Σw·z² for the projections z on each direction.

    `has_direction`, as (components, directions), selects the components whose rows count.
    """

    def sum_block(rows: slice) -> FloatArray:
        sums, numbers = np.zeros((3, len(directions))), chunk.numbers[rows]
        weights = components.compute_posterior(numbers).responsibilities * chunk.weights[rows]
        for c in np.flatnonzero(has_direction.any(axis=1)).tolist():
            imputed = numbers
            if chunk.has_missing_values:
                imputed, _ = components.compute_conditional_moments(numbers, c, weights[c])
            centred = np.nan_to_num(imputed - means[c])
            distances = abs(np.einsum("ij,kj->ik", centred, directions[has_direction[c]]))
            sums[:, has_direction[c]] += [
                np.einsum("i,ik->k", weights[c], distances**power) for power in range(3)
            ]
        return sums

    row_width = sum(means.shape) + len(directions)
    return reduce(
        np.add, map_blocks(sum_block, len(chunk.numbers), row_width, "Computing statistics")
    )
