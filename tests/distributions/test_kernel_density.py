import copy

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import gaussian_kde, norm

import bayeskit as bk
from bayeskit._runtime.jit import interpret_below
from bayeskit.stats.sketch_points import MAX_POINTS
from bayeskit.stats.sketches import ValueSketches

seeds = st.integers(0, 2**32 - 1)
SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: random.lognormal(size=n),
    "heavy": lambda random, n: random.standard_cauchy(n),
    "rounded": lambda random, n: random.normal(size=n).round(1),
    "mostly zero": lambda random, n: random.normal(size=n) * (random.random(n) < 0.2),
}
shapes = st.sampled_from(list(SHAPES))


def model(width=1, **settings):
    return bk.NaiveBayes(numeric=dict.fromkeys(range(width), "kde"), **settings)


def column(values):
    return np.asarray(values, float)[:, None]


def sample(seed, n, shape="normal"):
    random = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = SHAPES[shape](random, 2 * n).reshape(n, 2) + y[:, None]
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y


def log_densities(fitted, X):
    return fitted.predict_joint_log_proba(X) - np.log(fitted.class_prior_)


def bandwidths(fitted):
    return fitted.distributions_[-1].bandwidths.T.ravel()


def sketches(fitted):
    return fitted._fitted.statistics[ValueSketches]


def assert_same_sketches(first, second):
    for name in ("points", "frequent_points"):
        tables = (getattr(sketches(fitted), name) for fitted in (first, second))
        for expected, actual in zip(*tables, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_density_matches_scipy():
    values, at = np.random.default_rng(0).normal(size=500), np.linspace(-8, 8, 999)
    fitted = model().fit(column(values), np.zeros(500))
    oracle = gaussian_kde(values, 1.06 * 500**-0.2 * values.std() / values.std(ddof=1))
    np.testing.assert_allclose(log_densities(fitted, column(at))[:, 0], oracle.logpdf(at), 0, 2e-9)


@given(seeds, shapes, st.sampled_from([2, 5, 40, 1000]))
def test_density_matches_the_direct_sum(seed, shape, n):
    random = np.random.default_rng(seed)
    values, weights = SHAPES[shape](random, n), random.lognormal(0, 3, n)
    values[0] += 0.55
    at = np.r_[np.linspace(-12, 12, 300), values[:50], 1e6]
    fitted = model().fit(column(values), np.zeros(n), weights)
    masses = [
        v for actual in fitted.distributions_[-1].point_masses.values() for v in actual.values
    ]
    shares, is_mass = weights / weights.sum(), np.isin(values, masses)
    assume(len(np.unique(values[~is_mass])) > 1)
    logs = norm.logpdf(at[:, None], values[~is_mass], bandwidths(fitted)[0])
    expected = logsumexp(logs + np.log(shares[~is_mass]), axis=1)
    for mass in masses:
        expected[at == mass] = np.log(shares[values == mass].sum())
    actual = log_densities(fitted, column(at))[:, 0]
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=2e-9)


def test_grid_is_the_finest_that_fits_and_an_outlier_does_not_coarsen_it():
    values = np.r_[np.random.default_rng(0).normal(size=20_000), 1e90]
    fitted = model().fit(column(values), np.zeros(len(values)))
    _, centroids, weights, (width,) = sketches(fitted).points
    _, cells, counts = np.unique(values // width, return_inverse=True, return_counts=True)
    assert len(counts) <= MAX_POINTS < len(np.unique(values // (width / 2)))
    assert width < 0.01
    np.testing.assert_array_equal(weights, counts)
    np.testing.assert_allclose(centroids, np.bincount(cells, values) / counts)
    at = np.linspace(-3, 3, 20)
    exact = norm.pdf(at[:, None], values, bandwidths(fitted)[0]).mean(axis=1)
    np.testing.assert_allclose(np.exp(log_densities(fitted, column(at))[:, 0]), exact, rtol=1e-3)
    np.testing.assert_allclose(exact, norm.pdf(at), atol=0.05)


def test_an_outlier_in_a_small_class_does_not_blur_the_others():
    values = np.r_[np.random.default_rng(0).normal(size=500), 0, 1e9]
    assert bandwidths(model().fit(column(values), np.arange(502) >= 500))[0] < 1.1


def test_ties_do_not_give_spikes():
    values = np.repeat([0, 1, 2, 3, 4], [10_000, 10, 10, 10, 10])
    assert bandwidths(model().fit(column(values), np.zeros(len(values)))) == [0.5]


def test_interpreted_agrees_with_compiled():
    X, y = sample(0, 2400)
    y[:40], X[:40, 0] = 2, np.nan
    at = np.r_[X[:60], [[1e100, -30]]]
    compiled = model(2).fit(X, y).predict_joint_log_proba(at)
    with interpret_below(10**12):
        np.testing.assert_allclose(model(2).fit(X, y).predict_joint_log_proba(at), compiled, 1e-14)


@pytest.mark.slow
@given(seeds, shapes, st.sampled_from([30, 5000]), st.integers(2, 5))
def test_order_and_chunking_do_not_matter(seed, shape, n, chunks):
    X, y = sample(seed, n, shape)
    whole, streamed = model(2).fit(X, y), model(2)
    order = np.random.default_rng(seed).permutation(n)
    for rows in np.array_split(order[np.argsort(-y[order], kind="stable")], chunks):
        streamed.partial_fit(X[rows], y[rows])
    assert_same_sketches(whole, streamed)
    np.testing.assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-8)


def test_threads_do_not_matter():
    X, y = sample(0, 600_000)
    one, two = (model(2, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_integer_states_migrate_when_the_column_becomes_numeric():
    random = np.random.default_rng(0)
    X = np.r_[random.integers(-3, 3, (60, 3)), random.integers(-20, 20, (60, 3))].astype(float)
    X[:, 1], y = random.normal(size=120), np.r_[random.integers(1, 3, 60), np.arange(60) % 3]
    streamed = bk.NaiveBayes(numeric="kde").partial_fit(X[:60], y[:60])
    assert streamed.kinds_[0] == "categorical"
    assert_same_sketches(
        bk.NaiveBayes(numeric="kde").fit(X, y), streamed.partial_fit(X[60:], y[60:])
    )


def test_an_identifier_is_dropped():
    polars = pytest.importorskip("polars")
    X, y = sample(0, 300)
    frame = polars.DataFrame({"id": np.arange(300), "x": X[:, 0]})
    with pytest.warns(bk.BayeskitWarning, match="identifies rows"):
        fitted = bk.NaiveBayes(numeric="kde").fit(frame, y)
    assert_same_sketches(fitted, model().fit(X[:, :1], y))


def test_other_densities_keep_their_columns():
    X, y = sample(0, 100)
    mixed, normal = bk.NaiveBayes(numeric={1: "kde"}).fit(X, y), bk.NaiveBayes().fit(X[:, :1], y)
    parts = log_densities(normal, X[:, :1]) + log_densities(model().fit(X[:, 1:], y), X[:, 1:])
    np.testing.assert_allclose(log_densities(mixed, X), parts, atol=1e-12)
    assert ValueSketches not in normal._fitted.statistics


@given(seeds, shapes, st.sampled_from([12, 4000]))
def test_integer_weights_equal_repeated_rows(seed, shape, n):
    X, y = sample(seed, n, shape)
    weights = np.random.default_rng(seed).integers(1, 4, n)
    weighted = model(2).fit(X, y, weights)
    repeated = model(2).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-8)


@given(seeds, shapes, st.sampled_from([1e-80, -3.7, 1e80]), st.sampled_from([0, 1234.5]))
def test_posteriors_are_invariant_to_units(seed, shape, scale, shift):
    X, y = sample(seed, 200, shape)
    moved = (X + shift) * scale
    expected = model(2).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model(2).fit(moved, y).predict_proba(moved), expected, atol=1e-8)


@pytest.mark.parametrize("shape", ["normal", "skewed"])
def test_gridded_posteriors_are_nearly_invariant_to_units(shape):
    X, y = sample(0, 20_000, shape)
    moved, expected = X * 3.7 + 1e6, model(2).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model(2).fit(moved, y).predict_proba(moved), expected, atol=5e-3)


@pytest.mark.parametrize("value", [np.nan, 2.5])
def test_missing_or_constant_column_adds_nothing(value):
    X, y = sample(0, 50)
    fitted = model(2).fit(np.c_[X[:, 0], np.full(50, value)], y)
    alone = model().fit(X[:, :1], y)
    np.testing.assert_array_equal(log_densities(fitted, X), log_densities(alone, X[:, :1]))
    np.testing.assert_allclose(log_densities(alone, column([np.nan])), 0, atol=1e-15)


def test_a_class_with_no_value_takes_the_density_of_the_column():
    fitted = model().fit(column([np.nan, 0.5, 1, 2, 6, 7.5]), [0, 1, 1, 1, 2, 2])
    logs = log_densities(fitted, column([-500, 1, 4, 9, np.nan]))
    np.testing.assert_allclose(logs[:, 0], logsumexp(logs[:, 1:], 1, [0.6, 0.4]), atol=1e-12)


@pytest.mark.parametrize("var_prior", [0, 1])
def test_one_row_and_constant_classes_stay_usable(var_prior):
    fitted = model(var_prior=var_prior).fit(column([0, 5, 5, 9, 10, 11]), [0, 1, 1, 2, 2, 2])
    assert fitted.predict(column([0.3, 5.2, 10.4])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("scale", [1, 1e-100])
@pytest.mark.parametrize("side", [-1, 1])
def test_far_tails_are_finite_and_ordered(scale, side):
    X, y = sample(0, 100)
    fitted = model().fit(X[:, :1] * (1 + 3 * y[:, None]) * scale, y)
    logs = log_densities(fitted, column(side * np.geomspace(100 * scale, 1e100, 60)))
    assert np.isfinite(logs).all()
    assert (np.diff(logs, axis=0) < 0).all()
    assert (logs[:, 1] > logs[:, 0]).all()


def test_a_row_does_not_depend_on_its_batch():
    X, y = sample(0, 3000)
    fitted = model(2).fit(X, y)
    alone = [fitted.predict_joint_log_proba(X[i : i + 1])[0] for i in range(20)]
    np.testing.assert_array_equal(alone, fitted.predict_joint_log_proba(X)[:20])
    assert fitted.predict_proba(X[:0]).shape == (0, 2)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("j", [0, 1])
def test_infinity_is_reported(value, j):
    X, y = sample(0, 3000)
    X[:, 1] = 2.5
    fitted = model(2).fit(X, y)
    X[7, j] = value
    with pytest.raises(bk.InputError, match="infinity"):
        fitted.predict(X)
    with pytest.raises(bk.InputError, match="infinity"):
        model(2).fit(X, y)


def test_memory_limit_includes_the_row_counts_of_states(monkeypatch):
    indices = np.arange(4000)
    X, y = {"x": indices % 4 / 3, "label": indices % 999}, indices % 8
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.00016")  # 2.5 tables of 8 classes by 1,000 states
    bk.NaiveBayes(categorical=["label"]).fit(X, y, np.full(4000, 0.5))
    with pytest.raises(bk.TooLarge, match="tables for 8 classes by 1,000 states"):
        bk.NaiveBayes(categorical=["label"], numeric="kde").fit(X, y, np.full(4000, 0.5))


def test_rejects_sketches_past_the_memory_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.00002")
    with pytest.raises(bk.TooLarge, match="kernel densities for 2 classes by 2 columns"):
        model(2).fit(*sample(0, 2000))


@pytest.fixture
def saved():
    fitted = model(2).fit(*sample(0, 3000))
    empty = ValueSketches(fitted._fitted.schema, 2, np.ones(2, bool))
    return copy.deepcopy(sketches(fitted).to_arrays()), empty


def test_arrays_are_restored(saved):
    arrays, empty = saved
    empty.load_arrays(arrays)
    np.testing.assert_equal(empty.to_arrays(), arrays)


@pytest.mark.parametrize("name", ["offsets", "values", "weights", "widths"])
@pytest.mark.parametrize(
    "damage", [np.negative, lambda a: a[1:], lambda a: a * np.nan, lambda a: a.astype("U1")]
)
def test_rejects_corrupt_arrays(saved, name, damage):
    arrays, empty = saved
    with pytest.raises(bk.InputError):
        empty.load_arrays(arrays | {name: damage(arrays[name])})
