"""P(positive findings) for independent causes, under many different distributions of the causes.

This is the plan that `cause_order` suggests, run in place: a table holds the probability of each
subset of the open findings being active, and each cause in turn moves probability to supersets.
A general plan writes a new table for each link, and takes about 30 times as long.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel, subroutine
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import SIMD_WIDTH, load_vector, store_vector
from bayeskit.distributions.noisy import NoisyFamily
from bayeskit.inference.cause_order import order_causes

SWEEP_SPEEDUP = 4
"""The operations of a sweep that take the time of one operation of a plan."""

_LEAK, _PRIVATE_CAUSE, _OPEN, _SHARED_CAUSE, _CLOSE = range(5)
_ONE, _TWO, _VECTOR_SIZE = np.uint64(1), np.uint64(2), np.uint64(SIMD_WIDTH)


class _Step(NamedTuple):
    """One operation. A finding's leak and private causes act on a pair, which `_OPEN` appends."""

    operation: int
    argument: int = 0
    """The row of a leak in the effects, the first state of a cause, or the bit to close."""
    state_count: int = 0
    first_link: int = 0
    end_link: int = 0


class FindingSweep:
    """The steps that compute the probability that all `findings` are active.

    Parameters
    ----------
    findings : sequence of NoisyFamily
        Binary noisy-ORs.

    Attributes
    ----------
    state_starts : dict
        The first column of each cause in the argument of `compute_probabilities`.
    state_count : int
        The number of those columns.
    table_size, cost : int
        The cells of the largest table, and the operations for one distribution of the causes.
    """

    def __init__(self, findings: Sequence[NoisyFamily]) -> None:
        self.state_starts: dict[int, int] = {}
        self.state_count, self.table_size, self.cost = 0, 2, 0
        self._steps: list[_Step] = []
        self._links: list[tuple[int, int]] = []  # the finding's bit, and a row of the effects
        self._effects: list[Sequence[float]] = []
        effects: dict[int, dict[int, FloatArray]] = {}
        for index, finding in enumerate(findings):
            for cause, effect in zip(finding.parents, finding.effects, strict=True):
                effects.setdefault(cause, {})[index] = effect
        shared = [c for c in order_causes([f.parents for f in findings]) if len(effects[c]) > 1]
        last_causes = {index: cause for cause in shared for index in effects[cause]}
        opened: list[int] = []

        def open_finding(index: int) -> None:
            self._steps.append(_Step(_LEAK, len(self._effects)))
            self._effects.append(findings[index].leak.tolist())
            for cause in findings[index].parents:
                if len(effects[cause]) == 1:
                    self._add_cause(_PRIVATE_CAUSE, cause, {0: effects[cause][index]}, 1)
            self._steps.append(_Step(_OPEN))
            opened.append(index)

        def close_finding(index: int) -> None:
            self._steps.append(_Step(_CLOSE, opened.index(index)))
            opened.remove(index)

        for index in sorted({*range(len(findings))}.difference(last_causes)):
            open_finding(index)
            close_finding(index)
        for cause in shared:
            for index in sorted(effects[cause].keys() - opened):
                open_finding(index)
            by_bit = {opened.index(index): effect for index, effect in effects[cause].items()}
            self._add_cause(_SHARED_CAUSE, cause, by_bit, len(opened))
            for index in effects[cause]:
                if last_causes[index] == cause:
                    close_finding(index)
        self._program = (
            np.array(self._steps, np.int64).reshape(-1, len(_Step._fields)),
            np.array(self._links, np.int64).reshape(-1, 2),
            np.array(self._effects, float).reshape(-1, 2),
        )

    @property
    def fits_in_memory(self) -> bool:
        """Whether the three float64 tables of a run are within the memory limit."""
        return 3 * 8 * self.table_size <= get_memory_limit()

    def compute_probabilities(self, weights: FloatArray) -> FloatArray:
        """Return Σ_x Π weights[x_i] · P(findings | x), for each row of weights of all states."""
        results, buffers = np.empty(len(weights)), np.empty((3, self.table_size))
        _run_sweeps(self.cost, *self._program, weights, results, np.empty(2), *buffers)
        return results

    def _add_cause(
        self, operation: int, cause: int, effects_by_bit: dict[int, FloatArray], width: int
    ) -> None:
        first_link, state_count = len(self._links), len(next(iter(effects_by_bit.values())))
        for bit, effect in effects_by_bit.items():
            self._links.append((bit, len(self._effects)))
            self._effects += effect.tolist()
        self._steps.append(
            _Step(operation, self.state_count, state_count, first_link, len(self._links))
        )
        self.state_starts[cause] = self.state_count
        self.state_count += state_count
        self.table_size = max(self.table_size, 1 << width)
        self.cost += (state_count - 1) * (len(effects_by_bit) + 2) << width


@kernel(lambda cost, steps, links, effects, weights, *_: cost * len(weights))
def _run_sweeps(
    cost: int,
    steps: IntArray,
    links: IntArray,
    effects: FloatArray,
    weights: FloatArray,
    results: FloatArray,
    pair: FloatArray,
    subsets: FloatArray,
    branch: FloatArray,
    total: FloatArray,
) -> None:
    """Run `steps` for each row of `weights`. The arrays after `results` are scratch.

    A cause replaces a table by the weighted sum of a branch for each of its states. Unsigned
    indices skip wraparound checks.
    """
    for row in scalar_range(len(weights)):
        subsets[0], size = 1.0, _ONE
        for step in scalar_range(len(steps)):
            operation, argument = steps[step, 0], steps[step, 1]
            if operation == _LEAK:
                pair[0], pair[1] = effects[argument, 0], effects[argument, 1]
            elif operation == _OPEN:
                miss, hit = pair[0], pair[1]
                for i in scalar_range(size):
                    subsets[size + i] = hit * subsets[i]
                    subsets[i] *= miss
                size *= _TWO
            elif operation == _CLOSE:
                size, stride = size >> _ONE, _ONE << np.uint64(argument)
                for i in scalar_range(size):
                    subsets[i] = subsets[i + (i & ~(stride - _ONE)) + stride]
            else:
                table, length = (pair, _TWO) if operation == _PRIVATE_CAUSE else (subsets, size)
                first_link, end_link = steps[step, 3], steps[step, 4]
                inactive_weight, branch_count = 0.0, 0
                for state in scalar_range(steps[step, 2]):
                    weight, hit_sum = weights[row, argument + state], 0.0
                    for link in scalar_range(first_link, end_link):
                        hit_sum += effects[links[link, 1] + state, 1]
                    if hit_sum == 0:
                        inactive_weight += weight
                        continue
                    if branch_count:
                        for i in scalar_range(length):
                            total[i] = branch[i] + (total[i] if branch_count > 1 else 0.0)
                    for i in range(length):
                        branch[i] = weight * table[i]
                    for link in scalar_range(first_link, end_link):
                        effect = links[link, 1] + state
                        miss, hit = effects[effect, 0], effects[effect, 1]
                        _apply_link(branch, length, _ONE << np.uint64(links[link, 0]), miss, hit)
                    branch_count += 1
                if branch_count > 1:
                    for i in scalar_range(length):
                        branch[i] += total[i]
                for i in range(length):
                    table[i] = inactive_weight * table[i] + branch[i]
        results[row] = subsets[0]


@subroutine
def _apply_link(branch: FloatArray, size: Any, stride: Any, miss: float, hit: float) -> None:
    """Activate the finding whose axis has `stride`. Short runs share one loop."""
    if stride < _VECTOR_SIZE:
        for i in scalar_range(size >> _ONE):
            cell = i + (i & ~(stride - _ONE))
            value = branch[cell]
            branch[cell + stride] += hit * value
            branch[cell] = miss * value
        return
    vector_stride = stride // _VECTOR_SIZE
    for i in scalar_range(size // (_TWO * _VECTOR_SIZE)):
        cell = i + (i & ~(vector_stride - _ONE))
        values, others = load_vector(branch, cell), load_vector(branch, cell + vector_stride)
        store_vector(branch, cell + vector_stride, others + hit * values)
        store_vector(branch, cell, miss * values)
