"""Collect sufficient statistics from rows in memory or from a stream.

Each chunk of a stream is counted under its own schema, and the statistics are merged. That takes
one pass, after a sample if a column needs cuts. `scan_with_widening` resolves conflicts of type.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from bayeskit._runtime.exceptions import (
    InputError,
    deduplicate_warnings,
    defer_warnings,
    emit_deferred_warnings,
)
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema_inference import ChunkValidator
from bayeskit.data.schema_merging import merge_inference_states
from bayeskit.data.schema_warnings import warn_of_case_variants, warn_of_punctuation_variants
from bayeskit.data.streams.chunk_scan import Interruption, scan_chunks
from bayeskit.data.streams.schema_widening import ScanPlan, scan_with_widening
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.io.labels import Label
from bayeskit.stats.counting_plan import CountingPlan, CutLearner
from bayeskit.stats.high_cardinality import (
    LabelCounts,
    extract_label_counts,
    find_high_cardinality_columns,
    insert_label_counts,
)
from bayeskit.stats.sufficient_statistics import (
    TABLE_CHANGED_MESSAGE,
    StatisticsSpec,
    SufficientStatistics,
    accumulate_statistics,
    bin_numeric_columns,
    compute_statistics,
    count_rows,
    migrate_statistics,
)


class _PlanChange(Interruption):
    """The change that a `CountingPlan` needs before the pass is repeated."""

    DRAW_SAMPLE = 1
    COUNT_ALL_COLUMNS_TOGETHER = 2


class _ChunkCounts(NamedTuple):
    """The counts of some consecutive chunks."""

    summary: SufficientStatistics
    has_float_classes: bool = False
    """Whether some chunk's classes were floats, as all would be in memory."""
    label_counts: LabelCounts | None = None

    @property
    def schema_state(self) -> SchemaInferenceState:
        return self.summary.schema_state

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.summary.classes


def collect_statistics(
    spec: StatisticsSpec,
    rows: TrainingSource,
    earlier: SufficientStatistics | None = None,
    *,
    last: bool = True,
    validate_chunk: ChunkValidator = lambda schema, table: None,
    learn_cuts: CutLearner,
) -> SufficientStatistics:
    """Infer the schema of `rows` and count them, in one pass where possible.

    Parameters
    ----------
    spec : StatisticsSpec
        The type overrides, the binning and the statistics to collect.
    rows : TrainingData or TrainingStream
        Both give the same result, except that a long stream's cuts come from a sample.
    earlier : SufficientStatistics, optional
        The statistics of earlier rows, which are included in the result and not modified.
    last : bool
        Whether no rows follow.
    validate_chunk : callable
        Validates each chunk against its schema.
    learn_cuts : callable
        Learns the cuts of a stream from a sample.

    Returns
    -------
    SufficientStatistics
        Under a provisional schema, which `finalize_statistics` resolves.
    """
    if isinstance(rows, TrainingData):
        rows.require_rows_and_columns()
        summary = compute_statistics(spec, rows, earlier, last=last)
        validate_chunk(summary.schema_state.schema, rows.table)
    else:
        counter = _StreamCounter(spec, earlier, last, validate_chunk, learn_cuts)
        earlier_schema = earlier.schema_state.schema if earlier else None
        summary = scan_with_widening(
            rows, spec.type_overrides, earlier_schema, counter.count_stream
        )
    if new_classes := [*set(summary.classes).difference(earlier.classes if earlier else ())]:
        warn_of_case_variants(rows.target or "y", summary.classes, new_classes)
        warn_of_punctuation_variants(rows.target or "y", summary.classes, new_classes)
    return summary


class _StreamCounter(NamedTuple):
    """The arguments of `collect_statistics` for a stream."""

    spec: StatisticsSpec
    earlier: SufficientStatistics | None
    last: bool
    validate_chunk: ChunkValidator
    learn_cuts: CutLearner

    def count_stream(self, scan_plan: ScanPlan) -> SufficientStatistics:
        """Count the stream under the column types of `scan_plan`."""
        rows, schema = scan_plan.rows, scan_plan.schema
        cuts = {**self.spec.cuts, **schema.cuts}
        spec = self.spec._replace(type_overrides=scan_plan.overrides, cuts=cuts)
        plan = CountingPlan(spec, schema)
        if not self.earlier:
            columns = find_high_cardinality_columns(spec, schema, rows.first_chunk)
            plan = plan._replace(high_cardinality_columns=columns)
        while True:
            with defer_warnings() as warnings:
                result = self._run_pass(scan_plan, plan)
            if isinstance(result, SufficientStatistics):
                emit_deferred_warnings(warnings)
                return result
            if result is _PlanChange.DRAW_SAMPLE:
                plan = plan.with_sample(rows, self.learn_cuts)
            else:
                plan = plan._replace(high_cardinality_columns=())

    def _run_pass(
        self, scan_plan: ScanPlan, plan: CountingPlan
    ) -> SufficientStatistics | Interruption:
        count_chunk = partial(_count_chunk, plan, self.validate_chunk)
        scan = scan_chunks(scan_plan, count_chunk, partial(_merge_counts, plan))
        if isinstance(scan, Interruption):
            return scan
        earlier_counts = [_ChunkCounts(self.earlier)] if self.earlier else []
        total = _migrate_counts(plan, [*earlier_counts, *scan.summaries], last=self.last)
        if isinstance(total, Interruption):
            return total

        summary = total.summary
        if total.label_counts:
            if (completed := insert_label_counts(plan.spec, summary, total.label_counts)) is None:
                return _PlanChange.COUNT_ALL_COLUMNS_TOGETHER
            summary = completed
        if total.has_float_classes:
            summary = _convert_classes_to_floats(summary, scan_plan.rows.classes)
        earlier_state = self.earlier.schema_state if self.earlier else None
        state = scan.verify_identifiers(summary.schema_state, earlier_state)
        return replace(summary, schema_state=state)


def _count_chunk(
    plan: CountingPlan, validate_chunk: ChunkValidator, chunk: TrainingData
) -> _ChunkCounts | Interruption:
    spec, label_counts = plan.spec, None
    if plan.high_cardinality_columns:
        if (extracted := extract_label_counts(chunk, plan.high_cardinality_columns)) is None:
            return _PlanChange.COUNT_ALL_COLUMNS_TOGETHER
        chunk, label_counts = extracted

    add_rows = partial(SchemaInferenceState(plan.schema).add_rows, chunk.table, chunk.weights)
    with deduplicate_warnings():
        for allow_early_stop in (True, False):
            state = add_rows(spec.type_overrides, last=False, allow_early_stop=allow_early_stop)
            if plan.needs_sample(state.schema):
                return _PlanChange.DRAW_SAMPLE
            schema = bin_numeric_columns(state.schema, spec, len(chunk.classes), None)
            if statistics := count_rows(spec, schema, chunk):
                break
        else:
            raise InputError(TABLE_CHANGED_MESSAGE)
    validate_chunk(schema, chunk.table)
    summary = SufficientStatistics(replace(state, schema=schema), chunk.classes, statistics)
    return _ChunkCounts(summary, float in map(type, chunk.classes), label_counts)


def _merge_counts(plan: CountingPlan, pair: Sequence[_ChunkCounts]) -> _ChunkCounts | Interruption:
    """Add the second counts to the first, in place if they have the same schema and classes."""
    first, second = (counts.summary for counts in pair)
    schema = first.schema_state.schema
    if first.classes != second.classes or not schema.has_same_encoding(second.schema_state.schema):
        return _migrate_counts(plan, pair, last=False)
    accumulate_statistics(schema, first.statistics, second.statistics)
    state = first.schema_state.merge_row_counts(second.schema_state, schema)
    return _combine_counts(replace(first, schema_state=state), pair)


def _migrate_counts(
    plan: CountingPlan, partitions: Sequence[_ChunkCounts], *, last: bool
) -> _ChunkCounts | Interruption:
    states = [counts.schema_state for counts in partitions]
    state = merge_inference_states(states, plan.spec.type_overrides, last=last)
    if plan.needs_sample(state.schema):
        return _PlanChange.DRAW_SAMPLE
    summary = migrate_statistics(plan.spec, [counts.summary for counts in partitions], state)
    return _combine_counts(summary, partitions)


def _combine_counts(
    merged: SufficientStatistics, partitions: Sequence[_ChunkCounts]
) -> _ChunkCounts:
    label_counts = [counts.label_counts for counts in partitions if counts.label_counts]
    return _ChunkCounts(
        merged,
        any(counts.has_float_classes for counts in partitions),
        reduce(LabelCounts.merge_statistics, label_counts) if label_counts else None,
    )


def _convert_classes_to_floats(
    summary: SufficientStatistics, declared: tuple[Label, ...]
) -> SufficientStatistics:
    declared_set = set(declared)
    classes = (
        float(label) if type(label) is int and label not in declared_set else label
        for label in summary.classes
    )
    return replace(summary, classes=tuple(classes))
