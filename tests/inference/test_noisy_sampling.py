import re
import warnings

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.inference import gibbs_blocks, methods
from tests.networks.enumeration import create_random_evidence, enumerate_joint
from tests.networks.noisy_networks import (
    create_diagnosis_network,
    create_noisy_pair,
    expand_network,
)


def assert_estimates_match(estimates, expected, tolerance):
    assert list(estimates) == list(expected)
    for name, estimate in estimates.items():
        np.testing.assert_allclose(
            list(estimate.values()), list(expected[name].values()), atol=tolerance
        )


@pytest.mark.parametrize("seed", range(12))
def test_samplers_match_enumeration(seed):
    net, full = create_noisy_pair(seed)
    given = create_random_evidence(net, seed) | create_random_evidence(net, seed + 1000)
    if enumerate_joint(full, [], given) == 0:
        for method in ("gibbs", "weighting"):
            with pytest.raises(bk.ImpossibleEvidence):
                net.marginals(given, method)
        return
    expected = full.marginals(given)
    for method in ("gibbs", "weighting"):
        assert_estimates_match(net.marginals(given, method, random_state=seed), expected, 0.03)
    for evidence in ({}, given):
        rows = net.sample(10_000, evidence, random_state=seed)
        assert rows.columns == list(net.states)
        for name, marginal in full.marginals(evidence).items():
            assert (rows[name] == "s0").mean() == pytest.approx(marginal["s0"], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("leak", [0, 0.01])
@pytest.mark.parametrize("is_expanded", [False, True])
def test_gibbs_cuts_findings_that_are_too_large_to_draw_exactly(leak, is_expanded, monkeypatch):
    net = create_diagnosis_network(0, 18, 30, (4, 7), leak=leak)
    given = {f"f{i}": "yes" if i < 26 else "no" for i in range(28)}
    expected = net.marginals(given)
    monkeypatch.setattr(gibbs_blocks, "get_memory_limit", lambda: 0)
    net = expand_network(net) if is_expanded else net
    assert_estimates_match(net.marginals(given, "gibbs", n=8000, random_state=0), expected, 0.06)


@pytest.mark.slow
@pytest.mark.parametrize("is_expanded", [False, True])
def test_errors_recommend_only_methods_that_work(is_expanded):
    net = create_diagnosis_network(0, 60, 100, (7, 9), leak=0)
    net = expand_network(net) if is_expanded else net
    given = {f"f{i}": "yes" for i in range(100)}
    with pytest.raises(bk.TooLarge, match="method='gibbs'") as exact_error:
        net.query("d0", given)
    with warnings.catch_warnings(action="ignore"):
        for method in re.findall(r"method='(\w+)'", str(exact_error.value)):
            assert 0 < net.query("d0", given, method, n=1000, random_state=0)["yes"] < 1
    with pytest.raises(bk.TooLarge) as mpe_error:
        net.mpe(given)
    assert "method" not in str(mpe_error.value)


@pytest.mark.slow
def test_advice_on_many_links_runs_no_pilot_if_gibbs_works(monkeypatch):
    net = create_diagnosis_network(0, 200, 120, (9, 11))
    monkeypatch.setattr(methods, "estimate_posteriors", lambda *_: pytest.fail("ran a pilot"))
    with pytest.raises(bk.TooLarge, match="can use method='gibbs' for this evidence"):
        net.query("d0", {f"f{i}": "yes" for i in range(120)})
