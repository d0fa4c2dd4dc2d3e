"""Copying some rows of a column, given by its address, into a kernel's workspace."""

import numpy as np

from bayeskit._runtime.addresses import FLOAT_BYTES, load_float
from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import subroutine
from bayeskit._runtime.scalar_loop import scalar_range


@subroutine
def gather_column(
    address: int, stride: int, rows: IntArray, is_consecutive: bool, out: FloatArray
) -> None:
    """Store a column's values in `rows`, which is not empty, at the start of `out`.

    `is_consecutive` means that `rows` ascend in steps of 1, so that whole vectors can be loaded.
    """
    if is_consecutive and stride == FLOAT_BYTES:
        first_row = rows[0]
        for i in range(len(rows)):
            out[i] = load_float(address, FLOAT_BYTES * (first_row + i))
    else:
        for i in scalar_range(np.uint64(len(rows))):
            out[i] = load_float(address, stride * rows[i])
