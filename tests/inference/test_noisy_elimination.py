import math
import pickle

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit._runtime.progress import show_progress
from bayeskit.inference import batch_queries, contraction_kernel, leaf_marginals, query_progress
from bayeskit.inference.evidence import to_evidence
from bayeskit.inference.map_search import search_map_states
from tests.networks.enumeration import create_random_evidence, enumerate_joint
from tests.networks.noisy_networks import (
    create_diagnosis_network,
    create_noisy_pair,
    expand_network,
)

BINARY = ["yes", "no"]


def create_fever_network():
    return bk.Network(
        dict.fromkeys(["flu", "cold", "fever"], BINARY),
        {"fever": ["flu", "cold"]},
        {
            "flu": [0.1, 0.9],
            "cold": [0.2, 0.8],
            "fever": bk.NoisyOr({"flu": 0.8, "cold": 0.4}, leak=0.01),
        },
    )


def test_matches_hand_computed_fever_posteriors():
    net = create_fever_network()
    assert net.query("fever")["yes"] == pytest.approx(0.162064)
    marginals = net.marginals({"fever": "yes"})
    assert list(marginals) == ["flu", "cold", "fever"]
    assert marginals["flu"]["yes"] == pytest.approx(0.5046401)
    assert marginals["cold"]["yes"] == pytest.approx(0.5596801)


@pytest.mark.parametrize("seed", range(80))
def test_queries_match_enumeration(seed):
    net, full = create_noisy_pair(seed)
    given = create_random_evidence(net, seed) | create_random_evidence(net, seed + 1000)
    total = enumerate_joint(full, [], given)
    if total == 0:
        assert net.log_evidence(given) == -math.inf
        for method in (net.marginals, net.mpe):
            with pytest.raises(bk.ImpossibleEvidence, match=next(iter(given))):
                method(given)
        return
    assert net.log_evidence(given) == pytest.approx(math.log(total), abs=1e-12)
    for name, marginal in net.marginals(given).items():
        expected = enumerate_joint(full, [name], given) / total
        np.testing.assert_allclose(list(marginal.values()), expected, rtol=1e-8)
    targets = list(net.states)[:3]
    joint = enumerate_joint(full, targets, given)
    np.testing.assert_allclose(list(net.query(targets, given).values()), joint.ravel() / total)
    for best in (net.map(targets, given), net.mpe(given)):
        joint = enumerate_joint(full, list(best), given)
        index = tuple(net.states[name].index(state) for name, state in best.items())
        assert joint[index] == pytest.approx(joint.max())


@pytest.mark.slow
@pytest.mark.parametrize("max_shared_links", [-1, 4000])
@pytest.mark.parametrize("seed", range(6))
def test_frames_match_full_tables(seed, max_shared_links, monkeypatch):
    monkeypatch.setattr(batch_queries, "MAX_SHARED_LINKS", max_shared_links)
    net, full = create_noisy_pair(seed)
    rng = np.random.default_rng(seed)
    complete = full.sample(12, random_state=seed).cast(pl.String)
    rows = complete.select(
        pl.when(pl.Series(rng.random(12) < 0.6)).then(name).alias(name) for name in net.states
    )
    np.testing.assert_allclose(net.predict_proba(rows, "v2"), full.predict_proba(rows, "v2"))
    for frame in (rows, complete, rows.drop("v1")):
        np.testing.assert_allclose(
            net.log_likelihood(frame), full.log_likelihood(frame), atol=1e-12
        )
        assert net.impute(frame).equals(full.impute(frame))


@pytest.mark.parametrize("seed", range(5))
def test_pickling_and_saving_keep_distributions(seed, tmp_path):
    net, full = create_noisy_pair(seed)
    bk.save(net, tmp_path / "net.bk")
    for copy in (pickle.loads(pickle.dumps(net)), bk.load(tmp_path / "net.bk")):
        for name, table in net.tables.items():
            np.testing.assert_equal(copy.tables[name], table)
            np.testing.assert_allclose(
                copy.table(name).select("^p.*$"), full.table(name).select("^p.*$")
            )


def test_thousands_of_negative_findings_do_not_underflow():
    negatives = [f"f{i}" for i in range(1000)]
    tables = dict.fromkeys([*negatives, "sign"], bk.NoisyOr({"cause": 0.9}))
    net = bk.Network(
        dict.fromkeys(["cause", *tables], BINARY),
        dict.fromkeys(tables, "cause"),
        tables | {"cause": [0.5, 0.5]},
    )
    given = dict.fromkeys(negatives, "no") | {"sign": "yes"}
    assert net.log_evidence(given) == pytest.approx(math.log(0.45) + 1000 * math.log(0.1))
    assert net.query("cause", given)["yes"] == 1


@pytest.mark.parametrize("seed", range(25))
def test_map_search_matches_enumeration(seed):
    net, full = create_noisy_pair(seed)
    given = create_random_evidence(net, seed)
    targets = [name for name in list(net.states)[: 4 + seed % 5] if name not in given]
    joint = enumerate_joint(full, targets, given)
    engine = net.variable_elimination.get_tabular_engine(1)
    variables = net.indexed.find_variables(targets)
    arguments = engine, variables, to_evidence(net.indexed, given), 1e9
    if joint.any():
        states = search_map_states(*arguments)
        assert joint[tuple(states[variables])] == pytest.approx(joint.max())
    else:
        with pytest.raises(bk.ImpossibleEvidence):
            search_map_states(*arguments)


def test_mpe_of_sixty_parents_is_the_best_single_cause():
    net = create_diagnosis_network(0, 60, 1, (60, 60), leak=0)
    links = net.tables["f0"].links
    best = max(links, key=lambda name: links[name] * net.tables[name][1] / net.tables[name][0])
    assert [name for name, state in net.mpe({"f0": "yes"}).items() if state == "yes"] == [best]


def test_mpe_sums_over_which_cause_acted():
    """Each way to a fever is less likely than none, but together they are more likely."""
    fever = bk.NoisyOr({"a": 0.3, "b": 0.3})
    tables = {"a": [1, 0], "b": [1, 0], "fever": fever}
    net = bk.Network(dict.fromkeys(tables, BINARY), {"fever": ["a", "b"]}, tables)
    assert net.mpe() == {"a": "yes", "b": "yes", "fever": "yes"}


@pytest.mark.parametrize("are_causes_independent", [True, False])
@pytest.mark.parametrize("skew", [0, 1.5])
def test_diagnosis_marginals_match_full_tables(skew, are_causes_independent, monkeypatch):
    monkeypatch.setattr(leaf_marginals, "_are_independent", lambda *_: are_causes_independent)
    monkeypatch.setattr(leaf_marginals, "SWEEP_SPEEDUP", 10**9)
    net = create_diagnosis_network(0, 14, 30, (1, 6), skew)
    given = {f"f{i}": "yes" if i < 9 else "no" for i in range(15)} | {"d1": "yes"}
    expected = expand_network(net).marginals(given)
    for name, marginal in net.marginals(given).items():
        assert dict(marginal) == pytest.approx(dict(expected[name]), rel=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_graded_two_layer_marginals_match_enumeration(seed, monkeypatch):
    monkeypatch.setattr(leaf_marginals, "SWEEP_SPEEDUP", 10**9)
    rng, causes, findings = np.random.default_rng(seed), list("abcd"), list("uvwxyz")
    states = {name: [0, 1, 2, 3] for name in causes} | {name: [0, 1, 2] for name in findings}
    parents = {name: rng.permutation(causes)[:3].tolist() for name in findings}
    tables = {name: rng.dirichlet(np.ones(4)) for name in causes}
    for name in findings:
        links = {p: dict(enumerate(rng.dirichlet(np.ones(3), 3), 1)) for p in parents[name]}
        tables[name] = bk.NoisyMax(links, rng.dirichlet([9, 1, 1]))
    net, given = bk.Network(states, parents, tables), {"u": 2, "v": 1, "w": 2, "x": 0}
    for name, marginal in net.marginals(given).items():
        joint = enumerate_joint(net, [name], given)
        np.testing.assert_allclose(list(marginal.values()), joint / joint.sum(), rtol=1e-10)


def test_tiny_probabilities_keep_their_relative_accuracy():
    """An alternating sum would return noise for both results."""
    findings = [f"f{i}" for i in range(21)]
    tables = dict.fromkeys(findings, bk.NoisyOr({"a": 1e-12, "b": 1e-12}))
    tables |= {"a": [0.5, 0.5], "b": [0.5, 0.5]}
    net = bk.Network(dict.fromkeys(tables, BINARY), dict.fromkeys(findings, ("a", "b")), tables)
    given = dict.fromkeys(findings[1:], "yes")
    expected = math.log((2 + 2**20) / 4) + 20 * math.log(1e-12)
    assert net.log_evidence(given) == pytest.approx(expected, abs=1e-9)
    expected = 1e-12 * (2 + 2**21) / (2 + 2**20)
    assert net.marginals(given)["f0"]["yes"] == pytest.approx(expected, rel=1e-9, abs=0)


def test_matches_pyagrum():
    gum = pytest.importorskip("pyagrum")
    net, peer = create_diagnosis_network(0, 12, 10, (3, 8)), gum.BayesNet()
    for name, table in net.tables.items():
        variable = gum.LabelizedVariable(name, name, ["no", "yes"])
        if isinstance(table, bk.NoisyOr):
            peer.addNoisyORNet(variable, table.leak)
            for parent, link in table.links.items():
                peer.addWeightedArc(parent, name, link)
        else:
            peer.cpt(peer.add(variable)).fillWith(table.tolist())
    given = {"f0": "yes", "f1": "yes", "f2": "yes", "f3": "no", "f4": "no"}
    inference = gum.LazyPropagation(peer)
    inference.setEvidence(given)
    for name, marginal in net.marginals(given).items():
        np.testing.assert_allclose(list(marginal.values()), inference.posterior(name).toarray())


def test_long_query_reports_progress_and_an_estimate(monkeypatch):
    monkeypatch.setattr(contraction_kernel, "MAX_CALL_OPERATIONS", 1000)
    monkeypatch.setattr(query_progress, "LONG_QUERY_OPERATIONS", 1000)
    monkeypatch.setattr(query_progress, "_TIMED_SECONDS", 0)
    monkeypatch.setattr(query_progress, "_MIN_REMAINING_SECONDS", 0)
    net, remaining = create_diagnosis_network(0, 12, 30, (3, 5)), []

    def display(steps, total, description):
        for index, step in enumerate(steps):
            remaining.append(total - index)
            yield step

    with show_progress(display), pytest.warns(bk.BayeskitWarning, match=r"about \d+ s more"):
        net.log_evidence({f"f{i}": "yes" for i in range(30)})
    assert remaining[0] > 10
    assert 0 <= remaining[-1] < remaining[0]


def test_rejects_mpe_over_many_coupling_findings_before_decomposing():
    with pytest.raises(bk.TooLarge, match="query fewer"):
        create_diagnosis_network(0, 100, 250, (15, 25)).mpe()
