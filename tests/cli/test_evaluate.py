import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bayeskit as bk

EVALUATE = "evaluate loans.csv --target outcome"
EVALUATE_TWO_FOLDS = f"{EVALUATE} --folds 2"


def test_metrics_match_library(command):
    options = "--model tan --model nb --loss loss.csv --folds 3 --seed 4 --alpha 2"
    summary = command(f"{EVALUATE} {options} --json").json
    loans, model = bk.read_table("loans.csv"), bk.NaiveBayes(alpha=2)
    expected = bk.evaluate(model, loans, "outcome", "loss.csv", 3, random_state=4)
    result = summary["results"]["nb"]
    assert (summary["rows"], summary["folds"], summary["actions"][0]) == (400, 3, "lend")
    assert [result["log_loss"], result["cost"]] == [expected.log_loss, expected.cost]
    assert result["confusion"] == expected.confusion.tolist()
    assert summary["results"]["majority class"]["error"] == 103 / 400


def get_model_names(result):
    *models, baseline = result.json["results"]
    assert baseline == "majority class"
    return " ".join(models)


def test_default_models_share_folds(command):
    result = command(f"{EVALUATE_TWO_FOLDS} --json")
    assert (get_model_names(result), result.err) == ("nb weighted spode tan aode gaussian auto", "")
    expected = bk.evaluate(bk.TAN(), bk.read_table("loans.csv"), "outcome", cv=2)
    assert result.json["results"]["tan"]["brier"] == expected.brier
    assert (
        get_model_names(command("evaluate - --target y --json", "x,y\n" + "a,b\nc,d\n" * 5)) == "nb"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "models", "notice"),
    [
        (
            "--numeric kde",
            "nb weighted spode tan aode gaussian auto",
            "'numeric' does not apply to weighted, spode, tan",
        ),
        (
            "--text purpose",
            "nb weighted spode tan aode auto",
            "gaussian: it cannot read the text in 'purpose'",
        ),
        (
            "--set categorical=auto",
            "nb weighted spode tan aode auto",
            "left out gaussian: GaussianBayes cannot",
        ),
        ("--set root=height", "nb weighted spode aode gaussian auto", "left out tan: root names"),
    ],
)
def test_warns_of_option_unsupported_by_default_model(command, options, models, notice):
    result = command(f"{EVALUATE_TWO_FOLDS} {options} --json")
    assert get_model_names(result) == models
    assert notice in result.err


def test_omits_oversized_models_unless_named(command, monkeypatch):
    rows = "".join(f"a{n % 999},b{n % 998},{n % 2}\n" for n in range(3000))
    result = command("evaluate - --target y --folds 2 --json", "a,b,y\n" + rows)
    assert (get_model_names(result), "are costly" in result.err) == ("nb weighted auto", True)
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "1.2e-4")
    monkeypatch.setattr("bayeskit.io.limits.COLUMN_BYTES", 1)
    result = command(f"{EVALUATE} --json")
    assert get_model_names(result) == "nb tan gaussian"
    assert "left out aode: counting pairs" in result.err
    command(f"{EVALUATE} --model nb --model aode", error="counting pairs")


@pytest.mark.parametrize(
    ("mean", "first_cell", "is_selected"), [(0.3, 0, True), (3, 0, False), (0.3, -1, False)]
)
def test_selects_count_models_only_for_sparse_counts(command, mean, first_cell, is_selected):
    cells = np.random.default_rng(0).poisson(mean, (60, 25))
    cells[0, 0] = first_cell
    pl.DataFrame(cells).with_columns(y=np.arange(60) % 2).write_csv("words.csv")
    result = command("evaluate words.csv --target y --folds 2 --json")
    assert get_model_names(result).endswith("multinomial bernoulli complement auto") == is_selected


def test_count_models_ignore_identifier_column(command):
    cells = np.random.default_rng(0).poisson(0.3, (60, 25))
    frame = pl.DataFrame(cells).with_columns(y=np.arange(60) % 2)
    frame.write_csv("words.csv")
    frame.with_row_index("id").write_csv("indexed.csv")
    expected = command("evaluate words.csv --target y --folds 2 --json").json["results"]
    actual = command("evaluate indexed.csv --target y --folds 2 --json").json["results"]
    for name in ("multinomial", "bernoulli", "complement"):
        assert actual[name]["log_loss"] == expected[name]["log_loss"]


def test_prints_only_best_confusion_matrix_by_default(command):
    def get_matrix_titles(line):
        return [words for words in command(line).words if words.endswith(": predictions")]

    line = f"{EVALUATE_TWO_FOLDS} --model tan --model nb --model gaussian"
    for options, metric in [("", "log_loss"), ("--loss loss.csv", "cost")]:
        results = command(f"{line} {options} --json").json["results"]
        best = min(results, key=lambda name: results[name][metric])
        assert get_matrix_titles(f"{line} {options}") == [f"{best}: predictions"]
    assert len(get_matrix_titles(f"{line} --confusion")) == 3


def test_reads_test_table_with_training_labels(command):
    Path("train.csv").write_text("x,id,y\n+,1,a\n-,2,b\n+,3,a\n")
    line = "evaluate train.csv --target y --ignore id --test - --alpha 0"
    result = command(line, "y,x\nb,-\nb,-\na,-\n")
    assert result.words[0] == "Test on 3 rows"
    assert result.words[3].startswith("nb 33.33% inf")
    assert result.words[-3:] == ["true class a b", "a 0 1", "b 0 2"]
    assert command(f"{line} --json", "y,x\na,-\n").json["results"]["nb"]["log_loss"] is None


def test_omits_large_confusion_matrix_from_text(command):
    table = "x,y\n" + "".join(f"x{n},y{n}\n" for n in range(25)) * 5
    assert "too many to show" in command("evaluate - --target y --model nb", table).out


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (f"{EVALUATE} --folds 1", "cannot make 1 folds"),
        (f"{EVALUATE} --folds 3 --test loans.csv", "either it or --folds"),
        (f"{EVALUATE} --group purpose --time age", "not both"),
        (f"{EVALUATE} --group porpose", "Did you mean 'purpose'"),
        (f"{EVALUATE} --time purpose", "time must hold dates or numbers: loans.csv, line"),
        (f"{EVALUATE} --seed -1", "--seed"),
        ("evaluate - --target y --test -", "not both"),
        ("evaluate - --target y", "input is empty"),
    ],
)
def test_rejects_invalid_options(command, line, error):
    command(line, error=error)


@pytest.mark.slow
def test_example_copies_files_and_evaluates_decisions(command):
    result = command("example --copy new")
    words = result.words
    assert not result.err
    assert any(line.startswith("nb 14.00% ") for line in words)
    assert "true class lend refuse review" in words
    assert Path("new/loans.csv").read_bytes() == Path("loans.csv").read_bytes()
    assert len(bk.read_network("new/sprinkler.bif")) == 4


def test_example_copy_does_not_overwrite_modified_files(command):
    command("example loans.csv loss.csv sprinkler.bif --copy .")  # the files exist, unmodified
    Path("loss.csv").write_text("mine")
    command("example --copy .", error="loss.csv already exists")
    assert Path("loss.csv").read_text() == "mine"


@pytest.mark.slow
def test_report_matches_library(command):
    assert command(f"{EVALUATE} --model nb --loss loss.csv --report a.html --lang zh --json").json
    evaluation = bk.evaluate(
        {"nb": bk.NaiveBayes()}, bk.read_table("loans.csv"), "outcome", "loss.csv"
    )
    assert Path("a.html").read_text("utf-8") == bk.report(evaluation, language="zh").html


def test_rejects_unwritable_report_before_reading_data(command, monkeypatch):
    line = "evaluate absent.csv --target y"
    Path("loss.html").hardlink_to("loss.csv")
    command(f"{line} --loss loss.csv --report loss.html", error="is also an input")
    command(f"{line} --report page.pdf", error="must be one of .html")
    command(f"{line} --report nowhere/page.html", error="directory does not exist")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    command(f"{line} --report page.html", error="pip install '.[plot]'")


@pytest.mark.parametrize("models", ["", "--model nb", "--model tan --model nb"])
def test_unlabelled_rows_used_by_em_are_not_reported_as_dropped(command, models):
    table = "x,z,y\n" + "a,c,p\nb,d,q\n" * 5 + "a,d,\n" * 3
    notices = command(f"evaluate - --target y {models} --set unlabelled=em", table).err
    assert "3 rows without a class will help to train 'nb'" in notices
    assert "left out" not in notices


@pytest.fixture
def dated_loans(command):
    """Write loans with a customer, a date and a margin, and a loss that reads two columns."""
    rows = np.arange(400)
    bk.read_table("loans.csv").with_columns(
        customer=pl.Series([f"c{row % 130}" for row in rows]),
        date=pl.Series((np.datetime64("2024-01-01") + rows * 7 % 90).astype(str)),
        margin=pl.Series(100.5 + rows % 50),
    ).write_csv("dated.csv")
    Path("shares.csv").write_text("action,repaid,defaulted\nlend,0,20*age\nrefuse,margin,0\n")
    return bk.read_table("dated.csv")


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--group customer --ignore date", {"groups": "customer", "ignore": ["margin", "date"]}),
        (
            "--time date --ignore date --ignore customer",
            {"time": "date", "ignore": ["margin", "customer"]},
        ),
    ],
)
def test_group_time_and_row_losses_match_library(
    command, dated_loans, chunked, monkeypatch, is_streamed, line, options
):
    expected = bk.evaluate(bk.NaiveBayes(), dated_loans, "outcome", "shares.csv", 2, **options)
    chunked(12_000)
    if is_streamed:
        monkeypatch.setattr(sys.modules["bayeskit.cli.evaluate"], "_LOADED_MEMORY_FRACTION", 0)
        monkeypatch.delattr("bayeskit.data.files.file_stream.FileStream.collect_table")
    line = f"evaluate dated.csv --target outcome --loss shares.csv --ignore margin {line}"
    summary = command(f"{line} --folds 2 --model nb --json").json
    actual = summary["results"]["nb"]
    assert summary["rows"] == expected.n_rows
    for name in ("cost", "log_loss", "roc_auc", "average_precision"):
        assert actual[name] == pytest.approx(getattr(expected, name))
    curves = expected.compute_curves(max_points=101)
    assert actual["curves"]["cost"] == pytest.approx(curves["cost"].to_list())


def test_streams_test_file(command, loans, chunked, monkeypatch):
    loans[:100].write_csv("training.csv")
    line = "evaluate training.csv --target outcome --test loans.csv --model nb --json"
    expected = command(line).json["results"]["nb"]
    chunked(12_000)
    monkeypatch.setattr(sys.modules["bayeskit.cli.evaluate"], "_LOADED_MEMORY_FRACTION", 0)
    monkeypatch.setattr("bayeskit.data.files.file_stream.get_memory_limit", lambda: 0)
    actual = command(line).json["results"]["nb"]
    assert actual["confusion"] == expected["confusion"]
    assert actual["log_loss"] == pytest.approx(expected["log_loss"])


def test_group_column_does_not_select_default_models(command):
    rows = "".join(f"a{n % 3},g{n % 7},{n % 2}\n" for n in range(40))
    result = command("evaluate - --target y --group g", "a,g,y\n" + rows)
    assert result.words[0] == "5-fold cross-validation on 40 rows, with each 'g' in one fold"
    assert "tan" not in result.out
