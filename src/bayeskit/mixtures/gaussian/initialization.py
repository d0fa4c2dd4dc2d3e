"""Initial parameters of a Gaussian mixture: those given, and the rest from a partition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.memory import check_memory_limit
from bayeskit.mixtures.gaussian.components import (
    MATRIX_TYPES,
    GaussianComponents,
    get_covariance_shape,
    is_valid_covariance,
)
from bayeskit.mixtures.gaussian.covariance_floor import build_diagonal
from bayeskit.mixtures.gaussian.dataset import ColumnMoments, NumericChunk
from bayeskit.mixtures.gaussian.em_steps import GaussianEMSteps
from bayeskit.mixtures.gaussian.expectation import ExpectedStatistics, compute_expected_statistics
from bayeskit.mixtures.gaussian.kmeans import KMeans, Partition, find_nearest_centres
from bayeskit.mixtures.scoring import Posterior
from bayeskit.mixtures.validation import validate_array, validate_weights

INIT_METHODS = ("kmeans", "k-means++", "random", "random_from_data")
_MIN_GAIN = 1e-3  # in log-likelihood for each row, so that rounding error never decides
_MAX_SEPARATED_OVERLAP = 0.01  # the two halves of a normal cluster overlap by about 0.1

type _Assignment = Callable[[NumericChunk, slice, slice | int], Array]
"""Returns the responsibilities of some components for some rows, as (components, rows)."""


def parse_initial_parameters(
    settings: Mapping[str, Any], component_count: int, column_count: int
) -> dict[str, FloatArray]:
    """Validate the `*_init` settings, and return the fields of `GaussianComponents` they fix."""
    covariance_type = settings["covariance_type"]
    fields: dict[str, FloatArray] = {}
    if settings["weights_init"] is not None:
        fields["weights"] = validate_weights(settings["weights_init"], component_count)
    if settings["means_init"] is not None:
        means_shape = (component_count, column_count)
        fields["means"] = validate_array("means_init", settings["means_init"], means_shape)
    if settings["precisions_init"] is not None:
        shape = get_covariance_shape(covariance_type, component_count, column_count)
        precisions = validate_array("precisions_init", settings["precisions_init"], shape)
        if not is_valid_covariance(covariance_type, precisions):
            raise InputError("precisions_init must be symmetric and positive definite")
        with limit_blas_threads():
            has_matrices = covariance_type in MATRIX_TYPES
            fields["covariances"] = np.linalg.inv(precisions) if has_matrices else 1 / precisions
    return fields


@dataclass(frozen=True)
class Initializer:
    """Draws the initial parameters of each restart.

    The rows of `steps` must be in memory, unless the means are fixed.
    """

    steps: GaussianEMSteps
    component_count: int
    method: str
    fixed_parameters: dict[str, Any]
    rng: np.random.RandomState

    def draw_components(self) -> GaussianComponents:
        """Return the initial parameters of the next restart."""
        fixed, dataset = self.fixed_parameters, self.steps.dataset
        if fixed.keys() == {"weights", "means", "covariances"}:
            return GaussianComponents(self.steps.covariance_type, **fixed)
        floored_steps = replace(self.steps, reg_covar=None)
        if self.method == "random" and "means" not in fixed:
            statistics = self._assign_randomly()
        else:
            statistics = self._partition_rows(dataset.scales)
        if self._has_distant_clusters():
            statistics = self._try_local_scales(floored_steps, statistics)
        if self.method in ("kmeans", "k-means++") and not fixed:
            statistics = self._try_whitening(floored_steps, statistics)
        # Fixed covariances replace the estimates, which then need not be positive definite.
        steps = floored_steps if "covariances" in fixed else self.steps
        return replace(steps.run_m_step(statistics), **fixed)

    def _has_distant_clusters(self) -> bool:
        """Return whether a column has distant clusters, which standardising shrinks to noise."""
        dataset = self.steps.dataset
        if min(self.component_count, dataset.column_count) == 1 or self.method.startswith("random"):
            return False
        return bool((dataset.local_scales < dataset.scales).any())

    def _try_local_scales(
        self, steps: GaussianEMSteps, statistics: ExpectedStatistics
    ) -> ExpectedStatistics:
        """Return the statistics of a partition in local scales, if it scores higher."""
        candidate = self._partition_rows(steps.dataset.local_scales)
        _, current_score = steps.run_e_step(steps.run_m_step(statistics))
        _, candidate_score = steps.run_e_step(steps.run_m_step(candidate))
        is_better = candidate_score > current_score + _MIN_GAIN * steps.dataset.total_weight
        return candidate if is_better else statistics

    def _try_whitening(
        self, steps: GaussianEMSteps, statistics: ExpectedStatistics
    ) -> ExpectedStatistics:
        """Return the statistics of a partition for elongated clusters, if it scores higher.

        It is compared on its own sample first, which saves most fits a pass over the rows.
        """
        dataset = steps.dataset
        is_trivial = min(self.component_count, dataset.column_count) == 1
        if is_trivial or steps.covariance_type not in MATRIX_TYPES:
            return statistics
        if (sample := dataset.whitening_sample) is None:
            return statistics
        current, chunk = steps.run_m_step(statistics), sample.chunks.single_chunk
        if _is_separated(current, chunk):
            return statistics
        sample_steps = replace(steps, dataset=sample)
        labels = self._run_kmeans(sample.whitened_rows, chunk.weights).labels
        origins = np.tile(dataset.means, (self.component_count, 1))
        sample_statistics = replace(self, steps=sample_steps)._sum_by_label(labels, origins)
        candidate = sample_steps.run_m_step(sample_statistics)
        # The candidate was fitted to the sample, which biases its score there by about this much.
        bias = candidate.parameter_count * max(1 / sample.row_count - 1 / dataset.total_weight, 0)
        for evaluator, min_gain in ((sample_steps, bias), (steps, _MIN_GAIN)):
            candidate_statistics, candidate_score = evaluator.run_e_step(candidate)
            _, current_score = evaluator.run_e_step(current)
            if candidate_score <= current_score + min_gain * evaluator.dataset.total_weight:
                return statistics
        return candidate_statistics

    def _assign_randomly(self) -> ExpectedStatistics:
        dataset = self.steps.dataset
        byte_count = 8 * dataset.row_count * self.component_count
        check_memory_limit('init_params="random"', byte_count, "Use another init_params")
        responsibilities = self.rng.uniform(size=(dataset.row_count, self.component_count))
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        origins = np.tile(dataset.means, (self.component_count, 1))
        return self._sum_assigned_rows(lambda _, rows, c: responsibilities[rows, c].T, origins)

    def _partition_rows(self, scales: FloatArray) -> ExpectedStatistics:
        dataset = self.steps.dataset
        if (means := self.fixed_parameters.get("means")) is not None:
            assign = partial(_assign_to_means, means, dataset.means, scales)
            return self._sum_assigned_rows(assign, means)
        chunk = dataset.chunks.single_chunk
        standardized = chunk.numbers - dataset.means
        standardized /= scales
        labels, centres = self._run_kmeans(standardized, chunk.weights)
        return self._sum_by_label(labels, dataset.means + centres * scales)

    def _run_kmeans(self, rows: FloatArray, weights: FloatArray) -> Partition:
        kmeans, by_distance = KMeans(rows, weights), self.method != "random_from_data"
        seeds = kmeans.draw_seeds(self.component_count, self.rng, by_distance=by_distance)
        return kmeans.run_lloyd(seeds) if self.method == "kmeans" else kmeans.assign_rows(seeds)

    def _sum_by_label(self, labels: IntArray, origins: FloatArray) -> ExpectedStatistics:
        indices = np.arange(self.component_count)[:, None]
        return self._sum_assigned_rows(lambda _, rows, c: labels[rows] == indices[c], origins)

    def _sum_assigned_rows(self, assign: _Assignment, origins: FloatArray) -> ExpectedStatistics:
        """Return the statistics under `assign`. `origins` approximate the components' means."""

        def get_posterior(chunk: NumericChunk, rows: slice) -> Posterior:
            responsibilities = np.array(assign(chunk, rows, slice(None)), float, order="C")
            return Posterior(responsibilities, np.zeros(1))

        components = self._build_imputation_components(assign, origins)
        return compute_expected_statistics(self.steps.dataset, components, get_posterior)[0]

    def _build_imputation_components(
        self, assign: _Assignment, means: FloatArray
    ) -> GaussianComponents:
        """Return components with the moments of their observed values, to impute the others."""
        dataset, count, tiny = self.steps.dataset, self.component_count, np.finfo(float).tiny
        weights = np.full(count, 1 / count)
        variances = np.tile(np.maximum(dataset.variances, tiny), (count, 1))
        if dataset.has_missing_values:
            measure = partial(_compute_group_moments, assign, count)
            groups = dataset.chunks.map_reduce(
                measure, _merge_group_moments, "Computing statistics"
            )
            is_observed = [group.weights > 0 for group in groups]
            means = np.where(is_observed, [group.means for group in groups], means)
            group_variances = np.array([group.variances for group in groups])
            variances = np.where(group_variances > tiny, group_variances, variances)
        if self.steps.covariance_type in MATRIX_TYPES:
            return GaussianComponents("full", weights, means, build_diagonal(variances))
        return GaussianComponents("diag", weights, means, variances)


def _is_separated(components: GaussianComponents, chunk: NumericChunk) -> bool:
    """Return whether no component overlaps others, as one that splits a cluster does."""
    responsibilities = components.compute_posterior(chunk.numbers).responsibilities
    overlaps = np.einsum("ci,i->c", responsibilities * (1 - responsibilities), chunk.weights)
    totals = np.einsum("ci,i->c", responsibilities, chunk.weights)
    return bool((overlaps <= _MAX_SEPARATED_OVERLAP * totals).all())


def _assign_to_means(
    means: FloatArray,
    origin: FloatArray,
    scales: FloatArray,
    chunk: NumericChunk,
    rows: slice,
    components: slice | int,
) -> Array:
    """Return whether each of `components` has the mean nearest to each row, in standard units."""
    standardized = (chunk.numbers[rows] - origin) / scales
    labels = find_nearest_centres(standardized, (means - origin) / scales)
    return labels == np.arange(len(means))[:, None][components]


def _compute_group_moments(
    assign: _Assignment, component_count: int, chunk: NumericChunk
) -> list[ColumnMoments]:
    groups = []
    for component in range(component_count):
        weights = chunk.weights * assign(chunk, slice(None), component)
        groups.append(ColumnMoments.from_rows(chunk.numbers[weights > 0], weights[weights > 0]))
    return groups


def _merge_group_moments(
    first: list[ColumnMoments], second: list[ColumnMoments]
) -> list[ColumnMoments]:
    return list(map(ColumnMoments.merge, first, second, strict=True))
