"""Metadata as the `key = value` properties that BIF, XMLBIF, NET and DSC have."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from bayeskit.io.cells import normalize_label
from bayeskit.networks.metadata import NetworkMetadata, NodeMetadata

UNNAMED = "unknown"
"""The network name in a file that has none, as bnlearn writes it."""

SOURCE_COMMENTS = "source comments"

_COMMENT_KEYS = dict.fromkeys(["comment", "description", "hr_desc"], "comment")
_NETWORK_FIELDS = _COMMENT_KEYS | {"name": "name", "node_size": "size"}
_NODE_FIELDS = _COMMENT_KEYS | dict.fromkeys(["label", "name"], "label")
_NODE_FIELDS |= {"position": "position", "size": "size"}
_PROPERTY = re.compile(r"\s*+([^\s=:]*+)\s*+[=:]?(.*)", re.S)


class MetadataBuilder:
    """Collects the metadata of a file, and the names of the properties that have no field."""

    def __init__(self) -> None:
        self.text_boxes: list[NodeMetadata] = []
        self._fields: defaultdict[str | None, dict[str, Any]] = defaultdict(dict)
        self._unread: dict[str, None] = {}

    def add_unread(self, *names: str) -> None:
        """Record properties whose values are discarded."""
        self._unread |= dict.fromkeys(names)

    def set_field(self, variable: str | None, field: str, value: Any) -> None:
        """Set a field of a variable, or of the network if `variable` is None. The first wins."""
        variable = variable and normalize_label(variable)
        if not value or value == variable or (field, value) == ("name", UNNAMED):
            return
        if self._fields[variable].setdefault(field, value) != value:
            self.add_unread(f"second {field}")

    def add_property(self, variable: str | None, statement: str) -> None:
        """Set the field that a `key = value` statement names, or record the key as unread."""
        key, text = _PROPERTY.findall(statement)[0]
        field = (_NETWORK_FIELDS if variable is None else _NODE_FIELDS).get(key.lower())
        if field in ("position", "size"):
            if pair := parse_coordinates(text, 2):
                self.set_field(variable, field, pair if field == "position" or all(pair) else None)
                return
        elif field:
            self.set_field(variable, field, text.strip())
            return
        if statement.strip():
            self.add_unread(key or "property")

    def build_metadata(self, variables: Collection[str]) -> NetworkMetadata:
        """Return the metadata of a network that has these `variables`."""
        network = dict(self._fields[None])
        defaults = {"size": network.pop("size")} if "size" in network else {}
        nodes = {name: defaults | self._fields.get(name, {}) for name in variables}
        return NetworkMetadata(
            **network,
            variables={name: NodeMetadata(**fields) for name, fields in nodes.items() if fields},
            text_boxes=tuple(self.text_boxes),
            unread=tuple(self._unread),
        )


def parse_coordinates(text: str, count: int) -> tuple[int, ...] | None:
    """Return the `count` numbers in `text`, rounded to pixels, or None if it is anything else."""
    try:
        numbers = tuple(round(float(word)) for word in re.findall(r"[^\s(),]+", text))
    except ValueError, OverflowError:
        return None
    return numbers if len(numbers) == count else None


def format_properties(node: NodeMetadata, format_text: Callable[[str], str]) -> Iterator[str]:
    """Yield the properties of BIF and XMLBIF, with `format_text` applied to each text value."""
    for key in ("label", "comment", "position", "size"):
        if value := getattr(node, key):
            yield f"{key} = {format_text(value) if isinstance(value, str) else value}"


def quote_text(text: str) -> str:
    """Return `text` as a one-line string literal of BIF, NET and DSC."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


def find_common_size(metadata: NetworkMetadata) -> tuple[int, int] | None:
    """Return the size of the variables that have one, if they all have the same."""
    sizes = {node.size for node in metadata.variables.values()} - {None}
    return sizes.pop() if len(sizes) == 1 else None
