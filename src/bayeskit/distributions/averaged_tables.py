"""The likelihood of AODE: a mean over the models in which one column is the parent of the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray
from bayeskit._runtime.parallel import BLOCK_CELLS
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.categorical import CategoricalTables
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import (
    ClassPairs,
    Contributions,
    DenseContributions,
    compute_logarithmic_mean,
)
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.normalization import exponentiate_columns
from bayeskit.distributions.one_dependence import OneDependenceFactors
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.smoothing import compute_log, estimate_lidstone


@dataclass(frozen=True, eq=False)
class AveragedTables(ConditionalDistribution):
    """P(x | c) = mean_i P(c, x_i) · Π_{j≠i} P(x_j | c, x_i) / P(c), over supported values x_i.

    Attributes
    ----------
    naive_tables : CategoricalTables
        The counts of single states, and α. It scores a row that has no supported value.
    pair_counts : PairCounts
    class_counts : ndarray of shape (classes,)
    min_support : float
        The weight of rows that a value needs in order to be a parent.
    """

    naive_tables: CategoricalTables
    pair_counts: PairCounts
    class_counts: FloatArray
    min_support: float

    @property
    def parents(self) -> dict[Any, list[Any]]:
        """The columns that are each column's parent in one of the averaged models."""
        names = self.names
        return {name: [other for other in names if other != name] for name in names}

    @cached_property
    def is_supported(self) -> BoolArray:
        """Whether each encoded state can be a parent."""
        support = self.naive_tables.state_counts.sum(axis=0)
        is_supported: BoolArray = support >= self.min_support * (1 - 1e-12)
        is_supported[self.schema.missing_indices] = False
        return is_supported

    @property
    def class_probabilities(self) -> FloatArray:
        """The P(c) that is divided out, so that another prior can replace it."""
        counts = self.class_counts
        return estimate_lidstone(counts, counts.sum(), len(counts), self.naive_tables.alpha)

    @property
    def joint_probabilities(self) -> FloatArray:
        """P(c, x_i) = (N_c,x_i + α) / (N_i + K·S_i·α), as (classes, encoded states)."""
        schema, state_counts = self.schema, self.naive_tables.state_counts
        support, widths = state_counts.sum(axis=0), schema.sizes + 1
        support[schema.missing_indices] = 0
        totals = np.repeat(np.add.reduceat(support, schema.offsets[:-1]), widths)
        cell_counts = len(state_counts) * np.repeat(schema.sizes, widths)
        return estimate_lidstone(state_counts, totals, cell_counts, self.naive_tables.alpha)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's naive ratio, plus half of each interaction that it takes part in.

        An interaction is what a parent adds to its child's log-likelihood ratio. It is weighted by
        the parent's fraction of the mean. Under α = 0 that is undefined, so cells are masked.
        """
        if not self.naive_tables.alpha or len(self.columns) < 2:
            return super().compute_contributions(batch, pairs)
        values = pairs.subtract_entries(self.naive_tables.state_logs, batch.state_indices)
        rows = np.flatnonzero(self.is_supported[batch.state_indices].any(axis=1))
        chunk_size = 1 + BLOCK_CELLS // len(self.columns) ** 2
        for start in range(0, len(rows), chunk_size):
            chunk = rows[start : start + chunk_size]
            values[chunk] += self._compute_interactions(
                batch.state_indices[chunk], pairs.take_rows(chunk), values[chunk]
            )
        return [DenseContributions(self.columns, values)]

    def _compute_interactions(
        self, state_indices: Array, pairs: ClassPairs, naive_ratios: FloatArray
    ) -> FloatArray:
        members, is_parent = self._factor.members, self.is_supported[state_indices]
        first, second = (members.get_logs(state_indices, each) for each in pairs[:2])
        first[~is_parent] = second[~is_parent] = 0
        weights = _compute_member_weights(first.sum(axis=2), second.sum(axis=2), is_parent)
        interactions = weights[:, :, None] * (first - second - naive_ratios[:, None])
        return (interactions.sum(axis=1) + interactions.sum(axis=2)) / 2

    @cached_property
    def _factor(self) -> _AveragedFactor:
        return _AveragedFactor(self)

    def _compile_factors(self) -> list[Factor]:
        return [self._factor]


def _compute_member_weights(
    first: FloatArray, second: FloatArray, is_used: BoolArray
) -> FloatArray:
    """Return w such that log Σ exp(first) − log Σ exp(second) = Σ w · (first − second) in each row.

    w is proportional to the logarithmic mean of a member's fractions of the two sums (Ang, 2004).
    """
    first, second = (
        logs - np.logaddexp.reduce(np.where(is_used, logs, -np.inf), axis=1, keepdims=True)
        for logs in (first, second)
    )
    means = compute_logarithmic_mean(np.where(is_used, first, 0), np.where(is_used, second, 0))
    means *= is_used
    return means / means.sum(axis=1, keepdims=True)


class _AveragedFactor:
    def __init__(self, tables: AveragedTables) -> None:
        prior = tables.class_probabilities
        self.is_supported = tables.is_supported
        parent_terms = (
            self.is_supported * tables.joint_probabilities / np.where(prior > 0, prior, 1)[:, None]
        )
        alpha = tables.naive_tables.alpha
        self.members = OneDependenceFactors(tables.pair_counts, parent_terms, alpha)
        [self.fallback] = tables.naive_tables.factors

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        parent_counts = np.count_nonzero(self.is_supported.take(batch.state_indices), axis=1)
        logs = np.zeros(scores.shape)
        class_logs = unpack_vectors(logs, self.members.class_count)
        for rows, terms in self.members.iter_terms(batch.state_indices):
            maxima, sums = exponentiate_columns(terms.reshape(len(terms), -1))
            class_logs[rows] = (maxima + compute_log(sums)).reshape(terms.shape[1:])
        class_logs -= np.log(np.maximum(parent_counts, 1))[:, None]
        if len(unsupported := np.flatnonzero(parent_counts == 0)):
            fallback_logs = np.zeros((len(unsupported), *scores.shape[1:]))
            subset = batch._replace(state_indices=batch.state_indices[unsupported])
            self.fallback.add_log_likelihoods(fallback_logs, subset)
            logs[unsupported] = fallback_logs
        scores += logs
