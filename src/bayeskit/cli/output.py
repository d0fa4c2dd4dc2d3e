"""Printing: results go to stdout, and notices and errors to stderr, one line each."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

lazy import numpy as np

from bayeskit._runtime.exceptions import BayeskitWarning
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.text_table import escape_control_characters


def print_message(message: Message) -> None:
    """Print `message` to stdout as one line, in the current language."""
    print(escape_control_characters(localize_text(message)))


def print_bytes(blocks: Iterable[bytes]) -> None:
    """Write UTF-8 to stdout, whatever the locale. On a terminal, control characters are escaped."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(blocks)
        return
    for block in blocks:
        print("\n".join(map(escape_control_characters, block.decode().split("\n"))), end="")


def print_diagnostic(severity: Literal["error", "notice"], text: str) -> None:
    """Print `severity: text` to stderr as one line."""
    line = t"error: {text}" if severity == "error" else t"notice: {text}"
    print(escape_control_characters(localize_text(line)), file=sys.stderr)


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each distinct warning inside the block once, however often a file is read."""
    print_once = cache(lambda text: print_diagnostic("notice", text))
    with warnings.catch_warnings(action="always", category=BayeskitWarning):
        warnings.showwarning = lambda message, *_, **__: print_once(str(message))
        yield


def print_json(results: Any) -> None:
    """Print strict JSON, in which a non-finite number is null. `bytes` are already encoded."""
    if isinstance(results, bytes):
        print_bytes([results, b"\n"])
    else:
        print(json.dumps(_to_json_value(results), allow_nan=False))


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return _to_json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def truncate_text(value: object, width: int = 30) -> str:
    """Return `str(value)`, truncated with an ellipsis to at most `width` characters."""
    text = str(value)
    return text if len(text) <= width else text[: width - 3] + "..."
