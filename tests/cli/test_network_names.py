from pathlib import Path

import pytest


@pytest.mark.parametrize("column", ["sprink_ler", "sprinklr"])
def test_predict_rejects_misspelled_column(command, column):
    state = command("query sprinkler.bif sprinkler --map --json").json["sprinkler"]
    Path("rows.csv").write_text(rows := f"id,{column}\n1,{state}\n")
    error = "Did you mean 'sprinkler'?"
    command("predict sprinkler.bif rows.csv --target rain", error=error)
    command("predict sprinkler.bif - --target rain", stdin=rows, error=error)


def test_predict_ignores_unrelated_columns(command):
    state = command("query sprinkler.bif wet --map --json").json["wet"]
    Path("rows.csv").write_text(f"id,sprinkles,rains,wet\n1,12.5,{state},{state}\n")
    expected = command("predict sprinkler.bif - --target rain", stdin=f"wet\n{state}\n").out
    assert command("predict sprinkler.bif rows.csv --target rain").out == expected


@pytest.mark.parametrize(
    "line",
    [
        "query sprinkler.bif rian",
        "query sprinkler.bif --given rian=yes",
        "predict sprinkler.bif loans.csv --target rian",
    ],
)
def test_unknown_variable_suggests_nearest(command, line):
    command(line, error="Did you mean 'rain'?")
