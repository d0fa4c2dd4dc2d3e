"""Mutual information from counts, in nats times rows: the log-likelihood gain of an arc."""

from functools import partial

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit.data.schema import Schema
from bayeskit.stats.family_counts import FamilyCounts, FamilyKeyLayout, extract_state_matrix
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.smoothing import compute_log

_MAX_DENSE_CELLS = 1 << 22  # up to this size, pair counts are dense however few the rows


def compute_class_information(state_counts: FloatArray, offsets: IntArray) -> FloatArray:
    """Return I(X_j; C) for each column, times the rows in which it is observed.

    `state_counts` and `offsets` are as in `StateCounts`.
    """
    if len(offsets) == 1:
        return np.zeros(0)
    observed = state_counts.copy()
    observed[:, offsets[1:] - 1] = 0
    class_totals = np.add.reduceat(observed, offsets[:-1], axis=1)
    conditional_entropies = np.add.reduceat(_compute_entropies(observed), offsets[:-1])
    return np.maximum(_compute_entropies(class_totals) - conditional_entropies, 0)


def create_pair_counts(
    schema: Schema, class_count: int, row_count: float
) -> PairCounts | FamilyCounts:
    """Return empty counts of all pairs of columns: sparse if most cells would stay empty."""
    width = len(schema.discrete)
    cell_count = class_count * float(np.diff(schema.offsets) @ schema.offsets[:-1].astype(float))
    if cell_count <= max(_MAX_DENSE_CELLS, row_count * width**2):
        return PairCounts(schema, class_count)
    pairs = np.column_stack(np.tril_indices(width, -1))
    families = FamilyKeyLayout(pairs, schema.sizes, class_count)
    return FamilyCounts(families, partial(extract_state_matrix, schema), row_count)


def compute_pair_information(pairs: PairCounts | FamilyCounts) -> FloatArray:
    """Return I(X_i; X_j | C) for all pairs, times the rows in which both are observed."""
    if isinstance(pairs, PairCounts):
        return pairs.compute_mutual_information(0)
    width = len(pairs.families.sizes)
    gains = np.zeros((width, width))
    for family, (i, j) in enumerate(pairs.families.columns.tolist()):
        gains[i, j] = gains[j, i] = _compute_sparse_information(pairs, family)
    return gains


def _compute_sparse_information(pairs: FamilyCounts, family: int) -> float:
    layout = pairs.families
    keys, weights = pairs.cells.get_family(family)
    (child_states, parent_states), classes = layout.unpack_keys(family, keys)
    weights = np.where(parent_states < layout.sizes[layout.columns[family, 1]], weights, 0)
    joint_term = _compute_n_log_n(weights).sum()
    class_term = _compute_n_log_n(np.bincount(classes, weights)).sum()
    marginal_terms = sum(
        _compute_n_log_n(np.bincount(states * layout.class_count + classes, weights)).sum()
        for states in (child_states, parent_states)
    )
    return float(joint_term + class_term - marginal_terms)


def _compute_entropies(counts: FloatArray) -> FloatArray:
    """Return the entropy of the classes in each column of `counts`, times its total."""
    return _compute_n_log_n(counts.sum(axis=0)) - _compute_n_log_n(counts).sum(axis=0)


def _compute_n_log_n(counts: Array) -> FloatArray:
    return counts * compute_log(np.where(counts > 0, counts, 1))
