"""The change in AutoBayes's scores when one cell is replaced, from the parts that read it.

Each member encodes a cell on its own, so a draw takes its encoded cell from the donor's row.
"""

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit.classifiers.ensemble.gaussian_members import (
    RidgeDiscriminant,
    StudentMixture,
    exponentiate_logs,
    split_rows,
)
from bayeskit.classifiers.ensemble.missingness import find_missing_cells
from bayeskit.classifiers.ensemble.stacked_ensemble import StackedEnsemble
from bayeskit.classifiers.ensemble.trees import MAX_DEPTH, Trees
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.backoff_lookup import BackoffLookup

_CHUNK_SIZE = 4096  # draws


class EnsembleChanges:
    """Some rows as each member of an ensemble encodes them.

    A *feature* is an index among the discrete columns followed by the numeric ones.
    """

    def __init__(self, ensemble: StackedEnsemble, batch: EncodedBatch) -> None:
        self.ensemble, schema = ensemble, ensemble.schema
        batch, self.is_unseen = ensemble.separate_unseen_labels(batch)
        self.is_missing = find_missing_cells(schema, batch)
        self.z_scores, self.reliability = ensemble.standardize_rows(batch)
        self.tables = _TableChanges(ensemble, batch, self.reliability)
        self.text_terms = dict(
            zip(schema.text.tolist(), ensemble.iter_text_terms(batch), strict=True)
        )
        self.observed_fractions = np.ones(len(self.reliability))
        if embedding := ensemble.embedding:
            self.observed_fractions = (
                ~self.is_missing[:, embedding.features] @ embedding.variance_fractions
            )
            points = self.z_scores @ embedding.axes
            self.gaussians = [
                (weight, _bind_member(member, points, embedding.axes))
                for _, member, weight in ensemble.iter_gaussian_members()
            ]
        if ensemble.trees:
            self.trees = _TreeChanges(
                ensemble.trees, ensemble.encode_tree_bins(batch, self.is_unseen)
            )
        if ensemble.missingness:
            self.missingness_terms = ensemble.compute_missingness_terms(
                batch, self.is_unseen, np.ones(len(self.reliability))
            )

    @staticmethod
    def count_floats(ensemble: StackedEnsemble, row_count: int) -> int:
        """Return about the memory of an instance, in floats."""
        estimator = ensemble.kdb_ensemble.estimator
        term_count = 1 + len(ensemble.text_members)
        term_count += len(ensemble.missingness.features) if ensemble.missingness else 0
        width = len(estimator.families.sizes) + ensemble.class_count * term_count
        width += 3 * len(ensemble.embedding.features) if ensemble.embedding else 0
        for _, member, _ in ensemble.iter_gaussian_members():
            centers = member.means if isinstance(member, StudentMixture) else member.prototypes
            width += len(centers) + ensemble.class_count
        width += len(ensemble.trees.children) // 8 if ensemble.trees else 0
        return row_count * width + int(np.sum(BackoffLookup.compute_capacity(estimator)))

    def compute_changes(self, column: int, rows: IntArray, donors: IntArray) -> FloatArray:
        """Return (classes, draws), with NaN where a draw changes the weights of all members."""
        if (terms := self.text_terms.get(column)) is not None:
            return (terms[donors] - terms[rows]).T
        schema = self.ensemble.schema
        feature = int((np.append(schema.discrete, schema.numeric) == column).argmax())
        chunks = (slice(start, start + _CHUNK_SIZE) for start in range(0, len(rows), _CHUNK_SIZE))
        return np.concatenate([self._sum_changes(feature, rows[s], donors[s]) for s in chunks]).T

    def _sum_changes(self, feature: int, rows: IntArray, donors: IntArray) -> FloatArray:
        ensemble, reliability = self.ensemble, self.reliability[rows]
        changes = self.tables.compute_changes(feature, rows, donors)
        fractions, is_missing = self.observed_fractions[rows], self.is_missing[:, feature]
        embedding = ensemble.embedding
        if embedding and len(inputs := np.flatnonzero(embedding.features == feature)):
            steps = self.z_scores[np.ix_(donors, inputs)] - self.z_scores[np.ix_(rows, inputs)]
            for weight, member in self.gaussians:
                weights = weight * reliability[:, None]
                changes += weights * member.compute_changes(inputs, rows, steps)
            fractions -= is_missing[donors] * embedding.variance_fractions[inputs].sum()
        if ensemble.tree_inputs:
            for index in np.flatnonzero(ensemble.tree_inputs.features == feature).tolist():
                weights = ensemble.weights.trees * reliability[:, None]
                changes += weights * self.trees.compute_changes(index, rows, donors)
        if ensemble.missingness:
            for index in np.flatnonzero(ensemble.missingness.features == feature).tolist():
                changes += (
                    self.missingness_terms[donors, index] - self.missingness_terms[rows, index]
                )
        # The weights depend on which cells are missing, unless the reliability stays 1.
        is_unseen = self.is_unseen[:, feature]
        is_toggled = (is_missing[rows] != is_missing[donors]) | (
            is_unseen[rows] != is_unseen[donors]
        )
        changes[is_toggled & (fractions < 1)] = np.nan
        return changes


def _bind_member(
    member: RidgeDiscriminant | StudentMixture, points: FloatArray, axes: FloatArray
) -> _DiscriminantChanges | _MixtureChanges:
    if isinstance(member, StudentMixture):
        return _MixtureChanges(member, points, axes)
    return _DiscriminantChanges(member, points, axes)


class _DiscriminantChanges:
    """If a point x moves by v, −|x − p|² changes by 2v·p − v·(2x + v), for each prototype p.

    Here v is a combination of a few rows of `axes`, whose products are computed once.
    """

    def __init__(self, member: RidgeDiscriminant, points: FloatArray, axes: FloatArray) -> None:
        linear_slopes, self.kernel_slopes = np.split(member.slopes, [points.shape[1]])
        self.axes, self.input_slopes = axes, axes @ linear_slopes
        if len(member.prototypes):
            self.point_products = points @ axes.T
            self.prototype_products = axes @ member.prototypes.T
            self.logs = member.compute_log_kernels(points)
            chunks = split_rows(self.logs, len(member.prototypes))
            self.scores = np.concatenate([self._score_logs(chunk.copy()) for chunk in chunks])

    def compute_changes(self, inputs: IntArray, rows: IntArray, steps: FloatArray) -> FloatArray:
        """Return (draws, classes), where the z-scores of `inputs` change by `steps`."""
        changes = steps @ self.input_slopes[inputs]
        if not (prototype_count := len(self.kernel_slopes)):
            return changes
        gram = self.axes[inputs] @ self.axes[inputs].T
        norm_changes = np.vecdot(
            steps, 2 * self.point_products[np.ix_(rows, inputs)] + steps @ gram
        )
        terms = np.column_stack([steps, norm_changes])
        coefficients = np.vstack([2 * self.prototype_products[inputs], -np.ones(prototype_count)])
        for draws in split_rows(np.arange(len(rows)), prototype_count):
            logs = terms[draws] @ coefficients
            logs += self.logs[rows[draws]]
            changes[draws] += self._score_logs(logs)
        return changes - self.scores[rows]

    def _score_logs(self, logs: FloatArray) -> FloatArray:
        return exponentiate_logs(logs) @ self.kernel_slopes


class _MixtureChanges:
    """A squared distance is quadratic, so its change is its derivative at the step's midpoint."""

    def __init__(self, member: StudentMixture, points: FloatArray, axes: FloatArray) -> None:
        width = member.means.shape[1]
        self.member, self.points, self.axes = member, points[:, :width], axes[:, :width]
        chunks = [*map(member.compute_distances, split_rows(points, len(member.means)))]
        self.distances = np.concatenate([distances.T.copy() for distances in chunks])
        self.scores = np.concatenate([*map(member.score_distances, chunks)])

    def compute_changes(self, inputs: IntArray, rows: IntArray, steps: FloatArray) -> FloatArray:
        """Return (draws, classes), where the z-scores of `inputs` change by `steps`."""
        midpoints, distances = self.points[rows], self.distances[rows]
        midpoints += np.dot(steps / 2, self.axes[inputs])
        for direction, input_steps in zip(self.axes[inputs], steps.T, strict=True):
            draws = np.flatnonzero(input_steps)  # a draw changes at most two indicators
            derivatives = self.member.compute_derivatives(midpoints[draws], direction)
            distances[draws] += input_steps[draws, None] * derivatives
        return self.member.score_distances(distances.T.copy()) - self.scores[rows]


class _TableChanges:
    """Looks up only the families in which a feature is the child or a parent."""

    def __init__(
        self, ensemble: StackedEnsemble, batch: EncodedBatch, reliability: FloatArray
    ) -> None:
        design, discrete_count = ensemble.kdb_ensemble.design, len(ensemble.schema.discrete)
        self.scopes, self.weights = design.columns, ensemble.tables.family_weights
        self.lookup = BackoffLookup(ensemble.kdb_ensemble.estimator, self.weights.any(axis=0))
        self.states = design.encode_states(ensemble.schema, batch)
        self.features = np.append(np.arange(discrete_count), discrete_count + design.sources)
        """The feature of each row of `states`."""
        self.row_weights = ensemble.compute_row_weights(batch, reliability)

    def compute_changes(self, feature: int, rows: IntArray, donors: IntArray) -> FloatArray:
        """Return (draws, classes)."""
        is_replaced = self.features == feature
        is_selected = np.append(is_replaced, False)[self.scopes].any(axis=1)  # -1 pads a scope
        states = np.empty((len(self.states), len(rows)), self.states.dtype)
        for index in np.setdiff1d(self.scopes[is_selected], -1).tolist():  # no other is read
            states[index] = self.states[index].take(rows)
        weights = self.weights * is_selected, self.row_weights.take(rows, axis=1)
        outputs = np.zeros(len(self.scopes), np.int64)
        [before] = self.lookup.sum_log_probabilities(states, *weights, outputs)
        for index in np.flatnonzero(is_replaced).tolist():
            states[index] = self.states[index].take(donors)
        [after] = self.lookup.sum_log_probabilities(states, *weights, outputs)
        changes: FloatArray = after - before
        return changes


class _TreeChanges:
    """Descends again only the trees in which a row's path tests the replaced input."""

    def __init__(self, trees: Trees, bins: Array) -> None:
        self.trees, self.bins, self.nodes = trees, bins, trees.find_nodes(bins)
        children, ancestors = trees.children, np.indices(trees.split_inputs.shape)[1]
        # A node's last bin leads to the node itself, so every run of a child has an end.
        tree_indices, nodes, run_ends = np.nonzero(children[..., :-1] != children[..., 1:])
        targets, parents = children[tree_indices, nodes, run_ends], np.zeros_like(ancestors)
        is_arc = targets != nodes
        parents[tree_indices[is_arc], targets[is_arc]] = nodes[is_arc]
        self.path_inputs = np.empty((MAX_DEPTH + 1, *parents.shape), trees.split_inputs.dtype)
        """The inputs that each node and its ancestors test, as (levels, trees, nodes)."""
        for inputs in self.path_inputs:
            inputs[:] = np.take_along_axis(trees.split_inputs, ancestors, axis=1)
            ancestors = np.take_along_axis(parents, ancestors, axis=1)

    def compute_changes(self, index: int, rows: IntArray, donors: IntArray) -> FloatArray:
        """Return (draws, classes), where the input at `index` is replaced."""
        changes = np.zeros((len(rows), self.trees.log_ratios.shape[2]))
        is_affected = (self.path_inputs == index).any(axis=0)
        selected = np.flatnonzero(is_affected.any(axis=1))
        draws = index, rows, self.bins[donors, index]
        _add_tree_changes(
            changes, selected, is_affected, self.nodes, self.bins, *draws, *self.trees
        )
        return changes


@kernel(lambda changes, selected, *_: len(changes) * len(selected))
def _add_tree_changes(
    changes: FloatArray,
    selected: IntArray,
    is_affected: BoolArray,
    nodes: Array,
    bins: Array,
    replaced_input: int,
    rows: IntArray,
    donated_bins: Array,
    split_inputs: Array,
    children: Array,
    log_ratios: FloatArray,
) -> None:
    """Add the changes in the `selected` trees. `nodes` are the rows' own terminal nodes."""
    draws, new_nodes = np.empty(len(rows), np.int64), np.empty(len(rows), np.uint8)
    for tree in selected:
        count = 0
        for draw in scalar_range(len(rows)):  # without a branch, which would be unpredictable
            draws[count], new_nodes[count] = draw, 0
            count += int(is_affected[tree, nodes[tree, rows[draw]]])
        for _ in scalar_range(MAX_DEPTH):
            for i in scalar_range(count):
                draw, j = draws[i], split_inputs[tree, new_nodes[i]]
                own_bin, donated_bin = bins[rows[draw], j], donated_bins[draw]
                new_bin = donated_bin if j == replaced_input else own_bin
                new_nodes[i] = children[tree, new_nodes[i], new_bin]
        for i in scalar_range(count):
            draw, old_node = draws[i], nodes[tree, rows[draws[i]]]
            for c in scalar_range(changes.shape[1]):
                changes[draw, c] += (
                    log_ratios[tree, new_nodes[i], c] - log_ratios[tree, old_node, c]
                )
