"""`scan_table`: the table of `read_table`, in chunks, from one file or many."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from bayeskit._runtime.exceptions import InputError, format_list
from bayeskit.data.files.documents import CLASS_COLUMN, FILE_COLUMN, TEXT_COLUMN
from bayeskit.data.files.file_stream import FileStream
from bayeskit.data.files.sources import SourceFile, resolve_documents, resolve_sources
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.file_content import FileSource, wrap_read_errors
from bayeskit.io.read_options import ReadOptions, ReadRequest


def scan_table(
    path: FileSource | Iterable[str | os.PathLike[str]],
    header: bool | None = None,
    missing: Iterable[object] | None = None,
    encoding: str | None = None,
    *,
    labels: Collection[str] | Mapping[str, Iterable[object]] = (),
    columns: Iterable[str] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    blank_rows: bool = False,
    scheduler: Any = None,
) -> Scan:
    """Open a table to fit on or predict for, which is read in chunks and never loaded whole.

    Parameters
    ----------
    path : str, path-like, binary file, or list of those
        A file, a directory, or a pattern such as `logs/*.csv`. Columns are matched across files
        by name. A directory named like `year=2026` gives its files a column. A directory that
        holds no table is read as by `read_documents`.
    header, missing, encoding, labels, columns, sheet, decimal, blank_rows
        As for `read_table`.
    scheduler : dask.distributed.Client or str, optional
        A Dask client, or the address of a scheduler whose workers can read the files.

    Returns
    -------
    Scan
        The table, which any model accepts. Iterating over it yields Polars frames.
    """
    options = ReadOptions.from_arguments(
        header,
        missing,
        encoding,
        labels=labels,
        columns=columns,
        sheet=sheet,
        decimal=decimal,
        blank_rows=blank_rows,
    )
    return Scan(resolve_sources(path), options, scheduler)


def read_documents(
    directory: str | os.PathLike[str], encoding: str | None = None, *, file_names: bool = False
) -> pl.DataFrame:
    """Read each file below a directory as one text, whose class is its top-level subdirectory.

    Hidden files are omitted, and so are binary files, with a warning. An empty file is a missing
    value.

    Parameters
    ----------
    directory : str or path-like
        It has a subdirectory for each class, as for scikit-learn's `load_files`, or only files.
    encoding : str, optional
        The encoding of the files that are not Unicode. By default it is detected for each.
    file_names : bool, default False
        Whether to return the column `file`, with each path relative to `directory`.

    Returns
    -------
    polars.DataFrame
        `text`, and `class` if there are subdirectories. The rows are in the order of their paths.
    """
    path = Path(directory).expanduser()
    with wrap_read_errors(str(directory)):
        files = resolve_documents(path, str(directory))
    if not (batch := files[0].documents if files else None):
        raise InputError(t"the directory {directory} holds no document")
    columns = [*[FILE_COLUMN] * file_names, TEXT_COLUMN, *[CLASS_COLUMN] * batch.has_classes]
    options = ReadOptions.from_arguments(encoding=encoding, columns=columns)
    return Scan(files, options).collect_frame()


class Scan:
    """Files that are read again for each job. Iterating yields the chunks as Polars frames."""

    def __init__(
        self,
        files: list[SourceFile],
        options: ReadOptions,
        scheduler: Any = None,
        model_labels: Mapping[str, frozenset[str]] = frozendict(),
    ) -> None:
        self._files, self._options, self._scheduler = files, options, scheduler
        self._model_labels = model_labels  # unlike those of `options`, these columns may be absent

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._create_stream(scheduler=None).iter_frames()

    def __repr__(self) -> str:
        return f"Scan({format_list(dict.fromkeys(file.name for file in self._files), 2)})"

    @property
    def read_options(self) -> CellOptions:
        """The options that change the interpretation of a cell."""
        return self._options.cell_options

    def with_options(self, options: CellOptions) -> Scan:
        """Return this scan with `options` in place of those that it does not set."""
        labels = {**self._model_labels, **options.labels}
        return Scan(self._files, self._options.apply_defaults(options), self._scheduler, labels)

    def collect_frame(self) -> pl.DataFrame:
        """Read the whole table in this process."""
        return self._create_stream(scheduler=None).collect_table()

    def create_stream(self) -> FileStream:
        """Return a new stream of the chunks."""
        return self._create_stream(self._scheduler)

    def _create_stream(self, scheduler: Any) -> FileStream:
        labels = {**self._options.labels, **self._model_labels}
        request = ReadRequest.from_user_options(self._options).replace_options(labels=labels)
        return FileStream(self._files, request, scheduler)
