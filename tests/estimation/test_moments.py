"""A summary that does not exist is an error, and one that diverges to infinity is infinite."""

import math

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk


def compute_posterior(prior, log_likelihood=lambda theta: 0, method="grid"):
    if method == "mcmc":
        pytest.importorskip("emcee")
    return bk.posterior(log_likelihood, prior, method=method, draws=100)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "log_likelihood"),
    [
        (stats.cauchy(), lambda t: 0),
        (stats.t(0.8, 5, 1e-3), lambda t: 0),
        (stats.cauchy(3, 2), lambda t: np.logaddexp(-(t**2), -40)),
        ({"a": stats.norm(), "b": stats.cauchy()}, lambda t: 0),
        (bk.NormalInverseGamma(0, 1, 0.5, 1), lambda t: 0),
    ],
    ids=["cauchy", "student", "outlier model", "one of two", "variance mixture"],
)
def test_rejects_undefined_mean_and_sd(prior, log_likelihood):
    posterior = compute_posterior(prior, log_likelihood)
    for summary in (posterior.mean, posterior.sd):
        with pytest.raises(bk.InputError, match="has no mean"):
            summary()
    assert "undefined" in repr(posterior)
    assert posterior.median() is not None


def test_reports_divergence_in_one_tail_as_infinite():
    assert compute_posterior(stats.halfcauchy()).mean() == math.inf
    assert compute_posterior(stats.levy_l()).mean() == -math.inf
    assert compute_posterior(stats.t(2)).sd() == math.inf
    assert compute_posterior(stats.cauchy(), lambda t: -(t**2)).sd() < 1


@pytest.mark.slow
def test_mcmc_detects_undefined_and_divergent_moments():
    with pytest.raises(bk.InputError, match="both tails"):
        compute_posterior(stats.t(0.8, 5, 1e-3), method="mcmc").mean()
    assert compute_posterior(stats.halfcauchy(), method="mcmc").mean() == math.inf
    lighter_tailed = compute_posterior(stats.halfcauchy(), lambda t: -np.log1p(t), "mcmc")
    assert (math.isfinite(lighter_tailed.mean()), lighter_tailed.sd()) == (True, math.inf)
    dependent = compute_posterior(bk.NormalInverseGamma(0, 1, 0.8, 1), method="mcmc")
    assert dependent.sd() == {"mean": math.inf, "variance": math.inf}


@pytest.mark.parametrize("prior", [stats.pareto(1.2), stats.t(1.2, 4), stats.t(2.2), stats.t(3)])
def test_grid_computes_finite_moments_of_heavy_tails(prior):
    posterior = bk.posterior(lambda t: 0, prior)
    assert posterior.mean() == pytest.approx(prior.mean(), abs=1e-3)
    assert posterior.sd() == pytest.approx(prior.std(), rel=1e-3)


def test_tail_analysis_tolerates_function_that_rejects_extreme_values():
    def compute_log_likelihood(theta):
        if abs(theta) > 1e50:
            raise ValueError("theta is out of range")
        return -(theta**2)

    assert bk.posterior(compute_log_likelihood, stats.cauchy()).mean() == pytest.approx(0)


def test_rejects_moment_that_the_grid_cannot_resolve():
    with pytest.raises(bk.InputError, match="did not converge"):
        bk.posterior(lambda t: 0, stats.pareto(1.01)).mean()


@pytest.mark.parametrize("alpha", [0.1, 0.5])
def test_conjugate_posterior_and_predictive_reject_undefined_mean(alpha):
    prior = bk.NormalInverseGamma(2, 1, alpha, 1)
    predictive = prior.predictive()
    for summary in (prior.mean, prior.sd, predictive.mean, predictive.std, predictive.stats):
        with pytest.raises(bk.InputError, match="has no mean"):
            summary()
    assert "Posterior mean: undefined" in prior.explain().to_text()
    assert prior.median()["mean"] == predictive.median() == 2


def test_predictive_has_only_the_moments_that_exist():
    predictive = bk.NormalInverseGamma(2, 1, 1, 1).predictive()
    assert (predictive.mean(), predictive.var(), predictive.moment(2)) == (2, math.inf, math.inf)
    with pytest.raises(bk.InputError, match="order 3"):
        predictive.stats("s")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "log_likelihood"),
    [
        (stats.uniform(2, 3), lambda t: 0),
        (bk.Beta(0.5, 0.5), lambda t: 0),
        (stats.norm(), lambda t: -((t**2 - 4) ** 2)),
        ([stats.norm(), bk.Beta(1, 1)], lambda t: 0),
    ],
    ids=["plateau", "two poles", "two modes", "ridge"],
)
def test_rejects_map_that_is_not_unique(prior, log_likelihood):
    with pytest.raises(bk.InputError, match="no single highest point"):
        bk.posterior(log_likelihood, prior).map()


@pytest.mark.parametrize(
    ("prior", "expected"),
    [(stats.laplace(2), 2), (stats.expon(3), 3), (stats.gennorm(4), 0), (stats.halfnorm(), 0)],
)
def test_finds_unique_map_without_curvature(prior, expected):
    assert bk.posterior(lambda t: 0, prior).map() == pytest.approx(expected, abs=1e-3)
