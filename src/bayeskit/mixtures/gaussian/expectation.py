"""The sums of a Gaussian mixture's E step, with missing values (Ghahramani and Jordan, 1994)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.parallel import map_rows
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    count_vectors,
    load_vector,
    store_vector,
)
from bayeskit._runtime.simd import multiply_add as fma
from bayeskit.mixtures.gaussian.components import GaussianComponents
from bayeskit.mixtures.gaussian.dataset import NumericChunk, WeightedDataset
from bayeskit.mixtures.scoring import Posterior
from bayeskit.stats.gram import GRAM_TILE_ROWS, add_gram_matrix

MIN_RESPONSIBILITY = 1e-20
"""A smaller responsibility changes no sum, and counts as zero."""

_MIN_RELATIVE_VARIANCE = 1e-4  # of the mean square; less has lost too many digits to cancellation

type PosteriorFunction = Callable[[NumericChunk, slice], Posterior]
"""Returns the posterior of some rows of a chunk."""


@dataclass(frozen=True, eq=False)
class ExpectedStatistics:
    """Σw, Σw·d and Σw·ddᵀ (or its diagonal) by component, for the differences d from `origins`."""

    components: GaussianComponents
    """The parameters under which the expectation is taken."""
    origins: FloatArray
    weights: FloatArray
    sums: FloatArray
    products: FloatArray

    @cached_property
    def shifts(self) -> FloatArray:
        """`means` minus `origins`."""
        weights = self.weights[:, None]
        return np.divide(self.sums, weights, out=np.zeros(self.sums.shape), where=weights > 0)

    @property
    def means(self) -> FloatArray:
        """The weighted mean of each component's rows."""
        return self.origins + self.shifts

    @property
    def scatters(self) -> FloatArray:
        """Σw·(x − mean)(x − mean)ᵀ, or its diagonal, by component."""
        if self.products.ndim == 2:
            return self.products - self.sums * self.shifts
        lower = np.tril(self.products - self.sums[:, :, None] * self.shifts[:, None])
        return lower + np.tril(lower, -1).mT

    @property
    def is_centred(self) -> bool:
        """Whether the origins are near enough to the means for the variances to be accurate."""
        squares = self.products
        if squares.ndim == 3:
            squares = squares.diagonal(axis1=1, axis2=2)
        return bool((self.sums * self.shifts <= (1 - _MIN_RELATIVE_VARIANCE) * squares).all())


class _Sums(NamedTuple):
    log_likelihood: FloatArray
    weights: FloatArray
    sums: FloatArray
    products: FloatArray

    def merge(self, other: _Sums) -> _Sums:
        """Add `other` in place."""
        for total, addend in zip(self, other, strict=True):
            total += addend
        return self


def compute_expected_statistics(
    dataset: WeightedDataset, components: GaussianComponents, get_posterior: PosteriorFunction
) -> tuple[ExpectedStatistics, float]:
    """Return the statistics under `get_posterior`, and the log-likelihood.

    `components` impute the missing values. If a mean moves by many of its new standard deviations,
    the rows are summed again around the new mean.
    """

    def sum_around(origins: FloatArray) -> tuple[ExpectedStatistics, float]:
        sum_chunk = partial(_sum_chunk, components, get_posterior, origins)
        log_likelihood, *sums = dataset.chunks.map_reduce(sum_chunk, _Sums.merge, "E step")
        return ExpectedStatistics(components, origins, *sums), float(log_likelihood)

    statistics, log_likelihood = sum_around(components.means)
    if statistics.is_centred or not np.isfinite(log_likelihood):
        return statistics, log_likelihood
    return sum_around(statistics.means)


def _sum_chunk(
    components: GaussianComponents,
    get_posterior: PosteriorFunction,
    origins: FloatArray,
    chunk: NumericChunk,
) -> _Sums:
    (count, width), has_matrices = origins.shape, components.has_matrices
    padded_width = SIMD_WIDTH * count_vectors(width)
    shape = (count, padded_width, padded_width) if has_matrices else (count, padded_width)
    unpadded = np.s_[:width, :width] if has_matrices else np.s_[:width,]
    add_rows = _add_products if has_matrices else _add_squares

    def sum_part(blocks: list[slice]) -> _Sums:
        log_likelihood, totals = np.zeros(()), np.zeros(count)
        sums, products = np.zeros((count, padded_width)), allocate_aligned_zeros(*shape)
        for rows in blocks:
            numbers, row_weights = chunk.numbers[rows], chunk.weights[rows]
            weights, log_likelihoods = get_posterior(chunk, rows)
            log_likelihood += (log_likelihoods * row_weights).sum()
            _apply_row_weights(weights, to_readonly(row_weights))
            totals += weights.sum(axis=1)
            if not (chunk.has_missing_values and np.isnan(numbers).any()):
                add_rows(numbers, weights, origins, sums, products)
                continue
            for c in range(count):
                imputed, covariance = components.compute_conditional_moments(numbers, c, weights[c])
                products[c][unpadded] += covariance
                span = slice(c, c + 1)
                add_rows(imputed, weights[span], origins[span], sums[span], products[span])
        return _Sums(log_likelihood, totals, sums[:, :width], products[:, *unpadded])

    # Without matrices, wide rows cost so little per cell that threads need long parts.
    overhead = max(math.prod(shape) // 64, 0 if has_matrices else min(64 * width, 2**14))
    parts = map_rows(
        sum_part, len(chunk.numbers), width + count, description="E step", overhead=overhead
    )
    return reduce(_Sums.merge, parts)


def _add_products(
    numbers: FloatArray,
    responsibilities: FloatArray,
    origins: FloatArray,
    sums: FloatArray,
    products: FloatArray,
) -> None:
    """Add Σw·d and Σw·ddᵀ of each component to `sums` and `products`, which are padded."""
    tile, width = allocate_aligned_zeros(GRAM_TILE_ROWS, sums.shape[1]), origins.shape[1]
    numbers, origins = (to_readonly(_pad_columns(array)) for array in (numbers, origins))
    _accumulate_products(numbers, responsibilities, origins, sums, products, tile, width)


def _pad_columns(matrix: FloatArray) -> FloatArray:
    """Return `matrix` in C order, with zeros that fill each row's last SIMD vector."""
    if padding := -matrix.shape[1] % SIMD_WIDTH:
        matrix = np.concatenate([matrix, np.zeros((len(matrix), padding))], axis=1)
    return np.ascontiguousarray(matrix)


@kernel()
def _apply_row_weights(responsibilities: FloatArray, weights: FloatArray) -> None:
    for c in range(len(responsibilities)):
        for i in range(len(weights)):
            value = responsibilities[c, i]
            responsibilities[c, i] = (value if value > MIN_RESPONSIBILITY else 0.0) * weights[i]


@kernel(
    lambda numbers, responsibilities, *_: (
        numbers.size * len(responsibilities) * (2 + numbers.shape[1] // 2)
    )
)
def _accumulate_products(
    numbers: FloatArray,
    responsibilities: FloatArray,
    origins: FloatArray,
    all_sums: FloatArray,
    all_products: FloatArray,
    tile: FloatArray,
    width: int,
) -> None:
    """Gather rows as √w·d, and add the lower triangle of each tile's Gram matrix.

    `numbers` and `origins` have the tile's padded width.
    """
    vector_count: Any = np.uint64(tile.shape[1] // SIMD_WIDTH)
    rows, roots = np.empty(len(tile) + 1, np.uint64), np.empty(len(tile) + 1)
    for c in range(len(responsibilities)):
        origin, sums, next_row = origins[c], all_sums[c], 0
        while next_row < len(numbers):
            tile_size = 0
            while tile_size < len(tile) and next_row < len(numbers):
                weight = responsibilities[c, np.uint64(next_row)]
                rows[np.uint64(tile_size)], roots[np.uint64(tile_size)] = next_row, weight
                tile_size += weight > 0  # a branch here is unpredictable
                next_row += 1
            for k in range(tile_size):
                roots[k] = np.sqrt(roots[k])
            for vector in range(vector_count):
                total, center = load_vector(sums, vector), load_vector(origin, vector)
                for k in scalar_range(np.uint64(tile_size)):
                    d = (load_vector(numbers, rows[k] * vector_count + vector) - center) * roots[k]
                    store_vector(tile, k * vector_count + vector, d)
                    total = fma(d, roots[k], total)
                store_vector(sums, vector, total)
            add_gram_matrix(tile, tile_size, width, all_products[c])


@kernel(lambda numbers, responsibilities, *_: numbers.size * len(responsibilities))
def _add_squares(
    numbers: FloatArray,
    responsibilities: FloatArray,
    origins: FloatArray,
    sums: FloatArray,
    squares: FloatArray,
) -> None:
    rows = np.empty(len(numbers), np.uint64)
    for c in range(len(responsibilities)):
        weights, origin, count = responsibilities[c], origins[c], 0
        first_moments, second_moments = sums[c], squares[c]
        for row in range(len(numbers)):  # collected first, because a branch here is unpredictable
            rows[count] = row
            count += weights[row] > 0
        if len(origin) < SIMD_WIDTH:  # too narrow for vectors, so each sum stays in a register
            for j in range(len(origin)):
                total = square = 0.0
                for row in rows[:count]:
                    distance = numbers[row, j] - origin[j]
                    total += weights[row] * distance
                    square += weights[row] * distance * distance
                first_moments[j] += total
                second_moments[j] += square
            continue
        for row in rows[:count]:
            weight = weights[row]
            for j in range(len(origin)):
                distance = numbers[row, j] - origin[j]
                first_moments[j] += weight * distance
                second_moments[j] += weight * distance * distance
