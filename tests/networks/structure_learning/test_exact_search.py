"""The exact and tree searches, against every graph on a few variables."""

import math
from collections import Counter
from functools import cache
from itertools import permutations, starmap

import numpy as np
import pytest

import bayeskit as bk
from bayeskit._runtime.progress import show_progress
from bayeskit.graph.dag import list_parents
from bayeskit.networks.encoding.dataset import DiscreteDataset
from bayeskit.networks.structure_learning import subset_scores
from bayeskit.networks.structure_learning.chow_liu import find_chow_liu_tree
from bayeskit.networks.structure_learning.constraints import StructureConstraints
from bayeskit.networks.structure_learning.exact_search import find_optimal_graph
from bayeskit.networks.structure_learning.hill_climbing import run_hill_climbing
from bayeskit.networks.structure_learning.scores import Scorer, list_set_bits
from tests.networks.structure_learning.dag_enumeration import enumerate_dags


@cache
def create_dataset(seed, n):
    """Each variable is often the sum of two earlier ones. Weights are absent, whole or not."""
    rng = np.random.default_rng(seed)
    sizes, n_rows = rng.choice([1, 2, 2, 2, 3, 3, 4], n), rng.choice([8, 60, 400])
    rows = rng.integers(sizes, size=(n_rows, n), dtype=np.int32)
    for v in range(1, n):
        total = rows[:, rng.integers(v, size=2)].sum(axis=1) % sizes[v]
        rows[:, v] = np.where(rng.random(n_rows) < 0.7, total, rows[:, v])
    weights = [None, rng.integers(1, 4, n_rows) * 1.0, rng.choice([0.25, 0.5, 1], n_rows)][seed % 3]
    order = rng.permutation(n)
    states = tuple(tuple(range(size)) for size in sizes[order])
    return DiscreteDataset(tuple(map(str, range(n))), states, rows[:, order], weights)


@cache
def create_reference_scorer(data, name):
    """A function from a set of arcs to its score."""
    weights = np.ones(len(data.rows)) if data.weights is None else data.weights
    rows, indices = np.unique(data.rows, axis=0, return_inverse=True)
    weighted_rows = [*zip(rows.tolist(), np.bincount(indices, weights).tolist(), strict=True)]

    @cache
    def score_family(v, parents):
        cells, configurations = Counter(), Counter()
        for row, weight in weighted_rows:
            configuration = tuple(row[u] for u in parents)
            cells[configuration, row[v]] += weight
            configurations[configuration] += weight
        q, r = math.prod(data.sizes[[*parents]].tolist()), int(data.sizes[v])
        if name in ("k2", "bdeu"):
            a = 1 if name == "k2" else 2 / (q * r)
            above = sum(math.lgamma(N + a) - math.lgamma(a) for N in cells.values())
            return above - sum(
                math.lgamma(N + r * a) - math.lgamma(r * a) for N in configurations.values()
            )
        penalty = {"loglik": 0, "aic": 1, "bic": math.log(weights.sum()) / 2}[name]
        return sum(
            N * math.log(N / configurations[j]) for (j, _), N in cells.items()
        ) - penalty * q * (r - 1)

    return lambda arcs: sum(starmap(score_family, list_families(arcs, len(data.names))))


@cache
def list_families(arcs, n):
    return [*enumerate(map(tuple, list_parents(sorted(arcs), n)))]


@cache
def list_bounded_dags(n, max_count):
    return [
        arcs
        for arcs in enumerate_dags(n)
        if all(len(parents) <= max_count for _, parents in list_families(arcs, n))
    ]


@cache
def draw_constraints(seed, names, max_count):
    """Random constraints, and the graphs that satisfy them."""
    rng, n = np.random.default_rng(seed), len(names)
    pairs = [*map(tuple, rng.permutation([*permutations(range(n), 2)]).tolist())]
    required = {pairs[0]} if pairs and seed % 2 and max_count else set()
    forbidden = set(pairs[1 : 1 + rng.choice([0, 2, 8])])
    graphs = [
        arcs
        for arcs in list_bounded_dags(n, min(max_count, n))
        if required <= arcs and forbidden.isdisjoint(arcs)
    ]
    named = ([(names[u], names[v]) for u, v in arcs] for arcs in (required, forbidden))
    return StructureConstraints.from_arcs(names, *named, max_count), graphs


def to_arc_set(parents):
    return frozenset((u, v) for v, own in enumerate(parents) for u in list_set_bits(own))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["loglik", "aic", "bic", "bdeu", "k2"])
def test_exact_search_matches_enumeration(name, either_mode):
    for seed, n in enumerate([5, 1, 2, 3] + [4] * 24):
        data = create_dataset(seed, n)
        constraints, graphs = draw_constraints(seed, data.names, [9, 9, 2, 1, 9, 2, 0][seed % 7])
        actual = to_arc_set(find_optimal_graph(Scorer(data, name, 2), constraints, lambda: False))
        score = create_reference_scorer(data, name)
        assert actual in graphs
        assert score(actual) == pytest.approx(max(map(score, graphs)), abs=1e-5)


@pytest.mark.parametrize("name", ["bic", "bdeu"])
def test_exact_search_ignores_batch_size_and_bounds_tabu_score(name, monkeypatch):
    data = create_dataset(3, 12)
    scorer, unconstrained = (
        Scorer(data, name),
        StructureConstraints.from_arcs(data.names, (), (), None),
    )
    actual = find_optimal_graph(scorer, unconstrained, lambda: False)
    assert (
        scorer.score_graph(actual)
        > scorer.score_graph(run_hill_climbing(scorer, unconstrained, [0] * 12, lambda: False, 50))
        - 1e-5
    )
    monkeypatch.setattr(subset_scores, "_BATCH_CELLS", 1)
    assert find_optimal_graph(scorer, unconstrained, lambda: False) == actual


def test_exact_search_returns_local_optimum_at_timeout():
    data, jobs = create_dataset(3, 8), []
    scorer, unconstrained = (
        Scorer(data, "aic"),
        StructureConstraints.from_arcs(data.names, (), (), None),
    )
    local_optimum = run_hill_climbing(scorer, unconstrained, [0] * 8, lambda: False)
    assert any(local_optimum)
    with show_progress(lambda steps, _, label: jobs.append(label) or iter(steps)):
        assert (
            find_optimal_graph(scorer, unconstrained, lambda: "Scoring all families" in jobs)
            == local_optimum
        )


@pytest.mark.parametrize("n", [25, 2000])
def test_exact_search_rejects_too_many_variables(n):
    data = DiscreteDataset(tuple(map(str, range(n))), ((0, 1),) * n, np.zeros((2, n), np.int32))
    with pytest.raises(bk.TooLarge, match=f"exact search over {n:,} variables .* another search"):
        bk.learn_network(data, search="exact")


def test_tree_maximizes_likelihood_among_largest_forests():
    for seed, n in enumerate([1, 2, 3, 5, 5, 5] + [4] * 150):
        data = create_dataset(seed, n)
        constraints, graphs = draw_constraints(seed, data.names, int(seed % 20 != 10))
        actual = to_arc_set(find_chow_liu_tree(Scorer(data, "loglik"), constraints))
        score, max_count = create_reference_scorer(data, "loglik"), max(map(len, graphs))
        assert actual in graphs
        assert len(actual) == max_count
        assert score(actual) == pytest.approx(max(score(g) for g in graphs if len(g) == max_count))


@pytest.mark.parametrize("search", ["auto", "exact"])
def test_constant_columns_have_no_arcs(search):
    assert not bk.learn_network({"a": ["x"] * 5, "b": ["y"] * 5}, search=search).arcs
