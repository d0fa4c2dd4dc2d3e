"""`scan_table` against `read_table`, with chunks so small that every boundary is tried."""

import gzip
import io
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayeskit as bk


def capture_result(read):
    """Return the names, types, rows and warnings of `read()`, or its error message."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            frame = read()
        except bk.InputError as error:
            return str(error)
    return frame.columns, frame.dtypes, frame.rows(), sorted(str(w.message) for w in caught)


@pytest.fixture
def assert_scan_matches_read(tmp_path, chunked):
    def compare_readers(data, sizes=(40, 150), name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        expected = capture_result(lambda: bk.read_table(path, **options))
        for size in sizes:
            chunked(size)
            assert capture_result(lambda: pl.concat(bk.scan_table(path, **options))) == expected
        return expected

    return compare_readers


def build_csv(*runs, separator=","):
    """Return CSV text whose second column consists of runs of (cell, row count)."""
    cells = [cell.format(i=i + 1) for cell, n in runs for i in range(n)]
    return "".join(f"{a}{separator}{b}\n" for a, b in [("k", "x"), *(("u", c) for c in cells)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "dtype"),
    [
        ([("2", 70), ("3", 20), ("5more", 1)], pl.String),
        ([("{i}", 70), ("0.5", 1)], pl.Float64),
        ([("{i}", 70), ("007", 1)], pl.String),
        ([("{i}.5", 70), ("007", 30)], pl.Float64),
        ([("", 70), ("{i}", 30)], pl.Int64),
        ([("", 70), ("a", 30), ("", 30)], pl.String),
        ([("-", 70), ("+", 30), ("-", 30)], pl.Enum(["+", "-"])),
        ([("true", 70), ("FALSE", 30)], pl.Boolean),
        ([("true", 70), ("maybe", 30)], pl.String),
        ([("5 kg", 70), ("{i} kg", 30)], pl.Int64),
        ([("0", 70), ("{i}%", 30)], pl.Float64),
        ([("{i}", 70), ("${i}", 30)], pl.Int64),
        ([("{i}", 70), ("w{i}", 30)], pl.String),
        ([("({i})", 70), ("5", 1)], pl.Int64),
        ([("({i})", 70)], pl.String),
        ([("1-", 70), ("{i}", 30)], pl.Int64),
        ([("{i}-", 30), ("{i}", 30), ("{i}+", 30)], pl.String),
        ([("1.234", 70), ('"2.000,5"', 1)], pl.Float64),
        ([('"1,234"', 70), ('"2,000.5"', 1)], pl.Int64),
        ([("{i}", 70), ("?", 1), ("NA", 30)], pl.Int64),
    ],
)
def test_late_cell_determines_column_type(assert_scan_matches_read, runs, dtype):
    result = assert_scan_matches_read(build_csv(*runs, separator=";"), sizes=[120])
    assert result[1][1] in (dtype, pl.Float64 if dtype == pl.Int64 else dtype)


def test_numerals_of_all_files_determine_column_type(tmp_path):
    # One file has only negatives and the other only one width, so each alone has labels.
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    paths[0].write_text(build_csv(("{i}-", 30)))
    paths[1].write_text(build_csv(("{i:1>3}", 30), ("{i:1>3}-", 30)))
    column = pl.concat(bk.scan_table(paths))["x"]
    assert column.gather([0, 30, 60]).to_list() == [-1, 111, -111]


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([("{i}", 90), ("oops", 1), ("{i}", 9)], "line 92, column 'x': 'oops' is not a number"),
        ([("${i}", 90), ("€{i}", 30)], "line 92, column 'x': '€1' is not in the same unit"),
        ([("{i}", 90), ("inf", 1)], "line 92, column 'x': 'inf' is infinite"),
        ([("a", 90), ("b,c", 1), ("a", 9)], "line 92 has 3 cells"),
        ([('"a\nb"', 45), ("b,c", 1)], "line 92 has 3 cells"),
        ([("a", 90), ('"b', 1), ("a", 30)], "line 92: a cell opens with a quote"),
        ([("a", 90), ("a\nk,x", 1), ("a", 9)], "line 93 repeats the header"),
    ],
)
def test_reports_line_of_error_in_later_chunk(assert_scan_matches_read, runs, message):
    assert message in assert_scan_matches_read(build_csv(*runs), sizes=(100, 300))


ROWS = "".join(f"{i},绿色的瓜{i % 3},{i / 4}\n" for i in range(12))


@pytest.mark.parametrize(
    "data",
    [
        ("名称,颜色,重量\n" + ROWS).encode("gbk"),
        ("a,b,c\n" + ROWS).encode("utf-16"),
        ('"a\n1",b,c\n' + ROWS).encode("utf-8-sig"),
        gzip.compress(("a,b,c\n" + ROWS).encode()),
        ("a,b,c\n" + ROWS).replace("\n", "\r\n"),
        ("a,b,c\n" + ROWS).replace("\n", "\r"),
        "Report\n\nas of today\n\na,b,c\n" + ROWS.rstrip(),
        "sep=;\n" + ("a,b,c\n" + ROWS).replace(",", ";").replace(".", ","),
        ("a,b,c\n" + ROWS).replace("\n", ",\n") + "\n,,,\n",
        ",b,c\n" + ROWS,
        "a\tb\n" + 'x\t"q"\n' * 62 + 'y\t"5 inch\n' + "z\tw\n" * 20,
        "a,b\n" + 'x,5" disk\n' * 11 + 'y,"two\nlines, ""quoted"""\n' * 10,
        "a,b\n",
        "a,b\n" + "\n" * 300,
    ],
    ids=range(14),
)
def test_matches_read_table_on_irregular_files(assert_scan_matches_read, data):
    assert not isinstance(assert_scan_matches_read(data), str)


CELLS = st.sampled_from(
    ["", "1", "2", "a", "b b", '"c,d"', '"e\nf"', '"g""h"', '""', " ", "-", "+", "0.5", 'i"j', "NA"]
)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 3), st.lists(CELLS, max_size=90), st.integers(8, 60), st.booleans())
def test_result_is_independent_of_chunk_size(
    assert_scan_matches_read, width, cells, size, blank_rows
):
    lines = [",".join(cells[i : i + width]) for i in range(0, len(cells) - width + 1, width)]
    head = [",".join("xyz"[:width])] + [",".join("1" * width)] * 8
    with warnings.catch_warnings(action="ignore"):
        assert_scan_matches_read(
            "\n".join(head + lines) + "\n", [size], blank_rows=blank_rows, missing=["NA", "-"]
        )


def test_matches_read_table_on_public_files(shared, chunked):
    chunked(3000)
    for path in [*shared.glob("wild/*.*sv"), shared / "uci/credit-g.csv"]:
        if path.stat().st_size < 150_000:
            expected = capture_result(lambda: bk.read_table(path))  # noqa: B023
            assert capture_result(lambda: pl.concat(bk.scan_table(path)))[:3] == expected[:3], path  # noqa: B023


def test_scans_directories_patterns_and_lists(tmp_path, chunked):
    frame = pl.DataFrame({"a": np.arange(240) % 7, "b": ["x", "y", None] * 80})
    for i, part in enumerate(frame.iter_slices(20)):
        if i % 2:
            part.write_parquet(tmp_path / f"part-{i}.parquet")
        else:
            part.select(B="b", a="a").write_csv(tmp_path / f"part-{i}.csv")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "._part-0.csv").write_bytes(b"\0\5")
    chunked(160)
    for source in (tmp_path, tmp_path / "part-*", [tmp_path / "part-?.*", tmp_path / "part-1?.*"]):
        assert pl.concat(bk.scan_table(source)).select("a", b="B").equals(frame)


def test_adds_partition_columns(tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3], "year": [2025, 2026, 2026], "shop": ["a b", "c", None]})
    frame.write_parquet(tmp_path, partition_by=["year", "shop"])
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).select("x").write_parquet(path)
    assert pl.concat(bk.scan_table(tmp_path)).sort("x").equals(frame)


def test_scans_open_file_twice(chunked):
    scan = bk.scan_table(io.BytesIO(("a,b,c\n" + ROWS).encode()))
    chunked(80)
    assert [len(frame) for frame in scan] == [len(frame) for frame in scan] != [12]


def test_reports_errors_in_multiple_files(tmp_path, chunked, monkeypatch):
    for source, message in [(tmp_path, "holds no CSV"), (tmp_path / "*.csv", "no file matches")]:
        with pytest.raises(bk.InputError, match=message):
            bk.scan_table(source)
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("a,c\n1,2\n")
    with pytest.raises(bk.InputError, match=r"2\.csv does not have .* it lacks 'b'"):
        [*bk.scan_table(tmp_path)]
    (tmp_path / "2.csv").write_text("a,b,\n" + "1,2,\n" * 999 + "1,2,3\n")
    with pytest.raises(bk.InputError, match=r"2\.csv, line 1001 has a value in column C"):
        [*bk.scan_table(tmp_path)]
    monkeypatch.setattr("bayeskit.io.formats.csv.chunks.MAX_ROW_BYTES", 3000)
    (tmp_path / "2.csv").write_text("a,b\n" + "1,2\n" * 999 + '1,"2\n' + "1,2\n" * 9999)
    with pytest.raises(bk.InputError, match=r"2\.csv, line 1001: a row is longer"):
        [*bk.scan_table(tmp_path)]


@pytest.mark.parametrize("pattern", ["*/*.csv", "year=*", "**/*", "*/*"])
def test_pattern_keeps_partition_columns(tmp_path, pattern):
    root = tmp_path / "run=7"
    for year in (2025, 2026):
        (directory := root / f"year={year}").mkdir(parents=True)
        (directory / "part.csv").write_text("x,y\n1,a\n")
        (directory / "_SUCCESS").touch()
    table = pl.concat(bk.scan_table(root / pattern))
    assert table.to_dicts() == [{"x": 1, "y": "a", "year": year} for year in (2025, 2026)]


def test_pipe_readers_have_independent_offsets(chunked):
    scan = bk.scan_table(io.BytesIO(build_csv(("{i}", 3000)).encode()))
    first, second = zip(*zip(scan, scan, strict=True), strict=True)
    assert pl.concat(first)["x"].to_list() == pl.concat(second)["x"].to_list() == [*range(1, 3001)]


@pytest.mark.parametrize("last_cell", ["007", "0.5", str(2**63), str(10**22)])
def test_late_cell_determines_type_beyond_spelling_limit(
    assert_scan_matches_read, last_cell, monkeypatch
):
    monkeypatch.setattr("bayeskit.data.files.type_reconciliation._MAX_SPELLINGS", 20)
    assert_scan_matches_read(build_csv((str(10**18), 1), ("{i}", 90), (last_cell, 1)), sizes=[100])


@pytest.mark.parametrize("y", ["y", list("aabb") * 5], ids=["name", "list"])
def test_model_keeps_read_options_of_scan(y):
    data = io.BytesIO(b"x,y\n" + b"1.5,a\n2.0,a\n-999,b\n3.5,b\n" * 5)
    scan = bk.scan_table(data, missing=[-999], columns=["x", "y"] if y == "y" else ["x"])
    assert bk.NaiveBayes().fit(scan, y).predict_proba({"x": -999})[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_late_label_that_spells_a_default_marker_stays_a_state(tmp_path, chunked, extension):
    regions = pl.Series(["EU", "AS"] * 50 + ["NA", "EU"] * 50, dtype=pl.Categorical)
    path = tmp_path / f"t.{extension}"
    getattr(pl.DataFrame({"region": regions}), f"write_{extension}")(path)
    chunked(200)
    scan = bk.scan_table(path, missing=["none"])
    for table in (scan, pl.concat(scan)):
        assert bk.NaiveBayes().fit(table, [0, 1] * 100).states_ == {"region": ["AS", "EU", "NA"]}
