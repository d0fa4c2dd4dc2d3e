"""Comparisons of a row with the columns below it, which show whether it is data."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

from bayeskit.io.cells import MISSING_MARKERS
from bayeskit.io.grid.rows import Row
from bayeskit.io.numerals import CANONICAL_NUMBER, are_numerals, is_numeral

_MAX_COMPARED_COLUMNS = 100
_DASHES = re.compile(r"[(\[]?[-–—=_/]*[)\]]?")
_UNIT = re.compile(
    r"[(\[（].+[)\]）]|.*[%‰°℃$¢£¥€元].*|USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|[AC][AU]D|[岁年月天次个人米]"
    r"|(?i:(?:in )?(?:[kcmµ]?[mgl][23²³]?|s|ms|min|h|k?Hz|k?Pa|kWh?|mmHg|bpm|lbs?|ft|units?|count"
    r"|(?:second|minute|hour|day|week|month|year|yr|dollar|euro|thousand)s?|percent)(?:/\w+)?)"
)
_AMOUNT = re.compile(r"(?<![a-z])[1-9]")  # in '<5%' and '$100+', but not in '$000' or 'm2'
_NUMERIC_HEADINGS = re.compile(r".*[^\W\d]"), re.compile(r"\([0-9]+\)")  # as in '5k' and '(1)'


def iter_cells_with_columns(row: Row, body: Sequence[Row]) -> Iterator[tuple[str, set[str]]]:
    """Yield each observed cell of `row` with the observed values below it, if there are any."""
    other_rows = (other.cells for other in body if other.cells != row.cells)
    columns = zip_longest(*other_rows, fillvalue="")
    for cell, column in zip(row.cells[:_MAX_COMPARED_COLUMNS], columns, strict=False):
        if cell not in MISSING_MARKERS and (values := set(column) - MISSING_MARKERS):
            yield cell, values


def has_recurring_cell(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a cell of `row` occurs again in its column."""
    return any(cell in values for cell, values in iter_cells_with_columns(row, body))


def find_words_above_numbers(row: Row, body: Sequence[Row]) -> list[str]:
    """Return the cells of `row` above numeric columns, or none if any of them is a numeral."""
    words = []
    for cell, values in _iter_cells_above_numbers(row, body):
        if _is_number_like(cell, values):
            return []
        words.append(cell)
    return words


def is_unit_row(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has known units above numeric columns, or is a rule of dashes."""
    if all(map(_DASHES.fullmatch, row.cells)):
        dashes = {*row.cells, "+"} - {""}
        # A single dash among labels, such as the path "/", may be a label too.
        is_rule = row.value_count > 1 or (
            len(row.cells) > 1 and ("-" in dashes or bool(find_words_above_numbers(row, body)))
        )
        return is_rule and all(dashes.isdisjoint(other.cells) for other in body)
    words = find_words_above_numbers(row, body)
    has_unit = any(_UNIT.fullmatch(word) and not _AMOUNT.search(word) for word in words)
    return has_unit and not has_recurring_cell(row, body)


def is_possibly_data(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has numerals above all numeric columns, or else recurring labels."""
    numerals = []
    for cell, values in _iter_cells_above_numbers(row, body):
        if not _is_number_like(cell, values):
            return False
        numerals.append(cell)
    if numerals:
        return len(numerals) <= 2 or not _are_consecutive(numerals)
    is_recurring = [cell in values for cell, values in iter_cells_with_columns(row, body)]
    return any(is_recurring) and 2 * sum(is_recurring) >= len(is_recurring)


def is_certainly_data(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a possible data row cannot be a header of years, wavelengths or similar."""
    pairs = list(iter_cells_with_columns(row, body))
    if is_recurring := [cell in values for cell, values in pairs if not are_numerals(values)]:
        return 2 * sum(is_recurring) > len(is_recurring)
    numbers = [float(cell) for cell, _ in pairs if CANONICAL_NUMBER.fullmatch(cell)]
    ascending = sorted(set(numbers))
    is_monotonic = numbers in (ascending, ascending[::-1])
    return not is_monotonic and any(cell in values or "." in cell for cell, values in pairs)


def _are_consecutive(numerals: list[str]) -> bool:
    """Return whether numerals count up by one, as the names 0, 1, 2 or 2021, 2022, 2023 do."""
    return all(
        left.isdecimal() and right.isdecimal() and float(right) == float(left) + 1
        for left, right in pairwise(numerals)
    )


def _is_number_like(cell: str, values: set[str]) -> bool:
    """Return whether `cell` is a numeral, other than a heading such as 100m above bare `values`."""
    is_heading = any(
        pattern.fullmatch(cell) and not any(map(pattern.fullmatch, values))
        for pattern in _NUMERIC_HEADINGS
    )
    return not is_heading and is_numeral(cell)


def _iter_cells_above_numbers(row: Row, body: Sequence[Row]) -> Iterator[tuple[str, set[str]]]:
    return (pair for pair in iter_cells_with_columns(row, body) if are_numerals(pair[1]))
