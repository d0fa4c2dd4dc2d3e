import pickle

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.inference import cutset_conditioning, variable_elimination
from bayeskit.inference.evidence import to_evidence
from tests.networks.enumeration import create_random_evidence, enumerate_joint
from tests.networks.noisy_networks import (
    create_diagnosis_network,
    create_noisy_pair,
    expand_network,
)


def create_sparse_rows(net, row_count):
    """Return sampled findings, of which each row has a different half."""
    rng = np.random.default_rng(0)
    rows = net.sample(row_count, random_state=0).select("^f.*$").cast(pl.String)
    return rows.select(
        pl.when(pl.Series(rng.random(row_count) < 0.5)).then(name).alias(name)
        for name in rows.columns
    )


def test_joints_match_enumeration(monkeypatch):
    monkeypatch.setattr(cutset_conditioning, "PLANNING_COST", 10**9)
    answer_count = 0
    for seed in range(60):
        net, full = create_noisy_pair(seed)
        given = create_random_evidence(net, seed)
        targets = [name for name in net.states if name not in given][: seed % 4]
        log_joint = net.variable_elimination.compute_unplanned_log_joint(
            net.indexed.find_variables(targets), to_evidence(net.indexed, given)
        )
        if log_joint is not None:
            expected = np.ravel(enumerate_joint(full, targets, given))
            np.testing.assert_allclose(np.exp(log_joint), expected, rtol=1e-10)
            answer_count += 1
    assert answer_count > 30


@pytest.mark.parametrize("target", ["d3", "f0"])
def test_rows_of_wide_network_need_no_plan(target, monkeypatch):
    net = create_diagnosis_network(0, 12, 30, (3, 6))
    rows, full = create_sparse_rows(net, 20), expand_network(net)
    posteriors, log_likelihoods = full.predict_proba(rows, target), full.log_likelihood(rows)
    monkeypatch.delattr(variable_elimination, "build_query_plan")
    np.testing.assert_allclose(net.predict_proba(rows, target), posteriors)
    np.testing.assert_allclose(net.log_likelihood(rows), log_likelihoods)


def test_engine_with_cached_findings_is_picklable():
    net = create_diagnosis_network(0, 5, 5, (2, 3))
    evidence = to_evidence(net.indexed, {"f0": "yes"})
    expected = net.variable_elimination.compute_log_evidence(evidence)
    copy = pickle.loads(pickle.dumps(net.variable_elimination))
    assert copy.compute_log_evidence(evidence) == expected


def test_hundreds_of_unlikely_positive_findings_do_not_underflow():
    tables = {f"f{i}": bk.NoisyOr({f"d{i}": 0.5}) for i in range(120)}
    parents = {name: [*table.links] for name, table in tables.items()}
    priors = {f"d{i}": [0.999, 0.001] for i in range(120)}
    net = bk.Network(dict.fromkeys([*priors, *tables], ("no", "yes")), parents, priors | tables)
    assert net.log_evidence(dict.fromkeys(tables, "yes")) == pytest.approx(120 * np.log(0.0005))
