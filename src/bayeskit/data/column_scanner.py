"""Collect the distinct values of a chunk's columns, and apply the rules of `column_types`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError
from bayeskit.data.column_types import ColumnTypeConflictError, ObservedValues
from bayeskit.data.distinct_values import (
    find_distinct_labels,
    find_distinct_numbers,
    normalize_number,
)
from bayeskit.data.identifiers import MAX_IDENTIFIER_STATES, has_identifier_name
from bayeskit.data.integer_ranges import EXACT_INTEGER_LIMIT
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_warnings import warn_of_case_variants
from bayeskit.data.table import Table
from bayeskit.data.temporal_columns import AmbiguousDateError, TemporalFormat, is_mostly_temporal
from bayeskit.data.training_data import count_row_copies
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT
from bayeskit.io.labels import FactorizedColumn, Label
from bayeskit.io.states import sort_labels

_MIN_BULK_TEMPORAL_ROWS = 10_000


def are_declared_states(states: Sequence[Label], observed_count: int | None) -> bool:
    """Return whether a column's strings stay states, whatever rows follow.

    Inference keeps an `observed_count` only for strings that may yet get another type.
    """
    return observed_count is None and str in map(type, states[-1:])


class ColumnScanner:
    """Builds the schema of some earlier rows and one more chunk.

    `schema`, `observed_counts` and `earlier_row_count` describe the earlier rows, as in
    `SchemaInferenceState`, and are not modified. `last` means that no rows follow `table`.
    """

    def __init__(
        self,
        schema: Schema,
        observed_counts: dict[int, int],
        earlier_row_count: int,
        table: Table,
        weights: FloatArray | None,
        overrides: ColumnTypeOverrides,
        *,
        last: bool,
    ) -> None:
        self.observed_counts = dict(observed_counts)
        self._earlier = replace(schema, options=table.options) if table.options else schema
        self._get_earlier_states = schema.get_state_index
        self._earlier_row_count = earlier_row_count
        self._table, self._overrides, self._last = table, overrides, last
        self._row_copies = count_row_copies(weights)
        self._types: Array = schema.column_types.copy()
        self._states = dict(schema.states)
        self._temporal = dict(schema.temporal)

    def scan_columns(self, *, allow_early_stop: bool) -> Schema:
        """Scan every column whose type is undecided, and return the new schema."""
        table = self._table
        self._scan_temporal_columns()
        is_integer_label = self._scan_named_identifiers()
        has_labels = ~table.holds_numbers | is_integer_label
        has_states = self._types <= ColumnType.INTEGER_CATEGORICAL

        label_columns = (has_states & has_labels).nonzero()[0].tolist()
        number_columns = (has_states & ~has_labels).nonzero()[0]
        label_columns += self._scan_numbers(number_columns, allow_early_stop=allow_early_stop)
        factorized = table.map_factorized_columns(table.factorize_column, label_columns)
        for column, labels in zip(label_columns, factorized, strict=True):
            self._scan_labels(column, labels, is_integer_label=is_integer_label[column])
        return replace(
            self._earlier, column_types=self._types, states=self._states, temporal=self._temporal
        )

    def _scan_temporal_columns(self) -> None:
        """Find the format of each numeric column of dates or durations.

        A long column that converts in bulk is detected here too, which avoids factorizing it.
        """
        is_long = self._table.n_rows > _MIN_BULK_TEMPORAL_ROWS
        candidates = ~self._table.holds_numbers & ~self._overrides.categorical
        for column in np.flatnonzero(candidates).tolist():
            if self._types[column] in (ColumnType.NUMERIC, ColumnType.BINNED):
                if not self._earlier_row_count or column in self._temporal:
                    self._update_temporal_format(column)
            elif is_long and self._is_unobserved(column):
                self._detect_bulk_timestamps(column)

    def _update_temporal_format(self, column: int) -> None:
        try:
            parsed = self._table.parse_temporal(column)
        except AmbiguousDateError as error:
            raise ColumnTypeConflictError(str(error), column, None) from None
        self._set_temporal_format(column, parsed.format if parsed else None)

    def _detect_bulk_timestamps(self, column: int) -> None:
        if (parsed := self._table.parse_temporal(column, bulk_only=True)) is None:
            return
        distinct_count = len(np.unique(parsed.seconds[:_MIN_BULK_TEMPORAL_ROWS]))
        if distinct_count > LOW_CARDINALITY_LIMIT + 1:  # NaN may be one of them
            self._set_column_type(column, ColumnType.NUMERIC)
            self._temporal[column] = parsed.format

    def _scan_named_identifiers(self) -> BoolArray:
        """Return a mask of the integer columns, such as `store_id`, whose values are labels."""
        is_integer_label = np.zeros(len(self._types), bool)
        if isinstance(names := self._earlier.names, range):
            return is_integer_label
        for column in self._overrides.find_unspecified_columns(self._table).tolist():
            had_labels = column in self.observed_counts
            if (had_labels or self._is_unobserved(column)) and has_identifier_name(names, column):
                values = np.unique(self._table.read_floats(column))
                is_integer_label[column] = had_labels or not (values > np.floor(values)).any()
                if is_integer_label[column] and np.isfinite(values).sum() > MAX_IDENTIFIER_STATES:
                    self._set_column_type(column, ColumnType.IDENTIFIER)
        return is_integer_label

    def _scan_numbers(self, columns: IntArray, *, allow_early_stop: bool) -> list[int]:
        """Scan columns of numbers, and return those whose values floats may have rounded."""
        if self._table.source.has_boolean_numbers:
            self._types[columns] = ColumnType.CATEGORICAL
        if allow_early_stop and self._earlier_row_count:
            # A number may match two undecided strings, such as 2 and 2.0.
            columns = columns[
                [j in self.observed_counts or not self._states.get(j) for j in columns.tolist()]
            ]
        if not len(columns):
            return []
        distinct = find_distinct_numbers(
            self._table,
            columns,
            self._types[columns] == ColumnType.INTEGER_CATEGORICAL,
            self._overrides.max_integer_states,
            allow_early_stop=allow_early_stop,
        )
        retained_types = self._types[[*distinct]]
        self._types[columns] = ColumnType.NUMERIC
        self._types[[*distinct]] = retained_types
        for column in [j for j in self._states if self._types[j] == ColumnType.NUMERIC]:
            del self._states[column]

        inexact_columns = []
        for column, values in distinct.items():
            if values and not -EXACT_INTEGER_LIMIT < values[0] <= values[-1] < EXACT_INTEGER_LIMIT:  # type: ignore[operator]
                inexact_columns.append(column)
            elif column not in self._states:
                self._states[column] = tuple(values)
            else:
                self._add_values(
                    column, self._get_earlier_states(column).find_unknown_labels(values)
                )
        return inexact_columns

    def _scan_labels(
        self, column: int, labels: FactorizedColumn, *, is_integer_label: bool
    ) -> None:
        known, name = self._get_earlier_states(column), self._earlier.names[column]
        distinct = find_distinct_labels(labels, known, name, has_all_rows=self._table.rows is None)
        value_types = set(map(type, distinct))
        may_have_duplicates = known.values or len(value_types) > 1
        new_values = known.find_unknown_labels(distinct) if may_have_duplicates else distinct
        if float in value_types:
            new_values = [*map(normalize_number, new_values)]

        are_labels = str in value_types or bool(distinct and is_integer_label)
        if labels.is_declared or are_labels or bool in value_types:
            self._types[column] = ColumnType.CATEGORICAL
        if labels.is_declared:
            self._states[column] = (*known.values, *new_values)
            self._temporal.pop(column, None)
        else:
            is_declared = self._earlier_row_count and are_declared_states(
                known.values, self.observed_counts.get(column)
            )
            if are_labels and not (is_declared or self._overrides.categorical[column]):
                count = _count_observed_rows(labels, distinct, self._row_copies)
                self.observed_counts[column] = self.observed_counts.get(column, 0) + count
            self._add_values(column, new_values)
        if new_values and str in value_types and column in self._states:
            warn_of_case_variants(name, self._states[column], new_values)

    def _add_values(self, column: int, new_values: list[Label]) -> None:
        """Add values to a column's states, or retype it if they can no longer be states."""
        values = [*self._states.get(column, ()), *new_values]
        observed = ObservedValues(
            self._resolve_date_order(column, values),
            column,
            values,
            self.observed_counts.get(column),
            self._earlier_row_count + self._table.n_rows,
        )
        locate = partial(self._table.locate_label, column, values)
        new_type, temporal_format = observed.infer_type(
            self._types[column], self._overrides, locate, last=self._last
        )
        self._set_temporal_format(column, temporal_format)
        if new_type is not None:
            self._set_column_type(column, new_type)
        elif new_values or column not in self._states:
            self._states[column] = sort_labels(values)

    def _resolve_date_order(self, column: int, values: list[Label]) -> Schema:
        """Return the earlier schema, with the date format of the whole column for a row subset."""
        schema, is_row_subset = self._earlier, self._table.rows is not None
        if is_row_subset and column not in schema.temporal and is_mostly_temporal(values):
            with suppress(InputError):
                if parsed := self._table.parse_temporal(column):
                    return replace(schema, temporal={column: parsed.format})
        return schema

    def _is_unobserved(self, column: int) -> bool:
        is_undecided = self._types[column] == ColumnType.INTEGER_CATEGORICAL
        return is_undecided and not self._states.get(column)

    def _set_column_type(self, column: int, column_type: int) -> None:
        self._types[column] = column_type
        self._states.pop(column, None)
        self.observed_counts.pop(column, None)

    def _set_temporal_format(self, column: int, temporal_format: TemporalFormat | None) -> None:
        if temporal_format:
            self._temporal[column] = temporal_format
        else:
            self._temporal.pop(column, None)


def _count_observed_rows(
    labels: FactorizedColumn, distinct: list[Label], row_copies: FloatArray | None
) -> int:
    if len(distinct) == len(labels.values) and row_copies is None:
        return len(labels.codes)
    is_observed_value = np.fromiter(map(set(distinct).__contains__, labels.values), bool)
    is_observed = is_observed_value[labels.codes]
    if row_copies is None:
        return int(np.count_nonzero(is_observed))
    return int(row_copies[is_observed].sum())
