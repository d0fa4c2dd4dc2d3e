"""The exact posterior of a hybrid network under one set of evidence."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence
from bayeskit.distributions.normal_mixture import NormalMixture
from bayeskit.inference.factors import Factor
from bayeskit.inference.hybrid.blocks import BlockFinder
from bayeskit.inference.hybrid.conditioning import (
    BlockDensities,
    compute_block_densities,
    compute_block_moments,
    enumerate_configurations,
)
from bayeskit.inference.hybrid.evidence import HybridEvidence
from bayeskit.inference.hybrid.likelihood_factors import (
    POINT_MASS_LOG_DENSITY,
    DiscreteQuery,
    FactorAttacher,
    remove_point_masses,
)
from bayeskit.inference.hybrid.model import HybridNetwork

type ScopedDensities = tuple[tuple[int, ...], BlockDensities]
"""The unobserved discrete parents of an evidence block, and its densities in one row."""


class ExactPosterior:
    """Enumerates the discrete parents of each block, and eliminates the discrete variables.

    `block_densities` are those of the evidence blocks, if the caller has computed them.
    """

    def __init__(
        self,
        model: HybridNetwork,
        attacher: FactorAttacher,
        evidence: HybridEvidence,
        block_densities: list[ScopedDensities] | None = None,
    ) -> None:
        self._model, self._attacher, self._evidence = model, attacher, evidence
        if block_densities is not None:
            self._block_densities = block_densities

    def list_log_factors(self, point_log_density: float = POINT_MASS_LOG_DENSITY) -> list[Factor]:
        """Return the log density of each evidence block, or raise if one is 0 everywhere."""
        factors = []
        for scope, densities in self._block_densities:
            if densities.log_densities.max() == -np.inf:
                raise self._evidence.build_impossible_error(self._model)
            values = densities.add_point_masses(point_log_density)
            factors.append(Factor(scope, values.reshape(self._model.discrete.sizes[[*scope]])))
        return factors

    def compute_log_evidence(self) -> float:
        """Return the log of the probability of the states times the density of the numbers."""

        def compute_log_joint(point_log_density: float) -> FloatArray:
            factors = self.list_log_factors(point_log_density)
            engine, evidence = self._attacher.attach_factors(self._evidence.discrete, factors)
            return engine.compute_log_joint((), evidence)

        try:
            return float(remove_point_masses(self._model, compute_log_joint)[0])
        except ImpossibleEvidence:
            return -np.inf

    def compute_joint(self, targets: Sequence[int]) -> FloatArray:
        """Return the posterior of the discrete `targets`, flattened in C order."""
        with self._open_query() as (engine, evidence):
            return engine.compute_joint(targets, evidence)

    def compute_discrete_marginals(self) -> list[FloatArray]:
        """Return the posterior of each variable of `HybridNetwork.discrete`."""
        with self._open_query() as (engine, evidence):
            marginals = engine.compute_marginals(evidence)
        return np.split(marginals, self._model.discrete.offsets[1:])[:-1]

    def find_map_states(self, targets: Sequence[int]) -> IntArray:
        """Return a state for each variable. Those of `targets` are jointly the most probable."""
        with self._open_query() as (engine, evidence):
            return engine.find_map_states(targets, evidence)

    def compute_mixtures(
        self, targets: Collection[int], marginals: Sequence[FloatArray] = ()
    ) -> dict[int, NormalMixture]:
        """Return the posterior of each continuous target. Known `marginals` save queries."""
        model, evidence = self._model, self._evidence
        names, values = model.names, evidence.values
        weights: dict[tuple[int, ...], FloatArray] = {
            (v,): marginal for v, marginal in enumerate(marginals)
        }
        groups = self._finder.group_targets([v for v in targets if v not in values])
        mixtures, unit_weight = {}, np.ones(1)
        for block, group in sorted(groups, key=lambda pair: -len(pair[0].discrete_parents)):
            scope, configurations = enumerate_configurations(model, block, evidence.discrete.hard)
            inputs = evidence.get_inputs(block)
            means, sds = compute_block_moments(model, block, configurations, inputs, group)
            if scope not in weights:
                weights[scope] = self.compute_joint(scope)
            for index, v in enumerate(group):
                mixtures[v] = NormalMixture(
                    names[v], weights[scope], means[:, index, 0], sds[:, index]
                )
        if not weights:
            self.compute_joint(())  # which raises if the evidence is impossible
        return mixtures | {
            v: NormalMixture(names[v], unit_weight, np.array([values[v]]), np.zeros(1))
            for v in targets
            if v in values
        }

    @cached_property
    def _finder(self) -> BlockFinder:
        return BlockFinder(self._model, self._evidence.values)

    @cached_property
    def _block_densities(self) -> list[ScopedDensities]:
        model, evidence, results = self._model, self._evidence, []
        for block in self._finder.list_evidence_blocks():
            scope, configurations = enumerate_configurations(model, block, evidence.discrete.hard)
            inputs = evidence.get_inputs(block)
            results.append((scope, compute_block_densities(model, block, configurations, inputs)))
        return results

    @cached_property
    def _query(self) -> DiscreteQuery:
        return self._attacher.attach_factors(self._evidence.discrete, self.list_log_factors())

    @contextmanager
    def _open_query(self) -> Iterator[DiscreteQuery]:
        """Yield the discrete query. If the evidence is impossible, the error names the user's."""
        query = self._query
        try:
            yield query
        except ImpossibleEvidence:
            raise self._evidence.build_impossible_error(self._model) from None
