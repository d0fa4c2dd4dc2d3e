"""Cuts that `partial_fit` learns from early rows must serve the later ones, or raise an error."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import bayeskit as bk

MODELS = [
    bk.NaiveBayes(numeric="bins"),
    bk.TAN(),
    bk.SPODE(),
    bk.AODE(),
    bk.KDB(),
    bk.NetworkClassifier(),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def create_stripes(row_count=5000, width=10, *, shuffle=False):
    random, x = np.random.default_rng(0), np.linspace(0, 100, row_count, endpoint=False)
    x = random.permutation(x) if shuffle else x
    noise = random.normal(size=row_count)
    return pl.DataFrame({"noise": noise, "x": x, "y": (x // width % 2).astype(int)})


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rejects_chunk_outside_the_range_and_keeps_the_model(model, method, tmp_path):
    table = create_stripes()
    expected = getattr(model, method)(table[:1000], "y").predict_proba(table)
    bk.save(model, tmp_path / "model")
    for each in (model, bk.load(tmp_path / "model")):
        with pytest.raises(bk.InputError, match=r"'x': 1,000 of .*\(0 to 19.98\).*cuts="):
            each.partial_fit(table[1000:2000], "y")
        assert_array_equal(each.predict_proba(table), expected)
        each.partial_fit(table[500:1400], "y")
        each.partial_fit(table[1000:2000], "y", cuts={"x": each.cuts_["x"]})


def test_sorted_chunks_work_with_given_cuts(model):
    table = create_stripes()
    model.set_params(cuts={"x": np.arange(10, 100, 10) - 0.01})
    for chunk in table.iter_slices(1000):
        model.partial_fit(chunk, "y")
    assert model.score(table, "y") == 1


def test_shuffled_chunks_and_single_outliers_work(model):
    table = create_stripes(shuffle=True)
    for chunk in table.iter_slices(1000):
        model.partial_fit(chunk, "y")
        model.partial_fit({"noise": [50.5], "x": [1e6], "y": [1]}, "y")
    assert model.score(table, "y") > 0.98


def test_rejects_a_long_run_of_single_rows_outside_the_range():
    table = create_stripes()
    model = bk.NaiveBayes(numeric="bins").partial_fit(table[:1000], "y")
    for row in table[1000:1019].iter_slices(1):
        model.partial_fit(row, "y")
    with pytest.raises(bk.InputError, match="20 of the latest 20"):
        model.partial_fit(table[1019], "y")


def test_checks_streamed_and_merged_models(tmp_path):
    table = create_stripes()
    for index in range(4):
        table[500 * index :][:500].write_parquet(tmp_path / f"{index // 2}-{index}.parquet")
    model = bk.TAN().fit(bk.scan_table(tmp_path / "0-*.parquet"), "y")
    reordered = bk.TAN().fit(table[:1000].select("x", "noise", "y"), "y")
    for each in (model, bk.merge([model, reordered])):
        with pytest.raises(bk.InputError, match=r"'x'.*cuts="):
            each.partial_fit(bk.scan_table(tmp_path / "1-*.parquet"), "y")


@pytest.mark.filterwarnings("ignore:left out the column")
def test_identifier_is_not_checked(model):
    table = create_stripes(600, 50, shuffle=True).with_row_index("id")
    for chunk in table.iter_slices(200):
        model.partial_fit(chunk, "y")
    assert model.kinds_["id"] == "identifier"


@pytest.mark.slow
@pytest.mark.parametrize(
    "bounds",  # cuts are deferred up to 100 rows, and learned by the MDL rule from 30
    [[1, 2, 3, 10, 28, 29, 30, 31, 64, 98, 99, 100, 101], [25, 50, 75, 100, 125]],
    ids=["single rows", "25 rows"],
)
def test_small_chunks_give_usable_cuts(model, bounds, tmp_path):
    table = create_stripes(130, 50, shuffle=True)
    for index, rows in enumerate(np.split(np.arange(130), bounds)):
        model.partial_fit(table[rows], "y")
        if index == 2:
            bk.save(model, tmp_path / "model")
            model = bk.load(tmp_path / "model")
    assert model.kinds_["x"] == "bins"
    assert model.score(table, "y") > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtypes", [[], [pl.String], [pl.Int64], [pl.Int32, pl.Date], [pl.Int32, pl.Date, pl.String]]
)
def test_deferred_cuts_equal_those_of_fit(dtypes):
    table = create_stripes(90, 50, shuffle=True)
    for dtype in dtypes:
        table = table.cast({"x": dtype})
    model = bk.NaiveBayes(numeric="bins")
    for chunk in table.sort("y", maintain_order=True).iter_slices(3):
        model.partial_fit(chunk, "y")
    expected = clone(model).fit(table, "y")
    assert model.cuts_ == expected.cuts_
    assert_allclose(model.predict_proba(table), expected.predict_proba(table))


@pytest.mark.parametrize("bounds", [[20, 40, 60, 80, 100, 120, 500, 520], [500]], ids=str)
def test_first_rows_of_one_class_give_usable_cuts(model, bounds):
    y = np.repeat([0, 1], 500)
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(1.5 * y), "y": y})
    for rows in np.split(np.arange(1000), bounds):
        model.partial_fit(table[rows], "y")
    assert model.score(table, "y") > 0.73  # the Bayes accuracy is 0.77


@pytest.mark.parametrize("value", [np.inf, "many"])
def test_deferred_column_rejects_a_value_that_is_no_finite_number(value):
    model = bk.TAN().partial_fit({"x": [0.5, 1.5]}, ["a", "b"])
    with pytest.raises(bk.InputError, match="'x'"):
        model.partial_fit({"x": [value]}, ["a"])


@pytest.mark.slow
def test_deferring_stops_before_the_tables_of_a_given_network_grow_large(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.5")
    y = np.arange(90) % 2
    values = np.random.default_rng(0).normal(3 * y, size=(4, 90))
    table = pl.DataFrame(dict(zip("abcd", values, strict=True)) | {"y": y})
    model = bk.NetworkClassifier({"y": [], "a": ["y"], "b": ["y"], "c": ["y"], "d": list("yabc")})
    for chunk in table.iter_slices(5):
        model.partial_fit(chunk, "y")
    assert model.score(table, "y") > 0.9
