"""The rules that decide a column's type.

A column without an override starts as INTEGER_CATEGORICAL, and its values are kept as states for
as long as it could be categorical. The first rule that matches decides:

==========================================================  ===================
values                                                      type
==========================================================  ===================
a row counter (`row_counters`), or a pandas index           IDENTIFIER
booleans, or the values of a categorical data type          CATEGORICAL
a few distinct integers, with `ROWS_PER_VALUE` rows each    INTEGER_CATEGORICAL
other numbers                                               NUMERIC
a few distinct dates, with `ROWS_PER_VALUE` rows each       CATEGORICAL
other dates, and many or fractional numerals in strings     NUMERIC
free text (`free_text`)                                     TEXT
labels that identify rows or entities (`identifiers`)       IDENTIFIER
other labels                                                CATEGORICAL
==========================================================  ===================

Integers under a name such as `store_id` count as labels. Strings such as 2.0 or $2M count as
integers, but only in the final schema, since a later chunk may show them to be labels.
`column_scanner` collects the values.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit._runtime.messages import Message
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.free_text import CONCLUSIVE_DISTINCT_COUNT, is_text
from bayeskit.data.identifiers import (
    MAX_IDENTIFIER_STATES,
    PANDAS_INDEX_NAME,
    has_identifier_name,
    is_identifier,
)
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.table import convert_labels_to_floats
from bayeskit.data.temporal_columns import (
    AmbiguousDateError,
    TemporalColumn,
    TemporalFormat,
    parse_temporal_labels,
)
from bayeskit.data.type_overrides import ColumnTypeOverrides
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT
from bayeskit.io.labels import Label
from bayeskit.io.numerals import is_numeral, parse_numeral
from bayeskit.io.states import StateIndex, parse_literal

ROWS_PER_VALUE = 3
"""Integers and dates are categorical only if each value has this many rows on average."""

_CODE_PAIR = re.compile(r"([1-9][0-9]?),([1-9][0-9]?)")


class ColumnTypeConflictError(InputError):
    """Some rows cannot decide a column's type, or two partitions decided it differently.

    `column_type` is a type that is valid for all rows, or None if all strings must be read first.
    """

    def __init__(self, message: Message, column: int, column_type: int | None) -> None:
        super().__init__(message, column, column_type)
        self.column, self.column_type = column, column_type

    def __str__(self) -> str:
        return str(self.args[0])

    @classmethod
    def from_partitions(
        cls, name: Label, column: int, column_type: int | None
    ) -> ColumnTypeConflictError:
        """Build the error for a column whose type differs between partitions."""
        message = (
            t"column {format_value(name)} has different types in different parts of the data. "
            t"Specify its type with categorical=, numeric= or text="
        )
        return cls(message, column, column_type)


def get_initial_types(names: ColumnNames, overrides: ColumnTypeOverrides) -> Array:
    """Return each column's type before any row has been read."""
    default_type = ColumnType.COUNT if overrides.counts else ColumnType.INTEGER_CATEGORICAL
    column_types = np.full(len(names), default_type, np.int8)
    if not (isinstance(names, range) or overrides.counts):
        for column, name in enumerate(names):
            if name.startswith("__") and PANDAS_INDEX_NAME.fullmatch(name):
                column_types[column] = ColumnType.IDENTIFIER
    column_types[overrides.categorical] = ColumnType.CATEGORICAL
    column_types[overrides.numeric] = ColumnType.NUMERIC
    column_types[overrides.text] = ColumnType.TEXT
    return column_types


def promote_types(first: Array, second: Array) -> Array:
    """Return each column's type in the union of two partitions.

    A type without states takes precedence, and CATEGORICAL does over INTEGER_CATEGORICAL.
    """
    highest = np.maximum(first, second)
    return np.where(highest <= ColumnType.INTEGER_CATEGORICAL, np.minimum(first, second), highest)


def find_sparse_ordinal_columns(schema: Schema, observed_rows: FloatArray) -> IntArray:
    """Return the columns of integers or dates that have too few rows per state to be categorical.

    `observed_rows` is the number of non-missing rows of each discrete column.
    """
    is_ordinal = schema.column_types == ColumnType.INTEGER_CATEGORICAL
    is_ordinal[[*schema.temporal.keys() & schema.states.keys()]] = True
    is_sparse = observed_rows < ROWS_PER_VALUE * schema.sizes * (1 - 1e-9)
    return schema.discrete[is_sparse & is_ordinal[schema.discrete]]


class TypeDecision(NamedTuple):
    """The result of the rules for one column."""

    new_type: int | None = None
    """None if the column keeps its type and its states."""
    temporal_format: TemporalFormat | None = None


class ObservedValues(NamedTuple):
    """The distinct values that some rows have in a column that still has states."""

    schema: Schema
    column: int
    values: Sequence[Label]
    observed_count: int | None
    """The number of non-missing rows; None unless the values are labels of an undecided type."""
    row_count: int

    def infer_type(
        self,
        current_type: int,
        overrides: ColumnTypeOverrides,
        locate: Callable[[int], str],
        *,
        last: bool,
    ) -> TypeDecision:
        """Apply the rules. `locate(i)` names the cell of value i; `last` means no rows follow."""
        if current_type == ColumnType.INTEGER_CATEGORICAL:
            are_few = len(self.values) <= overrides.max_integer_states
            are_states = are_few and set(map(type, self.values)) <= {int}
            return TypeDecision(None if are_states else ColumnType.NUMERIC)
        if self.observed_count is None or self.parse_integer_states(overrides):
            return TypeDecision()

        is_named_identifier = has_identifier_name(self.schema.names, self.column)
        try:
            if temporal := self._parse_temporal(locate, overrides, last=last):
                distinct_count = len(set(temporal.seconds.tolist()))
                are_states = len(self.values) == distinct_count <= overrides.max_integer_states
                return TypeDecision(None if are_states else ColumnType.NUMERIC, temporal.format)
            if self._are_numerals(locate, allow_integers=not is_named_identifier):
                return TypeDecision(ColumnType.NUMERIC)
        except InputError as error:
            raise ColumnTypeConflictError(str(error), self.column, None) from None

        conclusive_count = (
            MAX_IDENTIFIER_STATES if is_named_identifier else CONCLUSIVE_DISTINCT_COUNT
        )
        if last or len(self.values) > conclusive_count:
            return TypeDecision(self.infer_label_type(overrides))
        return TypeDecision()

    def parse_integer_states(self, overrides: ColumnTypeOverrides) -> tuple[Label, ...]:
        """Return the states that would replace these strings if no rows followed, if any."""
        states = _parse_integral_labels(self.values, self.schema.options.decimal)
        return states if len(states) <= overrides.max_integer_states else ()

    def infer_label_type(self, overrides: ColumnTypeOverrides) -> int | None:
        """Return TEXT or IDENTIFIER for non-numeric labels, or None if they are categorical."""
        if self.column in self.schema.temporal:
            return None
        if overrides.infer_text and is_text(self.values, self.observed_count or 0):
            return ColumnType.TEXT
        return ColumnType.IDENTIFIER if self.are_identifiers() else None

    def are_identifiers(self) -> bool:
        """Return whether the labels identify rows or entities."""
        counts = len(self.values), self.observed_count or 0, self.row_count
        return is_identifier(self.schema.names, self.column, self.values, *counts)

    def _parse_temporal(
        self, locate: Callable[[int], str], overrides: ColumnTypeOverrides, *, last: bool
    ) -> TemporalColumn | None:
        known_format = self.schema.temporal.get(self.column)
        day_first = known_format.day_first if known_format else None
        try:
            return parse_temporal_labels(self.values, locate, day_first=day_first)
        except AmbiguousDateError:
            # A model without inferred states cannot convert labels to numbers later.
            if len(self.values) > (LOW_CARDINALITY_LIMIT if last else overrides.max_integer_states):
                raise
            return None

    def _are_numerals(self, locate: Callable[[int], str], *, allow_integers: bool) -> bool:
        """Return whether the labels spell numbers that are fractional, or too many to be states."""
        values = self.values
        sample = values[:: 1 + len(values) // 20]
        if 2 * sum(is_numeral(str(label)) for label in sample) <= len(sample):
            return False
        are_many = allow_integers and len(values) > LOW_CARDINALITY_LIMIT
        decimal = self.schema.options.decimal
        if not (are_many or any(is_float_numeral(label, decimal) for label in values)):
            return False
        return convert_labels_to_floats(values, locate, required=False, decimal=decimal) is not None


def _parse_integral_labels(labels: Sequence[Label], decimal: str | None) -> tuple[Label, ...]:
    """Return the distinct integers that a few strings such as 2.0 or $2M spell, if all do.

    A file's reader converts such strings to floats, which are states if all are integral.
    """
    if len(labels) > LOW_CARDINALITY_LIMIT or not any(
        isinstance(label, str) and is_float_numeral(label, decimal) for label in labels
    ):
        return ()
    try:
        numbers = convert_labels_to_floats(labels, required=False, decimal=decimal)
    except InputError:  # `ObservedValues` reports it, with the cell's location
        return ()
    if numbers is None or (numbers % 1).any():
        return ()
    integers, indices = np.unique(numbers, return_inverse=True)
    states = tuple(map(int, integers))
    are_unambiguous = [*map(StateIndex(states).find_index, labels)] == indices.tolist()
    return states if are_unambiguous else ()


def is_float_numeral(label: Label, decimal: str | None) -> bool:
    """Return whether a label has a decimal mark or a multiplier. 1,2 may be a list of codes."""
    text = str(label)
    if not (numeral := parse_numeral(text)):
        return False
    if decimal != "," and (pair := _CODE_PAIR.fullmatch(text)) and int(pair[1]) < int(pair[2]):
        return False
    reading = numeral.readings.get(".")
    return reading is None or type(parse_literal(reading)) is float
