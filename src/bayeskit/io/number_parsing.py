"""Conversion of a column of numerals to numbers, for files and frames alike."""

import math
import re
from typing import NamedTuple

import polars as pl

from bayeskit._runtime.exceptions import InputError, emit_warning, format_value
from bayeskit._runtime.messages import Message, localize_text
from bayeskit.io.cells import LOW_CARDINALITY_LIMIT
from bayeskit.io.numeral_shapes import NumeralShapes
from bayeskit.io.numerals import (
    CURRENCY_PATTERN,
    DECIMAL_POINT_CURRENCIES,
    POINT_GROUPED_PATTERN,
    Numeral,
    are_zero_padded_codes,
    detect_decimal_mark,
    find_units,
    normalize_numeral,
    parse_numeral,
)
from bayeskit.io.raw_table import Locator, StoredNumberFinder

_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_LONG_INTEGER = re.compile(r"[0-9]{19}")  # too long for a float to distinguish
_NEGATIVE_OR_LABEL = re.compile(
    r"\((?![0-9,]+\.[0-9]{2}\))[0-9., ]+%?\)%?|\W?[0-9]+(?:,[0-9]{3})*%? ?-(?: \w+)?"
)
"""A negative number, or a label such as the area code (212), the grade 1- or the range 10-."""
_IRREGULAR_NEGATIVE = re.compile(r"\W?(?!(?:1[5-9]|20)[0-9]{2} ?-)[1-9][0-9,]+[1-46-9] ?-(?: \w+)?")
"""An integer with a trailing minus that is not a grade, a year, or a round bound of a range."""
_MAX_RANGE_COUNT = 20  # the classes of a frequency table, such as 152-, 154- and 156-
_MULTIPLE_OR_LABEL = re.compile(r"[0-9.]+[KM]")  # such as the seat 12K, or the shoe size 7.5M
_MIN_OTHER_SCALE = {"K": 1, "M": 1_000}
"""The magnitude from which a cell without the suffix shows it to be a multiplier."""
_QUANTITY_OR_LABEL = re.compile(r"[0-9]+[ghmsL]")  # such as the decade 1990s, or the size 32L
_CERTAIN_MULTIPLE = re.compile(r"[0-9.]+k|[0-9]+\.(?!5[KM])[0-9]+[KM]")
_IRREGULAR_FRACTION = re.compile(r"[0-9][.,](?!5\b)[0-9]")  # sizes have only halves
_INEXACT_NUMBER = re.compile(r"[<>≤≥＜＞~≈△▲]=? ?-?[0-9.,]+|-?[0-9.,]+ ?\*+|[0-9]+\.[0-9]+B")
"""A cell that has no exact value, but is no evidence for a column of labels."""
_LEDGER_MARKS = {"CR", "DR"}


class ParsedNumbers(NamedTuple):
    """A column that was read as numbers, and their format."""

    values: pl.Series
    unit: str | None = ""
    """None if the values do not determine it."""
    decimal: str | None = None
    """The decimal mark, if any value depends on it."""


def parse_numbers(
    labels: pl.Series,
    locate_cell: Locator,
    *,
    required: bool = False,
    decimal: str | None = None,
    separator: str | None = None,
    find_stored_numbers: StoredNumberFinder | None = None,
    is_file: bool = True,
) -> ParsedNumbers | None:
    """Convert a column of strings to Int64 or Float64, or return None if it contains labels.

    Parameters
    ----------
    labels : polars.Series
        The strings, with missing values already null.
    locate_cell : callable
        Formats the location of the cell at an index, for a message.
    required : bool
        Whether a cell that is not a number is an error, instead of evidence for labels.
    decimal : {'.', ','}, optional
        The decimal mark. By default it is inferred from the column.
    separator : str, optional
        The separator of the delimited file, which is weak evidence of the decimal mark.
    find_stored_numbers : callable, optional
        Identifies the cells in which a point is a decimal mark, whatever the mark of the others.
    is_file : bool
        Whether an error may advise the parameters of `read_table`.
    """
    name, labels = labels.name, labels.alias("")  # Polars takes a name like '^a$' for a pattern
    if not labels.count():
        return ParsedNumbers(labels.cast(pl.Float64).alias(name), None) if required else None
    if find_stored_numbers and _has_points_beside_decimal_comma(labels, decimal):
        with_commas = labels.str.replace(".", ",", literal=True)
        labels = with_commas.zip_with(find_stored_numbers().fill_null(False), labels)
    numbers = _cast_canonical_numbers(labels, decimal)
    needs_mark = separator and not decimal
    if numbers is None or (needs_mark and _may_be_point_grouped(labels, numbers)):
        parser = _NumeralParser(name, labels, locate_cell, is_file=is_file)
        return parser.parse_column(decimal, separator, required=required)
    mark = (decimal or ".") if numbers.dtype.is_float() else None
    return ParsedNumbers(numbers.alias(name), "", mark)


def parse_required_numbers(labels: pl.Series, locate_cell: Locator, decimal: str) -> pl.Series:
    """Convert a column of strings to numbers; raise `InputError` if a cell is not a number."""
    numbers = parse_numbers(labels, locate_cell, required=True, decimal=decimal)
    assert numbers is not None
    return numbers.values


def _has_points_beside_decimal_comma(labels: pl.Series, decimal: str | None) -> bool:
    """Return whether a cell has a point, although the column's decimal mark is a comma."""
    if decimal is None and (has_comma := labels.str.contains_any([",", "，"])).any():
        with_commas = labels.filter(has_comma).str.strip_chars().str.replace_all("，", ",")
        decimal = detect_decimal_mark(NumeralShapes(with_commas).examples)
    return decimal == "," and labels.str.contains(".", literal=True).any()


def _cast_canonical_numbers(labels: pl.Series, decimal: str | None) -> pl.Series | None:
    """Convert a column with a vectorised cast, or return None unless every cell is canonical."""
    if decimal == ",":
        if labels.str.contains(".", literal=True).any():
            return None
        labels = labels.str.replace(",", ".", literal=True)
    sample = labels.head(8)
    if sample.cast(pl.Float64, strict=False).count() < sample.count():
        return None
    integers = labels.cast(pl.Int64, strict=False)
    if integers.null_count() == labels.null_count():
        return integers if integers.cast(pl.String).equals(labels) else None
    floats = labels.cast(pl.Float64, strict=False)
    if floats.null_count() > labels.null_count() or not math.isfinite(floats.sum()):
        return None
    return floats if labels.str.contains(r"[.eE]").any() else None


def _may_be_point_grouped(labels: pl.Series, numbers: pl.Series) -> bool:
    """Return whether every cell of a float column is an integer or is spelled like 1.234."""
    pattern = rf"^(?:{POINT_GROUPED_PATTERN}|-?[0-9]+)$"
    return numbers.dtype.is_float() and labels.str.contains(pattern).all()


class _NumeralParser:
    """Parses examples of a column's strings, and infers their common unit and decimal mark."""

    def __init__(
        self, name: str, labels: pl.Series, locate_cell: Locator, *, is_file: bool
    ) -> None:
        self.name, self.labels, self.locate_cell, self.is_file = name, labels, locate_cell, is_file
        self.shapes = NumeralShapes(labels)
        texts = self.shapes.examples
        self.numerals = {text: n for text in texts if (n := parse_numeral(text.strip()))}
        self.words = [text for text in texts if text not in self.numerals]

    def parse_column(
        self, decimal: str | None, separator: str | None, *, required: bool
    ) -> ParsedNumbers | None:
        """Implement `parse_numbers` for a column that is not canonical."""
        if self.numerals or required:
            self._reject_infinities()
        if not required:
            for text in self._find_label_numerals():
                del self.numerals[text]
                self.words.append(text)
            if self._are_labels():
                return None
        self._reject_words(required=required)
        self._reject_ledger_marks()
        unit = self._find_common_unit(required=required)
        if not (required or unit):
            self._reject_ambiguous_multipliers()
        mark = decimal or self._find_implied_mark() or self._resolve_ambiguous_mark(separator)
        values = self._convert_numerals(mark)
        self._warn_about_dropped_unit(unit)
        self._warn_about_multipliers()
        depends_on_mark = any(numeral.depends_on_mark for numeral in self.numerals.values())
        return ParsedNumbers(values.alias(self.name), unit, mark if depends_on_mark else None)

    def _format_message(self, text: str, predicate: Message) -> str:
        row = (self.labels == text).arg_true()[0]
        return localize_text(
            t"{self.locate_cell(row)}: {format_value(text)} {localize_text(predicate)}"
        )

    def _reject_infinities(self) -> None:
        if self.words and all(_INFINITY.fullmatch(word.strip()) for word in self.words):
            cause = t"is infinite; replace it with a finite number or a missing value"
            raise InputError(self._format_message(self.words[0], cause))

    def _reject_words(self, *, required: bool) -> None:
        if not self.words:
            return
        numeral_count = self.shapes.count_texts(self.numerals)
        if required:
            cause = t"is not a number"
        elif self.is_file:
            cause = (
                t"is not a number, but {numeral_count:,} other values in the column are. "
                t"Correct it, list it in missing= (--missing), or pass the column in labels= "
                t"(--categorical)"
            )
        else:
            cause = (
                t"is not a number, but {numeral_count:,} other values in the column are. "
                t"Correct it, replace it with None, or pass the column in categorical= if the "
                t"model has that parameter"
            )
        raise InputError(self._format_message(self.words[0], cause))

    def _reject_ledger_marks(self) -> None:
        if {numeral.unit.upper() for numeral in self.numerals.values()} == _LEDGER_MARKS:
            cause = (
                t"is a credit or debit, whose sign depends on the account. Replace CR and DR "
                t"with signs"
            )
            raise InputError(self._format_message(next(iter(self.numerals)), cause))

    def _reject_ambiguous_multipliers(self) -> None:
        """Raise if K or M may be the unit kelvin or molar, because no cell has another scale."""
        multiples = self._select_numerals(_MULTIPLE_OR_LABEL)
        suffixes = {normalize_numeral(text.strip())[-1] for text in multiples}
        if len(suffixes) != 1:
            return
        [suffix] = suffixes
        others = (n for text, n in self.numerals.items() if suffix not in normalize_numeral(text))
        if max((abs(n.default_value) for n in others), default=0) >= _MIN_OTHER_SCALE[suffix]:
            return
        number = normalize_numeral(multiples[0].strip()).removesuffix(suffix)
        product = f"{self.numerals[multiples[0]].default_value:.15g}"
        cause = (
            t"may mean {product}, or {number} in the unit {suffix}. Write the column's values "
            t"as {product} or as '{number} {suffix}'"
        )
        raise InputError(self._format_message(multiples[0], cause))

    def _find_label_numerals(self) -> list[str]:
        """Return the cells like (212), 12K or 32L that the column does not show to be numbers."""
        labels = self._select_numerals(_NEGATIVE_OR_LABEL)
        if labels and self._has_signed_amounts():
            labels = []
        multiples = self._select_numerals(_MULTIPLE_OR_LABEL)
        if multiples and not self._select_numerals(_CERTAIN_MULTIPLE):
            labels += multiples
        units = {numeral.unit for numeral in self.numerals.values()} - {""}
        if labels or self.words or len(units) > 1:
            labels += self._select_numerals(_QUANTITY_OR_LABEL)
        return labels

    def _select_numerals(self, pattern: re.Pattern[str]) -> list[str]:
        return [t for t in self.numerals if pattern.fullmatch(normalize_numeral(t.strip()))]

    def _has_signed_amounts(self) -> bool:
        """Return whether 12- and (12) are negatives in this column, not codes, grades or ranges."""
        if any(word.strip().endswith("+") for word in self.words):
            return False
        negative_count = self.shapes.count_texts(self._select_numerals(_NEGATIVE_OR_LABEL))
        if negative_count > _MAX_RANGE_COUNT and self._select_numerals(_IRREGULAR_NEGATIVE):
            return True
        if max(numeral.default_value for numeral in self.numerals.values()) <= 0:
            return False
        digits = {normalize_numeral(text).strip("()- ") for text in self.numerals}
        if not all(map(str.isdecimal, digits)):
            return True
        widths = set(map(len, digits))
        are_grades = len(digits) <= LOW_CARDINALITY_LIMIT and max(widths) <= 2
        return len(widths) > 1 and not are_grades

    def _are_labels(self) -> bool:
        texts = [text.strip() for text in self.numerals]
        if are_zero_padded_codes(texts):
            return True
        are_integers = all(text.removeprefix("-").isdigit() for text in texts)
        if are_integers and any(map(_LONG_INTEGER.search, texts)):
            return True
        count_texts, numeral_count = self.shapes.count_texts, self.shapes.count_texts(self.numerals)
        word_units = {
            text: numeral.singular_unit
            for text, numeral in self.numerals.items()
            if numeral.has_word_unit and not re.match(CURRENCY_PATTERN, numeral.unit)
        }
        if numeral_count <= LOW_CARDINALITY_LIMIT:
            return bool(self.words or word_units or self._select_numerals(_CERTAIN_MULTIPLE))
        units = set(word_units.values())
        have_units = 2 * count_texts(word_units) > numeral_count
        if len(units) > 1 and have_units and not self._are_amounts(units):
            return True  # such as 1st and 2nd, or 3 days and 2 weeks
        word_count = count_texts(
            [w for w in self.words if not _INEXACT_NUMBER.fullmatch(w.strip())]
        )
        return word_count > max(LOW_CARDINALITY_LIMIT, numeral_count // 10)

    def _are_amounts(self, units: set[str]) -> bool:
        """Return whether numerals with several word `units` are quantities, such as 1.5 kg."""
        if {unit.upper() for unit in units} <= _LEDGER_MARKS:
            return True
        has_fraction = any(map(_IRREGULAR_FRACTION.search, self.numerals))
        numeral_count = self.shapes.count_texts(self.numerals)
        return has_fraction and numeral_count > LOW_CARDINALITY_LIMIT * len(units)

    def _find_common_unit(self, *, required: bool) -> str | None:
        """Return the unit; raise if there are two."""
        if self.is_file:
            cause = (
                t"is not in the same unit as {{}}. Use one unit, or pass labels= (--categorical)"
            )
        elif required:
            cause = t"is not in the same unit as {{}}. Use one unit"
        else:
            cause = (
                t"is not in the same unit as {{}}. Use one unit, or pass the column in "
                t"categorical= if the model has that parameter"
            )
        return self._get_only_key(find_units(self.numerals), cause)

    def _find_implied_mark(self) -> str | None:
        """Return the decimal mark without which some numeral is invalid; raise if there are two."""
        examples: dict[str, str] = {}
        for text, numeral in self.numerals.items():
            if mark := numeral.implied_mark:
                examples.setdefault(mark, text)
        cause = t"and {{}} have different decimal marks. Use one mark in the column"
        return self._get_only_key(examples, cause)

    def _get_only_key(self, examples: dict[str, str], cause: Message) -> str | None:
        """Return the key of `examples`, if any; raise with two examples if there are several."""
        if len(examples) > 1:
            first, second, *_ = examples.values()
            predicate = localize_text(cause).format(format_value(first))
            raise InputError(self._format_message(second, predicate))
        return next(iter(examples), None)

    def _resolve_ambiguous_mark(self, separator: str | None) -> str:
        """Return '.' for numerals that are valid with either mark, or raise if it is uncertain."""
        ambiguous = {text: n for text, n in self.numerals.items() if n.depends_on_mark}
        integers = [n.readings["."] for n in self.numerals.values() if not n.depends_on_mark]
        max_integer = max((abs(float(integer)) for integer in integers), default=0)
        # A format with three decimals would write 950 as 950.000, and one without fixed decimals
        # would write 1.200 as 1.2.
        has_trailing_zero = any(n.readings["."].endswith("0") for n in ambiguous.values())
        may_points_group = separator == ";" or (
            separator and has_trailing_zero and 10 <= max_integer < 1_000
        )
        do_commas_group = (
            separator == ","
            and max_integer < 1_000
            and self._infer_comma_grouping(ambiguous, max_integer, has_trailing_zero)
        )
        for text, (readings, unit) in ambiguous.items():
            has_comma = "," in text or "，" in text
            # Currencies that are written as in EUR 1.200 and Rp 5.000 often group with points.
            unit_may_group = unit == "€" or (unit.isalpha() and text.startswith(unit))
            is_doubtful = not do_commas_group if has_comma else may_points_group or unit_may_group
            if is_doubtful and unit not in DECIMAL_POINT_CURRENCIES:
                cause = (
                    t"may mean {readings['.']} or {readings[',']}. "
                    t"Pass the decimal mark: decimal='.' or decimal=',' (--decimal)"
                    if self.is_file
                    else t"may mean {readings['.']} or {readings[',']}. Write it without a "
                    t"thousands separator, or convert it to a number"
                )
                raise InputError(self._format_message(text, cause))
        return "."

    def _infer_comma_grouping(
        self, ambiguous: dict[str, Numeral], max_integer: float, has_trailing_zero: bool
    ) -> bool:
        """Return whether commas separate thousands; warn if only the count of values shows it."""
        if max_integer >= (10 if has_trailing_zero else 100):
            return True
        if len(ambiguous) >= 5 and all(n.readings["."].endswith("00") for n in ambiguous.values()):
            return True
        if len(ambiguous) <= LOW_CARDINALITY_LIMIT:
            return False
        # None of many values implies a decimal comma, as 0,512 would.
        unitless = (text for text, n in ambiguous.items() if "," in text and not n.unit)
        if example := next(unitless, None):
            predicate = (
                t"and the rest were read with thousands separators. "
                t"Otherwise pass decimal=',' (--decimal)"
            )
            emit_warning(self._format_message(example, predicate), cause="thousands separators")
        return True

    def _convert_numerals(self, mark: str) -> pl.Series:
        """Return the column as numbers."""
        for text, numeral in self.numerals.items():
            if mark not in numeral.readings:
                cause = t"is not a number where the decimal mark is {mark!r}"
                raise InputError(self._format_message(text, cause))
        readings = {text: numeral.readings[mark] for text, numeral in self.numerals.items()}
        texts, canonical = self.shapes.expand_readings(readings)
        numbers = canonical.cast(pl.Int64, strict=False)
        if numbers.has_nulls():
            numbers = canonical.cast(pl.Float64)
            if (is_infinite := numbers.is_infinite()).any():
                text = texts.filter(is_infinite)[0]
                raise InputError(self._format_message(text, "is too large for a number"))
        return self.labels.replace_strict(texts, numbers, default=None)

    def _warn_about_dropped_unit(self, unit: str | None) -> None:
        example = next((text for text, n in self.numerals.items() if n.has_word_unit), None)
        if example:
            predicate = t"and the rest were read as numbers without their unit"
            emit_warning(self._format_message(example, predicate), cause=("unit", self.name, unit))

    def _warn_about_multipliers(self) -> None:
        if multiples := self._select_numerals(_MULTIPLE_OR_LABEL):
            predicate = t"and the rest were read with K as thousands and M as millions"
            message = self._format_message(multiples[0], predicate)
            emit_warning(message, cause=("multiplier", self.name))
