"""Whether rounding explains why a row of probabilities does not sum to 1."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets

MAX_SUM_ERROR = 0.02 + 1e-12
"""A row whose sum is further from 1 is invalid, however few digits it has."""

_NEGLIGIBLE_SUM_ERROR = 1e-6
_MAX_DIGITS = 7
_FLOAT32_TOLERANCE = 1e-7


def find_unexplained_rows(
    entries: FloatArray, row_starts: IntArray, row_widths: IntArray
) -> IntArray:
    """Return the indices of the rows whose sum is within 0.02 of 1, but not because of rounding.

    Trailing zeros are not recoverable, so a row's precision is that of its most precise entry,
    in decimal places or in significant digits (at least 2), whichever allows more error. Each entry
    may then be off by half a unit in its last place.
    """
    with np.errstate(all="ignore"):
        errors = np.add.reduceat(entries, row_starts) - 1
    rows = np.flatnonzero((abs(errors) >= _NEGLIGIBLE_SUM_ERROR) & (abs(errors) <= MAX_SUM_ERROR))
    if not len(rows):
        return rows
    errors, widths = errors[rows], row_widths[rows]
    starts = compute_offsets(widths)[:-1]
    values = entries[np.arange(widths.sum()) + (row_starts[rows] - starts).repeat(widths)]

    def broadcast_row_max(array: FloatArray) -> FloatArray:
        return np.maximum.reduceat(array, starts).repeat(widths)

    is_zero = values < 1e-300
    values = np.where(is_zero, 1, values)
    leading_zeros = np.maximum(-np.floor(np.log10(values) + _FLOAT32_TOLERANCE) - 1, 0)
    digits = _count_digits(values * 10**leading_zeros)
    decimals = broadcast_row_max(leading_zeros + digits)
    significant_decimals = leading_zeros + np.maximum(broadcast_row_max(digits), 2)
    decimals = np.where(is_zero, decimals, np.minimum(decimals, significant_decimals))
    half_units = 0.5 * 10**-decimals
    half_units[is_zero & (errors > 0).repeat(widths)] = 0  # no probability rounds up to 0
    return rows[abs(errors) > np.add.reduceat(half_units, starts) + _FLOAT32_TOLERANCE]


def _count_digits(values: FloatArray) -> FloatArray:
    """Return the number of decimal places in each value, ignoring single-precision error."""
    digits = np.full(len(values), float(_MAX_DIGITS))
    for count in reversed(range(_MAX_DIGITS)):
        digits[abs(values.round(count) - values) <= _FLOAT32_TOLERANCE * values] = count
    return digits
