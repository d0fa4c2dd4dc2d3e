"""`NetworkClassifier(numeric="gaussian")`."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit._runtime.jit import interpret_below
from bayeskit.classifiers import network_components, network_gaussians
from bayeskit.distributions.masking import combine_effects
from bayeskit.explain.joint_probability import derive_joint_probability


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    label, site = random.integers(2, size=(2, 400))
    x, y, z = random.normal(size=(3, 400))
    x += label + 3 * site
    columns = {"x": x, "site": np.array(["p", "q"])[site], "y": y + (2 * label - 1) * x, "z": z}
    return pl.DataFrame(columns | {"flat": np.full(400, 2.5), "label": np.array([*"ab"])[label]})


@pytest.fixture(scope="module")
def model(table):
    return bk.NetworkClassifier(numeric="gaussian").fit(table, "label")


def remove_values(table):
    random = np.random.default_rng(1)
    return table.with_columns(
        table[name].scatter(np.flatnonzero(random.random(len(table)) < 0.2), None)
        for name in ("x", "site", "y")
    )


def test_finds_the_parents_and_leaves_out_a_constant(model):
    assert model.parents_ == {"x": ["site"], "site": [], "y": ["x"], "z": []}


@pytest.mark.parametrize("row_count", [4, 4000])
@pytest.mark.parametrize(
    "arcs", [{"flat": ["label"]}, {"flat": ["x"]}, {"x": ["label", "flat"]}], ids=str
)
def test_new_value_of_a_constant_column_contributes_nothing(arcs, row_count, table):
    graph, rows = {"x": ["label"]}, table.sample(row_count, with_replacement=True, seed=0)
    rows = rows.with_columns(flat=np.resize([1e5, 2.5, -1e30, 100], row_count)).drop("label")
    model = bk.NetworkClassifier(graph | arcs, numeric="gaussian").fit(table, "label")
    expected = bk.NetworkClassifier(graph, numeric="gaussian").fit(table, "label")
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-9)
    assert model.compute_contributions(rows[:4])["flat"].to_list() == pytest.approx([0] * 4)
    row = rows.row(0, named=True)
    assert model.explain(row).posterior == pytest.approx(expected.explain(row).posterior)


def test_complete_graph_equals_gaussian_bayes(table):
    graph, table = {"x": ["label"], "y": ["x", "label"]}, table.select("x", "y", "label")
    model = bk.NetworkClassifier(graph, alpha=0, numeric="gaussian").fit(table, "label")
    expected = bk.GaussianBayes(shrinkage=0, alpha=0).fit(table, "label")
    rows = table.drop("label")
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-8)


def test_missing_values_are_handled_as_by_the_network(table):
    table = remove_values(table).drop("flat")
    model = bk.NetworkClassifier(numeric="gaussian").fit(table, "label")
    network = bk.fit_network(dict(model.network_.parents), table, numeric="gaussian")
    expected = network.predict_proba(table, "label")
    np.testing.assert_allclose(model.predict_proba(table.drop("label")), expected, atol=1e-6)


def test_saved_pickled_and_streamed_models_predict_alike(model, table, tmp_path, chunked):
    rows = remove_values(table).drop("label")
    expected = model.predict_proba(rows)
    bk.save(model, tmp_path / "model.bayes")
    chunked()
    streamed = bk.NetworkClassifier(numeric="gaussian").fit(table.sort("label").lazy(), "label")
    for other in (bk.load(tmp_path / "model.bayes"), pickle.loads(pickle.dumps(model)), streamed):
        np.testing.assert_allclose(other.predict_proba(rows), expected, atol=1e-9)


@pytest.mark.parametrize("missing", [[], ["x"], ["site"], ["y", "flat"], ["x", "y", "z"]])
def test_worked_steps_multiply_to_the_score(model, missing):
    row = {"x": 1.5, "site": "p", "y": 0.3, "z": -1.0, "flat": 2.5} | dict.fromkeys(missing)
    encoded = model.encode_row(row)
    derivation = derive_joint_probability(model.class_distribution_, model.distributions_, encoded)
    assert derivation.compute_log_joint() == pytest.approx(model.score_batch(encoded.batch)[0])
    text = str(model.explain(row, unobserved=missing))
    assert ("p(y = 0.3 | c, x = 1.5)" in text) == ({"x", "y"}.isdisjoint(missing))


HYBRID_GRAPH = {"g": [], "label": ["g"], "h": ["label", "g"], "a": ["label", "g"], "b": ["a"]}
HYBRID_GRAPH |= {"c": ["b", "label", "a", "h"], "d": ["label", "c"], "e": ["h", "b", "label"]}


@pytest.fixture(scope="module")
def hybrid_table():
    random = np.random.default_rng(0)
    label, g, h = random.integers([[3], [2], [2]], size=(3, 300))
    a, b, c, d, e = random.normal(label / 2 + g - h, size=(5, 300)).cumsum(axis=0)
    columns = {"a": a, "g": g.astype(str), "b": b, "c": c, "h": h.astype(str), "d": d, "e": e}
    return pl.DataFrame(columns | {"label": label})


def mask_randomly(table, row_count):
    """Return rows whose rates of missing values rise from 0."""
    random, rates = np.random.default_rng(1), np.linspace(0, 0.8, row_count)
    return table[:row_count].select(
        pl.when(pl.Series(random.random(row_count) >= rates)).then(name)
        for name in table.drop("label").columns
    )


def enumerate_log_joints(network, row):
    """Return log p(class, row), from the dense normal of each joint state of "g" and "h"."""
    names, logs = [*"abcde"], np.full((3, 2, 2), -np.inf)
    observed = [index for index, name in enumerate(names) if row.get(name) is not None]
    for label, g, h in itertools.product(range(3), range(2), range(2)):
        if row.get("g") not in (None, str(g)) or row.get("h") not in (None, str(h)):
            continue
        states, (means, variances), slopes = (
            {"label": label, "g": g, "h": h},
            np.zeros((2, 5)),
            np.eye(5),
        )
        indices = {
            name: tuple(states[parent] for parent in parents if parent in states)
            for name, parents in network.parents.items()
        }
        for j, name in enumerate(names):
            gaussian, index = network.tables[name], indices[name]
            means[j] = np.asarray(gaussian.intercept)[index]
            variances[j] = np.asarray(gaussian.variance)[index]
            for parent, values in gaussian.coefficients.items():
                slopes[j, names.index(parent)] = -np.asarray(values)[index]
        log = sum(np.log(network.tables[name][*indices[name], k]) for name, k in states.items())
        if observed:
            loadings = np.linalg.inv(slopes)[observed]
            values = [row[names[j]] for j in observed]
            covariance = loadings * variances @ loadings.T
            log += stats.multivariate_normal.logpdf(values, loadings @ means, covariance)
        logs[label, g, h] = log
    return special.logsumexp(logs, axis=(1, 2))


def test_contributions_match_dense_normals(hybrid_table, monkeypatch):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows, network = mask_randomly(hybrid_table, 10), model.network_
    monkeypatch.delattr(network_gaussians, "RowQueries")  # no row may need the slower engine
    actual = model.compute_contributions(rows, 0).drop("baseline").to_numpy()
    for row, contributions in zip(rows.iter_rows(named=True), actual, strict=True):
        alone = [{name: value} for name, value in row.items()]
        without = [row | {name: None} for name in row]
        logs = np.array([enumerate_log_joints(network, r) for r in (row, {}, *alone, *without)])
        odds = logs[:, 0] - logs[:, 1 + logs[0, 1:].argmax()]
        first, last = np.split(odds[None, 2:], 2, axis=1)
        is_observed = np.array([[value is not None for value in row.values()]])
        [expected] = combine_effects(
            first - odds[1], odds[0] - last, odds[:1] - odds[1], is_observed
        )
        np.testing.assert_allclose(contributions, expected, atol=1e-9)


@pytest.mark.parametrize("lookup_count", [1, 4])
def test_large_components_give_the_same_contributions(lookup_count, hybrid_table, monkeypatch):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows = mask_randomly(hybrid_table, 12)
    expected = model.compute_contributions(rows, 0)
    monkeypatch.setattr(network_components, "_HYBRID_LOOKUPS", lookup_count)
    with interpret_below(10**6):
        np.testing.assert_allclose(model.compute_contributions(rows, 0), expected, atol=1e-9)


def test_outlier_contribution_is_quadratic_in_its_value(hybrid_table):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows = hybrid_table[:10].drop("label").with_columns(g=None, h=None)
    near, far = (
        model.compute_contributions(rows.with_columns(c=value), 0).to_numpy() / value**2
        for value in (1e10, 1e36)
    )
    np.testing.assert_allclose(far, near, atol=1e-7)


def test_many_complete_rows_predict_as_few_do(hybrid_table):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows = mask_randomly(hybrid_table, 300)
    actual = model.predict_log_proba(pl.concat([rows] * 50))
    np.testing.assert_allclose(actual[-300:], model.predict_log_proba(rows), atol=1e-9)


@pytest.mark.parametrize("missing", [["b"], ["g"], ["a", "b", "h"]], ids=str)
def test_frequent_missing_pattern_is_queried_once(missing, hybrid_table, monkeypatch):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows = hybrid_table[:5].drop("label").with_columns(**dict.fromkeys(missing))
    logs = [enumerate_log_joints(model.network_, row) for row in rows.iter_rows(named=True)]
    monkeypatch.delattr(network_components, "_sum_out_components")
    actual = model.predict_log_proba(pl.concat([rows] * 400))
    np.testing.assert_allclose(actual[-5:], special.log_softmax(logs, axis=1), atol=1e-9)


def test_enumeration_resumes_within_a_row(hybrid_table, monkeypatch):
    model = bk.NetworkClassifier(HYBRID_GRAPH, numeric="gaussian").fit(hybrid_table, "label")
    rows = mask_randomly(hybrid_table, 8)
    expected = model.compute_contributions(rows, 0)
    monkeypatch.setattr(network_components, "MAX_CALL_OPERATIONS", 0)
    with interpret_below(10**6):
        np.testing.assert_allclose(model.compute_contributions(rows, 0), expected, atol=1e-9)


def test_table_without_numbers_gives_the_discrete_model(table):
    table = table.select("site", "flat", "label")
    model = bk.NetworkClassifier(numeric="gaussian").fit(table, "label")
    expected = bk.NetworkClassifier().fit(table, "label").predict_proba(table.drop("label"))
    np.testing.assert_allclose(model.predict_proba(table.drop("label")), expected)


def test_rejects_partial_fit_and_merge(model, table):
    with pytest.raises(bk.InputError, match="has no partial_fit"):
        model.partial_fit(table, "label")
    with pytest.raises(bk.InputError, match="has no merge"):
        bk.merge([model, model])
