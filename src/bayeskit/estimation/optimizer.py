"""Scale-invariant maximisation of a log density within box constraints.

Each iteration measures the distance along each direction at which the log density drops by 1/2,
which is one standard deviation for a Gaussian. Those distances scale the finite differences of a
Newton step, whose Hessian gives the next directions. Nelder–Mead handles maxima at which the
function is not differentiable.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from bayeskit._runtime.array_types import BoolArray, FloatArray

DIVERGENCE_LIMIT = 1e100
"""A coordinate above this, or a width below its reciprocal, indicates divergence."""

_MAX_ITERATIONS = 80
_EXPANSION_FACTOR = 3.0
_MIN_CURVATURE = 1e-3  # after scaling, the curvature at a regular maximum is near 1

type MaximumType = Literal["regular", "flat", "nonsmooth", "boundary"]
"""The Hessian is negative definite, is singular, does not exist, or needs infeasible points."""


class LocalMaximum(NamedTuple):
    """The best point that the optimizer found, and the function's shape around it."""

    x: FloatArray
    value: float
    half_widths: FloatArray
    """(parameters, 2): the distances down and up each axis at which the value drops by 1/2."""
    covariance_factor: FloatArray | None
    """R such that R·Rᵀ is the inverse of the negative Hessian; None unless `kind` is regular."""
    directions: FloatArray
    """The principal directions as columns, each scaled by the width along it."""
    kind: MaximumType
    converged: bool

    @property
    def widths(self) -> FloatArray:
        """The larger finite half-width along each axis."""
        return _select_widths(self.half_widths)

    @property
    def is_singular(self) -> BoolArray:
        """By parameter, whether the width is below floating-point resolution, as at a pole."""
        resolution = np.maximum(64 * np.spacing(abs(self.x)), 1 / DIVERGENCE_LIMIT)
        return self.half_widths.max(1) < resolution


class BoundedOptimizer:
    """A maximiser that records the best point evaluated, as `x` and `value`.

    Parameters
    ----------
    objective : callable
        Maps a vector to a log density, which is −∞ at infeasible points.
    start : ndarray of shape (parameters,)
        The initial point.
    low, high : ndarray of shape (parameters,) or float
        Inclusive bounds.
    """

    def __init__(
        self,
        objective: Callable[[FloatArray], float],
        start: FloatArray,
        low: FloatArray | float = -math.inf,
        high: FloatArray | float = math.inf,
    ) -> None:
        self.objective, self.x, self.value = objective, start, objective(start)
        self.low, self.high = np.broadcast_arrays(low, high, start)[:2]

    def evaluate(self, x: FloatArray) -> float:
        """Return the objective at `x`, or −∞ outside the bounds, and record an improvement."""
        if not ((self.low <= x) & (x <= self.high)).all():
            return -math.inf
        value = self.objective(x)
        if value > self.value + self.rounding_error:
            self.x, self.value = x, value
        return value

    @property
    def rounding_error(self) -> float:
        """The expected rounding error of the objective at the best point."""
        return 2e-15 * max(abs(self.value), 1)

    @np.errstate(all="ignore")
    def find_maximum(self) -> LocalMaximum:
        """Iterate until the value stops increasing, the point diverges or the limit is reached."""
        axes = np.diag(np.where(self.x == 0, 1, abs(self.x)) / 100)
        directions = axes
        for iteration in range(1, _MAX_ITERATIONS):
            previous_value = self.value
            directions = directions * _select_widths(self.measure_half_widths(directions))
            directions, factor, kind = self._apply_newton_step(directions)
            if factor is None and (self.value - previous_value < 1e-3 or iteration % 4 == 0):
                axes = axes * _select_widths(self.measure_half_widths(axes))
                self._run_nelder_mead(axes.diagonal())
            converged = iteration > 2 and self.value - previous_value <= 100 * self.rounding_error
            if converged or not abs(self.x).max() < DIVERGENCE_LIMIT or self.value == math.inf:
                break
        x, value = self.x, self.value
        half_widths = self.measure_half_widths(axes) * axes.diagonal()[:, None]
        return LocalMaximum(x, value, half_widths, factor, directions, kind, converged)

    def measure_half_widths(self, directions: FloatArray) -> FloatArray:
        """Measure the multiples of each column, backward and forward, that lower the value by 1/2.

        Returns
        -------
        ndarray of shape (directions, 2)
            Accurate to a factor of 3; infinite where the value never drops that far.
        """
        return np.array(
            [[self._measure_half_width(sign * step) for sign in (-1, 1)] for step in directions.T]
        )

    def _measure_half_width(self, step: FloatArray) -> float:
        x, best_value, length = self.x, self.value, 1.0
        drop = max(0.5, 1e6 * self.rounding_error)
        while (value := self.evaluate(x + length * step)) < best_value - drop:
            length /= _EXPANSION_FACTOR
            if length < 1e-30 or (x + length * step == x).all():
                return 0.0
        if length < 1:
            return length
        max_distance = _EXPANSION_FACTOR**2 * DIVERGENCE_LIMIT
        while value >= best_value - drop:
            best_value, length = max(best_value, value), length * _EXPANSION_FACTOR
            if not abs(length * step).max() < max_distance or length > DIVERGENCE_LIMIT**2:
                return math.inf
            value = self.evaluate(x + length * step)
        return length / _EXPANSION_FACTOR

    def _apply_newton_step(
        self, directions: FloatArray
    ) -> tuple[FloatArray, FloatArray | None, MaximumType]:
        """Take one damped step, and return the new directions, covariance factor and type."""
        x, value = self.x, self.value
        resolution = (np.spacing(abs(x)) / abs(directions).max(1)).max()
        min_step_size = max(self.rounding_error**0.25, 100 * resolution)
        # The second step size is for objectives whose rounding error is larger than expected.
        for step_size in (min(min_step_size, 0.1), min(30 * min_step_size, 0.1)):
            steps = ((x + step_size * directions.T) - x).T  # rounded to representable offsets
            gradient, curvature, is_smooth = self._estimate_derivatives(x, value, steps, step_size)
            if is_smooth or not np.isfinite(curvature).all():
                break
        if not np.isfinite(curvature).all():
            return directions, None, "boundary"
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        eigenvectors /= np.sqrt(np.maximum(abs(eigenvalues), 1e-6))
        factor = steps / step_size @ eigenvectors
        for damping in 0.25 ** np.arange(8):
            trial = x + damping * factor @ (gradient @ eigenvectors)
            if self.evaluate(trial) > value - self.rounding_error:
                break

        new_directions = factor if is_smooth and factor.any(1).all() else directions
        if is_smooth and eigenvalues.min() >= _MIN_CURVATURE:
            return new_directions, factor, "regular"
        is_flat = abs(eigenvalues).min() < _MIN_CURVATURE
        return new_directions, None, "flat" if is_flat else "nonsmooth"

    def _estimate_derivatives(
        self, x: FloatArray, value: float, steps: FloatArray, step_size: float
    ) -> tuple[FloatArray, FloatArray, bool]:
        """Return the gradient, the negative Hessian, and whether doubled steps agree with it."""

        def compute_differences(step: FloatArray) -> tuple[float, float]:
            forward, backward = self.evaluate(x + step) - value, self.evaluate(x - step) - value
            return (forward - backward) / (2 * step_size), -(forward + backward) / step_size**2

        gradient, diagonal = np.array([*map(compute_differences, steps.T)]).T
        coarse_diagonal = np.array([compute_differences(2 * step)[1] / 4 for step in steps.T])
        curvature = np.diag(diagonal)
        for i, j in combinations(range(len(x)), 2):
            combined = compute_differences(steps[:, i] + steps[:, j])[1]
            curvature[i, j] = curvature[j, i] = (combined - diagonal[i] - diagonal[j]) / 2
        is_smooth = (abs(coarse_diagonal - diagonal) <= 0.005 * abs(diagonal) + 1e-4).all()
        return gradient, curvature, bool(is_smooth)

    def _run_nelder_mead(self, widths: FloatArray) -> None:
        origin, size = self.x, len(self.x)

        def compute_loss(offset: FloatArray) -> float:
            """Negate the objective at the nearest point within bounds, and penalise the excess."""
            point = origin + widths * offset
            clipped = point.clip(self.low, self.high)
            return float(abs((point - clipped) / widths).sum()) - self.evaluate(clipped)

        simplex = np.vstack([np.zeros(size), np.eye(size) / 2])
        options = {
            "initial_simplex": simplex,
            "xatol": 1e-10,
            "fatol": 10 * self.rounding_error,
            "adaptive": size > 2,
        }
        minimize(compute_loss, simplex[0], method="Nelder-Mead", options=options)  # type: ignore[call-overload]


def _select_widths(half_widths: FloatArray) -> FloatArray:
    """Return the larger finite value of each pair, or 1 if there is no positive one."""
    widths = np.where(np.isfinite(half_widths), half_widths, 0).max(1)
    return np.where(widths > 0, widths, 1)


def compute_standard_deviations(covariance_factor: FloatArray) -> FloatArray:
    """Compute the root of the diagonal of R·Rᵀ without forming it, since it may overflow."""
    return np.hypot.reduce(abs(covariance_factor), axis=1)


def round_to_bounds(maximum: LocalMaximum, low: FloatArray, high: FloatArray) -> FloatArray:
    """Return the maximum's coordinates, with those within rounding error of a bound set to it."""
    width = maximum.half_widths.max(1).clip(1 / DIVERGENCE_LIMIT, 1e-3 * DIVERGENCE_LIMIT)
    x, tolerance = maximum.x, 1e-9 * width
    return np.where(x - low <= tolerance, low, np.where(high - x <= tolerance, high, x))
