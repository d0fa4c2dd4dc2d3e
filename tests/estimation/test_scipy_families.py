"""Circular families, and the classes of SciPy's newer distribution API."""

import math

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

X = np.random.default_rng(0).gamma(2.5, 1, 50)


@pytest.mark.parametrize(("kappa", "loc"), [(0.3, 1), (2, 3.1), (50, -2), (1e6, 0.5)])
def test_von_mises_matches_scipy_in_any_period(kappa, loc):
    x = stats.vonmises.rvs(kappa, loc, size=80, random_state=0)
    result = bk.maximum_likelihood(stats.vonmises, x + math.tau * (np.arange(80) % 3))
    assert [*result.estimate.values()] == pytest.approx(stats.vonmises.fit(x)[:2], rel=1e-6)
    expected = stats.vonmises.logpdf(x, **result.estimate).sum()
    assert result.log_likelihood == pytest.approx(expected)


def test_von_mises_agrees_with_search_and_accepts_fixed_parameters():
    x = stats.vonmises.rvs(3, 1, size=80, random_state=0)
    result = bk.maximum_likelihood(stats.vonmises, x)
    searched = bk.maximum_likelihood(stats.vonmises, x, bounds={"kappa": (0, 99)})
    assert searched.standard_error == pytest.approx(result.standard_error, rel=1e-3)
    degrees = bk.maximum_likelihood(stats.vonmises, np.degrees(x), fixed={"scale": 180 / math.pi})
    assert degrees.estimate["loc"] == pytest.approx(math.degrees(result.estimate["loc"]))
    centered = bk.maximum_likelihood(stats.vonmises, x, fixed={"loc": 0})
    assert centered.estimate == pytest.approx({"kappa": stats.vonmises.fit(x, floc=0)[0]})


@pytest.mark.parametrize(
    ("family", "data", "message"),
    [
        (stats.vonmises, [1, 1 + math.tau], "unbounded"),
        (stats.vonmises, [0, math.pi], "no single maximum"),
        (stats.vonmises_fisher, [[1, 0], [1, 0]], "unbounded"),
        (stats.vonmises_fisher, [[1, 2], [1, 0]], "unit vectors"),
        (stats.Normal(), X, "without its parameters"),
        (stats.Logistic, X, "no free parameters"),
        (stats.Binomial, [1, 2, 6], "whole number"),
    ],
)
def test_rejects_data_without_an_estimate(family, data, message):
    with pytest.raises((bk.InputError, bk.ImpossibleEvidence), match=message):
        bk.maximum_likelihood(family, data)


def test_fits_other_circular_families():
    x = stats.wrapcauchy.rvs(0.6, size=200, random_state=0)
    expected = stats.wrapcauchy.fit(x, floc=0, fscale=1)[0]
    signed = bk.maximum_likelihood(stats.wrapcauchy, np.angle(np.exp(1j * x)))
    assert signed.estimate == pytest.approx({"c": expected}, rel=1e-3)
    rotated = bk.maximum_likelihood(stats.wrapcauchy, (x + 2) % math.tau, start={"loc": 1})
    assert rotated.estimate["loc"] % math.tau == pytest.approx(2, abs=0.15)

    x = 10 + stats.vonmises_line.rvs(4, size=80, random_state=0)
    result = bk.maximum_likelihood(stats.vonmises_line, x)
    assert result.estimate["kappa"] == pytest.approx(stats.vonmises.fit(x)[0], rel=1e-5)

    vectors = stats.vonmises_fisher([0, 0, 1], 5).rvs(40, random_state=0)
    result = bk.maximum_likelihood(stats.vonmises_fisher, vectors)
    np.testing.assert_equal((*result.estimate.values(),), stats.vonmises_fisher.fit(vectors))


def test_arcsine_support_is_the_sample_range():
    x = stats.arcsine.rvs(3, 2, size=50, random_state=0)
    result = bk.maximum_likelihood(stats.arcsine, x)
    assert result.estimate == {"loc": x.min(), "scale": np.ptp(x)}
    assert result.log_likelihood == stats.arcsine.logpdf(x, **result.estimate).sum() == math.inf


@pytest.mark.parametrize(
    ("family", "data", "fixed", "expected"),
    [
        (stats.Normal, X, None, {"mu": X.mean(), "sigma": X.std()}),
        (stats.Normal, X + 1e3, {"sigma": 2}, {"mu": X.mean() + 1e3}),
        (stats.Uniform, X, None, {"a": X.min(), "b": X.max()}),
        (stats.Uniform, X, {"a": 0}, {"b": X.max()}),
        (stats.Binomial, [1, 2, 6], {"n": 10}, {"p": 0.3}),
        (stats.make_distribution(stats.poisson), [1, 2, 6], None, {"mu": 3}),
        (stats.make_distribution(stats.pareto), X + 1, None, {"b": 1 / np.log1p(X).mean()}),
    ],
)
def test_fits_distribution_classes(family, data, fixed, expected):
    assert bk.maximum_likelihood(family, data, fixed=fixed).estimate == pytest.approx(expected)


@pytest.mark.slow
def test_posterior_accepts_distribution_classes_and_instances():
    prior = {"mu": stats.Normal(mu=1, sigma=2), "sigma": stats.Uniform(a=0.5, b=4)}
    classic = {"loc": stats.norm(1, 2), "scale": stats.uniform(0.5, 3.5)}
    actual, expected = bk.posterior(stats.Normal, prior, X), bk.posterior(stats.norm, classic, X)
    assert [*actual.mean().values()] == pytest.approx([*expected.mean().values()])
    with pytest.raises(bk.InputError, match="continuous"):
        bk.posterior(lambda t: 0, stats.Binomial(n=3, p=0.5))


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        (2 * stats.make_distribution(stats.gamma)(a=3) + 1, 7),
        (stats.truncate(stats.Normal(), lb=0), math.sqrt(2 / math.pi)),
        (stats.Mixture([stats.Normal(), stats.Normal() + 3]), 1.5),
        (stats.vonmises(2, 1), 1),
    ],
    ids=["transformed", "truncated", "mixture", "circular"],
)
def test_flat_likelihood_returns_the_prior(prior, mean):
    posterior = bk.posterior(lambda t: 0, prior)
    assert (posterior.mean(), posterior.evidence) == pytest.approx((mean, 1), rel=1e-5)


def test_rejects_constant_sample_if_location_and_scale_are_free():
    with pytest.raises(bk.InputError, match=r"every value is 0\.1, .* 'scale' tends to 0"):
        bk.maximum_likelihood(stats.logistic, [0.1] * 3)
    result = bk.maximum_likelihood(stats.logistic, [0.1] * 3, fixed={"scale": 1})
    assert result.estimate["loc"] == pytest.approx(0.1)
