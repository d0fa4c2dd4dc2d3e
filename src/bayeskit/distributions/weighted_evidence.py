"""Columns whose log-likelihood ratios are weighted: one lookup table for each column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.simd import pack_vectors
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import (
    ClassPairs,
    Contributions,
    DenseContributions,
    SparseContributions,
)
from bayeskit.distributions.likelihoods import CategoricalFactor, Factor
from bayeskit.distributions.token_multinomial import TextDistribution, TokenFactor

_MAX_LOG = 700  # beyond it, the exponential overflows or is 0


@dataclass(frozen=True, eq=False)
class WeightedTables(ConditionalDistribution):
    """P(x) · (P(x | c) / P(x))^w for every categorical or binned column.

    A missing value is a state. A label unseen in training has the log ratio 0.

    Attributes
    ----------
    weights : ndarray of shape (columns,)
        w, the sum of the weights of each column's terms.
    state_log_ratios : ndarray of shape (classes, encoded states)
        w · log(P(x | c) / P(x)) for all columns, concatenated at `Schema.offsets`.
    state_counts : ndarray of shape (classes, encoded states)
        The weight of the training rows in each class and state.
    """

    weights: FloatArray
    state_log_ratios: FloatArray
    state_counts: FloatArray

    @property
    def log_ratios(self) -> dict[Any, FloatArray]:
        """What a value adds to each class's score, by column name, as (classes, states + 1).

        The last state is the missing value.
        """
        return self._split_by_column(self.state_log_ratios)

    @property
    def counts(self) -> dict[Any, FloatArray]:
        """N_x,c by column name, in the shape of `log_ratios`."""
        return self._split_by_column(self.state_counts)

    @cached_property
    def has_missing_evidence(self) -> BoolArray:
        """Whether a missing value changes the posterior, as (columns,)."""
        return self.state_log_ratios[:, self.schema.missing_indices].any(axis=0)

    @cached_property
    def log_marginals(self) -> FloatArray:
        """The log of P(x), as (encoded states,); 0 for an uninformative missing value."""
        counts, offsets = self.state_counts.sum(axis=0), self.schema.offsets
        total = counts[: offsets[1]].sum()
        logs: FloatArray = np.log(np.where(counts > 0, counts / total, 1 / max(total + 1, 2)))
        logs[self.schema.missing_indices] *= self.has_missing_evidence
        return logs

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's weighted log-likelihood ratio."""
        values = pairs.subtract_entries(self._state_logs, batch.state_indices)
        return [DenseContributions(self.columns, values)]

    def score_column(self, batch: EncodedBatch, rows: IntArray, index: int) -> FloatArray:
        """Return the weighted log-likelihood of one column, as (rows, classes)."""
        return self._state_logs.take(batch.state_indices[rows, index], axis=1).T

    @cached_property
    def _state_logs(self) -> FloatArray:
        # The further state index, after those of all columns, is that of an unseen label.
        logs = np.pad(self.state_log_ratios + self.log_marginals, [(0, 0), (0, 1)])
        return np.ascontiguousarray(logs.clip(-_MAX_LOG, _MAX_LOG))

    def _compile_factors(self) -> list[Factor]:
        return [CategoricalFactor(np.exp(self._state_logs))]

    def _split_by_column(self, table: FloatArray) -> dict[Any, FloatArray]:
        parts = np.split(table, self.schema.offsets[1:-1], axis=1)
        return dict(zip(self.names, parts, strict=True))


@dataclass(frozen=True, eq=False)
class WeightedTokens(TextDistribution):
    """Π_t (P(t | c) / P(t))^w over the tokens of one text column. Unknown tokens are skipped.

    Attributes
    ----------
    weight : float
        w, the sum of the weights of the column's terms.
    log_ratios : ndarray of shape (classes, tokens)
        What each occurrence of a token adds to each class's score.
    presence_log_ratios : ndarray of shape (classes, 2)
        What a text adds if it has no token, as a missing one, and if it has any.
    """

    weight: float
    log_ratios: FloatArray
    presence_log_ratios: FloatArray

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return the term of each token, and that of having any."""
        column, texts = int(self.columns[0]), batch.texts[self.position]
        has_tokens = np.minimum(np.diff(texts.offsets), 1)[:, None]
        presence = pairs.subtract_entries(self.presence_log_ratios, has_tokens)
        if self.position in batch.unobserved_texts:
            presence *= has_tokens
        return [
            SparseContributions.from_texts(column, texts, self.vocabulary, self.log_ratios, pairs),
            DenseContributions(self.columns, presence),
        ]

    def _compile_factors(self) -> list[Factor]:
        return [
            TokenFactor(self, self.log_ratios),
            _PresenceFactor(self.position, self.presence_log_ratios),
        ]


class _PresenceFactor:
    def __init__(self, position: int, log_ratios: FloatArray) -> None:
        self.position, self.presence_logs = position, pack_vectors(log_ratios).swapaxes(0, 1)

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        has_tokens = np.diff(batch.texts[self.position].offsets) > 0
        rows = has_tokens if self.position in batch.unobserved_texts else slice(None)
        scores[rows] += self.presence_logs[has_tokens[rows].astype(np.intp)]
