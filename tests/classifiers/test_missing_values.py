"""EM in classifiers, against known distributions, `fit_network` and plain NumPy."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import bayeskit as bk
from bayeskit.classifiers.missing.imputed_counts import complete_counts
from bayeskit.serialization.classifiers import pack, unpack
from tests.samples import make_mixed_table

DISCRETE_MODELS = [
    bk.TAN(),
    bk.SPODE(),
    bk.SPODE("a"),
    bk.NetworkClassifier(),
    bk.NetworkClassifier({"a": ["y"], "b": ["a"]}),
]
EM_MODELS = [bk.TAN(), bk.SPODE(), bk.GaussianBayes(), bk.GaussianBayes("tied")]


def sample_chain(row_count):
    """y → a → b, with a missing in 90% of the rows where b is 0."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    a = y ^ (rng.random(row_count) > 0.7)
    b = a ^ (rng.random(row_count) > 0.9)
    is_missing = (b == 0) & (rng.random(row_count) < 0.9)
    return pl.DataFrame({"a": pl.Series(a).set(pl.Series(is_missing), None), "b": b, "y": y})


def sample_correlated_pair(row_count):
    """v has mean 0 in both classes, and is missing in 90% of the rows where u is above 0.5."""
    rng = np.random.default_rng(0)
    y, error = rng.integers(2, size=row_count), rng.normal(size=row_count)
    u, v = y + error, 0.9 * error + 0.436 * rng.normal(size=row_count)
    v[(u > 0.5) & (rng.random(row_count) < 0.9)] = np.nan
    return pl.DataFrame({"u": u, "v": v, "y": y}).fill_nan(None)


def predict_chain(model):
    return model.predict_proba({"a": [0, None], "b": [None, 1]})[:, 1]


@pytest.mark.slow
@pytest.mark.parametrize("model", DISCRETE_MODELS, ids=repr)
def test_discrete_estimates_are_unbiased(model):
    fitted = clone(model).fit(sample_chain(200_000), "y")
    assert_allclose(predict_chain(fitted), [0.30, 0.66], atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("model", DISCRETE_MODELS, ids=repr)
def test_discrete_partial_fit_and_merge_are_unbiased(model):
    parts, updated = [*sample_chain(60_000).iter_slices(20_000)], clone(model)
    for part in parts:
        updated = unpack(*pack(updated.partial_fit(part, "y")))
    merged = bk.merge([clone(model).fit(part, "y") for part in parts])
    for result in updated, merged:
        assert_allclose(predict_chain(result), [0.30, 0.66], atol=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["full", "tied"])
def test_gaussian_estimates_are_unbiased(form):
    table, model = sample_correlated_pair(60_000), bk.GaussianBayes(form)
    parts, updated = [*table.iter_slices(20_000)], clone(model)
    for part in parts:
        updated = unpack(*pack(updated.partial_fit(part, "y")))
    merged = bk.merge([clone(model).fit(part, "y") for part in parts])
    for result in model.fit(table, "y"), updated, merged:
        assert_allclose(result.means_, [[0, 0], [1, 0]], atol=0.02)
        assert_allclose(result.covariances_ - [[1, 0.9], [0.9, 1]], 0, atol=0.03)


@pytest.mark.parametrize("dependence", ["none", "on b", "on b and c"])
def test_finds_a_parent_that_is_mostly_missing(dependence):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    a = y ^ (rng.random(len(y)) > 0.7)
    b, c, d = (a ^ (rng.random(len(y)) > p) for p in (0.9, 0.85, 0.8))
    is_eligible = {"none": True, "on b": b == 0, "on b and c": b == c}[dependence]
    a = np.where(is_eligible & (rng.random(len(y)) < 0.9), np.nan, a)
    X = pd.DataFrame({"b": b, "a": a, "c": c, "d": d})
    assert bk.TAN().fit(X, y).parents_ == {"b": [], "a": ["b"], "c": ["a"], "d": ["a"]}
    assert bk.SPODE().fit(X, y).parent_ == "a"


@pytest.mark.parametrize("model", [bk.TAN(), bk.SPODE("doors"), bk.SPODE("visits")], ids=repr)
def test_tables_equal_those_of_fit_network(model):
    """`visits` has too few rows per value to stay categorical, so its states are binned late."""
    X, y = make_mixed_table(0, 90, blanks=0.25)
    X["visits"] = (X["mass"].clip(-1, 6) * 2.5).round()
    model = clone(model).fit(X, y)
    graph = {name: ["y", *parents] for name, parents in model.parents_.items()}
    network = bk.fit_network(graph, X.assign(y=y), cuts=model.cuts_, tol=1e-13)
    classifier = bk.NetworkClassifier(graph).fit(X, y)
    assert "visits" in model.cuts_
    for name, table in model.probabilities_.items():
        assert_allclose(table, network.tables[name], atol=2e-4)
    assert_allclose(classifier.predict_proba(X), model.predict_proba(X), atol=5e-4)


def test_expected_pair_counts_equal_enumeration(either_mode):
    X, y = make_mixed_table(1, 50, n_classes=2, blanks=0.4)
    X["size"] = X.pop("mass").map(lambda mass: "big" if mass > 1 else "small", "ignore")
    model = bk.TAN(categorical="all").fit(X.drop(columns="length"), y)
    names, states = [*model.states_], [*model.states_.values()]
    completions = pd.DataFrame(itertools.product(*states), columns=names)
    joint, expected = (
        np.exp(model.predict_joint_log_proba(completions)),
        np.zeros((2, len(completions))),
    )
    for (_, row), c in zip(X[names].iterrows(), np.searchsorted(model.classes_, y), strict=True):
        posterior = joint[:, c] * ((completions == row) | row.isna()).all(axis=1)
        expected[c] += posterior / posterior.sum()
    expected = expected.reshape(2, *map(len, states))
    pairs = complete_counts(model._fitted.statistics)[1]
    for i, j in itertools.combinations(range(4), 2):
        other_axes = tuple(1 + k for k in range(4) if k not in (i, j))
        assert_allclose(
            pairs.get_pair_counts(i, j)[:, :-1, :-1], expected.sum(other_axes), atol=1e-3
        )


def run_gaussian_em(X, y, tied):
    """Maximum likelihood by the textbook's formulas, a row at a time."""
    means = np.array([np.nanmean(X[y == c], axis=0) for c in range(2)])
    covariances = np.tile(np.eye(X.shape[1]), (2, 1, 1))
    for _ in range(50):
        imputed, scatter = X.copy(), np.zeros_like(covariances)
        for row, c in zip(imputed, y, strict=True):
            m, o, sigma = np.isnan(row), ~np.isnan(row), covariances[c]
            slopes = np.linalg.solve(sigma[o][:, o], sigma[o][:, m]).T
            row[m] = means[c, m] + slopes @ (row[o] - means[c, o])
            scatter[c][np.ix_(m, m)] += sigma[m][:, m] - slopes @ sigma[o][:, m]
        for c in range(2):
            means[c] = imputed[y == c].mean(axis=0)
            scatter[c] += (imputed[y == c] - means[c]).T @ (imputed[y == c] - means[c])
        covariances = scatter / np.bincount(y)[:, None, None]
        if tied:
            covariances[:] = scatter.sum(axis=0) / len(y)
    return means, covariances[0] if tied else covariances


@pytest.mark.parametrize("form", ["full", "tied"])
def test_gaussian_estimates_equal_reference_em(form):
    rng, y = np.random.default_rng(0), np.arange(90) % 2
    X = rng.normal(size=(90, 4)) @ (np.eye(4) + 0.3) + y[:, None]
    X[rng.random(X.shape) < 0.2] = np.nan
    means, covariances = run_gaussian_em(X, y, form == "tied")
    model = bk.GaussianBayes(form, shrinkage=0).fit(X, y)
    assert_allclose(model.means_, means, atol=2e-4)
    assert_allclose(model.covariances_, covariances, atol=2e-4)


@pytest.mark.parametrize("model", [bk.TAN(), bk.SPODE("shape"), *EM_MODELS[2:]], ids=repr)
def test_constant_and_empty_columns_change_nothing(model):
    X, y = make_mixed_table(2, 150)
    wider = X.assign(empty=np.nan, constant=np.where(np.arange(150) % 4, 2.5, np.nan))
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(wider, y).predict_proba(wider), expected, atol=1e-3)


@pytest.mark.parametrize("model", EM_MODELS, ids=repr)
def test_rows_beyond_the_cache_give_the_same_model(model, monkeypatch, chunked):
    X, y = make_mixed_table(3, 120, blanks=0.05)
    table = pl.from_pandas(X.assign(y=y))
    expected = clone(model).fit(table, "y").predict_proba(table)
    monkeypatch.setattr("bayeskit.classifiers.missing.rows._CACHE_FRACTION", 0)
    assert_allclose(clone(model).fit(table.lazy(), "y").predict_proba(table), expected, atol=1e-9)


def test_dask_rows_beyond_the_cache_give_the_same_model(monkeypatch):
    X, y = make_mixed_table(3, 120, blanks=0.05)
    frame = pytest.importorskip("dask.dataframe").from_pandas(X.assign(y=y), npartitions=3)
    monkeypatch.setattr("bayeskit.classifiers.missing.rows._CACHE_FRACTION", 0)
    expected = bk.GaussianBayes().fit(X, y).covariances_
    assert_allclose(bk.GaussianBayes().fit(frame, "y").covariances_, expected)


@pytest.mark.parametrize("model", [bk.TAN(root="shape"), *EM_MODELS[1:]], ids=repr)
def test_expected_counts_merge_in_any_column_order(model):
    X, y = make_mixed_table(4, 300)
    if cuts := clone(model).fit(X, y).cuts_:
        model = clone(model).set_params(cuts=cuts)
    first = clone(model).fit(X[:150], y[:150])
    expected, actual = (
        bk.merge([first, clone(model).fit(X[columns][150:], y[150:])]).predict_proba(X)
        for columns in (X.columns, X.columns[::-1])
    )
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("model", [bk.TAN(), *DISCRETE_MODELS[2:]], ids=repr)
def test_explanation_uses_the_expected_counts(model):
    fitted = clone(model).fit(sample_chain(2000), "y")
    for row in {"a": 0, "b": 0}, {"a": None, "b": 1}:
        explanation = fitted.explain(row)
        assert_allclose([*explanation.posterior.values()], fitted.predict_proba(row)[0])
        assert "expected counts from EM" in str(explanation)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*never saw")
@pytest.mark.parametrize("model", [*EM_MODELS[:3], bk.NetworkClassifier()], ids=repr)
def test_small_chunks_are_about_as_accurate_as_one_fit(model):
    (X, y), test_rows, updated = make_mixed_table(8, 200), make_mixed_table(9, 500), clone(model)
    for part in np.split(np.arange(200), [1, 3, 10, 25, 60, 120]):
        updated.partial_fit(X.iloc[part], y[part])
        updated = unpack(*pack(updated))
    assert updated.score(*test_rows) > clone(model).fit(X, y).score(*test_rows) - 0.06


def test_imputed_counts_do_not_narrow_intervals():
    table = sample_chain(4000)
    low, high = bk.TAN().fit(table, "y").intervals()["b"]
    complete_low, complete_high = bk.TAN().fit(table.drop_nulls(), "y").intervals()["b"]
    assert ((high - low)[:, 0] > 0.5 * (complete_high - complete_low)[:, 0]).all()


@pytest.mark.parametrize("model", [bk.TAN(), bk.SPODE()], ids=repr)
def test_complete_table_saves_no_imputed_counts(model):
    arrays = pack(clone(model).fit(*make_mixed_table(5, blanks=0)))[1]
    assert not [name for name in arrays if name.startswith("imputed")]


def test_rejects_negative_imputed_counts():
    header, arrays = pack(bk.TAN().fit(*make_mixed_table(5)))
    with pytest.raises(bk.InputError, match="imputed count is negative"):
        unpack(header, arrays | {"imputed/pairs": -arrays["imputed/pairs"]})


@pytest.mark.filterwarnings("ignore:EM for the missing values")
def test_collinear_columns_with_extreme_weights_do_not_diverge(monkeypatch):
    monkeypatch.setattr("bayeskit.classifiers.missing.convergence.MAX_STEPS", 50)
    X, y = make_mixed_table(1, 30, blanks=0.1)
    X = X.assign(rounded=(X["length"] / 3).round(), double=X["mass"] * 2)
    weights, model = 10 ** np.random.default_rng(1).uniform(-20, 12, 30), bk.GaussianBayes()
    for part in slice(15), slice(15, None):
        model.partial_fit(X[part], y[part], sample_weight=weights[part])
    assert abs(model.covariances_).max() < 100


def test_refit_ignores_the_previous_fit():
    X, y = make_mixed_table(6)
    expected = bk.GaussianBayes().fit(X, y).covariances_
    assert_array_equal(
        bk.GaussianBayes().fit(*make_mixed_table(7)).fit(X, y).covariances_, expected
    )


def test_warns_if_em_does_not_converge(monkeypatch):
    monkeypatch.setattr("bayeskit.classifiers.missing.convergence.MAX_STEPS", 2)
    with pytest.warns(bk.BayeskitWarning, match="not converged after 2 steps"):
        bk.GaussianBayes().fit(sample_correlated_pair(2000), "y")
