"""Tables learned from rows: by counting, and by EM."""

import math
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeskit as bk
from bayeskit.networks.parameter_learning import expectation
from bayeskit.serialization.archive import open_archive, write_archive
from tests.networks.enumeration import create_random_network, enumerate_joint
from tests.networks.missing_values import list_observed_values, mask_cells

BLOOM = {"bloom": ["fed"]}
GARDEN = [("yes", "yes")] * 3 + [("yes", "no"), ("no", "yes")] + [("no", "no")] * 3
GARDEN += [(None, "yes")] * 4


def create_frame(rows, *names):
    return pl.DataFrame(rows, schema=names, orient="row")


def estimate_garden_probabilities(**options):
    net = bk.fit_network(BLOOM, create_frame(GARDEN, "fed", "bloom"), **options)
    return [
        net.query("fed")["yes"],
        *(net.query("bloom", {"fed": s})["yes"] for s in ("yes", "no")),
    ]


def assert_same_tables(actual, expected, atol=1e-12):
    assert dict(actual.states) == dict(expected.states)
    for name, table in expected.tables.items():
        np.testing.assert_allclose(actual.tables[name], table, atol=atol)


@pytest.fixture(params=["enumeration", "shared plan", "dedicated plans"])
def e_step_method(request, monkeypatch):
    """Each method by which the E step processes a row."""
    if request.param != "enumeration":
        monkeypatch.setattr(expectation, "_MIN_ENUMERATION_LIMIT", 1)
        monkeypatch.setattr(expectation, "_MAX_ENUMERATION_LIMIT", 1)
    if request.param == "dedicated plans":
        monkeypatch.setattr("bayeskit.inference.batch_queries.PLANNING_COST", 0)


@pytest.mark.parametrize("options", [{"alpha": 0}, {}, {"alpha": 0.5}, {"sample_size": 3}])
def test_estimates_equal_exact_fractions(options, either_mode):
    truth = create_random_network(1)
    rows = truth.sample(40, random_state=0)
    net = bk.fit_network(truth, rows, **options)
    for name, table in net.tables.items():
        family = [*net.parents[name], name]
        alpha = Fraction(options.get("alpha", 1))
        if "sample_size" in options:
            alpha = Fraction(3, table.size)
        cells, size = Counter(rows.select(family).rows()), table.shape[-1]
        for index in np.ndindex(table.shape):
            key = tuple(net.states[v][k] for v, k in zip(family, index, strict=True))
            total = sum(cells[*key[:-1], state] for state in net.states[name]) + size * alpha
            expected = (cells[key] + alpha) / total if total else Fraction(1, size)
            assert table[index] == pytest.approx(float(expected), abs=1e-14)
            assert net.counts[name][index] == cells[key]
    assert net.history_ == []


def test_rejects_oversized_table_by_name():
    roots = [f"p{i}" for i in range(40)]
    rows = create_frame([[0] * 40 + ["yes"], [1] * 40 + ["no"]], *roots, "trip")
    with pytest.raises(bk.TooLarge, match=r"'trip', with 40 parents, .* 1\.41e\+05 GB"):
        bk.fit_network({"trip": roots}, rows)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_weight_equals_repeated_rows(missing_rate):
    truth = create_random_network(2)
    rows = mask_cells(truth.sample(60, random_state=0), missing_rate)
    weights = np.arange(60) % 4
    repeated_rows = rows[np.arange(60).repeat(weights)]
    actual = bk.fit_network(truth, rows, sample_weight=weights)
    assert_same_tables(actual, bk.fit_network(truth, repeated_rows), 1e-9)


def test_result_is_independent_of_thread_count(shared):
    truth = bk.read_network(shared / "networks/standard/alarm.bif.gz")
    rows = mask_cells(truth.sample(6000, random_state=0), 0.3)
    one, two = (bk.fit_network(truth, rows, tol=0.1, n_jobs=n) for n in (1, 2))
    assert one.history_ == two.history_


def test_updates_equal_one_fit_even_with_new_states():
    rows = create_frame([("b", 1), ("b", 2), ("c", 1), ("a", 3), ("b", 1)], "x", "y")
    single_fit = bk.fit_network({"y": ["x"]}, rows, sample_size=2)
    first = bk.fit_network({"y": ["x"]}, rows[:2], sample_size=2)
    assert_same_tables(first.updated(rows[2:3]).updated(rows[3:]), single_fit)
    assert first.counts["x"].tolist() == [2]


@pytest.mark.parametrize(
    "column",
    [pl.Series(["+", "-", "-"]), pl.Series(["EU", "NA", "NA"], dtype=pl.Enum(["EU", "NA"]))],
)
def test_update_adds_state_that_resembles_missing_marker(column):
    first = bk.fit_network({"x": []}, {"x": [column[0]]})
    assert first.updated(pl.DataFrame({"x": column[1:]})).counts["x"].tolist() == [1, 2]


def test_update_reads_integral_floats_as_integers():
    net = bk.fit_network({"x": []}, {"x": [1, 2]}).updated({"x": [3.0, None]})
    assert repr(net.states["x"]) == "[1, 2, 3]"


def test_update_keeps_given_states():
    net = bk.fit_network(bk.Network({"x": ["a", "b"]}, {}, {"x": [0.5, 0.5]}), {"x": ["a"]})
    with pytest.warns(bk.BayeskitWarning):
        assert net.updated({"x": ["b", "c"]}).states["x"] == ["a", "b"]


def test_update_with_missing_values_runs_em():
    rows = create_frame(GARDEN, "fed", "bloom")
    actual = bk.fit_network(BLOOM, rows[:8]).updated(rows[8:])
    assert_same_tables(actual, bk.fit_network(BLOOM, rows), 1e-6)


def test_update_rejects_unfitted_network():
    net = create_random_network(0)
    assert net.counts is None
    with pytest.raises(bk.InputError, match="no counts"):
        net.updated(net.sample(3))


def test_counts_survive_pickling_and_saving(tmp_path):
    rows = create_frame(GARDEN, "fed", "bloom")
    net = bk.fit_network(BLOOM, rows, sample_size=3)
    bk.save(net, tmp_path / "net")
    for copy in (bk.load(tmp_path / "net"), pickle.loads(pickle.dumps(net))):
        assert copy.history_ == net.history_
        assert_same_tables(copy.updated(rows), net.updated(rows), 0)


@pytest.mark.parametrize("counts", [np.ones(5), -np.ones(6), np.full(6, np.nan)])
def test_load_rejects_corrupt_counts(counts, tmp_path):
    bk.save(bk.fit_network(BLOOM, create_frame(GARDEN, "fed", "bloom")), tmp_path / "net")
    with open_archive(tmp_path / "net") as (header, arrays):
        write_archive(tmp_path / "bad", header, arrays | {"tables/counts": counts})
    with pytest.raises(bk.InputError, match="count"):
        bk.load(tmp_path / "bad")


def test_numbers_are_binned():
    rows = {"age": [10.5, 20.5, 30.5, 40.5], "grey": ["no", "no", "no", "yes"]}
    net = bk.fit_network({"grey": ["age"]}, rows, alpha=0, cuts={"age": [25]})
    assert net.query("grey", {"age": 33})["yes"] == 0.5
    assert net.updated({"age": [99.5], "grey": ["yes"]}).counts["age"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("steps", "expected"), [(1, [1 / 2, 3 / 4, 1 / 2]), (2, [37 / 70, 16 / 21, 9 / 19])]
)
def test_first_em_steps_match_expected_values(steps, expected, either_mode):
    with pytest.warns(bk.BayeskitWarning, match="not converged"):
        assert estimate_garden_probabilities(start="uniform", max_iter=steps) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("start", ["auto", "uniform", "random"])
def test_em_converges_to_expected_tables(start):
    assert estimate_garden_probabilities(start=start) == pytest.approx(
        [0.550276286, 0.770217104, 0.451764305], abs=1e-7
    )
    assert estimate_garden_probabilities(start=start, alpha=0) == pytest.approx(
        [7 / 12, 6 / 7, 2 / 5], abs=1e-7
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize("seed", range(8))
def test_em_step_equals_enumeration(seed, e_step_method, either_mode):
    truth = create_random_network(seed)
    rows = mask_cells(truth.sample(12, random_state=seed), 0.5, seed)
    weights = np.random.default_rng(seed).random(12) * 3
    net = bk.fit_network(truth, rows, 0.5, sample_weight=weights, start=truth, max_iter=1)
    cases = list(zip(list_observed_values(rows), weights, strict=True))
    for name, counts in net.counts.items():
        family = [*net.parents[name], name]
        joints = [(enumerate_joint(truth, family, row), weight) for row, weight in cases]
        np.testing.assert_allclose(counts, sum(w * p / p.sum() for p, w in joints), atol=1e-12)
    prior = sum(0.5 * np.log(table).sum() for table in net.tables.values())
    likelihood = sum(weight * math.log(enumerate_joint(net, [], row)) for row, weight in cases)
    assert net.history_ == pytest.approx([likelihood + prior])


@pytest.mark.filterwarnings("ignore:EM has not converged")
def test_long_rows_do_not_underflow(e_step_method):
    children = [f"c{i}" for i in range(1000)]
    truth = bk.Network(
        {name: [0, 1] for name in ["root", "other", *children]},
        {name: ["root"] for name in ["other", *children]},
        {"root": [0.5, 0.5]} | {c: [[0.9, 0.1], [0.1, 0.9]] for c in ["other", *children]},
    )
    row = {"root": None, "other": None} | {name: i % 2 for i, name in enumerate(children)}
    net = bk.fit_network(truth, [row], start=truth, max_iter=1)
    np.testing.assert_allclose(net.counts["other"], [[0.45, 0.05], [0.05, 0.45]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:EM has not converged")
@given(
    st.integers(0, 1000),
    st.sampled_from([{}, {"alpha": 0}, {"alpha": 0.1}, {"sample_size": 5}]),
    st.booleans(),
)
def test_em_objective_never_decreases(seed, options, has_hidden):
    truth = create_random_network(seed)
    rows = mask_cells(truth.sample(50, random_state=seed), 0.3, seed)
    hidden = {"v0": len(truth.states["v0"])} if has_hidden else None
    net = bk.fit_network(truth, rows, hidden=hidden, max_iter=30, random_state=seed, **options)
    assert (np.diff(net.history_) > -1e-9).all()


def test_em_is_unbiased_when_missing_at_random():
    truth = bk.Network(
        {"a": ["yes", "no"], "b": ["yes", "no"]},
        {"b": ["a"]},
        {"a": [0.5, 0.5], "b": [[0.8, 0.2], [0.2, 0.8]]},
    )
    rows = truth.sample(40_000, random_state=0)
    is_missing = (rows["b"] == "no") & pl.Series(np.random.default_rng(0).random(len(rows)) < 0.8)
    rows = rows.with_columns(a=pl.when(is_missing).then(None).otherwise("a"))
    assert_same_tables(bk.fit_network(truth, rows), truth, 0.02)
    assert bk.fit_network(truth, rows.drop_nulls()).tables["a"][0] == pytest.approx(0.7, abs=0.02)


def test_recovers_hidden_cause():
    effects = list("abcde")
    truth = bk.Network(
        {name: [0, 1] for name in ["cause", *effects]},
        {name: ["cause"] for name in effects},
        {"cause": [0.3, 0.7]} | {name: [[0.9, 0.1], [0.2, 0.8]] for name in effects},
    )
    rows = truth.sample(20_000, random_state=0).drop("cause")
    for structure in (truth, dict(truth.parents)):
        net, repeated = (bk.fit_network(structure, rows, hidden={"cause": 2}) for _ in range(2))
        assert sorted(net.tables["cause"]) == pytest.approx([0.3, 0.7], abs=0.02)
        assert net.log_likelihood(rows).sum() >= truth.log_likelihood(rows).sum()
        assert net.converged_
        assert net.history_ == repeated.history_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must"),
        ({"sample_size": math.nan}, "sample_size must"),
        ({"max_iter": 0}, "max_iter must"),
        ({"tol": -1}, "tol must"),
        ({"start": "best"}, "start must"),
        ({"start": create_random_network(0)}, "start must give 'bloom'"),
        ({"hidden": ["fed"]}, "hidden must"),
        ({"hidden": {"rain": 2}}, "hidden names 'rain'"),
        ({"hidden": {"fed": 0}}, "number of states"),
        ({"hidden": {"fed": 2, "bloom": 2}}, "every variable is hidden"),
    ],
)
def test_rejects_invalid_arguments(options, message):
    with pytest.raises(bk.InputError, match=message):
        estimate_garden_probabilities(**options)


def test_rejects_absent_column_unless_hidden():
    net = create_random_network(0)
    with pytest.raises(bk.InputError, match=r"no column 'v3'.*hidden="):
        bk.fit_network(net, net.sample(5).drop("v3"))


def test_rejects_start_with_impossible_row():
    net = bk.Network({"a": [0, 1], "b": [0, 1]}, {}, {"a": [1, 0], "b": [0.5, 0.5]})
    with pytest.raises(bk.ImpossibleEvidence):
        bk.fit_network(net, [{"a": 1, "b": None}], start=net)
