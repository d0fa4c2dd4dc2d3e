"""Reorder the columns of sufficient statistics, so that `merge` can sum them with others."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeskit._runtime.array_types import IntArray
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.row_counters import IntegerRuns
from bayeskit.data.schema import Schema
from bayeskit.stats.sufficient_statistics import StatisticsSpec, SufficientStatistics


def reorder_columns(
    spec: StatisticsSpec, summary: SufficientStatistics, names: ColumnNames
) -> SufficientStatistics:
    """Return `summary` with its columns in the order of `names`, for which `spec` was built.

    Each statistic reorders its own arrays, in `Statistic.copy_reordered`.
    """
    state, old_schema = summary.schema_state, summary.schema_state.schema
    if [*old_schema.names] == [*names]:
        return summary
    indices_by_name = {str(name): index for index, name in enumerate(names)}
    new_indices = np.array([indices_by_name[str(name)] for name in old_schema.names])
    schema = Schema(
        names,
        old_schema.column_types[new_indices.argsort()],
        _remap_keys(old_schema.states, new_indices),
        _remap_keys(old_schema.cuts, new_indices),
        _remap_keys(old_schema.temporal, new_indices),
        old_schema.options,
        old_schema.text_options,
    )
    statistics = spec.create_statistics(schema, len(summary.classes))
    for statistic in statistics:
        statistic.copy_reordered(summary.statistics[type(statistic)], new_indices)
    runs = state.integer_runs
    state = replace(
        state,
        schema=schema,
        counters=_remap_keys(state.counters, new_indices),
        observed_counts=_remap_keys(state.observed_counts, new_indices),
        integer_runs=runs and IntegerRuns(_remap_keys(runs.runs, new_indices)),
    )
    return SufficientStatistics(state, summary.classes, statistics)


def _remap_keys[T](by_column: Mapping[int, T], new_indices: IntArray) -> dict[int, T]:
    return {int(new_indices[column]): value for column, value in by_column.items()}
