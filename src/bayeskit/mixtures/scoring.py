"""Scoring the rows of a table in blocks, and the information criteria of the result."""

import math
from collections.abc import Callable
from typing import NamedTuple

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.parallel import map_rows


class Posterior(NamedTuple):
    """The result of scoring a block of rows under a mixture."""

    responsibilities: FloatArray
    """P(component | row), as (components, rows)."""
    log_likelihoods: FloatArray
    """log p(row)."""


def map_blocks[R](
    process_block: Callable[[slice], R], row_count: int, row_width: int, label: str = "Scoring"
) -> list[R]:
    """Return `process_block(rows)` for each block of rows, in order, computed in parallel."""

    def process_part(blocks: list[slice]) -> list[R]:
        return [process_block(rows) for rows in blocks]

    parts = map_rows(process_part, row_count, row_width, description=label)
    return [result for part in parts for result in part]


def sum_log_likelihoods(posterior: Posterior, weights: FloatArray) -> float:
    """Return the weighted log-likelihood of a block of rows."""
    return float((posterior.log_likelihoods * weights).sum())


def compute_bic(parameter_count: int, log_likelihood: float, total_weight: float) -> float:
    """Return −2 · log-likelihood + parameters · log(rows) (Schwarz, 1978)."""
    # Weights that sum to 1 or less must not make the penalty negative.
    return parameter_count * math.log(max(total_weight, 2)) - 2 * log_likelihood
