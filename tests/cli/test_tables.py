"""How the subcommands read and write tables."""

import gzip
import lzma
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

import bayeskit as bk

TRAINING = "x,g,w,y\n1.5,u,1,a\n2.5,u,1,a\n3.5,u,1,a\n7.5,v,1,b\n9.5,v,1,b\n"
PRIOR = pytest.approx(4 / 7)


@pytest.mark.parametrize("rows", ["x,g\n1,u\n,\n\n9,v\n,\n", "g\nu\n\nv\n\n"])
def test_empty_row_is_predicted_from_prior(command, rows):
    ignored = "--ignore w" + " --ignore x" * ("x" not in rows)
    command(f"fit - --target y {ignored} -o model", TRAINING.replace("\n7", "\n,,,\n7"))
    predictions = command("predict model - --keep g --json", rows).json
    assert [row["g"] for row in predictions] == ["u", None, "v"]
    assert predictions[1]["p(a)"] == PRIOR


@pytest.mark.parametrize(
    ("first", "second"), [("1.1", "1.10"), ("100", "1E2"), ("1", "1.0"), ("+1", "1")]
)
def test_categorical_labels_keep_their_spelling(command, first, second):
    rows = "v,y\n" + f"{first},a\n{second},b\n" * 10
    [column] = command("fit - --target y --categorical v -o model --json", rows).json["columns"]
    assert column["states"] == [first, second]
    predictions = command("predict model - --json", f"v\n{second}\n{first}\n").json
    assert [row["p(a)"] for row in predictions] == pytest.approx([1 / 12, 11 / 12])
    results = command("evaluate - --target y --categorical v --json", rows).json["results"]
    assert results["nb"]["error"] == 0
    command("learn - --categorical v -o net.bk", rows)
    predictions = command("predict net.bk - --target y --json", f"v\n{second}\n{first}\n").json
    assert [row["prediction"] for row in predictions] == ["b", "a"]


def test_categorical_integers_remain_integers(command):
    summary = command("fit - --target y --categorical v -o m --json", "v,y\n10,a\n2,b\n,b\n").json
    assert summary["columns"][0]["states"] == [2, 10]


def test_saved_model_applies_read_options(command):
    rows = "x;y\n1,5;a\n2,5;a\n-999;a\n1.233,5;b\n1.234,5;b\n"
    command("fit - --target y --missing -999 --decimal , -o model", rows)
    bk.save(bk.load("model"), "again")
    assert Path("again").read_bytes() == Path("model").read_bytes()
    missing, large = command("predict model - --json", "x\n-999\n1.234\n").json
    assert (missing["p(a)"], large["prediction"]) == (PRIOR, "b")
    overrides = "--missing ? --decimal ."
    number, small = command(f"predict model - {overrides} --json", "x\n-999\n1.234\n").json
    assert (number["p(a)"] != PRIOR, small["prediction"]) == (True, "a")


def test_saved_network_applies_missing_markers(command):
    command("learn - --missing gone -o net.bk", "g,y\n" + "u,a\nv,b\n" * 10 + "gone,a\n")
    assert not command("predict net.bk - --target y", "g\ngone\n").err


@pytest.mark.parametrize("line", ["predict model loans.csv", "sample sprinkler.bif -n 9 --seed 0"])
def test_extension_selects_output_format(command, loans, line):
    text, rows = command(line).out, command(f"{line} --json").json
    for name in ["csv.gz", "TSV", "parquet", "json", "jsonl", "txt"]:
        command(f"{line} -o out.{name}")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == text
    assert Path("out.txt").read_text() == text
    assert Path("out.TSV").read_text() == text.replace(",", "\t")
    assert pl.read_parquet("out.parquet").to_dicts() == rows
    assert pl.read_json("out.json").to_dicts() == pl.read_ndjson("out.jsonl").to_dicts() == rows


@pytest.mark.parametrize("line", ["predict absent absent.csv", "sample absent -n 1"])
def test_rejects_unsupported_format_before_reading(command, line):
    command(f"{line} -o out.xlsx", error="cannot write out.xlsx: rows are written as .csv")
    command(f"{line} -o out.tsv --json", error="cannot write out.tsv as JSON")


def test_row_errors_include_file_and_line(command):
    Path("t.csv").write_text(TRAINING)
    Path("bad.csv").write_text(TRAINING.replace("7.5,v,1", "\n7.5,v,-1"))
    for line in ["fit bad.csv -o m", "evaluate bad.csv", "evaluate t.csv --test bad.csv"]:
        command(f"{line} --target y --weight w", error="bad.csv, line 6 has weight -1")
    command("learn bad.csv --weight w -o n.bif", error="bad.csv, line 6 has weight -1")
    command("fit t.csv --target y --ignore w -o m")
    command("predict m -", "x,g\n1,u\n,\n\nten,v\n", error="line 5, column 'x': 'ten'")
    command("fit - --target y --alpha 0 -o m", "g,h,y\nu,p,a\nv,q,b\n")
    Path("new.csv").write_text("g,h\nu,p\nu,q\n")
    command("predict m new.csv", error="every class rules out new.csv, line 3")
    command("evaluate t.csv --target y --test new.csv", error="'y', which new.csv lacks")
    command("fit - --target y --model multinomial -o m", "g,h,y\n1,0,a\n0,2,b\n")
    pl.DataFrame({"g": [1, -1], "h": [0, 0]}).write_parquet("new.parquet")
    command("predict m new.parquet", error="new.parquet, row 2, column 'g' holds -1")


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"fit loans.csv --target outcome -o m --{option} purpsoe"
            for option in ("ignore", "categorical", "text", "weight", "target")
        ),
        "learn loans.csv --categorical purpsoe -o n.bif",
        "cluster loans.csv --categorical purpsoe",
        "predict model loans.csv --keep purpsoe",
    ],
)
def test_suggests_nearest_column_name(command, loans, line):
    command(line, error="Did you mean 'purpose'?")


def test_reads_own_json_output_and_compressed_tables(command, loans):
    expected = command("predict model loans.csv --json").json
    command("predict model loans.csv -o out.json")
    assert bk.read_table("out.json").to_dicts() == expected
    loans.write_ipc("t.feather")
    Path("t.json.xz").write_bytes(lzma.compress(loans.write_json().encode()))
    for name in ("t.feather", "t.json.xz"):
        assert command(f"predict model {name} --json").json == expected


def test_keeps_temporal_columns_as_text(command, loans):
    extra = {"day": date(2024, 1, 31), "wait": timedelta(hours=30), "city": pl.lit("New\u00a0York")}
    loans.with_columns(**extra).write_parquet("t.parquet")
    rows = command("predict model t.parquet --keep day --keep wait --keep city").rows
    assert rows[1][:3] == ["2024-01-31", "P1DT6H", "New York"]
    command("predict model t.parquet --keep waitt", error="Did you mean 'wait'?")


@pytest.mark.parametrize("extension", ["csv", "json"])
def test_finds_action_column_of_loss(command, loans, extension):
    loss = bk.read_table("loss.csv")
    getattr(loss.select(loss.columns[::-1]), f"write_{extension}")(f"reversed.{extension}")
    expected = command("predict model loans.csv --loss loss.csv").out
    assert command(f"predict model loans.csv --loss reversed.{extension}").out == expected


def test_header_option_overrides_detection(command):
    rows = "u,a\nv,a\nu,b\nv,b\n"
    assert "holds values" in command("fit - --target column_2 -o m", rows).err
    command("fit - --target a --header -o m", rows)
    command("fit - --target a --header --no-header -o m", rows, error="cannot both be given")
