"""Structure learning with missing values: structural EM (Friedman, 1997) on sampled completions.

Each round searches the completed rows for a graph, and then resamples the missing values under
that graph. Gibbs sampling does so at any density of arcs. Exact EM gives the final tables.
"""

from dataclasses import replace

import numpy as np

from bayeskit._runtime.exceptions import emit_warning, format_count
from bayeskit._runtime.jit import divide_threshold
from bayeskit._runtime.progress import track_progress
from bayeskit.distributions.conditional_tables import DirichletPrior, FamilyLayout, NetworkFit
from bayeskit.graph.dag import Parents
from bayeskit.networks.encoding.dataset import DiscreteDataset
from bayeskit.networks.encoding.hybrid_dataset import HybridDataset
from bayeskit.networks.parameter_learning.estimation import (
    MAX_EM_STEPS,
    FittedNetwork,
    build_fitted_network,
    build_smoothed_network,
    run_parameter_em,
)
from bayeskit.networks.parameter_learning.expectation import ExpectationStep
from bayeskit.networks.structure_learning.completion import Completion
from bayeskit.networks.structure_learning.hybrid_structural_em import search_hybrid_completions
from bayeskit.networks.structure_learning.pruning import prune_unsupported_arcs
from bayeskit.networks.structure_learning.scores import to_parent_lists
from bayeskit.networks.structure_learning.search import StructureSearch
from bayeskit.stats.em import EM

_ROUND_COUNT, _FULL_SEARCH_INTERVAL = 12, 4
_SWEEPS_PER_ROUND, _FINAL_SWEEPS = 3, 30
_MIN_TABLE_LIMIT, _TABLE_CELLS_PER_ROW = 20_000, 10
_EM_OPERATION_BUDGET, _MIN_EM_STEPS, _EM_TOLERANCE = 2e10, 20, 1e-5


def learn_graph(
    dataset: DiscreteDataset, search: StructureSearch, random: np.random.Generator
) -> Parents:
    """Return the graph that `search` finds, by structural EM if any value is missing."""
    if dataset.is_complete:
        return to_parent_lists(search.run(dataset, random))
    if isinstance(dataset, HybridDataset):
        with divide_threshold(_ROUND_COUNT):
            return search_hybrid_completions(dataset, search, random)
    return _search_completions(Completion(dataset, random), search, random)


def learn_graph_and_tables(
    dataset: DiscreteDataset,
    search: StructureSearch,
    prior: DirichletPrior,
    random: np.random.Generator,
) -> FittedNetwork:
    """Return the graph of `learn_graph`, with its tables estimated under `prior`."""
    if dataset.is_complete:
        families = dataset.build_family_layout(learn_graph(dataset, search, random))
        fit = NetworkFit(families.count_cells(dataset.rows, dataset.weights), prior)
    else:
        completion = Completion(dataset, random)
        families = dataset.build_family_layout(_search_completions(completion, search, random))
        fit = _fit_final_tables(completion, families, search, prior)
    return build_fitted_network(dataset, families, fit, dataset.is_incomplete)


def _fit_final_tables(
    completion: Completion, families: FamilyLayout, search: StructureSearch, prior: DirichletPrior
) -> NetworkFit:
    """Run exact EM from the sampled counts, or sample further if that would be too slow."""
    start = build_smoothed_network(completion.distinct, families, completion.counts)
    if search.is_expired():
        return NetworkFit(completion.counts, prior, converged=False)
    expectation = ExpectationStep(start, completion.distinct)
    max_steps = min(int(_EM_OPERATION_BUDGET / expectation.cost), MAX_EM_STEPS)
    if max_steps < _MIN_EM_STEPS:
        emit_warning(
            "exact EM would be slow on this graph, so its tables come from sampled missing values"
        )
        return NetworkFit(completion.resample_rows(families.parents, _FINAL_SWEEPS), prior)
    em = EM(max_steps, _EM_TOLERANCE)
    fit = run_parameter_em(
        expectation, prior, em, lambda: start.entries, quiet=True, expired=search.is_expired
    )
    if not (fit.converged or search.is_expired()):
        emit_warning(
            t"EM has not converged after {format_count(max_steps, 'step')}. "
            t"Go on with fit_network(network, data, start=network)"
        )
    return fit


def _search_completions(
    completion: Completion, search: StructureSearch, random: np.random.Generator
) -> Parents:
    """Return the graph after rounds of searching and completing.

    Values drawn without an arc are evidence against it, so an arc that the first graph lacks is
    seldom found. That graph therefore comes from the observed cells alone, and by AIC, which errs
    towards too many arcs.
    """
    if completion.has_enumerated_rows:
        # Large weights justify tables of any size, and each round would estimate them many times.
        max_cells = max(_MIN_TABLE_LIMIT, _TABLE_CELLS_PER_ROW * len(completion.distinct.rows))
        search = replace(search, max_table_cells=min(search.max_table_cells, max_cells))
    fast_search = search if search.method == "tree" else replace(search, method="hc")
    full_search_interval = _ROUND_COUNT if search.method == "exact" else _FULL_SEARCH_INTERVAL

    graph = replace(fast_search, score="aic").run(_add_missing_state(completion.observed), random)
    for round_number in track_progress(range(1, _ROUND_COUNT + 1), _ROUND_COUNT, "Structural EM"):
        if search.is_expired():
            break
        completion.resample_rows(to_parent_lists(graph), _SWEEPS_PER_ROUND)
        round_search = fast_search if round_number % full_search_interval else search
        with divide_threshold(_ROUND_COUNT):
            graph = round_search.run(completion.filled, random, graph)
    parents = to_parent_lists(prune_unsupported_arcs(completion, search, graph))
    completion.resample_rows(parents, 1 if search.is_expired() else _SWEEPS_PER_ROUND)
    return parents


def _add_missing_state(dataset: DiscreteDataset) -> DiscreteDataset:
    """Return complete rows, in which "missing" is state 0 of each incomplete variable."""
    sizes = dataset.sizes + dataset.is_incomplete
    states = tuple(tuple(range(size)) for size in sizes.tolist())
    return replace(dataset, states=states, rows=dataset.rows + dataset.is_incomplete)
