"""A sample is fair, and follows from the rows alone: not from their order, units or blocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import ks_2samp

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.data.training_data import to_training_data
from bayeskit.distributions.row_sample import collect_row_sample

ROW_COUNT = 6000
COLUMNS = {
    "normal": lambda rng: rng.standard_normal((ROW_COUNT, 1)),
    "skewed": lambda rng: rng.lognormal(0, 3, (ROW_COUNT, 1)),
    "heavy tails": lambda rng: rng.standard_cauchy((ROW_COUNT, 3)),
    "two outliers": lambda rng: np.append([-1e6, 1e7], rng.random(ROW_COUNT - 2))[:, None],
    "grid": lambda rng: rng.integers(21, size=(ROW_COUNT, 3)) / 10,
    "two values": lambda rng: rng.integers(2, size=(ROW_COUNT, 14)) + 0.5,
    "missing values": lambda rng: np.where(
        rng.random((ROW_COUNT, 6)) < 0.3, np.nan, rng.random((ROW_COUNT, 6))
    ),
}


def create_table(name):
    rng = np.random.default_rng(0)
    return COLUMNS[name](rng), rng.integers(2, size=ROW_COUNT)


def sample_rows(X, y, weights=None):
    schema = bk.NaiveBayes(categorical=[]).fit(X, y)._fitted.schema
    return collect_row_sample(
        schema, to_training_data(X, y, weights), np.array([300, 200]), [], 0
    ).sampled_rows


@pytest.mark.parametrize(("scale", "shift"), [(2.54, 0), (1.8, 32), (-1e-9, 0), (1e12, -7e15)])
@pytest.mark.parametrize("name", COLUMNS)
def test_sample_is_invariant_to_units(name, scale, shift):
    X, y = create_table(name)
    expected, actual = sample_rows(X, y), sample_rows(X * scale + shift, y)
    assert_array_equal(actual.numbers, expected.numbers * scale + shift)
    assert_array_equal(actual.weights, expected.weights)


@pytest.mark.parametrize("name", COLUMNS)
def test_shuffled_duplicates_equal_weights(name, monkeypatch):
    (X, y), rng = create_table(name), np.random.default_rng(1)
    weights = rng.integers(1, 4, size=ROW_COUNT)
    expected, copies = (
        sample_rows(X, y, weights),
        rng.permutation(np.arange(ROW_COUNT).repeat(weights)),
    )
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1500)
    actual = sample_rows(X[copies], y[copies])
    assert_array_equal(actual.numbers, expected.numbers)
    assert_array_equal(actual.weights, expected.weights)


@pytest.mark.parametrize("name", COLUMNS)
def test_sample_matches_table_distribution(name):
    X, y = create_table(name)
    rows = sample_rows(X, y)
    assert np.bincount(rows.classes).tolist() == [300, 200]
    for sampled, population in zip(np.nan_to_num(rows.numbers).T, np.nan_to_num(X).T, strict=True):
        assert ks_2samp(sampled, population).statistic < 0.08
