"""Escape the CSV cells that a spreadsheet would evaluate as formulas."""

from collections.abc import Sequence

import polars as pl

_FORMULA_PREFIX = r"^[-+=@\t\r]"
_SIGNS_OR_SIGNED_NUMBER = r"^(?:[-+]+|[-+][0-9.,]+(?:[eE][-+]?[0-9]+|%)?)$"


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each cell that starts like a formula, except a signed number."""
    if cells.dtype == pl.Boolean:
        return cells.replace_strict({True: "True", False: "False"})  # as in the header p(True)
    if cells.dtype.is_numeric():
        return cells
    dtype = cells.dtype
    if isinstance(dtype, pl.Enum) and not dtype.categories.str.contains(_FORMULA_PREFIX).any():
        return cells
    cells = cells.cast(pl.String)
    has_prefix = cells.str.contains(_FORMULA_PREFIX)
    if not has_prefix.any():
        return cells
    is_formula = has_prefix & ~cells.str.contains(_SIGNS_OR_SIGNED_NUMBER)
    return ("'" + cells).zip_with(is_formula, cells)


def build_unescape_map(texts: Sequence[str]) -> dict[str, str]:
    """Map both the escaped and the original spelling of each text to the original."""
    escaped = escape_formulas(pl.Series(texts, dtype=pl.String))
    return dict(zip(escaped, texts, strict=True)) | {text: text for text in texts}
