"""Weighted sampling of rows, from which both mixtures draw their k-means++ seeds."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray


def sample_indices(weights: FloatArray, uniforms: FloatArray) -> IntArray:
    """Map each uniform variate in [0, 1) to an index, with probability proportional to weight."""
    cumulative_weights = np.cumsum(weights)
    return cumulative_weights.searchsorted(uniforms * cumulative_weights[-1])
