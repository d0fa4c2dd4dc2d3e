"""The offsets at which delimited text can be split between records."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

import numpy as np

from bayeskit._runtime.array_types import Array
from bayeskit._runtime.jit import kernel
from bayeskit.io.formats.csv.dialect import CSVDialect

_FOOTER_BYTES = 1 << 16
_SPACE = ord(" ")


def iter_blocks(
    file: IO[bytes], block_bytes: int, *, is_seekable: bool
) -> Iterator[tuple[bytes, bool]]:
    """Yield each block and whether it is the last, which is long enough to contain any footer."""
    footer_bytes, lookahead = min(block_bytes, _FOOTER_BYTES), b""
    while True:
        size = _extend_to_line_end(file, block_bytes) if is_seekable else block_bytes
        block = lookahead + file.read(size)
        lookahead = file.read(footer_bytes)
        if len(lookahead) < footer_bytes:
            yield block + lookahead, True
            return
        if is_seekable:
            file.seek(-len(lookahead), io.SEEK_CUR)
            lookahead = b""
        yield block, False


def _extend_to_line_end(file: IO[bytes], size: int) -> int:
    """Return `size` plus the rest of the line there. A block of whole lines needs no copy."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(size >> 4))
    file.seek(start)
    return size


def find_last_record_end(data: bytes, dialect: CSVDialect, newline: bytes) -> int:
    """Return the offset after the last complete, non-empty record.

    Trailing empty rows belong to the next chunk, since they count only above other rows.
    """
    separator, quote = dialect.separator.encode(), (dialect.quote or "").encode()
    end = data.rfind(newline) + 1
    if dialect.escape or (quote and quote in data):
        start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        delimiters = separator[-1], ord(quote), ord(dialect.escape or "\0"), ord(newline)
        end = _find_last_unquoted_break(np.frombuffer(data, np.uint8, end), start, *delimiters)
    for step in (_FOOTER_BYTES, 1):  # many rows at a time, and then one
        while end:
            start = data.rfind(newline, 0, max(end - step, 0)) + 1
            if data[start:end].replace(2 * quote, b"").replace(separator, b"").strip():
                break
            end = start
    return end


@kernel()
def _find_last_unquoted_break(
    codes: Array, start: int, separator: int, quote: int, escape: int, newline: int
) -> int:
    """Return the offset after the last line break outside quotes, which open only a whole cell."""
    end, i, is_cell_start = 0, start, True
    while i < len(codes):
        code = codes[i]
        if code == quote and is_cell_start:  # a doubled quote closes the cell and opens it again
            i += 1
            while i < len(codes) and codes[i] != quote:
                i += 2 if codes[i] == escape != 0 else 1
        elif code == escape != 0:
            i, is_cell_start = i + 1, False
        else:
            is_delimiter = (code == separator) | (code == newline)
            is_cell_start = is_delimiter | (is_cell_start & (code == _SPACE))
            end = i + 1 if code == newline else end
        i += 1
    return end
