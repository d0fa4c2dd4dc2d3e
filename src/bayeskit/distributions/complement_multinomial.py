"""The scores of complement naive Bayes. Rennie, Shih, Teevan and Karger (2003)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions, SparseContributions
from bayeskit.distributions.likelihoods import Factor, sum_factors
from bayeskit.distributions.linear_factor import LinearFactor
from bayeskit.distributions.normalization import TIE_TOLERANCE
from bayeskit.stats.smoothing import compute_log, estimate_log_multinomial
from bayeskit.stats.token_counts import OccurrenceCounts


@dataclass(frozen=True, eq=False)
class ComplementMultinomial(ConditionalDistribution):
    """The score Σ_j x_j · w_cj, with w_cj = −log θ_cj for the multinomial θ_c of all other classes.

    It is used as a log-likelihood, but is not normalised over x.

    Attributes
    ----------
    alpha : float
    is_normalized : bool
        Whether each class's weights are scaled to sum to 1.
    """

    _statistic: OccurrenceCounts = field(repr=False)
    alpha: float
    is_normalized: bool

    @property
    def complement_counts(self) -> FloatArray:
        """The sum of each column over all other classes, as (classes, columns)."""
        totals = self._statistic.totals
        return totals.sum(axis=0) - totals

    @property
    def weights(self) -> FloatArray:
        """w_cj, as (classes, columns). Under α = 0, it is infinite where only class c has j."""
        weights = estimate_log_multinomial(self.complement_counts, self.alpha)
        np.negative(weights, out=weights)
        if not self.is_normalized:
            return weights
        if np.isinf(weights).any():
            raise InputError("norm needs an alpha above 0 where a column occurs in one class alone")
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > 0, totals, 1)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each count times its weights' difference, or ±inf if it rules out a class."""
        counts = self._statistic.extract_counts(batch)
        weights, is_exclusive = self._finite_weights
        terms = SparseContributions.from_counts(counts, weights, pairs)
        if is_exclusive is not None:
            scores = sum_factors(self.factors, batch, pairs.class_count)
            totals = pairs.subtract_scores(scores)[terms.rows]
            signs = np.sign(SparseContributions.from_counts(counts, is_exclusive, pairs).values)
            np.copyto(terms.values, totals, where=np.isinf(totals) & (signs == np.sign(totals)))
        return [terms]

    @cached_property
    def _finite_weights(self) -> tuple[FloatArray, FloatArray | None]:
        """The finite part of `weights`, and an indicator of the infinite ones if there are any."""
        weights = self.weights
        if not (is_exclusive := np.isinf(weights)).any():
            return weights, None
        # As α falls to 0, a column that no other class has scores log N − log α for each count.
        log_totals = compute_log(self.complement_counts.sum(axis=1, keepdims=True))
        return np.where(is_exclusive, log_totals, weights), is_exclusive.astype(float)

    def _compile_factors(self) -> list[Factor]:
        weights, is_exclusive = self._finite_weights
        factors: list[Factor] = [LinearFactor(self._statistic, weights)]
        if is_exclusive is not None:
            factors.append(_ExclusiveColumnFactor(self._statistic, is_exclusive))
        return factors


class _ExclusiveColumnFactor:
    """Rules out all classes but those with the most counts in columns that no other class has."""

    def __init__(self, statistic: OccurrenceCounts, is_exclusive: FloatArray) -> None:
        self.counter = LinearFactor(statistic, is_exclusive)

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        counts = np.zeros_like(scores)
        self.counter.add_log_likelihoods(counts, batch)
        counts[scores == -np.inf] = 0  # a class of prior 0 must not rule out the others
        scores[counts < counts.max(axis=(1, 2), keepdims=True) * (1 - TIE_TOLERANCE)] = -np.inf
