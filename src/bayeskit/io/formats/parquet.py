"""Parquet and Feather, with their Arrow types narrowed to those of `read_table`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.messages import Message, localize_text
from bayeskit.io.cells import normalize_label
from bayeskit.io.chunk_source import ChunkSource
from bayeskit.io.column_names import deduplicate_names
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.base import ChunkParser, ChunkSize, TableFormat
from bayeskit.io.labels import cast_to_enum
from bayeskit.io.limits import check_shape
from bayeskit.io.raw_table import Locator, RawTable, build_cell_locator
from bayeskit.io.read_options import ReadRequest

_CELL_BYTES = 8
_CHUNK_SCALE = 4  # each chunk decompresses its row group from the start, so few should share one


def _is_parquet(head: FileContent) -> bool:
    start = head.data[:100]
    return start.startswith(b"PAR1") and b"\0" in start  # a CSV header may start with PAR1 too


def _is_feather(head: FileContent) -> bool:
    return head.data[:8] == b"ARROW1\0\0"


def _read_file(content: FileContent, request: ReadRequest) -> RawTable:
    row_count, names = _read_shape(content)
    return _read_rows(content, names, range(row_count), request)


def _open_chunks(
    source: ChunkSource, request: ReadRequest, size: ChunkSize
) -> _RowRangeReader | None:
    if source.is_compressed or not isinstance(source.storage, Path):
        return None
    return _RowRangeReader(source.signature._replace(source=source.storage), request, size)


class _RowRangeReader:
    """Splits a file into ranges of rows, which Polars reads by path."""

    has_random_access = True

    def __init__(self, content: FileContent, request: ReadRequest, size: ChunkSize) -> None:
        self.content, self.request, self.size = content, request, size

    def iter_parsers(
        self, projection: Sequence[str] | None = None, *, by_reference: bool = False
    ) -> Iterator[ChunkParser]:
        row_count, names = _read_shape(self.content)
        request = self.request
        step = _CHUNK_SCALE * self.size.get_row_count(len(request.select_columns(names)))
        if projection is not None:
            request = request.replace_options(columns=projection)
        for start in range(0, row_count or 1, step):
            rows = range(start, min(start + step, row_count))
            yield partial(_read_rows, self.content, names, rows, request)


def _read_shape(content: FileContent) -> tuple[int, list[str]]:
    """Return a file's row count and column names."""
    with _scan_file(content) as scan:
        row_count = scan.select(pl.len()).collect().item()
        return row_count, deduplicate_names(scan.collect_schema().names())


def _read_rows(
    content: FileContent, names: list[str], rows: range, request: ReadRequest
) -> RawTable:
    def locate_row(row: int) -> str:
        return localize_text(t"{content.name}, row {rows[row] + 1}")

    selected = request.select_columns(names)
    check_shape(content.name, len(rows), len(selected), _CELL_BYTES)
    selectors = {
        name: pl.nth(index).alias(str(index))
        for index, name in enumerate(names)
        if name in selected
    }
    with _scan_file(content) as scan:
        # The streaming engine would hold a whole row group in memory, however few rows are read.
        query = scan.slice(rows.start, len(rows)).select(*selectors.values())
        frame = query.collect(engine="in-memory")
        columns = {
            name: _narrow_type(column, build_cell_locator(locate_row, name))
            for name, column in zip(selectors, frame.get_columns(), strict=True)
        }
    return RawTable(columns, locate_row, request.options.decimal)


@contextmanager
def _scan_file(content: FileContent) -> Iterator[pl.LazyFrame]:
    """Open a lazy scan, and convert the errors of the block to `InputError`."""
    is_feather = _is_feather(content)
    scan = pl.scan_ipc if is_feather else pl.scan_parquet
    try:
        yield scan(content.source, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        format_name = "Feather" if is_feather else "Parquet"
        raise InputError(t"{content.name} cannot be read as {format_name} ({cause})") from error


def _narrow_type(column: pl.Series, locate_cell: Locator) -> pl.Series:
    def build_error(is_invalid: pl.Series, cause: Message) -> InputError:
        return InputError(t"{locate_cell(is_invalid.arg_max() or 0)}: {localize_text(cause)}")

    dtype = column.dtype
    if dtype.is_nested():
        cause = t"a cell holds a list or a record, not a label or a number"
        raise build_error(column.is_not_null(), cause)
    if isinstance(dtype, pl.BaseExtension):
        cause = t"the Arrow extension type {dtype.ext_name()} is not read; save the column as text"
        raise build_error(column.is_not_null(), cause)
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        integers = column.cast(pl.Int64, strict=False)
        return integers if integers.null_count() == column.null_count() else column.cast(pl.String)
    if dtype.is_numeric():
        numbers = column.cast(pl.Float64)
        if math.isfinite(numbers.sum()):
            return numbers
        if (is_infinite := numbers.is_infinite()).any():
            raise build_error(is_infinite, "the number is infinite; make it finite or null")
        return numbers.fill_nan(None)
    if dtype in (pl.Categorical, pl.Enum):
        return _normalize_states(column)
    return column if dtype == pl.Boolean or dtype.is_temporal() else column.cast(pl.String)


def _normalize_states(column: pl.Series) -> pl.Series:
    """Convert a Categorical or Enum column to an Enum of normalised, non-empty states."""
    if column.dtype == pl.Categorical:
        column = cast_to_enum(column)
    states = {state: normalize_label(state) or None for state in column.dtype.categories}  # type: ignore[attr-defined]
    normalized_type = pl.Enum(list(dict.fromkeys(filter(None, states.values()))))
    return column.cast(pl.String).replace(states).cast(normalized_type)


PARQUET = TableFormat(
    extensions=("parquet", "pq"),
    is_binary=True,
    matches=_is_parquet,
    read=_read_file,
    open_chunks=_open_chunks,
)
FEATHER = replace(PARQUET, extensions=("feather", "arrow", "ipc"), matches=_is_feather)
