"""Products of sparse rows with a weight for each class and column, for tokens and counts."""

from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    count_vectors,
    load_vector,
    multiply_add,
    prefetch_cells,
    store_vector,
)
from bayeskit.data.sparse_counts import SparseCounts

# These are unsigned, because Numba tests a signed index for wraparound.
_ONE, _PREFETCH_DISTANCE, _VECTOR_WIDTH = np.uint64(1), np.uint64(24), np.uint64(SIMD_WIDTH)
_CACHE_FLOATS = 1 << 18  # a table up to this size needs no prefetching
_TRANSPOSE_COLUMNS = 256


class OccurrenceWeights:
    """Weights of shape (classes, columns), concatenated by column, for products with sparse rows.

    The table may exceed the cache, so it is stored by column. Fewer than SIMD_WIDTH classes are
    not padded: a vector load then extends into the next column, and the excess is ignored.
    """

    def __init__(self, *parts: FloatArray) -> None:
        self.class_count = stride = len(parts[0])
        if self.class_count >= SIMD_WIDTH:
            stride = SIMD_WIDTH * count_vectors(self.class_count)
        offsets = compute_offsets([part.shape[1] for part in parts])
        self.table = allocate_aligned_zeros(offsets[-1] + SIMD_WIDTH, stride)
        for start, part in zip(offsets[:-1], parts, strict=True):
            _transpose_weights(np.ascontiguousarray(part), self.table[start:])

    def add_products(self, entries: SparseCounts, scores: FloatArray) -> None:
        """Add Σ_j x_j · w_cj to `scores`. A zero or missing x_j adds nothing, even against -inf."""
        add = _add_single_vector if self.class_count <= SIMD_WIDTH else _add_multiple_vectors
        add(*entries, self.table, self.table.size > _CACHE_FLOATS, scores)


@kernel()
def _transpose_weights(weights: FloatArray, table: FloatArray) -> None:
    for start in range(0, weights.shape[1], _TRANSPOSE_COLUMNS):
        for c in range(len(weights)):
            source, target = weights[c, start : start + _TRANSPOSE_COLUMNS], table[start:]
            for j in range(len(source)):
                target[j, c] = source[j]


def _estimate_product_steps(offsets: IntArray, columns: Array, *rest: Any) -> int:
    scores = rest[-1]
    return int(8 * (len(offsets) + len(columns)) * scores.shape[1])


@kernel(_estimate_product_steps)
def _add_single_vector(
    offsets: IntArray,
    columns: Array,
    values: FloatArray,
    table: FloatArray,
    should_prefetch: bool,
    scores: FloatArray,
) -> None:
    flat_table, stride = table.reshape(-1), np.uint64(table.shape[1])
    sums = np.zeros(2 * SIMD_WIDTH)  # the result, and then a vector of zeros
    for i in range(len(scores)):
        # Two accumulators alternate, so that no addition waits for the previous one.
        total = other_total = load_vector(sums, 1)
        for k in range(offsets[i], offsets[i + 1]):
            if should_prefetch:
                next_column = columns[min(k + _PREFETCH_DISTANCE, offsets[-1] - _ONE)]
                prefetch_cells(flat_table, next_column * stride, 1)
            if values[k] > 0:
                start = columns[k] * stride
                weights = load_vector(flat_table[start : start + _VECTOR_WIDTH], 0)
                total, other_total = other_total, multiply_add(weights, values[k], total)
        store_vector(sums, 0, total + other_total)
        for c in range(table.shape[1]):
            scores[i, 0, c] += sums[c]


@kernel(_estimate_product_steps)
def _add_multiple_vectors(
    offsets: IntArray,
    columns: Array,
    values: FloatArray,
    table: FloatArray,
    should_prefetch: bool,
    scores: FloatArray,
) -> None:
    stride = scores.shape[1]
    for i in range(len(scores)):
        for k in range(offsets[i], offsets[i + 1]):
            x, start = values[k], np.int64(columns[k]) * stride
            next_start = np.int64(columns[min(k + _PREFETCH_DISTANCE, offsets[-1] - _ONE)]) * stride
            if x > 0:
                for vector in range(stride):
                    if should_prefetch:
                        prefetch_cells(table, (next_start + vector) * SIMD_WIDTH, 1)
                    index, weights = i * stride + vector, load_vector(table, start + vector)
                    total = multiply_add(weights, x, load_vector(scores, index))
                    store_vector(scores, index, total)
