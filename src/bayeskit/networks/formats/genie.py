"""The `<genie>` extension of XDSL, which holds a network's metadata."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any
from xml.etree.ElementTree import Element

from bayeskit.networks.formats.builder import NetworkBuilder
from bayeskit.networks.formats.properties import UNNAMED, parse_coordinates
from bayeskit.networks.formats.xml_tree import get_attribute, list_unread
from bayeskit.networks.metadata import STYLE_KEY, NetworkMetadata, NodeMetadata

_DEFAULT_SIZE = (110, 40)
_DEFAULT_STYLE = {
    "interior.color": "ffffff",
    "outline.color": "000000",
    "font.color": "000000",
    "font.name": "Arial",
    "font.size": "8",
}
_TEXT_FIELDS = {"name": "label", "comment": "comment", "caption": "comment"}


def read_extension(root: Element, builder: NetworkBuilder) -> None:
    """Add the metadata under `root` to `builder`, except the defaults of `format_extension`."""
    metadata, identifier = builder.metadata, get_attribute(root, "id", "")
    genie = next(root.iterfind("extensions/genie"), Element("genie"))
    name = _unescape_text(get_attribute(genie, "name", "")) or identifier
    metadata.set_field(None, "name", name)
    metadata.set_field(None, "comment", _unescape_text(genie.findtext("comment", "")))
    if identifier not in ("", name, format_identifier(name)):
        metadata.add_unread("network id")
    for extensions in root.iterfind("extensions"):
        metadata.add_unread(*list_unread(extensions, "genie"))
    metadata.add_unread(*list_unread(genie, "version", "app", "name", "comment", "node", "textbox"))
    nodes = [
        (get_attribute(node, "id", ""), _read_node(node, builder)) for node in genie.iter("node")
    ]
    positions = [fields.get("position") for _, fields in nodes]
    is_default_layout = positions == [*map(_compute_grid_position, range(len(nodes)))]
    for variable, fields in nodes:
        for field, value in fields.items():
            if not (field == "position" and is_default_layout):
                metadata.set_field(variable, field, value)
    metadata.text_boxes += [
        NodeMetadata(**_read_node(box, builder)) for box in genie.iter("textbox")
    ]


def _read_node(node: Element, builder: NetworkBuilder) -> dict[str, Any]:
    """Return the fields of a NodeMetadata, from a `<node>` or a `<textbox>`."""
    fields: dict[str, Any] = {"style": {}}
    for child in node:
        style = {f"{child.tag}.{key}": value for key, value in child.items()}
        if child.tag in _TEXT_FIELDS:
            fields[_TEXT_FIELDS[child.tag]] = _unescape_text(child.text or "")
        elif child.tag == "position" and (box := parse_coordinates(child.text or "", 4)):
            left, top, right, bottom = box
            size = (right - left, bottom - top)
            fields |= {"position": (left, top), "size": None if size == _DEFAULT_SIZE else size}
        elif style and all(map(STYLE_KEY.fullmatch, style)):
            fields["style"] |= {k: v for k, v in style.items() if v != _DEFAULT_STYLE.get(k)}
        else:
            builder.metadata.add_unread(f"node {child.tag}")
    return fields


def format_identifier(name: str) -> str:
    """Return the SMILE identifier for a network's `name`."""
    identifier = re.sub(r"\W", "_", name or UNNAMED)
    return identifier if identifier[0].isalpha() else f"Network_{identifier}"


def format_extension(variables: Sequence[str], metadata: NetworkMetadata) -> Iterator[str]:
    """Yield the lines of `<genie>`. GeNIe requires a position and a style for each variable."""
    yield f'    <genie version="1.0" name="{_escape_text(metadata.name or UNNAMED)}">'
    if metadata.comment:
        yield f"      <comment>{_escape_text(metadata.comment)}</comment>"
    for index, variable in enumerate(variables):
        node = metadata.get_node(variable)
        yield f'      <node id="{variable}">'
        yield f"        <name>{_escape_text(node.label or variable)}</name>"
        yield from _format_style(node, "interior", "outline", "font")
        yield _format_position(node, index)
        if node.comment:
            yield f"        <comment>{_escape_text(node.comment)}</comment>"
        yield from _format_style(node, "barchart")
        yield "      </node>"
    for index, box in enumerate(metadata.text_boxes, len(variables)):
        yield f"      <textbox>\n        <caption>{_escape_text(box.comment)}</caption>"
        yield from _format_style(box, "font")
        yield f"{_format_position(box, index)}\n      </textbox>"
    yield "    </genie>"


def _format_style(node: NodeMetadata, *tags: str) -> Iterator[str]:
    attributes = dict.fromkeys(tags, "")
    for key, value in {**_DEFAULT_STYLE, **node.style}.items():
        tag, name = key.split(".")
        if tag in attributes:
            attributes[tag] += f' {name}="{escape(value)}"'
    return (f"        <{tag}{text} />" for tag, text in attributes.items() if text)


def _format_position(node: NodeMetadata, index: int) -> str:
    left, top = node.position or _compute_grid_position(index)
    width, height = node.size or _DEFAULT_SIZE
    return f"        <position>{left} {top} {left + width} {top + height}</position>"


def _compute_grid_position(index: int) -> tuple[int, int]:
    row, column = divmod(index, 8)
    return 20 + 140 * column, 20 + 80 * row


def _escape_text(text: str) -> str:
    r"""GeNIe writes a line feed as `\n`, so a backslash is doubled where it would be ambiguous."""
    text = re.sub(r"\\(?=[\\n\n])", r"\\\\", text).replace("\n", r"\n")
    return escape(text, quote=False).replace('"', "&quot;")


def _unescape_text(text: str) -> str:
    return re.sub(r"\\[\\n]", lambda match: "\n" if match[0] == r"\n" else "\\", text)
