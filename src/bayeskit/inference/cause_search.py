"""The most probable states of independent causes of positive findings, by branch and bound.

A finding is active with probability 1 − exp(−t), where its hazard t is a sum over its leak and its
causes. The log of that probability is concave in t. So an activation (a state of a cause that has
an effect) gains less as others are added, and tangents give a linear program that bounds the gain.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import OptimizeResult, linprog

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.cancellation import run_interruptibly
from bayeskit._runtime.exceptions import ImpossibleEvidence
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.progress import track_progress
from bayeskit.distributions.noisy import NoisyFamily
from bayeskit.stats.smoothing import compute_log

_TANGENT_OFFSETS = np.array([1e-9, 0.03, 0.1, 0.2, 0.4, 0.8, 1.5, 3, 6])[:, None]
_MAX_HAZARD = 100.0  # that of a certain effect, whose probability then rounds to 1
_BOUND_TOLERANCE = 1e-9
_MAX_OPERATIONS = 1e8  # 5 to 10 seconds
_MAX_HAZARD_COUNT = 2_000_000
_BYTES_PER_HAZARD, _BYTES_PER_CONSTRAINT, _BYTES_PER_COEFFICIENT = 50, 1000, 200
_NODE_OVERHEAD = 20_000  # operations
_COEFFICIENTS_PER_OPERATION = 40  # in a simplex iteration, which also costs one for each row


class _Node(NamedTuple):
    """A part of the search space, as indices of activations."""

    selected: IntArray
    candidates: IntArray
    """Those that may still be added."""


def search_cause_states(
    log_weights: Mapping[int, FloatArray], findings: Sequence[NoisyFamily], max_operations: float
) -> dict[int, int] | None:
    """Maximise Σ log_weights[x_i] + log P(all `findings` are active | x) over the causes' states x.

    Parameters
    ----------
    log_weights : mapping of int to ndarray
        A log weight for each state of each cause, at least one of which is finite.
    findings : sequence of NoisyFamily
        Binary noisy-ORs, whose parents are all in `log_weights`.
    max_operations : float
        The budget, which is capped at `_MAX_OPERATIONS`.

    Returns
    -------
    dict or None
        The state of each cause. None if the search exceeds its budget or the memory limit.

    Raises
    ------
    ImpossibleEvidence
        If no states of the causes can activate all `findings`.
    """
    if not _is_within_size_limits(log_weights, findings):
        return None
    activation_probabilities = {
        cause: np.zeros((len(logs), len(findings))) for cause, logs in log_weights.items()
    }
    for index, finding in enumerate(findings):
        for cause, effect in zip(finding.parents, finding.effects, strict=True):
            activation_probabilities[cause][:, index] = effect[:, 1]
    leak_hazards = _to_hazards(np.array([finding.leak[1] for finding in findings]))
    states, activations, costs, activation_hazards = {}, [], [], []
    for cause, logs in log_weights.items():
        hazards, is_possible = _to_hazards(activation_probabilities[cause]), logs > -np.inf
        # The hazard that all possible states share, as under a prior of 1, acts as a leak.
        shared_hazards = hazards[is_possible].min(axis=0)
        leak_hazards += shared_hazards
        has_effect = (hazards > shared_hazards).any(axis=1)
        inactive_logs = np.where(has_effect, -np.inf, logs)
        states[cause] = int(inactive_logs.argmax())
        # If no inactive state is possible, all costs are negative, so the optimum activates one.
        baseline = max(inactive_logs.max(), logs[is_possible].min() - 1)
        for state in np.flatnonzero(has_effect & is_possible).tolist():
            activations.append((cause, state))
            costs.append(baseline - logs[state])
            activation_hazards.append(hazards[state] - shared_hazards)
    search = _ActivationSearch(
        np.array([cause for cause, _ in activations]),
        np.array(costs),
        np.reshape(activation_hazards, (len(costs), len(findings))),
        leak_hazards,
    )
    if (selected := search.find_best_selection(min(max_operations, _MAX_OPERATIONS))) is None:
        return None
    return states | dict(activations[index] for index in selected)


def _is_within_size_limits(
    log_weights: Mapping[int, FloatArray], findings: Sequence[NoisyFamily]
) -> bool:
    """Return whether the hazards and the largest linear program are small enough to build."""
    hazard_count = sum(map(len, log_weights.values())) * len(findings)
    link_count = sum(np.count_nonzero(effect[:, 1]) for f in findings for effect in f.effects)
    byte_count = _BYTES_PER_HAZARD * hazard_count + len(_TANGENT_OFFSETS) * (
        _BYTES_PER_CONSTRAINT * len(findings) + _BYTES_PER_COEFFICIENT * int(link_count)
    )
    return hazard_count <= _MAX_HAZARD_COUNT and byte_count <= get_memory_limit()


class _ActivationSearch:
    """Selects at most one activation of each cause, to maximise log P(findings) − Σ costs.

    `causes`, `costs` and `hazards` have a row for each activation. `hazards` and `leak_hazards`
    have a column for each finding.
    """

    def __init__(
        self, causes: IntArray, costs: FloatArray, hazards: FloatArray, leak_hazards: FloatArray
    ) -> None:
        self._causes, self._costs = causes, costs
        self._hazards, self._leak_hazards = hazards, leak_hazards
        self._best_value = -np.inf
        self._best_selection: IntArray | None = None
        self._remaining_operations = 0.0

    def find_best_selection(self, max_operations: float) -> IntArray | None:
        """Return the indices of the best activations, or None past `max_operations`."""
        self._remaining_operations = max_operations
        stack = [_Node(np.arange(0), np.arange(len(self._costs)))]
        for _ in track_progress(range(int(_MAX_OPERATIONS / _NODE_OVERHEAD)), 1, "Searching"):
            stack += self._expand_node(*stack.pop())
            if not stack or self._remaining_operations < 0:
                break
        if stack:
            return None
        if self._best_selection is None:
            raise ImpossibleEvidence
        return self._best_selection

    def _expand_node(self, selected: IntArray, candidates: IntArray) -> list[_Node]:
        """Return the children that may hold a better selection, the more promising one last."""
        self._record_selection(selected)
        totals = self._sum_hazards(selected)
        with np.errstate(invalid="ignore"):  # a finding that stays impossible gains nothing
            gains = _to_log_probabilities(
                totals + self._hazards[candidates]
            ) - _to_log_probabilities(totals)
        candidates = candidates[np.nansum(gains, axis=1) > self._costs[candidates]]
        if not len(candidates) or not self._sum_hazards(np.append(selected, candidates)).all():
            return []
        bound, fractions, penalties = self._solve_relaxation(totals, candidates)
        self._record_selection(np.append(selected, candidates[fractions > 0.51]))
        slack = bound - self._costs[selected].sum() - self._best_value - _BOUND_TOLERANCE
        if slack <= 0:
            return []
        if self._best_selection is None:
            # The inactive finding with the fewest candidates is the first to prove impossible.
            can_activate = self._hazards[candidates][:, totals == 0] > 0
            fractions = fractions + 2 * can_activate[:, can_activate.sum(axis=0).argmin()]
        branch = candidates[fractions.argmax()]
        candidates = candidates[penalties < slack]
        is_sibling = self._causes[candidates] == self._causes[branch]
        # Without `branch`, an activation that it could replace at no loss is redundant too.
        is_dominated = (self._hazards[candidates] <= self._hazards[branch]).all(axis=1)
        is_dominated &= self._costs[candidates] >= self._costs[branch]
        if (candidates[is_sibling] != branch).any():
            is_dominated &= is_sibling
        return [
            _Node(selected, candidates[~is_dominated]),
            _Node(np.append(selected, branch), candidates[~is_sibling]),
        ]

    def _solve_relaxation(
        self, totals: FloatArray, candidates: IntArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """Bound the value of adding fractions of `candidates` to the hazards `totals`.

        Returns the bound, the fractions, and the amount by which selecting each would lower the
        bound. Each finding's log probability is one more variable of the linear program.
        """
        finding_count, candidate_count = len(totals), len(candidates)
        intercepts, slopes = _compute_linear_bounds(totals, self._hazards[candidates])
        constraints = _build_constraints(slopes, self._causes[candidates], finding_count)
        result = self._solve_linear_program(
            np.append(self._costs[candidates], -np.ones(finding_count)),
            constraints,
            np.append(intercepts, np.ones(constraints.shape[0] - len(intercepts))),
            [(0, 1)] * candidate_count + [(None, 0)] * finding_count,
        )
        if not result.success:
            return np.inf, np.zeros(candidate_count), np.zeros(candidate_count)
        return -result.fun, result.x[:candidate_count], result.lower.marginals[:candidate_count]

    def _solve_linear_program(
        self,
        costs: FloatArray,
        constraints: sparse.coo_array,
        limits: FloatArray,
        bounds: Sequence[tuple[int | None, int]],
    ) -> OptimizeResult:
        """Minimise `costs`·x with `constraints`·x ≤ `limits`, within the remaining operations."""
        iteration_cost = len(limits) + constraints.nnz // _COEFFICIENTS_PER_OPERATION
        solve = partial(
            linprog,
            bounds=bounds,
            options={
                "presolve": False,
                "dual_feasibility_tolerance": _BOUND_TOLERANCE / 10,
                "maxiter": int(self._remaining_operations / iteration_cost) + 1,
            },
        )
        results: list[OptimizeResult] = []
        run_interruptibly(lambda: results.append(solve(costs, constraints, limits)))
        [result] = results
        self._remaining_operations -= _NODE_OVERHEAD + constraints.nnz + result.nit * iteration_cost
        return result

    def _sum_hazards(self, selected: IntArray) -> FloatArray:
        return self._leak_hazards + self._hazards[selected].sum(axis=0)

    def _record_selection(self, selected: IntArray) -> None:
        value = (
            _to_log_probabilities(self._sum_hazards(selected)).sum() - self._costs[selected].sum()
        )
        if value > self._best_value:
            self._best_value, self._best_selection = value, selected


def _compute_linear_bounds(
    totals: FloatArray, hazards: FloatArray
) -> tuple[FloatArray, sparse.coo_array]:
    """Return a and B with log P(finding) ≤ a + B·x for binary x; a row by tangent and finding.

    The curve that follows a tangent as far as its point, and then the log probability, is concave.
    So its increase over a sum of `hazards` is at most the sum of its increases.
    """
    points = totals + _TANGENT_OFFSETS
    derivatives = np.exp(-points - _to_log_probabilities(points))
    intercepts = _to_log_probabilities(points) - derivatives * _TANGENT_OFFSETS
    columns, findings = hazards.nonzero()
    links = hazards[columns, findings]
    increases = _to_log_probabilities(totals[findings] + links) - intercepts[:, findings]
    slopes = np.where(links < _TANGENT_OFFSETS, derivatives[:, findings] * links, increases)
    rows = np.arange(intercepts.size).reshape(intercepts.shape)[:, findings]
    coordinates = rows.ravel(), np.tile(columns, len(_TANGENT_OFFSETS))
    shape = intercepts.size, len(hazards)
    return intercepts.ravel(), sparse.coo_array((slopes.ravel(), coordinates), shape=shape)


def _build_constraints(
    slopes: sparse.coo_array, causes: IntArray, finding_count: int
) -> sparse.coo_array:
    """Return the rows log P(finding) − `slopes`·x, and then Σ x for each repeated one of `causes`.

    It is assembled from coordinates, since `sparse.block_array` takes milliseconds.
    """
    tangent_rows = np.arange(slopes.shape[0])
    values, counts = np.unique(causes, return_counts=True)
    repeated = values[counts > 1]
    siblings = np.flatnonzero(np.isin(causes, repeated))
    sibling_rows = len(tangent_rows) + repeated.searchsorted(causes[siblings])
    rows = np.concatenate([slopes.row, tangent_rows, sibling_rows])
    columns = np.concatenate([slopes.col, len(causes) + tangent_rows % finding_count, siblings])
    coefficients = np.append(-slopes.data, np.ones(len(rows) - slopes.nnz))
    shape = len(tangent_rows) + len(repeated), len(causes) + finding_count
    return sparse.coo_array((coefficients, (rows, columns)), shape=shape)


def _to_hazards(probabilities: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.minimum(-np.log1p(-probabilities), _MAX_HAZARD)


def _to_log_probabilities(hazards: FloatArray) -> FloatArray:
    """Return the log probability that a finding with each of `hazards` is active."""
    return compute_log(-np.expm1(-hazards))
