"""Independent Bernoulli distributions of whether each column of counts is present."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.data.batch_editing import expand_offsets
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions, DenseContributions
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.linear_factor import LinearFactor
from bayeskit.distributions.normalization import TIE_TOLERANCE
from bayeskit.stats.smoothing import compute_log_lidstone
from bayeskit.stats.token_counts import OccurrenceCounts


@dataclass(frozen=True, eq=False)
class Bernoulli(ConditionalDistribution):
    """P(present | c) = θ_cj = (N_cj + α) / (N_c + 2α), over the rows where j is not missing.

    Attributes
    ----------
    class_counts : ndarray of shape (classes,)
    alpha : float
    threshold : float
        A count above it is present.
    """

    _statistic: OccurrenceCounts = field(repr=False)
    class_counts: FloatArray
    alpha: float
    threshold: float

    @property
    def counts(self) -> tuple[FloatArray, FloatArray]:
        """The weight of the rows where each column is present, and absent, by class."""
        present, missing = np.hsplit(self._statistic.totals, 2)
        totals = self.class_counts[:, None]
        absent = totals - missing
        absent -= present
        absent[absent < TIE_TOLERANCE * totals] = 0  # rounding error of weights that cancel
        return present, absent

    @property
    def log_probabilities(self) -> tuple[FloatArray, FloatArray]:
        """The logs of θ_cj and of 1 − θ_cj, each as (classes, columns)."""
        present, absent = self.counts
        has_missing_values = self._statistic.totals[:, len(self.columns) :].any()
        totals = present + absent if has_missing_values else self.class_counts[:, None]
        return (
            compute_log_lidstone(present, totals, 2, self.alpha),
            compute_log_lidstone(absent, totals, 2, self.alpha),
        )

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return the log-likelihood ratio of each column's presence or absence."""
        offsets, entries, indicators = self._statistic.extract_counts(batch)
        width, is_listed = len(self.columns), indicators > 0
        indices = np.tile(2 * width + np.arange(width), (len(offsets) - 1, 1))
        entries = entries[is_listed]
        indices[expand_offsets(offsets)[is_listed], entries % width] = entries
        return [DenseContributions(self.columns, pairs.subtract_entries(self._logs, indices))]

    @cached_property
    def _logs(self) -> FloatArray:
        """The terms of all columns if present, then if missing, then if absent."""
        log_present, log_absent = self.log_probabilities
        return np.hstack([log_present, np.zeros_like(log_present), log_absent])

    def _compile_factors(self) -> list[Factor]:
        return [_BernoulliFactor(self, self._statistic)]


class _BernoulliFactor:
    """The score of a row of zeros, plus a correction for each column that is present or missing.

    Its tables are built at the first prediction, since on many columns they cost more than a fit.
    """

    def __init__(self, distribution: Bernoulli, statistic: OccurrenceCounts) -> None:
        self.distribution, self.statistic = distribution, statistic

    @cached_property
    def _linear_factors(self) -> tuple[LinearFactor, LinearFactor | None]:
        """The scores, and the number of columns with θ_cj = 1 that are absent from a row."""
        log_present, log_absent = self.distribution.log_probabilities
        violations = None
        if (is_required := np.isinf(log_absent)).any():
            log_absent[is_required] = 0
            weights = -is_required.astype(float)
            violations = LinearFactor(self.statistic, weights, weights, bias=-weights.sum(axis=1))
        log_present -= log_absent
        bias = log_absent.sum(axis=1)
        missing_weights = np.negative(log_absent, out=log_absent)
        return LinearFactor(self.statistic, log_present, missing_weights, bias=bias), violations

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        linear, violations = self._linear_factors
        linear.add_log_likelihoods(scores, batch)
        if violations:
            violation_counts = np.zeros_like(scores)
            violations.add_log_likelihoods(violation_counts, batch)
            scores[violation_counts > 0] = -np.inf
