"""Columns that are independent given a class, whether that class is observed or latent."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray
from bayeskit.data.schema import Schema
from bayeskit.distributions.categorical import CategoricalTables
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.density_registry import NUMERIC_DENSITIES, get_density_class
from bayeskit.distributions.likelihoods import MIN_VARIANCE, CategoricalFactor, Factor
from bayeskit.distributions.numeric_density import Smoothing
from bayeskit.distributions.token_multinomial import TokenFactor, estimate_text_distributions
from bayeskit.stats.moments import Moments
from bayeskit.stats.smoothing import (
    VARIANCE_FLOOR,
    compute_log,
    estimate_lidstone,
    estimate_poisson_rates,
)
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import create_text_statistics


def create_naive_statistics(schema: Schema, class_count: int) -> Statistics:
    """Return empty state counts, moments and token counts."""
    statistics = Statistics(StateCounts(schema, class_count), Moments(schema, class_count))
    return statistics | create_text_statistics(schema, class_count)


def estimate_naive_distributions(
    schema: Schema, statistics: Statistics, densities: Array, smoothing: Smoothing
) -> list[ConditionalDistribution]:
    """Return the distributions of all columns. `densities` names that of each numeric column."""
    distributions: list[ConditionalDistribution] = []
    if len(schema.discrete):
        distributions.append(
            CategoricalTables.estimate_parameters(schema, statistics, smoothing.alpha)
        )
    needs_mixture = find_unobserved_densities(statistics).any(axis=0)
    for name in NUMERIC_DENSITIES if len(densities) else ():
        if not len(positions := np.flatnonzero(densities == name)):
            continue
        density_class = get_density_class(name)
        density = density_class.estimate_parameters(schema, statistics, positions, smoothing)
        if needs_mixture[positions].any():
            weights = np.where(needs_mixture, statistics[Moments].weight_sums, 1)
            density = replace(density, mixture_weights=weights[:, positions])
        distributions.append(density)
    return distributions + estimate_text_distributions(schema, statistics, smoothing.alpha)


def build_naive_factors(
    schema: Schema,
    statistics: Statistics,
    alpha: float,
    normals: tuple[FloatArray, FloatArray],
    densities: Array,
) -> list[Factor]:
    """Return the compiled likelihood for a step of EM, given the means and variances."""
    smoothing = Smoothing(alpha, ddof=0, var_prior=0, estimate_normals=lambda _: normals)
    distributions = estimate_naive_distributions(schema, statistics, densities, smoothing)
    return [factor for distribution in distributions for factor in distribution.factors]


def find_unobserved_densities(
    statistics: Statistics, moments_type: type[Moments] = Moments
) -> BoolArray:
    """Return where a class has rows but no value while another has, as (classes, numeric)."""
    has_values = statistics[moments_type].weight_sums > 0
    has_rows = statistics[StateCounts].class_counts > 0
    return ~has_values & has_values.any(axis=0) & has_rows[:, None]


def compute_prior_variances(moments: Moments, max_variances: FloatArray) -> FloatArray:
    """Return s², the prior's variance: that of the column over K² (Fraley and Raftery, 2007).

    The distances between clusters are no part of their variances, so a column's variance is
    capped at `max_variances` where that is not NaN. Unlike the pooled variance, s² does not depend
    on the responsibilities.
    """
    return (
        np.fmin(moments.compute_overall_moments()[1], max_variances) / len(moments.weight_sums) ** 2
    )


def estimate_normal_modes(
    moments: Moments, var_prior: float, max_variances: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the most probable means and variances, each as (classes, numeric columns).

    σ²_c = (Σ(x − μ_c)² + ν·s²) / (N_c + ν), under the prior −ν/2 · (s²/σ² − 1 − log s²/σ²),
    which does not depend on units.
    """
    if not moments.weight_sums.size:  # arithmetic on empty arrays is half of a survey's M step
        return moments.weight_sums, moments.weight_sums
    overall_means, overall_variances = moments.compute_overall_moments()
    prior_variances = compute_prior_variances(moments, max_variances)
    weights = moments.weight_sums + var_prior
    scatter = moments.compute_scatter() + var_prior * prior_variances
    variances = np.where(
        weights > 0, scatter / np.where(weights > 0, weights, 1), overall_variances
    )
    means = np.where(moments.weight_sums > 0, moments.compute_means(), overall_means)
    return means, np.maximum(variances, compute_min_variances(overall_variances, max_variances))


def compute_min_variances(overall_variances: FloatArray, max_variances: FloatArray) -> FloatArray:
    """Return the floor of a class's variance in each numeric column."""
    return VARIANCE_FLOOR * np.fmin(overall_variances, max_variances)


class NaiveParameters(NamedTuple):
    """The parameters of one step of EM, in compiled form."""

    prior: FloatArray
    factors: list[Factor]
    log_prior: float
    """The log-density of the parameters under the `SmoothingPrior`, up to a constant."""
    origins: FloatArray
    """Each class's mean of each numeric column, or NaN: the origins of the next moments."""


@dataclass(frozen=True, eq=False)
class SmoothingPrior:
    """The prior under which the smoothed estimates are the exact posterior mode."""

    schema: Schema
    densities: Array
    """For each numeric column, "gaussian" or "poisson"."""
    max_variances: FloatArray
    """For each numeric column, as `compute_prior_variances` takes them."""
    alpha: float
    prior_alpha: float
    var_prior: float
    class_prior: FloatArray | None = None

    def estimate_parameters(self, statistics: Statistics) -> NaiveParameters:
        """Run the M step."""
        return self.build_parameters(statistics, *self.estimate_normals(statistics[Moments]))

    def estimate_normals(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances, each as (classes, numeric columns)."""
        return estimate_normal_modes(moments, self.var_prior, self.max_variances)

    def build_parameters(
        self, statistics: Statistics, means: FloatArray, variances: FloatArray
    ) -> NaiveParameters:
        """Return the given normal densities, with the other estimates from `statistics`."""
        counts, moments = statistics[StateCounts].class_counts, statistics[Moments]
        factors = build_naive_factors(
            self.schema, statistics, self.alpha, (means, variances), self.densities
        )
        log_prior = self._compute_normal_log_prior(moments, variances)
        if (prior := self.class_prior) is None:
            prior = estimate_lidstone(counts, counts.sum(), len(counts), self.prior_alpha)
            if self.prior_alpha:
                log_prior += self.prior_alpha * compute_log(prior).sum()
        if self.alpha:
            tables = (each for each in factors if isinstance(each, CategoricalFactor | TokenFactor))
            log_prior += self.alpha * sum(table.logs.sum() for table in tables)
            log_prior += self._compute_poisson_log_prior(moments)
        return NaiveParameters(prior, factors, float(log_prior), moments.compute_means())

    def estimate_initial_parameters(self, statistics: Statistics) -> NaiveParameters:
        """Return parameters from some of the rows, smoothed so that they rule out no other row."""
        smoothed = replace(
            self,
            alpha=self.alpha or 1,
            prior_alpha=self.prior_alpha or 1,
            var_prior=self.var_prior or 1,
        )
        return smoothed.estimate_parameters(statistics)

    def _compute_normal_log_prior(self, moments: Moments, variances: FloatArray) -> float:
        if not (self.var_prior and variances.size):
            return 0.0
        has_prior = (variances >= MIN_VARIANCE) & (self.densities == "gaussian")
        prior_variances = compute_prior_variances(moments, self.max_variances)
        ratios = np.divide(prior_variances, variances, out=np.ones_like(variances), where=has_prior)
        return float(self.var_prior / 2 * (1 + np.log(ratios) - ratios).sum())

    def _compute_poisson_log_prior(self, moments: Moments) -> float:
        if not (is_poisson := self.densities == "poisson").any():
            return 0.0
        overall_means, _ = moments.compute_overall_moments()
        has_prior = is_poisson & (overall_means > 0)
        rates = estimate_poisson_rates(moments, self.alpha)[:, has_prior]
        return float(self.alpha * (overall_means[has_prior] * np.log(rates) - rates).sum())
