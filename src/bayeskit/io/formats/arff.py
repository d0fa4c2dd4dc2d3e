"""Weka's ARFF, dense and sparse. The file declares each column's type, so none is inferred."""

import re
from collections.abc import Iterator
from itertools import batched, chain, islice
from typing import NamedTuple

import polars as pl

from bayeskit._runtime.exceptions import InputError, format_count, format_list, format_value
from bayeskit._runtime.memory import get_memory_limit
from bayeskit.io.cells import normalize_label
from bayeskit.io.column_names import deduplicate_names
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.base import TableFormat
from bayeskit.io.limits import check_shape
from bayeskit.io.number_parsing import parse_required_numbers
from bayeskit.io.raw_table import Locator, RawTable, build_cell_locator
from bayeskit.io.read_options import ReadRequest
from bayeskit.io.string_series import normalize_label_series
from bayeskit.io.temporal_types import parse_java_dates

_FILE_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:[^%'\"\\]++|{_QUOTED}|\\['\"]|[^%]|(?<![\s}}'\"])%)*+")
_FIELD = re.compile(rf"(?:^|,)\s*+((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_SEPARATOR = re.compile(rf"({_QUOTED}|\\.)|,\s*+|(?<!\s)(?=\s*?[\t,])\s++(?:,\s*+)?")
"""A comma or tabs, or else a quoted value in which they are no separator."""
_SIMPLE_FIELD = r"""(?:[^,'"{}]*| *'[^,'"\\]*' *| *"[^,'"\\]*" *)"""
_ROW_WEIGHT = re.compile(r",\s*\{[\d.\s]+\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")
_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_CELL_BYTES = 24
_BATCH_CELLS = 1 << 20

type _NumberedLines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    name: str
    type: str
    states: list[str]
    date_pattern: str = ""

    @property
    def default_value(self) -> str | None:
        """The value of this attribute in a sparse row that omits it."""
        return "0" if self.type in _NUMERIC_TYPES else next(iter(self.states), None)


def _is_arff(head: FileContent) -> bool:
    return _FILE_START.match(head.data) is not None


def _read_file(content: FileContent, request: ReadRequest) -> RawTable:
    lines = _iter_lines(content)
    attributes = _read_attributes(lines, content)
    line_numbers, cells = _read_cells(lines, attributes, content)

    def locate_row(row: int) -> str:
        return content.format_location(line_numbers[row])

    names = deduplicate_names(attribute.name for attribute in attributes)
    selected, missing = request.select_columns(names), request.options.missing
    columns, temporal_text = {}, {}
    for index, (name, attribute) in enumerate(zip(names, attributes, strict=True)):
        if name not in selected:
            continue
        text = cells.gather_every(len(attributes), index)
        locate_cell = build_cell_locator(locate_row, name)
        columns[name] = _convert_column(text, attribute, missing, locate_cell)
        if columns[name].dtype.is_temporal():
            temporal_text[name] = text
    label_columns = [name for name, column in columns.items() if column.dtype == pl.String]
    return RawTable(columns, locate_row, ".", label_columns, temporal_text=temporal_text)


def _iter_lines(content: FileContent) -> _NumberedLines:
    """Yield the numbered, non-empty lines without their comments."""
    for line_number, line in enumerate(content.iter_lines(), 1):
        if "%" in line and (match := _BEFORE_COMMENT.match(" " + line)):
            line = match[0]
        if line := line.strip():
            yield line_number, line


def _read_attributes(lines: _NumberedLines, content: FileContent) -> list[_Attribute]:
    """Consume `lines` up to and including @data."""
    attributes: list[_Attribute] = []
    for line_number, line in lines:
        if line.lower() == "@data":
            if not attributes:
                raise InputError(t"{content.name} has no @attribute line")
            return attributes
        if not line.lower().startswith("@relation"):
            attributes.append(_parse_attribute(line, content.format_location(line_number)))
            if len(attributes) % 10_000 == 0:
                check_shape(content.name, 0, len(attributes), _CELL_BYTES)
    raise InputError(t"{content.name} has no @data line")


def _parse_attribute(line: str, location: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise InputError(
            t"{location}: expected '@attribute NAME TYPE' or '@data', not {format_value(line)}"
        )
    name, declaration = _parse_field(match[1]) or "", match[2]
    if declaration.startswith("{") and declaration.endswith("}"):
        states = dict.fromkeys(map(_parse_field, _split_fields(declaration[1:-1])))
        return _Attribute(name, "nominal", [state for state in states if state])
    type_name = declaration.split()[0].lower()
    if type_name not in (*_NUMERIC_TYPES, "string", "date"):
        raise InputError(
            t"{location}: attribute {format_value(name)} has the type {format_value(declaration)}; "
            t"the types read are numeric, string, date and a list of states in braces"
        )
    date_pattern = _parse_field(declaration[len(type_name) :]) or _DEFAULT_DATE_PATTERN
    return _Attribute(name, type_name, [], date_pattern)


def _read_cells(
    lines: _NumberedLines, attributes: list[_Attribute], content: FileContent
) -> tuple[list[int], pl.Series]:
    """Return each row's line number, and all cells in row-major order."""
    width = len(attributes)
    defaults = [attribute.default_value for attribute in attributes]
    # Rows are counted before any is expanded, since even the sparse row {} has every cell.
    max_row_count = int(min(get_memory_limit(), 1e18)) // (_CELL_BYTES * width)
    rows = list(islice(lines, max_row_count + 1))
    check_shape(content.name, len(rows), width, _CELL_BYTES)
    cells = pl.Series(dtype=pl.String)
    for batch in batched(rows, 1 + _BATCH_CELLS // width, strict=False):
        batch_cells = _split_simple_rows([line for _, line in batch], width)
        if batch_cells is None:
            parsed = (_parse_row(line, defaults, content.format_location(n)) for n, line in batch)
            batch_cells = pl.Series(list(chain.from_iterable(parsed)), dtype=pl.String)
        cells.append(batch_cells)
    return [line_number for line_number, _ in rows], cells.rechunk()


def _split_simple_rows(lines: list[str], width: int) -> pl.Series | None:
    """Split rows with Polars; None unless all are dense, with no comma or escape in a value."""
    texts = pl.Series(lines)
    has_width = texts.str.count_matches(",", literal=True) == width - 1
    if not (has_width & texts.str.contains(rf"^{_SIMPLE_FIELD}(?:,{_SIMPLE_FIELD})*$")).all():
        return None
    fields = texts.str.split(",").explode().str.strip_chars()
    cells = fields.set(fields == "?", None).str.strip_chars("'\"").str.strip_chars()
    if not all(map(str.isascii, lines)):
        cells = normalize_label_series(cells)
    return cells.set(cells == "", None)


def _parse_row(line: str, defaults: list[str | None], location: str) -> list[str | None]:
    if _ROW_WEIGHT.search(line):
        raise InputError(t"{location}: weights in braces are not read; put them in a column")
    if line.startswith("{") and line.endswith("}"):
        return _parse_sparse_row(line[1:-1], defaults, location)
    fields = _split_fields(line)
    if len(fields) < len(defaults):
        fields = _split_fields(_SEPARATOR.sub(lambda match: match[1] or ",", line))
    if len(fields) != len(defaults):
        raise InputError(
            t"{location} has {format_count(len(fields), 'value')}, but the file declares "
            t"{format_count(len(defaults), 'attribute')}: {format_value(line)}"
        )
    return list(map(_parse_field, fields))


def _parse_sparse_row(text: str, defaults: list[str | None], location: str) -> list[str | None]:
    row = defaults.copy()
    for field in filter(str.strip, _split_fields(text)):
        index, *value = field.split(maxsplit=1)
        if not (value and index.isdecimal() and float(index) < len(row)):
            raise InputError(
                t"{location}: expected an index below {len(row)} and a value, "
                t"not {format_value(field)}"
            )
        row[int(index)] = _parse_field(value[0])
    return row


def _split_fields(text: str) -> list[str]:
    return _FIELD.findall(" " + text) if "'" in text or '"' in text else text.split(",")


def _parse_field(field: str) -> str | None:
    """Return a field without its quotes and escapes, or None if it is missing."""
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        unescaped = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
        return normalize_label(unescaped) or None
    return None if field in ("?", "") else normalize_label(field)


def _convert_column(
    text: pl.Series, attribute: _Attribute, missing: frozenset[str] | None, locate_cell: Locator
) -> pl.Series:
    if attribute.type in _NUMERIC_TYPES:
        observed = text.replace(dict.fromkeys(missing or ["NaN"], None))
        return parse_required_numbers(observed, locate_cell, ".")
    if attribute.type == "date":
        observed = text.replace(dict.fromkeys(missing or [""], None))
        dates = parse_java_dates(observed, attribute.date_pattern)
        return text if dates is None else dates
    if attribute.type == "nominal":
        return _convert_nominal(text, attribute.states, locate_cell)
    return text


def _convert_nominal(text: pl.Series, states: list[str], locate_cell: Locator) -> pl.Series:
    column = text.cast(pl.Enum(states), strict=False)
    if column.null_count() > text.null_count():
        row = (column.is_null() & text.is_not_null()).arg_true()[0]
        raise InputError(
            t"{locate_cell(row)}: {format_value(text[row])} is not among {format_list(states)}"
        )
    return column


ARFF = TableFormat(extensions=("arff",), is_binary=False, matches=_is_arff, read=_read_file)
