"""The sufficient statistics of a normal sample."""

from typing import Any, NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import Array


class SampleMoments(NamedTuple):
    """The total weight, mean and scatter Σw·(x − mean)² of a sample, as floats or Fractions."""

    weight: Any = 0
    mean: Any = 0
    scatter: Any = 0

    @classmethod
    def from_values(cls, x: Array, weight: Any = 1) -> Self:
        """Compute the moments of the values `x`, each of which has the given `weight`."""
        if not (n := len(x)):
            return cls()
        # Subtracting a sample value first gives identical values a scatter of exactly 0.
        origin = x.item(0)
        deviations = x - origin
        offset = deviations.sum(keepdims=True).item() / n
        deviations -= offset
        scatter = np.square(deviations, out=deviations).sum(keepdims=True).item()
        return cls(n * weight, origin + offset, scatter * weight)

    def merge_statistics(self, other: Self) -> Self:
        """Return the moments of the pooled sample, by Chan's formula."""
        larger, smaller = (self, other) if self.weight >= other.weight else (other, self)
        if not smaller.weight:
            return larger
        weight, difference = larger.weight + smaller.weight, smaller.mean - larger.mean
        shift = difference * smaller.weight / weight
        scatter = larger.scatter + smaller.scatter + shift * larger.weight * difference
        return type(self)(weight, larger.mean + shift, scatter)
