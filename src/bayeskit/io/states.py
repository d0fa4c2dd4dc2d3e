"""Lookup of a categorical variable's states by value."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import filterfalse, repeat
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import IntArray
from bayeskit.io.cells import parse_boolean
from bayeskit.io.labels import Label
from bayeskit.io.numerals import (
    DECIMAL_POINT_CURRENCIES,
    Numeral,
    are_zero_padded_codes,
    find_units,
    parse_numeral,
)
from bayeskit.io.temporal_grammar import parse_temporal_value

DECIMAL_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_FLOAT = re.compile(rf"{DECIMAL_PATTERN}(?:[eE][+-]?[0-9]{{1,2}})?")
_MAX_FLOAT_LENGTH = 39


def parse_literal(label: Label) -> Label:
    """Return the number or boolean that a string spells unambiguously, or else `label` itself."""
    if not isinstance(label, str):
        return label
    if _INTEGER.fullmatch(label):
        return int(label)
    if len(label) <= _MAX_FLOAT_LENGTH and _FLOAT.fullmatch(label):
        return float(label)
    if (numeral := parse_numeral(label)) and _is_unambiguous_integer(numeral):
        return int(numeral.readings["."])
    boolean = parse_boolean(label)
    return label if boolean is None else boolean


def parse_amount(label: Label) -> Label:
    """Extend `parse_literal` to the numerals with one possible value, such as $2M or 8,50 €."""
    literal = parse_literal(label)
    values = _find_possible_values(literal) if isinstance(literal, str) else set()
    return values.pop() if len(values) == 1 else literal


def sort_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Sort labels, with numbers before strings."""
    labels = list(labels)
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def _is_unambiguous_integer(numeral: Numeral) -> bool:
    """Return whether a numeral is an integer such as $1,200 or (12), unlike 1,200 or 12 kg."""
    if not _INTEGER.fullmatch(numeral.readings.get(".", "")):
        return False
    return numeral.unit in DECIMAL_POINT_CURRENCIES or not (numeral.unit or numeral.depends_on_mark)


def _list_column_values(numerals: Sequence[Numeral]) -> list[list[int | float]]:
    """Return the values of a column's numerals, under each decimal mark that the column allows."""
    marks = [mark for mark in ".," if all(mark in numeral.readings for numeral in numerals)]
    if all(map(_is_unambiguous_integer, numerals)):
        marks = ["."]
    readings = ([numeral.readings[mark] for numeral in numerals] for mark in marks)
    return [[int(r) if _INTEGER.fullmatch(r) else float(r) for r in each] for each in readings]


def _find_possible_values(text: str) -> set[int | float]:
    """Return the values of a numeral under each decimal mark. 5more and 1st have none."""
    if _INTEGER.fullmatch(text):
        return {int(text)}
    numeral = parse_numeral(text)
    if numeral is None or numeral.has_word_unit:
        return set()
    return {value for [value] in _list_column_values([numeral])}


def _build_temporal_key(text: str) -> Hashable:
    """Return the valid readings of a date or duration, which all of its spellings share."""
    value = parse_temporal_value(text)
    return value and (value.type, *dict.fromkeys(filterfalse(math.isnan, value[1:])))


class StateIndex:
    """The ordered states of a column or variable.

    The numbers 1 and 1.0 match the state "1", and "1" matches the state 1, but two strings are
    never compared as numbers: "01" does not match "1". A number also matches a formatted numeral
    that `read_table` could convert to it, such as "1.200 €" for 1200, if there is only one.
    """

    def __init__(self, values: Sequence[Label]) -> None:
        self.values = values
        self._indices = dict(zip(values, range(len(values)), strict=True))

    def find_index(self, label: Label) -> int | None:
        """Return the index of the state that `label` matches, or None."""
        index = self._indices.get(label)
        if index is not None or not self.values:
            return index
        if candidates := self.find_numeric_matches(label):
            return candidates[0] if len(candidates) == 1 else None
        if isinstance(label, str):
            return self._indices.get(parse_literal(label)) if self._has_non_strings else None
        return self._indices.get(str(label).removesuffix(".0"), self._by_literal.get(label))

    def find_numeric_matches(self, label: Label) -> list[int]:
        """Return the indices of the numerals that a number may stand for, or the converse.

        There are several for 1.1 among "1.1" and "1.10", and for "1.000" among 1 and 1000.
        """
        if not isinstance(label, str):
            return sorted(self._by_number.get(label, ()))
        values = _find_possible_values(label) if self._has_non_strings else ()
        return sorted(self._indices[value] for value in values if value in self._indices)

    def list_numbers(self) -> list[Label]:
        """Return the numbers and booleans that the states spell, under any decimal mark."""
        literals = (
            value for value in map(parse_literal, self.values) if not isinstance(value, str)
        )
        return [*dict.fromkeys([*literals, *self._by_number])]

    def find_ignoring_case(self, label: Label) -> int | None:
        """Return the index of the only state that equals `label` apart from case, or None."""
        return self._by_casefold.get(label.casefold()) if isinstance(label, str) else None

    def find_temporal(self, label: Label) -> int | None:
        """Return the index of the only state with the same date or duration as `label`, or None."""
        key = _build_temporal_key(label) if isinstance(label, str) else None
        return None if key is None else self._by_temporal_value.get(key)

    def find_with_case_fallback(self, label: Label) -> int | None:
        """Return the result of `find_index`, or else that of `find_ignoring_case`."""
        index = self.find_index(label)
        return self.find_ignoring_case(label) if index is None else index

    def get_indices(self, labels: Iterable[Any]) -> IntArray:
        """Return the index of each of `labels`, all of which must match states."""
        labels = list(labels)
        indices = np.fromiter(map(self._indices.get, labels, repeat(-1)), np.int64, len(labels))
        for inexact in np.flatnonzero(indices < 0).tolist():
            indices[inexact] = self.find_index(labels[inexact])  # type: ignore[assignment]
        return indices

    def find_unknown_labels(self, labels: Iterable[Label]) -> list[Label]:
        """Return the distinct `labels` that match no state. Of 1 and "1", the string is kept."""
        candidates = dict.fromkeys(filterfalse(self._indices.__contains__, labels))
        unknown = [label for label in candidates if self.find_index(label) is None]
        if len({isinstance(label, str) for label in unknown}) < 2:
            return unknown
        strings = StateIndex([label for label in unknown if isinstance(label, str)])
        return [
            label
            for label in unknown
            if isinstance(label, str) or strings.find_index(label) is None
        ]

    @cached_property
    def _has_non_strings(self) -> bool:
        return set(map(type, self.values)) != {str}

    @cached_property
    def _by_literal(self) -> dict[Hashable, int | None]:
        return {} if self._by_number else self._build_lookup(parse_literal)

    @cached_property
    def _by_number(self) -> dict[Label, set[int]]:
        """The string states by value, if they are numerals that `read_table` could convert."""
        numerals = {}
        for state in self.values:
            if isinstance(state, str):
                if not (numeral := parse_numeral(state)):
                    return {}
                numerals[state] = numeral
        lookup: dict[Label, set[int]] = {}
        if len(find_units(numerals)) <= 1 and not are_zero_padded_codes(numerals):
            readings = _list_column_values([*numerals.values()])
            # Beside the state "1", the comma of "1,000" is no decimal mark.
            for values in [each for each in readings if len({*each}) == len(each)] or readings:
                for state, value in zip(numerals, values, strict=True):
                    lookup.setdefault(value, set()).add(self._indices[state])
        return lookup

    @cached_property
    def _by_casefold(self) -> dict[Hashable, int | None]:
        return self._build_lookup(str.casefold)

    @cached_property
    def _by_temporal_value(self) -> dict[Hashable, int | None]:
        return self._build_lookup(_build_temporal_key)

    def _build_lookup(self, get_key: Callable[[str], Hashable]) -> dict[Hashable, int | None]:
        """Map the key of each string state to its index, or to None if two states share it."""
        lookup: dict[Hashable, int | None] = {}
        for index, state in enumerate(self.values):
            if isinstance(state, str):
                key = get_key(state)
                lookup[key] = None if key in lookup else index
        return lookup
