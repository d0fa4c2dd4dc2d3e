"""Exact queries in a network with noisy variables, by elimination in its decomposition."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence, TooLarge
from bayeskit._runtime.jit import divide_threshold
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.progress import suppress_progress, track_progress
from bayeskit.inference.cause_search import search_cause_states
from bayeskit.inference.cutset_conditioning import CutsetConditioning, create_cutset_conditioning
from bayeskit.inference.decomposition import (
    Decomposition,
    decompose_network,
    decompose_whole_network,
)
from bayeskit.inference.elimination_order import SUMMED, find_elimination_order, restrict_scopes
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.leaf_marginals import compute_leaf_marginals
from bayeskit.inference.map_search import search_map_states
from bayeskit.inference.noisy_findings import absorb_findings, fix_observed_parents
from bayeskit.inference.variable_elimination import VariableElimination
from bayeskit.io.cell_options import CellOptions

_MIN_SEARCH_OPERATIONS, _MAX_SEARCH_OPERATIONS = 1e7, 3e10  # up to about half a minute
_MIN_CAUSE_SEARCH_CELLS = 1e6
_CELLS_PER_CAUSE_SEARCH_OPERATION = 4  # of an elimination that takes the same time


class NoisyElimination:
    """The queries of `VariableElimination`, for a `model` that has noisy variables."""

    def __init__(self, model: IndexedNetwork) -> None:
        self.model = model
        self._tabular_engines: dict[int, VariableElimination] = {}

    def __reduce__(self) -> tuple[type, tuple[IndexedNetwork]]:
        return NoisyElimination, (self.model,)

    @property
    def read_options(self) -> CellOptions:
        """The options for reading a stream of evidence rows."""
        return self.model.read_options

    @property
    def has_cheap_marginals(self) -> bool:
        """False, since each unobserved finding takes a pass of its own."""
        return False

    def get_tabular_engine(self, max_link_rows: int) -> VariableElimination:
        """Return the engine of a decomposition for any evidence, which a frame's rows share."""
        if max_link_rows not in self._tabular_engines:
            network = decompose_whole_network(self.model, max_link_rows)
            self._tabular_engines[max_link_rows] = VariableElimination(network)
        return self._tabular_engines[max_link_rows]

    def compute_joint(self, targets: Sequence[int], evidence: Evidence) -> FloatArray:
        """Return P(targets | evidence), flattened in C order."""
        with self._open_decomposition(targets, evidence) as (engine, parts):
            return engine.compute_joint(parts.get_indices(targets), parts.evidence)

    def compute_log_evidence(self, evidence: Evidence) -> float:
        """Return log P(evidence)."""
        return float(self.compute_log_joint((), evidence)[0])

    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> FloatArray:
        """Return log P(targets, evidence), flattened in C order."""
        if (log_joint := self.compute_unplanned_log_joint(targets, evidence)) is not None:
            return log_joint
        try:
            with self._open_decomposition(targets, evidence) as (engine, parts):
                return engine.compute_log_joint(parts.get_indices(targets), parts.evidence)
        except ImpossibleEvidence:
            return np.full(self.model.sizes[[*targets]].prod(), -np.inf)

    def compute_unplanned_log_joint(
        self, targets: Sequence[int], evidence: Evidence
    ) -> FloatArray | None:
        """Return the result of `compute_log_joint`, or None if that needs a plan."""
        conditioning = self._cutset_conditioning
        return conditioning.compute_log_joint(targets, evidence) if conditioning else None

    def estimate_joint_cost(self, targets: Sequence[int], evidence: Evidence) -> int:
        """Return the operations of `compute_joint`, or raise `TooLarge` if it would."""
        with self._open_decomposition(targets, evidence) as (engine, parts):
            return engine.estimate_joint_cost(parts.get_indices(targets), parts.evidence)

    def estimate_marginals_cost(self, evidence: Evidence) -> int:
        """Return the operations of the marginals other than those of noisy leaves, or raise."""
        others = {*range(len(self.model.names))}.difference(self._list_leaves(evidence))
        with self._open_decomposition(others, evidence) as (engine, parts):
            return engine.estimate_marginals_cost(parts.evidence)

    def find_map_states(self, targets: Sequence[int], evidence: Evidence) -> IntArray:
        """Return a state for each variable. Those of `targets` are jointly the most probable."""
        states = np.zeros(len(self.model.names), np.int64)
        if causes := self._search_cause_states(targets, evidence):
            states[[*evidence.hard, *causes]] = [*evidence.hard.values(), *causes.values()]
            return states
        with self._open_decomposition(targets, evidence) as (engine, parts):
            found = _find_map_states(engine, parts.get_indices(targets), parts.evidence)
        states[[*parts.indices]] = found[: len(parts.indices)]
        return states

    def compute_marginals(self, evidence: Evidence) -> FloatArray:
        """Return every variable's posterior, laid out by `model.offsets`."""
        model, leaves = self.model, self._list_leaves(evidence)
        variables = range(len(model.names))
        with self._open_decomposition({*variables}.difference(leaves), evidence) as (engine, parts):
            tables = np.split(engine.compute_marginals(parts.evidence), parts.network.offsets[1:])
        marginals = {variable: tables[index] for variable, index in parts.indices.items()}
        del engine  # and its pool
        if leaves:
            marginals |= compute_leaf_marginals(
                model, evidence, absorb_findings(model, evidence), leaves
            )
        remaining = [leaf for leaf in leaves if leaf not in marginals]
        for leaf in track_progress(remaining, len(remaining), "Answering"):
            with suppress_progress(), divide_threshold(len(remaining)):
                marginals[leaf] = self.compute_joint([leaf], evidence)
        return np.concatenate([marginals[variable] for variable in variables])

    @cached_property
    def _cutset_conditioning(self) -> CutsetConditioning | None:
        return create_cutset_conditioning(self.model)

    def _search_cause_states(
        self, targets: Sequence[int], evidence: Evidence
    ) -> dict[int, int] | None:
        """Return the MAP states if `targets` are independent causes, too coupled to eliminate.

        The search takes at most about as long as elimination would, if that fits in memory.
        """
        leaves = {v: state for v, state in evidence.hard.items() if not self.model.children[v]}
        positives = absorb_findings(self.model, Evidence(leaves, {})).positives.values()
        findings = [fix_observed_parents(family, evidence) for family in positives]
        causes = [v for v in targets if v not in evidence.hard]
        linked = {v for finding in findings for v in finding.parents}
        if not linked or not linked.issubset(causes):
            return None
        scopes = restrict_scopes([finding.parents for finding in findings], causes)
        phases = np.full(len(causes), SUMMED)
        _, cell_count = find_elimination_order(self.model.sizes[causes], scopes, phases, 0)
        if cell_count < _MIN_CAUSE_SEARCH_CELLS or not self._cutset_conditioning:
            return None
        log_weights = self._cutset_conditioning.compute_cause_weights(causes, evidence)
        if log_weights is None:
            return None
        fits_in_memory = 8 * cell_count <= get_memory_limit()
        budget = cell_count / _CELLS_PER_CAUSE_SEARCH_OPERATION if fits_in_memory else np.inf
        try:
            return search_cause_states(log_weights, findings, budget)
        except ImpossibleEvidence:
            raise evidence.build_impossible_error(self.model) from None

    def _list_leaves(self, evidence: Evidence) -> list[int]:
        """Return the noisy variables that have parents, and neither children nor evidence."""
        model, known = self.model, evidence.hard.keys() | evidence.soft.keys()
        return [
            v
            for v in model.distributions
            if model.parents[v] and not (model.children[v] or v in known)
        ]

    @contextmanager
    def _open_decomposition(
        self, targets: Iterable[int], evidence: Evidence
    ) -> Iterator[tuple[VariableElimination, Decomposition]]:
        """Yield a decomposition and its engine. An error in the block names the user's evidence."""
        findings = absorb_findings(self.model, evidence)
        if findings.log_scale == -np.inf:
            raise evidence.build_impossible_error(self.model)
        parts = decompose_network(
            self.model, evidence, findings, [*targets] or self.model.topological_order[:1]
        )
        try:
            yield VariableElimination(parts.network), parts
        except ImpossibleEvidence:
            raise evidence.build_impossible_error(self.model) from None


def _find_map_states(
    engine: VariableElimination, targets: list[int], evidence: Evidence
) -> IntArray:
    """Search for as long as elimination would take, and then eliminate, or raise `TooLarge`."""
    budget = _MAX_SEARCH_OPERATIONS
    with suppress(TooLarge):
        budget = min(budget, engine.select_map_plan(targets, evidence).total_cost)
    if budget > _MIN_SEARCH_OPERATIONS:
        with suppress(TooLarge):
            if (states := search_map_states(engine, targets, evidence, budget)) is not None:
                return states
    return engine.find_map_states(targets, evidence)


type ExactEngine = VariableElimination | NoisyElimination


def create_exact_engine(model: IndexedNetwork) -> ExactEngine:
    """Return the engine for the exact queries of `model`."""
    return NoisyElimination(model) if model.distributions else VariableElimination(model)
