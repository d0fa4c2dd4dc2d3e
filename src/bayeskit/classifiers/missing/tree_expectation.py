"""The E step of a tree: sum-product message passing over each row's missing values."""

import math

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.jit import kernel

_RESCALE_BELOW = 1e-50


@kernel(
    lambda state_indices, *rest: (
        state_indices.size * (8 + state_indices.shape[1] * (rest[-1].size > 0))
    )
)
def accumulate_expected_counts(
    state_indices: IntArray,
    classes: IntArray,
    weights: FloatArray,
    order: IntArray,
    parents: Array,
    origins: IntArray,
    strides: IntArray,
    offsets: IntArray,
    tables: FloatArray,
    pair_starts: IntArray,
    counts: FloatArray,
    pair_counts: FloatArray,
) -> float:
    """Add expected counts, and return the log-likelihood of the families with missing values.

    If `pair_starts` is empty, `counts` is laid out as `tables`, and a missing value with no
    observed descendant is skipped: it does not affect the estimates, and would slow convergence.
    Otherwise every missing value is imputed, `counts` is by state, and `pair_counts` is as in
    `PairCounts`. The other arguments are those of `TreeLayout`.
    """
    width, all_pairs = state_indices.shape[1], len(pair_starts) > 0
    likelihood, posterior = np.empty(offsets[-1]), np.empty(offsets[-1])
    is_missing, has_evidence = np.empty(width, np.bool_), np.empty(width, np.bool_)
    # For the current row: P(a, b | row) of missing states, and the P(child | parent, row) in use.
    joint, transition = np.empty(pair_counts.shape[1]), np.empty(tables.shape[1] * all_pairs)
    visited, component = np.empty(width, np.int64), np.empty(width, np.int64)

    def find_cell(a: int, b: int) -> int:
        return pair_starts[max(a, b)] + min(a, b)

    def find_states(i: int, j: int) -> tuple[int, int]:
        """Return the range of the states that column j may have in row i."""
        if is_missing[j]:
            return offsets[j], offsets[j + 1] - 1
        return state_indices[i, j], state_indices[i, j] + 1

    def pass_upward(i: int, c: int) -> float:
        """Set `likelihood` to P(observed descendants | state), up to a factor per column."""
        log_scale, scale = 0.0, 1.0
        for j in order:
            parent = parents[j]
            parent_missing = parent != j and is_missing[parent]
            if not (has_evidence[j] if is_missing[j] else parent_missing):
                continue
            first, last = find_states(i, j)
            start, stop = (0, 1) if parent == j else find_states(i, parent)
            maximum = 0.0
            for s in range(start, stop):
                origin, message = origins[j] + strides[j] * s, 0.0
                if is_missing[j]:
                    for t in range(first, last):
                        message += tables[c, origin + t] * likelihood[t]
                else:
                    message = tables[c, origin + first]
                if parent_missing:
                    likelihood[s] *= message
                    maximum = max(maximum, likelihood[s])
                else:
                    scale *= message
            if parent_missing:
                has_evidence[parent] = True
                if maximum < _RESCALE_BELOW:
                    for s in range(start, stop):
                        likelihood[s] /= maximum
                    log_scale += math.log(maximum)
            elif scale < _RESCALE_BELOW:
                log_scale, scale = log_scale + math.log(scale), 1.0
        return log_scale + math.log(scale)

    def pass_downward(i: int, c: int, j: int) -> None:
        """Set the `posterior` of a missing column from that of its parent."""
        parent, (first, last) = parents[j], find_states(i, j)
        start, stop = (0, 1) if parent == j else find_states(i, parent)
        for t in range(first, last):
            posterior[t] = 0.0
        for s in range(start, stop):
            origin, total = origins[j] + strides[j] * s, 0.0
            for t in range(first, last):
                total += tables[c, origin + t] * likelihood[t]
            parent_probability = posterior[s] if parent != j and is_missing[parent] else 1.0
            for t in range(first, last):
                probability = tables[c, origin + t] * likelihood[t] / total
                posterior[t] += parent_probability * probability
                if all_pairs:
                    transition[origin + t] = probability
                else:
                    counts[c, origin + t] += weights[i] * parent_probability * probability

    def count_pairs(i: int, c: int, j: int, visited_count: int) -> None:
        """Count a missing column with each observed one, and each missing one before it."""
        parent, weight, (first, last) = parents[j], weights[i], find_states(i, j)
        component[j] = component[parent] if parent != j and is_missing[parent] else j
        for t in range(first, last):
            counts[c, t] += weight * posterior[t]
        for k in range(width):
            if not is_missing[k]:
                for t in range(first, last):
                    pair_counts[c, find_cell(t, state_indices[i, k])] += weight * posterior[t]
        for k in visited[:visited_count]:
            for u in range(offsets[k], offsets[k + 1] - 1):
                for t in range(first, last):
                    if component[k] != component[j]:  # an observed column separates them
                        probability = posterior[u] * posterior[t]
                    elif k == parent:
                        probability = posterior[u] * transition[origins[j] + strides[j] * u + t]
                    else:
                        probability = 0.0
                        for s in range(offsets[parent], offsets[parent + 1] - 1):
                            entry = origins[j] + strides[j] * s + t
                            probability += joint[find_cell(u, s)] * transition[entry]
                    joint[find_cell(u, t)] = probability
                    pair_counts[c, find_cell(u, t)] += weight * probability

    log_likelihood = 0.0
    for i in range(len(state_indices)):
        c, visited_count = classes[i], 0
        for j in range(width):
            is_missing[j] = offsets[j] < state_indices[i, j] == offsets[j + 1] - 1
            has_evidence[j] = False
            if is_missing[j]:
                for t in range(offsets[j], offsets[j + 1] - 1):
                    likelihood[t] = 1.0
        log_likelihood += weights[i] * pass_upward(i, c)
        for position in range(width - 1, -1, -1):
            j = order[position]
            parent = parents[j]
            if is_missing[j] and (all_pairs or has_evidence[j]):
                pass_downward(i, c, j)
                if all_pairs:
                    count_pairs(i, c, j, visited_count)
                    visited[visited_count] = j
                    visited_count += 1
            elif not (all_pairs or is_missing[j]) and is_missing[parent]:
                for s in range(offsets[parent], offsets[parent + 1] - 1):
                    counts[c, origins[j] + strides[j] * s + state_indices[i, j]] += (
                        weights[i] * posterior[s]
                    )
    return log_likelihood
