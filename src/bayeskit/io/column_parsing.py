"""Type inference for the columns of a `RawTable`: missing values, labels, booleans and numbers."""

import re
import zlib
from collections import defaultdict
from functools import reduce
from itertools import filterfalse
from operator import or_
from typing import NamedTuple

import polars as pl

from bayeskit._runtime.exceptions import (
    InputError,
    emit_warning,
    format_count,
    format_list,
    format_value,
)
from bayeskit.io.cells import (
    AMBIGUOUS_MISSING_MARKERS,
    LOW_CARDINALITY_LIMIT,
    MISSING_MARKERS,
    normalize_label,
    parse_boolean,
)
from bayeskit.io.column_names import match_columns
from bayeskit.io.column_properties import InferredColumnProperty
from bayeskit.io.labels import cast_to_enum
from bayeskit.io.number_parsing import ParsedNumbers, parse_numbers
from bayeskit.io.numerals import is_numeral
from bayeskit.io.raw_table import RawTable, build_cell_locator
from bayeskit.io.read_options import ReadRequest
from bayeskit.io.states import StateIndex, parse_literal
from bayeskit.io.string_series import find_spellings, replace_strings
from bayeskit.io.temporal_types import get_temporal_kind

# The GBK bytes of these units are also valid UTF-8, for letters that do not follow digits.
_MISDECODED_AMOUNT = re.compile(rf"[-+]?[0-9][0-9.,]* ?[{'元台只支页瓶双'.encode('gbk').decode()}]")


class ParsedTable(NamedTuple):
    """Typed columns, and the properties that were inferred in order to type them."""

    frame: pl.DataFrame
    properties: set[InferredColumnProperty]


def parse_columns(file_name: str, table: RawTable, request: ReadRequest) -> ParsedTable:
    """Convert the requested columns of `table` to the types that `read_table` returns."""
    names = list(table.columns)
    label_columns = request.match_known_labels(names)
    texts = {name: table.convert_temporal_to_text(name) for name in label_columns}
    table = table._replace(columns=table.columns | texts)
    # The format's reader has checked the required names against all of the file's columns.
    selected = request.replace_hints(required_columns={}).select_columns(names)
    columns = {name: column for name, column in table.columns.items() if name in selected}
    spellings = find_spellings({n: c for n, c in columns.items() if c.dtype == pl.String})

    parser = _ColumnParser(table, request)
    frame = pl.DataFrame({n: parser.parse_column(n, spellings.get(n, [])) for n in columns})
    for marker, affected in sorted(parser.ambiguous_markers.items()):
        emit_warning(
            t"{file_name}: {marker!r} was read as missing in "
            t"{format_count(len(affected), 'column')} of labels ({format_list(affected)}). "
            t"If it is a label, list the missing values with missing= (--missing)",
            cause=("missing marker", marker),
        )
    return ParsedTable(frame, parser.properties)


class _ColumnParser:
    """Parses the columns of one table, and accumulates their properties and warnings."""

    def __init__(self, table: RawTable, request: ReadRequest) -> None:
        names, hints = list(table.columns), request.hints
        self.table, self.options = table, request.options
        self.known_labels = dict.fromkeys(table.label_columns, frozenset[str]())
        self.known_labels |= request.match_known_labels(names)
        self.numeric_columns = hints.numeric_columns
        self.integer_label_columns = match_columns(hints.integer_label_columns, names)
        self.fallback_label_columns = match_columns(hints.fallback_label_columns, names)
        self.boolean_text_columns = match_columns(
            () if table.has_native_booleans else hints.boolean_text_columns, names
        )
        self.user_markers = self.options.missing or frozenset()
        self.ambiguous_markers: dict[str, list[str]] = defaultdict(list)
        """For each marker that may be a label, the columns in which it was read as missing."""
        self.properties: set[InferredColumnProperty] = set()

    def parse_column(self, name: str, spellings: list[str]) -> pl.Series:
        """Return the typed column `name`, whose distinct strings are `spellings`."""
        column = self.table.columns[name]
        if column.dtype.is_temporal():
            return self._parse_temporal(name, column)
        if isinstance(column.dtype, pl.Enum):
            column = self._drop_missing_states(name, column)
        elif column.dtype == pl.String:
            column = self._parse_strings(name, column, spellings)
        elif column.dtype.is_numeric():
            decimal = "." if column.dtype.is_float() else None
            self._record_number_format(name, ParsedNumbers(column, "", decimal))

        missing_numbers = self.options.cell_options.missing_numbers
        if missing_numbers and column.dtype.is_numeric():
            column = column.set(column.cast(pl.Float64).is_in(missing_numbers), None)
        column = self._apply_label_options(name, column)
        if column.count():
            self._record_property(name, "type", _describe_type(column.dtype))
        return column

    def _apply_label_options(self, name: str, column: pl.Series) -> pl.Series:
        if name in self.known_labels and column.dtype not in (pl.String, pl.Enum):
            column = column.cast(pl.String).str.strip_suffix(".0")
        if name in self.integer_label_columns and column.dtype == pl.String:
            integers = column.cast(pl.Int64, strict=False)
            if integers.cast(pl.String).equals(column):
                return integers
        return column

    def _parse_temporal(self, name: str, column: pl.Series) -> pl.Series:
        if self.user_markers:
            is_missing = self.table.convert_temporal_to_text(name).is_in(self.user_markers)
            column = column.clone().scatter(is_missing.arg_true(), None)
        if column.count():
            self._record_property(name, "type", get_temporal_kind(column.dtype))
        return column

    def _drop_missing_states(self, name: str, column: pl.Series) -> pl.Series:
        markers = self.user_markers - self.known_labels.get(name, set())
        if not markers:
            return column
        states = [state for state in column.dtype.categories if state not in markers]  # type: ignore[attr-defined]
        return column.cast(pl.String).cast(pl.Enum(states), strict=False)

    def _parse_strings(self, name: str, column: pl.Series, spellings: list[str]) -> pl.Series:
        """Return strings as normalised labels, or as the numbers or booleans that they spell."""
        column, labels, markers = self._normalize_strings(name, column, spellings)
        uses_default_markers = self.options.missing is None
        if uses_default_markers and ("+" in labels or "-" in markers):
            self._record_property(name, "hyphen", "label" if "+" in labels else "missing")
        if name in self.known_labels:
            column = self._match_stored_numbers(name, column)
        else:
            values = self._parse_values(name, column, labels)
            if values is not None:
                return values
            self._reject_misdecoded_amounts(name, column, labels)
        if labels and uses_default_markers:
            for marker in markers & AMBIGUOUS_MISSING_MARKERS:
                self.ambiguous_markers[marker].append(name)
        # An Enum tells a model that none of the labels is a missing value.
        return cast_to_enum(column) if labels & MISSING_MARKERS else column

    def _match_stored_numbers(self, name: str, column: pl.Series) -> pl.Series:
        """Spell a stored number as the known label that it equals, such as "2" for JSON's 2.0."""
        find_stored_numbers, known = (
            self.table.stored_number_finders.get(name),
            self.known_labels[name],
        )
        if not (find_stored_numbers and known):
            return column
        states, labels = StateIndex(sorted(known)), set(column.drop_nulls().unique())
        indices = {label: states.find_index(parse_literal(label)) for label in labels - known}
        matches = {label: states.values[i] for label, i in indices.items() if i is not None}
        if not matches:
            return column
        return column.replace(matches).zip_with(find_stored_numbers().fill_null(False), column)

    def _normalize_strings(
        self, name: str, column: pl.Series, spellings: list[str]
    ) -> tuple[pl.Series, set[str], set[str]]:
        """Return the normalised column, its labels, and the markers that became null in it."""
        normalized = {text: normalize_label(text) for text in spellings}
        labels = set(normalized.values())
        known_labels = self.known_labels.get(name, frozenset())
        markers = self.options.select_missing_markers(labels | known_labels) - (known_labels - {""})
        replacements: dict[str, str | None] = {
            text: None if label in markers else label
            for text, label in normalized.items()
            if label != text or label in markers
        }
        # `spellings` may omit a marker that is a regular numeral or word.
        replacements |= dict.fromkeys(markers & self.user_markers)
        return replace_strings(column, replacements), labels - markers, labels & markers

    def _parse_values(self, name: str, column: pl.Series, labels: set[str]) -> pl.Series | None:
        """Return the column as numbers or booleans, or None if it contains labels."""
        if name not in self.numeric_columns and not any(map(is_numeral, labels)):
            return self._parse_booleans(name, column, labels)
        try:
            return self._parse_numerals(name, column, labels)
        except InputError:
            if name in self.fallback_label_columns:
                return None
            raise

    def _parse_numerals(self, name: str, column: pl.Series, labels: set[str]) -> pl.Series | None:
        numbers = parse_numbers(
            column,
            build_cell_locator(self.table.format_location, name),
            required=name in self.numeric_columns,
            decimal=self.table.decimal or self.numeric_columns.get(name),
            separator=self.table.separator,
            find_stored_numbers=self.table.stored_number_finders.get(name),
        )
        if numbers is not None:
            self._record_number_format(name, numbers)
            return numbers.values
        are_identifiers = len(labels) > LOW_CARDINALITY_LIMIT and all(map(str.isdecimal, labels))
        if not are_identifiers and all(map(is_numeral, labels)):
            checksum = zlib.crc32("\n".join(sorted(labels)).encode())
            self._record_property(name, "numerals", str(checksum))
        return None

    def _reject_misdecoded_amounts(self, name: str, column: pl.Series, labels: set[str]) -> None:
        """Raise if a delimited file has amounts such as 12元 in GBK, but was read as UTF-8."""
        if self.options.encoding or not self.table.separator:
            return
        if amounts := [*filter(_MISDECODED_AMOUNT.match, filterfalse(str.isascii, labels))]:
            row = column.is_in(amounts).arg_true()[0]
            location, label = build_cell_locator(self.table.format_location, name)(row), column[row]
            raise InputError(
                t"{location}: the cell is {format_value(label)} "
                t"in UTF-8, and {format_value(label.encode().decode('gbk', 'replace'))} in GBK. "
                t"Pass encoding='gbk' or encoding='utf-8' (--encoding)"
            )

    def _parse_booleans(self, name: str, column: pl.Series, labels: set[str]) -> pl.Series | None:
        if not labels or any(parse_boolean(label) is None for label in labels):
            return None
        has_unique_spellings = len(set(map(parse_boolean, labels))) == len(labels)
        if name in self.boolean_text_columns and has_unique_spellings:
            for label in labels:
                self._record_property(name, label.lower(), label)
            return None
        true_spellings = list(filter(parse_boolean, labels)) or ["true"]
        return reduce(or_, (column == spelling for spelling in true_spellings))

    def _record_number_format(self, name: str, numbers: ParsedNumbers) -> None:
        if not numbers.values.count():
            return
        if numbers.unit is not None:
            self._record_property(name, "unit", numbers.unit)
        if numbers.decimal and not self.table.decimal:
            self._record_property(name, "decimal_mark", numbers.decimal)

    def _record_property(self, name: str, aspect: str, value: str) -> None:
        self.properties.add(InferredColumnProperty(name, aspect, value))


def _describe_type(dtype: pl.DataType) -> str:
    if dtype == pl.Boolean:
        return "booleans"
    return "numbers" if dtype.is_numeric() else "labels"
