"""Policies for decisions that depend on one another, so that none can be solved first.

This is NP-hard (Mauá, de Campos and Zaffalon, 2012). A block of decisions is optimised exactly by
giving each a parent whose states are its policies, so that one contraction evaluates them all.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayeskit._runtime.array_types import Array
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.jit import interpret_below
from bayeskit.inference.factors import Factor
from bayeskit.networks.influence.policy import select_best_options
from bayeskit.networks.influence.problem import DecisionProblem, split_utilities

MAX_EXACT_CELLS = 1 << 22
"""The largest table of an exhaustive search, which takes a few seconds."""

_MAX_BLOCK_CELLS = 1 << 12
_MIN_RELATIVE_GAIN = 1e-12


def group_decisions(
    problem: DecisionProblem, decisions: Sequence[int], utilities: Sequence[Factor]
) -> list[tuple[list[int], list[Factor]]]:
    """Partition `decisions` into groups that affect no common utility, each with its utilities."""
    groups: list[tuple[set[int], set[int]]] = []
    for decision in decisions:
        members = {decision}
        affected = set(map(id, split_utilities(utilities, problem.find_descendants(decision))[0]))
        for group in [group for group in groups if group[1] & affected]:
            groups.remove(group)
            members, affected = members | group[0], affected | group[1]
        groups.append((members, affected))
    return [
        ([d for d in decisions if d in members], [u for u in utilities if id(u) in affected])
        for members, affected in groups
    ]


def search_policies(
    problem: DecisionProblem, decisions: Sequence[int], utilities: Sequence[Factor]
) -> tuple[Mapping[int, Array], bool]:
    """Return the choices of each of `decisions`, and whether they are proved optimal.

    If the strategies are too many to enumerate, blocks of decisions are optimised in turn until
    none improves. That extends single policy updating (Lauritzen and Nilsson, 2001).
    """
    if _count_search_cells(problem, decisions) <= MAX_EXACT_CELLS:
        with suppress(TooLarge):
            return _optimize_block(problem, decisions, utilities)[0], True
    with interpret_below(0):  # thousands of small kernel calls repay the time of compiling
        return _search_locally(problem, decisions, utilities), False


def _search_locally(
    problem: DecisionProblem, decisions: Sequence[int], utilities: Sequence[Factor]
) -> dict[int, Array]:
    """Start from uniformly random policies, and replace a block's while that is a gain."""
    problem, blocks = problem.copy(), [*_generate_blocks(problem, decisions)]
    for decision in decisions:
        problem.set_policy(decision, None)
    strategy: dict[int, Array] = {}
    best_value, stalled_count = -math.inf, 0
    for block in itertools.cycle(blocks):
        choices, value = _optimize_block(problem, block, utilities)
        if block[0] not in strategy or value > best_value + _MIN_RELATIVE_GAIN * abs(value):
            strategy |= choices
            best_value, stalled_count = value, 0
            for decision in block:
                problem.set_policy(decision, choices[decision])
        stalled_count += 1
        if stalled_count == len(blocks) and len(strategy) == len(decisions):
            break
    return strategy


def _generate_blocks(problem: DecisionProblem, decisions: Sequence[int]) -> Iterator[list[int]]:
    """Yield runs of `decisions` that are cheap to search, starting from the last."""
    block: list[int] = []
    for decision in reversed(decisions):
        if block and _count_search_cells(problem, [decision, *block]) > _MAX_BLOCK_CELLS:
            yield block
            block = []
        block.insert(0, decision)
    yield block


def _count_policies(problem: DecisionProblem, decision: int) -> int:
    """Return the number of deterministic policies, or a lower bound above any limit."""
    row_count = math.prod(problem.get_shape(problem.parents[decision]))
    return int(problem.sizes[decision] ** min(row_count, 64))


def _split_block(problem: DecisionProblem, block: Sequence[int]) -> tuple[int, list[int]]:
    """Return the decision with most policies, which is optimised row by row, and the others."""
    largest = max(block, key=lambda decision: _count_policies(problem, decision))
    return largest, [decision for decision in block if decision != largest]


def _count_search_cells(problem: DecisionProblem, block: Sequence[int]) -> int:
    _, enumerated = _split_block(problem, block)
    table_size = max(math.prod(problem.get_shape((d, *problem.parents[d]))) for d in block)
    return table_size * math.prod(_count_policies(problem, decision) for decision in enumerated)


def _optimize_block(
    problem: DecisionProblem, block: Sequence[int], utilities: Sequence[Factor]
) -> tuple[dict[int, Array], float]:
    """Return the best choices for `block` under the other policies, and their expected utility."""
    largest, enumerated = _split_block(problem, block)
    problem = problem.copy()
    problem.set_observations(largest, problem.parents[largest])
    candidates, selectors = [], []
    for decision in enumerated:
        candidates.append(_list_policies(problem, decision))
        selectors.append(problem.add_root(len(candidates[-1])))
        problem.set_observations(decision, (selectors[-1], *problem.parents[decision]))
        problem.set_policy(decision, candidates[-1])

    conditions = (*problem.parents[largest], *selectors)
    row_axes = tuple(range(len(conditions) - len(selectors)))
    choices, maxima = select_best_options(
        problem.compute_expectation(utilities, (largest, *conditions))
    )
    log_weights = problem.compute_log_probabilities(conditions)
    weights = np.exp(log_weights - log_weights.max())
    values = (maxima * (weights / weights.sum(row_axes, keepdims=True))).sum(row_axes)
    index, value = select_best_options(values.ravel())
    best = np.unravel_index(index, values.shape)
    best_choices = choices.reshape(*choices.shape[: len(row_axes)], -1).take(index, axis=-1)
    strategy = {d: policies[k] for d, policies, k in zip(enumerated, candidates, best, strict=True)}
    return strategy | {largest: best_choices}, float(value)


def _list_policies(problem: DecisionProblem, decision: int) -> Array:
    """Return the choices of every deterministic policy, with shape (policies, *observations)."""
    shape, option_count = problem.get_shape(problem.parents[decision]), problem.sizes[decision]
    choices = np.indices([option_count] * math.prod(shape), np.min_scalar_type(option_count))
    return choices.reshape(len(choices), -1).T.reshape(-1, *shape)
