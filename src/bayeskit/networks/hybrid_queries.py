"""The queries of a network with continuous variables, by variable and state names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import (
    BayeskitError,
    ImpossibleEvidence,
    InputError,
    TooLarge,
    format_value,
)
from bayeskit._runtime.hyperparameters import validate_choice, validate_integer
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.parallel import limit_threads
from bayeskit._runtime.random_state import spawn_generator, to_seed
from bayeskit.distributions.distribution import Distribution
from bayeskit.distributions.normal_mixture import NormalMixture
from bayeskit.inference.hybrid.batch_queries import RowQueries
from bayeskit.inference.hybrid.evidence import HybridEvidence, to_hybrid_evidence
from bayeskit.inference.hybrid.exact import ExactPosterior
from bayeskit.inference.hybrid.likelihood_factors import FactorAttacher
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.hybrid.rows import encode_hybrid_rows
from bayeskit.inference.hybrid.sampling import draw_numbers
from bayeskit.inference.hybrid.weighting import WeightedPosterior
from bayeskit.inference.methods import INFERENCE_METHODS
from bayeskit.inference.observations import check_array_memory
from bayeskit.inference.sampling import NetworkSampler
from bayeskit.inference.sampling_estimates import MIN_EFFECTIVE_SIZE, warn_of_low_effective_size
from bayeskit.inference.soft_rows import EvidenceRows
from bayeskit.inference.state_columns import build_joint_state_frame, build_table_frame
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.labels import Label
from bayeskit.networks.analysis.intervention import apply_hybrid_intervention
from bayeskit.networks.hybrid_imputation import impute_hybrid_frame
from bayeskit.networks.views import find_query_targets

_DEFAULT_SAMPLE_COUNT, _PILOT_SAMPLE_COUNT = 20_000, 2_000


class HybridQueries:
    """What `Network` and `frame_queries` ask of a model. `DiscreteQueries` is its counterpart."""

    def __init__(self, model: HybridNetwork) -> None:
        self.discrete = model.discrete
        self._model = model
        self._attacher = FactorAttacher(model.discrete)

    def __reduce__(self) -> tuple[type, tuple[HybridNetwork]]:
        return HybridQueries, (self._model,)

    @property
    def read_options(self) -> CellOptions:
        """The options for reading a stream of evidence rows."""
        return self.discrete.scan_options

    def find_discrete_variable(self, name: Any, feature: Message) -> int:
        """Return the index of a variable. If it is continuous, the error names `feature`."""
        variable = self.discrete.find_variable(name)
        self._check_discrete([variable], feature)
        return variable

    def query(
        self, variables: Any, given: Any, method: str, n: int | None, random_state: Any
    ) -> Distribution | NormalMixture:
        """Return the posterior of one variable, or the joint posterior of discrete ones."""
        targets, name, states = find_query_targets(self.discrete, variables)
        if len(targets) > 1:
            self._check_discrete(targets, "a joint query")
        evidence = to_hybrid_evidence(self._model, given)
        is_continuous = targets[0] in self._model.gaussians
        if self._is_exact(method):
            with self._open_exact_posterior(evidence, targets) as posterior:
                if is_continuous:
                    return posterior.compute_mixtures(targets)[targets[0]]
                return Distribution(name, states, posterior.compute_joint(targets).tolist())
        weighted = self._draw_weighted_samples(evidence, n, random_state)
        if is_continuous:
            return weighted.estimate_mixtures(targets)[targets[0]]
        means, errors = weighted.estimate_joint(targets)
        return Distribution(name, states, means.tolist(), errors.tolist())

    def compute_marginals(
        self, given: Any, method: str, n: int | None, random_state: Any
    ) -> dict[str, Distribution | NormalMixture]:
        """Return the posterior of every variable."""
        model, evidence = self._model, to_hybrid_evidence(self._model, given)
        variables = [v for v in range(len(model.names)) if v not in model.gaussians]
        estimates: dict[int, Sequence[FloatArray]]
        if self._is_exact(method):
            with self._open_exact_posterior(evidence, [*model.gaussians]) as posterior:
                marginals = posterior.compute_discrete_marginals()
                mixtures = posterior.compute_mixtures(model.gaussians, marginals)
            estimates = {v: [marginals[v]] for v in variables}
        else:
            weighted = self._draw_weighted_samples(evidence, n, random_state)
            mixtures = weighted.estimate_mixtures(model.gaussians)
            estimates = {v: weighted.estimate_joint([v]) for v in variables}
        return {
            name: mixtures[v]
            if v in mixtures
            else Distribution(name, self.discrete.states[v], *map(np.ndarray.tolist, estimates[v]))
            for v, name in enumerate(model.names)
        }

    def find_map_states(self, targets: list[int] | None, given: Any) -> dict[str, Label]:
        """Return the most probable joint state of `targets`, by default all that are unobserved."""
        model, evidence = self.discrete, to_hybrid_evidence(self._model, given)
        feature = "mpe" if targets is None else "map"
        if targets is None:
            observed = evidence.discrete.hard.keys() | evidence.values.keys()
            targets = [v for v in range(len(model.names)) if v not in observed]
        self._check_discrete(targets, feature, "Pass the discrete variables alone to map")
        states = self._create_posterior(evidence).find_map_states(targets).tolist()
        return {model.names[v]: model.states[v].values[states[v]] for v in targets}

    def compute_log_evidence(self, given: Any) -> float:
        """Return the log of the probability of the states times the density of the numbers."""
        return self._create_posterior(to_hybrid_evidence(self._model, given)).compute_log_evidence()

    def apply_intervention(self, assignments: Any) -> HybridNetwork:
        """Return the network under do(assignments)."""
        return apply_hybrid_intervention(self._model, assignments)

    def compute_row_log_joints(
        self, rows: EvidenceRows, target: int
    ) -> tuple[FloatArray, IntArray]:
        """Return log P(target, row) up to a row constant, and each row's index in that array."""
        log_joints = self._create_row_queries(rows, target).compute_log_posteriors(target)
        return log_joints, np.arange(len(log_joints))

    def compute_row_means(self, rows: EvidenceRows, target: int) -> FloatArray:
        """Return each E[target | row], or NaN for an impossible row."""
        return self._create_row_queries(rows, target).compute_means(target)

    def compute_row_log_likelihoods(self, rows: EvidenceRows) -> FloatArray:
        """Return each row's log evidence."""
        return self._create_row_queries(rows).compute_log_likelihoods()

    def impute_frame(self, frame: Any, n_jobs: int | None) -> Any:
        """Return a copy of `frame` without missing values."""
        with limit_threads(n_jobs):
            return impute_hybrid_frame(self._model, self._attacher, frame)

    def build_table_frame(self, variable: int) -> pl.DataFrame:
        """Return the table or the parameters of `variable`, by its discrete parents' states."""
        if (family := self._model.families.get(variable)) is None:
            return build_table_frame(self.discrete, variable)
        names, parents = self._model.names, family.discrete_parents
        columns = [("intercept", family.intercepts)]
        for index, parent in enumerate(family.continuous_parents):
            columns.append((f"coefficient({names[parent]})", family.coefficients[..., index]))
        columns.append(("variance", family.variances))
        check_array_memory(family.variances.size, len(parents) + len(columns), "column", 8)
        return build_joint_state_frame(self.discrete, parents, columns)

    def sample_frame(self, n: int, given: Any, random_state: Any) -> pl.DataFrame:
        """Return `n` independent rows from the posterior."""
        model, sampler, seed = self._model, self._sampler, to_seed(random_state)
        evidence = to_hybrid_evidence(model, given)
        row_count = sampler.validate_row_count(n, 3 * len(model.gaussians))
        factors = [
            each for each in self._create_posterior(evidence).list_log_factors() if each.scope
        ]
        try:
            states = sampler.draw_states(row_count, evidence.discrete, seed, factors)
        except ImpossibleEvidence:
            raise evidence.build_impossible_error(model) from None
        generator = spawn_generator(seed, 0, 0, 0)  # a key that no discrete sampler uses
        return sampler.build_frame(states, draw_numbers(model, evidence, states, generator))

    @cached_property
    def _sampler(self) -> NetworkSampler:
        return NetworkSampler(self.discrete)

    def _check_discrete(
        self,
        variables: Sequence[int],
        feature: Message,
        advice: Message = "Query or predict it alone",
    ) -> None:
        if continuous := [v for v in variables if v in self._model.gaussians]:
            name = format_value(self._model.names[continuous[0]])
            raise InputError(
                t"{localize_text(feature)} needs discrete variables, and {name} is continuous. "
                t"{localize_text(advice)}"
            )

    def _is_exact(self, method: str) -> bool:
        if validate_choice("method", method, INFERENCE_METHODS) == "gibbs":
            raise self._model.build_unsupported_error("method='gibbs'")
        return method == "exact"

    def _create_row_queries(self, rows: EvidenceRows, target: int | None = None) -> RowQueries:
        encoded = encode_hybrid_rows(self._model, rows, target)
        return RowQueries(self._model, self._attacher, encoded)

    def _create_posterior(self, evidence: HybridEvidence) -> ExactPosterior:
        return ExactPosterior(self._model, self._attacher, evidence)

    @contextmanager
    def _open_exact_posterior(
        self, evidence: HybridEvidence, targets: Sequence[int]
    ) -> Iterator[ExactPosterior]:
        """Yield the posterior. `TooLarge` names likelihood weighting if a pilot run converges."""
        try:
            yield self._create_posterior(evidence)
        except TooLarge as error:
            advice: Message = ""
            with suppress(BayeskitError):
                pilot = WeightedPosterior(self._model, evidence, _PILOT_SAMPLE_COUNT, 0)
                pilot.estimate_mixtures([v for v in targets if v in self._model.gaussians])
                expected_size = pilot.effective_size * _DEFAULT_SAMPLE_COUNT / _PILOT_SAMPLE_COUNT
                if expected_size >= 2 * MIN_EFFECTIVE_SIZE:
                    advice = t". A query can use method='weighting' for this evidence"
            raise TooLarge(t"{error}{advice}") from None

    def _draw_weighted_samples(
        self, evidence: HybridEvidence, n: int | None, random_state: Any
    ) -> WeightedPosterior:
        sample_count = _DEFAULT_SAMPLE_COUNT if n is None else validate_integer("n", n, 1)
        weighted = WeightedPosterior(self._model, evidence, sample_count, to_seed(random_state))
        if weighted.effective_size < MIN_EFFECTIVE_SIZE and not weighted.is_independent:
            warn_of_low_effective_size(
                "likelihood weighting", weighted.effective_size, sample_count
            )
        return weighted
