"""The compiled form of the distributions whose log-likelihood is linear in a row's counts."""

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.simd import pack_vectors
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.occurrence_weights import OccurrenceWeights
from bayeskit.stats.token_counts import OccurrenceCounts


class LinearFactor:
    """b_c + Σ_j x_j · w_cj, where `statistic` extracts x from a batch.

    Each array of `weights` has shape (classes, columns). Several are concatenated by column.
    """

    def __init__(
        self, statistic: OccurrenceCounts, *weights: FloatArray, bias: FloatArray | None = None
    ) -> None:
        self.statistic, self.weights = statistic, OccurrenceWeights(*weights)
        self.bias = None if bias is None else pack_vectors(bias)

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the linear function of each row's counts."""
        if self.bias is not None:
            scores += self.bias
        self.weights.add_products(self.statistic.extract_counts(batch), scores)
