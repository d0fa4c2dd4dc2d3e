"""The families of a conditional linear Gaussian graph, their statistics and their parameters."""

import copy
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_count, format_value
from bayeskit.distributions.conditional_tables import FamilyLayout, NetworkFit
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.graph.dag import Parents, sort_topologically
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.networks.encoding.dataset import DiscreteVariables
from bayeskit.networks.encoding.hybrid_dataset import HybridDataset, check_discrete_parents
from bayeskit.networks.parameter_learning.estimation import build_indexed_network
from bayeskit.networks.parameter_learning.regression import Regressions, estimate_regressions
from bayeskit.stats.group_moments import GroupMoments, compute_subset_moments


class ContinuousFamily(NamedTuple):
    """A continuous variable and its parents."""

    variable: int
    discrete_parents: list[int]
    shape: tuple[int, ...]
    """The number of states of each discrete parent."""
    columns: IntArray
    """The continuous parents and then the variable, as columns of `HybridDataset.numbers`."""
    configurations: IntArray | None = None
    """Those with a group, ascending, and last one that represents the rest. None means all."""

    @property
    def group_count(self) -> int:
        """The number of configurations of the discrete parents that have a group of rows."""
        return math.prod(self.shape) if self.configurations is None else len(self.configurations)

    def find_groups(self, rows: IntArray) -> IntArray:
        """Return each row's group, in C order. It is arbitrary if a parent is missing."""
        if not self.shape:
            return np.zeros(len(rows), np.int64)
        states = tuple(rows[:, self.discrete_parents].T)
        groups = np.asarray(np.ravel_multi_index(states, self.shape, mode="clip"))
        if self.configurations is None:
            return groups
        return self.configurations[:-1].searchsorted(groups)

    def find_possible_configurations(self, rows: IntArray) -> BoolArray:
        """Mark the configurations that agree with some row, or all if rows outnumber them."""
        is_possible = np.full(self.shape, self.group_count <= len(rows))
        if self.group_count > len(rows):
            for states in np.unique(rows[:, self.discrete_parents], axis=0).tolist():
                is_possible[*(slice(None) if s == UNOBSERVED else s for s in states)] = True
        return is_possible.ravel()

    def select_regressions(self, regressions: Regressions) -> Regressions:
        """Return the parameters of each group, from those of each configuration."""
        if self.configurations is None:
            return regressions
        return Regressions(*(array[self.configurations] for array in regressions))

    def expand_regressions(self, regressions: Regressions) -> Regressions:
        """Return the parameters of each configuration, from those of each group."""
        if self.configurations is None:
            return regressions
        groups = np.full(math.prod(self.shape), self.group_count - 1)
        groups[self.configurations] = np.arange(self.group_count)
        return Regressions(*(array[groups] for array in regressions))


class HybridStatistics(NamedTuple):
    """The counts of the discrete families, and the moments of each continuous one."""

    counts: FloatArray
    moments: list[GroupMoments]

    def merge_statistics(self, other: HybridStatistics) -> HybridStatistics:
        """Return the statistics of both sets of rows."""
        moments = merge_moments(self.moments, other.moments)
        return HybridStatistics(self.counts + other.counts, moments)


def merge_moments(first: list[GroupMoments], second: list[GroupMoments]) -> list[GroupMoments]:
    """Return each family's moments over both sets of rows."""
    return [*map(GroupMoments.merge_statistics, first, second, strict=True)]


class HybridLayout:
    """The families of a graph over discrete and continuous variables.

    Attributes
    ----------
    tables : FamilyLayout
        That of the discrete families. A continuous variable is a root with one state in it.
    families : list of ContinuousFamily
        With parents before their children.
    """

    def __init__(self, variables: DiscreteVariables, parents: Parents) -> None:
        check_discrete_parents(variables, parents)
        self.variables = DiscreteVariables(**variables.get_variable_fields())
        self.parents = tuple(map(tuple, parents))
        variables.build_family_layout(parents)  # limits the number of configurations
        columns = {v: column for column, v in enumerate(variables.continuous)}
        self.tables = variables.build_family_layout(
            [() if v in columns else family for v, family in enumerate(self.parents)]
        )
        discrete_indices = {v: index for index, v in enumerate(variables.discrete.tolist())}
        self._discrete_tables = FamilyLayout(
            variables.sizes[variables.discrete],
            [[discrete_indices[u] for u in parents[v]] for v in discrete_indices],
        )
        self.families = []
        for v in filter(columns.__contains__, sort_topologically(parents)):
            discrete = [u for u in parents[v] if u not in columns]
            members = np.array([columns[u] for u in (*parents[v], v) if u in columns])
            shape = tuple(variables.sizes[discrete].tolist())
            self.families.append(ContinuousFamily(v, discrete, shape, members))

    def restrict_configurations(self, masks: list[BoolArray]) -> HybridLayout:
        """Return this layout with one group for all the configurations that a mask excludes."""
        restricted = copy.copy(self)
        restricted.families = [
            family
            if mask.all()
            else family._replace(configurations=np.append(np.flatnonzero(mask), mask.argmin()))
            for family, mask in zip(self.families, masks, strict=True)
        ]
        return restricted

    def count_cells(self, dataset: HybridDataset) -> FloatArray:
        """Count the rows that observe each discrete family."""
        counts = np.full(self.tables.starts[-1], dataset.row_weights.sum())
        if len(self.variables.discrete):
            cells = np.delete(np.arange(len(counts)), self.tables.starts[[*dataset.continuous]])
            counts[cells] = self._discrete_tables.count_cells(
                dataset.discrete_states.T, dataset.weights
            )
        return counts

    def compute_moments(self, dataset: HybridDataset, row_counts: FloatArray) -> list[GroupMoments]:
        """Return each family's moments, from complete numbers and discrete parents."""
        families_by_parents, moments = defaultdict(list), dict[int, GroupMoments]()
        for family in self.families:
            families_by_parents[tuple(family.discrete_parents)].append(family)
        for families in families_by_parents.values():
            results = compute_subset_moments(
                dataset.columns.values,
                [family.columns for family in families],
                families[0].find_groups(dataset.rows),
                families[0].group_count,
                dataset.row_weights,
                row_counts,
            )
            moments |= zip([family.variable for family in families], results, strict=True)
        return [moments[family.variable] for family in self.families]

    def estimate_regressions(self, moments: list[GroupMoments]) -> list[Regressions]:
        """Return the parameters of each family, or raise InputError if it has too few rows."""
        for family, family_moments in zip(self.families, moments, strict=True):
            if (row_count := round(family_moments.row_counts.sum())) <= len(family.columns):
                raise InputError(
                    t"the continuous variable {format_value(self.variables.names[family.variable])}"
                    t" has {format_count(len(family.columns) - 1, 'continuous parent')}, so it "
                    t"needs at least {len(family.columns) + 1} rows, not {row_count}"
                )
        return [*map(estimate_regressions, moments)]

    def build_network(self, fit: NetworkFit, regressions: list[Regressions]) -> HybridNetwork:
        """Return the network of the counts in `fit` and of each family's `regressions`."""
        names = [self.variables.names[v] for v in self.variables.continuous]
        gaussians = {}
        for family, by_group in zip(self.families, regressions, strict=True):
            intercepts, coefficients, variances = family.expand_regressions(by_group)
            slopes = zip(family.columns[:-1].tolist(), coefficients.T, strict=True)
            gaussians[family.variable] = LinearGaussian(
                intercepts.reshape(family.shape),
                {names[column]: values.reshape(family.shape) for column, values in slopes},
                variances.reshape(family.shape),
            )
        discrete = build_indexed_network(self.variables, self.tables, fit)
        return HybridNetwork(discrete, self.parents, frozendict(sorted(gaussians.items())))
