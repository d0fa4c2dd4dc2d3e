"""Contributions against the posterior, exact Shapley values, and tables with a known cause."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.base import clone

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.classifiers.network_tables import NetworkTables
from bayeskit.data.streams import lazy_frame
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.contributions import ClassPairs
from bayeskit.distributions.masking import combine_effects
from tests.samples import make_mixed_table

DEPENDENT_MODELS = [
    bk.SPODE(),
    bk.TAN(),
    bk.AODE(),
    bk.AODE(min_support=90),
    bk.KDB(),
    bk.KDB(k=3, backoff=2),
    bk.NetworkClassifier(),
    bk.GaussianBayes(),
    bk.GaussianBayes("tied"),
]
MODELS = [
    bk.NaiveBayes(),
    bk.NaiveBayes(numeric="kde"),
    bk.WeightedNB(),
    bk.AutoBayes(),
    *DEPENDENT_MODELS,
]
COUNT_MODELS = [bk.MultinomialNB(), bk.BernoulliNB(), bk.ComplementNB()]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def compute_log_odds(model, X, class_index):
    logs = model.predict_log_proba(X)
    return logs[:, class_index] - np.delete(logs, class_index, axis=1).max(axis=1)


def assert_sums_to_log_odds(model, X):
    for class_index, label in enumerate(model.classes_):
        values = model.compute_contributions(X, label).to_numpy()
        assert not np.isnan(values).any()
        assert_allclose(values.sum(axis=1), compute_log_odds(model, X, class_index), atol=1e-8)


def make_table_with_text(seed, row_count=200):
    X, y = make_mixed_table(seed, row_count)
    rng, words = np.random.default_rng(seed), np.array(["ash", "elm", "fir", "oak", "yew"])
    notes = [" ".join(words[int(label[1:]) + rng.integers(3, size=rng.integers(6))]) for label in y]
    return X.assign(notes=notes), y


def make_count_matrix(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=40)
    counts = rng.poisson(rng.gamma(0.3, 2, (3, 12))[y]).astype(float)
    return np.where(rng.random(counts.shape) < 0.05, np.nan, counts), y


@pytest.mark.slow
@parametrize_models(MODELS)
def test_sums_to_log_odds_with_text_missing_values_and_another_prior(model):
    X, y = make_table_with_text(0)
    model = clone(model).set_params(text=["notes"]).fit(X, y)
    assert_sums_to_log_odds(model, X)
    adjusted = model.adjust_prior({"c00": 0.9, "c01": 0.0, "c02": 0.1})
    assert_sums_to_log_odds(adjusted, X[:40])

    frame, explanation = model.compute_contributions(X), model.explain(X.iloc[[3]])
    assert frame.columns == [*X.columns, "baseline"]
    assert explanation.contributions == pytest.approx(frame.row(3, named=True), abs=1e-9)
    assert model.compute_contributions(X[:0]).schema == frame.schema


@parametrize_models([*COUNT_MODELS, bk.ComplementNB(norm=True), bk.BernoulliNB(binarize=1)])
def test_count_models_sum_to_log_odds(model):
    X, y = make_count_matrix(0)
    model = clone(model).fit(X, y)
    assert_sums_to_log_odds(model, X)
    expected = model.compute_contributions(X, 0)
    assert_frame_equal(model.compute_contributions(sparse.csr_array(X), 0), expected)
    assert not expected.to_numpy()[:, :-1][np.isnan(X)].any()


@parametrize_models([bk.NaiveBayes(), *DEPENDENT_MODELS[:-2], *COUNT_MODELS])
@pytest.mark.parametrize("seed", range(2))
def test_zero_probabilities_give_no_nan(model, seed):
    is_count_model = model in COUNT_MODELS
    X, y = make_count_matrix(seed) if is_count_model else make_mixed_table(seed, 25)
    model = clone(model).set_params(alpha=0).fit(X, y)
    assert_sums_to_log_odds(model, X)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("missing_rate", [0, 0.1, 0.6])
def test_network_matches_scoring_of_masked_rows(alpha, missing_rate, monkeypatch):
    rng = np.random.default_rng(0)
    graph = {"a": [], "y": ["a"], "b": ["y", "a"], "c": ["b"], "d": ["y", "b", "c"], "e": ["d"]}
    graph |= {"f": ["y", "e"], "g": ["a", "f"], "h": []}
    table = pd.DataFrame(rng.integers(3, size=(120, 10)), columns=["unused", *graph]).astype(str)
    model = bk.NetworkClassifier(graph, alpha=alpha).fit(table, "y")
    X = table.drop(columns="y").mask(rng.random((120, 9)) < missing_rate)
    actual = model.compute_contributions(X, model.classes_[0])
    generic_method = ConditionalDistribution.compute_contributions
    monkeypatch.setattr(NetworkTables, "compute_contributions", generic_method)
    expected = model.compute_contributions(X, model.classes_[0])
    assert_allclose(actual.to_numpy(), expected.to_numpy(), atol=1e-9)


def test_infinite_contribution_goes_to_a_column_of_an_impossible_pair():
    rng = np.random.default_rng(0)
    y, hub = rng.integers(2, size=(2, 400))
    X = {"noise": rng.integers(2, size=400), "hub": hub}
    X |= {name: np.where(y, hub, rng.integers(2, size=400)) for name in "ab"}
    model = bk.SPODE(parent="hub", alpha=0).fit(X, y)
    frame = model.compute_contributions(X, 0)
    assert_sums_to_log_odds(model, X)
    assert frame["noise"].abs().max() < 1
    assert (frame["a"] == math.inf).any()


def test_naive_bayes_gives_log_likelihood_ratios():
    X = {"colour": list("rrrgrggg"), "mass": [1.0, 2.5, 2.0, 4.5, 3.5, 6.0, 5.5, 7.0]}
    y = list("aaaaabbb")
    model = bk.NaiveBayes(var_prior=0, prior_alpha=0).fit(X, y)
    first, second = (
        stats.norm(*stats.norm.fit(part)) for part in np.split(np.array(X["mass"]), [5])
    )
    expected = {
        "colour": math.log((5 / 7) / (1 / 5)),
        "mass": first.logpdf(3) - second.logpdf(3),
        "baseline": math.log(5 / 3),
    }
    frame = model.compute_contributions({"colour": ["r"], "mass": [3.0]}, "a")
    assert frame.row(0, named=True) == pytest.approx(expected)


def compute_shapley_values(model, X):
    """Enumerate all subsets of the columns, with the others missing."""
    names, values = list(X.columns), np.zeros(X.shape)
    for size in range(len(names) + 1):
        for subset in combinations(names, size):
            masked = X.assign(**{name: np.nan for name in names if name not in subset})
            log_odds = compute_log_odds(model, masked, 1)
            for j, name in enumerate(names):
                is_member = name in subset
                weight = 1 / (len(names) * math.comb(len(names) - 1, size - is_member))
                values[:, j] += weight * log_odds * (1 if is_member else -1)
    return values


@parametrize_models([bk.TAN(), bk.SPODE(), bk.GaussianBayes()])
def test_approximates_shapley_values_and_equals_them_for_two_columns(model):
    X, y = make_mixed_table(1, 2000, n_classes=2, blanks=0.05)
    for names, tolerance in [(["mass", "length"], 1e-9), (X.columns, 0.1)]:
        fitted, rows = clone(model).fit(X[names], y), X[names][:50]
        values = fitted.compute_contributions(rows, "c01").drop("baseline").to_numpy()
        assert np.abs(values - compute_shapley_values(fitted, rows)).mean() < tolerance


@parametrize_models([bk.TAN(), bk.SPODE(), bk.GaussianBayes(), bk.GaussianBayes("tied")])
def test_closed_forms_equal_the_masking_of_cells(model):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.normal(y[:, None] / 2, size=(300, 9)).cumsum(axis=1)
    X[:, 3], X[:, 6] = 1.5, np.nan
    model = clone(model).fit(X, y)
    X[rng.random(X.shape) < np.linspace(0, 1, 300)[:, None]] = np.nan
    pairs = ClassPairs.from_scores(model.predict_log_proba(X), np.zeros(300, int))

    def observe_columns(is_observed):
        return pairs.subtract_scores(model.predict_log_proba(np.where(is_observed, X, np.nan)))

    empty, full = observe_columns(False), observe_columns(True)
    first = np.column_stack([observe_columns(mask) - empty for mask in np.eye(9, dtype=bool)])
    last = np.column_stack([full - observe_columns(~mask) for mask in np.eye(9, dtype=bool)])
    expected = combine_effects(first, last, full - empty, ~np.isnan(X))
    assert_allclose(model.compute_contributions(X, 0).drop("baseline"), expected, atol=1e-9)


def test_constant_column_contributes_nothing_at_any_value():
    X = [[0.1, 2.0], [1.2, 2.0], [2.3, 2.0], [3.5, 2.0]]
    model = bk.NaiveBayes(categorical=[]).fit(X, [0, 0, 1, 1])
    assert model.compute_contributions([[1.0, 1e200]], 1)[0, 1] == 0


def test_collinear_columns_sum_to_log_odds():
    rng = np.random.default_rng(0)
    y, x = rng.integers(2, size=100), rng.normal(size=100)
    X = np.column_stack([x + y, x + y, 2 * (x + y), rng.normal(y), rng.normal(y)])
    model = bk.GaussianBayes().fit(X, y)
    assert_sums_to_log_odds(model, np.where(rng.random(X.shape) < 0.3, np.nan, X))


@pytest.mark.slow
@parametrize_models(MODELS)
def test_noise_gets_little_whatever_the_order_and_units(model):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    signal = rng.normal(2 * y)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=len(y)),
            "label noise": rng.choice(list("abc"), len(y)),
            "signal": signal,
            "second": rng.normal(y + signal / 2),
        }
    )
    frame = clone(model).fit(X, y).compute_contributions(X[:200], 1)
    sizes = frame.select(pl.all().abs().mean()).row(0, named=True)
    assert max(sizes["noise"], sizes["label noise"]) < 0.15 * sizes["signal"]
    assert np.ptp(frame["baseline"].to_numpy()) < 1e-9

    # These two models themselves depend on the order, through the smoothing of their first column.
    order = 1 if isinstance(model, bk.TAN | bk.NetworkClassifier) else -1
    changed = X.iloc[:, ::order].assign(signal=7 - 1e3 * signal)
    changed_frame = clone(model).fit(changed, y).compute_contributions(changed[:200], 1)
    assert_frame_equal(changed_frame, frame, check_column_order=False, abs_tol=1e-6)


@parametrize_models([bk.TAN(), bk.AODE(), bk.KDB(), bk.NetworkClassifier(), bk.AutoBayes()])
def test_columns_of_an_interaction_share_it(model):
    rng = np.random.default_rng(0)
    a, b, noise = rng.integers(2, size=(3, 3000))
    X, y = {"noise": noise, "a": a, "b": b}, a ^ b ^ (rng.random(3000) < 0.1)
    frame = clone(model).fit(X, y).compute_contributions(X)
    assert min(frame["a"].min(), frame["b"].min()) > 0.4
    assert frame["noise"].abs().max() < 0.25


def test_auto_bayes_does_not_blame_noise_for_an_interaction_of_numbers():
    X = np.random.default_rng(0).normal(size=(600, 4))
    model = bk.AutoBayes().fit(X, X[:, 0] * X[:, 1] > 0)
    sizes = np.abs(model.compute_contributions(X).to_numpy()).mean(axis=0)
    assert sizes[2:4].max() < 0.15 * sizes[:2].min()


@parametrize_models([bk.TAN(), bk.AODE(), bk.SPODE(), bk.KDB()])
def test_copies_of_a_column_share_its_evidence(model):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    signal = y ^ (rng.random(3000) < 0.1)
    X = dict.fromkeys("abcd", signal)
    frame = clone(model).fit(X, y).compute_contributions(X)
    fractions = np.array([1, 0, 0, 0] if isinstance(model, bk.KDB) else [0.25] * 4)
    evidence = bk.NaiveBayes().fit(X, y).compute_contributions(X)["a"].to_numpy()
    assert_allclose(frame["a", "b", "c", "d"], np.outer(evidence, fractions), atol=0.05)


def test_aode_sums_to_log_odds_with_more_classes_than_a_vector_holds():
    X, y = make_mixed_table(0, 300, n_classes=11)
    assert_sums_to_log_odds(bk.AODE().fit(X, y), X[:30])


def test_column_outside_the_markov_blanket_gets_zero():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    near = y ^ (rng.random(3000) < 0.1)
    X = {"far": near ^ (rng.random(3000) < 0.1), "near": near}
    model = bk.NetworkClassifier(augment=False).fit(X, y)
    frame = model.compute_contributions({"far": [1, 1], "near": [1, None]}, 1)
    assert frame["far"][0] == frame["near"][1] == 0
    assert min(frame["near"][0], frame["far"][1]) > 1


@parametrize_models([bk.NaiveBayes(), bk.GaussianBayes(), bk.AutoBayes()])
def test_class_without_values_in_a_column_or_without_rows(model):
    X, y = make_mixed_table(2, 150)
    model = clone(model).fit(X.assign(mass=X["mass"].mask(y == "c01")), y)
    assert_sums_to_log_odds(model, X)
    if hasattr(model, "partial_fit"):
        assert_sums_to_log_odds(model.partial_fit(X[:9], y[:9], classes=["empty"]), X)


def test_feature_named_baseline_is_renamed():
    X, y = make_mixed_table(0)
    renamed = X.rename(columns={"mass": "baseline", "length": "baseline_2"})
    expected = bk.NaiveBayes().fit(X, y).compute_contributions(X)
    frame = bk.NaiveBayes().fit(renamed, y).compute_contributions(renamed)
    assert_frame_equal(frame, expected.rename({"mass": "baseline_3", "length": "baseline_2"}))


def test_streams_and_batches_give_the_same_frames(tmp_path, monkeypatch):
    X, y = make_table_with_text(0)
    model = bk.TAN(text=["notes"]).fit(X, y)
    contributions, reasons = model.compute_contributions(X), model.select_reasons(X)
    pl.from_pandas(X).write_parquet(path := tmp_path / "rows.parquet")
    monkeypatch.setattr(lazy_frame, "CHUNK_CELLS", 400)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 64)
    for rows in (X, bk.scan_table(path), pl.scan_parquet(path)):
        assert_frame_equal(model.compute_contributions(rows), contributions)
        assert_frame_equal(model.select_reasons(rows), reasons)


def test_dask_partitions_give_the_same_frames():
    dask = pytest.importorskip("dask.dataframe")
    X, y = make_mixed_table(0)
    model, partitioned = bk.NaiveBayes().fit(X, y), dask.from_pandas(X, npartitions=3)
    assert_frame_equal(model.compute_contributions(partitioned), model.compute_contributions(X))
    assert_frame_equal(model.select_reasons(partitioned), model.select_reasons(X))


def test_single_class_gives_zeros():
    X = {"a": ["x", "y", "x"]}
    assert not bk.NaiveBayes().fit(X, ["c"] * 3).compute_contributions(X).to_numpy().any()


def test_rejects_unknown_class_infinite_value_and_oversized_result(monkeypatch):
    X, y = make_mixed_table(0)
    model = bk.NaiveBayes().fit(X, y)
    with pytest.raises(bk.InputError, match="label names the class 'c0'"):
        model.compute_contributions(X, "c0")
    with pytest.raises(bk.InputError, match="mass"):
        model.compute_contributions(X.assign(mass=np.inf))
    counts = sparse.eye_array(2000, format="csr")
    model = bk.MultinomialNB().fit(counts, np.arange(2000) % 2)
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.01")
    with pytest.raises(bk.TooLarge, match="select_reasons"):
        model.compute_contributions(counts)
    assert model.select_reasons(counts, 1)["reason_1"][5] == "x_5 = 1"
