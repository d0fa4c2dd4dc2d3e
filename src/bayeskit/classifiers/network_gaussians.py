"""A network classifier's continuous columns: their likelihood and its worked steps."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
lazy from scipy.special import log_softmax

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.parallel import BLOCK_CELLS
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.classifiers.network_tables import (
    NetworkEffects,
    NetworkTables,
    derive_discrete_families,
)
from bayeskit.data.encoder import EncodedBatch
from bayeskit.derivation.notation import (
    build_formula,
    exponentiate_log,
    join_pieces,
    translate_message,
)
from bayeskit.distributions.conditional import IntegrationGrid
from bayeskit.distributions.contributions import ClassPairs
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.masking import EffectFormulas
from bayeskit.distributions.normal_mixture import NormalMixture
from bayeskit.explain.encoded_row import EncodedRow
from bayeskit.explain.likelihoods import derive_likelihood
from bayeskit.explain.terms import Derivation, Terms, build_value_term
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.hybrid.batch_queries import RowQueries
from bayeskit.inference.hybrid.evidence import HybridEvidence
from bayeskit.inference.hybrid.exact import ExactPosterior
from bayeskit.inference.hybrid.likelihood_factors import FactorAttacher
from bayeskit.inference.hybrid.model import GaussianFamily, HybridNetwork
from bayeskit.inference.hybrid.rows import HybridRows
from bayeskit.inference.observations import factorize_rows, to_local_states

_REGRESSION_RULE = translate_message(
    "Numbers: the normal density {}, whose mean is linear in the column's numeric parents. Each "
    "class, with each state of the other parents, has its own line and variance.",
    build_formula("N(x; μ, σ²)"),
)
_MARGINAL_LABEL = translate_message("the numbers whose parents are missing, with those summed out")


@dataclass(frozen=True, eq=False)
class GaussianNetworkTables(NetworkTables):
    """p(x | c) in a conditional linear Gaussian network.

    Attributes
    ----------
    means, variances : ndarray of shape (classes, numeric columns of the schema)
        Those of each column alone.
    """

    means: FloatArray
    variances: FloatArray

    @override
    def build_grid(self, index: int) -> IntegrationGrid:
        position = self.positions[index] - len(self.schema.discrete)
        return IntegrationGrid.from_normals(self.means[:, position], self.variances[:, position])

    @cached_property
    def model(self) -> HybridNetwork:
        """The network by index."""
        assert isinstance(self.network.model, HybridNetwork)
        return self.network.model

    def encode_rows(self, batch: EncodedBatch) -> HybridRows:
        """Return the rows of `batch` as evidence on the variables other than the class."""
        discrete = np.flatnonzero(np.isin(self.columns, self.schema.discrete))
        states = to_local_states(batch.state_indices, self.schema)[:, self.positions[discrete]]
        return HybridRows(1 + discrete, states, self.read_numbers(batch), [])

    def compute_log_joints(self, batch: EncodedBatch) -> FloatArray:
        """Return log p(c, row), as (rows, classes).

        `RowQueries` has a large cost for each pattern of missing numbers and of their discrete
        parents, and a small one for each row. So it gets the frequent patterns, and the rows with
        large components.
        """
        rows, numbers = self.read_variables(batch)
        is_missing = rows[:, [*self.model.gaussians, *self.model.switches]] == UNOBSERVED
        patterns, _ = factorize_rows(is_missing)
        logs = self.enumerator.compute_log_joints(rows, numbers, np.bincount(patterns)[patterns])
        if len(remaining := np.flatnonzero(np.isnan(logs).any(axis=1))):
            logs[remaining] = self._query_log_joints(self.encode_rows(batch).take_rows(remaining))
        return logs

    def _query_log_joints(self, rows: HybridRows) -> FloatArray:
        queries = RowQueries(self.model, self._attacher, rows)
        with np.errstate(all="ignore"):  # NaN marks an impossible row
            log_posteriors = log_softmax(queries.compute_log_posteriors(0), axis=1)
            return np.fmax(log_posteriors + queries.compute_log_likelihoods()[:, None], -np.inf)

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add log p(row | c) to `scores`, as a `Factor` does."""
        prior = self.class_probabilities
        with np.errstate(all="ignore"):  # NaN marks an impossible class
            logs = np.fmax(self.compute_log_joints(batch) - np.log(prior), -np.inf)
        unpack_vectors(scores, len(prior))[...] += logs

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _CACHED_ATTRIBUTES}

    @cached_property
    def _attacher(self) -> FactorAttacher:
        return FactorAttacher(self.model.discrete)

    @cached_property
    def _effects(self) -> EffectFormulas:
        return _GaussianNetworkEffects(self, self._attacher)

    @override
    def _mask_unseen_numbers(self, batch: EncodedBatch) -> FloatArray:
        """Read a new value of a constant column as missing, like an unseen label.

        Its log density is the same in each class, and so large that it would absorb other terms.
        """
        is_constant = ~self.variances.any(axis=0)
        if not is_constant.any():
            return batch.numbers
        return np.where(is_constant & (batch.numbers != self.means[0]), np.nan, batch.numbers)

    @override
    def _compile_factors(self) -> list[Factor]:
        return [self]


_CACHED_ATTRIBUTES = ("_attacher", "_effects", "enumerator", "model", "factors")


class _GaussianNetworkEffects(NetworkEffects):
    """Adds the first effects of numbers, whose density in each class is a normal mixture."""

    def __init__(self, tables: GaussianNetworkTables, attacher: FactorAttacher) -> None:
        super().__init__(tables, attacher.engine)
        self.mixtures: dict[int, dict[int, NormalMixture]] = {}
        """By class and variable. A class is absent if it is impossible, or after `TooLarge`."""
        with suppress(TooLarge):
            for c in np.flatnonzero(tables.class_probabilities).tolist():
                evidence = HybridEvidence(Evidence({0: c}, {}), {})
                posterior = ExactPosterior(tables.model, attacher, evidence)
                self.mixtures[c] = posterior.compute_mixtures(tables.model.gaussians)

    @override
    def compute_first_effects(self, batch: EncodedBatch, pairs: ClassPairs) -> FloatArray:
        effects = super().compute_first_effects(batch, pairs)
        rows = {c: np.flatnonzero((pairs.first == c) | (pairs.second == c)) for c in self.mixtures}
        logs = np.full((len(effects), pairs.class_count), np.nan)
        for v, numbers in self.tables.read_numbers(batch).items():
            for c, mixtures in self.mixtures.items():
                logs[rows[c], c] = _compute_mixture_logs(mixtures[v], numbers[rows[c]])
            effects[:, self.tables.positions[v - 1]] = pairs.subtract_scores(logs)
        return effects


@np.errstate(over="ignore")
def _compute_mixture_logs(mixture: NormalMixture, numbers: FloatArray) -> FloatArray:
    """Return the log density of each of `numbers`, plus ½·log 2π."""
    log_scales = np.log(mixture.weights) - np.log(mixture.sds)
    logs, step = np.empty(len(numbers)), 1 + BLOCK_CELLS // len(log_scales)
    for start in range(0, len(numbers), step):
        z_scores = (numbers[start : start + step, None] - mixture.means) / mixture.sds
        logs[start : start + step] = np.logaddexp.reduce(log_scales - z_scores**2 / 2, axis=1)
    return logs


@derive_likelihood.register
def _derive_gaussian_network(tables: GaussianNetworkTables, row: EncodedRow) -> Derivation:
    """Add a density for each observed family, and one factor for all other observed numbers."""
    derivation, rows = derive_discrete_families(tables, row), tables.encode_rows(row.batch)
    evidence, class_count = rows.get_evidence(0), len(tables.class_probabilities)
    states = evidence.discrete.hard | {0: np.arange(class_count)}
    observed = {
        v: family
        for v, family in sorted(tables.model.families.items())
        if {v, *tables.parent_indices[v]} <= {*states, *evidence.values}
    }
    terms = [
        _build_density_term(tables, row, v, family, states | evidence.values)
        for v, family in observed.items()
    ]
    derivation = derivation._replace(
        terms=[*derivation.terms, *terms], rules=[*derivation.rules, _REGRESSION_RULE]
    )
    if len(observed) == len(evidence.values):
        return derivation
    [log_joint] = tables.compute_log_joints(row.batch)
    with np.errstate(invalid="ignore"):
        logs = np.where(np.isfinite(log_joint), log_joint - derivation.compute_log_joint(), 0)
    return derivation._replace(terms=[*derivation.terms, build_value_term(logs, _MARGINAL_LABEL)])


def _build_density_term(
    tables: GaussianNetworkTables,
    row: EncodedRow,
    variable: int,
    family: GaussianFamily,
    values: Mapping[int, Any],
) -> Terms:
    intercepts, slopes, deviations = family.select_parameters(values)
    means = intercepts + slopes @ np.array([values[u] for u in family.continuous_parents])
    means, variances, _ = np.broadcast_arrays(means, deviations**2, tables.class_probabilities)
    value = values[variable]
    logs = -(np.log(2 * np.pi * variances) + (value - means) ** 2 / variances) / 2

    def format_variable(v: int) -> Any:
        if not v:
            return build_formula("c")
        if v not in tables.model.gaussians:
            return row.format_event(int(tables.positions[v - 1]))
        column = int(tables.columns[v - 1])
        return build_formula("{} = {}", row.format_name(column), row.values[column])

    def format_event(_: int) -> Any:
        child, *parents = map(format_variable, (variable, *sorted(tables.parent_indices[variable])))
        if not parents:
            return build_formula("p({})", child)
        return build_formula("p({} | {})", child, join_pieces(", ", parents))

    def format_arithmetic(_: int, c: int) -> Any:
        density = exponentiate_log(logs[c])
        return build_formula("N({}; {}, {}) = {}", value, means[c], variances[c], density)

    return Terms(logs[None], [int(tables.columns[variable - 1])], format_event, format_arithmetic)
