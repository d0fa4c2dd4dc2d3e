"""The compiled form of discrete columns that each have at most one other column as a parent."""

import math
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    compute_offsets,
)
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import SIMD_WIDTH
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.likelihoods import CategoricalFactor
from bayeskit.graph.spanning_tree import NO_PARENT, sort_children_first
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.smoothing import estimate_conditionals


def _estimate_family_table(
    state_counts: FloatArray, pairs: PairCounts, j: int, parent: int, alpha: float
) -> FloatArray:
    """Return P(x_j | c, x_parent) as (classes, parent states, states), with 1 for missing ones."""
    start, stop = pairs.offsets[j : j + 2]
    counts = (
        state_counts[:, None, start:stop]
        if parent == NO_PARENT
        else pairs.get_pair_counts(parent, j)
    )
    table = estimate_conditionals(counts, np.array([0, stop - start]), alpha)
    if parent != NO_PARENT:
        table[:, -1] = 1
    return table


def build_super_parent_tree(sizes: IntArray, parent: int) -> IntArray:
    """Return the parents under one super-parent. A column without states is left unconnected."""
    has_parent = (sizes > 0) & (sizes[parent] > 0)
    has_parent[parent] = False
    return np.where(has_parent, parent, NO_PARENT)


class TreeLayout:
    """The tables of a tree's families, concatenated, each as (parent states, states).

    A row's entry for column j is origins[j] + strides[j] · u + x, where u and x are the encoded
    states of the parent and of j. A root is its own parent, with a stride of 0.
    """

    def __init__(self, offsets: IntArray, parents: IntArray) -> None:
        is_root, self._widths = parents == NO_PARENT, np.diff(offsets)
        self.order, self.offsets = sort_children_first(parents), offsets
        self.parents = np.where(is_root, range(len(parents)), parents).astype(np.uint32)
        self.strides: IntArray = np.where(is_root, 0, self._widths)
        self._row_counts = np.where(is_root, 1, self._widths[parents])
        self._starts = compute_offsets(self._row_counts * self._widths)[:-1]
        self.origins: IntArray = self._starts - self.strides * offsets[self.parents] - offsets[:-1]

    @cached_property
    def row_offsets(self) -> IntArray:
        """The first entry of each conditional distribution, and then the number of entries."""
        return compute_offsets(np.repeat(self._widths, self._row_counts))

    @cached_property
    def entry_state_indices(self) -> tuple[IntArray, IntArray]:
        """The parent's and the child's encoded state in each entry. They are equal for a root."""
        columns = np.repeat(np.arange(len(self.parents)), self._row_counts * self._widths)
        rows, states = np.divmod(
            np.arange(len(columns)) - self._starts[columns], self._widths[columns]
        )
        child_states = self.offsets[columns] + states
        parent_states = self.offsets[self.parents[columns]] + rows
        return np.where(self.strides[columns] == 0, child_states, parent_states), child_states

    def locate_entries(self, pairs: PairCounts) -> list[tuple[BoolArray, IntArray]]:
        """Return (entries, cells) for the state counts, then `counts`, then `reverse_counts`."""
        parent, child = self.entry_state_indices
        cells = pairs.starts[np.maximum(parent, child)] + np.minimum(parent, child)
        cells = np.where(parent == child, child, cells)
        return [(mask, cells[mask]) for mask in (parent == child, parent > child, parent < child)]

    def gather_counts(self, state_counts: FloatArray, pairs: PairCounts) -> FloatArray:
        """Return the counts of the families, as (classes, entries)."""
        counts = np.empty((len(state_counts), self.row_offsets[-1]))
        sources = state_counts, pairs.counts, pairs.reverse_counts
        for source, (entries, cells) in zip(sources, self.locate_entries(pairs), strict=True):
            counts[:, entries] = source[:, cells]
        return counts


class TreeFactor:
    """Π_j P(x_j | c, x_parent(j)), with missing values summed out exactly.

    Families that are fully observed are looked up in the concatenated tables. The descendants of a
    missing value are then added by passing messages towards the root, as in Pearl (1988).
    """

    def __init__(
        self, state_counts: FloatArray, pairs: PairCounts, parents: IntArray, alpha: float
    ) -> None:
        tables = [
            _estimate_family_table(state_counts, pairs, j, parent, alpha)
            for j, parent in enumerate(parents.tolist())
        ]
        probabilities = np.hstack([table.reshape(len(state_counts), -1) for table in tables])
        self.entries, self.probabilities = CategoricalFactor(probabilities), probabilities.T.copy()
        self.layout = TreeLayout(pairs.offsets, parents)

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the log-probability of each row's observed states."""
        entries, tree = np.empty_like(batch.state_indices), self.layout
        layout = tree.parents, tree.origins, tree.strides, tree.offsets
        [incomplete] = _find_entries(batch.state_indices, *layout, entries).nonzero()
        self.entries.add_log_likelihoods(scores, batch._replace(state_indices=entries))
        if len(incomplete):
            tables = self.probabilities, self.entries.logs
            flat_scores = scores.reshape(len(scores), -1)
            _marginalize_missing(
                batch.state_indices, incomplete, tree.order, *layout, *tables, flat_scores
            )


@kernel()
def _find_entries(
    state_indices: Array,
    parents: Array,
    origins: IntArray,
    strides: IntArray,
    offsets: IntArray,
    entries: Array,
) -> BoolArray:
    """Fill in each family's entry. Return whether each row has a missing value."""
    incomplete = np.empty(len(state_indices), np.bool_)
    for i in range(len(state_indices)):
        has_missing = False
        for j in range(state_indices.shape[1]):
            entries[i, j] = (
                origins[j] + strides[j] * state_indices[i, parents[j]] + state_indices[i, j]
            )
            has_missing |= state_indices[i, j] == offsets[j + 1] - 1
        incomplete[i] = has_missing
    return incomplete


@kernel(
    lambda state_indices, rows, *rest: 4 * len(rows) * state_indices.shape[1] * rest[-3].shape[1]
)
def _marginalize_missing(
    state_indices: Array,
    rows: IntArray,
    order: IntArray,
    parents: Array,
    origins: IntArray,
    strides: IntArray,
    offsets: IntArray,
    probabilities: FloatArray,
    logs: FloatArray,
    scores: FloatArray,
) -> None:
    class_count = probabilities.shape[1]
    # For each state of a missing column: log P(observed descendants | class, that state).
    messages, has_message = np.empty((offsets[-1], class_count)), np.empty(len(order), np.bool_)
    scaled = np.empty(offsets[-1])
    for i in rows:
        has_message[:] = False
        for j in order:
            parent, missing_index = parents[j], offsets[j + 1] - 1
            start, stop = np.int64(state_indices[i, parent]), np.int64(state_indices[i, parent]) + 1
            is_parent_missing = parent != j and stop == offsets[parent + 1]
            if not (has_message[j] if state_indices[i, j] == missing_index else is_parent_missing):
                continue
            if is_parent_missing:
                start, stop = offsets[parent], start
                if not has_message[parent]:
                    messages[start:stop], has_message[parent] = 0, True
            if state_indices[i, j] != missing_index:
                for state in range(start, stop):
                    entry = origins[j] + strides[j] * state + state_indices[i, j]
                    for c in range(class_count):
                        messages[state, c] += logs[c // SIMD_WIDTH, entry, c % SIMD_WIDTH]
                continue
            for c in range(class_count):
                maximum = -1e300
                for child_state in range(offsets[j], missing_index):
                    maximum = max(maximum, messages[child_state, c])
                for child_state in range(offsets[j], missing_index):
                    scaled[child_state] = math.exp(messages[child_state, c] - maximum)
                for state in range(start, stop):
                    total, origin = 0.0, origins[j] + strides[j] * state
                    for child_state in range(offsets[j], missing_index):
                        total += probabilities[origin + child_state, c] * scaled[child_state]
                    if is_parent_missing:
                        messages[state, c] += maximum + np.log(total)
                    else:
                        scores[i, c] += maximum + np.log(total)
