"""Probabilities and densities of rows in a network, by summing out each group of missing values."""

import math
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.cancellation import MAX_CALL_OPERATIONS
from bayeskit._runtime.jit import kernel, subroutine
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit.distributions.factor_layout import FactorLayout, create_factor_layout, pack_lists
from bayeskit.graph.dag import sort_topologically
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.indexed_network import IndexedNetwork

# For each variable of a discrete or a hybrid network: about the cost of one query by elimination.
_DISCRETE_LOOKUPS, _HYBRID_LOOKUPS = 32, 4096
_ROTATION_SPEEDUP = 64  # `_eliminate_first_row` costs about width² / this many lookups
_BARREN = UNOBSERVED - 1  # the state of a missing variable that has no observed descendant
_LOG_TWO_PI = math.log(math.tau)

type _Component = tuple[IntArray, IntArray, IntArray, int, int, int]
"""`members`, `families`, `ranks`, and the counts of families, joint states and ranks."""


class _Families(NamedTuple):
    """Family v is that of variable v. A continuous variable has one state in `layout`."""

    layout: FactorLayout
    log_entries: FloatArray
    """Log probabilities. A continuous variable has −½·log 2πσ² for each state of its parents."""
    residual_offsets: IntArray
    """The span of each family in `residuals`, which is empty for a discrete variable."""
    residuals: FloatArray
    """For each entry, (mean − x) / σ as a coefficient for each axis, followed by a constant."""


class ComponentEnumerator:
    """Sums out the missing values of rows, one component at a time.

    A *component* is a set of missing variables that families connect, with those families. Its
    states are enumerated and its numbers are integrated out, so its cost does not depend on the
    size of the network. No variance of `model` may be 0.

    The methods take int32 states and numbers, both as (rows, variables). An observed continuous
    variable has state 0, and a discrete variable has the number 0.
    """

    def __init__(self, model: IndexedNetwork | HybridNetwork) -> None:
        self._model, self._families = model, _pack_families(model)
        self._incidence = pack_lists([[v, *children] for v, children in enumerate(model.children)])
        self._order = np.array(sort_topologically(model.parents)[::-1])
        self._query_lookups = _HYBRID_LOOKUPS if model.gaussians else _DISCRETE_LOOKUPS

    def compute_log_joints(
        self, rows: IntArray, numbers: FloatArray, group_sizes: IntArray
    ) -> FloatArray:
        """Return log p(c, the observed values) as (rows, states c of the first variable).

        An entry is NaN if one query by elimination would cost less. `group_sizes` has, for each
        row, the number of rows that would share that query.
        """
        logs = np.full((len(rows), self._families.layout.sizes[0]), np.nan)
        max_lookups = rows.shape[1] * (self._query_lookups // (group_sizes * logs.shape[1]))
        selected = np.flatnonzero(max_lookups)
        rows, numbers = self._mark_barren_variables(rows[selected]), numbers[selected]
        for c in range(logs.shape[1] if len(selected) else 0):
            rows[:, 0] = c
            terms = self._enumerate_rows(rows, numbers, max_lookups[selected], is_conditional=False)
            logs[selected, c] = terms.sum(axis=1)
        return logs

    def compute_log_conditionals(self, rows: IntArray, numbers: FloatArray) -> FloatArray:
        """Return log p(value | the row's other observed values) for all variables but the first.

        An entry is 0 if the value is missing, and NaN if the other values are impossible or the
        component that the variable would have without its value is too large.
        """
        rows = self._mark_barren_variables(rows)
        max_lookups = np.full(len(rows), rows.shape[1] * self._query_lookups)
        return self._enumerate_rows(rows, numbers, max_lookups, is_conditional=True)[:, 1:]

    def _enumerate_rows(
        self, rows: IntArray, numbers: FloatArray, max_lookups: IntArray, *, is_conditional: bool
    ) -> FloatArray:
        results, gaussian_count = np.zeros(rows.shape), len(self._model.gaussians)
        # With None, Numba does not compile the branches for continuous variables.
        triangle = np.empty((gaussian_count + 1, gaussian_count + 1)) if gaussian_count else None
        indices, logs = np.full((4, rows.shape[1]), -1), np.empty((2, max_lookups.max(initial=0)))
        inputs = rows, numbers, max_lookups, is_conditional, self._families, *self._incidence
        cell = 0
        while cell < rows.size:
            cell = _sum_out_components(*inputs, cell, results, indices, logs, triangle)
        return results

    def _mark_barren_variables(self, rows: IntArray) -> IntArray:
        """Return a copy of `rows` with `_BARREN` states, whose families sum to 1."""
        rows, is_barren = rows.copy(), rows == UNOBSERVED
        for variable in self._order[is_barren.any(axis=0)[self._order]].tolist():
            is_barren[:, variable] &= is_barren[:, self._model.children[variable]].all(axis=1)
        rows[is_barren] = _BARREN
        return rows


def _pack_families(model: IndexedNetwork | HybridNetwork) -> _Families:
    discrete = model.discrete
    scopes = [[*parents, v] for v, parents in enumerate(model.parents)]
    logs = discrete.families.split_tables(discrete.log_entries)
    residuals = [np.empty(0)] * len(scopes)
    for v, family in model.families.items() if isinstance(model, HybridNetwork) else ():
        terms = np.zeros((*family.variances.shape, len(scopes[v]) + 1))
        terms[..., [*map(scopes[v].index, family.continuous_parents)]] = family.coefficients
        terms[..., -2], terms[..., -1] = -1, family.intercepts
        residuals[v] = terms / np.sqrt(family.variances)[..., None]
        logs[v] = -(_LOG_TWO_PI + np.log(family.variances)) / 2
    starts, offsets = (compute_offsets([each.size for each in part]) for part in (logs, residuals))
    layout = create_factor_layout(discrete.sizes, scopes, starts)
    return _Families(
        layout, np.concatenate(logs, axis=None), offsets, np.concatenate(residuals, axis=None)
    )


@kernel(lambda rows, *_: 100 * rows.size)
def _sum_out_components(
    rows: IntArray,
    numbers: FloatArray,
    max_lookups: IntArray,
    is_conditional: bool,
    model: _Families,
    incidence_offsets: IntArray,
    incident_families: IntArray,
    first_cell: int,
    results: FloatArray,
    indices: IntArray,
    logs: FloatArray,
    triangle: FloatArray | None,
) -> int:
    """Fill in `results` from the flat index `first_cell`, and return the index at which to resume.

    A result is NaN where a component costs more than its row's `max_lookups` table lookups.

    If `is_conditional`, each observed variable is hidden in turn, and gets its log conditional.
    Otherwise the first family of each component gets the log of the component's sum.

    The arrays after `results` are scratch, and `indices` starts at -1. `members` and `families`
    list one component, `marks` identifies the search that last listed each family, and `ranks`
    numbers the continuous members.
    """
    sizes, _, scope_offsets, scope_variables, _ = model.layout
    members, families, marks, ranks = indices[0], indices[1], indices[2], indices[3]
    operation_count = 0
    for row in scalar_range(first_cell // rows.shape[1], len(rows)):
        states, max_cost = rows[row], max_lookups[row]
        for variable in scalar_range(max(first_cell - row * len(states), 0), len(states)):
            if operation_count > MAX_CALL_OPERATIONS:
                return row * len(states) + variable
            state, mark = states[variable], row * len(states) + variable * is_conditional
            if is_conditional and state >= 0 and variable > 0:
                states[variable] = UNOBSERVED
            elif is_conditional or state == _BARREN or marks[variable] == mark:
                continue
            families[0], marks[variable] = variable, mark
            head, family_count, member_count, size, width, cost = 0, 1, 0, 1, 0, 1
            while head < family_count and cost <= max_cost:
                first_axis, stop = scope_offsets[families[head]], scope_offsets[families[head] + 1]
                head += 1
                for step in scalar_range(stop - first_axis):
                    member = scope_variables[stop - 1 - step]  # the child comes first
                    if states[member] != UNOBSERVED:
                        continue
                    members[member_count], states[member] = member, 0
                    member_count += 1
                    size = min(size * sizes[member], max_cost + 1)
                    if model.residual_offsets[member] < model.residual_offsets[member + 1]:
                        ranks[member] = width
                        width += 1
                    for i in scalar_range(incidence_offsets[member], incidence_offsets[member + 1]):
                        family = incident_families[i]
                        if marks[family] != mark and states[family] != _BARREN:
                            families[family_count], marks[family] = family, mark
                            family_count += 1
                cost = size * family_count * (1 + width + width * width // _ROTATION_SPEEDUP)
            results[row, variable] = np.nan
            operation_count += family_count
            if cost <= max_cost:
                operation_count += cost
                component = members, families, ranks, family_count, size, width
                _fill_logs(states, numbers[row], variable, state, component, model, logs, triangle)
                total = _sum_logs(logs, 0, size)
                results[row, variable] = (
                    _sum_logs(logs, 1, size) - total if is_conditional else total
                )
            for i in scalar_range(member_count):
                states[members[i]], ranks[members[i]] = UNOBSERVED, -1
            states[variable] = state
            if math.isnan(results[row, variable]) and not is_conditional:
                break  # a later search could find a part of the same component
    return rows.size


@subroutine
def _fill_logs(
    states: IntArray,
    numbers: FloatArray,
    variable: int,
    state: int,
    component: _Component,
    model: _Families,
    logs: FloatArray,
    triangle: FloatArray | None,
) -> None:
    """Store the log of the families' product for each joint state of the members, from all 0.

    Row 0 of `logs` integrates over all continuous members. Row 1 has the member `variable` fixed,
    at `state` or at its entry in `numbers`.
    """
    members, families, ranks, family_count, size, _ = component
    sizes, starts = model.layout.sizes, model.layout.starts
    for joint_state in scalar_range(size):
        if joint_state:
            digit = 0
            while states[members[digit]] + 1 == sizes[members[digit]]:
                states[members[digit]] = 0
                digit += 1
            states[members[digit]] += 1
        log = log_conditional = 0.0
        for index in scalar_range(family_count):
            family = families[index]
            log += model.log_entries[starts[family] + _locate_entry(model.layout, family, states)]
        if triangle is not None:
            log += _integrate_members(states, numbers, component, model, triangle)
            if ranks[variable] == 0:
                residual = triangle[1, 0] + triangle[1, 1] * numbers[variable]
                log_conditional = math.log(triangle[1, 1]) - (residual**2 + _LOG_TWO_PI) / 2
        logs[0, joint_state] = log
        logs[1, joint_state] = log + log_conditional if states[variable] == state else -np.inf


@subroutine
def _locate_entry(layout: FactorLayout, family: int, states: IntArray) -> int:
    """Return the index of the entry that `states` select, within the table of `family`."""
    entry = 0
    for axis in scalar_range(layout.scope_offsets[family], layout.scope_offsets[family + 1]):
        entry += layout.strides[axis] * states[layout.scope_variables[axis]]
    return entry


@subroutine
def _integrate_members(
    states: IntArray,
    numbers: FloatArray,
    component: _Component,
    model: _Families,
    triangle: FloatArray,
) -> float:
    """Return log ∫ exp(−Σ residual² / 2) over the continuous members.

    Each residual is written to row 0 of `triangle`: column 0 is its constant term, and column
    1 + r its coefficient for the member of rank r. After the last one, row 1 is the standardised
    residual of the member of rank 0, with all the others integrated out.
    """
    _, _, scope_offsets, scope_variables, _ = model.layout
    _, families, ranks, family_count, _, width = component
    for i in scalar_range(width + 1):
        for k in scalar_range(width + 1):
            triangle[i, k] = 0.0
    log = width * _LOG_TWO_PI / 2
    for index in scalar_range(family_count):
        family = families[index]
        start = model.residual_offsets[family]
        if start == model.residual_offsets[family + 1]:
            continue
        axis_count = scope_offsets[family + 1] - scope_offsets[family]
        start += (axis_count + 1) * _locate_entry(model.layout, family, states)
        triangle[0, 0] = model.residuals[start + axis_count]
        for axis in scalar_range(axis_count):
            variable = scope_variables[scope_offsets[family] + axis]
            if ranks[variable] < 0:
                triangle[0, 0] += model.residuals[start + axis] * numbers[variable]
            else:
                triangle[0, 1 + ranks[variable]] = model.residuals[start + axis]
        _eliminate_first_row(triangle, width)
        log -= triangle[0, 0] ** 2 / 2
    for i in scalar_range(1, width + 1):
        log -= math.log(triangle[i, i])
    return log


@subroutine
def _eliminate_first_row(triangle: FloatArray, width: int) -> None:
    """Rotate row 0 into the lower triangular rows 1 to `width`, until only column 0 is left in it.

    Givens rotations form no precision matrix, so they stay accurate where a variance is nearly 0.
    """
    for step in scalar_range(width):
        i = width - step
        if triangle[0, i]:
            norm = math.hypot(triangle[i, i], triangle[0, i])
            cosine, sine = triangle[i, i] / norm, triangle[0, i] / norm
            for k in scalar_range(i):
                old, new = triangle[i, k], triangle[0, k]
                triangle[i, k] = cosine * old + sine * new
                triangle[0, k] = cosine * new - sine * old
            triangle[i, i], triangle[0, i] = norm, 0.0


@subroutine
def _sum_logs(logs: FloatArray, row: int, count: int) -> float:
    """Return log Σ exp(``logs[row, :count]``)."""
    max_log, total = logs[row, 0], 0.0
    for index in scalar_range(1, count):
        max_log = max(max_log, logs[row, index])
    if count == 1 or max_log == -np.inf:
        return max_log
    for index in scalar_range(count):
        total += math.exp(logs[row, index] - max_log)
    return max_log + math.log(total)
