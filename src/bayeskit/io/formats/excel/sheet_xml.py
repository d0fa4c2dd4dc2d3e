"""Sheet metadata that fastexcel omits: merged ranges, uncached formulas, errors, time formats."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl

from bayeskit._runtime.messages import localize_text
from bayeskit.io.file_content import FileContent
from bayeskit.io.formats.excel.batching import XML_SCHEMA, batch_xml_blocks
from bayeskit.io.formats.excel.xml_blocks import (
    CLOSING_TAG,
    OPENING_TAG,
    contains_pattern,
    iter_xml_blocks,
)
from bayeskit.io.grid.rows import parse_column_letters
from bayeskit.io.limits import MAX_ROW_BYTES

_MERGED_RANGE = rf"{OPENING_TAG}mergeCell\s[^>]*"
_FORMULA_TAG = r"[<:]f[\s>/]"
_FORMULA = rf"{OPENING_TAG}f(?:\s[^>]*)?(?:/>|>[^<]*{CLOSING_TAG}f>)"
_FORMULA_CELL = (
    rf"{OPENING_TAG}c(?:\s[^>]*)?>\s*{_FORMULA}\s*"
    rf"(?:{OPENING_TAG}v\s*/>|{OPENING_TAG}v>[^<]*{CLOSING_TAG}v>)?\s*{CLOSING_TAG}c>"
)
_ERROR_CELL = rf"""{OPENING_TAG}c\s(?:[^>]*\s)?t\s*=\s*["']e["'][^>]*"""
_STRING_RESULT = rf"""^[^>]*\st\s*=\s*["']str["'](?s:.*){OPENING_TAG}v[\s/>]"""
_REFERENCE = r"\$?([A-Za-z]{1,3})\$?([0-9]{1,7})"
_CELL_REFERENCE = rf"""^[^>]*\sr\s*=\s*["']{_REFERENCE}"""
_FORMAT_LITERAL = re.compile(r'(?i)"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]')
_BUILTIN_FORMATS = dict.fromkeys(["18", "19", "20", "21", "45", "47"], "h:mm") | {"46": "[h]:mm"}


class SheetMetadata(NamedTuple):
    """Cells as frames of the zero-based columns `row` and `column`, in the sheet's order."""

    merged_ranges: pl.DataFrame
    """The first cell of each range, and also its `last_row` and `last_column`."""
    uncached_formulas: pl.DataFrame
    """`row` and `column` are null for a cell that omits its reference."""
    time_cells: pl.DataFrame
    """Cells formatted as a time without a date, such as `h:mm`."""
    duration_cells: pl.DataFrame
    """Cells formatted as elapsed time, such as `[h]:mm`."""
    error_cells: pl.DataFrame
    """Cells such as `#REF!`, which load as empty."""


def read_sheet_metadata(
    content: FileContent, sheet_names: Sequence[str], annotated_parts: set[str] | None = None
) -> list[SheetMetadata]:
    """Scan the XML of the named sheets.

    With the `annotated_parts` of `check_workbook_size`, a sheet without formulas, merged ranges or
    times is skipped, and so its error cells are not found.
    """
    with zipfile.ZipFile(io.BytesIO(content.data)) as archive:
        parts = {_normalize_path(part.filename): part for part in archive.filelist}
        workbook = _parse_part(archive, parts.get("xl/workbook.xml"))
        relationships = _parse_part(archive, parts.get("xl/_rels/workbook.xml.rels"))
        styles = _parse_part(archive, parts.get("xl/styles.xml"))
        style_patterns = list(map(_build_style_pattern, _find_time_styles(styles)))
        sheet_paths = _find_sheet_paths(workbook, relationships)
        blocks = (
            (index, block)
            for index, name in enumerate(sheet_names)
            if (sheet := parts.get(sheet_paths.get(name, "")))  # xlsb and ods have no such part
            and (
                annotated_parts is None or sheet.filename in annotated_parts or any(style_patterns)
            )
            for block in iter_xml_blocks(archive, sheet, b"row>", content.name)
        )
        patterns = [_MERGED_RANGE, _FORMULA_CELL, *style_patterns, _ERROR_CELL]
        merged, formulas, *typed_cells = _extract_elements(batch_xml_blocks(blocks), patterns)
    last_cells = _locate_cells(merged, f":{_REFERENCE}").select(
        last_row="row", last_column="column"
    )
    fields = [
        _locate_cells(merged, f"{_REFERENCE}:").hstack(last_cells).drop_nulls(),
        _locate_cells(_select_uncached(formulas, workbook), _CELL_REFERENCE),
        *(_locate_cells(cells, _CELL_REFERENCE).drop_nulls() for cells in typed_cells),
    ]
    by_sheet = [_split_by_sheet(cells, len(sheet_names)) for cells in fields]
    return [*map(SheetMetadata, *by_sheet, strict=True)]


def _split_by_sheet(cells: pl.DataFrame, sheet_count: int) -> list[pl.DataFrame]:
    groups = cells.partition_by("sheet", as_dict=True, include_key=False)
    no_cells = cells.clear().drop("sheet")
    return [groups.get((index,), no_cells) for index in range(sheet_count)]


def _normalize_path(path: str) -> str:
    return path.replace("\\", "/").lstrip("/").lower()


def _parse_part(archive: zipfile.ZipFile, part: zipfile.ZipInfo | None) -> ElementTree.Element:
    """Return the root element of a part, or an empty element if the part is absent."""
    if part is None:
        return ElementTree.Element("absent")
    if part.file_size > MAX_ROW_BYTES:
        path = _normalize_path(part.filename)
        raise zipfile.BadZipFile(localize_text(t"{path} is over {MAX_ROW_BYTES >> 20} MB"))
    return ElementTree.fromstring(archive.read(part))


def _extract_elements(batches: Iterable[pl.DataFrame], patterns: list[str]) -> list[pl.DataFrame]:
    """Return the matches of each pattern, with their sheets. An empty pattern matches nothing."""
    matches = [pl.DataFrame(schema=XML_SCHEMA) for _ in patterns]
    for batch in batches:
        for elements, pattern in zip(matches, patterns, strict=True):
            prefilter = _FORMULA_TAG if pattern == _FORMULA_CELL else pattern
            if pattern and contains_pattern(batch["xml"], prefilter):
                lists = batch.with_columns(pl.col("xml").str.extract_all(pattern))
                elements.vstack(lists.explode("xml").drop_nulls(), in_place=True)
    return matches


def _find_sheet_paths(
    workbook: ElementTree.Element, relationships: ElementTree.Element
) -> dict[str, str]:
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    paths: dict[str, str] = {}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        for key, value in sheet.items():
            if key.endswith("}id"):
                target = targets.get(value, "").lower()
                directory = "/" if target.startswith("xl/") else "/xl"
                path = posixpath.normpath(posixpath.join(directory, target)).lstrip("/")
                paths.setdefault(sheet.get("name", ""), path)
    return paths


def _find_time_styles(styles: ElementTree.Element) -> tuple[list[int], list[int]]:
    """Return the indices of the cell styles that show a time of day, and elapsed time."""
    formats = _BUILTIN_FORMATS | {
        element.get("numFmtId", ""): _FORMAT_LITERAL.sub("", element.get("formatCode", "")).lower()
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    time_styles, duration_styles = [], []
    for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = formats.get(style.get("numFmtId", ""), "")
        if "[" in code:
            duration_styles.append(index)
        elif re.search("[hs]", code) and not re.search("[yd]", code):
            time_styles.append(index)
    return time_styles, duration_styles


def _build_style_pattern(style_indices: list[int]) -> str:
    alternatives = "|".join(map(str, style_indices))
    if not alternatives:
        return ""
    return rf"""{OPENING_TAG}c\s(?:[^>]*\s)?s\s*=\s*["'](?:{alternatives})["'][^>]*"""


def _select_uncached(formulas: pl.DataFrame, workbook: ElementTree.Element) -> pl.DataFrame:
    if formulas.is_empty():
        return formulas
    values = formulas["xml"].str.extract(rf"{OPENING_TAG}v>([^<]+)")
    is_uncached = pl.col("value").is_null() & ~pl.col("xml").str.contains(_STRING_RESULT)
    calculations = workbook.iterfind("{*}calcPr")
    if any(element.get("fullCalcOnLoad") in ("1", "true") for element in calculations):
        is_uncached |= pl.col("value").eq_missing("0").all().over("sheet")  # XlsxWriter's default
    return formulas.with_columns(value=values).filter(is_uncached)


def _locate_cells(elements: pl.DataFrame, pattern: str) -> pl.DataFrame:
    if elements.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(["sheet", "row", "column"], pl.Int64))
    letters, digits = elements["xml"].str.extract_groups(pattern).struct.unnest()
    indices = {name: parse_column_letters(name) for name in letters.drop_nulls().unique()}
    columns = letters.replace_strict(indices, default=None, return_dtype=pl.Int64)
    return elements.select("sheet", row=digits.cast(pl.Int64) - 1, column=columns.cast(pl.Int64))
