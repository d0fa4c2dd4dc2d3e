"""The cells of a worksheet's used rectangle, stacked column after column in one series."""

from collections.abc import Sequence
from functools import cached_property

import fastexcel
import numpy as np
import polars as pl

from bayeskit._runtime.array_types import IntArray
from bayeskit._runtime.exceptions import InputError
from bayeskit.io.formats.excel.sheet_xml import SheetMetadata

TEMPORAL_PATTERN = r"^-?\d+[-:]\d\d[-:]\d\d"
"""How the text of a temporal cell starts."""

_DAY_MILLISECONDS = 86_400_000


def load_sheet(
    book: fastexcel.ExcelReader, title: str, dtype: fastexcel.DType
) -> fastexcel.ExcelSheet:
    """Load a sheet from its first row, with every cell converted to `dtype` or null."""
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype)


class SheetGrid:
    """The cell in row i and column j of the rectangle has the index `j * height + i`."""

    def __init__(
        self, book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet, metadata: SheetMetadata
    ) -> None:
        self._book, self.title, self.metadata = book, sheet.name, metadata
        self.width, self.height = sheet.width, sheet.height
        self.column_offset = sheet.selected_columns[0].absolute_index
        self._numbers = self._load_cells("float")
        self._raw_text = _stack_columns(sheet)

    @cached_property
    def text(self) -> pl.Series:
        """The cells as text, with dates in ISO form and numbers at full precision."""
        return self.concatenate_texts([self])

    @staticmethod
    def concatenate_texts(grids: Sequence[SheetGrid]) -> pl.Series:
        """Return the `text` of each of `grids` in turn, with as many Polars calls as for one."""
        texts, numbers = zip(*((grid._raw_text, grid._numbers) for grid in grids), strict=True)
        return _restore_text(pl.concat(texts), pl.concat(numbers))

    def count_bytes(self) -> float:
        """Return the memory of the loaded cells."""
        return self._raw_text.estimated_size() + self._numbers.estimated_size()

    def split_columns(self, cells: pl.Series) -> pl.DataFrame:
        """Return stacked cells as a frame with the shape of the rectangle."""
        starts = range(0, len(cells), self.height)
        return pl.DataFrame({str(start): cells.slice(start, self.height) for start in starts})

    def apply_decimal_comma(self) -> None:
        """Format the numeric cells with a decimal comma, to match the text cells."""
        with_commas = self.text.str.replace(".", ",", literal=True)
        self.text = with_commas.zip_with(self._is_stored_number, self.text)

    def find_stored_numbers(self, indices: pl.Series) -> pl.Series:
        """Return whether each of some cells is a number, rather than text that spells one."""
        return self._is_stored_number.gather(indices)

    def map_merged_cells(self, first_row: int, file_name: str, *, across_columns: bool) -> IntArray:
        """Return, as (columns, rows), the index of the cell whose value each cell shows.

        Only ranges that start at or below `first_row` count, and without `across_columns`, only
        their first column.
        """
        indices = np.arange(self.width * self.height).reshape(self.width, self.height)
        merged_count = 0
        for top, left, bottom, right in self.metadata.merged_ranges.iter_rows():
            left, right = left - self.column_offset, right - self.column_offset
            if top >= first_row and left >= 0:
                cells = indices[left : 1 + (right if across_columns else left), top : bottom + 1]
                if (merged_count := merged_count + cells.size) > indices.size:
                    raise InputError(t"{file_name} is damaged: its merged ranges overlap")
                cells[:] = left * self.height + top
        return indices

    def read_temporal(self, indices: pl.Series) -> pl.Series | None:
        """Return some cells as Date, Datetime, Time or Duration; None unless all have one type.

        A null in `indices` gives a missing value.
        """
        present = indices.drop_nulls()
        if present.is_empty() or self._numbers.gather(present).count():
            return None
        if not self.text.gather(present).str.contains(TEMPORAL_PATTERN).all():
            return None
        is_duration, is_time = self._is_duration.gather(present), self._is_time.gather(present)
        if (is_duration | is_time).all():
            durations = self._durations.gather(indices)
            if durations.count() < len(present):
                return None
            milliseconds = durations.dt.total_milliseconds()
            if is_duration.any() or not milliseconds.is_between(0, _DAY_MILLISECONDS - 1).all():
                return durations
            return (milliseconds * 1_000_000).cast(pl.Time)
        if (is_duration | is_time).any():
            return None
        timestamps = self._timestamps.gather(indices)
        if timestamps.count() < len(present):
            return None
        dates = timestamps.dt.date()
        return dates if (dates.cast(timestamps.dtype) == timestamps).all() else timestamps

    def read_text(self, indices: pl.Series, known_labels: frozenset[str]) -> pl.Series:
        """Return some cells as text, with elapsed time as `30:00:00`.

        A version 1 model knows such a cell by a date in 1900, which `known_labels` preserves.
        """
        text = self.text.gather(indices)
        if not (is_duration := self._is_duration.gather(indices)).any():
            return text
        milliseconds = pl.first().dt.total_milliseconds()
        magnitude = milliseconds.abs()
        elapsed = pl.format(
            "{}{}:{}",
            pl.when(milliseconds < 0).then(pl.lit("-")).otherwise(pl.lit("")),
            (magnitude // 3_600_000).cast(pl.String).str.zfill(2),
            (magnitude % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string("%M:%S%.f"),
        )
        elapsed_text = self._durations.gather(indices).to_frame().select(elapsed).to_series()
        is_replaced = is_duration & elapsed_text.is_not_null() & ~text.is_in(known_labels)
        return elapsed_text.zip_with(is_replaced.fill_null(False), text).rename("")

    def _load_cells(self, dtype: fastexcel.DType) -> pl.Series:
        return _stack_columns(load_sheet(self._book, self.title, dtype))

    @cached_property
    def _is_stored_number(self) -> pl.Series:
        return self._load_cells("boolean").is_not_null()

    @cached_property
    def _timestamps(self) -> pl.Series:
        return self._load_cells("datetime").cast(pl.Datetime("us"))

    @cached_property
    def _durations(self) -> pl.Series:
        return self._load_cells("duration").cast(pl.Duration("us"))

    @cached_property
    def _is_duration(self) -> pl.Series:
        return self._build_mask(self.metadata.duration_cells)

    @cached_property
    def _is_time(self) -> pl.Series:
        return self._build_mask(self.metadata.time_cells)

    def _build_mask(self, cells: pl.DataFrame) -> pl.Series:
        rows, columns = cells["row"].to_numpy(), cells["column"].to_numpy() - self.column_offset
        is_inside = (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        mask = np.zeros((self.width, self.height), bool)
        mask[columns[is_inside], rows[is_inside]] = True
        return pl.Series(mask.ravel())


def _stack_columns(sheet: fastexcel.ExcelSheet) -> pl.Series:
    return pl.concat(pl.DataFrame(sheet).get_columns()).rename("")


def _restore_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return cells as text, with dates in ISO form and numbers at full precision."""
    is_rounded = text.cast(pl.Float64, strict=False) != numbers
    if is_rounded.any():
        rows = is_rounded.arg_true()
        text = text.scatter(rows, numbers.gather(rows).cast(pl.String))
    is_boolean = text.is_in(["true", "false"]) & numbers.is_not_null()
    if is_boolean.any():
        text = text.str.to_uppercase().zip_with(is_boolean.fill_null(False), text)  # as Excel shows
    if not text.str.contains(":", literal=True).any():
        return text
    text = text.str.replace(r"^1899-12-3[01] (\d\d:\d\d:\d\d(?:\.\d+)?)$", "$1")
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
