"""The rows of a request: the columns that they need, and their conversion to a table."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from bayeskit._runtime.cancellation import raise_if_cancelled
from bayeskit._runtime.exceptions import InputError
from bayeskit.classifiers.generative import GenerativeClassifier
from bayeskit.data.adapters import to_source
from bayeskit.data.schema import ColumnType, Schema, build_missing_columns_error
from bayeskit.data.table import Table
from bayeskit.decision.loss import Loss
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.column_names import find_names
from bayeskit.results.predictions import Predictor
from bayeskit.server.json_bodies import format_json, format_path
from bayeskit.server.limits import Limits

_CELLS_PER_REASON = 3  # its text, its column and its contribution


def get_schema(model: Any) -> Schema:
    """Return the columns of a classifier or a mixture."""
    is_classifier = isinstance(model, GenerativeClassifier)
    return model.schema_ if is_classifier else model.get_fitted_state().schema


def index_features(schema: Schema) -> dict[str, int]:
    """Return the index, by name, of each column that a row needs: all but the identifiers."""
    indices = [j for j, kind in enumerate(schema.column_types) if kind != ColumnType.IDENTIFIER]
    return {str(schema.names[j]): j for j in indices or range(len(schema.names))}


def list_loss_columns(loss: Loss | None, features: Iterable[str]) -> list[str]:
    """Return the columns that `loss` reads. A cell that is not arithmetic names one column."""
    names, known_names = [], list(features)
    for formula in loss.formulas if loss else ():
        try:
            names += formula.list_columns(known_names)
        except InputError:
            names.append(formula.source)
    return list(dict.fromkeys(names))


def check_result_size(
    limits: Limits, predictor: Predictor, row_count: int, kept_count: int = 0
) -> None:
    """Raise `TooLarge` if the predictions of `row_count` rows would exceed a limit."""
    width = len(predictor.classes) + _CELLS_PER_REASON * (predictor.reason_count or 0)
    width += kept_count + (len(predictor.loss.actions) if predictor.loss else 0)
    limits.check_count("max_rows", row_count, "the number of rows")
    limits.check_count("max_result_cells", row_count * width, "the size of the result")


def validate_rows(body: Any) -> list[dict[str, Any]]:
    """Return `body`, which must be an array of objects."""
    if not isinstance(body, list):
        raise InputError(
            t'the body must be an array of rows, such as [{{"column": 1}}], not {format_json(body)}'
        )
    for index, row in enumerate(body):
        if not isinstance(row, dict):
            raise InputError(t"{format_path((index,))} must be an object, not {format_json(row)}")
    return body


def build_table(
    rows: list[dict[str, Any]],
    names: Sequence[str],
    options: CellOptions,
    string_columns: Container[str],
) -> Table:
    """Return the columns `names` of one or more rows, each of which must have them all.

    In `string_columns`, whose states are strings, a boolean stands for the text true or false.
    """
    records = (_select_cells(row, names, index) for index, row in enumerate(rows))
    columns = dict(zip(names, zip(*records, strict=True), strict=True))
    for name, cells in columns.items():
        types = set(map(type, cells))
        if list in types or dict in types:
            index = next(i for i, cell in enumerate(cells) if isinstance(cell, list | dict))
            raise InputError(
                t"{format_path((index, name))} holds {format_json(cells[index])}, "
                t"not a label or a number"
            )
        if bool in types and name in string_columns:
            columns[name] = cells = tuple(map(_format_boolean, cells))
        if options.decimal == "," and str in types:  # the whole column is then parsed as text
            columns[name] = tuple(map(_apply_decimal_comma, cells))
    return Table(to_source(columns), options=options)


def _select_cells(row: dict[str, Any], names: Sequence[str], index: int) -> list[Any]:
    """Return a row's cells. As in a file's header, a key may differ in case or spacing."""
    try:
        return [row[name] for name in names]
    except KeyError:
        raise_if_cancelled()
    keys, positions = list(row), find_names(names, row)
    if absent := [name for name, j in zip(names, positions, strict=True) if j is None]:
        raise build_missing_columns_error(format_path((index,)), absent, keys)
    return [row[keys[position]] for position in positions if position is not None]


def _format_boolean(cell: Any) -> Any:
    return format_json(cell) if type(cell) is bool else cell


def _apply_decimal_comma(cell: Any) -> Any:
    return str(cell).replace(".", ",") if type(cell) is float else cell
