"""The interface of every table adapter: column names, and columns as labels or as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit._runtime.fork_safety import is_polars_fork_unsafe
from bayeskit._runtime.jit import interpreter_threshold
from bayeskit._runtime.parallel import BLOCK_CELLS
from bayeskit.data.temporal_columns import TemporalColumn
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.cells import normalize_labels
from bayeskit.io.column_names import find_duplicates
from bayeskit.io.labels import (
    CellTypeError,
    FactorizedColumn,
    factorize_labels,
    factorize_string_columns,
)

type ColumnNames = Sequence[str] | range
"""Column names; a range if columns are identified by position."""

type RowReader = Callable[[slice | IntArray], Array]
"""Returns some rows of a matrix, in any dtype and memory order."""

_MAX_BULK_ROWS = 10_000
_MIN_BULK_CELLS = 1_000
_MIN_BULK_CELLS_IF_INTERPRETED = 100_000  # enough to repay importing Numba
_MAX_CACHED_MATRICES = 4


@runtime_checkable
class FileScan(Protocol):
    """The result of `scan_table`, which can be collected or streamed."""

    def with_options(self, options: CellOptions) -> Self:
        """Return this scan with `options` in place of those that it does not set."""

    def collect_frame(self) -> Any:
        """Return all rows as a Polars frame."""

    def create_stream(self) -> Any:
        """Return a new `Stream` of the rows."""


def is_file_scan(data: object) -> bool:
    """Return whether `data` is a `FileScan`."""
    return issubclass(type(data), FileScan)  # unlike `isinstance`, this caches a negative result


class Source(ABC):
    """A user's table. A column is converted on first use, so unused ones cost nothing."""

    has_boolean_numbers = False
    """Whether the columns that hold numbers are booleans, read as 0 and 1."""

    has_column_keys = False
    """Whether the columns have names, even if those are 0, 1, 2, …"""

    def __init__(self, names: ColumnNames, n_rows: int, holds_numbers: BoolArray) -> None:
        self.names = names
        self.n_rows = n_rows
        self.holds_numbers = holds_numbers
        self.temporal_cache: dict[Hashable, TemporalColumn | None] = {}
        self.number_cache: dict[Hashable, FloatArray] = {}
        """The number that each distinct label spells, by column and cell options."""
        self._factorized: dict[int, FactorizedColumn] = {}

    @abstractmethod
    def get_column(self, column: int) -> Any:
        """Return one column in a form that `factorize_labels` accepts."""

    @abstractmethod
    def create_row_reader(self, columns: IntArray) -> RowReader:
        """Return a reader of some columns that hold numbers. Missing values are NaN."""

    def get_sparse_matrix(self, columns: IntArray | None) -> Any:
        """Return some columns, or all, as a CSR matrix; None unless they are stored sparsely."""
        return None

    def factorize_column(self, column: int) -> FactorizedColumn:
        """Return the codes and distinct values of a column of any type."""
        if column not in self._factorized:
            try:
                self._factorized[column] = factorize_labels(self.get_column(column))
            except CellTypeError as error:
                raise CellTypeError(t"column {format_value(self.names[column])}: {error}") from None
        return self._factorized[column]

    def cache_factorized_columns(self, columns: Sequence[int]) -> None:
        """Factorize many short string columns in bulk, and cache them for `factorize_column`."""
        may_interpret = interpreter_threshold.get() > 0
        min_cells = _MIN_BULK_CELLS_IF_INTERPRETED if may_interpret else _MIN_BULK_CELLS
        is_small = self.n_rows * len(columns) < min_cells
        if is_small or self.n_rows > _MAX_BULK_ROWS or is_polars_fork_unsafe():
            return
        pending = {
            column: strings
            for column in columns
            if column not in self._factorized
            and (strings := self._get_arrow_strings(column)) is not None
        }
        for group in batched(pending, 8 * BLOCK_CELLS // self.n_rows, strict=False):
            factorized = factorize_string_columns([pending[column] for column in group])
            self._factorized.update(zip(group, factorized, strict=True))

    def _get_arrow_strings(self, column: int) -> Any:
        """Return a column as `factorize_string_columns` accepts it, or None for any other type."""
        return None


class ColumnarSource(Source):
    """A table that is stored by column, whose numbers are copied into a cached matrix."""

    def __init__(self, names: ColumnNames, n_rows: int, holds_numbers: BoolArray) -> None:
        super().__init__(names, n_rows, holds_numbers)
        self._matrices: list[tuple[Array, IntArray]] = []
        """Each matrix, and the position in it of every column of the table, or -1."""

    def create_row_reader(self, columns: IntArray) -> RowReader:
        """Return a reader of a cached matrix that includes `columns`."""
        if not len(columns):
            return create_matrix_reader(np.empty((self.n_rows, 0)))
        for matrix, positions in self._matrices:
            if (selected := positions[columns]).min() >= 0:
                return create_matrix_reader(matrix, selected)
        matrix = self._build_matrix(columns)
        if len(columns) > 1:
            positions = np.full(len(self.names), -1)
            positions[columns] = np.arange(len(columns))
            self._matrices = [(matrix, positions), *self._matrices][:_MAX_CACHED_MATRICES]
        return create_matrix_reader(matrix)

    @abstractmethod
    def _build_matrix(self, columns: IntArray) -> Array: ...


def create_matrix_reader(matrix: Array, columns: IntArray | None = None) -> RowReader:
    """Return a reader of some columns of an array, which copies only the requested rows."""
    if columns is None or is_full_selection(columns, matrix.shape[1]):
        return matrix.__getitem__
    if len(columns) == 1:
        return matrix[:, columns[0], None].__getitem__
    return lambda rows: matrix[rows][:, columns]


def is_full_selection(columns: IntArray, column_count: int) -> bool:
    """Return whether `columns` is 0, 1, …, `column_count` - 1."""
    # Comparing bytes is quicker than `array_equal`, which matters to one-row prediction.
    return len(columns) == column_count and columns.tobytes() == _get_range_bytes(column_count)


@lru_cache(maxsize=8)
def _get_range_bytes(count: int) -> bytes:
    return np.arange(count).tobytes()


def normalize_column_names(keys: Iterable[Any]) -> ColumnNames:
    """Return column keys as unique strings, or as a range if they are 0, 1, 2, …."""
    names = list(keys)
    if names[:1] in ([], [0]) and names == list(range(len(names))):
        return range(len(names))
    names = normalize_labels(map(str, names))
    if duplicates := find_duplicates(names):
        raise InputError(t"more than one column is named {format_list(duplicates)}")
    return names
