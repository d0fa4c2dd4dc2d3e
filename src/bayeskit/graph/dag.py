"""Directed acyclic graphs, with nodes numbered from 0 and given by their parents."""

from collections.abc import Collection, Container, Iterable, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

type Parents = Sequence[Sequence[int]]


def list_parents(arcs: Iterable[Sequence[int]], node_count: int) -> list[list[int]]:
    """Return each node's parents, from (parent, child) pairs."""
    parents: list[list[int]] = [[] for _ in range(node_count)]
    for parent, child in arcs:
        parents[child].append(parent)
    return parents


def list_arcs(parents: Parents) -> list[tuple[int, int]]:
    """Return the (parent, child) pairs."""
    return [(parent, child) for child in range(len(parents)) for parent in parents[child]]


def list_children(parents: Parents) -> list[list[int]]:
    """Return each node's children, in ascending order."""
    return list_parents(((child, parent) for parent, child in list_arcs(parents)), len(parents))


def sort_topologically(parents: Parents) -> list[int]:
    """Return the nodes with parents first, omitting those on or below a cycle."""
    sorter = _create_sorter(parents)
    with suppress(CycleError):
        sorter.prepare()
    order: list[int] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return order


def find_cycle(parents: Parents) -> list[int]:
    """Return the nodes of a cycle in arc order with the lowest last, or [] if there is none."""
    try:
        _create_sorter(parents).prepare()
    except CycleError as error:
        cycle = error.args[1][:-1]
        end = cycle.index(min(cycle)) + 1
        return cycle[end:] + cycle[:end]
    return []


def _create_sorter(parents: Parents) -> TopologicalSorter[int]:
    # Adding all nodes before any arc makes ties go to the lower node.
    sorter = TopologicalSorter(dict.fromkeys(range(len(parents)), ()))
    for child, child_parents in enumerate(parents):
        sorter.add(child, *child_parents)
    return sorter


def find_reachable(
    adjacency: Sequence[Iterable[int]], nodes: Iterable[int], excluded: Container[int] = ()
) -> set[int]:
    """Return `nodes` and all nodes reachable from them: their ancestors, given the parents.

    The nodes in `excluded` count as removed from the graph.
    """
    reached = {node for node in nodes if node not in excluded}
    stack = list(reached)
    while stack:
        for neighbour in adjacency[stack.pop()]:
            if neighbour not in reached and neighbour not in excluded:
                reached.add(neighbour)
                stack.append(neighbour)
    return reached


def find_moral_neighbours(parents: Parents, nodes: Iterable[int]) -> list[set[int]]:
    """Return each node's neighbours in the graph whose cliques are the families of `nodes`."""
    neighbours: list[set[int]] = [set() for _ in parents]
    for node in nodes:
        family = {node, *parents[node]}
        for member in family:
            neighbours[member] |= family - {member}
    return neighbours


def is_d_separated(
    parents: Parents,
    children: Parents,
    first: Collection[int],
    second: Collection[int],
    given: Collection[int],
) -> bool:
    """Return whether `given` d-separates `first` from `second`, by Bayes-ball (Shachter, 1998)."""
    observed = set(given)
    targets = set(second) - observed
    from_child = [node for node in first if node not in observed]
    from_parent: list[int] = []
    parents_visited, children_visited = set(), set()
    while from_child or from_parent:
        is_from_child = bool(from_child)
        node = from_child.pop() if is_from_child else from_parent.pop()
        if node in targets:
            return False
        is_observed = node in observed
        continues_to_parents = not is_observed if is_from_child else is_observed
        if continues_to_parents and node not in parents_visited:
            parents_visited.add(node)
            from_child += parents[node]
        if not is_observed and node not in children_visited:
            children_visited.add(node)
            from_parent += children[node]
    return True
