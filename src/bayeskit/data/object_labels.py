"""Classes that are neither strings nor numbers, such as intervals and dates."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, Self

import numpy as np

from bayeskit.io.labels import FactorizedColumn, Label, to_label


class ObjectLabel(str):
    """The text of an object, which keeps that object for `classes_` and sorts as it does."""

    value: Any

    def __new__(cls, value: Any) -> Self:
        """Wrap an object."""
        label = super().__new__(cls, to_label(value))
        label.value = value
        return label

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectLabel, (self.value,)

    def __lt__(self, other: str) -> bool:
        try:
            return bool(self.value < other.value)  # type: ignore[attr-defined]
        except AttributeError, TypeError:
            return super().__lt__(other)


def wrap_object_labels(labels: FactorizedColumn, cells: Any) -> FactorizedColumn:
    """Return the labels of a column of `cells`, with an `ObjectLabel` for each object."""
    if not any(isinstance(value, str) for value in labels.values):
        return labels
    cells = getattr(getattr(cells, "dtype", None), "categories", cells)
    if not _is_object(next((cell for cell in cells if to_label(cell) is not None), "")):
        return labels
    classes = {label: label for label in map(to_class_label, {*cells})}
    return labels._replace(values=[classes.get(value, value) for value in labels.values])


def to_class_label(cell: Any) -> Label | None:
    """Return a cell as a class: an `ObjectLabel` for an object, and otherwise its plain label."""
    if isinstance(cell, ObjectLabel):
        return cell
    label = to_label(cell)
    return ObjectLabel(cell) if label is not None and _is_object(cell) else label


def _is_object(cell: Any) -> bool:
    is_plain = isinstance(cell, str | bytes | Number | np.bool_)
    return not is_plain or isinstance(cell, np.timedelta64)


def restore_objects(labels: Sequence[Label]) -> list[Any]:
    """Return labels with each `ObjectLabel` replaced by its object."""
    return [label.value if isinstance(label, ObjectLabel) else label for label in labels]
