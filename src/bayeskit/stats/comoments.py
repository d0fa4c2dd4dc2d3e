"""Sums of products of numeric columns, by class, over the rows in which both are observed."""

from typing import Any, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    broadcast_vector,
    count_vectors,
    has_missing_lane,
    load_cells,
    load_vector,
    prefetch_cells,
    select_observed,
    store_vector,
)
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.stats.gram import GRAM_TILE_ROWS, add_gram_matrix
from bayeskit.stats.moments import MAX_DEVIATION, Moments
from bayeskit.stats.statistic import SchemaMigration

_PREFETCH_ROWS = 4


class Comoments(Moments):
    """`Moments`, and sums of the deviations d for each pair of numeric columns.

    Attributes
    ----------
    products : array of shape (classes, numeric columns, numeric columns)
        Entry (c, i, j) is Σw·d_i·d_j. Only the lower triangle, j ≤ i, is valid.
    missing_weight_sums, missing_deviation_sums : arrays of the same shape
        Column j's Σw and Σw·d over the rows in which column i is missing. Complete rows never
        update them.
    """

    def __init__(self, schema: Schema, class_count: int) -> None:
        super().__init__(schema, class_count)
        width = len(self.columns)
        padded_width = SIMD_WIDTH * count_vectors(width)
        self._padded_products = allocate_aligned_zeros(class_count, padded_width, padded_width)
        self.missing_weight_sums = allocate_aligned_zeros(class_count, width, width)
        self.missing_deviation_sums = allocate_aligned_zeros(class_count, width, width)

    @property
    def products(self) -> FloatArray:
        """A writable view of Σw·d_i·d_j."""
        width = len(self.columns)
        return self._padded_products[:, :width, :width]

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        super().update_statistics(batch, classes, weights)
        if not batch.numbers.size:
            return
        # NumPy uses a radix sort for integers of up to 16 bits.
        order = classes.astype(np.min_scalar_type(len(self.origins))).argsort(kind="stable")
        tile = allocate_aligned_zeros(GRAM_TILE_ROWS, self._padded_products.shape[1])
        outputs = self._padded_products, self.missing_weight_sums, self.missing_deviation_sums
        numbers, classes = to_readonly(batch.numbers), classes.astype(np.uint32, copy=False)
        origins = self._padded_moments[0]
        _accumulate_products(numbers, classes, weights, order, origins, tile, *outputs)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        _reject_retyped_columns(migration)
        super().merge_statistics(other, migration)
        self._add_products(other, migration)

    @override
    def scale_weights(self, factor: float) -> None:
        super().scale_weights(factor)
        for array in (self.products, self.missing_weight_sums, self.missing_deviation_sums):
            array *= factor

    @override
    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        super().copy_reordered(other, columns)
        indices = np.searchsorted(self.columns, columns[other.columns])
        target = np.s_[:, indices[:, None], indices]
        self.products[target] = np.tril(other.products) + np.tril(other.products, -1).mT
        self.missing_weight_sums[target] = other.missing_weight_sums
        self.missing_deviation_sums[target] = other.missing_deviation_sums

    @override
    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {
            "products": self.products,
            "lost_weight": self.missing_weight_sums,
            "lost_sums": self.missing_deviation_sums,
        }

    def compute_pair_weights(self) -> FloatArray:
        """Return Σw over the rows in which both columns are observed.

        The shape is that of `products`, or (classes, 1, columns) if no value is missing.
        """
        weights = self.weight_sums[:, None]
        if not self.missing_weight_sums.any():
            return weights
        remaining = weights - self.missing_weight_sums
        return np.where(remaining > 1e-12 * weights, remaining, 0)

    def compute_pair_scatter(self) -> FloatArray:
        """Return Σw·(x_i − mean_i)(x_j − mean_j) over those rows, for j ≤ i."""
        return self._shift_products(-self._compute_mean_deviations())

    @override
    def _is_consistent(self) -> bool:
        # Cauchy-Schwarz would be tighter, but rounding violates it where weights differ vastly.
        weights, missing_weights = self.weight_sums[:, None], self.missing_weight_sums
        return super()._is_consistent() and bool(
            ((missing_weights >= 0) & (missing_weights <= weights * (1 + 1e-6))).all()
            and (abs(self.missing_deviation_sums) <= missing_weights * MAX_DEVIATION).all()
            and (abs(np.tril(self.products)) <= weights * MAX_DEVIATION**2).all()
        )

    @override
    def _shift_deviations(self, shifts: FloatArray) -> None:
        self.products[...] = self._shift_products(shifts)
        self.missing_deviation_sums += self.missing_weight_sums * shifts[:, None]
        super()._shift_deviations(shifts)

    @np.errstate(all="ignore")  # the caller reports an infinite value, with its row and column
    def _add_products(self, other: Self, migration: SchemaMigration) -> None:
        """Add the pairwise sums of `other`, shifted to the origins of this statistic."""
        classes = np.arange(len(self.origins))[migration.classes]
        _, old_indices, new_indices = np.intersect1d(
            migration.old_schema.numeric, migration.new_schema.numeric, return_indices=True
        )
        origins = other.origins.copy()
        origins[:, old_indices] = self.origins[np.ix_(classes, new_indices)]
        shifts = np.where(other.weight_sums > 0, other.origins - origins, 0)

        source: Any = np.s_[:, old_indices[:, None], old_indices]
        target: Any = np.ix_(classes, new_indices, new_indices)
        if migration.old_schema is migration.new_schema:
            source, target = ..., migration.classes
        self.products[target] += other._shift_products(shifts)[source]
        if other.missing_weight_sums.any():
            shifted_sums = (
                other.missing_deviation_sums + other.missing_weight_sums * shifts[:, None]
            )
            self.missing_weight_sums[target] += other.missing_weight_sums[source]
            self.missing_deviation_sums[target] += shifted_sums[source]
        if len(new_indices) == len(self.columns):
            return

        # A column that has only now become numeric was missing in all the rows of `other`.
        added_indices = np.setdiff1d(np.arange(len(self.columns)), new_indices)
        target = np.ix_(classes, added_indices, new_indices)
        self.missing_weight_sums[target] += other.weight_sums[:, None, old_indices]
        column_sums = other.deviation_sums + other.weight_sums * shifts
        self.missing_deviation_sums[target] += column_sums[:, None, old_indices]

    def _shift_products(self, shifts: FloatArray) -> FloatArray:
        """Return the products that result from adding `shifts` to every deviation."""
        midpoint_sums = (self.deviation_sums + self.weight_sums * shifts / 2)[:, None]
        if self.missing_weight_sums.any():
            midpoint_sums = (
                midpoint_sums
                - self.missing_deviation_sums
                - self.missing_weight_sums * shifts[:, None] / 2
            )
        cross_terms = shifts[:, :, None] * midpoint_sums
        products = self.products + cross_terms
        products += cross_terms.mT
        return products


def _reject_retyped_columns(migration: SchemaMigration) -> None:
    for column in migration.find_retyped_columns(ColumnType.NUMERIC):
        if len(migration.get_value_counts(column).values):
            raise InputError(
                t"column {format_value(migration.new_schema.names[column])} now holds numbers, "
                t"but earlier rows gave it as labels, which have no covariances: "
                t"pass it as numbers throughout"
            )


@kernel(lambda numbers, *_: numbers.size * (4 + numbers.shape[1] // 2))
def _accumulate_products(
    numbers: FloatArray,
    classes: IntArray,
    weights: FloatArray,
    order: IntArray,
    origins: FloatArray,
    tile: FloatArray,
    products: FloatArray,
    missing_weights: FloatArray,
    missing_sums: FloatArray,
) -> None:
    """Gather each class's rows as √w·d, with 0 for a missing value, and add their Gram matrix.

    `origins` has the tile's padded width.
    """
    width, vector_count, tile_rows = numbers.shape[1], tile.shape[1] // SIMD_WIDTH, 0
    for position in range(len(order)):
        if position + _PREFETCH_ROWS < len(order):
            prefetch_cells(numbers, order[position + _PREFETCH_ROWS] * width, width)
        row = np.uint64(order[position])
        c, weight, sqrt_weight = classes[row], weights[row], np.sqrt(weights[row])
        totals = broadcast_vector(0.0)
        for vector in scalar_range(vector_count):
            x = load_cells(numbers, order[position], vector * SIMD_WIDTH)
            deviations = x - load_vector(origins, c * vector_count + vector)
            scaled = select_observed(x, sqrt_weight * deviations, 0.0)
            store_vector(tile, tile_rows * vector_count + vector, scaled)
            totals += x
        for i in range(width if has_missing_lane(totals) else 0):
            if np.isnan(numbers[row, i]):
                for j in range(width):
                    missing_weights[c, i, j] += 0.0 if np.isnan(numbers[row, j]) else weight
                    missing_sums[c, i, j] += sqrt_weight * tile[tile_rows, j]
        tile_rows += 1
        class_continues = position + 1 < len(order) and classes[order[position + 1]] == c
        if tile_rows == len(tile) or not class_continues:
            add_gram_matrix(tile, tile_rows, width, products[c])
            tile_rows = 0
