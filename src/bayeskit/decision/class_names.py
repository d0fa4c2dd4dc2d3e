"""Lookup of a class that a user named in a loss or a prior."""

import re
from typing import Any

from bayeskit._runtime.exceptions import InputError, format_list, format_suggestion, format_value
from bayeskit._runtime.messages import Message, localize_text
from bayeskit.io.labels import Label, to_label
from bayeskit.io.states import StateIndex


def get_class_index(name: Any, classes: StateIndex, subject: Message) -> int:
    """Return the index of the class `name`. `subject` describes its source in the error."""
    label = to_label(name)
    index = None if label is None else classes.find_with_case_fallback(label)
    if index is None:
        raise InputError(
            t"{localize_text(subject)} names the class {format_value(name)}, but the classes are "
            t"{format_list(classes.values)}{format_suggestion(name, classes.values)}"
        )
    return index


def mentions_class(text: str, label: Label) -> bool:
    """Return whether `text` has the class `label` as a whole word, in any case: "prob_good"."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(str(label))}(?![^\W_])", text, re.IGNORECASE))
