"""The regressions of a continuous variable, one for each configuration of its discrete parents.

Each is the maximum-likelihood estimate where that exists. The *pooled* regression, which ignores
the discrete parents, covers the other cases, in fitting and scoring alike:

- A configuration with fewer rows than parameters takes the pooled regression.
- One that is fitted exactly gets the variance of one more row with the pooled variance.
- A parent that is constant, or collinear with earlier parents, gets the coefficient 0.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit.stats.group_moments import GroupMoments

_RANK_TOLERANCE = 1e-12
"""A residual below this fraction of a column's scatter is rounding error."""
_COUNT_TOLERANCE = 1e-9  # a row's responsibilities may sum to slightly less than 1


class Regressions(NamedTuple):
    """A continuous variable's parameters, with the configurations on the first axis of each."""

    intercepts: FloatArray
    coefficients: FloatArray
    variances: FloatArray


def estimate_regressions(moments: GroupMoments) -> Regressions:
    """Regress the last column of `moments` on the others, in each group."""
    child = moments.means.shape[1] - 1
    parents = np.arange(child)
    stacked, group_count = moments.prepend_total(), len(moments.weights)
    parameters = np.zeros((len(stacked.weights), len(parents) + 2))
    score_regressions(*stacked, 0.0, child, parents, parents[:0], parameters)
    parameters = parameters[-group_count:]
    return Regressions(parameters[:, 0], parameters[:, 2:], parameters[:, 1])


@kernel(lambda weights, *rest: len(weights) * (len(rest[-2]) + 3) * (len(rest[-3]) + 4) ** 2)
def score_regressions(
    weights: FloatArray,
    row_counts: FloatArray,
    means: FloatArray,
    scatter: FloatArray,
    prior_scale: float,
    child: int,
    parents: IntArray,
    candidates: IntArray,
    parameters: FloatArray,
) -> FloatArray:
    """Return the log-likelihood with each candidate as one more parent, and last with none.

    The moments are those of `GroupMoments.prepend_total`. Each row of `parameters` is overwritten
    with a group's intercept, variance and coefficients; it needs a column for a candidate too.

    If `prior_scale` is positive, the result is BGe's marginal likelihood instead, less the terms
    of the prior's mean (Kuipers, Moffa and Heckerman, 2014). `scatter` then includes the prior.
    """
    group_count, parent_count = len(weights), len(parents)
    factors = np.zeros(
        (group_count, parent_count + 2, parent_count + 2)
    )  # LDLᵀ, with D on the diagonal
    columns, scores = np.empty(parent_count + 2, np.int64), np.zeros(len(candidates) + 1)
    for i in range(parent_count):
        columns[i] = parents[i]
    reference_variance = scatter[0, child, child] / weights[0] or means[0, child] ** 2 or 1.0
    min_variance = max(_RANK_TOLERANCE * reference_variance, 1e-300)

    for index in range(len(scores)):
        p = parent_count + (index < len(candidates))
        columns[parent_count] = candidates[index] if p > parent_count else child
        columns[p] = child
        for g in range(group_count):
            for i in range(parent_count if index else 0, p + 1):  # the parents' rows never change
                for j in range(i + 1):
                    value = scatter[g, columns[i], columns[j]]
                    for k in range(j):
                        value -= factors[g, i, k] * factors[g, k, k] * factors[g, j, k]
                    if j < i:
                        factors[g, i, j] = value / factors[g, j, j] if factors[g, j, j] else 0.0
                    else:
                        is_noise = value <= _RANK_TOLERANCE * scatter[g, columns[i], columns[i]]
                        factors[g, i, i] = 0.0 if is_noise else value

            weight, residual = weights[g], factors[g, p, p]
            if prior_scale:
                score = math.lgamma((weight + p + 3) / 2) - math.lgamma((p + 3) / 2)
                score += (p + 1.5) * math.log(prior_scale) - weight / 2 * math.log(math.pi)
                for i in range(p + 1):
                    noise = _RANK_TOLERANCE * scatter[g, columns[i], columns[i]]
                    exponent = (weight + p + 3) / 2 if i == p else 0.5
                    score -= exponent * math.log(max(factors[g, i, i], noise))
            else:
                if g and row_counts[g] < p + 2 - _COUNT_TOLERANCE:
                    error, residual = means[g, child] - parameters[0, 0], scatter[g, child, child]
                    for i in range(p):
                        slope = parameters[0, 2 + i]
                        error -= slope * means[g, columns[i]]
                        residual -= 2 * slope * scatter[g, child, columns[i]]
                        for j in range(p):
                            product = scatter[g, columns[i], columns[j]]
                            residual += slope * parameters[0, 2 + j] * product
                    residual = max(residual, 0.0) + weight * error**2
                    for i in range(p + 2):
                        parameters[g, i] = parameters[0, i]
                else:
                    parameters[g, 0] = means[g, child]
                    for i in range(p - 1, -1, -1):
                        slope = factors[g, p, i]
                        for j in range(i + 1, p):
                            slope -= factors[g, j, i] * parameters[g, 2 + j]
                        parameters[g, 2 + i] = slope
                        parameters[g, 0] -= slope * means[g, columns[i]]
                    exact_fit_variance = parameters[0, 1] / (row_counts[g] + 1) if g else 0.0
                    parameters[g, 1] = residual / weight or max(exact_fit_variance, min_variance)
                variance = parameters[g, 1]
                score = -(weight * math.log(2 * math.pi * variance) + residual / variance) / 2
            if g or group_count == 1:
                scores[index] += score
    return scores
