"""Bayes' rule on scores: logs of joint probabilities, shifted so that nothing underflows."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exponential import compute_exp
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.scalar_loop import scalar_range

TIE_TOLERANCE = 1e-12
"""Scores and risks this close are equal but for rounding, and the first of them wins."""


@kernel(lambda _, shifted: shifted.size)
def subtract_row_max(scores: FloatArray, shifted: FloatArray) -> int:
    """Subtract each row's maximum from its scores, which may be padded with further columns.

    Return the first row that has no finite maximum, or -1.
    """
    class_count = np.uint64(shifted.shape[1])
    for i in range(len(shifted)):
        maximum, is_valid = -np.inf, True
        for c in scalar_range(class_count):
            maximum = scores[i, c] if scores[i, c] > maximum else maximum
            is_valid &= scores[i, c] < np.inf
        if maximum == -np.inf or not is_valid:
            return i
        for c in scalar_range(class_count):
            shifted[i, c] = scores[i, c] - maximum
    return -1


def to_posterior(shifted: FloatArray) -> FloatArray:
    """Convert shifted scores to P(class | row), in place."""
    _exponentiate_and_normalize(shifted)
    return shifted


def to_log_posterior(shifted: FloatArray) -> FloatArray:
    """Convert shifted scores to log P(class | row), in place."""
    shifted -= np.log(np.einsum("ij->i", np.exp(shifted)))[:, None]
    return shifted


def exponentiate_columns(logs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Replace C-ordered `logs` by exp(logs − maxima), and return each column's maximum and sum.

    A column that is −∞ throughout has a finite maximum, and the sum 0.
    """
    maxima, sums = np.full(logs.shape[1], np.finfo(float).min), np.zeros(logs.shape[1])
    _exponentiate_and_sum(logs, maxima, sums)
    return maxima, sums


@kernel()
def select_most_probable(shifted: FloatArray) -> IntArray:
    """Return each row's first class that ties with its maximum."""
    best = np.empty(len(shifted), np.intp)
    for i in range(len(shifted)):
        first = 0
        for c in range(shifted.shape[1] - 1, -1, -1):
            first = c if shifted[i, c] >= -TIE_TOLERANCE else first
        best[i] = first
    return best


@kernel(lambda shifted: 5 * shifted.size)
def _exponentiate_and_normalize(shifted: FloatArray) -> None:
    cells, class_count = shifted.flat, shifted.shape[1]
    for cell in range(shifted.size):
        cells[cell] = compute_exp(cells[cell])
    for start in range(0, shifted.size, class_count):
        total = 0.0
        for cell in scalar_range(np.uint64(start), np.uint64(start + class_count)):
            total += cells[cell]
        scale = 1 / total
        for cell in scalar_range(np.uint64(start), np.uint64(start + class_count)):
            cells[cell] *= scale


@kernel(lambda logs, *_: 5 * logs.size)
def _exponentiate_and_sum(logs: FloatArray, maxima: FloatArray, sums: FloatArray) -> None:
    for i in range(len(logs)):
        for j in range(len(maxima)):
            maxima[j] = logs[i, j] if logs[i, j] > maxima[j] else maxima[j]
    for i in range(len(logs)):
        for j in range(len(maxima)):
            logs[i, j] = value = compute_exp(logs[i, j] - maxima[j])
            sums[j] += value
