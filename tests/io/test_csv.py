import csv
import io
import warnings

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeskit._runtime.exceptions import BayeskitError, BayeskitWarning, InputError, TooLarge
from bayeskit.data.files.scanning import scan_table
from bayeskit.io.reader import read_table

ROWS = [("red", 1, 0.5), ("dark blue", 20, 1.25)]
LONG_CSV = "x,n,y\n" + "".join(f"label,{i},{i}.5\n" for i in range(2_000))  # longer than the head


@pytest.mark.parametrize(
    "text",
    [
        "x,n,y\nred,1,0.5\ndark blue,20,1.25\n",
        "x,n,y\r\nred,1,0.5\ndark blue,20,1.25",
        "x,n,y\rred,1,0.5\rdark blue,20,1.25\r",
        "x\tn\ty\nred\t1\t0.5\ndark blue\t20\t1.25\n",
        "x|n|y\nred|1|0.5\ndark blue|20|1.25\n",
        "x;n;y\nred;1;0,5\ndark blue;20;1,25\n",
        "sep=;\nx;n;y\nred;1;0.5\ndark blue;20;1.25\n",
        '"x","n","y"\n"red","1","0.5"\n"dark blue","20","1.25"\n"","",""\n',
        'x, n, y\nred , 1 , 0.5\n "dark blue", 20, 1.25\n',
        'n,y,x\n1, 0.5, red\n20, 1.25, "dark blue"\n',
        "x,n,y\n'red',1,0.5\n'dark blue',20,1.25\n",
        "\n\nx,n,y\n\nred,1,0.5\n   \n,,\ndark blue,20,1.25\n , , \n\n",
        "x,n,y,\nred,1,0.5,\ndark blue,20,1.25\n",
        "x,n,y\nred,1,0.5,\ndark blue,20,1.25,,\n",
        ",x,n,,y\n,red,1,,0.5\n,dark blue,20,,1.25\n",
        "x,n,y\nred\0,1,0.5\ndark blue,20,1.25\n",
    ],
)
def test_reads_all_dialects(read, text):
    table = read(text)
    assert dict(table.schema) == {"x": pl.String, "n": pl.Int64, "y": pl.Float64}
    assert table.select("x", "n", "y").rows() == ROWS


@pytest.mark.parametrize(
    "above", ["Report\n\n", "Report,,\n", "By:,me\nOn:,Monday\n\n", "# a, b\n"]
)
def test_drops_titles_with_warning(read, above):
    with pytest.warns(BayeskitWarning, match="above it left out"):
        assert read(above + "x,n,y\nred,1,0.5\ndark blue,20,1.25\n").rows() == ROWS


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",x\n0,a\n1,b\n", ["column_1", "x"]),
        ("a,,,b\n4,2,3,1\n5,6,7,8\n", ["a", "column_2", "column_3", "b"]),
        ("0,1,2\n5,3,1\n4,4,2\n", ["0", "1", "2"]),
        ("x,x\na,b\n", ["x", "x_2"]),
        ("x^2,*,^a$\n1,?,\n", ["x^2", "*", "^a$"]),
        ("only one\nsome words\nmore words\n", ["only one"]),
        ("x,y", ["x", "y"]),
    ],
)
def test_reads_irregular_headers(read, text, names):
    table = read(text)
    assert (table.columns, table.height) == (names, len(text.splitlines()) - 1)


@pytest.mark.parametrize("text", ["1.5,a\n2.5,b\n3,c\n", "hot,yes\ncold,no\nhot,no\ncold,yes\n"])
def test_warns_if_header_resembles_data(read, text):
    with pytest.warns(BayeskitWarning, match=r"line 1 .*header=False \(--no-header\)"):
        read(text)
    table = read(text, header=False)
    assert (table.columns, table.height) == (["column_1", "column_2"], text.count("\n"))


def test_parses_quotes(read):
    assert read('x,y\n"a, ""b""\nc",1\nd,\n').rows() == [('a, "b"\nc', 1), ("d", None)]
    assert read('x,y\n5" nail,a\n7" nail,b\n')["x"].to_list() == ['5" nail', '7" nail']
    assert read('x\ty\na\t"Hi" he said\nb\t"so\n')["y"].to_list() == ['"Hi" he said', '"so']


@pytest.mark.parametrize(
    ("row", "last"),
    [
        ("label,007,1.5", ("label", "007", 1.5)),
        ("label,1.5,NA", ("label", 1.5, None)),
        ("label,?,NaN", ("label", None, None)),
        ('"a,b",1,"1,234.5"', ("a,b", 1, 1234.5)),
        (" é ,1,", ("é", 1, None)),
    ],
)
def test_parses_irregular_cell_beyond_head(read, row, last):
    table = read(LONG_CSV + row + "\n")
    assert (table.height, table.row(-1)) == (2_001, last)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("-5", -5),
        ("+5", 5),
        (" 5", 5),
        ("0", 0),
        ("", None),
        ("NA", None),
        ("007", "007"),
        ("1.5", 1.5),
        (str(2**63 - 1), 2**63 - 1),
    ],
)
@pytest.mark.parametrize("other_cells", ["", ",label" * 8, ",01234"])
def test_integer_column_is_independent_of_other_columns(read, cell, expected, other_cells):
    header = ",".join(f"c{j}" for j in range(1 + other_cells.count(",")))
    lines = [header, *(f"{value}{other_cells}" for value in [*range(2_000), cell, 1])]
    column = read("\n".join(lines), blank_rows=True)["c0"]
    assert (column[2_000], type(column[2_000])) == (expected, type(expected))
    assert column[1_999] == ("1999" if isinstance(expected, str) else 1999)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv is empty"),
        (LONG_CSV + "label,1\n", "line 2002 has 2 cells, but the table has 3 columns: 'label,1'"),
        (LONG_CSV + "label,1,2,3\n", "line 2002 has 4 cells"),
        (LONG_CSV + '\n"two\nlines",1,2\nlabel,1,oops\n', "t.csv, line 2005, column 'y': 'oops'"),
        (LONG_CSV + "label,1,inf\n", "line 2002, column 'y': 'inf' is infinite"),
        (LONG_CSV + "\nx,n,y\nlabel,1,2\n", "line 2003 repeats the header"),
        (LONG_CSV + '"a,b",1,2\n"open,1,2\nlabel,1,2\n', "line 2003: a cell opens with a quote"),
        (LONG_CSV + '"a",1,2\n"open,1,2\nlabel,1,2\n', "line 2003: a cell opens with a quote"),
        ('x,y\n"a",1\n"b",2\n"c,3\n"d",4\n', "line 4: a cell opens with a quote"),
        ("a,b,,a,b\n1,2,,3,4\n", "side by side: the second starts at column D"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 2 has 3 cells"),
    ],
    ids=lambda value: value[-20:],
)
def test_reports_line_of_error(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_infers_decimal_mark_from_other_columns(read):
    assert read("a;b\n1.234;0,5\n").row(0) == (1234, 0.5)
    assert read("a;b\n1,234;0,5\n").row(0) == (1.234, 0.5)
    assert read('a,b\n"1,234",0.5\n').row(0) == (1234, 0.5)
    with pytest.raises(InputError, match="line 2, column 'a': '1,234' may mean"):
        read("a;b\n1,234;x\n")
    assert read("a;b\n1.234;x\n", decimal=",").row(0) == (1234, "x")


@given(
    st.lists(
        st.tuples(st.text("ab ,;'\"\n\\é"), st.integers(-999, 999), st.floats(0, 9)), min_size=1
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_round_trips_csv_module_output(rows, separator, quoting):
    rows = [("<" + text + ">", n, y) for text, n, y in rows]
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("x", "n", "y"), *rows])
    table = read_table(io.BytesIO(file.getvalue().encode()), encoding="utf-8", decimal=".")
    assert table.rows() == rows


@given(st.text("a1,;\t\"'\n\r .?-%", max_size=40), st.booleans())
def test_arbitrary_text_gives_table_or_input_error(text, header):
    with warnings.catch_warnings(action="ignore"):
        try:
            assert read_table(io.BytesIO(text.encode()), header).width
        except BayeskitError:
            return


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" + "," * 20_000 + "\n" + "1\n" * 100_000, "100,001 rows by 20,001 columns"),
        ("," * 1_000_000 + "a\n1\n", "1,000,001 columns"),
    ],
    ids=["padded rows", "columns"],
)
def test_rejects_small_file_exceeding_memory_limit(read, text, message):
    with pytest.raises(TooLarge, match=message):
        read(text)


def test_preserves_long_integers_beside_negative_value(read):
    keys = ["-1", *(str(10**19 + i) for i in range(20))]
    assert read("key,y\n" + "".join(f"{key},a\n" for key in keys))["key"].to_list() == keys


@pytest.mark.parametrize(
    ("last_cell", "expected"), [("null", None), (" w7 ", "w7"), ("true", "true")]
)
def test_normalizes_late_cell_in_high_cardinality_column(read, last_cell, expected):
    words = ["true", *(f"w{i}" for i in range(1_500))]
    table = read("x,n\n" + "".join(f"{word},1\n" for word in [*words, last_cell]))
    assert table["x"].to_list() == [*words, expected]


def format_amounts(amounts, separator):
    return f"a{separator}b\n" + "".join(f'"{amount}"{separator}x\n' for amount in amounts)


@pytest.mark.parametrize(
    ("separator", "amounts", "expected"),
    [
        (",", ["1,234", "950"], [1234, 950]),
        (
            ",",
            ["52,000", "61,500", "48,200", "7,100", "90,000"],
            [52000, 61500, 48200, 7100, 90000],
        ),
        (",", ["$1,234"], [1234]),
        (",", ["1,234"] * 70 + ["0,5"], [1.234] * 70 + [0.5]),
        (",", ["1,234"] * 70 + ["1,234,567"], [1234] * 70 + [1234567]),
        (",", ["950"] * 70 + ["1,234"] * 70, [950] * 70 + [1234] * 70),
        (",", ["1.234", "2.500", "3"], [1.234, 2.5, 3]),
        (";", ["1.234"] * 70 + ["0.5"], [1.234] * 70 + [0.5]),
    ],
)
def test_resolves_decimal_mark_from_column(read, chunked, separator, amounts, expected):
    text = format_amounts(amounts, separator)
    chunked(200)
    assert read(text)["a"].to_list() == expected
    assert pl.concat(scan_table(io.BytesIO(text.encode())))["a"].to_list() == expected


@pytest.mark.parametrize(
    ("separator", "amounts"),
    [
        (",", ["1,234", "2,345"]),
        (",", ["1,234", "2"]),
        (",", ["1,234", "5000"]),
        (";", ["1.234", "2.345"]),
        ("\t", ["1.234", "950", "12.500"]),
        (",", ["1.234 €"]),
    ],
)
def test_rejects_ambiguous_decimal_mark(read, separator, amounts):
    text = format_amounts(amounts, separator)
    with pytest.raises(InputError, match=f"line 2, column 'a': '{amounts[0]}' may mean .*decimal="):
        read(text)
    assert {read(text, decimal=mark)["a"][0] for mark in ".,"} == {1234, 1.234}


@pytest.mark.parametrize(
    "text",
    [
        '"x" "n" "y"\n"1" "red" 1 0.5\n"2" "dark blue" 20 1.25\n',
        '"x","n","y"\n"1","red",1,0.5\n"2","dark blue",20,1.25\n',
        '"x"\t"n"\t"y"\r\n"1"\t"red"\t1\t0.5\r\n"2"\t"dark blue"\t20\t1.25\r\n',
        '"x";"n";"y"\n"1";"red";1;0,5\n"2";"dark blue";20;1,25\n',
    ],
)
def test_reads_r_row_names(read, chunked, text):
    table = read(text)
    assert table.columns == ["column_1", "x", "n", "y"]
    assert table.rows() == [(1, *ROWS[0]), (2, *ROWS[1])]
    chunked(30)
    assert pl.concat(scan_table(io.BytesIO(text.encode()))).equals(table)


def test_reads_r_variants(read):
    assert read('"x"\n"1" 5\n"2" NA\n').rows() == [(1, 5), (2, None)]
    assert read('"x" "y"\n"Fiat 128" "a \\"b\\"" 2\n').rows() == [("Fiat 128", 'a "b"', 2)]
    assert read('"x" "y"\n"a b" 2\n').to_dicts() == [{"x": "a b", "y": 2}]
    assert read('"x","y"\n"r1",21,6\n').rows() == [("r1", 21, 6)]
    assert read("x y\n1 a 5\n2 b 7\n").rows() == [(1, "a", 5), (2, "b", 7)]
    with pytest.warns(BayeskitWarning, match="read as row names"):
        assert read("x\ty\nr1\t1\t2\nr2\t3\t4\n").rows() == [("r1", 1, 2), ("r2", 3, 4)]


def test_rejects_unquoted_thousands_as_row_names(read):
    with pytest.raises(InputError, match="line 2 has 4 cells"):
        read("id,pay,y\n1,$1,200.50,a\n2,$3,400.25,b\n")


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n",
        "6,148,0.627,1\n1,85,0.351,0\n8,183,0.672,1\n",
        "hot,yes\ncold,yes\nhot,no\n",
    ],
)
def test_keeps_first_row_of_headerless_file(read, chunked, text):
    chunked(20)
    with pytest.warns(BayeskitWarning, match=r"line 1 holds values .*header=True"):
        tables = read(text, blank_rows=True), pl.concat(scan_table(io.BytesIO(text.encode())))
    assert all(table.equals(read(text, header=False)) for table in tables)
    assert read(text, header=True).columns == text.partition("\n")[0].split(",")


@pytest.mark.parametrize(
    "text", ["0,1\n0,0\n1,1\n", "400.5,401.5,403\n1,2,3\n", "land,2024,2019,2021\nfr,1,2,3\n"]
)
def test_keeps_numeric_column_names(read, text):
    with pytest.warns(BayeskitWarning, match="taken as the header"):
        assert read(text).columns == text.partition("\n")[0].split(",")
