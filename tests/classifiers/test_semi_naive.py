"""SPODE, TAN and AODE against enumeration, Weka and a course's published results."""

import itertools
import json
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy
from scipy.stats.contingency import crosstab, expected_freq

import bayeskit as bk
from bayeskit._runtime.jit import interpret_below
from bayeskit.classifiers.semi_naive import TreeClassifier
from bayeskit.classifiers.spode import SuperParentLosses
from bayeskit.graph.spanning_tree import NO_PARENT
from bayeskit.stats.pair_counts import PairCounts

pytestmark = pytest.mark.usefixtures("either_mode")


def make_table(seed, n_rows=40, blanks=0.25):
    """Columns of one to three states, each dependent on an earlier one, and three classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    columns = [y]
    for size in rng.permutation([2, 3, 2, 1, 3]):
        copied = columns[rng.integers(len(columns))] + y * rng.integers(2)
        columns.append(
            np.where(rng.random(n_rows) < 0.6, copied, rng.integers(3, size=n_rows)) % size
        )
    X = pd.DataFrame(np.transpose(columns[1:]), columns=list("abcde")).map("s{}".format)
    return X.mask(rng.random(X.shape) < blanks), y


class CountingOracle:
    """Estimates by scanning the rows."""

    def __init__(self, X, y, alpha, states=None):
        self.rows, self.alpha = to_records(X.assign(y=y)), alpha
        self.states = states or {name: sorted(set(X[name].dropna())) for name in X} | {
            "y": [0, 1, 2]
        }
        self.estimate_probability = cache(self.estimate_probability)

    def count_rows(self, present=(), **values):
        rows = (row for row in self.rows if all(name in row for name in present))
        return sum(values.items() <= row.items() for row in rows)

    def estimate_probability(self, name, value, **given):
        total = self.count_rows([name], **given) + len(self.states[name]) * self.alpha
        return (
            (self.count_rows(**given, **{name: value}) + self.alpha) / total
            if total
            else 1 / len(self.states[name])
        )

    def compute_joint(self, row, c, parents):
        """P(c, row), summed over all completions of the missing values."""
        options = [[row[name]] if name in row else self.states[name] for name in parents]
        completions = (
            dict(zip(parents, values, strict=True)) for values in itertools.product(*options)
        )
        return self.estimate_probability("y", c) * sum(
            math.prod(
                self.estimate_probability(n, full[n], y=c, **{p: full[p] for p in parents[n]})
                for n in parents
            )
            for full in completions
        )


def to_records(X):
    return [{k: v for k, v in row.items() if v == v} for row in X.to_dict("records")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "model", [bk.TAN(), bk.TAN(root="c", alpha=0), bk.SPODE("b", alpha=0.5)], ids=repr
)
def test_trees_equal_enumeration(seed, model):
    X, y = make_table(seed)
    complete, _ = make_table(seed, blanks=0)
    oracle, parents = CountingOracle(complete, y, model.alpha), model.fit(complete, y).parents_
    expected = np.array(
        [[oracle.compute_joint(row, c, parents) for c in range(3)] for row in to_records(X)]
    )
    possible = expected.any(axis=1)
    actual = np.exp(model.predict_joint_log_proba(X[possible]))
    assert actual == pytest.approx(expected[possible], abs=1e-14)


@pytest.mark.parametrize(("seed", "min_support"), [(0, 1), (1, 0), (2, 12), (3, 16), (4, 99)])
def test_aode_equals_its_formula(seed, min_support):
    X, y = make_table(seed)
    oracle = CountingOracle(X, y, 0.5)

    def compute_joint(row, c):
        terms = [
            (oracle.count_rows(y=c, **{i: value}) + 0.5)
            / (oracle.count_rows([i]) + 3 * len(oracle.states[i]) * 0.5)
            * math.prod(
                oracle.estimate_probability(j, row[j], y=c, **{i: value}) for j in row if j != i
            )
            for i, value in row.items()
            if oracle.count_rows(**{i: value}) >= min_support
        ]
        return np.mean(terms) if terms else oracle.compute_joint(row, c, {name: [] for name in row})

    actual = np.exp(bk.AODE(min_support, alpha=0.5).fit(X, y).predict_joint_log_proba(X))
    assert actual == pytest.approx(
        np.array([[compute_joint(row, c) for c in range(3)] for row in to_records(X)])
    )


@pytest.mark.parametrize("seed", range(5))
def test_tree_is_the_maximum_spanning_tree(seed):
    X, y = make_table(seed, 200, blanks=0)

    def compute_gain(a, b):
        counts = crosstab(y, X[a].to_numpy(str), X[b].to_numpy(str)).count
        return sum(xlogy(table, table / expected_freq(table).clip(1e-9)).sum() for table in counts)

    gains = np.array([[compute_gain(a, b) + 1 if a < b else 0 for b in X] for a in X])
    parents = bk.TAN(root="d").fit(X, y).parents_
    assert parents["d"] == []
    actual = sum(compute_gain(name, parent) + 1 for name in X for parent in parents[name])
    assert actual == pytest.approx(-minimum_spanning_tree(-gains).sum())


def test_ties_go_to_the_earlier_column():
    X, y = make_table(0, blanks=0)
    copies = pd.DataFrame(dict.fromkeys("pqrs", X[X.nunique().idxmax()]))
    assert bk.TAN().fit(copies, y).parents_ == {"p": [], "q": ["p"], "r": ["p"], "s": ["p"]}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_super_parent_is_best_by_refitting_without_each_row(seed):
    X, y = make_table(seed, 24, blanks=0)
    states, losses = CountingOracle(X, y, 1).states, dict.fromkeys(X, 0.0)
    for i, row in enumerate(to_records(X)):
        oracle = CountingOracle(X.drop(index=i), np.delete(y, i), 1, states)
        for parent in X:
            parents = {name: [parent] if name != parent else [] for name in row}
            joint = [oracle.compute_joint(row, c, parents) for c in range(3)]
            losses[parent] -= math.log(joint[y[i]] / sum(joint))
    model = bk.SPODE().fit(X, y)
    assert model._fitted.statistics[SuperParentLosses].sums == pytest.approx(list(losses.values()))
    assert model.parent_ == min(losses, key=losses.get)


@pytest.mark.slow
def test_missing_super_parent_is_summed_out_of_the_held_out_loss():
    X, y = make_table(0, 600)
    losses = bk.SPODE().fit(X, y)._fitted.statistics[SuperParentLosses].sums
    for parent, loss in zip(X, losses, strict=True):
        training_loss = -bk.SPODE(parent).fit(X, y).predict_log_proba(X)[range(600), y].sum()
        assert training_loss < loss < training_loss + 60


@pytest.mark.parametrize("model", [bk.SPODE(), bk.TAN(), bk.AODE()], ids=repr)
def test_exclusive_or_is_learned(model):
    X = np.random.default_rng(0).integers(2, size=(200, 4))
    assert model.fit(X, X[:, 1] ^ X[:, 3]).score(X, X[:, 1] ^ X[:, 3]) > 0.95


def test_missing_parent_of_a_thousand_children_does_not_underflow():
    X = np.random.default_rng(0).integers(3, size=(12, 1000)).astype(float)
    with interpret_below(0):  # only the prediction can underflow
        model = bk.SPODE(0, categorical="all").fit(X, [0, 1] * 6)
    rows = np.tile(X[:1], (4, 1))
    rows[:, 0] = [np.nan, 0, 1, 2]
    joints = model.predict_joint_log_proba(rows)
    assert joints[0] == pytest.approx(np.logaddexp.reduce(joints[1:]))


def test_counting_by_bits_equals_counting_by_rows():
    X, y = make_table(5, 1500)
    by_bits, by_rows = (bk.AODE().fit(X, y, w)._fitted.statistics[PairCounts] for w in (None, 2))
    assert (2 * by_bits.counts).tolist() == by_rows.counts.tolist()


def test_too_many_states_name_the_columns_and_a_model_that_fits():
    X = pd.DataFrame({"small": [0, 1] * 600, "zip": range(1200), "street": range(1200)})
    with pytest.raises(bk.TooLarge, match=r"NaiveBayes.*'zip' \(1,200\), 'street'"):
        bk.TAN(categorical="all").fit(X, np.arange(1200) % 600)


def test_watermelon_aode(shared):
    table = bk.read_table(shared / "textbook/watermelon2.0.csv")
    assert bk.AODE().fit(table, "好瓜").predict_proba(table[:1])[0, 1] == pytest.approx(
        0.9632993650, abs=1e-10
    )


def test_lymph_tree_and_posteriors_of_the_course(shared):
    train, test = (bk.read_table(shared / f"expected/lymph_{n}.arff") for n in ("train", "test"))
    tree, results, _ = (shared / "expected/lymph_tan_output.txt").read_text().split("\n\n")
    predicted, _, probability = zip(*map(str.split, results.splitlines()), strict=True)
    model = bk.TAN(information_alpha=1).fit(train, "class")
    assert model.parents_ == {w[0]: w[1:-1] for w in map(str.split, tree.splitlines())}
    assert model.predict(test).tolist() == list(predicted)
    assert model.predict_proba(test).max(axis=1) == pytest.approx(np.double(probability), abs=1e-11)


@pytest.mark.filterwarnings("ignore:.*never saw")
@pytest.mark.parametrize("name", ["car", "diabetes", "soybean", "vote"])
def test_aode_posteriors_of_weka(shared, name):
    table, expected = (
        pd.read_csv(shared / f) for f in (f"uci/{name}.csv", f"expected/aode_{name}.csv")
    )
    numeric = json.loads((shared / "uci/numeric_columns.json").read_text())[name]
    train = table[np.random.RandomState(0).permutation(len(table)) % 5 != 0]
    model = bk.AODE(categorical=[c for c in table.columns[:-1] if c not in numeric]).fit(
        train, "class"
    )
    actual = model.predict_proba(table.iloc[expected["row"]])
    assert actual == pytest.approx(expected[model.classes_].to_numpy(), abs=1e-9)


def test_new_tree_model_needs_only_a_function_that_selects_parents():
    class Chain(TreeClassifier):
        def _select_parents(self, schema, statistics):
            return np.append(NO_PARENT, np.arange(len(schema.discrete) - 1))

    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = {name: random.integers(0, 2, 200) + y for name in "abc"}
    X["b"] = np.where(random.random(200) < 0.2, np.nan, X["b"])
    model = Chain(categorical="all").fit(X, y)
    structure = {"y": [], "a": ["y"], "b": ["y", "a"], "c": ["y", "b"]}
    network = bk.NetworkClassifier(structure, categorical="all").fit(X, y)
    assert model.parents_ == {"a": [], "b": ["a"], "c": ["b"]}
    assert model.predict_proba(X) == pytest.approx(network.predict_proba(X), abs=1e-3)
