"""The maximum spanning tree, as Chow and Liu (1968) use it."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray

NO_PARENT = -1


def find_maximum_spanning_tree(weights: FloatArray, root: int = 0) -> IntArray:
    """Return each node's parent in the maximum spanning tree, by Prim's algorithm.

    `weights` is symmetric. An edge of weight -inf is never taken, so the result may be a forest.
    Weights that differ only by rounding tie, and a tie goes to the lower parent, then to the
    lower child.
    """
    tolerance = 1e-11 * np.abs(weights[np.isfinite(weights)]).max(initial=0)
    parents = np.full(len(weights), NO_PARENT)
    best_weights = np.full(len(weights), -np.inf)
    is_outside = np.ones(len(weights), bool)
    node = root
    for _ in range(len(weights) - 1):
        is_outside[node] = False
        edge_weights = weights[node]
        wins_tie = (edge_weights >= best_weights - tolerance) & (node < parents)
        is_improved = is_outside & ((edge_weights > best_weights + tolerance) | wins_tie)
        parents[is_improved], best_weights[is_improved] = node, edge_weights[is_improved]
        threshold = best_weights[is_outside].max() - tolerance
        candidates = np.flatnonzero(is_outside & (best_weights >= threshold))
        node = int(candidates[parents[candidates].argmin()])
    return parents


def sort_children_first(parents: IntArray) -> IntArray:
    """Return the nodes of a forest by descending depth, and so each before its parent."""
    depths, ancestors = np.zeros(len(parents), np.int64), parents.copy()
    while (has_ancestor := ancestors != NO_PARENT).any():
        depths += has_ancestor
        ancestors[has_ancestor] = parents[ancestors[has_ancestor]]
    return np.argsort(-depths, kind="stable")
