"""The running state of schema inference, which does not depend on how rows are chunked."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.column_scanner import ColumnScanner, are_declared_states
from bayeskit.data.column_types import (
    ObservedValues,
    find_sparse_ordinal_columns,
    get_initial_types,
)
from bayeskit.data.row_counters import IntegerRuns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import Table
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT


@dataclass(frozen=True, eq=False)
class SchemaInferenceState:
    """A provisional schema of the rows so far, and the counts that `resolve_schema` needs.

    The provisional schema keeps a column's values as states for as long as it could be categorical.
    """

    schema: Schema
    n_rows: int = 0
    effective_rows: float = 0.0
    """The sum of the weights, in which a weight below 1 counts as 1."""
    counters: dict[int, int] = field(default_factory=dict)
    """The next expected value of each column that has counted the rows so far."""
    observed_counts: dict[int, int] = field(default_factory=dict)
    """The non-missing row count of each label column that may become text or an identifier."""
    integer_runs: IntegerRuns | None = None
    """What `counters` is derived from. None without rows, or if a saved model lacks it."""

    @classmethod
    def from_names(cls, names: ColumnNames, overrides: ColumnTypeOverrides) -> SchemaInferenceState:
        """Create the state of no rows."""
        column_types = get_initial_types(names, overrides)
        return cls(Schema(names, column_types, text_options=overrides.text_options))

    def add_rows(
        self,
        table: Table,
        weights: FloatArray | None,
        overrides: ColumnTypeOverrides,
        *,
        last: bool,
        allow_early_stop: bool = False,
    ) -> SchemaInferenceState:
        """Return the state after the rows of `table`, which is aligned with the schema.

        `last` means that no rows follow. With `allow_early_stop`, a column of numbers may be judged
        by its first rows or by earlier chunks, so the encoder may then find an unseen value.
        """
        table = self.schema.apply_read_options(table)
        scanner = ColumnScanner(
            self.schema, self.observed_counts, self.n_rows, table, weights, overrides, last=last
        )
        schema = scanner.scan_columns(allow_early_stop=allow_early_stop)
        if self.n_rows and schema.has_same_encoding(self.schema):
            schema = self.schema  # keeps its cached lookups
        runs = IntegerRuns.from_table(table, overrides.find_unspecified_columns(table))
        effective_rows = table.n_rows if weights is None else float(np.maximum(weights, 1).sum())
        state = SchemaInferenceState(
            schema,
            self.n_rows + table.n_rows,
            self.effective_rows + effective_rows,
            observed_counts=scanner.observed_counts,
        )
        return state.with_integer_runs(runs, self)

    def with_integer_runs(
        self, runs: IntegerRuns, earlier: SchemaInferenceState | None
    ) -> SchemaInferenceState:
        """Return this state with its `counters`, given the `runs` of the rows after `earlier`."""
        names = self.schema.names
        if earlier and earlier.n_rows:
            if earlier.integer_runs is None:
                return replace(self, counters=runs.find_counters(names, earlier.counters))
            runs = earlier.integer_runs.merge_statistics(runs)
        return replace(self, counters=runs.find_counters(names), integer_runs=runs)

    def merge_row_counts(self, later: SchemaInferenceState, schema: Schema) -> SchemaInferenceState:
        """Return a state with `schema` and the summed counts of this state and a later one.

        It has no `counters` or `integer_runs`, which the caller determines from all partitions.
        """
        declared = self._find_declared_columns() | later._find_declared_columns()
        observed_counts = Counter(self.observed_counts) + Counter(later.observed_counts)
        return SchemaInferenceState(
            schema,
            self.n_rows + later.n_rows,
            self.effective_rows + later.effective_rows,
            observed_counts={j: count for j, count in observed_counts.items() if j not in declared},
        )

    def find_possible_identifiers(self) -> list[int]:
        """Return the label columns that would be identifiers if no rows followed."""
        return [j for j in self.observed_counts if self._get_observed_values(j).are_identifiers()]

    def resolve_schema(
        self, observed_fractions: FloatArray, overrides: ColumnTypeOverrides
    ) -> Schema:
        """Return the final schema, by the rules that depend on all the rows so far.

        `observed_fractions` is the non-missing fraction of the weight in each discrete column.
        """
        schema, new_types = self.schema, {}
        for column in self.observed_counts:
            observed = self._get_observed_values(column)
            if integers := observed.parse_integer_states(overrides):
                schema = schema.with_column_types({column: ColumnType.INTEGER_CATEGORICAL})
                schema = replace(schema, states={**schema.states, column: integers})
            elif label_type := observed.infer_label_type(overrides):
                new_types[column] = label_type
        observed_rows = observed_fractions * self.effective_rows
        sparse_columns = find_sparse_ordinal_columns(schema, observed_rows)
        new_types |= dict.fromkeys(sparse_columns.tolist(), ColumnType.NUMERIC)
        if self.n_rows > LOW_CARDINALITY_LIMIT:
            new_types |= dict.fromkeys(self.counters, ColumnType.IDENTIFIER)
        return schema.with_column_types(new_types)

    def _get_observed_values(self, column: int) -> ObservedValues:
        states = self.schema.states[column]
        return ObservedValues(
            self.schema, column, states, self.observed_counts[column], self.n_rows
        )

    def _find_declared_columns(self) -> set[int]:
        """Return the string columns that a data type or an override makes categorical."""
        return {
            j
            for j, states in self.schema.states.items()
            if are_declared_states(states, self.observed_counts.get(j))
        }
