"""Standard errors and Wald intervals of a mixture's estimates, from its observed information."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import TooLarge, emit_warning

MAX_ESTIMATE_COUNT = 4_000
OTHER_ROWS_MESSAGE = t"X and sample_weight must be the rows and weights that were given to fit"

_Z_95 = NormalDist().inv_cdf(0.975)
# These two are fractions of the information that known classes would give.
_ZERO_INFORMATION = 1e-9
_MAX_FLAT_INFORMATION = 0.05  # what a flat direction may show, since EM stops short of the maximum
_MAX_FLAT_LOADING = 1e-6
_MAX_NEWTON_STEP = 0.5  # in standard errors; a 95% interval then still covers 92%


class Information(NamedTuple):
    """The derivatives of EM's objective, in coordinates that vary freely."""

    observed: FloatArray
    """The negative Hessian."""
    score_products: FloatArray
    """Σ w·s·sᵀ over the rows' scores s, or Σ w²·s·sᵀ for sampling weights."""
    gradient: FloatArray
    scales: FloatArray
    """The diagonal that `observed` would have if the classes were known."""


def check_estimate_count(count: int) -> None:
    """Raise `TooLarge` if a model has more than `MAX_ESTIMATE_COUNT` estimates."""
    if count > MAX_ESTIMATE_COUNT:
        raise TooLarge(
            t"standard errors are computed for up to {MAX_ESTIMATE_COUNT:,} estimates, and this "
            t"model has {count:,}: fit fewer clusters, columns or states"
        )


def warn_of_fractional_weights() -> None:
    """Warn that the weights may be sampling weights."""
    emit_warning(
        "the standard errors take each weight as a count of rows, but some are not integers. "
        "For sampling weights, pass robust=True (--robust)"
    )


def sum_products(vectors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return Σ w·v·vᵀ over the rows v of `vectors`."""
    scaled = vectors * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def add_standard_errors(
    estimates: pl.DataFrame,
    information: Information,
    jacobian: FloatArray,
    is_boundary: BoolArray,
    *,
    robust: bool,
) -> pl.DataFrame:
    """Append the columns `standard_error`, `low`, `high` and `note`.

    Parameters
    ----------
    estimates : DataFrame
        It has the columns `parameter` and `estimate`.
    information : Information
    jacobian : array of shape (estimates, coordinates)
    is_boundary : array of shape (estimates,)
        Marks the estimates that are treated as fixed.
    robust : bool
        Whether to use the sandwich estimator.
    """
    with limit_blas_threads():
        errors, steps, is_unidentified = _propagate_errors(information, jacobian, robust=robust)
    notes = np.select([is_boundary, is_unidentified], ["boundary", "unidentified"], "")
    if count := int((notes == "unidentified").sum()):
        emit_warning(
            t"{count:,} estimates have no standard error, since the rows do not identify them or "
            t"EM stopped short of a maximum. Fit fewer clusters, or lower tol"
        )
    elif (step := steps[notes == ""].max(initial=0)) > _MAX_NEWTON_STEP:
        emit_warning(
            t"EM stopped {step:.1f} standard errors from the maximum, so the intervals are "
            t"misplaced. Fit again with tol=1e-9 and max_iter=5000"
        )
    errors_or_nulls = pl.Series(np.where(notes == "", errors, np.nan), nan_to_null=True)
    return estimates.with_columns(standard_error=errors_or_nulls).with_columns(
        low=_build_bound(-_Z_95), high=_build_bound(_Z_95), note=pl.Series(notes).replace("", None)
    )


def _propagate_errors(
    information: Information, jacobian: FloatArray, *, robust: bool
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Apply the delta method.

    Returns each estimate's standard error, its Newton step in those units, and whether it is
    unidentified.
    """
    scales = 1 / np.sqrt(np.maximum(information.scales, _ZERO_INFORMATION))
    observed, score_products = (matrix * np.outer(scales, scales) for matrix in information[:2])
    factor, undetermined = _factorize_covariance(observed, score_products)

    # Each gradient is scaled to a largest entry of 1, so that no column's units can overflow.
    units = abs(jacobian := jacobian * scales).max(axis=1, initial=0)
    gradients = jacobian / np.where(units > 0, units, 1)[:, None]
    whitened = gradients @ factor
    weighted = whitened @ (factor.T @ score_products @ factor) if robust else whitened
    errors = np.sqrt(np.maximum(np.vecdot(weighted, whitened), 0))
    steps = abs(whitened @ (information.gradient * scales @ factor))
    loadings = np.linalg.norm(gradients @ undetermined, axis=1)
    return units * errors, steps / np.where(errors > 0, errors, 1), loadings > _MAX_FLAT_LOADING


def _factorize_covariance(
    observed: FloatArray, score_products: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return R with R·Rᵀ = `observed`⁻¹ where that exists, and a basis of the other directions."""
    try:  # many items separate the classes well, and this takes a tenth of the time of `eigh`
        np.linalg.cholesky(observed - _MAX_FLAT_INFORMATION * np.eye(len(observed)))
    except np.linalg.LinAlgError:
        flat = _find_flat_directions(observed, score_products)
        eigenvalues, vectors = np.linalg.eigh(observed + flat @ flat.T)
        is_concave = eigenvalues > _ZERO_INFORMATION
        factor = vectors[:, is_concave] / np.sqrt(eigenvalues[is_concave])
        return factor, np.c_[flat, vectors[:, ~is_concave]]
    return np.linalg.inv(np.linalg.cholesky(observed, upper=True)), observed[:, :0]


def _find_flat_directions(observed: FloatArray, score_products: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the directions in which the model is not identified.

    No row's likelihood changes in them, whether or not EM has converged. That also holds for some
    other directions if the rows are fewer than the parameters, but those have curvature.
    """
    eigenvalues, vectors = np.linalg.eigh(score_products)
    null_space = vectors[:, eigenvalues <= 1e-12 * eigenvalues.max(initial=0)]
    curvatures, rotation = np.linalg.eigh(null_space.T @ observed @ null_space)
    return null_space @ rotation[:, curvatures < _MAX_FLAT_INFORMATION]


def _build_bound(z: float) -> pl.Expr:
    """Return an end of the Wald interval, on the scale where the estimate is unconstrained."""
    parameter, estimate = pl.col("parameter"), pl.col("estimate")
    margin = z * pl.col("standard_error")
    odds_against = (1 - estimate) / estimate * (-margin / (estimate * (1 - estimate))).exp()
    return (
        pl.when(parameter.is_in(["mean", "covariance"]) | (margin == 0))
        .then(estimate + margin)
        .when(parameter == "variance")
        .then(estimate * (margin / estimate).exp())
        .otherwise(1 / (1 + odds_against))
    )
