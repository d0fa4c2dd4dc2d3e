"""An evaluation in chunks equals one in memory."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import bayeskit as bk
from bayeskit._runtime.memory import get_memory_limit
from bayeskit.data.streams import lazy_frame
from bayeskit.evaluation import chunk_cache

LOSS = {"lend": {"good": 0, "bad": "0.01*amount"}, "refuse": {"good": 1, "bad": 0}}


@pytest.fixture
def scan_frame(tmp_path, chunked, monkeypatch):
    """Return a function that writes a frame, and scans it in chunks that cannot be collected."""
    chunked(4000)
    monkeypatch.delattr("bayeskit.data.files.file_stream.FileStream.collect_table")

    def write_and_scan(frame):
        frame.write_csv(tmp_path / "rows.csv")
        return bk.scan_table(tmp_path / "rows.csv")

    return write_and_scan


def assert_same_results(actual, expected):
    assert (actual.classes, actual.n_rows) == (expected.classes, expected.n_rows)
    for name, result in expected.items():
        assert_array_equal(actual[name].row_indices, result.row_indices)
        assert_allclose(actual[name].probabilities, result.probabilities)
        assert actual[name].cost == pytest.approx(result.cost)
        assert actual[name].log_loss == pytest.approx(result.log_loss)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"cv": 2, "ignore": "customer"},
        {"cv": 2, "groups": "customer", "sample_weight": "amount"},
        {"cv": 2, "time": "date", "ignore": "customer"},
        {"cv": [([*range(150, 280)] * 2, range(20))], "ignore": "customer"},
    ],
    ids=["stratified", "groups", "time", "bootstrap"],
)
def test_stream_matches_table(accounts, scan_frame, monkeypatch, options):
    models = [bk.NaiveBayes(), bk.TAN()]
    # The first chunk is the latest, so it has no training row. The others show no order of day.
    table = accounts.sort("date", descending=True)
    if "time" in options:
        table = table.with_columns(pl.col("date").str.to_date().dt.strftime("%d/%m/%Y"))
    expected = bk.evaluate(models, table, "outcome", LOSS, **options)
    for rows, cached_fraction in [(scan_frame(table), 0), (table.lazy(), 1)]:
        monkeypatch.setattr(chunk_cache, "_CACHED_MEMORY_FRACTION", cached_fraction)
        assert_same_results(bk.evaluate(models, rows, "outcome", LOSS, **options), expected)


@pytest.mark.parametrize(("cached_bytes", "is_read_once"), [(10**6, True), (2000, False)])
def test_stream_that_fits_is_read_once(accounts, chunked, monkeypatch, cached_bytes, is_read_once):
    monkeypatch.setattr(chunk_cache, "_CACHED_MEMORY_FRACTION", cached_bytes / get_memory_limit())
    first_rows, load_batch = [], lazy_frame._load_batch

    def record_batch(batch, first_row):
        first_rows.append(first_row)
        return load_batch(batch, first_row)

    monkeypatch.setattr(lazy_frame, "_load_batch", record_batch)
    bk.evaluate(bk.NaiveBayes(), accounts.select("score", "outcome").lazy(), "outcome", cv=2)
    assert len(set(first_rows)) > 1
    assert (len(first_rows) == len(set(first_rows))) == is_read_once


def test_streams_test_table(accounts, scan_frame):
    table, model = accounts.drop("customer"), bk.NaiveBayes()
    expected = bk.evaluate(model, table[::2], "outcome", LOSS, test=table)
    actual = bk.evaluate(model, table[::2].lazy(), "outcome", LOSS, test=scan_frame(table))
    assert_same_results(actual, expected)


@pytest.mark.parametrize("classes", [["-", "+"], ["b", "a"]])
def test_stream_with_late_class_and_unlabelled_chunk_warns_once(accounts, scan_frame, classes):
    y = pl.Series([None] * 100 + [classes[0]] * 170 + [classes[1]] * 30)
    table = accounts.with_columns(outcome=y)
    with pytest.warns(bk.BayeskitWarning, match="left out 100 rows without a class") as caught:
        actual = bk.evaluate(bk.NaiveBayes(), scan_frame(table), "outcome", cv=2, ignore="customer")
    assert len(caught) == 1
    expected = bk.evaluate(bk.NaiveBayes(), table[100:], "outcome", cv=2, ignore="customer")
    assert_allclose(actual.probabilities, expected.probabilities)


def test_collects_stream_for_sklearn_model(accounts):
    table = accounts.select("score", "customer", "outcome")
    actual, expected = (
        bk.evaluate(LogisticRegression(), rows, "outcome", groups="customer", cv=2)
        for rows in (table.lazy(), table)
    )
    assert_same_results(actual, expected)


def test_samples_probabilities_past_the_memory_limit(accounts, monkeypatch):
    table = accounts.select("score", "amount", "outcome")
    expected = bk.evaluate(bk.NaiveBayes(), table, "outcome", LOSS)
    monkeypatch.setattr("bayeskit.evaluation.fold_runner._MIN_RETAINED_CELLS", 200)
    monkeypatch.setattr("bayeskit.evaluation.fold_runner._RETAINED_MEMORY_FRACTION", 0)
    with pytest.warns(bk.BayeskitWarning, match=r"a random \d+ of the 300 tested rows"):
        actual = bk.evaluate(bk.NaiveBayes(), table, "outcome", LOSS)
    assert (actual.n_rows, actual.cost, actual.brier) == (300, expected.cost, expected.brier)
    assert 70 < len(actual.row_indices) < 130
    assert np.array_equal(actual.probabilities, expected.probabilities[actual.row_indices])
