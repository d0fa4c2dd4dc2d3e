"""Compute a model's sufficient statistics from rows in memory, and merge those of partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, deduplicate_warnings
from bayeskit._runtime.parallel import map_parallel, map_rows
from bayeskit._runtime.progress import track_progress
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.discretization import compute_mdl_cuts, validate_cuts
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_merging import merge_model_states
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.data.training_data import TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.labels import Label
from bayeskit.io.states import StateIndex, sort_labels
from bayeskit.stats.bin_ranges import create_with_ranges
from bayeskit.stats.histograms import ColumnHistograms
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import SchemaMigration, Statistics

TABLE_CHANGED_MESSAGE = t"the table changed while it was being read"

_SAME_CLASSES = slice(None)

type CutRule = Callable[[FloatArray, IntArray, FloatArray, int], FloatArray]
"""Returns a column's cuts, from its values, class indices and weights, and the class count."""


class StatisticsSpec(NamedTuple):
    """How a model types and bins its columns, and which statistics it collects."""

    type_overrides: ColumnTypeOverrides
    binned: BoolArray
    """Whether each column is binned if it is numeric."""
    cuts: dict[int, FloatArray]
    """The cuts that are specified, and therefore not learned."""
    create_statistics: Callable[[Schema, int], Statistics]
    """Creates empty statistics for a schema and a number of classes."""
    cut_rule: CutRule = compute_mdl_cuts

    @classmethod
    def from_binning_options(
        cls,
        names: ColumnNames,
        categorical: Any,
        text: Any,
        cuts: Any,
        create_statistics: Callable[..., Statistics],
    ) -> StatisticsSpec:
        """Create the spec of a model that bins every numeric column, from its hyperparameters."""
        overrides = ColumnTypeOverrides.from_arguments(names, categorical, [], text)
        binned = np.ones(len(names), bool)
        spec = cls(overrides, binned, {}, partial(create_with_ranges, create_statistics))
        return spec.with_cuts(validate_cuts(cuts, names))

    def with_cuts(self, cuts: dict[int, FloatArray]) -> StatisticsSpec:
        """Return this spec with some columns numeric and binned at `cuts`."""
        if not cuts:
            return self
        has_cuts = np.isin(np.arange(len(self.binned)), list(cuts))
        overrides = self.type_overrides._replace(numeric=self.type_overrides.numeric | has_cuts)
        return self._replace(
            type_overrides=overrides, binned=self.binned | has_cuts, cuts=self.cuts | cuts
        )

    def with_histograms(self) -> StatisticsSpec:
        """Return this spec with `ColumnHistograms` among its statistics."""
        return self._replace(create_statistics=partial(_add_histograms, self.create_statistics))


def _add_histograms(
    create_statistics: Callable[[Schema, int], Statistics], schema: Schema, class_count: int
) -> Statistics:
    return create_statistics(schema, class_count) | Statistics(ColumnHistograms(schema))


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """Everything that a model retains of its training rows."""

    schema_state: SchemaInferenceState
    classes: tuple[Label, ...]
    statistics: Statistics

    def build_migration(
        self, schema: Schema, classes: IntArray | slice = _SAME_CLASSES
    ) -> SchemaMigration:
        """Build the migration to `schema`. `classes` gives the new index of each class."""
        old_schema, counts = self.schema_state.schema, self.statistics[StateCounts]
        return SchemaMigration(old_schema, schema, counts.state_counts, classes, counts.row_counts)

    def convert_statistics(self, spec: StatisticsSpec, schema: Schema) -> Statistics:
        """Return a copy of the statistics, migrated to `schema`."""
        statistics = spec.create_statistics(schema, len(self.classes))
        statistics.merge_statistics(self.statistics, self.build_migration(schema))
        return statistics


def compute_statistics(
    spec: StatisticsSpec,
    data: TrainingData,
    earlier: SufficientStatistics | None = None,
    *,
    last: bool = True,
) -> SufficientStatistics:
    """Return the statistics of `data` and of the `earlier` rows, which are not modified.

    `last` means that no rows follow.
    """
    class_count, overrides = len(data.classes), spec.type_overrides
    class_indices: IntArray | slice = _SAME_CLASSES
    if earlier and len(earlier.classes) < class_count:
        class_indices = StateIndex(data.classes).get_indices(earlier.classes)
    initial = (
        earlier.schema_state if earlier else SchemaInferenceState.from_names(data.names, overrides)
    )
    with deduplicate_warnings():
        # The first rows usually contain every state, which saves a pass over the others.
        for allow_early_stop in (True, False):
            state = initial.add_rows(
                data.table, data.weights, overrides, last=last, allow_early_stop=allow_early_stop
            )
            migrations = [earlier.build_migration(state.schema, class_indices)] if earlier else []
            typed_data = data.with_table(state.schema.apply_read_options(data.table))
            schema = bin_numeric_columns(state.schema, spec, class_count, typed_data, migrations)
            if statistics := count_rows(spec, schema, data):
                break
            spec = spec._replace(cuts={**spec.cuts, **schema.cuts})
        else:
            raise InputError(TABLE_CHANGED_MESSAGE)
    if earlier:
        migration = earlier.build_migration(schema, class_indices)
        statistics.merge_statistics(earlier.statistics, migration)
    return SufficientStatistics(replace(state, schema=schema), data.classes, statistics)


def merge_statistics(
    spec: StatisticsSpec, summaries: Sequence[SufficientStatistics]
) -> SufficientStatistics:
    """Return the statistics of partitions that were counted separately."""
    states = [summary.schema_state for summary in summaries]
    return migrate_statistics(spec, summaries, merge_model_states(states, spec.type_overrides))


def migrate_statistics(
    spec: StatisticsSpec, summaries: Sequence[SufficientStatistics], state: SchemaInferenceState
) -> SufficientStatistics:
    """Migrate the statistics of some partitions to the schema of `state`, and sum them."""
    all_classes = (label for summary in summaries for label in summary.classes)
    classes = StateIndex(sort_labels(StateIndex([]).find_unknown_labels(all_classes)))
    class_count = len(classes.values)
    partitions = [(summary, classes.get_indices(summary.classes)) for summary in summaries]
    migrations = [summary.build_migration(state.schema, indices) for summary, indices in partitions]
    schema = bin_numeric_columns(state.schema, spec, class_count, None, migrations)
    statistics = spec.create_statistics(schema, class_count)
    for summary, indices in partitions:
        statistics.merge_statistics(summary.statistics, summary.build_migration(schema, indices))
    return SufficientStatistics(replace(state, schema=schema), tuple(classes.values), statistics)


def finalize_statistics(
    spec: StatisticsSpec, summary: SufficientStatistics
) -> tuple[Schema, Statistics]:
    """Return the final schema of the rows so far, and their statistics under it."""
    state, counts = summary.schema_state, summary.statistics[StateCounts]
    provisional = state.schema
    if not (provisional.states or state.counters):
        return provisional, summary.statistics
    missing_weights = counts.state_counts[:, provisional.missing_indices].sum(axis=0)
    observed_fractions = 1 - missing_weights / counts.class_counts.sum()
    schema = state.resolve_schema(observed_fractions, spec.type_overrides)
    if schema is provisional:
        return provisional, summary.statistics
    class_count = len(summary.classes)
    schema = bin_numeric_columns(schema, spec, class_count, None, [summary.build_migration(schema)])
    return schema, summary.convert_statistics(spec, schema)


def accumulate_statistics(
    schema: Schema,
    total: Statistics,
    other: Statistics,
    class_indices: IntArray | slice = _SAME_CLASSES,
) -> Statistics:
    """Add `other` to `total` in place, and return `total`. Both have the same schema.

    `class_indices` gives the index in `total` of each class of `other`.
    """
    migration = SchemaMigration(schema, schema, other[StateCounts].state_counts, class_indices)
    total.merge_statistics(other, migration)
    return total


def count_rows(spec: StatisticsSpec, schema: Schema, data: TrainingData) -> Statistics | None:
    """Return the statistics of `data`, or None if it has a value that `schema` lacks."""
    table, encoder = data.table, TableEncoder(schema, data.table)
    total = spec.create_statistics(schema, len(data.classes))

    def count_partition(batches: list[slice]) -> Statistics:
        is_whole_table = batches[0].start == 0 and batches[-1].stop == table.n_rows
        statistics = total if is_whole_table else spec.create_statistics(schema, len(data.classes))
        for rows in batches:
            if encoder.has_unseen_values:
                break
            batch = encoder.encode_batch(rows)
            class_indices, weights = data.get_class_indices(rows), data.get_weights(rows)
            for statistic in statistics:
                statistic.update_statistics(batch, class_indices, weights)
        return statistics

    overhead = sum(statistic.size for statistic in total)
    for statistics in map_rows(
        count_partition, table.n_rows, encoder.width, description="Counting", overhead=overhead
    ):
        if statistics is not total:
            accumulate_statistics(schema, total, statistics)
    if encoder.has_unseen_values:
        return None
    if not all(statistic.is_within(MAX_MAGNITUDE) for statistic in total):
        table.validate_finite(schema.numeric)
    if ColumnHistograms in total:
        total.add(ColumnHistograms.from_rows(schema, data))
    return total


def bin_numeric_columns(
    schema: Schema,
    spec: StatisticsSpec,
    class_count: int,
    data: TrainingData | None,
    migrations: Sequence[SchemaMigration] = (),
) -> Schema:
    """Return `schema` with the numeric columns that `spec` bins, at specified or learned cuts."""
    columns = schema.numeric[spec.binned[schema.numeric]].tolist()
    if not columns:
        return schema
    unspecified = [j for j in columns if j not in spec.cuts]
    cuts = spec.cuts | learn_cuts(unspecified, class_count, data, migrations, spec.cut_rule)
    return schema.with_cuts({j: cuts[j] for j in columns})


def learn_cuts(
    columns: list[int],
    class_count: int,
    data: TrainingData | None,
    migrations: Sequence[SchemaMigration] = (),
    cut_rule: CutRule = compute_mdl_cuts,
) -> dict[int, FloatArray]:
    """Learn the cuts of numeric columns, from new rows and from earlier state counts."""
    cost = len(columns) * (data.table.n_rows if data else 0) * 16
    learn_column = partial(_compute_column_cuts, cut_rule, class_count, data, migrations)
    cuts = map_parallel(learn_column, columns, cell_count=cost)
    return dict(zip(columns, track_progress(cuts, len(columns), "Binning"), strict=True))


def _compute_column_cuts(
    cut_rule: CutRule,
    class_count: int,
    data: TrainingData | None,
    migrations: Sequence[SchemaMigration],
    column: int,
) -> FloatArray:
    samples = []
    if data:
        values = data.table.read_floats(column)
        if np.isinf(values).any():
            data.table.validate_finite(np.array([column]))
        all_rows = slice(0, len(values))
        samples.append((values, data.get_class_indices(all_rows), data.get_weights(all_rows)))
    for migration in migrations:
        if migration.old_schema.column_types[column] <= ColumnType.INTEGER_CATEGORICAL:
            values, counts = migration.get_value_counts(column)
            old_classes, states = np.nonzero(counts)
            new_classes = np.arange(class_count, dtype=np.uint32)[migration.classes][old_classes]
            samples.append((values[states], new_classes, counts[old_classes, states]))
    values, class_indices, weights = map(np.concatenate, zip(*samples, strict=True))
    return cut_rule(values, class_indices, weights, class_count)
