"""The default table of a variable that gains or loses a parent. Noisy ones are never expanded."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.exceptions import InputError, emit_warning, format_value
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.distributions.noisy import FamilyStates, NoisyFamily, combine_effects
from bayeskit.distributions.noisy_max import NoisyMax
from bayeskit.distributions.noisy_or import NoisyOr
from bayeskit.graph.dag import find_reachable
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.leaf_marginals import iter_level_weights
from bayeskit.inference.noisy_elimination import ExactEngine


def add_table_parent(network: IndexedNetwork, child: int, parent: int) -> Any:
    """Return the table of `child` with a new last `parent`, on which it does not depend."""
    table, name = network.tables[child], network.names[parent]
    if child not in network.distributions:
        shape = (*table.shape[:-1], network.sizes[parent], table.shape[-1])
        return np.broadcast_to(table[..., None, :], shape)
    distribution: Any = network.distributions[child]
    if isinstance(distribution, NoisyOr):
        extended = replace(distribution, links={**distribution.links, name: 0.0})
        scope = [*network.parents[child], parent, child]
        with suppress(InputError):
            extended.find_active_rows(_get_family_states(network, scope))
            return extended
        # The parent has no recognisable active state, and a NoisyMax needs none.
        is_active = distribution.find_active_rows(network.get_family_states(child))
        distribution = build_noisy_max(network, child, table, is_active)
    return replace(distribution, links={**distribution.links, name: {}})


def add_gaussian_parent(
    gaussian: LinearGaussian, parent: str, state_count: int | None
) -> LinearGaussian:
    """Return `gaussian` with a last `parent` that has no effect; continuous if it has no states."""
    if state_count is None:
        return LinearGaussian(
            gaussian.intercept, {**gaussian.coefficients, parent: 0}, gaussian.variance
        )

    def add_axis(parameter: Any) -> Any:
        return np.stack([parameter] * state_count, -1) if np.ndim(parameter) else parameter

    coefficients = {name: add_axis(value) for name, value in gaussian.coefficients.items()}
    return LinearGaussian(add_axis(gaussian.intercept), coefficients, add_axis(gaussian.variance))


class ParentMarginalizer:
    """Averages the tables of children of `parent` over it. They share its marginal."""

    def __init__(self, engine: ExactEngine, parent: int) -> None:
        self._engine, self._network, self._parent = engine, engine.model, parent

    def compute_table(self, child: int) -> Any:
        """Return P(child | others) = Σ_x P(child | x, others) · P(x | others), for the parent x.

        The weights are P(x) where the other parents' states are impossible. A noisy `child` stays
        noisy, which is exact only if x is independent of the others.
        """
        network, parent = self._network, self._parent
        others = [v for v in network.parents[child] if v != parent]
        if child in network.distributions:
            return self._compute_noisy_distribution(child, others)
        joint = _compute_joint(self._engine, [*others, parent])
        marginal = joint.reshape(-1, joint.shape[-1]).sum(axis=0)
        weights = np.where(joint.any(axis=-1, keepdims=True), joint, marginal)
        weights /= weights.sum(axis=-1, keepdims=True)
        table = np.moveaxis(network.tables[child], network.parents[child].index(parent), -2)
        return (weights[..., None] * table).sum(axis=-2)

    @cached_property
    def _marginal(self) -> FloatArray:
        return _compute_joint(self._engine, [self._parent])

    @cached_property
    def _dependent_variables(self) -> set[int]:
        """The variables that share an ancestor with the parent, and so are not d-separated."""
        ancestors = find_reachable(self._network.parents, [self._parent])
        return find_reachable(self._network.children, ancestors)

    def _compute_noisy_distribution(self, child: int, others: list[int]) -> Any:
        """Return the distribution of `child` whose leak includes the mean effect of the parent."""
        network = self._network
        parents, effects, leak = noisy_family = network.get_noisy_family(child)
        axis, name = parents.index(self._parent), network.names[self._parent]
        mean_effect = self._marginal @ effects[axis]
        if effects[axis][:, 1:].any() and not self._dependent_variables.isdisjoint(others):
            mean_effect = self._compute_dependent_effect(noisy_family, mean_effect)
            emit_warning(
                t"{format_value(name)} depends on other parents of "
                t"{format_value(network.names[child])}, so a noisy distribution without it is "
                t"approximate: the links are kept, and the leak is fitted to the variable's "
                t"marginal. For the exact table, first call replace_table(child, net.table(child))"
            )
        rows = np.vstack(
            [*effects[:axis], *effects[axis + 1 :], combine_effects(leak, [mean_effect[None]])]
        )
        distribution: Any = network.distributions[child]
        if isinstance(distribution, NoisyOr) and isinstance(distribution.active_state, Mapping):
            active_states = {
                k: state for k, state in distribution.active_state.items() if k != name
            }
            distribution = replace(distribution, active_state=active_states)
        family = _get_family_states(network, [*others, child])
        rows = rows[:, np.argsort(network.get_levels(child))].clip(max=1)
        return distribution.replace_effects(family, rows)

    def _compute_dependent_effect(self, family: NoisyFamily, mean_effect: FloatArray) -> FloatArray:
        """Return the independent effect that best replaces the parent in its child's marginal.

        The CDF of a maximum of independent effects is the product of theirs, so this one's is
        P(child ≤ y) / P(child ≤ y without the parent), made non-decreasing. That of `mean_effect`
        is used where the ratio is 0 / 0.
        """
        cdf = mean_effect.cumsum()
        for level, weights in enumerate(iter_level_weights(family)):
            log_linked = self._engine.compute_log_evidence(Evidence({}, weights))
            other_weights = {v: weight for v, weight in weights.items() if v != self._parent}
            log_unlinked = self._engine.compute_log_evidence(Evidence({}, other_weights))
            if log_unlinked > -np.inf and family.leak[: level + 1].any():
                cdf[level] = np.exp(log_linked - log_unlinked)
        return np.diff(np.maximum.accumulate(cdf).clip(max=1), prepend=0)


def build_noisy_max(
    network: IndexedNetwork, variable: int, effects: FloatArray, is_active: BoolArray
) -> NoisyMax:
    """Return a `NoisyMax` of the active rows of `effects`, in the levels of `variable`."""
    family = network.get_family_states(variable)
    links = {
        name: {
            state: effects[row] for row, state in enumerate(states.values, start) if is_active[row]
        }
        for name, states, start in zip(
            family.names[:-1], family.states, family.row_offsets, strict=False
        )
    }
    levels = [family.states[-1].values[index] for index in network.get_levels(variable)]
    return NoisyMax(links, levels=levels).replace_effects(family, effects)


def _get_family_states(network: IndexedNetwork, scope: list[int]) -> FamilyStates:
    return FamilyStates([network.names[v] for v in scope], [network.states[v] for v in scope])


def _compute_joint(engine: ExactEngine, variables: list[int]) -> FloatArray:
    return engine.compute_joint(variables, Evidence({}, {})).reshape(engine.model.sizes[variables])
