import json

import pytest

import bayeskit as bk

UNSUPPORTED_FILES = {
    "refuse_oil_wildcatter.xml": "line 7: this is an influence diagram",
    "refuse_mildew.net": "line 86: this is an influence diagram",
    "refuse_equations.xdsl": r"line 5: .* continuous variables \(equation node 'A'\)",
    "refuse_markov.uai": "line 1: this is a Markov network",
}
SLOW = {"munin1": (186, 273), "link": (724, 1125)}


def test_reads_standard_networks(shared):
    expected = json.loads((shared / "expected/standard_networks.json").read_text())
    paths = sorted(shared.glob("networks/standard/*.bif.gz"))
    assert len(paths) == 24
    for path in paths:
        name, net = path.name.split(".")[0], bk.read_network(path)
        if name in SLOW:
            assert (len(net), len(net.arcs)) == SLOW[name]
            continue
        case = expected[name]
        assert net.log_evidence(case["given"]) == pytest.approx(case["log_evidence"], abs=1e-5)
        for variable, posterior in case["posteriors"].items():
            assert dict(net.query(variable, case["given"])) == pytest.approx(posterior, abs=1e-6)


def test_reads_files_of_other_programs(shared):
    expected = json.loads((shared / "expected/wild_networks.json").read_text())
    names = {path.name for path in shared.glob("networks/wild/*")} - {
        "index.tsv",
        *UNSUPPORTED_FILES,
    }
    for name in sorted(names):
        marginals = bk.read_network(shared / "networks/wild" / name).marginals()
        assert marginals.keys() == expected[name]["marginals"].keys(), name
        for variable, values in expected[name]["marginals"].items():
            assert [*marginals[variable].values()] == pytest.approx(values, abs=1e-6), name


@pytest.mark.parametrize(("name", "message"), UNSUPPORTED_FILES.items())
def test_rejects_unsupported_model_types(shared, name, message):
    with pytest.raises(bk.InputError, match=f"{name}, {message}"):
        bk.read_network(shared / "networks/wild" / name)
