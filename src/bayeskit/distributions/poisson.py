"""Independent Poisson distributions of numeric columns that hold counts."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import load_vector, pack_vectors, store_vector
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.derivation.notation import build_formula
from bayeskit.distributions.conditional import (
    MAX_GRID_POINTS,
    IntegrationGrid,
    cover_neighbourhoods,
)
from bayeskit.distributions.likelihoods import Factor, estimate_scoring_steps, select_numbers
from bayeskit.distributions.numeric_density import NumericDensity, Smoothing
from bayeskit.stats.moments import Moments
from bayeskit.stats.smoothing import compute_log, estimate_poisson_rates
from bayeskit.stats.statistic import Statistics

_compute_log_gamma = np.vectorize(math.lgamma, [float])  # importing SciPy would slow the command
_LOG_FACTORIALS = _compute_log_gamma(np.arange(1, 257))
_GRID_RADIUS = 5  # of √x, whose standard deviation is about 1/2 at any rate


@dataclass(frozen=True, eq=False)
class Poisson(NumericDensity):
    """P(x | c) = λ_c^x · exp(−λ_c) / x! for each column.

    Attributes
    ----------
    rates : ndarray of shape (classes, columns)
        λ_c. A column that was always 0 has rates of 1, so that it rules out no class.
    """

    lower_bound = 0.0
    domain_rule = t"a Poisson column holds counts"
    supports_em = True

    rates: FloatArray

    @classmethod
    def estimate_parameters(
        cls, schema: Schema, statistics: Statistics, positions: IntArray, smoothing: Smoothing
    ) -> Self:
        """Return λ_c = (Σx + α·m) / (N_c + α), where m is the mean of the column."""
        rates = estimate_poisson_rates(statistics[Moments], smoothing.alpha)[:, positions]
        return cls(schema, schema.numeric[positions], np.where(rates.any(axis=0), rates, 1))

    def compute_log_densities(self, values: FloatArray) -> FloatArray:
        """Return x·log λ_c − λ_c − log x!, as (rows, classes, columns)."""
        log_powers = values * compute_log(np.where(values > 0, self.rates, 1))
        return log_powers - self.rates - _compute_log_gamma(values + 1)

    def _compile_kernel(self) -> Factor:
        return _PoissonFactor(self.positions, self.rates)

    def format_density(self, value: float, class_index: int, index: int) -> Any:
        """Return Poisson(x; λ) with its numbers."""
        return build_formula("Poisson({}; λ = {})", value, self.rates[class_index, index])

    def build_grid(self, index: int) -> IntegrationGrid:
        """Return a rule over the integers that reaches far into both tails of every class."""
        centres = np.sqrt(np.sort(self.rates[:, index]))
        roots = cover_neighbourhoods(centres, _GRID_RADIUS, MAX_GRID_POINTS)
        return IntegrationGrid.from_values(np.round(roots.clip(0) ** 2))


class _PoissonFactor:
    def __init__(self, positions: IntArray, rates: FloatArray) -> None:
        self.positions = positions
        self.terms = pack_vectors(np.stack([rates, compute_log(rates)], axis=-1))

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        numbers = select_numbers(batch, self.positions)
        _add_poisson_terms(numbers, self.terms, _LOG_FACTORIALS, scores)


@kernel(estimate_scoring_steps)
def _add_poisson_terms(
    numbers: FloatArray, terms: FloatArray, log_factorials: FloatArray, scores: FloatArray
) -> None:
    vector_count = len(terms)
    for vector in range(vector_count):
        table = terms[vector]
        for i in range(len(numbers)):
            total = load_vector(scores, i * vector_count + vector)
            for j in range(numbers.shape[1]):
                x = numbers[i, j]
                if x > 0:
                    is_tabulated = x < len(log_factorials) and x == int(x)
                    log_factorial = log_factorials[int(x)] if is_tabulated else math.lgamma(x + 1)
                    total += x * load_vector(table, 2 * j + 1) - log_factorial
                if x == x:
                    total -= load_vector(table, 2 * j)
            store_vector(scores, i * vector_count + vector, total)
