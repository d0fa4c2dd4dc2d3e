"""`fit_network` with continuous variables."""

from datetime import date

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.distributions.linear_gaussian import LinearGaussian
from bayeskit.networks.parameter_learning.hybrid_layout import HybridLayout

GAUSSIAN = {"numeric": "gaussian"}
COMPLETE_GRAPH = {"kind": [], "x": ["kind"], "y": ["kind", "x"], "z": ["x", "kind", "y"]}


def create_table(row_count=300):
    random = np.random.default_rng(0)
    kind = random.integers(2, size=row_count)
    x, y, z = random.normal(size=(3, row_count)) + 3 * kind
    labels = np.array(["a", "b"])
    columns = {"x": x, "y": y + kind * x, "z": z - y, "kind": labels[kind]}
    return pl.DataFrame(columns | {"hint": labels[kind ^ (random.random(row_count) < 0.2)]})


def remove_values(table):
    random = np.random.default_rng(1)
    return table.select(
        column.scatter(np.flatnonzero(random.random(len(table)) < 0.2), None) for column in table
    )


def list_parameters(network):
    gaussians = [network.tables[name] for name in network.continuous_variables]
    arrays = [[each.intercept, each.variance, *each.coefficients.values()] for each in gaussians]
    return np.concatenate(arrays, axis=None)


def test_matches_least_squares_in_each_configuration():
    table = create_table()
    z = bk.fit_network(COMPLETE_GRAPH, table, **GAUSSIAN).tables["z"]
    for index, kind in enumerate("ab"):
        rows = table.filter(kind=kind)
        design = np.column_stack([np.ones(len(rows)), rows["x"], rows["y"]])
        expected, [squares], *_ = np.linalg.lstsq(design, rows["z"])
        actual = [each[index] for each in (z.intercept, *z.coefficients.values(), z.variance)]
        assert actual == pytest.approx([*expected, squares / len(rows)])


def test_complete_graph_equals_gaussian_bayes():
    table = create_table().drop("hint")
    network = bk.fit_network(COMPLETE_GRAPH, table, alpha=0, **GAUSSIAN)
    classifier = bk.GaussianBayes(shrinkage=0, alpha=0).fit(table, "kind")
    expected = classifier.predict_proba(table.drop("kind"))
    np.testing.assert_allclose(network.predict_proba(table, "kind"), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize("step_count", [1, 2, 6])
@pytest.mark.parametrize("table", [create_table(), remove_values(create_table())])
def test_hidden_parent_follows_the_steps_of_gaussian_mixture(table, step_count):
    table = table.select("x", "y", "z").filter(pl.any_horizontal(pl.all().is_not_null()))
    means, weights = np.array([[0.0, 0, 0], [1, 2, 1]]), np.array([0.4, 0.6])
    tables = {
        name: LinearGaussian(means[:, j], dict.fromkeys("xyz"[:j], 0), 1)
        for j, name in enumerate("xyz")
    }
    start = bk.Network({"kind": [0, 1]}, COMPLETE_GRAPH, {"kind": weights} | tables)
    network = bk.fit_network(start, table, 0, ["kind"], start=start, max_iter=step_count)
    mixture = bk.GaussianMixture(
        2,
        tol=0,
        reg_covar=0,
        max_iter=step_count,
        weights_init=weights,
        means_init=means,
        precisions_init=[np.eye(3)] * 2,
    ).fit(table)

    np.testing.assert_allclose(network.tables["kind"], mixture.weights_, rtol=1e-9)
    for kind in (0, 1):
        posteriors = [network.query(name, {"kind": kind}) for name in "xyz"]
        np.testing.assert_allclose([each.mean() for each in posteriors], mixture.means_[kind])
        variances = np.diag(mixture.covariances_[kind])
        np.testing.assert_allclose([each.sd() ** 2 for each in posteriors], variances)
    expected = mixture.predict_proba(table)
    np.testing.assert_allclose(network.predict_proba(table, "kind"), expected, atol=1e-9)
    np.testing.assert_allclose(network.log_likelihood(table), mixture.score_samples(table))


def test_random_starts_reach_the_optimum_of_gaussian_mixture():
    table = create_table().select("x", "y", "z")
    network = bk.fit_network(COMPLETE_GRAPH, table, 0, {"kind": 2}, **GAUSSIAN)
    mixture = bk.GaussianMixture(2, random_state=0).fit(table)
    assert network.log_likelihood(table).mean() == pytest.approx(mixture.score(table), abs=1e-3)


def test_hidden_state_does_not_collapse_onto_tied_values():
    values = np.append([1.5] * 10, np.random.default_rng(0).normal(size=30))
    network = bk.fit_network({"y": ["h"]}, {"y": values}, hidden={"h": 3}, n_init=2, **GAUSSIAN)
    assert network.converged_
    assert network.tables["y"].variance.min() > 1e-4


def test_em_reaches_a_maximum_of_the_observed_likelihood():
    table, graph = remove_values(create_table()), COMPLETE_GRAPH | {"hint": ["kind"]}
    network = bk.fit_network(graph, table, 0, tol=1e-10, **GAUSSIAN)
    best = network.log_likelihood(table).sum()
    assert network.history_[-1] == pytest.approx(best)
    assert np.diff(network.history_).min() > -1e-8
    y = network.tables["y"]
    for intercept, slope, variance in np.vstack([np.eye(3), -np.eye(3)]) * 1e-3:
        changed = LinearGaussian(
            y.intercept + intercept, {"x": y.coefficients["x"] + slope}, y.variance + variance
        )
        other = bk.Network(network.states, network.parents, {**network.tables, "y": changed})
        assert other.log_likelihood(table).sum() < best


@pytest.mark.parametrize("table", [create_table(), remove_values(create_table())])
def test_weights_chunks_and_dask_equal_repeated_rows(table, chunked):
    table = table.with_columns(weight=pl.int_range(300) % 3).sort("kind")
    repeated = table[np.arange(300).repeat(table["weight"])]
    expected = list_parameters(bk.fit_network(COMPLETE_GRAPH, repeated, tol=1e-8, **GAUSSIAN))
    chunked()
    for data in (table, table.lazy(), dd.from_pandas(table.to_pandas(), npartitions=3)):
        network = bk.fit_network(COMPLETE_GRAPH, data, sample_weight="weight", tol=1e-8, **GAUSSIAN)
        np.testing.assert_allclose(list_parameters(network), expected, rtol=1e-6)


@pytest.mark.parametrize("table", [create_table(), remove_values(create_table())])
def test_units_do_not_change_posteriors(table):
    converted = table.with_columns(pl.col("x") + 1e9, pl.col("y") * 1e-6)
    expected, actual = (
        bk.fit_network(COMPLETE_GRAPH, each, **GAUSSIAN).predict_proba(each, "kind")
        for each in (table, converted)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_sparse_configuration_takes_the_pooled_regression():
    table = create_table().with_columns(kind=pl.Series(["rare"] * 2 + ["common"] * 298))
    graph = [("kind", "y"), ("x", "y")]
    network = bk.fit_network(graph, table, 0, **GAUSSIAN)
    pooled, y = bk.fit_network(graph[1:], table, **GAUSSIAN).tables["y"], network.tables["y"]
    assert [y.intercept[1], y.variance[1]] == pytest.approx([pooled.intercept, pooled.variance])
    assert bk.score(network, table, "loglik") == pytest.approx(network.log_likelihood(table).sum())


def test_collinear_parent_gets_no_coefficient():
    table = create_table().with_columns(copy=2 * pl.col("x") + 1)
    y = bk.fit_network({"y": ["x", "copy"]}, table, **GAUSSIAN).tables["y"]
    slope = np.polyfit(table["x"], table["y"], 1)[0]
    assert dict(y.coefficients) == pytest.approx({"x": slope, "copy": 0})


def test_constant_column_with_missing_values_gets_no_arcs_and_keeps_its_variance():
    table = create_table().select("kind", "x", constant=5.5)
    expected = bk.fit_network({"constant": []}, table, **GAUSSIAN).tables["constant"]
    network = bk.learn_network(remove_values(table), **GAUSSIAN)
    assert network.arcs == [("kind", "x")]
    assert network.tables["constant"] == expected
    assert len(network.history_) < 100


def test_new_value_of_a_constant_column_changes_no_posterior():
    table = create_table().with_columns(constant=0.5)
    network = bk.fit_network({"x": ["kind"], "constant": ["kind"]}, table, **GAUSSIAN)
    given = {"x": 1.2, "constant": 5000.0}
    expected = network.query("kind", {"x": 1.2})["a"]
    assert network.predict_proba([given], "kind")[0, 0] == pytest.approx(expected)
    estimate = network.query("kind", given, method="weighting", random_state=0)
    assert estimate["a"] == pytest.approx(expected, abs=0.02)


def test_date_column_is_read_and_imputed_as_dates():
    days = np.arange(100)
    table = pl.DataFrame({"day": 19_723 + days, "age": days + 0.5}).cast({"day": pl.Date})
    network = bk.fit_network({"age": ["day"]}, table, **GAUSSIAN)
    assert network.query("age", {"day": date(2024, 1, 11)}).mean() == pytest.approx(10.5)
    incomplete = table.with_columns(table["day"].clone().scatter([3, 50], None))
    assert network.impute(incomplete).equals(table)


def test_date_column_keeps_its_order_of_day_and_month():
    days = pl.date_range(date(2024, 1, 1), date(2024, 4, 30), eager=True)
    table = {"day": days.dt.strftime("%d/%m/%Y"), "age": np.arange(len(days)) + 0.5}
    network, given = bk.fit_network({"age": ["day"]}, table, **GAUSSIAN), {"day": "01/02/2024"}
    assert network.predict([given], "age") == pytest.approx([31.5])
    assert network.query("age", given).mean() == pytest.approx(31.5)
    assert network.apply_intervention(given).query("age").mean() == pytest.approx(31.5)


def test_network_keeps_its_kinds_on_unnamed_integer_columns():
    table = create_table().select(pl.col("kind") == "a", pl.col("x").round().cast(int).clip(0, 2))
    structure = bk.Network(
        {"kind": [0, 1]}, {"x": ["kind"]}, {"kind": [0.5, 0.5], "x": LinearGaussian()}
    )
    network = bk.fit_network(structure, table.to_numpy())
    expected = table.group_by("kind").mean().sort("kind")["x"]
    assert network.tables["x"].intercept == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize(
    ("graph", "table", "message"),
    [
        ([("x", "kind")], create_table(), "cannot have the continuous parent"),
        (COMPLETE_GRAPH, create_table(3), "needs at least 4 rows, not 3"),
        (COMPLETE_GRAPH, create_table().with_columns(x=pl.col("x") / 0), "column 'x' holds"),
    ],
)
def test_rejects_unsuitable_input(graph, table, message):
    with pytest.raises(bk.InputError, match=message):
        bk.fit_network(graph, table, **GAUSSIAN)


def create_many_parents(parent_count, missing_rate):
    """Return a graph and 130 rows in which "y" has "x" and `parent_count` binary parents."""
    random = np.random.default_rng(0)
    states = random.random((parent_count, 130)) < 0.15
    labels = np.where(random.random(states.shape) < missing_rate, None, np.where(states, "b", "a"))
    x, noise = random.normal(size=(2, 130))
    rows = {f"d{index}": column.tolist() for index, column in enumerate(labels)}
    rows |= {"x": np.where(x > 1, np.nan, x), "y": x + states.sum(axis=0) + noise}
    return {"y": [*rows][:-1]}, rows


@pytest.mark.filterwarnings("ignore:.*converge")
@pytest.mark.parametrize("start", ["auto", "random"])
def test_em_estimates_only_the_configurations_that_rows_allow(start, monkeypatch):
    graph, rows = create_many_parents(9, 0.05)
    options = GAUSSIAN | {"start": start, "max_iter": 4, "n_init": 1, "random_state": 0}
    group_counts, estimate = [], HybridLayout.estimate_regressions

    def record_group_count(layout, moments):
        group_counts.append(len(moments[-1].weights))
        return estimate(layout, moments)

    monkeypatch.setattr(HybridLayout, "estimate_regressions", record_group_count)
    actual = bk.fit_network(graph, rows, **options)
    assert max(group_counts) < 130
    monkeypatch.setattr(HybridLayout, "restrict_configurations", lambda layout, _: layout)
    expected = bk.fit_network(graph, rows, **options)
    assert max(group_counts) == 2**9
    np.testing.assert_allclose(list_parameters(actual), list_parameters(expected), atol=1e-9)


def test_em_rejects_many_rows_with_many_missing_parents():
    with pytest.raises(bk.TooLarge, match="too many missing values for exact EM"):
        bk.fit_network(*create_many_parents(18, 0.85), **GAUSSIAN)
