"""The cells of every sheet of a workbook as text, for a caller that knows their layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import fastexcel
import polars as pl

from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.progress import track_progress
from bayeskit.io.cells import normalize_labels
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.excel.batching import batch_by_size
from bayeskit.io.formats.excel.reader import reject_uncached_formulas, wrap_workbook_errors
from bayeskit.io.formats.excel.sheet_grid import SheetGrid, load_sheet
from bayeskit.io.formats.excel.sheet_xml import SheetMetadata, read_sheet_metadata
from bayeskit.io.formats.excel.workbook_size import check_workbook_size
from bayeskit.io.grid.rows import format_column_letters


@dataclass(frozen=True)
class SheetCells:
    """A sheet from its first row and its first used column."""

    title: str
    name: str
    """The file and the sheet, as error messages name them."""
    rows: list[list[str]]
    """The normalised text of each cell. A range merged downwards repeats its value."""
    column_offset: int
    metadata: SheetMetadata

    def locate_cells(self, row: int, columns: Sequence[int]) -> str:
        """Format the location of `columns` in a row, or of the whole row if there are none."""
        if not columns:
            return localize_text(t"row {row + 1}")
        first, last = (
            f"{format_column_letters(self.column_offset + column)}{row + 1}"
            for column in (min(columns), max(columns))
        )
        return (
            localize_text(t"cell {first}")
            if first == last
            else localize_text(t"cells {first}:{last}")
        )

    def check_formulas(self, rows: Sequence[int], columns: Sequence[int]) -> None:
        """Raise `InputError` if a formula in these cells has an error or no calculated value."""
        if self.metadata.uncached_formulas.is_empty() and self.metadata.error_cells.is_empty():
            return
        is_read = (pl.col("column") - self.column_offset).is_in(columns) & pl.col("row").is_in(rows)
        uncached_cells = self.metadata.uncached_formulas.filter(is_read.fill_null(True))
        reject_uncached_formulas(self.name, uncached_cells)
        for row, column in self.metadata.error_cells.filter(is_read).head(1).iter_rows():
            location = self.locate_cells(row, [column - self.column_offset])
            raise InputError(t"{self.name}, {location}: the formula gives an error, such as #REF!")


def iter_sheet_cells(content: FileContent) -> Iterator[SheetCells]:
    """Yield each sheet that is not empty, the hidden ones included."""
    with wrap_workbook_errors(content.name):
        check_workbook_size(content)
        for grids in batch_by_size(_iter_grids(content), SheetGrid.count_bytes):
            texts = normalize_labels(SheetGrid.concatenate_texts(grids).fill_null("").to_list())
            offset = 0
            for grid in grids:
                name = localize_text(t"{content.name}, sheet {format_value(grid.title)}")
                sources = offset + grid.map_merged_cells(0, name, across_columns=False).T
                rows = [[texts[index] for index in row] for row in sources.tolist()]
                offset += sources.size
                yield SheetCells(grid.title, name, rows, grid.column_offset, grid.metadata)


def _iter_grids(content: FileContent) -> Iterator[SheetGrid]:
    book = fastexcel.read_excel(content.data[:])
    titles = book.sheet_names
    sheets = zip(titles, read_sheet_metadata(content, titles), strict=True)
    for title, metadata in track_progress(sheets, len(titles), "Reading"):
        if (sheet := load_sheet(book, title, "string")).width:
            yield SheetGrid(book, sheet, metadata)
