"""A schema and its row counts, as the header fields `rows`, `effective_rows` and `columns`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeskit._runtime.exceptions import format_value
from bayeskit.data.row_counters import IntegerRun, IntegerRuns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import SchemaInferenceState
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.data.text_options import DEFAULT_TEXT_OPTIONS, TextOptions
from bayeskit.io.labels import Label
from bayeskit.serialization.archive import check_content
from bayeskit.serialization.json_values import decode_value, encode_value
from bayeskit.serialization.read_options import pack_read_options, unpack_read_options

type _Column = Mapping[str, Any]


def pack_schema_state(state: SchemaInferenceState) -> dict[str, Any]:
    """Return the header fields of a schema, its row counts and its read options."""
    header = {
        "rows": state.n_rows,
        "effective_rows": float(state.effective_rows),
        "columns": [_pack_column(state, index) for index in range(len(state.schema.names))],
    }
    if state.integer_runs is not None:
        header["integer_runs"] = _pack_integer_runs(state.integer_runs, state.schema)
    if state.schema.text_options.changes_tokens:
        header["text_options"] = encode_value(state.schema.text_options)
    return header | pack_read_options(state.schema.options)


def unpack_schema_state(header: Mapping[str, Any]) -> SchemaInferenceState:
    """Validate the fields of `pack_schema_state`, and return the state."""
    columns = header["columns"]
    row_count, effective_row_count = header["rows"], header["effective_rows"]
    schema = _unpack_schema(header)
    next_values = _unpack_column_field(columns, "next", decode_value)
    observed_counts = _unpack_column_field(columns, "filled", decode_value)
    integers = [row_count, *next_values.values(), *observed_counts.values()]
    check_content(
        all(type(value) is int for value in integers)
        and observed_counts.keys() <= schema.states.keys()
        and 0 < row_count <= effective_row_count < np.inf,
        "its counts of rows are invalid",
    )
    runs = _unpack_integer_runs(header) if "integer_runs" in header else None
    return SchemaInferenceState(
        schema, row_count, effective_row_count, next_values, observed_counts, runs
    )


def unpack_labels(encoded: Any) -> tuple[Label, ...]:
    """Decode and validate a list of classes or states."""
    labels = decode_value(encoded)
    check_content(
        isinstance(labels, list)
        and all(isinstance(label, str | int | float) and label == label for label in labels)
        and len(set(labels)) == len(labels),
        "its classes or states are not distinct labels",
    )
    return tuple(labels)


def _pack_column(state: SchemaInferenceState, index: int) -> dict[str, Any]:
    schema = state.schema
    temporal = schema.temporal.get(index)
    fields = {
        "name": schema.names[index],
        "kind": int(schema.column_types[index]),
        "states": list(schema.states[index]) if index in schema.states else None,
        "cuts": schema.cuts[index].tolist() if index in schema.cuts else None,
        "next": state.counters.get(index),
        "filled": state.observed_counts.get(index),
        "temporal": None if temporal is None else [temporal.type, temporal.day_first],
    }
    return {key: encode_value(value) for key, value in fields.items() if value is not None}


def _pack_integer_runs(runs: IntegerRuns, schema: Schema) -> list[dict[str, int]]:
    """Omit an identifier that does not count the rows, since its bounds are two rows' values."""
    return [
        {"column": column} | run._asdict()
        for column, run in runs.runs.items()
        if schema.column_types[column] != ColumnType.IDENTIFIER
        or run.part_count
        or run.is_consecutive(allow_shuffled=True)
    ]


def _unpack_integer_runs(header: Mapping[str, Any]) -> IntegerRuns:
    runs = {}
    for fields in header["integer_runs"]:
        column, run = fields["column"], IntegerRun(*(fields[key] for key in IntegerRun._fields))
        check_content(
            all(isinstance(value, int) for value in (column, *run))
            and 0 <= column < len(header["columns"])
            and -(2**63) <= run.low <= run.high < 2**63
            and 0 <= run.part_count <= run.row_count,
            "its counts of rows are invalid",
        )
        runs[column] = run
    return IntegerRuns(runs)


def _unpack_schema(header: Mapping[str, Any]) -> Schema:
    columns = header["columns"]
    names = [column["name"] for column in columns]
    is_unnamed = names == list(range(len(names)))
    is_named = all(isinstance(name, str) for name in names)
    check_content(names and (is_unnamed or is_named), "its column names are invalid")
    check_content(len(set(names)) == len(names), "two columns have the same name")
    column_types = [column["kind"] for column in columns]
    check_content(
        all(column_type in range(ColumnType.COUNT + 1) for column_type in column_types),
        "a column has an unknown type",
    )
    text_options = decode_value(header.get("text_options")) or DEFAULT_TEXT_OPTIONS
    check_content(isinstance(text_options, TextOptions), "its text_options are invalid")
    schema = Schema(
        range(len(names)) if is_unnamed else names,
        np.array(column_types, np.int8),
        _unpack_column_field(columns, "states", unpack_labels),
        _unpack_column_field(columns, "cuts", lambda cuts: np.array(cuts, np.float64)),
        _unpack_column_field(columns, "temporal", _unpack_temporal_format),
        unpack_read_options(header),
        text_options,
    )
    for index, name in enumerate(names):
        check_content(
            _is_consistent_column(schema, index),
            t"the states or cuts of {format_value(name)} do not match its type",
        )
    return schema


def _unpack_column_field[T](
    columns: Sequence[_Column], key: str, unpack_field: Callable[[Any], T]
) -> dict[int, T]:
    """Return the field `key` of the columns that have it, by column index."""
    return {
        index: unpack_field(column[key]) for index, column in enumerate(columns) if key in column
    }


def _unpack_temporal_format(fields: list[Any]) -> TemporalFormat:
    temporal_type, day_first = fields
    check_content(
        temporal_type in ("date", "duration") and day_first in (None, True, False),
        "a column's temporal format is invalid",
    )
    return TemporalFormat(temporal_type, day_first)


def _is_consistent_column(schema: Schema, index: int) -> bool:
    """Return whether a column has the states and cuts that its type requires."""
    column_type = int(schema.column_types[index])
    states, cuts = schema.states.get(index, ()), schema.cuts.get(index)
    if cuts is not None:
        is_ascending = cuts.ndim == 1 and np.isfinite(cuts).all() and (np.diff(cuts) >= 0).all()
        return bool(is_ascending) and column_type == ColumnType.BINNED and not states
    if column_type == ColumnType.INTEGER_CATEGORICAL:
        return all(type(state) is int for state in states) and list(states) == sorted(states)
    if column_type == ColumnType.CATEGORICAL:
        return True
    return column_type != ColumnType.BINNED and not states
