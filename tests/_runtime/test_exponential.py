"""The vectorisable exponential of kernels."""

import math
from decimal import Decimal

import numpy as np

from bayeskit._runtime.exponential import compute_exp
from bayeskit._runtime.jit import kernel


@kernel()
def exponentiate(values):
    for i in range(len(values)):
        values[i] = compute_exp(values[i])
    return values


def test_is_within_one_unit_in_the_last_place():
    random = np.random.default_rng(0)
    values = np.concatenate([random.uniform(-760, 0, 3000), -random.exponential(size=3000)])
    expected = np.array([float(Decimal(value).exp()) for value in values.tolist()])
    interpreted = [*map(compute_exp, values.tolist())]
    assert exponentiate(values).tolist() == interpreted
    assert (abs(interpreted - expected) <= np.spacing(expected)).all()


def test_special_values_are_exact(either_mode):
    values = np.array([0, -1e-300, -746, -1e300, -math.inf, math.nan])
    expected = [1, 1, 0, 0, 0, math.nan]
    np.testing.assert_array_equal(exponentiate(values), expected)
