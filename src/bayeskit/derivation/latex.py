"""The renderer of worked steps as LaTeX that needs only amsmath and fits the page.

TeX breaks neither a fraction nor a table, so long ones are measured and split here.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, override

import numpy as np
lazy from rich.cells import cell_len

from bayeskit._runtime.array_types import Array, IntArray
from bayeskit._runtime.text_table import escape_control_characters
from bayeskit.derivation.notation import Formula, Quotient, is_short_fraction, join_pieces
from bayeskit.derivation.rendering import SUBSCRIPT, TextRenderer

# Widths are in digits, of which a line of the standard article class holds 69.
_LINE_WIDTH = 66
_COLUMN_GAP = 3
_MIN_WRAP_WIDTH = 18
_MAX_FRACTION_WIDTH = 36
_BREAK_INTERVAL = 12
_MAX_TABLE_LINES = 16

_SYMBOL_COMMANDS = (
    "αalpha βbeta γgamma θtheta κkappa λlambda μmu νnu πpi σsigma τtau ΓGamma ΣSigma ∑sum "
    "Πprod ×times ·cdot ∈in ≈approx ∝propto ∞infty ≤le ≥ge ±pm →to …dots ∫int ∂partial √surd "
    "|mid ~sim %%"
)
_SYMBOLS = {entry[0]: f"\\{entry[1:]} " for entry in _SYMBOL_COMMANDS.split()}
_SYMBOLS |= {"−": "-", "²": "^{2}"}
_TEXT_COMMANDS = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_MATH_ESCAPES = str.maketrans(_SYMBOLS)
_PROSE_ESCAPES = str.maketrans(
    {symbol: f"${command}$" for symbol, command in _SYMBOLS.items()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
)
# Braces keep a character from being an argument of \\ or part of a ligature.
_TEXT_ESCAPES = _PROSE_ESCAPES | str.maketrans(
    _TEXT_COMMANDS | {character: f"{{{character}}}" for character in "[*`'-"}
)


class _WidthEstimator(TextRenderer):
    """Renders plain text that is about as wide as the typeset LaTeX."""

    @override
    def render_fraction(self, numerator: Any, denominator: Any) -> str:
        return max(self.render_term(numerator), self.render_term(denominator), key=len)

    def measure_piece(self, piece: Any) -> int:
        text = self.render_piece(piece)
        return cell_len(text) + sum(character.isupper() for character in text) // 2


class LatexRenderer(TextRenderer):
    """Renders a LaTeX fragment."""

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._measure_piece = _WidthEstimator(language).measure_piece

    @override
    def render_term(self, piece: Any) -> str:
        if isinstance(piece, str) and self._measure_piece(piece) > 2 * _BREAK_INTERVAL:
            text = escape_control_characters(piece)
            parts = textwrap.wrap(text, _BREAK_INTERVAL, drop_whitespace=False)
            return r"\allowbreak ".join(map(self.format_text_in_math, map(self.escape_text, parts)))
        if isinstance(piece, list):
            return self.render_term(join_pieces(", ", piece))
        return super().render_term(piece)

    @override
    def render_fraction(self, numerator: Any, denominator: Any) -> str:
        terms = Quotient(numerator, denominator)
        is_nested = any(isinstance(term, Quotient) or is_short_fraction(term) for term in terms)
        if is_nested or self._measure_piece(terms) > _MAX_FRACTION_WIDTH:
            return rf"{self._render_operand(numerator)} \div {self._render_operand(denominator)}"
        return rf"\frac{{{self.render_term(numerator)}}}{{{self.render_term(denominator)}}}"

    def _render_operand(self, piece: Any) -> str:
        needs_parentheses = isinstance(piece, Formula) and piece.template != "({})"
        return f"({self.render_term(piece)})" if needs_parentheses else self.render_term(piece)

    @override
    def render_table(self, rows: Sequence[Sequence[Any]]) -> str:
        """Split the rows into tables that fit, repeating the header and the first column."""
        cells = np.array([[*map(self.render_piece, row)] for row in rows], object)
        cell_widths = np.array([[*map(self._measure_piece, row)] for row in rows])
        column_widths = cell_widths.max(axis=0)
        tables = []
        for columns in _partition_columns(column_widths):
            wrap_width = _compute_wrap_width(column_widths[columns])
            wrapped = rf"p{{{wrap_width / _LINE_WIDTH:.2f}\linewidth}}"
            specifiers = [
                "l" if width <= wrap_width else wrapped for width in column_widths[columns]
            ]
            line_counts = np.ceil(cell_widths[1:, columns].max(axis=1) / wrap_width).clip(1)
            table_indices = (line_counts.cumsum() - 1) // _MAX_TABLE_LINES
            for table_index in np.unique(table_indices):
                row_mask = np.r_[True, table_indices == table_index]
                tables.append(_format_tabular(specifiers, cells[row_mask][:, columns]))
        return "\n\n".join(tables)

    @override
    def escape_text(self, text: str) -> str:
        return text.translate(_TEXT_ESCAPES)

    @override
    def escape_prose(self, text: str) -> str:
        return text.translate(_PROSE_ESCAPES)

    @override
    def format_symbols(self, text: str) -> str:
        text = re.sub(r"(?<![_,A-Za-z])[A-Z]?[a-z]{2,}", r"\\operatorname{\g<0>}", text)
        text = re.sub(r"(.)\N{COMBINING MACRON}", r"\\bar{\1}", text)
        text = re.sub(r"(.)\N{COMBINING CIRCUMFLEX ACCENT}", r"\\hat{\1}", text)
        # The penalty allows a line break, but prefers one at = or +.
        text = text.replace("] ", r"]\,\penalty999 ")
        text = re.sub("([,;]) ", r"\1\\,\\penalty999 ", text)
        return SUBSCRIPT.sub(r"_{\1}", text).translate(_MATH_ESCAPES)

    @override
    def format_superscript(self, term: str) -> str:
        return f"^{{{term}}}"

    @override
    def format_number(self, text: str) -> str:
        return re.sub(r"e\+?(.*)", r" \\times 10^{\1}", text).translate(_MATH_ESCAPES)

    @override
    def format_text_in_math(self, text: str) -> str:
        return rf"\text{{{text}}}"

    @override
    def format_inline_math(self, text: str) -> str:
        return f"${text}$"

    @override
    def format_heading(self, text: str) -> str:
        return rf"\subsection*{{{text}}}"

    @override
    def format_line(self, text: str) -> str:
        return rf"{{\raggedright\lineskiplimit=3pt\lineskip=3pt\relax {text}\par}}\smallskip"

    @override
    def format_document(self, blocks: list[str]) -> str:
        return "\n\n".join(blocks) + "\n"


def _partition_columns(widths: IntArray) -> Iterator[list[int]]:
    """Yield groups of columns, each starting with column 0, that fit a line when wrapped."""
    min_widths = np.minimum(widths, _MIN_WRAP_WIDTH) + _COLUMN_GAP
    group = [0]
    for column in range(1, len(widths)):
        if len(group) > 1 and min_widths[[*group, column]].sum() > _LINE_WIDTH:
            yield group
            group = [0]
        group.append(column)
    yield group


def _compute_wrap_width(widths: IntArray) -> int:
    """Compute the largest cap on the column widths at which the columns fit a line."""
    available_width = _LINE_WIDTH - _COLUMN_GAP * len(widths)
    return max(cap for cap in range(_LINE_WIDTH) if widths.clip(max=cap).sum() <= available_width)


def _format_tabular(specifiers: list[str], cells: Array) -> str:
    def format_row(row: Array) -> str:
        aligned_cells = (
            cell if specifier == "l" else rf"\raggedright {cell}"
            for specifier, cell in zip(specifiers, row, strict=True)
        )
        return " & ".join(aligned_cells) + r" \tabularnewline"

    opening = r"\noindent{\renewcommand{\arraystretch}{1.4}\begin{tabular}"
    rows = [format_row(cells[0]), r"\hline", *map(format_row, cells[1:])]
    return "\n".join([f"{opening}{{{''.join(specifiers)}}}", *rows, r"\end{tabular}}\smallskip"])
