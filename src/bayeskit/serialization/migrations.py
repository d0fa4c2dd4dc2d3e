"""Migration of format version 1 to the current version, so that a model predicts as it did."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array
from bayeskit.serialization.codecs import (
    GAUSSIAN_MIXTURE_MODEL_NAME,
    LATENT_CLASS_MODEL_NAME,
    NETWORK_MODEL_NAME,
)
from bayeskit.serialization.json_values import decode_value
lazy from bayeskit.data.column_types import is_float_numeral
lazy from bayeskit.data.free_text import is_long_text
lazy from bayeskit.data.temporal_columns import is_mostly_temporal
lazy from bayeskit.io.cells import LOW_CARDINALITY_LIMIT, normalize_label

_NUMERIC_KIND = 3  # the column field `kind` of a numeric column


def migrate_content(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Update a file's header and arrays in place to the current format version."""
    if header["version"] != 1 or header["model"] == NETWORK_MODEL_NAME:
        return
    if header["model"] == GAUSSIAN_MIXTURE_MODEL_NAME:
        _add_numeric_schema(header)
        _add_rounding_steps(arrays, len(header["columns"]))
        return
    columns = header.get("columns", [])
    for column in columns:
        if "filled" in column:
            _pin_string_type(column, header)
        if "states" in column:
            column["states"] = _normalize_spaces(column["states"])
    if "classes" in header:
        header["classes"] = _normalize_spaces(header["classes"])
    if header["model"] == LATENT_CLASS_MODEL_NAME:
        header.setdefault("seed", None)
        _add_rounding_steps(arrays, sum(column["kind"] == _NUMERIC_KIND for column in columns))


def infer_incomplete_variables(fit: Mapping[str, Any], counts: Array, variable_count: int) -> range:
    """Return the default of a network's optional field `fit.gappy`.

    After any sign of EM, every variable may have had missing values.
    """
    used_em = fit["history"] or not fit["converged"] or (counts % 1).any()
    return range(variable_count if used_em else 0)


def _add_numeric_schema(header: dict[str, Any]) -> None:
    """Add a Gaussian mixture's field `schema`. In version 1, every column was a feature."""
    columns = [{"name": name, "kind": _NUMERIC_KIND} for name in header["columns"]]
    header.setdefault("schema", {"rows": 1, "effective_rows": 1.0, "columns": columns})


def _add_rounding_steps(arrays: dict[str, Array], numeric_column_count: int) -> None:
    """Add a mixture's array `rounding/steps`. In version 1, no column was treated as rounded."""
    arrays.setdefault("rounding/steps", np.zeros(numeric_column_count))


def _pin_string_type(column: dict[str, Any], header: Mapping[str, Any]) -> None:
    """Fix a string column to the type that version 1's narrower rules inferred on loading."""
    states, observed_count = column["states"], decode_value(column["filled"])
    if header["settings"].get("text", "auto") == "auto" and is_long_text(states, observed_count):
        return
    if len(states) >= observed_count > max(LOW_CARDINALITY_LIMIT, header["rows"] / 2):
        column["next"] = 0  # marks a row counter, which always resolves to an identifier
    elif (
        len(states) > LOW_CARDINALITY_LIMIT
        or len(states) >= observed_count
        or is_mostly_temporal(states)
        or any(is_float_numeral(state, None) for state in states)
    ):
        del column["filled"]


def _normalize_spaces(labels: list[Any]) -> list[Any]:
    """Replace special spaces as the readers do, except where that would merge two labels."""
    used_labels = {label for label in labels if isinstance(label, str)}
    normalized_labels = []
    for label in labels:
        if isinstance(label, str) and normalize_label(label) not in used_labels:
            label = normalize_label(label)
            used_labels.add(label)
        normalized_labels.append(label)
    return normalized_labels
