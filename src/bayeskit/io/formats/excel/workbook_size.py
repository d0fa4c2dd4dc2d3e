"""The memory that a workbook would need, determined without loading it.

A sheet is loaded as a full rectangle, however few of its cells are used, and a shared string is
copied into every cell that refers to it.
"""

import io
import re
import zipfile
from collections.abc import Iterator

import polars as pl

from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.messages import localize_text
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.excel.batching import batch_xml_blocks
from bayeskit.io.formats.excel.xml_blocks import (
    BLOCK_BYTES,
    CLOSING_TAG,
    OPENING_TAG,
    extract_matches,
    iter_xml_blocks,
)
from bayeskit.io.grid.rows import format_column_letters, parse_column_letters
from bayeskit.io.limits import check_size

_CELL_BYTES = 32
_MIN_STRING_CELL_LENGTH = len('<c t="s"><v>0</v></c>')
_REFERENCE_LENGTHS = [(1, 6), (2, 5)]
"""Bounds on the letters and digits of cell references, which bound the size of a sheet."""
_USED_CELL = OPENING_TAG + r"c(?:\s[^>]*[^/>]|\s)?>"
_IRREGULAR_CELL = r""":c[\s>]|<c(?:[>\t\r\n]| [^r]| r[^=]| r=[^"])"""
_REFERENCE_ATTRIBUTE = r"""\sr\s*=\s*["']"""
_FORMULA_OR_MERGE = r"<f[\s>/]|:f[\s>/]|mergeCell"


def check_workbook_size(content: FileContent) -> set[str]:
    """Raise `TooLarge` if loading a workbook would exceed the memory limit.

    Return the parts that may have formulas or merged ranges: the others need no second pass.
    """
    with zipfile.ZipFile(io.BytesIO(content.data)) as archive:
        scanner = _ArchiveScanner(archive, content.name)
        scanner.check_parts()
    return scanner.annotated_parts


class _ArchiveScanner:
    def __init__(self, archive: zipfile.ZipFile, file_name: str) -> None:
        self.archive, self.file_name = archive, file_name
        self.total_bytes = sum(part.file_size for part in archive.filelist)
        self.annotated_parts: set[str] = set()

    def check_parts(self) -> None:
        check_size(t"{self.file_name}, unpacked,", self.total_bytes)
        string_lengths, sheets = pl.Series(dtype=pl.Int64), []
        # Any part may be a sheet, and reading each to its end verifies its declared size.
        for part in self.archive.filelist:
            if part.filename.lower().endswith("sharedstrings.xml"):
                string_lengths.append(self._measure_shared_strings(part))
            else:
                sheets.append(part)
        for sheet in self._find_unbounded_sheets(sheets):
            self._check_rectangle(sheet)
        max_length = max(string_lengths.top_k(1), default=0)
        if self._may_exceed_limit(max_length):
            blocks = (block for sheet in sheets for block in self._iter_sheet_blocks(sheet))
            text_bytes = sum(_sum_string_lengths(block, string_lengths) for block in blocks)
            description = (
                t"the cells of {self.file_name}, with texts of up to {max_length:,} bytes,"
            )
            check_size(description, text_bytes)

    def _may_exceed_limit(self, string_length: int) -> bool:
        """Return whether a string of this length in every possible cell would exceed the limit."""
        return string_length * self.total_bytes / _MIN_STRING_CELL_LENGTH > get_memory_limit()

    def _find_unbounded_sheets(self, sheets: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        """Return those in which irregular or long cell references may exceed the memory limit."""
        patterns = [
            rf'{_IRREGULAR_CELL}|<c r="(?:[A-Za-z]{{{letters + 1}}}|\w*[0-9]{{{digits + 1}}})'
            for letters, digits in _REFERENCE_LENGTHS
            if 27**letters * 10**digits * _CELL_BYTES <= get_memory_limit()
        ]
        violations = {pattern: set[int]() for pattern in patterns}  # indices of `sheets`

        def is_bounded(index: int) -> bool:
            return any(index not in indices for indices in violations.values())

        def iter_blocks() -> Iterator[tuple[int, pl.Series]]:
            for index, sheet in enumerate(sheets):
                for block in self._iter_sheet_blocks(sheet):
                    yield index, block
                    if not is_bounded(index):
                        break

        for batch in batch_xml_blocks(iter_blocks()):
            for index in _find_matching_sheets(batch, _FORMULA_OR_MERGE):
                self.annotated_parts.add(sheets[index].filename)
            for pattern, indices in violations.items():
                indices.update(_find_matching_sheets(batch, pattern))
        unbounded = [sheet for index, sheet in enumerate(sheets) if not is_bounded(index)]
        # Their scan may have stopped before a formula or merged range.
        self.annotated_parts.update(sheet.filename for sheet in unbounded)
        return unbounded

    def _iter_sheet_blocks(self, part: zipfile.ZipInfo) -> Iterator[pl.Series]:
        return iter_xml_blocks(self.archive, part, b"row>", self.file_name)

    def _measure_shared_strings(self, part: zipfile.ZipInfo) -> pl.Series:
        """Return the length of each shared string, or no lengths if they cannot be too long."""
        self._check_declared_string_count(part)
        lengths = pl.Series(dtype=pl.Int64)
        item = rf"(?s){OPENING_TAG}si\s*/>|{OPENING_TAG}si[\s>].*?{CLOSING_TAG}si>"
        for block in iter_xml_blocks(self.archive, part, b"si>", self.file_name):
            if self._may_exceed_limit(part.file_size):
                lengths.append(extract_matches(block, item).str.len_bytes().cast(pl.Int64))
        return lengths

    def _check_declared_string_count(self, part: zipfile.ZipInfo) -> None:
        """Reject a count that the part cannot hold, since the loader allocates for it."""
        with self.archive.open(part) as file:
            declared = re.search(rb"""uniqueCount\s*=\s*["']\+?([0-9]+)""", file.read(BLOCK_BYTES))
        if declared and float(declared[1]) > max(part.file_size, BLOCK_BYTES):
            raise zipfile.BadZipFile(localize_text("it declares more strings than it can hold"))

    def _check_rectangle(self, part: zipfile.ZipInfo) -> None:
        height = width = 0
        for block in self._iter_sheet_blocks(part):
            height, width = _extend_rectangle(block, height, width)
            corner = f"{format_column_letters(width - 1) if width else ''}{height}"
            description = t"a sheet of {self.file_name} that reaches to {corner}"
            check_size(description, height * width * _CELL_BYTES)


def _find_matching_sheets(batch: pl.DataFrame, pattern: str) -> list[int]:
    return batch.filter(pl.col("xml").str.contains(pattern))["sheet"].to_list()


def _extend_rectangle(block: pl.Series, height: int, width: int) -> tuple[int, int]:
    """Return the height and width of a rectangle that also covers the cells in `block`."""
    cells = extract_matches(block, _USED_CELL)
    if cells.is_empty():
        return height, width
    references = cells.str.extract_groups(_REFERENCE_ATTRIBUTE + "([A-Za-z]{1,9})([0-9]+)")
    letters, row_numbers = references.struct.unnest()
    widths = [width, *(parse_column_letters(name) + 1 for name in letters.drop_nulls().unique())]
    # A cell or row without a reference follows the previous one.
    if row_numbers.has_nulls():
        cell_counts = block.str.split("row>").explode().str.count_matches(OPENING_TAG + r"c[\s/>]")
        widths.extend(cell_counts.top_k(1))
        height += block.str.count_matches(OPENING_TAG + r"row[\s/>]").item()
        rows = extract_matches(block, OPENING_TAG + r"row\s[^>]*")
        row_numbers = rows.str.extract(_REFERENCE_ATTRIBUTE + "([0-9]+)")
    last_row = row_numbers.cast(pl.Float64).clip(0, 1e18).max() or 0
    return max(height, int(last_row)), max(widths)  # type: ignore[arg-type]


def _sum_string_lengths(block: pl.Series, lengths: pl.Series) -> int:
    """Return the total length of the shared strings that the cells in `block` refer to."""
    cells = extract_matches(block, rf"""\st\s*=\s*["']s["'][^>]*>\s*{OPENING_TAG}v>[0-9]{{1,18}}""")
    indices = cells.str.extract("([0-9]+)$").cast(pl.Int64)
    return int(lengths.gather(indices.filter(indices < len(lengths))).sum())
