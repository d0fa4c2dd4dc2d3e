"""The saved parameters of a network classifier with continuous columns."""

from collections.abc import Mapping
from typing import Self, override

import numpy as np

from bayeskit._runtime.array_types import Array
from bayeskit._runtime.exceptions import InputError
from bayeskit.classifiers.network_statistics import pack_arcs, unpack_arcs
from bayeskit.distributions.conditional_tables import DirichletPrior, NetworkFit
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.networks.encoding.dataset import DiscreteVariables
from bayeskit.networks.network import Network, assemble_network
from bayeskit.networks.parameter_learning.hybrid_layout import HybridLayout
from bayeskit.networks.parameter_learning.regression import Regressions
from bayeskit.stats.statistic import FitRecord, SchemaMigration


class GaussianNetworkRecord(FitRecord):
    """The graph and parameters of a fitted network with continuous variables; at first empty."""

    key = "gaussian_network"

    def __init__(self) -> None:
        self.arrays: Mapping[str, Array] = {}

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        self.arrays = other.arrays

    @override
    def to_arrays(self) -> dict[str, Array]:
        return dict(self.arrays)

    @override
    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = arrays

    def store_network(self, network: HybridNetwork, fit: NetworkFit) -> None:
        """Keep the arcs, the discrete counts, and each configuration's regression in turn."""
        parameters = [
            np.concatenate(
                [each.intercepts[..., None], each.variances[..., None], each.coefficients], -1
            )
            for _, each in sorted(network.families.items())
        ]
        self.arrays = {
            "arcs": pack_arcs(network.parents),
            "counts": fit.counts,
            "regressions": np.concatenate(parameters, axis=None),
            "incomplete": np.array(sorted(fit.incomplete_variables), np.int64),
        }

    def build_network(self, variables: DiscreteVariables, alpha: float) -> Network:
        """Validate the arrays against `variables`, and return the network."""
        layout = HybridLayout(variables, unpack_arcs(self.arrays["arcs"], len(variables.names)))
        counts, values = self.arrays["counts"].astype(float), self.arrays["regressions"]
        families = sorted(layout.families, key=lambda family: family.variable)
        ends = np.cumsum([each.group_count * (len(each.columns) + 1) for each in families])
        if values.shape != (ends[-1],) or counts.shape != (layout.tables.starts[-1],):
            raise InputError("its parameters do not match its arcs")
        regressions = {}
        for family, block in zip(families, np.split(values, ends[:-1]), strict=True):
            rows = block.reshape(family.group_count, -1)
            regressions[family.variable] = Regressions(rows[:, 0], rows[:, 2:], rows[:, 1])
        if counts.min() < 0 or any(each.variances.min() <= 0 for each in regressions.values()):
            raise InputError("a count is negative, or a variance is not positive")
        incomplete = frozenset(self.arrays["incomplete"].tolist())
        fit = NetworkFit(counts, DirichletPrior(alpha), incomplete_variables=incomplete)
        ordered = [regressions[family.variable] for family in layout.families]
        return assemble_network(layout.build_network(fit, ordered), fit)
