import math
import pickle
from fractions import Fraction as F

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeskit as bk

X = [1, 4, 0, 2, 7]
CASES = {
    "beta": (bk.Beta(2, 3), [1, 0, 1, 1, 0], {}),
    "dirichlet": (bk.Dirichlet({"a": 1, "b": 2, "c": 0.5}), [*"abacb"], {}),
    "gamma": (bk.Gamma(2, 0.5), X, {"exposure": 3}),
    "normal": (bk.Normal(1, 3), X, {"sd": 2}),
    "nig": (bk.NormalInverseGamma(1, 2, 3, 4), X, {}),
}
for_each_family = pytest.mark.parametrize(("prior", "data", "options"), CASES.values(), ids=CASES)


def test_beta_updates_with_counts():
    assert bk.Beta(1, 1).update(successes=8, failures=2) == bk.Beta(9, 3)
    assert bk.Beta(9, 3).map() == 0.8
    posterior = bk.Beta(2, 2).update(successes=8, failures=2)
    assert (posterior, posterior.map(), posterior.mean()) == (bk.Beta(10, 4), 0.75, 5 / 7)
    assert posterior.interval(0.9) == pytest.approx(stats.beta(10, 4).interval(0.9))
    assert posterior.median() == pytest.approx(stats.beta(10, 4).median())
    assert "10/14 = 5/7" in posterior.explain().to_text()


@given(st.integers(0, 50), st.integers(0, 50), st.fractions(F(1, 10), 10))
def test_map_equals_lidstone_estimate(heads, tails, weight):
    posterior = bk.Beta(weight + 1, weight + 1).update(successes=heads, failures=tails)
    assert posterior.map() == (heads + weight) / (heads + tails + 2 * weight)


def test_map_handles_boundary_and_ties():
    assert bk.Beta(1, 1).update(1).map() == 1
    assert [bk.Beta(*ab).map() for ab in [(0.5, 3), (1, 2), (0.5, 1), (1, 0.5)]] == [0, 0, 0, 1]
    assert bk.Gamma(0.5, 1).update([0]).map() == 0
    assert bk.Dirichlet([0.5, 4, 2]).map() == [0, 0.75, 0.25]
    for multimodal in (bk.Beta(1, 1), bk.Beta(0.5, 0.5), bk.Dirichlet([1, 1, 0.5])):
        with pytest.raises(bk.InputError, match="no single highest point"):
            multimodal.map()
        assert "MAP" not in multimodal.explain().to_text()


def test_fractions_give_exact_results():
    beta = bk.Beta(F(1), 1).update([1, 1, 0])
    assert (beta.mean(), beta.evidence) == (F(3, 5), F(1, 12))
    assert dict(beta.predictive(2)) == {0: F(1, 5), 1: F(2, 5), 2: F(2, 5)}
    assert [*bk.Beta(3, 2).predictive(2).values()] == pytest.approx([0.2, 0.4, 0.4])
    assert bk.Dirichlet([F(1), 1, 1]).update([2, 1, 0]).mean() == [F(1, 2), F(1, 3), F(1, 6)]
    assert bk.Gamma("1/2", 1).update([3, 4], exposure=[1, 1]).mean() == F(5, 2)
    assert bk.Normal(F(0), 2).update([1, 2, 4], sd=1).mean() == F(28, 13)
    joint = bk.NormalInverseGamma(F(0), 1, 2, 2).update([1, 2, 4])
    assert joint.mean() == {"mean": F(7, 4), "variance": F(51, 20)}


@for_each_family
def test_evidence_equals_product_of_predictives(prior, data, options):
    posterior, log_evidence = prior, 0.0
    for x in data:
        predictive = posterior.predictive(**options)
        density = next(
            getattr(predictive, m) for m in ("get", "pmf", "pdf") if hasattr(predictive, m)
        )
        log_evidence += math.log(density(x))
        posterior = posterior.update([x], **options)
    batch = prior.update(data, **options)
    assert (posterior.log_evidence, batch.log_evidence) == pytest.approx(
        (log_evidence, log_evidence)
    )
    assert posterior.mean() == pytest.approx(batch.mean())
    assert posterior.prior is prior


def test_evidence_is_accurate_for_rare_outcome_in_many_trials():
    for count in (10**6, 10**12, 10**15):
        posterior = bk.Beta(1, 1).update(successes=2, failures=count)
        expected = math.log(2) - math.log((count + 1) * (count + 2) * (count + 3))
        assert posterior.log_evidence == pytest.approx(expected, rel=1e-12)


def test_evidence_is_accurate_for_concentrated_prior():
    assert bk.Beta(1e15, 3e15).update([1, 0]).evidence == pytest.approx(3 / 16)
    assert bk.Gamma(2e15, 1e15).update([3]).evidence == pytest.approx(stats.poisson(2).pmf(3))
    known_variance = bk.Normal(0, 1).update(X, sd=1).log_evidence
    actual = bk.NormalInverseGamma(0, 1, 1e15, 1e15).update(X).log_evidence
    assert actual == pytest.approx(known_variance)


@pytest.mark.parametrize("size", [1e9, 1e12, 1e17])
def test_predictive_is_accurate_for_concentrated_prior(size):
    actual = bk.Beta(size, 3 * size).predictive(10)
    assert [*actual.values()] == pytest.approx(stats.binom(10, 0.25).pmf(range(11)))
    assert bk.Gamma(2 * size, size).predictive().pmf(3) == pytest.approx(stats.poisson(2).pmf(3))


@for_each_family
@pytest.mark.parametrize("column", [list, iter, pd.Series, pl.Series, np.array])
def test_update_drops_missing_values(prior, data, options, column):
    assert prior.update(column([*data, None]), **options) == prior.update(data, **options)
    assert prior.update([math.nan, "?"], **options).mean() == pytest.approx(prior.mean())


@for_each_family
def test_posterior_is_immutable_and_has_steps_and_curves(prior, data, options):
    posterior = prior.update(data, **options)
    assert {posterior, pickle.loads(pickle.dumps(posterior))} == {posterior} != {prior}
    with pytest.raises(AttributeError):
        posterior.alpha = 3
    assert "后验均值" in posterior.explain("zh").to_markdown()
    assert posterior.explain().to_latex().isascii()
    for curves in posterior.curves():
        assert np.trapezoid(curves.posterior, curves.x) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "posterior",
    [
        bk.Beta(1e-6, 1e-6).update(successes=3),
        bk.Beta(0.5, 0.5).update(successes=10**12, failures=10**11),
        bk.Gamma(1e-3, 1e-3).update([0]),
        bk.NormalInverseGamma(0, 1e-3, 1e-3, 1e-3),
    ],
    ids=str,
)
def test_curves_are_finite_for_extreme_parameters(posterior):
    for curves in posterior.curves():
        assert (np.diff(curves.x) > 0).all()
        assert all(np.isfinite(c).all() for c in curves[1:5] if c is not None)


@pytest.mark.parametrize(
    ("a", "b"), [(1000, 1e9), (5e7, 1000), (2e9, 1e14), (1e12, 1e11), (1e16, 1e15), (1e20, 1e19)]
)
def test_large_beta_interval_matches_asymptotic_limit(a, b):
    """The logit is nearly normal, with cumulants that the polygamma functions give."""
    mean, variance, third_cumulant = (
        special.polygamma(k, a) - (-1) ** k * special.polygamma(k, b) for k in range(3)
    )
    z = stats.norm.ppf([0.025, 0.975])
    expected = special.expit(mean + z * variance**0.5 + third_cumulant / variance * (z**2 - 1) / 6)
    beta = bk.Beta(a, b)
    assert beta.interval() == pytest.approx(expected, rel=0, abs=1e-3 * beta.sd())
    [curves] = beta.curves()
    assert np.trapezoid(curves.posterior, curves.x) == pytest.approx(1, abs=0.01)


def test_shift_preserves_precision():
    unshifted = bk.NormalInverseGamma(0, 1, 2, 2).update(X)
    shifted = bk.NormalInverseGamma(1e12, 1, 2, 2).update(np.add(X, 1e12))
    assert shifted.beta == pytest.approx(unshifted.beta, rel=1e-4)


def test_update_matches_outcomes_by_label():
    assert bk.Beta().update(["Yes", "no", "yes"]) == bk.Beta(3, 2)
    assert bk.Beta().update(["a", "b", "c"], success="b") == bk.Beta(2, 3)
    assert bk.Dirichlet({"NA": 1, "EU": 1}).update(["NA"]).alpha == {"NA": 2, "EU": 1}


@pytest.mark.parametrize("counts", [pd.Series([5, 3]), pd.Series([1, 1, 2]).value_counts()])
def test_unlabelled_dirichlet_rejects_series_of_too_few_counts(counts):
    with pytest.raises(bk.InputError, match="2 counts for 3 outcomes"):
        bk.Dirichlet([1, 1, 1]).update(counts)


def test_dirichlet_matches_series_of_counts_by_its_index():
    prior = bk.Dirichlet({"a": 1, "b": 1})
    assert prior.update(counts=pd.Series([*"abbb"]).value_counts()).alpha == {"a": 2, "b": 4}
    assert prior.update(counts=pd.Series([1, 3])).alpha == {"a": 2, "b": 4}
    assert bk.Dirichlet([1, 1]).update(pd.Series([0, 1, 1, 1]).value_counts()).alpha == [2, 4]
    with pytest.raises(bk.InputError, match="'c' was observed"):
        prior.update(counts=pd.Series({"a": 1, "c": 3}))


def test_counts_outcome_that_resembles_missing_marker():
    assert bk.Beta().update(["-", "-"], success="+") == bk.Beta(1, 3)
    regions = pl.Series(["EU", "NA", None], dtype=pl.Enum(["EU", "NA"]))
    assert bk.maximum_likelihood("categorical", regions).estimate == {"EU": 0.5, "NA": 0.5}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bk.Beta(0, 1), "alpha must be more than 0"),
        (lambda: bk.Beta(1, math.inf), "beta must be a finite"),
        (lambda: bk.Beta().update(successes=-1), "0 or more"),
        (lambda: bk.Beta().update([1, 2]), "success="),
        (lambda: bk.Beta().update(["a", "b"], success="c"), "no outcome is 'c'"),
        (lambda: bk.Beta().interval(95), "between 0 and 1"),
        (lambda: bk.Dirichlet([1]), "2 outcomes or more"),
        (lambda: bk.Dirichlet([1, 1]).update([0, 1, 1]), "received 3 counts for 2"),
        (lambda: bk.Dirichlet({"a": 1, "b": 1}).update("c"), "'c' was observed"),
        (lambda: bk.Gamma(1, 1).update([1.5]), "whole numbers"),
        (lambda: bk.Gamma(1, 1).update([1, 2], exposure=[1]), "received 1 exposure"),
        (lambda: bk.Gamma(1, 1).update([1], exposure=[0]), "exposure of 0"),
        (lambda: bk.Normal(0, 1).update([1]), "a measurement's sd"),
        (lambda: bk.Normal(0, 1).update([1, math.inf], sd=1), "inf"),
        (lambda: bk.Normal(0, 1).update([1, "two"], sd=1), "'two' is not a number"),
        (lambda: bk.Normal(0, 1).update(np.ones((2, 2)), sd=1), "one column"),
    ],
)
def test_rejects_invalid_input(call, message):
    with pytest.raises((bk.InputError, bk.ImpossibleEvidence), match=message):
        call()
