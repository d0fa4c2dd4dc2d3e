"""A network with continuous variables, addressed by index."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, format_count, format_list
from bayeskit._runtime.messages import Message, localize_text
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.graph.dag import Parents, list_children, sort_topologically
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.io.cell_options import CellOptions

PLACEHOLDER_STATES = ("(continuous)",)
"""The states of a continuous variable in `HybridNetwork.discrete`."""


class GaussianFamily(NamedTuple):
    """A `LinearGaussian` whose parameters are broadcast to an axis for each discrete parent."""

    discrete_parents: tuple[int, ...]
    continuous_parents: tuple[int, ...]
    intercepts: FloatArray
    coefficients: FloatArray
    """The last axis is that of `continuous_parents`."""
    variances: FloatArray

    def select_parameters(
        self, states: Mapping[int, Any]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the intercept, coefficients and standard deviation where v is ``states[v]``.

        A state may be an array, which gives each result a leading axis. A variable that has only
        one state may be left out.
        """
        index = tuple(states.get(parent, 0) for parent in self.discrete_parents)
        return self.intercepts[index], self.coefficients[index], np.sqrt(self.variances[index])


@dataclass(frozen=True, eq=False)
class HybridNetwork:
    """A conditional linear Gaussian network. No discrete variable has a continuous parent."""

    discrete: IndexedNetwork
    """The marginal of the discrete variables. Each continuous variable is a root with one state in
    it, so that a variable has the same index in both networks."""
    parents: Parents
    """The parents of each variable, of both kinds."""
    gaussians: Mapping[int, LinearGaussian]
    """The distribution of each continuous variable."""

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each variable."""
        return self.discrete.names

    @property
    def read_options(self) -> CellOptions:
        """The options for reading a table of evidence."""
        return self.discrete.read_options

    @cached_property
    def children(self) -> list[list[int]]:
        """The children of each variable."""
        return list_children(self.parents)

    @cached_property
    def families(self) -> dict[int, GaussianFamily]:
        """The family of each continuous variable, with parents before their children."""
        order = sort_topologically(self.parents)
        return {v: self._build_family(v) for v in order if v in self.gaussians}

    @cached_property
    def ranks(self) -> dict[int, int]:
        """The index of each continuous variable in `families`."""
        return {variable: rank for rank, variable in enumerate(self.families)}

    @cached_property
    def switches(self) -> frozenset[int]:
        """The discrete variables that have several states and a continuous child."""
        parents = (v for family in self.families.values() for v in family.discrete_parents)
        return frozenset(v for v in parents if self.discrete.sizes[v] > 1)

    @cached_property
    def deterministic_variables(self) -> frozenset[int]:
        """The continuous variables whose variance is 0 in some configuration."""
        return frozenset(v for v, each in self.gaussians.items() if not np.all(each.variance))

    def find_informative_variables(self, observed: Iterable[int]) -> set[int]:
        """Return the continuous variables whose density may be 0, or vary with a hidden state."""
        children = (
            v for switch in self.switches.difference(observed) for v in self.children[switch]
        )
        return {*children, *self.deterministic_variables} & self.gaussians.keys()

    def build_unsupported_error(self, feature: Message) -> InputError:
        """Return the error with which `feature` rejects this network."""
        names = [self.names[v] for v in self.gaussians]
        return InputError(
            t"{localize_text(feature)} needs a discrete network, and this one has "
            t"{format_count(len(names), 'continuous variable')}: {format_list(names)}"
        )

    def _build_family(self, variable: int) -> GaussianFamily:
        gaussian, parents = self.gaussians[variable], self.parents[variable]
        discrete = tuple(v for v in parents if v not in self.gaussians)
        continuous = tuple(v for v in parents if v in self.gaussians)
        shape = self.discrete.sizes[[*discrete]].tolist()
        values = [gaussian.coefficients[self.names[v]] for v in continuous]
        coefficients = np.stack(np.broadcast_arrays(*values), -1) if values else np.empty(0)
        return GaussianFamily(
            discrete,
            continuous,
            np.broadcast_to(gaussian.intercept, shape),
            np.broadcast_to(coefficients, (*shape, len(continuous))),
            np.broadcast_to(gaussian.variance, shape),
        )


def replace_read_options(
    model: IndexedNetwork | HybridNetwork,
    read_options: CellOptions,
    temporal_formats: Mapping[str, TemporalFormat],
) -> IndexedNetwork | HybridNetwork:
    """Return `model` with other settings for reading tables."""
    discrete = replace(model.discrete, read_options=read_options, temporal_formats=temporal_formats)
    return replace(model, discrete=discrete) if isinstance(model, HybridNetwork) else discrete
