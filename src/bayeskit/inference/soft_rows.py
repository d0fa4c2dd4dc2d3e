"""Rows with soft evidence: a dict of likelihoods by state, in place of a cell."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import format_suggestion
from bayeskit._runtime.jit import divide_threshold
from bayeskit._runtime.progress import suppress_progress, track_progress
from bayeskit.data.table import Table, to_table
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.evidence import Evidence, to_evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.noisy_elimination import ExactEngine
from bayeskit.io.column_names import find_names


class EvidenceRows(NamedTuple):
    """A table of hard evidence, with the soft evidence of its rows."""

    table: Table
    soft_evidence: list[Evidence]
    """The likelihoods of each row. It is empty if no row has any."""


def to_evidence_rows(model: IndexedNetwork, frame: Any) -> EvidenceRows:
    """Split the likelihoods off one row or a list of rows, each a dict, and leave missing cells.

    In a dict of columns, a likelihood applies to every row. Any other table has no likelihood.
    """
    if isinstance(frame, EvidenceRows):
        return frame
    rows = frame if isinstance(frame, list | tuple) else [frame]
    if not rows or not all(isinstance(row, dict) for row in rows):
        return EvidenceRows(to_table(frame).with_options(model.read_options), [])
    names = {name for row in rows for name, cell in row.items() if isinstance(cell, Mapping)}
    names = {name for name in names if _is_variable_name(model, name)}
    if not names:
        return EvidenceRows(to_table(frame).with_options(model.read_options), [])
    likelihoods = [
        {name: cell for name, cell in row.items() if name in names and isinstance(cell, Mapping)}
        for row in rows
    ]
    soft_evidence = [to_evidence(model, cells) for cells in likelihoods]
    if isinstance(frame, dict):
        cells = {name: cell for name, cell in frame.items() if name not in names}
        row_count = to_table(cells).n_rows if cells else 1
        has_columns = any(np.ndim(cell) for cell in cells.values())
        frame = frame | dict.fromkeys(names, [None] * row_count if has_columns else None)
        soft_evidence *= row_count
    else:
        frame = [row | dict.fromkeys(cells) for row, cells in zip(rows, likelihoods, strict=True)]
    return EvidenceRows(to_table(frame).with_options(model.read_options), soft_evidence)


def compute_soft_log_joints(
    engine: ExactEngine,
    variables: IntArray,
    rows: IntArray,
    soft_evidence: list[Evidence],
    kept: tuple[int, ...],
) -> FloatArray:
    """Return log P(kept, row) for rows of the states of `variables`, one query at a time."""
    log_joints = np.empty((len(rows), engine.model.sizes[list(kept)].prod()))
    for index in track_progress(range(len(rows)), len(rows), "Answering"):
        with suppress_progress(), divide_threshold(len(rows)):
            evidence = soft_evidence[index]._replace(
                hard=to_observed_states(variables, rows[index])
            )
            log_joints[index] = engine.compute_log_joint(kept, evidence)
    return log_joints


def to_observed_states(variables: IntArray, row: IntArray) -> dict[int, int]:
    """Return the state of each of `variables` that is not missing in `row`."""
    is_observed = row != UNOBSERVED
    return dict(zip(variables[is_observed].tolist(), row[is_observed].tolist(), strict=True))


def _is_variable_name(model: IndexedNetwork, name: Any) -> bool:
    """Whether `name` matches a variable or nearly does. Another key may hold any nested record."""
    return (
        name in model.index_by_name
        or find_names([str(name)], model.names) != [None]
        or bool(format_suggestion(name, model.names))
    )
