"""Gaussian Bayes: given the class, the numeric columns are jointly normal."""

from functools import partial
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.hyperparameters import validate_choice, validate_non_negative
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.simd import SIMD_WIDTH, count_vectors
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.unobserved_columns import UnobservedColumns
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.schema import Schema
from bayeskit.data.schema_inference import ColumnTypeOverrides
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.categorical import CategoricalTables
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.conditional_independence import find_unobserved_densities
from bayeskit.distributions.gaussian import Gaussian
from bayeskit.distributions.multivariate_gaussian import MultivariateGaussian
from bayeskit.distributions.token_multinomial import estimate_text_distributions
from bayeskit.stats.comoments import Comoments
from bayeskit.stats.covariances import GaussianParameters, estimate_gaussians
from bayeskit.stats.moments import Moments
from bayeskit.stats.smoothing import estimate_normals
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec
from bayeskit.stats.text_counts import create_text_statistics
lazy from bayeskit.classifiers.missing.gaussian import compute_expected_comoments

_COVARIANCE_TYPES = ("full", "tied", "diag", "diagonal")


class GaussianBayes(GenerativeClassifier):
    """P(c | x) ∝ P(c) · N(numbers; μ_c, Σ_c) · Π_j P(label_j | c), over the observed columns.

    Parameters
    ----------
    covariance : {"full", "tied", "diag"}
        A matrix per class (quadratic discriminant analysis), one that all classes share (linear
        discriminant analysis), or independent columns.
    shrinkage : float
        The weight, in rows, of the pooled covariance in each class's, and of its own diagonal in
        the pooled one. 0 is maximum likelihood.
    categorical : "all" or list
        The columns that are categorical though they hold numbers.
    alpha, prior_alpha, class_prior, text, n_jobs
        As for `NaiveBayes`.
    """

    def __init__(
        self,
        covariance: str = "full",
        shrinkage: float = 20.0,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = (),
        text: Any = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.n_jobs = n_jobs

    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        overrides = ColumnTypeOverrides.from_arguments(names, self.categorical, (), self.text)
        if isinstance(self.categorical, str) and self.categorical == "auto":
            raise InputError(
                'GaussianBayes cannot take categorical="auto": a column counted as states has no '
                "covariances if it later proves numeric. List the categorical columns"
            )
        create = partial(_create_statistics, _is_diagonal(self.covariance))
        is_binned = np.zeros(len(names), bool)
        return StatisticsSpec(overrides._replace(max_integer_states=0), is_binned, {}, create)

    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        alpha = float(self.alpha)
        density = _estimate_density(schema, statistics, self.get_hyperparameters())
        distributions: list[ConditionalDistribution] = []
        if len(schema.discrete):
            distributions.append(CategoricalTables.estimate_parameters(schema, statistics, alpha))
        if len(schema.numeric):
            distributions.append(density)
        return distributions + estimate_text_distributions(schema, statistics, alpha)

    def _find_unobserved_columns(
        self, schema: Schema, statistics: Statistics
    ) -> UnobservedColumns | None:
        if not (is_unobserved := find_unobserved_densities(statistics)).any():
            return None
        has_rows = statistics[StateCounts].class_counts > 0
        return UnobservedColumns(is_unobserved, has_rows, only_lower=False)

    def _fit_source(
        self, source: TrainingSource, previous: FittedState | None, cuts: Any, **options: bool
    ) -> FittedState:
        if cuts:
            raise InputError("GaussianBayes bins no column, so it takes no cuts")
        is_diagonal = _is_diagonal(self.covariance)
        if previous and _is_diagonal(previous.settings["covariance"]) != is_diagonal:
            raise InputError(
                'covariance cannot change to or from "diag" once rows are counted: call fit again'
            )
        return super()._fit_source(source, previous, cuts, **options)

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Replace the comoments of rows with missing values by their expectations from EM."""
        summary, moments = state.summary, state.summary.statistics[Moments]
        if not (isinstance(moments, Comoments) and moments.missing_weight_sums.any()):
            return state
        estimate = partial(_estimate_gaussians, float(self.shrinkage), self.covariance == "tied")
        old_summary = previous.summary if previous else None
        expected = compute_expected_comoments(
            summary, old_summary, source, state.schema.numeric, estimate
        )
        if expected is None:
            return state
        summary.statistics.add(expected)
        return self._build_fitted_state(summary, state.target)

    def estimate_column_normals(self) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances of each class alone, as (classes, numeric columns)."""
        fitted = self._fitted
        return estimate_normals(fitted.statistics[Moments], 0, fitted.settings["shrinkage"])

    @property
    def numeric_columns_(self) -> list[Any]:
        """The columns of `means_` and `covariances_`, in order."""
        return [self.schema_.names[column] for column in self.schema_.numeric]

    @property
    def means_(self) -> FloatArray:
        """The means, as (classes, numeric columns)."""
        return self._estimate_fitted_density().means

    @property
    def covariances_(self) -> FloatArray:
        """(classes, columns, columns); (columns, columns) if tied; (classes, columns) if diag."""
        density = self._estimate_fitted_density()
        if isinstance(density, Gaussian):
            return density.variances
        return density.covariances[0] if density.is_tied else density.covariances

    def _estimate_fitted_density(self) -> Gaussian | MultivariateGaussian:
        """Return a new copy of the density, even if it covers no column."""
        fitted = self._fitted
        return _estimate_density(fitted.schema, fitted.statistics, fitted.settings)


def _is_diagonal(covariance: Any) -> bool:
    return validate_choice("covariance", covariance, _COVARIANCE_TYPES) in ("diag", "diagonal")


def _create_statistics(is_diagonal: bool, schema: Schema, class_count: int) -> Statistics:
    if not is_diagonal:
        _check_covariance_memory(len(schema.numeric), class_count)
    moments = (Moments if is_diagonal else Comoments)(schema, class_count)
    statistics = Statistics(StateCounts(schema, class_count), moments)
    return statistics | create_text_statistics(schema, class_count)


def _check_covariance_memory(column_count: int, class_count: int) -> None:
    matrix_count = 10 * class_count + 2 * SIMD_WIDTH * count_vectors(class_count)  # sums and tables
    if (size := 8 * column_count**2 * matrix_count) > get_memory_limit():
        raise build_memory_error(
            t"covariances of {column_count:,} numeric columns in {class_count:,} classes",
            size,
            'Use covariance="diag" or NaiveBayes, leave out columns',
        )


def _estimate_gaussians(shrinkage: float, is_tied: bool, moments: Comoments) -> GaussianParameters:
    return estimate_gaussians(moments, shrinkage, tied=is_tied)


def _estimate_density(
    schema: Schema, statistics: Statistics, settings: dict[str, Any]
) -> Gaussian | MultivariateGaussian:
    shrinkage = validate_non_negative("shrinkage", settings["shrinkage"])
    if _is_diagonal(settings["covariance"]):
        means, variances = estimate_normals(statistics[Moments], 0, shrinkage)
        return Gaussian(schema, schema.numeric, means, variances)
    is_tied = settings["covariance"] == "tied"
    return MultivariateGaussian.estimate_parameters(schema, statistics, shrinkage, is_tied=is_tied)
