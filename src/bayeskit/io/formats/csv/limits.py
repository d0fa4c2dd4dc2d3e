"""Memory checks for delimited text, made before it is split into cells."""

import numpy as np

from bayeskit._runtime.memory import get_memory_limit
from bayeskit.io.file_content import FileContent, count_byte
from bayeskit.io.formats.csv.dialect import SEPARATORS
from bayeskit.io.limits import check_shape, get_max_column_count

_CELL_BYTES = 8
# Multiples of the golden ratio, modulo 1, do not alias with any line length.
_SAMPLE_POSITIONS = np.arange(4_000) * (5**0.5 - 1) / 2 % 1


def check_column_count(text: FileContent) -> None:
    """Raise `TooLarge` if the first line has too many separators."""
    max_count = get_max_column_count()
    if len(text.data) <= max_count or text.data.find(b"\n", 0, int(max_count)) >= 0:
        return
    line_breaks = (text.data.find(newline) for newline in (b"\n", b"\r"))
    line_end = min((offset for offset in line_breaks if offset >= 0), default=len(text.data))
    separator_count = max(count_byte(s.encode(), text.data, line_end) for s in SEPARATORS)
    check_shape(text.name, 0, separator_count + 1, 0)


def check_cell_count(text: FileContent, column_count: int) -> None:
    """Raise `TooLarge` if there are too many lines. Polars pads each, even an empty one."""
    size, row_bytes = len(text.data), _CELL_BYTES * column_count
    if size * row_bytes <= get_memory_limit():
        return
    sample = np.frombuffer(text.data, np.uint8)[(_SAMPLE_POSITIONS * size).astype(int)]
    line_count_bound = size * (10 + 2 * np.count_nonzero(sample == ord("\n"))) / len(sample)
    if line_count_bound * row_bytes > get_memory_limit():
        check_shape(text.name, count_byte(b"\n", text.data, size), column_count, _CELL_BYTES)
