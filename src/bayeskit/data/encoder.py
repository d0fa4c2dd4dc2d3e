"""Encode a table under a schema, as batches of state indices and numbers for the kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit.data.bin_edges import compute_bin_edges
from bayeskit.data.integer_ranges import IntegerLookup, are_dense_integers
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.sparse_counts import SparseCountReader, SparseCounts
from bayeskit.data.table import Table
from bayeskit.data.tokenization import TokenizedTexts, to_text_array
from bayeskit.data.unseen_values import UNSEEN_VALUES_TOPIC, Substitution, UnseenValueCounts
from bayeskit.io.cells import MISSING_MARKERS
from bayeskit.io.labels import Label, select_code_dtype
from bayeskit.io.states import parse_amount
from bayeskit.io.temporal_grammar import parse_temporal_value

__all__ = ["UNSEEN_VALUES_TOPIC", "EncodedBatch", "TableEncoder", "remap_codes"]

_TILE_ROWS = 256
_MIN_KERNEL_CODES = 10_000
_MAX_CACHED_PLANS = 64  # a column of nulls holds numbers, so each pattern of nulls has a plan


class EncodedBatch(NamedTuple):
    """Consecutive rows in the form that kernels take."""

    rows: slice
    state_indices: Array
    """(rows, discrete columns) of uint32."""
    numbers: FloatArray
    """(rows, numeric columns), with NaN for missing values."""
    texts: Sequence[TokenizedTexts] = ()
    """The tokens of each text column."""
    sparse_counts: SparseCounts | None = None
    """The non-zero cells, if the table is a count matrix."""
    unobserved_texts: Sequence[int] = ()
    """The positions in `texts` at which an empty text stands for one that is not yet known."""


class _EncodingPlan:
    """Assigns each discrete column to integer lookup, binning or label lookup.

    A `*_positions` array indexes the discrete columns, and a `*_columns` array all columns.
    """

    def __init__(self, schema: Schema, holds_numbers: BoolArray) -> None:
        columns = schema.discrete
        is_binned = schema.column_types[columns] == ColumnType.BINNED
        is_integer = holds_numbers[columns] & ~is_binned
        is_integer[is_integer] = [
            are_dense_integers(schema.states.get(j, ())) for j in columns[is_integer]
        ]
        self.label_positions = np.flatnonzero(~is_binned & ~is_integer)

        self.integer_positions = np.flatnonzero(is_integer)
        self.integer_columns = columns[is_integer]
        if len(self.integer_columns):
            states = [schema.states[j] for j in self.integer_columns.tolist()]
            offsets = schema.offsets[self.integer_positions]
            self.integer_lookup = IntegerLookup.from_states(states, offsets)

        self.binned_positions = np.flatnonzero(is_binned)
        self.binned_columns = columns[is_binned]
        cuts = [schema.cuts[j] for j in self.binned_columns.tolist()]
        self.edges = compute_bin_edges(np.concatenate([[], *cuts]))
        self.edge_offsets = compute_offsets([*map(len, cuts)])


_EMPTY_PLAN = _EncodingPlan(Schema(range(0), np.empty(0, np.int8)), np.empty(0, bool))
_plan_cache: WeakKeyDictionary[Schema, dict[bytes, _EncodingPlan]] = WeakKeyDictionary()


def _get_encoding_plan(schema: Schema, holds_numbers: BoolArray) -> _EncodingPlan:
    """Return a plan that is cached for the schema's lifetime, for one-row prediction's sake."""
    if not len(schema.discrete):
        return _EMPTY_PLAN
    plans = _plan_cache.get(schema) or _plan_cache.setdefault(schema, {})
    key = holds_numbers.tobytes()
    if (plan := plans.get(key)) is None:
        if len(plans) >= _MAX_CACHED_PLANS:
            plans.clear()
        plan = plans[key] = _EncodingPlan(schema, holds_numbers)
    return plan


class TableEncoder:
    """Encodes a table that is aligned with a schema, and counts the values that are not states.

    Attributes
    ----------
    width : int
        The approximate number of cells in an encoded row, from which batches are sized.
    """

    def __init__(self, schema: Schema, table: Table) -> None:
        table = schema.apply_read_options(table)
        self.schema, self.table = schema, table
        self.width = len(schema.discrete) + len(schema.numeric)
        self._unseen = UnseenValueCounts()
        self._plan = plan = _get_encoding_plan(schema, table.holds_numbers)
        if len(schema.numeric):
            self._read_numeric = table.create_number_reader(schema.numeric)
        if len(plan.integer_columns):
            self._read_integers = table.create_number_reader(plan.integer_columns)
        if len(plan.binned_columns):
            self._read_binned = table.create_number_reader(plan.binned_columns)
        if len(plan.label_positions):
            self._label_codes = self._encode_label_columns()
        self._texts: list[Array] = []
        if len(schema.text):
            self._texts = [*map(self._read_text_column, schema.text.tolist())]
            self.width += sum(map(_estimate_text_width, self._texts))
        self._count_reader = SparseCountReader(table) if schema.holds_counts else None
        if self._count_reader:
            self.width += self._count_reader.width

    def encode_batch(self, rows: slice) -> EncodedBatch:
        """Encode consecutive rows. Several threads may call this at once."""
        state_indices = self._encode_discrete_columns(rows)
        if len(self.schema.numeric):
            numbers = _to_floats(self._read_numeric(rows))
        else:
            numbers = np.empty((rows.stop - rows.start, 0))
        options = self.schema.text_options
        texts = [options.tokenize_texts(column[rows].tolist()) for column in self._texts]
        counts = self._count_reader.read_batch(rows) if self._count_reader else None
        return EncodedBatch(rows, state_indices, numbers, texts, counts)

    @property
    def has_unseen_values(self) -> bool:
        """Whether the rows encoded so far have a value that is not a state."""
        return bool(self._unseen)

    def warn_of_unseen_values(self) -> None:
        """Emit one warning for each column that had a value that is not a state."""
        self._unseen.emit_warnings(self.schema.names)

    def _read_text_column(self, column: int) -> Array:
        codes, values, _ = self.table.factorize_column(column)
        return to_text_array(values)[codes]

    def _encode_discrete_columns(self, rows: slice) -> Array:
        schema, plan = self.schema, self._plan
        if len(plan.integer_columns) == len(schema.discrete) > 0:
            return self._encode_integers(rows)
        indices = np.empty((rows.stop - rows.start, len(schema.discrete)), np.uint32)
        if len(plan.integer_columns):
            indices[:, plan.integer_positions] = self._encode_integers(rows)
        if len(plan.binned_columns):
            numbers = _to_floats(self._read_binned(rows))
            layout = plan.edges, plan.edge_offsets, plan.binned_positions, schema.offsets
            scratch = np.empty(_TILE_ROWS), np.empty(_TILE_ROWS, np.uint64)
            if not _find_bins(numbers, *layout, *scratch, indices):
                self.table.validate_finite(plan.binned_columns)
        if len(plan.label_positions):
            codes = self._label_codes
            _interleave_codes(indices, codes, rows.start, plan.label_positions, schema.offsets)
        return indices

    def _encode_integers(self, rows: slice) -> Array:
        schema, plan = self.schema, self._plan
        batch = self._read_integers(rows)
        indices, unseen_mask = plan.integer_lookup.find_state_indices(batch)
        if unseen_mask is None:
            return indices
        for position in np.flatnonzero(unseen_mask.any(axis=0)).tolist():
            column, is_unseen = int(plan.integer_columns[position]), unseen_mask[:, position]
            values = batch[is_unseen, position]
            if np.isinf(values).any():
                self.table.validate_finite(np.array([column]))
            substitution = Substitution.MISSING
            if schema.column_types[column] == ColumnType.INTEGER_CATEGORICAL:
                substitution = Substitution.NEAREST
                nearest = _find_nearest_state(schema.states[column], values)
                offset = schema.offsets[plan.integer_positions[position]]
                indices[is_unseen, position] = offset + nearest
            self._unseen.add_value(column, substitution, values[0].item(), len(values))
        return indices

    def _encode_label_columns(self) -> Array:
        """Return each label's position among its column's states, as (label columns, rows)."""
        positions = self._plan.label_positions
        dtype = select_code_dtype(self.schema.sizes[positions].max() + 1)
        codes = np.empty((len(positions), self.table.n_rows), dtype)
        columns = self.schema.discrete[positions].tolist()
        outputs = dict(zip(columns, codes, strict=True))
        list(
            self.table.map_factorized_columns(lambda j: self._encode_labels(j, outputs[j]), columns)
        )
        return codes

    def _encode_labels(self, column: int, out: Array) -> None:
        """Encode one column into `out`, looking up each distinct value once."""
        states = self.schema.get_state_index(column)
        codes, values, _ = self.table.factorize_column(column)
        if len(values) > 4 * len(codes):  # a few rows, of a data type that declares many values
            used_codes, codes = np.unique(codes, return_inverse=True)
            values = [values[code] for code in used_codes.tolist()]
        missing_position = len(states.values)
        positions, unseen = [], {}
        for code, value in enumerate(values):
            position = None if value is None else states.find_index(value)
            if position is None and value is not None and value not in MISSING_MARKERS:
                unseen[code] = value
            positions.append(missing_position if position is None else position)
        if unseen:
            row_counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
            # A view of some rows also lists the other rows' values, which must not raise errors.
            for code in filter(row_counts.__getitem__, unseen):
                position, substitution = self._find_substitute_state(column, unseen[code])
                positions[code] = missing_position if position is None else position
                if substitution:
                    self._unseen.add_value(column, substitution, unseen[code], row_counts[code])
        remap_codes(codes, np.array(positions, out.dtype), out)

    def _find_substitute_state(
        self, column: int, value: Label
    ) -> tuple[int | None, Substitution | None]:
        """Return the position of the state that replaces an unseen label, and what to report."""
        schema, states = self.schema, self.schema.get_state_index(column)
        if len(matches := states.find_numeric_matches(value)) > 1:
            raise InputError(
                t"{self.table.locate_label(column, [value], 0)}: {format_value(value)} may be any "
                t"of the states {format_list([states.values[i] for i in matches])}. Give the "
                t"column the type that it had in training; labels= keeps a file's column as strings"
            )
        if (position := states.find_ignoring_case(value)) is not None:
            return position, Substitution.OTHER_CASE
        if column in schema.temporal and parse_temporal_value(str(value)):
            seconds = schema.convert_labels(column, [value, *states.values])
            distances = abs(seconds[1:] - seconds[0])
            return int(distances.argmin()), Substitution.NEAREST if distances.min() else None
        if (position := states.find_temporal(value)) is not None:
            return position, None
        number = parse_amount(value)
        has_integer_states = schema.column_types[column] == ColumnType.INTEGER_CATEGORICAL
        if has_integer_states and states.values and not isinstance(number, str):
            return _find_nearest_state(states.values, float(number)), Substitution.NEAREST
        return None, Substitution.MISSING


def remap_codes(codes: IntArray, mapping: Array, out: Array) -> None:
    """Set `out[:] = mapping[codes]`, without NumPy's copy of the codes as 64-bit indices."""
    if len(codes) < _MIN_KERNEL_CODES:
        out[:] = mapping[codes]
    else:
        codes = codes if codes.dtype == np.uint8 else codes.astype(np.int32, copy=False)
        _remap_codes(to_readonly(codes), mapping, out)


def _estimate_text_width(texts: Array) -> int:
    sample = texts[:: 1 + len(texts) // 1000]
    return 1 + sum(map(len, sample)) // max(len(sample), 1)


def _to_floats(batch: Array) -> FloatArray:
    return batch if batch.dtype == np.float64 else to_readonly(batch.astype(np.float64))


def _find_nearest_state(sorted_states: Sequence[Any], values: Any) -> Any:
    """Return the position of the state nearest to each value; the lower one in a tie."""
    states = np.array(sorted_states, np.float64)
    return np.searchsorted((states[:-1] + states[1:]) / 2, values)


@kernel()
def _remap_codes(codes: IntArray, mapping: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = mapping[codes[i]]


@kernel()
def _interleave_codes(
    state_indices: Array, codes: Array, first_row: int, positions: IntArray, offsets: IntArray
) -> None:
    """Transpose (columns, rows) codes into the columns `positions` of a batch of state indices."""
    for tile_start in range(0, len(state_indices), _TILE_ROWS):
        tile = state_indices[tile_start : tile_start + _TILE_ROWS]
        for k in range(len(positions)):
            j, column_codes = np.uint64(positions[k]), codes[k, first_row + tile_start :]
            offset = offsets[j]
            for i in range(len(tile)):
                tile[i, j] = offset + column_codes[i]


@kernel()
def _find_bins(
    numbers: FloatArray,
    edges: FloatArray,
    edge_offsets: IntArray,
    positions: IntArray,
    offsets: IntArray,
    values: FloatArray,
    bins: Array,
    state_indices: Array,
) -> bool:
    """Write the state index of each number's bin, and return whether no number is infinite.

    `values` and `bins` are scratch space for a tile of one column.
    """
    are_finite = True
    for start in range(0, len(numbers), len(values)):
        row_count = len(values) if start + len(values) < len(numbers) else len(numbers) - start
        for k in range(len(positions)):
            j, first_edge = np.uint64(positions[k]), edge_offsets[k]
            bin_count = length = edge_offsets[k + 1] - first_edge + 1
            # A binary search without branches, one level at a time for all rows of the tile.
            for i in range(row_count):
                values[i], bins[i] = numbers[np.uint64(start + i), k], 0
            while length > 1:
                half, pivot = np.uint64(length >> 1), np.uint64(first_edge + (length >> 1) - 1)
                for i in range(row_count):
                    bins[i] += half * np.uint64(edges[pivot + bins[i]] < values[i])
                length -= length >> 1
            offset = np.uint64(offsets[j])
            for i in range(row_count):
                position = bins[i] if values[i] == values[i] else np.uint64(bin_count)
                state_indices[np.uint64(start + i), j] = offset + position
                are_finite &= abs(values[i]) != np.inf
    return are_finite
