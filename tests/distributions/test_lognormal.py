"""The log-normal density of naive Bayes, against scipy.stats.lognorm."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid
from scipy.stats import lognorm

import bayeskit as bk
from bayeskit.cli import run

DOMAIN_RULE = "a log-normal column must hold values greater than 0"


def create_model(**settings):
    return bk.NaiveBayes(numeric={"x": "lognormal"}, **settings)


def compute_expected_joint(table, values, ddof=0, var_prior=1):
    """Return log P(c) + log p(x | c) as (values, classes), for two classes of equal size."""
    logs = np.log(table["x"].to_numpy()).reshape(-1, 2)
    scatter, degrees_of_freedom = len(logs) * logs.var(axis=0), len(logs) - ddof
    pooled = scatter.mean() / degrees_of_freedom
    variances = (scatter + var_prior * pooled) / (degrees_of_freedom + var_prior)
    oracle = lognorm(np.sqrt(variances), scale=np.exp(logs.mean(axis=0)))
    return np.log(0.5) + oracle.logpdf(np.asarray(values)[:, None])


@pytest.fixture
def table():
    random, y = np.random.default_rng(0), np.arange(120) % 2
    return pl.DataFrame({"z": random.normal(-y), "x": random.lognormal(y, 0.5 + y), "y": y})


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("var_prior", [0, 1, 5])
def test_density_matches_scipy(table, ddof, var_prior):
    values = np.geomspace(1e-30, 1e30, 61)
    model = create_model(ddof=ddof, var_prior=var_prior).fit(table["x", "y"], "y")
    expected = compute_expected_joint(table, values, ddof, var_prior)
    assert_allclose(model.predict_joint_log_proba({"x": values}), expected)


@pytest.mark.parametrize("scale", [1e-80, 2.54, 1e80])
def test_posteriors_are_invariant_to_rescaling(table, scale):
    scaled = table.with_columns(pl.col("x") * scale)
    expected = create_model().fit(table, "y").predict_proba(table)
    assert_allclose(create_model().fit(scaled, "y").predict_proba(scaled), expected, atol=1e-10)


def test_chunks_and_streams_equal_one_fit(table, tmp_path):
    table.write_parquet(tmp_path / "rows.parquet")
    streamed = create_model().fit(bk.scan_table(tmp_path / "rows.parquet"), "y")
    chunked = create_model()
    for chunk in table.sort("y").iter_slices(17):
        chunked.partial_fit(chunk, "y")
    expected = create_model().fit(table, "y").predict_joint_log_proba(table)
    for model in (streamed, chunked):
        assert_allclose(model.predict_joint_log_proba(table), expected)


def test_merge_aligns_reordered_columns(table):
    parts = table[:50], table[50:].select(reversed(table.columns))
    merged = bk.merge([create_model().fit(part, "y") for part in parts])
    expected = create_model().fit(table, "y").predict_joint_log_proba(table)
    assert_allclose(merged.predict_joint_log_proba(table), expected)


def test_loaded_model_predicts_and_resumes_training(table, tmp_path):
    model = create_model().fit(table[:50], "y")
    bk.save(model, tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert_allclose(loaded.predict_joint_log_proba(table), model.predict_joint_log_proba(table))
    expected = create_model().fit(table, "y").predict_joint_log_proba(table)
    assert_allclose(loaded.partial_fit(table[50:], "y").predict_joint_log_proba(table), expected)


@pytest.mark.parametrize("value", [0.0, -2.5])
def test_rejects_nonpositive_values(table, value):
    invalid = table.with_columns(table["x"].clone().scatter(7, value))
    model = create_model().fit(table, "y")
    with pytest.raises(bk.InputError, match=DOMAIN_RULE):
        create_model().fit(invalid, "y")
    with pytest.raises(bk.InputError, match=DOMAIN_RULE):
        model.partial_fit(invalid, "y")
    with pytest.raises(bk.InputError, match=DOMAIN_RULE):
        model.predict(invalid)
    with pytest.raises(bk.InputError, match=DOMAIN_RULE):
        model.explain({"x": value, "z": 0.0})


@pytest.mark.parametrize(("constant", "value"), [(0.3, 7.0), (0.3, np.nan), (np.nan, 7.0)])
def test_constant_or_missing_column_adds_nothing(table, constant, value):
    model = create_model().fit(table.with_columns(x=constant), "y")
    expected = bk.NaiveBayes().fit(table["z", "y"], "y").predict_joint_log_proba({"z": 0.5})
    assert_allclose(model.predict_joint_log_proba({"x": value, "z": 0.5}), expected)


def test_explanation_matches_scipy_in_both_languages(table):
    explanation = create_model().fit(table["x", "y"], "y").explain({"x": 2.5})
    expected = np.exp(compute_expected_joint(table, [2.5])[0])
    assert_allclose(list(explanation.joint.values()), expected)
    for language, name in [("en", "log-normal density"), ("zh", "对数正态密度")]:
        text = explanation.to_text(language=language)
        assert name in text
        assert "LogNormal(2.5; " in text


@pytest.mark.parametrize("scale", [1, 1e-150, 1e96])
def test_value_of_information_matches_quadrature(table, scale):
    values = np.geomspace(1e-5, 1e6, 20_000)
    expected = trapezoid(np.exp(compute_expected_joint(table, values)).max(axis=1), values) - 0.5
    model = create_model().fit(table.select(pl.col("x") * scale, "y"), "y")
    assert model.explain({"x": None}).value_of_information["x"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("option", ["lognormal", "x=lognormal"])
def test_command_fits_and_rejects_zero(table, option, tmp_path, capsys):
    data_path, model_path = str(tmp_path / "rows.csv"), str(tmp_path / "model.bayes")
    arguments = ["fit", data_path, "--target", "y", "--numeric", option, "-o", model_path]
    table["x", "y"].write_csv(data_path)
    assert not run(arguments)
    assert "lognormal" in capsys.readouterr().out
    actual = bk.load(model_path).predict_joint_log_proba({"x": [0.5, 40.0]})
    assert_allclose(actual, compute_expected_joint(table, [0.5, 40.0]))
    table.select(table["x"].clone().scatter(7, 0.0), "y").write_csv(data_path)
    assert run(arguments)
    assert DOMAIN_RULE in capsys.readouterr().err
