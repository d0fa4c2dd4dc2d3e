"""`ComponentEnumerator` against the enumerated joint distribution of random networks."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit.classifiers import network_components
from bayeskit.classifiers.network_components import ComponentEnumerator
from bayeskit.inference.contraction_kernel import UNOBSERVED

DISCRETE_COUNT = 4


def create_network(random, continuous_count):
    """Return a network with zeros in its tables, in which variable 0 may have parents."""
    names = [f"v{index}" for index in range(DISCRETE_COUNT + continuous_count)]
    sizes = [2, *random.integers(1, 4, DISCRETE_COUNT - 1)]
    states = {name: list(range(size)) for name, size in zip(names, sizes, strict=False)}
    order = [
        *random.permutation(DISCRETE_COUNT),
        *DISCRETE_COUNT + random.permutation(continuous_count),
    ]
    parents, tables = dict.fromkeys(names), dict.fromkeys(names)
    for position, variable in enumerate(order):
        name = names[variable]
        parents[name] = [
            names[u] for u in random.permutation(order[:position]) if random.random() < 0.5
        ]
        shape = tuple(len(states[parent]) for parent in parents[name] if parent in states)
        if name in states:
            table = random.random((*shape, len(states[name])))
            table[table < 0.3 * table.max(axis=-1, keepdims=True)] = 0
            tables[name] = table / table.sum(axis=-1, keepdims=True)
        else:
            slopes = {u: random.normal(size=shape) for u in parents[name] if u not in states}
            variances = random.lognormal(size=shape)
            tables[name] = bk.LinearGaussian(random.normal(size=shape), slopes, variances)
    return bk.Network(states, parents, tables), states, parents, tables


def enumerate_log_probability(states, parents, tables, evidence):
    """Return log p(evidence), from the dense normal of each joint state."""
    continuous, logs = [name for name in parents if name not in states], []
    observed = [index for index, name in enumerate(continuous) if name in evidence]
    choices = ([evidence[name]] if name in evidence else states[name] for name in states)
    for joint_state in itertools.product(*choices):
        state = dict(zip(states, joint_state, strict=True))
        cells = {name: tuple(state[u] for u in parents[name] if u in state) for name in parents}
        log = special.xlogy(1, [tables[name][*cells[name], state[name]] for name in state]).sum()
        if observed:
            (means, variances), system = np.zeros((2, len(continuous))), np.eye(len(continuous))
            for index, name in enumerate(continuous):
                means[index] = np.asarray(tables[name].intercept)[cells[name]]
                variances[index] = np.asarray(tables[name].variance)[cells[name]]
                for parent, slopes in tables[name].coefficients.items():
                    system[index, continuous.index(parent)] = -np.asarray(slopes)[cells[name]]
            loadings = np.linalg.inv(system)[observed]
            values = [evidence[continuous[index]] for index in observed]
            covariance = loadings * variances @ loadings.T
            log += stats.multivariate_normal.logpdf(values, loadings @ means, covariance)
        logs.append(log)
    return np.logaddexp.reduce(logs)


@pytest.mark.parametrize("continuous_count", [0, 4])
@pytest.mark.parametrize("seed", range(6))
def test_joints_and_conditionals_match_enumeration(seed, continuous_count, monkeypatch):
    monkeypatch.setattr(network_components, "_DISCRETE_LOOKUPS", 4096)  # so that no entry is NaN
    random = np.random.default_rng(seed)
    network, states, parents, tables = create_network(random, continuous_count)
    names, enumerator = list(network.model.names), ComponentEnumerator(network.model)
    sizes = [len(states.get(name, [0])) for name in names]
    rows = random.integers(sizes, size=(5, len(names))).astype(np.int32)
    rows[:, 1:][random.random((5, len(names) - 1)) < np.linspace(0, 0.8, 5)[:, None]] = UNOBSERVED
    numbers = np.where(rows == UNOBSERVED, np.nan, random.normal(size=rows.shape))
    numbers[:, np.isin(names, list(states))] = 0
    joints = enumerator.compute_log_joints(rows, numbers, np.ones(5, int))
    conditionals = enumerator.compute_log_conditionals(rows, numbers)

    def compute_log(evidence):
        return float(enumerate_log_probability(states, parents, tables, evidence))

    for index, row in enumerate(rows):
        values = np.where(np.isin(names, list(states)), row.astype(object), numbers[index])
        evidence = {name: values[v] for v, name in enumerate(names) if row[v] != UNOBSERVED}
        expected = [compute_log(evidence | {names[0]: c}) for c in range(2)]
        np.testing.assert_allclose(joints[index], expected, atol=1e-9)
        for name, actual in zip(names[1:], conditionals[index], strict=True):
            others = compute_log({key: value for key, value in evidence.items() if key != name})
            if others > -np.inf:
                assert actual == pytest.approx(expected[row[0]] - others, abs=1e-9)
