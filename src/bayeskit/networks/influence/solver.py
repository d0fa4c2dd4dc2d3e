"""Solving an influence diagram by backward induction.

A decision can be solved once its expected utilities depend on no other unknown policy (Lauritzen
and Nilsson, 2001). The utilities that it affects are then replaced by one value function of its
requisite observations (Shachter, 1986). With full memory this holds for the last decision, so the
induction always completes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.exceptions import InputError, format_count, format_value
from bayeskit._runtime.memory import check_memory_limit
from bayeskit.graph.dag import Parents, find_reachable
from bayeskit.inference.decomposition import decompose_network
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.factors import Factor
from bayeskit.inference.noisy_findings import absorb_findings
from bayeskit.networks.analysis.intervention import apply_intervention
from bayeskit.networks.influence.indexed_diagram import IndexedDiagram
from bayeskit.networks.influence.policy import Policy, select_best_options
from bayeskit.networks.influence.problem import DecisionProblem, split_utilities
from bayeskit.networks.influence.strategy_search import group_decisions, search_policies

_BYTES_PER_POLICY_CELL = 8 * 8  # the peak, in several float64 tables of that size


class Strategy(NamedTuple):
    """The result of solving."""

    policies: Mapping[int, Policy]
    """By decision, in the order in which they are taken."""
    expected_utility: float
    is_optimal: bool


def solve_diagram(diagram: IndexedDiagram, evidence: Evidence, *, full_memory: bool) -> Strategy:
    """Maximise E[Σ utilities | evidence]. A decision in `evidence` is fixed at that option."""
    model, parents = diagram.network.indexed, diagram.parents
    order = diagram.sort_decisions()
    if full_memory:  # arcs from the whole history would be quadratic in number
        history: dict[int, None] = {}
        start = 0
        for decision in order:
            history |= dict.fromkeys(parents[decision])
            if decision not in evidence.hard:
                latest = [*islice(reversed(history), len(history) - start)]
                parents[decision], start = tuple(reversed(latest)), len(history)
            history[decision] = None
    for decision in evidence.hard.keys() & order:
        parents[decision] = ()
    pending = [decision for decision in order if decision not in evidence.hard]
    _check_evidence_order(model.names, parents, pending, evidence)

    observations = {decision: parents[decision] for decision in order}
    findings = absorb_findings(model, evidence)
    if model.distributions:  # the auxiliary variables come last, so the others keep their indices
        scopes = [v for utility in diagram.utilities.values() for v in utility.scope]
        relevant = find_reachable(parents, [*scopes, *order, *evidence.hard, *evidence.soft])
        # Barren variables become roots, since their chains would constrain the elimination order.
        barren = model.distributions.keys() - relevant
        model = apply_intervention(
            model, {model.names[v]: model.states[v].values[0] for v in barren}
        )
        parts = decompose_network(model, evidence, findings, range(len(model.names)))
        problem = DecisionProblem(parts.network, observations, parts.evidence)
    else:
        problem = DecisionProblem(model, observations, evidence)
    if findings.log_scale + problem.compute_log_probabilities(()) == -np.inf:
        raise evidence.build_impossible_error(model)
    utilities = [*map(problem.slice_factor, diagram.utilities.values())]
    return _Solver(problem, model.names, utilities, pending, full_memory).solve_decisions()


def _check_evidence_order(
    names: Sequence[str], parents: Parents, pending: Sequence[int], evidence: Evidence
) -> None:
    """Reject evidence that cannot be known before all `pending` decisions are taken."""
    variables = [*evidence.hard, *evidence.soft]
    if find_reachable(parents, variables).isdisjoint(pending):
        return
    for variable in variables:
        name = format_value(names[variable])
        if variable in pending:
            raise InputError(t"given takes one option for the decision {name}, not a likelihood")
        if causes := sorted(find_reachable(parents, [variable]).intersection(pending)):
            cause = format_value(names[causes[0]])
            raise InputError(
                t"{name} depends on the decision {cause}, so it cannot be known before that is "
                t"taken: give the option of {cause} too"
            )


class _UtilityIndex:
    """The remaining utilities, which can be looked up by variable."""

    def __init__(self, utilities: Iterable[Factor]) -> None:
        self.utilities: dict[int, Factor] = {}
        """By a key that ascends in the order of insertion."""
        self._keys, self._keys_by_variable = count(), defaultdict[int, set[int]](set)
        for utility in utilities:
            self.add_utility(utility)

    def add_utility(self, utility: Factor) -> None:
        self.utilities[key := next(self._keys)] = utility
        for variable in utility.scope:
            self._keys_by_variable[variable].add(key)

    def remove_utility(self, key: int) -> None:
        for variable in self.utilities.pop(key).scope:
            self._keys_by_variable[variable].remove(key)

    def find_utilities(self, variables: Iterable[int]) -> dict[int, Factor]:
        """Return the items of `utilities` that depend on any of `variables`."""
        keys = {key for variable in variables for key in self._keys_by_variable[variable]}
        return {key: self.utilities[key] for key in sorted(keys)}


class _Solver:
    """The state of the induction: the remaining decisions and utilities, and the policies."""

    def __init__(
        self,
        problem: DecisionProblem,
        names: Sequence[str],
        utilities: list[Factor],
        order: list[int],
        full_memory: bool,
    ) -> None:
        self.problem = problem
        self.names = names
        self.original_utilities, self.remaining = utilities, _UtilityIndex(utilities)
        self.order, self.pending = order, dict.fromkeys(order)
        self.full_memory = full_memory
        self.history = self._index_families(order) if full_memory else {}
        """With full memory, the pending decisions and their observations, in temporal order."""
        self.policies: dict[int, Policy] = {}
        self.barren: set[int] = set()
        """The solved decisions and their descendants, on which no remaining utility depends."""
        self.open_problem = problem.copy() if problem.has_zeros() else None
        """The problem with each decision as a uniform root. None if nothing is impossible."""
        if self.open_problem:
            for decision in order:
                self.open_problem.set_observations(decision, ())
                self.open_problem.set_policy(decision, None)

    def solve_decisions(self) -> Strategy:
        has_changed = True
        while has_changed:
            has_changed = False
            for decision in [*reversed(self.pending)]:
                has_changed |= self._reduce_decision(decision)
        if self.open_problem:
            solved = [decision for decision in self.order if decision in self.policies]
            self._mark_possible_states(self.open_problem, solved)
        is_optimal, remaining = True, [*self.remaining.utilities.values()]
        for decisions, utilities in group_decisions(self.problem, [*self.pending], remaining):
            is_optimal &= self._search_group(decisions, utilities)
        expected_utility = float(self.problem.compute_expectation(remaining, ()))
        if self.order:
            self._add_unaffected_utilities(self.order[0])
        return Strategy({d: self.policies[d] for d in self.order}, expected_utility, is_optimal)

    def _reduce_decision(self, decision: int) -> bool:
        """Drop redundant observations, and solve if possible. Return whether anything changed."""
        problem, parents = self.problem, self.problem.parents[decision]
        observed = self.history if self.full_memory else self._index_families([decision])
        while next(reversed(observed)) != decision:  # full memory solves them from the last
            observed.popitem()
        descendants = problem.find_descendants(decision, self.barren)
        affected = self.remaining.find_utilities(descendants)
        requisites = problem.find_requisites(affected.values(), observed, [decision])
        relevant = (v for v in requisites.variables if v in observed and v != decision)
        observations = tuple(sorted(relevant, key=observed.__getitem__))
        problem.set_observations(decision, observations)
        if any(v in self.pending for v in requisites.tables):
            return observations != parents
        self._check_policy_size(decision)
        option_utilities = problem.compute_expectation(affected.values(), (decision, *observations))
        choices, maxima = select_best_options(option_utilities)
        is_possible = np.ones(choices.shape, bool)
        self.policies[decision] = Policy(observations, choices, option_utilities, is_possible)
        for key in affected:
            self.remaining.remove_utility(key)
        self.remaining.add_utility(Factor(observations, maxima))
        self.barren |= descendants
        del self.pending[decision]
        return True

    def _index_families(self, decisions: Iterable[int]) -> dict[int, int]:
        """Return an index for each variable, with each of `decisions` after its parents."""
        variables = chain.from_iterable((*self.problem.parents[d], d) for d in decisions)
        return {variable: index for index, variable in enumerate(dict.fromkeys(variables))}

    def _search_group(self, decisions: list[int], utilities: list[Factor]) -> bool:
        """Find and set the policies of `decisions`, and return whether they are optimal."""
        problem = self.problem
        for decision in decisions:
            self._check_policy_size(decision)
        strategy, is_optimal = search_policies(problem, decisions, utilities)
        for decision, choices in strategy.items():
            problem.set_policy(decision, choices)
        for decision, choices in strategy.items():
            observations = problem.parents[decision]
            affected, _ = split_utilities(utilities, problem.find_descendants(decision))
            option_utilities = problem.compute_expectation(affected, (decision, *observations))
            is_possible = np.ones(choices.shape, bool)
            self.policies[decision] = Policy(observations, choices, option_utilities, is_possible)
        self._mark_possible_states(problem, decisions)
        return is_optimal

    def _mark_possible_states(self, problem: DecisionProblem, decisions: list[int]) -> None:
        masks = problem.iter_possible_states([self.policies[d].observations for d in decisions])
        for decision, mask in zip(decisions, masks, strict=True):
            self.policies[decision].is_possible[...] = mask

    def _add_unaffected_utilities(self, decision: int) -> None:
        """Make the option utilities of the first `decision` totals."""
        descendants = self.problem.find_descendants(decision)
        _, unaffected = split_utilities(self.original_utilities, descendants)
        policy = self.policies[decision]
        requisites = self.problem.find_requisites(
            unaffected, {*policy.observations}, policy.observations
        )
        for other in requisites.tables.intersection(self.policies):
            self.problem.set_policy(other, self.policies[other].choices)
        policy.option_utilities[...] += self.problem.compute_expectation(
            unaffected, policy.observations
        )

    def _check_policy_size(self, decision: int) -> None:
        observations = self.problem.parents[decision]
        cell_count = math.prod(self.problem.get_shape((decision, *observations)))
        name = format_value(self.names[decision])
        check_memory_limit(
            t"the policy of {name}, over {format_count(len(observations), 'observation')},",
            _BYTES_PER_POLICY_CELL * cell_count,
            "Let it observe fewer variables (with memory='limited' it observes only its parents)"
            if self.full_memory
            else "Let it observe fewer variables",
        )
