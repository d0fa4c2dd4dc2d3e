"""The sources of stop words: a built-in list, a collection or a file."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from bayeskit._runtime.exceptions import InputError, format_value
lazy from bayeskit.io.file_content import load_content, transcode_to_utf8

_SEPARATORS = frozenset(',;|"\t，；、')
_MAX_PHRASE_WORDS = 10
_SNOWBALL_COMMENT = re.compile(r"([^|]*\s)?\|\s[^|]*")
_EXPECTED = t'stop_words (--stop-words) must be "english", a list of words or a text file'


def resolve_stop_words(source: Any) -> tuple[str, ...]:
    """Return the distinct stop words of `source`, sorted, with single spaces inside a phrase."""
    if isinstance(source, str | os.PathLike):
        words = list(ENGLISH_STOP_WORDS) if source == "english" else _read_lines(source)
    else:
        words = list(source) if np.iterable(source) else [source]
    if invalid := [word for word in words if not isinstance(word, str)]:
        raise InputError(t"{_EXPECTED}, but {invalid[0]!r} is not a string")
    return tuple(sorted({" ".join(word.split()) for word in words} - {""}))


def _read_lines(path: str | os.PathLike[str]) -> list[str]:
    if not Path(path).expanduser().exists():
        raise InputError(t"{_EXPECTED}, and there is no file {format_value(str(path))}")
    text = transcode_to_utf8(load_content(path), None).data[:].decode()
    lines = [line for line in map(_strip_comment, text.splitlines()) if line]
    word_lists = [line for line in lines if _is_word_list(line)]
    if 2 * len(word_lists) > len(lines):
        raise InputError(
            t"{path} must have one stop word or phrase on each line, without separators, "
            t"not {format_value(word_lists[0])}"
        )
    return lines


def _strip_comment(line: str) -> str:
    """Return `line` stripped, and without a comment as in Snowball's lists: "me | object"."""
    match = _SNOWBALL_COMMENT.fullmatch(line.strip())
    return (match[1] or "" if match else line).strip()


def _is_word_list(line: str) -> bool:
    """Return whether `line` has a word and a separator, as in CSV or JSON, or is no phrase."""
    has_separator = any(map(str.isalnum, line)) and not _SEPARATORS.isdisjoint(line)
    return has_separator or len(line.split()) > _MAX_PHRASE_WORDS
