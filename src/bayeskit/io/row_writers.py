"""Write batches of named columns as CSV, TSV, JSON, JSON Lines or Parquet."""

import gzip
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from bayeskit._runtime.array_types import IntArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.parallel import map_prefetched
from bayeskit.io.atomic_write import write_atomically
from bayeskit.io.column_names import deduplicate_names
from bayeskit.io.formula_escaping import escape_formulas
from bayeskit.io.labels import Label, to_label_array

type Columns = list[tuple[str, pl.Series]]
"""Named columns of equal length. Names may repeat."""

_MAX_SLICE_CELLS = 1 << 20
_COPY_BUFFER_BYTES = 1 << 20
_GZIP_LEVEL = 6
_FORMATS_BY_EXTENSION = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
}
_UNSUPPORTED_EXTENSION = re.compile(
    r"xls[xmb]?|ods|arff|feather|arrow|ipc|avro|orc|h5|hdf5|pkl|pickle|np[yz]|sav|dta|rds|mat"
    r"|db|sqlite3?|xml|html?|zip|tar|tgz|7z|bz2|xz|zst"
)


def detect_row_format(path: str) -> str | None:
    """Return the format that the extension before any `.gz` names, or None if it names none.

    Raises `InputError` for the extension of a known format that cannot be written.
    """
    extension = Path(path.lower().removesuffix(".gz")).suffix.removeprefix(".")
    if _UNSUPPORTED_EXTENSION.fullmatch(extension):
        raise InputError(
            t"cannot write {path}: rows are written as .csv, .tsv, .parquet, .json or .jsonl, "
            t"perhaps with .gz"
        )
    return _FORMATS_BY_EXTENSION.get(extension)


def gather_labels(labels: Sequence[Label], indices: IntArray) -> pl.Series:
    """Return `labels[indices]` as numbers or booleans if all labels are, otherwise as strings."""
    array = to_label_array(labels)
    values = [str(label) for label in labels] if array.dtype.kind == "O" else array
    return pl.Series(values)[indices]


def encode_rows(
    batches: Iterable[Columns], row_format: str, kept_count: int = 0
) -> Iterator[bytes]:
    """Encode batches of rows lazily. In CSV and TSV, cells that resemble formulas are escaped.

    Text formats are encoded on a thread, while `batches` computes the next rows.

    Parameters
    ----------
    batches : iterable of Columns
        At least one batch. All have the same column names and types.
    row_format : {"csv", "tsv", "json", "jsonl", "parquet"}
        The output format.
    kept_count : int
        The number of leading columns that are copied from the input. If names collide, these
        are renamed and the others are not.

    Returns
    -------
    iterator of bytes
        Consecutive blocks of the file.
    """
    frames = (_build_frame(columns, row_format, kept_count) for columns in batches)
    slices = (piece for frame in frames for piece in _slice_frame(frame))
    return _ENCODERS[row_format](slices)


def write_rows(batches: Iterable[Columns], path: str, row_format: str, kept_count: int = 0) -> None:
    """Write the result of `encode_rows` atomically, with gzip if `path` ends in `.gz`."""
    blocks = encode_rows(batches, row_format, kept_count)
    with write_atomically(path) as file:
        if path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as compressed_file:
                compressed_file.writelines(blocks)
        else:
            file.writelines(blocks)


def _build_frame(columns: Columns, row_format: str, kept_count: int) -> pl.DataFrame:
    names = _resolve_name_collisions([name for name, _ in columns], kept_count)
    series = [column.rename("") for _, column in columns]
    if row_format in ("csv", "tsv"):
        names = escape_formulas(pl.Series(names)).to_list()
        series = [escape_formulas(column) for column in series]
    elif row_format == "parquet":  # the categories of an Enum may differ between batches
        series = [each.cast(pl.String) if each.dtype == pl.Enum else each for each in series]
    return pl.DataFrame(dict(zip(names, series, strict=True)))


def _resolve_name_collisions(names: list[str], kept_count: int) -> list[str]:
    # deduplicate_names renames later occurrences, so the kept columns go last.
    unique_names = deduplicate_names(names[kept_count:] + names[:kept_count])
    result_count = len(names) - kept_count
    return unique_names[result_count:] + unique_names[:result_count]


def _slice_frame(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield slices of bounded size. An empty frame yields one slice, for the header."""
    row_count = 1 + _MAX_SLICE_CELLS // frame.width
    for start in range(0, frame.height or 1, row_count):
        yield frame.slice(start, row_count)


def _encode_csv(frames: Iterator[pl.DataFrame], separator: str = ",") -> Iterator[bytes]:
    def encode_frame(numbered_frame: tuple[int, pl.DataFrame]) -> bytes:
        index, frame = numbered_frame
        frame.write_csv(buffer := io.BytesIO(), include_header=index == 0, separator=separator)
        return buffer.getvalue()

    return map_prefetched(encode_frame, enumerate(frames))


def _encode_json(frames: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    """Encode an array that has one object per row and line."""
    opening = b"[\n"
    for lines in _encode_json_lines(filter(len, frames)):
        yield (opening or b",\n") + lines.rstrip().replace(b"\n", b",\n")
        opening = b""
    yield opening + b"\n]\n"


def _encode_json_lines(frames: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    def encode_frame(frame: pl.DataFrame) -> bytes:
        frame.write_ndjson(buffer := io.BytesIO())
        return buffer.getvalue()

    return map_prefetched(encode_frame, frames)


def _encode_parquet(frames: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    """Spool the frames to disk first, because Polars writes a Parquet file in one call."""
    with tempfile.TemporaryFile() as spool, tempfile.TemporaryFile() as parquet_file:
        sizes = []
        for frame in frames:
            sizes.append(spool.write(frame.write_ipc(None, compression="lz4").getbuffer()))
        spool.seek(0)
        spooled_frames = (pl.read_ipc(spool.read(size)) for size in sizes)
        source = pl.io.plugins.register_io_source(lambda *_: spooled_frames, schema=frame.schema)
        source.sink_parquet(parquet_file)
        parquet_file.seek(0)
        yield from iter(partial(parquet_file.read, _COPY_BUFFER_BYTES), b"")


_ENCODERS: dict[str, Callable[[Iterator[pl.DataFrame]], Iterator[bytes]]] = {
    "csv": _encode_csv,
    "tsv": partial(_encode_csv, separator="\t"),
    "json": _encode_json,
    "jsonl": _encode_json_lines,
    "parquet": _encode_parquet,
}
