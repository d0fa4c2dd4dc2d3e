import polars as pl
import pytest

import bayeskit as bk
from bayeskit._runtime.exceptions import BayeskitWarning, InputError


def build_csv(*cells):
    return "x,row\n" + "".join(f"{cell},{i}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["a", "", "?", " N/A", "#REF!", "None"], pl.String, ["a", *[None] * 4, "None"]),
        (["1", "NA", "-"], pl.Int64, [1, None, None]),
        (["TRUE", "false", ""], pl.Boolean, [True, False, None]),
        (["007", "8"], pl.String, ["007", "8"]),
        (["e\u0301 ", "\u00e9", "É"], pl.String, ["é", "é", "É"]),
        (["+", "-", "?"], pl.Enum(["+", "-"]), ["+", "-", None]),
        (["", "?"], pl.String, [None, None]),
    ],
)
def test_infers_types_and_missing_values(read, cells, dtype, values):
    x = read(build_csv(*cells))["x"]
    assert (x.dtype, x.to_list()) == (dtype, values)


def test_warns_once_about_ambiguous_marker(read):
    with pytest.warns(BayeskitWarning, match=r"'NA' .* 2 columns of labels \('a', 'b'\)") as caught:
        assert read("a,b\nEU,NA\nNA,AS\n").rows() == [("EU", None), (None, "AS")]
    assert len(caught) == 1


def test_missing_option_replaces_default_markers(read):
    x = read(build_csv("NA", "EU", "none", ""), missing="none")["x"]
    assert (x.dtype, x.to_list()) == (pl.Enum(["EU", "NA"]), ["NA", "EU", None, None])
    assert read(build_csv("1.5", "-999", "-999.0"), missing=[-999])["x"].to_list() == [
        1.5,
        None,
        None,
    ]


def test_known_label_is_never_missing(read):
    x = read(build_csv("NA", "?", "EU"), labels={"X": ["NA"]})["x"]
    assert (x.dtype, x.to_list()) == (pl.Enum(["EU", "NA"]), ["NA", None, "EU"])


def test_keeps_label_columns_as_strings(read):
    cells = [*map(str, range(12)), "many"]
    with pytest.raises(InputError, match="line 14, column 'x': 'many'"):
        read(build_csv(*cells))
    assert read(build_csv(*cells), labels=["x"])["x"].to_list() == cells
    assert read(build_csv("1.0", "2.50"), labels=["x"])["x"].to_list() == ["1.0", "2.50"]


def test_keeps_markers_and_labels_in_long_column(read):
    text = build_csv(*range(2_000), " 5 ", "NA")
    x = read(text, labels=["x"], missing=["1500"])["x"]
    assert x.gather([1_499, 1_500, 2_000, 2_001]).to_list() == ["1499", None, "5", "NA"]
    assert x.dtype == pl.Enum


def test_ignores_errors_in_unselected_column(read):
    table = read(build_csv(*range(12), "many"), columns=["ROW"])
    assert table.to_dict(as_series=False) == {"row": list(range(13))}


@pytest.mark.parametrize("extension", ["csv", "parquet", "ipc", "json", "ndjson"])
@pytest.mark.parametrize(
    "options", [{"labels": ["verison"]}, {"labels": {"verison": []}}, {"columns": ["y", "verison"]}]
)
def test_suggests_nearest_column_name(tmp_path, extension, options):
    path = tmp_path / f"t.{extension}"
    getattr(pl.DataFrame({"version": ["1.1", "1.10"], "y": [1, 2]}), f"write_{extension}")(path)
    for read_all in (bk.read_table, lambda *a, **k: pl.concat(bk.scan_table(*a, **k))):
        with pytest.raises(InputError, match=r"'verison'.* Did you mean 'version'\?"):
            read_all(path, **options)
        assert read_all(path, labels=["Version"], columns=["y"]).columns == ["y"]


def test_accepts_partition_key_as_column_name(tmp_path):
    (tmp_path / "year=2026").mkdir()
    (tmp_path / "year=2026/t.csv").write_text("x,y\n1,2\n")
    scan = bk.scan_table(tmp_path, labels=["year"], columns=["x", "year"])
    assert pl.concat(scan).rows() == [(1, "2026")]


@pytest.mark.parametrize(
    "template",
    [
        "city,n\n{},1\n",
        '{{"city": "{}"}}\n',
        "@relation r\n@attribute city {{'New York'}}\n@data\n'{}'\n",
    ],
)
@pytest.mark.parametrize("spelling", ["New\u00a0York", "\u200bNew\u3000York\u00a0"])
def test_normalizes_special_spaces(read, template, spelling):
    assert read(template.format(spelling))["city"].to_list() == ["New York"]


@pytest.mark.parametrize(
    ("marker", "cell", "decimal"), [("-9,5", "-9,50", ","), ("1e308", "1E+308", ".")]
)
def test_numeric_marker_matches_other_spellings(read, marker, cell, decimal):
    table = read(f"x;y\n1;a\n{cell};b\n", missing=[marker], decimal=decimal)
    assert table["x"].to_list() == [1, None]


def test_does_not_read_a_row_of_column_numbers_as_negatives(read):
    with pytest.raises(InputError, match=r"line 2.*'\(1\)'"):
        read("name,a,b\nx,(1),(2)\n" + "".join(f"r{i},{i},{3 * i}\n" for i in range(20)))


@pytest.mark.parametrize("names", ["100m,200m", "5k,10k", "(1),(2)"])
def test_reads_numerals_with_a_suffix_as_column_names(read, names):
    table = read(f"name,{names}\n" + "".join(f"r{i},{i},{3 * i}\n" for i in range(20)))
    assert table.columns == ["name", *names.split(",")]


def test_skips_unit_row_with_a_scale_in_parentheses(read):
    with pytest.warns(bk.BayeskitWarning, match="row of units"):
        table = read("name,a,b\n,(%),(1000)\n" + "".join(f"r{i},{i},{3 * i}\n" for i in range(20)))
    assert table["b"].to_list() == list(range(0, 60, 3))


@pytest.mark.parametrize("cell", ["2-", "(2)"])
def test_accounting_negative_matches_an_integer_state(read, cell):
    model = bk.NaiveBayes().fit(pl.DataFrame({"x": [-2, 2] * 5, "y": ["a", "b"] * 5}), "y")
    assert list(model.predict(read(f"x\n{cell}\n"))) == ["a"]
