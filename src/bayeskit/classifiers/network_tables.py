"""The conditional distribution of a network classifier, and its worked steps."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.classifiers.network_components import ComponentEnumerator
from bayeskit.data.encoder import EncodedBatch
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs, Contributions
from bayeskit.distributions.likelihoods import Factor, sum_factors
from bayeskit.distributions.masking import EffectFormulas, attribute_by_masking
from bayeskit.explain.encoded_row import EncodedRow
from bayeskit.explain.family_terms import (
    CLASS_NODE,
    EXPECTED_COUNTS_RULE,
    FamilyTable,
    build_family_terms,
)
from bayeskit.explain.likelihoods import derive_likelihood, describe_smoothing
from bayeskit.explain.terms import Derivation
from bayeskit.graph.dag import Parents
from bayeskit.inference.batch_queries import compute_log_joints
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.noisy_elimination import ExactEngine
from bayeskit.inference.observations import Observations, to_local_states
from bayeskit.inference.variable_elimination import PLANNING_COST
from bayeskit.networks.network import Network
from bayeskit.stats.smoothing import compute_log
from bayeskit.stats.sufficient_statistics import SufficientStatistics


@dataclass(frozen=True, eq=False)
class NetworkTables(ConditionalDistribution):
    """P(x | c) in a Bayesian network whose variables are the class and then `columns`.

    Attributes
    ----------
    network : Network
    parent_indices : list of list of int
        The parents of each variable. Variable 0 is the class, and may itself have parents.
    is_incomplete : ndarray of shape (variables,)
        Whether a variable had missing values in training.
    alpha : float
    summary : SufficientStatistics
        The graph and the counts that gave the network, without any rows.
    """

    network: Network
    parent_indices: Parents
    is_incomplete: BoolArray
    alpha: float
    summary: SufficientStatistics = field(repr=False)

    @property
    def parents(self) -> dict[Any, list[Any]]:
        """The parents of each column other than the class, by name."""
        names = self.names
        return {
            name: [names[parent - 1] for parent in parents if parent]
            for name, parents in zip(names, self.parent_indices[1:], strict=True)
        }

    @cached_property
    def positions(self) -> IntArray:
        """The position of each of `columns` among the discrete, then the numeric columns."""
        features = np.append(self.schema.discrete, self.schema.numeric)
        order = features.argsort()
        return order[np.searchsorted(features[order], self.columns)]

    @cached_property
    def class_probabilities(self) -> FloatArray:
        """The network's P(c), which is divided out so that another prior can take its place."""
        class_variable = next(iter(self.network.states))
        return np.array(list(self.network.query(class_variable).values()))

    def read_states(self, batch: EncodedBatch) -> IntArray:
        """Return the states of `columns` as (rows, columns). An observed number has state 0."""
        is_missing = np.isnan(self._mask_unseen_numbers(batch))
        number_states = np.where(is_missing, np.int32(UNOBSERVED), np.int32(0))
        states = to_local_states(batch.state_indices, self.schema)
        return np.hstack([states, number_states])[:, self.positions]

    def read_numbers(self, batch: EncodedBatch) -> dict[int, FloatArray]:
        """Return the column of each continuous variable, with NaN for a missing value."""
        positions = self.positions - len(self.schema.discrete)
        numbers = self._mask_unseen_numbers(batch)
        return {v: numbers[:, positions[v - 1]] for v in self.network.model.gaussians}

    def read_variables(self, batch: EncodedBatch) -> tuple[IntArray, FloatArray]:
        """Return the states and the numbers that `enumerator` takes, with the first class."""
        rows = np.insert(self.read_states(batch), 0, 0, axis=1)
        numbers = np.zeros(rows.shape)
        for variable, column in self.read_numbers(batch).items():
            numbers[:, variable] = column
        return rows, numbers

    @cached_property
    def enumerator(self) -> ComponentEnumerator:
        """The inference engine for rows whose missing values form small components."""
        return ComponentEnumerator(self.network.model)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's mean log-likelihood ratio, alone and given all the others."""
        score = partial(sum_factors, self.factors, class_count=pairs.class_count)
        return [attribute_by_masking(score, self.schema, self.columns, batch, pairs, self._effects)]

    def _mask_unseen_numbers(self, batch: EncodedBatch) -> FloatArray:
        return batch.numbers

    @cached_property
    def _effects(self) -> EffectFormulas:
        return NetworkEffects(self, self.network.variable_elimination)

    def _compile_factors(self) -> list[Factor]:
        return [_NetworkFactor(self)]


class _NetworkFactor:
    def __init__(self, tables: NetworkTables) -> None:
        self.tables = tables

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        tables, prior = self.tables, self.tables.class_probabilities
        states = tables.read_states(batch)
        if not states.size:
            return
        observations = Observations.from_rows(1 + np.arange(len(tables.columns)), states)
        with np.errstate(all="ignore"):  # NaN marks an impossible class
            joints = compute_log_joints(tables.network.variable_elimination, observations, (0,))
            logs = np.fmax(joints - np.log(prior), -np.inf)
        unpack_vectors(scores, len(prior))[...] += logs[observations.codes]


class NetworkEffects:
    """The `EffectFormulas` of a network. `engine` is that of its discrete variables."""

    def __init__(self, tables: NetworkTables, engine: ExactEngine) -> None:
        self.tables = tables
        self.offsets, prior = engine.model.offsets[1:-1], tables.class_probabilities
        marginals = np.full((len(prior), engine.model.offsets[-1]), np.nan)
        # In a dense graph, one query for each variable costs less, since it reads only ancestors.
        max_cost = PLANNING_COST * len(engine.model.names) ** 2
        with suppress(TooLarge):
            for c in np.flatnonzero(prior).tolist():
                if engine.estimate_marginals_cost(evidence := Evidence({0: c}, {})) <= max_cost:
                    marginals[c] = engine.compute_marginals(evidence)
        self.marginal_logs = compute_log(marginals)

    def compute_first_effects(self, batch: EncodedBatch, pairs: ClassPairs) -> FloatArray:
        """Return the log ratio of P(state | class), which is meaningless for a number."""
        indices = self.tables.read_states(batch) + self.offsets
        return self._expand_columns(batch, pairs.subtract_entries(self.marginal_logs, indices))

    def compute_last_effects(self, batch: EncodedBatch, pairs: ClassPairs) -> FloatArray:
        """Return the log ratio of p(value | class, the other observed values)."""
        (rows, numbers), logs = self.tables.read_variables(batch), []
        for classes in (pairs.first, pairs.second):
            rows[:, 0] = classes
            logs.append(self.tables.enumerator.compute_log_conditionals(rows, numbers))
        return self._expand_columns(batch, logs[0] - logs[1])

    def _expand_columns(self, batch: EncodedBatch, effects: FloatArray) -> FloatArray:
        expanded = np.zeros((len(effects), batch.state_indices.shape[1] + batch.numbers.shape[1]))
        expanded[:, self.tables.positions] = effects
        return expanded


@derive_likelihood.register
def derive_discrete_families(tables: NetworkTables, row: EncodedRow) -> Derivation:
    """Return the factors of P(c, the observed states)."""
    variables = [CLASS_NODE, *tables.positions.tolist()]
    counts = list((tables.network.counts or {}).values())
    continuous = tables.network.model.gaussians
    families = [
        FamilyTable(tuple(variables[index] for index in (*parents, child)), counts[child])
        for child, parents in enumerate(tables.parent_indices)
        if child not in continuous
    ]
    prior = tables.class_probabilities
    rules = [describe_smoothing(tables.alpha, has_parents=True)]
    has_missing_parent = any(
        tables.is_incomplete[list(parents)].any() for parents in tables.parent_indices
    )
    if has_missing_parent and any((table % 1).any() for table in counts):
        rules.append(EXPECTED_COUNTS_RULE)
    terms = build_family_terms(row, families, tables.alpha, len(prior))
    return Derivation(terms, rules, included_prior=prior)
