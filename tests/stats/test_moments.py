"""The precision of means, variances and covariances."""

import numpy as np
import pytest

import bayeskit as bk


def test_moments_are_precise_when_a_column_starts_late():
    random = np.random.default_rng(0)
    X, y = 1e9 + random.normal(size=(600, 3)), np.arange(600) % 3
    X[:200, 1] = X[:500, 2] = np.nan
    model = bk.NaiveBayes(var_prior=0).fit(X, y)
    [gaussian] = model.distributions_
    deviations = [X[y == c] - 1e9 for c in range(3)]
    np.testing.assert_allclose(gaussian.means - 1e9, np.nanmean(deviations, axis=1), atol=1e-6)
    np.testing.assert_allclose(gaussian.variances, np.nanvar(deviations, axis=1), rtol=1e-6)


@pytest.mark.parametrize("outlier_count", [1, 30, 100])
@pytest.mark.parametrize("estimator", [bk.NaiveBayes, bk.GaussianBayes])
def test_leading_outliers_of_negligible_weight_change_no_posterior(estimator, outlier_count):
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 2
    X[:, 1] += X[:, 0] + y
    X[:outlier_count, :2], X[1::7, 1] = 999_999_999 * (1 + X[:outlier_count, :2]), np.nan
    weights = np.where(np.arange(300) < outlier_count, 1e-40, 1)
    parts = [
        estimator().fit(X[rows], y[rows], sample_weight=weights[rows])
        for rows in (slice(100), slice(100, None))
    ]
    whole, regular = estimator().fit(X, y, sample_weight=weights), slice(outlier_count, None)
    expected = estimator().fit(X[regular], y[regular]).predict_proba(X[regular])
    np.testing.assert_allclose(whole.predict_proba(X[regular]), expected, atol=1e-6)
    merged, reversed_merge = (bk.merge(parts[::step]).predict_proba(X[regular]) for step in (1, -1))
    np.testing.assert_allclose(merged, reversed_merge, atol=1e-6)


def test_later_batches_replace_origins_of_negligible_weight():
    row_count = 200_000
    X, y = np.random.default_rng(0).normal(size=(row_count, 2)), np.zeros(row_count, int)
    weights, y[-100:] = np.ones(row_count), 1
    X[0], y[0], weights[0] = 1e9, 1, 1e-40  # the only row of its class in the first batches
    [density] = bk.GaussianBayes(shrinkage=0).fit(X, y, sample_weight=weights).distributions_
    np.testing.assert_allclose(density.covariances[1], np.cov(X[-100:].T, ddof=0), rtol=1e-6)


def test_outlier_of_negligible_weight_among_states_that_become_numbers():
    x, y = np.random.default_rng(0).normal(size=160), np.arange(160) % 2
    x[:60], weights = np.arange(60) % 3, np.ones(160)
    x[0], weights[0] = 1e9, 1e-40
    model = bk.NaiveBayes(var_prior=0).partial_fit(
        {"x": x[:60]}, y[:60], sample_weight=weights[:60]
    )
    assert model.kinds_ == {"x": "categorical"}
    model.partial_fit({"x": x[60:]}, y[60:])
    np.testing.assert_allclose(model.variances_["x"], [x[2::2].var(), x[1::2].var()])
