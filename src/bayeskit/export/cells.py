"""Read a table's cells in SQL as `TableEncoder` reads them: as numbers and as states.

A row gets NULL results if the library would reject one of its cells, or would parse a spelling
that the query does not, such as $1,200 or 31/01/2024.
"""

import string
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import batched, pairwise

import numpy as np

from bayeskit.data.bin_edges import compute_bin_edges
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.export.query import QueryBuilder
from bayeskit.export.terms import (
    Term,
    call_function,
    find_interval,
    find_key,
    join_with_or,
    select_case,
    select_non_null,
)
from bayeskit.io.cells import INVISIBLE_CHARACTERS, MISSING_MARKERS, SPECIAL_SPACES
from bayeskit.io.labels import Label
from bayeskit.io.temporal_grammar import TemporalType, parse_temporal_value

_BASIC_PLANE = "".join(map(chr, range(0x10000)))
_INVISIBLE = "".join(INVISIBLE_CHARACTERS.findall(_BASIC_PLANE))
_SPACES = "".join(SPECIAL_SPACES.findall(_BASIC_PLANE))
_OTHER_WHITESPACE = "".join(filter(str.isspace, SPECIAL_SPACES.sub("", _BASIC_PLANE)))
_NEGATIVE_NAN = "-nan"  # DuckDB's text for the result of 0/0
_BOOLEAN_WORDS = {"true": ("true", "yes", "t"), "false": ("false", "no", "f")}
_MAX_EXACT_INTEGER = 2**53
_MAX_NESTED_CALLS = 16  # older versions of SQLite have a parser stack of 100


class CellReader:
    """Defines the values of a model's columns in a query."""

    def __init__(self, query: QueryBuilder, schema: Schema) -> None:
        self.query, self.engine, self.schema = query, query.engine, schema
        self._markers = {*MISSING_MARKERS, *schema.options.missing, _NEGATIVE_NAN}

    def read_amount(self, name: str) -> Term:
        """Return any column as a finite float, or NULL if it is missing or is not a number."""
        return self._mask_numbers(name, self._convert_to_number(name, self.schema.options.decimal))

    def read_number(self, column: int) -> Term:
        """Return a numeric or temporal column as a finite float, or NULL if it is missing."""
        name = str(self.schema.names[column])
        text = call_function("TRIM", self.engine.convert_to_text(self.query.read_column(name)))
        if temporal_format := self.schema.temporal.get(column):
            text = self.query.define_value(f"{name} text", self._mask_markers(text))
            number = self._convert_to_seconds(name, text, temporal_format.type)
            self.query.reject_rows(number.is_null() & ~text.is_null())
            return number
        number = self._convert_to_number(name, self.schema.options.decimal)
        self.query.reject_rows(select_case((number.is_null(), ~self._is_marker(text))))
        return self._mask_numbers(name, number)

    def read_state(self, column: int, *, separates_unseen: bool = False) -> Term:
        """Return the position of a row's state, or the number of states if it is missing.

        An unseen label counts as missing, or with `separates_unseen` takes the next position.
        """
        name, size = str(self.schema.names[column]), len(self.schema.get_state_names(column))
        if column in self.schema.cuts:
            edges = compute_bin_edges(self.schema.cuts[column]).tolist()
            matches = [_find_bin(self.read_number(column), edges, range(size))]
        else:
            matches = self._match_labels(column) if size else []
            if separates_unseen:
                matches.append(select_case((self._is_observed(name), size + 1)))
        return self.query.define_value(f"{name} state", select_non_null(*matches, size))

    # Numbers

    def _convert_to_number(self, name: str, decimal: str | None = None) -> Term:
        engine, cell = self.engine, self.query.read_column(name)
        text, number = engine.convert_to_text(cell), engine.convert_to_number(cell)
        if decimal == ",":
            # A point would separate thousands. The replacement is in no numeral.
            numeral = call_function("REPLACE", call_function("REPLACE", text, ".", "?"), ",", ".")
            parsed = engine.convert_to_number(numeral)
            number = select_case((engine.is_text(cell), parsed), default=number)
        number = select_non_null(number, engine.convert_boolean(cell))
        return self.query.define_value(f"{name} number", number)

    def _convert_to_seconds(self, name: str, text: Term, temporal_type: TemporalType) -> Term:
        seconds = self.engine.convert_to_seconds(text, temporal_type)
        return self.query.define_value(f"{name} seconds", seconds)

    def _mask_numbers(self, name: str, number: Term) -> Term:
        if not (markers := [*filter(np.isfinite, self.schema.options.missing_numbers)]):
            return number
        masked = select_case((~join_with_or(map(number.equals, markers)), number))
        return self.query.define_value(f"{name} number", masked)

    def _is_marker(self, text: Term, labels: Collection[Label] = ()) -> Term:
        return self.engine.is_among(text, sorted(self._markers.difference(labels)))

    def _mask_markers(self, text: Term, labels: Collection[Label] = ()) -> Term:
        return select_case((~self._is_marker(text, labels), text))

    # Labels

    def _match_labels(self, column: int) -> list[Term]:
        """Return the ways to find a cell's state, in order of priority. Each may give NULL."""
        name, states = str(self.schema.names[column]), self.schema.states[column]
        cell = self.query.read_column(name)
        spellings = {
            str(state): index
            for index, state in enumerate(states)
            if isinstance(state, str) or abs(state) >= _MAX_EXACT_INTEGER
        }
        text, matches = self.engine.convert_to_text(cell), []
        if spellings:
            exact = self.query.define_value(f"{name} exact match", find_key(text, spellings))
            # Most cells match exactly, and skip the remaining steps.
            normalized = select_case((exact.is_null(), self._normalize_text(text)))
            text = self.query.define_value(f"{name} text", normalized)
            text = self.query.define_value(f"{name} text", self._mask_markers(text, states))
            matches += [exact, *self._match_text(name, text, spellings)]
            matches += self._match_seconds(column, text)
            matches += self._match_booleans(column, cell)
        return matches + self._match_numbers(column, cell)

    def _is_observed(self, name: str) -> Term:
        """Return whether a cell that matches no state is a value. The result is NULL for NULL."""
        cell = self.query.read_column(name)
        is_observed = ~self._is_marker(self._normalize_text(self.engine.convert_to_text(cell)))
        if not self.schema.options.missing_numbers:
            return is_observed
        return is_observed & (self.engine.is_text(cell) | ~self.read_amount(name).is_null())

    def _normalize_text(self, text: Term) -> Term:
        visible = self.engine.replace_characters(text, _INVISIBLE, "")
        spaced = self.engine.replace_characters(visible, _SPACES, " ")
        return self.engine.trim_characters(spaced, _OTHER_WHITESPACE)

    def _match_text(self, name: str, text: Term, spellings: dict[str, int]) -> list[Term]:
        """Match text in another case or in decomposed form, if only one state is spelled so."""
        spellings |= {unicodedata.normalize("NFD", key): index for key, index in spellings.items()}
        counts = Counter(key for key, _ in {(key.casefold(), i) for key, i in spellings.items()})
        unique = {key.casefold(): i for key, i in spellings.items() if counts[key.casefold()] == 1}
        ambiguous = {key: i for key, i in spellings.items() if counts[key.casefold()] > 1}

        # LOWER may fold only ASCII, so other letters are replaced one by one.
        folded = call_function("LOWER", text)
        for letters in batched(_list_foldable_letters(spellings), _MAX_NESTED_CALLS, strict=False):
            folded = self.query.define_value(
                f"{name} folded", reduce(_fold_letter, letters, folded)
            )
        matches = [find_key(text, ambiguous)] if ambiguous else []
        # The condition spares DuckDB the search in rows that have already matched.
        return [*matches, select_case((~text.is_null(), find_key(folded, unique)))]

    def _match_booleans(self, column: int, cell: Term) -> list[Term]:
        """Match an SQL boolean to the label that a database converts to it on import."""
        state_index, positions = self.schema.get_state_index(column), {}
        for boolean, words in _BOOLEAN_WORDS.items():
            indices = [i for i in map(state_index.find_ignoring_case, words) if i is not None]
            if len(indices) == 1:
                positions[boolean] = indices[0]
        if not positions:
            return []
        match = find_key(self.engine.convert_to_text(cell), positions)
        return [select_case((~self.engine.is_text(cell), match))]

    def _match_numbers(self, column: int, cell: Term) -> list[Term]:
        """Match numbers and booleans by value, as `StateIndex.find_index` does."""
        name, states = str(self.schema.names[column]), self.schema.states[column]
        state_index = self.schema.get_state_index(column)
        positions, ambiguous = {}, {}
        for value in state_index.list_numbers():
            if (index := state_index.find_index(value)) is not None:
                positions[float(value)] = index
            elif state_index.find_numeric_matches(value):
                ambiguous[float(value)] = 0
        if not (positions or ambiguous):
            return []
        number, is_text = self._convert_to_number(name), self.engine.is_text(cell)
        if ambiguous:
            self.query.reject_rows(~is_text & ~find_key(number, ambiguous).is_null())
        if all(isinstance(state, str) for state in states):  # two strings match only as text
            return [select_case((~is_text, find_key(number, positions)))]

        text = call_function("TRIM", self.engine.convert_to_text(cell))
        if not any(isinstance(state, str) for state in states):
            # The library reads amounts such as $4 or 4,00 €, which the query cannot.
            has_digits = ~self.engine.replace_characters(text, string.digits, "").equals(text)
            is_invalid = (has_digits | ~is_text) & ~self._is_marker(text)
            self.query.reject_rows(select_case((number.is_null(), is_invalid)))
        number = self._mask_numbers(name, number)
        if self.schema.column_types[column] == ColumnType.INTEGER_CATEGORICAL:
            return [_find_nearest(number, positions)]
        return [find_key(number, {key: i for key, i in positions.items() if np.isfinite(key)})]

    def _match_seconds(self, column: int, text: Term) -> list[Term]:
        """Match a date or duration by value, and in a temporal column to the nearest state."""
        name, states = str(self.schema.names[column]), self.schema.states[column]
        if temporal_format := self.schema.temporal.get(column):
            seconds = self._convert_to_seconds(name, text, temporal_format.type)
            self._reject_unparsed(text, seconds, states)
            values = self.schema.convert_labels(column, states).tolist()
            positions = {value: index for index, value in reversed([*enumerate(values)])}
            return [_find_nearest(seconds, positions)]
        state_index = self.schema.get_state_index(column)
        by_type: dict[TemporalType, dict[float, int]] = {}
        for state in states:
            value = parse_temporal_value(state) if isinstance(state, str) else None
            if value and (index := state_index.find_temporal(str(state))) is not None:
                readings = {float(seconds) for seconds in value[1:] if not np.isnan(seconds)}
                if len(readings) == 1:
                    by_type.setdefault(value.type, {})[readings.pop()] = index
        return [
            find_key(self._convert_to_seconds(name, text, temporal_type), positions)
            for temporal_type, positions in by_type.items()
        ]

    def _reject_unparsed(self, text: Term, seconds: Term, states: Sequence[Label]) -> None:
        known = find_key(call_function("LOWER", text), {str(state).lower(): 0 for state in states})
        self.query.reject_rows(select_case((seconds.is_null() & ~text.is_null(), known.is_null())))


def _list_foldable_letters(labels: Iterable[str]) -> list[str]:
    """Return the letters beyond ASCII that fold to those of `labels` and differ from them."""
    letters = {*"".join(labels)}
    variants = {each for letter in letters for each in letter + letter.upper() + letter.lower()}
    return sorted(each for each in variants if not each.isascii() and each != each.casefold())


def _fold_letter(text: Term, letter: str) -> Term:
    return call_function("REPLACE", text, letter, letter.casefold())


def _find_bin(number: Term, edges: Sequence[float], results: Sequence[int]) -> Term:
    return select_case((~number.is_null(), find_interval(number, edges, results)))


def _find_nearest(number: Term, positions: dict[float, int]) -> Term:
    """Return the position of the nearest key. A tie goes to the lower position."""
    keys = sorted(positions)
    edges = [
        (low + high) / 2
        if positions[low] < positions[high]
        else np.nextafter((low + high) / 2, low)
        for low, high in pairwise(keys)
    ]
    return _find_bin(number, edges, [positions[key] for key in keys])
