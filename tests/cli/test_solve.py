from pathlib import Path

import pytest

import bayeskit as bk
from tests.networks.influence.diagrams import create_oil, create_pigs


@pytest.fixture(autouse=True)
def oil_file(working_directory):
    create_oil().write("oil.net")


def test_prints_each_policy_and_the_expected_utility(command):
    lines = command("solve oil.net").words
    header = "test expected_utility(yes) expected_utility(no)"
    assert lines[:3] == ["Policy for test", header, "yes 22.5 20"]
    assert "yes closed yes 87.5 0" in lines
    assert lines[-1] == "Expected utility: 22.5"


def test_gives_json_for_evidence_and_standard_input(command):
    result = command("solve - --given test=no --json", Path("oil.net").read_text()).json
    row = {"result": "none", "drill": "yes", "expected_utility(no)": 0}
    assert result == {
        "expected_utility": pytest.approx(20),
        "is_optimal": True,
        "policies": {"drill": [row | {"expected_utility(yes)": pytest.approx(20)}]},
    }


def test_says_when_limited_memory_gives_a_local_optimum(command, monkeypatch):
    monkeypatch.setattr("bayeskit.networks.influence.strategy_search.MAX_EXACT_CELLS", 0)
    create_pigs(7).write("pigs.bifxml")
    assert "only locally optimal" in command("solve pigs.bifxml --memory limited").words[-1]


def test_truncates_a_long_policy_with_a_notice(command):
    create_pigs(6).write("pigs.bifxml")
    assert "--json has all" in command("solve pigs.bifxml").err
    assert len(command("solve pigs.bifxml --json").json["policies"]["treat5"]) == 2**11


def test_converts_through_a_saved_model(command):
    command("convert oil.net oil.model")
    command("convert oil.model oil.bifxml.gz")
    assert command("solve oil.bifxml.gz").out == command("solve oil.net").out


def test_draws_with_the_given_memory(command):
    create_pigs(3).write("pigs.net")
    assert "726.812" in command("draw pigs.net -o - --memory limited").out


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("query oil.net", "oil.net holds an influence diagram: use it with bayeskit solve"),
        ("solve coin.bif", "coin.bif holds no influence diagram: use it with bayeskit query"),
        ("solve oil.net --given result=open", "give the option of 'test' too"),
        ("solve oil.net --memory short", "'limited'"),
        ("convert oil.net oil.bif", "the extension must be one of .xmlbif"),
        ("draw coin.bif -o - --memory full", "--memory is for an influence diagram"),
    ],
)
def test_rejects_misuse(command, line, error):
    bk.Network({"coin": ["heads", "tails"]}, {}, {"coin": [0.5, 0.5]}).write("coin.bif")
    command(line, error=error)


@pytest.mark.parametrize("name", ["*", "^a.*$", '决策 "1"'])
def test_json_keeps_any_decision_name(command, name):
    diagram = bk.InfluenceDiagram({name: ["a", "b"]}, {"u": [name]}, {}, [name], {"u": [1, 2]})
    bk.save(diagram, "diagram.model")
    row = {name: "b", "expected_utility(a)": 1, "expected_utility(b)": 2}
    assert command("solve diagram.model --json").json["policies"] == {name: [row]}


def test_json_has_no_policies_without_decisions(command):
    diagram = bk.InfluenceDiagram({"a": [0, 1]}, {"u": ["a"]}, {"a": [0.5, 0.5]}, [], {"u": [1, 2]})
    bk.save(diagram, "diagram.model")
    expected = {"expected_utility": 1.5, "is_optimal": True, "policies": {}}
    assert command("solve diagram.model --json").json == expected
