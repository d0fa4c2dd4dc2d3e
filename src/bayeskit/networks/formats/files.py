"""Reading and writing of a network file in any registered format, plain or gzipped."""

import gzip
import io
import math
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import IO

from bayeskit._runtime.exceptions import (
    InputError,
    TooLarge,
    emit_warning,
    format_count,
    format_list,
    format_value,
)
from bayeskit._runtime.memory import check_memory_limit, get_memory_limit
from bayeskit._runtime.messages import localize_text
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.io.atomic_write import write_atomically
from bayeskit.io.file_content import (
    GZIP_MAGIC,
    FileContent,
    get_file_name,
    read_remaining,
    transcode_to_utf8,
    wrap_read_errors,
)
from bayeskit.io.labels import Label
from bayeskit.networks.formats.builder import NetworkBuilder, ParseError
from bayeskit.networks.formats.network_format import NetworkFormat
from bayeskit.networks.formats.nodes import FormattedNode, format_nodes
from bayeskit.networks.formats.omissions import (
    list_unsupported,
    remove_control_characters,
    warn_of_omissions,
)
from bayeskit.networks.formats.registry import (
    FORMATS,
    detect_format,
    find_format_by_extension,
)
from bayeskit.networks.metadata import NetworkMetadata

_MEMORY_PER_FILE_BYTE = 40
_MEMORY_PER_DELIMITER = 200  # for each byte that may open an element, a row or a string
_MEMORY_PER_WRITTEN_NUMBER = 200
_MEMORY_ADVICE = t"Store a network of this size with bayeskit.save"
_MAX_EXPANDED_CELLS = 1_000_000  # in the table of one noisy variable
_LINES_PER_WRITE = 1 << 16
_NON_ASCII_PUNCTUATION = re.compile("[，、；（）［］｛｝｜＝“”]")
_QUOTED_TEXT = re.compile(r'"[^"]*+"|>[^<>]*+<|//.*')  # a string, XML text or a comment


def read_network_file(
    source: str | os.PathLike[str] | IO[bytes], encoding: str | None = None
) -> tuple[IndexedNetwork | HybridNetwork, NetworkMetadata]:
    """Return the network in a path or a binary file, and its metadata."""
    builder = NetworkBuilder()
    network = parse_file(source, encoding, builder, builder.build_network)
    return network, builder.metadata.build_metadata(network.names)


def parse_file[T](
    source: str | os.PathLike[str] | IO[bytes],
    encoding: str | None,
    builder: NetworkBuilder,
    build_model: Callable[[], T],
) -> T:
    """Parse into `builder`, then call `build_model`. Errors and warnings name the file and line."""
    content = _read_content(source)
    if content.data[:4] == b"PK\x03\x04":
        raise InputError(t"{content.name} is a zip file. If it is a saved model, use bayeskit.load")
    content = transcode_to_utf8(content, encoding)
    text = str(content.data, "utf-8").replace("\r\n", "\n").replace("\r", "\n")
    text = unicodedata.normalize("NFC", text)  # as a network's names are
    try:
        detect_format(text, content.name).parse(text, builder)
        model = build_model()
    except ParseError as error:
        line = 1 if error.location is None else builder.find_line(error.location)
        hint = _describe_non_ascii_punctuation(text, line)
        raise error.error_type(f"{content.format_location(line)}: {error.cause}{hint}") from None
    for location, message in builder.warnings:
        emit_warning(t"{content.format_location(builder.find_line(location))}: {message}")
    return model


def _describe_non_ascii_punctuation(text: str, line: int) -> str:
    """Return a hint if `line`, or the one before it, has an unquoted mark such as ； for ;."""
    lines = [*enumerate(text.split("\n", line)[:line], 1)][-2:]
    for line_number, content in reversed(lines):
        if mark := _NON_ASCII_PUNCTUATION.search(_QUOTED_TEXT.sub("", content)):
            return localize_text(
                t". Line {line_number} has {format_value(mark[0])}; the punctuation of a network "
                t"file must be ASCII"
            )
    return ""


def write_network_file(
    model: IndexedNetwork | HybridNetwork, metadata: NetworkMetadata, path: str | os.PathLike[str]
) -> None:
    """Write `model` in the format that the extension names, gzipped if that ends in .gz."""
    network, name = model.discrete, os.fspath(path)
    states = {
        variable: () if v in model.gaussians else network.states[v].values
        for v, variable in enumerate(network.names)
    }
    entry_count = len(network.entries) + sum(
        math.prod(network.sizes[[*model.parents[v]]].tolist()) * (2 + len(gaussian.coefficients))
        for v, gaussian in model.gaussians.items()
    )
    file_format = select_output_format(
        name, states, entry_count, has_continuous=bool(model.gaussians)
    )
    nodes = format_nodes(expand_unsupported(network, file_format, name))
    if isinstance(model, HybridNetwork) and file_format.format_gaussian:
        for v in model.families:
            parents = {nodes[u].name: nodes[u].states for u in model.parents[v]}
            numbers = file_format.format_gaussian(model, v)
            nodes[v] = FormattedNode(nodes[v].name, [], parents, numbers, "continuous")
    write_nodes(nodes, metadata, file_format, path)


def expand_unsupported(
    network: IndexedNetwork, file_format: NetworkFormat, path: str
) -> IndexedNetwork:
    """Replace the distributions that `file_format` cannot hold by tables, if those are small."""
    supported = [v for v in network.distributions if _has_inactive_states(network, v)]
    expanded = network.distributions.keys() - (supported if file_format.supports_noisy_max else ())
    if not expanded:
        return network
    cell_counts = {v: network.count_table_cells(v) for v in sorted(expanded)}
    if large := [v for v, count in cell_counts.items() if count > _MAX_EXPANDED_CELLS]:
        states = {name: network.states[v].values for v, name in enumerate(network.names)}
        usable = [
            localize_text(t"{other.extensions[0]} or ")
            for other in FORMATS
            if other.supports_noisy_max and {*large} <= {*supported}
            if not other.find_invalid_name(states)
        ]
        raise TooLarge(
            t"cannot write {path}: {file_format.name} needs the full table of "
            t"{format_value(network.names[large[0]])}, which has "
            t"{format_count(len(network.parents[large[0]]), 'parent')} and over "
            t"{_MAX_EXPANDED_CELLS:,} cells. Use {''.join(usable)}bayeskit.save"
        )
    byte_count = _MEMORY_PER_WRITTEN_NUMBER * sum(cell_counts.values())
    check_memory_limit(t"writing {path}", byte_count, _MEMORY_ADVICE)
    names = format_list([network.names[v] for v in cell_counts])
    emit_warning(t"the {file_format.name} file has full tables in place of the links of {names}")
    return network.expand_tables(expanded)


def write_nodes(
    nodes: list[FormattedNode],
    metadata: NetworkMetadata,
    file_format: NetworkFormat,
    path: str | os.PathLike[str],
) -> None:
    """Write `nodes` atomically, and warn of the metadata that `file_format` omits."""
    sanitized = remove_control_characters(metadata)
    is_gzipped = os.fspath(path).lower().endswith(".gz")
    with (
        write_atomically(path) as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzipped else nullcontext(file) as stream,
    ):
        lines = file_format.format_lines(nodes, sanitized)
        while block := [*islice(lines, _LINES_PER_WRITE)]:
            stream.write("\n".join([*block, ""]).encode())
    unsupported = list_unsupported(sanitized, file_format.supported_metadata)
    if sanitized != metadata:
        unsupported.append(localize_text("control characters in metadata"))
    warn_of_omissions(file_format.name, unsupported, sanitized.unread)


def select_output_format(
    path: str,
    states: Mapping[str, Sequence[Label]],
    entry_count: int = 0,
    formats: Sequence[NetworkFormat] = FORMATS,
    *,
    has_continuous: bool = False,
) -> NetworkFormat:
    """Return the format that `path` names, after checking that a network can be written in it.

    Parameters
    ----------
    path : str
        The output file, which is not opened.
    states : mapping
        Each variable's states, whose names the format must be able to hold.
    entry_count : int
        The number of probabilities, whose text must fit in memory.
    formats : sequence of NetworkFormat
        Those that can hold this type of model.
    has_continuous : bool
        Whether the network has a continuous variable.
    """
    file_format = find_format_by_extension(path)
    if has_continuous:
        formats = [other for other in formats if other.format_gaussian]
        if file_format and file_format not in formats:
            usable = [
                localize_text(t"{other.extensions[0]} or ")
                for other in formats
                if not other.find_invalid_name(states)
            ]
            raise InputError(
                t"cannot write {path}: {file_format.name} cannot hold continuous variables. "
                t"Use {''.join(usable)}bayeskit.save"
            )
    if file_format is None or file_format not in formats:
        extensions = ", ".join(extension for other in formats for extension in other.extensions)
        raise InputError(
            t"cannot write {path}: the extension must be one of {extensions}. "
            t"bayeskit.save writes a saved model"
        )
    check_memory_limit(t"writing {path}", _MEMORY_PER_WRITTEN_NUMBER * entry_count, _MEMORY_ADVICE)
    if invalid := file_format.find_invalid_name(states):
        usable = [other.extensions[0] for other in formats if not other.find_invalid_name(states)]
        advice = (
            t"Use {localize_text(' or ').join(usable)}"
            if usable
            else t"Rename it, or use bayeskit.save"
        )
        raise InputError(t"cannot write {path}: {file_format.name} cannot hold {invalid}. {advice}")
    return file_format


def _has_inactive_states(network: IndexedNetwork, variable: int) -> bool:
    """Whether each parent of a noisy `variable` has a state without effect, as files require."""
    effects = network.get_noisy_family(variable).effects
    return all(not effect[:, 1:].any(axis=1).all() for effect in effects)


def _read_content(source: str | os.PathLike[str] | IO[bytes]) -> FileContent:
    """Return a file's decompressed bytes. No more is read than could be parsed in memory."""
    name = get_file_name(source)
    job = t"reading more than {get_memory_limit() / _MEMORY_PER_FILE_BYTE / 1e6:,g} MB of {name}"

    def check_size(byte_count: int) -> None:
        check_memory_limit(job, byte_count * _MEMORY_PER_FILE_BYTE, _MEMORY_ADVICE)

    with wrap_read_errors(name):
        if isinstance(source, str | os.PathLike):
            with Path(source).expanduser().open("rb") as file:
                data = read_remaining(file, check_size)
        else:
            data = read_remaining(source, check_size)
        if data[:2] == GZIP_MAGIC:
            data = read_remaining(gzip.GzipFile(fileobj=io.BytesIO(data)), check_size)
    delimiter_count = sum(map(data.count, b'<("'))
    size = _MEMORY_PER_FILE_BYTE * len(data) + _MEMORY_PER_DELIMITER * delimiter_count
    check_memory_limit(t"reading {name}", size, _MEMORY_ADVICE)
    return FileContent(name, data, data)
