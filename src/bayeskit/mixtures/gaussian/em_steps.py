"""The E and M steps of a Gaussian mixture."""

from dataclasses import dataclass
from typing import override

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.progress import suppress_progress
from bayeskit.mixtures.gaussian.components import (
    MATRIX_TYPES,
    GaussianComponents,
    is_positive_definite,
)
from bayeskit.mixtures.gaussian.covariance_floor import (
    RELATIVE_MARGIN,
    apply_floor,
    build_diagonal,
    compute_covariance_loss,
)
from bayeskit.mixtures.gaussian.dataset import WeightedDataset
from bayeskit.mixtures.gaussian.degeneracy import relax_floor
from bayeskit.mixtures.gaussian.expectation import (
    MIN_RESPONSIBILITY,
    ExpectedStatistics,
    compute_expected_statistics,
)
from bayeskit.stats.em_acceleration import VectorEMSteps, split_vector


class SingularCovarianceError(InputError):
    """A component has collapsed, and `reg_covar` is too small to keep its covariance invertible."""


@dataclass(frozen=True)
class GaussianEMSteps(VectorEMSteps[GaussianComponents, ExpectedStatistics]):
    """The steps of EM on `dataset`. The coordinates are √π, the means and the covariances."""

    dataset: WeightedDataset
    covariance_type: str
    reg_covar: float | None
    """Added to each variance. None keeps the covariances above the columns' floors instead."""
    can_relax_floor: bool = True
    """Whether thin components lower the floor. That test is invalid for an initial partition."""

    @override
    def run_e_step(self, components: GaussianComponents) -> tuple[ExpectedStatistics, float]:
        """Return the expected statistics and the log-likelihood, in one pass over the rows."""
        if components.has_matrices:
            _ = components.density  # factorised once, before the threads start
        with suppress_progress():
            statistics, log_likelihood = compute_expected_statistics(
                self.dataset,
                components,
                lambda chunk, rows: components.compute_posterior(chunk.numbers[rows]),
            )
        return statistics, validate_log_likelihood(log_likelihood)

    def estimate_covariances(self, statistics: ExpectedStatistics) -> FloatArray:
        """Return the most likely covariances, without a floor or `reg_covar`."""
        if self.covariance_type == "tied":
            return statistics.scatters.sum(axis=0) / statistics.weights.sum()
        covariances = np.ascontiguousarray((statistics.scatters.T / _clip_weights(statistics)).T)
        return covariances.mean(axis=1) if self.covariance_type == "spherical" else covariances

    @override
    def run_m_step(self, statistics: ExpectedStatistics) -> GaussianComponents:
        """Return the most likely parameters. A component without rows keeps its mean."""
        covariances = self.estimate_covariances(statistics)
        if self.reg_covar is not None:
            covariances = self._add_regularization(covariances, self.reg_covar)
        weights = _clip_weights(statistics) / statistics.weights.sum()
        return self._build_components(weights, statistics.means, covariances, statistics)

    @override
    def estimate_vector(self, statistics: ExpectedStatistics) -> FloatArray:
        return _to_vector(self.run_m_step(statistics))

    @override
    def project_vector(
        self, vector: FloatArray, statistics: ExpectedStatistics
    ) -> tuple[GaussianComponents, FloatArray] | None:
        roots, means, covariances = _split_parameters(vector, statistics.components)
        if not is_positive_definite(self.covariance_type, covariances):
            return None
        weights = roots**2 / (roots**2).sum()
        components = self._build_components(weights, means, covariances, statistics)
        return components, _to_vector(components)

    @override
    def multiply_information(
        self, vector: FloatArray, statistics: ExpectedStatistics
    ) -> FloatArray:
        components, sizes = statistics.components, statistics.weights
        roots, means, covariances = _split_parameters(vector, components)
        precisions, _ = components.compute_precisions()
        if components.has_matrices:
            with limit_blas_threads():
                means, covariances = (
                    np.matvec(precisions, means),
                    precisions @ covariances @ precisions,
                )
        else:
            means, covariances = means / components.variances, precisions * covariances * precisions
        pooled_sizes = {"tied": sizes.sum(), "spherical": sizes * means.shape[1]}
        covariances = (covariances.T * pooled_sizes.get(self.covariance_type, sizes) / 2).T
        parts = [4 * sizes.sum() * roots, sizes[:, None] * means, covariances]
        return np.concatenate(parts, axis=None)

    def _build_components(
        self,
        weights: FloatArray,
        means: FloatArray,
        covariances: FloatArray,
        statistics: ExpectedStatistics,
    ) -> GaussianComponents:
        """Return the parameters, with the covariances raised to the floor if there is one."""
        margins = floor = None
        if self.reg_covar is None:
            if self.covariance_type in MATRIX_TYPES:
                covariances, margins, floor = self._constrain_matrices(covariances, statistics)
            elif (covariances <= self._to_covariance(self.dataset.max_variance_floors)).any():
                floors = self._to_covariance(self.dataset.variance_floors)
                covariances = np.maximum(covariances, floors)
        return GaussianComponents(self.covariance_type, weights, means, covariances, margins, floor)

    def _to_covariance(self, variances: FloatArray) -> FloatArray:
        """Convert variances by column. "spherical" takes the minimum over non-constant columns."""
        if self.covariance_type == "spherical":
            is_varying = self.dataset.variances > 0
            return np.asarray((variances[is_varying] if is_varying.any() else variances).min())
        return variances if self.covariance_type == "diag" else build_diagonal(variances)

    def _add_regularization(self, covariances: FloatArray, reg_covar: float) -> FloatArray:
        covariances += self._to_covariance(np.full(self.dataset.column_count, reg_covar, float))
        if not is_positive_definite(self.covariance_type, covariances):
            raise SingularCovarianceError(
                t"a component has collapsed, and reg_covar={reg_covar:g} leaves its covariance "
                t"singular. Leave reg_covar at None, raise it, or use fewer components"
            )
        return covariances

    def _constrain_matrices(
        self, scatter: FloatArray, statistics: ExpectedStatistics
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Return the most likely matrices above the floor plus margins, the margins and the floor.

        A margin follows its matrix's variances, unless the result would fit worse than the previous
        matrix. It then does not grow, which keeps the previous matrix feasible. In both cases the
        expected likelihood cannot fall.
        """
        dataset, previous = self.dataset, statistics.components
        variances = scatter.diagonal(axis1=-2, axis2=-1)
        margins = RELATIVE_MARGIN * variances
        if self._exceeds_floor(scatter, build_diagonal(dataset.max_variance_floors), margins):
            return scatter, margins, previous.floor
        margins = RELATIVE_MARGIN * np.maximum(variances, dataset.variance_floors)
        floor = previous.floor
        if floor is None:
            floor = build_diagonal(dataset.variance_floors)
        if self.can_relax_floor and not self._exceeds_floor(scatter, floor, margins):
            floor = relax_floor(floor, scatter, margins, dataset, statistics)
        if self._exceeds_floor(scatter, floor, margins):
            return scatter, margins, floor

        covariances = apply_floor(scatter, floor + build_diagonal(margins))
        if previous.margins is None or (margins <= previous.margins).all():
            return covariances, margins, floor
        previous_loss = compute_covariance_loss(previous.covariances, scatter)
        is_worse = compute_covariance_loss(covariances, scatter) > previous_loss
        if is_worse.any():
            margins = np.where(is_worse[..., None], np.minimum(margins, previous.margins), margins)
            covariances = apply_floor(scatter, floor + build_diagonal(margins))
        return covariances, margins, floor

    def _exceeds_floor(self, scatter: FloatArray, floor: FloatArray, margins: FloatArray) -> bool:
        return is_positive_definite(self.covariance_type, scatter - floor - build_diagonal(margins))


def validate_log_likelihood(log_likelihood: float) -> float:
    """Return `log_likelihood`, or raise if it is not finite."""
    if not np.isfinite(log_likelihood):
        raise InputError("a row has no density under any component: start nearer to the data")
    return log_likelihood


def _to_vector(components: GaussianComponents) -> FloatArray:
    parts = [np.sqrt(components.weights), components.means, components.covariances]
    return np.concatenate(parts, axis=None)


def _split_parameters(vector: FloatArray, template: GaussianComponents) -> list[FloatArray]:
    shapes = template.weights.shape, template.means.shape, template.covariances.shape
    return split_vector(vector, shapes)


def _clip_weights(statistics: ExpectedStatistics) -> FloatArray:
    """Return the components' weights, with a tiny one for a component without rows."""
    return np.maximum(statistics.weights, MIN_RESPONSIBILITY**2 * statistics.weights.sum())
