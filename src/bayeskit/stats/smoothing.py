"""Smoothed estimates from sufficient statistics, defined even for zero counts and variances."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.stats.moments import Moments

VARIANCE_FLOOR = 1e-9
"""The minimum variance of a class, as a fraction of its column's pooled variance."""

_CHUNK_CELLS = 1 << 16  # a larger table is estimated in chunks, since the work takes four copies


def estimate_lidstone(
    counts: FloatArray, totals: FloatArray | float, sizes: IntArray | int, alpha: float
) -> FloatArray:
    """Return (N_x + α) / (N + Sα). Where that is 0/0, return its limit as α → 0, which is 1/S."""
    alphas = alpha if alpha > 0 else np.where(np.asarray(totals) > 0, 0.0, 1.0)
    return (counts + alphas) / (totals + np.maximum(sizes, 1) * alphas)


def estimate_log_multinomial(totals: FloatArray, alpha: float) -> FloatArray:
    """Return log((N_cj + α) / (N_c + Vα)), from `totals` of shape (classes, V)."""
    return compute_log_lidstone(totals, totals.sum(axis=1, keepdims=True), totals.shape[1], alpha)


def compute_log_lidstone(
    counts: FloatArray, totals: FloatArray, size: int, alpha: float
) -> FloatArray:
    """Return the logarithm of `estimate_lidstone`, without allocating a second array."""
    probabilities = estimate_lidstone(counts, totals, size, alpha)
    with np.errstate(divide="ignore"):
        return np.log(probabilities, out=probabilities)


def estimate_conditionals(
    counts: FloatArray, offsets: IntArray, alpha: float, held_out: float = 0
) -> FloatArray:
    """Return P(state | the other axes), from counts whose last axis is laid out by `offsets`.

    Only the rows in which a column is observed count. Its missing value gets 1, the sum over its
    states. Each state's estimate leaves out a weight of `held_out` from that state's rows.
    """
    if len(offsets) == 1:
        return counts.copy()
    if counts.ndim == 1 or (step := 1 + _CHUNK_CELLS // counts[:1].size) >= len(counts):
        return _normalize_counts(counts, offsets, alpha, held_out)
    probabilities = np.empty(counts.shape)
    for start in range(0, len(counts), step):
        chunk = slice(start, start + step)
        probabilities[chunk] = _normalize_counts(counts[chunk], offsets, alpha, held_out)
    return probabilities


def _normalize_counts(
    counts: FloatArray, offsets: IntArray, alpha: float, held_out: float
) -> FloatArray:
    widths, missing_indices = np.diff(offsets), offsets[1:] - 1
    observed = counts.copy()
    observed[..., missing_indices] = 0
    totals = np.repeat(np.add.reduceat(observed, offsets[:-1], axis=-1), widths, axis=-1)
    if held_out:
        observed, totals = _subtract_weight(observed, held_out), _subtract_weight(totals, held_out)
    probabilities = estimate_lidstone(observed, totals, np.repeat(widths - 1, widths), alpha)
    probabilities[..., missing_indices] = 1
    return probabilities


def _subtract_weight(counts: FloatArray, weight: float) -> FloatArray:
    """Subtract `weight`, with exactly 0 where the result is negative or a rounding error."""
    return np.where(counts > weight * (1 + 1e-9), counts - weight, 0)


def compute_log(probabilities: FloatArray) -> FloatArray:
    """Return natural logarithms, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def estimate_normals(
    moments: Moments, ddof: float, var_prior: float
) -> tuple[FloatArray, FloatArray]:
    """Return means and variances as (classes, columns). A constant column's variances are zero.

    σ²_c = (Σ(x − μ_c)² + ν·s²) / (N_c − ddof + ν), where s² is the variance pooled within the
    classes and ν is `var_prior`. A class with no value takes the whole column's mean and variance.
    """
    overall_means, overall_variances = moments.compute_overall_moments()
    scatter = moments.compute_scatter()
    degrees_of_freedom = np.maximum(moments.weight_sums - ddof, 0)
    pooled = _divide_or(scatter.sum(axis=0), degrees_of_freedom.sum(axis=0), overall_variances)
    prior_scatter = cap_prior_scatter(var_prior * pooled, scatter, moments.weight_sums)
    variances = _divide_or(scatter + prior_scatter, degrees_of_freedom + var_prior, pooled)
    variances = np.maximum(variances, compute_variance_floor(pooled, overall_variances))
    has_values = moments.weight_sums > 0
    return (
        np.where(has_values, moments.compute_means(), overall_means),
        np.where(has_values, variances, overall_variances),
    )


def cap_prior_scatter(
    prior_scatter: FloatArray, scatter: FloatArray, weights: FloatArray
) -> FloatArray:
    """Limit the scatter that a prior adds to each class to what the class's rows allow.

    N rows underestimate a variance by a factor of F with a probability of about F^(−(N − 1)/2). So
    past F = 10^(100/(N − 1)), the class's variance is really smaller than that of the others. A
    class with zero scatter has no limit.
    """
    limits = scatter * 10 ** (100 / np.maximum(weights - 1, 2))
    return np.where(scatter > 0, np.minimum(prior_scatter, limits), prior_scatter)


def compute_variance_floor(pooled: FloatArray, overall: FloatArray) -> FloatArray:
    """Return a fraction of the pooled variance, or of the overall one where that is negligible."""
    return VARIANCE_FLOOR * np.where(pooled > 1e-24 * overall, np.minimum(pooled, overall), overall)


def estimate_poisson_rates(moments: Moments, alpha: float) -> FloatArray:
    """Return λ_c = (Σx + α·m) / (N_c + α), where m is the whole column's mean."""
    overall_means, _ = moments.compute_overall_moments()
    totals = moments.weight_sums * np.nan_to_num(moments.compute_means())
    rates = _divide_or(totals + alpha * overall_means, moments.weight_sums + alpha, overall_means)
    return np.maximum(rates, 0)


def _divide_or(numerator: FloatArray, denominator: FloatArray, default: FloatArray) -> FloatArray:
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), default)
