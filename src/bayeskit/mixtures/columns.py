"""Schema inference for a table without a target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeskit._runtime.exceptions import InputError
from bayeskit.data.schema import ColumnType
from bayeskit.data.schema_inference import (
    ColumnTypeOverrides,
    SchemaInferenceState,
    warn_of_identifiers,
)
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.conditional_independence import create_naive_statistics
from bayeskit.stats.schema_scan import infer_final_schema
from bayeskit.stats.sufficient_statistics import StatisticsSpec


def infer_mixture_schema(
    rows: TrainingSource, categorical: Any, text: Any, numeric_indices: Sequence[int] = ()
) -> tuple[SchemaInferenceState, float]:
    """Return each column's type and states, and the total weight of the rows, in one pass."""
    overrides = ColumnTypeOverrides.from_arguments(
        rows.names, categorical, list(numeric_indices), text
    )
    spec = StatisticsSpec(overrides, np.zeros(len(rows.names), bool), {}, create_naive_statistics)
    schema_state, total_weight = infer_final_schema(spec, rows)
    if (schema_state.schema.column_types == ColumnType.IDENTIFIER).all():
        raise InputError("nothing to cluster by: every column only identifies rows")
    warn_of_identifiers(schema_state.schema)
    return schema_state, total_weight
