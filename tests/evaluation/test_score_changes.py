"""Importance from the terms that a cell changes, against rescoring whole rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bayeskit as bk
from bayeskit.evaluation import importance

GRAPH = {"y": ["label"], "size": ["y", "label"], "shape": ["size"], "amount": ["y", "shape"]}
GRAPH |= {"count": ["amount", "y"], "often_zero": ["count"]}
MODELS = [
    bk.WeightedNB(),
    bk.NaiveBayes(),
    bk.NaiveBayes(alpha=0),
    bk.NaiveBayes(numeric="kde"),
    bk.NaiveBayes(numeric={"amount": "lognormal", "count": "poisson"}),
    bk.SPODE(parent="size"),
    bk.TAN(),
    bk.TAN(alpha=0),
    bk.AODE(),
    bk.AODE(min_support=110, alpha=0),
    bk.KDB(),
    bk.KDB(backoff=2),
    bk.NetworkClassifier(GRAPH),
    bk.NetworkClassifier(GRAPH, numeric="gaussian"),
    bk.GaussianBayes(),
    bk.GaussianBayes("tied"),
    bk.GaussianBayes("diag"),
]


def make_table(seed, row_count=300):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=row_count)
    label, size, shape = np.cumsum([y, *random.integers(2, size=(3, row_count))], axis=0)[1:]
    table = pl.DataFrame(
        {
            "label": np.array([*"abcd"])[label],
            "size": np.array([*"abcde"])[size],
            "shape": np.array([*"abcdef"])[shape],
            "amount": random.lognormal(y / 2),
            "count": random.poisson(20 + 3 * y),
            "often_zero": np.where(random.random(row_count) < 0.3, 0, random.normal(y)),
            "y": y,
        }
    )
    return table.with_columns(
        pl.when(pl.Series(random.random(row_count) < 0.9)).then(name)
        for name in ("size", "shape", "amount")
    )


@pytest.fixture
def assert_matches_whole_rows(monkeypatch):
    monkeypatch.setattr(importance, "_MIN_DRAWS", 600)

    def compare_importance(model, table, is_local=True):
        """Also check whether most draws were scored without their whole rows."""
        row_counts, score_batch = [], model.score_batch
        model.score_batch = lambda batch: (
            row_counts.append(len(batch.numbers)) or score_batch(batch)
        )
        actual, actual_count = bk.compute_importance(model, table, "y"), sum(row_counts)
        monkeypatch.setattr(importance, "_MAX_CHANGE", 0)
        expected = bk.compute_importance(model, table, "y")
        assert_frame_equal(actual.sort("column"), expected.sort("column"), abs_tol=1e-9, rel_tol=0)
        assert not is_local or actual_count < (sum(row_counts) - actual_count) / 2

    return compare_importance


@pytest.mark.filterwarnings("ignore::bayeskit.BayeskitWarning")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_matches_rescoring_of_whole_rows(model, assert_matches_whole_rows):
    is_smoothed, test = getattr(model, "alpha", 1) > 0, make_table(0)
    if is_smoothed:
        test = make_table(1)
        test[0, "often_zero"], test[1, "label"] = 1e9, "unseen"
    assert_matches_whole_rows(model.fit(make_table(0), "y"), test, is_smoothed)


@pytest.mark.filterwarnings("ignore::bayeskit.BayeskitWarning")
@pytest.mark.parametrize("model_type", [bk.NaiveBayes, bk.GaussianBayes])
def test_class_without_values_in_a_column(model_type, assert_matches_whole_rows):
    training = make_table(0).with_columns(pl.when(pl.col("y") > 0).then("amount"))
    assert_matches_whole_rows(model_type().fit(training, "y"), make_table(1), is_local=False)


@pytest.mark.filterwarnings("ignore::bayeskit.BayeskitWarning")
def test_ensemble_matches_rescoring_of_whole_rows(assert_matches_whole_rows):
    def make_rows(seed):
        random, table = np.random.default_rng(seed), make_table(seed)
        y = table["y"].to_numpy()
        is_observed = pl.Series(random.random(len(y)) > 0.3 * y)
        words = np.array([*"uvwx"])[y[:, None] + random.integers(2, size=(len(y), 3))]
        notes = pl.Series([" ".join(row) for row in words])
        noise = {f"noise {j}": random.normal(size=len(y)) for j in range(3)}
        return table.with_columns(pl.when(is_observed).then("label"), notes=notes, **noise)

    model, test = bk.AutoBayes(text=["notes"]).fit(make_rows(0), "y"), make_rows(1)
    test[[*range(20)], "label"] = "unseen"
    # A member whose fitted weight is 0 would otherwise go untested.
    ensemble = model.distributions_[0].ensemble
    for name in ("gaussians", "texts", "trees", "missingness"):
        weights = getattr(ensemble.weights, name)
        assert weights.size
        weights[...] = 0.2
    assert_matches_whole_rows(model, test)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("model_type", [bk.MultinomialNB, bk.BernoulliNB, bk.ComplementNB])
def test_counts_match_rescoring_of_whole_rows(model_type, alpha, assert_matches_whole_rows):
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    rates = np.array([[2, 0.1, 1, 0, 9], [0.2, 0.7, 1, 0, 1], [1, 0, 3, 2, 0.5]])
    counts = np.where(random.random((200, 5)) < 0.1, np.nan, random.poisson(rates[y]))
    table = pl.DataFrame(counts).with_columns(y=y)
    assert_matches_whole_rows(model_type(alpha=alpha).fit(table, "y"), table, alpha > 0)
