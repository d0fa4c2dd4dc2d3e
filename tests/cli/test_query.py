import math
from pathlib import Path

import pytest

import bayeskit as bk

QUERY = "query sprinkler.bif"


def test_prints_posterior_as_table_or_json(command):
    line = f"{QUERY} cloudy --given rain=yes"
    assert command(line).words == ["cloudy probability", "yes 0.903226", "no 0.096774"]
    expected = pytest.approx({"yes": 28 / 31, "no": 3 / 31})
    assert command(f"{line} --json").json == {"cloudy": expected}


def test_computes_all_marginals_of_network_on_stdin(command):
    marginals = command("query - --given Cloudy=no --json", Path("sprinkler.bif").read_text()).json
    assert [*marginals] == ["cloudy", "sprinkler", "rain", "wet"]
    assert [marginals[name]["yes"] for name in marginals] == pytest.approx([0, 0.6, 0.05, 0.5176])


def test_applies_encoding_option(command):
    Path("n.bif").write_text(Path("sprinkler.bif").read_text().replace("wet", "mouillé"), "cp850")
    assert "mouillé" in command("query n.bif --encoding cp850 --json").json


def test_joint_mpe_map_and_probability_queries(command):
    assert command(f"{QUERY} cloudy rain --joint --json").json[1] == {
        "states": {"cloudy": "yes", "rain": "no"},
        "probability": pytest.approx(0.12),
    }
    assignment = command(f"{QUERY} --mpe --given wet=yes --json").json
    assert assignment == {"cloudy": "no", "sprinkler": "yes", "rain": "no"}
    assert command(f"{QUERY} rain --map --given cloudy=yes").words == ["variable state", "rain yes"]
    result = command(f"{QUERY} --probability --given rain=yes --json").json
    assert result == pytest.approx({"probability": 0.31, "log_probability": math.log(0.31)})


def test_applies_soft_evidence(command):
    marginals = command(f"{QUERY} cloudy --likelihood 'cloudy=no:1, yes:3e0' --json").json
    assert marginals["cloudy"]["yes"] == pytest.approx(1.2 / 1.8)


@pytest.mark.parametrize("method", ["gibbs", "weighting"])
def test_sampling_is_accurate_and_reproducible(command, method):
    line = f"{QUERY} cloudy --given rain=yes --method {method} -n 20000 --seed 1 --json"
    assert command(line).json == command(line).json
    assert command(line).json["cloudy"]["yes"] == pytest.approx(28 / 31, abs=0.02)


def test_accepts_punctuation_in_names(command):
    states = {"x": ["0<=X<200", "1,5:a"], "x=1": ["\x1b[2J", "=b"]}
    bk.save(bk.Network(states, {"x=1": ["x"]}, {"x": [0.5, 0.5], "x=1": [[1, 0], [0, 1]]}), "n")
    assert command("query n --mpe --given x=0<=X<200").words[1] == r"x=1 \x1b[2J"
    assert command("query n --mpe --given x=1==b --json").json == {"x": "1,5:a"}
    result = command("query n x=1 --likelihood x=1,5:a:3,0<=X<200:1 --json").json
    assert result["x=1"]["=b"] == pytest.approx(0.75)
    impossible = "--given x=0<=X<200 --given x=1==b"
    command(f"query n {impossible}", error="probability 0")
    result = command(f"query n {impossible} --probability --json").json
    assert result == {"probability": 0, "log_probability": None}


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("fog", "no variable 'fog'; the variables are 'cloudy'"),
        ("--given fog=yes", "no variable; the variables are 'cloudy'"),
        ("--given wet=very", "its states are 'yes', 'no'"),
        ("--given wet", "VAR=STATE"),
        ("--given wet=yes --given WET=no", "names 'wet' twice"),
        ("--likelihood wet=0.2,0.8", "STATE:P"),
        ("--likelihood wet=yes:1", "lacks the states 'no'"),
        ("--joint", "needs a VARIABLE"),
        ("rain --mpe", "takes no VARIABLE"),
        ("rain --map --joint", "give one"),
        ("--mpe --method gibbs", "always exact"),
        ("--method guess", "must be one of"),
    ],
)
def test_rejects_invalid_options(command, options, error):
    command(f"{QUERY} {options}", error=error)


def test_rejects_classifier_as_network(command, loans):
    for line in "query model", "sample model -n 1", "convert model out.bif":
        command(line, error="model holds a classifier, not a network")
    command("predict model loans.csv --target age", error="not a network")
    command("predict model loans.csv --target outcome")


def test_selects_least_risk_action(command, working_directory):
    (working_directory / "costs.csv").write_text("action,yes,no\ncoat,1,1\nnone,2,0\n")
    line = "query sprinkler.bif cloudy --given rain=yes --loss costs.csv"
    result = command(f"{line} --json").json
    assert result["risk"] == pytest.approx({"coat": 1, "none": 2 * 28 / 31})
    assert result["decision"] == "coat"
    assert "Decision: coat" in command(line).words
    command("query sprinkler.bif --loss costs.csv", error="--loss needs one VARIABLE")
