"""The forms in which users give a loss, converted to one list of unvalidated entries."""

import json
import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl

from bayeskit._runtime.exceptions import InputError, build_unique_dict, format_list
from bayeskit.data.table import Table, to_table
from bayeskit.io.cells import normalize_label
from bayeskit.io.column_names import find_names
from bayeskit.io.labels import is_instance
from bayeskit.io.numerals import detect_decimal_mark, is_numeral, parse_numeral
from bayeskit.io.read_options import ReadHints, ReadOptions, ReadRequest
from bayeskit.io.states import parse_literal
lazy from bayeskit.io.column_parsing import parse_columns
lazy from bayeskit.io.file_content import load_content
lazy from bayeskit.io.formats.registry import read_raw_table
lazy from bayeskit.io.number_parsing import parse_numbers
lazy from bayeskit.io.raw_table import RawTable, build_cell_locator

type LossEntries = list[tuple[Any, Any]]
"""Each action with its losses: a mapping from class to loss, or one loss for all classes."""

LOSS_FORMATS = t"{{action: {{class: loss}}}}, or a table with a column 'action'"

_COMMENT_COLUMN = re.compile(r"(?i)(remark|note|comment|description|reason)s?|备注|说明")
_ROW_INDEX_COLUMN = re.compile(r"column_1|Unnamed: 0|__index_level_0__")


class LossFile(NamedTuple):
    """The cells of a table file, by column."""

    columns: dict[str, list[Any]]
    has_decimal_point: bool
    """Whether the point in a number such as 1.250 is known not to separate thousands."""

    def list_entries(self) -> LossEntries:
        """Return the entries."""
        return _list_table_entries(to_table(self.columns))


def list_loss_entries(loss: Any) -> LossEntries:
    """Return the entries of a mapping by action or by column, a list of records, or a frame."""
    if isinstance(loss, Mapping):
        if not _is_dict_of_columns(loss):
            return list(loss.items())
        frame = loss
    elif isinstance(loss, list | tuple) and loss and all(isinstance(row, Mapping) for row in loss):
        names = dict.fromkeys(name for row in loss for name in row)
        frame = {name: [row.get(name) for row in loss] for name in names}
    elif is_instance(loss, "pandas", "DataFrame"):
        frame = loss.reset_index() if loss.index.name else loss
    elif is_instance(loss, "polars", "LazyFrame") or hasattr(loss, "__arrow_c_stream__"):
        frame = loss
    else:
        raise InputError(
            t"books disagree on which way round a loss goes, so it needs names: {LOSS_FORMATS}"
        )
    return _list_table_entries(to_table(frame))


def parse_json_loss(content: bytes) -> Any:
    """Parse the content of a JSON file, and reject duplicate keys."""
    try:
        return json.loads(content, object_pairs_hook=build_unique_dict)
    except json.JSONDecodeError as error:
        raise InputError(t"line {error.lineno} is not JSON ({error.msg})") from None


def read_loss_file(path: Path) -> LossFile:
    """Read a table in which only empty cells are missing. Its sheet has the header cell "action".

    A column's numerals are parsed as in any table, apart from its other cells, which stay text.
    """
    options = ReadOptions.from_arguments(header=True, missing=[""], labels=["action"])
    request, content = (
        ReadRequest(options, ReadHints(sheet_header_cell="action")),
        load_content(path),
    )
    table = read_raw_table(content, request)
    texts: dict[tuple[str, int], str] = {}
    numerals: list[str] = []
    columns = dict(table.columns)
    for name, column in table.columns.items():
        cells = enumerate(column.to_list())
        labels = {row: normalize_label(cell) for row, cell in cells if isinstance(cell, str)}
        if _COMMENT_COLUMN.fullmatch(name) or request.match_known_labels([name]):
            continue
        numerals += filter(is_numeral, labels.values())
        texts |= {
            (name, row): text for row, text in labels.items() if text and not is_numeral(text)
        }
        if labels:
            columns[name] = _parse_numerals(table, name, labels)
    frame = parse_columns(content.name, table._replace(columns=columns), request).frame
    parsed = frame.to_dict(as_series=False)
    for (name, row), text in texts.items():
        parsed[name][row] = text
    default_mark = "," if table.separator == ";" else "."
    return LossFile(parsed, (table.decimal or detect_decimal_mark(numerals) or default_mark) == ".")


def _parse_numerals(table: RawTable, name: str, labels: dict[int, str]) -> pl.Series:
    """Return the column `name` with only the numerals among its `labels`, which are by row."""
    numerals = {row: numeral for row, label in labels.items() if (numeral := parse_numeral(label))}
    cells = [labels[row] if row in numerals else None for row in range(len(table.columns[name]))]
    column = pl.Series(name, cells, pl.String)
    numbers = parse_numbers(
        column,
        build_cell_locator(table.format_location, name),
        # In "2 amount", the word is a column without its operator, not a unit to drop.
        required=not any(numeral.has_word_unit for numeral in numerals.values()),
        decimal=table.decimal,
        separator=table.separator,
        find_stored_numbers=table.stored_number_finders.get(name),
        is_file=False,  # a loss takes none of the parameters of `read_table`
    )
    return column if numbers is None else numbers.values


def _is_dict_of_columns(loss: Mapping[Any, Any]) -> bool:
    """Return whether there is a key "action", and every value is a sequence without labels."""
    return find_names(["action"], map(str, loss)) != [None] and all(
        isinstance(cells, list | tuple | np.ndarray) or is_instance(cells, "polars", "Series")
        for cells in loss.values()
    )


def _list_table_entries(table: Table) -> LossEntries:
    names = [str(name) for name in table.names]
    [action_column] = find_names(["action"], names)
    if action_column is None:
        raise InputError(
            t"a loss table has 'action' as its first header cell or any other, a column for each "
            t"class, and a row for each action; this one has {format_list(names)}"
        )
    losses_by_class = {}
    for column, name in enumerate(names):
        if column == action_column or _ROW_INDEX_COLUMN.fullmatch(name):
            continue
        # One word makes the whole column text. Parsing each cell lets the error name that word.
        cells = [parse_literal(c) if isinstance(c, str) else c for c in _list_cells(table, column)]
        if not _COMMENT_COLUMN.fullmatch(name) or any(isinstance(cell, Real) for cell in cells):
            losses_by_class[name] = cells
    return [
        (action, {name: cells[row] for name, cells in losses_by_class.items()})
        for row, action in enumerate(_list_cells(table, action_column))
    ]


def _list_cells(table: Table, column: int) -> list[Any]:
    """Return the label of each cell, or its Polars expression."""
    codes, values, _ = table.factorize_column(column)
    cells = zip(table.source.get_column(column), codes, strict=True)
    return [cell if is_instance(cell, "polars", "Expr") else values[code] for cell, code in cells]
