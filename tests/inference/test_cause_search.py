import itertools
import threading
import tracemalloc

import numpy as np
import pytest

import bayeskit as bk
from bayeskit._runtime.cancellation import JobCancelled, cancellation_events
from bayeskit.distributions.noisy import NoisyFamily
from bayeskit.inference import cause_search, noisy_elimination
from bayeskit.inference.cause_search import search_cause_states
from tests.networks.enumeration import create_random_evidence, enumerate_joint
from tests.networks.noisy_networks import create_diagnosis_network, create_noisy_pair

BINARY = ["no", "yes"]


def force_search(monkeypatch):
    monkeypatch.setattr(noisy_elimination, "_MIN_CAUSE_SEARCH_CELLS", 0)
    monkeypatch.setattr(noisy_elimination, "_CELLS_PER_CAUSE_SEARCH_OPERATION", 1e-9)


def create_random_problem(seed):
    """Return log weights and findings, with ties, certain links and causes, and no leaks."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([2, 2, 3], 8)
    log_weights = {
        cause: np.append(0, rng.choice([-np.inf, -3, -2, -1, -0.5, -0.2, 0.3], size - 1))
        for cause, size in enumerate(sizes)
    }
    for logs in log_weights.values():
        if seed % 2 and logs[1:].max() > -np.inf and rng.random() < 0.5:
            logs[0] = -np.inf
    findings = []
    for _ in range(6):
        parents = rng.choice(8, rng.integers(2, 7), replace=False).tolist()
        link_probabilities = [
            np.append(0, rng.choice([0, 0.02, 0.2, 0.5, 0.8, 1], sizes[v] - 1)) for v in parents
        ]
        leak = rng.choice([0, 0.01, 0.3])
        effects = [np.column_stack([1 - p, p]) for p in link_probabilities]
        findings.append(NoisyFamily(parents, effects, np.array([1 - leak, leak])))
    return log_weights, findings


def compute_weights(log_weights, findings, states):
    weights = np.exp(sum(logs[states[cause]] for cause, logs in log_weights.items()))
    for parents, effects, leak in findings:
        misses = [effect[states[cause], 0] for cause, effect in zip(parents, effects, strict=True)]
        weights *= 1 - leak[0] * np.prod(misses, axis=0)
    return weights


@pytest.mark.parametrize("seed", range(30))
def test_search_matches_enumeration(seed):
    log_weights, findings = create_random_problem(seed)
    joint_states = np.array([*itertools.product(*(range(len(w)) for w in log_weights.values()))])
    expected = compute_weights(log_weights, findings, joint_states.T).max()
    if expected == 0:
        with pytest.raises(bk.ImpossibleEvidence):
            search_cause_states(log_weights, findings, np.inf)
        return
    states = search_cause_states(log_weights, findings, np.inf)
    actual = compute_weights(log_weights, findings, states)
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("seed", range(20))
def test_map_of_causes_matches_enumeration(seed, monkeypatch):
    force_search(monkeypatch)
    net, full = create_noisy_pair(seed)
    row = full.sample(1, random_state=seed).row(0, named=True)
    given = create_random_evidence(net, seed) | {v: row[v] for v in row if net.parents[v]}
    if enumerate_joint(full, [], given) == 0:
        with pytest.raises(bk.ImpossibleEvidence):
            net.mpe(given)
        return
    best = net.mpe(given)
    joint = enumerate_joint(full, list(best), given)
    index = tuple(net.states[name].index(state) for name, state in best.items())
    assert joint[index] == pytest.approx(joint.max())


def test_map_of_many_causes_matches_elimination(monkeypatch):
    net = create_diagnosis_network(3, 16, 30, (4, 10))
    given = {f"f{i}": BINARY[i < 14] for i in range(20)} | {"d0": "yes", "d1": {"no": 1, "yes": 9}}
    causes = [f"d{i}" for i in range(16)]
    expected = net.map(causes, given)
    force_search(monkeypatch)
    monkeypatch.delattr(noisy_elimination, "decompose_network")
    assert net.map(causes, given) == expected


def test_mpe_of_400_identical_causes_has_the_best_count():
    causes, findings = [f"d{i}" for i in range(400)], [f"f{i}" for i in range(12)]
    net = bk.Network(
        dict.fromkeys(causes + findings, BINARY),
        dict.fromkeys(findings, causes),
        dict.fromkeys(causes, (0.9, 0.1))
        | dict.fromkeys(findings, bk.NoisyOr(dict.fromkeys(causes, 0.3), 0.01)),
    )
    expected = max(range(30), key=lambda count: (1 - 0.99 * 0.7**count) ** 12 / 9**count)
    assert [*net.mpe(dict.fromkeys(findings, "yes")).values()].count("yes") == expected


@pytest.fixture(scope="module")
def coupled_query():
    """Return a network, its causes, and positive findings that are too coupled to eliminate."""
    net = create_diagnosis_network(0, 100, 20, (15, 25))
    return net, [f"d{i}" for i in range(100)], {f"f{i}": "yes" for i in range(20)}


@pytest.mark.parametrize(
    ("tables", "evidence"),
    [
        ({"g": bk.NoisyOr({"d0": 0.5}, 1.0)}, {"g": "no"}),
        ({"g": bk.NoisyOr({"d0": 0.0}, 0.0)}, {"g": "yes"}),
        ({"g": bk.NoisyOr({"d0": 1.0}, 0.1)}, {"g": "no", "d0": "yes"}),
        ({"g": bk.NoisyOr({"d0": 0.5}, 0.0)}, {"g": "yes", "d0": "no"}),
        ({}, {"d0": {"no": 0, "yes": 0}}),
        (
            {"g": bk.NoisyOr({"d0": 0.5}, 0.0), "h": bk.NoisyOr({"d0": 1.0}, 0.1)},
            {"g": "yes", "h": "no"},
        ),
        (
            {"g": bk.NoisyOr({"d0": 0.5}, 0.0), "h": bk.NoisyOr({"d0": 0.5}, 0.0, {"d0": "no"})},
            {"g": "yes", "h": "yes"},
        ),
    ],
)
def test_map_and_mpe_reject_impossible_evidence(coupled_query, tables, evidence, monkeypatch):
    net, causes, given = coupled_query
    for name, table in tables.items():
        net = net.add_variable(name, BINARY, ["d0"], table)
    monkeypatch.delattr(noisy_elimination, "decompose_network")
    with pytest.raises(bk.ImpossibleEvidence, match="f0 = yes"):
        net.map(causes, given | evidence)
    with pytest.raises(bk.ImpossibleEvidence, match="f0 = yes"):
        net.mpe(given | evidence)


def test_prior_of_one_equals_an_observed_cause(coupled_query, monkeypatch):
    net, causes, given = coupled_query
    monkeypatch.delattr(noisy_elimination, "decompose_network")
    cause = net.parents["f0"][0]
    expected = net.map(causes, given | {cause: "yes"})
    assert net.replace_table(cause, [0, 1]).map(causes, given) == expected


def test_search_stops_early_where_elimination_is_cheap(monkeypatch):
    net, results = create_diagnosis_network(0, 20, 100, (3, 5)), []
    linprog = cause_search.linprog

    def record_result(*arguments, **options):
        results.append(linprog(*arguments, **options))
        return results[-1]

    monkeypatch.setattr(cause_search, "linprog", record_result)
    net.mpe({f"f{i}": "yes" for i in range(100)})
    assert 0 < len(results) < 5


def create_many_findings():
    effect, leak = np.array([[1, 0], [0.5, 0.5]]), np.array([0.99, 0.01])
    findings = [NoisyFamily([i % 5], [effect], leak) for i in range(500)]
    return dict.fromkeys(range(5), np.log([0.9, 0.1])), findings


def test_memory_is_linear_in_the_findings():
    search_cause_states(*create_random_problem(0), np.inf)  # loads SciPy
    tracemalloc.start()
    try:
        states = search_cause_states(*create_many_findings(), np.inf)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert states == dict.fromkeys(range(5), 1)
    assert peak_bytes < 5e6  # dense constraints take 18 MB


def test_search_returns_none_above_the_memory_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.001")
    assert search_cause_states(*create_many_findings(), np.inf) is None


def test_cancellation_interrupts_a_linear_program(monkeypatch):
    cancelled, released = threading.Event(), threading.Event()

    def block_until_released(*arguments, **options):
        cancelled.set()
        released.wait(30)

    monkeypatch.setattr(cause_search, "linprog", block_until_released)
    with cancellation_events.set((cancelled,)), pytest.raises(JobCancelled):
        search_cause_states(*create_many_findings(), np.inf)
    released.set()
