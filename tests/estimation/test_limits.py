"""Input above a limit is rejected before any computation."""

import itertools
from fractions import Fraction as F

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

NORMAL = stats.norm()


def compute_quadratic(theta):
    return -(theta**2).sum()


def apply_rule_with_long_fractions(n):
    likelihood = {h: F(1, 10**49 + h) for h in range(n)}
    return bk.bayes_rule([*likelihood], likelihood)


OVERSIZED_CALLS = {
    "200,000": lambda: bk.bayes_rule({"a": F(1)}, {"a": F(1, 10)}, {"x": 200_001}),
    "50,000,000": lambda: apply_rule_with_long_fractions(1020),
    "up to 100": lambda: bk.maximum_likelihood(compute_quadratic, bounds=[(0, 1)] * 101),
    "1,000,000 candidates": lambda: bk.maximum_likelihood(abs, candidates=itertools.count()),
    "1,000 trials": lambda: bk.Beta(F(1), 1).predictive(1001),
    "1,000,000 trials": lambda: bk.Beta().predictive(10**6 + 1),
    "parameters up to 1e.100": lambda: bk.Beta(3, 1e101).interval(),
    "curves of 200 parameters": lambda: bk.Dirichlet([1] * 200).curves(10**6),
    "4 parameters": lambda: bk.posterior(compute_quadratic, [NORMAL] * 4),
    "9,999 parameters": lambda: bk.posterior(
        compute_quadratic, bk.Dirichlet([1] * 10_000), method="mcmc"
    ),
}


@pytest.mark.parametrize("message", OVERSIZED_CALLS)
def test_rejects_input_above_limit(message):
    with pytest.raises(bk.TooLarge, match=message):
        OVERSIZED_CALLS[message]()


def test_accepts_input_at_limit():
    assert bk.maximum_likelihood(compute_quadratic, start=[1] * 100).estimate == pytest.approx(
        [0] * 100, abs=1e-6
    )
    assert sum(bk.Beta(F(1), 1).predictive(1000).values()) == 1
    likelihoods = {h: F(h, 5000) for h in range(5001)}  # many, but with one denominator
    assert bk.bayes_rule([*likelihoods], likelihoods)[5000] == F(2, 5001)


def test_rejects_sample_above_memory_limit():
    pytest.importorskip("emcee")
    with pytest.raises(bk.TooLarge, match="1,000,000 draws"):
        bk.posterior(compute_quadratic, [NORMAL] * 30, method="mcmc", draws=10**6)


def test_rejects_covariance_before_allocation(monkeypatch):
    with pytest.raises(bk.InputError, match="3 rows cannot span 100,000 columns"):
        bk.maximum_likelihood("multivariate_normal", np.eye(3, 100_000))
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "1e-4")
    with pytest.raises(bk.TooLarge, match="covariance of 60 columns"):
        bk.maximum_likelihood("multivariate_normal", np.eye(61, 60))
