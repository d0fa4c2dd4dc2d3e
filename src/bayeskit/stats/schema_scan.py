"""The final schema that EM needs before its first E step."""

import numpy as np

from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import infer_schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.stats.sufficient_statistics import StatisticsSpec, learn_cuts


def infer_final_schema(
    spec: StatisticsSpec, rows: TrainingSource
) -> tuple[SchemaInferenceState, float]:
    """Return the result of `infer_schema` as a state and a total weight. Numbers must be finite."""
    schema, row_count, effective_rows, total_weight = infer_schema(
        rows,
        spec.type_overrides,
        validate_chunk=lambda schema, table: table.validate_finite(schema.numeric),
    )
    return SchemaInferenceState(schema, row_count, effective_rows), total_weight


def apply_binning(
    schema: Schema, spec: StatisticsSpec, labelled: TrainingSource, labelled_count: int
) -> Schema:
    """Return `schema` binned as `spec` requires. Cuts are learned from the `labelled` rows."""
    columns = np.flatnonzero(spec.binned & (schema.column_types == ColumnType.NUMERIC)).tolist()
    cuts = spec.cuts
    if unspecified := [j for j in columns if j not in cuts]:
        sample = labelled.sample_rows(n_rows=labelled_count)
        cuts = cuts | learn_cuts(unspecified, len(sample.classes), sample, cut_rule=spec.cut_rule)
    return schema.with_cuts({j: cuts[j] for j in columns})
