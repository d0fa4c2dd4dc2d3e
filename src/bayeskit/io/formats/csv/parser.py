"""Parsing the body of delimited text under a `CSVLayout`.

Polars parses a regular body. Text that it rejects or might misread is parsed by the `csv` module,
which reports each record's line.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched, islice

import numpy as np
import polars as pl

from bayeskit._runtime.exceptions import InputError, format_count, format_value
from bayeskit._runtime.parallel import map_parallel
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.csv.dialect import UNQUOTED_DIALECT, CSVDialect, QuoteError, read_records
from bayeskit.io.formats.csv.layout import CSVLayout, detect_layout
from bayeskit.io.formats.csv.limits import check_cell_count
from bayeskit.io.grid.footer import are_notes
from bayeskit.io.grid.rows import HEAD_ROWS
from bayeskit.io.grid.table_bounds import extract_table
from bayeskit.io.raw_table import RawTable
from bayeskit.io.read_options import ReadRequest

_LINE_ENDING_SAMPLE_BYTES = 1 << 16
_SEARCH_BLOCK_BYTES = 1 << 18
_SEARCH_TASK_COUNT = 4
_CONVERSION_COST = 8  # converting a column takes as long as searching this many for leading zeros
_BATCH_ROWS = 10_000


def read_delimited(content: FileContent, request: ReadRequest) -> RawTable:
    """Read a whole file of delimited UTF-8 text."""
    layout = detect_layout(content, request)
    try:
        return parse_delimited(content, layout, request)
    except QuoteError:
        if not layout.dialect.may_be_unquoted:
            raise
    return parse_delimited(content, replace(layout, dialect=UNQUOTED_DIALECT), request)


def parse_delimited(content: FileContent, layout: CSVLayout, request: ReadRequest) -> RawTable:
    """Parse the data rows of a file or chunk that has this `layout`."""

    def locate_row(row: int) -> str:
        line_number, _ = next(islice(_iter_records(content, layout), row, None))
        return content.format_location(line_number)

    check_cell_count(content, len(layout.header))
    frame = _parse_with_polars(content, layout)
    if frame is None:
        frame = _parse_with_csv_module(content, layout)
    columns = extract_table(
        content,
        frame.get_columns(),
        layout.header,
        request,
        locate_row,
        spacer_columns=layout.spacer_columns,
    )
    return RawTable(columns, locate_row, layout.decimal, separator=layout.dialect.separator)


def _parse_with_polars(content: FileContent, layout: CSVLayout) -> pl.DataFrame | None:
    """Return the body, or None if it is too irregular for Polars."""
    dialect, marker = layout.dialect, layout.missing_marker
    quote = dialect.quote if dialect.quote and content.contains_text(dialect.quote) else None
    if not is_polars_compatible(content, replace(dialect, quote=quote)):
        return None
    typed_schema = layout.schema
    integer_keys = [key for key, dtype in typed_schema.items() if dtype is pl.Int64]
    has_few_integers = _CONVERSION_COST * len(integer_keys) <= len(typed_schema)
    if has_few_integers or _has_leading_zeros(content, dialect.separator):
        typed_schema = layout.schema_without_integers
    for schema in (typed_schema, dict.fromkeys(typed_schema, pl.String)):
        numeric_keys = [key for key, dtype in schema.items() if dtype is not pl.String]
        with suppress(pl.exceptions.PolarsError, OSError):
            frame = pl.read_csv(
                content.source,
                has_header=False,
                schema=schema,
                separator=dialect.separator,
                quote_char=quote,
                skip_lines=layout.skip_count,
                null_values=dict.fromkeys(numeric_keys, marker) if marker else None,
                glob=False,
            )
            if has_finite_floats(frame):
                string_keys = [key for key in integer_keys if schema[key] is pl.String]
                frame = _convert_plain_integers(frame, string_keys, marker)
                return _drop_empty_rows(frame, content, layout)
    return None


def is_polars_compatible(content: FileContent, dialect: CSVDialect) -> bool:
    """Return whether Polars splits `content` into the same cells as the `csv` module."""
    separator, quote = dialect.separator, dialect.quote
    return not (
        dialect.escape
        or not separator.isascii()
        or re.search(rb"\r[^\n]", content.data[:_LINE_ENDING_SAMPLE_BYTES])
        or (quote and separator != " " and content.contains_text(f" {quote}"))
    )


def has_finite_floats(frame: pl.DataFrame) -> bool:
    """Return whether no float column contains NaN or an infinity, which Polars parses silently."""
    float_columns = (column for column in frame.get_columns() if column.dtype == pl.Float64)
    return all(math.isfinite(column.sum()) for column in float_columns)


def _has_leading_zeros(content: FileContent, separator: str) -> bool:
    """Return whether some cell may start like 007."""
    codes = np.frombuffer(content.data, np.uint8)

    def search_block(start: int) -> bool:
        block = codes[start : start + _SEARCH_BLOCK_BYTES + 2]
        is_match = block[:-2] <= ord(",")  # a line break, a tab, a space, a quote or a comma
        if separator > ",":
            is_match |= block[:-2] == ord(separator)
        is_match &= block[1:-1] == ord("0")
        is_match &= block[2:] - ord("0") < 10
        return bool(is_match.any())

    def search_blocks(starts: range) -> bool:
        return any(map(search_block, starts))

    block_starts = range(0, len(codes), _SEARCH_BLOCK_BYTES)
    tasks = [block_starts[index::_SEARCH_TASK_COUNT] for index in range(_SEARCH_TASK_COUNT)]
    return any(map_parallel(search_blocks, tasks, cell_count=len(codes) // 16))


def _convert_plain_integers(frame: pl.DataFrame, keys: list[str], marker: str) -> pl.DataFrame:
    """Convert each of the string columns `keys` that has only integers without leading zeros."""
    if not keys:
        return frame
    cells = frame.select(pl.col(keys).replace(marker, None) if marker else pl.col(keys))
    integers = cells.cast(pl.Int64, strict=False)
    unpadded_counts = cells.select((~pl.all().str.contains(r"^\+?0[0-9]")).sum()).row(0)
    candidates = zip(integers.get_columns(), unpadded_counts, cells.count().row(0), strict=True)
    return frame.with_columns(
        column
        for column, unpadded, non_null in candidates
        if column.count() == unpadded == non_null
    )


def _drop_empty_rows(
    frame: pl.DataFrame, content: FileContent, layout: CSVLayout
) -> pl.DataFrame | None:
    """Drop the empty rows that `layout` does not keep; return None if a row has too few cells.

    Polars pads both, so the lines of the rows whose last cell is empty are inspected.
    """
    is_candidate = _find_empty_cells(frame.to_series(frame.width - 1))
    if is_candidate is None:
        return frame
    lines = pl.read_lines(content.source, glob=False).to_series().slice(layout.skip_count)
    if len(lines) != frame.height:
        return None
    lines = lines.filter(is_candidate)
    separator, quote = layout.dialect.separator, layout.dialect.quote or ""
    empty_cell = rf"\s*(?:{quote}\s*{quote})?\s*"
    has_data = ~lines.str.contains(rf"^{empty_cell}(?:\x{{{ord(separator):x}}}{empty_cell})*$")
    if quote:
        lines = lines.str.replace_all(f"{quote}[^{quote}]*{quote}", "")
    is_short = lines.str.count_matches(separator, literal=True) < layout.min_cell_count - 1
    if (has_data & is_short).any():
        return None
    if has_data.all():
        return frame
    rows = is_candidate.arg_true()
    is_kept = (~is_candidate).scatter(rows, has_data)
    if layout.keeps_empty_rows:
        has_cells = lines.str.contains(separator, literal=True) | (frame.width == 1)
        precedes_data = rows < is_kept.arg_true().max()
        is_kept = is_kept.scatter(rows, has_data | (has_cells & precedes_data))
    return frame.filter(is_kept)


def _find_empty_cells(column: pl.Series) -> pl.Series | None:
    """Return a mask of the null or whitespace cells, or None if there are none."""
    may_have_whitespace = column.dtype == pl.String and str(column.min()) < "!"
    if not (may_have_whitespace or column.has_nulls()):
        return None
    is_empty = column.is_null()
    if may_have_whitespace:
        is_empty |= column.str.strip_chars() == ""
    return is_empty if is_empty.any() else None


def _parse_with_csv_module(content: FileContent, layout: CSVLayout) -> pl.DataFrame:
    """Return the body as strings."""
    schema = dict.fromkeys(layout.schema, pl.String)
    frames = [pl.DataFrame(schema=schema)]
    for rows in batched(_iter_padded_rows(content, layout), _BATCH_ROWS, strict=False):
        columns = zip(*rows, strict=True)
        frames.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema))
    return pl.concat(frames)


def _iter_padded_rows(content: FileContent, layout: CSVLayout) -> Iterator[list[str]]:
    """Yield rows of the header's width. A row of the wrong length is an error, unless a note."""
    width, min_cell_count = len(layout.header), layout.min_cell_count
    records = _iter_records(content, layout)
    for line_number, cells in records:
        if len(cells) >= min_cell_count and not any(map(str.strip, cells[width:])):
            yield cells[:width] + [""] * (width - len(cells))
            continue
        remaining = [cells, *(row for _, row in islice(records, HEAD_ROWS))]
        if not (content.is_last and are_notes(remaining)):
            raise InputError(
                t"{content.format_location(line_number)} has {format_count(len(cells), 'cell')}, "
                t"but the table has {format_count(min_cell_count, 'column')}: "
                t"{format_value(layout.dialect.separator.join(cells))}"
            )
        yield from (note + [""] * (width - 1) for note in remaining)


def _iter_records(content: FileContent, layout: CSVLayout) -> Iterator[tuple[int, list[str]]]:
    empty_row_width = len(layout.header) if layout.keeps_empty_rows else 0
    return read_records(content, layout.dialect, layout.skip_count, empty_row_width)
