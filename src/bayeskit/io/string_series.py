"""Vectorised operations on Polars columns of strings."""

from collections.abc import Mapping

import polars as pl

from bayeskit._runtime.parallel import map_columns
from bayeskit.io.cells import INVISIBLE_CHARACTERS, MISSING_MARKERS, SPECIAL_SPACES
from bayeskit.io.labels import factorize_keys

_SAMPLE_ROWS = 1_000
_MIN_HASHED_ROWS = 30_000
_REGULAR_PATTERNS = (
    r"^-?[0-9]*[.,]?[0-9]+$",
    r"^[A-Za-z][A-Za-z0-9_-]*$",
    r"^-?[$€£¥]?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?%?$",
)
"""Plain numerals, words, and amounts such as $1,200.50."""


def normalize_label_series(labels: pl.Series) -> pl.Series:
    """Apply `normalize_label` to a column of strings."""
    visible = labels.str.replace_all(INVISIBLE_CHARACTERS.pattern, "")
    return visible.str.replace_all(SPECIAL_SPACES.pattern, " ").str.strip_chars().str.normalize()


def replace_strings(column: pl.Series, replacements: Mapping[str, str | None]) -> pl.Series:
    """Replace whole cells of `column`."""
    if len(replacements) > 2:
        return column.replace(replacements)
    # `set` has a tenth of the call overhead of `replace`, which dominates in a wide table.
    for old, new in replacements.items():
        column = column.set(column == old, new)
    return column


def find_spellings(columns: dict[str, pl.Series]) -> dict[str, list[str]]:
    """Return the distinct strings of each column.

    In a long column of high cardinality, a sample represents the regular numerals and words, which
    need no normalisation. Every other string is listed.
    """
    series = list(columns.values())
    spellings = map_columns(_find_column_spellings, series, max(map(len, series), default=0))
    return dict(zip(columns, spellings, strict=True))


def _find_column_spellings(column: pl.Series) -> list[str]:
    sample = _list_distinct(column.head(_SAMPLE_ROWS))
    if len(column) <= _SAMPLE_ROWS:
        return sample
    if len(sample) > _SAMPLE_ROWS // 4:
        representatives = [pl.Series(sample)]
        for pattern in _REGULAR_PATTERNS:
            is_regular = column.str.contains(pattern) & ~column.is_in(MISSING_MARKERS)
            representatives.append(column.filter(is_regular).head(1))
            column = column.filter(~is_regular)
        column = pl.concat([*representatives, column])
    elif len(column) > _MIN_HASHED_ROWS:  # factorising hashes is several times faster than `unique`
        _, first_rows = factorize_keys(column.hash().to_numpy())
        return _list_distinct(column.gather(first_rows))
    return _list_distinct(column.unique())


def _list_distinct(column: pl.Series) -> list[str]:
    return [text for text in dict.fromkeys(column.to_list()) if text is not None]
