"""A further pass over rows whose schema and classes are already known."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from bayeskit._runtime.exceptions import InputError
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistic, Statistics
from bayeskit.stats.sufficient_statistics import (
    TABLE_CHANGED_MESSAGE,
    StatisticsSpec,
    accumulate_statistics,
    count_rows,
)


def rescan_statistics(
    spec: StatisticsSpec,
    schema: Schema,
    rows: TrainingSource,
    validate_chunk: Callable[[TrainingData], None] = lambda chunk: None,
) -> Statistics:
    """Collect the statistics of `spec` from the rows from which `schema` was inferred."""

    def count_chunk(chunk: TrainingData) -> Statistics | None:
        validate_chunk(chunk)
        if not chunk.table.n_rows:
            return None
        if (statistics := count_rows(spec, schema, chunk)) is None:
            raise InputError(TABLE_CHANGED_MESSAGE)
        return statistics

    total = rows.map_reduce(count_chunk, partial(accumulate_statistics, schema), "Counting")
    if total is None:
        raise InputError(TABLE_CHANGED_MESSAGE)
    return total


def rescan_statistic[S: Statistic](
    create_statistic: Callable[[], S], schema: Schema, rows: TrainingSource
) -> S:
    """Collect one statistic from the rows from which `schema` was inferred."""

    def create_statistics(schema: Schema, class_count: int) -> Statistics:
        return Statistics(StateCounts(schema, class_count), create_statistic())

    overrides = ColumnTypeOverrides.from_arguments(schema.names, (), (), ())
    spec = StatisticsSpec(overrides, np.zeros(len(schema.names), bool), {}, create_statistics)
    *_, statistic = rescan_statistics(spec, schema, rows)
    return cast(S, statistic)
