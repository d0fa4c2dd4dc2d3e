"""The catalogue of messages is compiled, complete, and consistent with the source."""

import ast
import gettext
from string import Formatter

import pytest

message_catalog = pytest.importorskip("scripts.message_catalog")


@pytest.fixture(scope="module")
def trees():
    return message_catalog.parse_package()


@pytest.fixture(scope="module")
def translations():
    catalog = message_catalog.read_catalog()
    return {(message.id, message.context): message.string for message in catalog if message.id}


def list_field_indices(template):
    names = [name for _, name, _, _ in Formatter().parse(template) if name is not None]
    assert all(names) or not any(names), template
    return {int(name or index) for index, name in enumerate(names)}


@pytest.mark.slow
@pytest.mark.slow
def test_catalog_has_exactly_the_source_messages(trees, translations):
    messages = message_catalog.extract_messages(trees)
    expected = {(message.id, message.context) for message in messages if message.id}
    actual = {key for key, text in translations.items() if text}
    assert actual == expected, "run python scripts/message_catalog.py"


def test_translations_have_the_same_fields(translations):
    for (message_id, _), text in translations.items():
        assert list_field_indices(text) == list_field_indices(message_id), message_id


def test_compiled_catalog_is_current(translations):
    with message_catalog.CATALOG_PATH.with_suffix(".mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    for (message_id, context), text in translations.items():
        actual = compiled.pgettext(context, message_id) if context else compiled.gettext(message_id)
        assert actual == text


@pytest.mark.slow
def test_no_message_is_formatted_before_translation(trees):
    parameters = message_catalog.find_text_parameters(trees)
    offenders = [
        f"{path}:{node.lineno}"
        for path, tree in trees.items()
        for node, *_ in message_catalog.iter_text_arguments(tree, parameters)
        if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "op", None), ast.Add)
    ]
    assert offenders == []
