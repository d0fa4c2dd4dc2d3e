"""Runs of EM for latent classes, from random or given initial parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.data.streams.batch_cache import BatchCache
from bayeskit.data.training_data import TrainingData
from bayeskit.distributions.conditional_independence import NaiveParameters
from bayeskit.distributions.responsibilities import EncodedChunk, LatentClassData
from bayeskit.mixtures.latent_class.em_steps import LatentClassEMSteps
from bayeskit.mixtures.latent_class.initial_parameters import build_initial_parameters
from bayeskit.mixtures.latent_class.initialization import PartitionSampler
from bayeskit.mixtures.latent_class.likelihood import (
    count_parameters,
    map_posteriors,
    normalize_over_grid,
)
from bayeskit.mixtures.latent_class.smoothing import FlooredSmoothing
from bayeskit.mixtures.model_selection import MixtureFitter
from bayeskit.mixtures.scoring import sum_log_likelihoods
from bayeskit.mixtures.stopping_rule import StoppingRule
from bayeskit.stats.em import EM, OBJECTIVE_TOLERANCE, EMResult
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics

_RESTART_SAMPLE_SIZE = 20_000
"""The restarts for a table of over twice this many rows are compared on a sample of this many."""

type LatentClassFit = EMResult[NaiveParameters, Statistics]


@dataclass(frozen=True)
class LatentClassFitter(MixtureFitter[NaiveParameters, Statistics]):
    """Fits latent classes to `data`."""

    data: LatentClassData
    stopping_rule: StoppingRule
    n_init: int
    smoothing: FlooredSmoothing
    seed: int
    weights_init: Any
    probabilities_init: Any

    map_posteriors = staticmethod(map_posteriors)

    @property
    @override
    def chunks(self) -> BatchCache[EncodedChunk]:
        return self.data.batch_cache

    @property
    @override
    def row_count(self) -> int:
        return self.data.row_count

    @property
    @override
    def total_weight(self) -> float:
        return self.data.weight

    @property
    def em(self) -> EM:
        """The loop of the restarts."""
        return self.stopping_rule.create_em(self.n_init, OBJECTIVE_TOLERANCE)

    @property
    def uses_default_initialization(self) -> bool:
        """Whether no initial parameter is given."""
        return self.weights_init is None and self.probabilities_init is None

    @override
    def create_sample_fitter(self) -> Self:
        rows = self.data.batch_cache.rows
        if isinstance(rows, TrainingData) or self.probabilities_init is not None:
            return self
        sample = rows.sample_rows(n_rows=self.row_count)
        return replace(self, data=LatentClassData.from_memory(self.data.schema, sample))

    @override
    def run_restarts(self, component_count: int) -> LatentClassFit:
        if self.probabilities_init is not None:
            statistics = self._compute_uniform_statistics(component_count)
            return self.run_em(self._initialize_parameters(statistics))
        rng = np.random.default_rng([self.seed, component_count])

        def draw_parameters() -> NaiveParameters:
            return self._initialize_parameters(self._sampler.draw_partition(component_count, rng))

        if component_count == 1:
            return self.run_em(draw_parameters())
        if self.total_weight <= 2 * _RESTART_SAMPLE_SIZE:
            return self._run_on_data(self.em, self.data, draw_parameters)
        sample = self._sampler.sample_rows(_RESTART_SAMPLE_SIZE)
        sample_data = LatentClassData.from_memory(self.data.schema, sample)
        return self.resume_fit(self._run_on_data(self.em, sample_data, draw_parameters))

    @override
    def run_em(
        self, initial_parameters: NaiveParameters, extra_step_count: int = 0
    ) -> LatentClassFit:
        em = replace(self.em, n_init=1, extra_steps=extra_step_count)
        return self._run_on_data(em, self.data, lambda: initial_parameters)

    @override
    def resume_fit(self, sample_fit: LatentClassFit) -> LatentClassFit:
        return self.run_em(self.smoothing.estimate_initial_parameters(sample_fit.statistics))

    @override
    def refine_fit(self, fit: LatentClassFit, deficit: float = 0) -> LatentClassFit:
        if self.probabilities_init is not None:  # an exercise, which plain EM defines
            return fit
        steps = LatentClassEMSteps(self.data, self.smoothing)
        return self.stopping_rule.refine_run(
            fit, steps, self.total_weight, self.count_parameters(fit), deficit
        )

    @override
    def count_parameters(self, fit: LatentClassFit) -> int:
        return count_parameters(self.data.schema, fit.statistics)

    @override
    def compute_log_likelihood(self, fit: LatentClassFit) -> float:
        parameters = normalize_over_grid(self.smoothing, fit.statistics, fit.parameters)
        if parameters is fit.parameters:
            return fit.history[-1] - parameters.log_prior
        return self.sum_posteriors(sum_log_likelihoods, parameters)

    @override
    def get_weights(self, parameters: NaiveParameters) -> FloatArray:
        return parameters.prior

    def order_classes(self, fit: LatentClassFit) -> IntArray:
        """Return a run's classes in the model's order: as given, or else the largest first."""
        counts = fit.statistics[StateCounts].class_counts
        if not self.uses_default_initialization:
            return np.arange(len(counts))
        return np.argsort(-(counts / counts.sum()).round(9), kind="stable")

    @cached_property
    def _sampler(self) -> PartitionSampler:
        return PartitionSampler(self.data.batch_cache.single_chunk)

    def _initialize_parameters(self, statistics: Statistics) -> NaiveParameters:
        if self.uses_default_initialization:
            return self.smoothing.estimate_initial_parameters(statistics)
        return build_initial_parameters(
            self.smoothing, statistics, self.weights_init, self.probabilities_init
        )

    def _compute_uniform_statistics(self, class_count: int) -> Statistics:
        """Return the expected statistics under equal responsibilities."""
        prior = np.full(class_count, 1 / class_count)
        origins = np.full((class_count, len(self.data.schema.numeric)), np.nan)
        return self.data.run_e_step(NaiveParameters(prior, [], 0, origins))[0]

    def _run_on_data(
        self, em: EM, data: LatentClassData, initialize: Callable[[], NaiveParameters]
    ) -> LatentClassFit:
        run_m_step = self.smoothing.estimate_parameters
        return em.run(initialize, data.run_e_step, run_m_step, data.weight, quiet=True)
