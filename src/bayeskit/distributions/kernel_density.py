"""Independent kernel densities of numeric columns, with point masses."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.derivation.notation import translate_message
from bayeskit.distributions.conditional import (
    MAX_GRID_POINTS,
    IntegrationGrid,
    cover_neighbourhoods,
)
from bayeskit.distributions.gauss_transform import GaussTransform
from bayeskit.distributions.likelihoods import MIN_VARIANCE, Factor, select_numbers
from bayeskit.distributions.numeric_density import NumericDensity, Smoothing
from bayeskit.distributions.point_masses import PointMasses, split_point_masses
from bayeskit.stats.moments import Moments
from bayeskit.stats.sketch_points import SketchPoints
from bayeskit.stats.sketches import ValueSketches
from bayeskit.stats.statistic import Statistics

_KERNEL_DENSITY_LABEL = translate_message("kernel density")
_POINT_MASS_LABEL = translate_message("point mass")
_MIN_BANDWIDTH = 1e-200  # so that distances in bandwidths stay finite
_GRID_RADIUS = 9  # in bandwidths
_MIN_GRID_SIZE = 50  # points per class


@dataclass(frozen=True, eq=False)
class KernelDensity(NumericDensity):
    """p(x | c) = Σ_i w_i · φ((x − x_i) / h) / (h · Σ_i w_i), over the points of a class's sketch.

    A point mass has a probability of its own. The density is then that of the other points, times
    the probability of all other values. A constant column adds nothing, and a class with no
    point takes the density of the column, Σ_c p(x | c) · N_c / N.

    Attributes
    ----------
    points : SketchPoints
        The x_i and w_i of all classes and columns. `get_points` returns those of one.
    bandwidths : ndarray of shape (classes, columns)
        h. It is 0 in a constant column.
    means, variances : ndarray of shape (classes, columns)
        The smoothed moments of `points`.
    point_masses : dict of int to PointMasses
        By index in `columns`, for the columns that have any.
    """

    statistic_type = ValueSketches

    points: SketchPoints = field(repr=False)
    bandwidths: FloatArray
    means: FloatArray
    variances: FloatArray
    point_masses: dict[int, PointMasses]
    _transform: GaussTransform = field(repr=False)

    @classmethod
    def estimate_parameters(
        cls, schema: Schema, statistics: Statistics, positions: IntArray, smoothing: Smoothing
    ) -> Self:
        """Separate the point masses of each column, and select bandwidths for the other points."""
        sketches, moments = statistics[ValueSketches], statistics[Moments]
        point_masses, points = split_point_masses(sketches, smoothing.alpha)
        means, variances = (each[:, positions] for each in smoothing.estimate_normals(moments))
        if indices := list(point_masses):
            remaining = smoothing.estimate_normals(_compute_moments(points, moments))
            means[:, indices], variances[:, indices] = (each[:, indices] for each in remaining)

        offsets, values, weights, widths = points
        totals, quartiles = np.zeros(len(widths)), np.zeros((3, len(widths)))
        _compute_quartiles(weights, values, offsets, totals, quartiles)
        bandwidths = _select_bandwidths(points, totals, quartiles[2] - quartiles[0], variances)
        transform = GaussTransform(points, totals, bandwidths, quartiles[1])
        sketches.check_memory_limit(transform.byte_count)
        columns, by_class = schema.numeric[positions], bandwidths.reshape(len(positions), -1).T
        return cls(schema, columns, points, by_class, means, variances, point_masses, transform)

    def get_points(self, class_index: int, index: int) -> tuple[FloatArray, FloatArray]:
        """Return the x_i and w_i of one class in ``columns[index]``."""
        return self.points.get_sketch(index * len(self.bandwidths) + class_index)

    def compute_log_densities(self, values: FloatArray) -> FloatArray:
        """Return log p(x | c), or log P(x | c) at a point mass, as (rows, classes, columns)."""
        by_column = [
            self.sum_log_densities(values[:, 0, index, None], index)
            for index in range(len(self.columns))
        ]
        return np.stack(by_column, axis=-1)

    def score_column(self, batch: EncodedBatch, rows: IntArray, index: int) -> FloatArray:
        """Return log p(x | c) of one column, as (rows, classes)."""
        return self.sum_log_densities(batch.numbers[rows, self.positions[index], None], index)

    def sum_log_densities(self, values: FloatArray, first_index: int = 0) -> FloatArray:
        """Return the sum over consecutive columns from `first_index`, as (rows, classes)."""
        logs = np.zeros((len(self.bandwidths), len(values)))
        by_column = np.array(values.T, order="C")
        for index, column_values in enumerate(by_column if self.point_masses else (), first_index):
            if masses := self.point_masses.get(index):
                mass_indices = masses.find_indices(column_values)
                logs += masses.log_probabilities.take(mass_indices, axis=1)
                column_values[mass_indices < len(masses.values)] = np.nan  # takes no density
        self._transform.add_log_densities(by_column, logs, first_index)
        return logs.T

    def format_density(self, value: float, class_index: int, index: int) -> Any:
        """Return the name of the density, which has no short formula."""
        return _KERNEL_DENSITY_LABEL

    def format_likelihood(self, value: float, class_index: int, index: int) -> Any:
        """Return the notation of one likelihood. That of a point mass is a probability."""
        if index in self.point_masses and value in self.point_masses[index].values:
            return _POINT_MASS_LABEL
        return super().format_likelihood(value, class_index, index)

    def build_grid(self, index: int) -> IntegrationGrid:
        """Return a rule that covers the kernels, and gives each point mass the weight 1."""
        size = max(MAX_GRID_POINTS // len(self.bandwidths), _MIN_GRID_SIZE)
        parts = [
            cover_neighbourhoods(centres, _GRID_RADIUS * bandwidth, size)
            for class_index, bandwidth in enumerate(self.bandwidths[:, index])
            if len(centres := self.get_points(class_index, index)[0])
        ]
        grid = IntegrationGrid.from_values(np.concatenate(parts or [np.zeros(1)]))
        if index not in self.point_masses:
            return grid
        masses = self.point_masses[index].values
        # A grid point on a mass would be scored as that mass, so it moves to the next float.
        is_mass = np.isin(grid.values, masses)
        values = np.where(is_mass, np.nextafter(grid.values, np.inf), grid.values)
        return IntegrationGrid(
            np.append(values, masses), np.append(grid.weights, np.ones(len(masses)))
        )

    def _substitute_mixtures(self, logs: FloatArray) -> FloatArray:
        return logs  # `GaussTransform` has substituted them

    def _compile_factors(self) -> list[Factor]:
        return [_KernelDensityFactor(self)]


class _KernelDensityFactor:
    def __init__(self, density: KernelDensity) -> None:
        self.density = density

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        logs = self.density.sum_log_densities(select_numbers(batch, self.density.positions))
        unpack_vectors(scores, logs.shape[1])[...] += logs


def _compute_moments(points: SketchPoints, template: Moments) -> Moments:
    """Return the moments of some sketches, for as many classes as `template` has."""
    columns, classes = np.divmod(points.get_sketch_indices(), len(template.origins))
    return template.replace_rows((classes, columns), points.values, points.weights)


def _select_bandwidths(
    points: SketchPoints, totals: FloatArray, ranges: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return h = 1.06 · min(σ, 3·IQR/1.349) · N^(−1/5) for each sketch; 0 in a constant column.

    This is the normal reference rule (Silverman 1986, section 3.4.2), but the interquartile range
    in `ranges` replaces only a σ three times as large: narrower kernels made posteriors
    overconfident. Ties cannot shrink that range below the one of the distinct values, and h is at
    least half the step between a column's values, so that rounded values do not give spikes.
    """
    offsets, values, _, widths = points
    class_count, sizes = len(variances), np.diff(offsets)
    has_range, trimmed = sizes > 1, sizes // 4
    upper, lower = (offsets[1:] - 1 - trimmed)[has_range], (offsets[:-1] + trimmed)[has_range]
    distinct_ranges = np.zeros(len(sizes))
    distinct_ranges[has_range] = values[upper] - values[lower]

    spans = distinct_ranges.reshape(-1, class_count)
    gap_counts = (has_range * (sizes - 1 - 2 * trimmed)).reshape(-1, class_count)
    min_steps = np.where(gap_counts > 0, spans / np.maximum(gap_counts, 1), np.inf).min(axis=1)
    mean_steps = spans.sum(axis=1) / np.maximum(gap_counts.sum(axis=1), 1)
    steps = np.minimum(mean_steps, 10 * min_steps)  # an outlier in a small class must not set it

    ranges = np.maximum(ranges, np.where(widths == 0, distinct_ranges, 0))
    deviations = np.sqrt(variances.T.ravel())
    scales = np.where(sizes >= 4, np.minimum(deviations, 3 * ranges / 1.349), deviations)
    minimums = np.maximum(np.maximum(steps.repeat(class_count), widths) / 2, _MIN_BANDWIDTH)
    bandwidths = np.maximum(1.06 * scales * np.maximum(totals, 1) ** -0.2, minimums)
    return bandwidths * (variances >= MIN_VARIANCE).any(axis=0).repeat(class_count)


@kernel()
def _compute_quartiles(
    weights: FloatArray,
    values: FloatArray,
    offsets: IntArray,
    totals: FloatArray,
    quartiles: FloatArray,
) -> None:
    """Interpolate, with each point at the middle of its weight (Parzen's mid-quantiles)."""
    for s in range(len(totals)):
        first, last = offsets[s], offsets[s + 1] - 1
        for i in range(first, last + 1):
            totals[s] += weights[i]
        for q in range(3 if first <= last else 0):
            i, remaining = first, totals[s] * (q + 1) / 4 - weights[first] / 2
            while i < last and remaining >= (weights[i] + weights[i + 1]) / 2:
                i, remaining = i + 1, remaining - (weights[i] + weights[i + 1]) / 2
            quartiles[q, s] = values[i]
            if i < last and remaining > 0:
                fraction = 2 * remaining / (weights[i] + weights[i + 1])
                quartiles[q, s] += fraction * (values[i + 1] - values[i])
