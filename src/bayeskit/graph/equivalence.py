"""Markov equivalence classes of directed acyclic graphs.

Graphs with the same skeleton and the same v-structures describe the same distributions (Verma and
Pearl, 1990).
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import combinations

from bayeskit.graph.dag import Parents, sort_topologically

type Arc = tuple[int, int]


def compute_cpdag(parents: Parents, fixed_arcs: Collection[Arc] = ()) -> set[Arc]:
    """Return the completed partially directed graph of a DAG, by Chickering's (1995) labelling.

    Parameters
    ----------
    parents : sequence of sequence of int
        The parents of each node.
    fixed_arcs : collection of (parent, child)
        Arcs of the DAG whose direction is background knowledge.

    Returns
    -------
    set of (parent, child)
        The arcs of all equivalent graphs, so a reversible arc is there in both directions.
    """
    order = sort_topologically(parents)
    rank = {v: index for index, v in enumerate(order)}
    compelled: dict[int, set[int]] = {}
    arcs: set[Arc] = set()
    for v in order:
        node_parents = compelled[v] = set(parents[v])
        if node_parents:
            last = max(node_parents, key=rank.__getitem__)
            if compelled[last] <= node_parents <= {last, *parents[last]}:
                compelled[v] = compelled[last]
        arcs |= {(u, v) for u in node_parents}
        arcs |= {(v, u) for u in node_parents - compelled[v]}
    if fixed_arcs:
        _apply_meek_rules(arcs, fixed_arcs)
    return arcs


def _apply_meek_rules(arcs: set[Arc], fixed_arcs: Iterable[Arc]) -> None:
    """Orient `fixed_arcs` in `arcs`, and then every edge that Meek's (1995) four rules compel."""
    parents = defaultdict[int, set[int]](set)
    adjacent = defaultdict[int, set[int]](set)
    for u, v in fixed_arcs:
        arcs.discard((v, u))
    for u, v in arcs:
        adjacent[u].add(v)
        adjacent[v].add(u)
        if (v, u) not in arcs:
            parents[v].add(u)

    def is_undirected(u: int, v: int) -> bool:
        return (u, v) in arcs and (v, u) in arcs

    def is_compelled(u: int, v: int) -> bool:
        shared = parents[v] & adjacent[u]
        undirected = [w for w in shared if is_undirected(u, w)]
        return (
            not parents[u] <= adjacent[v]  # the reverse would make a new v-structure
            or any(u in parents[w] for w in shared)  # or a cycle
            or any(b not in adjacent[a] for a, b in combinations(undirected, 2))  # or imply either
            or any((parents[w] & adjacent[u]) - adjacent[v] for w in shared)
        )

    pending = set(adjacent)
    while pending:
        edges = ((a, b) for a in pending for b in adjacent[a] if is_undirected(a, b))
        candidates = {arc for a, b in edges for arc in ((a, b), (b, a))}
        oriented = [(u, v) for u, v in candidates if is_compelled(u, v)]
        for u, v in oriented:
            arcs.remove((v, u))
            parents[v].add(u)
        # A new arc affects only the edges at one of its ends, or at a neighbour of both.
        pending = {w for u, v in oriented for w in (u, v, *(adjacent[u] & adjacent[v]))}
