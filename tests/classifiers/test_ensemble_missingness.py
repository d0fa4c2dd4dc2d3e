"""AutoBayes learns from the fact that a value is missing."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import bayeskit as bk
from bayeskit.classifiers.ensemble.record import EnsembleRecord
from tests.samples import make_mixed_table


def make_applicants(missing_rate, *, has_labels=False):
    """Return applicants with logit P(bad) = −3.5 + 3.5·(no score) + U(0, 1), and the classes."""
    random = np.random.default_rng(0)
    is_missing, risk = random.random(6000) < missing_rate, random.random(6000)
    score = pl.Series(700 - 100 * risk)
    if has_labels:
        score = pl.Series(np.where(risk < 0.5, "high", "low"))
    X = pl.DataFrame({"score": score.set(pl.Series(is_missing), None)})
    X = X.with_columns(a=random.normal(size=6000), b=random.normal(size=6000))
    return X, np.where(random.random(6000) < expit(3.5 * is_missing - 3.5 + risk), "bad", "good")


@pytest.fixture(scope="module")
def label_model():
    return bk.AutoBayes().fit(*make_applicants(0.1, has_labels=True))


@pytest.mark.slow
@pytest.mark.parametrize("missing_rate", [0.1, 0.012])
def test_missing_score_is_calibrated_and_first_reason(missing_rate):
    X, y = make_applicants(missing_rate)
    model, is_missing = bk.AutoBayes().fit(X, y), X["score"].is_null().to_numpy()
    risks = model.predict_proba(X)[:, 0]
    assert risks[is_missing].mean() == pytest.approx((y[is_missing] == "bad").mean(), abs=0.04)
    assert risks[~is_missing].mean() == pytest.approx(0.049, abs=0.01)
    for row in X.filter(is_missing)[:5].to_dicts():
        explanation = model.explain(row)
        assert next(iter(explanation.weights_of_evidence)) == "score"
        assert_allclose([*explanation.log_joint.values()], model.predict_joint_log_proba(row)[0])
    assert "score is missing" in explanation.to_text()
    assert model.predict_proba({"score": None, "a": None, "b": 0})[0, 0] > 0.4


def test_observed_value_is_not_compared_with_missing_value(label_model):
    weights = label_model.explain({"score": "low", "a": 0, "b": 0}).weights_of_evidence
    # P(bad) is 0.06 here, 0.105 without evidence and 0.615 if missing: 0.6 and 3.2 in log odds.
    assert abs(weights["score"] - 0.6) < abs(weights["score"] - 3.2)


def test_unseen_label_is_no_evidence_of_missing_value(label_model):
    rows = {"score": [None, "medium"], "a": [0, 0], "b": [0, 0]}
    with pytest.warns(bk.BayeskitWarning, match="'score'"):
        missing_risk, unseen_risk = label_model.predict_proba(rows)[:, 0]
    assert unseen_risk < 0.2 < 0.5 < missing_risk


@pytest.mark.parametrize("has_labels", [False, True])
def test_unobserved_column_is_no_evidence(has_labels):
    X, y = (part[:600] for part in make_applicants(0.1, has_labels=has_labels))
    model, row = bk.AutoBayes().fit(X, y), dict.fromkeys(X.columns)
    assert model.explain(row, unobserved=["a", "b"]).posterior["bad"] > 0.4
    explanation = model.explain(row, unobserved=X.columns)
    assert_allclose([*explanation.posterior.values()], model.class_prior_)
    assert not explanation.weights_of_evidence


def test_values_missing_at_random_are_no_evidence():
    assert "missingness" not in bk.AutoBayes().fit(*make_mixed_table(0, 150)).members_


def test_small_table_learns_from_missing_value_and_is_saved(tmp_path):
    X, y = (part[:150] for part in make_applicants(0.3))
    model = bk.AutoBayes().fit(X, y)
    bk.save(model, tmp_path / "model")
    posteriors = bk.load(tmp_path / "model").predict_proba(X)
    assert_array_equal(posteriors, model.predict_proba(X))
    assert posteriors[X["score"].is_null().to_numpy(), 0].mean() > 0.45


@pytest.mark.parametrize("field", ["features", "log_ratios"])
def test_rejects_damaged_file(label_model, field, tmp_path, monkeypatch):
    parts = label_model._fitted.summary.statistics[EnsembleRecord].parts
    damaged = {"features": np.array([3]), "log_ratios": np.zeros((1, 2, 3))}[field]
    monkeypatch.setitem(parts, "missingness", parts["missingness"]._replace(**{field: damaged}))
    bk.save(label_model, tmp_path / "model")
    with pytest.raises(bk.InputError, match="damaged"):
        bk.load(tmp_path / "model")
