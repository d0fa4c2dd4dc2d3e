import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bayeskit.stats import cluster_scale
from bayeskit.stats.cluster_scale import ClusterScale, sample_column_values


def test_max_variances_of_uniform_and_constant_columns():
    uniform = np.linspace(0, 1, 1001)
    variances = ClusterScale.from_values(
        np.c_[uniform, np.ones(1001), np.full(1001, np.nan)]
    ).max_variances
    assert variances == pytest.approx([4 / 12, np.nan, np.nan], nan_ok=True)


def test_sample_is_invariant_to_order_duplicates_and_chunks(monkeypatch):
    monkeypatch.setattr(cluster_scale, "MAX_SAMPLED_VALUES", 600)
    rng = np.random.default_rng(0)
    numbers = np.c_[rng.normal(size=2000), np.arange(2000), rng.choice([0.0, -0.0, np.nan], 2000)]
    first, second = np.split(rng.permutation(np.r_[numbers, numbers[:500]]), 2)
    expected = sample_column_values(numbers)
    assert_array_equal(
        sample_column_values(sample_column_values(first), sample_column_values(second)), expected
    )
    assert (~np.isnan(expected)).sum(axis=0).tolist() == [200, 200, 1]
    assert expected[:, 1].mean() == pytest.approx(1000, abs=150)
