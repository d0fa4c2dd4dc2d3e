"""KDB against a plain reference in exact fractions."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.stats import family_counts, mutual_information
from tests.samples import make_mixed_table


def create_rows(seed, n_rows=70, missing_rate=0.0):
    """Rows as dicts of labels, in which each column often copies the one before, and classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    codes = [y]
    for size in (2, 3, 4, 2, 3):
        noise = rng.integers(size, size=n_rows)
        codes.append(np.where(rng.random(n_rows) < 0.5, (codes[-1] + y) % size, noise))
    rows = [
        {
            n: None if rng.random() < missing_rate else f"s{v}"
            for n, v in zip("abcde", row, strict=True)
        }
        for row in zip(*codes[1:], strict=True)
    ]
    return rows, y.tolist()


def compute_entropy(items):
    return -sum(n * math.log(n / len(items)) for n in Counter(items).values())


def select_parents(rows, y, k):
    def compute_joint_entropy(names, within, with_class=True):
        observed = [(r, c) for r, c in zip(rows, y, strict=True) if None not in map(r.get, within)]
        return compute_entropy([(*map(r.get, names), c * with_class) for r, c in observed])

    def compute_relevance(a):
        return (
            compute_joint_entropy(a, a, with_class=False)
            + compute_joint_entropy("", a)
            - compute_joint_entropy(a, a)
        )

    def compute_dependence(a, b):
        return (
            compute_joint_entropy(a, a + b)
            + compute_joint_entropy(b, a + b)
            - compute_joint_entropy(a + b, a + b)
            - compute_joint_entropy("", a + b)
        )

    order = sorted("abcde", key=compute_relevance, reverse=True)
    return {
        a: sorted(order[:i], key=lambda b: -compute_dependence(a, b))[:k]
        for i, a in enumerate(order)
    }


def compute_joint(row, c, rows, y, parents, alpha, backoff):
    joint = (y.count(c) + alpha) / (len(y) + 3 * alpha)
    for name in (name for name in row if row[name] is not None):
        size = len({r[name] for r in rows} - {None})
        levels = [[(r, k) for r, k in zip(rows, y, strict=True) if r[name] is not None]]
        for parent in parents[name]:
            levels.append([(r, k) for r, k in levels[-1] if r[parent] == row[parent]])
        if None in map(row.get, parents[name]):
            levels = [level for level in levels if level]
        values = [[r[name] for r, k in level if k == c] for level in levels]
        first, *later = values if backoff else values[-1:]
        estimate = (first.count(row[name]) + alpha) / (len(first) + size * alpha)
        for context_values in later:
            estimate = (context_values.count(row[name]) + backoff * estimate) / (
                len(context_values) + backoff
            )
        joint *= estimate
    return joint


@pytest.mark.parametrize("backoff", [0, 3])
@pytest.mark.parametrize(("k", "missing_rate"), [(1, 0), (2, 0), (2, 0.15), (4, 0.1)])
def test_structure_and_joint_match_the_reference(k, missing_rate, backoff, either_mode):
    (rows, y), (new, _) = (
        create_rows(k, missing_rate=missing_rate),
        create_rows(9, 12, missing_rate=0.25),
    )
    model, parents = bk.KDB(k, backoff, alpha=0.5).fit(rows, y), select_parents(rows, y, k)
    assert model.parents_ == parents
    expected = [
        [compute_joint(row, c, rows, y, parents, Fraction(1, 2), backoff) for c in range(3)]
        for row in new
    ]
    assert_allclose(np.exp(model.predict_joint_log_proba(new)), np.array(expected, float), 1e-12)
    for row, joint in zip(new[:4], expected, strict=False):
        actual = [*model.explain(row).joint.values()]
        assert actual == (pytest.approx(joint) if backoff else joint)


def test_zero_parents_equals_binned_naive_bayes():
    X, y = make_mixed_table(0, 200)
    expected = bk.NaiveBayes(numeric="bins").fit(X, y)
    model = bk.KDB(k=0).fit(X, y)
    assert model.cuts_ == expected.cuts_
    assert_allclose(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))


def test_two_parents_learn_the_parity_of_three():
    X = np.random.default_rng(0).integers(2, size=(400, 3))
    y = X.sum(axis=1) % 2
    assert bk.KDB(k=1).fit(X, y).score(X, y) < 0.7
    assert bk.KDB(k=2, alpha=0).fit(X, y).predict_proba(X)[np.arange(400), y].min() == 1


def test_memory_is_bounded_by_row_count(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.02")
    X = np.random.default_rng(0).integers(2000, size=(6000, 8))
    X[:, 5] = X[:, 2]
    model = bk.KDB(k=7, categorical="all").fit(X, X[:, 0] % 2)
    assert model.parents_[5][:1] == [2] or model.parents_[2][:1] == [5]
    assert max(map(len, model.parents_.values())) == 3  # more would overflow a key
    assert model.score(X, X[:, 0] % 2) == 1


def test_sparse_pair_counts_and_small_buffers_equal_dense_counts(monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.integers([40, 50, 3, 60], size=(300, 4)).astype(float)
    X[rng.random(X.shape) < 0.1], y = np.nan, rng.integers(2, size=300)
    expected = bk.KDB(categorical="all").fit(X, y)
    monkeypatch.setattr(mutual_information, "_MAX_DENSE_CELLS", 0)
    monkeypatch.setattr(family_counts, "_MAX_BUFFER_ROWS", 40)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 64)
    model = bk.KDB(categorical="all").fit(X, y)
    assert model.parents_ == expected.parents_
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_partial_fit_keeps_the_first_parents():
    rows, y = create_rows(3, 120, missing_rate=0.1)
    model = bk.KDB().partial_fit(rows[:30], y[:30])
    parents = model.parents_
    expected = bk.KDB(parents=parents).fit(rows, y).predict_proba(rows)
    assert model.partial_fit(rows[30:], y[30:]).parents_ == parents
    assert_allclose(model.predict_proba(rows), expected)
    with pytest.raises(bk.InputError, match="cannot change"):
        model.set_params(k=1).partial_fit(rows, y)
    assert_allclose(model.predict_proba(rows), expected)


def test_parent_inferred_as_identifier_is_dropped():
    X = pd.DataFrame({"key": [f"k{i}" for i in range(40)], "a": list("xyyz" * 10)})
    y = list("pq" * 20)
    model = bk.KDB(parents={"a": ["key"]}).partial_fit(X[:6], y[:6])
    with pytest.warns(bk.BayeskitWarning, match="only identifies"):
        model.partial_fit(X[6:], y[6:])
    assert model.parents_ == {"a": []}
    assert_allclose(model.predict_proba(X), bk.NaiveBayes().fit(X[["a"]], y).predict_proba(X))


def test_merge_requires_equal_parents():
    (rows, y), (more, z) = create_rows(4), create_rows(5)
    first, second = bk.KDB().fit(rows, y), bk.KDB().fit(more, z)
    with pytest.raises(bk.InputError, match="different parents"):
        bk.merge([first, second])
    parts = [bk.KDB(parents=first.parents_).fit(*part) for part in ((rows, y), (more, z))]
    assert_allclose(
        bk.merge(parts).predict_proba(rows), first.partial_fit(more, z).predict_proba(rows)
    )


@pytest.mark.parametrize("seed", range(3))
def test_merge_is_invariant_to_column_order(seed):
    X, y = make_mixed_table(seed, 240)
    X = X.assign(note=[f"case {i} was of the usual {c} kind" for i, c in enumerate(y)])
    expected, rng = bk.KDB(backoff=2).fit(X, y), np.random.default_rng(seed)
    parts = [
        bk.KDB(backoff=2, parents=expected.parents_, cuts=expected.cuts_).fit(
            X[rng.permutation(X.columns)][start : start + 80], y[start : start + 80]
        )
        for start in (0, 80, 160)
    ]
    merged = bk.merge(parts)
    assert merged.parents_ == expected.parents_
    assert_allclose(merged.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": -1}, "k must be"),
        ({"k": 1.5}, "k must be"),
        ({"backoff": -1}, "backoff must be"),
        ({"parents": {"a": "b"}}, "list of columns"),
        ({"parents": {"a": ["z"]}}, "names the column 'z'"),
        ({"parents": {"a": ["b"], "b": ["a"]}}, "cycle through"),
        ({"parents": {"a": ["a"]}}, "cycle through 'a'"),
    ],
)
def test_rejects_invalid_hyperparameters(settings, message):
    with pytest.raises(bk.InputError, match=message):
        bk.KDB(**settings).fit(*create_rows(0))


def test_rejects_tables_over_memory_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.005")
    rng, y = np.random.default_rng(0), np.arange(500) % 2
    X = rng.integers(2, size=(500, 30))
    assert len(bk.KDB(k=3).fit(X, y).parents_) == 30
    with pytest.raises(bk.TooLarge, match="k = 20"):
        bk.KDB(k=20).fit(X, y)
    with pytest.raises(bk.TooLarge, match="pairs of 30 columns"):
        bk.KDB(categorical="all").fit(rng.integers(200, size=(500, 30)), y)
