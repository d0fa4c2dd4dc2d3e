"""Reading one table from one sheet of a workbook."""

import zipfile
from collections.abc import Iterator, Sequence
from compression import zlib
from contextlib import contextmanager
from functools import partial
from xml.etree import ElementTree

import fastexcel
import polars as pl

from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.messages import localize_text
from bayeskit.io.column_names import deduplicate_names
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.excel.sheet_grid import TEMPORAL_PATTERN, SheetGrid
from bayeskit.io.formats.excel.sheet_selection import select_sheet
from bayeskit.io.formats.excel.sheet_xml import read_sheet_metadata
from bayeskit.io.formats.excel.workbook_size import check_workbook_size
from bayeskit.io.grid.header_detection import split_head
from bayeskit.io.grid.rows import HEAD_ROWS, Row, format_column_letters, get_last_header_number
from bayeskit.io.grid.table_bounds import extract_table
from bayeskit.io.numerals import detect_decimal_mark
from bayeskit.io.raw_table import Locator, RawTable
from bayeskit.io.read_options import ReadRequest

_CORRUPTION_ERRORS = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    RuntimeError,
)


def read_workbook(content: FileContent, request: ReadRequest) -> RawTable:
    """Read the table of the requested sheet, or of the first sheet that has one."""
    with wrap_workbook_errors(content.name):
        annotated_parts = check_workbook_size(content)
        book = fastexcel.read_excel(content.data[:])
        sheet = select_sheet(book, request, content.name)
        [metadata] = read_sheet_metadata(content, [sheet.name], annotated_parts)
        name = localize_text(t"{content.name}, sheet {format_value(sheet.name)}")
        grid = SheetGrid(book, sheet, metadata) if sheet.width else None
        if grid is None or not grid.text.str.contains(r"\S").any():
            reject_uncached_formulas(name, metadata.uncached_formulas)
            raise InputError(t"{name} is empty")
        return _read_sheet(content._replace(name=name), grid, request)


@contextmanager
def wrap_workbook_errors(file_name: str) -> Iterator[None]:
    """Convert the errors of a corrupt workbook to an `InputError` that names the file."""
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        cause = str(error).splitlines()[0]
        raise InputError(t"{file_name} is damaged, or is not an xlsx workbook ({cause})") from error


def _read_sheet(content: FileContent, grid: SheetGrid, request: ReadRequest) -> RawTable:
    sheet_name, offset = content.name, grid.column_offset
    frame = grid.split_columns(grid.text)
    used_rows = _find_used_rows(frame)
    head = [
        Row(index + 1, [(cell or "").strip() for cell in frame.row(index)])
        for index in used_rows.head(HEAD_ROWS)
    ]
    header, body = split_head(
        head, request, lambda number: localize_text(t"{sheet_name}, row {number}")
    )
    first_row = get_last_header_number(head, body)  # also the zero-based index of the next row
    decimal = _resolve_decimal_mark(grid, body, request.options.decimal)

    # Totals, notes and spacer columns are recognised by the empty cells to the right of a value,
    # so merged ranges are filled only downwards until the table's bounds are known.
    frame = grid.split_columns(grid.text)
    if grid.metadata.merged_ranges.height:
        sources = grid.map_merged_cells(first_row, sheet_name, across_columns=False)
        frame = grid.split_columns(grid.text.gather(sources.ravel()))
        used_rows = _find_used_rows(frame)
    rows = used_rows.filter(used_rows >= first_row)
    if request.options.blank_rows:
        rows = pl.int_range(first_row, used_rows[-1] + 1, eager=True)

    def locate_row(row: int) -> str:
        return localize_text(t"{sheet_name}, row {rows[row] + 1}")

    cells = frame[rows].get_columns()
    table = extract_table(content, cells, header, request, locate_row, column_offset=offset)
    row_count = max(map(len, table.values()), default=0)
    names = deduplicate_names(header)
    selected = request.select_columns(names)

    footer_row = rows[row_count] if row_count < len(rows) else 1 << 31
    skipped = [offset + index for index, name in enumerate(names) if name not in selected]
    formulas = _select_formulas(grid, range(first_row - 1, footer_row), skipped)
    reject_uncached_formulas(sheet_name, formulas)

    sources = grid.map_merged_cells(first_row, sheet_name, across_columns=True)
    sources = sources[:, rows.head(row_count).to_numpy()]
    indices = {name: pl.Series(sources[j]) for j, name in enumerate(names) if name in table}
    _reject_merged_rows(grid, list(indices.values()), locate_row)
    indices = {name: column for name, column in indices.items() if name in selected}
    columns, temporal_text = _read_columns(grid, indices, request)
    finders = {name: partial(grid.find_stored_numbers, cells) for name, cells in indices.items()}
    return RawTable(
        columns, locate_row, decimal, temporal_text=temporal_text, stored_number_finders=finders
    )


def _find_used_rows(frame: pl.DataFrame) -> pl.Series:
    return frame.select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series().arg_true()


def _resolve_decimal_mark(
    grid: SheetGrid, body: Sequence[Row], requested: str | None
) -> str | None:
    """Return the decimal mark of the text cells, and apply a comma to the stored numbers too."""
    cells = [cell for row in body for cell in row.cells]
    # Stored numbers have points, so only the cells with commas can show a decimal comma.
    if (requested or detect_decimal_mark(cell for cell in cells if "," in cell)) == ",":
        grid.apply_decimal_comma()
        return ","
    return requested or detect_decimal_mark(cells)


def _read_columns(
    grid: SheetGrid, cell_indices: dict[str, pl.Series], request: ReadRequest
) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """Return the columns, as text unless they are temporal, and the text of the temporal ones."""
    known_labels = request.match_known_labels(list(cell_indices))
    markers = request.options.select_missing_markers()
    columns, temporal_text = {}, {}
    for name, indices in cell_indices.items():
        columns[name] = text = grid.read_text(indices, known_labels.get(name, frozenset()))
        if text.str.contains(TEMPORAL_PATTERN).any():
            is_missing = text.str.strip_chars().is_in(markers).fill_null(True)
            temporal = grid.read_temporal(indices.set(is_missing, None))
            if temporal is not None:
                columns[name], temporal_text[name] = temporal, text
    return columns, temporal_text


def _reject_merged_rows(
    grid: SheetGrid, cell_indices: list[pl.Series], locate_row: Locator
) -> None:
    if len(cell_indices) <= 2:
        return
    first_column, last_column = cell_indices[0], cell_indices[-1]
    for row in (first_column == last_column).arg_true():
        if text := grid.text[first_column[row]]:
            raise InputError(
                t"{locate_row(row)}: {format_value(text)} is merged across every column, so it is "
                t"a heading or a note. Delete the row"
            )


def _select_formulas(grid: SheetGrid, rows: range, skipped_columns: list[int]) -> pl.DataFrame:
    """Return the uncached formulas in the cells that are read, and those without a reference."""
    is_in_rows = pl.col("row").is_between(rows.start, rows.stop, closed="left")
    is_read = is_in_rows & ~pl.col("column").is_in(skipped_columns)
    return grid.metadata.uncached_formulas.filter(is_read.fill_null(True))


def reject_uncached_formulas(sheet_name: str, cells: pl.DataFrame) -> None:
    """Raise `InputError` if there are any `cells`, which hold formulas without a value."""
    if cells.is_empty():
        return
    row, column = cells.row(0)
    cell = t"a cell" if row is None else t"cell {format_column_letters(column)}{row + 1}"
    raise InputError(
        t"{sheet_name}: {cell} has a formula without a calculated value. Open the workbook in "
        t"Excel or LibreOffice, recalculate it, and save it"
    )
