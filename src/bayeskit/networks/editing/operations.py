"""Edits of a network's variables, arcs and tables. Each returns a new network and its metadata."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.inference.hybrid.model import HybridNetwork, replace_read_options
from bayeskit.inference.indexed_network import IndexedNetwork, to_name_list
from bayeskit.inference.noisy_elimination import create_exact_engine
from bayeskit.io.labels import to_label
from bayeskit.networks.editing.default_tables import (
    ParentMarginalizer,
    add_gaussian_parent,
    add_table_parent,
)
from bayeskit.networks.editing.table_rows import convert_table_frame
from bayeskit.networks.hybrid_validation import select_discrete_parents, validate_model
from bayeskit.networks.metadata import NetworkMetadata, NodeMetadata
from bayeskit.networks.validation import create_empty_network

_ROW_SPACING = 100  # pixels


class EditedNetwork(NamedTuple):
    """The result of an edit."""

    indexed: IndexedNetwork | HybridNetwork
    metadata: NetworkMetadata


class NetworkEditor:
    """A mutable copy of a network's definition, which `Network`'s method of the same name edits.

    An editor serves one edit. Default tables are computed in the original network.
    """

    def __init__(self, model: IndexedNetwork | HybridNetwork, metadata: NetworkMetadata) -> None:
        self.network = network = model.discrete
        self.metadata = metadata
        self.states: dict[str, Any] = {}
        self.parents: dict[str, Any] = {}
        self.tables: dict[str, Any] = {}
        for v, name in enumerate(network.names):
            self.parents[name] = [network.names[u] for u in model.parents[v]]
            if v in model.gaussians:
                self.tables[name] = model.gaussians[v]
            else:
                self.states[name] = network.states[v].values
                self.tables[name] = network.distributions.get(v, network.tables[v])

    def replace_table(self, variable: Any, table: Any) -> EditedNetwork:
        """Give `variable` another table."""
        return self.replace_tables({self._find_name(variable): table})

    def replace_tables(self, tables: Mapping[str, Any]) -> EditedNetwork:
        """Set `tables`, which are keyed by exact names, and validate the edited network."""
        for name, table in tables.items():
            if name not in self.states and not isinstance(table, LinearGaussian):
                raise InputError(
                    t"{format_value(name)} is continuous, so its table must be a LinearGaussian"
                )
            if hasattr(table, "columns"):
                family = self._create_family(name)
                table = convert_table_frame(family, len(family.names) - 1, table)
            self.tables[name] = table
        temporal_formats = frozendict(self._select_variables(self.network.temporal_formats))
        model = validate_model(self.states, self.parents, self.tables)
        indexed = replace_read_options(model, self.network.read_options, temporal_formats)
        nodes = self._select_variables(self.metadata.variables)
        return EditedNetwork(indexed, replace(self.metadata, variables=nodes))

    def add_variable(
        self, variable: Any, states: Any, parents: Any, table: Any, metadata: NodeMetadata | None
    ) -> EditedNetwork:
        """Append a variable, whose default table is uniform."""
        if (label := to_label(variable)) in (None, ""):
            raise InputError(t"a variable needs a name, not {variable!r}")
        if (name := str(label)) in self.parents:
            raise InputError(t"there is already a variable {format_value(name)}")
        if isinstance(parents, set | frozenset) and len(parents) > 1:
            raise InputError(t"the parents of {format_value(name)} need an order: give a list")
        if not isinstance(metadata, NodeMetadata | None):
            raise InputError(t"metadata must be a NodeMetadata, not {format_value(metadata)}")
        if states is not None or not isinstance(table, LinearGaussian):
            self.states[name] = states
        self.parents[name] = [
            *map(self._find_name, to_name_list(() if parents is None else parents))
        ]
        self._add_node(name, metadata or NodeMetadata())
        if table is None:
            table = self._create_family(name).tables[-1]
        return self.replace_tables({name: table})

    def remove_variable(self, variable: Any) -> EditedNetwork:
        """Remove a variable with its arcs, and average each child's table over it."""
        name = self._find_name(variable)
        children = [child for child, parents in self.parents.items() if name in parents]
        for child in children:
            self.parents[child].remove(name)
        tables = self._marginalize_parent(children, name)
        self.states.pop(name, None)
        del self.parents[name], self.tables[name]
        return self.replace_tables(tables)

    def add_arc(self, parent: Any, child: Any, table: Any) -> EditedNetwork:
        """Make `parent` the last parent of `child`, by default without any effect."""
        network, parent, child = self.network, self._find_name(parent), self._find_name(child)
        if parent in self.parents[child]:
            raise InputError(t"there is already an arc {_format_arc(parent, child)}")
        if parent == child:
            raise InputError(t"the arc {_format_arc(parent, child)} would make a cycle")
        self.parents[child].append(parent)
        if table is None and child not in self.states:
            state_count = len(self.states[parent]) if parent in self.states else None
            table = add_gaussian_parent(self.tables[child], parent, state_count)
        elif table is None:
            table = add_table_parent(network, *network.match_variables([child, parent]))
        return self.replace_tables({child: table})

    def remove_arc(self, parent: Any, child: Any, table: Any) -> EditedNetwork:
        """Remove an arc, and by default average the table of `child` over `parent`."""
        parent, child = self._find_name(parent), self._find_name(child)
        if parent not in self.parents[child]:
            raise InputError(
                t"there is no arc {_format_arc(parent, child)}; the parents of "
                t"{format_value(child)} are {format_list(self.parents[child]) or t'none'}"
            )
        self.parents[child].remove(parent)
        if table is None:
            table = self._marginalize_parent([child], parent)[child]
        return self.replace_tables({child: table})

    def _marginalize_parent(self, children: list[str], parent: str) -> dict[str, Any]:
        """Return the table of each of `children` without `parent`."""
        for child in children:
            if child not in self.states:
                raise InputError(
                    t"{format_value(child)} is continuous, so removing the arc "
                    t"{_format_arc(parent, child)} needs its new LinearGaussian: pass it to "
                    t"remove_arc"
                )
        indices = self.network.index_by_name
        marginalizer = ParentMarginalizer(create_exact_engine(self.network), indices[parent])
        return {child: marginalizer.compute_table(indices[child]) for child in children}

    def _find_name(self, variable: Any) -> str:
        return self.network.names[self.network.find_variable(variable)]

    def _select_variables[T](self, values: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in values.items() if name in self.parents}

    def _create_family(self, name: str) -> IndexedNetwork:
        """Return the network of the edited parents of `name` and then itself, all uniform."""
        select_discrete_parents(
            {name: self.parents[name]}, self.parents.keys() - self.states.keys()
        )
        states = {member: self.states[member] for member in (*self.parents[name], name)}
        family = create_empty_network(states, {name: self.parents[name]})
        family.entries[:] = 1 / family.sizes.repeat(np.diff(family.starts))
        self.states[name] = family.states[-1].values  # the argument may have been an iterator
        return family

    def _add_node(self, name: str, node: NodeMetadata) -> None:
        """Record `node`. If other variables have positions, its default is below them all."""
        nodes = self.metadata.variables
        positions = {key: other.position for key, other in nodes.items() if other.position}
        if positions and node.position is None:
            anchors = [positions[key] for key in self.parents[name] if key in positions]
            x = np.mean([x for x, _ in anchors or positions.values()])
            y = max(y for _, y in positions.values()) + _ROW_SPACING
            node = replace(node, position=(round(x), y))
        if node != NodeMetadata():
            self.metadata = replace(self.metadata, variables={**nodes, name: node})


def list_changed_tables(first: IndexedNetwork, second: IndexedNetwork) -> list[str]:
    """List the variables whose parameters differ between two networks of the same graph."""
    pairs = zip(first.names, first.tables, second.tables, strict=True)
    return [name for name, old, new in pairs if not np.array_equal(old, new)]


def _format_arc(parent: str, child: str) -> str:
    return f"{format_value(parent)} → {format_value(child)}"
