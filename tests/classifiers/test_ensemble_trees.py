"""The trees of AutoBayes, against enumeration and as part of the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.classifiers.ensemble.record import EnsembleRecord
from bayeskit.classifiers.ensemble.tree_growth import BinnedRows, grow_tree


def make_context_table(seed, row_count=600):
    """Return a table whose class follows `age` in one region and `income` in the others."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "region": random.choice([*"abcd"], row_count),
            "age": random.normal(size=row_count),
            "income": random.lognormal(size=row_count),
            "rooms": random.integers(5, size=row_count),
        }
    )
    is_positive = np.where(X["region"] == "a", X["age"] > 0.5, X["income"].between(0.5, 1.5))
    return X, (is_positive & (X["rooms"] != 2)).to_numpy(int)


@pytest.fixture(scope="module")
def model():
    return bk.AutoBayes(n_jobs=1).fit(*make_context_table(0))


def grow_random_tree(seed, class_count, is_ordered):
    random = np.random.default_rng(seed)
    bins, classes = random.integers(6, size=(80, 3), dtype=np.uint8), np.arange(80) % class_count
    posteriors = random.dirichlet(np.ones(class_count), 80)
    residuals, variances = np.eye(class_count)[classes] - posteriors, posteriors * (1 - posteriors)
    statistics = np.zeros((80, 16))
    statistics[:, : 1 + 2 * class_count] = np.column_stack([np.ones(80), residuals, variances])
    data = BinnedRows(bins, np.full(3, 5), np.full(3, is_ordered), class_count)
    rows = np.arange(80, dtype=np.uint32)
    return grow_tree(data, statistics, rows, random), bins, residuals, variances


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_root_split_is_best_by_enumeration(seed, class_count, either_mode):
    tree, bins, residuals, variances = grow_random_tree(seed, class_count, is_ordered=True)

    def compute_score(mask):
        return sum(
            (residuals[m].sum(0) ** 2 / (variances[m].sum(0) + 2)).sum() for m in (mask, ~mask)
        )

    masks = [
        np.where(column == 0, is_missing_first, column <= threshold)
        for column in bins.T
        for threshold in range(6)
        for is_missing_first in (False, True)
    ]
    expected = max(compute_score(mask) for mask in masks if 5 <= mask.sum() <= 75)
    assert compute_score(tree.find_nodes(bins, 1)[0] == 1) == pytest.approx(expected)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_node_estimates_shrink_towards_parent_and_pool_five_rows(is_ordered, either_mode):
    tree, bins, residuals, variances = grow_random_tree(0, 3, is_ordered)
    assert not tree.log_ratios[0, 0].any()
    for depth in range(7):
        [parents], [nodes] = tree.find_nodes(bins, depth), tree.find_nodes(bins, depth + 1)
        for node in np.unique(nodes[nodes != parents]):
            rows = np.flatnonzero(nodes == node)
            total = residuals[rows].sum(axis=0) + 2 * tree.log_ratios[0, parents[rows[0]]]
            assert_allclose(tree.log_ratios[0, node], total / (variances[rows].sum(axis=0) + 2))
            assert len(rows) >= 5


def test_contributions_sum_to_score_and_omit_untested_inputs(either_mode):
    tree, bins, _, _ = grow_random_tree(1, 3, is_ordered=False)
    bins = np.column_stack([bins, bins[:, 0]])
    contributions = tree.compute_contributions(bins)
    assert_allclose(contributions.sum(axis=1), tree.score_bins(bins), atol=1e-12)
    assert contributions[:, :3].any()
    assert not contributions[:, 3].any()


def test_learns_context_specific_rule(model):
    X, y = make_context_table(1)
    assert model.members_["trees"] > 0.5
    assert model.score(X, y) > 0.96


@pytest.mark.slow
def test_units_weights_column_order_and_threads_change_no_probability(model, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 500)
    (X, y), (new, _) = make_context_table(0), make_context_table(1)

    def transform(frame):
        return frame.assign(age=3 - 7 * frame["age"], empty=np.nan).iloc[:, ::-1]

    other = bk.AutoBayes(prior_alpha=0.3, n_jobs=3).fit(transform(X)[::-1], y[::-1], 0.3)
    assert_allclose(other.predict_proba(transform(new)), model.predict_proba(new), atol=1e-7)


def test_empty_row_gets_prior(model):
    row = dict.fromkeys(["region", "age", "income", "rooms"])
    assert_allclose(model.predict_proba(row)[0], model.class_prior_)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_explanation_has_tree_factors_and_matches_prediction(model, language):
    row = {"region": "b", "age": None, "income": 1.0, "rooms": 1}
    explanation = model.explain(row, language=language)
    assert_allclose([*explanation.log_joint.values()], model.predict_joint_log_proba(row)[0])
    assert {"en": "ratios: income", "zh": "似然比树: income"}[language] in explanation.to_text()


def test_saved_model_predicts_the_same(model, tmp_path):
    X, _ = make_context_table(2)
    bk.save(model, tmp_path / "model")
    assert_array_equal(bk.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("trees/split_inputs", lambda a: a + 4),
        ("trees/run_lengths", lambda a: a * 10**9),
        ("trees/run_children", lambda a: a + 23),
        ("trees/log_ratios", lambda a: a[:, 1:]),
        ("trees/log_ratios", lambda a: np.where(a == a.max(), np.nan, a)),
        ("tree_inputs/features", lambda a: a + 1),
        ("tree_inputs/cuts", lambda a: a[1:]),
        ("tree_inputs/state_bins", lambda a: a + 9),
        ("weights/trees", lambda a: a[:0]),
    ],
)
def test_rejects_damaged_file(model, name, corrupt, tmp_path, monkeypatch):
    parts, (part, field) = model._fitted.summary.statistics[EnsembleRecord].parts, name.split("/")
    damaged = parts[part]._replace(**{field: corrupt(getattr(parts[part], field))})
    monkeypatch.setitem(parts, part, damaged)
    bk.save(model, tmp_path / "model")
    with pytest.raises(bk.InputError, match="damaged"):
        bk.load(tmp_path / "model")
