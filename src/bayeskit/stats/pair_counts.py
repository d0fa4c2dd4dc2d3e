"""Dense counts of rows by class and pair of states, and the mutual information that they give."""

import math
from typing import Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.popcount import count_set_bits
from bayeskit._runtime.simd import SIMD_WIDTH, allocate_aligned_zeros, count_vectors
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.stats.state_counts import UNDERFLOW_TOLERANCE, StateCounts, reorder_state_indices
from bayeskit.stats.statistic import SchemaMigration, Statistic

_BITSET_ROWS = 256  # four 64-bit words


class PairCounts(Statistic):
    """N_{c,a,b} for the state indices a and b of different columns, with each pair stored once.

    Methods identify a column by its index among the discrete columns.

    Parameters
    ----------
    schema : Schema
        The encoding of the rows.
    class_count : int
        The number of classes.
    tables : int
        The number of floats in the model's tables for each pair of states, which counts
        towards the memory limit. 0 if it estimates none.

    Attributes
    ----------
    columns, offsets : arrays
        As in `StateCounts`.
    starts : array of shape (state indices + 1,)
        The first cell of each state a, which has one for every state b of an earlier column.
    counts : array of shape (classes, cells)
        N_{c,a,b} is `counts[c, starts[a] + b]`.
    """

    key = "pairs"

    def __init__(self, schema: Schema, class_count: int, tables: int = 0) -> None:
        _check_memory_limit(schema, class_count, tables)
        self.columns, self.offsets = schema.discrete, schema.offsets
        self.starts = compute_offsets(np.repeat(self.offsets[:-1], np.diff(self.offsets)))
        self.counts = allocate_aligned_zeros(class_count, int(self.starts[-1]))

    @property
    def reverse_counts(self) -> FloatArray:
        """The counts to read when the earlier column of a pair is the parent."""
        return self.counts

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        row_count, width = batch.state_indices.shape
        class_count, cell_count = self.counts.shape
        row_cost = row_count * width**2 / 2
        bitset_cost = (row_count / _BITSET_ROWS + class_count) * cell_count / 2
        if row_count >= _BITSET_ROWS and bitset_cost < row_cost and (weights == 1).all():
            _count_by_bitsets(batch.state_indices, classes, self.starts, self.counts)
        else:
            _count_by_rows(batch.state_indices, classes, weights, self.starts, self.counts)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        has_same_states = migration.old_schema is migration.new_schema or np.array_equal(
            migration.new_state_indices, range(len(self.starts) - 1)
        )
        if has_same_states:
            self.counts[migration.classes] += other.counts
            return
        later, earlier = other.map_cell_states(migration.new_state_indices)
        is_retained = (later >= 0) & (earlier >= 0)
        cells = self.starts[later[is_retained]] + earlier[is_retained]
        classes = np.arange(len(self.counts))[migration.classes]
        for c, counts in zip(classes, other.counts, strict=True):
            self.counts[c] += np.bincount(cells, counts[is_retained], self.counts.shape[1])

    @override
    def copy_reordered(self, other: PairCounts, columns: IntArray) -> None:
        state_indices = reorder_state_indices(columns[other.columns], other.offsets)
        first, second = other.map_cell_states(state_indices)
        cells = self.starts[np.maximum(first, second)] + np.minimum(first, second)
        self.counts[:, cells] = np.where(first > second, other.counts, other.reverse_counts)

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {"counts": self.counts}

    @np.errstate(all="ignore")
    def validate_marginals(self, marginals: StateCounts) -> None:
        """Raise InputError unless each state's pairs with any earlier column sum to its count."""
        for i in range(1, len(self.columns)):
            pairs = self._get_earlier_pairs(i, self.counts)
            sums = np.add.reduceat(pairs, self.offsets[:i], axis=2)
            expected = marginals.state_counts[:, self.offsets[i] : self.offsets[i + 1], None]
            if pairs.min() < 0 or not np.allclose(
                sums, expected, rtol=1e-6, atol=UNDERFLOW_TOLERANCE
            ):
                raise InputError(t"no rows could give its {self.key}")

    def map_cell_states(self, new_indices: IntArray) -> tuple[IntArray, IntArray]:
        """Return `new_indices[a]` and `new_indices[b]` for the states a and b of every cell."""
        lengths = np.diff(self.starts)
        earlier = np.arange(self.starts[-1]) - np.repeat(self.starts[:-1], lengths)
        return np.repeat(new_indices, lengths), new_indices[earlier]

    def get_pair_counts(self, i: int, j: int) -> FloatArray:
        """Return the counts of two columns, as (classes, states of i, states of j)."""
        if i < j:
            pairs = self._get_earlier_pairs(j, self.reverse_counts)
            return pairs[..., self.offsets[i] : self.offsets[i + 1]].swapaxes(1, 2)
        return self._get_earlier_pairs(i, self.counts)[..., self.offsets[j] : self.offsets[j + 1]]

    def get_column_counts(self, i: int) -> FloatArray:
        """Return a column's counts with all others, as (classes, states of i, all other states)."""
        start, stop = self.offsets[i : i + 2]
        later = self.reverse_counts[:, np.arange(start, stop)[:, None] + self.starts[stop:-1]]
        return np.concatenate([self._get_earlier_pairs(i, self.counts), later], axis=2)

    def compute_mutual_information(self, alpha: float) -> FloatArray:
        """Return I(X_i; X_j | C) for all pairs, times the rows in which both are observed.

        With `alpha` 0 that is the log-likelihood gain of an arc between the columns. Otherwise
        each probability in the formula is a Lidstone estimate.
        """
        gains = np.zeros((len(self.columns), len(self.columns)))
        _compute_information(self.counts, self.starts, self.offsets, float(alpha), gains)
        return gains

    def _get_earlier_pairs(self, i: int, counts: FloatArray) -> FloatArray:
        """Return a view of shape (classes, states of column i, states of the earlier columns)."""
        start, stop = self.offsets[i : i + 2]
        cells = counts[:, self.starts[start] : self.starts[stop]]
        return cells.reshape(len(cells), stop - start, start)


class DirectedPairCounts(PairCounts):
    """Counts in the layout of `pairs` that may depend on which column is the parent."""

    def __init__(
        self, pairs: PairCounts, counts: FloatArray, reverse_counts: FloatArray | None = None
    ) -> None:
        self.columns, self.offsets, self.starts = pairs.columns, pairs.offsets, pairs.starts
        self.counts = counts
        self._reverse_counts = counts if reverse_counts is None else reverse_counts

    @property
    @override
    def reverse_counts(self) -> FloatArray:
        return self._reverse_counts


def _check_memory_limit(schema: Schema, class_count: int, table_floats: int) -> None:
    size = _estimate_peak_bytes(np.diff(schema.offsets), class_count, table_floats)
    if size > get_memory_limit():
        widest = ", ".join(
            f"{format_value(schema.names[schema.discrete[j]])} ({schema.sizes[j]:,})"
            for j in np.argsort(-schema.sizes, kind="stable")[:3].tolist()
        )
        raise build_memory_error(
            t"counting pairs of {len(schema.discrete):,} columns for {class_count:,} classes",
            size,
            t"Use NaiveBayes, or fewer columns: those with most states are {widest}",
        )


def _estimate_peak_bytes(widths: IntArray, class_count: int, table_floats: int) -> float:
    """Bound the memory of counting, merging and estimating, given each column's state indices."""
    total, widest = float(widths.sum()), float(widths.max(initial=0))
    cell_count = (total**2 - float(widths @ widths.astype(float))) / 2
    if not table_floats:
        return 8 * class_count * cell_count
    # Tables are estimated one parent at a time, through several copies of that parent's cells.
    copies = 8 * class_count + 2 * SIMD_WIDTH * count_vectors(class_count)
    estimation_floats = widest * (total - widest) * copies
    merge_floats = 2 * class_count + 5  # two more sets of counts, and the indices that migrate them
    return 8 * (cell_count * (class_count + max(table_floats, merge_floats)) + estimation_floats)


@kernel(lambda state_indices, *_: state_indices.size * state_indices.shape[1] // 2)
def _count_by_rows(
    state_indices: Array,
    classes: IntArray,
    weights: FloatArray,
    starts: IntArray,
    counts: FloatArray,
) -> None:
    for j in range(1, state_indices.shape[1]):  # one column's cells at a time stay in cache
        for i in range(len(state_indices)):
            c, weight, start = classes[i], weights[i], np.uint64(starts[state_indices[i, j]])
            for k in range(j):
                counts[c, start + state_indices[i, k]] += weight


@kernel(lambda state_indices, *_: state_indices.size * state_indices.shape[1])
def _count_by_bitsets(
    state_indices: Array, classes: IntArray, starts: IntArray, counts: FloatArray
) -> None:
    """Mark up to 256 rows of one class in a bitset for each state, and count the common bits."""
    bits = np.empty((4, len(starts) - 1), np.uint64)
    order, bounds = np.empty(len(classes), np.int64), np.empty(len(counts) + 1, np.int64)
    bounds[:] = 0
    for c in classes:  # a counting sort, after which class c is order[bounds[c] : bounds[c + 1]]
        bounds[c] += 1
    for c in range(len(counts)):
        bounds[c + 1] += bounds[c]
    for i in range(len(classes)):
        bounds[classes[i]] -= 1
        order[bounds[classes[i]]] = i
    for c in range(len(counts)):
        for start in range(bounds[c], bounds[c + 1], _BITSET_ROWS):
            bits[:] = 0
            for position in range(min(_BITSET_ROWS, bounds[c + 1] - start)):
                word, bit = np.uint64(position >> 6), np.uint64(1) << np.uint64(position & 63)
                i = order[start + position]
                for j in range(state_indices.shape[1]):
                    bits[word, state_indices[i, j]] |= bit
            for a in range(len(starts) - 1):
                word0, word1, word2, word3 = bits[0, a], bits[1, a], bits[2, a], bits[3, a]
                if word0 | word1 | word2 | word3:
                    cells = counts[c, starts[a] : starts[a + 1]]
                    for b in range(len(cells)):
                        cells[b] += (
                            count_set_bits(word0 & bits[0, b])
                            + count_set_bits(word1 & bits[1, b])
                            + count_set_bits(word2 & bits[2, b])
                            + count_set_bits(word3 & bits[3, b])
                        )


@kernel(lambda counts, *_: 3 * counts.size)
def _compute_information(
    counts: FloatArray, starts: IntArray, offsets: IntArray, alpha: float, gains: FloatArray
) -> None:
    marginals_i, marginals_j = np.empty(offsets[-1]), np.empty(offsets[-1])
    for i in range(len(gains)):
        for j in range(i):
            size_i, size_j = offsets[i + 1] - offsets[i] - 1, offsets[j + 1] - offsets[j] - 1
            gain = observed_total = 0.0
            for c in range(len(counts) if size_i * size_j else 0):
                marginals_i[:size_i], marginals_j[:size_j], total = 0, 0, 0.0
                for a in range(size_i):
                    for b in range(size_j):
                        count = counts[c, starts[offsets[i] + a] + offsets[j] + b]
                        marginals_i[a] += count
                        marginals_j[b] += count
                        total += count
                total_i, total_j = total + alpha * size_i, total + alpha * size_j
                for a in range(size_i if total_i > 0 else 0):
                    probability_a = (marginals_i[a] + alpha) / total_i
                    for b in range(size_j):
                        count = counts[c, starts[offsets[i] + a] + offsets[j] + b] + alpha
                        joint = count / (total + alpha * size_i * size_j)
                        product = probability_a * ((marginals_j[b] + alpha) / total_j)
                        if joint > 0 and product > 0:  # decayed counts can underflow either
                            gain += count * math.log(joint / product)
                observed_total += total
            if observed_total > 0:
                smoothed_total = observed_total + alpha * len(counts) * size_i * size_j
                gains[i, j] = gains[j, i] = gain * (observed_total / smoothed_total)
