"""The graph and tables of a diagram while it is solved, and conditional expectations in them."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray
from bayeskit.graph.dag import find_reachable, list_children, sort_topologically
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.factors import Factor
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.variable_elimination import UNDERFLOW_THRESHOLD
from bayeskit.networks.influence.ancestor_set import AncestorSet
from bayeskit.networks.influence.contraction import FactorContractor
from bayeskit.stats.smoothing import compute_log

_TERM_AXIS = -1  # the index of no variable
_MAX_REMOVAL_CELLS = 1024


class Requisites(NamedTuple):
    """What the conditional expectation of some utilities depends on (Shachter, 1998)."""

    tables: set[int]
    """The variables whose tables or policies it depends on."""
    variables: set[int]
    """The variables in those tables and in the utilities."""


class DecisionProblem:
    """A graph with a table for each chance variable, and for each decision whose policy is set.

    Hard evidence is sliced out of every table, and a likelihood is multiplied into its variable's.

    Parameters
    ----------
    model : IndexedNetwork
        A network of tables only. Those of the decisions are ignored.
    observations : mapping of int to tuple of int
        The parents of each decision.
    evidence : Evidence
        No variable in it may descend from a decision that is not in it.
    """

    def __init__(
        self, model: IndexedNetwork, observations: Mapping[int, Sequence[int]], evidence: Evidence
    ) -> None:
        self.sizes: list[int] = model.sizes.tolist()
        chance = set(range(len(self.sizes))).difference(observations)
        self._evidence_variables = chance & {*evidence.hard, *evidence.soft}
        # A constant needs no axis, and NumPy allows only 64.
        self._fixed_states = {v: 0 for v in chance if self.sizes[v] == 1} | evidence.hard
        self.parents = [
            tuple(u for u in observations.get(v, parents) if u not in self._fixed_states)
            for v, parents in enumerate(model.parents)
        ]
        self._children = [*map(set, list_children(self.parents))]
        # Each variable is as late as possible, so that a root is near the stage that it enters.
        self._ranks = (-np.argsort(sort_topologically(list_children(self.parents)))).tolist()
        self._tables = {
            v: self.slice_factor(Factor(scope, model.tables[v] * evidence.soft.get(v, 1)))
            for v, scope in enumerate(model.families.scopes)
            if v in chance
        }
        self._contractor = FactorContractor(model.order_hints)

    def slice_factor(self, factor: Factor) -> Factor:
        """Return `factor` at the states of the hard evidence."""
        index = [self._fixed_states.get(v, slice(None)) for v in factor.scope]
        scope = tuple(v for v in factor.scope if v not in self._fixed_states)
        return Factor(scope, factor.values[*index, ...])

    def get_shape(self, variables: Iterable[int]) -> list[int]:
        """Return the shape of a table over `variables`."""
        return [self.sizes[v] for v in variables]

    def copy(self) -> DecisionProblem:
        """Return a problem whose graph and policies can change independently of this one's."""
        problem = copy(self)
        problem.sizes, problem.parents = [*self.sizes], [*self.parents]
        problem._ranks = [*self._ranks]
        problem._children, problem._tables = [*map(set, self._children)], dict(self._tables)
        return problem

    def add_root(self, size: int) -> int:
        """Add a variable with `size` states and no table, and return its index."""
        self.sizes.append(size)
        self.parents.append(())
        self._children.append(set())
        self._ranks.append(-len(self.sizes))
        return len(self.sizes) - 1

    def set_observations(self, decision: int, observations: tuple[int, ...]) -> None:
        """Replace the parents of `decision` by ancestors or added roots, and remove its policy."""
        for v in self.parents[decision]:
            self._children[v].remove(decision)
        for v in observations:
            self._children[v].add(decision)
        self.parents[decision] = observations
        self._tables.pop(decision, None)

    def set_policy(self, decision: int, choices: Array | None) -> None:
        """Make `decision` take the option in `choices` for its parents' states; any, if None."""
        scope = (*self.parents[decision], decision)
        if choices is None:
            table = np.full(self.get_shape(scope), 1 / self.sizes[decision])
        else:
            table = build_policy_table(choices, self.sizes[decision])
        self._tables[decision] = Factor(scope, table)

    def find_descendants(self, decision: int, excluded: Container[int] = ()) -> set[int]:
        """Return `decision` and its descendants, except those through a variable in `excluded`."""
        return find_reachable(self._children, [decision], excluded)

    def find_requisites(
        self, utilities: Iterable[Factor], observed: Container[int], sinks: Iterable[int]
    ) -> Requisites:
        """Find what E[Σ utilities | observed, evidence] depends on, in the moral graph.

        `sinks` must have the same ancestral set as `observed`, whose size then costs no time.
        """
        variables = {v for utility in utilities for v in utility.scope}
        stack, tables = [v for v in variables if v not in observed], set[int]()
        ancestors = self._create_ancestor_set([*sinks, *stack])
        while stack:
            variable = stack.pop()
            for child in (variable, *self._children[variable]):
                if child not in tables and child in ancestors:
                    tables.add(child)
                    unvisited = {child, *self.parents[child]} - variables
                    variables |= unvisited
                    stack += [
                        v for v in unvisited if v not in observed and v not in self._fixed_states
                    ]
        return Requisites(tables, variables)

    def compute_expectation(self, utilities: Iterable[Factor], kept: Sequence[int]) -> FloatArray:
        """Return E[Σ utilities | kept, evidence]. It is finite, even where `kept` is impossible."""
        total, observed = np.zeros(self.get_shape(kept)), set(kept)
        for utility in self._remove_chance_variables(utilities, self._create_ancestor_set(kept)):
            if observed.issuperset(utility.scope):
                total += _align_axes(utility, kept)
            else:
                requisites = self.find_requisites([utility], observed, kept)
                total += self._compute_mean_utility(
                    utility, self._get_tables(requisites.tables), kept
                )
        return total

    def compute_log_probabilities(self, kept: Sequence[int]) -> FloatArray:
        """Return log P(kept, evidence), with an axis of length 1 for a variable in no table."""
        return self._compute_log_sums(self._get_tables(self._find_new_ancestors(kept, set())), kept)

    def iter_possible_states(self, scopes: Sequence[Sequence[int]]) -> Iterator[BoolArray]:
        """For each of `scopes`, yield whether each joint state has a positive probability.

        While later scopes share only a few variables with the ancestors so far, the possible states
        of those variables replace the ancestors' tables. A process then takes linear time.
        """
        last_uses = self._find_last_uses(scopes)
        replaced: set[int] = set()
        summary: list[Factor] = []
        is_summary_small = True
        for index, scope in enumerate(scopes):
            added = self._find_new_ancestors(scope, replaced)
            factors = summary + self._get_tables(added)
            yield self._compute_log_sums(factors, scope) > -np.inf
            shared = sorted({v for factor in factors for v in factor.scope if last_uses[v] > index})
            is_summary_small &= math.prod(self.get_shape(shared)) <= _MAX_REMOVAL_CELLS
            if is_summary_small and index + 1 < len(scopes):
                is_possible = self._compute_log_sums(factors, shared) > -np.inf
                summary = [Factor(tuple(shared), np.asarray(is_possible, float))]
                replaced |= added

    def has_zeros(self) -> bool:
        """Return whether any table has an entry of 0."""
        return not all(table.values.all() for table in self._tables.values())

    def _find_last_uses(self, scopes: Sequence[Sequence[int]]) -> dict[int, int]:
        """Return the index of the last scope that has each variable, or adds a table over it."""
        visited: set[int] = set()
        last_uses: dict[int, int] = {}
        for index, scope in enumerate(scopes):
            added = self._find_new_ancestors(scope, visited)
            visited |= added
            parents = chain.from_iterable(self.parents[v] for v in added)
            last_uses |= dict.fromkeys([*scope, *added, *parents], index)
        return last_uses

    def _create_ancestor_set(self, variables: Iterable[int]) -> AncestorSet:
        return AncestorSet(self.parents, self._ranks, [*variables, *self._evidence_variables])

    def _find_new_ancestors(self, variables: Iterable[int], known: set[int]) -> set[int]:
        return find_reachable(self.parents, [*variables, *self._evidence_variables], known)

    def _remove_chance_variables(
        self, utilities: Iterable[Factor], kept: AncestorSet
    ) -> list[Factor]:
        """Average `utilities` over variables outside the ancestral set `kept`, children first.

        This is Shachter's (1986) node removal, as far as the tables stay small. It merges the
        utilities along a chain, each of which would otherwise need a contraction of that chain.
        """
        factors = dict(enumerate(utilities))
        users = defaultdict(list)  # the keys of the factors over each variable
        for key, factor in factors.items():
            for variable in factor.scope:
                users[variable].append(key)
        candidates = find_reachable(self.parents, users, kept)
        child_counts = Counter(parent for v in candidates for parent in self.parents[v])
        queue = sorted(candidates - child_counts.keys())
        for variable in queue:
            if (table := self._tables.get(variable)) is None:
                continue
            keys = [key for key in dict.fromkeys(users[variable]) if key in factors]
            scope = [*dict.fromkeys(chain(table.scope, *(factors[key].scope for key in keys)))]
            if math.prod(self.get_shape(scope)) > max(_MAX_REMOVAL_CELLS, table.values.size):
                continue
            total = sum(_align_axes(factors.pop(key), scope) for key in keys)
            values = (_align_axes(table, scope) * total).sum(axis=scope.index(variable))
            scope.remove(variable)
            factors[keys[0]] = Factor(tuple(scope), values)
            for member in scope:
                users[member].append(keys[0])
            for parent in self.parents[variable]:
                child_counts[parent] -= 1
                if not child_counts[parent] and parent in candidates:
                    queue.append(parent)
        return [*factors.values()]

    def _get_tables(self, variables: set[int]) -> list[Factor]:
        return [self._tables[v] for v in sorted(variables) if v in self._tables]

    def _compute_mean_utility(
        self, utility: Factor, tables: list[Factor], kept: Sequence[int]
    ) -> FloatArray:
        """Return Σ utility·Π tables / Σ Π tables, or 0 for 0/0. One more axis holds both sums."""
        scope, kept = (_TERM_AXIS, *utility.scope), (_TERM_AXIS, *kept)
        values, ones = utility.values, np.ones(utility.values.shape)
        terms = Factor(scope, np.array([values, ones]))
        sums, weights = self._contractor.contract_factors([*tables, terms], kept)
        if not self._may_underflow(weights):
            return sums / np.where(weights > 0, weights, 1)
        terms = Factor(scope, np.array([np.maximum(values, 0), np.maximum(-values, 0), ones]))
        logs = self._contract_in_log_space([*tables, terms], kept)
        gains, losses = np.exp(logs[:2] - np.nan_to_num(logs[2], neginf=0))
        return gains - losses

    def _compute_log_sums(self, tables: list[Factor], kept: Sequence[int]) -> FloatArray:
        probabilities = self._contractor.contract_factors(tables, kept)
        if self._may_underflow(probabilities):
            return self._contract_in_log_space(tables, kept)
        return compute_log(probabilities)

    def _contract_in_log_space(self, factors: list[Factor], kept: Sequence[int]) -> FloatArray:
        log_factors = [factor.to_log() for factor in factors]
        return self._contractor.contract_factors(log_factors, kept, log_space=True)

    def _may_underflow(self, probabilities: FloatArray) -> bool:
        """Without evidence, a probability that underflows is negligible."""
        return bool(self._evidence_variables and probabilities.min() <= UNDERFLOW_THRESHOLD)


def split_utilities(
    utilities: Iterable[Factor], variables: set[int]
) -> tuple[list[Factor], list[Factor]]:
    """Return the `utilities` that depend on any of `variables`, and the others."""
    affected: list[Factor] = []
    others: list[Factor] = []
    for utility in utilities:
        (others if variables.isdisjoint(utility.scope) else affected).append(utility)
    return affected, others


def build_policy_table(choices: Array, option_count: int) -> FloatArray:
    """Return the conditional table, with the options last, that is 1 at `choices`."""
    return np.equal.outer(choices, range(option_count)).astype(float)


def _align_axes(factor: Factor, variables: Sequence[int]) -> FloatArray:
    """Return a view of `factor` that broadcasts against a table over `variables`."""
    axes = [*map(variables.index, factor.scope)]
    index = [slice(None) if variable in factor.scope else None for variable in variables]
    return factor.values.transpose(sorted(range(len(axes)), key=axes.__getitem__))[*index, ...]
