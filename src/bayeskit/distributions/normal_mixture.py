"""The posterior of a continuous variable: a finite mixture of normal distributions."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr, ndtri

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.text_table import align_columns

_BATCH_CELLS = 1 << 20
_MAX_ROOT_STEPS = 5_000  # bisection across the whole range of floats takes about 2,100


class NormalMixture:
    """p(x) = Σ_k weights[k] · N(x; means[k], sds[k]²). A component of sd 0 is a point mass.

    Attributes
    ----------
    name : str
        The variable.
    weights, means, sds : ndarray of shape (components,)
        The distinct components of positive weight, by ascending mean.
    standard_error : float or None
        That of `mean()`, if the weights were estimated by sampling.
    """

    __slots__ = ("means", "name", "sds", "standard_error", "weights")

    def __init__(
        self,
        name: str,
        weights: FloatArray,
        means: FloatArray,
        sds: FloatArray,
        standard_error: float | None = None,
    ) -> None:
        if len(weights) > 1:
            is_possible = weights > 0
            components, codes = np.unique((means + 1j * sds)[is_possible], return_inverse=True)
            weights = np.bincount(codes, weights[is_possible])
            means, sds = components.real, components.imag
        self.name, self.standard_error = name, standard_error
        self.weights = to_readonly(weights / weights.sum())
        self.means, self.sds = to_readonly(means.copy()), to_readonly(sds.copy())

    def mean(self) -> float:
        """Return the mean."""
        return float(self.weights @ self.means)

    def sd(self) -> float:
        """Return the standard deviation."""
        return math.sqrt(self.weights @ (self.sds**2 + (self.means - self.mean()) ** 2))

    def interval(self, mass: float = 0.95) -> tuple[float, float]:
        """Return the central interval of probability `mass`, as (low, high)."""
        if not isinstance(mass, Real) or not 0 < float(mass) < 1:
            raise InputError(t"mass must be a number between 0 and 1, not {format_value(mass)}")
        tail = (1 - mass) / 2
        mirrored = NormalMixture(self.name, self.weights, -self.means, self.sds)
        return self._find_quantile(tail), 0.0 - mirrored._find_quantile(tail)

    def pdf(self, x: Any) -> Any:
        """Return the density at a number or at each of an array. It is inf at a point mass."""
        return self._sum_components(x, self._compute_densities)

    def cdf(self, x: Any) -> Any:
        """Return P(variable ≤ x) for a number or for each of an array."""
        return self._sum_components(x, self._compute_probabilities)

    def __repr__(self) -> str:
        sd = self.sd()
        values = [self.mean(), sd, *self.interval()]
        magnitude = max(map(abs, values))
        digits = min(max(6, 3 + math.ceil(math.log10(magnitude / sd))), 17) if sd else 15
        rows = [
            [label, f"{value:.{digits if label != 'sd' else 6}g}"]
            for label, value in zip(("mean", "sd", "2.5%", "97.5%"), values, strict=True)
        ]
        if self.standard_error is not None:
            rows.insert(1, ["±", f"{self.standard_error:.2g}"])
        return align_columns([[self.name, localize_text("value")], *rows], left_count=1)

    def _compute_densities(self, deviations: FloatArray) -> FloatArray:
        densities = np.exp(-0.5 * (deviations / self.sds) ** 2) / (self.sds * math.sqrt(math.tau))
        return np.where(self.sds > 0, densities, np.where(deviations == 0, np.inf, 0))

    def _compute_probabilities(self, deviations: FloatArray) -> FloatArray:
        return np.where(self.sds > 0, ndtr(deviations / self.sds), deviations >= 0)

    def _sum_components(self, x: Any, evaluate: Callable[[FloatArray], FloatArray]) -> Any:
        """Return the weighted sum of `evaluate` at the deviations of `x` from `means`."""
        try:
            points = np.asarray(x, np.float64)
        except TypeError, ValueError:
            points = np.array(np.nan)
        if np.isnan(points).any():
            raise InputError(t"x must be a number or an array of numbers, not {format_value(x)}")
        batches = np.array_split(points.ravel(), 1 + points.size * len(self.means) // _BATCH_CELLS)
        with np.errstate(all="ignore"):
            sums = [evaluate(batch[:, None] - self.means) @ self.weights for batch in batches]
        return np.concatenate(sums).reshape(points.shape) if points.ndim else float(sums[0][0])

    def _find_quantile(self, probability: float) -> float:
        """Return the least x with cdf(x) ≥ `probability`. The components' quantiles bracket it."""
        quantiles = self.means + self.sds * ndtri(probability)
        low, high = float(quantiles.min()), float(quantiles.max())
        if self.cdf(low) >= probability:
            return low
        if self.cdf(high) <= probability:
            return high
        root = brentq(
            lambda x: self.cdf(x) - probability, low, high, xtol=1e-300, maxiter=_MAX_ROOT_STEPS
        )
        point_masses = self.means[self.sds == 0]
        nearby = point_masses[np.isclose(point_masses, root, rtol=1e-14, atol=1e-290)]
        return float(nearby[0] if len(nearby) else root)
