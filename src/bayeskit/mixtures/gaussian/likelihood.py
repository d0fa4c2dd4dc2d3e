"""The likelihood by which Gaussian mixtures are compared, which allows for rounded columns."""

from collections.abc import Callable

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.mixtures.gaussian.components import GaussianComponents, normalize_log_joints
from bayeskit.mixtures.gaussian.dataset import NumericChunk
from bayeskit.mixtures.rounding import compute_log_grid_sums, compute_log_normalizers, find_narrow
from bayeskit.mixtures.scoring import Posterior, map_blocks


def map_posteriors[R](
    process: Callable[[Posterior, FloatArray], R],
    parameters: GaussianComponents,
    chunk: NumericChunk,
) -> list[R]:
    """Return `process(posterior, row weights)` for each block of `chunk`."""

    def process_block(rows: slice) -> R:
        return process(parameters.compute_posterior(chunk.numbers[rows]), chunk.weights[rows])

    if parameters.has_matrices:
        _ = parameters.density  # factorised once, before the threads start
    return map_blocks(process_block, len(chunk.numbers), sum(parameters.means.shape))


def score_rounded_rows(
    components: GaussianComponents, steps: FloatArray, numbers: FloatArray
) -> FloatArray:
    """Return each row's log-density, with every component normalised over the grid of `steps`."""
    if not has_narrow_component(components, steps):
        return components.compute_posterior(numbers).log_likelihoods
    log_joints = components.compute_log_joints(numbers).T
    log_joints -= compute_log_normalizers(numbers, steps, components.means, components.variances)
    # Correlated columns can be narrow in an oblique direction, though each one alone is wide.
    conditional = _compute_conditional_variances(components, steps)
    excess = _compute_max_log_grid_sums(steps, conditional)
    excess -= _compute_max_log_grid_sums(steps, components.variances)
    if excess.any():
        log_joints -= np.einsum("ij,cj->ic", ~np.isnan(numbers), excess)
    return normalize_log_joints(log_joints.T).log_likelihoods


def has_narrow_component(components: GaussianComponents, steps: FloatArray) -> bool:
    """Return whether some density needs normalising over the grid of `steps`."""
    return bool(find_narrow(steps, _compute_conditional_variances(components, steps)).any())


def score_chunk(components: GaussianComponents, steps: FloatArray, chunk: NumericChunk) -> float:
    """Return the weighted total of `score_rounded_rows`."""

    def score_block(rows: slice) -> float:
        log_likelihoods = score_rounded_rows(components, steps, chunk.numbers[rows])
        return float((chunk.weights[rows] * log_likelihoods).sum())

    return sum(map_blocks(score_block, len(chunk.numbers), sum(components.means.shape)))


def _compute_conditional_variances(components: GaussianComponents, steps: FloatArray) -> FloatArray:
    """Return `variances`, with each rounded column conditioned on the rounded ones before it."""
    indices = np.flatnonzero(steps)
    if not components.has_matrices or len(indices) < 2:
        return components.variances
    with limit_blas_threads():
        factors = np.linalg.cholesky(components.covariances[..., indices[:, None], indices])
    variances = components.variances.copy()
    variances[:, indices] = factors.diagonal(axis1=-2, axis2=-1) ** 2
    return variances


def _compute_max_log_grid_sums(steps: FloatArray, variances: FloatArray) -> FloatArray:
    """Return each density's largest log sum over its grid, which it has with its mean on it."""
    bounds, is_narrow = np.zeros(variances.shape), find_narrow(steps, variances)
    relative_variances = variances[is_narrow] / steps[is_narrow.nonzero()[1]] ** 2
    bounds[is_narrow] = compute_log_grid_sums(np.zeros(is_narrow.sum()), relative_variances)
    return bounds
