"""Probability tables of discrete columns whose only parent is the class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions, DenseContributions
from bayeskit.distributions.likelihoods import CategoricalFactor, Factor
from bayeskit.stats.smoothing import compute_log, estimate_conditionals
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics


@dataclass(frozen=True, eq=False)
class CategoricalTables(ConditionalDistribution):
    """P(x | c) = (N_x,c + α) / (N_c + Sα) for every categorical or binned column.

    Attributes
    ----------
    state_counts : ndarray of shape (classes, encoded states)
        The counts of all columns, concatenated at `Schema.offsets`.
    alpha : float
    """

    state_counts: FloatArray
    alpha: float

    @classmethod
    def estimate_parameters(cls, schema: Schema, statistics: Statistics, alpha: float) -> Self:
        """Return the tables of all the discrete columns of `schema`."""
        return cls(schema, schema.discrete, statistics[StateCounts].state_counts, alpha)

    @property
    def counts(self) -> dict[Any, FloatArray]:
        """N_x,c by column name, as (classes, states)."""
        return self._split_by_column(self.state_counts)

    @property
    def probabilities(self) -> dict[Any, FloatArray]:
        """P(x | c) by column name, as (classes, states)."""
        return self._split_by_column(self._estimate_probabilities())

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's log-likelihood ratio."""
        values = pairs.subtract_entries(self.state_logs, batch.state_indices)
        return [DenseContributions(self.columns, values)]

    def score_column(self, batch: EncodedBatch, rows: IntArray, index: int) -> FloatArray:
        """Return log P(x | c) of one column, as (rows, classes)."""
        return self.state_logs.take(batch.state_indices[rows, index], axis=1).T

    @cached_property
    def state_logs(self) -> FloatArray:
        """The log of P(x | c), in the shape of `state_counts`; 0 for a missing value."""
        return compute_log(self._estimate_probabilities())

    def _compile_factors(self) -> list[Factor]:
        return [CategoricalFactor(self._estimate_probabilities())]

    def _estimate_probabilities(self) -> FloatArray:
        return estimate_conditionals(self.state_counts, self.schema.offsets, self.alpha)

    def _split_by_column(self, table: FloatArray) -> dict[Any, FloatArray]:
        spans = zip(self.names, self.schema.offsets[:-1], self.schema.missing_indices, strict=True)
        return {name: table[:, start:stop] for name, start, stop in spans}
