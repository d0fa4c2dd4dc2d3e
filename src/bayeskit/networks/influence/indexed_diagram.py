"""An influence diagram by index, and its validation from a user's dicts."""

import math
from collections.abc import Mapping
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, format_list, format_suggestion, format_value
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.memory import check_memory_limit
from bayeskit.distributions.conditional_tables import VariableError
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.distributions.noisy import validate_variable_dict
from bayeskit.inference.evidence import find_state
from bayeskit.inference.factors import Factor
from bayeskit.inference.indexed_network import IndexedNetwork, to_name_list
from bayeskit.io.column_names import find_duplicates
from bayeskit.io.labels import to_label
from bayeskit.networks.network import Network
from bayeskit.networks.validation import validate_parents, validate_states

_MAX_TOTAL_UTILITY = 1e308  # below the largest float, by a margin for rounding


class IndexedDiagram(NamedTuple):
    """An influence diagram whose variables have the indices of `network`."""

    network: Network
    """The chance variables, and each decision as a root with a uniform table."""
    observations: Mapping[int, tuple[int, ...]]
    """The parents of each decision, with the decisions in the user's order."""
    utilities: Mapping[str, Factor]

    @property
    def parents(self) -> list[tuple[int, ...]]:
        """The parents of each chance variable and decision."""
        chance_parents = enumerate(self.network.indexed.parents)
        return [self.observations.get(v, tuple(parents)) for v, parents in chance_parents]

    def sort_decisions(self) -> list[int]:
        """Repeatedly take the first decision that descends from no remaining one."""
        ranks = {decision: rank for rank, decision in enumerate(self.observations)}
        sorter = TopologicalSorter(dict(enumerate(self.parents)))
        sorter.prepare()
        order: list[int] = []
        ready: list[tuple[int, int]] = []  # a heap, with the chance variables first
        while sorter.is_active():
            for variable in sorter.get_ready():
                heappush(ready, (ranks.get(variable, -1), variable))
            order.append(heappop(ready)[1])
            sorter.done(order[-1])
        return [variable for variable in order if variable in ranks]


def validate_diagram(
    states: Any, parents: Any, tables: Any, decisions: Any, utilities: Any
) -> IndexedDiagram:
    """Return the diagram that the arguments of `InfluenceDiagram` describe."""
    states = validate_variable_dict(states, "states")
    tables = validate_variable_dict(tables, "tables")
    utilities = validate_variable_dict(utilities, "utilities")
    decisions = _validate_decisions(decisions, states)
    for name, table in tables.items():
        if isinstance(table, LinearGaussian):
            message = (
                t"an influence diagram cannot have the continuous variable {format_value(name)}"
            )
            raise VariableError(message, name)
    if not utilities:
        raise InputError("an influence diagram needs at least one utility")
    for name in utilities:
        if name in states or name in tables:
            raise VariableError(
                t"the utility {format_value(name)} has parents only: remove it from states and "
                t"tables",
                name,
            )
    for name in decisions:
        if name in tables:
            raise VariableError(
                t"the decision {format_value(name)} takes no table, since solve finds its policy",
                name,
            )
        option_count = len(validate_states(name, states[name]).values)
        tables[name] = np.full(option_count, 1 / option_count)

    names = [*states, *utilities]
    families = dict(zip(names, validate_parents(names, parents), strict=True))
    for name, family in families.items():
        if max(family, default=-1) >= len(states):
            raise VariableError(
                t"the utility {format_value(names[max(family)])} cannot be a parent of "
                t"{format_value(name)}: the utilities are summed",
                name,
            )
    chance_parents = {name: [names[u] for u in families[name]] for name in states}
    chance_parents |= {name: [] for name in decisions}
    network = Network(states, chance_parents, tables)
    model = network.indexed
    factors = {
        name: _validate_utility(model, name, families[name], values)
        for name, values in utilities.items()
    }
    if sum(float(abs(values).max()) for _, values in factors.values()) > _MAX_TOTAL_UTILITY:
        raise InputError(t"the utilities may sum to over {_MAX_TOTAL_UTILITY:g}: use a larger unit")
    observations = {model.index_by_name[name]: families[name] for name in decisions}
    return IndexedDiagram(network, observations, factors)


def _validate_decisions(decisions: Any, states: Mapping[str, Any]) -> list[str]:
    if isinstance(decisions, set | frozenset) and len(decisions) > 1:
        raise InputError("decisions need an order: give a list, not a set")
    names = [str(to_label(name)) for name in to_name_list(decisions)]
    if duplicates := find_duplicates(names):
        raise InputError(t"decisions has {format_value(duplicates[0])} twice")
    for name in names:
        if name not in states:
            message = t"the decision {format_value(name)} needs its options in states"
            raise VariableError(t"{message}{format_suggestion(name, states)}", name)
    return names


def _validate_utility(
    model: IndexedNetwork, name: str, parents: tuple[int, ...], values: Any
) -> Factor:
    subject, shape = t"the utility {format_value(name)}", model.sizes[[*parents]].tolist()
    check_memory_limit(subject, 16 * math.prod(shape), "Split it into a sum of utilities")
    table = np.full(shape, np.nan)
    try:
        _fill_utility(table, values, model, parents)
    except InputError as error:
        raise VariableError(t"{subject}: {error}", name) from None
    if not np.isfinite(table).all():
        cell = np.unravel_index(np.isfinite(table).argmin(), shape)
        assignments = ", ".join(
            f"{model.names[v]} = {format_value(model.states[v].values[int(state)])}"
            for v, state in zip(parents, cell, strict=True)
        )
        location = t", at {assignments}," if parents else ""
        cause = t"has no value" if np.isnan(table[cell]) else t"must be finite, not {table[cell]}"
        raise VariableError(t"{subject}{location} {cause}", name)
    return Factor(parents, to_readonly(table))


def _fill_utility(
    table: FloatArray, values: Any, model: IndexedNetwork, parents: tuple[int, ...]
) -> None:
    """Write `values`, an array or dicts by state, to `table`, whose axes are `parents`."""
    axes = format_list([model.names[v] for v in parents]) or t"no parent"
    if not hasattr(values, "items"):
        try:
            array = np.asarray(values, np.float64)
        except TypeError, ValueError, OverflowError:
            raise InputError("its table is not an array of numbers") from None
        if array.shape != table.shape:
            raise InputError(t"its table has shape {array.shape}, not {table.shape} for {axes}")
        table[...] = array
        return
    for key, inner_values in getattr(values, "iterrows", values.items)():
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) > len(parents):
            raise InputError(t"the key {format_value(key)} has more states than there are parents")
        index: list[Any] = [
            find_state(model, v, to_label(label)) for v, label in zip(parents, labels, strict=False)
        ]
        _fill_utility(table[*index, ...], inner_values, model, parents[len(labels) :])
