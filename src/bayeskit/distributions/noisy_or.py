"""`NoisyOr`: a binary variable that any one of several independent causes can make active."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
lazy from difflib import get_close_matches

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit._runtime.messages import localize_text
from bayeskit.distributions.noisy import (
    FamilyStates,
    NoisyDistribution,
    validate_probability,
    validate_variable_dict,
)
from bayeskit.io.labels import to_label

_MISSPELLING_SIMILARITY = 0.7
_DEFAULT_ACTIVE_STATES = frozenset(["yes", "true", "present", "positive", "1", "是", "有"])


@dataclass(frozen=True)
class NoisyOr(NoisyDistribution):
    """P(inactive | parents) = (1 − leak) · Π (1 − link), over the active parents (Pearl, 1988).

    Pass it to `Network` in place of the table of a variable with two states.

    Parameters
    ----------
    links : dict
        For each parent, the probability that it makes the variable active when it is active.
    leak : float
        The probability that the variable is active when no parent is.
    active_state : state or dict, optional
        The active state of the variable and of all its parents, or a dict of them by name. For
        any that it omits, this is the state named yes, true, present, positive, 1, 是 or 有.

    Examples
    --------
    >>> fever = NoisyOr({"flu": 0.8, "cold": 0.4}, leak=0.01)
    >>> fever.links["flu"]
    0.8
    """

    links: Mapping[str, float]
    leak: float = 0.0
    active_state: Any = None

    def __post_init__(self) -> None:
        links = {
            name: validate_probability(link, f"links[{format_value(name)}]")
            for name, link in validate_variable_dict(self.links, "links").items()
        }
        active_state: Any = self.active_state
        if isinstance(active_state, Mapping):
            by_name = validate_variable_dict(active_state, "active_state")
            active_state = frozendict({name: to_label(state) for name, state in by_name.items()})
        else:
            active_state = to_label(active_state)
        object.__setattr__(self, "links", frozendict(links))
        object.__setattr__(self, "leak", validate_probability(self.leak, "leak"))
        object.__setattr__(self, "active_state", active_state)

    def find_levels(self, family: FamilyStates) -> IntArray:
        """Return the index of the variable's inactive state, and that of its active state."""
        if (state_count := len(family.states[-1].values)) != 2:
            raise InputError(t"the variable needs 2 states, not {state_count}. Use NoisyMax")
        active_index = self._find_active_state(family, -1)
        return np.array([1 - active_index, active_index])

    def find_active_rows(self, family: FamilyStates) -> BoolArray:
        """Return whether each row of the effects is the leak's or that of an active state."""
        *offsets, leak_row = family.row_offsets
        is_active = np.zeros(leak_row + 1, bool)
        rows = [start + self._find_active_state(family, axis) for axis, start in enumerate(offsets)]
        is_active[[*rows, leak_row]] = True
        return is_active

    def build_effects(self, family: FamilyStates) -> FloatArray:
        """Return the effects, or raise `InputError` if the parameters do not match `family`."""
        family.check_parent_names(self.links)
        levels, is_active = self.find_levels(family), self.find_active_rows(family)
        probabilities = np.zeros(len(is_active))
        probabilities[is_active] = [*map(self.links.__getitem__, family.names[:-1]), self.leak]
        return np.column_stack([1 - probabilities, probabilities])[:, levels]

    def replace_effects(self, family: FamilyStates, effects: FloatArray) -> Self:
        """Return a copy whose links and leak are read from `effects`."""
        *links, leak = effects[self.find_active_rows(family), self.find_levels(family)[1]].tolist()
        return replace(self, links=dict(zip(family.names[:-1], links, strict=True)), leak=leak)

    def _find_active_state(self, family: FamilyStates, axis: int) -> int:
        name, labels, state = family.names[axis], family.states[axis].values, self.active_state
        hint = ""
        if isinstance(state, Mapping):
            others = () if name in state else sorted(state.keys() - family.names)
            if others and (similar := get_close_matches(name, others, 1, _MISSPELLING_SIMILARITY)):
                hint = localize_text(t". It has {format_value(similar[0])} instead")
            state = state.get(name)
        if state is not None:
            return family.find_state(axis, state, "active_state")
        matches = [
            index
            for index, label in enumerate(labels)
            if str(label).casefold() in _DEFAULT_ACTIVE_STATES
        ]
        if len(matches) != 1 or len(labels) > 2 or hint:
            raise InputError(
                t"active_state must name the active state of {format_value(name)}, "
                t"one of {format_list(labels)}{hint}"
            )
        return matches[0]
