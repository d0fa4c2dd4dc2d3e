"""Factors: the compiled form of conditional distributions, on which kernels score rows.

Scores have shape (rows, vectors, SIMD_WIDTH): the classes in order, padded to whole SIMD vectors.
The two factors here are shared by several distributions and by the mixtures.
"""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import (
    PREFETCH_DISTANCE,
    broadcast_vector,
    load_vector,
    pack_vectors,
    prefetch_cells,
    store_vector,
)
from bayeskit.data.encoder import EncodedBatch
from bayeskit.stats.smoothing import compute_log

MIN_VARIANCE = np.finfo(float).tiny
"""A smaller variance marks a constant column."""

_TILE_WIDTH = 64  # columns whose parameters stay in the L1 cache while all rows use them


class Factor(Protocol):
    """One term of the log-likelihood."""

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch, /) -> None:
        """Add log P(some columns | class) to the scores of each row of a batch."""


def compute_joint_scores(
    initial_scores: FloatArray, factors: Iterable[Factor], batch: EncodedBatch
) -> FloatArray:
    """Return a packed log prior plus every factor, as (rows, padded classes)."""
    scores = initial_scores[None].repeat(len(batch.state_indices), axis=0)
    for factor in factors:
        factor.add_log_likelihoods(scores, batch)
    return scores.reshape(len(scores), initial_scores.size)


def sum_factors(factors: Iterable[Factor], batch: EncodedBatch, class_count: int) -> FloatArray:
    """Return the log-likelihood under some factors, as (rows, classes)."""
    zeros = pack_vectors(np.zeros(class_count))
    return compute_joint_scores(zeros, factors, batch)[:, :class_count]


def select_numbers(batch: EncodedBatch, positions: IntArray) -> FloatArray:
    """Return the numeric columns of a batch at ascending `positions` among them."""
    if len(positions) == batch.numbers.shape[1]:
        return batch.numbers
    return to_readonly(batch.numbers.take(positions, axis=1))


def estimate_scoring_steps(values: Array, *arguments: Array) -> int:
    """Return the cost of a kernel whose first argument is the rows and last is the scores."""
    return 8 * values.size * arguments[-1].shape[1]


class CategoricalFactor:
    """All discrete columns, from probabilities of shape (classes, encoded states)."""

    def __init__(self, probabilities: FloatArray) -> None:
        self.logs = pack_vectors(compute_log(probabilities))

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the log-probability of each row's states."""
        _add_table_entries(batch.state_indices, self.logs, scores)


class NormalFactor:
    """Normal densities of some numeric columns, from parameters of shape (classes, columns).

    A constant column, whose variances are zero, adds nothing.
    """

    def __init__(self, positions: IntArray, means: FloatArray, variances: FloatArray) -> None:
        self.positions = positions
        is_varying = variances >= MIN_VARIANCE
        variances = np.where(is_varying, variances, 1)
        scales = is_varying * np.sqrt(0.5 / variances)
        log_normalizers = is_varying * np.log(2 * np.pi * variances) / 2
        self.terms = pack_vectors(np.stack([means, scales, log_normalizers], axis=-1))

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the log-density of each row's observed values."""
        _add_normal_densities(select_numbers(batch, self.positions), self.terms, scores)


# Both kernels score two rows at a time, since each sum would otherwise wait for its last addition.
# An odd last row is its own partner.


@kernel(estimate_scoring_steps)
def _add_table_entries(state_indices: Array, logs: FloatArray, scores: FloatArray) -> None:
    vector_count, (row_count, column_count) = len(logs), state_indices.shape
    for vector in range(vector_count):
        table = logs[vector]
        for i in range(0, row_count, 2):
            k = i + (i + 1 < row_count)
            first = load_vector(scores, i * vector_count + vector)
            second = load_vector(scores, k * vector_count + vector)
            for j in range(column_count):
                first += load_vector(table, state_indices[np.uint64(i), j])
                second += load_vector(table, state_indices[np.uint64(k), j])
            store_vector(scores, i * vector_count + vector, first)
            store_vector(scores, k * vector_count + vector, second)


@kernel(estimate_scoring_steps)
def _add_normal_densities(numbers: FloatArray, terms: FloatArray, scores: FloatArray) -> None:
    vector_count, row_count = len(terms), len(numbers)
    for vector in range(vector_count):
        for start in range(0, numbers.shape[1], _TILE_WIDTH):
            table = terms[vector, start : start + _TILE_WIDTH]
            normalizers = broadcast_vector(0.0)
            for j in range(len(table)):
                normalizers += load_vector(table, 3 * j + 2)
            for i in range(0, row_count, 2):
                prefetch_cells(numbers, i * numbers.shape[1] + PREFETCH_DISTANCE, 2 * len(table))
                k = i + (i + 1 < row_count)
                first, second, is_complete = broadcast_vector(0.0), broadcast_vector(0.0), True
                for j in range(len(table)):
                    mean, scale = load_vector(table, 3 * j), load_vector(table, 3 * j + 1)
                    column = np.uint64(start + j)
                    x, y = numbers[np.uint64(i), column], numbers[np.uint64(k), column]
                    if x == x:
                        z = (x - mean) * scale
                        first += z * z
                    else:
                        is_complete = False
                    if y == y:
                        z = (y - mean) * scale
                        second += z * z
                    else:
                        is_complete = False
                for row in scalar_range(i, k + 1):
                    observed_normalizers = normalizers if is_complete else broadcast_vector(0.0)
                    for j in scalar_range(0 if is_complete else len(table)):
                        if numbers[row, start + j] == numbers[row, start + j]:
                            observed_normalizers += load_vector(table, 3 * j + 2)
                    total = (first if row == i else second) + observed_normalizers
                    index = row * vector_count + vector
                    store_vector(scores, index, load_vector(scores, index) - total)
