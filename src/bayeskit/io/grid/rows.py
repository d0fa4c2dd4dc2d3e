"""The first rows of a grid, and the spreadsheet names of its columns."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

HEAD_ROWS = 60
"""The number of non-empty rows from which a header is detected."""


class Row(NamedTuple):
    """A non-empty row: its one-based line or row number, and its stripped cells."""

    number: int
    cells: list[str]

    @property
    def value_count(self) -> int:
        """The number of non-empty cells."""
        return len(self.cells) - self.cells.count("")

    @property
    def width(self) -> int:
        """The number of cells up to the last non-empty one."""
        return next((j for j in range(len(self.cells), 0, -1) if self.cells[j - 1]), 0)


def get_last_header_number(head: Sequence[Row], body: Sequence[Row]) -> int:
    """Return the number of the last row of `head` above its suffix `body`, or 0 if none."""
    return head[-len(body) - 1].number if len(body) < len(head) else 0


def format_column_letters(index: int) -> str:
    """Return a spreadsheet's name for a column: A for 0, AA for 26."""
    quotient, remainder = divmod(index, 26)
    prefix = format_column_letters(quotient - 1) if quotient else ""
    return prefix + ascii_uppercase[remainder]


def parse_column_letters(letters: str) -> int:
    """Return the index of a spreadsheet's column: 0 for A, 26 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number - 1
