import numpy as np
import pytest

import bayeskit as bk

UAI = """BAYES
3
2 3 2
3
1 0   # a
1 1   # b
3 0 1 2   # c

2 0.5 0.5
3 0.2 0.3 0.5
12 0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4
"""


def test_reads_xdsl_in_pyagrum_order(shared, tmp_path):
    net = bk.read_network(shared / "cases/pyagrum_two_parents.xdsl")
    with pytest.warns(bk.BayeskitWarning, match="source comments"):
        net.write(tmp_path / "copy.bif")
    for network in (net, bk.read_network(tmp_path / "copy.bif")):
        assert network.query("c", {"a": 1, "b": 0})[1] == pytest.approx(0.8)


def test_reads_uai_in_pyagrum_order(shared):
    net = bk.read_network(shared / "cases/pyagrum_two_parents.uai")
    names = {node.label: name for name, node in net.metadata.variables.items()}
    assert net.query(names["c"], {names["a"]: 1, names["b"]: 0})[1] == pytest.approx(0.8)


def test_transposes_parents_of_unequal_size(read):
    assert read(UAI).tables["2"][..., 0].tolist() == [[0.1, 0.3, 0.5], [0.2, 0.4, 0.6]]


def test_warns_of_commented_scopes_in_other_layout(read):
    with pytest.warns(bk.BayeskitWarning, match="order of the UAI specification"):
        net = read(UAI.replace("   #", " #"))
    assert net.tables["2"][..., 0].tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]


@pytest.mark.parametrize("version", ["3.4.0", "1.8.3", "12.0", "dev"])
def test_rejects_xdsl_of_unverified_version(shared, read, version):
    text = (shared / "cases/pyagrum_two_parents.xdsl").read_text().replace("3.3.1", version)
    with pytest.raises(bk.InputError, match=rf"line 16: pyAgrum {version} .*\.bifxml"):
        read(text)
    one_parent = text.replace("a b<", "a<").replace(" 0.8 0.2 0.1 0.9", "")
    assert read(one_parent).query("c", {"a": 1})[1] == pytest.approx(0.8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["xdsl", "uai", "bif", "net", "bifxml"])
def test_reads_what_pyagrum_writes(suffix, tmp_path):
    gum = pytest.importorskip("pyagrum")
    source = gum.fastBN("a[2]->d[5]<-b[3];c[4]->d;c->b<-a;a->c")
    gum.saveBN(source, str(path := tmp_path / f"peer.{suffix}"))
    engine = gum.LazyPropagation(source)
    for name, posterior in bk.read_network(path).marginals().items():
        expected = engine.posterior(int(name) if suffix == "uai" else name).toarray()
        np.testing.assert_allclose([*posterior.values()], expected, atol=1e-5)
