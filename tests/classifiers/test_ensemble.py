"""What AutoBayes promises beyond the rules that all classifiers keep."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import multivariate_normal, rankdata
from sklearn.metrics import mutual_info_score
from threadpoolctl import threadpool_limits

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit._runtime.jit import interpret_below
from bayeskit.classifiers.ensemble import kdb_ensemble, training_plan, training_sample
from bayeskit.classifiers.ensemble.gaussian_members import (
    RidgeDiscriminant,
    StudentMixture,
    WeightedDataset,
    assign_clusters,
)
from bayeskit.classifiers.ensemble.ranks import ColumnRanks
from bayeskit.classifiers.ensemble.record import EnsembleRecord
from bayeskit.classifiers.ensemble.text_members import TextMember
from bayeskit.distributions.backoff import HeldOutCounts
from tests.samples import make_mixed_table


@pytest.fixture(scope="module")
def model():
    return bk.AutoBayes().fit(*make_mixed_table(3, 300))


@pytest.fixture(scope="module")
def text_model():
    X, y = make_mixed_table(6, 300)
    X = X.assign(note=[f"visit {i} was about the same thing" for i in range(300)])
    return bk.AutoBayes().fit(X, y), X


def compute_brier_score(posterior, y):
    return ((posterior - np.eye(posterior.shape[1])[y]) ** 2).sum(axis=1).mean()


def create_dataset(n_rows=60):
    rng = np.random.default_rng(0)
    y, weights = np.arange(n_rows) % 3, rng.uniform(1, 2, n_rows)
    points = (rng.standard_normal((n_rows, 3)) + np.eye(3)[y]) / 2
    return WeightedDataset(points, y, 3, weights, weights, np.arange(n_rows))


def remove_row(dataset, i):
    points, y, weights = (
        np.delete(a, i, 0) for a in (dataset.points, dataset.classes, dataset.weights)
    )
    return WeightedDataset(points, y, 3, weights, weights, np.arange(len(y)))


def test_discriminant_leave_one_out_equals_refit(monkeypatch):
    monkeypatch.setattr("bayeskit.classifiers.ensemble.gaussian_members._RIDGES", np.array([0.1]))
    dataset = create_dataset()
    _, actual = RidgeDiscriminant.fit(dataset, 0)
    fractions = np.bincount(dataset.classes, dataset.weights) / dataset.weights.sum()
    for i in range(5):
        remaining = remove_row(dataset, i)
        shift = 4 * (
            np.bincount(remaining.classes, remaining.weights) / remaining.weights.sum() - fractions
        )
        assert_allclose(
            actual[i],
            RidgeDiscriminant.fit(remaining, 0)[0].score_points(dataset.points[[i]])[0] + shift,
        )


def test_gaussian_leave_one_out_approximates_refit():
    dataset = create_dataset(150)
    mixture, actual = StudentMixture.fit(dataset, np.inf, 0, 0, 100)
    refits = (StudentMixture.fit(remove_row(dataset, i), np.inf, 0, 0, 100)[0] for i in range(150))
    expected = np.vstack([fit.score_points(dataset.points[[i]]) for i, fit in enumerate(refits)])
    assert (
        abs(actual - expected).mean()
        < abs(mixture.score_points(dataset.points) - expected).mean() / 3
    )


def test_text_leave_one_out_equals_refit():
    class StubTokenCounts:
        def __init__(self, counts):
            self.counts, self.vocabulary = counts, range(counts.shape[1])

    token_matrix = np.random.default_rng(0).poisson(0.15, (20, 30)).astype(float)
    y, units = np.arange(20) % 2, np.ones(2)
    counts = np.eye(2)[y].T @ token_matrix
    actual = TextMember(StubTokenCounts(counts), units).compute_terms(
        sparse.csr_array(token_matrix), HeldOutCounts(y, np.ones(20))
    )
    for i in range(20):
        remaining = counts - np.outer(np.eye(2)[y[i]], token_matrix[i])
        known = sparse.csr_array(token_matrix[[i]] * remaining.any(axis=0))
        assert_allclose(
            actual[:, [i]],
            TextMember(StubTokenCounts(remaining), units).compute_terms(known),
            atol=1e-12,
        )


def test_approximates_true_posterior_of_rotated_gaussians():
    rng = np.random.default_rng(0)
    y, roots = rng.integers(2, size=3000), rng.standard_normal((2, 4, 4)) + 2 * np.eye(4)
    X = np.einsum("nij,nj->ni", roots[y], rng.standard_normal((3000, 4)))
    truth = np.column_stack([multivariate_normal(cov=r @ r.T).pdf(X[1500:]) for r in roots])
    actual = bk.AutoBayes().fit(X[:1500], y[:1500]).predict_proba(X[1500:])
    assert abs(actual - truth / truth.sum(axis=1, keepdims=True)).mean() < 0.04


def test_learns_noisy_xor_with_calibrated_probabilities():
    rng = np.random.default_rng(1)
    X = rng.integers(2, size=(3000, 6))
    clean = X[:, 1] ^ X[:, 4]
    model = bk.AutoBayes().fit(X, clean ^ (rng.random(3000) < 0.2))
    assert model.predict_proba(X)[np.arange(3000), clean].mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(100, 100), (80, 1500), (600, 30)])
def test_noise_features_give_no_confidence(n_rows, n_columns):
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((n_rows + 300, n_columns)), rng.integers(2, size=n_rows + 300)
    assert (
        compute_brier_score(bk.AutoBayes().fit(X[300:], y[300:]).predict_proba(X[:300]), y[:300])
        < 0.52
    )


@pytest.mark.parametrize("weight", [1e-3, 100])
def test_uniform_sample_weight_changes_no_probability(weight):
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=200)
    X = rng.standard_normal((200, 5)) + y[:, None] / 2
    plain, weighted = (bk.AutoBayes(prior_alpha=0).fit(X, y, w) for w in (None, weight))
    assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_sampled_fit_equals_streamed_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(training_sample, "_MAX_ROWS", 500)
    (X, y), (new, truth) = make_mixed_table(0, 1500), make_mixed_table(1, 500)
    X = X.assign(
        note=[f"case {i % 1000} is of some kind {c[: 2 + i % 2]}" for i, c in enumerate(y)]
    )
    new = new.assign(note=None)
    model = bk.AutoBayes(text=["note"], n_jobs=1).fit(X, y)
    assert model.score(new, truth) > 0.75
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 2000)
    X.assign(y=y)[::-1][:850].to_parquet(tmp_path / "a.parquet", index=False)
    X.assign(y=y)[::-1][850:].to_parquet(tmp_path / "b.parquet", index=False)
    streamed = bk.AutoBayes(text=["note"], n_jobs=3).fit(bk.scan_table(tmp_path / "*.parquet"), "y")
    assert_allclose(streamed.predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.slow
def test_fit_is_independent_of_blas_threads():
    """BLAS splits only long dot products among threads."""
    random = np.random.default_rng(0)
    X = random.normal(size=(15_000, 2))
    y = X[:, 0] + random.normal(size=len(X)) > 0.3
    weights, probabilities = random.uniform(0.5, 2, len(X)), []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            model = bk.AutoBayes(n_jobs=3 - thread_count).fit(X, y, weights)
        probabilities.append(model.predict_proba(X[:100]))
    assert_array_equal(*probabilities)


def test_sampled_fit_is_invariant_to_units(monkeypatch):
    monkeypatch.setattr(training_sample, "_MAX_ROWS", 300)
    X, y = make_mixed_table(0, 1000)
    expected = bk.AutoBayes().fit(X, y).predict_proba(X)
    for scale, shift in [(1000, 0), (-1.8, 32), (1, 1e6)]:
        rescaled = X.assign(mass=X["mass"] * scale + shift)
        actual = bk.AutoBayes().fit(rescaled, y).predict_proba(rescaled)
        assert_allclose(actual, expected, atol=1e-7, err_msg=f"{scale=}, {shift=}")


@pytest.mark.filterwarnings("ignore:left out the column")
@pytest.mark.parametrize("max_sample_size", [100, 65_536])
def test_uninformative_columns_change_no_probability(max_sample_size, monkeypatch):
    monkeypatch.setattr(training_sample, "_MAX_ROWS", max_sample_size)
    X, y = make_mixed_table(0, 300)
    expected = bk.AutoBayes().fit(X, y).predict_proba(X)
    extras = {
        "int": 7,
        "float": 2.5,
        "label": "same",
        "null": None,
        "nan": np.nan,
        "id": range(300),
    }
    for position in 0, 3:
        wider = X.copy()
        for name, values in extras.items():
            wider.insert(position, name, values)
        assert_allclose(bk.AutoBayes().fit(wider, y).predict_proba(wider), expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("max_sample_size", [100, 65_536])
@pytest.mark.parametrize("seed", range(3))
def test_column_order_changes_no_probability(seed, max_sample_size, monkeypatch):
    monkeypatch.setattr(training_sample, "_MAX_ROWS", max_sample_size)
    (X, y), random = make_mixed_table(seed, 300), np.random.default_rng(seed)
    X["note"] = [f"visit {i % 9} about {label[: 2 + i % 2]}" for i, label in enumerate(y)]
    X["title"], X["footer"] = [f"page {i % 7}" for i in range(300)], "kind regards"
    shuffled = X[random.permutation(X.columns)]
    expected = bk.AutoBayes(text=["note", "title"]).fit(X.drop(columns="footer"), y)
    actual = bk.AutoBayes(text=["note", "title", "footer"]).fit(shuffled, y)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_order_of_unnamed_columns_with_equal_counts_changes_no_probability(seed):
    random, y = np.random.default_rng(seed), np.arange(40) % 2
    X, order = (random.random((40, 30)) < 0.3 + 0.3 * y[:, None]) * 1, random.permutation(30)
    expected = bk.AutoBayes().fit(X, y).predict_proba(X)
    actual = bk.AutoBayes().fit(X[:, order], y).predict_proba(X[:, order])
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.slow
def test_sampling_preserves_rare_class_frequency(monkeypatch):
    monkeypatch.setattr(training_sample, "_MAX_ROWS", 1000)
    rng = np.random.default_rng(4)
    y = (rng.random(20_000) < 0.005).astype(int)
    X = rng.standard_normal((20_000, 3)) + 1.5 * y[:, None]
    actual = np.mean([bk.AutoBayes(s).fit(X, y).predict_proba(X)[:, 1] for s in range(4)], axis=0)
    assert actual.mean() == pytest.approx(y.mean(), rel=0.3)
    assert actual[y == 1].mean() > 0.15


def test_ranks_match_scipy_in_either_direction():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=50)
    column = np.where(rng.random(50) < 0.2, np.nan, rng.integers(6, size=50) + 3 * y)
    ranks = ColumnRanks.from_numbers(np.column_stack([column, np.full(50, np.nan), -column]), y)
    indices = ranks.codes + ranks.offsets[:-1, None]
    assert_array_equal(ranks.values[indices], [column, np.full(50, np.nan), -column])
    fractions = (rankdata(column, nan_policy="omit") - 0.5) / np.isfinite(column).sum()
    assert_allclose(ranks.quantiles[indices[[0, 2]]], [np.nan_to_num(fractions, nan=1)] * 2)


def test_dependence_equals_conditional_mutual_information_less_its_bias(monkeypatch):
    monkeypatch.setattr(training_plan, "_PAIR_CHUNK_ROWS", 64)
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    first = rng.integers(3, size=400)
    states = np.column_stack([first, (first * y + rng.binomial(3, 0.4, 400)) % 4]).astype(np.uint32)
    information = np.mean([mutual_info_score(*states[y == c].T) for c in (0, 1)])
    expected = information - 2 * (3 - 1) * (4 - 1) / 2 / 400
    assert_allclose(training_plan._compute_dependence(states, y)[[0, 1], [1, 0]], expected)


def test_distances_equal_mahalanobis(either_mode):
    dataset = create_dataset(70)
    mixture, _ = StudentMixture.fit(dataset, 8, 3, 0.1, 10)
    whitened = np.einsum("kij,nkj->kni", mixture.whiteners, dataset.points[:, None] - mixture.means)
    expected = (whitened**2).sum(axis=2)
    assert_allclose(mixture.compute_distances(dataset.points), expected)
    assert_allclose(mixture.compute_distances(dataset.points[:1]), expected[:, :1])


@pytest.mark.parametrize("max_bytes", [0, 100_000, 1 << 28])
def test_tabulated_scores_of_batches_and_single_rows_equal_tree_traversal(
    model, max_bytes, monkeypatch
):
    monkeypatch.setattr(kdb_ensemble, "_MAX_LOOKUP_BYTES", max_bytes)
    X, _ = make_mixed_table(4, 40)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    with interpret_below(1):  # so that nothing is tabulated
        expected = model.predict_proba(X)
    unpickled = pickle.loads(pickle.dumps(model))
    together = unpickled.predict_proba(X)
    assert_allclose(together, expected)
    assert_allclose([unpickled.predict_proba(row)[0] for row in X.to_dict("records")], expected)
    assert_array_equal(pickle.loads(pickle.dumps(unpickled)).predict_proba(X), together)


def test_model_depends_only_on_random_state():
    X, y = make_mixed_table(2, 100)
    first, again, other = (bk.AutoBayes(seed).fit(X, y).predict_proba(X) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert 0 < abs(first - other).mean() < 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeskit.BayeskitWarning")
@pytest.mark.parametrize("n_rows", [1, 2, 3, 5, 7, 17])
def test_tiny_tables_give_valid_posteriors(n_rows, either_mode):
    X, y = make_mixed_table(n_rows, 30)
    posterior = bk.AutoBayes().fit(X[:n_rows], y[:n_rows]).predict_proba(X)
    assert_allclose(posterior.sum(axis=1), 1)
    assert posterior.min() > 1e-6


def test_saved_model_discloses_no_single_row(tmp_path):
    rng = np.random.default_rng(5)
    X, y = rng.standard_normal((300, 4)), np.append(2, np.arange(299) % 2)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=rng.integers(100, size=300).astype(str))
    model = bk.AutoBayes(categorical=["town"]).fit(frame, y)
    bk.save(model, tmp_path / "model")
    with np.load(tmp_path / "model") as saved:
        assert not any(np.isin(X, saved[name]).any() for name in saved if "/" in name)

    ensemble = model.distributions_[0].ensemble
    contexts = ensemble.kdb_ensemble.estimator.contexts
    for f, root in enumerate(contexts.node_offsets[:-1]):
        nodes, first = (
            contexts.nodes[root : contexts.node_offsets[f + 1]],
            contexts.entry_offsets[f],
        )
        size = ensemble.kdb_ensemble.estimator.families.sizes[
            ensemble.kdb_ensemble.design.columns[f, 0]
        ]
        joint = [n for i, n in enumerate(nodes) if i and (n[0] >= size or i >= nodes[0, 2])]
        assert all((contexts.counts[first + n[3] : first + n[4], 0] >= 2).all() for n in joint)
    assert not ensemble.gaussians["sharp gaussian"].means[2].any()
    assert not ensemble.gaussians["linear"].slopes[:, 2].any()


@pytest.mark.parametrize("seed", range(5))
def test_clusters_have_at_least_three_rows(seed):
    points = np.random.default_rng(seed).standard_cauchy((40, 2))
    assert np.bincount(assign_clusters(points, 13)).min() >= 3


@pytest.mark.parametrize("language", ["en", "zh"])
def test_explanation_matches_prediction_and_ranks_informative_columns(text_model, language):
    model, X = text_model
    row = X.dropna().iloc[0].to_dict() | {"shape": None}
    explanation = model.explain(row, language=language)
    assert_allclose([*explanation.log_joint.values()], model.predict_joint_log_proba(row)[0])
    assert next(iter(explanation.weights_of_evidence)) in ("colour", "mass", "length")
    assert {"kdb", "naive", "linear", "text"} <= model.members_.keys()
    assert model.column_weights_.keys() == {*X}
    assert f"{round(model.members_['kdb'], 3)}" in explanation.to_text()
    assert all(explanation.render(form) for form in ("latex", "html", "markdown"))


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("contexts/nodes", lambda a: a + 10**6),
        ("contexts/classes", lambda a: a + 3),
        ("contexts/counts", lambda a: a[1:]),
        ("design/columns", lambda a: a + 999),
        ("design/sources", lambda a: a + 2),
        ("design/cuts", lambda a: a[1:]),
        ("weights/tables", lambda a: a[2:]),
        ("weights/tables", lambda a: a + np.inf),
        ("weights/fallback", lambda a: a[:0]),
        ("embedding/features", lambda a: a + 99),
        ("embedding/centers", lambda a: a[1:]),
        ("embedding/axes", lambda a: a[1:]),
    ],
)
def test_rejects_damaged_file(model, name, corrupt, tmp_path, monkeypatch):
    parts, (part, field) = model._fitted.summary.statistics[EnsembleRecord].parts, name.split("/")
    damaged = copy.replace(parts[part], **{field: corrupt(getattr(parts[part], field))})
    monkeypatch.setitem(parts, part, damaged)
    bk.save(model, tmp_path / "model")
    with pytest.raises(bk.InputError, match="damaged"):
        bk.load(tmp_path / "model")


def test_rejects_table_over_limits(monkeypatch):
    with pytest.raises(bk.TooLarge, match="up to 10,000 classes, not 10,001"):
        bk.AutoBayes().fit(np.zeros((10_001, 1)), np.arange(10_001))
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.001")
    with pytest.raises(bk.TooLarge, match="a sample of 300 columns"):
        bk.AutoBayes().fit(np.random.default_rng(0).random((100, 300)), np.arange(100) % 2)


def test_feature_limit_keeps_most_informative_columns(monkeypatch):
    monkeypatch.setattr(training_plan, "_MAX_NAIVE_CELLS", 1)
    X, y = np.random.default_rng(0).standard_normal((60, 1200)), np.arange(60) % 3
    X[:, -20:] += 3 * y[:, None]
    weights = np.array([*bk.AutoBayes().fit(X, y).column_weights_.values()])
    assert np.count_nonzero(weights) <= 1024
    assert weights[-20:].all()


def test_rejects_partial_fit_and_merge(model):
    with pytest.raises(AttributeError, match="fit it on scan_table"):
        model.partial_fit(*make_mixed_table(9))
    with pytest.raises(bk.InputError, match="not a sum of counts"):
        bk.merge([model, model])
