"""A view of some rows and columns of a user's table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_list, format_suggestion, format_value
from bayeskit._runtime.fork_safety import check_polars_fork_safety
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.parallel import map_columns
from bayeskit.data.adapters import ColumnNames, Source, to_source
from bayeskit.data.temporal_columns import (
    TemporalColumn,
    TemporalFormat,
    convert_temporal_cells,
    parse_temporal_labels,
)
from bayeskit.io.cell_options import DEFAULT_CELL_OPTIONS, CellOptions
from bayeskit.io.cells import MISSING_MARKERS
from bayeskit.io.column_names import find_names
from bayeskit.io.labels import FactorizedColumn, Label
from bayeskit.io.temporal_grammar import parse_temporal_value
lazy from bayeskit.io.number_parsing import parse_numbers

MAX_MAGNITUDE = 1e100
"""The largest magnitude in a numeric column. Its square, times any row count, is finite."""

NUMBER_RANGE_MESSAGE = t"numbers must lie within ±{MAX_MAGNITUDE:g}, with no infinity"

ABSENT_COLUMN = -1
"""The source index of a column that a table lacks and that is never read."""

_VALIDATION_BATCH_CELLS = 100_000
_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)  # quicker to compare than scalar types

type NumberReader = Callable[[slice], Array]
"""Returns a batch of rows: C-ordered, read-only, and int64, or float64 with NaN if missing."""


class Table:
    """A view of a `Source`, which copies no data.

    Parameters
    ----------
    source : Source
        The adapter of the user's table.
    columns, rows : array of int, optional
        Indices into the source. None selects all.
    origin : callable, optional
        Formats the location, such as the file and line, of a row of the source.
    options : CellOptions
        The read options, which apply to every cell.
    formats : dict, optional
        The format of each temporal column, by source index. If None, it is detected on reading.
    """

    def __init__(
        self,
        source: Source,
        columns: IntArray | None = None,
        rows: IntArray | None = None,
        origin: Callable[[int], str] | None = None,
        options: CellOptions = DEFAULT_CELL_OPTIONS,
        formats: Mapping[int, TemporalFormat] | None = None,
    ):
        self.source, self.columns, self.rows, self.origin = source, columns, rows, origin
        self.options, self.formats = options, formats
        self.n_rows = source.n_rows if rows is None else len(rows)
        self.holds_numbers = source.holds_numbers
        if formats:
            self.holds_numbers = self.holds_numbers.copy()
            self.holds_numbers[[*formats]] = False
        if columns is None:
            self.names = source.names  # faster than the cached property
        else:
            self.holds_numbers = np.append(self.holds_numbers, False)[columns]

    @cached_property
    def names(self) -> ColumnNames:
        """The names of the selected columns."""
        names = self.source.names
        if self.columns is None:
            return names
        # A frame keeps its default names 0, 1, 2, … as names once its target is split off.
        is_positional = isinstance(names, range) and (
            not self.source.has_column_keys or len(names) == len(self.columns)
        )
        if is_positional and np.array_equal(self.columns, range(len(self.columns))):
            return range(len(self.columns))
        return [str(names[index]) for index in self.columns.tolist()]

    def select_columns(self, columns: IntArray) -> Table:
        """Return a view of some columns, which may include `ABSENT_COLUMN`."""
        if self.columns is not None:
            columns = np.append(self.columns, ABSENT_COLUMN)[columns]
        return Table(self.source, columns, self.rows, self.origin, self.options, self.formats)

    def take_rows(self, rows: IntArray) -> Table:
        """Return a view of some rows."""
        rows = rows if self.rows is None else self.rows[rows]
        return Table(self.source, self.columns, rows, self.origin, self.options, self.formats)

    def with_all_rows(self) -> Table:
        """Return a view of these columns with all the rows of the source."""
        return Table(self.source, self.columns, None, self.origin, self.options, self.formats)

    def with_options(self, options: CellOptions) -> Table:
        """Return this table under some read options, unless it already has any."""
        if self.options or not options:
            return self
        return Table(self.source, self.columns, self.rows, self.origin, options, self.formats)

    def with_formats(self, formats: Mapping[int, TemporalFormat]) -> Table:
        """Return this table with exactly these columns read as dates or durations."""
        source_formats = {self.get_source_index(j): formats[j] for j in formats}
        source_formats.pop(ABSENT_COLUMN, None)
        return Table(
            self.source, self.columns, self.rows, self.origin, self.options, source_formats
        )

    def get_source_index(self, column: int) -> int:
        """Return the index of a column in the source."""
        return column if self.columns is None else int(self.columns[column])

    def format_location(self, row: int) -> str:
        """Format the location of a row for an error message."""
        row = int(row if self.rows is None else self.rows[row])
        return self.origin(row) if self.origin else localize_text(t"row {row} (counting from 0)")

    def locate_label(self, column: int, labels: Sequence[Label], index: int) -> str:
        """Format the location of the first cell of a column that holds `labels[index]`."""
        codes, values, _ = self.factorize_column(column)
        rows = np.flatnonzero(np.array([value == labels[index] for value in values])[codes])
        name = localize_text(t"column {format_value(self.names[column])}")
        return f"{self.format_location(rows[0])}, {name}" if len(rows) else name

    def factorize_column(self, column: int) -> FactorizedColumn:
        """Return the codes and distinct values of a column of any type."""
        labels = self.source.factorize_column(self.get_source_index(column))
        labels = self.options.mask_labels(labels)
        return labels if self.rows is None else labels._replace(codes=labels.codes[self.rows])

    def map_factorized_columns[R](
        self, function: Callable[[int], R], columns: Sequence[int]
    ) -> Iterator[R]:
        """Map a function that calls `factorize_column` over columns, in bulk or on threads."""
        source_indices = columns if self.columns is None else self.columns[columns].tolist()
        self.source.cache_factorized_columns(source_indices)
        return map_columns(function, columns, self.n_rows)

    def create_number_reader(self, columns: IntArray) -> NumberReader:
        """Return a reader of some columns as numbers, whatever their data types."""
        if False in self.holds_numbers[columns].tobytes():  # quicker than `all`
            return self._create_converting_reader(columns)
        source_indices = columns if self.columns is None else self.columns[columns]
        read_rows, selected_rows = self.source.create_row_reader(source_indices), self.rows
        has_missing_numbers = self.options.missing and self.options.missing_numbers

        def read_batch(rows: slice) -> Array:
            batch = read_rows(rows if selected_rows is None else selected_rows[rows])
            if has_missing_numbers:
                batch = self.options.mask_numbers(batch)
            dtype = _INT64 if batch.dtype == _INT64 else _FLOAT64
            return to_readonly(np.ascontiguousarray(batch, dtype))

        return read_batch

    def _create_converting_reader(self, columns: IntArray) -> NumberReader:
        is_native = self.holds_numbers[columns]
        read_native = self.create_number_reader(columns[is_native])
        converted = np.array([*map(self.read_floats, columns[~is_native].tolist())]).T

        def read_batch(rows: slice) -> Array:
            batch = np.empty((len(converted[rows]), len(columns)))
            batch[:, ~is_native] = converted[rows]
            if is_native.any():
                batch[:, is_native] = read_native(rows)
            return to_readonly(batch)

        return read_batch

    def read_numbers(self, column: int) -> Array:
        """Return a whole column as a read-only array of int64 or float64."""
        return self.create_number_reader(np.array([column]))(slice(None))[:, 0]

    def read_floats(self, column: int) -> FloatArray:
        """Return a whole column as a new array of floats, whatever its data type."""
        if self.holds_numbers[column]:
            return self.read_numbers(column).astype(np.float64)
        may_be_temporal = self.formats is None or self.get_source_index(column) in self.formats
        if may_be_temporal and (temporal := self.parse_temporal(column)):
            return temporal.seconds.copy() if self.rows is None else temporal.seconds[self.rows]
        codes, values, _ = self.factorize_column(column)
        cache, key = self.source.number_cache, (self.get_source_index(column), self.options)
        if key not in cache:
            observed = _select_observed(values)
            labels = [*observed.values()]
            locate = partial(self.locate_label, column, labels)
            numbers = np.full(len(values), np.nan)
            numbers[[*observed]] = convert_labels_to_floats(
                labels, locate, decimal=self.options.decimal
            )
            cache[key] = numbers
        return cache[key][codes]

    def validate_range(self, columns: IntArray, low: float, rule: Message) -> None:
        """Raise for the first number outside [`low`, `MAX_MAGNITUDE`], citing `rule`."""
        read_batch = self.create_number_reader(columns)
        batch_rows = 1 + _VALIDATION_BATCH_CELLS // max(len(columns), 1)
        for start in range(0, self.n_rows, batch_rows):
            batch = read_batch(slice(start, start + batch_rows))
            if (is_invalid := (batch < low) | (batch > MAX_MAGNITUDE)).any():
                row, position = np.argwhere(is_invalid)[0]
                self.raise_cell_error(start + row, columns[position], batch[row, position], rule)

    def validate_finite(self, columns: IntArray) -> None:
        """Raise for the first number whose magnitude exceeds `MAX_MAGNITUDE`."""
        self.validate_range(columns, -MAX_MAGNITUDE, NUMBER_RANGE_MESSAGE)

    def raise_cell_error(self, row: int, column: int, value: float, rule: Message) -> NoReturn:
        """Raise an `InputError` that names a cell, its value and the rule that it violates."""
        name = format_value(self.names[column])
        raise InputError(
            t"{self.format_location(row)}, column {name} holds {value}: {localize_text(rule)}"
        )

    def parse_temporal(self, column: int, *, bulk_only: bool = False) -> TemporalColumn | None:
        """Return all the source's rows of a column as seconds, or None if it is not temporal.

        With `bulk_only`, the result is also None where each label would have to be parsed.
        """
        index = self.get_source_index(column)
        known_format = self.formats.get(index) if self.formats else None
        cache, key = self.source.temporal_cache, (index, known_format, self.options)
        if key not in cache:
            cells = self.source.get_column(index)
            # A missing-value spelling such as 1900-01-01 is masked only among labels.
            has_date_marker = any(map(parse_temporal_value, self.options.missing))
            converted = None if has_date_marker else convert_temporal_cells(cells)
            if converted and (not known_format or known_format.type == converted.format.type):
                cache[key] = TemporalColumn(known_format or converted.format, converted.seconds)
            elif bulk_only:
                return None
            else:
                cache[key] = self.with_all_rows()._parse_temporal_labels(column, known_format)
        return cache[key]

    def _parse_temporal_labels(
        self, column: int, known_format: TemporalFormat | None
    ) -> TemporalColumn | None:
        codes, values, _ = self.factorize_column(column)
        observed = _select_observed(values)
        labels = [*observed.values()]
        locate = partial(self.locate_label, column, labels)
        if (parsed := parse_temporal_labels(labels, locate, known_format)) is None:
            return None
        seconds = np.full(len(values), np.nan)
        seconds[[*observed]] = parsed.seconds
        return TemporalColumn(parsed.format, seconds[codes])


def _select_observed(values: Sequence[Label | None]) -> dict[int, Label]:
    return {
        code: value
        for code, value in enumerate(values)
        if value is not None and value not in MISSING_MARKERS
    }


def to_table(data: Any) -> Table:
    """Wrap a user's table of any supported type. A `Table` is returned unchanged."""
    return data if isinstance(data, Table) else Table(to_source(data))


def find_columns(requested: Sequence[Any], names: ColumnNames, purpose: Message) -> list[int]:
    """Return the indices of the columns that a user named. An integer may also be a position.

    `purpose` names the parameter in the error for an unknown column.
    """
    if not len(requested):
        return []
    indices = []
    for name, index in zip(
        requested, find_names(map(str, requested), map(str, names)), strict=True
    ):
        if index is not None:
            indices.append(index)
        elif isinstance(name, int | np.integer) and 0 <= name < len(names):
            indices.append(int(name))
        else:
            raise InputError(
                t"{localize_text(purpose)} names the column {format_value(name)}; "
                t"the columns are {format_list(names, 20)}"
                t"{format_suggestion(name, names)}"
            )
    return indices


def convert_labels_to_floats(
    labels: Sequence[Label],
    locate: Callable[[int], str] = str,
    *,
    required: bool = True,
    decimal: str | None = None,
) -> FloatArray | None:
    """Convert labels to floats, parsing strings as a file's cells are parsed.

    Labels that are not numbers raise an error if `required`, and otherwise give None.
    `locate(i)` formats the location of label i.
    """
    is_number = [not isinstance(label, str) for label in labels]
    if all(is_number):
        try:
            return np.array(labels, np.float64)
        except OverflowError:
            largest = max(range(len(labels)), key=lambda i: abs(labels[i]))  # type: ignore[arg-type]
            raise InputError(t"{locate(largest)} holds a number too large for a float") from None
    check_polars_fork_safety("reading strings as numbers")
    strings = pl.Series([*map(str, labels)])
    numbers = parse_numbers(
        strings,
        locate,
        required=required,
        decimal=decimal,
        find_stored_numbers=partial(pl.Series, is_number) if any(is_number) else None,
        is_file=False,
    )
    return None if numbers is None else numbers.values.cast(pl.Float64).to_numpy()
