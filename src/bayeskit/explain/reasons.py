"""Reasons: the largest positive contributions of each row, as text."""

import math
from typing import Any

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit.data.batch_editing import expand_offsets
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.schema import Schema
from bayeskit.data.table import Table
from bayeskit.data.tokenization import StringSpans
from bayeskit.distributions.contributions import (
    BASELINE_COLUMN,
    Contributions,
    SparseContributions,
)
from bayeskit.io.cells import MISSING_MARKERS

MAX_REASON_COUNT = 100
REASON_DTYPE = np.dtype(
    [("text", object), ("number", float), ("column", np.int32), ("contribution", float)], align=True
)
"""A reason has either a `text` or its cell's `number`. An absent field is None or NaN.

Where there is no reason, it has neither, and `column` is `BASELINE_COLUMN`.
"""

_MIN_CONTRIBUTION = 1e-9  # a smaller one is rounding error
_MAX_AMOUNT = 1e15  # a float holds every smaller integer
_POWERS_OF_TEN = 10.0 ** np.arange(11)


def select_batch_reasons(
    schema: Schema, terms: Contributions, batch: EncodedBatch, out: Array
) -> None:
    """Write a batch's largest terms to `out`, of shape (rows, count).

    Only words, texts and counts are read here. `format_cell_reasons` reads the other cells.
    """
    (row_count, count), rows = out.shape, np.arange(len(out))
    sparse = [term for term in terms if isinstance(term, SparseContributions)]
    dense = [term for term in terms if not isinstance(term, SparseContributions)]
    dense = [term for term in dense if BASELINE_COLUMN not in term.columns]
    width = len(schema.names) if dense else 0

    # The candidates are each column's sum of dense terms, then each sparse term's largest entries.
    starts = width + count * np.arange(len(sparse))
    candidates = np.zeros((row_count, max(width + count * len(sparse), 1)))
    for term in dense:
        term.add_to_totals(candidates.T)
    entries = [_find_largest_entries(part, row_count, count) for part in sparse]
    for part, indices, start in zip(sparse, entries, starts, strict=True):
        candidates[:, start : start + count] = np.append(part.values, 0)[indices]

    selected, values = np.empty(out.shape, np.intp), np.empty(out.shape)
    for rank in range(count):
        selected[:, rank] = best = candidates.argmax(axis=1)
        values[:, rank], candidates[rows, best] = candidates[rows, best], 0
    is_reason = values > _MIN_CONTRIBUTION
    out["text"], out["number"] = None, np.nan
    out["contribution"] = np.where(is_reason, values, np.nan)
    out["column"] = np.where(is_reason, selected, BASELINE_COLUMN)

    for part, indices, start in zip(sparse, entries, starts, strict=True):
        cells = np.nonzero(is_reason & (start <= selected) & (selected < start + count))
        indices = indices[cells[0], selected[cells] - start]
        out["column"][cells] = part.columns[indices]
        if part.words is not None:
            out["text"][cells] = _format_words(schema, part.words, part.columns, indices)
    if batch.sparse_counts is not None:
        cells = np.nonzero(is_reason)
        out["number"][cells] = _read_counts(schema, batch, cells[0], out["column"][cells])
    for column, texts in zip(schema.text.tolist(), batch.texts, strict=True):
        cells = np.nonzero(_is_unformatted(out) & (out["column"] == column))
        has_text, name = np.diff(texts.offsets)[cells[0]] > 0, _format_name(schema, column)
        out["text"][cells] = np.where(has_text, f"{name} has text", f"{name} is missing")


def format_cell_reasons(encoder: TableEncoder, reasons: Array, *, has_loss: bool) -> None:
    """Store the text or number of each of a table's `reasons` that has neither, by column."""
    count, reasons = reasons.shape[1], reasons.reshape(-1, copy=False)
    texts, numbers, columns = reasons["text"], reasons["number"], reasons["column"]
    pending = np.flatnonzero(_is_unformatted(reasons) & (columns != BASELINE_COLUMN))
    keys = columns[pending].astype(np.min_scalar_type(len(encoder.schema.names)))
    pending = pending[keys.argsort(kind="stable")]  # a radix sort, for keys of up to 16 bits
    for cells in np.split(pending, np.flatnonzero(np.diff(columns[pending], prepend=-1)))[1:]:
        column, rows = int(columns[cells[0]]), cells // count
        name = _format_name(encoder.schema, column)
        read_cells = _read_numbers if encoder.table.holds_numbers[column] else _read_labels
        texts[cells], numbers[cells] = read_cells(encoder.table, column, name, rows)
    default_reason = "the class prior and the loss" if has_loss else "the class prior"
    texts[::count][columns[::count] == BASELINE_COLUMN] = default_reason


def build_reason_frame(schema: Schema, reasons: Array) -> pl.DataFrame:
    """Return the columns reason_k, column_k and contribution_k of an array of `REASON_DTYPE`."""
    (row_count, count), series = reasons.shape, []
    indices = pl.Series((reasons["column"].T - BASELINE_COLUMN).ravel())
    names = pl.Series([None, *map(str, schema.names)], dtype=pl.String).gather(indices)
    prefixes = [None, *(f"{_format_name(schema, j)} = " for j in range(len(schema.names)))]
    numbers = reasons["number"].T.ravel()
    texts = pl.Series(prefixes, dtype=pl.String).gather(indices) + _format_numbers(numbers)
    cells = np.flatnonzero(np.isnan(numbers))
    texts.scatter(cells, pl.Series(reasons["text"].T.flat[cells].tolist(), dtype=pl.String))
    for rank in range(count):
        contributions = reasons["contribution"][:, rank].copy()
        series += [
            texts.slice(rank * row_count, row_count).alias(f"reason_{rank + 1}"),
            names.slice(rank * row_count, row_count).alias(f"column_{rank + 1}"),
            pl.Series(f"contribution_{rank + 1}", contributions, nan_to_null=True),
        ]
    return pl.DataFrame(series)


def _is_unformatted(reasons: Array) -> BoolArray:
    is_unread: BoolArray = np.isnan(reasons["number"]) & ~reasons["text"].astype(bool)
    return is_unread


def _find_largest_entries(part: SparseContributions, row_count: int, count: int) -> IntArray:
    """Return the indices of each row's largest positive entries, as (rows, count); -1 pads them."""
    order = np.flatnonzero(part.values > _MIN_CONTRIBUTION)
    order = order[np.lexsort((-part.values[order], part.rows[order]))]
    rows = part.rows[order]
    ranks = np.arange(len(order)) - np.searchsorted(rows, rows)
    entries, is_kept = np.full((row_count, count), -1), ranks < count
    entries[rows[is_kept], ranks[is_kept]] = order[is_kept]
    return entries


def _format_words(
    schema: Schema, spans: StringSpans, columns: IntArray, entries: IntArray
) -> list[str]:
    words = StringSpans(spans.code_points, spans.starts[entries], spans.stops[entries]).to_strings()
    return [
        f"{_format_name(schema, column)} contains “{word}”"
        for column, word in zip(columns[entries].tolist(), words, strict=True)
    ]


def _read_numbers(table: Table, column: int, name: str, rows: IntArray) -> tuple[Array, FloatArray]:
    """Return the texts and numbers of a numeric column's cells at some rows."""
    values = table.read_numbers(column)[rows]
    texts, numbers = np.empty(len(rows), object), values.astype(float)
    texts[np.isnan(numbers)] = _format_label(name, None)
    if values.dtype.kind == "i":
        is_long = np.abs(numbers) >= _MAX_AMOUNT
        texts[is_long] = [_format_label(name, value) for value in values[is_long].tolist()]
        numbers[is_long] = np.nan
    return texts, numbers


def _read_labels(table: Table, column: int, name: str, rows: IntArray) -> tuple[Array, FloatArray]:
    """Return the texts and numbers of any other column's cells, formatting each label once."""
    all_codes, labels, _ = table.factorize_column(column)
    used_codes, codes = np.unique(all_codes[rows], return_inverse=True)
    used = [labels[code] for code in used_codes.tolist()]
    texts = np.array([_format_label(name, label) for label in used], object)
    numbers = np.array([label if isinstance(label, float) else np.nan for label in used])
    return texts[codes], numbers[codes]


def _read_counts(
    schema: Schema, batch: EncodedBatch, rows: IntArray, columns: IntArray
) -> FloatArray:
    assert batch.sparse_counts is not None
    (offsets, entry_columns, counts), width = batch.sparse_counts, len(schema.names)
    keys = np.append(rows * width + columns, expand_offsets(offsets) * width + entry_columns)
    _, codes = np.unique(keys, return_inverse=True)
    return np.bincount(codes, np.append(np.zeros(len(rows)), counts))[codes[: len(rows)]]


def _format_name(schema: Schema, column: int) -> str:
    name = schema.names[column]
    return name if isinstance(name, str) else f"x_{name}"


def _format_label(name: str, label: Any) -> str | None:
    """Return the text of a reason, or None for a float, which `_format_numbers` formats."""
    if isinstance(label, float) and not math.isnan(label):
        return None
    is_missing = isinstance(label, float | None) or label in MISSING_MARKERS
    return f"{name} is missing" if is_missing else f"{name} = {label}"


@np.errstate(all="ignore")
def _format_numbers(numbers: FloatArray) -> pl.Series:
    """Return each number to 7 significant digits, and null for NaN.

    An amount keeps its units and cents, even if that takes more than 7 digits.
    """
    magnitudes = np.abs(numbers)
    is_amount = (magnitudes >= 1e7) | ((magnitudes >= 1e5) & (numbers == numbers.round(2)))
    is_amount &= magnitudes < _MAX_AMOUNT
    decimal_counts = np.where(is_amount, 2, 6 - np.floor(np.log10(magnitudes)))
    scales = _POWERS_OF_TEN.take(decimal_counts.astype(np.intp), mode="clip")
    digits = np.rint(scaled := numbers * scales) + 0.0  # the sum turns -0 into 0
    # Polars writes the shortest decimal that identifies a float, so it writes the rounded digits.
    texts = pl.Series(digits / scales, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
    # Python formats a number that needs an exponent, or whose scaled value may round wrongly.
    is_irregular = np.abs(scaled - digits) == 0.5
    is_irregular |= np.abs(digits) >= np.where(is_amount, _MAX_AMOUNT, 1e7)
    is_irregular |= (magnitudes > 0) & (magnitudes < 1e-4)
    if len(cells := np.flatnonzero(is_irregular)):
        pairs = zip(numbers[cells].tolist(), is_amount[cells].tolist(), strict=True)
        texts.scatter(cells, [f"{round(x, 2):.15g}" if cents else f"{x:.7g}" for x, cents in pairs])
    return texts
