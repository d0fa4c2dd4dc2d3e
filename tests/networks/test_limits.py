"""Inputs just below and above each size limit, and graphs with many variables."""

import gzip
import io
import itertools

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.inference import elimination_order
from bayeskit.networks.posteriors import compute_marginals
from tests.networks.enumeration import create_random_network, enumerate_joint


@pytest.fixture
def one_megabyte_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.001")


def create_uniform_network(parents, size=2):
    tables = {
        v: np.broadcast_to(1 / size, [size] * (len(names) + 1)) for v, names in parents.items()
    }
    return bk.Network(dict.fromkeys(parents, range(size)), parents, tables)


def create_chain(n):
    return {f"v{i}": [f"v{i - 1}"] * (i > 0) for i in range(n)}


def create_fan_in(n_parents, n_children=1):
    roots = [f"p{i}" for i in range(n_parents)]
    return dict.fromkeys(roots, ()) | {f"c{i}": roots for i in range(n_children)}


def create_binary_columns(names, n_rows=4):
    return {name: [0, 1] * (n_rows // 2) for name in names}


def create_wide_network(size):
    tables = {"a": np.full(size, 1 / size), "b": np.full((size, 2), 0.5)}
    return bk.Network({"a": range(size), "b": [0, 1]}, {"b": ["a"]}, tables)


JOBS = {
    "all tables": (lambda n: create_uniform_network(create_fan_in(10, n)), 15, 16),
    "all fitted tables": (
        lambda n: bk.fit_network(g := create_fan_in(10, n), create_binary_columns(g)),
        7,
        8,
    ),
    "a search": (lambda n: bk.learn_network(np.eye(2, n), search="hc", max_parents=0), 316, 317),
    "a tree": (lambda n: bk.learn_network(np.eye(2, n), search="tree"), 176, 177),
    "posteriors": (
        lambda n: create_wide_network(1000).predict_proba({"b": [0] * n}, "a"),
        125,
        126,
    ),
    "absent columns": (
        lambda n: create_uniform_network(create_chain(100)).impute({"v0": [0] * n}),
        2500,
        2501,
    ),
    "a labelled table": (lambda n: create_uniform_network(create_fan_in(n)).table("c0"), 13, 14),
    "drawn rows": (lambda n: create_uniform_network(create_chain(10)).sample(n), 10_000, 10_001),
}


@pytest.mark.usefixtures("one_megabyte_limit")
@pytest.mark.parametrize(("job", "below", "above"), JOBS.values(), ids=JOBS)
def test_enforces_memory_limit(job, below, above):
    job(below)
    with pytest.raises(bk.TooLarge, match="BAYESKIT_MEMORY_GB"):
        job(above)


@pytest.mark.usefixtures("one_megabyte_limit")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_enforces_file_size_limit(pack):
    text = b"variable a { type discrete [1] { x }; } probability (a) { table 1; }"
    assert len(bk.read_network(io.BytesIO(pack(text.ljust(24_900))))) == 1
    for above in (text.ljust(25_001), b"<BIF>" + b"<a>" * 4000):
        with pytest.raises(bk.TooLarge, match="reading"):
            bk.read_network(io.BytesIO(pack(above)))


@pytest.mark.usefixtures("one_megabyte_limit")
def test_saves_network_too_large_to_write(tmp_path):
    create_uniform_network(create_fan_in(11)).write(tmp_path / "below.net")
    with pytest.raises(bk.TooLarge, match=r"bayeskit\.save"):
        (net := create_uniform_network(create_fan_in(12))).write(tmp_path / "above.net")
    bk.save(net, tmp_path / "above.bayes")
    assert bk.load(tmp_path / "above.bayes").arcs == net.arcs


@pytest.mark.usefixtures("one_megabyte_limit")
def test_enforces_saved_model_size_limit(tmp_path):
    with pytest.raises(bk.TooLarge, match="the first part alone"):
        bk.load(io.BytesIO(b"PK\x03\x04".ljust(1_000_001)))
    bk.save(bk.Network({"a": ["x" * 25_000]}, {}, {"a": [1]}), path := tmp_path / "long.bayes")
    with pytest.raises(bk.TooLarge, match="the header"):
        bk.load(path)


def test_enforces_fixed_limits():
    assert create_uniform_network(create_fan_in(63), size=1).sample(1).width == 64
    with pytest.raises(bk.TooLarge, match="the most is 63"):
        bk.Network(dict.fromkeys(graph := create_fan_in(64), (0,)), graph, {})
    with pytest.raises(bk.TooLarge, match="at most 50,000 variables"):
        bk.Network(dict.fromkeys(range(50_001), (0,)), {}, {})
    with pytest.raises(bk.TooLarge, match="joint states"):
        create_uniform_network(create_chain(24)).query([*create_chain(24)])
    with pytest.raises(bk.InputError, match="to 1,000,000,000"):
        create_uniform_network(create_chain(2)).query("v0", method="gibbs", n=10**9 + 1)


def test_joint_states_are_listed_and_found_in_one_order():
    net = create_random_network(0, 4)
    joint, expected = net.query(names := [*net.states]), enumerate_joint(net, names, {})
    keys = [*itertools.product(*net.states.values())]
    assert [*joint] == keys
    assert [*joint.values()] == pytest.approx(expected.ravel())
    assert joint.mode == keys[expected.argmax()]
    assert keys[0][:-1] not in joint


@pytest.mark.parametrize("seed", range(10))
def test_elimination_preprocessing_preserves_posteriors(seed, monkeypatch):
    original, preprocessed = create_random_network(seed, 8), create_random_network(seed, 8)
    names = [*original.states]
    expected = original.log_evidence(original.mpe()), [*original.query(names[-2:]).values()]
    monkeypatch.setattr(elimination_order, "_MIN_VARIABLES_FOR_PREPROCESSING", 1)
    assert original.log_evidence(preprocessed.mpe()) == pytest.approx(expected[0])
    assert [*preprocessed.query(names[-2:]).values()] == pytest.approx(expected[1])


def test_handles_long_chain():
    net = create_uniform_network(create_chain(3000))
    assert not bk.equivalence_class(net, required=[("v0", "v1")]).undirected
    given = {name.upper(): 0 for name in [*net.states][::2]}
    assert net.log_evidence(given) == pytest.approx(-1500 * np.log(2))


@pytest.mark.slow
def test_rejects_large_grid():
    pairs = itertools.product(range(60), repeat=2)
    grid = {f"{i} {j}": [f"{i - 1} {j}"] * (i > 0) + [f"{i} {j - 1}"] * (j > 0) for i, j in pairs}
    with pytest.raises(bk.TooLarge, match="an exact answer"):
        create_uniform_network(grid).query("59 59")


@pytest.mark.parametrize("count", [2, 12, 60])
def test_marginals_equal_separate_queries(count):
    tables = {
        v: [[0.9, 0.1], [0.3, 0.7]] if names else [0.5, 0.5]
        for v, names in create_chain(60).items()
    }
    net = bk.Network(dict.fromkeys(tables, (0, 1)), create_chain(60), tables)
    actual = compute_marginals(net, [f"V{i}" for i in range(count)], {"v7": 1})
    assert [*actual] == [*net.states][:count]
    for name, posterior in actual.items():
        assert posterior[0] == pytest.approx(net.query(name, {"v7": 1})[0])
