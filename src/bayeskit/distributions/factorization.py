"""The likelihood of a whole row, as a product of conditional distributions."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from bayeskit.distributions.conditional import ConditionalDistribution, IntegrationGrid
from bayeskit.distributions.likelihoods import Factor
from bayeskit.distributions.multivariate_normal import LinearDiscriminant


class Factorization:
    """Distributions that are estimated and compiled on first use.

    A sequence of `partial_fit` calls therefore only counts.
    """

    def __init__(self, estimate: Callable[[], Sequence[ConditionalDistribution]]) -> None:
        self._estimate = estimate
        self._factors: list[Factor] | None = None

    @cached_property
    def distributions(self) -> tuple[ConditionalDistribution, ...]:
        """The distributions, which cover disjoint groups of columns."""
        return tuple(self._estimate())

    def compile_factors(self) -> list[Factor]:
        """Return the compiled form, which may omit a term that is equal in all classes."""
        if self._factors is None:
            self._factors = [factor for each in self.distributions for factor in each.factors]
        return self._factors

    @property
    def normalized_factors(self) -> list[Factor]:
        """The compiled form with no term omitted."""
        return normalize_factors(self.compile_factors())

    def build_grid(self, column: int) -> IntegrationGrid:
        """Return a rule for integrating over the numeric column at an index of the schema."""
        for distribution in self.distributions:
            if column in distribution.columns:
                return distribution.build_grid(int(np.searchsorted(distribution.columns, column)))
        raise KeyError(column)


def normalize_factors(factors: Iterable[Factor]) -> list[Factor]:
    """Replace each factor that omits a term common to all classes with the whole density."""
    return [each.density if isinstance(each, LinearDiscriminant) else each for each in factors]
