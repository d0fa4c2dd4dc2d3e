"""Exact queries for every row of a frame, where each row has its own missing values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.jit import divide_threshold
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.parallel import get_thread_count, limit_threads, map_parallel
from bayeskit._runtime.progress import track_progress
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.decomposition import GROUPED_LINK_ROWS, MAX_SHARED_LINKS
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.missing_components import MissingComponents
from bayeskit.inference.noisy_elimination import ExactEngine, NoisyElimination
from bayeskit.inference.observations import (
    Observations,
    factorize_rows,
)
from bayeskit.inference.query_plan import QueryPlan, QuerySignature
from bayeskit.inference.soft_rows import compute_soft_log_joints, to_observed_states
from bayeskit.inference.variable_elimination import PLANNING_COST, VariableElimination

_PARTITION_COST = 20_000_000  # operations
_MAX_PARTITIONS = 16
_MIN_COST_TO_SORT = 5_000  # operations for each row
_MAX_SORT_KEYS = 20
_LOW_COST_PER_VARIABLE = 500  # operations
_MAX_CHEAP_LOOP_COUNT = 50  # independent loops of links, up to which a shared plan is cheap
_PLANNING_COST_PER_LINK = 10 * PLANNING_COST  # of a shared plan, whose order is searched longer
_CONDITIONING_SPEEDUP = 30  # of a query by `CutsetConditioning` over one that needs a plan
_SAMPLE_ROW_COUNT = 8
_MAX_COMPONENT_STATES, _MAX_MEAN_ROW_STATES = 1 << 14, 128  # beyond which a plan is faster


def compute_row_log_probabilities(
    engine: ExactEngine, variables: IntArray, rows: IntArray
) -> FloatArray:
    """Return log P(row) for rows of the states of `variables`. Few missing values need no plan."""
    model = engine.model
    has_all_tables = len(variables) == len(model.names) and not model.distributions
    if not has_all_tables:
        log_probabilities, incomplete = np.empty(len(rows)), np.arange(len(rows))
    else:
        log_probabilities = model.families.sum_row_values(rows, model.log_entries)
        if rows.min(initial=0) > UNOBSERVED:
            return log_probabilities
        incomplete = np.flatnonzero(rows.min(axis=1) == UNOBSERVED)
    observations = Observations.from_rows(variables, rows[incomplete])
    logs = _enumerate_missing_values(model, observations.rows) if has_all_tables else None
    if logs is None:
        logs = compute_log_joints(engine, observations, ())[:, 0]
    log_probabilities[incomplete] = logs[observations.codes]
    return log_probabilities


def _enumerate_missing_values(model: IndexedNetwork, rows: IntArray) -> FloatArray | None:
    """Return each log P(row), or None if the components of missing values are too large."""
    components = MissingComponents(model.families, rows, _MAX_COMPONENT_STATES)
    if components.count_joint_states().mean() > _MAX_MEAN_ROW_STATES:
        return None
    return components.find_map_states(model.entries)[1]


def compute_log_joints(
    engine: ExactEngine,
    observations: Observations,
    kept: tuple[int, ...],
    *,
    proportional: bool = False,
) -> FloatArray:
    """Return log P(kept, row) for each distinct row; with `proportional`, up to a row constant."""
    variables, rows, _ = observations
    log_joints = np.empty((len(rows), engine.model.sizes[list(kept)].prod()))
    signature = QuerySignature(frozenset(), frozenset(), kept, proportional=proportional)
    if isinstance(engine, VariableElimination):
        shared_engine = engine
    elif tabular_engine := _select_tabular_engine(engine, variables, rows, signature):
        shared_engine = tabular_engine
    else:
        no_likelihoods = [Evidence({}, {})] * len(rows)
        return compute_soft_log_joints(engine, variables, rows, no_likelihoods, kept)

    def run_partition(plan: QueryPlan, row_indices: IntArray) -> None:
        states = rows[row_indices]
        log_joints[row_indices] = shared_engine.compute_log_results(plan, variables, states)

    for plan, row_indices in assign_query_plans(shared_engine, variables, rows, signature):
        partitions = partition_rows(plan, row_indices, variables, rows)
        results = map_row_partitions(run_partition, plan, partitions)
        list(track_progress(results, len(partitions), "Answering"))
    return log_joints


def _select_tabular_engine(
    engine: NoisyElimination, variables: IntArray, rows: IntArray, signature: QuerySignature
) -> VariableElimination | None:
    """Return a decomposition with one plan for all `rows`, unless separate queries cost less.

    A shared plan cannot absorb negative findings, since they differ between rows.
    """
    model, observed = engine.model, set(variables[(rows != UNOBSERVED).all(axis=0)].tolist())
    causes = {v: {*model.parents[v]} - observed for v in model.distributions}
    if (link_count := sum(map(len, causes.values()))) > MAX_SHARED_LINKS:
        return None
    best_engine, best_cost = None, 3 * PLANNING_COST * len(model.names)
    loop_count = link_count - len(causes) - len(set[int]().union(*causes.values()))  # a lower bound
    has_many_loops = loop_count > _MAX_CHEAP_LOOP_COUNT
    if has_many_loops and not _needs_row_plans(engine, variables, rows, signature):
        best_cost //= _CONDITIONING_SPEEDUP
        recorded = variables[(rows != UNOBSERVED).any(axis=0)].tolist()
        planned_link_count = sum(len(causes.get(v, ())) for v in recorded)
        if len(rows) * best_cost < _PLANNING_COST_PER_LINK * planned_link_count:
            return None
    for max_link_rows in (GROUPED_LINK_ROWS, 1):
        with suppress(TooLarge):
            candidate = engine.get_tabular_engine(max_link_rows)
            cost = build_shared_plan(candidate, variables, rows, signature).cost
            if cost < best_cost:
                best_engine, best_cost = candidate, cost
        if best_cost < _LOW_COST_PER_VARIABLE * len(model.names):
            break
    return best_engine


def _needs_row_plans(
    engine: NoisyElimination, variables: IntArray, rows: IntArray, signature: QuerySignature
) -> bool:
    """Return whether any of some evenly spaced `rows` would need a plan if queried separately."""
    sample = rows[:: 1 + len(rows) // _SAMPLE_ROW_COUNT]
    queries = (Evidence(to_observed_states(variables, row), {}) for row in sample)
    with divide_threshold(len(rows)):
        return any(engine.compute_unplanned_log_joint(signature.kept, e) is None for e in queries)


def partition_rows(
    plan: QueryPlan, row_indices: IntArray, variables: IntArray, rows: IntArray
) -> list[IntArray]:
    """Split `row_indices` into partitions that depend on the job and not on the thread count.

    For a costly plan the rows are sorted first, so that consecutive rows can share steps.
    """
    if plan.cost > _MIN_COST_TO_SORT and plan.variables_by_update_cost:
        key_variables = plan.variables_by_update_cost[:_MAX_SORT_KEYS]
        key_columns = [variables.tolist().index(variable) for variable in reversed(key_variables)]
        row_indices = row_indices[np.lexsort(rows[np.ix_(row_indices, key_columns)].T)]
    partition_count = 1 + len(row_indices) * plan.cost // _PARTITION_COST
    return np.array_split(row_indices, min(partition_count, len(row_indices), _MAX_PARTITIONS))


def map_row_partitions[R](
    function: Callable[[QueryPlan, IntArray], R], plan: QueryPlan, partitions: list[IntArray]
) -> Iterator[R]:
    """Call `function` on each partition, on as many threads as have memory for a pool."""
    max_pool_count = int(get_memory_limit() / 8 / plan.pool_size)
    operation_count = sum(map(len, partitions)) * plan.cost
    with limit_threads(max(1, min(get_thread_count(), max_pool_count))):
        yield from map_parallel(partial(function, plan), partitions, cell_count=operation_count)


def build_shared_plan(
    engine: VariableElimination,
    variables: IntArray,
    rows: IntArray,
    signature: QuerySignature,
    uses: int = 0,
) -> QueryPlan:
    """Return one plan for all `rows`, with their evidence variables filled into `signature`.

    By default `uses` is the row count rounded up to a power of 10, so that batches share plans.
    """
    is_missing = rows == UNOBSERVED
    observed = frozenset(variables[~is_missing.any(axis=0)].tolist())
    weighted = frozenset(variables[~is_missing.all(axis=0)].tolist()) - observed
    signature = signature._replace(observed=observed, weighted=weighted)
    return engine.get_plan(signature, uses or 10 ** len(str(len(rows))))


def assign_query_plans(
    engine: VariableElimination, variables: IntArray, rows: IntArray, signature: QuerySignature
) -> Iterator[tuple[QueryPlan, IntArray]]:
    """Yield plans with the indices of their rows.

    A pattern of missing values gets a dedicated plan if its rows would cost more in the shared
    plan than planning does.
    """
    if not len(rows):
        return
    patterns, _ = factorize_rows(rows == UNOBSERVED)
    try:
        shared_cost: float = build_shared_plan(engine, variables, rows, signature).cost
    except TooLarge:
        shared_cost = np.inf
    counts = np.bincount(patterns)
    is_dedicated = counts * shared_cost > 3 * PLANNING_COST * len(engine.model.names)
    order, ends = np.argsort(patterns, kind="stable"), np.cumsum(counts)
    dedicated_patterns = np.flatnonzero(is_dedicated)
    for pattern in dedicated_patterns:
        row_indices = order[ends[pattern] - counts[pattern] : ends[pattern]]
        with divide_threshold(len(dedicated_patterns)):
            plan = build_shared_plan(engine, variables, rows[row_indices], signature)
        yield plan, row_indices
    remaining = np.flatnonzero(~is_dedicated[patterns])
    if len(remaining):
        yield build_shared_plan(engine, variables, rows, signature), remaining
