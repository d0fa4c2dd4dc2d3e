"""Access to the Polars columns behind a chunk of a file."""

import polars as pl

from bayeskit.data.adapters.polars_frame import PolarsSource
from bayeskit.data.table import Table
from bayeskit.io.string_series import normalize_label_series


class FileChunk(PolarsSource):
    """A chunk's typed columns, and unparsed copies of some columns of the same rows."""

    def __init__(self, frame: pl.DataFrame, raw_columns: dict[str, pl.Series]) -> None:
        super().__init__(frame)
        self.raw_columns = raw_columns


def get_chunk_frame(table: Table) -> pl.DataFrame:
    """Return the rows of a chunk of a file."""
    frame: pl.DataFrame = table.source.data  # type: ignore[attr-defined]
    return frame if table.rows is None else frame[table.rows]


def get_raw_columns(table: Table) -> dict[str, pl.Series]:
    """Return the copied columns of a chunk of a file, with each cell as the file spells it."""
    assert isinstance(table.source, FileChunk)
    return {
        name: _format_cells(column if table.rows is None else column[table.rows])
        for name, column in table.source.raw_columns.items()
    }


def _format_cells(column: pl.Series) -> pl.Series:
    texts = column.rename("").cast(pl.String)
    if column.dtype.is_float():
        return texts.str.strip_suffix(".0")
    return normalize_label_series(texts).replace("", None)
