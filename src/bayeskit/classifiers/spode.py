"""The super-parent one-dependence estimator. Keogh and Pazzani (1999)."""

from functools import partial
from operator import add
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, IntArray
from bayeskit._runtime.simd import SIMD_WIDTH, count_vectors
from bayeskit.classifiers.generative import FittedState
from bayeskit.classifiers.leave_one_out import compute_super_parent_losses, find_unit_weight
from bayeskit.classifiers.missing.imputed_counts import ImputedCounts
from bayeskit.classifiers.missing.trees import (
    collect_rows_with_missing_states,
    impute_under_super_parents,
)
from bayeskit.classifiers.semi_naive import TreeClassifier, find_discrete_position
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.tree_likelihood import build_super_parent_tree
from bayeskit.stats.statistic import FitRecord, SchemaMigration, Statistics

_TIE_TOLERANCE = 1e-10  # relative difference of losses, within which the first column wins


class SPODE(TreeClassifier):
    """Every column depends on the class and on one super-parent.

    Parameters
    ----------
    parent : column name, optional
        The super-parent. None selects the column with the least leave-one-out log loss, in a
        second pass over the rows. `partial_fit` scores each chunk's rows as they arrive, so its
        selection may depend on the chunks.
    alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    """

    def __init__(
        self,
        parent: Any = None,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs)
        self.parent = parent

    def _count_floats_per_pair(self, class_count: int) -> int:
        return 4 * SIMD_WIDTH * count_vectors(class_count) if self.parent is None else 1

    def _create_imputed_counts(self, schema: Schema, class_count: int) -> ImputedCounts:
        return ImputedCounts(schema, class_count, directed=True)

    def _create_empty_statistics(self, schema: Schema, class_count: int) -> Statistics:
        statistics = super()._create_empty_statistics(schema, class_count)
        return statistics | Statistics(SuperParentLosses(len(schema.names)))

    def _select_parents(self, schema: Schema, statistics: Statistics) -> IntArray:
        if self.parent is None:
            losses = np.where(
                schema.sizes > 0, statistics[SuperParentLosses].sums[schema.discrete], np.inf
            )
            parent = int(np.argmax(losses <= losses.min() * (1 + _TIE_TOLERANCE)))
        else:
            parent = find_discrete_position(self.parent, schema, "parent")
        return build_super_parent_tree(schema.sizes, parent)

    def _impute_counts(
        self, state: FittedState, source: TrainingSource, is_incomplete: BoolArray
    ) -> ImputedCounts | None:
        if self.parent is not None:
            parent = find_discrete_position(self.parent, state.schema, "parent")
            is_incomplete = is_incomplete & (np.arange(len(is_incomplete)) == parent)
        if not is_incomplete.any():
            return None
        if (rows := collect_rows_with_missing_states(is_incomplete, source, state.schema)) is None:
            return None
        return impute_under_super_parents(state, rows, is_incomplete, directed=True)

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        state = super()._refine_fit(state, source, previous)
        if self.parent is not None or not len(state.schema.discrete):
            return state
        compute_losses = partial(compute_super_parent_losses, state, find_unit_weight(source))
        losses = source.map_reduce(compute_losses, add, "Choosing the parent")
        assert losses is not None
        state.summary.statistics[SuperParentLosses].sums[state.schema.discrete] += losses
        return self._build_fitted_state(state.summary, state.target)

    @property
    def parent_(self) -> Any:
        """The super-parent; None if no column has one."""
        return next((parents[0] for parents in self.parents_.values() if parents), None)


class SuperParentLosses(FitRecord):
    """Each column's leave-one-out log loss as the super-parent. The second pass adds to it."""

    key = "losses"

    def __init__(self, column_count: int) -> None:
        self.sums = np.zeros(column_count)

    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        """Add the losses of other rows."""
        self.sums += other.sums

    def to_arrays(self) -> dict[str, Array]:
        """Return the losses under their key in a saved file."""
        return {"sums": self.sums}

    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        """Copy the losses of `other`, whose column j is column ``columns[j]`` here."""
        self.sums[columns] = other.sums
