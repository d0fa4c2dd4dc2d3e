import numpy as np
import polars as pl
import pytest

import bayeskit as bk


@pytest.fixture
def asia(shared):
    return bk.read_network(shared / "networks/standard/asia.bif.gz")


def build_network(variable, states=("yes", "no")):
    return bk.Network(
        {"outcome": ["yes", "no"], "known": ["yes", "no"], variable: states},
        {variable: ["outcome"]},
        {"outcome": [0.5, 0.5], "known": [0.5, 0.5], variable: [[0.9, 0.1], [0.2, 0.8]]},
    )


METHODS = {
    "predict": lambda net, rows: net.predict(rows, "lung"),
    "predict_proba": lambda net, rows: net.predict_proba(rows, "lung"),
    "risk": lambda net, rows: net.risk(rows, "lung"),
    "decide": lambda net, rows: net.decide(rows, "lung", {"treat": 1, "wait": 2}),
    "log_likelihood": lambda net, rows: net.log_likelihood(rows),
    "updated": lambda net, rows: bk.fit_network(net, net.sample(20, random_state=0)).updated(rows),
    "fit_network": bk.fit_network,
}


@pytest.mark.parametrize("method", METHODS)
def test_misspelled_column_suggests_variable(asia, method, tmp_path):
    frame = pl.DataFrame({"smoke": ["yes", "no"], "x_ray": ["yes", "no"]})
    frame.write_csv(path := tmp_path / "rows.csv")
    for rows in (frame, frame.to_dict(as_series=False), frame.lazy(), bk.scan_table(path)):
        with pytest.raises(bk.InputError, match=r"'x_ray' .* Did you mean 'xray'\?"):
            METHODS[method](asia, rows)


def test_impute_rejects_misspelled_column(asia):
    with pytest.raises(bk.InputError, match="Did you mean 'xray'"):
        asia.impute(pl.DataFrame({"smoke": ["yes", None], "x_ray": [None, "no"]}))


def test_renamed_column_is_evidence(asia):
    posterior = asia.predict_proba({"smoke": ["yes"], "xray": ["yes"], "x_ray": ["no"]}, "lung")
    assert posterior[0, 0] == pytest.approx(0.6459914)


@pytest.mark.parametrize(
    ("variable", "column"),
    [
        *(
            ("xray", column)
            for column in ["X-Ray", "x ray", "xrays", "xrya", "xrey", "xra", "rxay"]
        ),
        *(("smoke", column) for column in ["smoker", "smok", "moke", "ｓｍｏｋｅ"]),
        ("tub", "tbu"),
        ("x1", "x_01"),
        ("BloodPressure", "blood_presure"),
        ("dyspnoea?", "dyspnoea."),
        ("température", "temperature"),
        ("是否吸烟", "是否抽烟"),
    ],
)
def test_detects_misspelling(variable, column):
    with pytest.raises(bk.InputError, match="Did you mean"):
        build_network(variable).predict_proba({"known": ["yes"], column: ["yes"]}, "outcome")


@pytest.mark.parametrize(
    ("variable", "column", "value"),
    [
        ("x11", "x10", "yes"),
        ("x11", "x1_1", "yes"),
        ("sensor_12", "sensor_13", "yes"),
        ("sensor_a", "sensor_b", "yes"),
        ("geneA", "geneB", "yes"),
        ("level_min", "level_max", "yes"),
        ("aid", "id", "yes"),
        ("a", "b", "yes"),
        ("height", "weight", "yes"),
        ("age", "wage", "yes"),
        ("xray", "xray_date", "yes"),
        ("xray", "out_come", "yes"),
        ("xray", "knowns", "yes"),
        ("lung", "long", 51.5),
        ("血压", "血糖", "yes"),
    ],
)
def test_ignores_unrelated_column(variable, column, value):
    posterior = build_network(variable).predict_proba(
        {"known": ["yes"], column: [value]}, "outcome"
    )
    np.testing.assert_allclose(posterior, [[0.5, 0.5]])


def test_detects_numeric_column_of_binned_variable():
    rows = {"income": np.arange(40.0), "outcome": ["yes", "no"] * 20}
    net = bk.fit_network([("income", "outcome")], rows, cuts={"income": [20]})
    with pytest.raises(bk.InputError, match="Did you mean 'income'"):
        net.predict({"incme": [3.5]}, "outcome")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda net: net.query("lungs"), "lung"),
        (lambda net: net.query("lung", {"x_ray": "yes"}), "xray"),
        (lambda net: net.query("lung", {"xray": "yse"}), "yes"),
        (lambda net: net.query("lung", {"xray": {"yess": 1, "no": 2}}), "yes"),
        (lambda net: net.predict({"xray": ["yes"]}, "lungs"), "lung"),
        (lambda net: net.d_separated("lung", "bronch"), "bronc"),
        (lambda net: bk.Network(net.states, {"lung": ["smok"]}, net.tables), "smoke"),
        (lambda net: bk.Network(net.states, net.parents, {**net.tables, "tube": []}), "tub"),
        (lambda net: bk.Network(net.states, net.parents, {**net.tables, "asia": {"ye": 1}}), "yes"),
    ],
)
def test_unknown_name_suggests_nearest(asia, call, expected):
    with pytest.raises(bk.InputError, match=f"Did you mean '{expected}'"):
        call(asia)
