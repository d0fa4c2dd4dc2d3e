"""The steps of EM for latent classes, with the coordinates that acceleration needs."""

from dataclasses import dataclass
from typing import override

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.distributions.conditional_independence import (
    NaiveParameters,
    create_naive_statistics,
)
from bayeskit.distributions.likelihoods import MIN_VARIANCE
from bayeskit.distributions.responsibilities import LatentClassData
from bayeskit.mixtures.latent_class.smoothing import FlooredSmoothing
from bayeskit.stats.em_acceleration import VectorEMSteps, split_vector
from bayeskit.stats.moments import Moments
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import accumulate_statistics
from bayeskit.stats.text_counts import TextStatistics

_MAX_LOG_VARIANCE_STEP = 10


@dataclass(frozen=True)
class LatentClassEMSteps(VectorEMSteps[NaiveParameters, Statistics]):
    """The coordinates are the square roots of all probabilities, the means and the log variances.

    A maximum at a probability of 0 is then a stationary point like any other.
    """

    data: LatentClassData
    smoothing: FlooredSmoothing

    @override
    def run_e_step(self, parameters: NaiveParameters) -> tuple[Statistics, float]:
        return self.data.run_e_step(parameters)

    @override
    def run_m_step(self, statistics: Statistics) -> NaiveParameters:
        return self.smoothing.estimate_parameters(statistics)

    @override
    def estimate_vector(self, statistics: Statistics) -> FloatArray:
        return self._to_vector(statistics, *self.smoothing.estimate_normals(statistics[Moments]))

    @override
    def project_vector(
        self, vector: FloatArray, statistics: Statistics
    ) -> tuple[NaiveParameters, FloatArray] | None:
        schema, moments = self.data.schema, statistics[Moments]
        projected = create_naive_statistics(schema, len(moments.weight_sums))
        tables = _get_count_tables(accumulate_statistics(schema, projected, statistics))
        shapes = [*(table.shape for table in tables), *[moments.weight_sums.shape] * 2]
        *roots, means, log_variances = split_vector(vector, shapes)
        for table, root, totals in zip(tables, roots, self._sum_counts(statistics), strict=True):
            table[...] = totals * root**2 - self.smoothing.alpha
        _, current = self.smoothing.estimate_normals(moments)
        log_ratios = np.where(current < MIN_VARIANCE, 0, log_variances - _compute_logs(current))
        if (abs(log_ratios) > _MAX_LOG_VARIANCE_STEP).any():
            return None
        normals = means, self.smoothing.apply_floors(current * np.exp(log_ratios), moments)
        parameters = self.smoothing.build_parameters(projected, *normals)
        return parameters, self._to_vector(projected, *normals)

    @override
    def multiply_information(self, vector: FloatArray, statistics: Statistics) -> FloatArray:
        moments = statistics[Moments]
        _, variances = self.smoothing.estimate_normals(moments)
        diagonals = [4 * totals for totals in self._sum_counts(statistics)]
        diagonals.append(
            moments.weight_sums / np.where(variances < MIN_VARIANCE, np.inf, variances)
        )
        diagonals.append((moments.weight_sums + self.smoothing.var_prior) / 2)
        return np.concatenate(diagonals, axis=None) * vector

    def _to_vector(
        self, statistics: Statistics, means: FloatArray, variances: FloatArray
    ) -> FloatArray:
        pairs = zip(_get_count_tables(statistics), self._sum_counts(statistics), strict=True)
        roots = [
            np.sqrt((table + self.smoothing.alpha) / np.where(totals > 0, totals, np.inf))
            for table, totals in pairs
        ]
        return np.concatenate([*roots, means, _compute_logs(variances)], axis=None)

    def _sum_counts(self, statistics: Statistics) -> list[FloatArray]:
        """Return N + Sα for each cell of the count tables, or 0 for a missing value."""
        schema, alpha = self.data.schema, self.smoothing.alpha
        states, *others = (table + alpha for table in _get_count_tables(statistics))
        states[:, schema.missing_indices] = 0
        sums = np.add.reduceat(states, schema.offsets[:-1], axis=1)
        state_totals = sums.repeat(np.diff(schema.offsets), axis=1)
        state_totals[:, schema.missing_indices] = 0
        return [state_totals, *(np.full(t.shape, t.sum(axis=-1, keepdims=True)) for t in others)]


def _get_count_tables(statistics: Statistics) -> list[FloatArray]:
    """Return views of the counts of states, of classes, and of each text column's tokens."""
    counts, tokens = statistics[StateCounts], statistics[TextStatistics].token_counts.values()
    return [counts.state_counts, counts.class_counts, *(column.counts for column in tokens)]


def _compute_logs(variances: FloatArray) -> FloatArray:
    return np.log(np.maximum(variances, MIN_VARIANCE))
