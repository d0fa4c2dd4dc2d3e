"""The observed information of a Gaussian mixture, by the identity of Louis (1982).

A component's coordinates are the logit of its weight, and a and B in μ + L·a and L·(I + B)·Lᵀ,
where L·Lᵀ = Σ. They depend on neither units nor correlations. In them, a row has the whitened
residual z = Lᵀ·Σ_o⁻¹·(x − μ) and precision P = Lᵀ·Σ_o⁻¹·L, where Σ_o⁻¹ inverts the block of its
observed columns and is zero elsewhere. The score of a is z, and that of B is (z·zᵀ − P) / 2.
"""

from functools import partial
from operator import add

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.mixtures.gaussian.components import GaussianComponents
from bayeskit.mixtures.gaussian.dataset import NumericChunk, WeightedDataset
from bayeskit.mixtures.standard_errors import Information, sum_products

_BLOCK_CELLS = 1 << 21


class Coordinates:
    """The coordinates of `components`, and the estimates as functions of them.

    Attributes
    ----------
    pairs : array of shape (2, entries)
        The two columns of each covariance entry: the lower triangle, or only the diagonal.
    indices : array of shape (components, 1 + columns + entries)
        The coordinate that corresponds to each estimate. Shared entries repeat one.
    """

    def __init__(self, components: GaussianComponents) -> None:
        self.components, (count, width) = components, components.means.shape
        self.pairs = np.array(
            np.tril_indices(width) if components.has_matrices else np.diag_indices(width)
        )
        entries = np.arange(count * self.pairs.shape[1]).reshape(count, -1)
        if components.covariance_type == "tied":
            entries[:] = entries[0]
        elif components.covariance_type == "spherical":
            entries[:] = np.arange(count)[:, None]
        unshared = np.arange(count * (1 + width)).reshape(count, -1)
        self.indices: IntArray = np.c_[unshared, unshared.size + entries]
        self.size = int(self.indices.max()) + 1

    def get_estimates(self, component: int) -> FloatArray:
        """Return one component's weight, means and covariance entries."""
        components = self.components
        entries = components.variances[component]
        if components.has_matrices:
            entries = components.get_covariance(component)[*self.pairs]
        return np.r_[components.weights[component], components.means[component], entries]

    def compute_jacobian(self) -> FloatArray:
        """Return the derivatives of all estimates, as (estimates, coordinates)."""
        weights, (i, j) = self.components.weights, self.pairs
        jacobian = np.zeros((*self.indices.shape, self.size))
        jacobian[:, 0, self.indices[:, 0]] = np.diag(weights) - np.outer(weights, weights)
        for component, (block, indices) in enumerate(zip(jacobian, self.indices, strict=True)):
            factor = self.factorize_covariance(component)
            start = 1 + len(factor)
            block[1:start, indices[1:start]] = factor
            products = factor[i][:, i] * factor[j][:, j] + factor[i][:, j] * factor[j][:, i]
            np.add.at(block[start:].T, indices[start:], (products / (1 + (i == j))).T)
        return jacobian.reshape(-1, self.size)

    def factorize_covariance(self, component: int) -> FloatArray:
        """Return one component's lower triangular L."""
        if self.components.has_matrices:
            return np.linalg.cholesky(self.components.get_covariance(component))
        return np.diag(np.sqrt(self.components.variances[component]))


def compute_information(
    coordinates: Coordinates, dataset: WeightedDataset, is_free: BoolArray, *, robust: bool
) -> Information:
    """Return the information of the coordinates that `is_free` marks, in one pass."""
    sum_chunk = partial(_sum_chunk, coordinates, robust)
    observed, score_products, gradient, scales = dataset.chunks.map_reduce(
        sum_chunk, lambda *sums: Information(*map(add, *sums, strict=True)), "Scoring"
    )
    weights, logits = coordinates.components.weights, coordinates.indices[:, 0]
    normalizer_curvature = dataset.total_weight * (np.diag(weights) - np.outer(weights, weights))
    observed[np.ix_(logits, logits)] += normalizer_curvature
    scales[logits] = normalizer_curvature.diagonal()
    free = np.ix_(is_free, is_free)
    return Information(observed[free], score_products[free], gradient[is_free], scales[is_free])


def _sum_chunk(coordinates: Coordinates, robust: bool, chunk: NumericChunk) -> Information:
    components, size = coordinates.components, coordinates.size
    (observed, score_products), (gradient, scales) = np.zeros((2, size, size)), np.zeros((2, size))
    differentiate = _differentiate_matrix if components.has_matrices else _differentiate_diagonal
    # The weights' normaliser is the same in every component, so `derivatives` omit it.
    normalizer_score = np.bincount(coordinates.indices[:, 0], components.weights, size)
    block_size = 1 + _BLOCK_CELLS // coordinates.indices.size
    for start in range(0, len(chunk.numbers), block_size):
        numbers, weights = (x[start : start + block_size] for x in (chunk.numbers, chunk.weights))
        posterior = components.compute_posterior(numbers)
        scores = np.zeros((len(numbers), size))
        with limit_blas_threads():
            for component, responsibilities in enumerate(posterior.responsibilities):
                row_weights = weights * responsibilities
                derivatives, curvature = differentiate(coordinates, component, numbers, row_weights)
                derivatives = np.c_[np.ones(len(numbers)), derivatives]
                curvature = np.pad(curvature, (1, 0))
                indices = np.unique(coordinates.indices[component])
                scales[indices] += curvature.diagonal()
                curvature -= sum_products(derivatives, row_weights)
                observed[np.ix_(indices, indices)] += curvature
                scores[:, indices] += responsibilities[:, None] * derivatives
            observed += sum_products(scores, weights)
            scores -= normalizer_score
            score_products += sum_products(scores, weights ** (1 + robust))
            gradient += weights @ scores
    return Information(observed, score_products, gradient, scales)


def _differentiate_diagonal(
    coordinates: Coordinates, component: int, numbers: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's score of a and B, and the weighted sum of their negative Hessians."""
    components, is_observed = coordinates.components, ~np.isnan(numbers)
    deviations = np.sqrt(components.variances[component])
    z = np.nan_to_num(numbers - components.means[component]) / deviations
    variance_scores = (z**2 - is_observed) / 2
    mean_block, cross_block = np.diag(weights @ is_observed), np.diag(weights @ z)
    variance_block = np.diag(weights @ (z**2 - is_observed / 2))
    if components.covariance_type == "spherical":
        variance_scores = variance_scores.sum(axis=1)
        cross_block = cross_block.sum(axis=1, keepdims=True)
        variance_block = variance_block.sum(keepdims=True)
    curvature = np.block([[mean_block, cross_block], [cross_block.T, variance_block]])
    return np.c_[z, variance_scores], curvature


def _differentiate_matrix(
    coordinates: Coordinates, component: int, numbers: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the same as `_differentiate_diagonal`, for the lower triangle of B."""
    (i, j), factor = coordinates.pairs, coordinates.factorize_covariance(component)
    is_observed = ~np.isnan(numbers)
    starts_pattern = np.r_[True, (is_observed[1:] != is_observed[:-1]).any(axis=1)]
    patterns, pattern_indices = is_observed[starts_pattern], starts_pattern.cumsum() - 1
    # Σ_o = L_o·L_oᵀ for the observed rows L_o of L, so z = L_o⁺·(x − μ) and P = L_o⁺·L_o.
    deviations = np.linalg.norm(factor, axis=1)
    observed_factors = patterns[:, :, None] * (factor / deviations[:, None])
    inverses = np.linalg.pinv(observed_factors, rtol=1e-12)
    residuals = np.nan_to_num(numbers - coordinates.components.means[component]) / deviations
    z = np.matvec(inverses[pattern_indices], residuals)
    precisions, squares = (inverses @ observed_factors)[:, i, j], z[:, i] * z[:, j]
    row_precisions, halves = precisions[pattern_indices], 1 / (1 + (i == j))

    def sum_with_precisions(values: FloatArray) -> FloatArray:
        """Return Σ w·P_e·values for each entry e, as (entries, values)."""
        by_pattern = np.add.reduceat(weights[:, None] * values, np.flatnonzero(starts_pattern))
        return precisions.T @ by_pattern

    entry = np.zeros(factor.shape, np.int64)
    entry[i, j] = entry[j, i] = np.arange(len(i))
    first_order = sum_with_precisions(z)
    second_order = sum_with_precisions(squares - row_precisions / 2)
    cross_block = halves * (first_order[entry[:, i], j] + first_order[entry[:, j], i])
    # tr(E·P·F·(z·zᵀ − P/2)), where E and F are the symmetric basis matrices of two entries
    entry_block = np.outer(halves, halves) * sum(
        second_order[entry[np.ix_(a, c)], entry[np.ix_(b, d)]]
        for a, b in [(i, j), (j, i)]
        for c, d in [(i, j), (j, i)]
    )
    mean_block = (weights @ row_precisions)[entry]
    curvature = np.block([[mean_block, cross_block], [cross_block.T, entry_block]])
    return np.c_[z, halves * (squares - row_precisions)], curvature
