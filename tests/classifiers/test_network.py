from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskit as bk
from bayeskit.classifiers.network_statistics import UnsavedRows
from bayeskit.serialization.classifiers import pack
from tests.samples import make_mixed_table, parse_rows

GRAPH = {"y": ["colour"], "shape": ["y", "doors"], "doors": ["colour"]}
COLUMNS = ["colour", "shape", "doors"]
VERSION_1_POSTERIORS = [0.2166924774, 0.5518844739]
"""What the release that wrote version-1-network-rows.bayes predicts from it."""


def make_parity_table(n_rows, seed=0):
    """y decides whether a and b agree, and `noise` is independent of them."""
    a, y, noise = np.random.default_rng(seed).integers(2, size=(3, n_rows))
    return pd.DataFrame({"a": a, "b": a ^ y, "noise": noise, "y": y})


@pytest.mark.slow
def test_a_given_graph_gives_the_joint_of_counting_and_enumeration():
    X, y = make_mixed_table(0, 80)
    table = make_mixed_table(0, 80, blanks=0)[0][COLUMNS].assign(y=y)
    states = {name: sorted(table[name].dropna().unique()) for name in table}

    def factor(name, setting):
        parents = GRAPH.get(name, [])
        seen = table[[*parents, name]].dropna()
        seen = seen[(seen[parents] == [setting[p] for p in parents]).all(axis=1)]
        return ((seen[name] == setting[name]).sum() + 0.5) / (len(seen) + len(states[name]) / 2)

    whole = pd.DataFrame(product(*states.values()), columns=[*states])
    whole["p"] = [np.prod([factor(name, row) for name in states]) for _, row in whole.iterrows()]
    expected = []
    for _, row in X[COLUMNS].iterrows():
        agrees = ((whole[COLUMNS] == row) | row.isna()).all(axis=1)
        expected.append(whole[agrees].groupby("y")["p"].sum())
    model = bk.NetworkClassifier(GRAPH, alpha=0.5).fit(table, "y")
    assert_allclose(np.exp(model.predict_joint_log_proba(X)), expected)
    assert_allclose(model.predict_proba(X), model.network_.predict_proba(X, "y"))
    assert_allclose(model.class_prior_, whole.groupby("y")["p"].sum())
    assert model.parents_ == {"colour": [], "shape": ["doors"], "doors": ["colour"]}


def test_the_graph_of_tan_is_tan():
    (X, y), (complete, _) = make_mixed_table(1, 300), make_mixed_table(1, 300, blanks=0)
    tan = bk.TAN(class_prior=[0.7, 0.2, 0.1]).fit(complete, y)
    graph = {name: ["kind", *parents] for name, parents in tan.parents_.items()}
    model = bk.NetworkClassifier(graph, class_prior=[0.7, 0.2, 0.1]).fit(complete, y)
    assert model.cuts_ == tan.cuts_
    assert_allclose(model.predict_joint_log_proba(X), tan.predict_joint_log_proba(X))


def test_the_search_finds_what_naive_bayes_cannot():
    train, test = make_parity_table(200), make_parity_table(200, seed=1)
    model = bk.NetworkClassifier().fit(train, "y")
    assert model.score(test, "y") == 1
    assert model.parents_["noise"] == []
    assert model.network_.markov_blanket("y") == ["a", "b", "noise"]
    free = bk.NetworkClassifier(augment=False, search="exact").fit(train, "y")
    assert free.network_.markov_blanket("y") == ["a", "b"]


@pytest.mark.filterwarnings("ignore:the search joined no column")
def test_sample_size_is_that_of_learn_network(tmp_path):
    X, y = make_mixed_table(0, blanks=0)
    table, arc_counts = X[COLUMNS].assign(y=y), []
    for sample_size in (1e-4, 30):
        options = {"search": "exact", "sample_size": sample_size}
        model = bk.NetworkClassifier(augment=False, criterion="bdeu", **options).fit(table, "y")
        bk.save(model, tmp_path / "model")
        assert bk.load(tmp_path / "model").sample_size == sample_size
        arc_counts.append(sum(map(len, model.network_.parents.values())))
        expected = bk.learn_network(table, "bdeu", **options)
        assert arc_counts[-1] == sum(map(len, expected.parents.values()))
    assert arc_counts[0] < arc_counts[1]


def test_predicts_class_when_no_arc_improves_the_score():
    table = parse_rows(
        "sky y", "clear sail; clear sail; gale stay; gale stay; haze sail; haze stay"
    )
    expected = bk.NaiveBayes().fit(table, "y").predict_proba(table)
    assert_allclose(bk.NetworkClassifier().fit(table, "y").predict_proba(table), expected)
    with pytest.warns(bk.BayeskitWarning, match="joined no column to 'y'"):
        bk.NetworkClassifier(augment=False).fit(make_parity_table(200)[["noise", "y"]], "y")


def test_constraints_come_before_the_arcs_from_the_class():
    model = bk.NetworkClassifier(required=[("a", "y")], forbidden=[("y", "noise")])
    assert sorted(model.fit(make_parity_table(200), "y").network_.arcs) == [
        ("a", "b"),
        ("a", "y"),
        ("y", "b"),
    ]
    assert bk.NetworkClassifier(max_parents=1).fit(make_parity_table(200), "y").parents_["b"] == []


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ({"a": ["b"]}, "no variable for the class 'y'"),
        ({"a": ["y", "c"]}, "'y', 'c', which are no columns"),
        ({"a": ["y"], "y": ["a"]}, "cycle"),
        ("a", "expected a Network, a dict"),
    ],
)
def test_rejects_graph_that_does_not_match_the_columns(structure, message):
    with pytest.raises(bk.InputError, match=message):
        bk.NetworkClassifier(structure).fit(make_parity_table(20), "y")


def test_without_smoothing_a_row_may_be_impossible():
    table = parse_rows("a b y", "p p yes; q q no")
    model = bk.NetworkClassifier({"a": "y", "b": "y"}, alpha=0)
    model.partial_fit(table, "y", classes=["ghost", "no", "yes"])
    assert_array_equal(model.predict_proba(table), [[0, 0, 1], [0, 1, 0]])
    with pytest.raises(bk.ImpossibleEvidence):
        model.predict({"a": "p", "b": "q"})


def test_loading_repeats_no_search(tmp_path, monkeypatch):
    X, y = make_mixed_table(2, 200)
    learned = bk.NetworkClassifier(criterion="aic").fit(X, y)
    given = bk.NetworkClassifier(learned.network_).fit(X, y)
    growing = bk.NetworkClassifier(criterion="aic").partial_fit(X, y)
    monkeypatch.delattr("bayeskit.classifiers.network.learn_graph")
    for model in learned, given, growing:
        bk.save(model, tmp_path / "model")
        assert_array_equal(bk.load(tmp_path / "model").predict_proba(X), learned.predict_proba(X))


def test_colliding_names_and_cuts():
    y = np.arange(60) % 3
    table = pd.DataFrame({"class": 1e13 + y + np.arange(60) / 200})
    assert bk.NetworkClassifier().fit(table, y).score(table, y) == 1


def test_a_version_1_file_still_predicts():
    model = bk.load(Path(__file__).parents[1] / "saved" / "version-1-network-classifier.bayes")
    assert_array_equal(model.predict(make_parity_table(20)), make_parity_table(20)["y"])
    assert model.network_.arcs == [("y", "a"), ("y", "b"), ("a", "b"), ("y", "noise")]


@pytest.mark.parametrize("structure", [None, {"a": "y", "b": ["y", "a"]}])
def test_a_fitted_model_holds_no_rows(structure):
    """Two tables with the same counts in each family, but no row in common, give the same file."""
    table, saved = make_parity_table(400), []
    for flip in 0, 1:
        both = pd.concat([table.assign(noise=n, p=n ^ flip) for n in (0, 1)])
        model = bk.NetworkClassifier(structure, max_parents=1).fit(both, "y")
        saved.append({k: v.tolist() for k, v in pack(model)[1].items()})
        assert not model._fitted.summary.statistics[UnsavedRows].distinct.n_rows
    assert saved[0] == saved[1]


def test_model_begun_by_partial_fit_saves_no_rows(tmp_path):
    table, paths = make_parity_table(400), [tmp_path / "first", tmp_path / "second"]
    for flip, path in enumerate(paths):
        both = pd.concat([table.assign(noise=n, p=n ^ flip) for n in (0, 1)])
        bk.save(bk.NetworkClassifier(max_parents=1).partial_fit(both, "y"), path)
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_saving_fixes_the_graph_of_the_loaded_model_only(tmp_path):
    first, more = (
        make_parity_table(200),
        make_parity_table(2000, seed=1).assign(noise=lambda t: t["a"]),
    )
    model, whole = bk.NetworkClassifier().partial_fit(first, "y"), pd.concat([first, more])
    graph = model.network_
    bk.save(model, tmp_path / "model")
    loaded = bk.load(tmp_path / "model").partial_fit(more, "y")
    expected = bk.NetworkClassifier(graph).fit(whole, "y")
    assert_allclose(loaded.predict_proba(whole), expected.predict_proba(whole))
    searched = bk.NetworkClassifier().fit(whole, "y")
    assert model.partial_fit(more, "y").parents_ == searched.parents_ != loaded.parents_


def test_version_1_rows_predict_from_observed_counts_and_are_not_saved_again(tmp_path):
    model = bk.load(Path(__file__).parents[1] / "saved" / "version-1-network-rows.bayes")
    row = {"a": [0, None], "b": [None, 1]}
    assert_allclose(model.predict_proba(row)[:, 1], VERSION_1_POSTERIORS)
    assert not [name for name in pack(model)[1] if name.startswith("rows")]
    bk.save(model, tmp_path / "model")
    assert_array_equal(bk.load(tmp_path / "model").predict_proba(row), model.predict_proba(row))
    assert model.partial_fit(row, [0, 1]).class_count_.sum() == 2002


def test_constant_column_is_used_once_later_rows_vary():
    table = make_parity_table(200).assign(late=lambda t: t["y"])[["late", "y"]]
    model = bk.NetworkClassifier().fit(table.assign(late=0)[:10], "y")
    assert model.partial_fit(table, "y").score(table, "y") == 1


def test_after_fit_more_rows_go_to_the_same_graph(tmp_path):
    first = make_parity_table(200).assign(late=None)
    more = make_parity_table(300, seed=1).assign(
        a=lambda t: 2 * t["noise"], late="x", y=lambda t: t["y"] + 1
    )
    bk.save(bk.NetworkClassifier().fit(first, "y"), tmp_path / "model")
    model, whole = bk.load(tmp_path / "model").partial_fit(more, "y"), pd.concat([first, more])
    assert model.parents_ == {"a": [], "b": ["a"], "noise": [], "late": []}
    expected = bk.NetworkClassifier(model.network_).fit(whole, "y")
    assert_allclose(model.predict_proba(whole), expected.predict_proba(whole))


def test_merging_needs_one_graph_or_the_rows():
    parts = make_parity_table(200), make_parity_table(30).assign(b=lambda t: t["y"])
    with pytest.raises(bk.InputError, match="different graphs"):
        bk.merge([bk.NetworkClassifier().fit(part, "y") for part in parts])
    merged = bk.merge([bk.NetworkClassifier().partial_fit(part, "y") for part in parts])
    expected = bk.NetworkClassifier().fit(whole := pd.concat(parts), "y")
    assert_allclose(merged.predict_proba(whole), expected.predict_proba(whole))


@pytest.mark.parametrize("how", ["rows", "structure", "searched"])
def test_models_merge_whatever_the_order_of_their_columns(how):
    whole = make_parity_table(400).assign(c=lambda t: np.arange(len(t)) % 3)
    first, second = whole[:200], whole[200:][["c", "noise", "b", "y", "a"]]
    graph = {"a": ["y"], "b": ["y"], "c": ["b", "y", "a"]}
    settings = {
        "rows": {},
        "structure": {"structure": graph},
        "searched": {"required": [("a", "c"), ("b", "c"), ("a", "b")]},
    }[how]

    def fitted(rows):
        model = bk.NetworkClassifier(**settings)
        return (model.partial_fit if how == "rows" else model.fit)(rows, "y")

    merged, expected = bk.merge([fitted(first), fitted(second)]), fitted(whole)
    assert merged.parents_ == expected.parents_
    for name, counts in expected.network_.counts.items():
        assert_allclose(merged.network_.counts[name], counts)
