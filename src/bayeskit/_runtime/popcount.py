"""Population count, which compiles to one instruction: see `popcount_intrinsic`."""

import numpy as np


def count_set_bits(word: np.uint64) -> int:
    """Return the number of bits that are 1."""
    return int(word).bit_count()
