"""XDSL's `noisymax` nodes.

The states of such a node run from the greatest to the least. Its parameters are an effect for each
state of each parent, then the leak. A parent's states come in the order of its strengths, and the
last of them has no effect.

If a variable's states have another order, a property of its node records that for the reader.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bayeskit._runtime.array_types import FloatArray, compute_offsets
from bayeskit._runtime.exceptions import format_value
from bayeskit.distributions.noisy_max import NoisyMax
from bayeskit.distributions.noisy_or import NoisyOr
from bayeskit.io.cells import normalize_label
from bayeskit.networks.formats.builder import Entries, Family
from bayeskit.networks.formats.nodes import FormattedNode
from bayeskit.networks.formats.xml_tree import parse_child_numbers
from bayeskit.networks.rounding import MAX_SUM_ERROR, find_unexplained_rows

ORDER_PROPERTY = "state_order"


class StateOrders:
    """The file's order of the states of each variable whose `ORDER_PROPERTY` gives another."""

    def __init__(self) -> None:
        self._file_states: dict[str, list[str]] = {}

    def restore_order(self, node: Element, name: str, states: list[str]) -> list[str]:
        """Return `states` in the order of the property."""
        for element in node.findall("property"):
            order = (element.text or "").split()
            if element.get("id") == ORDER_PROPERTY and sorted(order) == sorted(states):
                self._file_states[normalize_label(name)] = states
                return order
        return states

    def has_order(self, name: str) -> bool:
        """Return whether the property of the variable `name` was read."""
        return normalize_label(name) in self._file_states

    def get_file_family(self, parents: list[str], family: Family) -> Family:
        """Return `family` with the states in the order of the file's numbers."""
        names = [*map(normalize_label, parents), family.name]
        return family._replace(
            states=[*map(self._file_states.get, names, family.states, strict=True)]
        )

    def read_table(
        self, read_entries: Callable[[Family], Entries], parents: list[str], family: Family
    ) -> Any:
        """Call `read_entries`, and convert its result to the restored order of the parents."""
        if not self._file_states:
            return read_entries(family)
        file_family = self.get_file_family(parents, family)
        return permute_table(read_entries(file_family), file_family.states, family.states)


def permute_table(values: Any, source: Sequence[list[str]], target: Sequence[list[str]]) -> Any:
    """Reorder the leading axes of a flat table from the states `source` to the states `target`."""
    if source == target:
        return values
    indices = [[*map(old.index, new)] for old, new in zip(source, target, strict=True)]
    table = np.reshape(values, (*map(len, source), -1))
    return table[np.ix_(*indices)].ravel().tolist()


def read_noisy_max(
    node: Element, parents: list[str], orders: StateOrders, family: Family
) -> NoisyOr | NoisyMax:
    """Return the distribution of `node`, as a `NoisyOr` if its whole family is binary."""
    *parent_states, states = orders.get_file_family(parents, family).states
    offsets = compute_offsets(family.shape[:-1]).tolist()
    strengths = parse_child_numbers(node, "strengths") if parents else []
    family.check_length(strengths, offsets[-1], "strength")
    effects = _read_effects(node, family, offsets[-1] + 1)
    rows: list[Any] = [dict(zip(states, row, strict=True)) for row in effects.tolist()]
    has_effect = effects[:, :-1].any(axis=1).tolist()
    links: dict[str, Any] = {}
    for parent, labels, (start, end) in zip(parents, parent_states, pairwise(offsets), strict=True):
        order = strengths[start:end]
        if sorted(order) != [*range(end - start)] or effects[end - 1, -1] < 1 - MAX_SUM_ERROR:
            cause = t"needs strengths that order each parent's states, with the inactive state last"
            raise family.build_error(cause)
        links[parent] = {labels[int(index)]: rows[row] for row, index in enumerate(order, start)}
        if not has_effect[end - 1]:
            links[parent].popitem()
    if set(family.shape) != {2} or any(len(link) != 1 for link in links.values()):
        return NoisyMax(links, rows[-1], states[::-1])
    active = {parent: label for parent, link in links.items() for label in link}
    probabilities = {parent: links[parent][label][states[0]] for parent, label in active.items()}
    return NoisyOr(probabilities, rows[-1][states[0]], active | {family.name: states[0]})


def format_noisy_max(node: FormattedNode, parent_states: Sequence[list[str]]) -> Iterator[str]:
    """Yield the strengths and parameters of `node`, given the file's `parent_states`."""
    width, rows = len(node.states), node.format_rows()
    strengths: list[int] = []
    ordered_rows: list[str] = []
    inactive_row = " ".join(["0.0"] * (width - 1) + ["1.0"])
    for labels, file_labels in zip(node.parents.values(), parent_states, strict=True):
        link = dict(zip(labels, rows, strict=False))
        order = sorted(file_labels, key=lambda label: link[label] == inactive_row)
        strengths += map(file_labels.index, order)
        ordered_rows += map(link.__getitem__, order)
    yield f"      <strengths>{' '.join(map(str, strengths))}</strengths>"
    yield f"      <parameters>{' '.join([*ordered_rows, *rows])}</parameters>"


def _read_effects(node: Element, family: Family, row_count: int) -> FloatArray:
    width, parameters = family.shape[-1], parse_child_numbers(node, "parameters")
    family.check_length(parameters, row_count * width, "parameter")
    effects = np.reshape(parameters, (row_count, width))
    with np.errstate(all="ignore"):
        sums = effects.sum(axis=1, keepdims=True)
    if not (effects.min() >= 0 and np.abs(sums - 1).max() <= MAX_SUM_ERROR):
        raise family.build_error("has parameters that are not distributions")
    widths = np.full(row_count, width)
    for row in find_unexplained_rows(effects.ravel(), widths.cumsum() - width, widths)[:1]:
        family.report_rescaling(
            t"row {row + 1} of the parameters of {format_value(family.name)} sums to "
            t"{sums[row, 0]:.7g}, not to 1, and rounding does not explain the difference"
        )
    return np.minimum(effects / np.where(abs(sums - 1) > 1e-14, sums, 1), 1)
