"""Find numeric columns that count the rows, whatever their names."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, IntArray
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.integer_ranges import EXACT_INTEGER_LIMIT
from bayeskit.data.table import Table
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT

_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(no|num|number|index|row|seq)\.?$|^column_1$")
"""Names that a measurement may also have, so that only consecutive values prove an identifier."""

_HEAD_ROWS = 16
_CHECKSUM_EXPONENT, _CHECKSUM_MODULUS = 7, 2**64


class IntegerRun(NamedTuple):
    """A mergeable summary of integers that do not repeat within any one chunk."""

    low: int
    high: int
    row_count: int
    checksum: int
    """Σ ((v + 1)⁷ − v⁷) mod 2⁶⁴ over the values v, which telescopes if they fill a range."""
    is_sequential: bool
    """Whether each is one more than the previous."""
    part_count: int = 0
    """The number of models that were merged, if each had consecutive values. Otherwise 0."""

    def merge_statistics(self, later: IntegerRun) -> IntegerRun:
        """Return the run of these values and of those that follow them."""
        is_continued = later.is_sequential and later.low == self.high + 1
        return IntegerRun(
            min(self.low, later.low),
            max(self.high, later.high),
            self.row_count + later.row_count,
            (self.checksum + later.checksum) % _CHECKSUM_MODULUS,
            self.is_sequential and is_continued,
            self.part_count if is_continued else 0,
        )

    def is_consecutive(self, *, allow_shuffled: bool) -> bool:
        """Return whether each integer from `low` to `high` occurs once."""
        return self.is_sequential or (
            allow_shuffled
            and self.row_count == self.high - self.low + 1
            and self.checksum == _compute_range_checksum(self.low, self.high)
        )


class IntegerRuns(NamedTuple):
    """The columns that hold distinct integers in some consecutive rows."""

    runs: dict[int, IntegerRun]

    @classmethod
    def from_table(cls, table: Table, columns: IntArray) -> IntegerRuns:
        """Summarize the numeric `columns` that may be row counters."""
        names = table.names
        if isinstance(names, range) or not len(columns):
            return cls({})
        table = table.with_all_rows()  # a fold of a counter is still a counter
        runs = {}
        for column, is_head_consecutive in _find_candidates(table, columns).items():
            if _has_counter_name(names, column):
                run = _summarize_integers(_fill_missing_counts(_read_exact_numbers(table, column)))
            elif is_head_consecutive:
                run = _summarize_integers(_read_exact_numbers(table, column))
            else:
                run = None
            if run:
                runs[column] = run
        return cls(runs)

    @classmethod
    def from_parts(cls, parts: Sequence[IntegerRuns], names: ColumnNames) -> IntegerRuns:
        """Merge the runs of separately fitted models, each of which may number its own rows."""
        runs = {}
        for column, run in reduce(cls.merge_statistics, parts).runs.items():
            allow_shuffled = _has_counter_name(names, column)
            counts = [
                each.part_count or each.is_consecutive(allow_shuffled=allow_shuffled)
                for each in (part.runs[column] for part in parts)
            ]
            runs[column] = run._replace(part_count=sum(counts) if all(counts) else 0)
        return cls(runs)

    def merge_statistics(self, later: IntegerRuns) -> IntegerRuns:
        """Return the runs of these rows and of those that follow them."""
        shared = sorted(self.runs.keys() & later.runs.keys())
        return IntegerRuns({j: self.runs[j].merge_statistics(later.runs[j]) for j in shared})

    def find_consecutive_columns(self) -> list[int]:
        """Return the columns that hold each integer of some range once, in any order."""
        return [j for j, run in self.runs.items() if run.is_consecutive(allow_shuffled=True)]

    def find_counters(
        self, names: ColumnNames, expected: dict[int, int] | None = None
    ) -> dict[int, int]:
        """Return the next expected value of each column that counts the rows.

        A counter increases by one from 0 or 1. Under a name such as `row` it may start anywhere and
        be shuffled. It may restart or skip between merged models, unless they have so few rows that
        their runs could be chance. `expected` is the result for the preceding rows, if any.
        """
        counters = {}
        for column, run in self.runs.items():
            has_counter_name = _has_counter_name(names, column)
            if expected is None:
                has_valid_start = has_counter_name or run.low in (0, 1)
            else:
                has_valid_start = expected.get(column) == run.low
            has_long_parts = 0 < LOW_CARDINALITY_LIMIT * run.part_count < run.row_count
            if has_valid_start and (
                has_long_parts or run.is_consecutive(allow_shuffled=has_counter_name)
            ):
                counters[column] = run.high + 1
        return counters


def _has_counter_name(names: ColumnNames, column: int) -> bool:
    return _COUNTER_NAME.search(str(names[column])) is not None


def _find_candidates(table: Table, columns: IntArray) -> dict[int, bool]:
    """Return the columns that start with distinct integers, and whether those are consecutive."""
    head = table.create_number_reader(columns)(slice(0, _HEAD_ROWS))
    is_integer = ~((head > np.floor(head)) | (abs(head) > 2.0**63)).any(axis=0)
    columns, head = columns[is_integer], np.sort(head[:, is_integer], axis=0)
    # In a batch of floats, distinct long integers may be rounded to the same value.
    is_exact = abs(head[1:]) < EXACT_INTEGER_LIMIT
    is_distinct = ~((head[1:] == head[:-1]) & is_exact).any(axis=0)
    is_consecutive = np.ptp(head[:, is_distinct], axis=0) < len(head)
    return dict(zip(columns[is_distinct].tolist(), is_consecutive.tolist(), strict=True))


def _fill_missing_counts(numbers: Array) -> Array:
    """Fill the missing values of numbers that otherwise increase by one; return others as is."""
    is_missing = numbers != numbers
    if is_missing.any() and not is_missing.all():
        first_observed = is_missing.argmin()
        sequence = numbers[first_observed] + (np.arange(len(numbers)) - first_observed)
        if ((numbers == sequence) | is_missing).all():
            return sequence
    return numbers


def _read_exact_numbers(table: Table, column: int) -> Array:
    """Return a column's numbers. Long integers that were read as floats are reread as labels."""
    numbers = table.read_numbers(column)
    if numbers.dtype != np.int64 and abs(numbers[[0, -1]]).max() >= EXACT_INTEGER_LIMIT:
        codes, values, _ = table.factorize_column(column)
        if (exact := np.array(values)).dtype == np.int64:
            return exact[codes]
    return numbers


def _summarize_integers(numbers: Array) -> IntegerRun | None:
    """Return the run of distinct integers, or None for any other numbers."""
    is_sequential = bool((np.diff(numbers) == 1).all())
    values = numbers if is_sequential else np.sort(numbers)
    low, high, gaps = values[0].item(), values[-1].item(), np.diff(values)
    is_exact = values.dtype == np.int64 or -EXACT_INTEGER_LIMIT < low <= high < EXACT_INTEGER_LIMIT
    if not (is_exact and ((gaps > 0) & (gaps == np.floor(gaps))).all()):
        return None
    low, high = int(low), int(high)
    if high - low + 1 == len(values):
        checksum = _compute_range_checksum(low, high)
    else:
        unsigned = values.astype(np.int64).view(np.uint64)
        checksum = int(((unsigned + 1) ** _CHECKSUM_EXPONENT - unsigned**_CHECKSUM_EXPONENT).sum())
    return IntegerRun(low, high, len(values), checksum, is_sequential)


def _compute_range_checksum(low: int, high: int) -> int:
    return int((high + 1) ** _CHECKSUM_EXPONENT - low**_CHECKSUM_EXPONENT) % _CHECKSUM_MODULUS
