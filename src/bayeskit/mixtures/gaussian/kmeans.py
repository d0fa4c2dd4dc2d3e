"""Weighted k-means on standardised columns, in which missing values add no distance."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.parallel import map_rows
from bayeskit._runtime.simd import allocate_aligned_zeros
from bayeskit.mixtures.gaussian.distances import compute_squared_distances, find_argmax
from bayeskit.mixtures.seeding import sample_indices

_MAX_ITERATIONS = 100
_TRIAL_COUNT = 8
_PART_OVERHEAD = 2**14  # the fixed cost of a parallel part, in cells
_TOLERANCE = 1e-4  # the centres' squared movement in an iteration, for each column


class Partition(NamedTuple):
    """An assignment of rows to clusters."""

    labels: IntArray
    centres: FloatArray
    """The mean of each label's rows, standardised."""


class KMeans:
    """k-means on `rows`, which are centred and have a variance of about 1."""

    def __init__(self, rows: FloatArray, weights: FloatArray) -> None:
        self.rows, self.weights = rows, weights

    def draw_seeds(
        self, count: int, rng: np.random.RandomState, *, by_distance: bool
    ) -> FloatArray:
        """Return distinct rows drawn by weight, or by greedy k-means++ if `by_distance`.

        That also weights each row by its squared distance from the seeds so far, and keeps the
        trial of lowest inertia (Arthur and Vassilvitskii, 2007).
        """
        seeds: list[FloatArray] = []
        min_distances, draw_weights = np.full(len(self.rows), np.inf), self.weights
        for _ in range(count):
            uniforms = rng.uniform(size=_TRIAL_COUNT if by_distance and seeds else 1)
            indices = sample_indices(draw_weights if draw_weights.any() else self.weights, uniforms)
            trials = self.rows[indices]
            trials[np.isnan(trials)] = 0
            distances, inertias = self._evaluate_trials(trials, min_distances)
            is_best = inertias <= inertias.min() * (1 + 1e-6)  # rounding must not break a tie
            seeds.append(trials[is_best.argmax()])
            min_distances = distances[is_best.argmax()]
            draw_weights = self.weights * (min_distances if by_distance else min_distances > 0)
        return np.array(seeds)

    def assign_rows(self, centres: FloatArray) -> Partition:
        """Assign each row to its nearest centre. A coordinate without any value is unchanged."""
        labels = np.empty(len(self.rows), np.int64)

        def sum_part(blocks: list[slice]) -> FloatArray:
            sums = allocate_aligned_zeros(2, *centres.shape)
            for rows in blocks:
                labels[rows] = find_nearest_centres(self.rows[rows], centres)
                _add_rows(self.rows[rows], self.weights[rows], labels[rows], sums[0], sums[1])
            return sums

        row_width = sum(centres.shape)
        parts = map_rows(
            sum_part, len(labels), row_width, description="k-means", overhead=_PART_OVERHEAD
        )
        sums, totals = reduce(np.add, parts)
        return Partition(labels, np.divide(sums, totals, out=centres.copy(), where=totals > 0))

    def run_lloyd(self, centres: FloatArray) -> Partition:
        """Run Lloyd's algorithm from `centres`."""
        for _ in range(_MAX_ITERATIONS):
            partition = self.assign_rows(centres)
            if ((partition.centres - centres) ** 2).sum() < _TOLERANCE * centres.shape[1]:
                break
            centres = partition.centres
        return partition

    def _evaluate_trials(
        self, trials: FloatArray, min_distances: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return, for each trial as a new seed, the updated `min_distances` and the inertia."""
        row_count, width = self.rows.shape
        distances = np.empty((len(trials), row_count))

        def sum_part(blocks: list[slice]) -> FloatArray:
            rows = slice(blocks[0].start, blocks[-1].stop)
            trial_distances = _compute_scaled_distances(self.rows[rows], trials, 1.0)
            updated = np.minimum(trial_distances, min_distances[rows], out=distances[:, rows])
            return np.einsum("ti,i->t", updated, self.weights[rows])

        parts = map_rows(sum_part, row_count, width, description="k-means", overhead=_PART_OVERHEAD)
        return distances, reduce(np.add, parts)


def find_nearest_centres(rows: FloatArray, centres: FloatArray) -> IntArray:
    """Return the index of each row's nearest centre. The first wins a tie, despite rounding."""
    factors = -1 - 1e-9 * np.arange(len(centres))[:, None]
    return np.maximum(find_argmax(_compute_scaled_distances(rows, centres, factors)), 0)


def _compute_scaled_distances(
    rows: FloatArray, centres: FloatArray, factors: FloatArray | float
) -> FloatArray:
    """Return the squared distances times each centre's factor, as (centres, rows)."""
    shape = centres.shape
    return compute_squared_distances(rows, centres, np.full(shape, factors), np.zeros(shape))


@kernel()
def _add_rows(
    rows: FloatArray, weights: FloatArray, labels: IntArray, sums: FloatArray, totals: FloatArray
) -> None:
    for i in range(len(rows)):
        label, weight = labels[i], weights[i]
        for j in range(rows.shape[1]):
            x = rows[i, j]
            sums[label, j] += weight * x if x == x else 0.0
            totals[label, j] += weight if x == x else 0.0
