"""Count the high-cardinality label columns of a stream separately from the other columns.

Counting a chunk takes Python time for each distinct label, and every chunk repeats most labels.
So Polars counts such a column's (label, class) pairs, the chunk is counted with the column null,
and the labels are processed once, at the end.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from bayeskit._runtime.exceptions import InputError, defer_warnings
from bayeskit.data.adapters.polars_frame import PolarsSource
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import ABSENT_COLUMN, Table
from bayeskit.data.training_data import TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.labels import Label
from bayeskit.io.states import StateIndex
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import (
    StatisticsSpec,
    SufficientStatistics,
    compute_statistics,
)

HIGH_CARDINALITY_THRESHOLD = 10_000
"""A column is counted separately if the first chunk has more distinct labels than this."""


type _Frame = pl.DataFrame  # lazy, whereas a field annotation would import Polars


class LabelCounts(NamedTuple):
    """The row count of each (column, label, class) triple."""

    classes: Sequence[Label]
    frame: _Frame
    """Has the columns `column`, `label`, `class` and `rows`. A triple may be repeated."""
    compacted_height: int
    """The height of `frame` when it last had no repeated triple."""

    def merge_statistics(self, other: LabelCounts) -> LabelCounts:
        """Return the counts of these rows and of others."""
        classes = [*self.classes, *StateIndex(self.classes).find_unknown_labels(other.classes)]
        class_indices = StateIndex(classes).get_indices(other.classes)
        recoded = {"class": class_indices[other.frame["class"].to_numpy()]}
        frame = self.frame.vstack(other.frame.with_columns(**recoded))
        if frame.height <= 1.5 * self.compacted_height:  # compacting each time would be quadratic
            return LabelCounts(classes, frame, self.compacted_height)
        frame = _sum_repeated_triples(frame)
        return LabelCounts(classes, frame, frame.height)


def _sum_repeated_triples(frame: pl.DataFrame) -> pl.DataFrame:
    # Sorting hashes takes a fraction of the memory of `group_by`.
    hashes = frame.drop("rows").hash_rows().to_numpy()
    order = hashes.argsort()
    hashes = hashes[order]
    group_starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    row_counts = np.add.reduceat(frame["rows"].to_numpy()[order], group_starts)
    return frame[order[group_starts]].with_columns(rows=row_counts)


def find_high_cardinality_columns(
    spec: StatisticsSpec, schema: Schema, first_chunk: TrainingData
) -> tuple[int, ...]:
    """Return the categorical columns with many labels; none if the model counts columns jointly."""
    table = first_chunk.table
    is_weighted = first_chunk.weights is not None
    if spec.binned.all() or is_weighted or table.n_rows <= HIGH_CARDINALITY_THRESHOLD:
        return ()
    may_have_labels = ~table.holds_numbers & (schema.column_types <= ColumnType.INTEGER_CATEGORICAL)
    return tuple(
        column
        for column in np.flatnonzero(may_have_labels).tolist()
        if column not in schema.states
        and (strings := _get_string_series(table, column)) is not None
        and strings.n_unique() > HIGH_CARDINALITY_THRESHOLD
        and _is_categorical(table, column, spec.type_overrides)
    )


def _is_categorical(table: Table, column: int, overrides: ColumnTypeOverrides) -> bool:
    table, overrides = table.select_columns(np.array([column])), overrides.select_columns([column])
    with defer_warnings(), suppress(InputError):
        initial = SchemaInferenceState.from_names(table.names, overrides)
        schema = initial.add_rows(table, None, overrides, last=True).schema
        return bool(schema.column_types[0] == ColumnType.CATEGORICAL)
    return False


def extract_label_counts(
    chunk: TrainingData, columns: Sequence[int]
) -> tuple[TrainingData, LabelCounts] | None:
    """Return `chunk` with `columns` null, and their counts; None unless all hold Polars strings."""
    table = chunk.table
    if not isinstance(table.source, PolarsSource):
        return None
    all_series, frames = table.source.data.get_columns(), []
    for column in columns:
        if (labels := _get_string_series(table, column)) is None:
            return None
        pairs = pl.DataFrame({"label": labels, "class": chunk.class_indices.astype(np.int64)})
        counts = pairs.group_by("label", "class").agg(rows=pl.len().cast(pl.Int64))
        frames.append(counts.select(pl.lit(column, pl.Int32).alias("column"), pl.all()))
        index = table.get_source_index(column)
        nulls = table.source.get_column(index).clear(table.source.n_rows)
        all_series[index] = nulls.alias(all_series[index].name)
    source = PolarsSource(pl.DataFrame(all_series))
    remainder = Table(source, table.columns, table.rows, table.origin, table.options)
    frame = pl.concat(frames)
    return chunk.with_table(remainder), LabelCounts(chunk.classes, frame, frame.height)


def insert_label_counts(
    spec: StatisticsSpec, summary: SufficientStatistics, label_counts: LabelCounts
) -> SufficientStatistics | None:
    """Return `summary` with the extracted columns restored; None unless all are categorical."""
    state, schema = summary.schema_state, summary.schema_state.schema
    class_indices = StateIndex(summary.classes).get_indices(label_counts.classes)
    column_summaries: dict[int, SufficientStatistics] = {}
    for (j,), frame in sorted(label_counts.frame.partition_by("column", as_dict=True).items()):
        table = Table(PolarsSource(frame.select("label").rename({"label": str(schema.names[j])})))
        weights = frame["rows"].to_numpy().astype(np.float64)
        data = TrainingData(
            table, summary.classes, class_indices[frame["class"].to_numpy()], weights
        )
        column_summary = _count_categorical_column(data, spec.type_overrides.select_columns([j]))
        if column_summary is None or schema.column_types[j] > ColumnType.INTEGER_CATEGORICAL:
            return None
        column_summaries[j] = column_summary

    states, observed_counts = dict(schema.states), dict(state.observed_counts)
    for j, column_summary in column_summaries.items():
        states[j] = column_summary.schema_state.schema.states[0]
        if column_summary.schema_state.observed_counts:
            observed_counts[j] = column_summary.schema_state.observed_counts[0]
    schema = schema.with_column_types(dict.fromkeys(column_summaries, ColumnType.CATEGORICAL))
    schema = replace(schema, states=dict(sorted(states.items())))

    statistics = summary.convert_statistics(spec, schema)
    for j, column_summary in column_summaries.items():
        position = np.searchsorted(schema.discrete, j)
        start, stop = schema.offsets[position : position + 2]
        column_counts = column_summary.statistics[StateCounts].state_counts
        statistics[StateCounts].state_counts[:, start:stop] = column_counts
    state = replace(state, schema=schema, observed_counts=observed_counts)
    return SufficientStatistics(state, summary.classes, statistics)


def _count_categorical_column(
    data: TrainingData, overrides: ColumnTypeOverrides
) -> SufficientStatistics | None:
    spec = StatisticsSpec(overrides, np.zeros(1, bool), {}, _create_state_counts)
    try:
        summary = compute_statistics(spec, data)
    except InputError:  # counted with the other columns, its chunk reports the line
        return None
    is_categorical = summary.schema_state.schema.column_types[0] == ColumnType.CATEGORICAL
    return summary if is_categorical else None


def _create_state_counts(schema: Schema, class_count: int) -> Statistics:
    return Statistics(StateCounts(schema, class_count))


def _get_string_series(table: Table, column: int) -> pl.Series | None:
    index = table.get_source_index(column)
    if not isinstance(table.source, PolarsSource) or index == ABSENT_COLUMN:
        return None
    if (series := table.source.get_column(index)).dtype != pl.String:
        return None
    return series if table.rows is None else series[table.rows]
