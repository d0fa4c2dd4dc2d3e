import datetime

import numpy as np
import openpyxl
import pytest

import bayeskit as bk
from bayeskit.io.formats.excel import batching
from tests.networks.enumeration import create_random_network
from tests.networks.noisy_networks import create_diagnosis_network, create_noisy_pair


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tables.xlsx"


@pytest.fixture
def clinic():
    return bk.Network(
        {name: ["no", "yes"] for name in ("flu", "cold", "fever")} | {"cough": ["a", "b", "c"]},
        {"fever": ["flu", "cold"], "cough": ["flu", "cold"]},
        {
            "flu": [0.9, 0.1],
            "cold": [0.8, 0.2],
            "fever": bk.NoisyOr({"flu": 0.8, "cold": 0.4}, leak=0.01),
            "cough": [[[1, 0, 0], [0.2, 0.5, 0.3]], [[0.3, 0.3, 0.4], [0.1, 0.2, 0.7]]],
        },
    )


@pytest.fixture
def edit_workbook(clinic, path):
    """Write the workbook, set some cells of one sheet, call `edit` on it, and read it back."""

    def read_edited_workbook(title, edit=None, **cells):
        clinic.write_tables(path, [title])
        book = openpyxl.load_workbook(path)
        for reference, value in cells.items():
            book[title][reference] = value
        if edit:
            edit(book[title])
        book.save(path)
        return clinic.read_tables(path)

    return read_edited_workbook


def reset_parameters(net):
    tables = {}
    for v, (name, table) in enumerate(zip(net.states, net.indexed.tables, strict=True)):
        tables[name] = np.full(table.shape, 1 / table.shape[-1])
        if v in net.indexed.distributions:
            family = net.indexed.get_family_states(v)
            tables[name] = net.tables[name].replace_effects(family, tables[name])
    return bk.Network(net.states, net.parents, tables)


@pytest.mark.parametrize("seed", range(3))
def test_round_trips_random_networks(seed, path):
    for net in (create_random_network(seed, 5), create_noisy_pair(seed, 5)[0]):
        net.write_tables(path)
        assert net.read_tables(path) is net
        restored = reset_parameters(net).read_tables(path)
        assert restored.indexed.entries == pytest.approx(net.indexed.entries, abs=1e-15)
        assert [*map(type, restored.tables.values())] == [*map(type, net.tables.values())]


def test_labels_stay_text(path):
    labels = ["1", "01", "1.0", "TRUE", "true", "=x", "{=1}", "2024-01-02", "1-2", "NA", "null", ""]
    labels += ["#N/A", "http://a.b", "<r>x</r>", "_x000D_", "a\nb", "是", "12:00:00", "1e5"]
    labels += ["2024-01-03 00:00:00", "a\x01"]
    names = ["=1+1", "x" * 40, "x" * 41, "a", "A", "History", "Contents", "'a/b'", "😀" * 20]
    names += ["Table of", "p(1)", "sum"]
    states = {name: [1, "1"] for name in names} | {"=1+1": labels, "a": [False, True]}
    parents = {"A": ["=1+1", "a"], "sum": ["Table of", "p(1)"], "History": ["sum"]}
    rng = np.random.default_rng(0)
    tables = {
        name: rng.dirichlet([1] * len(values), [len(states[v]) for v in parents.get(name, [])])
        for name, values in states.items()
    }
    nodes = {"a": bk.NodeMetadata(label="=2+2"), "A": bk.NodeMetadata(comment="p(1)")}
    net = bk.Network(states, parents, tables, bk.NetworkMetadata(variables=nodes))
    net.write_tables(path)
    restored = reset_parameters(net).read_tables(path)
    assert restored.indexed.entries == pytest.approx(net.indexed.entries)
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    assert all(cell.value.startswith("=SUM(") for cell in cells if cell.data_type == "f")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"C7": "25%", "D7": "0,5", "E7": "1/4"}, [0.25, 0.5, 0.25]),
        ({"C7": "２５ ％", "D7": " 0.75 ", "E7": 0}, [0.25, 0.75, 0]),
        ({"C7": None, "D7": 0.6}, [0.1, 0.6, 0.3]),
        ({"C7": None, "D7": 1, "E7": None}, [0, 1, 0]),
        ({"C7": 0.333, "D7": 0.333, "E7": 0.333}, [1 / 3] * 3),
        ({"A7": "NO ", "C7": 0.5, "D7": 0.2, "G5": "notes", "G7": 7, "A12": "Li"}, [0.5, 0.2, 0.3]),
    ],
)
def test_reads_typed_probabilities(edit_workbook, cells, expected):
    assert edit_workbook("cough", **cells).tables["cough"][0, 1] == pytest.approx(expected)


def test_reads_rearranged_sheet(edit_workbook, clinic):
    def rearrange_cells(sheet):
        sheet.move_range("A6:F7", rows=5)
        sheet.merge_cells("A8:A9")
        sheet.move_range("C5:C12", cols=5)
        sheet.title = "renamed"
        sheet.parent.create_sheet("notes")["B2"] = "Ask Dr Li"

    expected = clinic.tables["cough"].copy()
    expected[0, 0] = 0, 1, 0
    assert np.array_equal(
        edit_workbook("cough", rearrange_cells, C6=0, D6=1).tables["cough"], expected
    )


def test_finds_variable_by_sheet_name_without_title_rows(edit_workbook):
    net = edit_workbook("flu", lambda sheet: sheet.delete_rows(1, 4), A6=None, B6=0.25)
    assert net.tables["flu"].tolist() == [0.75, 0.25]


@pytest.mark.parametrize(
    ("title", "cells", "message"),
    [
        ("cough", {"C7": None, "D7": None}, "cell C7: the probability is missing"),
        ("cough", {"C7": 20, "D7": 50, "E7": 30}, "cell C7: .* 25%, not '20'"),
        ("cough", {"D8": "often"}, "cell D8: .* not 'often'"),
        ("cough", {"D8": True}, "cell D8: .* not 'TRUE'"),
        ("cough", {"D8": datetime.date(2027, 1, 3)}, "cell D8: .* not '2027-01-03'"),
        ("cough", {"D8": "#DIV/0!"}, "cell D8: the formula gives an error"),
        ("cough", {"D8": "=1-C8"}, "cell D8 has a formula without a calculated value"),
        ("cough", {"D8": 0.4}, "cells C8:E8: the probabilities sum to 1.1"),
        ("cough", {"B7": "yess"}, "cell B7: .* Did you mean 'yes'"),
        ("cough", {"B7": "no"}, "row 7: flu = 'no', cold = 'no' is also in row 6"),
        ("cough", {"A12": "no", "B12": "no", "C12": 1}, "row 12: .* also in row 6"),
        ("cough", dict.fromkeys(["A9", "B9", "C9", "D9", "E9"]), "no row for flu = 'yes'"),
        ("cough", {"G5": "p(a)"}, "twice"),
        ("cough", {"B1": "couhg"}, "cell B1: .* Did you mean 'cough'"),
        ("flu", {"A6": None, "B6": None}, r"no row for P\(flu\)"),
        ("fever", {"A6": "flue"}, "cell A6: .* Did you mean 'flu'"),
        ("fever", {"B6": "no"}, "cell B6: only a cause's active state has a link"),
    ],
)
def test_error_names_sheet_and_cell(edit_workbook, title, cells, message):
    with pytest.raises(bk.InputError, match=f"tables.xlsx, sheet '{title}'.*{message}"):
        edit_workbook(title, **cells)


def test_rejects_ambiguous_or_absent_sheets(edit_workbook, clinic, path):
    with pytest.raises(bk.InputError, match="also in the sheet 'flu'"):
        edit_workbook("flu", lambda sheet: sheet.parent.copy_worksheet(sheet))
    with pytest.raises(bk.InputError, match="names no variable"):
        edit_workbook("flu", lambda sheet: setattr(sheet, "title", "x"), A1=None)
    with pytest.raises(bk.InputError, match="no sheet with a table"):
        edit_workbook("flu", lambda sheet: sheet.parent.remove(sheet))
    path.write_text("a,b\n")
    with pytest.raises(bk.InputError, match="not an xlsx workbook"):
        clinic.read_tables(path)


def test_noisy_or_has_row_for_each_link(edit_workbook, path):
    net = edit_workbook("fever", C7=None, D7="50%", C8=1, D8=0)
    assert net.tables["fever"] == bk.NoisyOr({"flu": 0.8, "cold": 0.5})
    create_diagnosis_network(0, 70, 1, (70, 70)).write_tables(path, "f0")
    assert openpyxl.load_workbook(path)["f0"].max_row == 5 + 70 + 1


def test_noisy_max_gains_active_state(clinic, path):
    noisy = bk.NoisyMax({"flu": {"yes": {"c": 0.5}}, "cold": {}})
    expected = clinic.replace_table("cough", bk.NoisyMax({**noisy.links, "cold": {"no": {"b": 1}}}))
    expected.write_tables(path, "cough")
    restored = clinic.replace_table("cough", noisy).read_tables(path)
    assert restored.table("cough").equals(expected.table("cough"))


def test_rejects_huge_table_and_wrong_extension(clinic, path):
    states = {f"v{i}": [0, 1] for i in range(19)}
    tables = dict.fromkeys(states, (0.5, 0.5)) | {"v0": np.full([2] * 19, 0.5)}
    with pytest.raises(bk.TooLarge, match="'v0' has 262,144 rows"):
        bk.Network(states, {"v0": [*states][1:]}, tables).write_tables(path)
    with pytest.raises(bk.InputError, match=r"must end in \.xlsx"):
        clinic.write_tables(path.with_suffix(".csv"))
    assert not [*path.parent.iterdir()]


def test_explains_sheet_of_another_type_of_distribution(clinic, path):
    clinic.write_tables(path, "fever")
    expanded = clinic.replace_table("fever", clinic.table("fever"))
    with pytest.raises(bk.InputError, match=r"no column 'flu'.*write the sheet again"):
        expanded.read_tables(path)


def test_sheet_header_equals_columns_of_table(path):
    states = {"p(1)": [0, 1], "child": [1, "x"]}
    net = bk.Network(states, {"child": ["p(1)"]}, {"p(1)": [0.5, 0.5], "child": np.eye(2)})
    net.write_tables(path, "child")
    header = [cell.value for cell in openpyxl.load_workbook(path)["child"][5]]
    assert header == [*net.table("child").columns, "sum"]


@pytest.mark.parametrize("batch_bytes", [1, 4000, 1 << 22])
def test_cells_and_errors_stay_with_their_sheets(clinic, path, batch_bytes, monkeypatch):
    monkeypatch.setattr(batching, "_MIN_BATCH_BYTES", batch_bytes)
    clinic.write_tables(path)
    book = openpyxl.load_workbook(path)
    book["flu"]["E7"] = "#REF!"  # outside this table, but inside that of cough
    book["cough"].merge_cells("A8:A9")
    book["cold"]["A6"], book["cold"]["B6"] = 0.25, 0.75
    book.save(path)
    edited = clinic.read_tables(path)
    assert edited.tables["cold"].tolist() == [0.25, 0.75]
    assert np.array_equal(edited.tables["cough"], clinic.tables["cough"])
    book["cough"]["E7"] = "#REF!"
    book.save(path)
    with pytest.raises(bk.InputError, match="sheet 'cough', cell E7: the formula gives an error"):
        clinic.read_tables(path)


def test_rejects_error_cell_in_sheet_without_formulas(path):
    net = bk.Network({"a": ["yes", "no"]}, {}, {"a": [0.1, 0.9]})
    book = openpyxl.Workbook()
    book.active.title = "a"
    book.active.append(["p(yes)", "p(no)"])
    book.active.append([0.25, "#DIV/0!"])
    book.save(path)
    with pytest.raises(bk.InputError, match="cell B2: the formula gives an error"):
        net.read_tables(path)
