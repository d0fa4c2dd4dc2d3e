"""Permutation importance against its exact expectation."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import sparse

import bayeskit as bk
from bayeskit.data.streams import lazy_frame


def make_table(seed, row_count=1000):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=row_count)
    return pl.DataFrame(
        {
            "noise": rng.normal(size=row_count),
            "weak": np.array(list("abc"))[np.where(rng.random(row_count) < 0.3, y, y[::-1])],
            "note": np.array(["ash elm", "oak"])[(y == 0) ^ (rng.random(row_count) < 0.2) * 1],
            "strong": rng.normal(2 * y),
            "y": y,
        }
    )


def compute_expected_rises(model, X, y):
    """Give every row each other row's value, one column at a time."""
    rows, donors = np.indices((len(y), len(y))).reshape(2, -1)

    def compute_mean_loss(table):
        return -model.predict_log_proba(table)[np.arange(len(rows)), y[rows]].mean()

    original = compute_mean_loss(X[rows])
    return {
        name: compute_mean_loss(X[rows].with_columns(X[name][donors])) - original
        for name in X.columns
    }


@pytest.mark.slow
@pytest.mark.parametrize("model_type", [bk.WeightedNB, bk.TAN, bk.GaussianBayes])
def test_ranks_columns_and_matches_all_pairs_of_rows(model_type):
    model, test = model_type(text=["note"]).fit(make_table(0), "y"), make_table(1, 300)
    frame = bk.compute_importance(model, test, "y")
    assert frame.columns == ["column", "importance", "standard_error"]
    assert frame["column"][[0, -1]].to_list() == ["strong", "noise"]
    expected = compute_expected_rises(model, test.drop("y"), test["y"].to_numpy())
    assert_allclose(frame["importance"], [expected[j] for j in frame["column"]], 0.05, 0.01)


@pytest.mark.parametrize("model_type", [bk.MultinomialNB, bk.BernoulliNB])
def test_sparse_counts_match_all_pairs_of_rows(model_type):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    counts = rng.poisson(np.array([[2, 0.1, 1], [0.2, 0.7, 1]])[y])
    model = model_type().fit(counts, y)
    frame = bk.compute_importance(model, sparse.csr_array(counts), y).sort("column")
    X = pl.DataFrame(counts)
    expected = compute_expected_rises(model_type().fit(X, y), X, y)
    assert_allclose(frame["importance"], [*expected.values()], 0.05, 0.01)


def test_standard_error_matches_the_spread_over_test_sets():
    model = bk.NaiveBayes().fit(make_table(0), "y")
    frames = [bk.compute_importance(model, make_table(seed, 400), "y") for seed in range(1, 41)]
    summary = pl.concat(frames).sort("column").group_by("column", maintain_order=True)
    ratios = summary.agg(ratio=pl.std("importance") / pl.mean("standard_error"))["ratio"]
    assert_allclose(ratios, 1, atol=0.35)


def test_stream_and_zero_weights_give_the_same_frame(monkeypatch):
    monkeypatch.setattr(lazy_frame, "CHUNK_CELLS", 1000)
    table = make_table(0)
    model = bk.NaiveBayes().fit(table, "y")
    expected = bk.compute_importance(model, table, "y")
    assert_frame_equal(bk.compute_importance(model, table.lazy(), "y"), expected)
    padded, weights = pl.concat([table, make_table(1)]), np.repeat([2, 0], 1000)
    assert_frame_equal(bk.compute_importance(model, padded, "y", weights), expected)


def test_zero_probabilities_give_finite_importance():
    X = {"a": list("xxyy"), "b": list("uuvv")}
    frame = bk.compute_importance(bk.NaiveBayes(alpha=0).fit(X, [0, 0, 1, 1]), X, [0, 0, 1, 1])
    assert np.isfinite(frame.drop("column").to_numpy()).all()


def test_rejects_rows_of_unknown_classes_and_other_estimators():
    table = make_table(0, 50)
    model = bk.NaiveBayes().fit(table, "y")
    with pytest.warns(bk.BayeskitWarning), pytest.raises(bk.InputError, match="at least 2 rows"):
        bk.compute_importance(model, table.drop("y"), [7] * 50)
    with pytest.raises(bk.InputError, match="not LatentClass"):
        bk.compute_importance(bk.LatentClass(), table, "y")


def test_plot_names_the_columns(tmp_path):
    pytest.importorskip("matplotlib")
    table = make_table(0)
    frame = bk.compute_importance(bk.NaiveBayes().fit(table, "y"), table, "y")
    bk.plot(frame, path := tmp_path / "importance.svg")
    assert all(name in path.read_text() for name in frame["column"])
