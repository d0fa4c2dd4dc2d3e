"""XML as a tree of elements. No entity is expanded and nothing is fetched.

The case of tags and of the names of attributes is ignored, since programs differ.
"""

import re
from functools import partial
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bayeskit._runtime.exceptions import format_value
from bayeskit.networks.formats.builder import NetworkBuilder, ParseError, parse_numbers
from bayeskit.networks.formats.properties import SOURCE_COMMENTS

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def parse_xml(text: str, tag: str, builder: NetworkBuilder) -> Element:
    """Return the root, which must have `tag`, and make elements the locations of `builder`."""
    # The text is decoded already, and XMLBIF 0.2 has a declaration that is not XML.
    if declaration := re.match(r"(?i)(\s*+)<\?xml(?=\s)", text):
        text = f"{declaration[1]}<?declaration{text[declaration.end() :]}"
    parser, tree = expat.ParserCreate(), TreeBuilder()

    def reject_entity(name: str, *_: object) -> None:
        cause = t"the XML entity {format_value(name)} is not allowed"
        raise ParseError(parser.CurrentLineNumber, cause)

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.CommentHandler = lambda _: builder.metadata.add_unread(SOURCE_COMMENTS)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ParseError(error.lineno, t"invalid XML: {expat.ErrorString(error.code)}") from None
    root = tree.close()
    for element in root.iter():
        element.tag = element.tag.lower()
    builder.find_line = partial(_find_line, text, root)
    if root.tag != tag:
        raise ParseError(root, t"expected <{tag}>, not <{root.tag[:60]}>")
    return root


def get_text(element: Element) -> str:
    """Return the stripped text of `element`, which must have no children."""
    if len(element):
        raise ParseError(element, t"<{element.tag}> holds <{element[0].tag}> in place of text")
    return (element.text or "").strip()


def get_child_texts(element: Element, tag: str) -> list[str]:
    """Return the text of each child of `element` that has `tag`."""
    return [*map(get_text, element.findall(tag))]


def parse_child_numbers(element: Element, tag: str) -> list[float]:
    """Return the numbers in the only child of `element` that has `tag`."""
    child = get_only_child(element, tag)
    return parse_numbers(get_text(child).split(), child)


def get_only_child(element: Element, tag: str) -> Element:
    """Return the child of `element` that has `tag`, of which there must be exactly one."""
    children = element.findall(tag)
    if len(children) != 1:
        raise ParseError(element, t"<{element.tag}> needs one <{tag}>, and has {len(children)}")
    return children[0]


def get_attribute(element: Element, name: str, default: str | None = None) -> str:
    """Return the attribute `name`, in any case. Without a `default` it is required."""
    for key, value in element.items():
        if key.lower() == name:
            return value
    if default is None:
        raise ParseError(element, t"<{element.tag}> has no {name}")
    return default


def list_unread(element: Element, *known: str) -> list[str]:
    """Return the names of the attributes and children of `element` that are not `known`."""
    names = [*map(str.lower, element.keys()), *(child.tag for child in element)]
    return [f"{element.tag} {name}" for name in names if name not in known]


def _find_line(text: str, root: Element, element: Element) -> int:
    parser, lines = expat.ParserCreate(), []
    parser.specified_attributes = True
    parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
    parser.Parse(text, True)
    return lines[[*root.iter()].index(element)]
