import gzip
from pathlib import Path

import pytest

import bayeskit as bk


@pytest.mark.parametrize("name", ["n.model", "n.bk", "n.bif.gz", "n.net", "n.xdsl"])
def test_conversion_preserves_marginals(command, name):
    command(f"convert sprinkler.bif {name}")
    assert command(f"query {name} --json").json == command("query sprinkler.bif --json").json


def test_reads_gzipped_saved_network(command):
    command("convert sprinkler.bif n.model")
    Path("n.gz").write_bytes(compressed := gzip.compress(Path("n.model").read_bytes()))
    assert command("query n.gz --json").json == command("query sprinkler.bif --json").json
    Path("cut.gz").write_bytes(compressed[:-20])
    command("query cut.gz", error="cannot read cut.gz")


def test_decompression_stops_at_memory_limit(command, monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.004")
    Path("n.bif.gz").write_bytes(gzip.compress(b" " * 5_000_000)[:-20])  # the end is never reached
    command("query n.bif.gz", error="reading more than 0.1 MB of n.bif.gz")


def test_library_loads_converted_network(command):
    command("convert sprinkler.bif n.model")
    assert bk.load("n.model").parents["wet"] == ["sprinkler", "rain"]


@pytest.mark.parametrize(
    ("name", "error"), [("sprinkler.bif", "also an input"), ("-", "a name"), ("n.png", ".bif")]
)
def test_rejects_invalid_output(command, name, error):
    command(f"convert sprinkler.bif {name}", error=error)


@pytest.mark.parametrize("name", ["n.model", "n.xdsl", "n.bif", "n.xmlbif", "n.net", "n.dsc"])
def test_keeps_labels_and_warns_once_of_omissions(command, shared, name):
    [warning] = command(
        f"convert {shared}/networks/wild/genie_animals.xdsl {name}"
    ).err.splitlines()
    assert "deterministic node type" in warning
    command(f"convert {name} back.xdsl")
    node = bk.read_network("back.xdsl").metadata.variables["HasShell"]
    assert (node.label, node.position) == ("Has Shell", (350, 261))


def test_reads_files_of_bnlearn_and_pyagrum(command, shared):
    command(f"convert {shared}/cases/bnlearn_income.net income.bif")
    assert "No of people" in command("query income.bif --json").json
    line = f"query {shared}/cases/pyagrum_two_parents.xdsl c --given a=1 --given b=0 --json"
    assert command(line).json["c"]["1"] == pytest.approx(0.8)
