from pathlib import Path

import pytest

import bayeskit as bk
from bayeskit.classifiers.registry import CLASSIFIER_REGISTRY, get_classifier_class

DEFAULT_FIT = "fit loans.csv --target outcome -o model"
FIT = f"{DEFAULT_FIT} --model nb"


def test_saved_model_matches_library(loans):
    bk.save(bk.NaiveBayes().fit(loans, "outcome"), "other")
    assert Path("model").read_bytes() == Path("other").read_bytes()


def test_default_model_is_weighted_and_summary_lists_its_weights(command):
    words = command(DEFAULT_FIT).words
    expected = bk.WeightedNB().fit(bk.read_table("loans.csv"), "outcome").column_weights_
    assert bk.load("model").column_weights_ == expected
    assert words[0] == "column read as values blanks weight"
    assert f"housing categorical mortgage, owns, rents 14 {expected['housing']:.2f}" in words
    assert words[-1] == "Saved weighted, fitted on a table of 400 rows, as model"


@pytest.mark.parametrize(
    ("row_count", "options", "name", "ending"),
    [
        (49, "", "nb", "since the table has under 50 rows)"),
        (50, "", "weighted", "as model"),
        (49, "--set max_bins=4", "weighted", "as model"),
        (49, "--model nb", "nb", "as model"),
        (99, "--alpha 1", "nb", "since only it has the given settings)"),
        (99, "--numeric kde", "nb", "since only it has the given settings)"),
        (99, "--set ddof=1", "nb", "since only it has the given settings)"),
        (99, "--categorical age --jobs 1", "weighted", "as model"),
    ],
)
def test_default_model_depends_on_rows_and_settings(command, row_count, options, name, ending):
    Path("parts").mkdir()
    for index, part in enumerate(bk.read_table("loans.csv")[:row_count].iter_slices(40)):
        part.write_csv(f"parts/{index}.csv")
    last_line = command(f"fit parts --target outcome -o model {options}").words[-1]
    assert last_line.startswith(f"Saved {name},")
    assert last_line.endswith(ending)


def test_summary_lists_column_types(command):
    result = command(f"{FIT} --set 'cuts={{\"age\": [30]}}'")
    assert "income gaussian 11000 to 89200 15" in result.words
    assert "age bins cut at 30 0" in result.words
    assert "housing categorical mortgage, owns, rents 14" in result.words
    assert "Target outcome: defaulted (103), repaid (297)" in result.words
    assert not result.err
    summary = command(f"{FIT} --json").json
    assert (summary["rows"], summary["class_counts"]) == (400, [103, 297])
    assert summary["columns"][3]["states"] == [0, 1, 2, 3, 4, 5]
    assert not any("parents" in column for column in summary["columns"])


def test_summary_truncates_wide_table(command):
    table = ",".join(f"x{j}" for j in range(201)) + "\n" + ("0.5," * 200 + "a\n") * 2
    result = command("fit - --target x200 -o model", table)
    assert "and 192 more (--json lists them). In all: 200 gaussian" in result.words
    assert len(result.words) == 13


def test_passes_options_to_model(command):
    options = "--alpha 0.5 --numeric age=poisson --categorical late_payments --jobs 1 --set ddof=1"
    command(f"{FIT} {options} --ignore Income --ignore purpose --weight debt_ratio")
    model, frame = bk.load("model"), bk.read_table("loans.csv")
    assert (model.alpha, model.ddof, model.n_jobs) == (0.5, 1, 1)
    assert list(model.kinds_.values()) == ["poisson", *["categorical"] * 4]
    assert model.class_count_.sum() == pytest.approx(frame["debt_ratio"].sum())


def test_text_among_numbers_requires_categorical_or_target_column(command):
    table = "size,note,y\n" + "".join(f"{n},{n},{n}\n" for n in range(30, 0, -1)) + "big,x,1\n"
    command("fit - --target y -o model", table, error="line 32, column 'size'")
    summary = command("fit - --target y --categorical size --ignore note -o m --json", table).json
    assert summary["classes"] == list(range(1, 31))
    assert "big" in summary["columns"][0]["states"]
    assert "big" in command("fit - --target size --ignore note -o m --json", table).json["classes"]


def test_warns_once_when_file_is_reread(command):
    table = "Survey\nsize,z,y\n" + "".join(f"{n},a,b\n" for n in range(30, 0, -1)) + "big,a,b\n"
    [line] = command("fit - --target y --categorical size -o model", table).err.splitlines()
    assert line.startswith("notice: ")
    assert "line 2 was taken as the header" in line


def test_fractional_target_requires_categorical_option(command):
    table = "x,grade\na,1.5\nb,2.0\n"
    command("fit - --target grade -o model", table, error="continuous")
    result = command("fit - --target grade --categorical grade -o model --json", table)
    assert result.json["classes"] == ["1.5", "2.0"]


@pytest.mark.parametrize("name", CLASSIFIER_REGISTRY)
def test_registered_model_fits_and_predicts(command, name):
    loans = bk.read_table("loans.csv").select("income", "age", "late_payments", "outcome")
    command(f"fit - --target outcome --model {name} -o model", loans.write_csv())
    expected = get_classifier_class(name)().fit(loans, "outcome").predict_proba(loans)
    rows = command("predict model loans.csv --json").json
    assert [row["p(repaid)"] for row in rows] == pytest.approx(expected[:, 1])


def test_summary_lists_parents_and_token_counts(command):
    words = command(f"{FIT} --model spode --set parent=housing").words
    assert words[0] == "column read as parents values blanks"
    assert "guarantor categorical housing no, yes 0" in words
    assert "purpose text 4 distinct tokens 0" in command(f"{FIT} --text purpose").words


def test_applies_read_options(command):
    Path("data.csv").write_bytes("é;1,5;a\nNA;-9;b\né;2,5;a\n".encode("cp850"))
    options = "--no-header --encoding cp850 --missing=-9 --decimal ,"
    first, second = command(f"fit data.csv --target column_3 -o m --json {options}").json["columns"]
    assert (first["states"], second["range"], second["blanks"]) == (["NA", "é"], [1.5, 2.5], 1)
    command(f"{FIT} --sheet 2", error="has no sheet '2'")


def test_summary_escapes_control_characters(command):
    table = "[red]x,y\n\x1b[2J,\x1b[1m\nb,[/b]\n"
    result = command("fit - --target y -o model --encoding utf-8", table)
    assert "\x1b" not in result.out
    assert r"[red]x categorical \x1b[2J, b 0" in result.words


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--model forest", "there is no model 'forest'; the models are nb"),
        ("--set k=2", "no chosen model (nb) has the setting 'k'"),
        ("--set alpha", "NAME=VALUE"),
        ("--set alpha=1 --alpha 2", "given twice"),
        ("--alpha -1", "alpha must be a number, 0 or more"),
        ("--alpha much", "--alpha"),
        ("--numeric kde --numeric age=bins", "one KIND for all"),
        ("--ignore salary", "--ignore names the column 'salary'"),
        ("--ignore outcome", "names the target"),
        ("--target result", "--target names the column 'result'"),
        ("-o nowhere/model", "its directory does not exist"),
        ("-o .", "it is a directory"),
        ("-o -", "give -o a name"),
    ],
)
def test_invalid_options_print_one_line_and_write_no_file(command, options, error):
    assert command(f"{FIT} {options}", error=error).err.count("\n") == 1
    assert not Path("model").exists()


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_rejects_output_linked_to_data(command, link):
    link(Path("model"), "loans.csv")
    command(FIT, error="the output model is also an input")
    assert bk.read_table("loans.csv").height == 400


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "expects_warning"),
    [("repaid.", True), ("'Repaid", True), ("repaid。", True), ("repaid+", False)],
)
def test_warns_of_classes_that_differ_in_punctuation(
    command, loans, chunked, label, expects_warning
):
    frame = loans.with_columns(loans["outcome"].scatter(350, label))
    frame.write_csv("typed.csv")
    stderr = command("fit typed.csv --target outcome -o model").err
    assert stderr.count("differ only in punctuation") == expects_warning
    if expects_warning:
        with pytest.warns(bk.BayeskitWarning, match="differ only in punctuation"):
            bk.TAN().fit(frame.drop(frame.columns[0]), "outcome")


def test_summary_tells_apart_the_cuts_of_an_offset_column(command):
    rows = (f"{10**9 + index % 50}.5,{int(index % 50 > 20)}\n" for index in range(200))
    Path("offset.csv").write_text("x,y\n" + "".join(rows))
    assert "cut from 100000000" in command("fit offset.csv --target y --model weighted -o m").out
