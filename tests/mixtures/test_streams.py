"""EM on tables in chunks against EM in memory."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import bayeskit as bk
from bayeskit.data.streams import batch_cache, sampling
from bayeskit.data.streams.stream import LoaderStream
from bayeskit.stats import cluster_scale
from tests.classifiers.test_streams import (
    as_csv,
    as_lazy,
    as_parquet,
    build_frame,
    capture_warnings,
)
from tests.mixtures.samples import (
    as_dask,
    build_initial_settings,
    draw_blobs,
    each_covariance_type,
    ignore_non_convergence,
)

pytestmark = pytest.mark.slow

# A file is read by this process, and Dask's partitions are sent to its workers.
sources = pytest.mark.parametrize("source", [as_csv, as_dask])

START = {"weights_init": [0.4, 0.6], "probabilities_init": {"town": {"b": [0.7, 0.2]}}}


@pytest.fixture(autouse=True)
def _small_chunks(chunked):
    chunked(9000)


@pytest.fixture
def small_sample_limits(monkeypatch):
    """Lower the limits, so that a few hundred rows are sampled and not cached."""
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 800)
    monkeypatch.setattr(cluster_scale, "MAX_SAMPLED_VALUES", 800)
    monkeypatch.setattr(batch_cache, "MAX_CACHED_CELLS", 800)


def build_numeric_frame(gap=3):
    """`b` is missing in the first chunks, the next have no weight, and one point is repeated."""
    X, _ = draw_blobs(600, gap=gap, missing_rate=0.1)
    X[:200, 1], X[-40:] = np.nan, 50
    weights = np.where(np.arange(600) // 150 == 2, 0, 1 + np.arange(600) % 3)
    return pl.DataFrame(X, ["a", "b", "c"], nan_to_null=True).with_columns(w=weights)


def build_mixed_frame():
    notes = [f"we saw w{i % 7} and w{i // 100} today" for i in range(600)]
    return build_frame().with_columns(note=pl.Series(notes), w=pl.int_range(600) // 100 % 3)


def check_fit(model, frame, stream, y=None):
    expected, expected_warnings = capture_warnings(lambda: clone(model).fit(frame, y, "w"))
    actual, actual_warnings = capture_warnings(lambda: clone(model).fit(stream, y, "w"))
    assert actual_warnings == expected_warnings
    assert_allclose(actual.history_, expected.history_, rtol=1e-9)
    assert np.diff(actual.history_).min() >= 0
    posteriors, _ = capture_warnings(lambda: [m.predict_proba(frame) for m in (actual, expected)])
    assert_allclose(*posteriors, rtol=0, atol=1e-9)
    return actual, expected


@pytest.mark.parametrize("source", [as_parquet, as_dask])
def test_chunked_gaussian_fit_matches_in_memory_fit(source, tmp_path):
    model = bk.GaussianMixture([3, 4], n_init=2, random_state=0)
    actual, expected = check_fit(
        model, build_numeric_frame(), source(build_numeric_frame(), tmp_path)
    )
    assert actual.bics_ == pytest.approx(expected.bics_, rel=1e-9)
    assert_allclose(actual.covariances_, expected.covariances_, rtol=1e-9, atol=1e-12)


@sources
def test_chunked_latent_fit_matches_in_memory_fit(source, tmp_path):
    model = bk.LatentClass([2, 3], n_init=2, max_iter=4, text=["note"])
    actual, expected = check_fit(model, build_mixed_frame(), source(build_mixed_frame(), tmp_path))
    assert (actual.kinds_, actual.states_) == (expected.kinds_, expected.states_)
    assert actual.bics_ == pytest.approx(expected.bics_, rel=1e-9)


@pytest.mark.usefixtures("small_sample_limits")
@each_covariance_type
def test_initial_gaussian_parameters_need_no_sample(covariance_type):
    settings = build_initial_settings(
        covariance_type, np.array([[0, 3, 6], [3, 6, 0], [45, 45, 45]])
    ) | {"max_iter": 5}
    actual, expected = check_fit(
        bk.GaussianMixture(**settings), build_numeric_frame(), build_numeric_frame().lazy()
    )
    assert_allclose(actual.covariances_, expected.covariances_, rtol=1e-9, atol=1e-12)


@pytest.mark.usefixtures("small_sample_limits")
def test_estimates_nearly_collinear_variance_in_chunks():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    model = bk.GaussianMixture().fit(pl.LazyFrame({"x": x, "y": x + 1e-3 * noise}))
    expected = np.linalg.eigvalsh(np.cov(x, x + 1e-3 * noise, ddof=0))
    assert_allclose(np.linalg.eigvalsh(model.covariances_[0]), expected, rtol=1e-6)


@pytest.mark.usefixtures("small_sample_limits")
@sources
def test_initial_latent_parameters_need_no_sample(source, tmp_path):
    frame = build_mixed_frame().with_columns(far=pl.col("mass") + 1e3 * (pl.col("town") == "b"))
    check_fit(bk.LatentClass(max_iter=3, text=["note"], **START), frame, source(frame, tmp_path))


@sources
def test_uses_unlabelled_rows(source, tmp_path, monkeypatch):
    """The labelled rows all fit the sample, so they give the same cuts."""
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 1500)
    row = pl.int_range(600)
    frame = build_mixed_frame().with_columns(
        y=pl.when(row % 4 == 0, ~row.is_between(90, 280)).then("y")
    )
    frame = frame.with_columns(length=pl.col("length") + 30 * (row > 400))
    model = bk.NaiveBayes(unlabelled="em", numeric={"length": "bins"}, text=["note"], max_iter=2)
    actual, expected = check_fit(model, frame, source(frame, tmp_path), "y")
    assert actual.cuts_ == expected.cuts_ != {"length": []}


def test_skips_em_without_unlabelled_rows():
    assert bk.NaiveBayes(unlabelled="em").fit(build_frame().lazy(), "y").history_ == []


@pytest.mark.usefixtures("small_sample_limits")
@pytest.mark.parametrize("model_type", [bk.GaussianMixture, bk.LatentClass])
def test_resumes_best_sample_fit_on_all_rows(model_type):
    X, labels = draw_blobs(1100, gap=12)
    order = labels.argsort()
    frame = pl.DataFrame(X[order])
    model = model_type(3, n_init=2, random_state=0).fit(frame.lazy())
    assert adjusted_rand_score(labels[order], model.predict(frame)) == 1
    assert_allclose(np.sort(model.weights_), np.sort(np.bincount(labels)) / 1100, atol=1e-3)
    assert model.bics_ == pytest.approx({3: model.bic(frame)})
    assert "Result: converged" in repr(model.explain(frame.lazy()))
    assert len(pickle.dumps(model)) < 8000
    assert model_type([1, 3], n_init=1, random_state=0).fit(frame.lazy()).n_components_ == 3


@pytest.mark.usefixtures("small_sample_limits")
@pytest.mark.parametrize("model_type", [bk.GaussianMixture, bk.LatentClass])
def test_sample_excludes_zero_weight_rows(model_type):
    frame = pl.DataFrame(draw_blobs(3000)[0]).with_columns(w=(pl.int_range(3000) % 100 == 0) * 1)
    model = model_type(2, n_init=1, random_state=0)
    actual, expected = (clone(model).fit(X, None, "w").history_ for X in (frame.lazy(), frame))
    assert_allclose(actual, expected, rtol=1e-9)


@ignore_non_convergence
@pytest.mark.parametrize(("max_cached_cells", "expected"), [(10**6, 1), (1000, 1 + 1 + 4)])
def test_step_takes_one_pass_unless_chunks_are_cached(max_cached_cells, expected, monkeypatch):
    """The passes are the columns' moments, the first E step and four steps."""
    X, runs, run = draw_blobs(900, gap=3)[0], [], LoaderStream._run_job
    monkeypatch.setattr(batch_cache, "MAX_CACHED_CELLS", max_cached_cells)
    monkeypatch.setattr(
        LoaderStream, "_run_job", lambda *arguments: runs.append(1) or run(*arguments)
    )
    bk.GaussianMixture(**build_initial_settings("full", X), max_iter=4, tol=0).fit(pl.LazyFrame(X))
    assert len(runs) == expected


@sources
@pytest.mark.parametrize("model_type", [bk.GaussianMixture, bk.LatentClass])
def test_scores_rows_in_chunks(model_type, source, tmp_path):
    frame = build_numeric_frame()
    model = model_type(3, n_init=1, random_state=0).fit(frame, None, "w")
    stream = source(frame, tmp_path)
    for method in (model.predict, model.predict_proba, model.score_samples):
        actual = method(stream)
        assert hasattr(actual, "compute") == (source is as_dask)
        assert_allclose(np.asarray(actual), method(frame))
    for method in (model.score, model.bic, model.aic):
        assert_allclose(method(stream, sample_weight="w"), method(frame, sample_weight="w"))


@pytest.mark.parametrize("model", [bk.GaussianMixture(2, random_state=0), bk.LatentClass(n_init=1)])
def test_accepts_empty_partitions_and_weight_series(model):
    frame = build_numeric_frame().filter(pl.col("c") > 5).sort("c")
    parts = as_dask(build_numeric_frame().sort("c"), None)
    parts = parts[parts["c"] > 5]
    actual = clone(model).fit(parts.drop(columns="w"), None, parts["w"])
    assert_allclose(actual.history_, clone(model).fit(frame, None, "w").history_, rtol=1e-9)
    assert_array_equal(actual.predict(parts).compute(), actual.predict(frame))
    for method in (actual.fit, actual.score):
        with pytest.raises(bk.InputError, match="nothing to learn from"):
            method(parts.assign(w=0), None, "w")


@pytest.mark.parametrize(
    "model", [bk.GaussianMixture(), bk.LatentClass(), bk.NaiveBayes(unlabelled="em")]
)
@pytest.mark.parametrize(("column", "cell"), [("a", "inf"), ("a", "oops"), ("w", "-1")])
def test_reports_file_and_line_of_invalid_cell(model, column, cell, tmp_path):
    frame = build_numeric_frame().with_columns(
        y=pl.when(pl.int_range(600) < 50).then(pl.int_range(600) % 2)
    )
    frame = frame.with_columns(frame[column].cast(str).scatter(500, cell))
    with pytest.raises(bk.InputError, match=r"t\.csv, line 502"):
        model.fit(as_csv(frame, tmp_path), "y", "w")


def test_rejects_column_missing_in_every_chunk():
    with pytest.raises(bk.InputError, match="column 'b' is entirely missing"):
        bk.GaussianMixture().fit(as_lazy(build_numeric_frame().with_columns(b=np.nan), None))
