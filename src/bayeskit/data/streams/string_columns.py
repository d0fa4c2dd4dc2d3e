"""Infer the type of a string column on which chunks disagree, from the strings of all chunks."""

from itertools import islice
from typing import NamedTuple

from bayeskit._runtime.exceptions import defer_warnings
from bayeskit.data.column_types import ObservedValues
from bayeskit.data.distinct_values import find_distinct_labels
from bayeskit.data.identifiers import DistinctSketch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.streams.training_stream import TrainingStream
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.data.training_data import TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.labels import Label
from bayeskit.io.states import StateIndex, sort_labels

_MAX_DISTINCT_STRINGS = 100_000


class _StringSummary(NamedTuple):
    values: list[Label]
    """The first distinct values."""
    sketch: DistinctSketch
    row_count: int


def infer_string_column_type(
    rows: TrainingStream, schema: Schema, column: int, overrides: ColumnTypeOverrides
) -> tuple[int, TemporalFormat | None]:
    """Return the type and format that the column has in memory, or raise the same error."""

    def summarize_chunk(chunk: TrainingData) -> _StringSummary:
        labels = chunk.table.factorize_column(column)
        distinct = find_distinct_labels(labels, StateIndex(()), column, has_all_rows=False)
        sketch = DistinctSketch.from_training_data(chunk, column)
        return _StringSummary(distinct, sketch, len(labels.codes))

    def locate_value(index: int) -> str:
        def locate_in_chunk(chunk: TrainingData) -> str | None:
            is_present = values[index] in chunk.table.factorize_column(column).values
            return chunk.table.locate_label(column, values, index) if is_present else None

        return rows.map_reduce(locate_in_chunk, lambda first, _: first, "Reading") or ""

    with defer_warnings():
        summary = rows.map_reduce(summarize_chunk, _merge_summaries, "Comparing chunks")
        assert summary is not None
        values, sketch = sort_labels(summary.values), summary.sketch
        is_truncated = len(values) == _MAX_DISTINCT_STRINGS
        fraction = len(values) / sketch.distinct_count if is_truncated else 1
        counts = round(fraction * sketch.observed_count), round(fraction * summary.row_count)
        new_type, temporal_format = ObservedValues(schema, column, values, *counts).infer_type(
            ColumnType.CATEGORICAL, overrides, locate_value, last=True
        )
    return ColumnType.CATEGORICAL if new_type is None else new_type, temporal_format


def _merge_summaries(first: _StringSummary, second: _StringSummary) -> _StringSummary:
    values = [*islice(dict.fromkeys([*first.values, *second.values]), _MAX_DISTINCT_STRINGS)]
    sketch = first.sketch.merge_statistics(second.sketch)
    return _StringSummary(values, sketch, first.row_count + second.row_count)
