"""Column properties that a parser infers from one chunk, for comparison across chunks."""

from collections.abc import Iterable
from typing import NamedTuple


class InferredColumnProperty(NamedTuple):
    """A property that one chunk inferred for a whole column.

    Chunks conflict if they report different values for the same column and aspect. The aspects:

    - "type": "numbers", "labels", "booleans", or a temporal kind.
    - "unit" and "decimal_mark", of numbers.
    - "precision": "rounded" for floats, and "exact" for integers that a float cannot represent.
    - "hyphen": whether '-' is a "label" or "missing".
    - "numerals": a checksum of numerals that were read as labels, which other chunks may revise.
    - "true" and "false": the spelling of a boolean that remains a label.
    """

    column: str
    aspect: str
    value: str


type ColumnProperties = frozenset[InferredColumnProperty]


class RestartScanError(Exception):
    """A chunk shows that earlier chunks of a file were parsed wrongly."""


def find_conflicting_columns(properties: Iterable[InferredColumnProperty]) -> set[str]:
    """Return the columns that have two values for one property."""
    first_values: dict[tuple[str, str], str] = {}
    return {
        column
        for column, aspect, value in properties
        if first_values.setdefault((column, aspect), value) != value
    }
