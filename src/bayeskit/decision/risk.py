"""The Bayes decision rule: take the action of least expected loss."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_count, format_list, format_value
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.table import Table, to_table
from bayeskit.decision.class_names import mentions_class
from bayeskit.decision.loss import parse_loss
from bayeskit.decision.row_losses import RowLosses
from bayeskit.distributions.normalization import TIE_TOLERANCE
from bayeskit.io.labels import Label, is_instance, to_label, to_label_array
from bayeskit.io.states import StateIndex

_MAX_RISKS_PER_BATCH = 1 << 21
_MIN_BLAS_SIZE = 100  # for a smaller loss matrix, starting BLAS's threads costs more than the sums
_PROBABILITY_SUM_TOLERANCE = 0.02
_PREDICTION_COLUMN = re.compile(r"^p\((.+)\)$")  # as `predict` names its probabilities
_COMPLEMENT_COLUMN = re.compile(r"\W*1\s*[-−]\s*(?i:p|prob\w*)(?![^\W_])")  # "1 - p" names no class


class LossMatrix(NamedTuple):
    """The loss of each action in each class, for the rows of one table.

    The arrays that the methods take have an entry for each of those rows. For a part of the table,
    call `take_rows` first. A constant loss suits any number of rows.
    """

    actions: tuple[Label, ...]
    matrix: FloatArray
    """``matrix[a, c]`` is the loss of action a in class c, or 0 if that depends on the row."""
    row_losses: RowLosses | None = None
    """The cells that depend on the row."""

    def take_rows(self, rows: slice | IntArray) -> LossMatrix:
        """Return the loss for some of the rows."""
        if self.row_losses is None:
            return self
        return self._replace(row_losses=self.row_losses.take_rows(rows))

    def evaluate_row(self, row: int) -> LossMatrix:
        """Return the constant loss that holds in one row."""
        if self.row_losses is None:
            return self
        matrix = self.matrix.copy()
        for formula, [value] in self.row_losses.take_rows(slice(row, row + 1)).iter_values():
            matrix[formula.action_index, formula.class_indices] = value
        return LossMatrix(self.actions, matrix)

    def compute_costs(self, action_indices: IntArray, class_indices: IntArray) -> FloatArray:
        """Return the loss that each row incurs, given its action and its true class."""
        costs = self.matrix[action_indices, class_indices]
        for formula, values in self.row_losses.iter_values() if self.row_losses else ():
            is_taken = action_indices == formula.action_index
            np.copyto(costs, values, where=is_taken & np.isin(class_indices, formula.class_indices))
        return costs

    def compute_risks(self, posterior: FloatArray) -> FloatArray:
        """Return R(a | x) = Σ_c loss[a][c] · P(c | x), with shape (rows, actions)."""
        # With a row for each class and action, the sums and the search run along contiguous memory.
        by_class = np.ascontiguousarray(posterior.T)
        if self.matrix.size < _MIN_BLAS_SIZE:
            risks = np.einsum("ac,ci->ai", self.matrix, by_class)
        else:
            risks = self.matrix @ by_class
        for formula, values in self.row_losses.iter_values() if self.row_losses else ():
            risks[formula.action_index] += values * by_class[formula.class_indices].sum(axis=0)
        return risks.T

    def select_action_indices(self, posterior: FloatArray) -> IntArray:
        """Return the index of each row's action of least risk. A tie goes to the first action."""
        batch_size = 1 + _MAX_RISKS_PER_BATCH // len(self.actions)
        if len(posterior) > batch_size:
            starts = range(0, len(posterior), batch_size)
            batches = (slice(start, start + batch_size) for start in starts)
            return np.concatenate(
                [self.take_rows(rows).select_action_indices(posterior[rows]) for rows in batches]
            )
        return select_least_risk(self.compute_risks(posterior))

    def select_actions(self, posterior: FloatArray) -> Array:
        """Return the label of each row's action of least risk."""
        return to_label_array(self.actions)[self.select_action_indices(posterior)]


def select_least_risk(risks: FloatArray) -> IntArray:
    """Return the index of the least of each row's risks. A tie goes to the first."""
    min_risks = risks.min(axis=1, keepdims=True)
    return (risks <= min_risks + TIE_TOLERANCE * np.abs(min_risks)).argmax(axis=1)


def to_loss_matrix(
    loss: Any,
    classes: Sequence[Label],
    table: Table | None = None,
    feature_names: ColumnNames = (),
) -> LossMatrix:
    """Validate a loss against `classes`, and bind it to the rows of `table`.

    Parameters
    ----------
    loss : Loss, or any form that `decide` accepts
        For a stream, call `parse_loss` once, and pass its result with each chunk.
    classes : sequence
    table : Table, optional
        The rows, under the model's read options. Without it, the loss may name no column.
    feature_names : sequence of str
        The model's names for the columns of a table that has none.
    """
    actions, matrix, formulas = parse_loss(loss, classes)
    if not formulas:
        return LossMatrix(actions, matrix)
    if table is None:
        row_losses = RowLosses(formulas, to_table(np.empty((1, 0))), ())
        return LossMatrix(actions, matrix, row_losses).evaluate_row(0)
    is_positional = isinstance(table.names, range) and len(table.names) == len(feature_names)
    names = feature_names if is_positional else table.names
    return LossMatrix(actions, matrix, RowLosses(formulas, table, names))


def decide(probabilities: Any, loss: Any, classes: Iterable[Any], X: Any = None) -> Array:
    """Return the action of least risk for each row of any classifier's probabilities.

    The conditional risk of action a is R(a | x) = Σ_c loss[a][c] · P(c | x) (Duda, Hart and Stork,
    2001, section 2.2). A tie goes to the first action.

    Parameters
    ----------
    probabilities : array-like of shape (rows, classes) or (classes,)
        The posterior of each row. The columns of a frame, and the keys of a dict or a pandas
        series, are matched to `classes` by name, such as "good" or "p(good)".
    loss : dict, frame, path or None
        ``{action: {class: loss}}``, a table with a column ``action`` and a column for each class,
        or a file of either. None is the 0-1 loss. A cell is a number, the name of a column of `X`,
        arithmetic such as ``"0.6*amount"``, or a Polars expression.
    classes : iterable
        The class of each column of `probabilities`, such as a classifier's ``classes_``.
    X : table, optional
        The rows of `probabilities`, with the columns that `loss` names.

    Returns
    -------
    ndarray of shape (rows,)
        The actions, or one action for one-dimensional `probabilities`.
    """
    labels: list[Any] = [to_label(label) for label in classes]
    posterior = _validate_posterior(probabilities, labels)
    rows, table = np.atleast_2d(posterior), None if X is None else to_table(X)
    if table is not None and table.n_rows != len(rows):
        raise InputError(
            t"X has {format_count(table.n_rows, 'row')}, but probabilities has {len(rows):,}"
        )
    actions = to_loss_matrix(loss, labels, table).select_actions(rows)
    return actions if posterior.ndim == 2 else actions[0]


def _validate_posterior(probabilities: Any, classes: list[Any]) -> FloatArray:
    """Return `probabilities` as an array whose last axis is in the order of `classes`."""
    probabilities = _select_class_columns(probabilities, classes)
    try:
        posterior = np.asarray(probabilities, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(t"probabilities must be numbers: {error}") from None
    if posterior.ndim not in (1, 2) or posterior.shape[-1] != len(classes):
        raise InputError(
            t"probabilities have shape {posterior.shape}, but need one column for each of the "
            t"classes {format_list(classes)}"
        )
    rows = np.atleast_2d(posterior)
    is_normalized = np.abs(np.einsum("ic->i", rows) - 1) <= _PROBABILITY_SUM_TOLERANCE
    if not (is_normalized.all() and rows.min(initial=0) >= 0):
        row = (is_normalized & (rows >= 0).all(axis=1)).argmin()
        raise InputError(t"row {row} of the probabilities is not a distribution: {rows[row]}")
    return posterior


def _select_class_columns(probabilities: Any, classes: list[Any]) -> Any:
    """Order named probabilities as `classes`. Names that refer to no class are ignored."""
    is_keyed = isinstance(probabilities, Mapping) or is_instance(probabilities, "pandas", "Series")
    names = list(probabilities.keys() if is_keyed else getattr(probabilities, "columns", ()))
    positions = range(len(names))
    if names == [f"column_{index}" for index in positions] or (
        names == list(positions) and not isinstance(probabilities, Mapping)
    ):
        return probabilities
    unwrapped = [_PREDICTION_COLUMN.sub(r"\1", n) if isinstance(n, str) else n for n in names]
    for columns in map(StateIndex, (names, unwrapped)):
        indices = map(columns.find_with_case_fallback, classes)
        selected = [names[index] for index in indices if index is not None]
        if len(set(selected)) == len(classes):
            if is_keyed:
                return np.transpose([probabilities[name] for name in selected])
            return probabilities[selected]
    texts = ["" if _COMPLEMENT_COLUMN.match(str(name)) else str(name) for name in names]
    for position, label in enumerate(classes):
        matches = [index for index, text in enumerate(texts) if mentions_class(text, label)]
        if matches and position not in matches:
            raise InputError(
                t"probabilities has the columns {format_list(names)}, but the classes are "
                t"{format_list(classes)}, so {format_value(names[matches[0]])} would be read as "
                t"another class. Name each column after its class"
            )
    return probabilities
