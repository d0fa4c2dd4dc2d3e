"""One joint normal density of all the numeric columns."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.distributions.conditional import ConditionalDistribution, IntegrationGrid
from bayeskit.distributions.contributions import ClassPairs, Contributions, DenseContributions
from bayeskit.distributions.likelihoods import Factor, sum_factors
from bayeskit.distributions.masking import combine_effects
from bayeskit.distributions.multivariate_normal import LinearDiscriminant, MultivariateNormal
from bayeskit.distributions.normal_effects import compute_column_logs
from bayeskit.stats.comoments import Comoments
from bayeskit.stats.covariances import GaussianParameters, estimate_gaussians
from bayeskit.stats.statistic import Statistics


@dataclass(frozen=True, eq=False)
class MultivariateGaussian(ConditionalDistribution):
    """p(x | c) = N(x; μ_c, Σ_c), with missing values integrated out.

    Attributes
    ----------
    means, variances : ndarray of shape (classes, columns)
        A constant column has variances of 0, and takes no part in the likelihood.
    correlations : ndarray of shape (classes, columns, columns), or (1, columns, columns) if tied
    is_tied : bool
        Whether all classes share one covariance matrix.
    """

    means: FloatArray
    variances: FloatArray
    correlations: FloatArray
    is_tied: bool

    @classmethod
    def estimate_parameters(
        cls, schema: Schema, statistics: Statistics, shrinkage: float, *, is_tied: bool
    ) -> Self:
        """Return the density, with covariances shrunk by the weight of `shrinkage` rows."""
        means, variances, correlations = estimate_gaussians(
            statistics[Comoments], shrinkage, tied=is_tied
        )
        return cls(schema, schema.numeric, means, variances, correlations, is_tied)

    @property
    def covariances(self) -> FloatArray:
        """Σ_c, as (classes, columns, columns)."""
        return self._parameters.compute_covariances()

    def build_grid(self, index: int) -> IntegrationGrid:
        """Return a rule that covers every class's marginal density."""
        return IntegrationGrid.from_normals(self.means[:, index], self.variances[:, index])

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Return each column's mean log-likelihood ratio, alone and given all the others.

        If a density underflows or a matrix is numerically singular, cells are masked instead.
        """
        factor, numbers = self._factor, batch.numbers
        density = factor.density if isinstance(factor, LinearDiscriminant) else factor
        total = pairs.subtract_scores(sum_factors(self.factors, batch, pairs.class_count))
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"), limit_blas_threads():
            first, last = np.subtract(
                *(compute_column_logs(density, numbers, c) for c in pairs[:2])
            )
            values = combine_effects(first, last, total, ~np.isnan(numbers))
            if np.isfinite(values).all():
                return [DenseContributions(self.columns, values)]
        return super().compute_contributions(batch, pairs)

    @property
    def _parameters(self) -> GaussianParameters:
        return GaussianParameters(self.means, self.variances, self.correlations)

    @cached_property
    def _factor(self) -> LinearDiscriminant | MultivariateNormal:
        factor_type = LinearDiscriminant if self.is_tied else MultivariateNormal
        return factor_type(self._parameters)

    def _compile_factors(self) -> list[Factor]:
        return [self._factor]
