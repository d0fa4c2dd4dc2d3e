"""A class without rows, or without values in a column, never wins on an invented likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import bayeskit as bk
from tests.classifiers.test_conformance import COUNT_MODELS, MODELS, make_table

VALUES = [0.8, 1, 1.2, 4.8, 5, 5.2]
every_model = pytest.mark.parametrize("model", MODELS + COUNT_MODELS, ids=repr)


def test_unused_category_has_probability_zero():
    y = pd.Categorical(list("aaabbb"), list("abc"))
    model = bk.NaiveBayes().fit({"x": VALUES}, y)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict({"x": [2.2, 6.5]}).tolist() == ["a", "b"]
    assert_array_equal(model.predict_proba({"x": [2.2, 6.5]})[:, 2], 0)


@pytest.mark.slow
@every_model
def test_empty_class_is_excluded_from_every_output(model, tmp_path):
    (X, y), (new_rows, _) = make_table(model, 0, 60, n_classes=2), make_table(model, 1, 30)
    weights = np.append(0, np.ones(59))
    prior = {"a": 0.9, "c00": 0.05, "c01": 0.05}
    fits = [
        clone(model).fit(X, pd.Categorical(y, ["a", "c00", "c01"])),
        clone(model).fit(X, ["a", *y[1:]], weights),
    ]
    if hasattr(model, "partial_fit"):
        fits.append(clone(model).partial_fit(X, y, classes=["a"]).partial_fit(X, y))
        fits.append(clone(model).set_params(class_prior=prior).partial_fit(X, y))
    bk.save(fits[0], tmp_path / "model")
    for fitted in [*fits, bk.load(tmp_path / "model")]:
        posterior = fitted.predict_proba(new_rows)
        assert_array_equal(fitted.predict_log_proba(new_rows)[:, 0], -np.inf)
        assert_allclose(posterior[:, 1:].sum(axis=1), 1)
        explanation = fitted.explain(new_rows[:1])
        assert_allclose(np.double([*explanation.posterior.values()]), posterior[0], atol=1e-9)
        assert explanation.rival != "a"
        assert "nan" not in explanation.to_text().split()


def test_empty_class_does_not_change_the_other_posteriors_of_text():
    texts = ["cheap pills now", "cheap cheap offer", "lunch at noon", "see you at lunch"]
    X, y = {"note": texts}, ["spam", "spam", "ham", "ham"]
    row = {"note": "cheap lunch pills noon offer see you now"}
    expected = bk.NaiveBayes(text=["note"]).fit(X, y).predict_proba(row)[0]
    model = bk.NaiveBayes(text=["note"]).partial_fit(X, y, classes=["work"])
    assert_allclose(model.predict_proba(row)[0], [*expected, 0])


def test_rejects_prior_of_zero_for_every_class_with_rows():
    model = bk.NaiveBayes(class_prior={"a": 0, "b": 1}).partial_fit({"x": VALUES}, ["a"] * 6)
    with pytest.raises(bk.ImpossibleEvidence, match="class_prior is 0"):
        model.predict({"x": 1})


def test_class_absent_from_training_costs_the_baseline_log_loss():
    test = {"x": [2.2]}, ["c"]
    with pytest.warns(bk.BayeskitWarning, match="training never saw"):
        results = bk.evaluate(bk.NaiveBayes(), {"x": VALUES}, list("aaabbb"), test=test)
    assert results.error == 1
    assert results.log_loss == pytest.approx(np.log(9))


@pytest.mark.parametrize("density", ["gaussian", "kde", "poisson"])
def test_class_without_values_takes_the_mixture_of_the_others(density):
    X = {"x": [8, 10, 12, 48, 50, 52, None, None, None]}
    model = bk.NaiveBayes(numeric={"x": density}).fit(X, list("aaabbbccc"))
    grid = {"x": np.arange(100.0)}
    assert_allclose(model.predict_proba(grid)[:, 2], 1 / 3)
    explanation = model.explain({"x": 22})
    assert explanation.prediction == "a"
    assert_allclose([*explanation.log_joint.values()], model.predict_joint_log_proba({"x": 22})[0])
    assert "mixture of the other classes" in explanation.to_text()


@pytest.mark.parametrize(
    "model", [*map(bk.GaussianBayes, ["full", "tied", "diag"]), bk.AutoBayes()], ids=repr
)
def test_values_never_favour_a_class_that_had_none_in_a_joint_model(model, tmp_path):
    random, y = np.random.default_rng(0), np.repeat(list("abc"), 60)
    x = np.r_[random.normal(1, 0.2, 60), random.normal(5, 0.2, 60), np.full(60, np.nan)]
    bk.save(clone(model).fit({"x": x, "z": random.normal(size=180)}, y), tmp_path / "model")
    fitted, grid = bk.load(tmp_path / "model"), np.linspace(-10, 20, 61)
    without_x = fitted.predict_proba({"x": None, "z": 0})[0, 2]
    assert (fitted.predict_proba({"x": grid, "z": 0 * grid})[:, 2] <= without_x + 1e-9).all()
    explanation = fitted.explain({"x": 2.2, "z": 0})
    assert explanation.prediction == "a"
    assert_allclose([*explanation.posterior.values()], fitted.predict_proba({"x": 2.2, "z": 0})[0])
    with pytest.raises(bk.InputError, match="inf"):
        fitted.predict({"x": np.inf, "z": 0})


@pytest.mark.parametrize("prior", [[0.01, 0.6, 0.39], [0, 0.5, 0.5]])
@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_likelihood_of_class_without_values_is_independent_of_prior(covariance, prior):
    X = {"x": [1, 2, 4, 3, 5, 6, None, None, None], "z": [1, 3, 2, 2, 5, 3, 1, 4, 3]}
    rows = {"x": [1.5, 5.5], "z": [2, 3]}
    model = bk.GaussianBayes(covariance=covariance).fit(X, list("aaabbbccc"))
    expected = model.predict_proba(rows) * prior / model.class_prior_
    adjusted = model.adjust_prior(dict(zip("abc", prior, strict=True)))
    assert_allclose(adjusted.predict_proba(rows), expected / expected.sum(axis=1, keepdims=True))


def test_columns_that_only_one_class_has_carry_no_evidence():
    X = {"x": [1.5, 2, 3, None, None, None], "z": [None, None, None, 7.5, 8, 10]}
    model = bk.GaussianBayes().fit(X, list("aaabbb"))
    assert_allclose(model.predict_proba({"x": [2, 90], "z": [50, 8]}), 0.5)


def test_mixture_is_weighted_by_the_values_of_each_class():
    model = bk.NaiveBayes(var_prior=0).fit({"x": [0.5, 2.5, 4, 4, 8, 8, None]}, list("aabbbbc"))
    density = stats.norm.pdf(3, 1.5, 1) / 3 + 2 * stats.norm.pdf(3, 6, 2) / 3
    assert model.predict_joint_log_proba({"x": 3})[0, 2] == pytest.approx(np.log(0.2 * density))
