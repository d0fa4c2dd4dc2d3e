"""The members that score embedded points. Each fit also returns leave-one-out scores."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exponential import compute_exp
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    load_vector,
    multiply_add,
    store_vector,
)
from bayeskit.classifiers.ensemble.training_sample import MIN_GROUP_ROWS

DAMPING_SCALE = 6.0  # nats: beyond this, a log density ratio grows only logarithmically
_RIDGES = np.array([1e-3, 1e-2, 1e-1, 1.0])
_MAX_CLASS_COMPONENTS = 16
_KMEANS_ITERATIONS = 3
_CHUNK_FLOATS = 1 << 16
_TILE_ROWS = 4 * SIMD_WIDTH


class WeightedDataset(NamedTuple):
    """Training rows as points.

    Attributes
    ----------
    points : array of shape (rows, axes)
        The embedded rows.
    classes, weights, held_out_weights : arrays of shape (rows,)
        As in `TrainingSample`.
    class_count : int
        The number of classes.
    validation_rows : array
        The rows whose leave-one-out scores a fit returns.
    """

    points: FloatArray
    classes: IntArray
    class_count: int
    weights: FloatArray
    held_out_weights: FloatArray
    validation_rows: IntArray


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Each class as a mixture of Student's t densities: Gaussians of uncertain scale.

    Attributes
    ----------
    starts : array of shape (classes,)
        Each class's first component.
    means : array of shape (components, axes)
        The components' locations.
    whiteners : array of shape (components, axes, axes)
        The inverse of each covariance's Cholesky factor.
    log_scales : array of shape (components,)
        The log of each component's weight in its class, less half its log determinant.
    degrees_of_freedom : array of shape ()
        Shared by all components.
    """

    starts: IntArray
    means: FloatArray
    whiteners: FloatArray
    log_scales: FloatArray
    degrees_of_freedom: FloatArray

    @classmethod
    def fit(
        cls,
        data: WeightedDataset,
        rows_per_component: float,
        pooling: float,
        ridge: float,
        degrees_of_freedom: float,
    ) -> tuple[Self, FloatArray]:
        """Return the mixture, and its leave-one-out scores as (validation rows, classes).

        Σ_k = (S_k + pooling·S/N) / (N_k + pooling) + ridge·I, for scatters S_k that sum to S.
        `ridge` is a fraction of the mean variance. A class with too few rows takes the density of
        all rows.
        """
        points, width = data.points, data.points.shape[1]
        labels, component_counts = _assign_components(data, rows_per_component)
        component_count = int(component_counts.sum())
        totals, means, scatters = _compute_component_moments(data, labels, component_count)
        covariances = scatters + pooling * scatters.sum(axis=0) / data.weights.sum()
        covariances /= (totals + pooling)[:, None, None]
        is_empty = np.isin(np.arange(component_count), labels, invert=True)
        if is_empty.any():
            covariances[is_empty] = points.T @ points / len(points)
        covariances += ridge * points.var(axis=0).mean() * np.eye(width)
        factors = np.linalg.cholesky(covariances)

        starts = compute_offsets(component_counts)[:-1]
        class_totals = np.add.reduceat(totals, starts).repeat(component_counts)
        half_log_determinants = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        log_scales = np.log(totals / class_totals) - half_log_determinants
        whiteners = np.linalg.inv(factors)
        mixture = cls(starts, means, whiteners, log_scales, np.array(float(degrees_of_freedom)))
        return mixture, mixture._score_held_out(data, labels, totals, pooling)

    def score_points(self, points: FloatArray) -> FloatArray:
        """Return damped log densities relative to the best class, as (rows, classes)."""
        chunks = split_rows(points, len(self.means))
        return np.concatenate([self.score_distances(self.compute_distances(c)) for c in chunks])

    def score_distances(self, distances: FloatArray) -> FloatArray:
        """Return the scores of the points with these results of `compute_distances`."""
        return self._combine_components(
            self.log_scales[:, None] + self.compute_log_kernels(distances)
        )

    def compute_distances(self, points: FloatArray) -> FloatArray:
        """Return squared Mahalanobis distances as (components, rows). Further axes are ignored."""
        (component_count, width), row_count = self.means.shape, len(points)
        # The reshapes reject the arrays of a damaged file before the kernel reads them.
        whiteners = self.whiteners.reshape(component_count, width, width)
        points = np.ascontiguousarray(points[:, :width]).reshape(row_count, width)
        if row_count == 1:  # the kernel would process a whole tile
            whitened = np.matvec(whiteners, points - self.means)
            return np.vecdot(whitened, whitened)[:, None]
        padded_row_count = -(-row_count // _TILE_ROWS) * _TILE_ROWS
        distances = allocate_aligned_zeros(component_count, padded_row_count)
        tile = allocate_aligned_zeros(2 * width, _TILE_ROWS)
        _measure_distances(distances, points, self.means, whiteners, tile)
        return distances[:, :row_count]

    def compute_gradients(self, points: FloatArray) -> FloatArray:
        """Return the gradients of half the squared distances, as (rows, components, axes)."""
        augmented = np.column_stack([points, np.ones(len(points))])
        return (augmented @ self._augmented_precisions).reshape(len(points), *self.means.shape)

    def compute_derivatives(self, points: FloatArray, direction: FloatArray) -> FloatArray:
        """Return the squared distances' derivatives along `direction`, as (rows, components)."""
        coefficients = self._augmented_precisions.reshape(-1, *self.means.shape) @ (2 * direction)
        return points @ coefficients[:-1] + coefficients[-1]

    @cached_property
    def _augmented_precisions(self) -> FloatArray:
        """The matrix whose product with (x, 1) is Σ_k⁻¹·(x − μ_k) for all components k."""
        precisions = self.whiteners.mT @ self.whiteners
        offsets = -np.matvec(precisions, self.means)
        return np.vstack([np.concatenate(precisions, axis=1), offsets.ravel()])

    def _score_held_out(
        self, data: WeightedDataset, labels: IntArray, totals: FloatArray, pooling: float
    ) -> FloatArray:
        """Remove each row from its component, by the rank-one update of Sherman and Morrison."""
        distances = self.compute_distances(data.points[data.validation_rows])
        log_densities = self.log_scales[:, None] + self.compute_log_kernels(distances)
        rows = np.flatnonzero(labels[data.validation_rows] >= 0)
        k = labels[data.validation_rows[rows]]
        held_out = data.held_out_weights[data.validation_rows[rows]]
        inflation = totals[k] / np.maximum(totals[k] - held_out, 1e-9 * held_out)
        leverage = held_out * inflation * distances[k, rows] * (1 + pooling / data.weights.sum())
        determinant_ratio = np.maximum(1 - leverage / (totals[k] + pooling), 1e-6)
        log_kernels = self.compute_log_kernels(
            inflation**2 * distances[k, rows] / determinant_ratio
        )
        log_densities[k, rows] = self.log_scales[k] + log_kernels - np.log(determinant_ratio) / 2
        return self._combine_components(log_densities)

    def compute_log_kernels(self, distances: FloatArray) -> FloatArray:
        """Return the log density at squared `distances`, less that at a component's mean."""
        freedom = float(self.degrees_of_freedom)
        return -(freedom + self.means.shape[1]) / 2 * np.log(1 + distances / freedom)

    def _combine_components(self, log_densities: FloatArray) -> FloatArray:
        """Return (rows, classes) scores. `log_densities`, (components, rows), is overwritten."""
        log_densities -= log_densities.max(axis=0)
        np.maximum(log_densities, -700, out=log_densities)
        if len(log_densities) > len(self.starts):
            densities = exponentiate_logs(log_densities)
            spans = pairwise([*self.starts.tolist(), len(densities)])
            log_densities = np.log([densities[start:stop].sum(axis=0) for start, stop in spans])
        log_ratios = log_densities.max(axis=0) - log_densities
        return -DAMPING_SCALE * np.log(1 + log_ratios / DAMPING_SCALE).T


@dataclass(frozen=True, eq=False)
class RidgeDiscriminant:
    """Linear discriminants on a point x and its RBF kernel exp(−|x − p|²) with each prototype p.

    The discriminants of Gaussians with one covariance span the same space as a ridge regression
    on the class indicators (Hastie, Tibshirani and Buja, 1994), which is how they are fitted.

    Attributes
    ----------
    prototypes : array of shape (prototypes, axes)
        Cluster centers. With none, the discriminants are linear in x.
    slopes : array of shape (axes + prototypes, classes)
        The regression's coefficients.
    intercepts : array of shape (classes,)
        Its constant terms.
    """

    prototypes: FloatArray
    slopes: FloatArray
    intercepts: FloatArray

    @classmethod
    def fit(cls, data: WeightedDataset, max_prototypes: int) -> tuple[Self, FloatArray]:
        """Return the fit with the ridge of least leave-one-out loss, and those scores."""
        points, weights, rows = data.points, data.weights, data.validation_rows
        prototypes = _select_prototypes(points, max_prototypes)
        inputs = np.hstack([points, _compute_rbf_kernel(points, prototypes)])
        center = weights @ inputs / weights.sum()
        inputs -= center
        targets = _encode_targets(data)

        # One eigendecomposition solves the regression for every ridge.
        whitener = _build_whitener(prototypes)
        weighted = inputs * np.sqrt(weights)[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(whitener.T @ (weighted.T @ weighted) @ whitener)
        axes = whitener @ eigenvectors
        inverses = 1 / (np.maximum(eigenvalues, 0) + _RIDGES[:, None])
        solutions = inverses[:, :, None] * (axes.T @ (inputs.T @ (targets * weights[:, None])))

        rotated = inputs[rows] @ axes
        leverage = data.held_out_weights[rows] * (inverses @ (rotated**2).T + 1 / weights.sum())
        errors = (rotated @ solutions - targets[rows]) / np.maximum(1 - leverage, 1e-6)[..., None]
        hinge_errors = np.where(errors * targets[rows] < 0, errors, 0)  # overshooting costs nothing
        losses = np.einsum("rnk,rnk,n->r", hinge_errors, hinge_errors, weights[rows])
        best = int(np.argmax(losses <= losses.min() * (1 + 1e-6)))
        slopes = axes @ solutions[best]
        return cls(prototypes, slopes, -center @ slopes), targets[rows] + errors[best]

    def score_points(self, points: FloatArray) -> FloatArray:
        """Return the discriminants as (rows, classes)."""
        width = points.shape[1]
        scores = points @ self.slopes[:width] + self.intercepts
        if len(kernel_slopes := self.slopes[width:]):
            scores += np.concatenate(
                [
                    exponentiate_logs(self.compute_log_kernels(chunk)) @ kernel_slopes
                    for chunk in split_rows(points, len(kernel_slopes))
                ]
            )
        return scores

    def compute_log_kernels(self, points: FloatArray) -> FloatArray:
        """Return −|x − p|² as (rows, prototypes)."""
        return _augment_points(points) @ self._augmented_prototypes

    @cached_property
    def _augmented_prototypes(self) -> FloatArray:
        return _augment_prototypes(self.prototypes)


type GaussianMember = StudentMixture | RidgeDiscriminant


def assign_clusters(points: FloatArray, max_clusters: int) -> IntArray:
    """Return labels from a few iterations of k-means. No cluster is below MIN_GROUP_ROWS points."""
    if max_clusters < 2:
        return np.zeros(len(points), np.int64)
    centers = points[:max_clusters]
    for _ in range(_KMEANS_ITERATIONS):
        labels = _find_nearest(points, centers)
        centers, sizes = _compute_centers(points, labels)
    if (sizes < MIN_GROUP_ROWS).any():
        labels = _find_nearest(points, centers[sizes >= MIN_GROUP_ROWS])
        sizes = np.bincount(labels)
        labels[sizes[labels] < MIN_GROUP_ROWS] = sizes.argmax()
    return np.unique(labels, return_inverse=True)[1]


def _find_nearest(points: FloatArray, centers: FloatArray) -> IntArray:
    scores = points @ centers.T
    scores -= (centers**2).sum(axis=1) / 2 + 1e-8 * np.arange(len(centers))  # the first wins a tie
    return scores.argmax(axis=1)


def _compute_centers(points: FloatArray, labels: IntArray) -> tuple[Array, IntArray]:
    """Return the mean and the size of each non-empty cluster."""
    width, sizes = points.shape[1], np.bincount(labels)
    cells = (labels[:, None] * width + np.arange(width)).ravel()
    sums = np.bincount(cells, points.ravel(), len(sizes) * width).reshape(len(sizes), width)
    return sums[sizes > 0] / sizes[sizes > 0, None], sizes[sizes > 0]


def _assign_components(
    data: WeightedDataset, rows_per_component: float
) -> tuple[IntArray, IntArray]:
    """Return each row's component, or -1 in a class of too few rows, and each class's count."""
    components, counts = np.full(len(data.points), -1), np.ones(data.class_count, np.int64)
    for c in np.flatnonzero(np.bincount(data.classes) >= MIN_GROUP_ROWS).tolist():
        rows = np.flatnonzero(data.classes == c)
        max_clusters = int(min(len(rows) // rows_per_component, _MAX_CLASS_COMPONENTS))
        labels = assign_clusters(data.points[rows], max_clusters)
        components[rows] = counts[:c].sum() + labels
        counts[c] = labels.max() + 1
    return components, counts


def _compute_component_moments(
    data: WeightedDataset, labels: IntArray, component_count: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each component's total weight, mean and scatter: 1, 0 and 0 if it has no rows."""
    width = data.points.shape[1]
    totals, means = np.ones(component_count), np.zeros((component_count, width))
    scatters = np.zeros((component_count, width, width))
    for k in np.unique(labels[labels >= 0]).tolist():
        points, weights = data.points[labels == k], data.weights[labels == k]
        totals[k] = weights.sum()
        means[k] = weights @ points / totals[k]
        deviations = (points - means[k]) * np.sqrt(weights[:, None])
        scatters[k] = deviations.T @ deviations
    return totals, means, scatters


def _select_prototypes(points: FloatArray, max_count: int) -> FloatArray:
    if max_count < 2:
        return points[:0]
    subset = points[: 16 * max_count]
    return _compute_centers(subset, assign_clusters(subset, max_count))[0]


def _build_whitener(prototypes: FloatArray) -> FloatArray:
    """Return the basis in which the ridge penalises a function's norm under the kernel."""
    prototype_count, width = prototypes.shape
    whitener = np.eye(width + prototype_count)
    gram = _compute_rbf_kernel(prototypes, prototypes)
    gram += 1e-5 * np.eye(prototype_count)
    whitener[width:, width:] = np.linalg.inv(np.linalg.cholesky(gram)).T
    whitener[:width] /= 2 if prototype_count else 1
    return whitener


def _encode_targets(data: WeightedDataset) -> FloatArray:
    """Return centered class indicators on about the scale of log odds; 0 for a tiny class."""
    has_enough_rows = np.bincount(data.classes, minlength=data.class_count) >= MIN_GROUP_ROWS
    indicators = (data.classes[:, None] == np.arange(data.class_count)) * has_enough_rows
    return 4 * (indicators - data.weights @ indicators / data.weights.sum())


def split_rows(rows: Array, floats_per_row: int) -> list[Array]:
    """Split into at least one chunk of rows, each small enough to be processed in cache."""
    step = max(_CHUNK_FLOATS // floats_per_row // _TILE_ROWS, 4) * _TILE_ROWS
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]


def _augment_prototypes(prototypes: FloatArray) -> FloatArray:
    """Return the columns (2p, −1, −|p|²), whose product with (x, |x|², 1) is −|x − p|²."""
    norms = np.vecdot(prototypes, prototypes)
    return np.vstack([2 * prototypes.T, -np.ones(len(prototypes)), -norms])


def _augment_points(points: FloatArray) -> FloatArray:
    augmented = np.ones((len(points), points.shape[1] + 2))
    augmented[:, :-2], augmented[:, -2] = points, np.vecdot(points, points)
    return augmented


def _compute_rbf_kernel(points: FloatArray, prototypes: FloatArray) -> FloatArray:
    """Return exp(−|x − p|²) as (rows, prototypes), from one matrix product."""
    return exponentiate_logs(_augment_points(points) @ _augment_prototypes(prototypes))


def exponentiate_logs(logs: FloatArray) -> FloatArray:
    """Return exp(logs) for `logs` of at most about 0, which may be overwritten."""
    cells = logs.ravel()
    _exponentiate_cells(cells)
    return cells.reshape(logs.shape)


@kernel(lambda cells: 5 * cells.size)
def _exponentiate_cells(cells: FloatArray) -> None:
    for cell in range(len(cells)):
        cells[cell] = compute_exp(cells[cell])


@kernel(lambda distances, _, __, whiteners, ___: distances.shape[1] * whiteners.size)
def _measure_distances(
    distances: FloatArray,
    points: FloatArray,
    means: FloatArray,
    whiteners: FloatArray,
    tile: FloatArray,
) -> None:
    """Compute |W·(x − mean)|² for lower triangular W, on four vectors of rows at a time.

    The first half of `tile` holds the deviations by axis, and the second half the points.
    """
    width, stride = means.shape[1], distances.shape[1] // SIMD_WIDTH
    for start in range(0, len(points), _TILE_ROWS):
        for i in range(min(_TILE_ROWS, len(points) - start)):
            for j in range(width):
                tile[width + j, i] = points[start + i, j]
        for k in range(len(means)):
            index = k * stride + start // SIMD_WIDTH
            sum0 = sum1 = sum2 = sum3 = zero = load_vector(distances, index)
            for j in range(width):
                for vector in range(4):
                    deviations = load_vector(tile, 4 * (width + j) + vector) - means[k, j]
                    store_vector(tile, 4 * j + vector, deviations)
            for j in range(width):
                z0 = z1 = z2 = z3 = zero
                for axis in range(j + 1):
                    coefficient = whiteners[k, j, np.uint64(axis)]
                    z0 = multiply_add(load_vector(tile, 4 * axis), coefficient, z0)
                    z1 = multiply_add(load_vector(tile, 4 * axis + 1), coefficient, z1)
                    z2 = multiply_add(load_vector(tile, 4 * axis + 2), coefficient, z2)
                    z3 = multiply_add(load_vector(tile, 4 * axis + 3), coefficient, z3)
                sum0, sum1 = multiply_add(z0, z0, sum0), multiply_add(z1, z1, sum1)
                sum2, sum3 = multiply_add(z2, z2, sum2), multiply_add(z3, z3, sum3)
            store_vector(distances, index, sum0)
            store_vector(distances, index + 1, sum1)
            store_vector(distances, index + 2, sum2)
            store_vector(distances, index + 3, sum3)
