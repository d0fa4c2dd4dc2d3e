"""The Gram matrix of a tile of rows, which kernels sum to obtain covariances."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.jit import subroutine
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import SIMD_WIDTH, load_vector, multiply_add, store_vector

GRAM_TILE_ROWS = 64
"""Rows whose products are summed in registers."""


@subroutine
def add_gram_matrix(tile: FloatArray, row_count: int, width: int, products: FloatArray) -> None:
    """Add the lower triangle of TᵀT to `products`, where T is `tile[:row_count, :width]`.

    The rows of `tile`, and both axes of `products`, are padded to whole SIMD vectors. Four rows of
    the result are summed at a time, so that each vector is loaded once for four products.
    """
    stride = tile.shape[1] // SIMD_WIDTH
    for i in range(0, width, 4):
        factors = tile[:, i:]
        for vector in range(i // SIMD_WIDTH + 1):
            index = i * stride + vector
            sum0, sum1 = load_vector(products, index), load_vector(products, index + stride)
            sum2 = load_vector(products, index + 2 * stride)
            sum3 = load_vector(products, index + 3 * stride)
            for k in scalar_range(np.uint64(row_count)):
                values = load_vector(tile, np.int64(k) * stride + vector)
                sum0 = multiply_add(values, factors[k, 0], sum0)
                sum1 = multiply_add(values, factors[k, 1], sum1)
                sum2 = multiply_add(values, factors[k, 2], sum2)
                sum3 = multiply_add(values, factors[k, 3], sum3)
            store_vector(products, index, sum0)
            store_vector(products, index + stride, sum1)
            store_vector(products, index + 2 * stride, sum2)
            store_vector(products, index + 3 * stride, sum3)
