"""The network layer of inference: variables, states and tables, addressed by index."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError, format_list, format_suggestion, format_value
from bayeskit._runtime.jit import to_readonly
from bayeskit.data.bin_edges import Bins, parse_bin_names
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.distributions.conditional_tables import FamilyLayout
from bayeskit.distributions.noisy import (
    FamilyStates,
    NoisyDistribution,
    NoisyFamily,
)
from bayeskit.graph.dag import Parents, list_children, sort_topologically
from bayeskit.io.cell_options import DEFAULT_CELL_OPTIONS, CellOptions
from bayeskit.io.column_names import find_duplicates, find_names
from bayeskit.io.states import StateIndex
from bayeskit.stats.smoothing import compute_log


@dataclass(frozen=True, eq=False)
class IndexedNetwork:
    """A discrete network. The table of variable v has the axes ``(*parents[v], v)``.

    A variable in `distributions` has no table. Its part of `entries` and of `tables` holds the
    effects of its distribution, so an algorithm on tables takes the network's decomposition.
    """

    names: tuple[str, ...]
    states: tuple[StateIndex, ...]
    families: FamilyLayout
    entries: FloatArray
    """All tables, flattened and concatenated."""
    read_options: CellOptions = DEFAULT_CELL_OPTIONS
    temporal_formats: Mapping[str, TemporalFormat] = frozendict()
    """By name, the format of each variable that was trained on dates or durations."""
    distributions: Mapping[int, NoisyDistribution] = frozendict()
    """The conditional distribution of each variable that has no table."""
    order_hints: Sequence[FloatArray] = ()
    """Elimination orders to try, each as a rank for every variable, or inf to leave it open."""

    @property
    def discrete(self) -> IndexedNetwork:
        """The network itself, so that code can read this and a `HybridNetwork` alike."""
        return self

    @property
    def gaussians(self) -> Mapping[int, Any]:
        """The distributions of the continuous variables, of which there are none."""
        return frozendict()

    @property
    def parents(self) -> Parents:
        """The parents of each variable."""
        return self.families.parents

    @property
    def sizes(self) -> IntArray:
        """The number of states of each variable."""
        return self.families.sizes

    @property
    def starts(self) -> IntArray:
        """The index of each table's first cell in `entries`, followed by the number of cells."""
        return self.families.starts

    @cached_property
    def scan_options(self) -> CellOptions:
        """The read options for a file of rows, in which no state is a missing value."""
        states = zip(self.names, self.states, strict=True)
        return self.read_options.with_states({name: index.values for name, index in states})

    @cached_property
    def tables(self) -> list[FloatArray]:
        """Each variable's table, as a read-only view of `entries`."""
        return self.families.split_tables(to_readonly(self.entries))

    @cached_property
    def log_entries(self) -> FloatArray:
        """The logs of `entries`."""
        return compute_log(self.entries)

    @cached_property
    def offsets(self) -> IntArray:
        """The index of each variable's first state among all states, followed by their number."""
        return compute_offsets(self.sizes)

    @cached_property
    def topological_order(self) -> list[int]:
        """The variables, with parents before their children."""
        return sort_topologically(self.parents)

    @cached_property
    def bins(self) -> dict[int, Bins]:
        """The bins of each discretised variable, parsed from the names of its states."""
        parsed = enumerate(parse_bin_names(states.values) for states in self.states)
        return {variable: bins for variable, bins in parsed if bins is not None}

    @cached_property
    def cuts(self) -> dict[int, FloatArray]:
        """The inner bin edges of each discretised variable."""
        return {variable: bins.cuts for variable, bins in self.bins.items()}

    @cached_property
    def children(self) -> list[list[int]]:
        """The children of each variable."""
        return list_children(self.parents)

    @cached_property
    def is_positive(self) -> list[bool]:
        """Whether each table is free of zeros."""
        return (np.minimum.reduceat(self.entries, self.starts[:-1]) > 0).tolist()

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The index of each variable, by its exact name."""
        return {name: variable for variable, name in enumerate(self.names)}

    def get_day_first(self, variable: int) -> bool | None:
        """Return whether the training dates of `variable` had the day first; None if unknown."""
        temporal_format = self.temporal_formats.get(self.names[variable])
        return temporal_format.day_first if temporal_format else None

    def get_family_states(self, variable: int) -> FamilyStates:
        """Return the names and states of the parents of `variable`, followed by its own."""
        scope = self.families.scopes[variable]
        return FamilyStates([self.names[v] for v in scope], [self.states[v] for v in scope])

    def get_levels(self, variable: int) -> IntArray:
        """Return the state indices of a noisy `variable`, from the least to the greatest."""
        return self._levels[variable]

    def get_noisy_family(self, variable: int) -> NoisyFamily:
        """Return the effects of a noisy `variable`, by parent and in the order of its levels."""
        parents, rows = self.parents[variable], self.tables[variable][:, self._levels[variable]]
        offsets = compute_offsets(self.sizes[[*parents]]).tolist()
        return NoisyFamily(parents, [rows[start:end] for start, end in pairwise(offsets)], rows[-1])

    def count_table_cells(self, variable: int) -> int:
        """Return the number of cells in `expand_table`'s result."""
        return math.prod(self.sizes[[*self.families.scopes[variable]]].tolist())

    def expand_table(self, variable: int) -> FloatArray:
        """Return the full table of any `variable`, or raise `TooLarge`."""
        return np.asarray(self.distributions.get(variable, self.tables[variable]))

    def replace_entries(self, entries: FloatArray) -> IndexedNetwork:
        """Return the network with other `entries`, from which its distributions are updated."""
        blocks, distributions = self.families.split_tables(entries), {}
        for v, distribution in self.distributions.items():
            family = self.get_family_states(v)
            distributions[v] = distribution.replace_effects(family, blocks[v]).bind_family(family)
        return replace(self, entries=entries, distributions=distributions)

    def expand_tables(self, variables: Collection[int]) -> IndexedNetwork:
        """Return an equal network in which the noisy `variables` have full tables."""
        kept = {v: value for v, value in self.distributions.items() if v not in variables}
        tables = [
            self.expand_table(v) if v in variables else table for v, table in enumerate(self.tables)
        ]
        families = FamilyLayout(self.sizes, self.parents, kept)
        entries = np.concatenate([table.reshape(-1) for table in tables])
        return replace(self, families=families, entries=entries, distributions=kept)

    def find_variable(self, name: Any) -> int:
        """Return the index of the variable that a user's `name` matches, or raise `InputError`."""
        variable = self._get_exact_index(name)
        if variable is None:
            [variable] = find_names([str(name)], self.names)
        if variable is None:
            raise InputError(
                t"there is no variable {format_value(name)}; "
                t"the variables are {format_list(self.names, 20)}"
                t"{format_suggestion(name, self.names)}"
            )
        return variable

    def match_variables(self, names: Sequence[Any]) -> list[int]:
        """Return `find_variable` of each name, with one search for all the inexact names."""
        variables = [*map(self._get_exact_index, names)]
        if inexact := [index for index, variable in enumerate(variables) if variable is None]:
            matches = find_names([str(names[index]) for index in inexact], self.names)
            for index, variable in zip(inexact, matches, strict=True):
                variables[index] = variable
        return [
            self.find_variable(name) if variable is None else variable
            for name, variable in zip(names, variables, strict=True)
        ]

    def find_variables(self, names: Any) -> list[int]:
        """Return the indices for one name or a list of distinct names."""
        variables = self.match_variables([*to_name_list(names)])
        if duplicates := find_duplicates(variables):
            name = format_value(self.names[duplicates[0]])
            raise InputError(t"the variable {name} is named twice")
        return variables

    @cached_property
    def _levels(self) -> dict[int, IntArray]:
        return {
            variable: distribution.find_levels(self.get_family_states(variable))
            for variable, distribution in self.distributions.items()
        }

    def _get_exact_index(self, name: Any) -> int | None:
        return self.index_by_name.get(name) if isinstance(name, str) else None


def to_name_list(names: Any) -> Iterable[Any]:
    """Return an iterable of names unchanged, and a single name in a list."""
    return names if hasattr(names, "__iter__") and not isinstance(names, str) else [names]
