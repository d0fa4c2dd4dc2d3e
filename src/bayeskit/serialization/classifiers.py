"""The codec of classifiers: hyperparameters and sufficient statistics, which determine the rest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayeskit._runtime.array_types import Array
from bayeskit.classifiers.registry import find_classifier_name, get_classifier_class
from bayeskit.serialization.archive import Content, check_content
from bayeskit.serialization.json_values import decode_settings, encode_settings, encode_value
from bayeskit.serialization.schema import pack_schema_state, unpack_labels, unpack_schema_state
from bayeskit.serialization.sufficient_statistics import load_statistics, pack_statistics
from bayeskit.stats.sufficient_statistics import SufficientStatistics


def pack(model: Any) -> Content:
    """Return the header and the arrays of a registered classifier."""
    summary = model.sufficient_statistics_
    state = summary.schema_state
    if not hasattr(model, "partial_fit"):  # only more rows need the runs, which hold rows' values
        state = replace(state, integer_runs=None)
    header = {
        "model": find_classifier_name(type(model)),
        "settings": encode_settings(model.hyperparameters_),
        "target": model.target_,
        "classes": encode_value(list(summary.classes)),
    }
    return header | pack_schema_state(state), pack_statistics(summary.statistics)


def unpack(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Any:
    """Validate the result of `pack`, and return the classifier."""
    model = get_classifier_class(header["model"])(**decode_settings(header["settings"]))
    schema_state = unpack_schema_state(header)
    classes, target = unpack_labels(header["classes"]), header["target"]
    check_content(
        classes and isinstance(target, str | None), "its target or its classes are invalid"
    )
    statistics = model.create_statistics(schema_state.schema, len(classes))
    load_statistics(statistics, arrays)
    return model.fit_statistics(SufficientStatistics(schema_state, classes, statistics), target)
