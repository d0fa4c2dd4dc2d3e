"""Plain-text tables, aligned for Chinese too."""

from collections.abc import Sequence

lazy from rich.cells import cell_len


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a terminal does not interpret a user's text."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def align_columns(rows: Sequence[Sequence[object]], left_count: int = 1) -> str:
    """Format rows as lines, left-aligning the first `left_count` columns and no others."""
    cells = [[escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index < left_count else padding + cell

    return "\n".join(
        "  ".join(map(pad_cell, range(len(row)), row, strict=True)).rstrip() for row in cells
    )
