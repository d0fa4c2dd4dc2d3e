import pytest

import bayeskit as bk


def test_samples_follow_posterior_and_are_reproducible(command):
    line = "sample sprinkler.bif -n 4000 --given rain=yes --seed 2"
    header, *rows = command(line).rows
    assert header == ["cloudy", "sprinkler", "rain", "wet"]
    assert {row[2] for row in rows} == {"yes"}
    assert [row[0] for row in rows].count("yes") / 4000 == pytest.approx(28 / 31, abs=0.02)
    assert command(line).rows[1:] == rows


@pytest.mark.parametrize(
    "states", [["=1+1", "NA", "-", "-1"], ["1", "01", "a,b", "True"], [3, 2.5, -1, 0]], ids=str
)
def test_escaped_samples_round_trip_through_predict(command, states):
    identity = [[i == j for j in range(4)] for i in range(4)]
    tables = {"@x": [0.25] * 4, "y": identity}
    bk.save(bk.Network({"@x": states, "y": [*"abcd"]}, {"y": ["@x"]}, tables), "net")
    samples = command("sample net -n 40 --seed 0")
    assert samples.rows[0] == ["'@x", "y"]
    assert not any(row[0].startswith("=") for row in samples.rows)
    result = command("predict net - --target y", samples.out)
    assert [row[0] for row in result.rows[1:]] == [row[1] for row in samples.rows[1:]]
    assert not result.err


def test_rejects_output_equal_to_network(command):
    command("sample sprinkler.bif -n 1 -o sprinkler.bif", error="also an input")
