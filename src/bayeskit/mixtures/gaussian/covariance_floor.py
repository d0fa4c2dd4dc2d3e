"""The lower bound on a component's covariance, and the most likely covariance above it."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads

RELATIVE_MARGIN = 1e-8
"""The fraction of a matrix's own diagonal that is added to its floor.

Rounding a matrix moves its smallest eigenvalue by 1e-16 of its diagonal, whatever the algorithm.
"""

MARGIN_ROUNDING_ERROR = 1e-13 / RELATIVE_MARGIN
"""A bound on the rounding error of a row's log-likelihood, under a matrix at its margin."""


def build_diagonal(variances: FloatArray) -> FloatArray:
    """Return diagonal matrices, with the last axis of `variances` on their diagonals."""
    return variances[..., None] * np.eye(variances.shape[-1])


def solve_eigenproblem(scatter: FloatArray, floor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ascending λ and column vectors v with Sv = λFv and vᵀFv = 1."""
    scales = floor.diagonal(axis1=-2, axis2=-1)[..., None] ** -0.5
    with limit_blas_threads():
        whitener = np.linalg.inv(np.linalg.cholesky(floor * scales * scales.mT)) * scales.mT
        eigenvalues, eigenvectors = np.linalg.eigh(whitener @ scatter @ whitener.mT)
        return eigenvalues, whitener.mT @ eigenvectors


def apply_floor(scatter: FloatArray, floor: FloatArray) -> FloatArray:
    """Return the most likely Σ ⪰ F, for which F^-½·Σ·F^-½ has no eigenvalue below 1."""
    eigenvalues, directions = solve_eigenproblem(scatter, floor)
    with limit_blas_threads():
        corrections = floor @ directions * np.sqrt(np.maximum(1 - eigenvalues, 0))[..., None, :]
        return scatter + corrections @ corrections.mT


def lower_floor(floor: FloatArray, direction: FloatArray, variance: float) -> FloatArray:
    """Return the greatest matrix below `floor` that has at most `variance` along `direction`."""
    projection = np.einsum("ij,j->i", floor, direction)
    floor_variance = (projection * direction).sum()
    if floor_variance <= variance:
        return floor
    reduction = (1 - variance / floor_variance) / floor_variance
    return floor - reduction * np.outer(projection, projection)


def compute_covariance_loss(covariances: FloatArray, scatter: FloatArray) -> FloatArray:
    """Return log|Σ| + tr(Σ⁻¹S), which the M step minimises."""
    deviations = np.sqrt(covariances.diagonal(axis1=-2, axis2=-1))[..., None]
    correlations = covariances / deviations / deviations.mT
    scaled_scatter = scatter / deviations / deviations.mT
    with limit_blas_threads():
        log_scale = 2 * np.log(deviations).sum(axis=(-2, -1))
        log_determinant = np.linalg.slogdet(correlations)[1] + log_scale
        return log_determinant + np.linalg.trace(np.linalg.solve(correlations, scaled_scatter))
