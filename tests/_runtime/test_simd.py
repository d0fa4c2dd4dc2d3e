"""The vector operations that treat missing values and row ends, compiled and interpreted."""

import numpy as np
import pytest

from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    has_missing_lane,
    load_cells,
    select_observed,
    store_vector,
)


@kernel()
def _copy_observed_cells(matrix, row, column, out):
    values = load_cells(matrix, row, column)
    store_vector(out, 0, select_observed(values, values, -1.0))
    return has_missing_lane(values)


@pytest.mark.usefixtures("either_mode")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [3, 8, 9, 21])
def test_loads_cells_and_repeats_last_column(order, width):
    matrix = np.arange(3.0 * width).reshape(3, width).copy(order)
    matrix[1, 2], matrix[2, -1], matrix[0, 0] = np.nan, np.nan, np.inf
    out = np.empty(SIMD_WIDTH)
    for row, column in np.ndindex(matrix.shape):
        cells = [matrix[row, min(column + lane, width - 1)] for lane in range(SIMD_WIDTH)]
        assert _copy_observed_cells(matrix, row, column, out) == any(map(np.isnan, cells))
        assert out.tolist() == [-1 if np.isnan(cell) else cell for cell in cells]
