from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.io.formats.csv import chunks


def test_probabilities_and_decisions_match_library(command, loans):
    assert not command("predict model loans.csv --loss loss.csv -o out.csv").out
    out, model = pl.read_csv("out.csv"), bk.load("model")
    assert ",".join(out.columns) == (
        "prediction,p(defaulted),p(repaid),decision,risk(lend),risk(refuse),risk(review)"
    )
    assert out["prediction"].to_list() == model.predict(loans).tolist()
    assert out["decision"].to_list() == model.decide(loans, "loss.csv").tolist()
    assert np.array_equal(out[:, 1:3].to_numpy(), model.predict_proba(loans))
    assert np.array_equal(out[:, 4:].to_numpy(), model.risk(loans, "loss.csv"))


def test_output_is_independent_of_slice_size(command, loans, monkeypatch):
    expected = command("predict model loans.csv").out
    monkeypatch.setattr("bayeskit.io.row_writers._MAX_SLICE_CELLS", 100)
    assert command("predict model loans.csv").out == expected
    assert (
        command("predict model loans.csv --json").json == pl.read_csv(expected.encode()).to_dicts()
    )


def test_empty_table_produces_no_rows(command, loans):
    header = ",".join(loans.columns) + "\n"
    assert command("predict model -", header).rows == [["prediction", "p(defaulted)", "p(repaid)"]]
    assert command("predict model - --json", header).json == []


def test_known_labels_are_not_parsed_as_missing_or_numeric(command):
    command("fit - --target y --missing ? -o model", "x,y\nNA,1\nNA,1\n007,2\n7,3\nseven,3\n")
    [row] = command("predict model - --json", "X,other\nNA,1\n").json
    joint = [3 * 3 / 6, 2 * 1 / 5, 3 * 1 / 6]
    assert (row["prediction"], row["p(1)"]) == (1, pytest.approx(joint[0] / sum(joint)))
    result = command("predict model -", "x\nNA\n007\n7\n8\n")
    assert [row[0] for row in result.rows[1:4]] == ["1", "2", "3"]
    assert result.err.startswith("notice: column 'x': 1 row holds a value that training never saw")


def test_kept_columns_are_copied_verbatim(command):
    command("fit - --target y -o model", "x,y\n0.5,a\n3.5,a\n9.5,b\n12.5,b\n")
    numbers = "".join(f"{n}.5,,,{n}\n" for n in range(20))
    table = f"x,^id$,prediction,unused\n1.50,007,NA,oops\n{numbers}"
    result = command("predict model - --keep ^id$ --keep x --keep prediction", table)
    assert result.rows[0][:4] == ["^id$", "x", "prediction_2", "prediction"]
    assert result.rows[1][:4] == ["007", "1.50", "NA", "a"]
    assert not result.err


def test_escapes_formulas_in_csv(command):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-1", "+", "-1.5e3"]
    table = "=x,y\n" + "".join(f"{label},{label}\n" for label in labels * 2)
    command("fit - --target y -o model", table)
    header, *rows = command("predict model - --keep =x", table).rows
    escaped = ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-1", "+", "-1.5e3"]
    assert [row[:2] for row in rows[:7]] == [[label, label] for label in escaped]
    assert header[0] == "'=x"
    assert command("predict model - --json", table).json[0]["prediction"] == "=1+1"


def test_escapes_control_characters_on_terminal(command, monkeypatch):
    command("fit - --target y -o model --encoding utf-8", "x,y\na,\x1b[2J\n")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert command("predict model -", "x\na\n").out == "prediction,p(\\x1b[2J)\n\\x1b[2J,1.0\n"


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("true", "false")])
def test_preserves_consistent_boolean_spelling(command, yes, no):
    command("fit - --target y -o model", f"x,y\na,{yes}\nb,{no}\n")
    header, row = command("predict model -", "x\na\n").rows
    assert (header[2], row[0]) == (f"p({yes})", yes)


@pytest.mark.parametrize(
    "table", ["x,y\na,true\nb,false\na,TRUE\n", '{"x": "a", "y": true}\n{"x": "b", "y": false}\n']
)
def test_normalizes_boolean_classes(command, table):
    command("fit - --target y -o model", table)
    header, row = command("predict model -", "x\na\n").rows
    assert (header[2], row[0]) == ("p(True)", "True")
    assert command("predict model - --json", "x\na\n").json[0]["prediction"] is True


@pytest.mark.slow
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("target_index", [0, 3, 8])
def test_target_is_optional_in_headerless_table(command, loans, header, target_index):
    expected, features = command("predict model loans.csv").out, loans.drop("outcome")
    table = features.clone().insert_column(target_index, loans["outcome"])
    target = "outcome" if header else f"column_{target_index + 1} --no-header"
    command(f"fit - -o model --model nb --target {target}", table.write_csv(include_header=header))
    for frame in table, features:
        result = command("predict model - --no-header", frame.write_csv(include_header=False))
        assert result.out == expected


def test_rejects_ambiguous_headerless_table(command):
    command("fit - --target y -o model", "a,b,y\n0,1,0\n1,0,1\n")
    command("predict model - --no-header", "0,1,0\n", error="has 3 columns and no header")
    command("predict model - --no-header", "0\n", error="has 1 column and no header")
    command("fit - --no-header --target column_1 --ignore column_3 -o model", "y,a,p\nn,b,q\n")
    command("predict model - --no-header", "a,p\n", error="it is not clear which")


def test_model_fitted_to_array_matches_columns_by_position(command):
    bk.save(bk.NaiveBayes().fit([[0.5, 9.5], [9.5, 0.5]], ["low", "high"]), "model")
    assert command("predict model - --no-header", "9.5,0.5\n").rows[1][0] == "high"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("loans.csv model", "loans.csv is not a saved bayeskit model"),
        ("model loss.csv", "has none of the model's columns: 'income'"),
        ("model -", "lacks the columns 'income'"),
        ("model loans.csv --keep id", "--keep names 'id', which loans.csv lacks"),
        ("model loans.csv --loss loans.csv", "'action' as its first header cell"),
        ("model loans.csv -o ./model", "also an input"),
        ("model loans.csv --loss loss.csv -o loss.csv", "also an input"),
    ],
)
def test_rejects_invalid_classifier_arguments(command, loans, arguments, error):
    command(f"predict {arguments}", "age\n30\n", error=error)


def test_reads_gbk_file(command, shared):
    Path("melons.csv").symlink_to(shared / "wild" / "watermelon3_gbk.csv")
    command("fit melons.csv --target 好瓜 -o model")
    header, *rows = command("predict model melons.csv --keep 好瓜").rows
    assert header == ["好瓜", "prediction", "p(否)", "p(是)"]
    assert sum(truth == prediction for truth, prediction, *_ in rows) == 14


def test_network_predicts_target_from_partial_evidence(command):
    Path("cost.csv").write_text("action,yes,no\nhat,0,1\nbare,2,0\n")
    line = "predict sprinkler.bif - --target Rain --keep day --loss cost.csv --json"
    first, second = command(line, "day,cloudy,rain\n01,yes,no\n02,,no\n").json
    expected = {"p(yes)": 0.7, "p(no)": 0.3, "risk(hat)": 0.3, "risk(bare)": 1.4}
    assert first == pytest.approx({"day": "01", "prediction": "yes", "decision": "hat"} | expected)
    assert (second["p(yes)"], second["decision"]) == (pytest.approx(0.31), "bare")


@pytest.mark.parametrize("row", ["yes,,?\n", "yes,,no,\n"])
def test_headerless_columns_follow_variable_order(command, row):
    [prediction] = command("predict sprinkler.bif - --target rain --no-header --json", row).json
    assert prediction["p(yes)"] == pytest.approx(0.7)


def test_float_cell_matches_integer_state_name(command):
    tables = {"x": [0.5, 0.5], "y": [[1, 0], [0, 1]]}
    bk.save(bk.Network({"x": ["1", "0"], "y": ["a", "b"]}, {"y": ["x"]}, tables), "net")
    assert [row[0] for row in command("predict net - --target y", "x\n0.0\n1.0\n").rows[1:]] == [
        "b",
        "a",
    ]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("sprinkler.bif loans.csv", "holds a network: give --target one of 'cloudy'"),
        ("sprinkler.bif loans.csv --target fog", "has no variable 'fog'"),
        ("sprinkler.bif loans.csv --target rain", "none of the model's columns"),
        ("sprinkler.bif loans.csv --target rain --no-header", "5 columns or more"),
        ("- - --target rain", "not both"),
    ],
)
def test_rejects_invalid_network_arguments(command, line, error):
    command(f"predict {line}", error=error)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["nb", "gaussian"])
def test_warns_once_of_outliers_with_row_count(command, loans, chunked, model):
    command(f"fit loans.csv --target outcome --model {model} -o model")
    assert "unit" not in command("predict model loans.csv").err
    rows = loans["debt_ratio"].is_not_null().arg_true()[::100]
    loans.with_columns(loans["debt_ratio"].scatter(rows, 35)).write_csv("percent.csv")
    [line] = command("predict model percent.csv").err.splitlines()
    assert f"'debt_ratio': {len(rows)} rows hold a number over 10 standard deviations" in line
    assert "(such as 35)" in line


def test_kept_columns_need_no_extra_pass(command, loans, chunked, monkeypatch):
    calls, parse = [], chunks.parse_delimited
    monkeypatch.setattr(chunks, "parse_delimited", lambda *args: calls.append(1) or parse(*args))
    command("predict model loans.csv")
    baseline_call_count = len(calls)
    rows = command("predict model loans.csv --keep outcome --keep debt_ratio").rows
    assert len(calls) == 2 * baseline_call_count > 2
    assert [row[0] for row in rows[1:]] == loans["outcome"].to_list()


def test_reasons_follow_the_decision_and_equal_the_library(command, loans):
    rows = command("predict model loans.csv --loss loss.csv --reasons 2 --json").json
    expected = bk.load("model").select_reasons(loans, 2, "loss.csv")
    assert [{name: row[name] for name in expected.columns} for row in rows] == expected.to_dicts()


def test_reasons_count_each_warning_once(command, loans):
    loans.with_columns(housing=pl.lit("castle")).write_csv("new.csv")
    warnings = command("predict model new.csv").err
    assert "castle" in warnings
    assert command("predict model new.csv --reasons 1").err == warnings


def test_reasons_reject_a_network(command):
    command("predict sprinkler.bif loans.csv --reasons 1", error="--reasons needs a classifier")
