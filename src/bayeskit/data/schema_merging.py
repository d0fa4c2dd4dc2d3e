"""Merge the inference states of partitions of a table that were scanned separately."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.messages import localize_text
from bayeskit.data.column_types import ColumnTypeConflictError, ObservedValues, promote_types
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.row_counters import IntegerRuns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import convert_labels_to_floats
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT
from bayeskit.io.labels import Label
from bayeskit.io.states import sort_labels


def merge_inference_states(
    states: Sequence[SchemaInferenceState], overrides: ColumnTypeOverrides, *, last: bool = False
) -> SchemaInferenceState:
    """Return the state of consecutive partitions. `last` means that no rows follow.

    Raises `ColumnTypeConflictError` if a partition has discarded values that the merged type needs.
    """
    total, *others = states
    for later in others:
        total = _merge_pair(total, later, overrides, last=False)
    if last:
        empty = SchemaInferenceState(replace(total.schema, states={}, cuts={}))
        total = _merge_pair(total, empty, overrides, last=True)
    return total


def merge_model_states(
    states: Sequence[SchemaInferenceState], overrides: ColumnTypeOverrides
) -> SchemaInferenceState:
    """Return the state of the rows of separately fitted models, with its row counters."""
    names, parts = states[0].schema.names, [state.integer_runs for state in states]
    if all(parts):
        runs = IntegerRuns.from_parts([*filter(None, parts)], names)
        counters = runs.find_counters(names)
    else:  # a saved model lacks its runs, so any long partition decides
        long_states = [state for state in states if state.n_rows > LOW_CARDINALITY_LIMIT]
        runs, counters = None, {j: n for state in long_states for j, n in state.counters.items()}
    columns = _find_unmergeable_identifiers(states, runs, counters)
    types = dict.fromkeys(columns, ColumnType.IDENTIFIER)
    states = [replace(state, schema=state.schema.with_column_types(types)) for state in states]
    return replace(merge_inference_states(states, overrides), counters=counters, integer_runs=runs)


def _find_unmergeable_identifiers(
    states: Sequence[SchemaInferenceState], runs: IntegerRuns | None, counters: dict[int, int]
) -> set[int]:
    """Return the columns that number the rows, and whose statistics cannot be summed.

    Either a partition has discarded them as an identifier's, or the partitions' cuts differ.
    """
    schemas, columns = [state.schema for state in states], set()
    is_long = sum(state.n_rows for state in states) > LOW_CARDINALITY_LIMIT
    consecutive = runs.find_consecutive_columns() if runs else []
    for j in {*counters, *consecutive}:
        cuts = {tuple(schema.cuts[j]) if j in schema.cuts else None for schema in schemas}
        is_discarded = any(schema.column_types[j] == ColumnType.IDENTIFIER for schema in schemas)
        if is_discarded or (is_long and j in counters and len(cuts) > 1):
            columns.add(j)
    return columns


def _merge_pair(
    first: SchemaInferenceState,
    second: SchemaInferenceState,
    overrides: ColumnTypeOverrides,
    *,
    last: bool,
) -> SchemaInferenceState:
    promoted = _promote_schemas(first, second, overrides)
    total = first.merge_row_counts(second, promoted)
    column_types, temporal = promoted.column_types.copy(), dict(promoted.temporal)
    states = {}
    for column in np.flatnonzero(column_types <= ColumnType.INTEGER_CATEGORICAL).tolist():
        values = _merge_states(first.schema, second.schema, column)
        observed = ObservedValues(
            promoted, column, values, total.observed_counts.get(column), total.n_rows
        )
        locate = partial(_locate_column, promoted.names[column])
        new_type, temporal_format = observed.infer_type(
            column_types[column], overrides, locate, last=last
        )
        if temporal_format:
            temporal[column] = temporal_format
        else:
            temporal.pop(column, None)
        if new_type is None:
            states[column] = values
        else:
            column_types[column] = new_type

    schema = first.schema.replace_fields(
        column_types=column_types,
        states=states,
        cuts=promoted.cuts,
        temporal=temporal,
        options=promoted.options,
    )
    observed_counts = {j: count for j, count in total.observed_counts.items() if j in states}
    return replace(total, schema=schema, observed_counts=observed_counts)


def _promote_schemas(
    first_state: SchemaInferenceState,
    second_state: SchemaInferenceState,
    overrides: ColumnTypeOverrides,
) -> Schema:
    """Return the merged types, cuts, formats and read options, in a schema without states."""
    first, second = first_state.schema, second_state.schema
    column_types = promote_types(first.column_types, second.column_types)
    promoted = Schema(
        first.names,
        column_types,
        temporal=_merge_temporal_formats(first, second, overrides),
        options=first.options or second.options,
    )
    differs = first.column_types != second.column_types
    for j in np.flatnonzero(differs & (column_types > ColumnType.INTEGER_CATEGORICAL)).tolist():
        is_first_narrower = first.column_types[j] < second.column_types[j]
        _check_convertible(first_state if is_first_narrower else second_state, promoted, j)
    for j in first.cuts.keys() & second.cuts.keys():
        if not np.array_equal(first.cuts[j], second.cuts[j]):
            raise InputError(
                t"column {format_value(first.names[j])} has different cuts in different parts of "
                t"the data. Fit every part with cuts=model.cuts_"
            )
    return promoted.with_cuts({**first.cuts, **second.cuts})


def _check_convertible(state: SchemaInferenceState, promoted: Schema, column: int) -> None:
    """Raise unless what `state` retains of a column can be converted to its promoted type."""
    old_type, new_type = state.schema.column_types[column], promoted.column_types[column]
    values = state.schema.states.get(column, ())
    common_type: int | None = None
    if old_type > ColumnType.INTEGER_CATEGORICAL:
        is_convertible = False
        common_type = ColumnType.TEXT if old_type > ColumnType.NUMERIC else None
    elif new_type == ColumnType.IDENTIFIER:
        is_convertible = not values or column in state.find_possible_identifiers()
    elif new_type == ColumnType.TEXT or old_type == ColumnType.INTEGER_CATEGORICAL or not values:
        is_convertible = True
    elif column in state.observed_counts:
        is_convertible = _are_numbers(promoted, column, values)
    else:
        is_convertible, common_type = False, ColumnType.CATEGORICAL
    if not is_convertible:
        raise ColumnTypeConflictError.from_partitions(promoted.names[column], column, common_type)


def _are_numbers(schema: Schema, column: int, labels: Sequence[Label]) -> bool:
    try:
        if column in schema.temporal:
            return bool(len(schema.convert_labels(column, labels)))
        numbers = convert_labels_to_floats(labels, required=False, decimal=schema.options.decimal)
        return numbers is not None
    except InputError:
        return False


def _merge_temporal_formats(
    first: Schema, second: Schema, overrides: ColumnTypeOverrides
) -> dict[int, TemporalFormat]:
    merged = {}
    for j in sorted(first.temporal.keys() | second.temporal.keys()):
        formats = [schema.temporal[j] for schema in (first, second) if j in schema.temporal]
        date_orders = {temporal_format.day_first for temporal_format in formats} - {None}
        has_plain_numbers = not overrides.numeric[j] and any(
            j not in schema.temporal
            and schema.column_types[j] in (ColumnType.NUMERIC, ColumnType.BINNED)
            for schema in (first, second)
        )
        if has_plain_numbers or len(date_orders) > 1 or formats[0].type != formats[-1].type:
            raise ColumnTypeConflictError.from_partitions(first.names[j], j, None)
        merged[j] = TemporalFormat(formats[0].type, next(iter(date_orders), None))
    return merged


def _merge_states(first: Schema, second: Schema, column: int) -> tuple[Label, ...]:
    """Return the union of a column's states, sorted unless either schema declares an order."""
    first_states, second_states = first.states.get(column, ()), second.states.get(column, ())
    if not second_states or first_states == second_states:
        return first_states
    if not (new_states := first.get_state_index(column).find_unknown_labels(second_states)):
        return first_states
    if first_states == sort_labels(first_states) and second_states == sort_labels(second_states):
        return sort_labels([*first_states, *new_states])
    return (*first_states, *new_states)


def _locate_column(name: Label, _value_index: int) -> str:
    return localize_text(t"column {format_value(name)}")
