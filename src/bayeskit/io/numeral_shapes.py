"""Grouping of numerals by shape, so that a long column needs few calls of `parse_numeral`.

A string's shape is the string with its non-zero digits replaced by 1, apart from a 5 after a
decimal mark. Strings of one shape, such as $1,234.60 and $7,982.10, have the same unit, sign and
order of magnitude, so a few of them suffice for the rules of `number_parsing`.
"""

import re
from collections.abc import Collection

import polars as pl

from bayeskit.io.cells import LOW_CARDINALITY_LIMIT
from bayeskit.io.numerals import parse_numeral

_MIN_GROUPED_TEXTS = 500  # parsing fewer takes less time than Polars's calls
_EXAMPLES_PER_SHAPE = LOW_CARDINALITY_LIMIT + 1  # so that examples are few only if all texts are
_SHAPE_REPLACEMENTS = {".5": ".5", ",5": ",5"} | dict.fromkeys("23456789", "1")
_NON_DIGITS = "[^0-9]+"
_CANONICAL_PARTS = r"(?P<sign>[-+]?)(?P<integer>[0-9]*)(?P<point>\.?)[0-9]*(?P<exponent>.*)"


class NumeralShapes:
    """The distinct strings of a column, and examples that represent them.

    Attributes
    ----------
    examples : list of str
        In order of appearance. Only numerals are omitted.
    """

    def __init__(self, labels: pl.Series) -> None:
        texts = labels.drop_nulls().unique(maintain_order=True).alias("text")
        self._omitted = _find_omitted(texts) if len(texts) >= _MIN_GROUPED_TEXTS else None
        self._omitted_counts: dict[str, int] = {}
        if self._omitted is not None:
            texts = texts.filter(~texts.is_in(self._omitted["text"].implode()))
            self._omitted_counts = dict(self._omitted["example"].value_counts().iter_rows())
        self.examples: list[str] = texts.to_list()

    def count_texts(self, examples: Collection[str]) -> int:
        """Return the number of distinct strings that some of the `examples` represent."""
        return len(examples) + sum(self._omitted_counts.get(text, 0) for text in examples)

    def expand_readings(self, readings: dict[str, str]) -> tuple[pl.Series, pl.Series]:
        """Return all numerals and their canonical spellings, given those of the examples."""
        texts, canonical = pl.Series([*readings]), pl.Series([*readings.values()])
        if self._omitted is None:
            return texts, canonical
        # The example's sign, point and exponent surround the digits of the omitted text.
        examples = [*self._omitted_counts]
        parts = pl.Series([readings[text] for text in examples], dtype=pl.String)
        templates = parts.str.extract_groups(_CANONICAL_PARTS).struct.unnest()
        rows = self._omitted.join(templates.with_columns(example=pl.Series(examples)), "example")
        digits = pl.col("text").str.replace_all(_NON_DIGITS, "")
        length = pl.col("integer").str.len_bytes()
        spelling = pl.concat_str(
            "sign", digits.str.head(length), "point", digits.str.slice(length), "exponent"
        )
        return texts.append(rows["text"]), canonical.append(rows.select(spelling).to_series())


def _find_omitted(texts: pl.Series) -> pl.DataFrame | None:
    """Return each `text` that needs no parsing, with the first `example` of its shape."""
    shapes = texts.str.replace_many(_SHAPE_REPLACEMENTS, leftmost=True)
    groups = texts.to_frame().group_by(shapes.alias("shape"), maintain_order=True)
    candidates = groups.agg(
        pl.col("text").slice(_EXAMPLES_PER_SHAPE), example=pl.col("text").first()
    ).filter(pl.col("text").list.len() > 0)
    is_template = pl.Series([*map(_is_template, candidates["example"])], dtype=pl.Boolean)
    candidates = candidates.filter(is_template)
    return candidates.select("text", "example").explode("text") if len(candidates) else None


def _is_template(text: str) -> bool:
    """Return whether `text` is a numeral whose digits are those of its value, unlike 5 m2."""
    numeral = parse_numeral(text.strip())
    if numeral is None:
        return False
    significand = next(iter(numeral.readings.values())).lower().partition("e")[0]
    return re.sub(_NON_DIGITS, "", significand) == re.sub(_NON_DIGITS, "", text)
