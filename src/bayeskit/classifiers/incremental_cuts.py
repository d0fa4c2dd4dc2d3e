"""Learned cuts under `partial_fit`, where counts by bin cannot be divided again.

While the rows are too few to cut a column, it is *deferred*: the summary keeps its values as
states, and each estimate bins them again. Once cuts are final, later chunks must fit their range.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import (
    InputError,
    defer_warnings,
    emit_warning,
    format_list,
    format_value,
)
from bayeskit._runtime.parallel import map_rows
from bayeskit.data.discretization import compute_quantile_cuts
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import ChunkValidator
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import Table
from bayeskit.data.training_data import TrainingData
from bayeskit.io.states import StateIndex
from bayeskit.stats.bin_ranges import BinRanges
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.streaming import collect_statistics
from bayeskit.stats.sufficient_statistics import (
    StatisticsSpec,
    SufficientStatistics,
    learn_cuts,
)

_MIN_ROWS_TO_CUT = 30
_MAX_DEFERRED_ROWS, _MAX_DEFERRED_STATES = 100, 2000  # tables of pairs grow as states squared
_MAX_DEFERRED_CELLS = 1 << 22  # the tables of a given network grow faster still
_QUANTILE_BIN_COUNT = 10


def collect_statistics_with_cuts(
    spec: StatisticsSpec,
    rows: TrainingSource,
    earlier: SufficientStatistics | None,
    *,
    last: bool,
    validate_chunk: ChunkValidator,
) -> SufficientStatistics:
    """Run `collect_statistics`, defer the cuts that too few rows would set, and record ranges."""
    samples = [rows] if isinstance(rows, TrainingData) else []

    def cut_sample(columns: list[int], sample: TrainingData) -> dict[int, FloatArray]:
        samples.append(sample)
        return learn_cuts(columns, len(sample.classes), sample, cut_rule=spec.cut_rule)

    collect = partial(
        collect_statistics, last=last, validate_chunk=validate_chunk, learn_cuts=cut_sample
    )
    previous = earlier
    if earlier and len(_find_deferred(earlier)):
        samples.append(sample := rows.sample_rows())
        sample.table.validate_finite(_find_deferred(earlier))
        row_count = earlier.schema_state.n_rows + sample.table.n_rows
        if sample is not rows or not _can_defer(row_count, earlier):
            earlier = _finalize_cuts(spec, earlier, sample)
    if earlier and len(deferred := _find_deferred(earlier)):
        summary = _collect_deferring(collect, spec, rows, earlier, deferred, earlier)
    else:
        summary, deferred = collect(spec, rows, earlier), np.empty(0, np.int64)
    if BinRanges not in summary.statistics or not samples:
        return summary

    schema_state, class_counts = summary.schema_state, summary.statistics[StateCounts].class_counts
    sample = samples[-1].with_table(schema_state.schema.apply_read_options(samples[-1].table))
    is_early = not last and not _is_enough_to_cut(class_counts, schema_state.effective_rows)
    if is_early:
        columns = np.setdiff1d(_find_new_cuts(spec, summary, earlier), [*schema_state.counters])
        with defer_warnings():  # the first summary emitted them
            if len(columns) and samples[-1] is rows and _can_defer(schema_state.n_rows, summary):
                columns = np.union1d(columns, deferred)
                summary = _collect_deferring(collect, spec, rows, earlier, columns, summary)
            elif len(columns):
                cuts = _compute_quantile_cuts(columns, schema_state.schema, sample, earlier)
                summary = collect(spec.with_cuts(cuts), rows, earlier)
    columns = _find_new_cuts(spec, summary, previous)
    _record_ranges(summary, columns, sample, previous)
    if is_early:
        _warn_of_single_bins(
            summary.schema_state.schema, np.setdiff1d(columns, [*schema_state.counters])
        )
    return summary


def bin_deferred_columns(
    spec: StatisticsSpec,
    summary: SufficientStatistics,
    schema: Schema,
    statistics: Statistics,
) -> tuple[Schema, Statistics]:
    """Bin the deferred columns of a finalised schema and its statistics, for one estimate."""
    columns = _find_deferred(summary)
    columns = columns[schema.column_types[columns] == ColumnType.CATEGORICAL]
    if not len(columns):
        return schema, statistics
    finalized = SufficientStatistics(
        replace(summary.schema_state, schema=schema), summary.classes, statistics
    )
    migrations = [finalized.build_migration(schema)]
    cuts = learn_cuts(columns.tolist(), len(summary.classes), None, migrations, spec.cut_rule)
    binned = _apply_cuts(spec, finalized, cuts)
    return binned.schema_state.schema, binned.statistics


def check_ranges(
    spec: StatisticsSpec,
    summary: SufficientStatistics,
    earlier: SufficientStatistics,
    rows: TrainingSource,
    model_schema: Schema,
    *,
    as_update: bool,
) -> None:
    """Reject rows that lie mostly outside the range that set a column's cuts. An update warns."""
    if BinRanges not in earlier.statistics or BinRanges not in summary.statistics:
        return
    ranges = earlier.statistics[BinRanges]
    is_checked = (ranges.value_counts > 0) & (model_schema.column_types == ColumnType.BINNED)
    is_checked[[*spec.cuts]] = False
    if not len(columns := np.flatnonzero(is_checked)):
        return
    count = partial(_count_outside, columns, ranges.lows[columns], ranges.highs[columns])
    with defer_warnings():
        counts = rows.map_reduce(count, add, "Checking bins")
    if counts is None:
        return
    problems = summary.statistics[BinRanges].check_chunk(
        columns, counts[0], counts[1], model_schema
    )
    for column, problem in problems.items():
        if not as_update:
            name = format_value(model_schema.names[column])
            raise InputError(
                t"{problem}. Start again with shuffled rows, or with cuts={{{name}: [...]}} that "
                t"cover all values. To keep the present bins, pass as_update=True, or "
                t"cuts={{{name}: model.cuts_[{name}]}}"
            )
        emit_warning(t"{problem}, so the end bins count them. To cut new bins, fit again")


def _find_deferred(summary: SufficientStatistics) -> IntArray:
    if BinRanges not in summary.statistics:
        return np.empty(0, np.int64)
    has_states = summary.schema_state.schema.column_types == ColumnType.CATEGORICAL
    return np.flatnonzero(summary.statistics[BinRanges].deferred & has_states)


def _find_new_cuts(
    spec: StatisticsSpec, summary: SufficientStatistics, earlier: SufficientStatistics | None
) -> IntArray:
    """Return the columns whose cuts were learned since `earlier`."""
    old_cuts = earlier.schema_state.schema.cuts if earlier else {}
    columns = summary.schema_state.schema.cuts.keys() - spec.cuts.keys() - old_cuts.keys()
    return np.array(sorted(columns), np.int64)


def _is_enough_to_cut(class_counts: FloatArray, row_count: float) -> bool:
    return bool(np.count_nonzero(class_counts) > 1 and row_count >= _MIN_ROWS_TO_CUT)


def _can_defer(row_count: int, summary: SufficientStatistics) -> bool:
    state_count = row_count * len(summary.schema_state.schema.names)
    if row_count >= _MAX_DEFERRED_ROWS or state_count > _MAX_DEFERRED_STATES:
        return False
    return sum(statistic.size for statistic in summary.statistics) < _MAX_DEFERRED_CELLS


def _collect_deferring(
    collect: Callable[..., SufficientStatistics],
    spec: StatisticsSpec,
    rows: TrainingSource,
    earlier: SufficientStatistics | None,
    columns: IntArray,
    typed: SufficientStatistics,
) -> SufficientStatistics:
    """Collect statistics with some columns read as states. `typed` gives their date formats."""
    indices = columns.tolist()
    type_overrides = spec.type_overrides
    for column in indices:
        type_overrides = type_overrides.with_column_type(column, ColumnType.CATEGORICAL)
    if earlier:
        column_types = earlier.schema_state.schema.column_types.copy()
        column_types[columns] = ColumnType.CATEGORICAL
        earlier = _replace_schema(
            earlier, replace(earlier.schema_state.schema, column_types=column_types), indices
        )
    summary = collect(spec._replace(type_overrides=type_overrides), rows, earlier)
    summary.statistics[BinRanges].deferred[columns] = True
    schema = summary.schema_state.schema
    temporal = {**typed.schema_state.schema.temporal, **schema.temporal}
    return _replace_schema(summary, replace(schema, temporal=temporal), indices)


def _replace_schema(
    summary: SufficientStatistics, schema: Schema, numeric: Collection[int]
) -> SufficientStatistics:
    """Replace the schema, and rule out text for the `numeric` columns."""
    strings = {
        j: count for j, count in summary.schema_state.observed_counts.items() if j not in numeric
    }
    return replace(
        summary, schema_state=replace(summary.schema_state, schema=schema, observed_counts=strings)
    )


def _finalize_cuts(
    spec: StatisticsSpec, earlier: SufficientStatistics, sample: TrainingData
) -> SufficientStatistics:
    """Cut the deferred columns of `earlier`, by their values and those of new rows."""
    columns, schema = _find_deferred(earlier), earlier.schema_state.schema
    class_indices = StateIndex(sample.classes).get_indices(earlier.classes)
    class_counts = np.zeros(len(sample.classes))
    class_counts += np.bincount(sample.class_indices, sample.weights, len(class_counts))
    class_counts[class_indices] += earlier.statistics[StateCounts].class_counts
    if _is_enough_to_cut(class_counts, earlier.schema_state.effective_rows + sample.table.n_rows):
        migrations = [earlier.build_migration(schema, class_indices)]
        cuts = learn_cuts(columns.tolist(), len(class_counts), sample, migrations, spec.cut_rule)
    else:
        cuts = _compute_quantile_cuts(columns, schema, sample, earlier)
    return _apply_cuts(spec, earlier, cuts)


def _apply_cuts(
    spec: StatisticsSpec, summary: SufficientStatistics, cuts: dict[int, FloatArray]
) -> SufficientStatistics:
    schema = summary.schema_state.schema.with_cuts(cuts)
    statistics = summary.convert_statistics(spec, schema)
    return _replace_schema(replace(summary, statistics=statistics), schema, cuts)


def _get_earlier_values(
    column: int, schema: Schema, earlier: SufficientStatistics | None
) -> FloatArray:
    """Return the distinct numbers that a column held while it had states."""
    if not (earlier and earlier.schema_state.schema.states.get(column)):
        return np.empty(0)
    return earlier.build_migration(schema).get_value_counts(column).values


def _compute_quantile_cuts(
    columns: IntArray, schema: Schema, sample: TrainingData, earlier: SufficientStatistics | None
) -> dict[int, FloatArray]:
    """Return cuts that need no classes, for rows from which the MDL rule would learn none."""
    cuts = {}
    for j in columns.tolist():
        values = np.append(sample.table.read_floats(j), _get_earlier_values(j, schema, earlier))
        cuts[j] = compute_quantile_cuts(values, None, _QUANTILE_BIN_COUNT)
    return cuts


def _warn_of_single_bins(schema: Schema, columns: IntArray) -> None:
    if names := [schema.names[j] for j in columns.tolist() if not len(schema.cuts[j])]:
        emit_warning(
            t"the rows so far have too few distinct values "
            t"to cut {format_list(names)}, which will stay "
            t"unused. Start with a larger, shuffled chunk, or pass cuts="
        )


def _record_ranges(
    summary: SufficientStatistics,
    columns: IntArray,
    sample: TrainingData,
    earlier: SufficientStatistics | None,
) -> None:
    if not len(columns):
        return
    ranges = summary.statistics[BinRanges]
    for block_range in _map_blocks(_measure_range, sample.table, columns):
        ranges.extend_ranges(columns, *block_range)
    for j in columns.tolist() if earlier else ():
        if len(values := _get_earlier_values(j, summary.schema_state.schema, earlier)):
            ranges.extend_ranges(np.array([j]), *_measure_range(values[:, None]))


def _measure_range(numbers: FloatArray) -> FloatArray:
    """Return the minimum, the maximum and the number of values, as (3, columns)."""
    counts = np.count_nonzero(numbers == numbers, axis=0)
    return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers), counts], np.float64)


def _count_outside(
    columns: IntArray, lows: FloatArray, highs: FloatArray, chunk: TrainingData
) -> FloatArray:
    """Return the number of values and of those out of range, as (2, columns)."""

    def count_block(numbers: FloatArray) -> FloatArray:
        return np.count_nonzero([numbers == numbers, (numbers < lows) | (numbers > highs)], axis=1)

    return sum(_map_blocks(count_block, chunk.table, columns), np.zeros((2, len(columns))))


def _map_blocks(
    work: Callable[[FloatArray], FloatArray], table: Table, columns: IntArray
) -> list[FloatArray]:
    if not table.n_rows:
        return []
    read = table.create_number_reader(columns)
    parts = map_rows(
        lambda part: [work(read(rows)) for rows in part],
        table.n_rows,
        len(columns),
        description="Binning",
    )
    return [result for part in parts for result in part]
