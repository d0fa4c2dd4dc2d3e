"""The names, types, states and bin cuts of a model's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Final

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError, format_list, format_suggestion, format_value
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.messages import localize_text
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.adapters.arrays import MatrixSource
from bayeskit.data.bin_edges import format_bin_names
from bayeskit.data.table import ABSENT_COLUMN, Table, convert_labels_to_floats
from bayeskit.data.temporal_columns import TemporalFormat, parse_temporal_labels
from bayeskit.data.text_options import DEFAULT_TEXT_OPTIONS, TextOptions
from bayeskit.io.cell_options import DEFAULT_CELL_OPTIONS, CellOptions
from bayeskit.io.column_names import find_names
from bayeskit.io.labels import Label
from bayeskit.io.states import StateIndex


class ColumnType:
    """The codes of the column types, which saved models contain.

    They are plain ints because NumPy takes ten times as long to compare with a member of an enum.
    """

    CATEGORICAL: Final = 0
    INTEGER_CATEGORICAL: Final = 1
    """Categorical only because it has few distinct integers. An unseen one maps to the nearest."""
    BINNED: Final = 2
    NUMERIC: Final = 3
    TEXT: Final = 4
    IDENTIFIER: Final = 5
    COUNT: Final = 6
    """A column of a count matrix. If one column has this type, all do."""


@dataclass(frozen=True, eq=False)
class Schema:
    """An immutable description of a table's columns. Its mappings are keyed by column index.

    The states of all discrete columns, each column's followed by its missing state, are numbered
    consecutively. Such a *state index* addresses counts and probabilities directly.
    """

    names: ColumnNames
    column_types: Array
    states: Mapping[int, tuple[Label, ...]] = frozendict()
    cuts: Mapping[int, FloatArray] = frozendict()
    temporal: Mapping[int, TemporalFormat] = frozendict()
    """The columns of dates or durations. Their numbers and cuts are in seconds."""
    options: CellOptions = DEFAULT_CELL_OPTIONS
    text_options: TextOptions = DEFAULT_TEXT_OPTIONS
    """How every text column is tokenized. Its `columns` are not used."""

    def __post_init__(self) -> None:
        vars(self).update(
            column_types=to_readonly(self.column_types),
            states=frozendict(self.states),
            cuts=frozendict({j: to_readonly(cuts) for j, cuts in self.cuts.items()}),
            temporal=frozendict(self.temporal),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields without the cached properties."""
        return Schema, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def discrete(self) -> IntArray:
        """The indices of the categorical and binned columns."""
        return (self.column_types <= ColumnType.BINNED).nonzero()[0]

    @cached_property
    def numeric(self) -> IntArray:
        """The indices of the numeric columns."""
        return self.find_columns_of_type(ColumnType.NUMERIC)

    @cached_property
    def text(self) -> IntArray:
        """The indices of the text columns."""
        return self.find_columns_of_type(ColumnType.TEXT)

    @cached_property
    def holds_counts(self) -> bool:
        """Whether the table is a count matrix."""
        return bool((self.column_types == ColumnType.COUNT).all())

    @cached_property
    def sizes(self) -> IntArray:
        """The number of states of each discrete column, excluding the missing state."""
        cuts, states = self.cuts, self.states
        columns = self.discrete.tolist()
        sizes = [len(cuts[j]) + 1 if j in cuts else len(states.get(j, ())) for j in columns]
        return np.array(sizes, np.int64)

    @cached_property
    def offsets(self) -> IntArray:
        """The first state index of each discrete column, followed by `encoded_state_count`."""
        return compute_offsets(self.sizes + 1)

    @cached_property
    def missing_indices(self) -> IntArray:
        """The state index of each discrete column's missing state."""
        return self.offsets[1:] - 1

    @property
    def encoded_state_count(self) -> int:
        """The number of state indices."""
        return int(self.offsets[-1])

    @cached_property
    def scan_options(self) -> CellOptions:
        """The read options for a later file, in which no state is a missing value."""
        return self.options.with_states({self.names[j]: self.states[j] for j in self.states})

    @cached_property
    def _state_index_cache(self) -> dict[int, StateIndex]:
        return {}

    def find_columns_of_type(self, column_type: int) -> IntArray:
        """Return the indices of the columns of one `ColumnType`."""
        return (self.column_types == column_type).nonzero()[0]

    def get_state_index(self, column: int) -> StateIndex:
        """Return the lookup table from a column's labels to their positions among its states."""
        cache = self._state_index_cache
        if column not in cache:
            cache[column] = StateIndex(self.states.get(column, ()))
        return cache[column]

    def get_state_names(self, column: int) -> tuple[Label, ...]:
        """Return a discrete column's states. A bin is named by its interval."""
        if column not in self.cuts:
            return self.states.get(column, ())
        temporal_format = self.temporal.get(column)
        temporal_type = temporal_format.type if temporal_format else None
        return format_bin_names(self.cuts[column], temporal_type)

    def convert_labels(self, column: int, labels: Sequence[Label]) -> FloatArray:
        """Convert labels of a numeric or temporal column to numbers."""
        if temporal_format := self.temporal.get(column):
            location = localize_text(t"column {format_value(self.names[column])}")
            return parse_temporal_labels(labels, lambda _: location, temporal_format).seconds  # type: ignore[union-attr]
        return convert_labels_to_floats(labels, decimal=self.options.decimal)  # type: ignore[return-value]

    def has_same_encoding(self, other: Schema) -> bool:
        """Return whether another schema of these columns has the same types, states and cuts."""
        return (
            np.array_equal(self.column_types, other.column_types)
            and (self.states, self.temporal) == (other.states, other.temporal)
            and all(np.array_equal(cuts, other.cuts[j]) for j, cuts in self.cuts.items())
        )

    def replace_fields(self, **changes: Any) -> Schema:
        """Return a copy with some fields replaced, which reuses the lookups of unchanged states."""
        schema = replace(self, **changes)
        for column, state_index in self._state_index_cache.copy().items():
            if schema.states.get(column) is self.states.get(column):
                schema._state_index_cache[column] = state_index
        return schema

    def with_column_types(self, types: dict[int, int]) -> Schema:
        """Return this schema with some columns retyped. They lose their states and cuts."""
        if not types:
            return self
        column_types = self.column_types.copy()
        column_types[list(types)] = list(types.values())
        states = {j: values for j, values in self.states.items() if j not in types}
        cuts = {j: values for j, values in self.cuts.items() if j not in types}
        return replace(self, column_types=column_types, states=states, cuts=cuts)

    def with_cuts(self, cuts: Mapping[int, FloatArray]) -> Schema:
        """Return this schema with some columns binned."""
        if not cuts:
            return self
        binned = self.with_column_types(dict.fromkeys(cuts, ColumnType.BINNED))
        return replace(binned, cuts={**self.cuts, **cuts})

    def align_table(self, table: Table, model: str) -> Table:
        """Return `table` in this schema's column order and under its read options.

        Identifier columns may be absent. `model` is the model's name in error messages.
        """
        return self.apply_read_options(self._select_columns(table, model))

    def apply_read_options(self, table: Table) -> Table:
        """Return a table of these columns under this schema's read options and date formats."""
        if self.options is not DEFAULT_CELL_OPTIONS:
            table = table.with_options(self.options)
        # A matrix holds only numbers, so no column can be mistaken for dates.
        is_unchanged = not self.temporal and (
            table.formats == {} or isinstance(table.source, MatrixSource)
        )
        return table if is_unchanged else table.with_formats(self.temporal)

    def _select_columns(self, table: Table, model: str) -> Table:
        table_names = table.names
        if isinstance(table_names, range) and has_matching_default_names(table, self.names):
            table_names = [*map(str, table_names)]
        if isinstance(table_names, range):
            if len(table_names) != len(self.names):
                raise InputError(
                    t"X has {len(table_names)} features, but {model} is expecting "
                    t"{len(self.names)} features as input: unnamed columns are matched by position"
                )
            return table
        is_single_text_column = self.names == range(1) and len(table_names) == len(self.text) == 1
        if table_names == self.names or is_single_text_column:
            return table
        return table.select_columns(self._match_names(table_names, model))

    def _match_names(self, table_names: ColumnNames, model: str) -> IntArray:
        required = np.flatnonzero(self.column_types != ColumnType.IDENTIFIER).tolist()
        indices = find_names([str(self.names[j]) for j in required], map(str, table_names))
        missing = [
            self.names[j] for j, index in zip(required, indices, strict=True) if index is None
        ]
        if missing and isinstance(self.names, range):
            raise InputError(
                t"{model} was fitted on columns without names, so it cannot find them among "
                t"{format_list(table_names)}: fit on a frame, or pass an array"
            )
        if missing:
            raise build_missing_columns_error(localize_text("the table"), missing, table_names)
        columns = np.full(len(self.names), ABSENT_COLUMN)
        columns[required] = indices
        return columns


def has_matching_default_names(table: Table, expected_names: ColumnNames) -> bool:
    """Return whether a frame's default names 0, 1, 2, … are to be matched as names."""
    may_match = table.source.has_column_keys and not isinstance(expected_names, range)
    return may_match and all(str(name).isdecimal() for name in expected_names)


def build_missing_columns_error(
    table_name: str, missing: Sequence[Any], available: ColumnNames
) -> InputError:
    """Build the error for a table that lacks columns that a model needs."""
    names = format_list(missing)
    columns = t"the columns {names}" if len(missing) > 1 else t"the column {names}"
    return InputError(
        t"{table_name} lacks {columns}; it has "
        t"{format_list(available, 20)}. If a value is unknown, pass its column with a missing value"
        t"{format_suggestion(missing[0], available)}"
    )
