"""P(child | class, parents) from sparse counts, backing off to fewer parents where rows are few.

A *context* is the states of a family's first few parents. Each family has a tree of the contexts
that occurred in training. Below each context are the child's states, and the longer contexts.
Every node has an *entry* for each class that occurred there.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.parallel import map_parallel
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit.stats.family_counts import FamilyKeyLayout, SparseCells

# A node's fields. Its label is the child's state x, or S + u for the next parent's state u.
LABEL, NODE_START, NODE_STOP, ENTRY_START, ENTRY_STOP = range(5)
_CHUNK_CELLS = 1 << 17
_CHUNK_PRODUCTS = 1 << 19
_MAX_CACHE_BITS = 11
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15


class ContextTrees(NamedTuple):
    """The trees of all families, concatenated. Indices in `nodes` are relative to their family.

    Attributes
    ----------
    node_offsets, entry_offsets : arrays of shape (families + 1,)
        Each family's first node, which is its root, and its first entry.
    nodes : array of shape (nodes, 5)
        The label, the range of the nodes below, and the range of the entries.
    classes : array of shape (entries,)
        Each entry's class.
    counts : array of shape (entries, 2)
        The total weight of the entry's rows, and the part of it that is in pruned cells.
    """

    node_offsets: IntArray
    nodes: IntArray
    entry_offsets: IntArray
    classes: IntArray
    counts: FloatArray

    @classmethod
    def from_cells(
        cls, families: FamilyKeyLayout, cells: SparseCells, min_weight: float = 0
    ) -> Self:
        """Build the trees of `cells`. Below the root, a cell under `min_weight` is pruned."""

        def build_chunk(span: tuple[int, int]) -> tuple[Array, ...]:
            chunk, offsets = slice(*span), cells.offsets[span[0] : span[1] + 1]
            capacity = int(2 * np.diff(offsets) @ (families.depths[chunk] + 1)) + len(offsets)
            tree_offsets = np.zeros((2, len(offsets)), np.int64)
            nodes, classes = np.empty((capacity, 5), np.int32), np.empty(capacity, np.int32)
            counts = np.empty((capacity, 2))
            sizes = families.sizes[families.columns[chunk, 0]]
            layout = families.depths[chunk], families.shifts[chunk], families.widths[chunk], sizes
            outputs = tree_offsets, nodes, classes, counts
            _build_trees(offsets, cells.keys, cells.weights, *layout, float(min_weight), *outputs)
            node_count, entry_count = tree_offsets[:, -1]
            trimmed = nodes[:node_count], classes[:entry_count], counts[:entry_count]
            return *np.diff(tree_offsets), *(array.copy() for array in trimmed)

        starts = np.unique(cells.offsets[:-1] // _CHUNK_CELLS, return_index=True)[1].tolist() or [0]
        spans = [*pairwise([*starts, len(families)])]
        parts = zip(*map_parallel(build_chunk, spans, cell_count=len(cells.keys)), strict=True)
        node_counts, entry_counts, nodes, classes, counts = map(np.concatenate, parts)
        node_offsets, entry_offsets = compute_offsets(node_counts), compute_offsets(entry_counts)
        return cls(node_offsets, nodes, entry_offsets, classes, counts)

    def is_valid(self, families: FamilyKeyLayout) -> bool:
        """Return whether the kernels stay within bounds when they traverse these trees."""
        node_counts, entry_counts = np.diff(self.node_offsets), np.diff(self.entry_offsets)
        return bool(
            node_counts.shape == entry_counts.shape == (len(families),)
            and self.node_offsets[0] == self.entry_offsets[0] == 0
            and (node_counts > 0).all()
            and (entry_counts >= 0).all()
            and self.nodes.shape == (node_counts.sum(), 5)
            and self.counts.shape == (*self.classes.shape, 2) == (entry_counts.sum(), 2)
            and min(array.min(initial=0) for array in self) >= 0
            and (node_counts.repeat(node_counts) >= self.nodes.T[NODE_START : NODE_STOP + 1]).all()
            and (entry_counts.repeat(node_counts) >= self.nodes.T[ENTRY_START:]).all()
            and self.classes.max(initial=0) < families.class_count
        )


class HeldOutCounts(NamedTuple):
    """For leave-one-out estimates: each row's class, and the weight to subtract from its counts."""

    classes: IntArray
    weights: FloatArray


class BackoffEstimator(NamedTuple):
    """Estimates for each family, given N rows of a class in a context, n of which have the state.

    With no parent, p = (n + r/S) / (N + r). Each further parent then gives (n + m·p) / (N + m).
    In the numerator, the weight of the context's pruned cells is added to m.

    If m is 0, the first formula applies in every context, which is Lidstone's for r = Sα. A row
    with a missing parent then takes the longest of its contexts that occurred in training.

    Attributes
    ----------
    families : FamilyKeyLayout
        The families.
    contexts : ContextTrees
        Their counts.
    root_priors : array of shape (families,)
        r.
    backoff_weight : float
        m.
    min_weight : float
        As given to `ContextTrees.from_cells`.
    """

    families: FamilyKeyLayout
    contexts: ContextTrees
    root_priors: FloatArray
    backoff_weight: float
    min_weight: float = 0

    def iter_products(
        self, states: Array, group_offsets: IntArray, held_out: HeldOutCounts | None = None
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield slices of the groups, each with its products as (groups, rows, classes).

        `states` is (columns, rows), and `group_offsets` delimits groups of consecutive families,
        whose estimates are multiplied. A family whose child is missing contributes 1.
        """
        families, row_count = self.families, states.shape[1]
        held_out = held_out or HeldOutCounts(np.zeros(row_count, np.uint32), np.zeros(row_count))
        layout = families.columns, families.depths, families.shifts, families.sizes
        smoothing = self.root_priors, float(self.backoff_weight), float(self.min_weight)
        arguments: list[Any] = [*held_out, *layout, *self.contexts, *smoothing]
        cache_size = 1 << min(row_count.bit_length(), _MAX_CACHE_BITS)
        estimates = np.empty((cache_size, families.class_count))
        step = max(1, _CHUNK_PRODUCTS // max(row_count * families.class_count, 1))
        for start in range(0, len(group_offsets) - 1, step):
            offsets = group_offsets[start : start + step + 1]
            products = np.ones((len(offsets) - 1, row_count, families.class_count))
            _multiply_estimates(products, estimates, states, offsets, *arguments)
            yield slice(start, start + len(products)), products


@kernel(lambda offsets, _, __, ___, shifts, *____: 8 * (offsets[-1] - offsets[0]) * shifts.shape[1])
def _build_trees(
    offsets: IntArray,
    all_keys: IntArray,
    all_weights: FloatArray,
    depths: IntArray,
    shifts: IntArray,
    widths: IntArray,
    sizes: IntArray,
    min_weight: float,
    tree_offsets: IntArray,
    all_nodes: IntArray,
    all_classes: IntArray,
    all_counts: FloatArray,
) -> None:
    """Build each tree breadth first.

    Until a context is visited, its NODE_START holds its depth, and its entry range holds its range
    of cells. A *tag* is the low bits of a key: the child's state and the class.
    """
    for f in scalar_range(len(depths)):
        nodes, first_entry = all_nodes[tree_offsets[0, f] :], tree_offsets[1, f]
        classes, counts = all_classes[first_entry:], all_counts[first_entry:]
        keys = all_keys[offsets[f] : offsets[f + 1]]
        weights = all_weights[offsets[f] : offsets[f + 1]]
        class_bits = shifts[f, 0]
        class_mask, tag_mask = (1 << class_bits) - 1, (1 << (class_bits + widths[f, 0])) - 1
        tag_weights, tags = np.empty(tag_mask + 1), np.empty(len(keys) + 1, np.int64)
        retained_weights, pruned_weights = np.empty(class_mask + 1), np.empty(class_mask + 1)
        tag_weights[:] = retained_weights[:] = pruned_weights[:] = 0.0
        nodes[0, LABEL], nodes[0, NODE_START] = sizes[f], 0
        nodes[0, ENTRY_START], nodes[0, ENTRY_STOP] = 0, len(keys)
        node, node_count, entry_count = -1, 1, 0
        while node + 1 < node_count:
            node += 1
            if nodes[node, LABEL] < sizes[f]:
                continue
            depth = nodes[node, NODE_START]
            start, stop = nodes[node, ENTRY_START], nodes[node, ENTRY_STOP]
            tag_count = retained_count = 0
            for cell in scalar_range(start, stop):
                tag = keys[cell] & tag_mask
                tags[tag_count] = tag
                tag_count += tag_weights[tag] == 0
                tag_weights[tag] += weights[cell]

            # Move the retained tags to the front, and write the context's own entries.
            nodes[node, NODE_START], nodes[node, ENTRY_START] = node_count, entry_count
            for i in scalar_range(tag_count):
                tag = tags[i]
                if tag_weights[tag] >= min_weight or depth == 0:
                    c = tag & class_mask
                    if retained_weights[c] == 0:
                        classes[entry_count] = c
                        entry_count += 1
                    retained_weights[c] += tag_weights[tag]
                    tags[i], tags[retained_count] = tags[retained_count], tag
                    retained_count += 1
            for i in scalar_range(retained_count, tag_count):
                tag = tags[i]
                if retained_weights[tag & class_mask] > 0:
                    pruned_weights[tag & class_mask] += tag_weights[tag]
                tag_weights[tag] = 0
            for entry in scalar_range(nodes[node, ENTRY_START], entry_count):
                c = classes[entry]
                counts[entry, 0] = retained_weights[c] + pruned_weights[c]
                counts[entry, 1] = pruned_weights[c]
                retained_weights[c] = pruned_weights[c] = 0
            nodes[node, ENTRY_STOP] = entry_count

            # Append a leaf for each of the child's states, in ascending order.
            gap = retained_count
            while gap > 1:  # Shell sort: there are mostly two or three tags
                gap = gap * 5 // 11 | 1
                for i in scalar_range(gap, retained_count):
                    tag, k = tags[i], i
                    while k >= gap and tags[k - gap] > tag:
                        tags[k] = tags[k - gap]
                        k -= gap
                    tags[k] = tag
            for i in scalar_range(retained_count):
                tag = tags[i]
                if i == 0 or tag >> class_bits != tags[i - 1] >> class_bits:
                    nodes[node_count, LABEL] = tag >> class_bits
                    nodes[node_count, NODE_START] = nodes[node_count, NODE_STOP] = 0
                    nodes[node_count, ENTRY_START] = entry_count
                    node_count += 1
                classes[entry_count] = tag & class_mask
                counts[entry_count, 0], counts[entry_count, 1] = tag_weights[tag], 0
                tag_weights[tag] = 0
                entry_count += 1
                nodes[node_count - 1, ENTRY_STOP] = entry_count

            # Queue a context for each state of the next parent.
            if retained_count and depth < depths[f]:
                shift, mask, total = shifts[f, depth + 1], (1 << widths[f, depth + 1]) - 1, 0.0
                for cell in scalar_range(start, stop):
                    total += weights[cell]
                    if cell + 1 == stop or keys[cell + 1] >> shift != keys[cell] >> shift:
                        if total >= min_weight:
                            nodes[node_count, LABEL] = sizes[f] + (keys[cell] >> shift & mask)
                            nodes[node_count, NODE_START] = depth + 1
                            nodes[node_count, ENTRY_START] = start
                            nodes[node_count, ENTRY_STOP] = cell + 1
                            node_count += 1
                        start, total = cell + 1, 0.0
            nodes[node, NODE_STOP] = node_count
        tree_offsets[0, f + 1] = tree_offsets[0, f] + node_count
        tree_offsets[1, f + 1] = first_entry + entry_count


@kernel(lambda products, _, __, offsets, *___: 16 * (offsets[-1] - offsets[0]) * products[0].size)
def _multiply_estimates(
    products: FloatArray,
    estimates: FloatArray,
    states: Array,
    group_offsets: IntArray,
    row_classes: IntArray,
    held_out: FloatArray,
    columns: IntArray,
    depths: IntArray,
    shifts: IntArray,
    sizes: IntArray,
    node_offsets: IntArray,
    nodes: IntArray,
    entry_offsets: IntArray,
    classes: IntArray,
    counts: FloatArray,
    root_priors: FloatArray,
    backoff_weight: float,
    min_weight: float,
) -> None:
    """Many rows share a cell, so recent `estimates` are kept as a direct-mapped cache."""
    _, row_count, class_count = products.shape
    keys, leaf_counts = np.empty(row_count, np.int64), np.empty(class_count)
    leaf_counts[:] = 0.0
    cached_rows, mask = np.empty(len(estimates), np.int64), len(estimates) - 1

    def find_node(root: int, context: int, label: int) -> int:
        """Return the node with `label` below `context`, or -1, by binary search."""
        index = root + nodes[context, NODE_START]
        length = nodes[context, NODE_STOP] - nodes[context, NODE_START]
        while length > 1:
            index += length >> 1 if nodes[index + (length >> 1), LABEL] <= label else 0
            length -= length >> 1
        if length < 1 or nodes[index, LABEL] != label:
            index = -1
        return index

    def get_entries(first_entry: int, node: int) -> range:
        return range(first_entry + nodes[node, ENTRY_START], first_entry + nodes[node, ENTRY_STOP])

    for group in scalar_range(len(products)):
        for f in scalar_range(group_offsets[group], group_offsets[group + 1]):
            root, first_entry, size = node_offsets[f], entry_offsets[f], sizes[columns[f, 0]]
            child_states = states[columns[f, 0]]
            cached_rows[:] = -1
            for i in range(row_count):
                keys[i] = row_classes[i]
            for d in scalar_range(depths[f] + 1):
                column, shift = states[columns[f, d]], shifts[f, d]
                for i in range(row_count):
                    keys[i] |= np.int64(column[i]) << shift
            for i in scalar_range(row_count):
                if child_states[i] == size:
                    continue
                bucket = keys[i] * _HASH_MULTIPLIER >> 48 & mask
                cached, node = cached_rows[bucket], -1
                if cached < 0 or keys[cached] != keys[i] or held_out[cached] != held_out[i]:
                    cached_rows[bucket], node = i, root
                    for c in scalar_range(class_count):
                        estimates[bucket, c] = 1 / size
                depth = 0
                while node >= 0:
                    context, node, depth = node, -1, depth + 1
                    if depth <= depths[f]:
                        node = find_node(root, context, size + states[columns[f, depth], i])
                    if backoff_weight == 0:
                        is_final_context = depth > depths[f]
                        for d in scalar_range(1, depths[f] + 1 if node < 0 else 0):
                            is_final_context |= states[columns[f, d], i] == sizes[columns[f, d]]
                        if not is_final_context:
                            continue
                    leaf = find_node(root, context, child_states[i])
                    if leaf >= 0:
                        for entry in get_entries(first_entry, leaf):
                            leaf_counts[classes[entry]] = counts[entry, 0]
                    prior = root_priors[f] if depth == 1 or backoff_weight == 0 else backoff_weight
                    for entry in get_entries(first_entry, context):
                        c, total, pruned = classes[entry], counts[entry, 0], counts[entry, 1]
                        count, leaf_counts[c] = leaf_counts[c], 0
                        if c == row_classes[i] and held_out[i] > 0:
                            remaining = max(count - held_out[i], 0.0)
                            retained = remaining if remaining >= min_weight or depth == 1 else 0.0
                            pruned = max(pruned + count - held_out[i] - retained, 0.0)
                            count, total = retained, max(total - held_out[i], 0.0)
                        pseudocount = (prior + pruned) * estimates[bucket, c]
                        estimates[bucket, c] = (count + pseudocount) / (total + prior)
                for c in scalar_range(class_count):
                    products[group, i, c] *= estimates[bucket, c]
