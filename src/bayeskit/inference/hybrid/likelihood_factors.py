"""The densities of continuous evidence, as factors in the elimination of the discrete variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.distributions.conditional_tables import FamilyLayout
from bayeskit.inference.decomposition import GROUPED_LINK_ROWS
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.factors import Factor
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.noisy_elimination import ExactEngine, NoisyElimination, create_exact_engine
from bayeskit.inference.variable_elimination import VariableElimination
from bayeskit.io.states import StateIndex
from bayeskit.stats.smoothing import compute_log

POINT_MASS_LOG_DENSITY = 1e6
"""A finite substitute for the log density of a point mass at its own value, which is infinite."""

_INDICATOR_STATES = StateIndex((True, False))
_MAX_CACHED_ENGINES = 16


def remove_point_masses(
    model: HybridNetwork, compute_log_evidence: Callable[[float], FloatArray]
) -> FloatArray:
    """Return the log evidence without the point masses' log density, in which it is linear."""
    if not model.deterministic_variables:
        return compute_log_evidence(0.0)
    once = compute_log_evidence(POINT_MASS_LOG_DENSITY)
    twice = compute_log_evidence(2 * POINT_MASS_LOG_DENSITY)
    return np.subtract(2 * once, twice, out=once, where=np.isfinite(once))


@dataclass(frozen=True, eq=False)
class _IndicatorNetwork(IndexedNetwork):
    """A network whose logs stay exact where its entries underflow."""

    exact_log_entries: FloatArray = field(kw_only=True)

    @property
    def log_entries(self) -> FloatArray:
        return self.exact_log_entries


class DiscreteQuery(NamedTuple):
    """An engine and evidence that give the posterior of the discrete variables."""

    engine: ExactEngine
    evidence: Evidence


class FactorAttacher:
    """Attaches each factor to `model` as an observed child of its scope (Pearl, 1988)."""

    def __init__(self, model: IndexedNetwork) -> None:
        self.engine = create_exact_engine(model)
        self._get_template = lru_cache(_MAX_CACHED_ENGINES)(self._build_template)

    def attach_factors(self, evidence: Evidence, log_factors: Sequence[Factor]) -> DiscreteQuery:
        """Return the query under `evidence` and `log_factors`, of which none is all -inf."""
        maxima = [float(factor.values.max()) for factor in log_factors]
        evidence = evidence._replace(log_scale=evidence.log_scale + sum(maxima))
        log_tables = {
            index: (factor.values - maximum).ravel()
            for index, (factor, maximum) in enumerate(zip(log_factors, maxima, strict=True))
            if factor.scope
        }
        if not log_tables:
            return DiscreteQuery(self.engine, evidence)
        template = self._get_template(tuple(log_factors[index].scope for index in log_tables))
        model, log_likelihoods = template.model, np.concatenate([*log_tables.values()])
        likelihoods, start = np.exp(log_likelihoods), -2 * len(log_likelihoods)
        entries, log_entries = model.entries.copy(), model.log_entries.copy()
        entries[start::2], entries[start + 1 :: 2] = likelihoods, 1 - likelihoods
        log_entries[start::2] = log_likelihoods
        log_entries[start + 1 :: 2] = compute_log(1 - likelihoods)
        network = _IndicatorNetwork(
            model.names, model.states, model.families, entries, exact_log_entries=log_entries
        )
        indicators = range(len(model.names) - len(log_tables), len(model.names))
        evidence = evidence._replace(hard=evidence.hard | dict.fromkeys(indicators, 0))
        return DiscreteQuery(template.replace_tables(network), evidence)

    def _build_template(self, scopes: tuple[tuple[int, ...], ...]) -> VariableElimination:
        """Return the engine of the network with indicators of `scopes`, whose tables are 0."""
        engine = self.engine
        if isinstance(engine, NoisyElimination):
            engine = engine.get_tabular_engine(GROUPED_LINK_ROWS)
        model = engine.model
        families = FamilyLayout(
            np.append(model.sizes, [2] * len(scopes)), [*model.parents, *scopes]
        )
        network = IndexedNetwork(
            (*model.names, *(model.names[scope[0]] for scope in scopes)),
            (*model.states, *[_INDICATOR_STATES] * len(scopes)),
            families,
            np.pad(model.entries, (0, families.starts[-1] - len(model.entries))),
        )
        return VariableElimination(network)
