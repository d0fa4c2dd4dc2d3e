"""Eight floats handled as one value, so that a kernel scores eight classes at a time.

These are the NumPy implementations. In compiled code a vector is a SIMD register, with
`+`, `-`, `*` and `/` between vectors or with a float: see `simd_intrinsics`.
"""

import math

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray

SIMD_WIDTH = 8

PREFETCH_DISTANCE = 512
"""How many cells ahead a pass over a table prefetches, so that its arithmetic hides the reads."""


def broadcast_vector(value: float) -> FloatArray:
    """Return the vector that has `value` in every lane."""
    return np.full(SIMD_WIDTH, value)


def load_vector(table: FloatArray, row: int) -> FloatArray:
    """Load row `row` of a C-ordered table viewed as (-1, SIMD_WIDTH)."""
    return table.reshape(-1, SIMD_WIDTH)[row].copy()


def load_cells(matrix: FloatArray, row: int, column: int) -> FloatArray:
    """Load a row's cells from `column` on, in any layout. Lanes past its end repeat the last."""
    return matrix[row].take(range(column, column + SIMD_WIDTH), mode="clip")


def select_observed(
    values: FloatArray, if_observed: FloatArray | float, if_missing: FloatArray | float
) -> FloatArray:
    """Return `if_missing` in the lanes where `values` is NaN, and `if_observed` in the others."""
    return np.where(np.isnan(values), if_missing, if_observed)


def has_missing_lane(values: FloatArray) -> bool:
    """Return whether any lane is NaN."""
    return bool(np.isnan(values).any())


def store_vector(table: FloatArray, row: int, vector: FloatArray) -> None:
    """Overwrite row `row` of a C-ordered table viewed as (-1, SIMD_WIDTH)."""
    table.reshape(-1, SIMD_WIDTH)[row] = vector


def multiply_add(left: FloatArray, right: FloatArray | float, total: FloatArray) -> FloatArray:
    """Return `left * right + total`. Compiled code may round only once."""
    return left * right + total


def prefetch_cells(array: Array, start: int, count: int) -> None:
    """Prefetch `count` cells from the flat index `start` of a C-ordered array, or past its end."""


def count_vectors(n_classes: int) -> int:
    """Return the number of vectors that hold one float for each class."""
    return -(-n_classes // SIMD_WIDTH)


def allocate_aligned_zeros(*shape: int) -> FloatArray:
    """Allocate zeros aligned to a cache line, which avoids split loads and false sharing."""
    size = math.prod(shape)
    buffer = np.zeros(size + SIMD_WIDTH)
    start = -buffer.__array_interface__["data"][0] // buffer.itemsize % SIMD_WIDTH
    return buffer[start : start + size].reshape(shape)


def pack_vectors(class_values: FloatArray) -> FloatArray:
    """Rearrange (classes, ...) as (vectors, ..., SIMD_WIDTH), padded with zeros."""
    table = allocate_aligned_zeros(
        count_vectors(len(class_values)), *class_values.shape[1:], SIMD_WIDTH
    )
    for lane in range(min(SIMD_WIDTH, len(class_values))):
        classes = class_values[lane::SIMD_WIDTH]
        table[: len(classes), ..., lane] = classes
    return table


def unpack_vectors(scores: FloatArray, n_classes: int) -> FloatArray:
    """View (rows, vectors, SIMD_WIDTH) as (rows, classes)."""
    return scores.reshape(len(scores), scores.shape[1] * SIMD_WIDTH)[:, :n_classes]
