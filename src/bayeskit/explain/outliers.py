"""Numbers so far from every class that they may be in another unit."""

from collections import Counter
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import (
    DeferredWarning,
    emit_deferred_warnings,
    format_value,
)
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.parallel import map_rows
from bayeskit.data.schema import Schema
from bayeskit.data.table import Table
from bayeskit.derivation.notation import translate_message
from bayeskit.explain.encoded_row import EncodedRow

_THRESHOLD = 10  # in standard deviations
_MAX_DESCRIBED = 5


def describe_outliers(row: EncodedRow, means: FloatArray, variances: FloatArray) -> list[Any]:
    """Return a line of worked steps for each of the row's first few outliers."""
    distances = _compute_outlier_distances(row.batch.numbers[0], means, variances)
    positions = np.flatnonzero(distances)[:_MAX_DESCRIBED]
    columns = row.schema.numeric[positions].tolist()
    return [
        translate_message(
            "Check the unit of {0} = {1}, which is {2} standard deviations from any class.",
            row.format_name(column),
            row.values[column],
            float(f"{distance:.2g}"),
        )
        for column, distance in zip(columns, distances[positions], strict=True)
    ]


def warn_of_outliers(
    schema: Schema, table: Table, means: FloatArray, variances: FloatArray
) -> None:
    """Emit one warning, with a count, for each column of an aligned table that has outliers."""
    # Nearly all values are near the widest class, and need not be compared with the others.
    widest = variances.argmax(axis=0), np.arange(len(schema.numeric))
    centers, radii = means[widest], _THRESHOLD * np.sqrt(variances[widest])
    radii[radii == 0] = np.inf
    read_numbers = table.create_number_reader(schema.numeric)

    def count_outliers(blocks: list[slice]) -> list[tuple[int, float, int]]:
        """Return the column, first value and number of the outliers in each block and column."""
        results = []
        for numbers in map(read_numbers, blocks):
            is_outside = (numbers < centers - radii) | (numbers > centers + radii)
            if not is_outside.any():
                continue
            for position in np.flatnonzero(is_outside.any(axis=0)).tolist():
                values = numbers[is_outside[:, position], position]
                distances = _compute_outlier_distances(
                    values, means[:, position, None], variances[:, position, None]
                )
                if len(outliers := values[distances > 0]):
                    results.append((schema.numeric[position], outliers[0], len(outliers)))
        return results

    partitions = map_rows(count_outliers, table.n_rows, max(means.shape), description="Scoring")
    for column, example, row_count in chain.from_iterable(partitions):
        name = schema.names[column]
        format_message = partial(_format_warning, name, example)
        warning = DeferredWarning(format_message, Counter(rows=row_count), None)
        emit_deferred_warnings({("outliers", name): warning})


def _compute_outlier_distances(
    numbers: FloatArray, means: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return min_c |x − μ_c| / σ_c where it exceeds the threshold, and otherwise 0."""
    with np.errstate(all="ignore"):
        distances = (abs(numbers - means) / np.sqrt(variances)).min(axis=0)
    return np.where((distances > _THRESHOLD) & np.isfinite(distances), distances, 0)


def _format_warning(name: Any, example: float, counts: Counter[str]) -> str:
    row_count = counts["rows"]
    rows = t"1 row holds" if row_count == 1 else t"{row_count:,} rows hold"
    return localize_text(
        t"column {format_value(name)}: {rows} a number over "
        t"{_THRESHOLD} standard deviations from any class (such as {example:.8g}). Check its unit"
    )
