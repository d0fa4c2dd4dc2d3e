import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeskit as bk
from tests.networks.enumeration import create_random_network, enumerate_joint
from tests.networks.missing_values import list_observed_values, mask_cells

TRIP = bk.Network(
    {"route": ["coast", "inland"], "vehicle": ["bike", "van", "rail"]},
    {"vehicle": ["route"]},
    {"route": [0.4, 0.6], "vehicle": [[0.9, 0.1, 0], [0, 0.55, 0.45]]},
)


@pytest.mark.parametrize("enumeration_limit", [1, 1 << 20])
@pytest.mark.parametrize("seed", range(6))
def test_imputes_most_probable_joint_state(seed, enumeration_limit, monkeypatch, either_mode):
    monkeypatch.setattr("bayeskit.networks.imputation._MAX_ENUMERATION_LIMIT", enumeration_limit)
    net = create_random_network(seed)
    rows = mask_cells(net.sample(15, random_state=seed).drop("v1"), 0.4, seed)
    imputed = net.impute(rows)
    assert imputed.schema == rows.schema
    for given, row in zip(list_observed_values(rows), imputed.to_dicts(), strict=True):
        assert given.items() <= row.items()
        max_probability = enumerate_joint(
            net, [name for name in row if name not in given], given
        ).max()
        assert enumerate_joint(net, [], row) == pytest.approx(max_probability)


def test_preserves_table_type():
    assert TRIP.impute({"route": None, "vehicle": "?"}) == {"route": "coast", "vehicle": "bike"}
    assert TRIP.impute({"route": [None]}) == {"route": ["inland"]}
    assert TRIP.impute([{"route": None, "n": 1}]) == [{"route": "inland", "n": 1}]
    assert TRIP.impute([[None, "rail"]]) == [["inland", "rail"]]
    assert TRIP.impute(np.array([["?", "rail"]])).tolist() == [["inland", "rail"]]
    assert TRIP.impute(pl.DataFrame({"route": [None]}))["route"].to_list() == ["inland"]
    assert TRIP.impute(pd.DataFrame({"route": [np.nan]}))["route"].tolist() == ["inland"]
    for complete_rows in (TRIP.sample(0), TRIP.sample(3)):
        assert TRIP.impute(complete_rows).equals(complete_rows)


def test_preserves_observed_cells():
    rows = pd.DataFrame(
        {
            "note": [None, "x", "y"],
            "route": pd.Categorical(["coast", None, None]),
            "vehicle": [None, "rail", "boat"],
        },
        index=[7, 7, 3],
    )
    before = rows.copy()
    with pytest.warns(bk.BayeskitWarning, match="boat"):
        imputed = TRIP.impute(rows)
    routes = pd.Categorical(["coast", "inland", "inland"])
    expected = rows.assign(route=routes, vehicle=["bike", "rail", "boat"])
    pd.testing.assert_frame_equal(imputed, expected)
    pd.testing.assert_frame_equal(rows, before)


def test_imputes_number_within_most_probable_bin():
    rows = pl.DataFrame({"age": [10, 20, 60, 70, 90], "grey": [0, 0, 1, 1, 1]})
    net = bk.fit_network({"grey": ["age"]}, rows, cuts={"age": [40]})
    incomplete_rows = pl.concat([rows, pl.DataFrame({"age": [None], "grey": [1]}, rows.schema)])
    assert net.impute(incomplete_rows)["age"].to_list() == [10, 20, 60, 70, 90, 70]
    low, high = net.impute(np.array([[0, np.nan], [1, np.nan]]))[:, 1]
    assert low <= 40 < high


@pytest.mark.parametrize("states", [["01", "02"], ["1.50", "2"], ["true", "false"]])
def test_imputes_state_unchanged_in_column_without_type(states):
    network = bk.Network({"code": states}, {}, {"code": [0.9, 0.1]})
    for rows in ({"code": None}, [{"code": None}], {"code": [None]}):
        assert pl.DataFrame(network.impute(rows))["code"].to_list() == states[:1]
    assert network.impute(pl.DataFrame({"code": [np.nan]}))["code"].to_list() in ([1], [1.5])


def test_reports_impossible_row():
    net = bk.Network({"a": [0, 1], "b": [0, 1]}, {}, {"a": [1, 0], "b": [0.5, 0.5]})
    with pytest.raises(bk.ImpossibleEvidence, match="row 1"):
        net.impute({"a": [0, 1], "b": [None, None]})
