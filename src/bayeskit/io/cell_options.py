"""The options with which a model's training table was read, applied to every later table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array
from bayeskit.io.cells import MISSING_MARKERS, normalize_label
from bayeskit.io.labels import FactorizedColumn
from bayeskit.io.states import DECIMAL_PATTERN, parse_literal

# A sentinel such as 1e308 has a longer exponent than `parse_literal` accepts in a label.
_FLOAT = re.compile(rf"{DECIMAL_PATTERN}(?:[eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class CellOptions:
    """The read options that change the interpretation of a cell."""

    missing: tuple[str, ...] = ()
    """Spellings of a missing value. A number also matches its other spellings."""
    decimal: str | None = None
    labels: Mapping[str, frozenset[str]] = field(default=frozendict(), compare=False, repr=False)
    """By column, a model's states, if a scan would read one of them as a missing value."""

    @classmethod
    def from_arguments(cls, missing: Iterable[str] | None, decimal: str | None) -> CellOptions:
        """Return options with the `missing` spellings normalised, unique and sorted."""
        return cls(tuple(sorted(set(map(normalize_label, missing or ())))), decimal)

    def with_states(self, states: Mapping[Any, Sequence[Any]]) -> CellOptions:
        """Return options under which a scan reads a state such as NA or - as a label."""
        labels = {
            str(name): frozenset(map(str, values))
            for name, values in states.items()
            if not MISSING_MARKERS.isdisjoint(values)
        }
        return replace(self, labels={**self.labels, **labels}) if labels else self

    def with_classes(self, target: Any, classes: Iterable[Any]) -> CellOptions:
        """Apply `with_states` to the classes, if `target` is a column name."""
        return self.with_states({target: list(classes)}) if isinstance(target, str) else self

    def __bool__(self) -> bool:
        return bool(self.missing or self.decimal)

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The values of the numerals in `missing`."""
        numbers = []
        for spelling in self.missing:
            text = spelling.replace(",", ".") if self.decimal == "," else spelling
            value = float(text) if _FLOAT.fullmatch(text) else parse_literal(text)
            if type(value) in (int, float):
                numbers.append(float(value))
        return numbers

    def mask_labels(self, labels: FactorizedColumn) -> FactorizedColumn:
        """Return a column in which the missing-value spellings are None."""
        if not self.missing:
            return labels
        markers = {*self.missing, *self.missing_numbers}
        values = [
            None if value in markers and type(value) is not bool else value
            for value in labels.values
        ]
        return labels._replace(values=values)

    def mask_numbers(self, block: Array) -> Array:
        """Return a block of numbers in which the missing-value numbers are NaN."""
        is_missing = np.isin(block, self.missing_numbers)
        return np.where(is_missing, np.nan, block) if is_missing.any() else block


DEFAULT_CELL_OPTIONS = CellOptions()
