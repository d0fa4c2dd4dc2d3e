"""Text columns as bags of tokens, each column a multinomial given the class.

A model gains text columns by adding `create_text_statistics` to its statistics, and
`estimate_text_distributions` to its distributions.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.vocabulary import Vocabulary
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions, SparseContributions
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.occurrence_weights import OccurrenceWeights
from bayeskit.stats.smoothing import estimate_log_multinomial
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics, to_sparse_counts


@dataclass(frozen=True, eq=False)
class TextDistribution(ConditionalDistribution):
    """A distribution of the tokens of one text column.

    Attributes
    ----------
    vocabulary : Vocabulary
        Gives each of `tokens` its index plus 1, and any other token 0.
    """

    vocabulary: Vocabulary = field(repr=False)

    @property
    def position(self) -> int:
        """The position of the column among the schema's text columns."""
        return int(np.searchsorted(self.schema.text, self.columns[0]))

    @property
    def tokens(self) -> list[str]:
        """The tokens, in the order of the last axis of each array."""
        return self.vocabulary.tokens.to_strings()


@dataclass(frozen=True, eq=False)
class TokenMultinomial(TextDistribution):
    """Π_t P(t | c) over the tokens of one text column. Tokens unseen in training are skipped.

    P(t | c) = (N_tc + α) / (N_c + Vα), where N_c counts the class's tokens and V the distinct ones.

    Attributes
    ----------
    counts : ndarray of shape (classes, tokens)
    alpha : float
    """

    counts: FloatArray
    alpha: float

    @property
    def log_probabilities(self) -> FloatArray:
        """The log of P(t | c), as (classes, tokens)."""
        return estimate_log_multinomial(self.counts, self.alpha)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return the log-likelihood ratio of each token, times its count."""
        column, texts = int(self.columns[0]), batch.texts[self.position]
        return [SparseContributions.from_texts(column, texts, self.vocabulary, self._logs, pairs)]

    @cached_property
    def _logs(self) -> FloatArray:
        return self.log_probabilities

    def _compile_factors(self) -> list[Factor]:
        return [TokenFactor(self, self.log_probabilities)]


class TokenFactor:
    """The sum of `logs`, of shape (classes, tokens), over the known tokens of a text."""

    def __init__(self, distribution: TextDistribution, logs: FloatArray) -> None:
        self.position, self.vocabulary = distribution.position, distribution.vocabulary
        unknown_token_logs = np.zeros((len(logs), 1))
        self.weights = OccurrenceWeights(unknown_token_logs, logs)
        self.logs = self.weights.table

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the term of each of a row's tokens."""
        texts = batch.texts[self.position]
        token_ids = self.vocabulary.find_tokens(texts.spans)
        self.weights.add_products(to_sparse_counts(texts, token_ids), scores)


def estimate_text_distributions(
    schema: Schema, statistics: Statistics, alpha: float
) -> list[ConditionalDistribution]:
    """Return a `TokenMultinomial` for each text column."""
    return [
        TokenMultinomial(schema, np.array([column]), tokens.vocabulary, tokens.counts, alpha)
        for column, tokens in statistics[TextStatistics].token_counts.items()
    ]
