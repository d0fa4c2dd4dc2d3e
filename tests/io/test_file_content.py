import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd
from functools import partial

import polars as pl
import pytest

import bayeskit as bk
from bayeskit._runtime.exceptions import InputError, TooLarge
from bayeskit.io.reader import read_table

TEXT = "town,size\nZürich,1\nKöln,2\nMünchen,3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_decodes_encodings(read, encoding):
    for named in (None, encoding):
        table = read(TEXT.encode(encoding), encoding=named)
        assert table["town"].to_list() == ["Zürich", "Köln", "München"]


def test_reads_gzip_files_and_streams(read):
    compressed = gzip.compress(TEXT.encode())
    assert (
        read(compressed, "t.csv.gz").row(0)
        == read_table(io.BytesIO(compressed)).row(0)
        == ("Zürich", 1)
    )
    with pytest.raises(InputError, match=r"cannot read .*t\.csv\.gz"):
        read(compressed[:-9], "t.csv.gz")


def test_treats_path_as_literal(read, tmp_path):
    read("x,y\n1,2\n", "t1.csv")
    assert read("x,y\n3,\n", "t[1].csv").rows() == [(3, None)]
    with pytest.raises(InputError, match="cannot read"):
        read_table(tmp_path / "t?.csv")
    with pytest.raises(InputError, match="only local files"):
        read_table((tmp_path / "t1.csv").as_uri())


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            b"x,y\n" + b"a,1\n" * 50_000 + b"\xe9,1\n",
            {"encoding": "utf-8"},
            "line 50002: the text is not utf-8",
        ),
        (TEXT, {"encoding": "klingon"}, "no text encoding named 'klingon'"),
        (TEXT, {"decimal": ";"}, "decimal must be"),
        (TEXT, {"sheet": "a"}, "not a workbook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "neither text"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), {}, "old xls workbook"),
        ("<!DOCTYPE html>\n<p>Not found", {}, "web page"),
    ],
    ids=range(7),
)
def test_rejects_unreadable_input(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_limits_size_before_and_after_decompression(read, monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.001")
    data = b"x,y\n" + b"1,2\n" * 500_000
    for content in (data, gzip.compress(data)):
        with pytest.raises(TooLarge, match="BAYESKIT_MEMORY_GB"):
            read(content)


@pytest.fixture
def readers(chunked, monkeypatch):
    """`read_table`, and `scan_table` with a small head and small chunks."""
    monkeypatch.setattr("bayeskit.io.chunk_source._HEAD_BYTES", 2_000)
    chunked(30_000)
    return read_table, lambda source: pl.concat(bk.scan_table(source))


@pytest.mark.parametrize("ascii_row_count", [0, 9_000])
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("gbk", ["是", "否"]),
        ("cp1252", ["Zürich", "Köln", "München"]),
        ("cp1251", ["да", "нет"]),
        ("shift_jis", ["東京", "大阪", "表"]),
        ("euc_kr", ["예", "아니오"]),
    ],
)
def test_detects_and_names_legacy_encoding(readers, encoding, labels, ascii_row_count):
    expected = ["other"] * ascii_row_count + labels * 20
    data = ("kind,label\n" + "".join(f"salaried,{label}\n" for label in expected)).encode(encoding)
    for read_all in readers:
        with pytest.warns(bk.BayeskitWarning, match=f"guessed to be .*{labels[0]}") as caught:
            assert read_all(io.BytesIO(data))["label"].to_list() == expected
        assert len(caught) == 1


def test_detects_encoding_of_mostly_ascii_files(shared):
    with pytest.warns(bk.BayeskitWarning, match="gb18030"):
        assert {*read_table(shared / "cases/loans_gbk.csv")["outcome"]} == {"是", "否"}
    with pytest.warns(bk.BayeskitWarning, match="cp1252.*56200 €"):
        assert read_table(shared / "cases/loans_euro_cp1252.csv")["income"][0] == 56_200


@pytest.mark.parametrize("row", ["a,1\x002", "a\0b,1", "\0\0\0a,1", "é,1\0\0.5"])
@pytest.mark.parametrize(
    ("encoding", "row_count"), [("utf-8", 20_000), ("utf-16", 9), ("ascii", 1)]
)
def test_rejects_nul_inside_value(readers, row, encoding, row_count):
    data = ("x,y\n" + "a,1\n" * row_count + row + "\na,2\n").encode(encoding, "replace")
    for read_all in readers:
        with pytest.raises(InputError, match=f"line {row_count + 2}.* NUL"):
            read_all(io.BytesIO(data))


def test_ignores_trailing_nul_padding(read):
    assert read(TEXT + "\0" * 500).equals(read(TEXT))


def create_zip(data, names=("tables/t.csv", "__MACOSX/._t.csv")):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return file.getvalue()


COMPRESSORS = {
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    "zip": create_zip,
}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_reads_compressed_table(readers, tmp_path, extension):
    expected = pl.DataFrame({"x": range(9_000), "town": ["Köln", "Bonn"] * 4_500})
    data = COMPRESSORS[extension](expected.write_csv().encode())
    (path := tmp_path / f"t.csv.{extension}").write_bytes(data)
    assert pl.concat(bk.scan_table(tmp_path)).equals(expected)
    for read_all in readers:
        assert read_all(path).equals(expected)
        assert read_all(io.BytesIO(data)).equals(expected)
        for corrupt in (data[: len(data) // 2], data[:60] + bytes(50) + data[110:]):
            with pytest.raises(InputError, match=r"cannot read|damaged"):
                read_all(io.BytesIO(corrupt))


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_limits_decompressed_size(read, monkeypatch, extension):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.001")
    assert read(COMPRESSORS[extension](b"x\n" + b"a" * (10**6 - 2))).height == 1
    with pytest.raises(TooLarge):
        read(COMPRESSORS[extension](b"x\n" + b"a" * (10**6 - 1)))


def test_rejects_zip_of_several_files(read):
    with pytest.raises(InputError, match=r"zip archive of 2 files \('a.csv', 'b.csv'\)"):
        read(create_zip(TEXT, ["a.csv", "b.csv"]))


@pytest.mark.parametrize(
    ("template", "encoding"),
    [
        ("£{}", "cp1252"),
        ("£{}.00", "cp1252"),
        ("{} €", "cp1252"),
        ("{} °C", "cp1252"),
        ("{}岁", "gbk"),
    ],
)
def test_detects_encoding_from_unit_symbols(read, template, encoding):
    expected = [*range(100, 9_000, 37)]
    text = "amount,y\n" + "".join(f"{template.format(value)},a\n" for value in expected)
    with pytest.warns(bk.BayeskitWarning, match="guessed to be|without their unit"):
        assert read(text.encode(encoding))["amount"].to_list() == expected


def test_detects_four_byte_gb18030(read):
    with pytest.warns(bk.BayeskitWarning, match="gb18030"):
        assert read("名称,数量\n北京😀,1\n".encode("gb18030")).rows() == [("北京😀", 1)]
