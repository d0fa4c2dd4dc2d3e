import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import bayeskit as bk
from bayeskit.inference import batch_queries, variable_elimination
from tests.inference.binary_networks import create_binary_network
from tests.networks.enumeration import (
    create_random_evidence,
    create_random_network,
    enumerate_joint,
)

EXECUTION_MODES = [
    nullcontext(),
    patch.object(variable_elimination, "UNDERFLOW_THRESHOLD", 2),  # log space
    patch.object(variable_elimination, "PLANNING_COST", 0),  # a plan for each set of evidence
]


def assert_probabilities_equal(distribution, expected):
    assert len(distribution) == expected.size
    assert np.abs([*distribution.values()] - expected.ravel()).max() <= 1e-12


def check_every_query(network, given, seed, modes=EXECUTION_MODES[:1]):
    names = np.random.default_rng(seed).permutation(list(network.states)).tolist()
    unobserved = [name for name in network.states if not isinstance(given.get(name), str)]
    total = enumerate_joint(network, [], given)
    marginals = {name: enumerate_joint(network, [name], given) for name in names}
    joint, full_joint = (enumerate_joint(network, each, given) for each in (names[:3], unobserved))
    for mode in modes:
        with mode:
            assert math.exp(network.log_evidence(given)) == pytest.approx(total, rel=1e-12, abs=0)
            if total == 0:
                check_impossible_evidence(network, names, given)
                continue
            for name, marginal in network.marginals(given).items():
                assert_probabilities_equal(marginal, marginals[name] / total)
                assert_probabilities_equal(network.query(name, given), marginals[name] / total)
            assert_probabilities_equal(network.query(names[:3], given), joint / total)
            for best, targets, table in [
                (network.map(names[:3], given), names[:3], joint),
                (network.mpe(given), unobserved, full_joint),
            ]:
                assert list(best) == targets
                cell = tuple(network.states[v].index(best[v]) for v in targets)
                assert table[cell] == pytest.approx(table.max())


def check_impossible_evidence(network, names, given):
    for run_query in (
        network.marginals,
        network.mpe,
        partial(network.query, names[0]),
        partial(network.map, names[:2]),
    ):
        with pytest.raises(bk.ImpossibleEvidence):
            run_query(given)


@pytest.mark.parametrize("seed", range(40))
def test_every_query_equals_enumeration(seed):
    network = create_random_network(seed, n=1 + seed % 11)
    for trial in range(3):
        given = create_random_evidence(network, 3 * seed + trial)
        check_every_query(network, given, trial, EXECUTION_MODES)


@pytest.mark.slow
@pytest.mark.usefixtures("either_mode")
def test_tables_larger_than_a_block_match_enumeration():
    rng = np.random.default_rng(0)
    parents = {name: list("abcde"[:i]) for i, name in enumerate("abcde")} | {"f": ["e", "a"]}
    tables = {
        v: rng.dirichlet([0.5] * 5, [5] * len(parent_names)) for v, parent_names in parents.items()
    }
    network = bk.Network(dict.fromkeys(parents, tuple("vwxyz")), parents, tables)
    check_every_query(network, {"f": "x"}, 0, EXECUTION_MODES[:2])  # a leaf shares the plan


@pytest.mark.parametrize("seed", range(12))
def test_frames_equal_enumeration(seed):
    network = create_random_network(seed)
    rows = [create_random_evidence(network, 100 * seed + i, soft=False) for i in range(40)]
    totals = np.array([enumerate_joint(network, [], row) for row in rows])
    possible = [row for row, total in zip(rows, totals, strict=True) if total]
    joints = np.array(
        [enumerate_joint(network, ["v3"], {v: r[v] for v in r if v != "v3"}) for r in possible]
    )
    frame, possible_frame = pd.DataFrame(rows).assign(extra=1), pd.DataFrame(possible)
    for mode in [*EXECUTION_MODES[:2], patch.object(batch_queries, "PLANNING_COST", 0)]:
        with mode:
            assert np.exp(network.log_likelihood(frame)) == pytest.approx(totals)
            posteriors = network.predict_proba(possible_frame, "v3")
            assert posteriors == pytest.approx(joints / joints.sum(1)[:, None])


def test_handles_loops_and_identical_tables():
    fruit = ("frost", [3 / 4, 1 / 5])
    loss = ("pear plum", [[0.9, 0.5], [0.25, 0.1]])
    network = create_binary_network(
        frost=("", 1 / 3), pear=fruit, plum=fruit, quince=fruit, loss=loss
    )
    expected_by_evidence = {
        "pear": 15 / 23,
        "pear plum": 225 / 257,
        "pear plum quince": 3375 / 3503,
        "loss": 95 / 159,
    }
    for observed, expected in expected_by_evidence.items():
        posterior = network.query("frost", dict.fromkeys(observed.split(), "yes"))
        assert posterior["yes"] == pytest.approx(expected)
    assert network.query("loss")["yes"] == pytest.approx(583 / 1600)


def test_detects_impossible_evidence_in_pruned_component():
    network = create_binary_network(
        key=("", 2 / 3),
        code=("", 1 / 4),
        open=("key code", [[1, 0], [0, 0]]),
        lamp=("open", [0.8, 0.1]),
    )
    for name in ("code", "lamp"):
        with pytest.raises(bk.ImpossibleEvidence, match="open = yes"):
            network.query(name, {"open": "yes", "key": "no"})
    with pytest.raises(bk.ImpossibleEvidence, match="row 1 "):
        network.predict_proba({"open": ["yes", "yes"], "key": ["yes", "no"]}, "lamp")
    assert network.query("key", {"open": "no"})["yes"] == pytest.approx(3 / 5)
    assert network.log_evidence({"open": "no"}) == pytest.approx(math.log(5 / 6))


def test_marginal_map_is_not_the_joint_maximum():
    network = bk.Network(
        {"route": ["coast", "inland"], "vehicle": ["bike", "van", "rail"]},
        {"vehicle": ["route"]},
        {"route": [0.4, 0.6], "vehicle": [[0.9, 0.1, 0], [0, 0.55, 0.45]]},
    )
    assert network.map("route") | network.map(["vehicle"]) == {"route": "inland", "vehicle": "van"}
    assert network.mpe() == {"route": "coast", "vehicle": "bike"}
    assert network.query(["vehicle", "route"])["bike", "coast"] == pytest.approx(9 / 25)


def test_integer_states_are_labels_not_indices():
    network = bk.Network(
        {"bus": ["early", "late"], "gate": [2, 0, 1]},
        {"gate": ["bus"]},
        {"bus": [0.25, 0.75], "gate": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
    )
    expected = pytest.approx([7 / 10, 2 / 11, 1 / 19])
    assert [network.query("bus", {"gate": gate})["early"] for gate in (2, "0", 1.0)] == expected
    assert network.predict_proba(np.array([[2], [0], [1]]), "bus")[:, 0] == expected
    assert network.mpe({"bus": "early"}) == {"gate": 2}
    with pytest.raises(bk.InputError, match="no state 3; its states are 2, 0, 1"):
        network.query("bus", {"gate": 3})
    with pytest.raises(bk.InputError, match="no variable 'door'; the variables are 'bus', 'gate'"):
        network.query("door")


@pytest.mark.parametrize(("yes", "alternate"), [(0.6, True), (0.999, False)])
def test_two_thousand_children_do_not_underflow(yes, alternate):
    network = create_binary_network(
        root=("", 0.5), **{f"c{i}": ("root", [yes, 1 - yes]) for i in range(2000)}
    )
    given = {f"c{i}": ["yes", "no"][i % 2 if alternate else i // 1000] for i in range(2000)}
    assert network.query("root", given)["yes"] == pytest.approx(0.5)
    assert network.marginals(given)["root"]["yes"] == pytest.approx(0.5)
    assert network.predict_proba(given, "root")[0] == pytest.approx([0.5, 0.5])
    assert network.log_evidence(given) == pytest.approx(1000 * math.log(yes * (1 - yes)))


def test_rejects_only_intractable_queries_on_dense_network():
    pairs = {
        f"x{i}_{j}": (f"r{i} r{j}", [[0.9, 0.5], [0.5, 0.1]]) for i in range(45) for j in range(i)
    }
    network = create_binary_network(**{f"r{i}": ("", 0.5) for i in range(45)}, **pairs)
    with pytest.raises(bk.TooLarge, match="gibbs"):
        network.query("r0", dict.fromkeys(pairs, "yes"))
    assert network.marginals({"x1_0": "yes"})["r0"]["yes"] == pytest.approx(0.7)
    given = dict.fromkeys(pairs, "yes") | {f"r{i}": "no" for i in range(1, 45)}
    assert network.marginals(given)["r0"]["no"] == pytest.approx(1 / (1 + 5**44))


def test_rejects_intractable_marginals_before_running_a_plan(monkeypatch):
    rng, names = np.random.default_rng(0), [f"v{i}" for i in range(60)]
    parents = {name: rng.permutation(names[:i])[:14].tolist() for i, name in enumerate(names)}
    tables = {
        name: np.full([2] * (1 + len(parent_names)), 0.5) for name, parent_names in parents.items()
    }
    network = bk.Network({name: [0, 1] for name in names}, parents, tables)
    monkeypatch.delattr("bayeskit.inference.execution.run_program")
    with pytest.raises(bk.TooLarge, match="gibbs"):
        network.marginals()


def test_threads_and_copies_share_a_network():
    network = create_random_network(3, 10, zeros=0)
    cases = [create_random_evidence(network, seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(network.marginals, cases))
    assert results == [*map(pickle.loads(pickle.dumps(network)).marginals, cases)]
