"""Delimited text: CSV and TSV.

`dialect` and `layout` are detected from the head of a file, and `parser` applies them to its body.
`chunks` splits a large file at record boundaries.
"""

from bayeskit.io.formats.base import TableFormat
from bayeskit.io.formats.csv.chunks import CSVChunkReader
from bayeskit.io.formats.csv.parser import read_delimited

CSV = TableFormat(
    extensions=("csv", "tsv", "tab"),
    is_binary=False,
    matches=lambda _head: True,
    read=read_delimited,
    open_chunks=CSVChunkReader,
)
