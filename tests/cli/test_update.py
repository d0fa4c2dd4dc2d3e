from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bayeskit as bk


@pytest.fixture
def halves():
    """Write the example loans as old.csv and new.csv, and return them."""
    loans = bk.read_table("loans.csv")
    loans[:250].write_csv("old.csv")
    loans[250:].select(loans.columns[::-1]).with_columns(note=pl.lit("x")).write_csv("new.csv")
    return loans


def test_update_in_place_equals_a_weighted_fit(command, halves):
    command("fit old.csv --target outcome --model nb -o model")
    result = command("update model new.csv -o model --decay 0.5")
    assert result.words[-1] == "Saved model, which counts 275 rows: 250 old × 0.5 and 150 new"
    expected = bk.NaiveBayes().fit(halves, "outcome", np.repeat([0.5, 1], [250, 150]))
    np.testing.assert_allclose(
        bk.load("model").predict_proba(halves), expected.predict_proba(halves)
    )


def test_update_reads_cells_as_training_did(command):
    Path("old.csv").write_text(
        "id;x;code;y\n"
        + "".join(f"{i};{i},5;{['01', 'A'][i % 2]};{['1', 'b'][i % 2]}\n" for i in range(30))
    )
    Path("new.csv").write_text("x;code;y;w\n-9;01;1;2\n1,250;02;2;1\n")
    command("fit old.csv --target y --missing -9 --decimal , -o model")
    summary = command("update model new.csv -o next --weight w --json").json
    assert summary["new_states"] == {"code": ["02"]}
    assert [(entry["class"], entry["after"]) for entry in summary["classes"]] == [
        ("1", 17),
        ("2", 1),
        ("b", 15),
    ]
    assert bk.load("next").estimate_column_normals()[0][:2, 0].tolist() == [14.5, 1.25]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("bad.csv -o model", "line 3"),
        ("unlabelled.csv -o model", "lacks the column 'outcome', which holds the classes"),
        ("recoded.csv -o model --decay 0.9", "none of the model's"),
        ("narrow.csv -o model", "narrow.csv lacks the column 'age'"),
        ("empty.csv -o model", "no rows"),
        ("new.csv -o model --decay 0", "decay must be"),
        ("new.csv -o new.csv", "is also an input"),
        ("new.csv -o model.bif", "holds no counts"),
    ],
)
def test_failed_update_keeps_the_model(command, halves, arguments, error):
    command("fit old.csv --target outcome --model nb -o model")
    halves[:2].with_columns(income=pl.Series(["1", "much"])).write_csv("bad.csv")
    halves.drop("outcome").write_csv("unlabelled.csv")
    halves.with_columns(pl.col("outcome").cast(str).str.head(1)).write_csv("recoded.csv")
    halves.drop("age").write_csv("narrow.csv")
    halves[:0].write_csv("empty.csv")
    before = Path("model").read_bytes()
    command(f"update model {arguments}", error=error)
    assert Path("model").read_bytes() == before


def test_values_beyond_the_bins_count_in_the_end_bins(command, halves):
    command("fit old.csv --target outcome -o model")
    halves.with_columns(pl.col("income", "age") + 10**6).write_csv("rich.csv")
    result = command("update model rich.csv -o next --json")
    assert result.json["weight"] == 650
    assert result.err.count("so the end bins count them") == 2


def test_lists_a_new_class(command, halves):
    command("fit old.csv --target outcome --model nb -o model")
    halves.with_columns(outcome=pl.lit("prepaid")).write_csv("prepaid.csv")
    assert "New among the classes: 'prepaid'" in command("update model prepaid.csv -o next").words


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nb", "weighted", "tan", "kdb", "gaussian", "network"])
def test_row_numbers_that_restart_stay_out(command, halves, name):
    rows = halves.select("income", "age", "guarantor", "outcome").with_row_index("line")
    rows.write_csv("numbered.csv")
    command(f"fit numbered.csv --target outcome --model {name} -o model")
    for data in ("numbered.csv", "new.csv"):
        assert command(f"update model {data} -o model --json").json["new_kinds"] == {}
    assert bk.load("model").kinds_["line"] == "identifier"
    assert bk.load("model").class_count_.sum() == 950


def test_model_without_a_target_name_needs_one(command, halves):
    bk.save(bk.NaiveBayes().fit(halves.drop("outcome"), halves["outcome"].to_list()), "model")
    command("update model new.csv -o next", error="give --target")
    assert command("update model new.csv -o next --target outcome --json").json["weight"] == 550


def test_advice_for_a_model_without_counts_works(command, halves):
    command("fit old.csv --target outcome --model nb --set unlabelled=em -o model")
    result = command("update model new.csv -o next", error="run bayeskit fit on it with")
    Path("all").mkdir()
    halves[:250].write_csv("all/old.csv")
    halves[250:].write_csv("all/new.csv")
    options = result.err.rpartition(" with ")[2]
    assert command(f"fit all --target outcome -o next --json {options}").json["rows"] == 400


def test_updates_a_fitted_network(command):
    command("sample sprinkler.bif -n 200 --seed 0 -o rows.csv")
    result = command("update sprinkler.bif rows.csv -o next", error="no counts to add to")
    command(result.err.rpartition("run: bayeskit ")[2])
    assert command("update NEW.bayes rows.csv -o next --decay 0.25 --json").json["weight"] == 250
    for name, counts in bk.load("NEW.bayes").counts.items():
        np.testing.assert_allclose(bk.load("next").counts[name], 1.25 * counts)
    pl.read_csv("rows.csv")[:, 1:].write_csv("narrow.csv")
    command("update NEW.bayes narrow.csv -o next", error="lacks the column")
