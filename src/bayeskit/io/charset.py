"""Detection of a text file's encoding, by one chardet call on the bytes that distinguish it."""

import codecs
import mmap
import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, islice

import numpy as np
lazy import chardet

from bayeskit._runtime.exceptions import InputError, emit_warning, format_value

BLOCK_BYTES = 1 << 16

_MAX_CELLS = 2_000
_CELL_DELIMITER = re.compile(rb'[\x00-\x1f,;"]')  # none is a trail byte in a multibyte encoding
# The group matches a four-byte GB18030 character, whose second and fourth bytes are digits.
_DIGITS = re.compile(rb"([\x81-\xfe][0-9][\x81-\xfe][0-9])|[0-9]+")
_CONTROL_BYTES = bytes({*range(32)} - {*b"\t\n\r"})
_ISO_2022_ESCAPE = b"\x1b$"
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Some programs declare ISO-8859-1 whatever code page they write, so it is no evidence.
_XML_DECLARATION = re.compile(rb"(?i)\s*+<\?xml\s(?![^>]*ISO-8859-1\b)[^>]*>")


def detect_encoding(file_name: str, blocks: Iterator[bytes]) -> str:
    """Return the codec name for a file, and warn unless it is a Unicode encoding.

    chardet receives only the distinct non-ASCII cells: ASCII cells are the same in every candidate
    encoding, and would outweigh the others in its language models. For the same reason, cells that
    differ only in their digits, such as amounts in £, count as one. It also receives an XML
    declaration, and follows that unless the cells contradict it.

    Parameters
    ----------
    file_name : str
        The file's name in messages.
    blocks : iterator of bytes
        The file's content from its start, in blocks of `BLOCK_BYTES`.
    """
    sample = head = next(blocks, b"")
    cells = head.splitlines()
    if _has_ascii_delimiters(head):
        cells = [*dict.fromkeys(islice(_iter_non_ascii_cells(chain([head], blocks)), _MAX_CELLS))]
        if not cells:
            return "utf-8"
        shapes = _DIGITS.sub(lambda match: match[1] or b"1", b"\n".join(cells))
        sample = b"\n".join(dict.fromkeys(shapes.split(b"\n")))
    era = chardet.EncodingEra.MODERN_WEB
    if declaration := _XML_DECLARATION.match(head):
        sample, era = declaration[0] + sample, era | chardet.EncodingEra.LEGACY_ISO
    detected = chardet.detect(sample, encoding_era=era, prefer_superset=True)["encoding"]
    if detected is None:
        before, nul, _ = head.partition(b"\0")
        cause = t" (line {before.count(b'\n') + 1} has a NUL byte)" if nul else ""
        raise InputError(
            t"{file_name} is neither text nor of a binary format that can be read{cause}. "
            t"If it is text, name its encoding with encoding= (--encoding)"
        )
    encoding = codecs.lookup(detected).name.removesuffix("-sig")
    if not encoding.startswith("utf"):
        decoded = b", ".join(cells[:5]).decode(encoding, "replace")
        emit_warning(
            t"{file_name}: the encoding was guessed to be {encoding}, which gives "
            t"{format_value(decoded)}. If that text is wrong, pass encoding= (--encoding)"
        )
    return encoding


def validate_encoding(encoding: str) -> str:
    """Return the standard name of a text encoding; raise `InputError` if there is none."""
    try:
        "a".encode(encoding)  # unlike `codecs.lookup`, this rejects codecs such as base64
    except LookupError, ValueError:
        raise InputError(t"there is no text encoding named {format_value(encoding)}") from None
    return codecs.lookup(encoding).name


def is_ascii_text(data: bytes | mmap.mmap) -> bool:
    """Return whether `data` is ASCII without NULs or early ISO 2022 escape sequences."""
    is_ascii = np.frombuffer(data, np.int8).min(initial=1) > 0
    return bool(is_ascii) and data.find(_ISO_2022_ESCAPE, 0, BLOCK_BYTES) < 0


def _has_ascii_delimiters(head: bytes) -> bool:
    """Return whether cells can be split undecoded: not in UTF-16, UTF-32, ISO 2022 or binary."""
    head = head[:BLOCK_BYTES].rstrip(b"\0")
    control_count = len(head) - len(head.translate(None, _CONTROL_BYTES))
    is_binary = control_count > max(1, len(head) // 20)
    return not (is_binary or head.startswith(_WIDE_BOMS) or _ISO_2022_ESCAPE in head)


def _iter_non_ascii_cells(blocks: Iterable[bytes]) -> Iterator[bytes]:
    pending: list[bytes] = []  # the parts of a line that continues in the next block
    for block in chain(blocks, [b"\n"]):
        if end := max(block.rfind(b"\n"), block.rfind(b"\r")) + 1:
            text, pending = b"".join([*pending, block[:end]]), []
            lines = [] if text.isascii() else text.splitlines()
            for line in filterfalse(bytes.isascii, lines):
                yield from filterfalse(bytes.isascii, _CELL_DELIMITER.split(line))
        if len(pending) < 1_024:  # a longer line is rejected when it is parsed
            pending.append(block[end:])
