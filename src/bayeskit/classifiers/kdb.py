"""The k-dependence Bayesian classifier. Sahami (1996)."""

from collections.abc import Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_list
from bayeskit._runtime.hyperparameters import (
    is_same_parameter,
    validate_integer,
    validate_non_negative,
)
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit.classifiers.generative import FittedState
from bayeskit.classifiers.kdb_statistics import FamilyTables
from bayeskit.classifiers.kdb_tables import KDBTables
from bayeskit.classifiers.semi_naive import SemiNaiveClassifier, find_discrete_position
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.stats.family_counts import (
    KEY_BITS,
    FamilyCounts,
    FamilyKeyLayout,
    count_required_bits,
    extract_state_matrix,
)
from bayeskit.stats.mutual_information import (
    compute_class_information,
    compute_pair_information,
    create_pair_counts,
)
from bayeskit.stats.rescan import rescan_statistic
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import create_text_statistics

_FAMILY_BITS = KEY_BITS - 8  # the rest is reserved for states that later chunks add
_BYTES_PER_CELL = 100  # with its context, while the trees are built


class KDB(SemiNaiveClassifier):
    """Each column depends on the class and on up to k columns that are more relevant to the class.

    The method is Sahami's (1996). A fit reads the rows three times: for the columns' states, their
    dependences and their families. `partial_fit` keeps the parents that its first chunk gave.

    Parameters
    ----------
    k : int
        The maximum number of parents of a column, other than the class. 0 is naive Bayes.
    backoff : float
        If above 0, each table is smoothed towards that with one parent fewer, which counts for this
        many rows: (N_x + backoff · P(x | fewer)) / (N + backoff).
    parents : dict, optional
        ``{column: its parents}``, in place of the search. Other columns have none.
    alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    """

    def __init__(
        self,
        k: int = 2,
        backoff: float = 0.0,
        parents: Any = None,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs)
        self.k = k
        self.backoff = backoff
        self.parents = parents

    def _create_empty_statistics(self, schema: Schema, class_count: int) -> Statistics:
        counts = Statistics(StateCounts(schema, class_count), FamilyTables(schema, class_count))
        return counts | create_text_statistics(schema, class_count)

    def _estimate_tables(self, schema: Schema, statistics: Statistics) -> KDBTables:
        alpha, backoff = float(self.alpha), validate_non_negative("backoff", self.backoff)
        return KDBTables(schema, schema.discrete, statistics[FamilyTables], alpha, backoff)

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Select the parents unless an earlier chunk did, and count the families."""
        validate_integer("k", self.k, 0)
        tables = state.summary.statistics[FamilyTables]
        if previous and len(tables.families):
            self._validate_same_structure(previous)
        else:
            columns = state.schema.discrete.tolist()
            parents = {
                column: [columns[position] for position in positions]
                for column, positions in zip(
                    columns, self._select_parents(state, source), strict=True
                )
            }
            tables.set_scopes([[j, *parents.get(j, ())] for j in tables.schema.discrete.tolist()])
        row_count = state.summary.schema_state.n_rows
        _check_table_memory(tables.families, row_count)
        extract_states = partial(extract_state_matrix, tables.schema)
        create_counts = partial(FamilyCounts, tables.families, extract_states, row_count)
        counts = rescan_statistic(create_counts, tables.schema, source)
        tables.cells = tables.cells.merge_statistics(counts.cells)
        return self._build_fitted_state(state.summary, state.target)

    def _validate_same_structure(self, previous: FittedState) -> None:
        old = previous.settings
        if not is_same_parameter([self.k, self.parents], [old["k"], old["parents"]]):
            raise InputError("k and parents cannot change once rows are counted: call fit again")

    def _select_parents(self, state: FittedState, source: TrainingSource) -> list[list[int]]:
        """Return each discrete column's parents, as positions among them."""
        schema, counts = state.schema, state.statistics[StateCounts]
        if self.parents is not None:
            return _parse_parents(self.parents, schema)
        if not self.k or len(schema.discrete) < 2:
            return [[] for _ in schema.discrete]
        class_count, row_count = len(state.prior), state.summary.schema_state.n_rows
        _check_pair_memory(schema, class_count, row_count)
        create_counts = partial(create_pair_counts, schema, class_count, row_count)
        dependence = compute_pair_information(rescan_statistic(create_counts, schema, source))
        relevance = compute_class_information(counts.state_counts, schema.offsets)
        total_weight = counts.class_counts.sum()
        return select_kdb_parents(
            relevance / total_weight,
            dependence / total_weight,
            self.k,
            count_required_bits(schema.sizes),
            _FAMILY_BITS - int(count_required_bits(class_count)),
        )


def select_kdb_parents(
    relevance: FloatArray, dependence: FloatArray, k: int, bits: IntArray, max_bits: int
) -> list[list[int]]:
    """Return each column's parents, the strongest first.

    Columns enter in order of `relevance`, I(X_j; C). Each takes as parents the k before it of
    highest `dependence`, I(X_i; X_j | C), as long as the `bits` of the family's states sum to at
    most `max_bits`.
    """
    order = [column for column in _sort_descending(relevance) if bits[column]]
    parents: list[list[int]] = [[] for _ in relevance]
    for rank, column in enumerate(order):
        strongest = [order[i] for i in _sort_descending(dependence[column, order[:rank]])[:k]]
        parent_count = np.count_nonzero(bits[column] + bits[strongest].cumsum() <= max_bits)
        parents[column] = strongest[:parent_count]
    return parents


def _sort_descending(information: FloatArray) -> list[int]:
    """Return the indices, the greatest value first. The earlier wins a tie, despite rounding."""
    return list(np.argsort(-information.round(10), kind="stable").tolist())


def _check_pair_memory(schema: Schema, class_count: int, row_count: int) -> None:
    column_count = len(schema.discrete)
    dense_size = 4 * class_count * int(schema.encoded_state_count) ** 2
    size = min(dense_size, 24 * row_count * column_count**2)
    if size > get_memory_limit():
        raise build_memory_error(
            t"counting pairs of {column_count:,} columns",
            size,
            "Use fewer columns, or give parents",
        )


def _check_table_memory(families: FamilyKeyLayout, row_count: int) -> None:
    """Bound the cells and their contexts: each parent adds at most one of each per row."""
    is_used = families.columns >= 0
    state_counts = np.where(is_used, families.sizes[families.columns] + 1.0, 1).cumprod(axis=1)
    size = (
        _BYTES_PER_CELL * np.minimum(families.class_count * state_counts, row_count)[is_used].sum()
    )
    if size > get_memory_limit():
        subject = t"the tables of columns with k = {families.depths.max()}"
        raise build_memory_error(subject, size, "Use a smaller k or fewer columns")


def _parse_parents(parents: Any, schema: Schema) -> list[list[int]]:
    """Validate the `parents` argument, and return it as positions among the discrete columns."""
    if not isinstance(parents, Mapping) or not all(
        np.iterable(names) and not isinstance(names, str) for names in parents.values()
    ):
        raise InputError(t"parents must be a dict from column to list of columns, not {parents!r}")
    find_position = partial(find_discrete_position, schema=schema, parameter="parents")
    graph = {
        find_position(child): list(dict.fromkeys(map(find_position, names)))
        for child, names in parents.items()
        if len(names)
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = [schema.names[column] for column in schema.discrete[error.args[1][1:]]]
        raise InputError(t"parents has a cycle through {format_list(cycle)}") from None
    return [graph.get(position, []) for position in range(len(schema.discrete))]
