"""The ancestors of some variables, searched only as far back as membership tests require."""

from collections.abc import Iterable, Sequence
from heapq import heapify_max, heappop_max, heappush_max
from typing import Any

from bayeskit.graph.dag import Parents


class AncestorSet:
    """`variables` and their ancestors. A test of one stage of a process skips the earlier stages.

    In `ranks`, each variable must exceed its parents.
    """

    def __init__(self, parents: Parents, ranks: Sequence[int], variables: Iterable[int]) -> None:
        self._parents, self._ranks = parents, ranks
        self._found = set(variables)
        self._unexpanded = [(ranks[variable], variable) for variable in self._found]
        heapify_max(self._unexpanded)

    def __contains__(self, variable: Any) -> bool:
        found, heap, ranks = self._found, self._unexpanded, self._ranks
        while variable not in found and heap and heap[0][0] > ranks[variable]:
            for parent in self._parents[heappop_max(heap)[1]]:
                if parent not in found:
                    found.add(parent)
                    heappush_max(heap, (ranks[parent], parent))
        return variable in found
