"""The rules for missing values, booleans and labels that files and frames share."""

import re
import unicodedata
from collections.abc import Collection, Iterable

LOW_CARDINALITY_LIMIT = 10
"""The maximum count of distinct numbers that can be the states of a categorical column."""

SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
)

MISSING_MARKERS = SPREADSHEET_ERRORS.union(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "-"}
)
"""The default spellings of a missing value."""

AMBIGUOUS_MISSING_MARKERS = frozenset({"NA", "-"})
"""Markers that can also be labels (North America, a negative test), and so cause a warning."""

SPECIAL_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
"""No-break, typographic and ideographic spaces, which normalisation replaces with ASCII spaces."""

INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
"""Soft hyphens, zero-width spaces and direction marks, which normalisation removes."""

_BOOLEANS = {"true": True, "false": False}


def normalize_label(label: str) -> str:
    """Return a label or column name stripped, with ASCII spaces, in Unicode form NFC."""
    if label.isascii():
        return label.strip()
    visible = INVISIBLE_CHARACTERS.sub("", label)
    return unicodedata.normalize("NFC", SPECIAL_SPACES.sub(" ", visible).strip())


def normalize_labels(labels: Iterable[str]) -> list[str]:
    """Apply `normalize_label` to each of `labels`."""
    stripped = list(map(str.strip, labels))
    return stripped if "".join(stripped).isascii() else list(map(normalize_label, stripped))


def select_missing_markers(labels: Collection[object]) -> frozenset[str]:
    """Return the default markers for a column with these `labels`: '-' is a label beside '+'."""
    return MISSING_MARKERS - {"-"} if "+" in labels else MISSING_MARKERS


def parse_boolean(label: str) -> bool | None:
    """Return the boolean that a normalised label spells in any case, or None."""
    return _BOOLEANS.get(label.lower())
