"""The rounding steps of a saved mixture's numeric columns."""

from collections.abc import Mapping

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.serialization.archive import check_content


def unpack_rounding_steps(arrays: Mapping[str, Array], column_count: int) -> FloatArray:
    """Validate and return the array `rounding/steps`."""
    steps = arrays["rounding/steps"]
    check_content(
        steps.dtype.kind == "f"
        and steps.shape == (column_count,)
        and ((steps >= 0) & (steps <= MAX_MAGNITUDE)).all(),
        "rounding/steps must hold a finite number, 0 or more, for each numeric column",
    )
    return np.array(steps, float)
