"""EM for a network with noisy variables, whose effects are hidden even in complete rows.

The E step is that of the network's decomposition. The expected counts of each link then divide
among the effects that it combines, and the M step normalises those like any table's counts.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit.distributions.conditional_tables import DirichletPrior, NetworkFit
from bayeskit.distributions.noisy import combine_effects
from bayeskit.inference.decomposition import (
    GROUPED_LINK_ROWS,
    MAX_SHARED_LINKS,
    decompose_whole_network,
)
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.observations import expand_to_all_variables
from bayeskit.networks.encoding.dataset import Dataset, DiscreteVariables, NetworkStatistics
from bayeskit.networks.parameter_learning.estimation import FittedNetwork
from bayeskit.networks.parameter_learning.expectation import (
    ExpectationStep,
    create_expectation_step,
)
from bayeskit.networks.parameter_learning.expert_prior import apply_expert_zeros
from bayeskit.stats.em import EM

_LOW_COST = 1e7  # operations of one E step, below which no other decomposition is tried


class _DecomposedExpectation:
    """The E step of `network`, through the decomposition that `max_link_rows` selects."""

    def __init__(
        self, network: IndexedNetwork, dataset: Dataset, weight: float, max_link_rows: int
    ) -> None:
        tabular = decompose_whole_network(network, max_link_rows)
        add_auxiliaries = partial(
            expand_to_all_variables,
            variables=range(len(network.names)),
            variable_count=len(tabular.names),
        )
        dataset = dataset.transform_rows(DiscreteVariables.from_network(tabular), add_auxiliaries)
        self._step = create_expectation_step(tabular, dataset, weight)
        self.cost = self._step.cost if isinstance(self._step, ExpectationStep) else math.inf
        self._batches = _group_links(network, tabular)
        self._cell_count = len(tabular.entries)
        is_table = np.array([v not in network.distributions for v in range(len(network.names))])
        self._table_cells, self._copied_cells = (
            np.flatnonzero(is_table.repeat(np.diff(each.starts[: len(is_table) + 1])))
            for each in (network, tabular)
        )

    def __call__(self, entries: FloatArray) -> tuple[FloatArray, float]:
        """Return the expected counts, laid out as `entries`, and the log-likelihood."""
        tables, counts = np.empty(self._cell_count), np.zeros_like(entries)
        tables[self._copied_cells] = entries[self._table_cells]
        all_stages = [batch.combine_stages(entries) for batch in self._batches]
        for batch, stages in zip(self._batches, all_stages, strict=True):
            tables[batch.table_cells] = stages[-1]
        table_counts, log_likelihood = self._step(tables)
        counts[self._table_cells] = table_counts[self._copied_cells]
        for batch, stages in zip(self._batches, all_stages, strict=True):
            batch.store_effect_counts(entries, stages, table_counts[batch.table_cells], counts)
        return counts, log_likelihood


class _LinkBatch(NamedTuple):
    """Links of one shape. Each array of indices has the shape (links, rows, levels)."""

    table_cells: IntArray
    """The links' tables, in the entries of the decomposition."""
    leak_cells: IntArray
    """The leak of first links, in the noisy network's entries. Later links have no row here."""
    effect_cells: list[IntArray]
    """The effects of each cause in turn, in the same entries."""

    def combine_stages(self, entries: FloatArray) -> list[FloatArray]:
        """Return the links' tables before any cause, and after each one."""
        link_count, has_leak, level_count = self.leak_cells.shape
        identity = np.tile(np.eye(level_count), (link_count, 1, 1))
        stages = [entries[self.leak_cells] if has_leak else identity]
        for cells in self.effect_cells:
            combined = combine_effects(stages[-1], [entries[cells][:, None]])
            stages.append(combined.reshape(link_count, -1, level_count))
        return stages

    def store_effect_counts(
        self, entries: FloatArray, stages: list[FloatArray], counts: FloatArray, output: FloatArray
    ) -> None:
        """Divide the `counts` of the links' tables among their effects, and write to `output`."""
        for index, cells in reversed([*enumerate(self.effect_cells)]):
            counts, output[cells] = _split_counts(
                counts, stages[index + 1], stages[index], entries[cells]
            )
        if self.leak_cells.size:
            output[self.leak_cells] = counts


def run_noisy_em(
    network: IndexedNetwork,
    dataset: Dataset,
    statistics: NetworkStatistics,
    prior: DirichletPrior,
    em: EM,
    initialize: Callable[[], FloatArray],
    base_counts: FloatArray | float = 0.0,
) -> FittedNetwork:
    """Fit the tables and the active effects of `network`, from those that `initialize` returns.

    `statistics` are those of `dataset`, and `base_counts` are added at each step.
    """
    weight = float(statistics.total_weight)
    expectation = _DecomposedExpectation(network, dataset, weight, GROUPED_LINK_ROWS)
    link_count = sum(len(network.parents[v]) for v in network.distributions)
    if expectation.cost > _LOW_COST and link_count <= MAX_SHARED_LINKS:
        ungrouped = _DecomposedExpectation(network, dataset, weight, 1)
        expectation = min(expectation, ungrouped, key=lambda step: step.cost)
    families, is_free = network.families, mark_free_cells(network)

    def restore_inactive_rows(entries: FloatArray) -> FloatArray:
        return np.where(is_free, entries, network.entries)

    def compute_expectation(entries: FloatArray) -> tuple[FloatArray, float]:
        counts, objective = expectation(entries)
        free_entries = np.where(is_free, entries, 1)
        objective += families.compute_log_prior(free_entries, prior)
        objective += float(xlogy(base_counts, free_entries).sum())
        return counts + base_counts, objective

    def create_start() -> FloatArray:
        entries = restore_inactive_rows(initialize())
        return apply_expert_zeros(entries, families, prior, compute_expectation)

    best = em.run(
        create_start,
        compute_expectation,
        lambda counts: restore_inactive_rows(families.estimate_probabilities(counts, prior)),
        weight,
    )
    incomplete = frozenset(np.flatnonzero(statistics.is_incomplete).tolist())
    fit = NetworkFit(best.statistics, prior, tuple(best.history), best.converged, True, incomplete)
    return FittedNetwork(network.replace_entries(best.parameters), fit)


def count_tables(network: IndexedNetwork, dataset: Dataset) -> NetworkStatistics:
    """Return the statistics of `dataset`, with counts of zero for the effects of `network`."""
    parents = [
        () if v in network.distributions else family for v, family in enumerate(network.parents)
    ]
    families = dataset.build_family_layout(parents)
    statistics = dataset.compute_statistics(families)
    blocks = families.split_tables(statistics.counts)
    for v in network.distributions:
        blocks[v] = np.zeros_like(network.tables[v])
    return statistics._replace(counts=np.concatenate([block.ravel() for block in blocks]))


def mark_free_cells(network: IndexedNetwork) -> BoolArray:
    """Return whether each of the entries is a parameter, and not in an inactive row of effects."""
    is_free = np.ones(len(network.entries), bool)
    for v, distribution in network.distributions.items():
        is_active = distribution.find_active_rows(network.get_family_states(v))
        is_free[network.starts[v] : network.starts[v + 1]] = is_active.repeat(network.sizes[v])
    return is_free


def _group_links(network: IndexedNetwork, tabular: IndexedNetwork) -> list[_LinkBatch]:
    """Group by shape the links that replace the noisy variables of `network` in `tabular`."""
    indexed, table_cells = _index_entries(network), _index_entries(tabular).tables
    links_by_shape = defaultdict(list)
    for variable in network.distributions:
        parents, effects, leak = indexed.get_noisy_family(variable)
        effects_by_cause = dict(zip(parents, effects, strict=True))
        link, cells = variable, table_cells[variable][..., network.get_levels(variable)]
        while True:
            causes = [v for v in tabular.parents[link] if v in effects_by_cause]
            is_first = len(causes) == len(tabular.parents[link])
            arrays = [cells.reshape(-1, len(leak)), leak[None][: int(is_first)]]
            arrays += map(effects_by_cause.__getitem__, causes)
            links_by_shape[tuple(array.shape for array in arrays)].append(arrays)
            if is_first:
                break
            link = tabular.parents[link][0]
            cells = table_cells[link]
    stacks = ([*map(np.stack, zip(*links, strict=True))] for links in links_by_shape.values())
    return [_LinkBatch(tables, leaks, effects) for tables, leaks, *effects in stacks]


def _index_entries(network: IndexedNetwork) -> IndexedNetwork:
    """Return `network` with each entry replaced by its index, which its views then select."""
    indices: Array = np.arange(len(network.entries))
    return replace(network, entries=indices)


def _split_counts(
    counts: FloatArray, combined: FloatArray, base: FloatArray, effect: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Divide the `counts` of max(`base`, `effect`), whose table is `combined`, between the two."""
    ratios = np.divide(counts, combined, out=np.zeros_like(combined), where=combined > 0)
    ratios = ratios.reshape(*base.shape[:2], *effect.shape[1:])
    base, effect = base[:, :, None], effect[:, None]
    upper = np.triu(np.ones((effect.shape[-1],) * 2), 1)  # x @ upper.T sums the greater levels
    base_counts = base * (ratios * effect.cumsum(axis=-1) + (ratios * effect) @ upper.T)
    effect_counts = effect * (ratios * base.cumsum(axis=-1) + (ratios * base) @ upper.T)
    return base_counts.sum(axis=2), effect_counts.sum(axis=1)
