"""One pass over a stream, in which each chunk is summarized under a schema of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial

from bayeskit._runtime.exceptions import InputError
from bayeskit.data.column_types import ColumnTypeConflictError
from bayeskit.data.identifiers import DistinctSketch, is_identifier
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.row_counters import IntegerRuns
from bayeskit.data.schema import ColumnType
from bayeskit.data.streams.schema_widening import ScanPlan, StreamSummary
from bayeskit.data.training_data import NO_TRAINING_ROWS_MESSAGE, TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides

_MIN_MERGE_COST = 10_000


class Interruption(Enum):
    """The base of the reasons that a callback of `scan_chunks` may return to end the pass."""


@dataclass(frozen=True, eq=False)
class ChunkScan[S: StreamSummary]:
    """The summaries of consecutive chunks, and the evidence about their identifier columns."""

    summaries: list[S]
    """One per run of chunks, each with fewer than half as many states as the previous one."""
    integer_runs: IntegerRuns
    sketches: dict[int, DistinctSketch]
    """Keyed by the columns that are identifiers within some chunk."""

    def verify_identifiers(
        self, total: SchemaInferenceState, earlier: SchemaInferenceState | None
    ) -> SchemaInferenceState:
        """Check the identifiers of the merged state, and return it with its `counters`.

        Raises `ColumnTypeConflictError` for labels that are unique only within each chunk.
        """
        names = total.schema.names
        for column, sketch in self.sketches.items():
            if total.schema.column_types[column] != ColumnType.IDENTIFIER:
                continue
            counts = sketch.distinct_count, sketch.observed_count, total.n_rows
            if not is_identifier(names, column, sketch.sample, *counts):
                raise ColumnTypeConflictError.from_partitions(
                    names[column], column, ColumnType.CATEGORICAL
                )
        return total.with_integer_runs(self.integer_runs, earlier)


def scan_chunks[S: StreamSummary](
    plan: ScanPlan,
    summarize: Callable[[TrainingData], S | Interruption],
    merge: Callable[[Sequence[S]], S | Interruption],
) -> ChunkScan[S] | Interruption:
    """Summarize each chunk, and merge summaries of similar size.

    If a callback returns an `Interruption`, the remaining chunks are cancelled and it is returned.
    """
    scan_chunk = partial(_scan_chunk, summarize, plan.overrides, plan.earlier_identifiers)
    try:
        scan = plan.rows.map_reduce(scan_chunk, partial(_merge_scans, merge), "Counting")
    except _ScanCancelledError as cancellation:
        return cancellation.args[0]
    if scan is None or not any(summary.schema_state.n_rows for summary in scan.summaries):
        raise InputError(NO_TRAINING_ROWS_MESSAGE)
    return scan


class _ScanCancelledError(Exception):
    """Carries an `Interruption` out of a task: only an exception cancels Dask's other tasks."""


def _cancel_if_interrupted[S](result: S | Interruption) -> S:
    if isinstance(result, Interruption):
        raise _ScanCancelledError(result)
    return result


def _scan_chunk[S: StreamSummary](
    summarize: Callable[[TrainingData], S | Interruption],
    overrides: ColumnTypeOverrides,
    earlier_identifiers: frozenset[int],
    chunk: TrainingData,
) -> ChunkScan[S]:
    summary: S = _cancel_if_interrupted(summarize(chunk))
    state = summary.schema_state
    identifiers = state.schema.find_columns_of_type(ColumnType.IDENTIFIER).tolist()
    sketches = {
        column: DistinctSketch.from_training_data(chunk, column)
        for column in [*state.find_possible_identifiers(), *identifiers]
        if column not in earlier_identifiers
    }
    runs = IntegerRuns.from_table(chunk.table, overrides.find_unspecified_columns(chunk.table))
    return ChunkScan([summary], runs, sketches)


def _merge_scans[S: StreamSummary](
    merge: Callable[[Sequence[S]], S | Interruption], first: ChunkScan[S], second: ChunkScan[S]
) -> ChunkScan[S]:
    # A summary with many states waits for one of similar size, or merging would be quadratic.
    stack = first.summaries
    for summary in second.summaries:
        while stack and _estimate_merge_cost(stack[-1]) <= 2 * _estimate_merge_cost(summary):
            summary = _cancel_if_interrupted(merge([stack.pop(), summary]))
        stack.append(summary)
    sketches = first.sketches | second.sketches
    for column in first.sketches.keys() & second.sketches.keys():
        sketches[column] = first.sketches[column].merge_statistics(second.sketches[column])
    return ChunkScan(stack, first.integer_runs.merge_statistics(second.integer_runs), sketches)


def _estimate_merge_cost(summary: StreamSummary) -> int:
    return max(summary.schema_state.schema.encoded_state_count, _MIN_MERGE_COST)
