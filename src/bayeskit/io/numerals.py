"""The grammar of one numeral: sign, currency, digit groups, decimal mark, exponent and unit."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, filterfalse, islice
from typing import NamedTuple

CURRENCY_PATTERN = r"(?:[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf])"

DECIMAL_POINT_CURRENCIES = frozenset({"$", "US$", "£", "¥", "₹", "₩"})
"""Currencies in which 1,200 is twelve hundred, unless the column shows a decimal comma."""

POINT_GROUPED_PATTERN = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
"""A numeral such as 1.234, whose point may be a decimal mark or a thousands separator."""

CANONICAL_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?")
"""A number without digit groups, a unit or a decimal comma."""

_FULLWIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ARABIC_TO_ASCII = {
    zero + digit: ord("0") + digit for zero in (0x660, 0x6F0) for digit in range(10)
}
_TO_ASCII = (
    _FULLWIDTH_TO_ASCII
    | _ARABIC_TO_ASCII
    | dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212\ufe63"), ord("-"))
    | str.maketrans("\u00a0\u2009\u202f’￥\u066a\u066b\u066c", "   '¥%.'")
)
# Without the space, CAD101 is more likely a product code.
_CURRENCY_CODE = (
    r"(?:USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|AUD|CAD|HKD|SEK|NOK|DKK|PLN|BRL|Rs|Rp|kr)(?= )|Rs\.|kr\."
)
_LETTER = r"[^\W\d_]"
_UNIT = (
    rf" ?(?:[%‰℃℉\u3380-\u33df]|{CURRENCY_PATTERN}|°[CF]?|[ck]?m[23]|sq\.? ?(?:ft|m)"
    rf"|{_LETTER}{{1,8}}/(?:{_LETTER}{{1,8}}[23]?|㎡)|{_LETTER}{{2,12}}|[\u4e00-\u9fff])"
    # Most single letters directly after the digits make a code, such as the seat 12A.
    rf"| {_LETTER}|[ghmsL]"
)
_NUMERAL = re.compile(
    rf"(?:(?P<sign>[-+]) ?)?"
    rf"(?:(?P<currency>{CURRENCY_PATTERN}|{_CURRENCY_CODE}) *(?P<inner_sign>-?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '][0-9])*)"
    # Without a currency, m and B may mean metres and bytes. M$ is a currency, as R$ is.
    r"(?P<exponent>[eE][-+]?[0-9]+|[kKM]\b(?![/$])|(?(currency)[mB]\b|(?!)))?"
    rf"(?P<unit>{_UNIT})?"
)
_MULTIPLIER_EXPONENTS = {"k": "e3", "K": "e3", "m": "e6", "M": "e6", "B": "e9"}
_DIGITS_BY_MARK = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
        rf"(?:[{mark}]\d*)?"
    )
    for mark, group in [(".", ","), (",", r"\.")]
}
_TO_CANONICAL = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
# Accounting formats put a negative in parentheses, or its sign last. (000) is a column's unit.
_AMOUNT = r"[0-9.,](?:[0-9.,]|[ '][0-9])*[kKmMB]?"
_PREFIX, _SUFFIX = rf"(?:{CURRENCY_PATTERN} *)?", rf"(?: ?(?:%|{CURRENCY_PATTERN}))?"
_ACCOUNTING_NEGATIVE = re.compile(
    rf"({_PREFIX})\( *(?!0[0-9])({_PREFIX}{_AMOUNT}{_SUFFIX}) *\)({_SUFFIX})"
    rf"|({_PREFIX}{_AMOUNT}{_SUFFIX}) ?-({_SUFFIX}| {_LETTER}+)"
)
_ZERO_FRACTION_DASH = re.compile(r"(?<=[0-9][.,])--?(?= |$)")  # as in the price 12,-
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY_PATTERN}) *-")
_SIMPLE_NUMERAL = re.compile(r"-?[0-9]+(?:\.[0-9]*)?")  # the common case, which needs no parsing
_CURRENCY = re.compile(CURRENCY_PATTERN)
_POINT_GROUPED = re.compile(POINT_GROUPED_PATTERN)
_ZERO_PADDED = re.compile(r"0[0-9]+")
_PLURAL_SUFFIX = re.compile(r"(?<=[a-z]{2})s$")  # ms is not the plural of m


class Numeral(NamedTuple):
    """A parsed numeral."""

    readings: dict[str, str]
    """The canonical spelling of the number, under each decimal mark with which it is valid."""
    unit: str

    @property
    def has_word_unit(self) -> bool:
        """Whether the unit, apart from a currency symbol, is a word such as kg or km/h."""
        return _CURRENCY.sub("", self.unit)[:1].isalpha()

    @property
    def singular_unit(self) -> str:
        """The unit without a plural s, so that 1 year and 2 years have the same one."""
        return _PLURAL_SUFFIX.sub("", self.unit)

    @property
    def default_value(self) -> float:
        """The value with a decimal point if that is valid, or else with a decimal comma."""
        return float(next(iter(self.readings.values())))

    @property
    def depends_on_mark(self) -> bool:
        """Whether the decimal mark changes the value or the validity."""
        return self.readings.get(".") != self.readings.get(",")

    @property
    def implied_mark(self) -> str | None:
        """The decimal mark, if the numeral is valid with only one."""
        return next(iter(self.readings)) if len(self.readings) == 1 else None


def normalize_numeral(label: str) -> str:
    """Return `label` with ASCII digits, signs and spaces."""
    return label if label.isascii() else label.translate(_TO_ASCII)


def parse_numeral(label: str) -> Numeral | None:
    """Parse a stripped label, or return None if it is not a numeral."""
    label = normalize_numeral(label)
    match = _NUMERAL.fullmatch(label)
    if not match and (label.endswith("-") or "- " in label or ")" in label):
        match = _NUMERAL.fullmatch(_rewrite_accounting_format(label))
    if not match:
        return None
    sign, currency, inner_sign, digits, exponent, suffix = match.groups("")
    unit = currency + suffix.strip()
    if (sign and inner_sign) or (exponent and "%" in unit):
        return None
    exponent = "e-2" if unit == "%" else _MULTIPLIER_EXPONENTS.get(exponent, exponent)
    readings = {
        mark: sign + inner_sign + digits.translate(_TO_CANONICAL[mark]) + exponent
        for mark, pattern in _DIGITS_BY_MARK.items()
        if pattern.fullmatch(digits)
    }
    return Numeral(readings, unit) if readings else None


def _rewrite_accounting_format(label: str) -> str:
    """Return '-$5' for '($5)', '-5' for '5-', '5,' for '5,-', and '$0' for '$ -'."""
    label = _ZERO_FRACTION_DASH.sub("", label)
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(label):
        return "-" + "".join(negative.groups(""))
    if zero := _ACCOUNTING_ZERO.fullmatch(label):
        return f"{zero[1]}0"
    return label


def is_numeral(label: str) -> bool:
    """Return whether a normalised label can be read as a number."""
    return bool(_SIMPLE_NUMERAL.fullmatch(label) or parse_numeral(label))


def are_numerals(labels: Iterable[str]) -> bool:
    """Return whether all of the normalised `labels` can be read as numbers."""
    return all(map(parse_numeral, filterfalse(_SIMPLE_NUMERAL.fullmatch, labels)))


def are_zero_padded_codes(labels: Collection[str]) -> bool:
    """Return whether all `labels` consist of digits, and some are padded as 007 is."""
    return all(map(str.isdigit, labels)) and any(map(_ZERO_PADDED.fullmatch, labels))


def find_units(numerals: Mapping[str, Numeral]) -> dict[str, str]:
    """Return the first text in each unit. Zero needs no unit, and a currency is optional."""
    examples: dict[str, str] = {}
    for text, numeral in numerals.items():
        if numeral.unit or numeral.default_value:
            examples.setdefault(numeral.singular_unit, text)
    if any(map(_CURRENCY.fullmatch, examples)):
        examples.pop("", None)
    return examples


def detect_decimal_mark(labels: Iterable[str]) -> str | None:
    """Return the decimal mark that `labels` imply, if exactly one. '1,234' implies none."""
    punctuated = [label for label in labels if "." in label or "," in label]
    simple = filter(_SIMPLE_NUMERAL.fullmatch, punctuated)
    # These all imply a point, so one of them suffices.
    point_example = islice(filterfalse(_POINT_GROUPED.fullmatch, simple), 1)
    candidates = chain(point_example, filterfalse(_SIMPLE_NUMERAL.fullmatch, punctuated))
    marks = {numeral.implied_mark for numeral in map(parse_numeral, candidates) if numeral} - {None}
    return marks.pop() if len(marks) == 1 else None
