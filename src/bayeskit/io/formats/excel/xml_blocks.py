"""Searching the XML parts of a workbook with regular expressions, a block at a time."""

import re
import zipfile
from collections.abc import Iterator

import polars as pl

from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit.io.limits import MAX_ROW_BYTES

BLOCK_BYTES = 1 << 23

OPENING_TAG = r"<(?:[\w.-]+:)?"
"""The start of an opening tag, with any namespace prefix."""
CLOSING_TAG = r"</(?:[\w.-]+:)?"

_LOADED_PART = re.compile(r"(?i)sheet[^/]*\.xml$|(strings|styles|workbook)\.xml")


def iter_xml_blocks(
    archive: zipfile.ZipFile, part: zipfile.ZipInfo, terminator: bytes, file_name: str
) -> Iterator[pl.Series]:
    """Yield a part of `archive` as series of one string, each of which ends with `terminator`."""
    with archive.open(part) as file:
        pending = b""
        while block := file.read(BLOCK_BYTES):
            pending += block
            if (offset := pending.rfind(terminator)) >= 0:
                end = offset + len(terminator)
                yield _to_series(pending[:end])
                pending = pending[end:]
            if len(pending) > MAX_ROW_BYTES and _LOADED_PART.search(part.filename):
                raise InputError(
                    t"{file_name}: a row or a string in {format_value(part.filename)} is longer "
                    t"than {MAX_ROW_BYTES >> 20} MB"
                )
            pending = pending[-MAX_ROW_BYTES:]
        if re.search(rb"[<:](?:c|mergeCell)[\s>]", pending):  # these may follow the last row
            yield _to_series(pending)


def _to_series(data: bytes) -> pl.Series:
    # A part may be binary, such as an image. Only ASCII markup is searched, and no cell is read.
    return pl.Series([data.decode(errors="replace")])


def contains_pattern(block: pl.Series, pattern: str) -> bool:
    """Return whether `pattern` matches in any string of `block`."""
    return bool(block.str.contains(pattern).any())


def extract_matches(block: pl.Series, pattern: str) -> pl.Series:
    """Return every match of `pattern` in a block of XML."""
    return block.str.extract_all(pattern).explode().drop_nulls()
