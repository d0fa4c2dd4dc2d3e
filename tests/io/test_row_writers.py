import json

import polars as pl
import pytest

import bayeskit as bk
from bayeskit.io.row_writers import detect_row_format, encode_rows, write_rows


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.json", "out.jsonl", "out.parquet"])
def test_batches_round_trip(tmp_path, name):
    batches = [[("x", pl.Series([1, 2]))], [("x", pl.Series([3]))]]
    write_rows(batches, str(tmp_path / name), detect_row_format(name))
    assert bk.read_table(tmp_path / name)["x"].to_list() == [1, 2, 3]


def test_json_skips_empty_batches():
    batches = [[("x", pl.Series(cells, dtype=pl.Int64))] for cells in ([], [1], [], [2])]
    assert json.loads(b"".join(encode_rows(batches, "json"))) == [{"x": 1}, {"x": 2}]


def test_csv_escapes_formulas_and_renames_kept_column():
    columns = [("=x", pl.Series(["@a"])), ("=x", pl.Series(["-1.5"]))]
    assert b"".join(encode_rows([columns], "csv", kept_count=1)) == b"'=x_2,'=x\n'@a,-1.5\n"


@pytest.mark.parametrize("row_format", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_writes_enums_like_strings(row_format):
    batches = [["a,b", "", None, 'q"'], ["=1", "-2", "plain"]]

    def encode_batches(get_dtype):
        columns = ([("x", pl.Series(cells, dtype=get_dtype(cells)))] for cells in batches)
        return b"".join(encode_rows(columns, row_format))

    enums = encode_batches(lambda cells: pl.Enum([cell for cell in cells if cell is not None]))
    assert enums == encode_batches(lambda _: pl.String)
