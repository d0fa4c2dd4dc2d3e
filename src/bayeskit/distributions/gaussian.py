"""Independent normal densities of numeric columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.derivation.notation import Quotient, build_formula, translate_message
from bayeskit.distributions.conditional import IntegrationGrid
from bayeskit.distributions.contributions import ClassPairs, Contributions, DenseContributions
from bayeskit.distributions.likelihoods import MIN_VARIANCE, Factor, NormalFactor, select_numbers
from bayeskit.distributions.numeric_density import NumericDensity, Smoothing
from bayeskit.stats.moments import Moments
from bayeskit.stats.statistic import Statistics

_NORMAL_RULE = translate_message(
    "Numbers: the normal density {}, with the mean and variance of the class.",
    build_formula("N(x; μ, σ²)"),
)


@dataclass(frozen=True, eq=False)
class Gaussian(NumericDensity):
    """p(x | c) = N(x; μ_c, σ²_c) for each column.

    Attributes
    ----------
    means, variances : ndarray of shape (classes, columns)
        A constant column has variances of 0, and takes no part in the likelihood.
    ddof, var_prior : float or None
        The hyperparameters that gave `variances`, for worked steps. None leaves them out.
    """

    supports_em = True

    means: FloatArray
    variances: FloatArray
    ddof: float | None = None
    var_prior: float | None = None

    @classmethod
    def estimate_parameters(
        cls, schema: Schema, statistics: Statistics, positions: IntArray, smoothing: Smoothing
    ) -> Self:
        """Return the smoothed mean and variance of each class."""
        means, variances = smoothing.estimate_normals(statistics[Moments])
        return cls(
            schema,
            schema.numeric[positions],
            means[:, positions],
            variances[:, positions],
            smoothing.ddof,
            smoothing.var_prior,
        )

    @property
    def is_informative(self) -> BoolArray:
        """Whether each column varied in training."""
        return np.any(self.variances >= MIN_VARIANCE, axis=0)

    def compute_log_densities(self, values: FloatArray) -> FloatArray:
        """Return log N(x; μ_c, σ²_c), as (rows, classes, columns)."""
        squared_distances = (values - self.means) ** 2 / self.variances
        logs = -(squared_distances + np.log(2 * np.pi * self.variances)) / 2
        return np.where(self.variances >= MIN_VARIANCE, logs, 0)

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's log-likelihood ratio, from the densities of two classes alone."""
        if self.mixture_weights is not None:
            return super().compute_contributions(batch, pairs)
        values, is_used = select_numbers(batch, self.positions), self.variances >= MIN_VARIANCE
        variances = np.where(is_used, self.variances, 1)
        scales, log_normalizers = (
            is_used / np.sqrt(variances),
            is_used * np.log(2 * np.pi * variances),
        )

        @np.errstate(over="ignore")
        def compute_deviances(classes: IntArray) -> FloatArray:
            deviances: FloatArray = values - self.means.take(classes, axis=0)
            deviances *= scales.take(classes, axis=0)
            deviances *= deviances
            deviances += log_normalizers.take(classes, axis=0)
            return deviances

        ratios = (compute_deviances(pairs.second) - compute_deviances(pairs.first)) / 2
        ratios[np.isnan(values)] = 0
        return [DenseContributions(self.columns, ratios)]

    def _compile_kernel(self) -> Factor:
        return NormalFactor(self.positions, self.means, self.variances)

    def format_density(self, value: float, class_index: int, index: int) -> Any:
        """Return N(x; μ, σ²) with its numbers."""
        mean, variance = self.means[class_index, index], self.variances[class_index, index]
        return build_formula("N({}; {}, {})", value, mean, variance)

    def build_grid(self, index: int) -> IntegrationGrid:
        """Return a rule that covers every class's density."""
        return IntegrationGrid.from_normals(self.means[:, index], self.variances[:, index])

    def describe_estimator(self) -> list[Any]:
        """Return the density's formula, and that of the variance."""
        if self.ddof is None or self.var_prior is None:
            return [_NORMAL_RULE]
        return [_NORMAL_RULE, _describe_variance(self.ddof, self.var_prior)]


def _describe_variance(ddof: float, var_prior: float) -> Any:
    """Textbooks differ in the divisor and use no prior, so the steps state the formula in use."""
    scatter, size = "∑(x − μ)²", f"N_c − {ddof:g}" if ddof else "N_c"
    if not var_prior:
        ratio = Quotient(build_formula(scatter), build_formula(size))
        return translate_message("The variance is {}.", build_formula("σ² = {}", ratio))
    ratio = Quotient(build_formula(f"{scatter} + ν·s²"), build_formula(f"{size} + ν"))
    return translate_message(
        "The variance is {}, where s² is pooled over the classes and {} is var_prior.",
        build_formula("σ² = {}", ratio),
        build_formula("ν = {}", var_prior),
    )
