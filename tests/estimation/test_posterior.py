import math

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.estimation.posterior import grid

X = np.random.default_rng(0).normal(size=20)


def compute_bernoulli_log_likelihood(p, counts):
    return counts[1] * np.log(p) + counts[0] * np.log1p(-p)


def compute_normal_log_density(mean, variance, x):
    return -((x - mean) ** 2) / (2 * variance) - np.log(math.tau * variance) / 2


CONJUGATE = {
    "coin": (compute_bernoulli_log_likelihood, bk.Beta(2, 2), {1: 8, 0: 2}, {}),
    "a million": (compute_bernoulli_log_likelihood, bk.Beta(1, 1), {1: 700_000, 0: 300_000}, {}),
    "boundary": (compute_bernoulli_log_likelihood, bk.Beta(1, 1), {1: 1, 0: 0}, {}),
    "pole": (compute_bernoulli_log_likelihood, bk.Beta(0.5, 0.5), {1: 10, 0: 0}, {}),
    "rate": (lambda r, k: k * np.log(r) - r - math.lgamma(k + 1), bk.Gamma(1e-3, 1e-3), 30, {}),
    "far": (lambda m, x: compute_normal_log_density(m, 1, x), bk.Normal(0, 1), X + 1000, {"sd": 1}),
    "tiny": (
        lambda m, x: compute_normal_log_density(m, 1e-18, x),
        bk.Normal(0, 1e-8),
        X / 1e9,
        {"sd": 1e-9},
    ),
    "mean and variance": (compute_normal_log_density, bk.NormalInverseGamma(0, 1, 2, 2), X, {}),
    "dirichlet": (lambda p, n: np.log(p) @ n, bk.Dirichlet([1, 2, 1]), [5, 0, 9], {}),
}


@pytest.fixture(params=["grid", "mcmc"])
def method(request):
    if request.param == "mcmc":
        pytest.importorskip("emcee")
    return request.param


def to_array(summary):
    return np.array([*summary.values()] if isinstance(summary, dict) else summary).T


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "method"),
    [
        *((case, "grid") for case in CONJUGATE),
        # The methods share the transformations and the search for modes, which fix the scale.
        *((case, "mcmc") for case in ("pole", "rate", "tiny", "mean and variance", "dirichlet")),
    ],
    indirect=["method"],
)
def test_matches_conjugate_posterior(case, method):
    function, prior, data, options = CONJUGATE[case]
    result, exact = bk.posterior(function, prior, data, method), prior.update(data, **options)
    # In posterior standard deviations. With 4,000 draws a mean has a standard error of 0.016.
    tolerance = 0.07 if method == "mcmc" else 2e-3 if case == "dirichlet" else 1e-5
    for name, factor in {"mean": 1, "sd": 1, "median": 1, "interval": 5, "map": 1e-2}.items():
        errors = to_array(getattr(result, name)()) - to_array(getattr(exact, name)())
        assert abs(errors / to_array(exact.sd())).max() < tolerance * max(factor, 0.1), name
    assert result.log_evidence == pytest.approx(exact.log_evidence, abs=tolerance)
    for actual, expected in zip(result.curves(), exact.curves(), strict=True):
        assert np.trapezoid(actual.posterior, actual.x) == pytest.approx(1, abs=0.1)
        assert (actual.likelihood is None) == (expected.likelihood is None)
    assert f"{method} converged" in repr(result)


@pytest.mark.slow
def test_weights_two_narrow_modes_correctly(method):
    def compute_mixture_log_density(t):
        return np.logaddexp(
            math.log(0.3) + compute_normal_log_density(-2, 1e-6, t),
            math.log(0.7) + compute_normal_log_density(3, 1e-4, t),
        )

    result = bk.posterior(compute_mixture_log_density, stats.uniform(-1000, 2000), method=method)
    tolerance = 0.15 if method == "mcmc" else 1e-6
    assert (result.mean(), result.log_evidence) == pytest.approx(
        (1.5, -math.log(2000)), abs=tolerance
    )
    assert result.map() == pytest.approx(-2)


def test_handles_discontinuity_and_predictive():
    truncated = bk.posterior(lambda t: -3 * np.log(t) if t >= 4.5 else -np.inf, stats.pareto(2))
    assert truncated.interval() == pytest.approx(stats.pareto(5, scale=4.5).interval(0.95))
    counts = bk.posterior(stats.poisson, {"mu": bk.Gamma(2, 1)}, [3, None, 4])
    assert counts.predictive([2]) == pytest.approx(bk.Gamma(9, 3).predictive().pmf(2))


@pytest.mark.slow
def test_correlated_parameters_match_least_squares(method):
    design, y = np.c_[np.ones(20), X + 10], 2 * X + X[::-1]
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    prior = {"a": stats.norm(0, 10), "b": bk.Normal(0, 10)}
    result = bk.posterior(
        lambda p, y: compute_normal_log_density(design @ [p["a"], p["b"]], 1, y), prior, y, method
    )
    errors = (to_array(result.mean()) - covariance @ design.T @ y) / covariance.diagonal() ** 0.5
    assert abs(errors).max() < (0.07 if method == "mcmc" else 1e-4)


@pytest.mark.slow
def test_same_seed_gives_same_sample():
    pytest.importorskip("emcee")
    first, repeated, other = (
        bk.posterior(
            compute_bernoulli_log_likelihood,
            bk.Beta(),
            [2, 8],
            "mcmc",
            draws=100,
            random_state=seed,
        ).samples
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("function", "prior", "error", "message"),
    [
        (lambda t: -math.inf, bk.Beta(), bk.ImpossibleEvidence, "probability 0"),
        (lambda t: math.nan, bk.Beta(), bk.InputError, "not a number"),
        (lambda t: -2 * np.log(t), bk.Beta(), bk.InputError, "unbounded"),
        (lambda t: 0, stats.norm, bk.InputError, "parameters given"),
        (lambda t: 0, stats.norm(0, -1), bk.InputError, "not valid"),
        (lambda t: 0, stats.poisson(3), bk.InputError, "bayes_rule"),
        (lambda t: 0, [bk.Beta()] * 4, bk.TooLarge, "mcmc"),
        (stats.norm, bk.Beta(), bk.InputError, "by name"),
    ],
)
def test_rejects_invalid_input(function, prior, error, message):
    with pytest.raises(error, match=message):
        bk.posterior(function, prior)


@pytest.mark.slow
def test_rejects_posterior_that_does_not_converge(monkeypatch):
    with pytest.raises(bk.InputError, match="peaks or more"):
        bk.posterior(lambda t: 5 * math.cos(t), stats.uniform(0, 300))
    monkeypatch.setitem(grid._REFINEMENT_BY_DIMENSION, 2, grid._Refinement(1e-3, 1 / 16, 10_000))
    with pytest.raises(bk.InputError, match="did not converge"):
        bk.posterior(lambda p: -1e6 * (p[0] - p[1]) ** 2, [stats.norm()] * 2)
