"""Tree-augmented naive Bayes. Friedman, Geiger and Goldszmidt (1997)."""

from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.hyperparameters import validate_non_negative
from bayeskit.classifiers.generative import FittedState
from bayeskit.classifiers.missing.imputed_counts import ImputedCounts, complete_counts
from bayeskit.classifiers.missing.rows import IncompleteRows
from bayeskit.classifiers.missing.trees import (
    TreeEM,
    collect_rows_with_missing_states,
    compute_observed_fractions,
    impute_under_super_parents,
)
from bayeskit.classifiers.semi_naive import TreeClassifier, find_discrete_position
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.tree_likelihood import TreeLayout
from bayeskit.graph.spanning_tree import find_maximum_spanning_tree
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics

_MAX_TREES = 20  # per initial tree
_SPARSE_FRACTION = 0.7  # of the rows: a column observed in fewer is sparse
_TIE_TOLERANCE = 1e-10  # relative difference of log-likelihoods, within which the first tree wins


class TAN(TreeClassifier):
    """Each column depends on the class and on its parent in the tree of greatest likelihood.

    That is the maximum spanning tree under the conditional mutual information I(X_i; X_j | C)
    (Friedman, Geiger and Goldszmidt, 1997). With missing values, the tree and its tables come from
    the expected counts of EM.

    Parameters
    ----------
    root : column name, optional
        The column that has no parent. None is the first.
    information_alpha : float
        Smooths the probabilities in the mutual information; 1 is Laplace smoothing.
    alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    """

    def __init__(
        self,
        root: Any = None,
        information_alpha: float = 0.0,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs)
        self.root = root
        self.information_alpha = information_alpha

    def _select_parents(self, schema: Schema, statistics: Statistics) -> IntArray:
        return self._select_tree(schema, complete_counts(statistics)[1])

    def _select_tree(
        self, schema: Schema, pairs: PairCounts, scales: FloatArray | float = 1.0
    ) -> IntArray:
        alpha = validate_non_negative("information_alpha", self.information_alpha)
        weights = pairs.compute_mutual_information(alpha) * scales  # I(X_i; X_j | C)
        is_empty = schema.sizes == 0  # a column with no value stays out of the tree
        weights[is_empty] = weights[:, is_empty] = -np.inf
        root = 0 if self.root is None else find_discrete_position(self.root, schema, "root")
        return find_maximum_spanning_tree(weights, root)

    def _impute_counts(
        self, state: FittedState, source: TrainingSource, is_incomplete: BoolArray
    ) -> ImputedCounts | None:
        """Run structural EM (Friedman, 1997): fit a tree, and select one from its counts."""
        schema, statistics = state.schema, state.statistics
        if (rows := collect_rows_with_missing_states(is_incomplete, source, schema)) is None:
            return None
        counts, alpha = complete_counts(statistics), state.settings["alpha"]
        visited: set[bytes] = set()
        best_imputed, threshold = None, -np.inf
        for parents in self._select_initial_trees(state, rows, is_incomplete):
            fit, limit = None, len(visited) + _MAX_TREES
            while parents.tobytes() not in visited and len(visited) < limit:
                visited.add(parents.tobytes())
                layout = TreeLayout(schema.offsets, parents)
                fit = TreeEM(schema, layout, rows, layout.gather_counts(*counts), alpha)
                imputed = fit.impute_all_pairs()
                parents = self._select_tree(schema, complete_counts(statistics, imputed)[1])
            if fit and fit.log_likelihood > threshold:
                best_imputed = imputed
                threshold = fit.log_likelihood + _TIE_TOLERANCE * abs(fit.log_likelihood)
        return best_imputed

    def _select_initial_trees(
        self, state: FittedState, rows: IncompleteRows, is_incomplete: BoolArray
    ) -> list[IntArray]:
        """Return one tree that undervalues the arcs of incomplete columns, and one that does not.

        Values imputed without an arc are evidence against it, so structural EM rarely adds an arc
        to a column that is mostly missing. The second tree therefore imputes such a column from all
        the others, and compares information per observed row.
        """
        schema, statistics = state.schema, state.statistics
        observed_fractions = compute_observed_fractions(schema, statistics[StateCounts])
        is_sparse = is_incomplete & (observed_fractions < _SPARSE_FRACTION)
        imputed = impute_under_super_parents(state, rows, is_sparse, directed=False)
        _, pairs = complete_counts(statistics, imputed)
        scales = 1 / np.where(is_incomplete & ~is_sparse, observed_fractions, 1)
        return [
            self._select_parents(schema, statistics),
            self._select_tree(schema, pairs, np.outer(scales, scales)),
        ]
