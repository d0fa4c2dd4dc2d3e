"""The queries of a discrete network, by variable and state names."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.hyperparameters import validate_choice
from bayeskit._runtime.messages import Message
from bayeskit.distributions.distribution import Distribution
from bayeskit.inference.evidence import to_evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.methods import INFERENCE_METHODS, advise_other_methods, build_advised_error
from bayeskit.inference.noisy_elimination import create_exact_engine
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.labels import Label
from bayeskit.io.states import StateIndex
from bayeskit.networks.views import find_query_targets
lazy from bayeskit.inference.batch_queries import compute_log_joints, compute_row_log_probabilities
lazy from bayeskit.inference.observations import Observations, encode_observations
lazy from bayeskit.inference.sampling import NetworkSampler, estimate_posteriors
lazy from bayeskit.inference.soft_rows import (
    EvidenceRows,
    compute_soft_log_joints,
)
lazy from bayeskit.inference.state_columns import build_table_frame
lazy from bayeskit.networks.analysis.intervention import apply_intervention
lazy from bayeskit.networks.imputation import impute_frame


class DiscreteQueries:
    """What `Network` and `frame_queries` ask of a model. `HybridQueries` has the same methods."""

    def __init__(self, model: IndexedNetwork) -> None:
        self.discrete = model
        self.engine = create_exact_engine(model)

    def __reduce__(self) -> tuple[type, tuple[IndexedNetwork]]:
        return DiscreteQueries, (self.discrete,)

    @property
    def read_options(self) -> CellOptions:
        """The options for reading a stream of evidence rows."""
        return self.discrete.scan_options

    def find_discrete_variable(self, name: Any, feature: Message) -> int:
        """Return the index of the variable that `name` matches."""
        return self.discrete.find_variable(name)

    def query(
        self, variables: Any, given: Any, method: str, n: int | None, random_state: Any
    ) -> Distribution:
        """Return the posterior of one variable, or the joint posterior of a list."""
        model, engine = self.discrete, self.engine
        targets, name, states = find_query_targets(model, variables)
        evidence = to_evidence(model, given)
        if validate_choice("method", method, INFERENCE_METHODS) == "exact":
            try:
                return Distribution(name, states, engine.compute_joint(targets, evidence).tolist())
            except TooLarge as error:
                raise build_advised_error(error, engine, [targets], evidence, method) from None
        with advise_other_methods(engine, [targets], evidence, method):
            [(means, errors)] = estimate_posteriors(
                model, [targets], evidence, method, n, random_state
            )
        return Distribution(name, states, means.tolist(), errors.tolist())

    def compute_marginals(
        self, given: Any, method: str, n: int | None, random_state: Any
    ) -> dict[str, Distribution]:
        """Return the posterior of every variable."""
        model, engine, groups = self.discrete, self.engine, self._single_variable_groups
        evidence = to_evidence(model, given)
        if validate_choice("method", method, INFERENCE_METHODS) == "exact":
            try:
                posteriors = engine.compute_marginals(evidence).tolist()
            except TooLarge as error:
                raise build_advised_error(error, engine, groups, evidence, method) from None
            return {
                name: Distribution(name, states, posteriors[span])
                for name, states, span in self._state_spans
            }
        with advise_other_methods(engine, groups, evidence, method):
            estimates = estimate_posteriors(model, groups, evidence, method, n, random_state)
        return {
            name: Distribution(name, states, means.tolist(), errors.tolist())
            for (name, states, _), (means, errors) in zip(self._state_spans, estimates, strict=True)
        }

    def find_map_states(self, targets: list[int] | None, given: Any) -> dict[str, Label]:
        """Return the most probable joint state of `targets`, by default all that are unobserved."""
        model, evidence = self.discrete, to_evidence(self.discrete, given)
        if targets is None:
            targets = [v for v in range(len(model.names)) if v not in evidence.hard]
        states = self.engine.find_map_states(targets, evidence).tolist()
        return {model.names[v]: model.states[v].values[states[v]] for v in targets}

    def compute_log_evidence(self, given: Any) -> float:
        """Return log P(given)."""
        return self.engine.compute_log_evidence(to_evidence(self.discrete, given))

    def apply_intervention(self, assignments: Any) -> IndexedNetwork:
        """Return the network under do(assignments)."""
        return apply_intervention(self.discrete, assignments)

    def compute_row_log_joints(
        self, rows: EvidenceRows, target: int
    ) -> tuple[FloatArray, IntArray]:
        """Return log P(target, row) up to a row constant, and each row's index in that array."""
        _, variables, states = encode_observations(self.discrete, rows.table, without=target)
        if rows.soft_evidence:
            log_joints = compute_soft_log_joints(
                self.engine, variables, states, rows.soft_evidence, (target,)
            )
            return log_joints, np.arange(len(states))
        observations = Observations.from_rows(variables, states)
        log_joints = compute_log_joints(self.engine, observations, (target,), proportional=True)
        return log_joints, observations.codes

    def compute_row_log_likelihoods(self, rows: EvidenceRows) -> FloatArray:
        """Return each log P(row)."""
        engine, soft_evidence = self.engine, rows.soft_evidence
        _, variables, states = encode_observations(self.discrete, rows.table)
        if soft_evidence:
            return compute_soft_log_joints(engine, variables, states, soft_evidence, ())[:, 0]
        return compute_row_log_probabilities(engine, variables, states)

    def impute_frame(self, frame: Any, n_jobs: int | None) -> Any:
        """Return a copy of `frame` without missing values."""
        return impute_frame(self.engine, frame, n_jobs)

    def build_table_frame(self, variable: int) -> pl.DataFrame:
        """Return the table of `variable` as a frame."""
        return build_table_frame(self.discrete, variable)

    def sample_frame(self, n: int, given: Any, random_state: Any) -> pl.DataFrame:
        """Return `n` independent rows from the posterior."""
        return self._sampler.sample_frame(n, to_evidence(self.discrete, given), random_state)

    @cached_property
    def _sampler(self) -> NetworkSampler:
        return NetworkSampler(self.discrete)

    @cached_property
    def _single_variable_groups(self) -> list[list[int]]:
        return [[v] for v in range(len(self.discrete.names))]

    @cached_property
    def _state_spans(self) -> list[tuple[str, StateIndex, slice]]:
        """Each variable's name, its states, and their slice among the states of all variables."""
        model = self.discrete
        spans = itertools.starmap(slice, itertools.pairwise(model.offsets.tolist()))
        return list(zip(model.names, model.states, spans, strict=True))
