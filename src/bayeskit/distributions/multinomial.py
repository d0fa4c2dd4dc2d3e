"""One multinomial distribution over columns of counts."""

from dataclasses import dataclass, field
from functools import cached_property

from bayeskit._runtime.array_types import FloatArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions, SparseContributions
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.linear_factor import LinearFactor
from bayeskit.stats.smoothing import estimate_log_multinomial
from bayeskit.stats.token_counts import OccurrenceCounts


@dataclass(frozen=True, eq=False)
class Multinomial(ConditionalDistribution):
    """P(x | c) ∝ Π_j θ_cj^x_j, with θ_cj = (N_cj + α) / (Σ_j N_cj + Vα) for V columns.

    Attributes
    ----------
    alpha : float
    """

    _statistic: OccurrenceCounts = field(repr=False)
    alpha: float

    @property
    def counts(self) -> FloatArray:
        """N_cj, as (classes, columns)."""
        return self._statistic.totals

    @property
    def log_probabilities(self) -> FloatArray:
        """The log of θ_cj, as (classes, columns)."""
        return estimate_log_multinomial(self.counts, self.alpha)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return the log-likelihood ratio of each column, times its count."""
        counts = self._statistic.extract_counts(batch)
        return [SparseContributions.from_counts(counts, self._logs, pairs)]

    @cached_property
    def _logs(self) -> FloatArray:
        return self.log_probabilities

    def _compile_factors(self) -> list[Factor]:
        return [LinearFactor(self._statistic, self.log_probabilities)]
