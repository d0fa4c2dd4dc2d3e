"""The change in a row's log-likelihood when one cell is replaced, from the terms that read it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.parallel import BLOCK_CELLS
from bayeskit.classifiers.ensemble.explanation import EnsembleLikelihood
from bayeskit.classifiers.kdb_tables import KDBTables
from bayeskit.classifiers.network_tables import NetworkTables
from bayeskit.data.sparse_counts import SparseCounts
from bayeskit.distributions.averaged_tables import AveragedTables
from bayeskit.distributions.bernoulli import Bernoulli
from bayeskit.distributions.complement_multinomial import ComplementMultinomial
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.factorization import normalize_factors
from bayeskit.distributions.likelihoods import sum_factors
from bayeskit.distributions.multinomial import Multinomial
from bayeskit.distributions.multivariate_gaussian import MultivariateGaussian
from bayeskit.distributions.multivariate_normal import MultivariateNormal
from bayeskit.distributions.tree_tables import TreeTables
from bayeskit.evaluation.ensemble_changes import EnsembleChanges
from bayeskit.evaluation.replacement import ReplaceableRows
from bayeskit.graph.spanning_tree import NO_PARENT
from bayeskit.inference.hybrid.model import GaussianFamily, HybridNetwork
from bayeskit.stats.smoothing import compute_log, estimate_conditionals, estimate_lidstone

type ChangeFunction = Callable[[int, IntArray, IntArray], FloatArray | None]
"""Takes an index in a distribution's `columns`, rows and their donors. Returns (classes, draws).

A change is NaN, or the result is None, where the whole row must be rescored.
"""

_MAX_MEMORY_FRACTION = 1 / 4  # of the limit, for an array with an entry for each cell and class
_MIN_ENSEMBLE_COLUMNS = 10  # with fewer, most tables and trees read any one column


@singledispatch
def create_change_function(
    distribution: ConditionalDistribution, data: ReplaceableRows, class_count: int
) -> ChangeFunction:
    """Bind a distribution to some rows. This default suits a product over single cells."""

    def compute_changes(index: int, rows: IntArray, donors: IntArray) -> FloatArray | None:
        if (
            terms := distribution.score_column(data.batch, np.arange(data.row_count), index)
        ) is None:
            return None
        return terms.T.take(donors, axis=1) - terms.T.take(rows, axis=1)

    return compute_changes


@create_change_function.register(Multinomial | Bernoulli | ComplementMultinomial)
def _bind_counts(
    distribution: ConditionalDistribution, data: ReplaceableRows, class_count: int
) -> ChangeFunction:
    """Score each count in a row that has no other, since the scores add over columns."""

    def compute_changes(index: int, rows: IntArray, donors: IntArray) -> FloatArray:
        values = data.read_cells(index)[np.append(rows, donors)]
        offsets, columns = np.arange(len(values) + 1), np.full(len(values), index)
        counts = SparseCounts.from_arrays(offsets, columns, values)
        no_states = np.empty((len(values), 0), np.uint32)
        batch = data.batch._replace(state_indices=no_states, sparse_counts=counts)
        terms = sum_factors(distribution.factors, batch, class_count)
        return (terms[len(rows) :] - terms[: len(rows)]).T

    return compute_changes


@create_change_function.register
def _bind_joint_density(
    distribution: MultivariateGaussian, data: ReplaceableRows, class_count: int
) -> ChangeFunction:
    """If z-score j of a complete row moves by δ, log p changes by −δ·(Pz)_j − δ²·P_jj / 2."""
    if _is_too_large(class_count * data.batch.numbers.size):
        return lambda *_: None
    [density] = normalize_factors(distribution.factors)
    assert isinstance(density, MultivariateNormal)
    scales, precisions = density.scales, density.precisions
    all_products = np.empty((class_count, *data.batch.numbers.T.shape))
    for c, matrix in enumerate(np.broadcast_to(precisions, (class_count, *precisions.shape[1:]))):
        all_products[c] = matrix @ ((data.batch.numbers - density.means[c]) * scales[c]).T

    def compute_changes(index: int, rows: IntArray, donors: IntArray) -> FloatArray:
        products = all_products[:, index].take(rows, axis=1)
        numbers = data.read_cells(int(distribution.columns[index]))
        steps = scales[:, index, None] * (numbers[donors] - numbers[rows])
        return -steps * (products + steps * precisions[:, index, index, None] / 2)

    return compute_changes


@create_change_function.register
def _bind_ensemble(
    likelihood: EnsembleLikelihood, data: ReplaceableRows, class_count: int
) -> ChangeFunction:
    ensemble, columns = likelihood.ensemble, likelihood.columns.tolist()
    float_count = EnsembleChanges.count_floats(ensemble, data.row_count)
    if len(columns) < _MIN_ENSEMBLE_COLUMNS or _is_too_large(float_count):
        return lambda *_: None
    changes = EnsembleChanges(ensemble, data.batch)
    return lambda index, rows, donors: changes.compute_changes(columns[index], rows, donors)


def _is_too_large(float_count: int) -> bool:
    return 8 * float_count > _MAX_MEMORY_FRACTION * get_memory_limit()


# Products of families


class _Family(NamedTuple):
    """The factor of one variable given its parents."""

    columns: Sequence[int]
    """The schema's index of each variable other than the class."""
    score: Callable[[list[Array]], FloatArray]
    """Takes the cells of `columns`, and returns logs that broadcast to (classes, rows)."""


def _bind_families(
    distribution: ConditionalDistribution,
    data: ReplaceableRows,
    class_count: int,
    families: Iterable[_Family],
) -> ChangeFunction:
    families_by_column = defaultdict(list)
    for family in families:
        for column in family.columns:
            families_by_column[column].append(family)

    def compute_changes(index: int, rows: IntArray, donors: IntArray) -> FloatArray:
        column, changes = int(distribution.columns[index]), np.zeros((class_count, len(rows)))
        for columns, score in families_by_column[column]:
            cells = [data.read_cells(each)[rows] for each in columns]
            changes -= score(cells)
            cells[columns.index(column)] = data.read_cells(column)[donors]
            changes += score(cells)
        return changes

    return compute_changes


def _score_table(logs: FloatArray, is_leaf: bool, states: list[Array]) -> FloatArray:
    """Look up `logs`, of shape (classes or 1, parents' states..., child's states).

    A missing leaf sums to 1. Any other missing value joins several families, so it gives NaN.
    """
    shape = logs.shape[1:]
    cells = np.ravel_multi_index(states, shape, mode="clip")
    scores = logs.reshape(len(logs), -1).take(cells, axis=1)
    for variable_states, size in zip(states, shape, strict=True):
        scores[:, np.flatnonzero(variable_states == size)] = np.nan
    if is_leaf:
        scores[:, np.flatnonzero(states[-1] == shape[-1])] = 0
    return scores


@create_change_function.register
def _bind_tree(tree: TreeTables, data: ReplaceableRows, class_count: int) -> ChangeFunction:
    families, parents = [], tree.parent_indices
    for child, table in enumerate(tree.probabilities.values()):
        scope = [child] if parents[child] == NO_PARENT else [parents[child], child]
        score = partial(_score_table, compute_log(table), child not in parents)
        families.append(_Family(tree.columns[scope].tolist(), score))
    return _bind_families(tree, data, class_count, families)


@create_change_function.register
def _bind_kdb(tables: KDBTables, data: ReplaceableRows, class_count: int) -> ChangeFunction:
    families = (
        _Family(
            tables.columns[[child, *tables.get_parent_indices(child)]].tolist(),
            tables.create_family_scorer(child),
        )
        for child in range(len(tables.columns))
    )
    return _bind_families(tables, data, class_count, families)


@create_change_function.register
def _bind_network(tables: NetworkTables, data: ReplaceableRows, class_count: int) -> ChangeFunction:
    model, families = tables.network.model, []
    all_parents = {parent for parents in tables.parent_indices for parent in parents}
    for child, parents in enumerate(tables.parent_indices):
        scope = [*parents, child]
        variables = [variable for variable in scope if variable]  # variable 0 is the class
        score: Callable[[list[Array]], FloatArray]
        if isinstance(model, HybridNetwork) and child in model.gaussians:
            sizes = model.discrete.sizes
            score = partial(_score_regression, model.families[child], sizes, variables)
        else:
            logs = compute_log(model.discrete.tables[child])
            logs = np.moveaxis(logs, scope.index(0), 0).copy() if 0 in scope else logs[None]
            score = partial(_score_table, logs, child > 0 and child not in all_parents)
        families.append(_Family([int(tables.columns[v - 1]) for v in variables], score))
    return _bind_families(tables, data, class_count, families)


def _score_regression(
    family: GaussianFamily, sizes: IntArray, variables: list[int], cells: list[Array]
) -> FloatArray:
    """Return the log density of the last of `variables`, or NaN if any of them is missing."""
    values = {0: np.arange(sizes[0])[:, None], **dict(zip(variables, cells, strict=True))}
    states = {v: values[v].clip(max=sizes[v] - 1) for v in family.discrete_parents}
    means, slopes, deviations = family.select_parameters(states)
    for position, parent in enumerate(family.continuous_parents):
        means = means + slopes[..., position] * values[parent]
    logs: FloatArray = -np.log(deviations) - ((cells[-1] - means) / deviations) ** 2 / 2
    for parent in family.discrete_parents:
        logs = np.where(values[parent] == sizes[parent], np.nan, logs)
    return logs


# AODE


@create_change_function.register
def _bind_average(
    tables: AveragedTables, data: ReplaceableRows, class_count: int
) -> ChangeFunction:
    if _is_too_large(class_count * data.batch.state_indices.size):
        return lambda *_: None
    return _AveragedMembers(tables, data, class_count).compute_changes


class _AveragedMembers:
    """A replaced cell changes its own member of the mean, and one factor of each other member."""

    def __init__(self, tables: AveragedTables, data: ReplaceableRows, class_count: int) -> None:
        self.tables, self.data, self.state_indices = tables, data, data.batch.state_indices
        self.parent_logs = compute_log(tables.is_supported * tables.joint_probabilities)
        self.member_counts = np.count_nonzero(tables.is_supported[self.state_indices], axis=1)
        self.chunk_size = 1 + BLOCK_CELLS // (class_count * len(tables.columns))
        logs, rows = np.empty((class_count, *self.state_indices.shape)), np.arange(data.row_count)
        for index in range(len(tables.columns)):
            member_logs, _ = self._estimate_tables(index)
            for start in range(0, len(rows), self.chunk_size):
                chunk = rows[start : start + self.chunk_size]
                cells = self._locate_cells(index, chunk, chunk)
                logs[:, chunk, index] = member_logs.take(cells, axis=1).sum(axis=2)
        self.log_scales = logs.max(axis=2)
        with np.errstate(invalid="ignore"):  # a row may have no member
            logs -= self.log_scales[..., None]
        self.members = np.exp(logs, out=logs)
        self.totals = self.members.sum(axis=2)

    def compute_changes(self, index: int, rows: IntArray, donors: IntArray) -> FloatArray:
        member_logs, child_table = self._estimate_tables(index)
        totals = np.empty((len(self.totals), len(rows)))
        for start in range(0, len(rows), self.chunk_size):
            chunk = slice(start, start + self.chunk_size)
            own, donated = (
                self._locate_cells(index, rows[chunk], s[chunk]) for s in (rows, donors)
            )
            members = self.members.take(rows[chunk], axis=1)
            members *= child_table.take(donated, axis=1)
            members /= child_table.take(own, axis=1)
            logs = member_logs.take(donated, axis=1).sum(axis=2)
            members[..., index] = np.exp(logs - self.log_scales[:, rows[chunk]])
            totals[:, chunk] = members.sum(axis=2)
        is_supported = self.tables.is_supported[self.state_indices[:, index]]
        old_counts = self.member_counts[rows]
        new_counts = old_counts - is_supported[rows] + is_supported[donors]
        changes: FloatArray = np.log(totals / new_counts * old_counts / self.totals[:, rows])
        return changes

    def _estimate_tables(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return log P(u | c, x) and P(x | c, u), as (classes, states x × encoded states u).

        Here x is a state of the column at `index`. Where u is too, the first is log P(c, x).
        """
        alpha, offsets = self.tables.naive_tables.alpha, self.tables.schema.offsets
        start, stop = offsets[index : index + 2]
        counts = self.tables.pair_counts.get_column_counts(index)
        other_offsets = compute_offsets(np.delete(np.diff(offsets), index))
        own_columns = [start] * (stop - start)
        member_logs = compute_log(estimate_conditionals(counts, other_offsets, alpha))
        member_logs = np.insert(member_logs, own_columns, 0, axis=2)
        member_logs[..., start:stop] = self.parent_logs[:, start:stop, None]
        totals = counts[:, :-1].sum(axis=1, keepdims=True)
        child_table = estimate_lidstone(counts, totals, stop - start - 1, alpha)
        child_table[:, -1] = 1
        child_table = np.insert(child_table, own_columns, 1, axis=2)
        return member_logs.reshape(len(counts), -1), child_table.reshape(len(counts), -1)

    def _locate_cells(self, index: int, rows: IntArray, donors: IntArray) -> IntArray:
        """Return (rows, columns) indices into those tables, where x is each donor's state."""
        states = self.data.read_cells(int(self.tables.columns[index]))[donors].astype(np.intp)
        return self.tables.schema.encoded_state_count * states[:, None] + self.state_indices[rows]
