"""Averaged one-dependence estimators. Webb, Boughton and Wang (2005)."""

from typing import Any

from bayeskit._runtime.hyperparameters import validate_non_negative
from bayeskit._runtime.simd import SIMD_WIDTH, count_vectors
from bayeskit.classifiers.semi_naive import SemiNaiveClassifier
from bayeskit.data.schema import Schema
from bayeskit.distributions.averaged_tables import AveragedTables
from bayeskit.distributions.categorical import CategoricalTables
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics


class AODE(SemiNaiveClassifier):
    """P(c, x) is the mean over columns i of P(c, x_i) · Π_{j≠i} P(x_j | c, x_i).

    P(c, x_i) = (N_{c,x_i} + α) / (N_i + K·S_i·α). The mean runs over the observed columns whose
    value has enough rows, and a row with no such column is scored by naive Bayes.

    Parameters
    ----------
    min_support : float
        The number of rows that a value needs in order to be a parent.
    alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    """

    def __init__(
        self,
        min_support: float = 1,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs)
        self.min_support = min_support

    def _count_floats_per_pair(self, class_count: int) -> int:
        return 2 * SIMD_WIDTH * count_vectors(class_count)

    def _estimate_tables(self, schema: Schema, statistics: Statistics) -> AveragedTables:
        return AveragedTables(
            schema,
            schema.discrete,
            CategoricalTables.estimate_parameters(schema, statistics, float(self.alpha)),
            statistics[PairCounts],
            statistics[StateCounts].class_counts,
            validate_non_negative("min_support", self.min_support),
        )

    @property
    def parents_(self) -> dict[Any, list[Any]]:
        """The columns that are each column's parent in one of the averaged models."""
        tables = self._select_distributions(AveragedTables)
        return tables[0].parents if tables else {}
