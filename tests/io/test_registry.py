"""A format needs only a `TableFormat` and an entry in the registry."""

import gzip

import polars as pl
import pytest

import bayeskit as bk
from bayeskit.cli import run
from bayeskit.io.formats import registry
from bayeskit.io.formats.base import TableFormat
from bayeskit.io.raw_table import RawTable

TEXT = "COLUMNS\nx 1.5 2.5 ? 4.5\ny a b a b\n"
EXPECTED = {"x": [1.5, 2.5, None, 4.5], "y": ["a", "b", "a", "b"]}


def read_transposed(content, request):
    """Read a format that has one line for each column."""
    _, *lines = map(str.split, content.iter_lines())
    columns = {name: pl.Series(cells) for name, *cells in lines}
    selected = request.select_columns(list(columns))
    return RawTable(
        {name: column for name, column in columns.items() if name in selected},
        lambda row: f"{content.name}, value {row + 1}",
        request.options.decimal,
    )


@pytest.fixture
def path(tmp_path, monkeypatch):
    transposed = TableFormat(
        extensions=("cols",),
        is_binary=False,
        matches=lambda head: head.data[:8] == b"COLUMNS\n",
        read=read_transposed,
    )
    monkeypatch.setattr(registry, "FORMATS", [transposed, *registry.FORMATS])
    path = tmp_path / "table.cols.gz"
    path.write_bytes(gzip.compress(TEXT.encode()))
    return path


def test_reads_registered_format(path):
    assert bk.read_table(path).to_dict(as_series=False) == EXPECTED
    assert bk.read_table(path, columns=["y"]).columns == ["y"]


def test_scans_directory_of_registered_format(path, chunked):
    chunked(10)
    assert pl.concat(bk.scan_table(path.parent)).to_dict(as_series=False) == EXPECTED


def test_command_reads_registered_format(path, tmp_path):
    model_path = tmp_path / "model"
    run(["fit", str(path), "--target", "y", "-o", str(model_path)])
    assert list(bk.load(model_path).classes_) == ["a", "b"]
