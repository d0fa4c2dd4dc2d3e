"""The evidence of many queries in a hybrid network: a table's rows as states and numbers."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.data.number_columns import NumberColumns
from bayeskit.data.table import Table
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.hybrid.evidence import HybridEvidence
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.observations import encode_variable_columns, match_variable_columns
from bayeskit.inference.soft_rows import EvidenceRows, to_observed_states


class HybridRows(NamedTuple):
    """The columns of a table that match variables."""

    variables: IntArray
    """The discrete variable of each column of `states`."""
    states: IntArray
    """int32 with shape (rows, columns), and `UNOBSERVED` for a missing value."""
    numbers: dict[int, FloatArray]
    """The column of each continuous variable, with NaN for a missing value."""
    soft_evidence: list[Evidence]
    """The likelihoods of each row. It is empty if no row has any."""
    complete_variables: frozenset[int] = frozenset()
    """The keys of `numbers` that are known to have no missing value."""

    def take_rows(self, indices: IntArray) -> HybridRows:
        """Return the rows at `indices`."""
        numbers = {variable: column[indices] for variable, column in self.numbers.items()}
        soft_evidence = self.soft_evidence and [self.soft_evidence[i] for i in indices]
        return self._replace(
            states=self.states[indices], numbers=numbers, soft_evidence=soft_evidence
        )

    def get_states(self, row: int) -> dict[int, int]:
        """Return the state of each discrete variable that `row` observes."""
        return to_observed_states(self.variables, self.states[row])

    def get_evidence(self, row: int) -> HybridEvidence:
        """Return the evidence of `row`."""
        discrete = self.soft_evidence[row] if self.soft_evidence else Evidence({}, {})
        values = {v: float(each[row]) for v, each in self.numbers.items() if each[row] == each[row]}
        return HybridEvidence(discrete._replace(hard=self.get_states(row)), values)


def match_hybrid_columns(
    model: HybridNetwork, table: Table, without: int | None = None
) -> tuple[dict[int, int], dict[int, int]]:
    """Return the column index of each discrete variable, and of each continuous one."""
    columns = match_variable_columns(model.discrete, table, without).items()
    return (
        {v: column for v, column in columns if v not in model.gaussians},
        {v: column for v, column in columns if v in model.gaussians},
    )


def apply_date_order(model: HybridNetwork, table: Table, variable: int, column: int) -> Table:
    """Return `table` with the order of day and month that `variable` had in training, if any."""
    day_first = model.discrete.get_day_first(variable)
    if day_first is None or table.holds_numbers[column]:
        return table
    return table.with_formats({column: TemporalFormat("date", day_first)})


def encode_hybrid_rows(
    model: HybridNetwork, rows: EvidenceRows, target: int | None = None
) -> HybridRows:
    """Encode the column of each variable, or those that can change the posterior of `target`."""
    table = rows.table
    discrete, continuous = match_hybrid_columns(model, table, target)
    states: IntArray = np.empty((table.n_rows, 0), np.int32)
    if discrete:
        _, _, states = encode_variable_columns(model.discrete, table, discrete)
    variables = np.fromiter(discrete, np.int64)
    numbers: dict[int, FloatArray] = {}

    def read_columns(variables: set[int]) -> set[int]:
        """Add the columns of `variables` to `numbers`, and return those without a missing value."""
        columns = {v: continuous[v] for v in sorted(variables & continuous.keys())}
        native = {v: column for v, column in columns.items() if table.holds_numbers[column]}
        parts = [(table, native)]  # validated together, on threads
        parts += [
            (apply_date_order(model, table, v, column), {v: column})
            for v, column in columns.items()
            if v not in native
        ]
        complete: set[int] = set()
        for source, part in parts:
            read = NumberColumns.from_table(source, np.fromiter(part.values(), np.int64))
            numbers.update(zip(part, read.values, strict=True))
            complete.update(compress(part, ~read.has_missing_values))
        return complete

    sources = {*continuous}
    if target is not None:
        complete_switches = variables[(states != UNOBSERVED).all(axis=0)].tolist()
        sources = {target, *model.find_informative_variables(complete_switches)}
    complete = _read_relevant_columns(model, sources & model.gaussians.keys(), read_columns)
    return HybridRows(variables, states, numbers, rows.soft_evidence, frozenset(complete))


def _read_relevant_columns(
    model: HybridNetwork, sources: set[int], read_columns: Callable[[set[int]], set[int]]
) -> set[int]:
    """Read every variable that a row's blocks of `sources` may need, and return the complete ones.

    A variable whose column is complete separates its parents from its children in every row.
    """
    frontier, visited, read, complete = sources, sources.copy(), set[int](), set[int]()
    while frontier:
        parents = {u for v in frontier for u in model.families[v].continuous_parents}
        unread = (frontier | parents) - read
        complete |= read_columns(unread)
        read |= unread
        children = {child for v in frontier - complete for child in model.children[v]}
        frontier = (children | (parents - complete)) - visited
        visited |= frontier
    return complete
