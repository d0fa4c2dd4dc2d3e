"""Small tables on which searches in other libraries have broken their constraints."""

import numpy as np
import pandas as pd
import pytest

import bayeskit as bk
from bayeskit.networks.encoding.table_encoding import encode_dataset
from bayeskit.networks.structure_learning.constraints import StructureConstraints
from bayeskit.networks.structure_learning.search import StructureSearch

BY_SCORE = ["auto", "hc", "tabu", "exact"]


def table(names, copies):
    rows = [[*map(int, row)] for row, count in copies.items() for _ in range(count)]
    return pd.DataFrame(rows, columns=names.split())


POTTERY = table(
    "kiln glaze shelf",
    {"000": 10, "001": 10, "110": 10, "111": 10, "010": 2, "011": 2, "100": 2, "101": 2},
)
RIVER = table("spring weir delta", {"000": 6, "001": 2, "011": 1, "100": 1, "110": 2, "111": 6})


def arcs(text):
    return [tuple(arc.split(">")) for arc in text.split()]


@pytest.mark.parametrize("search", BY_SCORE)
@pytest.mark.parametrize(
    ("required", "forbidden", "best", "bic"),
    [
        ("", "kiln>glaze", "glaze>kiln", -95.911469),
        ("", "kiln>glaze glaze>kiln", "", -105.619996),
        ("shelf>kiln", "glaze>kiln", "shelf>kiln kiln>glaze", -97.847070),
    ],
)
def test_finds_best_graph_under_constraints(search, required, forbidden, best, bic):
    net = bk.learn_network(POTTERY, "bic", search, arcs(required), arcs(forbidden))
    assert sorted(net.arcs) == sorted(arcs(best))
    assert bk.score(net, POTTERY) == pytest.approx(bic, abs=1e-6)


@pytest.mark.parametrize("search", [*BY_SCORE, "tree"])
def test_rejects_arc_both_required_and_forbidden(search):
    with pytest.raises(bk.InputError, match="both required and forbidden"):
        bk.learn_network(POTTERY, "bic", search, arcs("kiln>glaze"), arcs("kiln>glaze"))


@pytest.mark.parametrize("search", [*BY_SCORE, "tree"])
def test_reversal_never_creates_forbidden_arc(search):
    data = encode_dataset(POTTERY)
    constraints = StructureConstraints.from_arcs(
        data.names, (), arcs("kiln>shelf glaze>shelf"), None
    )
    structure_search = StructureSearch(search, "bic", 1.0, constraints)
    assert structure_search.run(data, np.random.default_rng(0), [0b110, 0, 0])[2] == 0


@pytest.mark.parametrize("score", ["bic", "loglik", "bdeu"])
@pytest.mark.parametrize(
    ("required", "forbidden", "edges"),
    [
        ("", "", "spring>weir weir>delta"),
        ("", "spring>weir weir>spring", "spring>delta weir>delta"),
        ("spring>delta", "", "spring>delta spring>weir"),
        ("delta>spring", "", "spring>delta spring>weir"),
    ],
)
def test_tree_respects_constraints(score, required, forbidden, edges):
    net = bk.learn_network(RIVER, score, "tree", arcs(required), arcs(forbidden))
    assert {*map(frozenset, net.arcs)} == {*map(frozenset, arcs(edges))}
    assert {*arcs(required)} <= {*net.arcs}


def test_tree_rejects_two_required_parents():
    with pytest.raises(bk.InputError, match="a tree gives each variable one parent"):
        bk.learn_network(RIVER, search="tree", required=arcs("spring>delta weir>delta"))
