import datetime
import io
import zipfile

import openpyxl
import polars as pl
import pytest

from bayeskit._runtime.exceptions import BayeskitWarning, InputError, TooLarge
from bayeskit.io.formats.excel import batching, xml_blocks
from bayeskit.io.reader import read_table


def create_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    file.seek(0)
    return file


def test_preserves_cell_types():
    day, timestamp = datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 9, 30)
    rows = [
        ["n", "tiny", "code", "ok", "when", "time"],
        [1, 1.5e-12, "007", True, day, datetime.time(9, 30)],
        ["2", 0.1234567890123, "8", False, timestamp, None],
        ["#DIV/0!", "NA", None, None, None, None],
    ]
    assert read_table(create_workbook(data=rows)).rows()[:2] == [
        (1, 1.5e-12, "007", True, datetime.datetime(2024, 1, 31), datetime.time(9, 30)),
        (2, 0.1234567890123, "8", False, timestamp, None),
    ]


def test_applies_decimal_comma_only_to_text():
    rows = [["stored", "typed", "mixed"], [1.234, "1.234", "0,5"], [2, "2", 1.125]]
    assert read_table(create_workbook(data=rows)).rows() == [(1.234, 1234, 0.5), (2, 2, 1.125)]


def test_locates_offset_table_and_reports_its_rows():
    rows = [[], [None, "Title"], [], [None, "x", "y"], *([None, i, "a"] for i in range(12))]
    with pytest.warns(BayeskitWarning, match="row 4 was taken as the header"):
        assert read_table(create_workbook(data=rows)).rows() == [(i, "a") for i in range(12)]
    with pytest.raises(InputError, match="sheet 'data', row 17, column 'x': 'many'"):
        read_table(create_workbook(data=[[], [], [], *rows[3:], [None, "many", "a"]]))


def test_selects_sheet():
    sheets = {"notes": [["Read me"]], "one": [["x", "y"], [1, 2]], "two": [["x", "y"], [3, 4]]}
    with pytest.warns(BayeskitWarning, match="'one' was read, and not 'notes', 'two'"):
        assert read_table(create_workbook(**sheets)).rows() == [(1, 2)]
    for sheet in ("two", "TWO", 3, "3"):
        assert read_table(create_workbook(**sheets), sheet=sheet).rows() == [(3, 4)]
    with pytest.raises(InputError, match="no sheet 'six'; it has 'notes', 'one', 'two'"):
        read_table(create_workbook(**sheets), sheet="six")


def test_rejects_empty_and_damaged_workbooks(read):
    with pytest.raises(InputError, match="is empty"):
        read_table(create_workbook(data=[]))
    with pytest.raises(InputError, match="damaged"):
        read(create_workbook(data=[["x"], [1]]).read()[:-200], "t.xlsx")


def test_rejects_oversized_sheet_before_loading(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TooLarge, match="reaches to XFD1000000"):
        read_table(tmp_path / "t.xlsx")


def create_formatted_workbook(rows, merged=(), formats=(), epoch=None):
    book = openpyxl.load_workbook(create_workbook(other=[["Read me"]], data=rows))
    book["other"].sheet_state, book.active, book.epoch = "hidden", 1, epoch or book.epoch
    for cells in merged:
        book["data"].merge_cells(cells)
    for cell, number_format in formats:
        book["data"][cell].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def replace_xml(data, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b" />", b"/>").replace(old, new))
    return file.getvalue()


@pytest.mark.parametrize("value", ["N", 1.5, datetime.date(2024, 1, 31)])
def test_fills_merged_ranges(read, value):
    rows = [[], [None, "x", "a", "b"], [None, value, 1, 2], [None, None, 3], [None, None, 5, 6]]
    table = read(create_formatted_workbook(rows, ["B3:B5", "C4:D4"]))
    assert table.rows() == [(value, 1, 2), (value, 3, 3), (value, 5, 6)]


def test_fills_merged_range_after_the_size_scan_stops(monkeypatch):
    monkeypatch.setattr(xml_blocks, "BLOCK_BYTES", 500)
    monkeypatch.setattr(batching, "_MIN_BATCH_BYTES", 1)
    rows = [["x", "n"], *(["N", n] for n in range(50)), [None, 50]]
    data = create_formatted_workbook(rows, ["A51:A52"])
    irregular = replace_xml(data, b'<c r="A1"', b'<c  r="A1"')
    assert read_table(io.BytesIO(irregular)).row(-1) == ("N", 50)


def test_drops_merged_titles_and_totals(read):
    rows = [["Report"], ["x", "y", "n"], ["N", "a", 1], [None, "b", 2], ["Total", None, 3]]
    with pytest.warns(BayeskitWarning, match="left out"):
        table = read(create_formatted_workbook(rows, ["A1:C1", "A3:A4", "A5:B5"]))
    assert table.rows() == [("N", "a", 1), ("N", "b", 2)]
    with pytest.raises(InputError, match="row 3: 'South' is merged across every column"):
        read(create_formatted_workbook([rows[1], rows[2], ["South"], rows[2], rows[2]], ["A3:C3"]))


def test_rejects_uncached_formulas(read):
    data = create_formatted_workbook([["a", "twice"], [1, "=A2*2"], [2, "=A3*2"]])
    placeholders = replace_xml(data, b"<v/>", b"<v>0</v>")
    for content in (data, placeholders, replace_xml(data, b"<v/>", b"")):
        with pytest.raises(InputError, match=r"sheet 'data': cell B2 .* recalculate"):
            read(content)
    assert read(data, columns=["a"]).rows() == [(1,), (2,)]
    assert read(replace_xml(placeholders, b'fullCalcOnLoad="1"', b""))["twice"].to_list() == [0, 0]
    assert read(replace_xml(data, b"<v/>", b"<v>4</v>"))["twice"].to_list() == [4, 4]
    assert read(replace_xml(data, b"><f>", b' t="str"><f>'))["twice"].to_list() == [None, None]


def test_ignores_uncached_formula_in_totals(read):
    rows = [["x", "n"], ["a", 1], ["b", 2], ["Total", "=SUM(B2:B3)"]]
    with pytest.warns(BayeskitWarning, match="totals"):
        assert read(create_formatted_workbook(rows)).height == 2


@pytest.mark.parametrize("epoch", [None, openpyxl.utils.datetime.MAC_EPOCH])
@pytest.mark.parametrize(
    ("number_format", "hours"),
    [("[hh]:mm:ss", [5, 6]), ("[h]:mm:ss", [30, -3]), ("[mm]:ss", [1, 2]), ("h:mm", [5, 30])],
)
def test_reads_durations(read, number_format, hours, epoch):
    rows = [["wait", "n"], *([hour / 24, 1] for hour in hours), ["N/A", 1]]
    data = create_formatted_workbook(
        rows, formats=[("A2", number_format), ("A3", number_format)], epoch=epoch
    )
    assert read(data)["wait"].to_list() == [*(datetime.timedelta(hours=h) for h in hours), None]


def test_reads_temporal_cells_as_text_labels(read):
    rows = [["wait", "day", "typed"]]
    rows += [[datetime.timedelta(hours=30), datetime.date(2024, 1, 31), "2024-01-31"]]
    data = create_formatted_workbook(rows)
    assert read(data).dtypes == [pl.Duration, pl.Date, pl.String]
    assert read(data, labels=rows[0]).row(0) == ("30:00:00", "2024-01-31", "2024-01-31")
    assert read(data, labels={"wait": ["1900-01-01 06:00:00"]})["wait"][0] == "1900-01-01 06:00:00"


def test_reads_public_workbook_cases(shared):
    durations = read_table(shared / "cases/durations.xlsx")["dur"]
    assert durations.to_list() == [datetime.timedelta(hours=h) for h in (5, 23, 30, 50)]
    with pytest.raises(InputError, match=r"cell B2 .* recalculate"):
        read_table(shared / "cases/uncached_formulas.xlsx")


def test_suggests_nearest_sheet_and_column(read):
    with pytest.raises(InputError, match=r"Did you mean 'data'\?"):
        read(create_formatted_workbook([["version"], [1]]), sheet="dta")
    with pytest.raises(InputError, match=r"Did you mean 'version'\?"):
        read(create_formatted_workbook([["version"], [1]]), labels=["verison"])
