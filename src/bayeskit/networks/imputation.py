"""Imputation of a table's missing values with their most probable joint state."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import BoolArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence
from bayeskit._runtime.parallel import limit_threads
from bayeskit._runtime.progress import track_progress
from bayeskit.data.cell_replacement import (
    convert_seconds,
    find_template_cell,
    get_column_cells,
    replace_columns,
)
from bayeskit.data.table import Table, to_table
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.decomposition import GROUPED_LINK_ROWS
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.missing_components import SUMMED_OUT, MissingComponents
from bayeskit.inference.noisy_elimination import ExactEngine, NoisyElimination
from bayeskit.inference.observations import (
    check_rows_possible,
    encode_observations,
    expand_to_all_variables,
    factorize_rows,
)
from bayeskit.io.cells import MISSING_MARKERS
from bayeskit.io.states import parse_literal

_STATES_PER_VARIABLE = 4_000  # joint states enumerated in the time of planning for one variable
_MAX_ENUMERATION_LIMIT = 1 << 20


def impute_frame(engine: ExactEngine, frame: Any, n_jobs: int | None) -> Any:
    """Return a copy of `frame` without missing values in the network's variables.

    Absent columns and unseen labels are summed out, and are not changed.
    """
    network = engine.model
    with limit_threads(n_jobs):
        table, variables, states = encode_observations(network, to_table(frame))
        is_missing = find_missing_states(table, states)
        rows = np.where(is_missing, UNOBSERVED, np.where(states < 0, SUMMED_OUT, states))
        rows = expand_to_all_variables(rows, variables, len(network.names), SUMMED_OUT)
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        codes, first_indices = factorize_rows(rows[incomplete])
        completed, is_possible = _find_map_rows(engine, rows[incomplete[first_indices]])
    check_rows_possible(table, incomplete[~is_possible[codes]])
    rows[incomplete] = completed[codes]
    states = np.where(is_missing, rows[:, variables], states)
    columns = build_imputed_columns(network, table, variables, states, is_missing)
    return replace_columns(frame, columns)


def find_missing_states(table: Table, states: IntArray) -> BoolArray:
    """Return whether each cell of `table`, encoded as `states`, is missing rather than unseen."""
    return np.column_stack([_find_missing(table, j) for j in range(states.shape[1])]) & (states < 0)


def build_imputed_columns(
    network: IndexedNetwork,
    table: Table,
    variables: IntArray,
    states: IntArray,
    is_missing: BoolArray,
) -> dict[int, list[Any]]:
    """Return each incomplete column by its source index, filled in from the completed `states`."""
    columns = {}
    for j in np.flatnonzero(is_missing.any(axis=0)).tolist():
        v, source_index = int(variables[j]), table.get_source_index(j)
        cells = columns[source_index] = get_column_cells(table.source, source_index)
        # A list of only None has no type, so a state such as "01" is not converted to a number.
        is_untyped = is_missing[:, j].all() and not hasattr(
            table.source.get_column(source_index), "dtype"
        )
        is_numeric = bool(table.holds_numbers[j]) and (v in network.bins or not is_untyped)
        for state in np.unique(states[is_missing[:, j], j]).tolist():
            has_state = states[:, j] == state
            same_state_cells = [cells[i] for i in np.flatnonzero(has_state & ~is_missing[:, j])]
            if same_state_cells:
                cell = _select_typical_cell(same_state_cells, is_numeric=is_numeric)
            else:
                template = find_template_cell(table.source, source_index)
                cell = _format_state(network, v, state, template, is_numeric=is_numeric)
            for i in np.flatnonzero(is_missing[:, j] & has_state).tolist():
                cells[i] = cell
    return columns


def _find_missing(table: Table, column: int) -> BoolArray:
    codes, labels, _ = table.factorize_column(column)
    return np.array([label is None or label in MISSING_MARKERS for label in labels], bool)[codes]


def _find_map_rows(engine: ExactEngine, rows: IntArray) -> tuple[IntArray, BoolArray]:
    """Return `rows` completed with their MAP states, and whether each row is possible."""
    network, variable_count = engine.model, rows.shape[1]
    if isinstance(engine, NoisyElimination):
        network = engine.get_tabular_engine(GROUPED_LINK_ROWS).model
    all_rows = expand_to_all_variables(rows, range(variable_count), len(network.names), SUMMED_OUT)
    limit = min(_STATES_PER_VARIABLE * len(network.names), _MAX_ENUMERATION_LIMIT)
    is_enumerated = np.isfinite(
        MissingComponents(network.families, all_rows, limit).count_joint_states()
    )
    completed, is_possible = rows.copy(), is_enumerated.copy()
    components = MissingComponents(network.families, all_rows[is_enumerated], limit)
    states, log_probabilities = components.find_map_states(network.entries)
    completed[is_enumerated] = states[:, :variable_count]
    is_possible[is_enumerated] = log_probabilities > -np.inf

    # Rows with the same pattern of missing values are made consecutive, to share a cached plan.
    remaining = np.flatnonzero(~is_enumerated)
    patterns, _ = factorize_rows(np.minimum(rows[remaining], 0))
    for i in track_progress(remaining[np.argsort(patterns)], len(remaining), "Imputing"):
        observed = {v: state for v, state in enumerate(rows[i].tolist()) if state >= 0}
        missing = np.flatnonzero(rows[i] == UNOBSERVED).tolist()
        with suppress(ImpossibleEvidence):
            completed[i] = engine.find_map_states(missing, Evidence(observed, {}))
            is_possible[i] = True
    return completed, is_possible


def _select_typical_cell(cells: list[Any], *, is_numeric: bool) -> Any:
    """Return the low median of numeric `cells`, and otherwise the first."""
    return sorted(cells)[(len(cells) - 1) // 2] if is_numeric else cells[0]


def _format_state(
    network: IndexedNetwork, v: int, state: int, template: Any, *, is_numeric: bool
) -> Any:
    """Return a cell, of the same type as `template`, for a state that no observed cell has."""
    if v in network.bins:
        midpoint = _compute_bin_midpoint(network.cuts[v].tolist(), state)
        if temporal_type := network.bins[v].temporal_type:
            return convert_seconds(midpoint, temporal_type, template)
        if is_numeric:
            return midpoint
    states = network.states[v]
    label = states.values[state]
    if is_numeric and states.find_index(parse_literal(label)) == state:
        return parse_literal(label)
    return label


def _compute_bin_midpoint(cuts: list[float], state: int) -> float:
    """Return the middle of a bin, where the outer bins have the mean width of the inner ones."""
    if not cuts:
        return 0.0
    width = (cuts[-1] - cuts[0]) / (len(cuts) - 1) if len(cuts) > 1 else abs(cuts[0]) or 1.0
    edges = [cuts[0] - width, *cuts, cuts[-1] + width]
    return (edges[state] + edges[state + 1]) / 2
