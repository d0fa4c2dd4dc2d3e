"""Clusters that k-means on a standardised sample would miss."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import special_ortho_group
from sklearn.metrics import adjusted_rand_score

import bayeskit as bk
from bayeskit.data.streams import batch_cache, sampling
from tests.mixtures.samples import as_dask, each_covariance_type


def draw_parallel_clusters(rng, cluster_count, column_count):
    labels = np.repeat(range(cluster_count), 150)
    X = rng.normal(size=(len(labels), column_count)) * ([0.3] + [6] * (column_count - 1))
    X[:, 0] += 3 * labels
    return X, labels


def draw_rare_clusters(row_count=12_000):
    """Two common clusters, and two of ten rows each."""
    labels = np.r_[np.arange(row_count - 20) % 2, [2] * 10, [3] * 10]
    centres = np.array([[0, 0], [8, 8], [14, -6], [-8, 14]])
    return np.random.default_rng(0).normal(centres[labels]), labels


@pytest.mark.parametrize("seed", range(6))
def test_finds_two_parallel_clusters_at_45_degrees(seed):
    X, _ = draw_parallel_clusters(np.random.default_rng(seed), 2, 2)
    rotated = X @ np.array([[1, 1], [-1, 1]]) / 2**0.5
    assert bk.GaussianMixture("bic", random_state=seed).fit(rotated).n_components_ == 2


@pytest.mark.slow
@pytest.mark.parametrize("covariance_type", ["full", "tied"])
@pytest.mark.parametrize(("cluster_count", "column_count"), [(5, 2), (3, 4), (2, 8)])
def test_finds_parallel_clusters_under_any_rotation_and_units(
    covariance_type, cluster_count, column_count
):
    rng = np.random.default_rng(1)
    X, labels = draw_parallel_clusters(rng, cluster_count, column_count)
    X = X @ special_ortho_group.rvs(column_count, random_state=rng)
    X *= 10 ** rng.uniform(-3, 3, column_count)
    model = bk.GaussianMixture("bic", covariance_type=covariance_type, random_state=0)
    assert adjusted_rand_score(labels, model.fit_predict(X)) == 1


@each_covariance_type
def test_finds_rare_gaussian_clusters(covariance_type):
    X, labels = draw_rare_clusters()
    model = bk.GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "size", "is_chunked"),
    [
        (bk.GaussianMixture, 4, True),
        (bk.GaussianMixture, "bic", False),
        (bk.LatentClass, 4, False),
        (bk.LatentClass, [2, 3, 4], True),
    ],
)
def test_finds_clusters_absent_from_the_sample(model_type, size, is_chunked, chunked, monkeypatch):
    chunked(100_000)
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 600)
    monkeypatch.setattr(batch_cache, "MAX_CACHED_CELLS", 600)
    X, labels = draw_rare_clusters()
    table = pl.LazyFrame(X) if is_chunked else X
    model = model_type(size, n_init=1, random_state=0).fit(table)
    assert adjusted_rand_score(labels, model.predict(X)) == 1
    assert model.n_components_ == min(model.bics_, key=model.bics_.get) == 4
    assert "Result: converged" in repr(model.explain(table))


def test_finds_rare_latent_class_among_labels_and_text_on_dask(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 600)
    rng, is_rare = np.random.default_rng(0), np.arange(3000) >= 2992
    columns = {f"q{j}": np.where(is_rare, "c", rng.choice(["a", "b"], 3000)) for j in range(6)}
    notes = np.where(is_rare, "card was stolen abroad", "paid on time again")
    frame = pl.DataFrame(columns | {"note": notes, "x": rng.normal(size=3000)})
    model = bk.LatentClass(2, n_init=1, text=["note"]).fit(as_dask(frame, None))
    assert (model.predict(frame) == is_rare).all()
