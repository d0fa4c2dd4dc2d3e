"""Mixtures of values that are rounded to a step."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import bayeskit as bk
from bayeskit.mixtures.rounding import count_values, estimate_steps
from bayeskit.serialization.rounding import unpack_rounding_steps
from tests.mixtures.samples import each_covariance_type

each_model = pytest.mark.parametrize("model_type", [bk.GaussianMixture, bk.LatentClass])


def draw_rounded(deviation=1.5, shape=(500, 1), seed=0):
    return np.random.default_rng(seed).normal(50, deviation, shape).round()


def estimate_step(values):
    histograms = count_values(np.array(values, float).reshape(-1, 1), np.ones(np.size(values)))
    return estimate_steps(histograms, 1)[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (draw_rounded() * 0.37 + 1e6, 0.37),
        ((draw_rounded() / 10).astype(np.float32), 0.1),
        ((draw_rounded() * 2.54).round(1), 2.54),
        (draw_rounded(seed=1) / 10 - draw_rounded() / 10, 0.1),
        (np.append(draw_rounded(), [49.87] * 40), 1),
        ([49, 51, np.nan] + [50] * 100, 1),
        (np.arange(100), 0),
        ([0, 10] * 50, 0),
        ([0, 10, 20] * 50, 0),
        ([0] * 400 + [1] * 80 + [2] * 20, 1),
        ([1, 2, 3, 4, 5] * 50, 1),
        (np.random.default_rng(0).normal(size=100).repeat(3), 0),
        (np.random.default_rng(0).normal(size=300).clip(0), 0),
    ],
)
def test_estimates_step(values, expected):
    assert estimate_step(values) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@each_covariance_type
@pytest.mark.parametrize(("deviation", "steps"), [(1.5, [1]), (0.6, [1e-3]), (1, [5] * 3)])
def test_rounded_normal_has_one_component(covariance_type, deviation, steps):
    X = draw_rounded(deviation, (500, len(steps))) * steps
    model = bk.GaussianMixture("bic", covariance_type=covariance_type, random_state=0).fit(X)
    assert model.n_components_ == 1
    assert_allclose(model.means_[0], X.mean(axis=0))


@each_covariance_type
@pytest.mark.parametrize("counts", [(50, 50, 50), (60, 25, 40)])
def test_three_repeated_values_are_three_components(covariance_type, counts):
    X = np.repeat([0.0, 10.0, 20.0], counts)[:, None]
    model = bk.GaussianMixture("bic", covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(np.sort(model.means_[:, 0]), [0, 10, 20], atol=1e-9)


def test_rounded_normal_has_one_latent_class():
    assert bk.LatentClass("bic", n_init=3).fit(draw_rounded(shape=(500, 2)) / 2).n_components_ == 1


@each_model
def test_finds_separate_rounded_clusters(model_type):
    X = (draw_rounded(0.8, (600, 2)) + 5 * (np.arange(600) % 3)[:, None]) * [0.5, 0.01]
    assert model_type("bic", n_init=2, random_state=0).fit(X).n_components_ == 3


@pytest.mark.slow
@each_model
@pytest.mark.parametrize("size", [1, 4, 8])
def test_grid_probabilities_sum_to_one(model_type, size, tmp_path):
    X = draw_rounded(0.7) / 2
    model = model_type(size, n_init=1, random_state=0).fit(X)
    assert np.diff(model.history_).min(initial=0) >= 0
    assert model.bics_[size] == pytest.approx(model.bic(X))
    bk.save(model, tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert loaded.bic(X) == pytest.approx(model.bic(X))
    assert "Result: converged" in repr(loaded.explain(X))
    logs = [model.n_parameters_ - model.aic([[value]]) / 2 for value in np.arange(42, 59) / 2]
    assert np.exp(logs).sum() / 2 == pytest.approx(1)


def test_likelihood_is_close_to_interval_probabilities():
    X = draw_rounded(0.6, (5000, 1))
    expected = np.log(norm.cdf(X + 0.5, 50, 0.6) - norm.cdf(X - 0.5, 50, 0.6)).sum()
    assert 2 - bk.GaussianMixture().fit(X).aic(X) / 2 == pytest.approx(expected, abs=5)


def test_close_relation_with_integers_keeps_its_variance():
    x = draw_rounded(3)
    X = np.c_[x, x + np.random.default_rng(1).normal(0, 0.1, x.shape)]
    assert_allclose(bk.GaussianMixture().fit(X).covariances_[0], np.cov(X.T, ddof=0))


@each_model
def test_chunks_and_weights_give_the_same_bics(model_type, chunked):
    chunked(500)
    frame = pl.DataFrame({"x": np.sort(draw_rounded(0.7)[:, 0]) / 2})
    counts = frame.group_by("x", maintain_order=True).len()
    model = model_type([1, 3], n_init=1, random_state=0)
    expected = model.fit(frame).bics_
    assert model.fit(frame.lazy()).bics_ == pytest.approx(expected)
    assert model.fit(counts, None, "len").bics_ == pytest.approx(expected)


@pytest.mark.parametrize("steps", [[-1.0], [np.nan], [1.0, 1.0], [1]])
def test_rejects_invalid_saved_steps(steps):
    with pytest.raises(ValueError, match="rounding/steps"):
        unpack_rounding_steps({"rounding/steps": np.array(steps)}, 1)
