"""Infer the schema of a frame, an array or a stream.

`column_types` states the rules, and `SchemaInferenceState` applies them a chunk at a time. A fit
that must take one pass drives the same state while it counts; see `stats.streaming`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.parallel import map_rows
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_merging import merge_inference_states
from bayeskit.data.schema_warnings import warn_of_identifiers
from bayeskit.data.streams.chunk_scan import Interruption, scan_chunks
from bayeskit.data.streams.schema_widening import ScanPlan, scan_with_widening
from bayeskit.data.streams.training_stream import TrainingStream, to_unlabelled_source
from bayeskit.data.table import Table
from bayeskit.data.training_data import TrainingData
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.labels import Label

__all__ = [
    "ChunkValidator",
    "ColumnTypeOverrides",
    "InferredSchema",
    "SchemaInferenceState",
    "infer_schema",
    "warn_of_identifiers",
]

type ChunkValidator = Callable[[Schema, Table], None]
"""Raises `InputError` if a chunk has a value that a model does not accept."""


class InferredSchema(NamedTuple):
    """A final schema, in which no column is binned, and the size of the data."""

    schema: Schema
    n_rows: int
    effective_rows: float
    """The sum of the weights, in which a weight below 1 counts as 1."""
    total_weight: float


class _RowSummary(NamedTuple):
    schema_state: SchemaInferenceState
    total_weight: float
    missing_weights: FloatArray
    """The weight of each column's missing values; 0 for a column that is not discrete."""
    classes: tuple[Label, ...] = ()


def infer_schema(
    rows: Any,
    overrides: ColumnTypeOverrides | None = None,
    *,
    allow_sparse_states: bool = False,
    validate_chunk: ChunkValidator | None = None,
) -> InferredSchema:
    """Infer the type and the states of each column.

    Parameters
    ----------
    rows : frame, array, scan, TrainingData or TrainingStream
        A stream is read once, unless its chunks disagree about a column.
    overrides : ColumnTypeOverrides, optional
        The types that the user specified. By default all are inferred.
    allow_sparse_states : bool
        Keep a few distinct integers or dates as states, however few rows each has.
    validate_chunk : callable, optional
        Called with each chunk and its provisional schema.

    Returns
    -------
    InferredSchema
        It does not depend on how the rows are chunked.
    """
    if not isinstance(rows, TrainingData | TrainingStream):
        rows = to_unlabelled_source(rows, None)
    overrides = overrides or ColumnTypeOverrides.from_arguments(rows.names, "auto", (), "auto")
    summarize = partial(_summarize_rows, validate_chunk, not allow_sparse_states)
    if isinstance(rows, TrainingData):
        rows.require_rows_and_columns()
        initial = SchemaInferenceState.from_names(rows.names, overrides)
        summary = summarize(initial, overrides, rows, last=True)
    else:
        summary = scan_with_widening(rows, overrides, None, partial(_scan_stream, summarize))

    state = summary.schema_state
    observed_fractions = 1 - summary.missing_weights[state.schema.discrete] / summary.total_weight
    if allow_sparse_states:
        observed_fractions[:] = np.inf
    schema = state.resolve_schema(observed_fractions, overrides)
    return InferredSchema(schema, state.n_rows, state.effective_rows, summary.total_weight)


def _summarize_rows(
    validate_chunk: ChunkValidator | None,
    count_missing: bool,
    initial: SchemaInferenceState,
    overrides: ColumnTypeOverrides,
    data: TrainingData,
    *,
    last: bool = False,
) -> _RowSummary:
    state = initial.add_rows(data.table, data.weights, overrides, last=last)
    if validate_chunk:
        validate_chunk(state.schema, state.schema.apply_read_options(data.table))
    missing_weights = np.zeros(len(data.names))
    if count_missing and len(state.schema.discrete):
        missing_weights[state.schema.discrete] = _sum_missing_weights(state.schema, data)
    total_weight = data.table.n_rows if data.weights is None else data.weights.sum()
    return _RowSummary(state, float(total_weight), missing_weights)


def _sum_missing_weights(schema: Schema, data: TrainingData) -> FloatArray:
    """Return the weight of the missing values in each discrete column."""
    skipped = [*schema.numeric.tolist(), *schema.text.tolist()]
    discrete_schema = schema.with_column_types(dict.fromkeys(skipped, ColumnType.IDENTIFIER))
    encoder = TableEncoder(discrete_schema, data.table)
    missing_indices = schema.missing_indices.astype(np.uint32)

    def sum_partition(batches: list[slice]) -> FloatArray:
        weights = np.zeros(len(missing_indices))
        for rows in batches:
            is_missing = encoder.encode_batch(rows).state_indices == missing_indices
            if is_missing.any():
                weights += data.get_weights(rows) @ is_missing
        return weights

    partitions = map_rows(
        sum_partition, data.table.n_rows, encoder.width, description="Reading columns"
    )
    return np.sum([*partitions], axis=0)


def _scan_stream(summarize: Callable[..., _RowSummary], plan: ScanPlan) -> _RowSummary:
    summarize_chunk = partial(summarize, SchemaInferenceState(plan.schema), plan.overrides)
    scan = scan_chunks(plan, summarize_chunk, partial(_merge_summaries, plan.overrides))
    assert not isinstance(scan, Interruption)
    total = _merge_summaries(plan.overrides, scan.summaries, last=True)
    return total._replace(schema_state=scan.verify_identifiers(total.schema_state, None))


def _merge_summaries(
    overrides: ColumnTypeOverrides, summaries: Sequence[_RowSummary], *, last: bool = False
) -> _RowSummary:
    states = [summary.schema_state for summary in summaries]
    return _RowSummary(
        merge_inference_states(states, overrides, last=last),
        sum(summary.total_weight for summary in summaries),
        np.sum([summary.missing_weights for summary in summaries], axis=0),
    )
