"""Grow one tree of likelihood ratios that corrects the current posteriors of the training rows.

In a node, a class has an observed count O, and under the current posteriors p an expected count
E = Σp with variance V = Σp(1 − p). Its log-likelihood ratio θ has a normal prior of precision λ
about the parent's, so in the Laplace approximation the posterior mean is

    θ = (O − E + λ·θ_parent) / (V + λ).

A split is scored by the increase in Σ (O − E)² / (V + λ) over classes and nodes.

A row's *statistics* are 1, then O − E for each class, then V for each class, padded to whole
vectors. A *histogram* sums them by *cell*: a group of adjacent bins of one input.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import SIMD_WIDTH, allocate_aligned_zeros, load_vector, store_vector
from bayeskit.classifiers.ensemble.trees import MAX_DEPTH, MISSING_BIN, Trees

_MAX_LEAVES = 12
_NODE_COUNT = 2 * _MAX_LEAVES - 1
_MIN_LEAF_ROWS = 5
_PRIOR_PRECISION = 2.0  # λ
_MAX_ORDERED_CELLS = 32
_INPUT_FRACTION, _MIN_INPUTS = 0.6, 3
_LABEL_PRECISION = 5.0  # λ for the ratios by which labels are sorted
_LABEL_PENALTY = 1.5  # discounts the gain of a split that was chosen among subsets of labels
_TOLERANCE = 1e-7  # values this close differ only by rounding, and the first wins
_STEPS_PER_FIT = 10_000  # about the number of calls of a kernel, for its estimate of steps


class BinnedRows(NamedTuple):
    """The training rows as the trees read them.

    Attributes
    ----------
    bins : array of shape (rows, inputs)
        As from `TreeEncoder.encode_bins`.
    bin_counts : array of shape (inputs,)
        The number of each input's bins, besides that of a missing value.
    is_ordered : array of shape (inputs,)
        Whether a split must keep the bins in order.
    class_count : int
        The number of classes.
    """

    bins: Array
    bin_counts: IntArray
    is_ordered: BoolArray
    class_count: int


class _Leaf(NamedTuple):
    """A leaf and its best split. `sides` is 1 or 2 for each cell's child, or 0 for neither."""

    gain: float
    node: int
    depth: int
    rows: Array
    histogram: FloatArray
    input_index: int
    sides: Array


def grow_tree(
    data: BinnedRows, statistics: FloatArray, rows: Array, random: np.random.Generator
) -> Trees:
    """Return a tree on `rows` and a random subset of the inputs, splitting the best leaf first.

    `rows` has the dtype uint32.
    """
    inputs, cells, offsets = _draw_cells(data, random)
    is_ordered, bin_count, width = data.is_ordered[inputs], cells.shape[1], statistics.shape[1]
    split_inputs, parents = np.zeros(_NODE_COUNT, np.uint8), np.zeros(_NODE_COUNT, np.int64)
    children = np.arange(_NODE_COUNT, dtype=np.uint8)[:, None].repeat(bin_count + 1, axis=1)
    totals = np.zeros((_NODE_COUNT, width))
    histograms = iter(allocate_aligned_zeros(_MAX_LEAVES, offsets[-1], width))
    order, scratch = np.empty(bin_count, np.int64), np.empty((3, max(bin_count, width)))
    cell_starts = (offsets[:-1, None] + cells) * (width // SIMD_WIDTH)

    def count_rows(node_rows: Array) -> FloatArray:
        histogram = next(histograms)
        _fill_histogram(histogram, node_rows, statistics, data.bins, inputs, cell_starts)
        return histogram

    def create_leaf(node: int, depth: int, node_rows: Array, histogram: FloatArray) -> _Leaf:
        sides = np.zeros(bin_count, np.uint8)
        gain, index = _find_split(
            histogram, offsets, is_ordered, data.class_count, totals[node], sides, order, scratch
        )
        return _Leaf(gain * (depth < MAX_DEPTH), node, depth, node_rows, histogram, index, sides)

    leaves = [create_leaf(0, 0, rows, count_rows(rows))]
    for first_child in range(1, _NODE_COUNT, 2):
        min_gain = max(leaf.gain for leaf in leaves) * (1 - _TOLERANCE)
        if min_gain <= 0:
            break
        leaf = leaves.pop([leaf.gain >= min_gain for leaf in leaves].index(True))
        split_inputs[leaf.node] = inputs[leaf.input_index]
        parents[first_child : first_child + 2] = leaf.node
        bin_sides = leaf.sides.take(cells[leaf.input_index])
        children[leaf.node, :-1] = np.array([leaf.node, first_child, first_child + 1]).take(
            bin_sides
        )

        parts = np.empty((2, len(leaf.rows)), np.uint32)
        count = _partition_rows(parts, leaf.rows, data.bins, inputs[leaf.input_index], bin_sides)
        child_rows = parts[0, :count], parts[1, : len(leaf.rows) - count]
        smaller = int(2 * count > len(leaf.rows))
        histogram = count_rows(child_rows[smaller])
        np.subtract(leaf.histogram, histogram, out=leaf.histogram)  # that of the larger child
        for side, counts in (smaller, histogram), (1 - smaller, leaf.histogram):
            leaves.append(create_leaf(first_child + side, leaf.depth + 1, child_rows[side], counts))
    log_ratios = _estimate_log_ratios(totals, parents, data.class_count)
    return Trees(split_inputs[None], children[None], log_ratios[None])


def _draw_cells(data: BinnedRows, random: np.random.Generator) -> tuple[Array, Array, IntArray]:
    """Return random inputs, their bins' cells as (inputs, bins), and each input's offset.

    Cell 0 is that of a missing value. Ordered bins are merged in runs that start at random.
    """
    input_count = max(round(_INPUT_FRACTION * len(data.bin_counts)), _MIN_INPUTS)
    inputs = random.permutation(len(data.bin_counts))[:input_count].astype(np.uint8)
    bin_counts = data.bin_counts[inputs]
    lengths = np.where(data.is_ordered[inputs], -(-bin_counts // _MAX_ORDERED_CELLS), 1)
    shifts = (random.random(len(inputs)) * lengths).astype(np.int64)
    cells = _build_cell_table(int(data.bin_counts.max()))[lengths - 1, shifts]
    return inputs, cells, compute_offsets(cells[np.arange(len(inputs)), bin_counts] + np.int64(1))


@cache
def _build_cell_table(bin_count: int) -> Array:
    """Return the cell of each bin, as (run length − 1, shift, bins)."""
    max_length = -(-bin_count // _MAX_ORDERED_CELLS)
    lengths, shifts, bins = np.ogrid[1 : max_length + 1, :max_length, : bin_count + 1]
    return np.where(bins == MISSING_BIN, 0, 1 + (bins - 1 + shifts) // lengths).astype(np.uint8)


def _estimate_log_ratios(totals: FloatArray, parents: IntArray, class_count: int) -> FloatArray:
    """Return θ as (nodes, classes), from each node's summed statistics. It is 0 at the root."""
    precisions = totals[:, 1 + class_count : 1 + 2 * class_count] + _PRIOR_PRECISION
    log_ratios = own_terms = totals[:, 1 : 1 + class_count] / precisions
    own_terms[0] = 0
    for _ in range(MAX_DEPTH - 1):
        log_ratios = own_terms + _PRIOR_PRECISION / precisions * log_ratios.take(parents, axis=0)
    return log_ratios


@kernel(lambda parts, *_: _STEPS_PER_FIT * parts.size)
def _partition_rows(parts: Array, rows: Array, bins: Array, column: int, sides: Array) -> int:
    """Write the rows of each side to `parts` without a branch, and return the first's count."""
    count = 0
    for i, row in enumerate(rows):
        parts[0, np.uint64(count)] = parts[1, np.uint64(i - count)] = row
        count += sides[bins[row, column]] == 1
    return count


@kernel(lambda _, __, statistics, *___: _STEPS_PER_FIT * len(statistics))
def _fill_histogram(
    histogram: FloatArray,
    rows: Array,
    statistics: FloatArray,
    bins: Array,
    inputs: Array,
    cell_starts: Array,
) -> None:
    """`cell_starts` has the first vector in `histogram` of each bin's cell, as (inputs, bins)."""
    vector_count = statistics.shape[1] // SIMD_WIDTH
    for row in rows:
        for vector in scalar_range(vector_count):
            values = load_vector(statistics, row * vector_count + vector)
            for j in range(len(inputs)):
                index = cell_starts[j, bins[row, inputs[j]]] + vector
                store_vector(histogram, index, load_vector(histogram, index) + values)


@kernel(lambda histogram, *_: _STEPS_PER_FIT * histogram.size)
def _find_split(
    histogram: FloatArray,
    offsets: IntArray,
    is_ordered: BoolArray,
    class_count: int,
    totals: FloatArray,
    sides: Array,
    order: IntArray,
    scratch: FloatArray,
) -> tuple[float, int]:
    """Return the best gain and its input, and set the node's `totals` and that input's `sides`.

    Labels are sorted by their ratio for the class in which they differ most (Fisher, 1958), and
    then split like numbers. A missing number is tried on both sides.
    """
    keys, ratios, sums, width = scratch[0], scratch[1], scratch[2], 1 + 2 * class_count
    for cell in scalar_range(offsets[1]):
        for k in scalar_range(width):
            totals[k] += histogram[cell, k]
    parent_score, best_gain, best_input = 0.0, 0.0, 0
    for c in scalar_range(1, 1 + class_count):
        parent_score += totals[c] * totals[c] / (totals[class_count + c] + _PRIOR_PRECISION)

    for j in scalar_range(len(is_ordered) if totals[0] >= 2 * _MIN_LEAF_ROWS else 0):
        start, stop, size, penalty = offsets[j], offsets[j + 1], 0, 1.0
        for cell in scalar_range(start, stop):
            order[size] = cell
            size += histogram[cell, 0] > 0
        if size > 2 and not is_ordered[j]:
            penalty, max_score = 1 + _LABEL_PENALTY * np.log(size / 2), -1.0
            for c in scalar_range(1, 1 + class_count):
                mean, score = totals[c] / (totals[class_count + c] + _TOLERANCE), 0.0
                for cell in scalar_range(start, stop):
                    variance = histogram[cell, class_count + c]
                    residual = histogram[cell, c] - mean * variance
                    ratios[cell - start] = residual / (variance + _LABEL_PRECISION)
                    score += residual * ratios[cell - start]
                if score > max_score * (1 + _TOLERANCE):
                    max_score, keys, ratios = score, ratios, keys
            for i in scalar_range(1, size):
                cell, k = order[i], i
                while k and keys[order[k - 1] - start] > keys[cell - start] + _TOLERANCE:
                    order[k] = order[k - 1]
                    k -= 1
                order[k] = cell

        # The cells order[first : last + 1] form the first child.
        for first in scalar_range(2 if is_ordered[j] and order[0] == start else 1):
            best_last = -1
            for k in scalar_range(width):
                sums[k] = 0
            for last in scalar_range(first, size - 1):
                for k in scalar_range(width):
                    sums[k] += histogram[order[last], k]
                if min(sums[0], totals[0] - sums[0]) < _MIN_LEAF_ROWS:
                    continue
                gain = -parent_score
                for c in scalar_range(1, 1 + class_count):
                    left = sums[class_count + c] + _PRIOR_PRECISION
                    right = totals[class_count + c] - sums[class_count + c] + _PRIOR_PRECISION
                    left_sum, right_sum = sums[c], totals[c] - sums[c]
                    numerator = left_sum * left_sum * right + right_sum * right_sum * left
                    gain += numerator / (left * right)
                if gain > penalty * (best_gain * (1 + _TOLERANCE) + _TOLERANCE):
                    best_gain, best_input, best_last = gain / penalty, j, last
            if best_last >= 0:
                # An empty cell of an ordered input joins the nearer child.
                before, after = order[best_last], order[best_last + 1]
                middle = (before + after) // 2 if before > start else start
                for cell in scalar_range(start, stop):
                    sides[cell - start] = (1 + (cell > middle)) * (is_ordered[j] and cell > start)
                for i in scalar_range(size):
                    sides[order[i] - start] = 1 if first <= i <= best_last else 2
    return best_gain, best_input
