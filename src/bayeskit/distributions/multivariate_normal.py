"""The compiled form of multivariate normal densities, with missing values integrated out."""

import math
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    broadcast_vector,
    count_vectors,
    load_cells,
    load_vector,
    pack_vectors,
    prefetch_cells,
    select_observed,
    store_vector,
)
from bayeskit._runtime.simd import multiply_add as fma
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.likelihoods import MIN_VARIANCE
from bayeskit.stats.covariances import GaussianParameters

_MAX_DIRECT_WIDTH = 96  # wider matrices are factored recursively
_PANEL_ROWS = 6  # rows of W whose sums stay in registers; with AVX2 they take 12 of the 16
_MIN_PIVOT = 1e-15  # of a matrix of correlations: a smaller one is rounding error


class MultivariateNormal:
    """log N(x; μ, Σ) = Σ_j log N(0; 0, σ_j²) − ½·log|R| − ½·|Wz|², for each class.

    z is x standardised, R holds the correlations, and W is the inverse of R's Cholesky factor.
    A constant column adds nothing.
    """

    def __init__(self, gaussians: GaussianParameters) -> None:
        self.means, variances, self.correlations = gaussians
        is_varying = variances >= MIN_VARIANCE
        variances = np.where(is_varying, variances, 1)
        self.scales = is_varying / np.sqrt(variances)
        self.column_log_normalizers = is_varying * -np.log(2 * np.pi * variances) / 2
        self.whiteners = np.zeros(self.correlations.shape)
        _fill_whiteners(self.correlations, self.whiteners)
        self._panels = _pack_panels(self.whiteners)
        diagonals = self.whiteners.diagonal(axis1=1, axis2=2)
        self.log_normalizers = self.column_log_normalizers.sum(axis=1) + np.log(diagonals).sum(
            axis=1
        )

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the log-density of each row's observed numbers."""
        scores += self.compute_log_densities(batch.numbers)

    def compute_log_densities(self, numbers: FloatArray) -> FloatArray:
        """Return (rows, vectors, SIMD_WIDTH) for read-only rows in which NaN is missing."""
        logs = np.zeros((len(numbers), count_vectors(len(self.means)), SIMD_WIDTH))
        patterns = np.zeros(SIMD_WIDTH * count_vectors(len(numbers)))
        tiles = allocate_aligned_zeros(2, numbers.shape[1], SIMD_WIDTH)
        parameters = self.means, self.scales, self._panels, self.log_normalizers
        _compute_whitened_densities(numbers, *parameters, tiles, patterns, logs)
        if len(rows := np.flatnonzero(patterns[: len(numbers)])):
            max_size = min(np.isnan(numbers).sum(axis=1).max(), numbers.shape[1] // 2)
            rows = rows[patterns[rows].argsort()]
            workspace = allocate_aligned_zeros(max_size + 2, max_size, SIMD_WIDTH)
            _marginalize_missing(numbers, rows, *self._marginal_tables, workspace, logs)
        return logs

    @cached_property
    def precisions(self) -> FloatArray:
        """R⁻¹ for each matrix of correlations."""
        precisions = np.zeros_like(self.correlations)
        _add_gram(self.whiteners, precisions)
        return precisions

    @cached_property
    def _marginal_tables(self) -> tuple[FloatArray, FloatArray]:
        matrices = np.stack([self.correlations, self.precisions], axis=1)
        if len(matrices) == 1:
            matrices = np.broadcast_to(matrices, (SIMD_WIDTH, *matrices.shape[1:]))
        terms = np.stack([self.means, self.scales, self.column_log_normalizers], axis=-1)
        return pack_vectors(terms), pack_vectors(matrices)


class LinearDiscriminant:
    """The same densities under one covariance, less the term −½·xᵀΣ⁻¹x that all classes share.

    What remains is linear in x. Rows with missing values get the whole `density`.
    """

    def __init__(self, gaussians: GaussianParameters) -> None:
        self.density = MultivariateNormal(gaussians)
        self.center, scales = gaussians.means.mean(axis=0), self.density.scales[0]
        whitener = self.density.whiteners[0]
        offsets = np.einsum("cj,ij->ci", (gaussians.means - self.center) * scales, whitener)
        slopes = np.einsum("ci,ij->cj", offsets, whitener) * scales
        self.terms = pack_vectors(np.column_stack([slopes, -(offsets**2).sum(axis=1) / 2]))

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add each class's linear discriminant function."""
        is_skipped = np.zeros(len(scores), bool)
        _add_linear_terms(batch.numbers, self.center, self.terms, is_skipped, scores)
        if is_skipped.any():
            scores[is_skipped] += self.density.compute_log_densities(
                to_readonly(batch.numbers[is_skipped])
            )


def _fill_whiteners(matrices: FloatArray, out: FloatArray) -> None:
    """Store L⁻¹, where R = LLᵀ. Wide matrices are halved, which leaves most work to BLAS."""
    if (width := matrices.shape[1]) <= _MAX_DIRECT_WIDTH:
        _invert_factors(matrices.copy(), inverses := np.zeros(matrices.shape))
        out[...] = inverses
        return
    a, b = slice(width // 2), slice(width // 2, None)
    with limit_blas_threads():
        _fill_whiteners(matrices[:, a, a], out[:, a, a])
        below = matrices[:, b, a] @ out[:, a, a].mT
        _fill_whiteners(matrices[:, b, b] - below @ below.mT, out[:, b, b])
        out[:, b, a] = -out[:, b, b] @ (below @ out[:, a, a])


def _pack_panels(whiteners: FloatArray) -> FloatArray:
    """Rearrange as (matrices, panels, columns, `_PANEL_ROWS`), padded where rows are shortest."""
    count, width, _ = whiteners.shape
    padded = np.concatenate([np.zeros((count, -width % _PANEL_ROWS, width)), whiteners], axis=1)
    return padded.reshape(count, -(-width // _PANEL_ROWS), _PANEL_ROWS, width).mT.copy()


def _estimate_cubic_steps(matrices: FloatArray, *_: FloatArray) -> int:
    return matrices.size * matrices.shape[2]


@kernel(_estimate_cubic_steps)
def _invert_factors(matrices: FloatArray, inverses: FloatArray) -> None:
    """Eliminate [R | I] row by row, in place. That leaves [Lᵀ | L⁻¹], where R = LLᵀ."""
    for c in range(len(matrices)):
        upper, inverse = matrices[c], inverses[c]
        for i in range(len(upper)):
            inverse[i, i], rest = 1, upper[i, i:]
            for k in range(i):
                above, factor = upper[k, i:], upper[k, i]
                for j in range(len(rest)):
                    rest[j] -= factor * above[j]
                for j in range(k + 1):
                    inverse[i, j] -= factor * inverse[k, j]
            scale = 1 / math.sqrt(max(rest[0], _MIN_PIVOT))
            for j in range(len(upper)):
                upper[i, j] *= scale
                inverse[i, j] *= scale


@kernel(_estimate_cubic_steps)
def _add_gram(lower: FloatArray, gram: FloatArray) -> None:
    """Add WᵀW of each lower triangle W."""
    for c in range(len(gram)):
        for i in range(gram.shape[1]):
            for k in range(i, gram.shape[1]):
                factor = lower[c, k, i]
                for j in range(k + 1):
                    gram[c, i, j] += factor * lower[c, k, j]


@kernel(lambda numbers, means, *_: (len(numbers) + 16) * means.size * (1 + means.shape[1] // 4))
def _compute_whitened_densities(
    numbers: FloatArray,
    means: FloatArray,
    scales: FloatArray,
    panels: FloatArray,
    log_normalizers: FloatArray,
    tiles: FloatArray,
    patterns: FloatArray,
    logs: FloatArray,
) -> None:
    """Compute densities with each missing value at its mean, a SIMD vector of rows at a time.

    Rows with the same missing columns get the same hash in `patterns`, which is padded to whole
    vectors. Complete rows get zero.
    """
    width, columns, values, z = numbers.shape[1], numbers.T, tiles[0], tiles[1]
    distances, zero = np.empty(SIMD_WIDTH), broadcast_vector(0.0)
    padding = -width % _PANEL_ROWS
    for start in range(0, len(numbers), SIMD_WIDTH):
        count = SIMD_WIDTH if start + SIMD_WIDTH < len(numbers) else len(numbers) - start
        pattern = broadcast_vector(0.0)
        for j in scalar_range(width):
            x = load_cells(columns, j, start)
            store_vector(values, j, x)
            pattern += select_observed(x, 0.0, math.sqrt(j + math.pi))
        store_vector(patterns, start // SIMD_WIDTH, pattern)
        prefetch_cells(numbers, (start + SIMD_WIDTH) * width, SIMD_WIDTH * width)
        for c in range(len(means)):
            for k in scalar_range(np.uint64(width)):
                x = load_vector(values, k)
                store_vector(z, k, select_observed(x, (x - means[c, k]) * scales[c, k], 0.0))
            total, w = broadcast_vector(0.0), panels[c if len(panels) > 1 else 0]
            for p in range(len(w)):
                s0 = s1 = s2 = s3 = s4 = s5 = zero
                for k in scalar_range(np.uint64((p + 1) * _PANEL_ROWS - padding)):
                    column = load_vector(z, k)
                    s0, s1 = fma(column, w[p, k, 0], s0), fma(column, w[p, k, 1], s1)
                    s2, s3 = fma(column, w[p, k, 2], s2), fma(column, w[p, k, 3], s3)
                    s4, s5 = fma(column, w[p, k, 4], s4), fma(column, w[p, k, 5], s5)
                total += fma(s0, s0, fma(s1, s1, s2 * s2)) + fma(s3, s3, fma(s4, s4, s5 * s5))
            store_vector(distances, 0, log_normalizers[c] - 0.5 * total)
            for r in scalar_range(np.uint64(count)):
                logs[np.uint64(start) + r, c // SIMD_WIDTH, c % SIMD_WIDTH] = distances[r]


@kernel(lambda _, rows, terms, *rest: len(rows) * terms.size * (1 + rest[1].shape[1] // 2))
def _marginalize_missing(
    numbers: FloatArray,
    rows: IntArray,
    terms: FloatArray,
    matrices: FloatArray,
    workspace: FloatArray,
    logs: FloatArray,
) -> None:
    """Correct the densities of rows with missing values, a SIMD vector of classes at a time.

    With few columns O observed, factor R_OO. With few missing, B, factor P_BB, where P = R⁻¹:
    log|R_OO| = log|R| + log|P_BB|, and z_OᵀR_OO⁻¹z_O = zᵀPz − gᵀP_BB⁻¹g for g = (Pz)_B.
    Either is LDLᵀ, which the next row reuses if it has the same missing columns.
    """
    width, max_size, vector_count = numbers.shape[1], workspace.shape[1], len(terms)
    scaled, inverse_pivots, solved = workspace[0], workspace[1], workspace[2:]
    factored_columns, is_missing = np.empty(width, np.int64), np.empty(width, np.bool_)
    z, product = np.empty((width, SIMD_WIDTH)), np.empty(SIMD_WIDTH)
    zero = broadcast_vector(0.0)
    for vector in range(vector_count):
        table, size, factors_observed, constant = terms[vector], -1, True, zero
        for row in rows:
            is_same_pattern, missing_count = size >= 0, 0
            for j in range(width):
                x = numbers[row, j]
                is_same_pattern &= is_missing[j] == (x != x)
                is_missing[j] = x != x
                missing_count += x != x
                store_vector(
                    z,
                    j,
                    (x - load_vector(table, 3 * j)) * load_vector(table, 3 * j + 1)
                    if x == x
                    else zero,
                )
            factors_observed = 2 * missing_count > width
            matrix, sign = (
                matrices[vector % len(matrices), 1 - factors_observed],
                1.0 if factors_observed else -1.0,
            )
            if not is_same_pattern:
                size, constant, determinant = 0, zero, zero + 1.0
                for j in range(width):
                    factored_columns[size] = j
                    size += is_missing[j] != factors_observed
                for i in range(size):
                    for k in range(i + 1):
                        entry = load_vector(
                            matrix, factored_columns[i] * width + factored_columns[k]
                        )
                        for j in range(k):
                            entry -= load_vector(scaled, j) * load_vector(solved, k * max_size + j)
                        if k < i:
                            store_vector(scaled, k, entry)
                            store_vector(
                                solved, i * max_size + k, entry * load_vector(inverse_pivots, k)
                            )
                    store_vector(inverse_pivots, i, 1.0 / entry)
                    constant = fma(load_vector(table, 3 * factored_columns[i] + 2), sign, constant)
                    determinant *= entry
                    if i % 16 == 15 or i == size - 1:  # pivots lie within 1e±15
                        store_vector(product, 0, determinant)
                        for lane in range(SIMD_WIDTH):
                            product[lane] = np.log(product[lane])
                        constant, determinant = constant - 0.5 * load_vector(product, 0), zero + 1.0
            total = constant + (
                zero if factors_observed else load_vector(logs, row * vector_count + vector)
            )
            for i in range(size):
                entry = load_vector(z, factored_columns[i])
                for j in range(0 if factors_observed else width):
                    entry = fma(
                        load_vector(matrix, factored_columns[i] * width + j),
                        load_vector(z, j),
                        entry,
                    )
                for j in range(i):
                    entry -= load_vector(scaled, j) * load_vector(solved, i * max_size + j)
                store_vector(scaled, i, entry)
                total -= sign / 2 * entry * entry * load_vector(inverse_pivots, i)
            store_vector(logs, row * vector_count + vector, total)


@kernel(lambda numbers, _, terms, *__: len(numbers) * terms.size)
def _add_linear_terms(
    numbers: FloatArray,
    center: FloatArray,
    terms: FloatArray,
    is_skipped: BoolArray,
    scores: FloatArray,
) -> None:
    """Add slopes·(x − center) + intercept, skipping the rows that are not all finite."""
    width, vector_count = numbers.shape[1], len(terms)
    for i in range(len(numbers)):
        finite_count = 0
        for j in range(width):
            finite_count += abs(numbers[i, j]) < np.inf
        is_skipped[i] = finite_count < width
        for vector in range(vector_count if finite_count == width else 0):
            offset = vector * (width + 1)
            # Two independent sums, so that no addition waits for the previous one.
            even = load_vector(terms, offset + width)
            odd = load_vector(scores, i * vector_count + vector)
            for pair in range(width // 2):
                j = 2 * pair
                even = fma(load_vector(terms, offset + j), numbers[i, j] - center[j], even)
                odd = fma(
                    load_vector(terms, offset + j + 1), numbers[i, j + 1] - center[j + 1], odd
                )
            for j in range(width - width % 2, width):
                even = fma(load_vector(terms, offset + j), numbers[i, j] - center[j], even)
            store_vector(scores, i * vector_count + vector, even + odd)
