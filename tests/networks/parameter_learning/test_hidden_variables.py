"""The matching of columns when some variables of a network are hidden."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskit as bk

NETWORK = bk.Network(
    {"smoke": [0, 1], "either": [0, 1], "xray": [0, 1]},
    {"either": ["smoke"], "xray": ["either"]},
    {"smoke": [0.3, 0.7], "either": [[0.9, 0.1], [0.2, 0.8]], "xray": [[0.8, 0.2], [0.1, 0.9]]},
)
ROWS = NETWORK.sample(300, random_state=0)
HIDDEN = {"either": 2}


def assert_ignores_hidden_values(network):
    expected = bk.fit_network(NETWORK, ROWS.drop("either"), hidden=HIDDEN)
    for name, table in expected.tables.items():
        assert_allclose(network.tables[name], table, atol=1e-9)


@pytest.mark.parametrize("name", ["_either", "eithr", "Either", "either"])
def test_ignores_column_that_resembles_hidden_variable(name, tmp_path, chunked):
    chunked(500)
    frame = ROWS.rename({"either": name})
    frame.write_csv(tmp_path / "rows.csv")
    for data in (frame, bk.scan_table(tmp_path / "rows.csv")):
        assert_ignores_hidden_values(bk.fit_network(NETWORK, data, hidden=HIDDEN))


def test_rejects_misspelling_of_observed_variable():
    with pytest.raises(bk.InputError, match="Did you mean 'smoke'"):
        bk.fit_network(NETWORK, ROWS.rename({"smoke": "_smoke"}), hidden=HIDDEN)


def test_matches_unnamed_columns_by_position():
    array = np.asarray(ROWS.cast(pl.Int64))
    assert_ignores_hidden_values(bk.fit_network(NETWORK, array, hidden=HIDDEN))


def test_accepts_list_of_hidden_variables_for_network():
    assert_ignores_hidden_values(bk.fit_network(NETWORK, ROWS, hidden=["either"]))
    with pytest.raises(bk.InputError, match="hidden must be a dict"):
        bk.fit_network(NETWORK.parents, ROWS, hidden=["either"])
