"""Invalid and unusual arguments of the functions that learn and score graphs."""

import numpy as np
import pandas as pd
import pytest

import bayeskit as bk


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    a, flip = (random.random((300, 2)) < [0.5, 0.1]).T
    return pd.DataFrame({"a": a, "b": a ^ flip, "x": random.normal(size=300)})


@pytest.mark.parametrize("learn", [bk.learn_network, bk.arc_confidence])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random_state": "x"}, "random_state must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"alpha": True}, "alpha must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"sample_size": 0}, "sample_size must be"),
        ({"required": [{"a", "b"}]}, "pairs"),
        ({"required": 5}, "pairs"),
        ({"forbidden": [(["a"], "b")]}, "pairs"),
        ({"bins": 1, "categorical": "all"}, "bins must be"),
        ({"bins": 10**12}, "from 2 to 10,000"),
        ({"sample_weight": np.full(300, 1 / 300)}, "weights sum to 1,"),
    ],
)
def test_errors_name_invalid_arguments(rows, learn, settings, message):
    with pytest.raises(bk.InputError, match=message):
        learn(rows, **settings)


@pytest.mark.filterwarnings("ignore:left out the column 'id'")
def test_excluded_column_can_be_forbidden_but_not_required(rows):
    rows.insert(0, "id", range(300))
    assert bk.learn_network(rows, forbidden=[("id", "a"), ("a", "b")]).arcs == [("b", "a")]
    with pytest.raises(bk.InputError, match="'id', which is left out"):
        bk.learn_network(rows, required=[("id", "a")])


@pytest.mark.parametrize("reading", [{"bins": 4}, {"cuts": {"x": [0]}}, {"categorical": ["x"]}])
def test_binning_options_apply_to_dict_but_not_network(rows, reading):
    rows["x"] = rows["x"].round(1)
    net = bk.learn_network(rows, **reading)
    assert bk.score(net.parents, rows, **reading) == pytest.approx(bk.score(net, rows))
    for function in (bk.score, bk.fit_network):
        with pytest.raises(bk.InputError, match="keeps its own states"):
            function(net, rows, **reading)


def test_rejects_boolean_hidden_state_count(rows):
    with pytest.raises(bk.InputError, match="needs a number of states"):
        bk.fit_network({"a": "h", "b": "h"}, rows, hidden={"h": True})


def test_score_rejects_oversized_family():
    rows = {"p": np.arange(100_000) % 70_000, "q": np.arange(100_000) % 70_001}
    with pytest.raises(bk.TooLarge, match="scoring 'p' and its parents"):
        bk.score({"p": "q"}, rows, categorical="all")


def test_bootstrap_warns_once_of_timeouts(rows):
    with pytest.warns(bk.BayeskitWarning, match="best graph so far") as recorded_warnings:
        bk.arc_confidence(rows, 3, time_limit=1e-9)
    assert len(recorded_warnings) == 1
