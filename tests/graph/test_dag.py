import pytest

from bayeskit.graph.dag import find_cycle, find_reachable, sort_topologically


def test_topological_order_is_breadth_first_from_lowest_root():
    # Seeded samples depend on this order.
    assert sort_topologically([[4], [3], [0, 1], [], []]) == [3, 4, 1, 0, 2]


def test_reachable_nodes_omit_paths_through_excluded_nodes():
    children = [[1, 2], [3], [4], [], [], [3]]
    assert find_reachable(children, [0, 5], excluded={1, 5}) == {0, 2, 4}


def test_topological_order_omits_nodes_on_or_below_cycle():
    assert sort_topologically([[], [0, 2], [1], [2], [0]]) == [0, 4]


@pytest.mark.parametrize(
    ("parents", "expected"),
    [([[], [0]], []), ([[0]], [0]), ([[], [0, 3], [1], [2]], [2, 3, 1])],
)
def test_finds_cycle_in_arc_order(parents, expected):
    assert find_cycle(parents) == expected
