from datetime import UTC, date, datetime, time

import polars as pl
import pytest

from bayeskit._runtime.exceptions import InputError

HEAD = """% a comment
@RELATION test
@attribute 'the size' REAL % in metres
@attribute region {NA, 'far, east', 5%, unused}
@attribute note string
@data
"""


def test_reads_dense_and_sparse_rows(read):
    rows = "1.5, 'far, east', 'it\\'s 5 %' % why\n\n?,NA,007\n{1 5%, 2 'a b'}\n{0 2}\n"
    table = read(HEAD + rows)
    assert table.columns == ["the size", "region", "note"]
    assert table["region"].dtype == pl.Enum(["NA", "far, east", "5%", "unused"])
    assert table.rows() == [
        (1.5, "far, east", "it's 5 %"),
        (None, "NA", "007"),
        (0.0, "5%", "a b"),
        (2.0, "NA", None),
    ]


def test_applies_read_options(read):
    table = read(HEAD + "1,NA,x\n", missing=["NA"], labels=["the size"])
    assert table.rows() == [("1", None, "x")]
    assert read(HEAD + "big,NA,x\n", columns=["note"]).rows() == [("x",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,west,x\n", "line 7, column 'region': 'west' is not among 'NA'"),
        (HEAD + "\nbig,NA,x\n", "line 8, column 'the size': 'big' is not a number"),
        (HEAD + "1,NA\n", "line 7 has 2 values, but the file declares 3 attributes"),
        (HEAD + "{3 x}\n", "line 7: expected an index below 3"),
        (HEAD + "1,NA,x,{2}\n", "line 7: weights"),
        (HEAD.replace("string", "relational"), "line 5: attribute 'note' has the type"),
        (HEAD.replace("@data", ""), "no @data"),
    ],
)
def test_rejects_invalid_files(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "t.arff")


def test_simple_row_parser_matches_general_parser(read, monkeypatch):
    head = "@relation r\n@attribute s string\n@attribute x numeric\n@data\n"
    text = head + "' a b ' , 1\n'?',?\n?,'2.5'\n\"\",3\ne\u0301,\n"
    expected = [("a b", 1), (None, None), (None, 2.5), (None, 3), ("é", None)]
    assert read(text).rows() == expected
    monkeypatch.setattr("bayeskit.io.formats.arff._split_simple_rows", lambda *_: None)
    assert read(text).rows() == expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("", "2024-01-31T09:30:05", datetime(2024, 1, 31, 9, 30, 5)),
        ('"dd/MM/yyyy"', "01/02/2024", date(2024, 2, 1)),
        ("HH:mm", "09:30", time(9, 30)),
        ('"yyyy-MM-dd HH:mmZ"', "2024-01-31 09:30+0100", datetime(2024, 1, 31, 8, 30, tzinfo=UTC)),
        ("yyyy-ww", "2024-05", "2024-05"),
        ("", "2024-01-31", "2024-01-31"),
    ],
)
def test_parses_date_attribute(read, pattern, text, expected):
    content = f"@relation r\n@attribute when date {pattern}\n@data\n'{text}'\n?\n"
    assert read(content)["when"].to_list() == [expected, None]
    assert read(content, labels=["when"])["when"].to_list() == [text, None]


def test_reads_values_separated_by_tabs(read):
    table = read(HEAD + "1.5\t'far, east'\t'a\tb'\n2 \t\tNA ,\tx y\n")
    assert table.rows() == [(1.5, "far, east", "a\tb"), (2.0, "NA", "x y")]
