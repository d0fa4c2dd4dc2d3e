"""Probabilities that carry the names of their states."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.text_table import align_columns
from bayeskit.io.labels import to_label
from bayeskit.io.states import StateIndex


class Distribution(Mapping[Any, Any]):
    """A read-only mapping from state to probability, which prints as a table.

    A joint distribution has a tuple of names, and tuples of states as its keys.
    """

    __slots__ = ("_errors", "_probabilities", "_states", "name")

    def __init__(
        self,
        name: Any,
        states: StateIndex,
        probabilities: Sequence[Any],
        standard_errors: Sequence[float] | None = None,
    ) -> None:
        self.name = name
        self._states = states
        self._probabilities = probabilities
        self._errors = standard_errors

    def __getitem__(self, state: Any) -> Any:
        label: Any = state if isinstance(state, tuple) else to_label(state)
        index = None if label is None else self._states.find_index(label)
        if index is None:
            raise KeyError(state)
        return self._probabilities[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._states.values)

    def __len__(self) -> int:
        return len(self._probabilities)

    @property
    def mode(self) -> Any:
        """The most probable state; the first of those that tie."""
        return self._states.values[max(range(len(self)), key=self._probabilities.__getitem__)]

    @property
    def standard_errors(self) -> dict[Any, float] | None:
        """By state, if the probabilities were estimated by sampling."""
        return None if self._errors is None else dict(zip(self, self._errors, strict=True))

    def __repr__(self) -> str:
        names = self.name if isinstance(self.name, tuple) else (self.name,)
        rows = [[*names, localize_text("probability")]]
        for state, probability in zip(self, self._probabilities, strict=True):
            labels = state if isinstance(self.name, tuple) else (state,)
            rows.append([*labels, _format_probability(probability)])
        if self._errors is not None:
            errors = ["±", *(f"{error:.4f}" for error in self._errors)]
            rows = [[*row, error] for row, error in zip(rows, errors, strict=True)]
        return align_columns(rows, left_count=len(names))


def _format_probability(probability: Any) -> Any:
    if not isinstance(probability, float):
        return probability
    return f"{probability:.2e}" if 0 < probability < 1e-4 else f"{probability:.6f}"
