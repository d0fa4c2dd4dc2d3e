from collections import defaultdict
from functools import cache
from itertools import combinations

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.graph.dag import list_parents
from bayeskit.graph.equivalence import compute_cpdag
from tests.networks.structure_learning.dag_enumeration import enumerate_dags


def to_named_graph(arcs, n):
    return {str(v): [str(u) for u, child in arcs if child == v] for v in range(n)}


@cache
def group_by_equivalence(n):
    """The graphs, grouped by their edges and their colliders of unjoined parents."""
    groups = defaultdict(list)
    for arcs in enumerate_dags(n):
        edges = frozenset([(u, v) if u < v else (v, u) for u, v in arcs])
        colliders = frozenset(
            (a, b, v) for a, v in arcs for b, w in arcs if v == w and a < b and (a, b) not in edges
        )
        groups[edges, colliders].append(arcs)
    return list(groups.values())


@pytest.mark.parametrize(("n", "n_classes"), [(1, 1), (3, 11), (4, 185)])
def test_directs_arcs_shared_by_all_equivalent_graphs(n, n_classes):
    groups = group_by_equivalence(n)
    assert len(groups) == n_classes
    for group in groups:
        shared = frozenset.intersection(*group)
        directed = sorted((str(u), str(v)) for u, v in shared)
        undirected = sorted((str(min(arc)), str(max(arc))) for arc in group[0] - shared)
        for arcs in group:
            assert bk.equivalence_class(to_named_graph(arcs, n)) == (directed, undirected)


@pytest.mark.slow
def test_cpdag_is_the_union_of_each_class_on_five_nodes():
    groups = group_by_equivalence(5)
    assert len(groups) == 8782
    for index, group in enumerate(groups):
        assert compute_cpdag(list_parents(group[index % len(group)], 5)) == set().union(*group)


def test_distance_counts_differing_cpdag_edges():
    groups, rng = group_by_equivalence(4), np.random.default_rng(0)

    def list_orientations(group, pair):
        return {arc for arcs in group for arc in arcs if {*arc} == {*pair}}

    for i, j in [*rng.integers(len(groups), size=(300, 2)), *((k, k) for k in range(185))]:
        a, b = groups[i], groups[j]
        expected = sum(
            list_orientations(a, pair) != list_orientations(b, pair)
            for pair in combinations(range(4), 2)
        )
        assert bk.graph_distance(to_named_graph(a[0], 4), to_named_graph(b[-1], 4)) == expected


def test_distance_accepts_networks_and_dicts():
    tables = {"a": [1], "b": [[1]], "c": [1]}
    net = bk.Network({name: ["x"] for name in "abc"}, {"b": ["a"]}, tables)
    assert bk.equivalence_class(net).undirected == [("a", "b")]
    assert bk.graph_distance(net, {"a": "b"}) == 0
    assert bk.graph_distance({"b": ["a", "c"]}, net) == 2
    with pytest.raises(bk.InputError, match="only one has 'd'"):
        bk.graph_distance(net, {"d": ["a"]})
    with pytest.raises(bk.InputError, match="cycle"):
        bk.equivalence_class({"a": "b", "b": "a"})


def draw_known_arcs(n):
    """Yield a graph of each large class, some of its arcs, and the graphs that share those."""
    rng = np.random.default_rng(0)
    for group in [group for group in group_by_equivalence(n) if len(group) > 3]:
        arcs = group[rng.integers(len(group))]
        known = [arc for arc in sorted(arcs) if rng.random() < 0.3]
        yield arcs, known, [graph for graph in group if graph.issuperset(known)]


def test_constraints_direct_arcs_shared_by_consistent_graphs():
    for arcs, known, graphs in draw_known_arcs(4):
        required = [(str(u), str(v)) for u, v in known[::2]]
        forbidden = [(str(v), str(u)) for u, v in known[1::2]]
        actual = bk.equivalence_class(to_named_graph(arcs, 4), required, forbidden)
        shared = frozenset.intersection(*graphs)
        assert actual.directed == sorted((str(u), str(v)) for u, v in shared)


def test_cpdag_with_fixed_arcs_is_the_union_of_consistent_graphs():
    for arcs, known, graphs in draw_known_arcs(5):
        assert compute_cpdag(list_parents(arcs, 5), known) == set().union(*graphs)


def test_rejects_graph_that_violates_constraints():
    with pytest.raises(bk.InputError, match="lacks the required arc 'b' → 'a'"):
        bk.equivalence_class([("a", "b")], required=[("b", "a")])
    with pytest.raises(bk.InputError, match="has the forbidden arc 'a' → 'b'"):
        bk.equivalence_class([("a", "b")], forbidden=[("a", "b")])
