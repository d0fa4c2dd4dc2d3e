"""Runs of EM for a Gaussian mixture, from random, given or previous parameters."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Any, Self, override
from weakref import WeakKeyDictionary

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import format_count
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.progress import suppress_progress
from bayeskit._runtime.random_state import to_legacy_generator
from bayeskit.data.streams.batch_cache import BatchCache
from bayeskit.mixtures.comparison import sum_entropies
from bayeskit.mixtures.gaussian.components import (
    MATRIX_TYPES,
    GaussianComponents,
    check_covariance_memory,
)
from bayeskit.mixtures.gaussian.covariance_floor import MARGIN_ROUNDING_ERROR
from bayeskit.mixtures.gaussian.dataset import NumericChunk, WeightedDataset
from bayeskit.mixtures.gaussian.degeneracy import is_collapsing
from bayeskit.mixtures.gaussian.em_steps import (
    GaussianEMSteps,
    SingularCovarianceError,
    validate_log_likelihood,
)
from bayeskit.mixtures.gaussian.expectation import ExpectedStatistics
from bayeskit.mixtures.gaussian.initialization import Initializer, parse_initial_parameters
from bayeskit.mixtures.gaussian.likelihood import has_narrow_component, map_posteriors, score_chunk
from bayeskit.mixtures.model_selection import MixtureFitter
from bayeskit.mixtures.scoring import Posterior, sum_log_likelihoods
from bayeskit.mixtures.stopping_rule import StoppingRule
from bayeskit.stats.em import EM, OBJECTIVE_TOLERANCE, EMResult

_RESTART_TOL = 1e-3
_RESTART_MAX_ITER = 100

type GaussianFit = EMResult[GaussianComponents, ExpectedStatistics]


@dataclass(frozen=True)
class GaussianFitter(MixtureFitter[GaussianComponents, ExpectedStatistics]):
    """Fits Gaussian components to `dataset`."""

    dataset: WeightedDataset
    settings: Mapping[str, Any]
    """The hyperparameters of `GaussianMixture`."""
    warm_components: GaussianComponents | None = None
    """The parameters of a previous fit, which replace all initialisation."""
    _entropy_sums: WeakKeyDictionary[GaussianComponents, float] = field(
        default_factory=WeakKeyDictionary, init=False
    )
    """Recorded by the last pass of each run."""

    map_posteriors = staticmethod(map_posteriors)

    @property
    @override
    def chunks(self) -> BatchCache[NumericChunk]:
        return self.dataset.chunks

    @property
    @override
    def row_count(self) -> int:
        return self.dataset.row_count

    @property
    @override
    def total_weight(self) -> float:
        return self.dataset.total_weight

    @property
    def uses_default_initialization(self) -> bool:
        """Whether the user chose no initialisation. Any other leads to its own local optimum."""
        return (
            not self._has_initial_means
            and self.settings["weights_init"] is None
            and self.settings["precisions_init"] is None
            and self.settings["init_params"] == "kmeans"
        )

    @override
    def create_sample_fitter(self) -> Self:
        if self._has_initial_means:
            return self
        return replace(self, dataset=self.dataset.draw_sample())

    @override
    def run_restarts(self, component_count: int) -> GaussianFit:
        settings, column_count = self.settings, self.dataset.column_count
        check_covariance_memory(settings["covariance_type"], component_count, column_count)
        fixed_parameters = parse_initial_parameters(settings, component_count, column_count)
        if self.warm_components:
            return self.run_em(self.warm_components)
        initializer = Initializer(
            replace(self._create_steps(), can_relax_floor=False),
            component_count,
            settings["init_params"],
            fixed_parameters,
            to_legacy_generator(settings["random_state"]),
        )
        em = self._create_em()
        if self._has_initial_means:
            em = replace(em, n_init=1)
        return self._run_from_initializer(em, initializer.draw_components)

    @override
    def run_em(
        self, initial_parameters: GaussianComponents, extra_step_count: int = 0
    ) -> GaussianFit:
        check_covariance_memory(initial_parameters.covariance_type, *initial_parameters.means.shape)
        em = replace(self._create_em(), n_init=1, extra_steps=extra_step_count)
        return self._run_from_initializer(em, lambda: replace(initial_parameters, floor=None))

    @override
    def resume_fit(self, sample_fit: GaussianFit) -> GaussianFit:
        return self.run_em(sample_fit.parameters)

    @override
    def count_parameters(self, fit: GaussianFit) -> int:
        return fit.parameters.parameter_count

    @override
    def compute_log_likelihood(self, fit: GaussianFit) -> float:
        components, steps = fit.parameters, self.dataset.rounding_steps
        if not has_narrow_component(components, steps):
            return fit.history[-1]
        score = partial(score_chunk, components, steps)
        return self.dataset.chunks.map_reduce(score, add, "Scoring")

    @override
    def compute_entropy_sum(self, parameters: GaussianComponents) -> float:
        if parameters not in self._entropy_sums:
            self._evaluate_components(parameters)
        return self._entropy_sums[parameters]

    @override
    def get_weights(self, parameters: GaussianComponents) -> FloatArray:
        return parameters.weights

    @override
    def refine_fit(self, fit: GaussianFit, deficit: float = 0) -> GaussianFit:
        # Given means reproduce an exercise or another library, where no value is missing.
        is_reproduction = (
            self.settings["means_init"] is not None and not self.dataset.has_missing_values
        )
        if is_reproduction or self.settings["max_iter"] == 0:
            return fit
        try:
            refined = self._stopping_rule.refine_run(
                fit, self._create_steps(), self.total_weight, self.count_parameters(fit), deficit
            )
        except SingularCovarianceError:
            return fit
        gain = refined.history[-1] - fit.history[-1]
        if gain and is_collapsing(fit.parameters, refined.parameters, gain, self.dataset):
            return fit
        for step in range(len(fit.history), len(refined.history)):
            self._report_step(refined.parameters, step + 1, refined.history[step])
        return refined

    @property
    def _stopping_rule(self) -> StoppingRule:
        tol, max_iter = self.settings["tol"], self.settings["max_iter"]
        return StoppingRule(tol, 1 if max_iter == 0 else max_iter, _RESTART_TOL, _RESTART_MAX_ITER)

    @property
    def _has_initial_means(self) -> bool:
        return self.warm_components is not None or self.settings["means_init"] is not None

    def _create_steps(self) -> GaussianEMSteps:
        settings = self.settings
        return GaussianEMSteps(self.dataset, settings["covariance_type"], settings["reg_covar"])

    def _create_em(self) -> EM:
        settings = self.settings
        if settings["reg_covar"] is not None:
            rounding = 0.0  # a regularised step may truly lower the likelihood
        elif settings["covariance_type"] in MATRIX_TYPES:
            rounding = MARGIN_ROUNDING_ERROR
        else:
            rounding = OBJECTIVE_TOLERANCE
        return self._stopping_rule.create_em(settings["n_init"], rounding)

    def _evaluate_components(self, components: GaussianComponents) -> float:
        """Return the log-likelihood, and record the entropy from the same pass."""
        with suppress_progress():
            sums = self.sum_posteriors(_sum_criteria, components)
        log_likelihood, self._entropy_sums[components] = sums.tolist()
        return validate_log_likelihood(log_likelihood)

    def _report_step(
        self, components: GaussianComponents, step: int, log_likelihood: float
    ) -> None:
        if self.settings["verbose"] and step % self.settings["verbose_interval"] == 0:
            size = format_count(len(components.weights), "component")
            print(localize_text(t"{size}, step {step}: log-likelihood {log_likelihood:.10g}"))

    def _run_from_initializer(
        self, em: EM, initialize: Callable[[], GaussianComponents]
    ) -> GaussianFit:
        steps, step_numbers = self._create_steps(), itertools.count()

        def start_run() -> GaussianComponents:
            nonlocal step_numbers
            step_numbers = itertools.count()
            return initialize()

        def report_step(components: GaussianComponents, log_likelihood: float) -> float:
            self._report_step(components, next(step_numbers), log_likelihood)
            return log_likelihood

        def run_e_step(components: GaussianComponents) -> tuple[ExpectedStatistics, float]:
            statistics, log_likelihood = steps.run_e_step(components)
            return statistics, report_step(components, log_likelihood)

        def evaluate(components: GaussianComponents) -> float:
            return report_step(components, self._evaluate_components(components))

        if self.settings["max_iter"] != 0:
            return em.run(
                start_run,
                run_e_step,
                steps.run_m_step,
                self.total_weight,
                quiet=True,
                evaluate=evaluate,
            )
        initial = start_run()
        statistics, objective = run_e_step(initial)
        return EMResult(
            initial, statistics, [objective], converged=False, initial_parameters=initial
        )


def _sum_criteria(posterior: Posterior, weights: FloatArray) -> FloatArray:
    return np.array([sum_log_likelihoods(posterior, weights), sum_entropies(posterior, weights)])
