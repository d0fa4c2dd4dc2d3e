"""The base classes of models in which a discrete column may depend on others besides the class."""

from abc import abstractmethod
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.missing.imputed_counts import ImputedCounts, complete_counts
from bayeskit.classifiers.missing.trees import (
    TreeEM,
    collect_rows_with_missing_states,
    find_incomplete_columns,
)
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import find_columns
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.token_multinomial import estimate_text_distributions
from bayeskit.distributions.tree_likelihood import TreeLayout
from bayeskit.distributions.tree_tables import TreeTables
from bayeskit.estimation.intervals import compute_entry_intervals
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec
from bayeskit.stats.text_counts import create_text_statistics


class SemiNaiveClassifier(GenerativeClassifier):
    """A model that bins numbers and counts pairs of columns. Text depends on the class alone."""

    def __init__(
        self,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.cuts = cuts
        self.n_jobs = n_jobs

    @abstractmethod
    def _estimate_tables(self, schema: Schema, statistics: Statistics) -> ConditionalDistribution:
        """Return the distribution of all the discrete columns, of which there is at least one."""

    def _count_floats_per_pair(self, class_count: int) -> int:
        """Return the floats that the estimates take for each pair of states, besides the counts."""
        return 1

    def _create_empty_statistics(self, schema: Schema, class_count: int) -> Statistics:
        pairs = PairCounts(schema, class_count, self._count_floats_per_pair(class_count))
        counts = Statistics(StateCounts(schema, class_count), pairs)
        return counts | create_text_statistics(schema, class_count)

    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        return StatisticsSpec.from_binning_options(
            names, self.categorical, self.text, self.cuts, self._create_empty_statistics
        )

    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        tables = [self._estimate_tables(schema, statistics)] if len(schema.discrete) else []
        return tables + estimate_text_distributions(schema, statistics, float(self.alpha))


class TreeClassifier(SemiNaiveClassifier):
    """A model in which each column has at most one parent. A subclass implements `_select_parents`.

    With missing values, the tables come from the expected counts of EM.
    """

    @abstractmethod
    def _select_parents(self, schema: Schema, statistics: Statistics) -> IntArray:
        """Return each discrete column's parent, as a position among them, or `NO_PARENT`.

        The arcs must form no cycle, and a column without states must have none.
        """

    def _create_imputed_counts(self, schema: Schema, class_count: int) -> ImputedCounts:
        return ImputedCounts(schema, class_count, directed=False)

    def _create_empty_statistics(self, schema: Schema, class_count: int) -> Statistics:
        statistics = super()._create_empty_statistics(schema, class_count)
        return statistics | Statistics(self._create_imputed_counts(schema, class_count))

    def _impute_counts(
        self, state: FittedState, source: TrainingSource, is_incomplete: BoolArray
    ) -> ImputedCounts | None:
        """Return the counts that EM imputes for the rows of `source` that have missing values."""
        schema, statistics = state.schema, state.statistics
        if (rows := collect_rows_with_missing_states(is_incomplete, source, schema)) is None:
            return None
        layout = TreeLayout(schema.offsets, self._select_parents(schema, statistics))
        counts = layout.gather_counts(*complete_counts(statistics))
        return TreeEM(schema, layout, rows, counts, state.settings["alpha"]).impute_all_pairs()

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        state_counts = state.statistics[StateCounts].state_counts
        is_incomplete = find_incomplete_columns(state.schema, state_counts)
        if not is_incomplete.any() or np.count_nonzero(state.schema.sizes) < 2:
            return state
        if (imputed := self._impute_counts(state, source, is_incomplete)) is None:
            return state
        state.summary.statistics[ImputedCounts].add_unbinned(imputed, state.summary)
        return self._build_fitted_state(state.summary, state.target)

    def _estimate_tables(self, schema: Schema, statistics: Statistics) -> TreeTables:
        parents = self._select_parents(schema, statistics)
        observed = statistics[StateCounts].state_counts, statistics[PairCounts]
        expected = complete_counts(statistics)
        return TreeTables(schema, schema.discrete, parents, float(self.alpha), expected, observed)

    @property
    def probabilities_(self) -> dict[Any, FloatArray]:
        """P(state | class, parent) for each column of `states_`, as (classes, [parent,] states)."""
        trees = self._select_distributions(TreeTables)
        return trees[0].probabilities if trees else {}

    def intervals(self, mass: float = 0.95) -> dict[Any, tuple[FloatArray, FloatArray]]:
        """Return the low and high ends of the credible interval of each of `probabilities_`."""
        intervals = {}
        for tree in self._select_distributions(TreeTables):
            observed_counts = tree.observed_counts
            for name, counts in tree.counts.items():
                dirichlet = _discount_imputed(
                    counts + tree.alpha, observed_counts[name] + tree.alpha
                )
                intervals[name] = compute_entry_intervals(dirichlet, 0, mass)
        return intervals


def _discount_imputed(expected: FloatArray, observed: FloatArray) -> FloatArray:
    """Scale Dirichlet parameters to the observed total, so that imputed counts add no certainty."""
    total = expected.sum(axis=-1, keepdims=True)
    return expected * (observed.sum(axis=-1, keepdims=True) / np.where(total > 0, total, 1))


def find_discrete_position(name: Any, schema: Schema, parameter: str) -> int:
    """Return the position among the discrete columns of the column that `parameter` names."""
    [column] = find_columns([name], schema.names, parameter)
    if column not in schema.discrete:
        raise InputError(
            t"{parameter} names {format_value(name)}, which is read as text or as an identifier. "
            t"To use it, list it as categorical"
        )
    return int(np.searchsorted(schema.discrete, column))
