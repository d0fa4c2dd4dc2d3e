"""Exact probabilities in a network of noisy findings, without a plan (Pearl, 1988).

A finding is a noisy leaf, and here every other variable is a cause. Given the states of a cutset,
no cause's table has two unobserved variables. The causes are then independent but for the positive
findings, which one `FindingSweep` joins. Most diagnostic networks need no cutset at all.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets, concatenate_ranges
from bayeskit.distributions.factor_layout import create_factor_layout
from bayeskit.distributions.noisy import NoisyFamily
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.elimination_order import restrict_scopes
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.finding_sweep import SWEEP_SPEEDUP, FindingSweep
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.noisy_findings import absorb_findings, fix_observed_parents
from bayeskit.inference.variable_elimination import PLANNING_COST, UNDERFLOW_THRESHOLD
from bayeskit.stats.smoothing import compute_log

_MAX_EXPANDED_CELLS = 1 << 21  # in the full tables of all noisy causes
_COST_PER_STATE = 50  # operations, for each state of a cause and configuration of the cutset
_MAX_CACHED_SWEEPS = 16


class _Finding(NamedTuple):
    """The `Findings` of one variable in one state."""

    columns: IntArray
    """The index of each of `log_weights` among the states of all causes."""
    log_weights: FloatArray
    log_scale: float
    positive: NoisyFamily | None


class CutsetConditioning:
    """Joint probabilities in `model`, for the queries in which this is faster than planning."""

    def __init__(self, model: IndexedNetwork) -> None:
        self._model = model
        self._findings = {v for v in model.distributions if not model.children[v]}
        causes = [v for v in range(len(model.names)) if v not in self._findings]
        self._indices = {variable: index for index, variable in enumerate(causes)}
        tabular = model.expand_tables(model.distributions.keys() - self._findings)
        scopes = restrict_scopes([model.families.scopes[v] for v in causes], causes)
        self._layout = create_factor_layout(model.sizes[causes], scopes, tabular.starts[causes])
        self._log_entries = tabular.log_entries
        self._offsets = compute_offsets(self._layout.sizes)
        self._is_leaf = np.array([not model.children[v] for v in causes])
        self._get_finding = cache(self._build_finding)
        self._get_sweep = lru_cache(maxsize=_MAX_CACHED_SWEEPS)(self._build_sweep)

    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> FloatArray | None:
        """Return log P(targets, evidence) in C order, or None if the query needs a plan."""
        if not self._findings.isdisjoint(evidence.soft) or evidence.hard.keys() & targets:
            return None
        if self._findings.isdisjoint(targets):
            return self._compute_cause_joint(targets, evidence)
        target, *others = targets
        log_joints = []
        for state in range(self._model.sizes[target]):
            hard = evidence.hard | {target: state}
            if (logs := self.compute_log_joint(others, evidence._replace(hard=hard))) is None:
                return None
            log_joints.append(logs)
        return np.concatenate(log_joints)

    def compute_cause_weights(
        self, causes: Sequence[int], evidence: Evidence
    ) -> dict[int, FloatArray] | None:
        """Return log weights w with P(`causes`, evidence) ∝ exp(Σ w) · P(positives | causes).

        The result is None if that needs a cutset. Raise `ImpossibleEvidence` if the constant of
        proportionality is 0, or if some cause has no possible state.
        """
        if not self._findings.isdisjoint([*causes, *evidence.soft]):
            return None
        states = self._to_cause_states(evidence)
        cutset, free_axes = self._select_cutset(states, [], [*causes, *evidence.soft])
        if cutset:
            return None
        [log_weights] = self._compute_table_weights(states[None], free_axes)
        findings = self._get_findings(evidence)
        log_weights += self._compute_evidence_weights(findings, evidence)
        log_maxima = np.maximum.reduceat(log_weights, self._offsets[:-1])
        if log_maxima.sum() + sum(finding.log_scale for finding in findings.values()) == -np.inf:
            raise evidence.build_impossible_error(self._model)
        by_cause = np.split(log_weights, self._offsets[1:-1])
        return {cause: by_cause[self._indices[cause]] for cause in causes}

    def _compute_cause_joint(self, targets: Sequence[int], evidence: Evidence) -> FloatArray | None:
        sizes, kept = self._layout.sizes, self._get_indices(targets)
        states, findings = self._to_cause_states(evidence), self._get_findings(evidence)
        cutset, free_axes = self._select_cutset(states, kept, [*targets, *evidence.soft])
        shape = sizes[[*kept, *cutset]].tolist()
        observed = {v: state for v, state in evidence.hard.items() if v in self._indices}
        positives = tuple((v, evidence.hard[v]) for v in findings if findings[v].positive)
        sweep = self._get_sweep(positives, frozendict(observed))
        if not self._is_cheaper_than_planning(sweep, math.prod(shape)):
            return None
        configurations = np.tile(states, (math.prod(shape), 1))
        configurations[:, [*kept, *cutset]] = [*itertools.product(*map(range, shape))]
        log_weights = self._compute_table_weights(configurations, free_axes)
        log_weights += self._compute_evidence_weights(findings, evidence)
        if (log_joints := self._sum_over_causes(log_weights, sweep)) is None:
            return None
        log_joints += evidence.log_scale + sum(finding.log_scale for finding in findings.values())
        return np.logaddexp.reduce(log_joints.reshape(sizes[kept].prod(), -1), axis=1)

    def _to_cause_states(self, evidence: Evidence) -> IntArray:
        return np.array([evidence.hard.get(cause, UNOBSERVED) for cause in self._indices])

    def _get_findings(self, evidence: Evidence) -> dict[int, _Finding]:
        return {v: self._get_finding(v, s) for v, s in evidence.hard.items() if v in self._findings}

    def _get_indices(self, variables: Collection[int]) -> list[int]:
        return [*map(self._indices.__getitem__, variables)]

    def _list_columns(self, variables: Collection[int]) -> IntArray:
        """Return the index of each state of `variables` among the states of all causes."""
        indices = self._get_indices(variables)
        return concatenate_ranges(self._offsets[indices], self._layout.sizes[indices])

    def _build_finding(self, variable: int, state: int) -> _Finding:
        weights, log_scale, positives = absorb_findings(
            self._model, Evidence({variable: state}, {})
        )
        values = np.concatenate([np.empty(0), *weights.values()])
        return _Finding(self._list_columns(weights), values, log_scale, positives.get(variable))

    def _build_sweep(
        self, positives: Sequence[tuple[int, int]], observed: frozendict[int, int]
    ) -> FindingSweep:
        evidence = Evidence(dict(observed), {})
        families = [self._get_finding(*item).positive for item in positives]
        return FindingSweep([fix_observed_parents(f, evidence) for f in families if f])

    def _select_cutset(
        self, states: IntArray, kept: list[int], relevant: list[int]
    ) -> tuple[list[int], IntArray]:
        """Return a cutset, and for each table the one axis that it and `kept` may leave free.

        The table of an unobserved leaf that is not among the variables `relevant` sums to 1 for any
        parent states, so it needs no cutset. `kept` and the cutset are indices among the causes.
        """
        _, _, scope_offsets, variables, _ = self._layout
        is_free, widths = states == UNOBSERVED, np.diff(scope_offsets)
        is_barren = is_free & self._is_leaf
        is_barren[self._get_indices(relevant)] = is_free[kept] = False
        axes = np.flatnonzero(is_free[variables] & ~is_barren.repeat(widths))
        tables = np.arange(len(widths)).repeat(widths)[axes]
        is_last = np.diff(tables, append=-1) != 0
        free_axes = scope_offsets[1:] - 1
        free_axes[tables[is_last]] = axes[is_last]
        return np.unique(variables[axes[~is_last]]).tolist(), free_axes

    def _is_cheaper_than_planning(self, sweep: FindingSweep, configuration_count: int) -> bool:
        cost = sweep.cost // SWEEP_SPEEDUP + _COST_PER_STATE * int(self._offsets[-1])
        planning_cost = PLANNING_COST * (len(self._indices) + sweep.state_count)
        return configuration_count * cost < planning_cost and sweep.fits_in_memory

    def _compute_table_weights(self, configurations: IntArray, free_axes: IntArray) -> FloatArray:
        """Return the log weight that the tables give each cause's states, in each configuration."""
        sizes, starts, scope_offsets, variables, strides = self._layout
        steps = configurations.clip(min=0)[:, variables] * strides
        steps[:, free_axes] = 0
        first_cells = starts + np.add.reduceat(steps, scope_offsets[:-1], axis=1)
        counts = sizes[variables[free_axes]]
        free_states = concatenate_ranges(np.zeros_like(counts), counts)
        cells = first_cells.repeat(counts, axis=1) + free_states * strides[free_axes].repeat(counts)
        columns = self._offsets[variables[free_axes]].repeat(counts) + free_states
        log_weights = np.array(
            [np.bincount(columns, logs, self._offsets[-1]) for logs in self._log_entries[cells]]
        )
        fixed_states = configurations.repeat(sizes, axis=1)
        all_states = concatenate_ranges(np.zeros_like(sizes), sizes)
        log_weights[(fixed_states != UNOBSERVED) & (fixed_states != all_states)] = -np.inf
        return log_weights

    def _compute_evidence_weights(
        self, findings: Mapping[int, _Finding], evidence: Evidence
    ) -> FloatArray:
        """Return the log weight that `findings` and the soft evidence give each cause's states."""
        columns = [self._list_columns(evidence.soft), *(f.columns for f in findings.values())]
        logs = [np.empty(0), *map(compute_log, evidence.soft.values())]
        logs += [f.log_weights for f in findings.values()]
        return np.bincount(np.concatenate(columns), np.concatenate(logs), self._offsets[-1])

    def _sum_over_causes(self, log_weights: FloatArray, sweep: FindingSweep) -> FloatArray | None:
        """Return log Σ_x Π weights[x_i] · P(positives | x) for each row; None on underflow."""
        sizes, starts = self._layout.sizes, self._offsets[:-1]
        log_totals = np.logaddexp.reduceat(log_weights, starts, axis=1)
        log_joints = log_totals.sum(axis=1)
        is_possible = log_joints > -np.inf
        log_posteriors = log_weights[is_possible] - log_totals[is_possible].repeat(sizes, axis=1)
        weights = np.exp(log_posteriors.take(self._list_columns(sweep.state_starts), axis=1))
        probabilities = sweep.compute_probabilities(weights)
        if probabilities.min(initial=1) <= UNDERFLOW_THRESHOLD:
            return None
        log_joints[is_possible] += np.log(probabilities)
        return log_joints


def create_cutset_conditioning(model: IndexedNetwork) -> CutsetConditioning | None:
    """Return the method for `model`, or None if it has no cause or its noisy ones are too wide."""
    noisy_causes = [v for v in model.distributions if model.children[v]]
    if (
        any(model.children)
        and sum(map(model.count_table_cells, noisy_causes)) <= _MAX_EXPANDED_CELLS
    ):
        return CutsetConditioning(model)
    return None
