from pathlib import Path

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.mixtures.latent_class.model import LatentClass


@pytest.fixture
def blobs_csv():
    """A table of numbers, whose even and odd rows lie apart."""
    points = np.random.default_rng(0).normal(size=(120, 2)) + 9 * (np.arange(120) % 2)[:, None]
    lines = [f"{i + 1},{x:.3f},{y:.3f},{1 + 2 * (i % 2)}" for i, (x, y) in enumerate(points)]
    Path("blobs.csv").write_text("\n".join(["id,x,y,w", *lines]))


@pytest.mark.slow
def test_selects_latent_classes_for_mixed_columns(command):
    result = command("cluster loans.csv -k 2 --ignore outcome --keep outcome")
    frame = bk.read_table("loans.csv").drop("outcome")
    header, *rows = result.rows
    assert header == ["outcome", "cluster", "p(0)", "p(1)"]
    expected = LatentClass(2).fit(frame).predict_proba(frame)
    assert np.array(rows)[:, 2:].astype(float) == pytest.approx(expected)
    assert result.err.startswith("Latent classes: 2 clusters\n")
    assert "salaried" in result.err


def test_selects_gaussian_mixture_and_excludes_identifier(command, blobs_csv):
    result = command("cluster blobs.csv --weight w -o out.csv")
    assert result.words[0] == "Gaussian mixture: 2 clusters, chosen by BIC"
    assert [line.split()[0] for line in result.words[1:5]] == ["cluster", "share", "x", "y"]
    assert sorted(result.words[2].split()[1:]) == ["25.0%", "75.0%"]
    assert "'id', which only identifies rows" in result.err
    actual = bk.read_table("out.csv")["cluster"].to_numpy()
    assert (actual == (actual[0] + np.arange(120)) % 2).all()
    assert "Latent" in command("cluster blobs.csv -k 2 --model latent").err


@pytest.mark.slow
@pytest.mark.parametrize("table", ["loans.csv --keep outcome", "blobs.csv --weight w --keep id"])
def test_output_is_independent_of_chunking(command, blobs_csv, table, request):
    in_memory = command(f"cluster {table} -k 2")
    request.getfixturevalue("chunked")(900)
    chunked = command(f"cluster {table} -k 2")
    assert chunked.err == in_memory.err
    actual, expected = (np.array(result.rows[1:]) for result in (chunked, in_memory))
    assert (actual[:, :2] == expected[:, :2]).all()
    assert actual[:, 2:].astype(float) == pytest.approx(expected[:, 2:].astype(float))


def test_selects_latent_classes_for_binary_columns(command):
    result = command("cluster - -k 2 --json", stdin="a,b\n" + "0,1\n1,0\n" * 10)
    assert "Latent" in result.err
    assert [*result.json[0]] == ["cluster", "p(0)", "p(1)"]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["loans.csv", "blobs.csv", "bare.csv --no-header"])
def test_predict_reproduces_cluster_output(command, blobs_csv, table):
    Path("bare.csv").write_text(Path("loans.csv").read_text().partition("\n")[2])
    assert command(f"cluster {table} -k 2 --save m").out == command(f"predict m {table}").out
    command(f"predict m {table} --target x", error="holds a mixture")
    command("query m", error="holds a mixture, not a network")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("-k 0", "-k takes"),
        ("-k many", "-k takes"),
        ("-k 401", "401 clusters in 400 rows"),
        ("--model gaussian", "--ignore 'employment'"),
        ("--model other", "--model"),
        ("--keep nope", "--keep names 'nope'"),
        ("--save loans.csv", "also an input"),
        ("--save x -o ./x", "both name x"),
        ("--save -", "give --save a name"),
    ],
)
def test_rejects_invalid_options(command, options, error):
    command(f"cluster loans.csv {options}", error=error)


def test_matches_watermelon_example(command):
    """The start is that of Zhou's Machine Learning."""
    command("example watermelon4.0")
    result = command(
        "cluster watermelon4.0.csv --start 6,22，27 --variance 0.1 --rounds 1 --save m"
    )
    assert result.err.startswith("Gaussian mixture: 3 clusters\n")
    steps = command("explain m watermelon4.0.csv").out
    for figure in ("= 3.811", "0.218751  0.404372  0.376876", "= 0.361041", "= 32.145"):
        assert figure in steps
    model = bk.load("m")
    assert model.n_iter_ == 1
    assert model.means_[0] == pytest.approx([0.490912, 0.251019], abs=1e-6)


def test_rejects_equal_start_rows(command):
    Path("few.csv").write_text("x,y\n0.5,1.5\n2.5,0.1\n0.5,1.5\n4.5,1.1\n")
    command("cluster few.csv --start 1,2,3", error="rows 1 and 3, which are equal")


@pytest.mark.parametrize(
    ("options", "shifted"),
    [("-k 2", "-k 2"), ("-k 2 --model latent",) * 2, ("--start 1,120", "--start 1,121")],
)
def test_empty_row_does_not_change_clusters(command, blobs_csv, options, shifted):
    header, first, *rest = Path("blobs.csv").read_text().splitlines()
    Path("gap.csv").write_text("\n".join([header, first, "," * header.count(","), *rest]))
    plain = command(f"cluster blobs.csv --ignore w --keep id {options}")
    with_empty_row = command(f"cluster gap.csv --ignore w --keep id {shifted}")
    assert with_empty_row.err == plain.err
    assert with_empty_row.rows[:2] + with_empty_row.rows[3:] == plain.rows


def test_clusters_keep_the_order_of_their_starting_rows(command, blobs_csv):
    for start, first in ("1,120", "0"), ("120,1", "1"):
        assert command(f"cluster blobs.csv --weight w --start {start}").rows[1][0] == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--start 0,1", "distinct row numbers"),
        ("--start 1,1", "distinct row numbers"),
        ("--start 1,x", "distinct row numbers"),
        ("--start 1,5", "has 4 rows"),
        ("--start 1,3", "row 3, which has a missing value"),
        ("--start 1,2 -k 3", "2 clusters"),
        ("--start 1,2 --model latent", "Gaussian"),
        ("--start 1,2 --variance nan", "above 0"),
        ("--rounds 1", "need --start"),
    ],
)
def test_rejects_invalid_start_options(command, options, message):
    Path("few.csv").write_text("x,y\n0.5,1.5\n2.5,0.1\n,3.5\n4.5,1.1\n")
    command(f"cluster few.csv {options}", error=message)


def write_survey():
    """Write eight answers from 1 to 5, an age and the true class, of which there are three."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=900)
    centres = np.array([[2] * 8, [4] * 8, [2, 4] * 4])
    answers = rng.normal(centres[truth], 0.8).round().clip(1, 5)
    rows = np.c_[answers, rng.normal(35 + 8 * truth, 9).round(), truth]
    header = ",".join([*(f"q{number}" for number in range(8)), "age", "truth"])
    np.savetxt("survey.csv", rows, "%d", ",", header=header, comments="")


@pytest.mark.slow
def test_survey_gets_latent_classes_without_kept_column(command):
    write_survey()
    result = command("cluster survey.csv --keep truth --save m")
    assert result.err.startswith("Latent classes: 3 clusters")
    assert result.rows[0][:2] == ["truth", "cluster"]
    assert "truth" not in bk.load("m").kinds_


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--keep W", ["x", "y"]),
        ("--keep w --weight w", ["x", "y"]),
        ("--keep w --ignore w", ["x", "y"]),
        ("--keep w --keep x --start 1,2", ["y"]),
        ("--keep w --categorical w", ["x", "y", "w"]),
    ],
)
def test_kept_column_is_a_feature_only_if_typed(command, blobs_csv, options, expected):
    command(f"cluster blobs.csv -k 2 --ignore id {options} --save m")
    assert list(bk.load("m").kinds_) == expected


def test_rounded_values_form_one_cluster(command):
    values = np.random.default_rng(0).normal(50, 1.5, 500).round() / 10
    np.savetxt("rounded.csv", values, "%.1f", header="x", comments="")
    assert command("cluster rounded.csv").err.startswith("Gaussian mixture: 1 cluster,")


@pytest.mark.parametrize("options", ["", "--start 1,2", "--model latent"])
def test_saved_mixture_applies_its_missing_values(command, blobs_csv, options):
    command(f"cluster blobs.csv -k 2 --ignore id --ignore w --missing=-999 {options} --save m")
    scores = bk.load("m").score_samples({"x": [-999, None], "y": [1.5, 1.5]})
    assert scores[0] == scores[1]


@pytest.mark.slow
def test_prints_the_comparison_of_a_range(command):
    line = "cluster loans.csv --ignore outcome -k 1-3 -o out.csv"
    model = LatentClass([1, 2, 3]).fit(bk.read_table("loans.csv").drop("outcome"))
    header, *rows = command(line).words[-4:]
    assert header == "clusters log-likelihood parameters AIC BIC entropy smallest"
    assert [row.split()[4] for row in rows] == [f"{bic:.2f}" for bic in model.bics_.values()]
    assert [row.endswith("chosen") for row in rows] == [False, True, False]
    summary = command(f"{line} --json").json
    assert (summary["clusters"], summary["entropy"]) == (2, pytest.approx(model.entropy_))
    assert summary["comparison"] == [*map(pytest.approx, model.comparison_.to_dicts())]
    assert len(bk.read_table("out.csv")) == 400


@pytest.mark.parametrize(
    ("options", "model_class"), [("", bk.GaussianMixture), ("--model latent", LatentClass)]
)
def test_writes_estimates_with_standard_errors(command, blobs_csv, options, model_class):
    options += " --weight w --keep id --tol 1e-9 --max-iter 500 --save m"
    command(f"cluster blobs.csv -k 2 {options} --estimates out.csv --robust")
    rows = bk.read_table("blobs.csv").drop("id")
    model = bk.load("m")
    assert (type(model), model.tol, model.max_iter) == (model_class, 1e-9, 500)
    expected = model.compute_standard_errors(rows, "w", robust=True)["standard_error"]
    assert [*bk.read_table("out.csv")["standard_error"]] == pytest.approx([*expected])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 3-2", "a range such as 1-6"),
        ("--robust", "--robust needs --estimates"),
        ("--start 1,2 --rounds 1 --tol 0.1", "omit --tol and --max-iter"),
        ("--estimates e.csv -o e.csv", "-o and --estimates both name"),
        ("--estimates loans.csv", "also an input"),
    ],
)
def test_rejects_invalid_survey_options(command, options, message):
    command(f"cluster loans.csv {options}", error=message)
