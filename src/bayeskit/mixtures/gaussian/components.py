"""The parameters of a Gaussian mixture, and the densities that they give to blocks of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import format_count
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit._runtime.memory import check_memory_limit
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.distributions.multivariate_normal import MultivariateNormal
from bayeskit.distributions.normalization import exponentiate_columns
from bayeskit.mixtures.gaussian.distances import compute_squared_distances
from bayeskit.mixtures.scoring import Posterior
from bayeskit.stats.covariances import GaussianParameters
from bayeskit.stats.smoothing import compute_log

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
MATRIX_TYPES = ("full", "tied")

_COVARIANCE_COPY_COUNT = 16  # arrays of the covariances' size that a fit holds at once


def get_covariance_shape(
    covariance_type: str, component_count: int, column_count: int
) -> tuple[int, ...]:
    """Return the shape of the covariances, which is scikit-learn's."""
    return {
        "full": (component_count, column_count, column_count),
        "tied": (column_count, column_count),
        "diag": (component_count, column_count),
        "spherical": (component_count,),
    }[covariance_type]


def check_covariance_memory(covariance_type: str, component_count: int, column_count: int) -> None:
    """Raise `TooLarge` if a fit would exceed the memory limit."""
    entry_count = column_count**2 if covariance_type in MATRIX_TYPES else column_count
    byte_count = 8 * _COVARIANCE_COPY_COUNT * component_count * entry_count
    subject = t"{format_count(component_count, 'component')} of {column_count:,} columns"
    advice = t'Use fewer components or covariance_type="diag" (--model latent)'
    check_memory_limit(subject, byte_count, advice)


def is_positive_definite(covariance_type: str, covariances: FloatArray) -> bool:
    """Return whether all matrices are positive definite, or all variances positive."""
    if covariance_type not in MATRIX_TYPES:
        return bool((covariances > 0).all())
    try:
        with limit_blas_threads():
            np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        return False
    return True


def is_valid_covariance(covariance_type: str, covariances: FloatArray) -> bool:
    """Return whether finite covariances or precisions are symmetric and positive definite."""
    if not is_positive_definite(covariance_type, covariances):
        return False
    if covariance_type not in MATRIX_TYPES:
        return True
    deviations = np.sqrt(covariances.diagonal(axis1=-2, axis2=-1))[..., None]
    return bool((abs(covariances - covariances.mT) <= 1e-5 * deviations * deviations.mT).all())


@dataclass(frozen=True, eq=False)
class GaussianComponents:
    """The parameters of p(x) = Σ_c π_c · N(x; μ_c, Σ_c).

    The methods take read-only `numbers` of shape (rows, columns), with NaN for missing values.
    """

    covariance_type: str
    weights: FloatArray
    means: FloatArray
    covariances: FloatArray
    """In the shape that `get_covariance_shape` returns."""
    margins: FloatArray | None = None
    """The variances that the M step added to the floor of each matrix."""
    floor: FloatArray | None = None
    """The M step's lower bound on all matrices, which is at most the columns' variance floors."""

    @property
    def has_matrices(self) -> bool:
        """Whether `covariances` holds matrices, and not only variances."""
        return self.covariance_type in MATRIX_TYPES

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        covariance_count = self.covariances.size
        if self.has_matrices:
            column_count = self.means.shape[1]
            covariance_count = covariance_count // column_count * (column_count + 1) // 2
        return covariance_count + self.means.size + len(self.weights) - 1

    @cached_property
    def variances(self) -> FloatArray:
        """The marginal variances, as (components, columns)."""
        variances = self.covariances
        if self.has_matrices:
            variances = variances.diagonal(axis1=-2, axis2=-1)
        elif self.covariance_type == "spherical":
            variances = variances[:, None]
        return np.full(self.means.shape, variances)

    @cached_property
    def density(self) -> MultivariateNormal:
        """The factorised densities. Requires `has_matrices`."""
        matrices = self.covariances.reshape(-1, *self.covariances.shape[-2:])
        deviations = np.sqrt(self.variances[: len(matrices), :, None])
        correlations = np.ascontiguousarray(matrices / deviations / deviations.mT)
        return MultivariateNormal(GaussianParameters(self.means, self.variances, correlations))

    def get_covariance(self, component: int) -> FloatArray:
        """Return one component's matrix, or its one or more variances."""
        if self.covariance_type == "tied":
            return self.covariances
        return np.atleast_1d(self.covariances[component])

    def compute_precisions(self) -> tuple[FloatArray, FloatArray]:
        """Return Σ⁻¹ and the upper triangular U with UUᵀ = Σ⁻¹, in the shape of the covariances."""
        if not self.has_matrices:
            return 1 / self.covariances, self.covariances**-0.5
        density, shape = self.density, self.covariances.shape
        scales = density.scales[: len(density.whiteners), :, None]
        factors = scales * density.whiteners.mT
        return (scales * scales.mT * density.precisions).reshape(shape), factors.reshape(shape)

    def compute_log_joints(self, numbers: FloatArray) -> FloatArray:
        """Return log π_c + log N(row; μ_c, Σ_c), as (components, rows)."""
        if not self.has_matrices:
            log_joints = compute_squared_distances(numbers, self.means, *self._diagonal_terms)
            log_joints += self._log_weights
            return log_joints
        scores = unpack_vectors(self.density.compute_log_densities(numbers), len(self.weights))
        return np.add(scores.T, self._log_weights, order="C")

    def compute_posterior(self, numbers: FloatArray) -> Posterior:
        """Return the responsibilities and log p(row), which is NaN where p(row) is zero."""
        return normalize_log_joints(self.compute_log_joints(numbers))

    def compute_conditional_moments(
        self, numbers: FloatArray, component: int, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return E[x | observed, c] for the rows of positive weight, and Σ w·Cov[x | observed, c].

        The covariance is only a diagonal unless the components have matrices.
        """
        mean = self.means[component]
        if not self.has_matrices:
            is_missing = np.isnan(numbers)
            variance_sums = np.einsum("i,ij->j", weights, is_missing) * self.variances[component]
            return to_readonly(np.where(is_missing, mean, numbers)), variance_sums
        scales = self.density.scales[component]
        precision = self.density.precisions[component % len(self.density.precisions)]
        imputed, covariance_sum = numbers.copy(), np.zeros_like(precision)
        _condition_on_observed(imputed, weights, mean, scales, precision, covariance_sum)
        return to_readonly(imputed), covariance_sum / scales / scales[:, None]

    def impute_rows(self, numbers: FloatArray, responsibilities: FloatArray) -> FloatArray:
        """Replace each missing value with its mean given the rest of its row."""
        expected = np.zeros(numbers.shape)
        for component, weights in enumerate(responsibilities):
            conditional_means, _ = self.compute_conditional_moments(numbers, component, weights)
            expected += np.nan_to_num(conditional_means) * weights[:, None]
        return np.where(np.isnan(numbers), expected, numbers)

    def transform_noise(self, component: int, noise: FloatArray) -> None:
        """Transform standard normal rows into samples of `component`, in place."""
        if self.has_matrices:
            with limit_blas_threads():
                noise[:] = noise @ np.linalg.cholesky(self.get_covariance(component)).T
        else:
            noise *= np.sqrt(self.variances[component])
        noise += self.means[component]

    @cached_property
    def _log_weights(self) -> FloatArray:
        return compute_log(self.weights)[:, None]

    @cached_property
    def _diagonal_terms(self) -> tuple[FloatArray, FloatArray]:
        """−1/2σ² and the log-density at the mean, each as (components, columns)."""
        return -0.5 / self.variances, -0.5 * np.log(2 * np.pi * self.variances)


@np.errstate(all="ignore")
def normalize_log_joints(log_joints: FloatArray) -> Posterior:
    """Apply the softmax over the components of (components, rows), in place."""
    maxima, totals = exponentiate_columns(log_joints)
    totals[totals == 0] = np.nan
    log_joints *= 1 / totals
    return Posterior(log_joints, maxima + np.log(totals))


@kernel(lambda rows, *_: rows.size * (1 + rows.shape[1] // 4))
def _condition_on_observed(
    rows: FloatArray,
    weights: FloatArray,
    mean: FloatArray,
    scales: FloatArray,
    precision: FloatArray,
    covariance_sum: FloatArray,
) -> None:
    """Impute each row's missing columns M in place, and accumulate their standardised covariance.

    With P the precision and z zero on M, that covariance is P_MM⁻¹ and the mean is −P_MM⁻¹(Pz)_M.
    Consecutive rows with the same M reuse the inverse.
    """
    width, missing_count = len(mean), 0
    is_missing, missing = np.empty(width, np.bool_), np.empty(width + 1, np.int64)
    for j in range(width):
        is_missing[j] = False
    z, product, inverse = np.empty(width), np.empty(width), np.empty((width, width))
    for row in range(len(rows)):
        if weights[row] == 0:
            continue
        is_same_pattern = True
        for j in range(width):
            x = rows[row, j]
            is_same_pattern &= is_missing[j] == (x != x)
            is_missing[j], z[j] = x != x, (x - mean[j]) * scales[j] if x == x else 0.0
        if not is_same_pattern:
            missing_count = 0
            for j in range(width):
                missing[missing_count] = j
                missing_count += is_missing[j]
            for n in range(missing_count):  # extend the inverse by one row and column
                pivot = precision[missing[n], missing[n]]
                for i in range(n):
                    total = 0.0
                    for k in range(n):
                        total += inverse[i, k] * precision[missing[n], missing[k]]
                    product[i] = total
                    pivot -= total * precision[missing[n], missing[i]]
                # The correlations have a unit diagonal, so a pivot below 1 is rounding error.
                inverse[n, n] = corner = 1 / max(pivot, 1.0)
                for i in range(n):
                    inverse[i, n] = inverse[n, i] = -product[i] * corner
                    for k in range(n):
                        inverse[i, k] += product[i] * product[k] * corner
        for i in range(missing_count):
            total = 0.0
            for j in range(width):
                total += precision[missing[i], j] * z[j]
            product[i] = total
        for i in range(missing_count):
            total = 0.0
            for k in range(missing_count):
                total += inverse[i, k] * product[k]
                covariance_sum[missing[i], missing[k]] += weights[row] * inverse[i, k]
            rows[row, missing[i]] = mean[missing[i]] - total / scales[missing[i]]
