"""An exponential that a kernel's loop can vectorise, with the same bits when it is interpreted.

`math.exp` calls the C library for each value, and so does NumPy on processors without AVX-512.
"""

import math
from decimal import Decimal

from bayeskit._runtime.jit import subroutine

ROUNDING_SHIFT = 1.5 * 2**52
"""A sum with this has the nearest integer in the low bits of its mantissa."""

_MIN_EXPONENT = -750.0  # below it the result is 0
_SUBNORMAL_BITS = 64  # 2^k may be subnormal, but 2^(k + 64) is not
_SUBNORMAL_SCALE = 2.0**-_SUBNORMAL_BITS
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = round(math.log(2) * 2**32) / 2**32  # its product with k is exact
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))


@subroutine
def compute_exp(x: float) -> float:
    """Return exp(x) for x ≤ 0, within one unit in the last place.

    With x = k·log 2 + r, that is 2^k times the [6/6] Padé approximant (even + odd) / (even − odd).
    """
    x = _MIN_EXPONENT if x < _MIN_EXPONENT else x  # NaN stays NaN
    k = x * _LOG2_E + ROUNDING_SHIFT - ROUNDING_SHIFT
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    r2 = r * r
    even = 2 + r2 * (5 / 22 + r2 * (1 / 396 + r2 * (1 / 332640)))
    odd = r + r * r2 * (1 / 33 + r2 * (1 / 7920))
    scaled = _SUBNORMAL_SCALE + 2 * _SUBNORMAL_SCALE * odd / (even - odd)
    return scaled * compute_power_of_two(k + _SUBNORMAL_BITS)


def compute_power_of_two(exponent: float) -> float:
    """Return 2^`exponent`, for an integer from −1022 to 1023: see `exponential_intrinsic`."""
    return 2.0**exponent
