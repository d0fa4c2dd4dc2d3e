"""Titles, units, totals and notes above and below a table."""

import io

import polars as pl
import pytest

import bayeskit as bk

BODY = "".join(f"{'ab'[i % 2]},{150 + i},{50 + i},{'yn'[i % 3 > 0]}\n" for i in range(30))
NAMES = ["kind", "height", "mass", "fit"]
HEADER = "kind,height,mass,fit\n"


@pytest.fixture
def read_with_warning(tmp_path, chunked):
    """Read text, and assert that a chunked read is equal and that a warning matches."""

    def read(text, match, **options):
        (path := tmp_path / "t.csv").write_text(text, "utf-8")
        with pytest.warns(bk.BayeskitWarning, match=match):
            table = bk.read_table(path, **options)
        for size in (90, 100, 110, 120):
            chunked(size)
            with pytest.warns(bk.BayeskitWarning, match=match):
                assert pl.concat(bk.scan_table(path, **options)).equals(table)
        return table

    return read


@pytest.mark.parametrize(
    "units", [",cm,kg,", "-,(cm),-,-", "-,-,-,-", "---,---,---,---", ",米,千克,"]
)
def test_drops_unit_row(read_with_warning, read, units):
    table = read_with_warning(f"{HEADER}{units}\n{BODY}", "line 2 was left out as a row of units")
    assert table.equals(read(HEADER + BODY))


def test_drops_unit_row_above_single_row(read_with_warning):
    assert read_with_warning(f"{HEADER},cm,kg,\na,1,2,y\n", "units").rows() == [("a", 1, 2, "y")]


@pytest.mark.parametrize(
    "rows",
    ["a,m,1,y\nb,2,1,y\n", "-,-,-,-\n+,+,+,+\n", "c,<5%,1,z\na,7%,1,y\n", "a,TBD,TBD,z\nb,1,2,y\n"],
)
def test_keeps_data_row_that_resembles_units(read, rows):
    assert read(HEADER + rows).height == 2


@pytest.mark.parametrize("extra_rows", ["tall,heavy\n", "tall,heavy\nQ1,Q2\n"])
def test_rejects_words_above_every_numeric_column(read, extra_rows):
    text = "height,mass\n" + extra_rows + "170,60\n" * 6
    with pytest.raises(bk.InputError, match=r"line 2 has words above .*missing=.*labels="):
        read(text)
    assert read(text, missing=["tall", "heavy", "Q1", "Q2"]).row(0) == (None, None)
    assert read(text, labels=["height", "mass"]).row(0) == ("tall", "heavy")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Body,,fit\nkind,height,mass,\n", NAMES),
        ("kind,Body,,fit\n,height,mass,\n", NAMES),
        ("kind,Body,Body,fit\n,height,mass,\n", NAMES),
        ("Now,,Then,\nkind,size,size,fit\n", ["kind", "Now size", "Then size", "fit"]),
        ('By,me\n,"body\nheight",mass,fit\n', ["column_1", "body height", "mass", "fit"]),
    ],
)
def test_joins_two_row_header(read_with_warning, header, names):
    table = read_with_warning(header + BODY, "header")
    assert (table.columns, table.height) == (names, 30)


@pytest.mark.slow
@pytest.mark.parametrize("blank_rows", [False, True])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,4935,1935,\n",
        ",,,\nTotal:,,1935,\nAverage,164.5,,\n,,,\nby me,,,\n",
        "来源：银行,,,\n",
        "\nSource: bank\nNote: new\n",
    ],
)
def test_drops_totals_and_notes(read_with_warning, read, footer, blank_rows):
    table = read_with_warning(
        HEADER + BODY + footer, "left out as totals or notes", blank_rows=blank_rows
    )
    assert table.equals(read(HEADER + BODY))


def test_rejects_note_between_rows(read):
    with pytest.raises(bk.InputError, match="line 32 has 1 cell"):
        read(f"{HEADER}{BODY}Note: more follow\n{BODY}")


def test_keeps_label_named_total(read):
    with pytest.raises(bk.InputError, match=r"line 4 is headed 'Total'.*labels=\['x'\]"):
        read("x,n\na,1\nb,2\nTotal,7\n")
    assert read("x,n\na,1\nb,2\nTotal,7\n", labels=["x"]).height == 3
    assert read("loss,n,m\ntotal,1,1\npartial,2,1\ntotal,3,\n").height == 3
    assert read("loss,n,paid\npartial,2,yes\ntotal,,no\n").height == 2


def test_parses_accounting_amounts(read):
    table = read('x,y\n"($1,200)",(0)\n$ -,(1)\n$   5,(1)\n$ (7),(0)\n')
    assert table.rows() == [(-1200, "(0)"), (0, "(1)"), (5, "(1)"), (-7, "(0)")]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,4935,1935,30\n",
        'Total,"4,935",64.5,NA\n',
        "合计,4935,1935,all\n",
        "Total,4935,1935,30\nAverage,164.5,64.5,1\n",
    ],
)
def test_drops_full_row_of_column_sums(read_with_warning, read, footer):
    assert read_with_warning(HEADER + BODY + footer, "line 32 .* totals").equals(
        read(HEADER + BODY)
    )


@pytest.mark.parametrize("padding", ["", ",,"])
@pytest.mark.parametrize(
    "preamble",
    [
        "lat,lon,height,zone\n52.5,13.4,38,CET\n\n",
        "lat,lon\n52.5,13.4\n\n",
        "Export\n\nid,lat,lon,zone\n1,52.5,13.4,CET\n2,48.1,11.6,CET\n,,,\nHourly data\n",
    ],
)
def test_skips_preamble_table(read, chunked, preamble, padding):
    expected = [(f"{hour:02}:00", hour / 2) for hour in range(24)]
    text = preamble + "".join(f"{a},{b}{padding}\n" for a, b in [("time", "wind"), *expected])
    chunked(200)
    with pytest.warns(bk.BayeskitWarning, match="above it left out"):
        table, scanned = read(text), pl.concat(bk.scan_table(io.BytesIO(text.encode())))
    assert (table.columns, table.rows()) == (["time", "wind"], expected)
    assert scanned.equals(table)


@pytest.mark.parametrize("row", ["c,170,60,z", "c,TBD,TBD,z", "c,,,z"])
def test_keeps_rows_above_empty_line(read, row):
    assert read(f"{HEADER}a,1,2,y\n\n{row}\n" + "a,1,2,y\n" * 9).height == 11


@pytest.mark.parametrize(
    "extra_rows",
    [
        "d\tc\td\n\t\tclass\n",
        "clay sand\tcontinuous\tdiscrete\nmeta\t\tclass\n",
        "d\td\td\n\t\tc\n",
        "d\tc\td\n\t\t\n",
    ],
)
def test_drops_orange_header_rows(read_with_warning, extra_rows):
    table = read_with_warning(
        f"soil\tdays\tfate\n{extra_rows}" + "clay\t3\tdied\n" * 20, "line 2.*Orange"
    )
    assert table.rows() == [("clay", 3, "died")] * 20


def test_keeps_single_letter_labels(read):
    assert read("x,y\nd,c\nc,m\nd,m\nc,c\n").height == 4
