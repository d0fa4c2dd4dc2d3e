"""A configured search for a graph, and the dispatch to its algorithm."""

import math
import time
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayeskit._runtime.cancellation import raise_if_cancelled
from bayeskit._runtime.exceptions import InputError, TooLarge, emit_warning
from bayeskit._runtime.hyperparameters import validate_choice
from bayeskit._runtime.jit import divide_threshold
from bayeskit.distributions.conditional_tables import FamilyLayout, get_max_fitted_cells
from bayeskit.networks.encoding.dataset import DiscreteDataset
from bayeskit.networks.encoding.hybrid_dataset import HybridDataset, check_discrete_parents
from bayeskit.networks.structure_learning.chow_liu import TREE_PAIR_BYTES, find_chow_liu_tree
from bayeskit.networks.structure_learning.constraints import StructureConstraints, check_pair_memory
from bayeskit.networks.structure_learning.exact_search import (
    check_subset_memory,
    find_optimal_graph,
)
from bayeskit.networks.structure_learning.hill_climbing import run_hill_climbing
from bayeskit.networks.structure_learning.hybrid_scores import (
    HybridScorer,
    create_scorer,
    warn_of_bge_scales,
)
from bayeskit.networks.structure_learning.order_search import search_orders
from bayeskit.networks.structure_learning.scores import (
    MAX_TABLE_CELLS,
    Scorer,
    to_parent_lists,
    validate_sample_size,
    validate_score,
)

SEARCH_METHODS = ("auto", "hc", "tabu", "tree", "exact")
_TABU_LENGTH = 30
_SMALL_GRAPH_VARIABLES = 5
_MAX_EXACT_VARIABLES, _MAX_EXACT_ROW_VISITS = 10, 2**25  # up to which "auto" is exact
_MAX_HYBRID_AUTO_VARIABLES, _MAX_HYBRID_EXACT_VARIABLES = 8, 16


@dataclass(frozen=True)
class StructureSearch:
    """The validated options of a search, which may run on several datasets."""

    method: str
    score: str
    sample_size: float
    constraints: StructureConstraints
    deadline: float = math.inf
    """A value of `time.monotonic`."""
    max_table_cells: int = MAX_TABLE_CELLS

    @classmethod
    def from_arguments(
        cls,
        dataset: DiscreteDataset,
        score: str = "bic",
        search: str = "auto",
        required: Any = (),
        forbidden: Any = (),
        max_parents: int | None = None,
        sample_size: float = 1.0,
    ) -> StructureSearch:
        """Validate the arguments of `learn_network`, and the memory that the search needs."""
        validate_choice("search", search, SEARCH_METHODS)
        score, sample_size = validate_score(score, dataset), validate_sample_size(sample_size)
        is_unlimited = max_parents is None and search != "tree"
        if score == "bge" and isinstance(dataset, HybridDataset):
            warn_of_bge_scales(dataset)
        elif is_unlimited and len(dataset.continuous) > dataset.n_rows:
            emit_warning(
                t"with fewer rows than continuous variables, score={score!r} finds many arcs by "
                t"chance: pass max_parents, or score='bge'"
            )
        if search == "tree":
            check_pair_memory(len(dataset.names), TREE_PAIR_BYTES)
        constraints = StructureConstraints.from_arcs(
            dataset.names, required, forbidden, max_parents, dataset.column_names
        )
        constraints.allowed[np.ix_(dataset.discrete, dataset.continuous)] = False
        if any(constraints.required):
            check_discrete_parents(dataset, to_parent_lists(constraints.required))
            dataset.build_family_layout(to_parent_lists(constraints.required))
        if search == "exact":
            check_subset_memory(dataset.sizes, is_k2=score == "k2")
            if dataset.continuous and len(dataset.names) > _MAX_HYBRID_EXACT_VARIABLES:
                raise TooLarge(
                    t"search='exact' takes at most {_MAX_HYBRID_EXACT_VARIABLES} variables if some "
                    t"are continuous, not {len(dataset.names):,}. Use another search"
                )
        return cls(search, score, sample_size, constraints)

    def replace_deadline(self, deadline: float) -> StructureSearch:
        """Return this search with another `deadline`."""
        return replace(self, deadline=deadline)

    def is_expired(self) -> bool:
        """Return whether the deadline has passed."""
        raise_if_cancelled()  # a search may run on cached scores, without a kernel call
        return time.monotonic() > self.deadline

    def run(
        self, dataset: DiscreteDataset, random: np.random.Generator, start: list[int] | None = None
    ) -> list[int]:
        """Return each variable's parents as a bitset, from complete rows and an optional `start`.

        If the graph's tables are too large to fit, the search repeats with a lower limit on each.
        """
        max_table_cells = self.max_table_cells
        while True:
            # The number of kernel calls grows with that of the variables.
            with divide_threshold(len(dataset.names) // _SMALL_GRAPH_VARIABLES):
                graph = self._find_graph(dataset, random, start, max_table_cells)
            shapes = FamilyLayout(dataset.sizes, to_parent_lists(graph)).shapes
            cell_counts = [*map(math.prod, shapes)]
            if sum(cell_counts) <= get_max_fitted_cells() or max_table_cells == 0:
                return graph
            start, max_table_cells = None, min(max_table_cells, max(cell_counts)) // 2

    def _find_graph(
        self,
        dataset: DiscreteDataset,
        random: np.random.Generator,
        start: list[int] | None,
        max_table_cells: int,
    ) -> list[int]:
        constraints, is_expired = self.constraints, self.is_expired
        if self.method == "tree":
            scorer = create_scorer(dataset, "loglik", max_table_cells=max_table_cells)
            return find_chow_liu_tree(scorer, constraints)
        scorer = create_scorer(dataset, self.score, self.sample_size, max_table_cells)
        if self.method == "exact" or (self.method == "auto" and _is_exact_faster(dataset, scorer)):
            return find_optimal_graph(scorer, constraints, is_expired)

        start = constraints.required if start is None else start
        tabu_length = 0 if self.method == "hc" else _TABU_LENGTH
        optima = []
        if (
            self.method == "auto"
            and isinstance(scorer, HybridScorer)
            and (proposal := scorer.propose_graph(constraints, is_expired, random))
        ):
            graph = run_hill_climbing(scorer, constraints, proposal, is_expired)
            if not any(parents & scorer.discrete_bitset for parents in graph):
                return graph  # the proposal's search has covered the orders
            optima.append(graph)
        optima.append(run_hill_climbing(scorer, constraints, start, is_expired, tabu_length))
        local_optimum = max(optima, key=scorer.score_graph) if len(optima) > 1 else optima[0]
        if self.method != "auto":
            return local_optimum
        reordered = search_orders(scorer, constraints, local_optimum, is_expired, random)
        refined = run_hill_climbing(scorer, constraints, reordered, is_expired, tabu_length)
        gain = scorer.score_graph(refined) - scorer.score_graph(local_optimum)
        return refined if gain > scorer.tolerance else local_optimum


def compute_deadline(time_limit: Any) -> float:
    """Return the value of `time.monotonic` in `time_limit` seconds; inf if that is None."""
    if time_limit is None:
        return math.inf
    if not (isinstance(time_limit, Real) and float(time_limit) > 0):
        raise InputError(t"time_limit must be None or a number of seconds, not {time_limit!r}")
    return time.monotonic() + float(time_limit)


def warn_of_time_limit(time_limit: float | None) -> None:
    """Emit the warning that a search reached its `time_limit`."""
    emit_warning(t"the search stopped at its limit of {time_limit:g} s, with the best graph so far")


def _is_exact_faster(dataset: DiscreteDataset, scorer: Scorer) -> bool:
    """Return whether scoring every subset of the variables is faster than a heuristic search."""
    if dataset.continuous:
        return scorer.n_variables <= _MAX_HYBRID_AUTO_VARIABLES
    if scorer.n_variables > _MAX_EXACT_VARIABLES:
        return False
    row_count = max(scorer.total_weight, len(dataset.rows))
    return row_count * (1 << scorer.n_variables) <= _MAX_EXACT_ROW_VISITS
