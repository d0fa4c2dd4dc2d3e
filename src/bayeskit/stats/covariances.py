"""Regularised covariances, positive definite despite few rows, missing values or collinearity."""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.jit import kernel
from bayeskit.stats.comoments import Comoments
from bayeskit.stats.smoothing import (
    VARIANCE_FLOOR,
    cap_prior_scatter,
    compute_variance_floor,
    estimate_normals,
)

_MIN_DENOMINATOR = np.finfo(float).tiny


class GaussianParameters(NamedTuple):
    """A multivariate normal distribution for each class.

    Attributes
    ----------
    means, variances : arrays of shape (classes, columns)
        A constant column's variances are zero.
    correlations : array of shape (classes or 1, columns, columns)
        Positive definite matrices.
    """

    means: FloatArray
    variances: FloatArray
    correlations: FloatArray

    def compute_covariances(self) -> FloatArray:
        """Return the covariances as (classes, columns, columns)."""
        deviations = np.sqrt(self.variances)
        return self.correlations * deviations[:, :, None] * deviations[:, None]


def estimate_gaussians(moments: Comoments, prior: float, *, tied: bool) -> GaussianParameters:
    """Estimate Σ = (S + ν·diag S/N) / (N + ν) if `tied`, and else Σ_c = (S_c + ν·Σ) / (N_c + ν).

    S_c is a class's scatter matrix, S their sum, and ν is `prior`. Each entry comes from the rows
    in which both of its columns are observed, and N counts the rows in which a column is.
    """
    means, variances = estimate_normals(moments, 0, prior)
    weights, scatter = moments.weight_sums, moments.compute_scatter()
    pair_scatter, pair_weights = moments.compute_pair_scatter(), moments.compute_pair_weights()
    has_missing_values = moments.missing_weight_sums.any(axis=(1, 2))

    total_weights = weights.sum(axis=0, keepdims=True)
    pooled_variances = _divide_or_zero(scatter.sum(axis=0, keepdims=True), total_weights)
    pooled_correlations = _compute_correlations(
        pair_scatter.sum(axis=0, keepdims=True),
        pair_weights.sum(axis=0, keepdims=True),
        pooled_variances,
        has_missing_values.any(keepdims=True),
    )
    shrinkage = (1 - VARIANCE_FLOOR) * _divide_or_zero(total_weights, total_weights + prior)
    if tied:
        floor = compute_variance_floor(pooled_variances, moments.compute_overall_moments()[1])
        variances = np.broadcast_to(np.maximum(pooled_variances, floor), means.shape)
        correlations = _combine_correlations((pooled_correlations, shrinkage))
        return GaussianParameters(means, variances, correlations)

    class_correlations = _compute_correlations(
        pair_scatter, pair_weights, _divide_or_zero(scatter, weights), has_missing_values
    )
    prior_scatter = cap_prior_scatter(prior * pooled_variances, scatter, weights)
    inverse_totals = _divide_or_zero(1.0, scatter + prior_scatter)
    correlations = _combine_correlations(
        (class_correlations, (1 - VARIANCE_FLOOR) * scatter * inverse_totals),
        (pooled_correlations, shrinkage * prior_scatter * inverse_totals),
    )
    return GaussianParameters(means, variances, correlations)


def _compute_correlations(
    scatter: FloatArray, weights: FloatArray, variances: FloatArray, has_missing_values: Array
) -> FloatArray:
    """Return symmetric correlation matrices, from lower triangles of `scatter`."""
    covariances = scatter * _divide_or_zero(1.0, weights)
    matrices = _combine_correlations((covariances, _divide_or_zero(1.0, variances)))
    if has_missing_values.any():
        matrices[has_missing_values] = _clip_eigenvalues(matrices[has_missing_values].clip(-1, 1))
    return matrices


def _clip_eigenvalues(matrices: FloatArray) -> FloatArray:
    """Raise all eigenvalues to at least e, where −e is the smallest, and restore a unit diagonal.

    Pairwise correlations from different rows may be inconsistent. An eigenvalue of −e shows errors
    of size e, and clipping it at zero would claim an exact relation between the columns.
    """
    with limit_blas_threads():
        eigenvalues, eigenvectors = np.linalg.eigh(matrices)
        factors = eigenvectors * np.sqrt(np.maximum(eigenvalues, -eigenvalues[:, :1]))[:, None]
        factors /= np.linalg.norm(factors, axis=2, keepdims=True)
        return factors @ factors.mT


def _combine_correlations(*terms: tuple[FloatArray, FloatArray]) -> FloatArray:
    """Return Σ √(s_i·s_j)·M_ij over the terms (M, s), with ones on the diagonal.

    That is the correlation of a sum of terms that hold the fractions s of each column's variance.
    """
    matrix_count, width = terms[0][1].shape
    total = np.zeros((matrix_count, width, width))
    for matrices, fractions in terms:
        _add_scaled(total, matrices, np.sqrt(fractions))
    return total


@kernel()
def _add_scaled(total: FloatArray, matrices: FloatArray, scales: FloatArray) -> None:
    """Read only the lower triangles of `matrices`, and broadcast a single one to all classes."""
    for c in range(len(total)):
        target, source, scale = total[c], matrices[c % len(matrices)], scales[c]
        for i in range(len(target)):
            target[i, i] = 1
            for j in range(i):
                target[i, j] = target[j, i] = target[i, j] + source[i, j] * scale[i] * scale[j]


def _divide_or_zero(numerator: FloatArray | float, denominator: FloatArray) -> FloatArray:
    """Return 0 where the denominator is zero or subnormal."""
    return numerator / np.where(denominator > _MIN_DENOMINATOR, denominator, np.inf)
