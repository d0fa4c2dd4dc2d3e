"""A loss that is validated against a model's classes, and not yet bound to any rows."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.messages import localize_text
from bayeskit.data.adapters import ColumnNames
from bayeskit.decision.class_names import get_class_index
from bayeskit.decision.loss_tables import (
    LOSS_FORMATS,
    LossEntries,
    list_loss_entries,
    parse_json_loss,
    read_loss_file,
)
from bayeskit.decision.row_losses import LossFormula
from bayeskit.io.column_names import find_duplicates
from bayeskit.io.labels import Label, is_instance, to_label
from bayeskit.io.states import StateIndex
lazy from bayeskit.io.file_content import load_content, transcode_to_utf8


class Loss(NamedTuple):
    """The loss of each action in each class."""

    actions: tuple[Label, ...]
    matrix: FloatArray
    """The constant cells, as (actions, classes), with 0 in the cells of `formulas`."""
    formulas: tuple[LossFormula, ...] = ()

    def list_columns(self, names: ColumnNames) -> list[str]:
        """Return those of a table's `names` that the loss reads. Raise if it reads any other."""
        indices = {j for formula in self.formulas for j in formula.locate_columns(names).values()}
        return [str(names[index]) for index in sorted(indices)]


def parse_loss(loss: Any, classes: Sequence[Label]) -> Loss:
    """Validate `loss`, in any form that `decide` accepts, against `classes`.

    A `Loss` is returned unchanged, so it must have been parsed for the same classes.
    """
    if isinstance(loss, Loss):
        return loss
    if loss is None:
        if (byte_count := 16 * len(classes) ** 2) > get_memory_limit():
            subject = t"a 0-1 loss for {len(classes):,} classes"
            raise build_memory_error(subject, byte_count, "Give a loss")
        return Loss(tuple(classes), 1 - np.eye(len(classes)))
    if isinstance(loss, str | os.PathLike):
        return _read_loss(Path(loss).expanduser(), classes)
    return _build_loss(list_loss_entries(loss), classes)


def list_loss_columns(path: str | os.PathLike[str], names: ColumnNames) -> list[str]:
    """Return those of a table's `names` that a loss file reads, before its classes are known."""
    return _read_loss(Path(path).expanduser(), None).list_columns(names)


def _read_loss(path: Path, classes: Sequence[Label] | None) -> Loss:
    # The errors of the readers already name the file.
    is_json = path.suffix.lower() == ".json"
    json_content = transcode_to_utf8(load_content(path), None).data[:] if is_json else b""
    file = None if is_json else read_loss_file(path)
    try:
        entries = file.list_entries() if file else list_loss_entries(parse_json_loss(json_content))
        if classes is None:
            rows = (losses for _, losses in entries if isinstance(losses, dict))
            classes = list(next(rows, [""]))
        actions, matrix, formulas = _build_loss(entries, classes)
    except (ValueError, RecursionError) as error:
        raise InputError(t"{path}: {error}") from None
    # An action that names a class takes the type of that class: 1 for the text "1".
    class_indices = map(StateIndex(classes).find_index, actions)
    typed_actions = (
        action if index is None else classes[index]
        for action, index in zip(actions, class_indices, strict=True)
    )
    has_decimal_point = file is None or file.has_decimal_point
    located_formulas = (
        each._replace(
            subject=localize_text(t"{each.subject} in {path}"), has_decimal_point=has_decimal_point
        )
        for each in formulas
    )
    return Loss(tuple(typed_actions), matrix, tuple(located_formulas))


def _build_loss(entries: LossEntries, classes: Sequence[Label]) -> Loss:
    actions = [label for action, _ in entries if (label := to_label(action)) is not None]
    if not actions or len(actions) < len(entries) or "" in actions:
        raise InputError("the loss needs at least one action, and a name for each")
    if duplicates := find_duplicates(actions):
        raise InputError(t"the loss lists the action {format_value(duplicates[0])} twice")
    class_index, formulas = StateIndex(classes), []
    matrix = np.zeros((len(actions), len(classes)))
    for action_index, (action, losses) in enumerate(entries):
        for class_indices, cell, subject in _list_cells(action, losses, class_index):
            if callable(cell) or len(getattr(cell, "shape", ())) > 0:
                raise InputError(
                    t"{subject} must be a number, a column's name, arithmetic or a Polars "
                    t"expression, not {type(cell).__name__}. For a loss in each row, add a column "
                    t"to the table and name it"
                )
            value = cell if is_instance(cell, "polars", "Expr") else to_label(cell)
            if isinstance(value, int | float) and abs(value) <= sys.float_info.max:
                matrix[action_index, class_indices] = value
            elif is_instance(value, "polars", "Expr") or (isinstance(cell, str) and value):
                formulas.append(LossFormula(action_index, class_indices, value, subject))
            else:
                actual = t"blank" if value in (None, "") else format_value(value)
                raise InputError(t"{subject} must be a finite number, not {actual}")
    return Loss(tuple(actions), matrix, tuple(formulas))


def _list_cells(action: Any, losses: Any, classes: StateIndex) -> list[tuple[list[int], Any, str]]:
    """Return one action's cells, each between its class indices and its description."""
    subject = localize_text(t"the loss of {format_value(action)}")
    if not hasattr(losses, "items"):
        if isinstance(losses, Iterable) and not isinstance(losses, str):
            raise InputError(
                t"the losses of {format_value(action)} need the names of classes: {LOSS_FORMATS}"
            )
        return [(list(range(len(classes.values))), losses, subject)]
    cells = {}
    for name, cell in losses.items():
        index = get_class_index(name, classes, "the loss")
        cell_subject = localize_text(t"{subject} when the class is {format_value(name)}")
        if index in cells:
            raise InputError(t"{cell_subject} is given twice")
        cells[index] = [index], cell, cell_subject
    if missing := [label for index, label in enumerate(classes.values) if index not in cells]:
        raise InputError(t"{subject} is missing for the class {format_list(missing)}")
    return list(cells.values())
